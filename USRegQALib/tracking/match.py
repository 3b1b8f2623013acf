"""The best alignment of one frame, and what is known against it."""

from dataclasses import dataclass

from USRegQALib.tracking import thresholds
from USRegQALib.tracking.extent import Extent
from USRegQALib.tracking.fit import Fit, Precision


@dataclass(frozen=True, eq=False)
class FrameMatch:
    extent: Extent
    """How much of the target was matched."""
    fit: Fit
    rival_share: float | None
    """The score of the best other alignment, over this one's; None where there was no search."""
    precision: Precision | None = None
    """None unless enough of the target shows, and agrees with the reference well enough to be it."""
    suspect: bool = False
    """Whether a standing pattern could be all that matches."""
    core_agrees: bool = True
    """Whether the middle of the target matches here, and nowhere better."""
    pull_mm: float = 0.0
    """How far a standing pattern holds the match from where the tissue alone would put it."""
    distortion: str | None = None
    """The change to the frame, other than a motion, after which it fits clearly better."""

    @property
    def rivalled(self) -> bool:
        return self.extent.rivalled_by(self.rival_share or 0)

    @property
    def binding(self) -> bool:
        """Whether its doubts hold for the anatomy too, which is less quick to see a look-alike or a wrong layout."""
        lasting = self.fit.agreement >= thresholds.LEAST_KEY_AGREEMENT
        return bool(self.distortion or (self.rivalled and self.extent.repeats) or (lasting and not self.core_agrees))

    @property
    def unconstrained(self) -> bool:
        """Whether the target could slide unnoticed in some direction."""
        return bool(len(self.extent.fitter.unconstrained))

    @property
    def one_body(self) -> bool:
        """Whether the core has made the same motion, so that no smaller extent would do better."""
        return (
            self.precision is not None
            and self.core_agrees
            and self.precision.core_offset_mm <= thresholds.MOST_CORE_OFFSET_MM
            and self.fit.core_agreement >= thresholds.ONE_BODY_SHARE * self.fit.agreement
        )

    @property
    def sound(self) -> bool:
        """Whether it is the target, beyond any doubt."""
        doubted = self.rivalled or self.suspect or not self.core_agrees or self.distortion is not None
        return self.precision is not None and not doubted
