"""One DICOM file's header. Shared by still images and cines."""

from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from pydicom import Dataset, FileMetaDataset, dcmread, uid
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.filereader import read_dataset
from pydicom.tag import BaseTag, Tag

from USRegQALib.io.formats.others import not_read
from USRegQALib.io.reading import PathLike, reading

_PIXELS_START = 0x7FE00008
_SYNTAXES: dict[Any, uid.UID] = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}
"""By whether value representations are implicit, and numbers little-endian."""


def is_dicom(path: Path) -> bool:
    with path.open("rb", 0) as file:
        return _starts_as_dicom(file.read(132))


def read_header(path: PathLike) -> Dataset:
    """Everything before the pixels. Its `pixels_at` says where in the file their element starts."""
    with reading(path, "DICOM"), open(path, "rb") as file:  # noqa: PTH123
        if not _starts_as_dicom(start := file.read(132)):
            raise not_read(path, start)
        file.seek(132 * (start[128:] == b"DICM"))
        # `dcmread` takes half as long again for a slice's header, and most of a series' time goes into those.
        meta = FileMetaDataset(read_dataset(file, False, True, stop_when=lambda tag, *_: tag >> 16 != 2))
        syntax = stated(meta, "TransferSyntaxUID")
        if syntax in (uid.DeflatedExplicitVRLittleEndian, uid.ExplicitVRBigEndian) or not syntax:
            file.seek(0)
            header: Dataset = dcmread(file, stop_before_pixels=True, force=True)
        else:
            implicit = syntax == uid.ImplicitVRLittleEndian
            header = read_dataset(file, implicit, True, stop_when=lambda tag, *_: int(tag) >= _PIXELS_START)
        if not syntax:
            meta.TransferSyntaxUID = _SYNTAXES[header.original_encoding]
            meta.MediaStorageSOPClassUID = header.SOPClassUID
        header.file_meta, header.filename, header.pixels_at = meta, str(path), file.tell()
        return header


def stated(header: Dataset, keyword: str) -> Any:
    """`header.get` for numbers, codes and UIDs. What a series repeats is parsed once, so do not change it."""
    element = header.get_item(_tag(keyword))
    if not isinstance(element, RawDataElement):
        return None if element is None else element.value
    return _parsed(element.tag, element.VR, element.value, element.is_little_endian)


def frame_value(header: Dataset, frame: int, group: str, keyword: str) -> Any:
    """An attribute of one frame, from wherever classic and enhanced files keep it."""
    for name, place in (("PerFrameFunctionalGroupsSequence", frame), ("SharedFunctionalGroupsSequence", 0)):
        if group and _tag(name) in header and place < len(groups := header[_tag(name)].value):
            items = groups[place].get(group)
            if items and _tag(keyword) in items[0]:
                return stated(items[0], keyword)
    return stated(header, keyword)


def frame_count(header: Dataset) -> int:
    return int(stated(header, "NumberOfFrames") or 1)


def patient_id(header: Dataset) -> str:
    return str(header.get("PatientID") or "").strip().casefold()


def _starts_as_dicom(start: bytes) -> bool:
    """Older planning systems leave out the preamble, and start with one of the first attributes."""
    firsts = (b"\2\0\0\0", b"\2\0\1\0", b"\0\x08\0\5", *(b"\x08\0%c\0" % element for element in (0, 5, 8, 0x12, 0x16)))
    return start[128:] == b"DICM" or start.startswith(firsts)


@cache
def _tag(keyword: str) -> BaseTag:
    return Tag(keyword)


@lru_cache(256)
def _parsed(tag: BaseTag, vr: str | None, value: bytes, little_endian: bool) -> Any:
    return convert_raw_data_element(RawDataElement(tag, vr, len(value), value, 0, not vr, little_endian)).value
