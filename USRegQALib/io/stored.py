"""An image as its file describes it, before the user has had a say, and the checks that all formats share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.image import MAX_VOXELS
from USRegQALib.io.reading import PathLike

MAX_SLICE_PIXELS = 8192**2
_MAX_SPACING_MM = 1000


@dataclass(frozen=True, eq=False)
class Stored:
    voxels: Array
    """Grey, `[k, j, i]`."""
    grid: Grid
    patient_axes: bool
    doubt: str = ""
    """Why the grid's spacing is not in millimetres, as words that follow the file's name. Empty if it is."""
    tissue: Array | None = None
    square_pixels: bool = True
    """False where a file with no spacing still says that its pixels are not square."""
    patient_id: str = ""

    @property
    def axes(self) -> Array:
        """Which of i, j and k have more than one voxel."""
        return np.array(self.voxels.shape[::-1]) > 1

    @property
    def unit_spacing(self) -> bool:
        """Whether the spacing is the 1 that programs write when they know none."""
        return bool(np.allclose(self.grid.spacing_mm[self.axes], 1, rtol=0, atol=1e-6))

    @property
    def unplaced(self) -> bool:
        """Whether spacing, origin and orientation are all at those defaults, whichever way the axes point."""
        matrix = self.grid.index_to_lps
        return self.unit_spacing and not matrix[:3, 3].any() and np.count_nonzero(matrix) == 4

    @property
    def may_be_placeholder(self) -> bool:
        """Volumes are often resampled to 1 mm, so one that has been placed is believed."""
        return self.unplaced or (self.unit_spacing and bool(self.axes.sum() < 3))


def checked_spacing(spacing_mm: ArrayLike, axes: ArrayLike) -> Array:
    """A user's spacing as three values. `axes` says which of i, j and k the image extends along."""
    extended = np.asarray(axes, bool)
    try:
        given = np.array(spacing_mm, float, ndmin=1)
    except (TypeError, ValueError):
        given = np.empty(0)
    plausible = given.size and ((given > 0) & (given < _MAX_SPACING_MM)).all()
    if given.shape not in ((1,), (3,), (extended.sum(),)) or not plausible:
        raise InputError(
            f"The spacing must be one positive number of mm below {_MAX_SPACING_MM:,}, or one for each axis, "
            f"not {spacing_mm!s}."
        )
    spacing = np.resize(given, 3)
    if given.size == 2:
        spacing[extended] = given
    return spacing


def check_size(path: PathLike, size: Sequence[int], components: int = 1) -> None:
    """Refuse from the header, before any voxel is read. `size` is in (i, j, k) order."""
    shape = " x ".join(map(str, size))
    if math.prod(size) * components > MAX_VOXELS:
        raise InputError(f"{path} has {shape} voxels; the limit is {MAX_VOXELS:,} values.")
    if math.prod(size[:2]) > MAX_SLICE_PIXELS:
        raise InputError(f"{path} has {shape} pixels; the limit for one slice is {MAX_SLICE_PIXELS:,}.")


def not_a_volume(path: PathLike, frames: int) -> InputError:
    return InputError(f"{path} is a sequence of {frames} frames over time, not a volume: use `usregqa track`.")
