"""Whether a match near rest may be of something that stands still on the screen, while the tissue has moved.

At rest each voxel is paired with itself. Overlays match there, and so do the clutter and shadows of a probe that has
not been moved between the scans.
"""

from dataclasses import dataclass

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging.region import grown
from USRegQALib.imaging.scan import Scan
from USRegQALib.imaging.smooth import smooth
from USRegQALib.quality import thresholds
from USRegQALib.quality.evidence import RIVAL_MM
from USRegQALib.registration.body import Body
from USRegQALib.registration.descriptor import lattice_values, plain_band
from USRegQALib.registration.match import Match
from USRegQALib.registration.ncc import ncc_at
from USRegQALib.registration.pair import Pair
from USRegQALib.registration.reference import Reference
from USRegQALib.registration.reverberation import same_voxels

_BAND_EDGES_MM = (1.0, 2.5, 8.0)
_COARSER, _SURROUNDINGS_MM = 4, (10.0, 15.0)
"""The surroundings lie from the first distance to the second, and are compared on every so many lattice points."""


@dataclass(frozen=True, eq=False)
class NearRest:
    """A match that lies near rest, and how two scans agree there."""

    reference: Reference
    moving: Scan
    rest: Array
    from_rest_mm: float
    grain: float
    anatomy: float
    """The correlation at rest of the region's fine detail, and of its broad."""

    @classmethod
    def of(cls, reference: Reference, moving: Scan, pose: Array) -> "NearRest | None":
        rest = same_voxels(reference, moving)
        # Tissue that has moved a little draws the pattern's peak some way after it.
        if rest is None or (from_rest_mm := float(np.linalg.norm((pose - rest)[:3, 3]))) > thresholds.DRAWN_MM:
            return None
        region, fine, broad = reference.region, [], []
        for values in map(np.nan_to_num, _both(reference, moving, rest, *region.lattice())):
            little, more, most = (smooth(values, mm / region.spacing_mm) for mm in _BAND_EDGES_MM)
            fine.append((values - little)[region.mask])
            broad.append((more - most)[region.mask])
        return cls(reference, moving, rest, from_rest_mm, _correlation(*fine), _correlation(*broad))

    @property
    def only_the_grain_stays(self) -> bool:
        """Noise and new speckle spoil the grain first. Where the anatomy agrees no better, the grain is not its own."""
        least_loss = max(thresholds.BROAD_TO_FINE_LOSS * (1 - self.grain), thresholds.LEAST_BROAD_LOSS)
        stays = self.grain > min(thresholds.LEAST_STANDING_GRAIN, self.anatomy) and 1 - self.anatomy > least_loss
        return stays and self.from_rest_mm < thresholds.NEAR_REST_MM

    def may_be_the_views(self, rival_gap: float) -> bool:
        """Whether the scans share a view whose clutter and shadows could give a match that lead over its rivals."""
        n = self.reference.region.dimensions
        gap, loss = np.log([max(rival_gap, 0.5), 1.005 - self.anatomy])
        terms = 1, gap, loss, min(self.grain, thresholds.MOST_VIEW_GRAIN), self.from_rest_mm
        doubtful = np.dot(thresholds.VIEW_LOG_ODDS[n], terms) > thresholds.MOST_VIEW_LOG_ODDS[n]
        return bool(doubtful and self._surroundings() > thresholds.SAME_VIEW[n])

    def _surroundings(self) -> float:
        region = self.reference.region
        gap, pad = (round(mm / region.spacing_mm) for mm in _SURROUNDINGS_MM)
        index_to_frame, size = region.lattice(pad)
        coarse = index_to_frame @ np.diag([*[_COARSER] * 3, 1]), (size - 1) // _COARSER + 1
        around = ~grown(region.contour(pad)[::_COARSER, ::_COARSER, ::_COARSER].copy(), gap / _COARSER)
        both = _both(self.reference, self.moving, self.rest, *coarse)
        return _correlation(*(plain_band(values, region.dimensions)[around] for values in both))


def may_stand_still(pair: Pair, body: Body, rival_gap: float) -> bool:
    """In a generous target the surroundings really are at rest, so each part of an organ's size is asked too."""
    pose = body.match.best.optimum.pose
    if not (near := NearRest.of(pair.reference, pair.moving, pose)):
        return False
    if near.only_the_grain_stays or near.may_be_the_views(rival_gap):
        return True
    if near.from_rest_mm < thresholds.AT_REST_MM and _has_a_moving_rival(body.match):
        return True
    parts = [(body.match, body.match.best.optimum.ncc)] * (body.match is not body.whole)
    parts += [(each.match, each.ncc) for each in body.inner]
    return any(_part_may_be_the_views(part, ncc, pair.moving, pose) for part, ncc in parts)


def _part_may_be_the_views(part: Match, ncc: float, moving: Scan, pose: Array) -> bool:
    reference, searched = part.reference, part.correlation_map
    if np.count_nonzero(reference.region.mask) < thresholds.LEAST_ORGAN_POINTS[reference.region.dimensions]:
        return False
    near = NearRest.of(reference, moving, pose)
    rival = searched.scores.max(where=searched.distances_mm(searched.shift_of(pose)) > RIVAL_MM, initial=0)
    return near is not None and near.may_be_the_views((ncc - rival) / part.search.noise)


def _has_a_moving_rival(match: Match) -> bool:
    """Whatever stands still matches itself as well at the opposite shift, so only the excess is motion."""
    best, rivals = match.best.optimum.pose, match.peaks[1:]
    if not rivals:
        return False
    opposite = np.array([best @ np.linalg.inv(peak.optimum.pose) @ best for peak in rivals])
    own = ncc_at(match.correlation_map.moving, match.reference.descriptor_samples, opposite)[0]
    excess = np.array([peak.height for peak in rivals]) - own.clip(0)
    return bool(excess.max() > thresholds.CLEAR_RIVAL_HEIGHT * match.search.noise)


def _both(reference: Reference, moving: Scan, rest: Array, index_to_frame: Array, size: Array) -> list[Array]:
    placed = (reference.scan, reference.region.frame_to_lps), (moving, rest)
    return [lattice_values(scan, pose @ index_to_frame, size) for scan, pose in placed]


def _correlation(one: Array, other: Array) -> float:
    """Zero for a blank image."""
    one, other = (each - each.sum() / max(each.size, 1) for each in (one, other))
    return float((one * other).sum() / np.sqrt((one**2).sum() * (other**2).sum() + 1e-12))
