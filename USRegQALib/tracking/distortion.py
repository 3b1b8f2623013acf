"""Whether a frame matches better once mirrored, transposed or stretched than by any rigid motion.

Such a frame still matches rigidly along the plane that the fault leaves in place, and that can be enough to convince.
The rigid match is right on that plane, so each fault can be tried from it. Only a weak match needs a search
for each.
"""

from itertools import combinations

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.scan import Scan
from USRegQALib.registration.ncc import ncc_at
from USRegQALib.registration.optimiser import optimise
from USRegQALib.tracking import thresholds
from USRegQALib.tracking.extent import Extent
from USRegQALib.tracking.fit import Fit
from USRegQALib.tracking.match import FrameMatch

_PASSES, _STRETCH_PASSES = 8, 16
_STRETCHES = (-0.12, 0.12)


def distortion(match: FrameMatch, refined: FrameMatch, frame: Scan, last_pose: Array, *, abrupt: bool) -> str | None:
    """What would make the frame fit clearly better, in words that follow "once".

    `refined` may be of a smaller extent. In a larger one that is not one body, a slide can cancel a stretch.
    `abrupt` is false for a frame that follows on from the last with little loss.
    """
    found = _relaid(match.extent, frame, match.fit, last_pose if abrupt and _weak(match) else None)
    for each in dict.fromkeys([match, refined]):
        found = found or _stretched(each.extent, frame, each.fit, abrupt and _weak(each))
    return found


def _weak(match: FrameMatch) -> bool:
    return match.fit.agreement < thresholds.WEAK * match.extent.least_agreement


def _relaid(extent: Extent, frame: Scan, fit: Fit, search_from: Array | None) -> str | None:
    moving, samples, layouts = frame.volume, extent.fitter.sparse, _layouts(frame.image)
    trials = [(name, change @ fit.pose) for name, change in layouts]
    # A symmetrical organ is matched at its own centre, wherever that lies.
    trials += [(name, np.column_stack([pose[:, :3], fit.pose[:, 3]])) for name, pose in trials]
    if search_from is not None:
        for name, change in layouts:
            trials += [(name, each.pose) for each in extent.speckle.candidates(frame, change @ search_from)[:1]]
    rigid, *others = ncc_at(moving, samples, np.array([fit.pose, *(pose for _, pose in trials)]))[0]
    order = np.argsort(others)[::-1]
    for name, pose in (trials[index] for index in order[: 2 if search_from is None else 3]):
        if optimise(moving, samples, pose, 0.05, _PASSES).ncc > rigid:
            return name
    return None


def _stretched(extent: Extent, frame: Scan, fit: Fit, weak: bool) -> str | None:
    fitter, n = extent.fitter, extent.reference.region.dimensions
    if len(fitter.unconstrained):
        return None

    def from_start(start: Array) -> tuple[float, float]:
        pose = optimise(frame.volume, fitter.stretchable, start, 0.02, _STRETCH_PASSES).pose
        return fitter.fit(frame.volume, pose, 1).agreement, float(abs(np.linalg.norm(pose[:3, :3], axis=0) - 1).max())

    agreement, stretch = from_start(fit.pose)
    # The rigid match may lie too far from the stretched one to lead all the way there.
    if weak or stretch > 0.7 * thresholds.MOST_STRETCH:
        starts = (fit.pose * (1 + each * axes) for axes in (*np.eye(4)[:n], np.arange(4) < n) for each in _STRETCHES)
        agreement, stretch = max((agreement, stretch), *map(from_start, starts))
    clear = stretch > (thresholds.MOST_STRETCH if agreement > fit.agreement else thresholds.PLAIN_STRETCH)
    return f"stretched by {stretch:.0%}" if clear else None


def _layouts(image: Image) -> list[tuple[str, Array]]:
    """Each flip and each swap of two axes, as a transform in LPS about the image's middle."""
    axes, middle_lps = image.voxel_axes_mm, image.geometry.to_lps((image.size - 1) / 2)
    to_indices, used = np.linalg.inv(axes), np.flatnonzero(image.size > 1)
    changes = [("mirrored", np.diag(np.where(np.arange(3) == axis, -1, 1))) for axis in used]
    for a, b in combinations(used, 2):
        swap = np.eye(3)
        swap[[a, b]] = swap[[b, a]]
        changes.append(("two of its axes are swapped", swap))
    layouts = []
    for name, in_indices in changes:
        change = np.eye(4)
        change[:3, :3] = axes @ in_indices @ to_indices
        change[:3, 3] = middle_lps - change[:3, :3] @ middle_lps
        layouts.append((name, change))
    return layouts
