"""The record of a session, the state that follows from it, and its stored form."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from USRegQALib import words
from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.json_form import FORMAT_VERSION, opening, plain
from USRegQALib.result import Verdict
from USRegQALib.tracking.entries import Outcome, Reset, TracePoint
from USRegQALib.tracking.settings import TrackingSettings
from USRegQALib.tracking.state import State, Status


@dataclass(eq=False)
class Trace:
    """It grows by `append` alone. A copy in another process that is given the same entries reaches the same state."""

    settings: TrackingSettings
    centre_lps: Array
    """The target's centre in the first reference."""
    axes_lps: Array
    """Rows: the two or three unit directions along which shifts are given."""
    patient_axes: bool
    calibration: str
    """What the error bounds were calibrated on."""
    timed: bool = True
    """False when the frames came with no time stamps, so that every `time_s` counts frames."""
    points: list[TracePoint] = field(default_factory=list, init=False)
    statuses: list[Status] = field(default_factory=list, init=False)
    """For each point, the status as it arrived."""
    resets: list[Reset] = field(default_factory=list, init=False)
    _last: TracePoint | Reset | None = field(default=None, init=False, repr=False)
    _beyond_since_s: float | None = field(default=None, init=False, repr=False)

    @property
    def last_time_s(self) -> float | None:
        return None if self._last is None else self._last.time_s

    def check_time(self, time_s: float) -> None:
        """Refuse a time that cannot be the next entry's."""
        if not math.isfinite(time_s):
            raise InputError(f"A frame's time must be a finite number of seconds, not {time_s}.")
        if self._last is not None and time_s < self._last.time_s:
            raise InputError(f"Time runs backwards: {time_s:g} s comes after {self._last.time_s:g} s.")

    def append(self, entry: TracePoint | Reset) -> None:
        self.check_time(entry.time_s)
        self._last = entry
        if isinstance(entry, Reset):
            self.resets.append(entry)
            self._beyond_since_s = None
            return
        self.points.append(entry)
        # A frame without a position leaves the clock running: nothing has shown the target to be back.
        if entry.shift_mm is not None:
            if max(map(abs, entry.shift_mm)) <= self.settings.threshold_mm:
                self._beyond_since_s = None
            elif self._beyond_since_s is None:
                self._beyond_since_s = entry.time_s
        self.statuses.append(self.state(entry.time_s).status)

    def state(self, now_s: float) -> State:
        """The state at `now_s`, on the clock of the frames' times, given the entries so far."""
        last = self._last
        if last is None:
            return State(Status.NO_NEW_FRAME, "Waiting for the first frame.")
        if isinstance(last, Reset):
            return State(Status.NO_NEW_FRAME, "Waiting for the first frame since the reference was reset.")
        if not now_s - last.time_s <= self.settings.timeout_s:
            return State(Status.NO_NEW_FRAME, f"The last frame came {now_s - last.time_s:.1f} {self.time_unit} ago.")
        if last.shift_mm is None:
            status = Status.NO_NEW_FRAME if last.outcome is Outcome.FROZEN else Status.UNRELIABLE
            return State(status, " ".join(last.reasons))
        where = self.shift_in_words(last.shift_mm)
        if self._beyond_since_s is None:
            return State(Status.TRACKING, where, last.shift_mm)
        beyond_s = last.time_s - self._beyond_since_s
        detail = f"{where}; beyond {self.settings.threshold_mm:g} mm for {beyond_s:.1f} {self.time_unit}"
        status = Status.MOVED if beyond_s >= self.settings.hold_s else Status.TRACKING
        return State(status, detail, last.shift_mm, beyond_s)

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
            "resets": plain(self.resets),
            "frames": [_stored_point(point) for point in self.points],
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Trace":
        """Read `to_dict`'s form. Keys that a file adds around it are passed over."""
        with opening(stored, "track"):
            trace = cls(
                TrackingSettings(**stored["settings"]),
                np.array(stored["centre_lps"], float).reshape(3),
                np.array(stored["axes_lps"], float).reshape(-1, 3),
                *(stored[key] for key in ("patient_axes", "calibration", "timed")),
            )
            resets = [
                Reset(each["time_s"], each["first_frame"], tuple(each["centre_lps"])) for each in stored["resets"]
            ]
            entries: list[tuple[int, TracePoint | Reset]] = [(reset.first_frame, reset) for reset in resets]
            entries += enumerate(map(_read_point, stored["frames"]))
            # The sort is stable, so a reset stays ahead of its first frame.
            for _, entry in sorted(entries, key=lambda pair: pair[0]):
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
    values["fixed_to_moving"] = None if matrix is None else np.array(matrix, float).reshape(4, 4)
    values.update(outcome=Outcome(values["outcome"]), verdict=Verdict(values["verdict"]))
    return TracePoint(**values)
