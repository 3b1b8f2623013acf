"""Where an image's samples lie in space: on a grid, or on the fan of a swept curved array.

An index is (i, j, k); the voxel with that index is `voxels[k, j, i]`.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging import rigid


@dataclass(frozen=True, eq=False)
class Grid:
    """A regular grid of any spacing and orientation."""

    index_to_lps: Array

    def __post_init__(self) -> None:
        matrix = np.array(self.index_to_lps, float)
        if matrix.shape != (4, 4) or not np.isfinite(matrix).all() or abs(np.linalg.det(matrix)) < 1e-12:
            raise InputError("The image's spacing, origin or orientation is zero, degenerate or not a number.")
        object.__setattr__(self, "index_to_lps", matrix)

    @classmethod
    def of(cls, spacing_mm: ArrayLike, origin_lps: ArrayLike = (0, 0, 0), direction: ArrayLike | None = None) -> "Grid":
        """ITK's description: one spacing or three, the first voxel's centre, and the axes as columns."""
        matrix = np.eye(4)
        matrix[:3, :3] = (np.eye(3) if direction is None else np.reshape(direction, (3, 3))) * np.asarray(spacing_mm)
        matrix[:3, 3] = origin_lps
        return cls(matrix)

    @property
    def spacing_mm(self) -> Array:
        return np.linalg.norm(self.index_to_lps[:3, :3], axis=0)

    def to_lps(self, indices: ArrayLike) -> Array:
        return rigid.apply(self.index_to_lps, indices)

    def moved(self, matrix: Array) -> "Grid":
        return Grid(matrix @ self.index_to_lps)


@dataclass(frozen=True, eq=False)
class Fan:
    """A swept curved array: i counts samples along a line, j lines in a plane, and k planes of the sweep.

    With range r from the array's centre of curvature, line angle t, sweep angle p and motor offset a, a sample lies at
    x = r sin t, y = u sin p, z = u cos p in the probe's frame, where u = r cos t - a.
    """

    first_range_mm: float
    range_step_mm: float
    first_line_deg: float
    line_step_deg: float
    first_plane_deg: float = 0.0
    plane_step_deg: float = 1.0
    motor_offset_mm: float = 0.0
    """From the centre of curvature to the motor's axis, positive toward the tissue."""
    probe_to_lps: Array = field(default_factory=lambda: np.eye(4))

    def __post_init__(self) -> None:
        object.__setattr__(self, "probe_to_lps", rigid.checked(self.probe_to_lps, "The fan's probe_to_lps"))
        if not np.isfinite([*self.first, *self.step, self.motor_offset_mm]).all() or not self.step.all():
            raise InputError("A fan's ranges and angles must be finite numbers, and its steps must not be zero.")
        if self.first_range_mm < 0 or self.range_step_mm < 0:
            raise InputError("A fan's first range and range step must not be negative.")

    @property
    def first(self) -> Array:
        """Range (mm), line angle and sweep angle (radians) of the first sample."""
        return np.array([self.first_range_mm, np.radians(self.first_line_deg), np.radians(self.first_plane_deg)])

    @property
    def step(self) -> Array:
        """What one index adds to each of `first`."""
        return np.array([self.range_step_mm, np.radians(self.line_step_deg), np.radians(self.plane_step_deg)])

    def to_lps(self, indices: ArrayLike) -> Array:
        r, t, p = np.moveaxis(self.first + self.step * np.asarray(indices, float), -1, 0)
        u = r * np.cos(t) - self.motor_offset_mm
        return rigid.apply(self.probe_to_lps, np.stack([r * np.sin(t), u * np.sin(p), u * np.cos(p)], axis=-1))

    def check_extent(self, size: Array) -> None:
        """Refuse a fan of `size` samples in which a point's range and angles cannot be told from its position."""
        widest = np.maximum(abs(self.first), abs(self.first + self.step * (size - 1)))[1:]
        if widest.max() >= np.pi / 2:
            raise InputError(f"A fan's angles must stay within 90 degrees, but reach {np.degrees(widest.max()):.0f}.")
        if self.first_range_mm * np.cos(widest[0]) < self.motor_offset_mm:
            raise InputError("Part of the fan lies behind the motor's axis: check its first range and motor offset.")

    def moved(self, matrix: Array) -> "Fan":
        return replace(self, probe_to_lps=matrix @ self.probe_to_lps)


Geometry = Grid | Fan
