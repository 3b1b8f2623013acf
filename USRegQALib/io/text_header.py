"""The text at the top of NRRD and MetaImage files.

SimpleITK hides what we must know before reading voxels: whether an axis is time, and whether a spacing was stated.
"""

from dataclasses import dataclass
from pathlib import Path

from USRegQALib.errors import InputError
from USRegQALib.io.reading import MAX_TEXT_BYTES, PathLike, reading

NRRD_SUFFIXES = (".nrrd", ".nhdr")
METAIMAGE_SUFFIXES = (".mha", ".mhd")
# ITK's libraries crash the process on headers far beyond these.
_MAX_AXES, _MAX_NRRD_FIELD = 5, 600


@dataclass(frozen=True)
class TextHeader:
    fields: dict[str, str]
    """Each entry as written, NRRD's `key:=value` pairs among them."""
    data_path: Path
    data_offset: int


def read_text_header(path: PathLike) -> TextHeader:
    path = Path(path)
    nrrd = path.suffix.lower() in NRRD_SUFFIXES
    fields = {}
    with reading(path, "NRRD" if nrrd else "MetaImage"), path.open("rb") as stream:
        if nrrd and not stream.readline(16).startswith(b"NRRD"):
            raise ValueError("no NRRD signature")
        while "ElementDataFile" not in fields and (raw := stream.readline(MAX_TEXT_BYTES)):
            if stream.tell() >= MAX_TEXT_BYTES:
                raise InputError(f"The header of {path} does not end within {MAX_TEXT_BYTES // 1024**2} MB.")
            line = raw.decode(errors="replace").strip()
            if nrrd and not line:
                break
            if line and not line.startswith("#"):
                key, value = line.split(":" if nrrd else "=", 1)
                if nrrd and not value.startswith("=") and len(line) > _MAX_NRRD_FIELD:
                    raise ValueError("a field is too long")
                fields[key.strip()] = value.removeprefix("=").strip()
        if not nrrd and not 0 < int(fields["NDims"]) == len(fields["DimSize"].split()) <= _MAX_AXES:
            raise ValueError("the number of axes is wrong")
        data_file = fields.get("data file", fields.get("datafile", "LOCAL")) if nrrd else fields["ElementDataFile"]
        if data_file.upper() == "LOCAL":
            return TextHeader(fields, path, stream.tell())
        if not (path.parent / data_file).is_file():
            raise InputError(f"{path} keeps its voxels in {data_file!r}, and there is no such file.")
        return TextHeader(fields, path.parent / data_file, 0)
