"""PNG, JPEG, BMP and TIFF through Pillow. Their dots per inch describe a screen or a print, never the patient."""

from pathlib import Path

import numpy as np
import PIL.Image

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.image import to_grey
from USRegQALib.io.reading import reading
from USRegQALib.io.stored import MAX_SLICE_PIXELS, StoredImage, check_size, not_a_volume

_MOST_GREY_LABELS = 16
"""A palette of more greys than this holds shades."""


def read_picture(path: Path, kind: str, as_mask: bool = False) -> StoredImage:
    """With `as_mask`, black and transparent pixels are 0, and the others their palette index or grey level."""
    with reading(path, kind):
        try:
            picture = PIL.Image.open(path, formats=["PNG", "JPEG", "BMP", "TIFF"])
        except PIL.Image.DecompressionBombError as error:
            raise InputError(f"{path} has too many pixels; the limit for one slice is {MAX_SLICE_PIXELS:,}.") from error
        with picture:
            check_size(path, picture.size)
            if (frames := getattr(picture, "n_frames", 1)) > 1:
                raise not_a_volume(path, frames)
            if picture.mode != "P" and len(picture.getbands()) == 1:
                pixels = np.asarray(picture)
            else:
                pixels = _labels(picture) if as_mask else to_grey(np.asarray(picture.convert("RGBA")))
    native = np.uint8 if pixels.dtype == bool else pixels.dtype.newbyteorder("=")
    return StoredImage(pixels[None].astype(native), Grid.of(1), False, "is a picture with no spacing")


def _labels(picture: PIL.Image.Image) -> Array:
    """Each colour is a label. A soft edge may lie in the colour, in the opacity, or in a palette's shades."""
    rgba = np.asarray(picture.convert("RGBA"))
    marked = rgba[..., :3].any(axis=-1) & (rgba[..., 3] > 0)
    opacity = rgba[..., 3] / rgba[..., 3][marked].max(initial=1)
    grey = np.maximum(np.rint(to_grey(rgba) * opacity), 1).astype(np.uint8) * marked
    if picture.mode != "P" or (len(np.unique(grey)) > _MOST_GREY_LABELS and not np.ptp(rgba[..., :3], axis=-1).any()):
        return grey
    # A palette's first entry is not always its background.
    return np.maximum(np.asarray(picture), 1) * marked
