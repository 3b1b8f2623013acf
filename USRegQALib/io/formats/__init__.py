"""Which reader a file needs. Each format's library loads only when a file needs it.

A reader says what its file states, as a `StoredImage`. Whether that spacing is believed is for `io.spacing` to decide.
"""

from importlib import import_module
from pathlib import Path

import numpy as np

from USRegQALib.io.formats.header import VolumeHeader
from USRegQALib.io.reading import reading
from USRegQALib.io.stored import StoredImage

VOLUMES = {"NRRD": (".nrrd", ".nhdr"), "MetaImage": (".mha", ".mhd"), "NIfTI": (".nii", ".nii.gz")}
"""Formats of a header and one array. Each has a module here, of its name in lower case, with a `parse_header`."""
_PICTURES = {"PNG": (".png",), "JPEG": (".jpg", ".jpeg"), "BMP": (".bmp",), "TIFF": (".tif", ".tiff")}


def format_of(path: Path) -> str:
    """By the name's ending. DICOM files go by any name."""
    formats = {} if path.is_dir() else VOLUMES | _PICTURES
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

        return read_volume(read_volume_header(path))
    if kind in _PICTURES:
        from USRegQALib.io.formats.picture import read_picture

        return read_picture(path, kind, as_mask)
    from USRegQALib.io.dicom.volume import read_dicom

    return read_dicom(path, slice_spacing_given)
