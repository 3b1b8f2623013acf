"""How the target's broad brightness differs from the reference's at a match.

Clutter is mostly fine, and anatomy mostly broad. Where clutter holds a match and the tissue's speckle has gone, the
broad brightness is all that still moves.
"""

import math
from dataclasses import dataclass

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging.smooth import smooth
from USRegQALib.imaging.volume import Volume
from USRegQALib.registration.samples import Samples

_CUBE_MM = {2: 1.5, 3: 3.0}
_BAND_MM = (3.0, 12.0)


@dataclass(frozen=True, eq=False)
class BroadChange:
    """Whatever stands still makes both lengths read short."""

    step_mm: Array
    """The further shift that explains the change best, in the region's frame."""
    size_mm: float
    """The shift that would cause a change as large."""
    share: float
    """Of all the change, fine and broad. Speckle that is only renewed leaves this share as it was."""


class BroadBrightness:
    """The reference's side, prepared once. `samples` give the points, which are averaged over small cubes."""

    def __init__(self, reference: Volume, home: Array, samples: Samples, dimensions: int) -> None:
        self._dimensions, self._cube_mm, self._points = dimensions, _CUBE_MM[dimensions], samples.points
        self._values = reference.at(self._points, home)[0]
        cubes = (self._points[::-1] // self._cube_mm).astype(np.int64)
        # An empty rim, since smoothing repeats the edge.
        rim = (np.arange(3)[::-1] < dimensions).astype(int)
        cubes += (rim - cubes.min(axis=1))[:, None]
        self._shape = tuple(cubes.max(axis=1) + 1 + rim)
        self._labels = np.ravel_multi_index(tuple(cubes), self._shape)
        self._blurred_counts = self._blurred(counts := self._sums(np.ones(len(self._labels))))
        self._used = np.flatnonzero(counts)
        self._weights = np.sqrt(counts.take(self._used))
        band = self._band(self._values)
        self._own = band.take(self._used) * self._weights
        slopes = [np.gradient(band, self._cube_mm, axis=2 - axis).take(self._used) for axis in range(dimensions)]
        self._slopes = np.array(slopes) * self._weights
        self._to_step = np.linalg.pinv(self._slopes.T)

    def change(self, moving: Volume, pose: Array) -> BroadChange:
        """What the frame does not show counts as unchanged."""
        values = moving.at(self._points, pose)[0]
        values = np.where(np.isfinite(values), values, self._values)
        band = self._band(values).take(self._used) * self._weights
        broad = self._own - band * (np.linalg.norm(self._own) / max(float(np.linalg.norm(band)), 1e-9))
        whole = len(values) * np.var(self._values - values * (self._values.std() / max(values.std(), 1e-9)))
        energy, energy_a_mm = float(broad @ broad), float((self._slopes**2).sum()) / self._dimensions
        step_mm = np.pad(self._to_step @ broad, (0, 3 - self._dimensions))
        return BroadChange(step_mm, math.sqrt(energy / max(energy_a_mm, 1e-12)), energy / max(float(whole), 1e-9))

    def _band(self, values: Array) -> Array:
        near, far = self._blurred(self._sums(values)) / self._blurred_counts.clip(1e-6)
        return near - far

    def _sums(self, values: Array) -> Array:
        return np.bincount(self._labels, values, math.prod(self._shape)).reshape(self._shape).astype(np.float32)

    def _blurred(self, sums: Array) -> Array:
        return np.array([smooth(sums, mm / self._cube_mm) for mm in _BAND_MM])
