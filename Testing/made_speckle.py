"""Speckle that SciPy moves, apart from the project's phantom and resampler, for the tracker's tests."""

import numpy as np
from scipy import ndimage

from USRegQALib import Box, Image
from USRegQALib.imaging import rigid

PIXEL_MM, SIDE, ORIGIN = 0.5, 200, (100.0, -50.0)
CENTRE = np.array([150.0, 0.0, 0.0])
TARGET = Box(rigid.compose(CENTRE), (30, 30, 1))


def speckle(seed, shape=(SIDE, SIDE)):
    white = np.random.default_rng(seed).normal(size=(2, *shape))
    fine, broad = (
        ndimage.gaussian_filter(each, sigma, mode="wrap") for each, sigma in zip(white, (1.2, 5), strict=True)
    )
    return fine / fine.std() + broad / broad.std()


TISSUE = speckle(0)


def frame_maker():
    """Makes the tissue moved right and down by so many mm, each time with new noise."""
    rng = np.random.default_rng(1)

    def make(right_mm=0.0, down_mm=0.0, tissue=TISSUE):
        moved = ndimage.shift(tissue, (down_mm / PIXEL_MM, right_mm / PIXEL_MM), mode="grid-wrap")
        pixels = np.clip(120 + 25 * moved + rng.normal(0, 6, moved.shape), 1, 255)
        return Image.from_array(pixels.astype(np.uint8), PIXEL_MM, ORIGIN)

    return make


def assert_found(result, *shift_mm):
    assert result.verdict == "accept", result.reasons
    np.testing.assert_allclose(result.shift_lps_mm[: len(shift_mm)], shift_mm, atol=0.1)


def grain(seed, sigma):
    smooth = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(SIDE, SIDE)), sigma, mode="wrap")
    return smooth / smooth.std()
