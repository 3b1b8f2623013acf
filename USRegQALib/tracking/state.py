"""What the operator is told at one moment."""

from dataclasses import dataclass
from enum import StrEnum


class Status(StrEnum):
    TRACKING = "tracking"
    """The target is within its thresholds."""
    BEYOND = "beyond threshold"
    MOVED = "moved"
    """It is beyond one, and has been for the hold time in all, or is past the hard limit."""
    UNRELIABLE = "unreliable"
    """Frames arrive, but the latest gives no position."""
    NO_NEW_FRAME = "no new frame"
    """Nothing has arrived yet, nothing has for too long, or the scanner is frozen."""


_HEADLINES = {
    Status.TRACKING: "Tracking",
    Status.BEYOND: "Beyond threshold",
    Status.MOVED: "Target has moved",
    Status.UNRELIABLE: "Tracking unreliable",
    Status.NO_NEW_FRAME: "No new frame",
}


@dataclass(frozen=True)
class State:
    status: Status
    detail: str
    """The position in words, or why there is none."""
    shift_mm: tuple[float, ...] | None = None
    """Along the trace's axes; None unless the position is known."""
    beyond_s: float | None = None
    """How long in all the target has been beyond a threshold; None while it is within, or its position unknown."""

    @property
    def headline(self) -> str:
        return _HEADLINES[self.status]

    def __str__(self) -> str:
        return f"{self.headline}: {self.detail}"
