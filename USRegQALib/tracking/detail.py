"""The reference's samples, shaped so that the kernel compares the detail that moves with the tissue."""

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.registration.ncc import ncc_at
from USRegQALib.registration.reference import VOXELS_3D, Reference
from USRegQALib.registration.samples import Samples, read_samples
from USRegQALib.tracking import thresholds

_CUBE_MM, _POINTS_A_CUBE = 4.0, 6
_DIMMING, _LEAST_WEIGHT = 1.5, 0.1
"""A cube's weight falls by this power of e for each standard deviation that it is darker than most of the target."""
_MOST_SHARPNESS = 1.5
"""A cube over this multiple of the usual squared gradient, as of burnt-in text, counts as if it had no more."""


def fine_samples(reference: Reference, *, stretchable: bool = False) -> Samples:
    """Values and Jacobians less their means over small cubes, or wider ones where the points are sparse.

    The correlation then ignores all that is broader, in the frame too, although only the reference is filtered. Dark
    cubes count for less: they hold little echo from tissue, and much that stays with the probe.
    """
    region, points = reference.region, reference.samples.points
    points = points[:, :: -(-points.shape[1] // VOXELS_3D)]
    # Gradients reach one voxel of the finest axis each way: any wider and they skip a fan's speckle along the beam.
    samples = read_samples(
        reference.scan.volume, region.frame_to_lps, points, region, reference.motion, reference.voxel_mm
    )
    samples = samples.stretchable(region.dimensions) if stretchable else samples
    cells = _POINTS_A_CUBE * np.count_nonzero(region.mask) / len(samples.weights)
    cubes = (samples.points // max(_CUBE_MM, region.spacing_mm * cells ** (1 / region.dimensions))).astype(np.int64)
    cubes -= cubes.min(axis=1, keepdims=True)
    labels = np.ravel_multi_index(tuple(cubes), cubes.max(axis=1) + 1)
    counts = np.bincount(labels)[labels]

    def means(values: Array) -> Array:
        return np.bincount(labels, values)[labels] / counts

    rows = np.array([row - means(row) for row in (samples.values[0], *samples.jacobians[:, 0])], np.float32)
    brightness, sharpness = means(samples.values[0]), means((rows[1 : region.dimensions + 1] ** 2).sum(axis=0)) + 1e-9
    usual = np.percentile(sharpness[sharpness >= 1e-3 * sharpness.max()], 70)
    weights = (dimming(brightness) * np.minimum(_MOST_SHARPNESS * usual / sharpness, 1)).astype(np.float32)
    products = np.einsum("pn,qn->pq", rows * weights, rows).astype(float)
    hessian = products[1:, 1:] / max(products[0, 0], 1e-12)
    return samples._replace(values=rows[:1].copy(), jacobians=rows[1:, None].copy(), weights=weights, hessian=hessian)


def dimming(brightness: Array) -> Array:
    """The weight of each place in the target, given all their brightnesses."""
    return np.exp(_DIMMING * np.minimum(brightness - np.percentile(brightness, 70), 0)).clip(_LEAST_WEIGHT)


def unconstrained_directions(reference: Reference, samples: Samples) -> Array:
    """Rows, in the region's frame: directions in which the target could slide unnoticed, as along a line.

    They are tried along the axes of the structure tensor. A frame's curvature would take a line's grain for evidence.
    """
    n = reference.region.dimensions
    directions = np.pad(np.linalg.eigh(samples.hessian[:n, :n])[1].T, ((0, 0), (0, 3 - n)))
    kept = self_similarity(reference, samples, thresholds.SLIDE_MM * np.concatenate([directions, -directions]))
    kept = np.maximum(kept.reshape(2, n).mean(axis=0), 0)
    return directions[kept > kept.min() + thresholds.UNCONSTRAINED_SHARE]


def self_similarity(reference: Reference, samples: Samples, shifts_mm: Array) -> Array:
    """The share of its correlation with itself that the reference keeps at each shift in the region's frame."""
    home = reference.region.frame_to_lps
    poses = np.tile(home, (1 + len(shifts_mm), 1, 1))
    poses[1:, :3, 3] += shifts_mm @ home[:3, :3].T
    ncc = ncc_at(reference.scan.volume, samples, poses)[0]
    return ncc[1:] / max(ncc[0], 1e-3)
