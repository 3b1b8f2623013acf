"""One piece of tissue, drawn at any depth, zoom and place on a screen, and where a tracker then finds it."""

import numpy as np
from scipy import ndimage

from USRegQALib import Tracker

_TISSUE = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(400, 400)), 3)
_TISSUE_MM = 0.25


def tissue(shape=(100, 120), spacing_mm=0.4, probe=(60, 0), down_mm=0.0, mirrored=False):
    """`probe` is the pixel, across and down, at the middle of the probe's face."""
    j, i = np.indices(shape)
    x_mm, y_mm = (i - probe[0]) * spacing_mm * (-1 if mirrored else 1), (j - probe[1]) * spacing_mm - down_mm
    values = ndimage.map_coordinates(_TISSUE, (y_mm / _TISSUE_MM + 80, x_mm / _TISSUE_MM + 200), order=1)
    return np.clip(128 + 400 * values, 1, 255).astype(np.uint8)


def shifts_mm(recording, target=None):
    """Each frame's shift across and down the picture. None if it is not accepted, unless only for its new spacing."""
    frames, shifts = list(recording), []
    tracker = Tracker(frames[0].image, target, live=False)
    for frame in frames:
        result = tracker.update(frame.image, frame.time_s) if frame.image else tracker.miss(frame.problem, frame.time_s)
        found = result.verdict == "accept" or (result.verdict == "review" and "spacing differs" in result.reasons[0])
        shifts.append(tuple(result.axes_lps @ result.shift_lps_mm) if found else None)
    return shifts
