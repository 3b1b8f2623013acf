"""Targets as clinics draw them, made from a case's true contour."""

import numpy as np
from scipy import ndimage

from USRegQALib.arrays import Array
from USRegQALib.imaging import rigid
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.resample import target_mask
from USRegQALib.imaging.smooth import smooth
from USRegQALib.imaging.target import Box
from USRegQALib.phantom.pairs import Case, grid_around
from USRegQALib.phantom.probe import noise

_BLUR_MM = 2.0


def box_around(case: Case, margin_mm: float, off_centre_mm: Array | float = 0.0) -> Box:
    """A box that lies that far outside the contour on every side, as from Slicer's ROI tool, and is then shifted."""
    points = case.target.geometry.to_lps(np.argwhere(case.target.voxels)[:, ::-1])
    return Box(rigid.compose(case.centre_lps + off_centre_mm), np.ptp(points, axis=0) + 2 * margin_mm)


def redrawn(case: Case, rng: np.random.Generator, wobble_mm: float, shift_mm: float) -> Image:
    """The contour as someone else might draw it. Its surface, and its place along each axis, err by about so much."""
    n = case.target.dimensions
    grid, size = grid_around(case.centre_lps, float(box_around(case, 8).size_mm.max()), 1.0, n)
    blurred = smooth(target_mask(case.target, grid, size).view(np.uint8), _BLUR_MM)
    rise = wobble_mm * noise(rng, blurred.shape, 6) / (_BLUR_MM * np.sqrt(2 * np.pi))
    shift = rigid.compose(rng.normal(0, shift_mm, 3) * (np.arange(3) < n))
    return Image((blurred > 0.5 + rise.clip(-0.45, 0.45)).view(np.uint8), grid.moved(shift))


def grown(case: Case, margin_mm: float) -> Image:
    """The contour with a margin all round, as a planning target volume is."""
    n, width_mm = case.target.dimensions, float(box_around(case, margin_mm + 4).size_mm.max())
    grid, size = grid_around(case.centre_lps, width_mm, 1.0, n)
    inside = ndimage.distance_transform_edt(~target_mask(case.target, grid, size)) <= margin_mm
    return Image(inside.view(np.uint8), Grid(grid.index_to_lps))
