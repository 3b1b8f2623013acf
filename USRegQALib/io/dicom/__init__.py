"""One DICOM file: its header, and its frames in grey. Shared by still images and cines."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.misc import is_dicom
from pydicom.pixels import apply_color_lut, get_decoder, iter_pixels

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.image import to_grey
from USRegQALib.io.reading import PathLike, reading
from USRegQALib.io.stored import check_size


def read_header(path: PathLike) -> Dataset:
    """Everything but the pixels."""
    with reading(path, "DICOM"):
        if not is_dicom(Path(path)):
            raise InputError(f"{path} is not DICOM, and is not named as NRRD, MHA, NIfTI or a picture.")
        return pydicom.dcmread(path, stop_before_pixels=True)


def frame_count(header: Dataset) -> int:
    return int(header.get("NumberOfFrames") or 1)


def patient_id(header: Dataset) -> str:
    return str(header.get("PatientID") or "").strip().casefold()


def grey_frames(path: PathLike, header: Dataset, indices: Iterable[int] | None = None) -> Iterator[Array]:
    """Decode one `[j, i]` frame at a time, with brighter meaning a stronger echo."""
    with reading(path, "DICOM"):
        check_size(path, (header.Columns, header.Rows))
        syntax = header.file_meta.TransferSyntaxUID
        if not _decodable(syntax):
            raise InputError(
                f"{path} is compressed as {syntax.name}, which no installed package decodes: export it uncompressed."
            )
        source = pydicom.dcmread(path) if syntax.is_deflated else path
        colours = header.PhotometricInterpretation
        palette = None
        if colours == "PALETTE COLOR":
            entries = np.arange(256, dtype=np.uint8) if header.BitsAllocated == 8 else np.arange(65536, dtype=np.uint16)
            palette = to_grey(apply_color_lut(entries, header))
        slope, intercept = float(header.get("RescaleSlope") or 1), float(header.get("RescaleIntercept") or 0)
        # pydicom hands over YBR as RGB, and planar colour as interleaved.
        for frame in iter_pixels(source, indices=indices):
            grey = to_grey(frame) if frame.ndim == 3 else frame if palette is None else palette[frame]
            if colours == "MONOCHROME1":
                grey = (-1 if header.PixelRepresentation else 2**header.BitsStored - 1) - grey
            if (slope, intercept) != (1, 0):
                grey = grey.astype(np.float32) * slope + intercept
            yield grey.astype(grey.dtype.newbyteorder("="), copy=False)


def _decodable(syntax: pydicom.uid.UID) -> bool:
    try:
        return get_decoder(syntax).is_available
    except NotImplementedError:
        return False
