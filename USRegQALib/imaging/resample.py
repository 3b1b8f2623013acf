"""Images and targets on another grid."""

import itertools

import numpy as np
from numpy.typing import ArrayLike

from USRegQALib.arrays import Array
from USRegQALib.imaging import rigid
from USRegQALib.imaging.geometry import Fan, Grid
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.target import Box, Target
from USRegQALib.imaging.volume import Volume


def resample(image: Image, grid: Grid, size_ijk: ArrayLike, grid_to_image: Array | None = None) -> Array:
    """The image's float32 [k, j, i] values on a grid, by linear interpolation, and NaN outside the image."""
    index_to_lps = grid.index_to_lps if grid_to_image is None else grid_to_image @ grid.index_to_lps
    return Volume.of(image.voxels, image.geometry).on_grid(index_to_lps, np.asarray(size_ijk))[0]


def target_mask(target: Target, grid: Grid, size_ijk: ArrayLike) -> Array:
    """Which [k, j, i] points of a grid lie in the target. A target thinner than the grid's spacing is not lost."""
    size = np.asarray(size_ijk)
    k, j, i = np.ogrid[: size[2], : size[1], : size[0]]

    def within(index_to_local: Array, half_widths: Array) -> Array:
        inside = np.ones(size[::-1], bool)
        for row, half in zip(index_to_local[:3], half_widths, strict=True):
            if np.isfinite(half):
                inside &= np.abs(row[0] * i + (row[1] * j + (row[2] * k + row[3]))) <= max(half, abs(row[:3]).max() / 2)
        return inside

    if isinstance(target, Box):
        return within(np.linalg.inv(target.box_to_lps) @ grid.index_to_lps, target.size_mm / 2)
    mask = resample(target, grid, size) > 0.499
    if target.dimensions < 3 and isinstance(target.geometry, Grid):
        to_index = np.linalg.inv(target.geometry.index_to_lps) @ grid.index_to_lps
        mask &= within(to_index, np.where(target.size > 1, np.inf, 0.5))
    return mask


def outline_lps(image: Image) -> Array:
    """(n, 3) points whose bounding box, along any axes, is very nearly the image's."""
    steps = np.linspace(0, 1, 9 if isinstance(image.geometry, Fan) else 2)
    return image.geometry.to_lps(np.array(list(itertools.product(steps, repeat=3))) * (image.size - 1))


def scan_convert(image: Image, spacing_mm: float | None = None) -> Image:
    """Fan data on a grid along the probe's axes, zero outside the fan. An image on a grid is returned as it is."""
    if not isinstance(image.geometry, Fan):
        return image
    spacing = spacing_mm or float(image.spacing_mm[image.size > 1].min())
    to_lps = image.geometry.probe_to_lps
    if image.size[2] == 1:
        to_lps = to_lps @ rigid.compose(rotation_deg=(-image.geometry.first_plane_deg, 0, 0))
    outline = rigid.apply(np.linalg.inv(to_lps), outline_lps(image))
    size = (np.ptp(outline, axis=0) / spacing).astype(int) + 1
    grid = Grid.of(spacing, outline.min(axis=0)).moved(to_lps)
    voxels = np.nan_to_num(resample(image, grid, size), copy=False)
    if image.voxels.dtype.kind != "f":
        voxels = np.rint(voxels, out=voxels).astype(image.voxels.dtype)
    return Image(voxels, grid, patient_axes=image.patient_axes)
