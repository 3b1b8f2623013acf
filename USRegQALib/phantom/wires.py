"""A quality-assurance phantom: rows of wires or beads at an even pitch, in a gel that shows only speckle."""

from dataclasses import replace

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging import rigid
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.resample import target_mask
from USRegQALib.imaging.target import Box
from USRegQALib.phantom.pairs import Case, grid_around
from USRegQALib.phantom.probe import noise


def wire_case(number: int, dimensions: int, spacing_mm: float) -> Case:
    """Two scans, each with its own speckle, the phantom moved by up to about a pitch. The target is a few wires."""
    rng, used = np.random.default_rng([18, number]), np.arange(3) < dimensions
    grid, size = grid_around(np.zeros(3), 100, spacing_mm, dimensions)
    pitch_mm, radius_mm, count = rng.uniform(7, 13), rng.uniform(0.7, 1.6), rng.integers(1, 13)
    rows_mm = rng.uniform(8, 16) * (np.arange(rows := rng.integers(1, 4)) - (rows - 1) / 2)
    # In 3D a wire that ends within the view can be placed along its length, and a bead is a very short one.
    half_length_mm, bright, grain = rng.choice([0.0, rng.uniform(4, 14)]), rng.uniform(80, 170), rng.uniform(0.1, 0.5)
    motion = rigid.compose(rng.uniform(-1, 1, 3) * (1.1 * pitch_mm, 4, 4) * used)

    def scan(shift_mm: Array) -> Image:
        z, y, x = (
            ((index - (n - 1) / 2) * spacing_mm - mm).astype(np.float32)
            for index, n, mm in zip(np.ogrid[tuple(map(slice, size[::-1]))], size[::-1], shift_mm[::-1], strict=True)
        )
        columns_mm = pitch_mm * (np.arange(count) - (count - 1) / 2)
        across = sum(rng.uniform(0.75, 1) * np.exp(-0.5 * ((x - mm) / (1.4 * radius_mm)) ** 2) for mm in columns_mm)
        down = sum(np.exp(-0.5 * ((y - mm) / radius_mm) ** 2) for mm in rows_mm)
        along = np.exp(-0.5 * (np.maximum(abs(z) - half_length_mm, 0) / (1.4 * radius_mm)) ** 2)
        gel = 55 * np.exp(np.float32(grain) * noise(rng, tuple(size[::-1]), 0.6 / spacing_mm))
        return Image(np.clip(gel + bright * across * down * along, 1, 255).astype(np.uint8), grid)

    box = Box(np.eye(4), np.array([rng.uniform(2, 4.5) * pitch_mm, np.ptp(rows_mm) + 16, 2 * half_length_mm + 16]))
    fixed = scan(np.zeros(3))
    target = replace(fixed, voxels=target_mask(box, grid, size).view(np.uint8))
    return Case(fixed, scan(motion[:3, 3]), target, motion, np.zeros(3))
