"""An image in the form that the kernels read, and linear interpolation in it on a grid or a fan."""

from typing import NamedTuple

import numpy as np
from numba import uint64

from USRegQALib.arrays import Array
from USRegQALib.compiled import kernel
from USRegQALib.imaging.geometry import Fan, Geometry

BLOCK = 512
"""Points handled at a time: few enough for the scratch arrays to stay in the first-level cache."""

_ALL_SEEN = np.ones((1, 1, 1), np.uint8)
_ONE = np.float32(1)


class Volume(NamedTuple):
    """A point's index is (c - first) / step, where c is `from_lps` applied to it, in polar form on a fan."""

    voxels: Array
    """[channel, k, j, i], uint8 or float32, contiguous and read-only, so that Numba compiles two versions at most."""
    from_lps: Array
    polar: bool
    motor_offset_mm: float
    first: Array
    step: Array
    cells: Array
    """[k, j, i], non-zero where the scan shows something. A point's cell is floor((c - cell_first) / cell_step)."""
    cell_first: Array
    cell_step: Array
    level: float = 0.0
    gain: float = 1.0
    """Values are read as (voxel - level) * gain."""

    @classmethod
    def of(cls, voxels: Array, geometry: Geometry) -> "Volume":
        """Wrap [k, j, i] or [channel, k, j, i] voxels, all of them seen. Bytes and float32 are not copied."""
        if isinstance(geometry, Fan):
            place = (np.linalg.inv(geometry.probe_to_lps), True, float(geometry.motor_offset_mm))
            first, step = geometry.first, geometry.step
        else:
            place, first, step = (np.linalg.inv(geometry.index_to_lps), False, 0.0), np.zeros(3), np.ones(3)
        return cls(readable(voxels), *place, first, step, _ALL_SEEN, first, step)

    def seen_in(self, cells: Array, stride: Array | float = 1.0, first_index: float = -0.5) -> "Volume":
        """The same volume, seen only in `cells`, each `stride` voxels wide. By default a cell is a voxel."""
        return self._replace(
            cells=np.ascontiguousarray(cells, np.uint8),
            cell_first=self.first + first_index * self.step,
            cell_step=self.step * stride,
        )

    def at(self, points: Array, to_lps: Array | None = None) -> Array:
        """[channel, n] values at (3, n) points, NaN where unseen. `to_lps` first takes the points into LPS."""
        values = np.empty((len(self.voxels), points.shape[1]), np.float32)
        pose = np.eye(4) if to_lps is None else np.array(to_lps, float, order="C")
        interpolate(self, pose, np.ascontiguousarray(points, np.float32), values)
        return values

    def on_grid(self, index_to_lps: Array, size: Array) -> Array:
        """[channel, k, j, i] values on a grid of `size` (i, j, k) points, NaN where unseen."""
        values = np.empty((len(self.voxels), *size[::-1]), np.float32)
        _on_grid(self, np.array(index_to_lps, float, order="C"), values)
        return values

    def indices(self, points_lps: Array) -> Array:
        """(n, 3) fractional indices of (n, 3) points, whether inside the image or not."""
        points = np.ascontiguousarray(points_lps.T, np.float32)
        found = np.empty_like(points)
        _locate(self, product(self.from_lps, np.eye(4)), points, 0, len(points_lps), found)
        return (found.T - self.first) / self.step


def readable(voxels: Array) -> Array:
    """Voxels as `Volume.voxels` wants them."""
    ready = np.ascontiguousarray(voxels, np.uint8 if voxels.dtype == np.uint8 else np.float32)
    view = ready.reshape(-1, *ready.shape[-3:])
    view.flags.writeable = False
    return view


@kernel
def product(left: Array, right: Array) -> Array:
    """Of two 4x4 matrices. Numba hands `@` to BLAS, whose call costs more than the sums."""
    result = np.zeros((4, 4))
    for row in range(4):
        for column in range(4):
            for n in range(4):
                result[row, column] += left[row, n] * right[n, column]
    return result


@kernel
def _angle(opposite: np.float32, adjacent: np.float32, radius: np.float32) -> np.float32:
    """atan2 to 3e-5 within 90 degrees, by the half angle (Abramowitz and Stegun 4.4.49). libm's does not vectorise."""
    t = min(max(opposite / (radius + adjacent), -_ONE), _ONE)
    s = t * t
    series = np.float32(0.1801410) + s * (np.float32(-0.0851330) + s * np.float32(0.0208351))
    return np.float32(2) * t * (np.float32(0.9998660) + s * (np.float32(-0.3302995) + s * series))


@kernel
def _locate(volume: Volume, matrix: Array, points: Array, start: int, count: int, found: Array) -> None:
    for axis in range(3):
        a, b = np.float32(matrix[axis, 0]), np.float32(matrix[axis, 1])
        c, d = np.float32(matrix[axis, 2]), np.float32(matrix[axis, 3])
        for n in range(uint64(count)):
            m = uint64(start) + n
            found[axis, n] = a * points[0, m] + b * points[1, m] + c * points[2, m] + d
    if volume.polar:
        offset = np.float32(volume.motor_offset_mm)
        for n in range(uint64(count)):
            x, y, z = found[0, n], found[1, n], found[2, n]
            u = np.sqrt(y * y + z * z)
            r = np.sqrt(x * x + (u + offset) * (u + offset))
            found[0, n], found[1, n], found[2, n] = r, _angle(x, u + offset, r), _angle(y, z, u)


@kernel
def interpolate(volume: Volume, to_lps: Array, points: Array, values: Array) -> None:
    """Fill `values[channel, n]`. An axis one voxel long is ignored, so a slice reads the same off its plane.

    Addresses are worked out in loops that vectorise, apart from the loop that fetches, which cannot.
    """
    matrix = product(volume.from_lps, to_lps)
    channels, nk, nj, ni = volume.voxels.shape
    sizes, strides = (ni, nj, nk), (1, ni, ni * nj)
    ck, cj, ci = volume.cells.shape
    cell_sizes, cell_strides = (ci, cj, ck), (1, ci, ci * cj)
    di, dj, dk = uint64(ni > 1), uint64(ni * (nj > 1)), uint64(ni * nj * (nk > 1))
    voxels, cells = volume.voxels.reshape(channels, -1), volume.cells.reshape(-1)
    level, gain = np.float32(volume.level), np.float32(volume.gain)
    where = np.empty((3, BLOCK), np.float32)
    address, cell = np.empty(BLOCK, np.uint32), np.empty(BLOCK, np.uint32)
    scale, c = np.empty(BLOCK, np.float32), np.empty((8, BLOCK), voxels.dtype)
    for start in range(0, points.shape[1], BLOCK):
        count = min(BLOCK, points.shape[1] - start)
        _locate(volume, matrix, points, start, count, where)
        address[:], cell[:], scale[:] = 0, 0, gain
        for axis in range(3):
            if sizes[axis] == 1:
                where[axis] = 0
                continue
            first, per_step = np.float32(volume.first[axis]), np.float32(1 / volume.step[axis])
            cell_first, per_cell = np.float32(volume.cell_first[axis]), np.float32(1 / volume.cell_step[axis])
            last, last_cell = np.float32(sizes[axis] - 1), np.float32(cell_sizes[axis] - 1)
            stride, cell_stride = np.int32(strides[axis]), np.int32(cell_strides[axis])
            for n in range(uint64(count)):
                index = (where[axis, n] - first) * per_step
                inside = (index >= np.float32(-0.5)) & (index <= last + np.float32(0.5))
                index = min(max(index, np.float32(0)), last) if inside else np.float32(0)
                in_cells = (where[axis, n] - cell_first) * per_cell if inside else np.float32(0)
                whole = min(np.floor(index), last - _ONE)
                scale[n] = scale[n] if inside else np.float32(np.nan)
                where[axis, n] = index - whole
                address[n] += np.int32(whole) * stride
                cell[n] += np.int32(min(max(in_cells, np.float32(0)), last_cell)) * cell_stride
        for n in range(uint64(count)):
            scale[n] = scale[n] if cells[cell[n]] else np.float32(np.nan)
        for channel in range(channels):
            v = voxels[channel]
            for n in range(uint64(count)):
                at = uint64(address[n])
                c[0, n], c[1, n], c[2, n], c[3, n] = v[at], v[at + di], v[at + dj], v[at + dj + di]
                at += dk
                c[4, n], c[5, n], c[6, n], c[7, n] = v[at], v[at + di], v[at + dj], v[at + dj + di]
            for n in range(uint64(count)):
                x, y, z = where[0, n], where[1, n], where[2, n]
                near = _blend(_blend(c[0, n], c[1, n], x), _blend(c[2, n], c[3, n], x), y)
                far = _blend(_blend(c[4, n], c[5, n], x), _blend(c[6, n], c[7, n], x), y)
                values[channel, uint64(start) + n] = (_blend(near, far, z) - level) * scale[n]


@kernel
def _blend(a: np.float32, b: np.float32, share: np.float32) -> np.float32:
    return np.float32(a) + (np.float32(b) - np.float32(a)) * share


@kernel
def _on_grid(volume: Volume, index_to_lps: Array, values: Array) -> None:
    channels, nk, nj, ni = values.shape
    points, plane = np.empty((3, nj * ni), np.float32), np.empty((channels, nj * ni), np.float32)
    for j in range(nj):
        for i in range(ni):
            points[0, j * ni + i], points[1, j * ni + i] = i, j
    flat = values.reshape(channels, nk, -1)
    for k in range(nk):
        points[2] = k
        interpolate(volume, index_to_lps, points, plane)
        for channel in range(channels):
            for n in range(uint64(nj * ni)):
                flat[channel, k, n] = plane[channel, n]
