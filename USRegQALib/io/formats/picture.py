"""PNG, JPEG, BMP, GIF and TIFF through Pillow. Their dots per inch describe a screen or a print, never the patient."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.image import to_grey
from USRegQALib.io.reading import quiet_libraries, reading
from USRegQALib.io.stored import (
    MAX_FRAMES,
    MAX_SLICE_PIXELS,
    StoredImage,
    check_size,
    needs_slice_spacing,
    not_a_volume,
)
from USRegQALib.io.units import seconds_per_index

_MOST_GREY_LABELS = 16
"""A palette of more greys than this holds shades."""
_SUBFILE_TYPE, _PHOTOMETRIC, _DESCRIPTION = 254, 262, 270
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


@dataclass(frozen=True, eq=False)
class Pages:
    """What a file's pictures are."""

    numbers: Array
    """`[time, slice]`. Where the file does not say which they are, they are listed as times."""
    size: tuple[int, int]
    declared: bool
    stamps_s: Array | None = None

    def stored(self, voxels: Array) -> StoredImage:
        return StoredImage(voxels, Grid.of(1), False, "is a picture with no spacing")


def read_picture(path: Path, kind: str, slice_spacing_given: bool = False, as_mask: bool = False) -> StoredImage:
    """With `as_mask`, black and transparent pixels are 0, and the others their palette index or grey level."""
    with opened(path, kind) as picture:
        pages = pages_of(path, picture)
        if pages.declared and len(pages.numbers) > 1 and not as_mask:
            raise not_a_volume(path, len(pages.numbers))
        if pages.numbers.size > 1 and not slice_spacing_given:
            raise needs_slice_spacing(path, pages.numbers.size, or_time=not pages.declared)
        check_size(path, (*pages.size, pages.numbers.size))
        return pages.stored(read_pages(path, picture, pages.numbers.ravel().tolist(), as_mask))


@contextmanager
def opened(path: Path, kind: str) -> Iterator[PIL.Image.Image]:
    with reading(path, kind), path.open("rb") as file:
        is_tiff = file.read(4) in _TIFF_SIGNATURES
        try:
            picture = PIL.Image.open(file, formats=["PNG", "JPEG", "BMP", "GIF", "TIFF"])
        except PIL.Image.DecompressionBombError as error:
            raise InputError(f"{path} has too many pixels; the limit for one slice is {MAX_SLICE_PIXELS:,}.") from error
        except PIL.UnidentifiedImageError as error:
            if not is_tiff:
                raise
            problem = "is cut short, or a kind of TIFF that is not read: save it as 8-bit or 16-bit grey, or as RGB"
            raise InputError(f"{path} {problem}.") from error
        with picture:
            yield picture


def pages_of(path: Path, picture: PIL.Image.Image) -> Pages:
    check_size(path, size := picture.size)
    # A JPEG's further pictures are previews.
    count = 1 if picture.format == "MPO" else getattr(picture, "n_frames", 1)
    if count > MAX_FRAMES:
        raise InputError(f"{path} has {count:,} frames; the limit is {MAX_FRAMES:,}.")
    if picture.format != "TIFF":
        shown_ms = [_page(picture, number).info.get("duration", 0) for number in range(count - 1)]
        stamps_s = np.cumsum([0, *shown_ms]) / 1000 if all(shown_ms) else None
        return Pages(np.arange(count)[:, None], size, True, stamps_s)
    text = str(_tag(_page(picture, 0), _DESCRIPTION, ""))
    numbers = np.array([n for n in range(count) if count == 1 or not _tag(_page(picture, n), _SUBFILE_TYPE, 0) & 1])
    return _hyperstack(path, numbers, size, text)


def read_pages(path: Path, picture: PIL.Image.Image, numbers: Sequence[int], as_mask: bool = False) -> Array:
    """Grey `[k, j, i]`."""
    planes = []
    for number in numbers:
        check_size(path, _page(picture, number).size)
        with quiet_libraries():
            picture.load()
        if picture.mode == "P" or len(picture.getbands()) > 1:
            pixels = _labels(picture) if as_mask else to_grey(np.asarray(picture.convert("RGBA")))
        elif as_mask and picture.mode in ("1", "L") and _tag(picture, _PHOTOMETRIC, 1) == 0:
            pixels = ~np.asarray(picture)  # ImageJ shows its masks black on white, and Pillow hands over what is shown.
        else:
            pixels = np.asarray(picture)
        planes.append(pixels.astype(np.uint8 if pixels.dtype == bool else pixels.dtype.newbyteorder("="), copy=False))
    if len({plane.shape for plane in planes}) > 1:
        raise InputError(f"The pages of {path} differ in size, so they are not one volume: save each as a file.")
    return np.stack(planes)


def _page(picture: PIL.Image.Image, number: int) -> PIL.Image.Image:
    picture.seek(number)
    return picture


def _tag(picture: PIL.Image.Image, tag: int, default: Any) -> Any:
    return getattr(picture, "tag_v2", {}).get(tag, default)


def _hyperstack(path: Path, numbers: Array, size: tuple[int, int], text: str) -> Pages:
    """ImageJ and OME say in the first page's description how many channels, slices and times the pages are."""
    entries = dict(re.findall(r'(\w+)="?([^"\s]*)', text)) if text.startswith("ImageJ") or "<OME" in text else {}
    slices, frames = (int(entries.get(a, entries.get(b, 1))) for a, b in (("slices", "SizeZ"), ("frames", "SizeT")))
    if int(entries.get("images", 0)) > len(numbers) or (entries and slices * frames not in (1, len(numbers))):
        problem = "holds several channels or views, or fewer pages than it lists"
        raise InputError(f"{path} {problem}: split it in ImageJ, and save one as a TIFF under 4 GB.")
    if int(entries.get("channels", 1)) > 1 or (int(entries.get("SizeC", 1)) > 1 and slices * frames < len(numbers)):
        raise InputError(f"{path} holds several channels or views: split them in ImageJ, and save one.")
    # ImageJ calls the pages of every plain stack slices, so only a distance between them makes them that.
    if frames == 1 and not (slices > 1 and {"spacing", "PhysicalSizeZ"} & entries.keys()):
        slices, frames, declared = 1, len(numbers), False
    else:
        declared = True
    order = entries.get("DimensionOrder", "ZT")
    table = (
        numbers.reshape(slices, frames).T if order.index("T") < order.index("Z") else numbers.reshape(frames, slices)
    )
    unit_s = seconds_per_index("time", entries.get("tunit", entries.get("TimeIncrementUnit", "s")), True)
    step_s = float(entries.get("finterval", entries.get("TimeIncrement", 0))) * (unit_s or 0)
    return Pages(table, size, declared, np.arange(frames) * step_s if step_s else None)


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
