"""What a trace is made of: one point for each frame, and the resets of the reference between them."""

from dataclasses import dataclass
from enum import StrEnum

from USRegQALib.arrays import Array
from USRegQALib.result import Verdict


class Outcome(StrEnum):
    POSITION = "position"
    """The frame was accepted."""
    UNRELIABLE = "unreliable"
    """Its verdict is "review" or "reject", or it could not be read or used."""
    FROZEN = "frozen"
    """It repeats the frame before, and so says nothing about the present."""


@dataclass(frozen=True, eq=False, slots=True)
class TracePoint:
    """One frame. Unless it was accepted it holds no transform and no shift, so that none can be shown by mistake."""

    time_s: float
    outcome: Outcome
    verdict: Verdict
    reasons: tuple[str, ...] = ()
    fixed_to_moving: Array | None = None
    """4x4, LPS, from the reference in force to this frame."""
    shift_mm: tuple[float, ...] | None = None
    """The displacement of the target's centre along each of the trace's axes."""
    partial_shift_mm: tuple[float | None, ...] | None = None
    """Where the image pins the target down along some axes only: the shift along those. It is not a position."""
    error_bound_mm: float | None = None
    rotation_bound_deg: float | None = None
    dispersion_mm: float | None = None
    metric: float | None = None
    skipped: int = 0
    """How many frames of a live source were dropped just before this one, to keep the delay bounded."""


@dataclass(frozen=True, slots=True)
class Reset:
    """The reference was replaced, as after a couch move. Later shifts are measured from the new one."""

    time_s: float
    first_frame: int
    """The index of the first point that is measured from it."""
    centre_lps: tuple[float, ...]
    """The target's centre in the new reference."""
