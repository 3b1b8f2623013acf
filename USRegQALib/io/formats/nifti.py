"""NIfTI headers through SimpleITK, which chooses between the qform and the sform as Slicer does."""

import gzip
import struct
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from USRegQALib.errors import InputError
from USRegQALib.io.formats.header import VolumeHeader, grid_matrix
from USRegQALib.io.reading import name_for_itk, quiet_libraries

_TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}
_RGB_TYPES = (128, 2304)
_TIME_UNIT_BITS, _TIME_UNITS = 0b111000, (8, 16, 24)
_HEADER_BYTES, _PIXDIM_OFFSET, _QOFFSET_Y_OFFSET = 348, 80, 272
_NIFTI_2_SIGNATURE = b"n+2\0"


def parse_header(path: Path) -> VolumeHeader:
    # ITK keeps the byte order to itself, reports a spacing of 0 as 1, and rounds the numbers that follow.
    packed = path.suffix.lower() == ".gz"
    with (gzip.open if packed else open)(path, "rb") as file:
        start = file.read(_HEADER_BYTES)
    if start[4:8] == _NIFTI_2_SIGNATURE:
        raise InputError(f"{path} is NIfTI-2, which USRegQA does not read: save it as NIfTI-1 or NRRD.")
    reader = sitk.ImageFileReader()
    reader.SetImageIO("NiftiImageIO")
    reader.SetFileName(name_for_itk(path))
    try:
        with quiet_libraries():
            reader.ReadImageInformation()
    except RuntimeError as error:
        if "orthonormal" not in str(error):
            raise
        raise InputError(f"{path} has a sheared grid, which cannot be read from NIfTI: save it as NRRD.") from error
    fields = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
    order = "<" if int.from_bytes(start[:4], "little") == _HEADER_BYTES else ">"
    *pixdim, skip, slope, intercept = np.nan_to_num(struct.unpack_from(f"{order}10f", start, _PIXDIM_OFFSET)).tolist()
    sizes, code, count = reader.GetSize(), int(fields["datatype"]), reader.GetDimension()
    if code not in (*_TYPES, *_RGB_TYPES):
        raise InputError(f"{path} holds neither grey values nor colours.")
    axes, colours = dict(zip("ijkt"[:count], sizes, strict=True)), {"c": reader.GetNumberOfComponents()}
    steps = np.reshape(reader.GetDirection(), (count, count)) * reader.GetSpacing()
    timed = count == 4 and int(fields["xyzt_units"]) & _TIME_UNIT_BITS in _TIME_UNITS
    oriented = (fields["qform_code"], fields["sform_code"]) != ("0", "0")
    # dcm2niix stores the rows bottom first. With no orientation, the only trace is that it moved the origin as well.
    (origin_y,) = struct.unpack_from(f"{order}f", start, _QOFFSET_Y_OFFSET)
    rows_up = (
        not oriented and origin_y != 0 and np.isclose(abs(origin_y), np.multiply(sizes[1] - 1, (1, pixdim[1]))).any()
    )
    return VolumeHeader(
        path,
        path,
        0,
        "gzip" if packed else "raw",
        np.dtype(order + _TYPES.get(code, "u1")),
        colours | axes if code in _RGB_TYPES else axes | colours,
        grid_matrix(steps.T[:3], np.array(reader.GetOrigin())),
        has_spacing=all(step or size == 1 for step, size in zip(pixdim, sizes[:3], strict=False)),
        patient_axes=count > 2 and oriented,
        oriented=oriented,
        rows_up=True if rows_up else None,
        channels_may_be_frames="t" not in axes and colours["c"] > 4,
        skip=max(int(skip), _HEADER_BYTES),
        rescale=None if not slope or (slope, intercept) == (1, 0) else (slope, intercept),
        stamps_s=reader.GetOrigin()[3] + reader.GetSpacing()[3] * np.arange(sizes[3]) if timed else None,
        fields=fields,
    )
