"""An image as its file describes it, before the user has had a say, and the checks that all formats share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.anchor import Anchor
from USRegQALib.imaging.dicom_source import DicomSource
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.image import MAX_VOXELS
from USRegQALib.io.reading import PathLike

MAX_SLICE_PIXELS = 8192**2
MAX_FRAMES = 100_000
NO_SPACING, PLACEHOLDER_SPACING = "states no spacing", "has a placeholder spacing of 1"


@dataclass(frozen=True, eq=False)
class StoredImage:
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
    dicom: DicomSource | None = None
    anchor: Anchor | None = None
    rows_up: bool | None = False
    """None where the file does not tell which row the scanner showed at the top."""

    @property
    def size(self) -> Array:
        """Voxels along i, j and k."""
        return np.array(self.voxels.shape[::-1])


def check_size(path: PathLike, size: Sequence[int], components: int = 1) -> None:
    """Refuse from the header, before any voxel is read. `size` is in (i, j, k) order."""
    shape = " x ".join(map(str, size))
    if math.prod(size) * components > MAX_VOXELS:
        raise InputError(f"{path} has {shape} voxels; the limit is {MAX_VOXELS:,} values.")
    if math.prod(size[:2]) > MAX_SLICE_PIXELS:
        raise InputError(f"{path} has {shape} pixels; the limit for one slice is {MAX_SLICE_PIXELS:,}.")


class IsASequence(InputError):
    """The advice to track it must not reach a user who is tracking already."""


def not_a_volume(path: PathLike, frames: int) -> InputError:
    return IsASequence(f"{path} is a sequence of {frames} frames over time, not a volume: use `usregqa track`.")


def needs_slice_spacing(path: PathLike, count: int, or_time: bool) -> InputError:
    if not or_time:
        return InputError(f"{path} does not say how far apart its {count} slices are: give three spacings (--spacing).")
    return IsASequence(
        f"{path} has {count} frames with no positions: give three spacings if they are the slices of a volume, "
        "or use `usregqa track` if they follow in time."
    )
