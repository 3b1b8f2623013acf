"""The record of a session, the state that follows from it, and its stored form."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from USRegQALib import words
from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging import rigid
from USRegQALib.json_form import FORMAT_VERSION, opening, plain
from USRegQALib.result import Opinion, Verdict
from USRegQALib.tracking.entries import CouchMove, Entry, Level, Outcome, Plan, Reset, TracePoint
from USRegQALib.tracking.limits import thresholds_along
from USRegQALib.tracking.settings import TrackingSettings
from USRegQALib.tracking.state import State, Status

WHOLE_VIEW = "no target was given, so the whole view is followed"
_PLAIN_MOVE_MM, _LATE_RECORD_S = 2.0, 60.0
"""The frames must show a couch move of this size. It may have been made so long before it was recorded."""
_LEAST_CORRECTION_MM = 1.0
"""A smaller couch move does not restart the hold time."""


@dataclass(eq=False)
class Trace:
    """It grows by `append` alone. A copy in another process that is given the same entries reaches the same state."""

    settings: TrackingSettings
    centre_lps: Array
    """The target's centre in the plan, or else in the first reference."""
    axes_lps: Array
    """Rows: the two or three unit directions along which shifts are given."""
    patient_axes: bool
    calibration: str
    """What the error bounds were calibrated on."""
    timed: bool = True
    """False when the frames came with no time stamps, so that every `time_s` counts frames."""
    plan: Plan | None = None
    """After a hand-over from set-up. Shifts are then from the plan."""
    targeted: bool = True
    """False when no target was given, so that the whole view is followed."""
    points: list[TracePoint] = field(default_factory=list, init=False)
    statuses: list[Status] = field(default_factory=list, init=False)
    """For each point, the status as it arrived."""
    resets: list[Reset] = field(default_factory=list, init=False)
    couch_moves: list[CouchMove] = field(default_factory=list, init=False)
    entries: list[Entry] = field(default_factory=list, init=False, repr=False)
    """All three kinds, in order."""
    from_frames: Array = field(init=False, repr=False)
    """4x4: from the latest frames' coordinates to those in which shifts are given."""
    thresholds_mm: tuple[tuple[float, float], ...] = field(init=False, repr=False)
    """For each axis, those of a negative and of a positive shift. None lies beyond the hard limit."""
    _beyond_since_s: float | None = field(default=None, init=False, repr=False)
    _beyond_earlier_s: float = field(default=0.0, init=False, repr=False)
    _correcting: bool = field(default=False, init=False, repr=False)
    """Whether a couch move has been made that has yet to bring the target within the thresholds."""
    _unseen_move: tuple[Array, float] | None = field(default=None, init=False, repr=False)
    """A couch move that the frames have yet to show: its shift, and the product with that of a position that does."""

    def __post_init__(self) -> None:
        self.from_frames = self.plan.from_frames if self.plan else np.eye(4)
        given = thresholds_along(self.directions, self.settings.thresholds_mm, self.settings.threshold_mm)
        limit_mm = self.settings.limit_mm
        self.thresholds_mm = tuple((min(negative, limit_mm), min(positive, limit_mm)) for negative, positive in given)

    def with_settings(self, **changes: Any) -> "Trace":
        """A copy with the same entries, as for beam-on times that are known only afterwards."""
        trace = replace(self, settings=replace(self.settings, **changes))
        for entry in self.entries:
            trace.append(entry)
        return trace

    @property
    def last_time_s(self) -> float | None:
        """A couch move ahead of the first frame is on no clock yet."""
        return self.entries[-1].time_s if self.points or self.resets else None

    def check_time(self, time_s: float) -> None:
        """Refuse a time that cannot be the next entry's."""
        if not math.isfinite(time_s):
            raise InputError(f"A frame's time must be a finite number of seconds, not {time_s}.")
        if (last_s := self.last_time_s) is not None and time_s < last_s:
            raise InputError(f"Time runs backwards: {time_s:g} s comes after {last_s:g} s.")

    def append(self, entry: Entry) -> None:
        self.check_time(entry.time_s)
        self.entries.append(entry)
        if isinstance(entry, TracePoint):
            self._add_point(entry)
        elif isinstance(entry, Reset):
            self.resets.append(entry)
            self._unseen_move = None
            self._restart_hold()
        else:
            self._add_move(entry)

    def _restart_hold(self) -> None:
        self._beyond_since_s, self._beyond_earlier_s, self._correcting = None, 0.0, False

    def _add_point(self, point: TracePoint) -> None:
        self.points.append(point)
        # A frame without a position leaves the clock running: nothing has shown the target to be back.
        if point.shift_mm is not None:
            if self._excess(point.shift_mm)[0] > 0:
                self._beyond_since_s = point.time_s if self._beyond_since_s is None else self._beyond_since_s
            elif self._correcting:
                self._restart_hold()
            elif self._beyond_since_s is not None:
                self._beyond_earlier_s += point.time_s - self._beyond_since_s
                self._beyond_since_s = None
            if self._unseen_move and self._unseen_move[0] @ point.shift_mm > self._unseen_move[1]:
                self._unseen_move = None
        self.statuses.append(self.state(point.time_s).status)

    def _add_move(self, move: CouchMove) -> None:
        self.couch_moves.append(move)
        zero = self.zero_lps
        shift_mm = self.axes_lps @ (rigid.apply(move.motion_lps, zero) - zero)
        self._correcting |= bool(self.points) and math.hypot(*shift_mm) >= _LEAST_CORRECTION_MM
        if self.settings.coordinates == "couch":
            self.from_frames = move.motion_lps @ self.from_frames
            return
        first = max([0, *(each.first_frame for each in self.entries[:-1] if not isinstance(each, TracePoint))])
        recent = [each for each in self.points[first:] if each.time_s >= move.time_s - _LATE_RECORD_S]
        before = [each.shift_mm for each in recent if each.shift_mm]
        if not self.points and len(self.entries) == 1:
            placed = self.from_frames @ self.plan.to_reference if self.plan else np.eye(4)
            before = [self.axes_lps @ (rigid.apply(placed, zero) - zero)]
        if before and np.linalg.norm(shift_mm) > _PLAIN_MOVE_MM:
            self._unseen_move = shift_mm, float((np.array(before) @ shift_mm).min() + shift_mm @ shift_mm / 2)

    @property
    def move_unseen(self) -> bool:
        """Whether the target has yet to come halfway along the last couch move. The frames may ride with the couch."""
        return self._unseen_move is not None

    def _excess(self, shift_mm: tuple[float, ...]) -> tuple[float, float]:
        """The most by which a shift is beyond a threshold, and that threshold."""
        return max((abs(mm) - its[mm > 0], its[mm > 0]) for mm, its in zip(shift_mm, self.thresholds_mm, strict=True))

    def past_limit(self, shift_mm: tuple[float, ...]) -> bool:
        return max(map(abs, shift_mm)) > self.settings.limit_mm

    def state(self, now_s: float) -> State:
        """The state at `now_s`, on the clock of the frames' times, given the entries so far."""
        last, unit = self.entries[-1] if self.entries else None, self.time_unit
        if not isinstance(last, TracePoint):
            since = "the reference was reset" if isinstance(last, Reset) else "the couch moved"
            return State(Status.NO_NEW_FRAME, f"Waiting for the first frame{f' since {since}' if last else ''}.")
        warning = "" if self._beyond_since_s is None else " The target was beyond a threshold when last seen."
        if not now_s - last.time_s <= self.settings.timeout_s:
            return State(Status.NO_NEW_FRAME, f"The last frame came {now_s - last.time_s:.1f} {unit} ago.{warning}")
        if last.shift_mm is None:
            status = Status.NO_NEW_FRAME if last.outcome is Outcome.FROZEN else Status.UNRELIABLE
            return State(status, " ".join(last.reasons) + warning)
        status, beyond_s, phrases = Status.TRACKING, None, [self.shift_in_words(last.shift_mm)]
        if self._beyond_since_s is not None:
            beyond_s = self._beyond_earlier_s + last.time_s - self._beyond_since_s
            phrases.append(f"beyond {self._excess(last.shift_mm)[1]:g} mm for {beyond_s:.1f} {unit}")
            phrases[-1] += " in all" if self._beyond_earlier_s else ""
            past_limit = self.past_limit(last.shift_mm)
            phrases += [f"past the hard limit of {self.settings.limit_mm:g} mm"] * past_limit
            status = Status.MOVED if past_limit or beyond_s >= self.settings.hold_s else Status.BEYOND
        if self.resets:
            phrases.append(f"zeroed anew {math.hypot(*self.zero_mm(self.resets[-1])):.1f} mm from {self.origin}")
        phrases += ["the frames do not show the last couch move"] * self.move_unseen
        phrases += [WHOLE_VIEW] * (not self.targeted)
        return State(status, "; ".join(phrases), last.shift_mm, beyond_s)

    @property
    def origin(self) -> str:
        """What shifts were first measured from."""
        return "the plan" if self.plan else "the first reference"

    @property
    def zero_lps(self) -> Array:
        """Where the target's centre has no shift."""
        return np.array(self.resets[-1].centre_lps) if self.resets else self.centre_lps

    def zero_mm(self, reset: Reset) -> tuple[float, ...]:
        """Where a reset put the zero, against the `origin`."""
        return tuple((self.axes_lps @ (reset.centre_lps - self.centre_lps)).tolist())

    @property
    def time_unit(self) -> str:
        return "s" if self.timed else "frames"

    @cached_property
    def directions(self) -> tuple[tuple[str, str], ...]:
        """For each axis, the words for a negative and for a positive shift, such as ("right", "left")."""
        return words.directions(self.axes_lps, self.patient_axes)

    def shift_in_words(self, shift_mm: tuple[float, ...]) -> str:
        return ", ".join(map(words.phrase, shift_mm, self.directions))

    @property
    def times_s(self) -> Array:
        """(frames,), on the source's clock."""
        return np.array([point.time_s for point in self.points])

    @property
    def shifts_mm(self) -> Array:
        """(frames, axes), NaN where a frame gives no position."""
        unknown = (math.nan,) * len(self.axes_lps)
        return np.reshape([point.shift_mm or unknown for point in self.points], (-1, len(unknown)))

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values that `from_dict` turns back into an equal trace."""
        return {
            "format_version": FORMAT_VERSION,
            "settings": plain(self.settings),
            "centre_lps": self.centre_lps.tolist(),
            "axes_lps": self.axes_lps.tolist(),
            "patient_axes": self.patient_axes,
            "calibration": self.calibration,
            "timed": self.timed,
            "targeted": self.targeted,
            "plan": plain(self.plan),
            "resets": plain(self.resets),
            "couch_moves": plain(self.couch_moves),
            "frames": [_stored_point(point) for point in self.points],
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Trace":
        """Read `to_dict`'s form. Keys that a file adds around it are passed over."""
        with opening(stored, "track"):
            # Version 1 had no hard limit, so none may cut its threshold short.
            limit_mm = max(TrackingSettings.limit_mm, stored["settings"].get("threshold_mm", 0))
            trace = cls(
                TrackingSettings(**{"limit_mm": limit_mm, **stored["settings"]}),
                np.array(stored["centre_lps"], float).reshape(3),
                np.array(stored["axes_lps"], float).reshape(-1, 3),
                *(stored[key] for key in ("patient_axes", "calibration", "timed")),
            )
            trace.targeted = stored.get("targeted", True)
            trace = replace(trace, plan=_read_plan(stored["plan"])) if stored.get("plan") else trace
            resets = [
                Reset(each["time_s"], each["first_frame"], tuple(each["centre_lps"])) for each in stored["resets"]
            ]
            moves = [
                CouchMove(**each | {"motion_lps": _matrix(each["motion_lps"])})
                for each in stored.get("couch_moves", ())
            ]
            acts: list[CouchMove | Reset] = [*moves, *resets]
            entries: list[tuple[int, Entry]] = [(each.first_frame, each) for each in acts]
            entries += enumerate(map(_read_point, stored["frames"]))
            for _, entry in sorted(
                entries, key=lambda pair: (pair[0], isinstance(pair[1], TracePoint), pair[1].time_s)
            ):
                trace.append(entry)
        return trace


def _stored_point(point: TracePoint) -> dict[str, Any]:
    values: dict[str, Any] = plain(point)
    values["fixed_to_moving_lps"] = values.pop("fixed_to_moving")
    return values


def _read_point(stored: Mapping[str, Any]) -> TracePoint:
    values = dict(stored)
    matrix = values.pop("fixed_to_moving_lps")
    values = {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}
    values["fixed_to_moving"] = None if matrix is None else _matrix(matrix)
    values["level"] = values.get("level") and Level(values["level"])
    if values.get("opinions"):  # A score that is missing was infinite.
        values["opinions"] = {
            name: Opinion(**each | {"score": math.inf if each["score"] is None else each["score"]})
            for name, each in values["opinions"].items()
        }
    values.update(outcome=Outcome(values["outcome"]), verdict=Verdict(values["verdict"]))
    return TracePoint(**values)


def _read_plan(stored: Mapping[str, Any]) -> Plan:
    bounds = (math.inf if stored[key] is None else stored[key] for key in ("error_bound_mm", "rotation_bound_deg"))
    centre_lps = np.array(stored["centre_lps"], float).reshape(3)
    return Plan(_matrix(stored["to_reference"]), centre_lps, next(bounds), next(bounds), _matrix(stored["from_frames"]))


def _matrix(stored: Any) -> Array:
    return np.asarray_chkfinite(stored, float).reshape(4, 4)
