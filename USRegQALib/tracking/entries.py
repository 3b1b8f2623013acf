"""What a trace is made of: one point for each frame, and the couch moves and resets between them."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from USRegQALib.arrays import Array
from USRegQALib.result import Opinion, Verdict

STALE_POSE = "The probe's pose has stopped arriving, so this frame's place in the room is not known."
INVALID_POSE = "The probe's pose is marked invalid, so this frame's place in the room is not known."


class Outcome(StrEnum):
    POSITION = "position"
    """The frame was accepted."""
    UNRELIABLE = "unreliable"
    """Its verdict is "review" or "reject", or it could not be read or used."""
    FROZEN = "frozen"
    """It repeats the frame before, and so says nothing about the present."""


class Level(StrEnum):
    """What a frame was matched by."""

    SPECKLE = "speckle"
    KEY_FRAME = "key frame"
    """The speckle of a later frame, whose own place against the reference is known."""
    ANATOMY = "anatomy"


@dataclass(frozen=True, eq=False, slots=True)
class TracePoint:
    """One frame. Unless it was accepted it holds no transform and no shift, so that none can be shown by mistake."""

    time_s: float
    outcome: Outcome
    verdict: Verdict
    reasons: tuple[str, ...] = ()
    fixed_to_moving: Array | None = None
    """4x4, LPS, from the plan, or the reference in force, to where the target is now."""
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
    level: Level | None = None
    opinions: Mapping[str, Opinion] | None = None


@dataclass(frozen=True, slots=True)
class Reset:
    """The session was zeroed anew: the reference was replaced. Later shifts are measured from the new one."""

    time_s: float
    first_frame: int
    """The index of the first point that is measured from it."""
    centre_lps: tuple[float, ...]
    """The target's centre in the new reference."""


@dataclass(frozen=True, eq=False, slots=True)
class CouchMove:
    """Later shifts are still measured from the same place in the room."""

    time_s: float
    first_frame: int
    motion_lps: Array
    """4x4: what the move did to the patient."""
    words: str
    """The move as the user gave it."""


@dataclass(frozen=True, eq=False, slots=True)
class Plan:
    """Where the plan lies against the reference, as the day's set-up found."""

    to_reference: Array
    """4x4, LPS: the set-up's fixed-to-moving transform."""
    centre_lps: Array
    """The target's centre in the planning image."""
    error_bound_mm: float
    rotation_bound_deg: float
    from_frames: Array
    """4x4: from the room's coordinates as today's images have them to those of the planning image."""


Entry = TracePoint | Reset | CouchMove
