"""`register` and `assess`: the one engine behind the panel, the console and the command."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from USRegQALib.arrays import Array
from USRegQALib.compiled import at_once
from USRegQALib.imaging import rigid
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.target import Target
from USRegQALib.quality import models
from USRegQALib.quality.bootstrap import voxel_bootstrap
from USRegQALib.quality.judge import judge
from USRegQALib.registration.cnn import register_cnn
from USRegQALib.registration.local import polished, register_locally
from USRegQALib.registration.match import Match, match, strength
from USRegQALib.registration.ncc import ncc_at
from USRegQALib.registration.optimiser import Optimum, climb
from USRegQALib.registration.pair import Pair
from USRegQALib.registration.patch_network import load_patch_network
from USRegQALib.result import Result
from USRegQALib.settings import Settings

Progress = Callable[[str, float], None]

_SAME_FRAME_MM = 80.0
"""A transform that shifts further than this ties two frames together, and the identity says nothing."""


def register(
    fixed: Image,
    moving: Image,
    target: Target | None = None,
    *,
    initial: ArrayLike | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Result:
    """Find where the fixed image's target lies in the moving image, and judge the answer.

    `target` is a mask or a box; without one, the whole field of view is aligned. `initial` is a 4x4 fixed-to-moving
    matrix in LPS. `progress` is called with a stage and the share done. The other options are those of `Settings`.
    """
    settings, report = Settings.of(options), progress or _silent
    report("Preparing the images", 0.0)
    pair = Pair.of(fixed, moving, target, initial, settings)
    model = models.load(settings.site_model, fixed.dimensions) if settings.quality else None
    network = load_patch_network(settings.patch_network, fixed.dimensions) if settings.method == "cnn" else None
    reference, replicates = pair.reference, None
    search = partial(match, reference, pair.moving, pair.start, settings.search_mm)
    report("Registering", 0.2)
    if settings.method == "ncc":
        if model is None:
            return local_result(pair, pair.start, settings)
        found, (result, replicates) = at_once(search, partial(_bootstrapped, pair, settings))
    else:
        found = search()
        if network is None:
            optimum = polished(reference, pair.moving.volume, found.best.optimum)
        else:
            optimum, replicates = register_cnn(reference, found, network, settings.bootstraps)
        pose = optimum.pose.copy()
        if settings.motion == "translation":
            pose[:3, :3] = pair.start[:3, :3]
        result = _result(pair, settings, reference.region.transform(pose), optimum, assessed=False)
    if model is None:
        return result
    report("Judging the result", 0.7)
    return judge(result, pair, found, model, replicates)


def assess(
    fixed: Image,
    moving: Image,
    fixed_to_moving: ArrayLike,
    target: Target | None = None,
    *,
    progress: Progress | None = None,
    **options: Any,
) -> Result:
    """Judge someone else's 4x4 fixed-to-moving matrix in LPS, which the result holds unchanged."""
    settings, report = Settings.of({**options, "quality": True}), progress or _silent
    report("Preparing the images", 0.0)
    matrix = rigid.checked(fixed_to_moving, "The transform")
    pair = Pair.of(fixed, moving, target, matrix, settings)
    model = models.load(settings.site_model, fixed.dimensions)
    report("Searching for other alignments", 0.2)
    found = _second_opinion(pair, settings)
    ncc = float(ncc_at(found.landscape.moving, pair.reference.descriptor_samples, pair.start[None])[0][0])
    result = _result(pair, settings, matrix, Optimum(pair.start, ncc, 0, "assessed, not optimised"), assessed=True)
    report("Judging the transform", 0.7)
    return judge(result, pair, found, model)


def local_result(pair: Pair, start: Array, settings: Settings) -> Result:
    """Shams's registration from the pose `start`, unjudged."""
    reference = pair.reference
    optimum = register_locally(reference, pair.moving.volume, start)
    return _result(pair, settings, reference.region.transform(optimum.pose), optimum, assessed=False)


def warm_up() -> None:
    """Compile or load every kernel and model, so that the first real registration is as quick as the rest."""
    voxels = np.random.default_rng(0).integers(256, size=(24, 24, 24))
    for each in (voxels.astype(np.uint8), voxels[0].astype(np.float32)):
        image = Image.from_array(each, 1.5)
        register(image, image, image, method="ncc", search_mm=5, bootstraps=5)


def is_compiled() -> bool:
    """Whether `warm_up` will find the kernels in Numba's cache, or first take some seconds to compile them."""
    return bool(climb.signatures or climb._cache._cache_file._load_index())


def _bootstrapped(pair: Pair, settings: Settings) -> tuple[Result, Array]:
    result = local_result(pair, pair.start, settings)
    return result, voxel_bootstrap(pair.reference, pair.moving.volume, pair.start, settings.bootstraps)


def _second_opinion(pair: Pair, settings: Settings) -> Match:
    """The best match, sought without the given transform's help as well as around it."""
    region, given = pair.reference.region, pair.start
    identity, unturned = region.frame_to_lps, given.copy()
    # Slices that the transform brings into one plane must stay in it.
    if region.dimensions == 3 or identity[:3, 2] @ given[:3, 2] > np.cos(np.radians(1)):
        unturned[:3, :3] = identity[:3, :3]
    starts = [unturned, given] if rigid.difference(unturned, given, np.zeros(3))[1] > 3 else [given]
    shift_mm, turn_deg = rigid.difference(identity, unturned, np.zeros(3))
    if settings.search_mm / 3 < shift_mm < _SAME_FRAME_MM and turn_deg < 1:
        plain = unturned.copy()
        plain[:3, 3] += region.axes_lps.T @ region.axes_lps @ (identity - unturned)[:3, 3]
        starts.insert(0, plain)
    found = [match(pair.reference, pair.moving, start, settings.search_mm) for start in starts]
    noise = max(each.noise for each in found)

    def merit(rank: int) -> float:
        # What the transform adds must earn its place, by a factor of e^2 in likelihood; a cut-off search loses ties.
        best = found[rank].best
        height = float(strength(best.optimum.ncc, best.overlap, noise))
        return (0.8 if found[rank].on_edge else 1) * height - 2 * rank

    return found[max(range(len(found)), key=merit)]


def _result(pair: Pair, settings: Settings, fixed_to_moving: Array, optimum: Optimum, *, assessed: bool) -> Result:
    region = pair.reference.region
    patient_axes = pair.reference.scan.image.patient_axes and pair.moving.image.patient_axes
    return Result(
        fixed_to_moving,
        region.centre_lps,
        region.axes_lps,
        patient_axes,
        settings,
        assessed,
        float(optimum.ncc),
        int(optimum.iterations),
        optimum.stop_reason,
    )


def _silent(stage: str, fraction: float) -> None:
    pass
