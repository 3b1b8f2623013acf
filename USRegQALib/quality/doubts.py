"""Circumstances in which the bound may not mean what the user takes it to. Each keeps a result from being accepted."""

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging import rigid
from USRegQALib.registration.match import Match
from USRegQALib.registration.pair import MOST_OFF_PLANE_MM, Pair
from USRegQALib.settings import Settings

WIDEST_MARGIN_MM = 10.0
"""The widest that calibration saw."""
_CLEAR_HEIGHT = 4.5
"""A peak this many times the noise is seldom chance."""


def doubts(pair: Pair, match: Match, pose: Array, settings: Settings) -> list[str]:
    found = []
    if len({pair.reference.scan.image.patient_id, pair.moving.image.patient_id} - {""}) > 1:
        found.append("The two images have different DICOM patient IDs: check that they show the same patient.")
    if pair.moving.image.differs_in_view(pair.reference.scan.image):
        found.append("The images differ in depth or zoom, and their files do not say where that puts the probe.")
    apart_mm, _ = pair.moving.image.off_plane(pose)
    if apart_mm > MOST_OFF_PLANE_MM:
        found.append(f"The two slices lie {apart_mm:.0f} mm apart across their plane, which slices cannot measure.")
    if pair.targeted and settings.margin_mm > WIDEST_MARGIN_MM:
        found.append(f"With a margin over {WIDEST_MARGIN_MM:g} mm, the surroundings can outvote the target.")
    if _stands_still(pair, match):
        found.append("The best match is something that stands still on the screen, while the rest has moved.")
    return found


def _stands_still(pair: Pair, match: Match) -> bool:
    """Whether the best peak pairs each voxel with itself, as a scanner's own artefacts do, and another is clear too."""
    fixed, moving, best = pair.reference.scan, pair.moving.image, match.best.optimum
    if fixed.image.voxels.shape != moving.voxels.shape:
        return False
    same_voxel = moving.geometry.to_lps(fixed.volume.indices(pair.reference.region.centre_lps[None])[0])
    if np.linalg.norm(rigid.apply(best.pose, np.zeros(3)) - same_voxel) > 0.6:
        return False
    rivals = (peak.optimum.ncc for peak in match.peaks[1:])
    return best.ncc < 0.9 and max(rivals, default=0) > _CLEAR_HEIGHT * match.noise
