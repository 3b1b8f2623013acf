"""What the user wants aligned: a mask (an image whose non-zero voxels count, on any grid) or a box."""

from dataclasses import dataclass

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.image import Image


@dataclass(frozen=True, eq=False)
class Box:
    """A box of any orientation, such as Slicer's ROI. `box_to_lps` takes its centre and axes into the fixed image."""

    box_to_lps: Array
    size_mm: Array

    def __post_init__(self) -> None:
        matrix, size = np.array(self.box_to_lps, float), np.array(self.size_mm, float)
        if matrix.shape != (4, 4) or size.shape != (3,) or not np.isfinite([*matrix.flat, *size]).all():
            raise InputError("A box needs a 4x4 matrix and three sizes, all finite.")
        if (size < 0).any() or abs(np.linalg.det(matrix)) < 1e-12:
            raise InputError("The target box has a negative size or degenerate axes.")
        object.__setattr__(self, "box_to_lps", matrix)
        object.__setattr__(self, "size_mm", size)


Target = Image | Box
