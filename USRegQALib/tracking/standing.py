"""Telling a target that has not moved from a pattern that stays with the probe.

Such a pattern, as of reverberation, matches "at rest", with no motion in the image, wherever the target has gone. It
may be stronger than the tissue, so a high agreement proves nothing. What gives it away is the part that has stopped
agreeing, and the tissue's own motion (`asymmetry`).
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import ndimage

from USRegQALib.arrays import Array
from USRegQALib.imaging.volume import Volume
from USRegQALib.tracking import thresholds
from USRegQALib.tracking.extent import Extent
from USRegQALib.tracking.fit import Fit

_SAMPLED, _BLACK_VOXELS = np.s_[::3, ::3, ::3], 7


@dataclass
class _Past:
    """Of one extent's matches near rest. What is unexplained is 1 less the agreement."""

    pull_mm: float = 0.0
    measure_above: float = 0.0
    """The last pull stands while no more than this is unexplained."""
    least_unexplained: float = math.inf
    most_unexplained: float = math.inf
    """Over this, a match needs the tissue's own motion to bear it out."""
    seen: bool = False
    """Whether that has ever happened. Until then the limit follows the speckle's slow renewal."""
    broad_shares: list[float] = field(default_factory=list)
    """In the first matches: what the blocks' brightnesses left unexplained, as a share of what the detail did."""

    def brightness_slipped(self, fit: Fit) -> bool:
        """Tissue whose speckle is already gone can move from under a pattern and change nothing else."""
        usual = (1 - fit.agreement) * (sum(self.broad_shares) / len(self.broad_shares) if self.broad_shares else 1e9)
        return 1 - fit.broad_agreement > thresholds.BROAD_GROWTH * usual + thresholds.LEAST_BROAD_RISE


class StandingPattern:
    """What the frames have shown of it."""

    def __init__(self, reference: Volume, *, targeted: bool) -> None:
        self._reference, self._targeted = reference, targeted
        self._usual_at_rest = self._best_at_rest = 0.0
        self._alone: dict[Extent, float] = {}
        self._strength = 0.0
        """The most that it has reached in any extent, in frames that gave no position too."""
        self._past: defaultdict[Extent, _Past] = defaultdict(_Past)

    @property
    def strong(self) -> bool:
        return self._strength > thresholds.STRONG_PATTERN

    def prepare(self) -> None:
        _ = self._outside

    def alone(self, extent: Extent) -> float:
        """The most agreement that has remained at rest while the target was well away; infinite until it has been."""
        return self._alone.get(extent, math.inf)

    def ruled_out(self, extent: Extent, moving: Volume, agreement_at_rest: float) -> bool:
        """Whether no pattern can account for that agreement, by what it has reached alone."""
        return self._far_above(extent, agreement_at_rest) or self.probe_moved(moving)

    @cached_property
    def _outside(self) -> Array:
        """Which of the sampled voxels lie in wholly black surroundings, as beyond the reference's fan."""
        return ndimage.maximum_filter(self._reference.voxels[0] != 0, _BLACK_VOXELS)[_SAMPLED] == 0

    def probe_moved(self, moving: Volume) -> bool:
        """On a grid that is fixed to the room, a probe that has moved shows by its fan, and took its pattern along."""
        newly_bright = self._outside & (moving.voxels[0][_SAMPLED] > moving.level / 2)
        return bool(newly_bright.mean() > thresholds.MOVED_FAN_SHARE)

    def learn(self, extents: set[Extent], moving: Volume, fit: Fit) -> None:
        """From a frame whose `fit` is trusted."""
        if fit.at_rest and not self._is_copy(moving, fit):
            usual = max(fit.agreement, 0.8 * self._usual_at_rest + 0.2 * fit.agreement)
            self._usual_at_rest = min(usual, thresholds.MOST_USUAL)
            self._best_at_rest = max(self._best_at_rest, self._usual_at_rest)
        for extent in extents if fit.from_rest_mm > thresholds.AWAY_MM else ():
            self.measure_alone(extent, moving)

    def measure_alone(self, extent: Extent, moving: Volume) -> None:
        """From a frame in which the target is well away."""
        alone = extent.fit_at_rest(moving).agreement
        self._alone[extent] = max(self._alone.get(extent, 0.0), alone)
        self._strength = max(self._strength, alone)

    def pull_mm(self, extent: Extent, moving: Volume, fit: Fit, *, searched: bool) -> float:
        """How far it holds a match from the tissue; infinite if the tissue may have gone altogether."""
        unexplained, shown, past = 1 - fit.agreement, self.strong, self._past[extent]
        if fit.from_rest_mm > thresholds.NEAR_REST_MM or (not shown and self._far_above(extent, fit.agreement)):
            return 0.0
        # Tissue cannot slip from under a match without leaving more unexplained.
        if searched or shown or unexplained > past.measure_above or past.brightness_slipped(fit):
            past.pull_mm = self._measured_pull_mm(extent, moving, fit)
            past.measure_above = math.inf if past.pull_mm <= thresholds.SLIGHT_PULL_MM else 0.0
        past.measure_above = min(past.measure_above, thresholds.SLIGHT_GROWTH * unexplained)
        return past.pull_mm

    def _measured_pull_mm(self, extent: Extent, moving: Volume, fit: Fit) -> float:
        unexplained, shown, past = 1 - fit.agreement, self.strong, self._past[extent]
        region, tissue = extent.reference.region, extent.asymmetry.motion(moving, fit.pose)
        home, least = region.frame_to_lps, thresholds.LEAST_TISSUE_HEIGHT[region.dimensions]
        offset_mm = float(np.linalg.norm(extent.fitter.constrained_part(home[:3, :3] @ tissue.offset_mm, home)))
        # A slight shift of smooth anatomy looks like a larger one of faint tissue, but costs the match nothing.
        slipped = shown or unexplained > thresholds.SOME_GROWTH * past.least_unexplained
        at_first = math.isinf(past.least_unexplained)
        if (slipped or offset_mm > thresholds.PLAIN_PULL_MM) and tissue.beats_proposal(least, thresholds.TISSUE_SHARE):
            if fit.at_rest and offset_mm > thresholds.MOST_PULL_MM and tissue.height > thresholds.CERTAIN * least:
                self._strength = max(self._strength, fit.agreement)
            return offset_mm
        if at_first and tissue.beats_proposal(least, thresholds.TISSUE_SHARE_AT_FIRST):
            return offset_mm
        seen, broad = tissue.proposed_height > least, 1 - fit.broad_agreement
        if not seen and broad > max(thresholds.BROAD_TO_FINE * unexplained, thresholds.PLAIN_BROAD):
            # Detail that outlasts the anatomy, as without contact, is the pattern's.
            outlasts = not at_first and fit.agreement > thresholds.OUTLASTS * (1 - past.least_unexplained)
            if outlasts and broad > thresholds.ANATOMY_GONE:
                self._strength = max(self._strength, fit.agreement)
            return math.inf
        unruled = unexplained > thresholds.NEARLY_ALL and broad > thresholds.BROAD_LOSS_SHARE * extent.fitter.broad_loss
        if not seen and (unruled or past.brightness_slipped(fit)):
            return math.inf
        left_by_pattern = thresholds.LEFT_BY_TISSUE * (1 - self._strength) if shown else math.inf
        if not seen and unexplained > min(past.most_unexplained, left_by_pattern):
            return math.inf
        if not self._is_copy(moving, fit):
            past.least_unexplained = min(past.least_unexplained, unexplained)
            past.broad_shares += [broad / max(unexplained, 1e-3)] * (len(past.broad_shares) < thresholds.FIRST_FRAMES)
            if seen or not past.seen:
                growth = thresholds.SOME_GROWTH if seen else thresholds.SUDDEN_GROWTH
                past.most_unexplained, past.seen = growth * unexplained + thresholds.LEAST_RISE, seen
        possible = (seen and slipped) or (at_first and tissue.beats_proposal(least, thresholds.TISSUE_SHARE))
        return min(offset_mm, thresholds.MOST_PULL_MM) if possible else 0.0

    def _far_above(self, extent: Extent, agreement: float) -> bool:
        return agreement >= thresholds.RIVAL_MARGIN * self.alone(extent) + thresholds.ABOVE_STANDING

    def _is_copy(self, moving: Volume, fit: Fit) -> bool:
        """Of the reference. A recording begins with one, and black blocks can keep its agreement well under 1."""
        if fit.agreement >= thresholds.COPY_AGREEMENT:
            return True
        return not self._usual_at_rest and np.array_equal(moving.voxels, self._reference.voxels, equal_nan=True)

    def could_explain(self, extent: Extent, fit: Fit) -> bool:
        """Whether it could be all that matches."""
        if not fit.at_rest:
            return False
        if fit.bright_agreement < thresholds.LEAST_BRIGHT_TO_DARK * fit.dark_agreement:
            return True
        if self._far_above(extent, fit.agreement):
            return False
        usual, unexplained = self._usual_at_rest, 1 - fit.agreement
        if extent in self._alone and not usual and fit.agreement < thresholds.FADED:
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
