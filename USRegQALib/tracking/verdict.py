"""From a sighting of the target to a frame's verdict, with reasons in plain sentences."""

import math
from dataclasses import dataclass

from USRegQALib.result import Verdict
from USRegQALib.tracking.follower import LEAST_OVERLAP, Sighting
from USRegQALib.tracking.settings import TrackingSettings

CALIBRATION = "simulated sessions"
BOUND_FACTORS = (2.9, 1.8)
"""From spreads to 95 % bounds, in mm and degrees, as `Testing/benchmarks/tracking.py calibrate` prints them."""
SPREAD_FLOORS = (0.03, 0.1)
"""Added to the spreads in mm and degrees, for the errors that all parts share and no bootstrap can see."""
_MOST_RIVAL_SHARE = 0.7


@dataclass(frozen=True)
class Judgement:
    """Bounds are infinite where the frame may not show the target at all, or leaves a direction open."""

    verdict: Verdict
    reasons: tuple[str, ...]
    error_bound_mm: float = math.inf
    rotation_bound_deg: float = math.inf
    partial: bool = False
    """Whether a loose direction is all that keeps the frame from being accepted."""


def decide(sighting: Sighting, settings: TrackingSettings) -> Judgement:
    fit, precision = sighting.fit, sighting.precision
    if precision is None:
        if fit.overlap < LEAST_OVERLAP:
            cause = f"this frame shows only {fit.overlap:.0%} of it at the best match"
        else:
            cause = f"nothing within {settings.search_mm:g} mm matches the reference. Check for gas and for contact"
        return Judgement(Verdict.REJECT, (f"The target is lost: {cause}.",))

    bound_mm = BOUND_FACTORS[0] * (precision.shift_spread_mm + SPREAD_FLOORS[0])
    bound_deg = min(BOUND_FACTORS[1] * (precision.turn_spread_deg + SPREAD_FLOORS[1]), 180.0)
    doubts = []
    if (sighting.rival_strength or 0) > _MOST_RIVAL_SHARE * fit.strength:
        doubts.append("Another alignment fits almost as well.")
    if sighting.suspect:
        doubts.append("Nothing seems to have moved, but the match may be of echoes that stay with the probe.")
    if sighting.loose:
        loose = "The position is not fully determined: along one direction the target could slide unnoticed."
        return Judgement(Verdict.REVIEW, (loose, *doubts), partial=not doubts and bound_mm <= settings.tolerance_mm)
    if doubts:
        return Judgement(Verdict.REVIEW, tuple(doubts))

    tolerance = f"the tolerance of {settings.tolerance_mm:g} mm"
    if bound_mm > settings.tolerance_mm:
        verdict, reasons = Verdict.REVIEW, [f"The error may be as large as {bound_mm:.1f} mm, over {tolerance}."]
    else:
        verdict, reasons = Verdict.ACCEPT, [f"The error is within {bound_mm:.1f} mm, inside {tolerance}."]
    if settings.motion == "rigid" and bound_deg > settings.tolerance_deg:
        reasons.append(f"The rotation is not determined: it may be off by {bound_deg:.0f} degrees.")
    return Judgement(verdict, tuple(reasons), bound_mm, bound_deg if settings.motion == "rigid" else math.inf)
