"""Aligning one frame with the reference's fine detail, and the quick evidence on that alignment.

Everything here comes from the kernel's sums over the blocks of the target.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging import rigid
from USRegQALib.imaging.region import Region
from USRegQALib.imaging.volume import Volume
from USRegQALib.quality import bootstrap
from USRegQALib.registration.ncc import S_FF, S_G, N, block_sums, correlations, ncc_at
from USRegQALib.registration.optimiser import Optimum, optimise, stepped
from USRegQALib.registration.reference import Reference, Stream
from USRegQALib.registration.samples import Samples
from USRegQALib.tracking import detail, thresholds

_REPLICATES, _SHAMS_REPLICATES = 100, 20
_PROBE_POINTS, _PROBE_MM = 3400, 0.4
_CHANCE_TRIALS, _CHANCE_MM = 96, (8.0, 20.0)


@dataclass(frozen=True, eq=False)
class Fit:
    optimum: Optimum
    sums: Array
    overlap: float
    agreement: float
    """The mean of the blocks' own correlations, which neither a shadow's edge nor a few bright marks can carry."""
    bright_agreement: float
    dark_agreement: float
    """The same over the third of the target that is brightest in the reference, and over the darkest third."""
    core_agreement: float
    """The same over the core; the whole's where there is no core."""
    broad_agreement: float
    """The correlation of the blocks' mean brightnesses, which the fine detail leaves out."""
    agreeing_share: float
    from_rest_mm: float
    """How far it has moved in the image's own terms, since a tracked probe takes its standing patterns along."""
    peak_height: float = 0.0
    """That of the search's peak from which it began, if it did."""

    @property
    def pose(self) -> Array:
        return self.optimum.pose

    @property
    def at_rest(self) -> bool:
        return self.from_rest_mm < thresholds.AT_REST_MM

    @property
    def score(self) -> float:
        """What rival alignments are compared by: a small overlap agrees more easily by chance."""
        return self.agreement * self.overlap**0.5


@dataclass(frozen=True, eq=False)
class Precision:
    """How well a frame pins an alignment down."""

    dispersion_mm: float
    shift_spread_mm: float
    rotation_spread_deg: float
    core_offset_mm: float
    """How far the core alone would move on from the alignment."""


class Fitter:
    """The reference's side of every frame's registration, prepared once."""

    def __init__(self, reference: Reference, core: Region | None) -> None:
        self._reference, region, image = reference, reference.region, reference.scan.image
        samples = detail.fine_samples(reference)
        self.unconstrained = detail.unconstrained_directions(reference, samples)
        self._dimensions = n = region.dimensions
        self._constrained = np.eye(len(samples.free))
        self._constrained[:n, :n] -= (self.unconstrained.T @ self.unconstrained)[:n, :n]
        # With no gradient along the unconstrained directions, the optimiser does not wander in them.
        jacobians = np.einsum("pq,qcn->pcn", self._constrained.astype(np.float32), samples.jacobians, order="C")
        self.samples = samples = samples._replace(
            jacobians=jacobians, hessian=self._constrained @ samples.hessian @ self._constrained
        )
        self.sparse = samples.thinned(_PROBE_POINTS)
        # Probes go far enough for the slope to stand above its noise, but stay on the speckle's peak.
        peak_mm = float(np.linalg.eigvalsh(samples.hessian[:n, :n])[-1].clip(1e-6) ** -0.5)
        self._step_mm = max(float(np.median(image.spacing_mm[image.size > 1])) / 2, min(_PROBE_MM, peak_mm))
        # A rotation moves the rim of a wide target further than a shift of the same size would.
        self._step_shares = np.minimum((peak_mm**2 * np.diag(samples.hessian)).clip(1e-6) ** -0.5, 1)
        starts, sizes = samples.bounds[:-1], np.diff(samples.bounds)
        blocks = len(sizes)
        in_core = np.ones(blocks) if core is None else np.add.reduceat(holds(core, samples.points), starts) / sizes
        # The first row weighs the core alone. The seed draws only the last ones, for the dispersion.
        self._draws = np.vstack(
            [
                in_core**2,
                bootstrap.block_weights(blocks, _REPLICATES, reference.rng(Stream.BLOCK_BOOTSTRAP)),
                bootstrap.block_weights(blocks, _SHAMS_REPLICATES, reference.rng(Stream.DISPERSION_BLOCKS)),
            ]
        )
        own = block_sums(reference.scan.volume, samples, region.frame_to_lps)
        # Only one side is levelled, so even the reference correlates with its own samples by less than 1.
        self._own_ncc = np.maximum(correlations(own)[0], 0.05)
        # A block has a say in proportion to its contrast, so that the black around a lone bright line has none.
        self._say = np.sqrt(own[:, S_FF] / np.maximum(own[:, N], 1))
        self._brightness = own[:, S_G] / np.maximum(own[:, N], 1e-6)
        order = np.argsort(self._brightness)
        counts = sizes[order]
        rank = ((np.cumsum(counts) - counts / 2) / counts.sum())[np.argsort(order)]
        self._groups = np.array([rank >= 0, rank > 2 / 3, rank < 1 / 3, in_core**2], float)
        self._total = max(float(self._say @ own[:, N]), 1e-12)
        self._rest_index = reference.scan.volume.indices(region.centre_lps[None])[0]
        self._index_mm = image.spacing_mm * (image.size > 1)

    @cached_property
    def stretchable(self) -> Samples:
        """The samples, with a free scale along each axis."""
        return detail.fine_samples(self._reference, stretchable=True)

    @cached_property
    def broad_loss(self) -> float:
        """What the blocks' brightnesses leave unexplained once the tissue lies `SAME_PLACE_MM` off, on average."""
        volume, home, n = self._reference.scan.volume, self._reference.region.frame_to_lps, self._dimensions
        poses = (
            home @ rigid.compose(sign * thresholds.SAME_PLACE_MM * np.eye(3)[axis])
            for axis in range(n)
            for sign in (1, -1)
        )
        kept = np.mean([self._broad_agreement(block_sums(volume, self.samples, pose)) for pose in poses])
        return max(1 - float(kept), 1e-6)

    def chance(self) -> float:
        """The standard deviation of the correlation with other tissue, from the reference at far shifts."""
        n, rng = self._dimensions, self._reference.rng(Stream.CHANCE_SHIFTS)
        shifts = np.pad(rng.normal(size=(_CHANCE_TRIALS, n)) @ self._constrained[:n, :n], ((0, 0), (0, 3 - n)))
        shifts *= (rng.uniform(*_CHANCE_MM, _CHANCE_TRIALS) / np.linalg.norm(shifts, axis=1))[:, None]
        return 1.4826 * float(np.median(abs(detail.self_similarity(self._reference, self.sparse, shifts))))

    def fit(self, moving: Volume, start: Array, most_passes: int = 30) -> Fit:
        """The nearest maximum of the similarity."""
        optimum = optimise(moving, self.samples, start, 0.01, most_passes)
        sums = block_sums(moving, self.samples, optimum.pose)
        ncc, say = np.clip(correlations(sums)[0] / self._own_ncc, -1, 1), self._say * sums[:, N]
        shown = max(float(say.sum()), 1e-12)
        whole, bright, dark, core = (self._groups @ (say * ncc) / np.maximum(self._groups @ say, 1e-12)).tolist()
        agreeing_share = float(say @ (ncc > thresholds.AGREEING)) / shown
        from_rest_mm = self.from_rest_mm(moving, optimum.pose)
        overlap, broad = shown / self._total, self._broad_agreement(sums)
        return Fit(optimum, sums, overlap, whole, bright, dark, core, broad, agreeing_share, from_rest_mm)

    def from_rest_mm(self, moving: Volume, pose: Array) -> float:
        return math.hypot(*(moving.indices(pose[None, :3, 3])[0] - self._rest_index) * self._index_mm)

    def _broad_agreement(self, sums: Array) -> float:
        counts, there, here = sums[:, N], sums[:, S_G], self._brightness
        rows = np.array([counts, there, counts * here])
        (n, s_g, s_f), (_, s_fg, s_ff) = rows.sum(axis=1).tolist(), (rows @ here).tolist()
        s_gg, n = float(there @ (there / np.maximum(counts, 1e-6))), max(n, 1e-6)
        return (s_fg - s_f * s_g / n) / math.sqrt(max((s_ff - s_f**2 / n) * (s_gg - s_g**2 / n), 1e-12))

    def precision(self, moving: Volume, fit: Fit) -> Precision:
        """A block bootstrap, in which each replicate takes one Newton step and so costs no pass of its own."""
        n, free = self._dimensions, self.samples.free
        gradients = ncc_at(moving, self.sparse, bootstrap.probes(fit.pose, free, self._step_mm * self._step_shares))[1]
        gradients /= self._step_shares.repeat(2)[:, None]
        gradients = (self._constrained @ gradients.reshape(len(free), -1)).reshape(gradients.shape)
        curvature = bootstrap.curvature_from(gradients, self._step_mm)
        steps = bootstrap.block_steps(fit.sums, self._draws, curvature)[1].clip(-50, 50)
        core_step, steps, seeded = steps[0], steps[1:-_SHAMS_REPLICATES], steps[-_SHAMS_REPLICATES:]
        replicates = np.array([stepped(fit.pose, free, step) for step in seeded.copy()])
        shift_mm, rotation_mm = (
            float(np.linalg.norm(part)) / _REPLICATES**0.5 for part in (steps[:, :n], steps[:, n:])
        )
        return Precision(
            bootstrap.dispersion_mm(replicates, n),
            shift_mm,
            math.degrees(rotation_mm / rigid.EQ3_RADIUS_MM),
            math.hypot(*core_step[:n]),
        )

    def constrained_part(self, shift_lps_mm: Array, pose: Array) -> Array:
        """A shift less what of it runs along the unconstrained directions, as they lie at `pose`."""
        unconstrained_lps = self.unconstrained @ pose[:3, :3].T
        return shift_lps_mm - unconstrained_lps.T @ (unconstrained_lps @ shift_lps_mm)


def shift_from_rest_mm(reference: Reference, moving: Volume, pose: Array) -> Array:
    """A match's shift in the image's own terms, along the axes of the region's frame."""
    at_rest = reference.scan.volume.from_lps @ reference.region.frame_to_lps
    return np.linalg.solve(at_rest, moving.from_lps @ pose[:, 3])[:3]


def holds(region: Region, points: Array) -> Array:
    """Which of (3, n) points in a region's frame lie in its mask."""
    indices = np.rint((points.T - region.low_mm) / region.spacing_mm).astype(int).clip(0, region.size - 1)
    return region.mask[*indices.T[::-1]]
