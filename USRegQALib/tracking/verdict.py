"""From a match of the target to a frame's verdict, with reasons in plain sentences."""

import math
from dataclasses import dataclass

from USRegQALib.result import Verdict
from USRegQALib.tracking import thresholds
from USRegQALib.tracking.match import FrameMatch
from USRegQALib.tracking.settings import TrackingSettings


@dataclass(frozen=True)
class Judgement:
    """Bounds are infinite where the frame may not show the target at all, or leaves a direction open."""

    verdict: Verdict
    reasons: tuple[str, ...]
    error_bound_mm: float = math.inf
    rotation_bound_deg: float = math.inf
    partial: bool = False
    """Whether an unconstrained direction is all that keeps the frame from being accepted."""


def decide(
    match: FrameMatch, settings: TrackingSettings, spacing_change: float = 0, *, targeted: bool = True
) -> Judgement:
    """`spacing_change` is the share by which the frame's spacing differs from the reference's."""
    fit, precision, doubts = match.fit, match.precision, []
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
        return Judgement(Verdict.REJECT, (*doubts, f"The target is lost: {cause}."))

    bound_mm = thresholds.BOUND_FACTORS[0] * (precision.shift_spread_mm + thresholds.SPREAD_FLOORS[0])
    bound_mm += precision.core_offset_mm + thresholds.PULL_FACTOR * match.pull_mm
    bound_deg = min(thresholds.BOUND_FACTORS[1] * (precision.rotation_spread_deg + thresholds.SPREAD_FLOORS[1]), 180.0)
    if match.rivalled:
        doubts.append("Another alignment fits almost as well.")
    if match.suspect:
        doubts.append("Nothing seems to have moved, but the match may be of echoes that stay with the probe.")
    if not match.core_agrees:
        doubts.append("The middle of the target does not match here, and may have moved within its surroundings.")
    if match.distortion:
        doubts.append(f"The frame fits clearly better once {match.distortion}: check the scanner's settings.")
    if match.unconstrained:
        unconstrained = "The position is not fully determined: along one direction the target could slide unnoticed."
        return Judgement(
            Verdict.REVIEW, (unconstrained, *doubts), partial=not doubts and bound_mm <= settings.tolerance_mm
        )
    if doubts:
        return Judgement(Verdict.REVIEW, tuple(doubts))

    tolerance = f"the tolerance of {settings.tolerance_mm:g} mm"
    if bound_mm > settings.tolerance_mm:
        verdict, reasons = Verdict.REVIEW, [f"The error may be as large as {bound_mm:.1f} mm, over {tolerance}."]
    else:
        verdict, reasons = Verdict.ACCEPT, [f"The error is within {bound_mm:.1f} mm, inside {tolerance}."]
    if settings.motion == "rigid" and bound_deg > settings.tolerance_deg:
        reasons.append(f"The rotation is not determined: it may be off by {bound_deg:.0f} degrees.")
    if not targeted:
        reasons.append("With no target, this follows the tissue that fills most of the view, not an organ within it.")
    return Judgement(verdict, tuple(reasons), bound_mm, bound_deg if settings.motion == "rigid" else math.inf)
