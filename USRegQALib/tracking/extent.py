"""The target as drawn, and ever smaller parts of it around its centre, each prepared for matching.

A generous target holds tissue that does not move with the organ in its middle. The position is the centre's, so the
tracker follows the largest extent that moves as one body with the smallest, its core.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging import rigid
from USRegQALib.imaging.region import Region
from USRegQALib.imaging.scan import Scan
from USRegQALib.imaging.volume import Volume
from USRegQALib.registration.local import approach
from USRegQALib.registration.reference import Reference
from USRegQALib.settings import Settings
from USRegQALib.tracking import thresholds
from USRegQALib.tracking.asymmetry import Asymmetry, in_place
from USRegQALib.tracking.broad import BroadBrightness
from USRegQALib.tracking.fit import Fit, Fitter, holds
from USRegQALib.tracking.speckle_search import Candidate, SpeckleSearch


class Extent:
    """`inner` are the regions within it, largest first, each prepared when a frame first needs it. `outer` holds it."""

    def __init__(
        self, reference: Reference, inner: list[Region], search_mm: float, outer: "Extent | None" = None
    ) -> None:
        self.reference, self._inner, self._search_mm = reference, inner, search_mm
        self._is_part = outer is not None
        self._least_height = thresholds.LEAST_INNER_PEAK_HEIGHT if outer else thresholds.LEAST_PEAK_HEIGHT
        self.fitter = Fitter(reference, inner[-1] if inner else None)
        region, n = reference.region, reference.region.dimensions
        points = int(np.count_nonzero(region.mask))
        self._generous: bool = outer._generous if outer else points > thresholds.GENEROUS * thresholds.CORE_POINTS[n]
        width_mm = region.spacing_mm * points ** (1 / n)
        above_chance = min(
            thresholds.ABOVE_CHANCE * self.fitter.chance(),
            thresholds.CHANCE_MM[n] / width_mm,
            thresholds.MOST_REQUIRED_AGREEMENT,
        )
        self.least_agreement = max(above_chance, thresholds.LEAST_AGREEMENT[n])

    @cached_property
    def speckle(self) -> SpeckleSearch:
        """Competing peaks are always sought to at least 20 mm."""
        return SpeckleSearch(self.reference, max(self._search_mm, Settings.search_mm))

    @cached_property
    def asymmetry(self) -> Asymmetry:
        return Asymmetry(self.reference)

    @cached_property
    def broad(self) -> BroadBrightness:
        region = self.reference.region
        return BroadBrightness(self.reference.scan.volume, region.frame_to_lps, self.fitter.samples, region.dimensions)

    @cached_property
    def smaller(self) -> "Extent | None":
        """The next extent. None for the core, and where either could slide unnoticed and so give no position."""
        if not self._inner or len(self.fitter.unconstrained):
            return None
        own = self.reference
        reference = Reference(own.scan, self._inner[0], own.motion, own.seed)
        inner = Extent(reference, self._inner[1:], self._search_mm, self)
        return None if len(inner.fitter.unconstrained) else inner

    @cached_property
    def _look_alikes(self) -> list[Array]:
        return [rigid.compose(shift_mm) for shift_mm in self.speckle.look_alikes(self.reference.scan)]

    @property
    def repeats(self) -> bool:
        """Whether the reference resembles itself at some shift."""
        return bool(self._look_alikes)

    def prepare(self) -> None:
        """Do now what the first search would otherwise wait for."""
        _ = self._look_alikes, self.fitter.stretchable, self.asymmetry
        if self.smaller:
            _ = self.smaller.fitter.stretchable, self.smaller.smaller

    def look_alike_fits(self, moving: Volume, fit: Fit) -> list[Fit]:
        """The fits one repeat of the reference's own pattern away, whether or not the search found them."""
        return [self.fitter.fit(moving, self.measured_part(fit.pose @ shift)) for shift in self._look_alikes]

    def fit_at_rest(self, moving: Volume) -> Fit:
        reference = self.reference
        return self.fitter.fit(in_place(moving, reference.scan.volume), reference.region.frame_to_lps, 1)

    def convincing(self, fit: Fit) -> bool:
        return bool(
            fit.overlap >= thresholds.LEAST_OVERLAP
            and fit.agreement >= self.least_agreement
            and fit.agreeing_share >= thresholds.LEAST_AGREEING_SHARE
        )

    def rivalled_by(self, share: float) -> bool:
        """Whether another alignment with that share of the best one's score leaves it in doubt."""
        repeats = share > thresholds.MOST_REPEAT_SHARE and self._is_part and self.repeats
        return repeats or share > thresholds.MOST_RIVAL_SHARE

    def core_agrees(self, fit: Fit, rivals: list[Fit]) -> bool:
        """Whether the core matches there too, and better at no other peak.

        Surroundings that stay behind match at rest, so in a generous target the core must then all but convince by
        itself. A tight target that has moved speaks for its core, as when a shadow lies over the middle of a gland.
        """
        least = (
            thresholds.LEAST_CORE_SHARE * fit.agreement
            if fit.at_rest or self._generous
            else thresholds.LEAST_CORE_AGREEMENT
        )
        if fit.at_rest and self._generous:
            least = max(least, thresholds.CORE_AT_REST * self.least_agreement)
        peaks = (rival for rival in rivals if rival.peak_height >= thresholds.LEAST_PEAK_HEIGHT and not rival.at_rest)
        elsewhere = [peak.core_agreement for peak in peaks if peak.core_agreement >= self.least_agreement]
        return fit.core_agreement >= max([least, *elsewhere])

    def apart(self, one: Fit, other: Fit) -> bool:
        shift_mm = self.fitter.constrained_part((one.pose - other.pose)[:3, 3], other.pose)
        return bool(np.linalg.norm(shift_mm) > thresholds.SAME_PLACE_MM)

    def shows_motion(self, fit: Fit) -> bool:
        """Whether most of the extent matches there beyond chance, and not as a look-alike that the reference has."""
        high = fit.peak_height >= thresholds.LEAST_PEAK_HEIGHT
        if not (self.convincing(fit) or (high and fit.agreeing_share >= thresholds.LEAST_AGREEING_SHARE)):
            return False
        return self.fitter.fit(self.reference.scan.volume, fit.pose, 1).agreement < fit.agreement / 2

    def fit_afar(self, frame: Scan, start: Array) -> Fit:
        """The speckle shows the way for a millimetre or two, and the anatomy for several."""
        nearer = approach(frame.volume, self.reference.broad_samples, start).pose
        return self.fitter.fit(frame.volume, self.measured_part(nearer))

    def search(self, frame: Scan, centre: Array) -> tuple[list[Fit], list[Candidate]]:
        """Fits from the peaks that may be the target, and the peaks too far or too low to be more than its rivals."""
        fits, mere_rivals = [], []
        for candidate in self.speckle.candidates(frame, centre):
            within = candidate.shift_mm <= self._search_mm + self.reference.region.spacing_mm
            if within and candidate.height >= self._least_height:
                fits.append(self.fit_from(frame.volume, candidate))
            else:
                mere_rivals.append(candidate)
        return fits, mere_rivals

    def fit_from(self, moving: Volume, candidate: Candidate) -> Fit:
        return replace(self.fitter.fit(moving, self.measured_part(candidate.pose)), peak_height=candidate.height)

    def measured_part(self, pose: Array) -> Array:
        """A copy of a pose without any motion along an unconstrained direction, or any unwanted rotation."""
        home, pose = self.reference.region.frame_to_lps, pose.copy()
        if self.reference.motion == "translation":
            pose[:3, :3] = home[:3, :3]
        if len(self.fitter.unconstrained):
            pose[:3, 3] = home[:3, 3] + self.fitter.constrained_part((pose - home)[:3, 3], pose)
        return pose


def inner_regions(reference: Reference) -> list[Region]:
    """Down to the core, or to the last that holds echoes: the middle of a bladder says nothing about its motion."""
    region, points = reference.region, reference.samples.points
    nested = region.nested(thresholds.INNER_SHARE, thresholds.CORE_POINTS[region.dimensions])
    echo = reference.samples.values[0] - reference.scan.black
    detail = abs(reference.samples.jacobians[: region.dimensions, 0]).sum(axis=0)
    while nested:
        inside = holds(nested[-1], points)
        shares = (each[inside].mean() / each.mean() for each in (echo, detail))
        if inside.any() and min(shares) > thresholds.LEAST_CORE_ECHO:
            break
        nested.pop()
    return nested
