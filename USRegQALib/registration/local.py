"""Shams's registration: sampled NCC of the intensities, from an initial transform."""

from dataclasses import replace

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging.volume import Volume
from USRegQALib.registration.optimiser import Optimum, optimise
from USRegQALib.registration.reference import Reference

_STIFFNESS = 0.003
"""Holds the rotation back in the first climb alone: far from the answer, turning mostly fits the wrong anatomy."""


def register_locally(
    reference: Reference, moving: Volume, start: Array, rng: np.random.Generator | None = None
) -> Optimum:
    """Climb from the pose `start`; with `rng`, on a bootstrap resample of the voxels.

    Far from the answer, gradients between neighbouring voxels are mostly speckle, and where they lead is a matter of
    chance. So a first climb follows gradients taken over several millimetres, and the second finishes from there.
    """
    broad, fine = reference.broad_samples, reference.samples
    precision_mm, most_iterations = reference.voxel_mm / 50, 100
    if rng is not None:
        broad, fine = broad.resampled(rng), fine.resampled(rng)
        # A replicate is only compared with the voxel size, and one that still wanders after this is lost anyway.
        precision_mm, most_iterations = reference.voxel_mm / 15, 25
    first = optimise(moving, broad, start, 0.15, 25, _STIFFNESS)
    second = optimise(moving, fine, first.pose, precision_mm, most_iterations)
    return replace(second, iterations=first.iterations + second.iterations)
