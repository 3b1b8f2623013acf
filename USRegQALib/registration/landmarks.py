"""The rigid transform between points that a person has marked in both images."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging import rigid

LEAST_SPREAD_MM = 5.0
"""Points that lie closer than this to one line turn a slip of the hand into a large rotation about it."""


@dataclass(frozen=True, eq=False)
class LandmarkFit:
    fixed_to_moving: Array
    rotated: bool
    """False where it is a plain shift."""
    residuals_mm: Array
    """How far apart each pair is left."""


def fit_landmarks(fixed_lps: Array, moving_lps: Array, rotate: bool = True) -> LandmarkFit:
    """Least squares, on two (n, 3) lists in the same order. It rotates only if the points determine a rotation."""
    if not len(fixed_lps) or len(fixed_lps) != len(moving_lps):
        raise InputError(
            f"Mark each landmark on both images: the plan has {len(fixed_lps)}, and today's has {len(moving_lps)}."
        )
    centres = fixed_lps.mean(axis=0), moving_lps.mean(axis=0)
    fixed, moving = fixed_lps - centres[0], moving_lps - centres[1]
    rotated = rotate and len(fixed) > 2 and min(map(_spread_off_line_mm, (fixed, moving))) >= LEAST_SPREAD_MM
    rotation_deg = Rotation.align_vectors(moving, fixed)[0].as_rotvec(degrees=True) if rotated else (0, 0, 0)
    matrix = rigid.compose(centres[1] - centres[0], rotation_deg, centres[0])
    return LandmarkFit(matrix, rotated, np.linalg.norm(rigid.apply(matrix, fixed_lps) - moving_lps, axis=1))


def _spread_off_line_mm(centred: Array) -> float:
    return float(np.linalg.svd(centred, compute_uv=False)[1])
