"""Recognising one scan in any format, at any gain and under any header."""

from dataclasses import dataclass

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging.image import Image

_PAIRS = 2048
_PLACES = np.random.RandomState(0).uniform(0.15, 0.85, (3, _PAIRS))
"""Stored fingerprints rest on these, and NumPy keeps only this generator's stream for good."""
_MOST_COMPARED = 1_000_000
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
        voxels = _in_lps_order(image)
        shape = np.array(voxels.shape, int)[:, None]
        first = (_PLACES[: voxels.ndim] * (shape - 1)).astype(int)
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


def same_voxels_throughout(first: Image, second: Image) -> bool:
    """For two images whose fingerprints match: whether they agree all over, with no mark that only one of them has."""
    one, other = (_in_lps_order(image) for image in (first, second))
    sparse = (slice(None, None, int((one.size / _MOST_COMPARED) ** (1 / max(one.ndim - 1, 1))) + 1),) * (one.ndim - 1)
    steps = [np.diff(voxels[sparse].astype(np.float32)) for voxels in (one, other)]
    return not (steps[0] * steps[1] < 0).any()


def _in_lps_order(image: Image) -> Array:
    """Formats store the axes in different orders and directions, so they are taken in those nearest to LPS."""
    axes = image.voxel_axes_mm[:, ::-1]
    nearest = abs(axes).argmax(axis=0)
    voxels = np.flip(image.voxels, tuple(np.flatnonzero(axes[nearest, range(3)] < 0)))
    return voxels.transpose(np.argsort(-nearest, kind="stable")).squeeze()
