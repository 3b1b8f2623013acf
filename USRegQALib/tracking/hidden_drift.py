"""A last check on a match near rest, whichever level found it: has the tissue drifted from under a standing pattern?

`standing` looks for the tissue's own speckle. Where that is renewed, only the broad brightness can tell.
"""

from collections import defaultdict

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging.volume import Volume
from USRegQALib.tracking import thresholds
from USRegQALib.tracking.asymmetry import in_place
from USRegQALib.tracking.broad import BroadChange
from USRegQALib.tracking.extent import Extent
from USRegQALib.tracking.standing import StandingPattern


class HiddenDrift:
    """Remembers how much of the change was broad in the first frames near rest."""

    def __init__(self, standing: StandingPattern, whole: Extent) -> None:
        self._standing, self._whole = standing, whole
        self._first_shares: defaultdict[Extent, list[float]] = defaultdict(list)
        self._last_learnt: Volume | None = None
        self._suspected = False

    def possible(self, extent: Extent, moving: Volume, pose: Array, *, by_speckle: bool) -> bool:
        if extent.fitter.from_rest_mm(moving, pose) > thresholds.NEAR_REST_MM:
            return False
        change, first = extent.broad.change(moving, pose), self._first_shares[extent] or self._first_shares[self._whole]
        growth = change.share / max(float(np.mean(first)), 1e-9) if first else 1.0
        # A recording begins with a copy of the reference.
        is_new = moving is not self._last_learnt and change.size_mm > thresholds.COPY_CHANGE_MM
        if is_new and len(self._first_shares[self._whole]) < thresholds.FIRST_BROAD_FRAMES:
            for each in {extent, self._whole}:
                self._first_shares[each].append(each.broad.change(moving, pose).share)
            self._last_learnt = moving
        self._suspected = change.size_mm > thresholds.LEAST_BROAD_CHANGE_MM and self._held(
            extent, moving, pose, change, growth, by_speckle=by_speckle
        )
        return self._suspected

    def _held(
        self, extent: Extent, moving: Volume, pose: Array, change: BroadChange, growth: float, *, by_speckle: bool
    ) -> bool:
        fixed, home = extent.reference.scan.volume, extent.reference.region.frame_to_lps
        at_rest = extent.fitter.fit(in_place(moving, fixed), home, 1).agreement
        if at_rest < thresholds.LEAST_HOLDING or self._standing.ruled_out(extent, moving, at_rest):
            return False
        if extent.fitter.fit(moving, pose, 1).agreement > at_rest + thresholds.LEAVES_REST:
            return False
        # The anatomy sees a pattern this strong much as the speckle does, so it cannot clear the speckle's doubt.
        if not by_speckle and at_rest > thresholds.HOLDS_ANATOMY:
            return True
        gone_mm = np.linalg.solve(fixed.from_lps @ home, moving.from_lps @ pose[:, 3])[:3] + change.step_mm
        distance_mm = float(np.linalg.norm(gone_mm))
        # Shadows stay with the probe too, so a broad brightness that lags behind the match means nothing.
        lead_mm = float(change.step_mm @ gone_mm) / distance_mm if distance_mm > thresholds.LEAST_BROAD_SHIFT_MM else 0
        margin = thresholds.ONCE_SUSPECTED if self._suspected else 1
        return lead_mm > margin * thresholds.MOST_BROAD_LEAD_MM or growth > margin * thresholds.BROAD_GROWTH
