"""A last check on a match near rest, whichever level found it: has the tissue drifted from under a standing pattern?

`standing` looks for the tissue's own speckle. Where that is renewed, only the broad brightness can tell.
"""

import math
from collections import defaultdict

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging.volume import Volume
from USRegQALib.tracking import thresholds
from USRegQALib.tracking.broad import BroadChange
from USRegQALib.tracking.extent import Extent
from USRegQALib.tracking.fit import Fit, shift_from_rest_mm
from USRegQALib.tracking.match import FrameMatch
from USRegQALib.tracking.standing import StandingPattern


class HiddenDrift:
    """Remembers the broad change in the first frames near rest, in which there has been no time for a drift."""

    def __init__(self, standing: StandingPattern, whole: Extent) -> None:
        self._standing, self._whole = standing, whole
        self._first: defaultdict[Extent, list[BroadChange]] = defaultdict(list)
        self._last_learnt: Volume | None = None
        self._suspected = False
        self._cleared: dict[Extent, float] = {}
        """What the blocks' brightnesses left unexplained in the last match near rest that was checked, and passed."""

    @property
    def _learnt(self) -> bool:
        return len(self._first[self._whole]) == thresholds.FIRST_BROAD_FRAMES

    def under_speckle(self, match: FrameMatch, moving: Volume) -> bool:
        extent, fit, unexplained = match.extent, match.fit, 1 - match.fit.broad_agreement
        # A volume has blocks enough to show that nothing has changed since a check.
        unchanged = unexplained < thresholds.SLIGHT_GROWTH * self._cleared.get(extent, 0.0) and not self._suspected
        if unchanged or fit.from_rest_mm > thresholds.NEAR_REST_MM:
            return False
        still = fit.from_rest_mm < thresholds.STILL_MM
        # A small part holds too little anatomy to show a drift, so the whole must also speak for one that seems still.
        asked = dict.fromkeys([extent, self._whole if still else extent])
        changes = {each: each.broad.change(moving, fit.pose) for each in asked}
        self._suspected = any(
            self._holds_speckle(each, moving, fit.pose, change, matched=each is extent)
            for each, change in changes.items()
        )
        self._learn(extent, moving, fit.pose, changes)
        if self._learnt and extent.reference.region.dimensions == 3 and still:
            self._cleared[extent] = 0.0 if self._suspected else unexplained
        return self._suspected

    def under_anatomy(self, moving: Volume, pose: Array, correlation: float, nearby: Fit) -> bool:
        """For a `pose` of the anatomy or of a key frame. `nearby` is the best fit of the reference's speckle there."""
        whole, n = self._whole, self._whole.reference.region.dimensions
        from_rest_mm = whole.fitter.from_rest_mm(moving, pose)
        if from_rest_mm > thresholds.NEAR_REST_MM or self._standing.probe_moved(moving):
            return False
        at_rest, change, first = whole.fit_at_rest(moving), whole.broad.change(moving, pose), self._first[whole]
        # The reference's own speckle leans every frame's step alike.
        step_mm = change.step_mm - sum(each.step_mm for each in first) / (len(first) + 0.5)
        growth = self._growth(whole, change)
        self._learn(whole, moving, pose, {whole: change})
        if at_rest.agreement < thresholds.NO_PATTERN[n]:
            return False
        tissue = whole.asymmetry.motion(moving, nearby.pose)
        if self._standing.strong and not tissue.bears_out(thresholds.BORNE_OUT_HEIGHT, thresholds.TISSUE_SHARE):
            return True
        evidence = {
            "lead_mm": _lead_mm(shift_from_rest_mm(whole.reference, moving, pose), step_mm),
            "log_growth": math.log(growth),
            "log_size_mm": math.log(max(change.size_mm, thresholds.COPY_CHANGE_MM)),
            "log_dark_agreement": math.log(max(at_rest.dark_agreement, 0.05)),
            "gain": whole.fitter.fit(moving, pose, 1).agreement - at_rest.agreement,
            "tissue_height": np.clip(tissue.proposed_height, 0, 6),
            "correlation": correlation,
            "from_rest_mm": from_rest_mm,
        }
        score = sum(thresholds.DRIFT_SLOPES[name] * value for name, value in evidence.items())
        weak = self._standing.alone(whole) < thresholds.WEAK_PATTERN
        return bool(score > thresholds.MOST_DRIFT_SCORE[n] + weak * thresholds.WEAK_PATTERN_LEEWAY)

    def _learn(self, extent: Extent, moving: Volume, pose: Array, changes: dict[Extent, BroadChange]) -> None:
        # A recording begins with a copy of the reference.
        is_new = moving is not self._last_learnt and changes[extent].size_mm > thresholds.COPY_CHANGE_MM
        if is_new and not self._learnt:
            for each in {extent, self._whole}:
                self._first[each].append(changes.get(each) or each.broad.change(moving, pose))
            self._last_learnt = moving

    def _holds_speckle(
        self, extent: Extent, moving: Volume, pose: Array, change: BroadChange, *, matched: bool
    ) -> bool:
        if change.size_mm < thresholds.LEAST_BROAD_CHANGE_MM:
            return False
        n, match_mm = extent.reference.region.dimensions, shift_from_rest_mm(extent.reference, moving, pose)
        moved_on = change.size_mm > thresholds.PLAIN_CHANGE_MM and self._moved_on(extent, match_mm, change)
        # A volume shows a drift plainly enough.
        leans = n == 2 and self._learnt and math.hypot(*change.step_mm) > thresholds.LEAST_BROAD_STEP_MM
        if not (moved_on or leans):
            return False
        at_rest = extent.fit_at_rest(moving).agreement
        least = thresholds.LEAST_HOLDING if matched else thresholds.HOLDS_ALL
        if at_rest < least or self._standing.ruled_out(extent, moving, at_rest):
            return False
        if extent.fitter.fit(moving, pose, 1).agreement > max(at_rest + thresholds.LEAVES_REST, least):
            return False
        agreements, sizes_mm = np.transpose(thresholds.ROOM_FOR_A_DRIFT)
        if not moved_on and change.size_mm <= np.interp(at_rest, agreements, sizes_mm, left=np.inf):
            return False
        # So near to rest, the tissue's motion shows only a direction, which a larger drift has too.
        if math.hypot(*match_mm) < thresholds.UNMOVED_MM and self._growth(extent, change) > thresholds.BROAD_GROWTH:
            return True
        least = thresholds.LEAST_TISSUE_HEIGHT[n] if moved_on else thresholds.BORNE_OUT_HEIGHT
        return not extent.asymmetry.motion(moving, pose).bears_out(least, thresholds.TISSUE_SHARE)

    def _growth(self, extent: Extent, change: BroadChange) -> float:
        """Of the broad share of the change, since the first frames."""
        first = self._first[extent] or self._first[self._whole]
        return max(change.share, 1e-6) / float(np.mean([each.share for each in first])) if first else 1.0

    def _moved_on(self, extent: Extent, match_mm: Array, change: BroadChange) -> bool:
        margin = thresholds.ONCE_SUSPECTED if self._suspected else 1
        if self._growth(extent, change) > margin * thresholds.BROAD_GROWTH:
            return True
        if np.linalg.norm(match_mm + change.step_mm) < thresholds.LEAST_BROAD_SHIFT_MM:
            return False
        least_mm = max(margin * thresholds.MOST_BROAD_LEAD_MM, thresholds.LEAST_LEAD_SHARE * change.size_mm)
        return _lead_mm(match_mm, change.step_mm) > least_mm


def _lead_mm(match_mm: Array, step_mm: Array) -> float:
    """How far the broad brightness has gone beyond a match. Shadows stay with the probe too, so it often lags."""
    gone_mm = match_mm + step_mm
    return float(step_mm @ gone_mm) / max(float(np.linalg.norm(gone_mm)), 1e-9)
