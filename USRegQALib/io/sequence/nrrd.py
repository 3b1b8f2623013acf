"""NRRD sequences: Slicer's .seq.nrrd, with time as the first or the last axis, and PLUS's .igs.nrrd."""

import re
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.io.header_geometry import grid_matrix, mm_per_unit, nrrd_index_to_lps, nrrd_to_lps
from USRegQALib.io.reading import reading
from USRegQALib.io.sequence.header import not_a_sequence, numbers
from USRegQALib.io.sequence.plus import is_plus
from USRegQALib.io.sequence.stack import Stack
from USRegQALib.io.text_header import read_text_header

_TYPE_NAMES = {
    "i1": "signed char, int8, int8_t",
    "u1": "uchar, unsigned char, uint8, uint8_t",
    "i2": "short, short int, signed short, signed short int, int16, int16_t",
    "u2": "ushort, unsigned short, unsigned short int, uint16, uint16_t",
    "i4": "int, signed int, int32, int32_t",
    "u4": "uint, unsigned int, uint32, uint32_t",
    "i8": "longlong, long long, long long int, signed long long, signed long long int, int64, int64_t",
    "u8": "ulonglong, unsigned long long, unsigned long long int, uint64, uint64_t",
    "f4": "float",
    "f8": "double",
}
_TYPES = {name: code for code, names in _TYPE_NAMES.items() for name in names.split(", ")}
_ENCODINGS = {"raw": "raw", "gz": "gzip", "gzip": "gzip", "bz2": "bzip2", "bzip2": "bzip2"}
_SECONDS = {"s": 1.0, "sec": 1.0, "ms": 1e-3, "msec": 1e-3, "min": 60.0}
_SPATIAL = ("domain", "space")


def read_nrrd(path: Path) -> Stack:
    header = read_text_header(path)
    fields = header.fields
    with reading(path, "NRRD"):
        sizes = [int(size) for size in fields["sizes"].split()]
        kinds = fields.get("kinds", "domain " * len(sizes)).lower().split()
        if not len(kinds) == len(sizes) == int(fields["dimension"]) <= 5:
            raise ValueError("its dimension, sizes and kinds disagree")
        time, colour, spatial = _axes(path, sizes, kinds, is_plus(fields))
        for name, known in (("type", _TYPES), ("encoding", _ENCODINGS)):
            if fields[name].lower() not in known:
                raise InputError(f"{path.name} has the {name} {fields[name][:20]!r}, which USRegQA does not read.")
        if any(int(fields.get(name, 0)) for name in ("byte skip", "byteskip", "line skip", "lineskip")):
            raise InputError(f"{path.name} skips part of its data file, which USRegQA does not read.")
        return Stack(
            data_path=header.data_path,
            offset=header.data_offset,
            encoding=_ENCODINGS[fields["encoding"].lower()],
            dtype=np.dtype(
                (">" if fields.get("endian", "").lower() == "big" else "<") + _TYPES[fields["type"].lower()]
            ),
            count=1 if time is None else sizes[time],
            size=tuple(sizes[axis] for axis in spatial),
            index_to_lps=_index_to_lps(fields, spatial),
            patient_axes=nrrd_to_lps(fields) is not None,
            channels=sizes[0] if colour else 1,
            interleaved=time is not None and time < spatial[0],
            stamps_s=None if time is None else _stamps_s(fields, time),
            fields=fields,
        )


def _axes(path: Path, sizes: list[int], kinds: list[str], plus: bool) -> tuple[int | None, bool, list[int]]:
    """The time axis, whether the first axis is colour, and the spatial axes."""
    spatial = [axis for axis, kind in enumerate(kinds) if kind in _SPATIAL]
    others = [axis for axis in range(len(kinds)) if axis not in spatial]
    # ITK calls both colours and a list of frames "vector": beside another list, or in PLUS, it is colour.
    colour = kinds[0].endswith("color") or (kinds[0] == "vector" and (len(others) > 1 or plus or len(spatial) == 4))
    others = others[1:] if colour else others
    if not others and (len(spatial) == 4 or (plus and len(spatial) == 3)):
        others = [spatial.pop()]
    if not (others or plus):
        raise not_a_sequence(path)
    if len(others) > 1 or len(spatial) not in (2, 3) or spatial[-1] - spatial[0] >= len(spatial):
        raise InputError(f"{path.name} has axes of the kinds {' '.join(kinds)[:80]!r}: not 2D or 3D frames over time.")
    return (others[0] if others else None), colour, spatial


def _index_to_lps(fields: dict[str, str], spatial: list[int]) -> Array | None:
    # The entries of the time axis are left out: Slicer lets its unit be anything.
    own = {"space": fields.get("space", ""), "space units": fields.get("space units", "")}
    if "space directions" in fields:
        directions = re.findall(r"\([^()]*\)|none", fields["space directions"])
        own["space directions"] = " ".join(directions[axis] for axis in spatial)
        matrix = nrrd_index_to_lps(fields | own)
    elif "spacings" in fields:
        units = dict(enumerate(re.findall(r'"[^"]*"', fields.get("units", ""))))
        own["units"] = " ".join(units.get(axis, "") for axis in spatial)
        matrix = grid_matrix(np.diag(numbers(fields["spacings"])[spatial]), np.zeros(3))
    else:
        return None
    return np.diag([*[mm_per_unit(own)] * 3, 1]) @ matrix


def _stamps_s(fields: dict[str, str], time: int) -> Array | None:
    """Slicer's index values, where they are times. Before it stored their unit, a "time" index was in seconds."""
    values = fields.get(f"axis {time} index values")
    units, labels = (dict(enumerate(re.findall(r'"([^"]*)"', fields.get(name, "")))) for name in ("units", "labels"))
    unit = units.get(time) or ("s" if labels.get(time, "time").lower() == "time" else "")
    if values is None or unit not in _SECONDS or fields.get(f"axis {time} index type", "numeric") != "numeric":
        return None
    return numbers(unquote(values)) * _SECONDS[unit]
