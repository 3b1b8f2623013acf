"""The fixed image and its target, prepared once for any number of moving images."""

from enum import IntEnum
from functools import cached_property

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.region import Region
from USRegQALib.imaging.scan import Scan
from USRegQALib.imaging.volume import Volume
from USRegQALib.registration.descriptor import described, lattice_values
from USRegQALib.registration.samples import Samples, draw_points, read_samples

VOXELS_3D = 20_000
SHARE_2D = 0.35
"""Shams's sample sizes: a number of voxels in 3D, and a share of the region's pixels in 2D."""
_MOST_PIXELS = 100_000
"""More only repeat what these say: a large picture's pixels are far finer than its resolution."""

_DESCRIPTOR_POINTS = 16_000
_BROAD_MM, _BROAD_POINTS = 4.0, 5000
CONTEXT = 4
"""Lattice points of surroundings that the region's descriptors are given."""


class Stream(IntEnum):
    """Each use of random numbers has a stream of its own."""

    INTENSITY_POINTS = 0
    DESCRIPTOR_POINTS = 1
    VOXEL_BOOTSTRAP = 2
    BLOCK_BOOTSTRAP = 3
    SLICE_BOOTSTRAP = 4
    CHANCE_SHIFTS = 5
    DISPERSION_BLOCKS = 6


_SEEDED = (Stream.VOXEL_BOOTSTRAP, Stream.SLICE_BOOTSTRAP, Stream.DISPERSION_BLOCKS)
"""The user's seed draws only the replicates behind the dispersion, so no transform or verdict depends on it."""


class Reference:
    """Each part is made when it is first needed, and the order of use changes nothing."""

    def __init__(self, scan: Scan, region: Region, motion: str = "rigid", seed: int = 0) -> None:
        self.scan, self.region, self.motion, self.seed = scan, region, motion, seed
        self._most_points = _DESCRIPTOR_POINTS
        self._spacing_mm = scan.image.spacing_mm[scan.image.size > 1]

    def rng(self, stream: Stream, *replicate: int) -> np.random.Generator:
        return np.random.default_rng([self.seed * (stream in _SEEDED), stream, *replicate])

    def within(self, region: Region) -> "Reference":
        """The reference for a part of its region, on the same lattice and with the same descriptors."""
        inner = Reference(self.scan, region, self.motion, self.seed)
        inner.intensities, inner.descriptors = self.intensities, self.descriptors
        inner._most_points = _DESCRIPTOR_POINTS // 2
        return inner

    @cached_property
    def voxel_mm(self) -> float:
        """The fixed image's smallest spacing: Shams's tau."""
        return float(self._spacing_mm.min())

    @cached_property
    def samples(self) -> Samples:
        """Intensities, for Shams's registration."""
        return self._intensity_samples(self._points, self.voxel_mm)

    @cached_property
    def broad_samples(self) -> Samples:
        """Some of the same, with gradients that span the speckle."""
        return self._intensity_samples(self._points[:, :: -(-self._points.shape[1] // _BROAD_POINTS)], _BROAD_MM)

    @cached_property
    def intensities(self) -> Volume:
        """On the lattice around the region, in its frame."""
        index_to_frame, size = self.region.lattice(CONTEXT)
        return Volume.of(
            lattice_values(self.scan, self.region.frame_to_lps @ index_to_frame, size), Grid(index_to_frame)
        )

    @cached_property
    def descriptors(self) -> Volume:
        return described(self.intensities, self.region.dimensions, self.region.contour(CONTEXT))

    @cached_property
    def template(self) -> Array:
        """[channel, k, j, i]: the descriptors on the region's own lattice, zero outside the region."""
        inner = [slice(CONTEXT, -CONTEXT) if axis < self.region.dimensions else slice(None) for axis in (2, 1, 0)]
        return self.descriptors.voxels[:, *inner] * self.region.mask

    @cached_property
    def descriptor_samples(self) -> Samples:
        """Always with a free rotation: even a plain shift is best measured with the rotation found."""
        region = self.region
        points = draw_points(
            region,
            int(np.clip(np.count_nonzero(region.mask), 2000, self._most_points)),
            self.rng(Stream.DESCRIPTOR_POINTS),
        )
        return _enough(read_samples(self.descriptors, np.eye(4), points, region, "rigid", region.spacing_mm / 2))

    @cached_property
    def _points(self) -> Array:
        region, count = self.region, VOXELS_3D
        if region.dimensions == 2:
            pixels = np.count_nonzero(region.mask) * region.spacing_mm**2 / self._spacing_mm.prod()
            count = int(np.clip(SHARE_2D * pixels, 500, _MOST_PIXELS))
        return draw_points(region, count, self.rng(Stream.INTENSITY_POINTS))

    def _intensity_samples(self, points: Array, step_mm: float) -> Samples:
        return _enough(
            read_samples(self.scan.volume, self.region.frame_to_lps, points, self.region, self.motion, step_mm)
        )


def _enough(samples: Samples) -> Samples:
    if len(samples.weights) < 100:
        raise InputError("The fixed image shows too little of the target: it is too thin, or at the edge of the scan.")
    if not samples.hessian.any():
        raise InputError("The fixed image is blank within the target: it has the same value everywhere.")
    return samples
