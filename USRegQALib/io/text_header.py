"""The text at the top of NRRD and MetaImage files.

SimpleITK hides what we must know before reading voxels: whether an axis is time, and whether a spacing was stated.
"""

from dataclasses import dataclass
from pathlib import Path

from USRegQALib.errors import InputError
from USRegQALib.io.reading import MAX_TEXT_BYTES, PathLike, reading

NRRD_SUFFIXES = (".nrrd", ".nhdr")
METAIMAGE_SUFFIXES = (".mha", ".mhd")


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
                fields[key.strip()] = value.removeprefix("=").strip()
        data_file = fields.get("data file", fields.get("datafile", "LOCAL")) if nrrd else fields["ElementDataFile"]
        if data_file.upper() == "LOCAL":
            return TextHeader(fields, path, stream.tell())
        return TextHeader(fields, path.parent / data_file, 0)
