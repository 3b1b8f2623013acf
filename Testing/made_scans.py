"""Small volumes of random texture, quick enough to register many times over."""

import numpy as np
from made_files import itk_file
from scipy import ndimage

SPACING_MM = 1.5


def scan(shift_mm=(0, 0, 0), noise_seed=0):
    """The same tissue, moved left, posterior and superior, under noise of its own."""
    tissue = ndimage.gaussian_filter(np.random.default_rng(5).normal(size=(48, 48, 48)), 1.2)
    moved = ndimage.shift(tissue / tissue.std(), np.divide(shift_mm[::-1], SPACING_MM))[6:42, 6:42, 6:42]
    noise = np.random.default_rng(noise_seed).normal(0, 5, moved.shape)
    return np.clip(128 + 35 * moved + noise, 1, 255).astype(np.uint8)


def write_scans(folder):
    """plan, day1 (3 mm left), day2 (3 mm right), and two targets about one centre: gland and wide."""
    volumes = {"plan": scan(), "day1": scan((3, 0, 0), 1), "day2": scan((-3, 0, 0), 2)}
    volumes |= {name: np.pad(np.ones((36 - 2 * rim,) * 3, np.uint8), rim) for name, rim in (("gland", 10), ("wide", 8))}
    for name, voxels in volumes.items():
        write_scan(folder / f"{name}.nrrd", voxels)


def write_scan(path, voxels):
    return itk_file(path, voxels, spacing=(SPACING_MM,) * 3)
