"""The spacing policy of images, targets and sequences: when a file's spacing is believed, and what replaces it."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.geometry import Geometry, Grid
from USRegQALib.imaging.image import Image
from USRegQALib.io.fan import FanLayout, read_fan
from USRegQALib.io.reading import InputWarning, PathLike
from USRegQALib.io.stored import StoredImage

_MAX_SPACING_MM = 1000
_MAY_BE_PLACEHOLDER = "has a spacing of 1, which may be a placeholder"


@dataclass(frozen=True, eq=False)
class GivenGeometry:
    """What the user says about where a file's voxels lie."""

    spacing_mm: ArrayLike | None
    fan: FanLayout | None

    @classmethod
    def of(cls, spacing_mm: ArrayLike | None, fan: PathLike | None) -> "GivenGeometry":
        return cls(spacing_mm, None if fan is None else read_fan(fan))

    @property
    def has_slice_spacing(self) -> bool:
        return self.fan is not None or np.array(self.spacing_mm, object).shape == (3,)

    def place(self, path: PathLike, stored: StoredImage) -> Image:
        """What the file at `path` holds, where the user or else the file says that it lies."""
        if self.fan is not None:
            if self.spacing_mm is not None:
                raise InputError("Give a spacing or a fan geometry, not both.")
            return replace(self.fan.place(stored.voxels), patient_id=stored.patient_id, dicom=stored.dicom)
        doubt = doubt_about(stored)
        replaced = None if self.spacing_mm is None or doubt else stored.grid.spacing_mm
        if stored.dicom and not doubt:
            stored = replace(stored, dicom=replace(stored.dicom, spacing_mm=tuple(stored.grid.spacing_mm.tolist())))
        if self.spacing_mm is not None:
            grid = _respaced(path, stored, self.spacing_mm)
            stored = replace(stored, grid=grid, anchor=stored.anchor and stored.anchor.respaced(stored.grid, grid))
        elif doubt:
            true = ", even if it is 1" if doubt == _MAY_BE_PLACEHOLDER else ""
            raise InputError(f"{path} {doubt}: give the spacing in mm (--spacing, or spacing_mm in Python){true}.")
        stated = (stored.tissue, stored.patient_axes, stored.patient_id, stored.dicom, stored.anchor)
        return Image(stored.voxels, stored.grid, *stated, rows_up=bool(stored.rows_up), replaced_spacing_mm=replaced)

    def for_frames(self) -> Callable[[PathLike, StoredImage], Image]:
        """`place` for one recording. A given spacing is its first frame's, and the others keep their ratio to that."""
        first: list[Array] = []

        def place(path: PathLike, stored: StoredImage) -> Image:
            if doubt_about(stored):
                return self.place(path, stored)
            if not first:
                first.append(stored.grid.spacing_mm)
            if self.fan is not None and not np.allclose(stored.grid.spacing_mm, first[0], rtol=1e-3):
                raise InputError("This frame's spacing differs from the first's, so the fan does not describe it.")
            if self.spacing_mm is None:
                return self.place(path, stored)
            spacing_mm = checked_spacing(self.spacing_mm, stored.size > 1) * stored.grid.spacing_mm / first[0]
            return replace(self, spacing_mm=spacing_mm).place(path, stored)

        return place


def doubt_about(stored: StoredImage) -> str:
    """Why the spacing needs the user's word, as words that follow the file's name. Empty if it does not."""
    return stored.doubt or (_MAY_BE_PLACEHOLDER if may_be_placeholder(stored.grid, stored.size) else "")


def check_one_spacing(fixed: Image, moving: Image) -> None:
    """A spacing that was given for both must not hide that their files state a change of depth or zoom."""
    if fixed.replaced_spacing_mm is None or moving.replaced_spacing_mm is None:
        return
    stated = [each[fixed.size > 1] for each in (fixed.replaced_spacing_mm, moving.replaced_spacing_mm)]
    if np.allclose(fixed.spacing_mm, moving.spacing_mm) and not np.allclose(stated[0], stated[1], rtol=5e-3):
        planned, today = (" x ".join(f"{mm:.4g}" for mm in each) for each in stated)
        raise InputError(
            f"The two files state different spacings, {planned} and {today} mm, so one cannot be right for both: "
            "give none, or give today's as well (--moving-spacing)."
        )


def mask_geometry(path: PathLike, mask: StoredImage, fixed: Image) -> Geometry:
    """A mask with no spacing of its own takes the fixed image's."""
    grid = mask.grid
    # The fixed image lies on the mask's grid but for its spacing, once the user has corrected that.
    scaled = grid.index_to_lps @ np.diag([*(fixed.spacing_mm / grid.spacing_mm), 1])
    respaced = isinstance(fixed.geometry, Grid) and np.allclose(scaled, fixed.geometry.index_to_lps, atol=1e-4)
    # A viewer that knows nothing of a recording's poses draws on each frame at the origin.
    unplaced = fixed.frame_index is not None and not fixed.patient_axes and np.count_nonzero(grid.index_to_lps) == 4
    if mask.voxels.shape == fixed.voxels.shape and (mask.doubt or _is_default(grid, mask.size) or respaced or unplaced):
        return fixed.geometry
    if mask.doubt:
        sizes = [" x ".join(map(str, each.size)) for each in (mask, fixed)]
        raise InputError(f"{path} {mask.doubt}, so it must be the size of the fixed image, {sizes[1]}, not {sizes[0]}.")
    scaled_picture = fixed.dimensions == 2 and not fixed.patient_axes and not np.allclose(fixed.spacing_mm[:2], 1)
    if has_unit_spacing(grid, mask.size) and scaled_picture and isinstance(fixed.geometry, Grid):
        # Drawn on the picture before it had a spacing, and cropped: its coordinates count the picture's pixels.
        return grid.moved(fixed.geometry.index_to_lps)
    return grid


def has_unit_spacing(grid: Grid, size: Array) -> bool:
    """Whether the spacing is the 1 that programs write when they know none."""
    return bool(np.allclose(grid.spacing_mm[size > 1], 1, rtol=0, atol=1e-6))


def may_be_placeholder(grid: Grid, size: Array) -> bool:
    """No scanner makes 1 mm pixels, but volumes are often resampled to them, so a placed volume is believed."""
    return _is_default(grid, size) or (has_unit_spacing(grid, size) and bool(size.min() == 1))


def _is_default(grid: Grid, size: Array) -> bool:
    """Whether spacing, origin and orientation are all as a program leaves them, whichever way the axes point."""
    return has_unit_spacing(grid, size) and np.count_nonzero(grid.index_to_lps) == 4


def _respaced(path: PathLike, stored: StoredImage, spacing_mm: ArrayLike) -> Grid:
    scale = checked_spacing(spacing_mm, stored.size > 1) / stored.grid.spacing_mm
    if not stored.square_pixels and np.size(spacing_mm) == 1:
        message = f"{path} says that its pixels are not square, but one spacing was given for both axes."
        warnings.warn(message, InputWarning, stacklevel=4)
    return Grid(stored.grid.index_to_lps @ np.diag([*scale, 1]))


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
