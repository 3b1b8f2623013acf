"""Recognising one scan in any format, at any gain and under any header."""

from dataclasses import dataclass

import numpy as np

from USRegQALib.imaging.image import Image

_PAIRS = 2048
_LEAST_DECIDED = 32
_MOST_OPPOSED = 0.002
"""Room for a few burnt-in marks. A copy resampled by a tenth of a voxel is already past it."""


@dataclass(frozen=True)
class Fingerprint:
    """Which voxel is the brighter in each of some fixed pairs of neighbours. No picture can be made from it."""

    size: tuple[int, ...]
    rising: int
    falling: int
    """One bit a pair. A pair of equal voxels is in neither."""

    @classmethod
    def of(cls, image: Image) -> "Fingerprint":
        # Formats store the axes in different orders and directions, so they are taken in those nearest to LPS.
        axes = image.voxel_axes_mm[:, ::-1]
        nearest = abs(axes).argmax(axis=0)
        voxels = np.flip(image.voxels, tuple(np.flatnonzero(axes[nearest, range(3)] < 0)))
        voxels = voxels.transpose(np.argsort(-nearest, kind="stable")).squeeze()
        shape = np.array(voxels.shape, int)[:, None]
        # Stored fingerprints rest on these places, and NumPy keeps only this generator's stream for good.
        shares = np.random.RandomState(0).uniform(0.15, 0.85, (voxels.ndim, _PAIRS))
        first = (shares * (shape - 1)).astype(int)
        second = first + (np.arange(_PAIRS) % max(voxels.ndim, 1) == np.arange(voxels.ndim)[:, None])
        here, there = voxels[tuple(first)], voxels[tuple(second)]
        rising, falling = (int.from_bytes(np.packbits(bits).tobytes()) for bits in (there > here, there < here))
        return cls(voxels.shape, rising, falling)

    def matches(self, other: "Fingerprint") -> bool:
        """Whether the two are one scan. Rounding and clipping can make a pair equal, but never reverse it."""
        alike = (self.rising & other.rising | self.falling & other.falling).bit_count()
        opposed = (self.rising & other.falling | self.falling & other.rising).bit_count()
        fewest = min((each.rising | each.falling).bit_count() for each in (self, other))
        enough = alike >= max(_LEAST_DECIDED, 0.9 * fewest)
        return self.size == other.size and enough and opposed <= _MOST_OPPOSED * alike

    def __str__(self) -> str:
        """The stored form."""
        return f"{'x'.join(map(str, self.size))}:{self.rising:x}:{self.falling:x}"

    @classmethod
    def parse(cls, text: str) -> "Fingerprint":
        size, rising, falling = text.split(":")
        return cls(tuple(map(int, size.split("x"))), int(rising, 16), int(falling, 16))
