"""Rigid phantoms for the constancy check, scanned with new speckle by a scanner that may be out of calibration."""

import itertools
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from USRegQALib.arrays import Array
from USRegQALib.imaging import rigid
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.smooth import smooth
from USRegQALib.imaging.volume import Volume
from USRegQALib.phantom.pairs import grid_around
from USRegQALib.phantom.probe import noise

KINDS = ("wires", "spheres", "anatomical")
CENTRE_LPS = {2: np.array([31.0, -47.0, 0.0]), 3: np.array([31.0, -47.0, 22.0])}
_SPACING_MM, _WIDTH_MM = {2: 0.4, 3: 0.9}, {2: 110.0, 3: 84.0}
_FINE_MM = {2: 0.25, 3: 0.6}


def phantom_scan(
    kind: str,
    number: int,
    day: int,
    dimensions: int = 3,
    shift_mm: ArrayLike = (0, 0, 0),
    rotation_deg: ArrayLike = (0, 0, 0),
    scale_percent: ArrayLike = (0, 0, 0),
) -> Image:
    """Phantom `number` of a kind, stretched along LPS and turned about `CENTRE_LPS`, then shifted.

    Each `day` has its own speckle, gain and shading. The beam runs along y, and in 3D the wires along z.
    """
    rng, spacing = np.random.default_rng([31, KINDS.index(kind), number, day]), _SPACING_MM[dimensions]
    grid, size = grid_around(np.zeros(3), _WIDTH_MM[dimensions], spacing, dimensions)
    seen_as = rigid.compose(shift_mm, rotation_deg) @ np.diag([*(1 + np.asarray(scale_percent) / 100), 1])
    power = _echoes(kind, number, dimensions).on_grid(np.linalg.inv(seen_as) @ grid.index_to_lps, size)[0]
    blur, shape = np.array([0.7, 0.35, 0.8]) / spacing, tuple(size[::-1])
    speckle = (noise(rng, shape, blur) ** 2 + noise(rng, shape, blur) ** 2) / 2
    z, y, x = np.ogrid[tuple(slice(-1, 1, n * 1j) if n > 1 else slice(1) for n in shape)]
    shading_db = rng.normal(0, 1.5) + rng.normal(0, 2) * y + rng.normal(0, 1) * x
    level_db = 10 * np.log10(smooth(np.nan_to_num(power, nan=1.0), blur) * speckle + 1e-3) + shading_db
    in_sector = np.hypot(x, z) < 0.75 + 0.45 * (y + 1)
    voxels = np.clip(100 + 4.6 * level_db, 2, 255) * in_sector
    return Image(voxels.astype(np.uint8), grid.moved(rigid.compose(CENTRE_LPS[dimensions])))


@lru_cache(maxsize=1)
def _echoes(kind: str, number: int, dimensions: int) -> Volume:
    """The echo's power against the gel's."""
    rng = np.random.default_rng([30, KINDS.index(kind), number])
    grid, size = grid_around(np.zeros(3), _WIDTH_MM[dimensions] + 4, _FINE_MM[dimensions], dimensions)
    z, y, x = (
        (index - (n - 1) / 2).astype(np.float32) * np.float32(_FINE_MM[dimensions])
        for index, n in zip(np.ogrid[tuple(map(slice, size[::-1]))], size[::-1], strict=True)
    )
    power, half_mm = np.ones(size[::-1], np.float32), _WIDTH_MM[dimensions] / 2

    def ellipsoid(centre: Array, radii: Array) -> Array:
        z0 = centre[2] * (dimensions == 3)
        return ((x - centre[0]) / radii[0]) ** 2 + ((y - centre[1]) / radii[1]) ** 2 + ((z - z0) / radii[2]) ** 2

    if kind == "wires":
        pitch_mm = rng.uniform(8, 13)
        places = pitch_mm * (np.arange(count := int(1.4 * half_mm / pitch_mm) + 1) - (count - 1) / 2)
        across, down = (sum(np.exp(-0.5 * ((axis - mm) / 0.5) ** 2) for mm in places) for axis in (x, y))
        power += 10 ** rng.uniform(2, 3) * across * down
    elif kind == "spheres":
        for corner in itertools.product((-1, 1) if dimensions == 3 else (-1, 0, 1), repeat=dimensions):
            centre = 0.55 * half_mm * np.resize(corner, 3) + rng.uniform(-2, 2, 3)
            power[ellipsoid(centre, np.full(3, rng.uniform(5, 9))) < 1] = 10 ** rng.choice([-1.5, -0.9, 0.9])
    else:
        # A gland in its capsule, with a urethra, a bladder and a rectal wall.
        radii = rng.uniform(16, 22, 3)
        gland = ellipsoid(np.zeros(3), radii)
        power[gland < 1] = 10 ** rng.uniform(-0.9, -0.5)
        power[(gland >= 1) & (gland < 1.12)] = 10 ** rng.uniform(0.3, 0.7)
        power[ellipsoid(np.array([0, -3, 0]), np.array([3, 3, 18])) < 1] = 0.02
        power[ellipsoid(np.array([-6, -radii[1] - 13, 8]), np.array([20, 11, 18])) < 1] = 0.02
        power[ellipsoid(np.array([3, radii[1] + 7, 0]), np.array([14, 3, 24])) < 1] = 6
    return Volume.of(power, Grid(grid.index_to_lps))
