"""Zhu's patch pairs: corresponding 64 x 64 slices of the two images along each axis."""

import itertools
from dataclasses import dataclass

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.region import SPACING_MM
from USRegQALib.imaging.volume import Volume

SIDE = 64
_FINEST_MM = 0.75
_LEAST_TILES = 3
"""Along each axis of a 2D region. They overlap, and give the bootstrap something to resample."""


@dataclass(frozen=True, eq=False)
class Slices:
    """Where the patches lie in the region's frame, and the fixed image's half of each pair."""

    grids: Array
    """(slices, 4, 4): from a patch's (column, row, 0) to the frame."""
    fixed: Array
    """(slices, 64, 64), NaN outside the region."""

    @classmethod
    def of(cls, fixed: Volume, region: Volume, grids: Array) -> "Slices":
        """Both volumes lie in the region's frame."""
        values = _cut(fixed, grids, np.eye(4))
        values[~(_cut(region, grids, np.eye(4)) > 0.5)] = np.nan
        return cls(grids, values)

    def pairs(self, moving: Volume, pose: Array) -> Array:
        """(slices, 2, 64, 64): each patch less its mean, and zero wherever either image has nothing to show."""
        both = np.stack([self.fixed, _cut(moving, self.grids, pose)], axis=1)
        seen = np.isfinite(both[:, :1] + both[:, 1:])
        both = np.where(seen, both, np.float32(0))
        count = np.maximum(seen.sum(axis=(2, 3), keepdims=True, dtype=np.float32), 1)
        return both - both.sum(axis=(2, 3), keepdims=True) / count * seen


def layout(low_mm: Array, high_mm: Array) -> Array:
    """The grids of the slices through a box of any size.

    In 3D the pixels grow until one cube of 64 spans the box. In 2D they stay fine and the patches are tiled.
    """
    extent, middle = high_mm - low_mm, (low_mm + high_mm) / 2
    if extent[2] > 0:
        pixel_mm = max(extent.max() / SIDE, _FINEST_MM)
        cube = Grid.of(pixel_mm, middle - pixel_mm * (SIDE - 1) / 2).index_to_lps
        grids = np.repeat([cube[:, [*np.roll(np.arange(3), axis), 3]] for axis in range(3)], SIDE, axis=0)
        grids[:, :, 3] += grids[:, :, 2] * np.tile(np.arange(SIDE), 3)[:, None]
        return grids
    pixel_mm = max(extent.max() / (8 * SIDE), SPACING_MM[2])
    width_mm = pixel_mm * (SIDE - 1)
    offsets = [
        np.linspace(-0.5, 0.5, max(int(2 * mm / width_mm), _LEAST_TILES)) * max(mm - width_mm, width_mm / 2)
        for mm in extent[:2]
    ]
    corners = (middle + np.array([x - width_mm / 2, y - width_mm / 2, 0]) for x, y in itertools.product(*offsets))
    return np.array([Grid.of(pixel_mm, corner).index_to_lps for corner in corners])


def _cut(volume: Volume, grids: Array, pose: Array) -> Array:
    size = np.array([SIDE, SIDE, 1])
    return np.array([volume.on_grid(pose @ grid, size)[0, 0] for grid in grids])
