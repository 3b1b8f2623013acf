"""Aligning one frame with the reference at one scale of detail, and the quick evidence on that alignment.

Everything here comes from the kernel's sums over the parts of the target.
"""

import math
from dataclasses import dataclass

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging import rigid
from USRegQALib.imaging.volume import Volume
from USRegQALib.quality import bootstrap
from USRegQALib.registration.ncc import S_FF, S_G, N, correlations, ncc_at, part_sums
from USRegQALib.registration.optimiser import Optimum, optimise, stepped
from USRegQALib.registration.reference import VOXELS_3D, Reference
from USRegQALib.registration.samples import Samples

_REPLICATES, _SHAMS_REPLICATES = 100, 20
_POINTS_A_CUBE = 6
_DIMMING = 1.5
"""A cube's weight falls by this power of e for each standard deviation that it is darker than most of the target."""
_LEAST_STEP_MM = 0.4
_SLIDE_MM, _LOOSE_SHARE = 5.0, 0.5
"""A direction is loose if, slid this far along it, the reference keeps this much more of its correlation than across."""
_AGREEING = 0.1
"""The correlation above which a part counts as showing the same tissue."""


@dataclass(frozen=True, eq=False)
class Fit:
    optimum: Optimum
    sums: Array
    overlap: float
    agreement: float
    """The mean of the parts' own correlations, which neither a shadow's edge nor a few bright marks can carry."""
    bright_agreement: float
    dark_agreement: float
    """The same over the third of the target that is brightest in the reference, and over the darkest third."""
    agreeing_share: float

    @property
    def pose(self) -> Array:
        return self.optimum.pose

    @property
    def strength(self) -> float:
        """What rival alignments are compared by: a small overlap agrees more easily by chance."""
        return self.agreement * self.overlap**0.5


@dataclass(frozen=True, eq=False)
class Precision:
    """How well a frame pins an alignment down."""

    dispersion_mm: float
    shift_spread_mm: float
    turn_spread_deg: float


class Fitter:
    """The reference's side of every frame's registration, prepared once. Nothing over `width_mm` wide takes part."""

    def __init__(self, reference: Reference, width_mm: float) -> None:
        region, image = reference.region, reference.scan.image
        samples = _thinned(reference.samples, -(-len(reference.samples.weights) // VOXELS_3D))
        share = _POINTS_A_CUBE * np.count_nonzero(region.mask) / len(samples.weights)
        samples = _levelled(samples, max(width_mm, region.spacing_mm * share ** (1 / region.dimensions)))
        self.loose = _loose_directions(reference, samples)
        """Rows, in the region's frame: directions in which the target could slide unnoticed, as along a line."""
        self._dimensions = n = region.dimensions
        self._firm = np.eye(len(samples.free))
        self._firm[:n, :n] -= (self.loose.T @ self.loose)[:n, :n]
        # With no gradient along the loose directions, the optimiser does not wander in them.
        jacobians = np.einsum("pq,qcn->pcn", self._firm.astype(np.float32), samples.jacobians, order="C")
        self.samples = samples = samples._replace(jacobians=jacobians, hessian=self._firm @ samples.hessian @ self._firm)
        self._sparse = _thinned(samples, max(1, len(samples.weights) // 5000))
        self._step_mm = max(float(np.median(image.spacing_mm[image.size > 1])) / 2, _LEAST_STEP_MM)
        self._draws = bootstrap.part_weights(len(samples.part_centres), _REPLICATES, reference.rng(4))
        own = part_sums(reference.scan.volume, samples, region.frame_to_lps)
        # Only one side is levelled, so even the reference correlates with its own samples by less than 1.
        self._own_ncc = np.maximum(correlations(own)[0], 0.05)
        # A part has a say in proportion to its contrast, so that the black around a lone bright line has none.
        self._say = np.sqrt(own[:, S_FF] / np.maximum(own[:, N], 1))
        order = np.argsort(own[:, S_G] / np.maximum(own[:, N], 1e-6))
        counts = np.diff(samples.bounds)[order]
        rank = ((np.cumsum(counts) - counts / 2) / counts.sum())[np.argsort(order)]
        self._groups = np.array([rank >= 0, rank > 2 / 3, rank < 1 / 3], float)
        self._total = max(float(self._say @ own[:, N]), 1e-12)

    def fit(self, moving: Volume, start: Array, most_passes: int = 30) -> Fit:
        """The nearest maximum of the similarity."""
        optimum = optimise(moving, self.samples, start, 0.01, most_passes)
        sums = part_sums(moving, self.samples, optimum.pose)
        ncc, say = np.clip(correlations(sums)[0] / self._own_ncc, -1, 1), self._say * sums[:, N]
        shown = max(float(say.sum()), 1e-12)
        agreements = self._groups @ (say * ncc) / np.maximum(self._groups @ say, 1e-12)
        return Fit(optimum, sums, shown / self._total, *agreements.tolist(), float(say @ (ncc > _AGREEING)) / shown)

    def precision(self, moving: Volume, fit: Fit) -> Precision:
        """A bootstrap over the parts, in which each replicate takes one Newton step and so costs no pass of its own."""
        n, free = self._dimensions, self.samples.free
        gradients = ncc_at(moving, self._sparse, bootstrap.probes(fit.pose, free, self._step_mm))[1]
        gradients = (self._firm @ gradients.reshape(len(free), -1)).reshape(gradients.shape)
        curvature = bootstrap.curvature_from(gradients, self._step_mm)
        steps = bootstrap.part_steps(fit.sums, self._draws, curvature)[1].clip(-50, 50)
        replicates = np.array([stepped(fit.pose, free, step) for step in steps[:_SHAMS_REPLICATES]])
        shift_mm, turn_mm = (float(np.linalg.norm(part)) / _REPLICATES**0.5 for part in (steps[:, :n], steps[:, n:]))
        return Precision(bootstrap.dispersion_mm(replicates, n), shift_mm, math.degrees(turn_mm / rigid.EQ3_RADIUS_MM))

    def firm_part(self, shift_lps_mm: Array, pose: Array) -> Array:
        """A shift less what of it runs along the loose directions, as they lie at `pose`."""
        loose_lps = self.loose @ pose[:3, :3].T
        return shift_lps_mm - loose_lps.T @ (loose_lps @ shift_lps_mm)


def _loose_directions(reference: Reference, samples: Samples) -> Array:
    """Tried along the axes of the structure tensor. A frame's own curvature would take a line's grain for evidence."""
    n = reference.region.dimensions
    directions = np.pad(np.linalg.eigh(samples.hessian[:n, :n])[1].T, ((0, 0), (0, 3 - n)))
    slides = _SLIDE_MM * np.concatenate([np.zeros((1, 3)), directions, -directions])
    poses = np.array([reference.region.frame_to_lps @ rigid.compose(slide) for slide in slides])
    ncc = ncc_at(reference.scan.volume, samples, poses)[0]
    kept = np.maximum(ncc[1:].reshape(2, n).mean(axis=0), 0) / max(ncc[0], 1e-3)
    return directions[kept > kept.min() + _LOOSE_SHARE]


def _levelled(samples: Samples, width_mm: float) -> Samples:
    """Values and Jacobians less their means over cubes of that width.

    The correlation then ignores all that is broader, in the frame too, although only the reference is filtered. Dark
    cubes count for less: they hold little echo from tissue, and much that stays with the probe.
    """
    cubes = np.floor(samples.points / np.float32(width_mm)).astype(np.int64)
    cubes -= cubes.min(axis=1, keepdims=True)
    labels = np.ravel_multi_index(tuple(cubes), cubes.max(axis=1) + 1)
    counts = np.bincount(labels)[labels]
    means = np.bincount(labels, samples.values[0])[labels] / counts
    weights = np.exp(_DIMMING * np.minimum(means - np.percentile(means, 70), 0)).astype(np.float32)
    rows = np.concatenate([samples.values, samples.jacobians[:, 0]])
    rows = np.array([row - np.bincount(labels, row)[labels] / counts for row in rows], np.float32)
    products = np.einsum("pn,qn->pq", rows * weights, rows).astype(float)
    hessian = products[1:, 1:] / max(products[0, 0], 1e-12)
    return samples._replace(values=rows[:1].copy(), jacobians=rows[1:, None].copy(), weights=weights, hessian=hessian)


def _thinned(samples: Samples, every: int) -> Samples:
    kept = {name: getattr(samples, name)[..., ::every].copy() for name in ("points", "values", "jacobians", "weights")}
    return samples._replace(**kept, bounds=-(-samples.bounds // every))
