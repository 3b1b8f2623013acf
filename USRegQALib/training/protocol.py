"""Shams's data preparation (II.B): good and poor registrations from one trusted registration."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.engine import local_result
from USRegQALib.imaging import rigid
from USRegQALib.quality.bootstrap import dispersion_mm
from USRegQALib.quality.features import paper_features
from USRegQALib.quality.stepping import steps_away
from USRegQALib.registration.local import voxel_bootstrap
from USRegQALib.registration.pair import Pair
from USRegQALib.settings import Settings

_MOST_STEPS = 20


@dataclass(frozen=True)
class Labelled:
    patient: str
    poor: bool
    """Further from the reference than the smallest spacing, by Eq. 3."""
    features: dict[str, float]
    dispersion_voxels: float | None
    """The bootstrap's dispersion in units of the smallest spacing, so that over 1 means "poor"."""


def stepped_registrations(
    patient: str, pair: Pair, rng: np.random.Generator, *, directions: int, bootstraps: int, within_mm: float
) -> list[Labelled]:
    """Step the start away in random directions, each until the registration fails.

    As in the paper, the reference is the registration's own result from the trusted start, `pair.start`. If that ends
    more than `within_mm` from the start, it is not the trusted registration any more and the pair gives nothing.
    """
    reference, region = pair.reference, pair.reference.region
    settings, labelled = Settings(method="ncc", motion=reference.motion), []
    anchor = local_result(pair, pair.start, settings)
    if rigid.difference(anchor.fixed_to_moving, region.transform(pair.start), region.centre_lps)[0] > within_mm:
        return []

    def label(start: Array, *, optimised: bool = True) -> Labelled:
        found = local_result(pair, start, settings).fixed_to_moving if optimised else region.transform(start)
        off_mm = rigid.distance_mm(found, anchor.fixed_to_moving, region.centre_lps, region.axes_lps)
        features = paper_features(pair.moving.volume, reference.samples, region.pose(found), region.dimensions)
        dispersion = None
        if bootstraps:
            poses = voxel_bootstrap(reference, pair.moving.volume, start, bootstraps)
            dispersion = dispersion_mm(poses, region.dimensions) / reference.voxel_mm
        return Labelled(patient, bool(off_mm > reference.voxel_mm), features, dispersion)

    for _ in range(directions):
        if not bootstraps:
            # For training only: assessed transforms and other methods' results are not at an optimum of the NCC.
            labelled += [
                label(region.pose(anchor.fixed_to_moving @ step), optimised=False)
                for step in islice(steps_away(anchor, rng), 0, 3, 2)
            ]
        for step in islice(steps_away(anchor, rng), _MOST_STEPS):
            labelled.append(label(region.pose(anchor.fixed_to_moving @ step)))
            if labelled[-1].poor:
                break
    return labelled
