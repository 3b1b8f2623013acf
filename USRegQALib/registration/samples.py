"""The fixed side of a registration, prepared once: points, their values and their Jacobians."""

from typing import NamedTuple

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging import rigid
from USRegQALib.imaging.region import Region
from USRegQALib.imaging.volume import Volume

_BLOCK_POINTS = {2: 12, 3: 8}
"""Lattice points along a block's side: several speckle and clutter widths, so that blocks err independently."""
FREE = {
    (3, "rigid"): (0, 1, 2, 3, 4, 5),
    (3, "translation"): (0, 1, 2),
    (2, "rigid"): (0, 1, 5),
    (2, "translation"): (0, 1),
}


class Samples(NamedTuple):
    """Points are grouped into blocks, cubes of the region, so that one pass gives every block's sums."""

    points: Array
    """(3, n) in the region's frame."""
    values: Array
    """(channels, n)."""
    jacobians: Array
    """(parameters, channels, n): how each value changes with each free parameter."""
    weights: Array
    """(n,): how often each point counts; other than 1 only in a bootstrap replicate."""
    bounds: Array
    """Block p holds points bounds[p] to bounds[p + 1]."""
    block_centres: Array
    """(blocks, 3) in the region's frame."""
    free: Array
    """Which of nine parameters are free: shifts along the frame's axes, rotations about them and stretches along them.

    Rotations and stretches are measured by how far they move a point at Eq. 3's radius, so all are in millimetres.
    """
    hessian: Array
    """Gauss-Newton's approximation to the curvature of 1 - NCC."""

    def resampled(self, rng: np.random.Generator) -> "Samples":
        """Shams's Algorithm 1, lines 2-5: as many points again, drawn with replacement."""
        counts = np.bincount(rng.integers(len(self.weights), size=len(self.weights)))
        kept = np.flatnonzero(counts)
        return self._replace(
            points=self.points.take(kept, -1),
            values=self.values.take(kept, -1),
            jacobians=self.jacobians.take(kept, -1),
            weights=counts[kept].astype(np.float32),
            bounds=np.array([0, len(kept)]),
        )

    def thinned(self, most: int) -> "Samples":
        every = -(-len(self.weights) // most)
        kept = {name: getattr(self, name)[..., ::every].copy() for name in ("points", "values", "jacobians", "weights")}
        return self._replace(**kept, bounds=-(-self.bounds // every))

    def of_channels(self, which: slice) -> "Samples":
        values, jacobians = self.values[which], self.jacobians[:, which].copy()
        return self._replace(values=values, jacobians=jacobians, hessian=_hessian(jacobians, values))

    def stretchable(self, dimensions: int) -> "Samples":
        """The same, with a free scale along each axis."""
        stretches = self.jacobians[:dimensions] * (self.points[:dimensions, None] / np.float32(rigid.EQ3_RADIUS_MM))
        jacobians, free = np.concatenate([self.jacobians, stretches]), np.append(self.free, 6 + np.arange(dimensions))
        return self._replace(jacobians=jacobians, free=free, hessian=_hessian(jacobians, self.values))


def block_mm(region: Region) -> float:
    """The width of the region's blocks: smaller than usual where it would otherwise have under about 24."""
    n = region.dimensions
    return region.spacing_mm * min(_BLOCK_POINTS[n], max(2, int((np.count_nonzero(region.mask) / 24) ** (1 / n))))


def draw_points(region: Region, count: int, rng: np.random.Generator) -> Array:
    """(3, count) points spread evenly over the region, in its frame.

    They lie at random between the voxels. On the voxels, interpolation would smooth the moving image's noise more at
    some shifts than at others, and pull the optimum there.
    """
    cells = np.flatnonzero(region.mask)
    chosen = cells[((np.arange(count) + rng.random(count)) * (len(cells) / count)).astype(int) % len(cells)]
    points = np.array(np.unravel_index(chosen, region.mask.shape)[::-1], np.float32)
    points[: region.dimensions] += rng.random((region.dimensions, count), np.float32) - np.float32(0.5)
    return points * np.float32(region.spacing_mm) + region.low_mm.astype(np.float32)[:, None]


def read_samples(volume: Volume, pose: Array, points: Array, region: Region, motion: str, step_mm: float) -> Samples:
    """Read `volume` at the points, leaving out those it does not show. Gradients span `step_mm` each way."""
    n, width = region.dimensions, block_mm(region)
    cubes = np.floor(points / np.float32(width)).astype(np.int32)
    first = cubes.min(axis=1, keepdims=True)
    shape = (cubes.max(axis=1) - first[:, 0] + 1)[::-1]
    labels = np.ravel_multi_index(tuple((cubes - first)[::-1]), shape).astype(np.min_scalar_type(shape.prod()))
    order = np.argsort(labels, kind="stable")
    points, labels = points.take(order, 1), labels[order]

    values = volume.at(points, pose)
    gradient = np.zeros((3, *values.shape), np.float32)
    for axis in range(n):
        step = np.eye(4)
        step[axis, 3] = step_mm
        gradient[axis] = volume.at(points, pose @ step) - volume.at(points, pose @ np.linalg.inv(step))
    known = np.isfinite(values[0] + gradient[:, 0].sum(axis=0))
    if not known.all():
        points, labels, values, gradient = (each.compress(known, -1) for each in (points, labels, values, gradient))
    gx, gy, gz = gradient / np.float32(2 * step_mm)
    x, y, z = points / np.float32(rigid.EQ3_RADIUS_MM)
    free = np.array(FREE[n, motion])
    jacobians = np.array([gx, gy, gz, y * gz - z * gy, z * gx - x * gz, x * gy - y * gx])[free]

    starts = np.flatnonzero(np.diff(labels.astype(np.int32), prepend=-1))
    centres = (np.array(np.unravel_index(labels[starts], shape)[::-1]) + first + 0.5).T * width * (np.arange(3) < n)
    weights, bounds = np.ones(len(labels), np.float32), np.append(starts, len(labels))
    hessian = _hessian(jacobians, values)
    return Samples(points, values, jacobians, weights, bounds, np.ascontiguousarray(centres), free, hessian)


def _hessian(jacobians: Array, values: Array) -> Array:
    flat, energy = jacobians.reshape(len(jacobians), -1), values.size * float(values.var()) if values.size else 0.0
    return np.einsum("pn,qn->pq", flat, flat).astype(float) / max(energy, 1e-12)
