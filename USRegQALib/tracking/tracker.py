"""`Tracker`: each new frame registered to the session's reference, judged, and entered in the trace."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from USRegQALib import words
from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging import rigid
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.region import Region
from USRegQALib.imaging.scan import Scan
from USRegQALib.imaging.target import Box, Target
from USRegQALib.registration.reference import Reference
from USRegQALib.result import Result, Verdict
from USRegQALib.settings import check_names
from USRegQALib.tracking import thresholds
from USRegQALib.tracking.entries import CouchMove, Outcome, Plan, Reset, TracePoint
from USRegQALib.tracking.feed import Feed, kept
from USRegQALib.tracking.finding import Finding
from USRegQALib.tracking.levels import Levels
from USRegQALib.tracking.readout import Readout
from USRegQALib.tracking.settings import TrackingSettings
from USRegQALib.tracking.state import State
from USRegQALib.tracking.trace import Trace

_FROZEN = "The scanner is frozen: this frame is identical to the last."
_SHOWS_THE_COUCH = (
    "The target seems to have made the couch's own move, which these frames should not show. Either they do not ride "
    "with the couch, or the target has just moved so by itself. Check which they do, then scan and set up again."
)


class Tracker:
    """Follows the target of `fixed` through the frames given to `update`. The options are `TrackingSettings`'s.

    Times are in seconds on any one clock; where none is given, it is `time.monotonic()`. With a `plan`, `fixed` is
    today's set-up scan, while the target and the shifts are those of the planning image.
    """

    def __init__(
        self,
        fixed: Image,
        target: Target | None = None,
        tolerance_mm: float = 2.0,
        *,
        plan: Plan | None = None,
        **options: Any,
    ) -> None:
        check_names(options, TrackingSettings, "tracking option")
        self.settings = TrackingSettings(tolerance_mm=tolerance_mm, **options)
        self._last: Scan | None = None
        self._changed_s = -math.inf
        self._if_in_the_room: tuple[Array, Array, float] | None = None
        """For frames that ride with the couch: the target's place before the latest moves, where those would have
        taken it otherwise, and the time of the last."""
        self.objection: str | None = None
        """Why no frame may be accepted whatever it shows, as after a failed check of the scanner."""
        self.check_headers: Callable[[Image], None] = lambda _: None
        """Raises InputError for a frame that does not belong to the session."""
        self._target = _moved(target, plan.to_reference) if plan and target else target
        self._levels, self._feed = self._prepared(fixed, self._target)
        self._readout = readout = Readout(self._levels, self.settings, plan, np.eye(4))
        self.trace = Trace(
            self.settings, readout.centre_lps, readout.axes_lps, fixed.patient_axes, thresholds.CALIBRATION, plan=plan
        )
        self.trace.targeted = target is not None

    def update(self, frame: Image, time_s: float | None = None, *, skipped: int = 0) -> Result:
        """Register and judge one frame. One that is blank, broken or of another size is rejected, not refused.

        Only an accepted result is a position. `skipped` counts the frames that were dropped since the last call.
        """
        time_s = self._checked(time_s)
        try:
            scan = self._feed.scan(frame)
            self.check_headers(frame)
        except InputError as error:
            return self.miss(str(error), time_s, skipped=skipped)
        points = self._levels.speckle.whole.fitter.samples.points
        if self._last is None or not self._feed.repeats(scan, self._last, points, self._levels.pose):
            self._changed_s = time_s
        elif self.settings.live or time_s - self._changed_s > self.settings.timeout_s:
            return self._without_position(Outcome.FROZEN, _FROZEN, time_s, skipped)
        self._last = scan
        finding = self._levels.find(scan, self._feed.spacing_change(scan))
        if finding.accepted and self._shows_the_couch(time_s):
            self.objection = _SHOWS_THE_COUCH
        if self.objection and finding.accepted:
            finding = finding.doubted(Verdict.REVIEW, self.objection)
        result = self._readout.result(finding, self.trace.from_frames, scan)
        self.trace.append(self._readout.point(result, finding, time_s, skipped))
        return result

    def miss(self, reason: str, time_s: float | None = None, *, skipped: int = 0) -> Result:
        """Record a frame that arrived but could not be read."""
        return self._without_position(Outcome.UNRELIABLE, reason, self._checked(time_s), skipped)

    def state(self, now_s: float | None = None) -> State:
        return self.trace.state(time.monotonic() if now_s is None else now_s)

    def move_couch(self, motion_lps: Array, in_words: str, time_s: float | None = None) -> CouchMove:
        """Record what a couch move did to the patient. Without a time, it takes that of the last entry."""
        if not self.trace.patient_axes:
            raise InputError("These frames' axes are not the patient's, so a couch move cannot be placed in them.")
        time_s = self._checked((self.trace.last_time_s or 0.0) if time_s is None else time_s)
        move = CouchMove(time_s, len(self.trace.points), rigid.checked(motion_lps, "The couch move"), in_words)
        in_frames = np.linalg.solve(self.trace.from_frames, move.motion_lps @ self.trace.from_frames)
        if self.settings.coordinates == "room":
            self._levels.expect(in_frames)
        else:
            before, after, *_ = self._if_in_the_room or (self._levels.pose[:3, 3],) * 2
            self._if_in_the_room = before, rigid.apply(in_frames, after), time_s
        self.trace.append(move)
        return move

    def reset_reference(
        self, frame: Image | None = None, target: Target | None = None, time_s: float | None = None
    ) -> Reset:
        """Zero anew: measure from `frame`, or else from the last frame.

        Without a new `target`, the old one is found in that frame. If that fails, nothing changes. Without a time,
        the reset takes that of the last entry.
        """
        time_s = self._checked((self.trace.last_time_s or 0.0) if time_s is None else time_s)
        if frame is None:
            if self._last is None or self.trace.points[-1].metric is None:
                raise InputError("There is no usable last frame to take as the new reference.")
            frame = self._last.image
        if isinstance(frame, Image) and frame.dimensions != len(self.trace.axes_lps):
            raise InputError(f"The new reference must be {len(self.trace.axes_lps)}D, as the session is.")
        if isinstance(frame, Image):
            self._feed.check_patient(frame)
            self.check_headers(frame)
            frame = frame.beside(self._feed.reference.image) if target is None else frame
        target = self._carried_target(frame) if target is None else target
        levels, feed = self._prepared(frame, target)
        readout = Readout(levels, self.settings, None, self.trace.from_frames)
        if words.directions(readout.axes_lps, readout.patient_axes) != self.trace.directions:
            raise InputError("The new reference has other axes than this session's shifts: start a new session.")
        self._levels, self._feed, self._readout, self._target, self._last = levels, feed, readout, target, None
        self._if_in_the_room = None
        reset = Reset(time_s, len(self.trace.points), tuple(readout.centre_lps.tolist()))
        self.trace.append(reset)
        return reset

    def _shows_the_couch(self, time_s: float) -> bool:
        """Whether the target has just made the couch's move, in frames that should not show it."""
        if self._if_in_the_room is None:
            return False
        before, after, moved_s = self._if_in_the_room
        if self.trace.points and time_s - max(moved_s, self.trace.points[0].time_s) > thresholds.COUCH_TRAVEL_S:
            self._if_in_the_room = None
        moved_mm, missed_mm = math.dist(before, after), math.dist(self._levels.pose[:3, 3], after)
        return moved_mm > thresholds.LEAST_SEEN_MOVE_MM and missed_mm < thresholds.SAME_MOVE_SHARE * moved_mm

    def _prepared(self, fixed: Image, target: Target | None) -> tuple[Levels, Feed]:
        scan = Scan.of(kept(fixed) if isinstance(fixed, Image) else fixed, "reference image")
        region = Region.of(scan, target, self.settings.margin_mm)
        feed = Feed(scan, region)
        reference = Reference(feed.reference, region, self.settings.motion, self.settings.seed)
        return Levels(reference, target, self.settings), feed

    def _carried_target(self, frame: Image) -> Target | None:
        if self._target is None:
            return None
        finding = self._levels.find(self._feed.scan(frame))
        if not finding.accepted or finding.pose is None:
            raise InputError(
                "The target cannot be found in the new reference: wait for a clear frame, or give a target."
            )
        return _moved(self._target, self._levels.reference.region.transform(finding.pose))

    def _checked(self, time_s: float | None) -> float:
        time_s = time.monotonic() if time_s is None else float(time_s)
        self.trace.check_time(time_s)
        return time_s

    def _without_position(self, outcome: Outcome, reason: str, time_s: float, skipped: int) -> Result:
        self._levels.forget()
        self.trace.append(TracePoint(time_s, outcome, Verdict.REJECT, (reason,), skipped=int(skipped)))
        return self._readout.result(Finding(Verdict.REJECT, (reason,)), self.trace.from_frames)


def _moved(target: Target, motion: Array) -> Target:
    return replace(target, box_to_lps=motion @ target.box_to_lps) if isinstance(target, Box) else target.moved(motion)
