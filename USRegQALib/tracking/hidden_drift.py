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
from USRegQALib.tracking.match import FrameMatch
from USRegQALib.tracking.standing import StandingPattern


class HiddenDrift:
    """Remembers how much of the change was broad in the first frames near rest."""

    def __init__(self, standing: StandingPattern, whole: Extent) -> None:
        self._standing, self._whole = standing, whole
        self._first_shares: defaultdict[Extent, list[float]] = defaultdict(list)
        self._last_learnt: Volume | None = None
        self._suspected = False
        self._most_at_rest = 0.0
        """What the detail has reached at rest, in frames that the speckle did not place."""
        self._cleared: dict[Extent, float] = {}
        """What the blocks' brightnesses left unexplained in the last match near rest that was checked, and passed."""

    @property
    def _learnt(self) -> bool:
        return len(self._first_shares[self._whole]) == thresholds.FIRST_BROAD_FRAMES

    def possible_under(self, match: FrameMatch, moving: Volume) -> bool:
        """For a match of the speckle. A volume has blocks enough to show that nothing has changed since a check."""
        extent, fit, unexplained = match.extent, match.fit, 1 - match.fit.broad_agreement
        if unexplained < thresholds.SLIGHT_GROWTH * self._cleared.get(extent, 0.0) and not self._suspected:
            return False
        possible = self.possible(extent, moving, fit.pose, by_speckle=True)
        if self._learnt and extent.reference.region.dimensions == 3 and fit.from_rest_mm < thresholds.STILL_MM:
            self._cleared[extent] = 0.0 if possible else unexplained
        return possible

    def possible(self, extent: Extent, moving: Volume, pose: Array, *, by_speckle: bool) -> bool:
        """For a match of that extent at `pose`."""
        if (from_rest_mm := extent.fitter.from_rest_mm(moving, pose)) > thresholds.NEAR_REST_MM:
            return False
        # A small part holds too little anatomy to show a drift, so the whole must also speak for one that seems still.
        asked = dict.fromkeys([extent, self._whole if from_rest_mm < thresholds.STILL_MM else extent])
        changes = {each: each.broad.change(moving, pose) for each in asked}
        self._suspected = any(
            self._held(each, moving, pose, change, by_speckle=by_speckle, matched=each is extent)
            for each, change in changes.items()
        )
        self._learn(extent, moving, pose, changes)
        return self._suspected

    def _learn(self, extent: Extent, moving: Volume, pose: Array, changes: dict[Extent, BroadChange]) -> None:
        # A recording begins with a copy of the reference.
        is_new = moving is not self._last_learnt and changes[extent].size_mm > thresholds.COPY_CHANGE_MM
        if is_new and not self._learnt:
            for each in {extent, self._whole}:
                self._first_shares[each].append((changes.get(each) or each.broad.change(moving, pose)).share)
            self._last_learnt = moving

    def _held(
        self, extent: Extent, moving: Volume, pose: Array, change: BroadChange, *, by_speckle: bool, matched: bool
    ) -> bool:
        if change.size_mm < thresholds.LEAST_BROAD_CHANGE_MM:
            return False
        fixed, region = extent.reference.scan.volume, extent.reference.region
        match_mm = np.linalg.solve(fixed.from_lps @ region.frame_to_lps, moving.from_lps @ pose[:, 3])[:3]
        moved_on = change.size_mm > thresholds.PLAIN_CHANGE_MM and self._moved_on(extent, match_mm, change)
        # A volume shows a drift plainly enough, and in the first frames there has been no time for one.
        leans = region.dimensions == 2 and self._learnt and math.hypot(*change.step_mm) > thresholds.LEAST_BROAD_STEP_MM
        if by_speckle and not (moved_on or leans):
            return False
        at_rest = extent.agreement_at_rest(moving)
        least = thresholds.LEAST_HOLDING if matched else thresholds.HOLDS_ALL
        # The further the tissue drifts, the less agrees, so a pattern that has shown once is not forgotten.
        faded = matched and moved_on and region.dimensions == 2 and self._most_at_rest >= thresholds.ONCE_HOLDING
        self._most_at_rest = max(self._most_at_rest, at_rest * (matched and not by_speckle))
        if (at_rest < least and not faded) or self._standing.ruled_out(extent, moving, at_rest):
            return False
        if extent.fitter.fit(moving, pose, 1).agreement > max(at_rest + thresholds.LEAVES_REST, least):
            return False
        # The anatomy sees a pattern this strong much as the speckle does, so it cannot clear the speckle's doubt.
        plain = thresholds.PLAIN_CHANGE_MM < change.size_mm < thresholds.FREE_CHANGE_MM
        hinted = moved_on or (not by_speckle and at_rest > thresholds.HOLDS_ALL and plain)
        agreements, sizes_mm = np.transpose(thresholds.ROOM_FOR_A_DRIFT)
        room_mm = np.interp(at_rest, agreements, sizes_mm, left=np.inf)
        if not (hinted or (leans and change.size_mm > room_mm)):
            return False
        # So near to rest, the tissue's motion shows only a direction, which a larger drift has too.
        if math.hypot(*match_mm) < thresholds.UNMOVED_MM and self._grown(extent, change, 1):
            return True
        tissue = extent.asymmetry.motion(moving, pose)
        least = thresholds.LEAST_TISSUE_HEIGHT[region.dimensions] if hinted else thresholds.BORNE_OUT_HEIGHT
        return tissue.proposed_height < max(least, thresholds.TISSUE_SHARE * tissue.height)

    def _grown(self, extent: Extent, change: BroadChange, margin: float) -> bool:
        first = self._first_shares[extent] or self._first_shares[self._whole]
        return bool(first and change.share > margin * thresholds.BROAD_GROWTH * np.mean(first))

    def _moved_on(self, extent: Extent, match_mm: Array, change: BroadChange) -> bool:
        margin = thresholds.ONCE_SUSPECTED if self._suspected else 1
        if self._grown(extent, change, margin):
            return True
        gone_mm = match_mm + change.step_mm
        if (distance_mm := float(np.linalg.norm(gone_mm))) < thresholds.LEAST_BROAD_SHIFT_MM:
            return False
        # Shadows stay with the probe too, so a step back toward rest means nothing.
        lead_mm = float(change.step_mm @ gone_mm) / distance_mm
        return lead_mm > max(margin * thresholds.MOST_BROAD_LEAD_MM, thresholds.LEAST_LEAD_SHARE * change.size_mm)
