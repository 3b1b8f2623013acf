"""A later frame that stands in for the reference for as long as its own speckle lasts."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.scan import Scan
from USRegQALib.registration.reference import Reference
from USRegQALib.tracking import thresholds
from USRegQALib.tracking.entries import Level
from USRegQALib.tracking.finding import Finding
from USRegQALib.tracking.fit import Fitter
from USRegQALib.tracking.locator import TargetLocator
from USRegQALib.tracking.settings import TrackingSettings
from USRegQALib.tracking.verdict import bounded, decide


@dataclass(frozen=True)
class Tie:
    """The bounds on a frame's place against the reference, in mm and degrees."""

    by_anatomy: tuple[float, float] = (0.0, 0.0)
    by_speckle: tuple[float, float] = (0.0, 0.0)
    """Summed over the frames in between, since their errors may all lean one way."""

    @classmethod
    def of(cls, finding: Finding) -> "Tie":
        bounds = finding.error_bound_mm, finding.rotation_bound_deg
        return cls(by_anatomy=bounds) if finding.level is Level.ANATOMY else cls(by_speckle=bounds)

    def then(self, step: Finding) -> "Tie":
        mm, deg = self.by_speckle
        return replace(self, by_speckle=(mm + step.error_bound_mm, deg + step.rotation_bound_deg))

    @property
    def bounds(self) -> tuple[float, float]:
        mm, deg = map(math.hypot, self.by_anatomy, self.by_speckle)
        return mm, deg


class KeyFrame:
    """Every accepted frame may become one, so nothing is prepared until it is asked to find the target."""

    def __init__(self, reference: Reference, frame: Scan, pose: Array, tie: Tie, settings: TrackingSettings) -> None:
        self._reference, self._frame, self._pose, self._settings = reference, frame, pose, settings
        self.tie, self.frames_served = tie, 0

    @cached_property
    def _own(self) -> Reference:
        """The reference's region where it lies in this frame, so that a pose means the same against both."""
        region = replace(self._reference.region, frame_to_lps=self._pose)
        return Reference(self._frame, region, self._settings.motion, self._settings.seed)

    @cached_property
    def _locator(self) -> TargetLocator:
        return TargetLocator(self._own, self._settings.search_mm, targeted=True)

    def shares_speckle(self, frame: Scan, pose: Array) -> bool:
        """A quick look at a frame in which the target lies about at `pose`."""
        try:
            fit = Fitter(self._own, None).fit(frame.volume, pose)
        except InputError:  # It shows too little of the target.
            return False
        return self._laid_out_as(frame) and fit.agreement >= thresholds.LEAST_KEY_AGREEMENT

    def find(self, frame: Scan, hint: Array | None = None) -> tuple[Finding, Tie] | None:
        """An accepted finding against the reference, if there is one. It must be near any pose given as a `hint`."""
        if not self._laid_out_as(frame):
            return None
        match = self._locator.find(frame)
        if hint is not None:
            if (apart_mm := math.dist(hint[:3, 3], match.fit.pose[:3, 3])) > thresholds.BORNE_OUT_MM:
                return None
            # The reference's anatomy is there too, so no pattern holds the match further off than that.
            match = replace(match, suspect=False, pull_mm=min(match.pull_mm, apart_mm))
        step = decide(match, self._settings)
        tie = self.tie.then(step)
        found = bounded(replace(step, level=Level.KEY_FRAME), *tie.bounds, self._settings)
        if not (step.accepted and found.accepted and step.metric >= thresholds.LEAST_KEY_AGREEMENT):
            return None
        self._locator.trust(frame, match)
        self.frames_served += 1
        return found, tie

    def forget(self) -> None:
        if self.frames_served:
            self._locator.forget()

    def _laid_out_as(self, frame: Scan) -> bool:
        return bool(frame.volume.voxels.shape == self._frame.volume.voxels.shape)
