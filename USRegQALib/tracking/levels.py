"""Which level of the tracker answers for a frame."""

from USRegQALib.arrays import Array
from USRegQALib.imaging.scan import Scan
from USRegQALib.registration.reference import Reference
from USRegQALib.tracking.finding import Finding
from USRegQALib.tracking.locator import TargetLocator
from USRegQALib.tracking.settings import TrackingSettings
from USRegQALib.tracking.verdict import decide


class Levels:
    def __init__(self, reference: Reference, settings: TrackingSettings, *, targeted: bool) -> None:
        self.reference, self._settings, self.targeted = reference, settings, targeted
        self.speckle = TargetLocator(reference, settings.search_mm, targeted=targeted)

    @property
    def pose(self) -> Array:
        return self.speckle.pose

    def find(self, frame: Scan, spacing_change: float = 0) -> Finding:
        match = self.speckle.find(frame)
        finding = decide(match, self._settings, spacing_change)
        if finding.accepted or finding.partial:
            self.speckle.trust(frame, match)
        return finding

    def forget(self) -> None:
        self.speckle.forget()

    def expect(self, motion: Array) -> None:
        self.speckle.expect(motion @ self.pose)
