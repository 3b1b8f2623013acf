"""What the contour adds to a planning scan.

An organ's edge looks much alike all the way round, and clutter does not. So the image's mean at each distance
from the contour is known far better than any one point, and gets more weight. That mean comes from the image: a bright
organ serves as well as a dark one, and a box adds next to nothing. A misplaced contour that still follows part of the
edge pulls the match about a quarter of the way after it, which the bounds are calibrated for.
"""

import numpy as np
from scipy.special import ndtri

from USRegQALib.arrays import Array
from USRegQALib.imaging.smooth import smooth

_GAIN = 5.0
"""Chosen on simulated tuning patients."""
_BLUR_POINTS, _REACH_POINTS = 2.5, 5.0
_SHELLS, _LEAST_POINTS = 48, 25
_SHELL_SMOOTHING = np.array([1, 2, 3, 4, 3, 2, 1]) / 16
_LEVELS = 1024
_DEPTHS = _BLUR_POINTS * ndtri(np.linspace(0, 1, _LEVELS).clip(0.008, 0.992))
"""How far inside a flat edge its blur reaches each level. A distance transform would take ten times as long."""
_SHELL_OF_LEVEL = np.rint((_DEPTHS / _DEPTHS[-1] + 1) / 2 * (_SHELLS - 1)).astype(np.uint8)
_FADING = np.exp(-((np.linspace(_DEPTHS[0], _DEPTHS[-1], _SHELLS) / _REACH_POINTS) ** 8)).round(1)
"""Nothing is added in the first and the last shell, which hold all that is far from the contour or unseen."""


def outline(detail: Array, contour: Array, seen: Array) -> Array:
    """What to add to a scan's band-passed `detail`. The two masks lie on the same lattice."""
    levels = smooth(contour.view(np.uint8), _BLUR_POINTS) * np.float32(_LEVELS - 1)
    shells = (_SHELL_OF_LEVEL.take(levels.astype(np.intp)) * seen).astype(np.intp).ravel()
    means = np.bincount(shells, detail.ravel(), _SHELLS) / (np.bincount(shells, minlength=_SHELLS) + _LEAST_POINTS)
    profile = _GAIN * np.convolve(means, _SHELL_SMOOTHING, "same") * _FADING
    return profile.astype(np.float32).take(shells).reshape(detail.shape)
