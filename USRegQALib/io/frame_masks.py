"""A mask that was drawn on a whole recording, cut down to the frame that is the reference."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from USRegQALib.errors import InputError
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.image import Image
from USRegQALib.io.formats.header import VolumeHeader, is_unrotated
from USRegQALib.io.stored import StoredImage


def frame_of_mask(header: VolumeHeader, fixed: Image) -> int | None:
    """Which frame of a mask with a time axis belongs to `fixed`."""
    if header.frames > 1 and (fixed.frame_index is None or fixed.frame_index >= header.frames):
        raise InputError(f"{header.path} holds a mask for each of {header.frames} frames: save the target's alone.")
    return fixed.frame_index


def as_drawn_on(path: Path, mask: StoredImage, fixed: Image) -> StoredImage:
    """With the rows in `fixed`'s order, and as one slice if the others belong to other frames."""
    if fixed.frame_index is not None and not fixed.patient_axes:
        mask = _reference_slices(path, mask, fixed, fixed.frame_index)
    if mask.rows_up not in (None, fixed.rows_up) and mask.voxels.shape == fixed.voxels.shape and not fixed.patient_axes:
        return replace(mask, voxels=mask.voxels[:, ::-1])
    return mask


def _reference_slices(path: Path, mask: StoredImage, fixed: Image, frame: int) -> StoredImage:
    """Segmentation tools open a cine as a volume whose slices are its frames, and may crop what they save."""
    matrix, whole = mask.grid.index_to_lps.copy(), mask.voxels.shape[1:] == fixed.voxels.shape[1:]
    first = matrix[2, 3] / matrix[2, 2] if is_unrotated(mask.grid) else np.nan
    as_picture = isinstance(fixed.geometry, Grid) and np.count_nonzero(fixed.geometry.index_to_lps[2]) == 1
    stacked = len(fixed.voxels) == 1 and (whole or as_picture or (mask.grid.spacing_mm == 1).all())
    if not stacked or not np.isclose(first, np.rint(first), atol=1e-3) or first < -0.5:
        return mask
    if len(mask.voxels) == 1 and not round(first):
        return mask
    marked = np.flatnonzero(mask.voxels.any(axis=(1, 2))) + round(first)
    if marked.size and frame not in marked:
        raise InputError(
            f"The target in {path} is drawn on frame {marked[0]}, but the reference is frame {frame}, the first that "
            "can be used: draw it there. Frames count from 0."
        )
    k = frame - round(first) if marked.size else 0
    matrix[2] = (0, 0, 1, 0)
    return replace(mask, voxels=mask.voxels[k : k + 1], grid=Grid(matrix))
