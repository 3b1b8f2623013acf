"""The best rigid alignment that the search can find, and its rivals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.compiled import in_parallel
from USRegQALib.imaging import rigid
from USRegQALib.imaging.scan import Scan
from USRegQALib.registration.ncc import block_sums, overlap
from USRegQALib.registration.optimiser import Optimum, optimise
from USRegQALib.registration.reference import Reference
from USRegQALib.registration.search import CorrelationMap, search
from USRegQALib.settings import Settings

SAME_PEAK_MM = 3.0
_PEAKS = 4
_USUAL_ROTATION_DEG = {2: 4.0, 3: 2.5}
_USUAL_SHIFT_MM = 5.0
"""Widths of the mild priors on the motion. They settle near ties; the verdict does not rely on them."""


@dataclass(frozen=True, eq=False)
class Peak:
    """A peak of the search after rigid refinement."""

    optimum: Optimum
    sums: Array
    """The kernel's sums for each block, at the optimum."""
    overlap: float
    found_at: Array
    """The pose that the search gave, before refinement."""
    cost: float
    """What the priors charge for its motion, as a log-probability."""

    @property
    def height(self) -> float:
        """Its correlation, with what today's image does not show counted as uncorrelated."""
        return self.optimum.ncc * self.overlap**0.5


class Search:
    """A region's correlation map, from which peaks are picked and refined with a free rotation."""

    def __init__(self, reference: Reference, correlation_map: CorrelationMap, reach_mm: float) -> None:
        self.reference, self.correlation_map, self.reach_mm = reference, correlation_map, reach_mm
        self._samples, scores = reference.descriptor_samples, correlation_map.scores
        self.noise = max(1.4826 * float(np.median(np.abs(scores[correlation_map.covered][::3]))), 0.01)
        """The standard deviation of the correlation at wrong shifts."""
        self._usual_deg = _USUAL_ROTATION_DEG[reference.region.dimensions]
        usual_arc_mm = np.radians(self._usual_deg) * rigid.EQ3_RADIUS_MM
        self.rotation_prior_weight = self.noise**2 / max(float(scores.max()), self.noise) / usual_arc_mm**2

    def of_part(self, inner: Reference) -> "Search":
        return Search(inner, self.correlation_map.of_part(inner), self.reach_mm)

    def log_likelihood_ratio(self, ncc: float, overlap: float) -> float:
        return float(log_likelihood_ratio(ncc, overlap, self.noise))

    def log_posterior(self, peak: Peak) -> float:
        return self.log_likelihood_ratio(peak.optimum.ncc, peak.overlap) - peak.cost

    def log_posterior_at(self, pose: Array) -> float:
        """Of one of the search's shifts, before any refinement."""
        searched = self.correlation_map
        cost = shift_cost(float(np.linalg.norm(searched.shift_of(pose))))
        return self.log_likelihood_ratio(searched.scores[*searched.index_of(pose)], 1.0) - float(cost)

    def starts(self, count: int, away_from: Sequence[Array] = ()) -> list[Array]:
        """The poses of the `count` most probable peaks, less any that are among those given."""
        correlation_map, scores = self.correlation_map, self.correlation_map.scores
        from_start_mm = correlation_map.distances_mm(np.zeros(3))
        probable = log_likelihood_ratio(scores, 1.0, self.noise) - shift_cost(from_start_mm)
        probable[from_start_mm > 3**0.5 * (self.reach_mm + correlation_map.spacing_mm)] = -1e6
        probable += 1e-3 * scores
        poses = [pose for pose in correlation_map.peaks(count, probable) if _distinct(pose, away_from, 2)]
        # In a volume, the shoulder of a higher peak is only refined into that peak again. A slice's may be a ridge.
        is_slice = self.reference.region.dimensions == 2
        return [pose for pose in poses if is_slice or correlation_map.is_summit(pose, probable)]

    def refined(self, found_at: Array) -> Peak:
        moving, samples = self.correlation_map.moving, self._samples
        optimum = optimise(moving, samples, found_at, 0.02, 40, self.rotation_prior_weight)
        sums = block_sums(moving, samples, optimum.pose)
        shift_mm, rotation_deg = rigid.difference(optimum.pose, self.correlation_map.start, np.zeros(3))
        cost = float(shift_cost(shift_mm) + 2 * np.log1p((rotation_deg / self._usual_deg) ** 2 / 4))
        return Peak(optimum, sums, overlap(sums, samples), found_at, cost)

    def match(self, count: int = _PEAKS, known: Sequence[Peak] = ()) -> "Match":
        """From the `count` most probable peaks, and any that have been refined already."""
        starts = self.starts(count, [peak.found_at for peak in known]) if count else []
        peaks: list[Peak] = []
        for peak in sorted([*known, *in_parallel(self.refined, starts)], key=self.log_posterior, reverse=True):
            if _distinct(peak.optimum.pose, [kept.optimum.pose for kept in peaks], SAME_PEAK_MM):
                peaks.append(peak)
        return Match(self, tuple(peaks))


@dataclass(frozen=True, eq=False)
class Match:
    search: Search
    peaks: tuple[Peak, ...]
    """Distinct, the most probable first."""

    @property
    def best(self) -> Peak:
        return self.peaks[0]

    @property
    def reference(self) -> Reference:
        return self.search.reference

    @property
    def correlation_map(self) -> CorrelationMap:
        return self.search.correlation_map

    @property
    def log_posterior(self) -> float:
        return self.search.log_posterior(self.best)

    @property
    def on_edge(self) -> bool:
        """Whether the best peak lies at the limit of the search, so that a better one may lie beyond."""
        searched = self.correlation_map
        limit_mm = min((max(searched.scores.shape) // 2 - 0.5) * searched.spacing_mm, self.search.reach_mm)
        return any(
            abs(searched.shift_of(pose)).max() > limit_mm for pose in (self.best.found_at, self.best.optimum.pose)
        )


def log_likelihood_ratio(ncc: Array | float, overlap: Array | float, noise: float) -> Array:
    """The log-likelihood ratio of a correlation against chance, taking `noise` as chance's standard deviation."""
    return -0.5 * np.log1p(-(np.clip(ncc, 0, 0.999) ** 2)) * overlap / noise**2


def match(reference: Reference, moving: Scan, start: Array, reach_mm: float) -> Match:
    """Search every shift around the pose `start`, then refine the highest peaks with a free rotation.

    Competing peaks are always sought to at least 20 mm, as they were when the verdict was calibrated.
    """
    return Search(reference, search(reference, moving, start, max(reach_mm, Settings.search_mm)), reach_mm).match()


def shift_cost(distance_mm: Array | float) -> Array:
    """Student's t: heavy-tailed, so that a clear match wins at any distance."""
    return 3.5 * np.log1p((distance_mm / _USUAL_SHIFT_MM) ** 2 / 2)


def _distinct(pose: Array, others: Sequence[Array], least_mm: float) -> bool:
    return all(np.linalg.norm((pose - other)[:3, 3]) > least_mm for other in others)
