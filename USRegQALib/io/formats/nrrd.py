"""NRRD headers through pynrrd: images, Slicer's .seg.nrrd and .seq.nrrd, and PLUS's .igs.nrrd."""

import re
from collections.abc import Iterator, Mapping
from itertools import islice, takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import nrrd
import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.io.formats.header import VolumeHeader, data_start, grid_matrix, header_lines, is_plus, number_type
from USRegQALib.io.reading import MAX_TEXT_BYTES
from USRegQALib.io.units import mm_per_unit, seconds_per_index

_ENCODINGS = {
    **{"raw": "raw", "gz": "gzip", "gzip": "gzip", "bz2": "bzip2", "bzip2": "bzip2"},
    **dict.fromkeys(("ascii", "text", "txt"), "text"),
}
_TO_LPS = {
    **dict.fromkeys(("left-posterior-superior", "lps", "lpst"), (1, 1, 1)),
    **dict.fromkeys(("right-anterior-superior", "ras", "rast"), (-1, -1, 1)),
    **dict.fromkeys(("left-anterior-superior", "las", "last"), (1, -1, 1)),
}
_ROLES = {"s": r"domain|space|none|\?\?\?", "t": "list|time", "c": ".*color|.*vector|scalar|stub|rgba?"}
"""By an axis's kind, whether it runs through space, time or colours."""


def parse_header(path: Path) -> VolumeHeader:
    fields: dict[str, str] = {}
    with path.open("rb") as file:
        parsed = nrrd.read_header(_without_pairs(takewhile(bool, header_lines(path, file)), fields))
        # The specification allows each name with or without its spaces.
        header = {name.replace(" ", ""): value for name, value in parsed.items()}
        data_path, offset = data_start(path, header.get("datafile", "LOCAL"), file.tell())
    with data_path.open("rb") as file:
        file.seek(offset)
        offset += sum(map(len, islice(iter(lambda: file.readline(MAX_TEXT_BYTES), b""), header.get("lineskip", 0))))
    sizes = header["sizes"].tolist()
    kinds = [kind.lower() for kind in header.get("kinds", ["domain"] * len(sizes))]
    if not len(kinds) == len(sizes) == header["dimension"]:
        raise ValueError("its dimension, sizes and kinds disagree")
    steps = np.asarray(header.get("spacedirections", [[np.nan]]), float)
    # PLUS once called the slices of a reconstructed volume a list, but still said where they lie.
    if kinds[-1] == "list" and steps.shape == (3, 3) and np.isfinite(steps).all() and not is_plus(fields, "0001"):
        unplaced = steps[2].tolist() == [0, 0, 1] and not header.get("spaceorigin", np.zeros(3))[2]
        kinds[-1] = "list" if unplaced else "domain"
    axes = _axes(path, kinds, fields)
    spatial = [place for place, axis in enumerate(axes) if axis in "ijk"]
    if np.shape(header.get("spacedirections", [spatial]))[1] < len(spatial):
        raise ValueError("it has more axes than its space")
    to_lps = _TO_LPS.get(header.get("space", "").lower().removesuffix("-time"))
    spacings = np.asarray(header.get("spacings", [np.nan] * len(sizes)))[spatial]
    # ITK calls both colours and a list of frames "vector". Beside another list, or from PLUS, it is colour.
    either = kinds[0] == "vector" and "t" not in axes and not is_plus(fields)
    type_name = re.sub(r"^signed | int$|_t$| ", "", header["type"].lower().replace("unsigned ", "u"))
    if (encoding := header["encoding"].lower()) not in _ENCODINGS:
        raise InputError(f"{path} has the encoding {encoding[:20]!r}, which USRegQA does not read.")
    return VolumeHeader(
        path,
        data_path,
        offset,
        _ENCODINGS[encoding],
        number_type(path, type_name, header.get("endian", "").lower() == "big"),
        dict(zip(axes, sizes, strict=True)),
        _index_to_lps(header, spatial, np.nan_to_num(spacings, nan=1), np.array(to_lps or (1, 1, 1))),
        has_spacing="spacedirections" in header or not np.isnan(spacings).any(),
        patient_axes=to_lps is not None,
        skip=header.get("byteskip", 0),
        stamps_s=_stamps_s(header, fields, max(axes.find("t"), 0)),
        channels_may_be_frames=either,
        fields=fields,
    )


def _without_pairs(lines: Iterator[str], pairs: dict[str, str]) -> Iterator[str]:
    """The lines for pynrrd, which would mix `key:=value` pairs with the format's own fields. They go into `pairs`."""
    yield next(lines)
    for line in lines:
        name, value = line.split(":", 1)
        if value.startswith("="):
            pairs[name.strip()] = value[1:].strip()
        else:
            # Nor does it allow capitals in a name, or spaces within a vector.
            yield f"{name.lower()}:" + (re.sub(r"(?<=[(,]) +| (?=[),])", "", value) if "space" in name else value)


def _axes(path: Path, kinds: list[str], fields: Mapping[str, str]) -> str:
    """A letter for each axis, as in `VolumeHeader.axes`."""
    roles = "".join(next((role for role in _ROLES if re.fullmatch(_ROLES[role], kind)), "?") for kind in kinds)
    if "Segment0_ID" in fields:  # A segmentation's first list holds its layers, and one after its axes is time.
        roles = re.sub("^t", "c", roles)
    elif "t" not in roles and roles.count("s") == (3 if is_plus(fields, "0001") else 4):
        roles = "t".join(roles.rsplit("s", 1))
    if "?" in roles or roles.count("s") not in (2, 3) or max(roles.count("t"), roles.count("c")) > 1:
        raise InputError(f"{path} has axes of the kinds {' '.join(kinds)[:80]!r}: not 2D or 3D images.")
    return roles.replace("s", "{}").format(*"ijk")


def _index_to_lps(header: Mapping[str, Any], spatial: list[int], spacings: Array, to_lps: Array) -> Array:
    def of_axes(name: str, default: Any) -> Array:
        return np.asarray(header.get(name, [default] * header["dimension"]))[spatial]

    def in_lps(vectors: Array) -> Array:
        return vectors[..., :3] * to_lps[: vectors.shape[-1]]

    if "spacedirections" in header:
        steps, origin = in_lps(of_axes("spacedirections", None)), np.zeros(3)
    else:
        # An axis starts at the edge of its first cell, unless its samples are nodes.
        to_centre = 0 if "node" in header.get("centerings", header.get("centers", "")) else spacings / 2
        steps, origin = np.diag(spacings), np.nan_to_num(of_axes("axismins", np.nan) + to_centre)
    origin = in_lps(header["spaceorigin"]) if "spaceorigin" in header else origin
    # Slicer lets the unit of a sequence's index be anything.
    unit_mm = mm_per_unit(header.get("spaceunits") or of_axes("units", "").tolist())
    return grid_matrix(unit_mm * steps, unit_mm * origin)


def _stamps_s(header: Mapping[str, Any], fields: Mapping[str, str], time: int) -> Array | None:
    """Slicer's index values, where they are times."""
    unit, name = (dict(enumerate(header.get(each, []))).get(time) for each in ("units", "labels"))
    # Slicer does not count the colours as an axis here.
    axis = next((f"axis {n}" for n in (time, 3, 0) if f"axis {n} index values" in fields), "")
    numeric = fields.get(f"{axis} index type", "numeric") == "numeric"
    seconds = seconds_per_index("time" if name is None else name, unit or "", numeric)
    values = fields.get(f"{axis} index values")
    return None if values is None or seconds is None else np.array(unquote(values).split(), float) * seconds
