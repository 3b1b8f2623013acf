"""The three methods behind one interface: each takes a pair and the settings, and gives an `Estimate`."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from USRegQALib.arrays import Array
from USRegQALib.compiled import at_once
from USRegQALib.registration.body import Body, body_of
from USRegQALib.registration.cnn import register_cnn
from USRegQALib.registration.local import polished, register_locally, voxel_bootstrap
from USRegQALib.registration.match import match
from USRegQALib.registration.optimiser import Optimum
from USRegQALib.registration.pair import Pair
from USRegQALib.registration.patch_network import load_patch_network
from USRegQALib.settings import Settings


@dataclass(frozen=True, eq=False)
class Estimate:
    optimum: Optimum
    pair: Pair
    """As it was searched."""
    body: Body | None = None
    """The search that the verdict rests on. "ncc" makes none unless a verdict is wanted."""
    replicates: Array | None = None
    """The poses of the method's own bootstrap, where it has one."""


def auto(pair: Pair, settings: Settings) -> Estimate:
    return best_match(pair.cleared, settings)


def best_match(cleared: Pair, settings: Settings) -> Estimate:
    found = _search(cleared, settings)
    optimum = polished(found.match.reference, cleared.moving.volume, found.match.best.optimum)
    return Estimate(as_asked(optimum, cleared, settings), cleared, found)


def ncc(pair: Pair, settings: Settings) -> Estimate:
    """Without a verdict the scans are taken as they are: seeking reverberation costs more than the registration."""
    pair = pair.cleared if settings.quality else pair
    local = pair.reference, pair.moving.volume, pair.start
    if not settings.quality:
        return Estimate(register_locally(*local), pair)
    found, (optimum, replicates) = at_once(
        lambda: _search(pair, settings),
        lambda: (register_locally(*local), voxel_bootstrap(*local, settings.bootstraps)),
    )
    return Estimate(optimum, pair, found, replicates)


def cnn(pair: Pair, settings: Settings) -> Estimate:
    network = load_patch_network(settings.patch_network, pair.reference.region.dimensions)
    cleared = pair.cleared
    found = _search(cleared, settings)
    optimum, replicates = register_cnn(found.match, network, settings.bootstraps)
    return Estimate(as_asked(optimum, pair, settings), cleared, found, replicates)


BY_NAME: dict[str, Callable[[Pair, Settings], Estimate]] = {"auto": auto, "ncc": ncc, "cnn": cnn}


def _search(pair: Pair, settings: Settings) -> Body:
    return body_of(match(pair.reference, pair.moving, pair.start, settings.search_mm), pair.targeted)


def as_asked(optimum: Optimum, pair: Pair, settings: Settings) -> Optimum:
    """The search always finds the rotation; a plain shift is that of the target's centre."""
    pose = optimum.pose.copy()
    if settings.motion == "translation":
        pose[:3, :3] = pair.start[:3, :3]
    return replace(optimum, pose=pose)
