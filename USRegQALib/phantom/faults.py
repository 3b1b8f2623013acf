"""Pairs with a fault of the scanner or of the export: standing patterns, and axes or spacings that are wrong."""

from dataclasses import replace

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.image import Image
from USRegQALib.phantom.pairs import Case
from USRegQALib.phantom.probe import noise

BAD_EXPORTS = ("mirrored", "axes swapped", "spacing off")


def with_reverberation(case: Case, rng: np.random.Generator, grey_levels: float, probe_moved_mm: float = 0) -> Case:
    """Arcs of about that brightness across both images, centred on a probe that moved by so much between them."""
    n = case.fixed.dimensions
    used = np.arange(3) < n
    beam = (np.eye(3)[n - 1] + rng.normal(0, 0.12, 3)) * used
    apex_mm = rng.uniform(55, 110)
    apex = case.centre_lps - apex_mm * beam / np.linalg.norm(beam)
    pitch_mm, width_mm, count = rng.uniform(5, 14), rng.uniform(0.5, 1.3), rng.integers(2, 12)
    ranges_mm = np.arange(0, 400, 0.05)
    peaks_mm = apex_mm + pitch_mm * (np.arange(count) - count / 2 + rng.random())
    profile = rng.uniform(0.9, 1) ** np.arange(count) @ np.exp(-0.5 * ((ranges_mm - peaks_mm[:, None]) / width_mm) ** 2)
    reach_mm, move = rng.choice([25, 50, 500]), rng.normal(size=3) * used

    def marked(image: Image, centre: Array) -> Image:
        x, y, z = _offsets_mm(image, centre)
        range_mm = np.sqrt(x**2 + y**2 + z**2)
        along_mm = (x * beam[0] + y * beam[1] + z * beam[2]) / np.linalg.norm(beam)
        fading = np.exp(((along_mm**2 - range_mm**2) / (2 * reach_mm**2)).astype(np.float32))
        arcs = grey_levels * profile[(range_mm / 0.05).astype(int)] * fading * (image.voxels > 0)
        return replace(image, voxels=np.minimum(image.voxels + arcs, 255).astype(np.uint8))

    today = apex + probe_moved_mm * move / np.linalg.norm(move)
    return replace(case, fixed=marked(case.fixed, apex), moving=marked(case.moving, today))


def with_standing_clutter(case: Case, rng: np.random.Generator, grey_levels: float) -> Case:
    """A random grain of that standard deviation, in the same voxels of both images."""
    grain = noise(rng, case.fixed.voxels.shape, rng.uniform(0.35, 1.0) / case.fixed.spacing_mm)

    def marked(image: Image) -> Image:
        voxels = (image.voxels + 20 + grey_levels * grain).clip(1, 255) * (image.voxels > 0)
        return replace(image, voxels=voxels.astype(np.uint8))

    return replace(case, fixed=marked(case.fixed), moving=marked(case.moving))


def badly_exported(image: Image, kind: str, rng: np.random.Generator) -> Image:
    """One of `BAD_EXPORTS`: the voxels reordered under the same header, or a spacing that is a fifth off."""
    first, second = 2 - rng.permutation(image.dimensions)[:2]
    if kind == "mirrored":
        return replace(image, voxels=np.flip(image.voxels, int(first)))
    if kind == "axes swapped":
        return replace(image, voxels=image.voxels.swapaxes(first, second))
    return respaced(image, 1 + rng.choice([-0.2, 0.2]) * (np.eye(3)[2 - first] if rng.random() < 0.3 else 1))


def respaced(image: Image, factors: Array | float) -> Image:
    """The same voxels from the same origin, with the spacing multiplied by one factor or by one for each axis."""
    assert isinstance(image.geometry, Grid)
    return replace(image, geometry=Grid(image.geometry.index_to_lps * np.append(np.full(3, factors), 1)))


def _offsets_mm(image: Image, centre_lps: Array) -> list[Array]:
    """From a point to each voxel of an image whose axes are LPS's, as three arrays that broadcast."""
    assert isinstance(image.geometry, Grid)
    first, indices = image.geometry.to_lps((0, 0, 0)) - centre_lps, np.ogrid[tuple(map(slice, image.voxels.shape))]
    along = zip(first, image.spacing_mm, indices[::-1], strict=True)
    return [(start + step * index).astype(np.float32) for start, step, index in along]
