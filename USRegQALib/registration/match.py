"""The best rigid alignment that the search can find, and its rivals."""

from dataclasses import dataclass

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.compiled import in_parallel
from USRegQALib.imaging import rigid
from USRegQALib.imaging.scan import Scan
from USRegQALib.registration.ncc import overlap, part_sums
from USRegQALib.registration.optimiser import Optimum, optimise
from USRegQALib.registration.reference import Reference
from USRegQALib.registration.search import Landscape, search
from USRegQALib.settings import Settings

SAME_PEAK_MM = 3.0
_PEAKS = 4
_USUAL_TURN_DEG = {2: 4.0, 3: 2.5}
_USUAL_SHIFT_MM = 5.0
"""Widths of the mild priors on the motion. They settle near ties; the verdict does not rely on them."""


@dataclass(frozen=True, eq=False)
class Peak:
    """A peak of the search after rigid refinement."""

    optimum: Optimum
    sums: Array
    """The kernel's sums for each part, at the optimum."""
    overlap: float
    found_at: Array
    """The pose that the search gave, before refinement."""
    cost: float
    """What the priors charge for its motion, as a log-probability."""


@dataclass(frozen=True, eq=False)
class Match:
    landscape: Landscape
    peaks: tuple[Peak, ...]
    """Distinct, the most probable first."""
    noise: float
    """The standard deviation of the correlation at wrong shifts."""
    stiffness: float
    on_edge: bool
    """Whether the best peak lies at the limit of the search, so that a better one may lie beyond."""

    @property
    def best(self) -> Peak:
        return self.peaks[0]


def strength(ncc: Array | float, overlap: Array | float, noise: float) -> Array:
    """The log-likelihood ratio of a correlation against chance, taking `noise` as chance's standard deviation."""
    return -0.5 * np.log1p(-(np.clip(ncc, 0, 0.999) ** 2)) * overlap / noise**2


def match(reference: Reference, moving: Scan, start: Array, reach_mm: float) -> Match:
    """Search every shift around the pose `start`, then refine the highest peaks with a free rotation.

    A short reach confines the answer, but not the look-out for rivals, on which the verdict was calibrated.
    """
    landscape = search(reference, moving, start, max(reach_mm, Settings.search_mm))
    samples, scores = reference.descriptor_samples, landscape.scores
    noise = max(1.4826 * float(np.median(np.abs(scores[landscape.covered][::3]))), 0.01)
    usual_turn_deg = _USUAL_TURN_DEG[reference.region.dimensions]
    usual_turn_mm = np.radians(usual_turn_deg) * rigid.EQ3_RADIUS_MM

    from_start_mm = landscape.distances_mm(np.zeros(3))
    probable = strength(scores, 1.0, noise) - shift_cost(from_start_mm)
    probable[from_start_mm > 3**0.5 * (reach_mm + landscape.spacing_mm)] = -1e6
    starts = landscape.peaks(_PEAKS, probable + 1e-3 * scores)
    stiffness = noise**2 / max(float(scores.max()), noise) / usual_turn_mm**2

    def refine(found_at: Array) -> Peak:
        optimum = optimise(landscape.moving, samples, found_at, 0.02, 40, stiffness)
        sums = part_sums(landscape.moving, samples, optimum.pose)
        shift_mm, turn_deg = rigid.difference(optimum.pose, start, np.zeros(3))
        cost = float(shift_cost(shift_mm) + 2 * np.log1p((turn_deg / usual_turn_deg) ** 2 / 4))
        return Peak(optimum, sums, overlap(sums, samples), found_at, cost)

    refined = in_parallel(refine, starts)
    refined.sort(key=lambda peak: float(peak.cost - strength(peak.optimum.ncc, peak.overlap, noise)))
    peaks: list[Peak] = []
    for peak in refined:
        if all(np.linalg.norm((peak.optimum.pose - kept.optimum.pose)[:3, 3]) > SAME_PEAK_MM for kept in peaks):
            peaks.append(peak)
    limit_mm = (max(scores.shape) // 2 - 0.5) * landscape.spacing_mm
    furthest_mm = max(abs(landscape.shift_of(pose)).max() for pose in (peaks[0].found_at, peaks[0].optimum.pose))
    return Match(landscape, tuple(peaks), noise, stiffness, bool(furthest_mm > min(limit_mm, reach_mm)))


def shift_cost(distance_mm: Array | float) -> Array:
    """Student's t: heavy-tailed, so that a clear match wins at any distance."""
    return 3.5 * np.log1p((distance_mm / _USUAL_SHIFT_MM) ** 2 / 2)
