"""MetaImage sequences: PLUS's .igs.mha, and any file with four axes."""

from pathlib import Path

import numpy as np

from USRegQALib.errors import InputError
from USRegQALib.io.header_geometry import grid_matrix, mm_per_unit
from USRegQALib.io.reading import reading
from USRegQALib.io.sequence.header import not_a_sequence, numbers
from USRegQALib.io.sequence.plus import is_plus
from USRegQALib.io.sequence.stack import Stack
from USRegQALib.io.text_header import read_text_header

_TYPES = {
    "MET_CHAR": "i1",
    "MET_UCHAR": "u1",
    "MET_SHORT": "i2",
    "MET_USHORT": "u2",
    "MET_INT": "i4",
    "MET_UINT": "u4",
    "MET_LONG_LONG": "i8",
    "MET_ULONG_LONG": "u8",
    "MET_FLOAT": "f4",
    "MET_DOUBLE": "f8",
}
_SYNONYMS = {
    "Position": "Offset",
    "Origin": "Offset",
    "Rotation": "TransformMatrix",
    "Orientation": "TransformMatrix",
    "ElementByteOrderMSB": "BinaryDataByteOrderMSB",
}


def read_metaimage(path: Path) -> Stack:
    header = read_text_header(path)
    fields = {_SYNONYMS.get(name, name): value for name, value in header.fields.items()}

    def flag(name: str, default: str = "False") -> bool:
        return fields.get(name, default).lower() in ("true", "1")

    with reading(path, "MetaImage"):
        sizes = [int(size) for size in fields["DimSize"].split()]
        if (axes := len(sizes)) not in (2, 3, 4):
            raise ValueError("NDims must be 2, 3 or 4")
        if axes < 4 and not is_plus(fields) and fields.get("Kinds", "").split()[-1:] != ["list"]:
            raise not_a_sequence(path)
        if fields["ElementType"] not in _TYPES or not flag("BinaryData", "True") or int(fields.get("HeaderSize", 0)):
            raise InputError(f"{path.name} stores its voxels in a way that USRegQA does not read.")
        spatial = max(2, axes - 1)
        matrix, unit_mm = None, mm_per_unit(fields)
        if "ElementSpacing" in fields:
            turn = numbers(fields["TransformMatrix"]).reshape(axes, axes) if "TransformMatrix" in fields else np.eye(4)
            steps = turn[:spatial, :spatial] * numbers(fields["ElementSpacing"])[:spatial].reshape(spatial, 1)
            matrix = grid_matrix(unit_mm * steps, unit_mm * numbers(fields.get("Offset", "0 0 0"))[:spatial])
        return Stack(
            data_path=header.data_path,
            offset=header.data_offset,
            encoding="zlib" if flag("CompressedData") else "raw",
            dtype=np.dtype((">" if flag("BinaryDataByteOrderMSB") else "<") + _TYPES[fields["ElementType"]]),
            count=sizes[-1] if axes > 2 else 1,
            size=tuple(sizes[:spatial]),
            index_to_lps=matrix,
            patient_axes=spatial == 3,
            channels=int(fields.get("ElementNumberOfChannels", 1)),
            fields=fields,
        )
