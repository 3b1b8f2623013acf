"""4D NIfTI. SimpleITK reads the header, so that a frame lies where a 3D file with that header would."""

from pathlib import Path

import numpy as np

from USRegQALib.errors import InputError
from USRegQALib.io.header_geometry import grid_matrix
from USRegQALib.io.itk_checks import nifti_states_spacing, open_nifti
from USRegQALib.io.reading import reading
from USRegQALib.io.sequence.frames import check_count
from USRegQALib.io.sequence.header import not_a_sequence
from USRegQALib.io.sequence.stack import Stack

_TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}
_COLOUR_CHANNELS = {128: 3, 2304: 4}
_TIME_UNIT_BITS, _TIME_UNITS = 0b111000, (8, 16, 24)
_HEADER_BYTES = 348


def read_nifti(path: Path) -> Stack:
    from USRegQALib.io.itk_image import header_reader

    with reading(path, "NIfTI"):
        reader = header_reader(path, "NIfTI")
        if reader.GetDimension() != 4:
            raise not_a_sequence(path)
        with open_nifti(path) as file:
            order = "<" if int.from_bytes(file.read(4), "little") == _HEADER_BYTES else ">"
        code, offset, units, slope, intercept = (
            float(reader.GetMetaData(key)) for key in ("datatype", "vox_offset", "xyzt_units", "scl_slope", "scl_inter")
        )
        channels = _COLOUR_CHANNELS.get(int(code), 1)
        if (code not in _TYPES and channels == 1) or reader.GetNumberOfComponents() != channels:
            raise InputError(f"{path.name} holds neither grey values nor colours.")
        *size, count = reader.GetSize()
        steps = (np.reshape(reader.GetDirection(), (4, 4)) * reader.GetSpacing())[:3, :3].T
        spaced = nifti_states_spacing(path, size)
        stamps_s = reader.GetOrigin()[3] + reader.GetSpacing()[3] * np.arange(check_count(count, path.name))
        return Stack(
            data_path=path,
            offset=0,
            encoding="gzip" if path.suffix.lower() == ".gz" else "raw",
            dtype=np.dtype(order + _TYPES.get(int(code), "u1")),
            count=count,
            size=tuple(size),
            index_to_lps=grid_matrix(steps, np.array(reader.GetOrigin()[:3])) if spaced else None,
            patient_axes=any(reader.GetMetaData(key) != "0" for key in ("qform_code", "sform_code")),
            channels=channels,
            stamps_s=stamps_s if int(units) & _TIME_UNIT_BITS in _TIME_UNITS else None,
            decoded_offset=max(int(offset), _HEADER_BYTES),
            rescale=None if not slope or (slope, intercept) == (1, 0) else (slope, intercept),
        )
