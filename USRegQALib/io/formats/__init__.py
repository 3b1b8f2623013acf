"""Which reader a file needs. Each format's library loads only when a file needs it.

A reader says what its file states, as a `StoredImage`. Whether that spacing is believed is for `io.spacing` to decide.
"""

from importlib import import_module
from pathlib import Path

import numpy as np

from USRegQALib.errors import InputError
from USRegQALib.io.formats.header import VolumeHeader
from USRegQALib.io.reading import reading
from USRegQALib.io.stored import StoredImage

VOLUMES = {"NRRD": (".nrrd", ".nhdr"), "MetaImage": (".mha", ".mhd"), "NIfTI": (".nii", ".nii.gz")}
"""Formats of a header and one array. Each has a module here, of its name in lower case, with a `parse_header`."""
PICTURES = {"PNG": (".png",), "JPEG": (".jpg", ".jpeg"), "BMP": (".bmp",), "GIF": (".gif",), "TIFF": (".tif", ".tiff")}
_VIDEOS = {"video": (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".mpg", ".mpeg")}


def format_of(path: Path) -> str:
    """By the name's ending. DICOM files go by any name."""
    formats = {} if path.is_dir() else VOLUMES | PICTURES | _VIDEOS
    return next((kind for kind, endings in formats.items() if path.name.lower().endswith(endings)), "DICOM")


def read_volume_header(path: Path) -> VolumeHeader:
    """For a file in one of `VOLUMES`, be it an image, a segmentation or a sequence."""
    kind = format_of(path)
    parser = import_module(f"{__name__}.{kind.lower()}")
    with reading(path, kind), np.errstate(all="ignore"):
        return parser.parse_header(path)


def read_stored(path: Path, slice_spacing_given: bool = False, as_mask: bool = False) -> StoredImage:
    """A single image in any format."""
    kind = format_of(path)
    if kind in VOLUMES:
        from USRegQALib.io.formats.voxels import read_volume

        return read_volume(read_volume_header(path), slice_spacing_given)
    if kind in PICTURES:
        from USRegQALib.io.formats.picture import read_picture

        return read_picture(path, kind, slice_spacing_given, as_mask)
    if kind == "video":
        instead = "save the mask as PNG or TIFF" if as_mask else "use `usregqa track`, or save one frame as PNG"
        raise InputError(f"{path} is a video, not a single image: {instead}.")
    from USRegQALib.io.dicom.volume import read_dicom

    return read_dicom(path, slice_spacing_given)
