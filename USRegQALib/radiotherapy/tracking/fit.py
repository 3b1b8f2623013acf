"""Aligning one frame with the reference at one scale of detail, and the quick evidence on that alignment.

Everything here comes from the kernel's sums over the parts of the target.
"""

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
_SLIDE_MM, _LEAST_FALL = 3.0, 0.08
"""A direction is loose if sliding this far along it costs less than this share of the correlation."""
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
    """Over the directions that are not loose."""
    turn_spread_deg: float
    loose_lps: Array
    """Rows: orthogonal directions in which the target could slide unnoticed, as along a straight line."""

    def firm_part(self, shift_lps_mm: Array) -> Array:
        return shift_lps_mm - self.loose_lps.T @ (self.loose_lps @ shift_lps_mm)


class Fitter:
    """The reference's side of every frame's registration, prepared once. Nothing over `width_mm` wide takes part."""

    def __init__(self, reference: Reference, width_mm: float) -> None:
        region, image = reference.region, reference.scan.image
        samples = _thinned(reference.samples, -(-len(reference.samples.weights) // VOXELS_3D))
        share = _POINTS_A_CUBE * np.count_nonzero(region.mask) / len(samples.weights)
        samples = _levelled(samples, max(width_mm, region.spacing_mm * share ** (1 / region.dimensions)))
        self.samples, self._dimensions = samples, region.dimensions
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
        curvature = bootstrap.curvature_from(gradients, self._step_mm)
        steps = bootstrap.part_steps(fit.sums, self._draws, curvature)[1].clip(-50, 50)
        replicates = np.array([stepped(fit.pose, free, step) for step in steps[:_SHAMS_REPLICATES]])

        directions = np.linalg.eigh(curvature[:n, :n])[1].T
        slides = _SLIDE_MM * np.concatenate([np.zeros((1, n)), directions, -directions])
        ncc = ncc_at(moving, self._sparse, np.array([stepped(fit.pose, free[:n], slide) for slide in slides]))[0]
        loose = ncc[1:].reshape(2, n).mean(axis=0) > (1 - _LEAST_FALL) * ncc[0]
        return Precision(
            bootstrap.dispersion_mm(replicates, n),
            float(np.linalg.norm(steps[:, :n] @ directions[~loose].T) / _REPLICATES**0.5),
            float(np.degrees(np.linalg.norm(steps[:, n:]) / _REPLICATES**0.5 / rigid.EQ3_RADIUS_MM)),
            directions[loose] @ fit.pose[:3, :n].T,
        )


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
