"""The DICOM files in a folder, however deep they lie and whatever lies beside them."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from pydicom import Dataset, uid
from pydicom.dataelem import RawDataElement

from USRegQALib.errors import InputError
from USRegQALib.io.dicom import is_dicom, read_header, stated
from USRegQALib.io.reading import cannot_read, reading

MAX_FILES = 50_000
STRUCTURE_SET, SEGMENTATION, PLAN, REGISTRATION, IMAGE = (
    "structure set",
    "segmentation",
    "plan",
    "registration",
    "image",
)
_KINDS = {
    uid.RTStructureSetStorage: STRUCTURE_SET,
    uid.SegmentationStorage: SEGMENTATION,
    "1.2.840.10008.5.1.4.1.1.66.7": SEGMENTATION,  # A label map.
    uid.RTPlanStorage: PLAN,
    uid.RTIonPlanStorage: PLAN,
    uid.SpatialRegistrationStorage: REGISTRATION,
    uid.DeformableSpatialRegistrationStorage: REGISTRATION,
}
_MODALITIES = {"RTSTRUCT": STRUCTURE_SET, "SEG": SEGMENTATION, "RTPLAN": PLAN, "REG": REGISTRATION}
"""Vendors have private classes of each."""


@dataclass(frozen=True)
class DicomContents:
    path: Path
    headers: dict[str, dict[Path, Dataset]] = field(default_factory=dict)
    """By kind."""
    broken: dict[Path, InputError] = field(default_factory=dict)
    """The files that may have been DICOM."""

    @classmethod
    def of(cls, path: Path) -> Self:
        """Of a folder, or of a single file."""
        contents, is_folder = cls(path), path.is_dir()
        for file in files_within(path) if is_folder else [path]:
            try:
                if not is_folder or may_be_dicom(file):
                    header = read_header(file)
                    with reading(file, "DICOM", checked=True):
                        if (kind := kind_of(header)) == IMAGE and "Rows" not in header:
                            raise EOFError
                        contents.headers.setdefault(kind, {})[file] = header
            except InputError as error:
                if not is_folder:
                    raise
                contents.broken[file] = error
        return contents

    def objects(self, *kinds: str) -> dict[Path, Dataset]:
        """Each once, since exports repeat an object beside every series that it belongs to."""
        found: dict[Path, Dataset] = {}
        for path, header in (each for kind in kinds for each in self.headers.get(kind, {}).items()):
            if not any(same_bytes(path, other) for other in found):
                found[path] = header
        return found


def kind_of(header: Dataset) -> str:
    """Empty for reports, directories and the like."""
    sop_class = stated(header.file_meta, "MediaStorageSOPClassUID") or uid.UID("")
    kind = _KINDS.get(sop_class) or _MODALITIES.get(str(stated(header, "Modality")))
    return kind or (IMAGE if "Rows" in header or "Image" in sop_class.name else "")


def check_whole(header: Dataset) -> None:
    """pydicom reads a sequence that is cut short as a shorter one. Call it within `reading`."""
    for element in header.elements():
        if isinstance(element, RawDataElement) and len(element.value or b"") < element.length < 0xFFFFFFFF:
            raise EOFError


def same_bytes(first: Path, second: Path) -> bool:
    return first.stat().st_size == second.stat().st_size and first.read_bytes() == second.read_bytes()


def files_within(folder: Path) -> list[Path]:
    """Hidden files and folders are left out, and a folder that is linked to twice counts once."""
    found: list[Path] = []
    for path in _walk(folder, set(), top=True):
        if len(found) == MAX_FILES:
            raise InputError(f"{folder} holds more than {MAX_FILES:,} files: give one patient's folder.")
        found.append(path)
    return found


def _walk(folder: Path, seen: set[Path], top: bool = False) -> Iterator[Path]:
    if (real := folder.resolve()) in seen:
        return
    seen.add(real)
    try:
        with os.scandir(folder) as listing:
            entries = sorted((each for each in listing if not each.name.startswith(".")), key=lambda each: each.name)
        files, folders = [each for each in entries if each.is_file()], [each for each in entries if each.is_dir()]
    except OSError as error:
        if top or not isinstance(error, PermissionError):  # Drives have folders of their own that nobody may read.
            raise cannot_read(error, folder) from error
        return
    yield from (folder / each.name for each in files)
    for each in folders:
        yield from _walk(folder / each.name, seen)


def may_be_dicom(path: Path) -> bool:
    """What may be a broken slice must be refused, not passed over. A file that is named by its UID ends in digits."""
    if path.name.upper() in ("DICOMDIR", "LOCKFILE"):  # A disc's own files, of which we need nothing.
        return False
    ending = path.suffix[1:].lower()
    try:
        return ending in ("dcm", "ima") or is_dicom(path) or (not ending.isalpha() and not path.stat().st_size)
    except OSError as error:
        raise cannot_read(error, path) from error
