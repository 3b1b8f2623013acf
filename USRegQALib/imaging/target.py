"""What the user wants aligned: a mask (an image of one structure, on any grid) or a box."""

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

_ARGUMENT = "--segment, or segment in Python"
_LEAST_SOFT_LEVEL = 16
"""Whole numbers below this leave no room for a soft edge, so they are labels."""
_RINGING = 0.25
"""How far a lossy edge strays from the mask's two levels, as a share of the step between them."""
_ROUNDING = 0.04
"""The same for an even area."""
_MOST_LISTED = 20


def binary_mask(voxels: Array, name: str, label: float | None = None, argument: str = _ARGUMENT) -> Array:
    """Which `[k, j, i]` voxels are the target: those of `label`, or else those of the image's only structure.

    Several labels are never merged. A soft edge, as anti-aliasing, JPEG and interpolation leave it, is cut at half
    height. NaN is outside. A refusal starts with `name`, and offers `argument` as the way to choose a label.
    """
    if label is None and (marked := _of_one_value(voxels)) is not None:
        return marked
    if voxels.dtype.kind == "f":
        # Interpolation leaves an even area uneven in its last digits.
        voxels = np.nan_to_num(voxels.astype(np.float32), copy=False, posinf=2**24, neginf=-(2**24)).round(3)
    if label is not None:
        return voxels == label
    if (marked := _of_one_value(voxels)) is not None:
        return marked
    spans = [np.flatnonzero(voxels.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    content = voxels[tuple(slice(max(span[0] - 1, 0), span[-1] + 2) for span in spans)]
    labels, level = _labels_and_level(content)
    if len(labels) > 1:
        listed = ", ".join(f"{each:.10g}" for each in labels[:_MOST_LISTED].astype(float).round(3))
        more = f" and {len(labels) - _MOST_LISTED:,} more" if len(labels) > _MOST_LISTED else ""
        raise InputError(f"{name} has several labels: choose one of {listed}{more} ({argument}).")
    if level is None:
        raise InputError(f"{name} is a grey image, not a mask or a label map: draw the target on it, and give that.")
    return voxels >= level / 2


def _of_one_value(voxels: Array) -> Array | None:
    """The voxels that are not zero, if they all have one value."""
    if voxels.dtype.kind in "bu" and voxels.itemsize == 1 and voxels.max() <= 1:
        return voxels.view(bool)
    marked = (voxels > 0) | (voxels < 0) if voxels.dtype.kind == "f" else voxels != 0
    count = np.count_nonzero(marked)
    return marked if not count or count == np.count_nonzero(voxels == voxels.flat[marked.argmax()]) else None


def _labels_and_level(voxels: Array) -> tuple[Array, float | None]:
    """The values that stand for structures, and the mask's height if all other values are only its soft edge.

    A label fills an even area, or stands alone. A soft edge's values lie on the slope between outside and inside.
    """
    from scipy import ndimage

    marked, faces = voxels != 0, ndimage.generate_binary_structure(3, 1)
    own = voxels[marked]
    values, which, counts = np.unique(own, return_inverse=True, return_counts=True)
    if values[-1] < 0 or (values[-1] < _LEAST_SOFT_LEVEL and not (values % 1).any()):
        return values, None
    lowest = ndimage.minimum_filter(voxels, footprint=faces)[marked]
    highest = ndimage.maximum_filter(voxels, footprint=faces)[marked]
    even = np.bincount(which, lowest == highest) >= 0.2 * counts
    off_slope = np.bincount(which, (lowest == own) | (highest == own))
    # A small mask has no even area, and its highest value may be an overshoot.
    level = float(values[even & (values > values[-1] * _ROUNDING)].max(initial=0))
    level = level or float(np.percentile(own[own > values[-1] / 2], 90, method="higher"))
    heights = values.astype(float) / level
    astray = np.minimum(abs(heights), abs(heights - 1))
    outside, inside = abs(heights) < _RINGING, abs(heights - 1) < _RINGING
    # JPEG's ringing stays within the blocks of 8 pixels that the edge crosses.
    off_edge = np.bincount(which, abs(ndimage.uniform_filter(voxels >= level / 2, 15, float)[marked] - 0.5) > 0.4999)
    noisy = (outside & ~even).any() and (inside & ~even & (heights != 1)).any() and len(values) > 4
    if noisy or np.count_nonzero(~even) > _MOST_LISTED:
        between, size = astray >= _RINGING, counts[inside].sum()
        sloping = off_slope[between].sum() <= 0.02 * size + 2 and counts[between].sum() <= 5 * size
        is_mask = sloping and off_edge[astray > _ROUNDING].sum() <= 0.25 * size
        is_label = (even & (astray > _ROUNDING)) | (heights == 1)
        is_label[-1] |= is_mask and heights[-1] > 1.5
        return values[is_label], level if is_mask else None
    # Too few values for noise or a long slope, so each must lie on the edge, or be faint ringing beside it.
    picture = len(voxels) == 1 and voxels.dtype == np.uint8
    ringing = picture & (astray < _ROUNDING) & (off_edge == 0) & ((counts <= 16) | (len(values) > 2))
    is_label = even | (heights == 1) | ((off_slope > counts / 2) & ~ringing)
    # Interpolation leaves a share on one side of a mask and the rest on the other, so a lone value must be a half.
    lopsided = len(values) == 2 and astray[0] > _ROUNDING and abs(heights[0] - 0.5) > _ROUNDING
    if lopsided or (values[0] > 0 and all(_is_shell(voxels, value) for value in values[:-1])):
        return values, level
    return values if is_label.sum() > 1 and len(values) <= _MOST_LISTED else values[is_label], level


def _is_shell(voxels: Array, value: float) -> bool:
    """Whether this one value lies all round the higher ones, in some plane. A curved soft edge takes many values."""
    closed = 0
    for axis in range(3):
        along = np.moveaxis(voxels, axis, 0)
        crossing = (along[1:] > value) != (along[:-1] > value)
        lower = np.minimum(along[1:][crossing], along[:-1][crossing])
        closed += bool(lower.size and np.mean(lower == value) > 0.9)
    return closed >= 2
