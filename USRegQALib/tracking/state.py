"""What the operator is told at one moment."""

from dataclasses import dataclass
from enum import StrEnum


class Status(StrEnum):
    TRACKING = "tracking"
    MOVED = "moved"
    """The target has been beyond the threshold for the set time."""
    UNRELIABLE = "unreliable"
    """Frames arrive, but the latest gives no position."""
    NO_NEW_FRAME = "no new frame"
    """Nothing has arrived yet, nothing has for too long, or the scanner is frozen."""


_HEADLINES = {
    Status.TRACKING: "Tracking",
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
    """Along the trace's axes; None unless the status is TRACKING or MOVED."""
    beyond_s: float | None = None
    """How long the target has been beyond the threshold; None while it is within, or its position unknown."""

    @property
    def headline(self) -> str:
        return _HEADLINES[self.status]

    def __str__(self) -> str:
        return f"{self.headline}: {self.detail}"
