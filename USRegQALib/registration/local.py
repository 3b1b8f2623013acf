"""Shams's registration: sampled NCC of the intensities, from an initial transform."""

from dataclasses import replace

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.compiled import in_parallel
from USRegQALib.imaging.volume import Volume
from USRegQALib.registration.optimiser import Optimum, optimise
from USRegQALib.registration.reference import Reference, Stream
from USRegQALib.registration.samples import Samples

_ROTATION_PRIOR_WEIGHT = 0.003
"""Holds the rotation back in the first ascent alone: far from the answer, turning mostly fits the wrong anatomy."""
_REPLICATE_PASSES = {2: 60, 3: 25}
_MAYBE_A_COPY = 0.6
"""Even a copy's descriptors differ from the planning scan's, which hold the contour."""
_SAME_SPECKLE = 0.9
"""Intensities that correlate this well are the same picture, and place it more finely than the search's lattice."""


def register_locally(
    reference: Reference, moving: Volume, start: Array, rng: np.random.Generator | None = None
) -> Optimum:
    """Climb from the pose `start`; with `rng`, on a bootstrap resample of the voxels."""
    broad, fine = reference.broad_samples, reference.samples
    precision_mm, most_iterations = reference.voxel_mm / 50, 100
    if rng is not None:
        broad, fine = broad.resampled(rng), fine.resampled(rng)
        # A replicate is only compared with the voxel size, and one that still wanders after this is lost anyway.
        precision_mm, most_iterations = reference.voxel_mm / 15, _REPLICATE_PASSES[reference.region.dimensions]
    first = approach(moving, broad, start)
    second = optimise(moving, fine, first.pose, precision_mm, most_iterations)
    return replace(second, iterations=first.iterations + second.iterations)


def approach(moving: Volume, broad: Samples, start: Array) -> Optimum:
    """A first ascent, along gradients that are taken over several millimetres.

    Far from the answer, those between neighbouring voxels are mostly speckle, and lead anywhere.
    """
    return optimise(moving, broad, start, 0.15, 25, _ROTATION_PRIOR_WEIGHT)


def voxel_bootstrap(reference: Reference, moving: Volume, start: Array, count: int) -> Array:
    """Shams's Algorithm 1 with Eq. 9 and 10: the poses of `count` registrations, each from `start`."""
    streams = [reference.rng(Stream.VOXEL_BOOTSTRAP, replicate) for replicate in range(count)]
    return np.array(in_parallel(lambda rng: register_locally(reference, moving, start, rng).pose, streams))


def polished(reference: Reference, moving: Volume, found: Optimum) -> Optimum:
    """The search's optimum, finished at full resolution if the two images are all but copies."""
    if found.ncc < _MAYBE_A_COPY:
        return found
    fine = optimise(moving, reference.samples, found.pose, reference.voxel_mm / 100)
    near = np.linalg.norm((fine.pose - found.pose)[:3, 3]) < reference.region.spacing_mm
    if fine.ncc < _SAME_SPECKLE or not near:
        return found
    return replace(found, pose=fine.pose, iterations=found.iterations + fine.iterations)
