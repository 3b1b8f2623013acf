"""A judged frame in the user's terms: as a `Result`, and as a point of the trace."""

import math

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging import rigid
from USRegQALib.imaging.scan import Scan
from USRegQALib.quality import models
from USRegQALib.quality.features import paper_features
from USRegQALib.result import Opinion, Result
from USRegQALib.tracking import thresholds
from USRegQALib.tracking.entries import Outcome, Plan, TracePoint
from USRegQALib.tracking.finding import Finding
from USRegQALib.tracking.levels import Levels
from USRegQALib.tracking.settings import TrackingSettings

_NO_TARGET = "With no target, this follows the tissue that fills most of the view, not an organ within it."


class Readout:
    """For one reference, along its axes. Shifts are from the `plan`, or else from that reference."""

    def __init__(self, levels: Levels, settings: TrackingSettings, plan: Plan | None, from_frames: Array) -> None:
        self._levels, self._region, self._settings, self._plan = levels, levels.reference.region, settings, plan
        image = levels.reference.scan.image
        self.axes_lps, self.patient_axes = self._region.reported_axes(image), image.patient_axes
        self._to_reference = plan.to_reference if plan else np.linalg.inv(from_frames)
        self.centre_lps = plan.centre_lps if plan else rigid.apply(from_frames, self._region.centre_lps)
        self._model = models.load(settings.site_model, image.dimensions)

    def result(self, finding: Finding, from_frames: Array, frame: Scan | None = None) -> Result:
        """A rejected frame's transform is the last trusted one, since its own best match means nothing."""
        pose, plan = self._levels.pose if finding.pose is None else finding.pose, self._plan
        bound_mm, bound_deg, reasons = finding.error_bound_mm, finding.rotation_bound_deg, finding.reasons
        if plan:
            bound_mm = math.hypot(bound_mm, plan.error_bound_mm)
            bound_deg = math.hypot(bound_deg, plan.rotation_bound_deg)
        if finding.accepted and plan:
            reasons += (f"With that of the set-up, the error against the plan is within {bound_mm:.1f} mm.",)
        if math.isfinite(bound_mm) and not self._levels.targeted:
            reasons += (_NO_TARGET,)
        return Result(
            from_frames @ self._region.transform(pose) @ self._to_reference,
            self.centre_lps.copy(),
            self.axes_lps.copy(),
            self.patient_axes,
            self._settings.registration,
            assessed=False,
            metric=finding.metric,
            iterations=finding.iterations,
            stop_reason=finding.stop_reason,
            verdict=finding.verdict,
            reasons=reasons,
            dispersion_mm=finding.dispersion_mm,
            error_bound_mm=bound_mm,
            rotation_bound_deg=bound_deg,
            calibration=thresholds.CALIBRATION,
            opinions=self._opinions(frame, pose, finding.dispersion_mm) if frame and self._settings.opinions else {},
            features=finding.features,
        )

    def point(self, result: Result, finding: Finding, time_s: float, skipped: int) -> TracePoint:
        return TracePoint(
            time_s,
            Outcome.POSITION if finding.accepted else Outcome.UNRELIABLE,
            finding.verdict,
            result.reasons,
            result.fixed_to_moving.copy() if finding.accepted else None,
            tuple((self.axes_lps @ result.shift_lps_mm).tolist()) if finding.accepted else None,
            self._partial_shift_mm(result) if finding.partial else None,
            error_bound_mm=_finite(result.error_bound_mm),
            rotation_bound_deg=_finite(result.rotation_bound_deg),
            dispersion_mm=_finite(result.dispersion_mm),
            metric=result.metric,
            skipped=int(skipped),
            level=finding.level,
            opinions=result.opinions or None,
        )

    def _opinions(self, frame: Scan, pose: Array, dispersion_mm: float) -> dict[str, Opinion]:
        """Shams's judges on the frame against the reference, whichever level found the pose."""
        reference, n = self._levels.reference, self._region.dimensions
        features = paper_features(frame.volume, reference.samples, pose, n)
        bootstrap = Opinion(dispersion_mm > reference.voxel_mm, dispersion_mm, reference.voxel_mm)
        return {"bootstrap": bootstrap, **self._model.opinions(n, self._settings.motion, features)}

    def _partial_shift_mm(self, result: Result) -> tuple[float | None, ...] | None:
        fitter, pose = self._levels.speckle.whole.fitter, self._levels.pose
        shift_mm = (self.axes_lps @ fitter.constrained_part(result.shift_lps_mm, pose)).tolist()
        measured = (
            np.linalg.norm(self.axes_lps @ pose[:3, :3] @ fitter.unconstrained.T, axis=1)
            < thresholds.MOST_UNCONSTRAINED_SINE
        )
        if not measured.any():
            return None
        return tuple(mm if constrained else None for mm, constrained in zip(shift_mm, measured, strict=True))


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
