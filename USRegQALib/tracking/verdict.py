"""From a match of the target's speckle to a frame's verdict, with reasons in plain sentences."""

import math
from dataclasses import replace

from USRegQALib.result import Verdict
from USRegQALib.tracking import thresholds
from USRegQALib.tracking.entries import Level
from USRegQALib.tracking.finding import Finding
from USRegQALib.tracking.match import FrameMatch
from USRegQALib.tracking.settings import TrackingSettings

STANDING = "Nothing seems to have moved, but the match may be of echoes that stay with the probe."
_UNCONSTRAINED = "The position is not fully determined: along one direction the target could slide unnoticed."


def decide(match: FrameMatch, settings: TrackingSettings, spacing_change: float = 0) -> Finding:
    """`spacing_change` is the share by which the frame's spacing differs from the reference's."""
    fit, precision, doubts = match.fit, match.precision, []
    found = Finding(
        Verdict.REVIEW,
        (),
        level=Level.SPECKLE,
        metric=fit.agreement,
        iterations=fit.optimum.iterations,
        stop_reason=fit.optimum.stop_reason,
        features=_features(match),
    )
    if spacing_change > thresholds.MOST_SPACING_CHANGE:
        doubts.append(
            f"This frame's spacing differs from the reference's by {spacing_change:.0%}. "
            "If the scanner's depth or zoom was changed, reset the reference."
        )
    if precision is None:
        if fit.overlap < thresholds.LEAST_OVERLAP:
            cause = f"this frame shows only {fit.overlap:.0%} of it at the best match"
        else:
            cause = f"nothing within {settings.search_mm:g} mm matches the reference. Check for gas and for contact"
        return replace(found, verdict=Verdict.REJECT, reasons=(*doubts, f"The target is lost: {cause}."))

    found = replace(found, pose=fit.pose, dispersion_mm=precision.dispersion_mm)
    bound_mm = thresholds.BOUND_FACTORS[0] * (precision.shift_spread_mm + thresholds.SPREAD_FLOORS[0])
    bound_mm += precision.core_offset_mm + thresholds.PULL_FACTOR * match.pull_mm
    bound_deg = thresholds.BOUND_FACTORS[1] * (precision.rotation_spread_deg + thresholds.SPREAD_FLOORS[1])
    if match.rivalled:
        doubts.append("Another alignment fits almost as well.")
    if match.suspect:
        doubts.append(STANDING)
    if not match.core_agrees:
        doubts.append("The middle of the target does not match here, and may have moved within its surroundings.")
    if match.distortion:
        doubts.append(f"The frame fits clearly better once {match.distortion}: check the scanner's settings.")
    if match.unconstrained:
        partial = not doubts and bound_mm <= settings.tolerance_mm
        return replace(found, reasons=(_UNCONSTRAINED, *doubts), partial=partial)
    return replace(found, reasons=tuple(doubts)) if doubts else bounded(found, bound_mm, bound_deg, settings)


def bounded(found: Finding, bound_mm: float, bound_deg: float, settings: TrackingSettings) -> Finding:
    """The verdict on a match that nothing but its bounds speaks against."""
    tolerance, bound_deg = f"the tolerance of {settings.tolerance_mm:g} mm", min(bound_deg, 180.0)
    if bound_mm > settings.tolerance_mm:
        verdict, reasons = Verdict.REVIEW, [f"The error may be as large as {bound_mm:.1f} mm, over {tolerance}."]
    else:
        verdict, reasons = Verdict.ACCEPT, [f"The error is within {bound_mm:.1f} mm, inside {tolerance}."]
    if settings.motion != "rigid":
        bound_deg = math.inf
    elif bound_deg > settings.tolerance_deg:
        reasons.append(f"The rotation is not determined: it may be off by {bound_deg:.0f} degrees.")
    return replace(found, verdict=verdict, reasons=(*reasons,), error_bound_mm=bound_mm, rotation_bound_deg=bound_deg)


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
