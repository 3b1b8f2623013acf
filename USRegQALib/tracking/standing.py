"""Telling a target that has not moved from a pattern that stays with the probe.

Such a pattern, as of reverberation, matches "at rest", with no motion in the image, wherever the target has gone. It
may be stronger than the tissue, so a high agreement proves nothing. What gives it away is the part that has stopped
agreeing.
"""

import numpy as np

from USRegQALib.imaging.volume import Volume
from USRegQALib.tracking import thresholds
from USRegQALib.tracking.extent import Extent
from USRegQALib.tracking.fit import Fit


class StandingPattern:
    """What the trusted frames have shown of it."""

    def __init__(self, reference: Volume, *, targeted: bool) -> None:
        self._reference, self._targeted = reference, targeted
        self._usual_at_rest = self._best_at_rest = 0.0
        self._alone: dict[Extent, float] = {}
        """The most agreement that has remained at rest while the target was well away."""

    def learn(self, extents: set[Extent], moving: Volume, fit: Fit) -> None:
        """From a frame whose `fit` is trusted."""
        if fit.at_rest and fit.agreement < thresholds.COPY_AGREEMENT and not self._is_reference(moving):
            usual = max(fit.agreement, 0.8 * self._usual_at_rest + 0.2 * fit.agreement)
            self._usual_at_rest = min(usual, thresholds.MOST_USUAL)
            self._best_at_rest = max(self._best_at_rest, self._usual_at_rest)
        for extent in extents if fit.from_rest_mm > thresholds.AWAY_MM else ():
            in_place = self._reference._replace(voxels=moving.voxels, level=moving.level, gain=moving.gain)
            alone = extent.fitter.fit(in_place, extent.reference.region.frame_to_lps, 1).agreement
            self._alone[extent] = max(self._alone.get(extent, 0.0), alone)

    def _is_reference(self, moving: Volume) -> bool:
        """A recording begins with it, and black blocks can keep its agreement well under 1."""
        return not self._usual_at_rest and np.array_equal(moving.voxels, self._reference.voxels, equal_nan=True)

    def could_explain(self, extent: Extent, fit: Fit) -> bool:
        """Whether it could be all that matches."""
        if not fit.at_rest:
            return False
        if fit.bright_agreement < thresholds.LEAST_BRIGHT_TO_DARK * fit.dark_agreement:
            return True
        usual, alone, unexplained = self._usual_at_rest, self._alone.get(extent), 1 - fit.agreement
        if alone is not None:
            if fit.agreement >= thresholds.RIVAL_MARGIN * alone + thresholds.ABOVE_STANDING:
                return False
            if not usual and fit.agreement < thresholds.FADED:
                return True
        if fit.agreement < thresholds.FADED * usual:
            return True
        # In a whole view some parts always change. A pattern over all of it would agree best where the tissue is dark.
        if not self._targeted and fit.bright_agreement > fit.dark_agreement:
            return False
        # Tissue that has moved takes its brightness along. A new shadow or gain alone leaves the detail as it was.
        broad = 1 - fit.broad_agreement
        much_broad = thresholds.MUCH_BROAD if usual else thresholds.MUCH_BROAD_AT_FIRST
        broad_changed = broad > max(thresholds.BROAD_TO_FINE * unexplained, much_broad)
        fine_changed = unexplained > thresholds.MUCH_GROWTH * (1 - usual)
        best = self._best_at_rest or thresholds.PRESUMED_AT_REST
        fine_slipped = unexplained > thresholds.SOME_GROWTH * (1 - best)
        return (broad_changed and fine_slipped) or (fine_changed and broad > thresholds.SOME_BROAD)
