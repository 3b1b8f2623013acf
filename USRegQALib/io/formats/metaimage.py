"""MetaImage headers, PLUS's .igs.mha among them.

Their only library is ITK's, which does not tell whether a spacing was stated, and crashes on some damaged headers.
"""

from pathlib import Path

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.io.formats.header import VolumeHeader, data_start, grid_matrix, header_lines, is_plus, number_type
from USRegQALib.io.units import mm_per_unit


def parse_header(path: Path) -> VolumeHeader:
    fields = {}
    with path.open("rb") as file:
        for line in filter(None, header_lines(path, file)):
            name, value = line.split("=", 1)
            fields[name.strip()] = value.strip()
            if "ElementDataFile" in fields:
                break
        data_path, offset = data_start(path, fields["ElementDataFile"], file.tell())

    def entry(*synonyms: str) -> str:
        return next((fields[name] for name in synonyms if name in fields), "")

    def flag(*synonyms: str, default: str = "False") -> bool:
        return (entry(*synonyms) or default).startswith(("T", "t", "1"))

    def numbers(*synonyms: str, default: Array) -> Array:
        return np.array(entry(*synonyms).split()[: default.size] or default, float).reshape(default.shape)

    sizes = [int(size) for size in fields["DimSize"].split()]
    if (count := int(fields["NDims"])) != len(sizes) or count > 4:
        raise ValueError("the number of axes is wrong")
    # Early PLUS files have no Kinds, and it once called the slices of a reconstructed volume a list.
    kinds = fields.get("Kinds", "").lower()
    third = [
        entry(*names).split()[2:3] for names in (("ElementSpacing", "ElementSize"), ("Origin", "Offset", "Position"))
    ]
    placed = any(float(value[0]) != default for value, default in zip(third, (1, 0), strict=True) if value)
    listed = is_plus(fields, "0001") or kinds.endswith("time") or (kinds.endswith("list") and not placed)
    axes = "ijt" if count == 3 and listed and sizes[2] > 1 else "ijkt"[:count]
    spatial = len(axes.removesuffix("t"))
    spacing = numbers("ElementSpacing", "ElementSize", default=np.ones(spatial))
    directions = numbers("TransformMatrix", "Orientation", "Rotation", default=np.eye(count))[:spatial, :spatial]
    origin = numbers("Origin", "Offset", "Position", default=np.zeros(spatial))
    unit_mm = mm_per_unit(fields.get("DistanceUnits", "").split())
    type_name = fields["ElementType"].removeprefix("MET_").removesuffix("_ARRAY").replace("_", "").lower()
    skip = int(fields.get("HeaderSize", 0))
    return VolumeHeader(
        path,
        data_path,
        skip if skip > 0 else offset,
        "text" if not flag("BinaryData", default="True") else "zlib" if flag("CompressedData") else "raw",
        number_type(path, type_name, flag("BinaryDataByteOrderMSB", "ElementByteOrderMSB")),
        {"c": int(fields.get("ElementNumberOfChannels", 1)), **dict(zip(axes, sizes, strict=True))},
        grid_matrix(unit_mm * spacing[:, None] * directions, unit_mm * origin),
        has_spacing=bool(entry("ElementSpacing", "ElementSize")),
        patient_axes=spatial == 3,
        skip=min(skip, 0),
        packed_bytes=int(fields.get("CompressedDataSize", 0)) or None,
        channels_may_be_frames="t" not in axes and int(fields.get("ElementNumberOfChannels", 1)) > 4,
        fields=fields,
    )
