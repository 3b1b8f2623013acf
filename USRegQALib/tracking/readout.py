"""A judged frame in the user's terms: as a `Result`, and as a point of the trace."""

import math

import numpy as np

from USRegQALib.result import Result, Verdict
from USRegQALib.settings import Settings
from USRegQALib.tracking import thresholds
from USRegQALib.tracking.entries import Outcome, TracePoint
from USRegQALib.tracking.locator import TargetLocator
from USRegQALib.tracking.match import FrameMatch
from USRegQALib.tracking.verdict import Judgement


class Readout:
    """For one reference, along its axes."""

    def __init__(self, locator: TargetLocator, settings: Settings) -> None:
        self._locator, self._region, self._settings = locator, locator.reference.region, settings
        image = locator.reference.scan.image
        self.axes_lps, self.patient_axes = self._region.reported_axes(image), image.patient_axes

    def result(self, judgement: Judgement, match: FrameMatch | None = None) -> Result:
        """A rejected frame's transform is the last trusted one, since its own best match means nothing."""
        fit, precision = (match.fit, match.precision) if match else (None, None)
        return Result(
            self._region.transform(fit.pose if fit and precision else self._locator.pose),
            self._region.centre_lps,
            self.axes_lps.copy(),
            self.patient_axes,
            self._settings,
            assessed=False,
            metric=fit.agreement if fit else 0.0,
            iterations=fit.optimum.iterations if fit else 0,
            stop_reason=fit.optimum.stop_reason if fit else "not registered",
            verdict=judgement.verdict,
            reasons=judgement.reasons,
            dispersion_mm=precision.dispersion_mm if precision else math.inf,
            error_bound_mm=judgement.error_bound_mm,
            rotation_bound_deg=judgement.rotation_bound_deg,
            calibration=thresholds.CALIBRATION,
            features=_features(match) if match else {},
        )

    def point(self, result: Result, judgement: Judgement, time_s: float, skipped: int) -> TracePoint:
        accepted = judgement.verdict is Verdict.ACCEPT
        return TracePoint(
            time_s,
            Outcome.POSITION if accepted else Outcome.UNRELIABLE,
            judgement.verdict,
            judgement.reasons,
            result.fixed_to_moving.copy() if accepted else None,
            tuple((self.axes_lps @ result.shift_lps_mm).tolist()) if accepted else None,
            self._partial_shift_mm(result) if judgement.partial else None,
            error_bound_mm=_finite(result.error_bound_mm),
            rotation_bound_deg=_finite(result.rotation_bound_deg),
            dispersion_mm=_finite(result.dispersion_mm),
            metric=result.metric,
            skipped=int(skipped),
        )

    def _partial_shift_mm(self, result: Result) -> tuple[float | None, ...] | None:
        fitter, pose = self._locator.whole.fitter, self._region.pose(result.fixed_to_moving)
        shift_mm = (self.axes_lps @ fitter.constrained_part(result.shift_lps_mm, pose)).tolist()
        measured = (
            np.linalg.norm(self.axes_lps @ pose[:3, :3] @ fitter.unconstrained.T, axis=1)
            < thresholds.MOST_UNCONSTRAINED_SINE
        )
        if not measured.any():
            return None
        return tuple(mm if constrained else None for mm, constrained in zip(shift_mm, measured, strict=True))


def _features(match: FrameMatch) -> dict[str, float]:
    features = {
        "agreeing_share": match.fit.agreeing_share,
        "overlap": match.fit.overlap,
        "searched": float(match.rival_share is not None),
        "rival_share": match.rival_share or 0.0,
    }
    if precision := match.precision:
        features |= {"shift_spread_mm": precision.shift_spread_mm, "turn_spread_deg": precision.rotation_spread_deg}
    return features


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
