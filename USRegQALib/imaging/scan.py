"""An image made ready for registration: checked, its field of view found and its intensities normalised."""

import itertools
from dataclasses import dataclass

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging import field_of_view, rigid
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.smooth import smooth
from USRegQALib.imaging.volume import Volume, readable

_LANDMARKS = np.array(list(itertools.product(np.linspace(0, 1, 5), repeat=3)))
"""Enough points of a unit cube to bound its image in polar coordinates."""


@dataclass(frozen=True, eq=False)
class Scan:
    image: Image
    volume: Volume
    """Reads with mean 0 and standard deviation 1 over the field of view, and as NaN outside it."""
    black: float
    """What its darkest tissue reads as."""
    contour: Volume | None = None
    """The target's mask, for a planning scan that is itself searched in."""

    @classmethod
    def of(cls, image: Image, role: str, other: Image | None = None) -> "Scan":
        """`role` names the image in messages. Marks that stand still between it and `other` count as unseen."""
        if not isinstance(image, Image):
            raise InputError(f"The {role} must be an Image (see read_image), not {type(image).__name__}.")
        if image.dimensions < 2:
            raise InputError(f"The {role} is a single line of voxels, not a picture or a volume.")
        volume = Volume.of(image.voxels, image.geometry)
        stride = field_of_view.stride_of(image)
        nodes = field_of_view.coarse(volume.voxels[0], stride).astype(np.float32)
        nodes[np.isinf(nodes)] = np.nan
        seen = field_of_view.seen_nodes(image, nodes)
        standing = field_of_view.standing_nodes(image, other) if isinstance(other, Image) else None
        if standing is not None:
            seen = seen & ~standing
        volume = volume.seen_in(field_of_view.cells_of(seen), stride, 0.0)
        blank = f"The {role} is blank: it has the same value everywhere, or none."
        return cls.normalised(image, volume, nodes[seen], blank)

    @classmethod
    def normalised(cls, image: Image, volume: Volume, some_voxels: Array, if_blank: str) -> "Scan":
        """Normalised by a sample of the field of view's voxels. `if_blank` is the message if those are all alike."""
        values = some_voxels[np.isfinite(some_voxels)].astype(float)
        if not values.size or values.min() == values.max():
            raise InputError(if_blank)
        level, gain = float(values.mean()), float(1 / values.std())
        return cls(image, volume._replace(level=level, gain=gain), float(values.min() - level) * gain)

    def bounds(self, index_to_lps: Array, size: Array, stride: Array | int = 1) -> tuple[Array, Array]:
        """The first voxel (i, j, k) of a box that holds a grid with a few strides to spare, and the one past it."""
        indices = self.volume.indices(rigid.apply(index_to_lps, _LANDMARKS * (size - 1)))
        low = np.clip(np.nanmin(indices, axis=0) - 2 * stride, 0, self.image.size - 1).astype(int)
        return low, np.clip(np.nanmax(indices, axis=0) + 3 * stride, low + 1, self.image.size).astype(int)

    def smoothed_on(self, index_to_lps: Array, size: Array, sigma_mm: float) -> Array:
        """[k, j, i] values on a coarser grid, NaN where unseen. Smoothing first lets every voxel count."""
        volume, spacing_mm = self.volume, self.image.spacing_mm
        stride = np.maximum(1.7 * sigma_mm // spacing_mm, 1).astype(int)
        low, high = self.bounds(index_to_lps, size, stride)
        if ((high - low <= stride) & (self.image.size > 1)).any():
            return np.full(size[::-1], np.nan, np.float32)
        where = (sigma_mm / spacing_mm, stride, low, high)
        smoothed = smooth(volume.voxels[0], *where)
        if volume.voxels.dtype == np.float32 and not np.isfinite(smoothed).all():
            known = np.isfinite(volume.voxels[0])
            weight = smooth(known.view(np.uint8), *where)
            smoothed = smooth(np.where(known, volume.voxels[0], 0), *where) / np.where(weight > 0.5, weight, np.nan)
        thinned = volume._replace(
            voxels=readable(smoothed), first=volume.first + low * volume.step, step=volume.step * stride
        )
        return thinned.on_grid(index_to_lps, size)[0]
