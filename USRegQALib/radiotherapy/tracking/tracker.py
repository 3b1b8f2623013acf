"""`Tracker`: each new frame registered to the session's reference, judged, and entered in the trace."""

import math
import time
from dataclasses import fields, replace
from typing import Any

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.geometry import Fan
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.region import Region
from USRegQALib.imaging.scan import Scan
from USRegQALib.imaging.target import Box, Target
from USRegQALib.radiotherapy.tracking.entries import Outcome, Reset, TracePoint
from USRegQALib.radiotherapy.tracking.feed import Feed, kept
from USRegQALib.radiotherapy.tracking.follower import Follower, Sighting
from USRegQALib.radiotherapy.tracking.settings import TrackingSettings
from USRegQALib.radiotherapy.tracking.state import State
from USRegQALib.radiotherapy.tracking.trace import Trace
from USRegQALib.radiotherapy.tracking.verdict import CALIBRATION, Judgement, decide
from USRegQALib.registration.reference import Reference
from USRegQALib.result import Result, Verdict

_FROZEN = "The scanner is frozen: this frame is identical to the last."
_MOST_LOOSE_SHARE = 0.35
"""The sine of the angle by which an axis may lean toward a loose direction, and still count as measured."""


class Tracker:
    """Follows the target of `fixed` through the frames given to `update`. The options are `TrackingSettings`'s.

    Times are in seconds on any one clock; where none is given, it is `time.monotonic()`.
    """

    def __init__(self, fixed: Image, target: Target | None = None, tolerance_mm: float = 2.0, **options: Any) -> None:
        known = [each.name for each in fields(TrackingSettings)]
        for name in options.keys() - known:
            raise InputError(f"There is no tracking option {name!r}; the options are {', '.join(known)}.")
        self.settings = TrackingSettings(tolerance_mm=tolerance_mm, **options)
        self._last: Scan | None = None
        self._changed_s = -math.inf
        self._refer_to(fixed, target)
        self.trace = Trace(self.settings, self._region.centre_lps, self._axes_lps, fixed.patient_axes, CALIBRATION)

    def update(self, frame: Image, time_s: float | None = None, *, skipped: int = 0) -> Result:
        """Register and judge one frame. One that is blank, broken or of another size is rejected, not refused.

        Only an accepted result is a position. `skipped` counts the frames that were dropped since the last call.
        """
        time_s = self._checked(time_s)
        try:
            scan = self._feed.scan(frame)
        except InputError as error:
            return self.miss(str(error), time_s, skipped=skipped)
        points = self._follower.fine.samples.points
        if self._last is None or not self._feed.repeats(scan, self._last, points, self._follower.pose):
            self._changed_s = time_s
        elif self.settings.live or time_s - self._changed_s > self.settings.timeout_s:
            return self._without_position(Outcome.FROZEN, _FROZEN, time_s, skipped)
        self._last = scan
        sighting = self._follower.find(scan)
        judgement = decide(sighting, self.settings)
        result = self._result(judgement, sighting)
        if judgement.verdict is Verdict.ACCEPT or judgement.partial:
            self._follower.trust(sighting)
        self.trace.append(self._point(result, sighting, judgement.partial, time_s, skipped))
        return result

    def miss(self, reason: str, time_s: float | None = None, *, skipped: int = 0) -> Result:
        """Record a frame that arrived but could not be read."""
        return self._without_position(Outcome.UNRELIABLE, reason, self._checked(time_s), skipped)

    def state(self, now_s: float | None = None) -> State:
        return self.trace.state(time.monotonic() if now_s is None else now_s)

    def reset_reference(
        self, frame: Image | None = None, target: Target | None = None, time_s: float | None = None
    ) -> Reset:
        """Measure from `frame`, or else from the last frame, as after a couch move.

        Without a new `target`, the old one is found in that frame. If that fails, nothing changes. Without a time,
        the reset takes that of the last entry.
        """
        time_s = self._checked((self.trace.last_time_s or 0.0) if time_s is None else time_s)
        if frame is None:
            if self._last is None or self.trace.points[-1].metric is None:
                raise InputError("There is no usable last frame to take as the new reference.")
            frame = self._last.image
        if isinstance(frame, Image) and frame.dimensions != self._region.dimensions:
            raise InputError(f"The new reference must be {self._region.dimensions}D, as the session is.")
        self._refer_to(frame, self._carried_target(frame) if target is None else target)
        reset = Reset(time_s, len(self.trace.points), tuple(self._region.centre_lps.tolist()))
        self.trace.append(reset)
        return reset

    def _refer_to(self, fixed: Image, target: Target | None) -> None:
        scan = Scan.of(kept(fixed) if isinstance(fixed, Image) else fixed, "reference image")
        region = Region.of(scan, target, self.settings.margin_mm)
        follower = Follower(Reference(scan, region, self.settings.motion, self.settings.seed), self.settings.search_mm)
        self._follower, self._feed, self._region, self._target = follower, Feed(scan, region), region, target
        self._axes_lps, self._patient_axes = _axes_lps(fixed, region), fixed.patient_axes
        self._last = None

    def _carried_target(self, frame: Image) -> Target | None:
        if self._target is None:
            return None
        sighting = self._follower.find(self._feed.scan(frame))
        if decide(sighting, self.settings).verdict is not Verdict.ACCEPT:
            raise InputError(
                "The target cannot be found in the new reference: wait for a clear frame, or give a target."
            )
        motion = self._region.transform(sighting.fit.pose)
        if isinstance(self._target, Box):
            return replace(self._target, box_to_lps=motion @ self._target.box_to_lps)
        return self._target.moved(motion)

    def _checked(self, time_s: float | None) -> float:
        time_s = time.monotonic() if time_s is None else float(time_s)
        self.trace.check_time(time_s)
        return time_s

    def _without_position(self, outcome: Outcome, reason: str, time_s: float, skipped: int) -> Result:
        self.trace.append(TracePoint(time_s, outcome, Verdict.REJECT, (reason,), skipped=int(skipped)))
        return self._result(Judgement(Verdict.REJECT, (reason,)), None)

    def _result(self, judgement: Judgement, sighting: Sighting | None) -> Result:
        """A rejected frame's transform is the last trusted one, since its own best match means nothing."""
        result = Result(
            self._region.transform(sighting.fit.pose if sighting and sighting.convincing else self._follower.pose),
            self._region.centre_lps,
            self._axes_lps.copy(),
            self._patient_axes,
            self.settings.registration,
            assessed=False,
            metric=0.0,
            iterations=0,
            stop_reason="not registered",
            verdict=judgement.verdict,
            reasons=judgement.reasons,
            dispersion_mm=math.inf,
            error_bound_mm=judgement.error_bound_mm,
            rotation_bound_deg=judgement.rotation_bound_deg,
            calibration=CALIBRATION,
        )
        if sighting is None:
            return result
        fit, precision = sighting.fit, sighting.precision
        return replace(
            result,
            metric=fit.agreement,
            iterations=fit.optimum.iterations,
            stop_reason=fit.optimum.stop_reason,
            dispersion_mm=precision.dispersion_mm,
            features={
                "agreeing_share": fit.agreeing_share,
                "overlap": fit.overlap,
                "shift_spread_mm": precision.shift_spread_mm,
                "turn_spread_deg": precision.turn_spread_deg,
                "searched": float(sighting.rival_strength is not None),
                "rival_share": (sighting.rival_strength or 0) / max(fit.strength, 1e-3),
            },
        )

    def _point(self, result: Result, sighting: Sighting, partial: bool, time_s: float, skipped: int) -> TracePoint:
        accepted, fitter, pose = result.verdict is Verdict.ACCEPT, self._follower.fine, sighting.fit.pose
        shift_mm = tuple((self._axes_lps @ fitter.firm_part(result.shift_lps_mm, pose)).tolist())
        measured = np.linalg.norm(self._axes_lps @ pose[:3, :3] @ fitter.loose.T, axis=1) < _MOST_LOOSE_SHARE
        partial_mm = tuple(mm if firm else None for mm, firm in zip(shift_mm, measured, strict=True))
        return TracePoint(
            time_s,
            Outcome.POSITION if accepted else Outcome.UNRELIABLE,
            Verdict(str(result.verdict)),
            result.reasons,
            result.fixed_to_moving.copy() if accepted else None,
            shift_mm if accepted else None,
            partial_mm if partial and measured.any() else None,
            error_bound_mm=_finite(result.error_bound_mm),
            rotation_bound_deg=_finite(result.rotation_bound_deg),
            dispersion_mm=_finite(result.dispersion_mm),
            metric=result.metric,
            skipped=int(skipped),
        )


def _axes_lps(image: Image, region: Region) -> Array:
    """The patient's axes where the image has them; else across and down the picture, then through its slices."""
    if image.patient_axes:
        return region.axes_lps
    axes = region.frame_to_lps[:3, : region.dimensions].T.copy()
    if region.dimensions == 3:
        axes[2] *= np.sign(axes[2] @ image.voxel_axes_mm[:, 2])
    if isinstance(image.geometry, Fan):
        # A fan's first index runs along the beam, which is down the picture that a scanner shows.
        axes[[0, 1]] = axes[[1, 0]]
    return axes


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
