"""A judged frame in the user's terms: as a `Result`, and as a point of the trace."""

import math
from dataclasses import replace

import numpy as np

from USRegQALib.result import Result, Verdict
from USRegQALib.settings import Settings
from USRegQALib.tracking.entries import Outcome, TracePoint
from USRegQALib.tracking.follower import Follower, Sighting
from USRegQALib.tracking.verdict import CALIBRATION, Judgement

_MOST_LOOSE_SHARE = 0.35
"""The sine of the angle by which an axis may lean toward a loose direction, and still count as measured."""


class Readout:
    """For one reference, along its axes."""

    def __init__(self, follower: Follower, settings: Settings) -> None:
        self._follower, self._region, self._settings = follower, follower.reference.region, settings
        image = follower.reference.scan.image
        self.axes_lps, self.patient_axes = self._region.reported_axes(image), image.patient_axes

    def result(self, judgement: Judgement, sighting: Sighting | None = None) -> Result:
        """A rejected frame's transform is the last trusted one, since its own best match means nothing."""
        precision = sighting.precision if sighting else None
        result = Result(
            self._region.transform(sighting.fit.pose if sighting and precision else self._follower.pose),
            self._region.centre_lps,
            self.axes_lps.copy(),
            self.patient_axes,
            self._settings,
            assessed=False,
            metric=0.0,
            iterations=0,
            stop_reason="not registered",
            verdict=judgement.verdict,
            reasons=judgement.reasons,
            dispersion_mm=precision.dispersion_mm if precision else math.inf,
            error_bound_mm=judgement.error_bound_mm,
            rotation_bound_deg=judgement.rotation_bound_deg,
            calibration=CALIBRATION,
        )
        if sighting is None:
            return result
        fit = sighting.fit
        features = {
            "agreeing_share": fit.agreeing_share,
            "overlap": fit.overlap,
            "searched": float(sighting.rival_strength is not None),
            "rival_share": (sighting.rival_strength or 0) / max(fit.strength, 1e-3),
        }
        if precision:
            features |= {"shift_spread_mm": precision.shift_spread_mm, "turn_spread_deg": precision.turn_spread_deg}
        iterations, stop_reason = fit.optimum.iterations, fit.optimum.stop_reason
        return replace(result, metric=fit.agreement, iterations=iterations, stop_reason=stop_reason, features=features)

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
        fitter, pose = self._follower.fitter, self._region.pose(result.fixed_to_moving)
        shift_mm = (self.axes_lps @ fitter.firm_part(result.shift_lps_mm, pose)).tolist()
        measured = np.linalg.norm(self.axes_lps @ pose[:3, :3] @ fitter.loose.T, axis=1) < _MOST_LOOSE_SHARE
        if not measured.any():
            return None
        return tuple(mm if firm else None for mm, firm in zip(shift_mm, measured, strict=True))


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
