"""Rigid transforms as 4x4 matrices that act on column vectors in millimetres."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError

EQ3_RADIUS_MM = 20.0
"""Shams et al. do not give the radius of their Eq. 3; this is about a prostate's."""


def compose(
    shift_mm: ArrayLike = (0, 0, 0), rotation_deg: ArrayLike = (0, 0, 0), centre: ArrayLike = (0, 0, 0)
) -> Array:
    """The transform that turns by a rotation vector about `centre` and then shifts."""
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_rotvec(np.array(rotation_deg, float), degrees=True).as_matrix()
    matrix[:3, 3] = np.add(shift_mm, centre) - matrix[:3, :3] @ np.asarray(centre, float)
    return matrix


def apply(matrix: Array, points: ArrayLike) -> Array:
    """Map points of shape (..., 3) through any affine 4x4 matrix."""
    return np.asarray(points, float) @ matrix[:3, :3].T + matrix[:3, 3]


def rotation_deg(matrix: Array) -> Array:
    """The right-handed rotation vector, in degrees, of one transform or of a stack of them."""
    return Rotation.from_matrix(np.array(matrix[..., :3, :3])).as_rotvec(degrees=True)


def difference(first: Array, second: Array, centre: ArrayLike) -> tuple[float, float]:
    """How far apart two transforms put `centre` (mm), and the angle between their rotations (degrees)."""
    apart_mm = np.linalg.norm(apply(first, centre) - apply(second, centre))
    chord = np.linalg.norm(first[:3, :3] - second[:3, :3]) / np.sqrt(8)
    return float(apart_mm), float(np.degrees(2 * np.arcsin(min(chord, 1.0))))


def distance_mm(first: Array, second: Array, centre: ArrayLike, axes: Array) -> Array:
    """Shams's Eq. 3: the mean distance between where two transforms put the points around `centre`.

    `axes` holds the two or three cardinal directions as rows. Stacks of transforms broadcast.
    """
    points = np.asarray(centre) + EQ3_RADIUS_MM * np.concatenate([axes, -axes])
    gap = first - second
    return np.linalg.norm(gap[..., :3, :3] @ points.T + gap[..., :3, 3:], axis=-2).mean(axis=-1)


def checked(matrix: ArrayLike, name: str) -> Array:
    """A copy of a user's matrix, refused unless it is rigid to within the rounding of a typed file."""
    try:
        copy = np.array(matrix, dtype=float)
    except (TypeError, ValueError):
        copy = np.empty(0)
    if copy.shape != (4, 4) or not np.isfinite(copy).all() or not np.allclose(copy[3], (0, 0, 0, 1)):
        raise InputError(f"{name} must be a 4x4 matrix of finite numbers whose last row is 0 0 0 1.")
    turn = copy[:3, :3]
    if not np.allclose(turn.T @ turn, np.eye(3), atol=2e-3) or np.linalg.det(turn) < 0:
        raise InputError(f"{name} is not rigid: it scales, shears or mirrors.")
    return copy
