"""The best rigid alignment that the search can find, and its rivals."""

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


@dataclass(frozen=True, eq=False)
class Match:
    correlation_map: CorrelationMap
    peaks: tuple[Peak, ...]
    """Distinct, the most probable first."""
    noise: float
    """The standard deviation of the correlation at wrong shifts."""
    rotation_prior_weight: float
    on_edge: bool
    """Whether the best peak lies at the limit of the search, so that a better one may lie beyond."""

    @property
    def best(self) -> Peak:
        return self.peaks[0]


def log_likelihood_ratio(ncc: Array | float, overlap: Array | float, noise: float) -> Array:
    """The log-likelihood ratio of a correlation against chance, taking `noise` as chance's standard deviation."""
    return -0.5 * np.log1p(-(np.clip(ncc, 0, 0.999) ** 2)) * overlap / noise**2


def match(reference: Reference, moving: Scan, start: Array, reach_mm: float) -> Match:
    """Search every shift around the pose `start`, then refine the highest peaks with a free rotation.

    Competing peaks are always sought to at least 20 mm, as they were when the verdict was calibrated.
    """
    correlation_map = search(reference, moving, start, max(reach_mm, Settings.search_mm))
    samples, scores = reference.descriptor_samples, correlation_map.scores
    noise = max(1.4826 * float(np.median(np.abs(scores[correlation_map.covered][::3]))), 0.01)
    usual_rotation_deg = _USUAL_ROTATION_DEG[reference.region.dimensions]
    usual_arc_mm = np.radians(usual_rotation_deg) * rigid.EQ3_RADIUS_MM

    from_start_mm = correlation_map.distances_mm(np.zeros(3))
    probable = log_likelihood_ratio(scores, 1.0, noise) - shift_cost(from_start_mm)
    probable[from_start_mm > 3**0.5 * (reach_mm + correlation_map.spacing_mm)] = -1e6
    starts = correlation_map.peaks(_PEAKS, probable + 1e-3 * scores)
    rotation_prior_weight = noise**2 / max(float(scores.max()), noise) / usual_arc_mm**2

    def refine(found_at: Array) -> Peak:
        optimum = optimise(correlation_map.moving, samples, found_at, 0.02, 40, rotation_prior_weight)
        sums = block_sums(correlation_map.moving, samples, optimum.pose)
        shift_mm, rotation_deg = rigid.difference(optimum.pose, start, np.zeros(3))
        cost = float(shift_cost(shift_mm) + 2 * np.log1p((rotation_deg / usual_rotation_deg) ** 2 / 4))
        return Peak(optimum, sums, overlap(sums, samples), found_at, cost)

    refined = in_parallel(refine, starts)
    refined.sort(key=lambda peak: float(peak.cost - log_likelihood_ratio(peak.optimum.ncc, peak.overlap, noise)))
    peaks: list[Peak] = []
    for peak in refined:
        if all(np.linalg.norm((peak.optimum.pose - kept.optimum.pose)[:3, 3]) > SAME_PEAK_MM for kept in peaks):
            peaks.append(peak)
    limit_mm = (max(scores.shape) // 2 - 0.5) * correlation_map.spacing_mm
    furthest_mm = max(abs(correlation_map.shift_of(pose)).max() for pose in (peaks[0].found_at, peaks[0].optimum.pose))
    return Match(
        correlation_map, tuple(peaks), noise, rotation_prior_weight, bool(furthest_mm > min(limit_mm, reach_mm))
    )


def shift_cost(distance_mm: Array | float) -> Array:
    """Student's t: heavy-tailed, so that a clear match wins at any distance."""
    return 3.5 * np.log1p((distance_mm / _USUAL_SHIFT_MM) ** 2 / 2)
