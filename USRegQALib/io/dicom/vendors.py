"""Volumes that vendors keep outside the standard: those laid out plainly are read, and the rest are named."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.filereader import read_dataset

from USRegQALib.errors import InputError
from USRegQALib.io.dicom import frame_count, stated
from USRegQALib.io.formats.others import FROM_KRETZ

_PHILIPS_CARTESIAN = "1.2.840.113543.6.6.1.3.10002"
_CENTIMETRES = 3
_B_MODE, _RENDERING, _SPATIAL_FRAMES = 0x0001, 0x0040, 0x0400
"""Bits of an ultrasound image's fourth Image Type value (PS3.3 C.8.5.6.1.1)."""
_OVER_SLICES = (0x00182005, 0x3004000C)
"""Slice Location Vector and Grid Frame Offset Vector, as what a Frame Increment Pointer names."""


@dataclass(frozen=True)
class Packing:
    """A file whose frames are slices with no positions, whatever frame time it states."""

    slices: int
    """In each volume."""
    volumes: int = 1
    spacing_mm: tuple[float, ...] | None = None


def packing(path: Path, header: Dataset) -> Packing | None:
    """None for a file that the standard's own attributes describe."""
    count, modes = frame_count(header), _modes(header)
    if stated(header, "SOPClassUID") == _PHILIPS_CARTESIAN or ("PhysicalDeltaX" in header and 0x30011001 in header):
        return _philips_cartesian(path, header)
    if stated(header, "Modality") not in ("US", None):
        return None
    if count > 1 and len(spacing_mm := _numbers(_private(header, 0x200D, "Philips US Imaging DD 036", 0x03))) == 3:
        return Packing(count, spacing_mm=spacing_mm if min(spacing_mm) > 0 else None)
    _refuse_private_volume(path, header)
    if modes & _RENDERING and not modes & (_B_MODE | _SPATIAL_FRAMES):
        raise InputError(f"{path} is a rendered view of a volume, not a slice of it: export the volume itself.")
    pointers = np.ravel(header.get("FrameIncrementPointer") or [])
    sliced = modes & _SPATIAL_FRAMES or np.isin(pointers, _OVER_SLICES).any()
    return Packing(count) if count > 1 and (sliced or header.get("ManufacturerModelName") == "Artemis") else None


def _modes(header: Dataset) -> int:
    bits = "".join(np.ravel(stated(header, "ImageType") or [])[3:4])
    return int(bits, 16) if re.fullmatch("0[0-7][0-7][0-9A-F]", bits) else 0


def _philips_cartesian(path: Path, header: Dataset) -> Packing:
    """Number of Frames counts the volumes, and the scale lies outside any region."""
    slices, step_cm = (_binary(header, tag, kind) for tag, kind in ((0x30011001, "u"), (0x30011003, "f")))
    if not slices:
        raise InputError(f"{path} is a Philips Cartesian export that lacks its number of slices: export it again.")
    steps_cm = np.array([header.get("PhysicalDeltaX") or 0, header.get("PhysicalDeltaY") or 0, step_cm], float)
    units = {header.get(f"PhysicalUnits{axis}Direction") for axis in "XY"} | {_binary(header, 0x30011002, "u") or 3}
    scaled = units == {_CENTIMETRES} and ((steps_cm > 0) & (steps_cm < np.inf)).all()
    return Packing(int(slices), frame_count(header), tuple((10 * steps_cm).tolist()) if scaled else None)


def _binary(header: Dataset, tag: int, kind: str) -> float:
    """Without its value representation, as after a transfer through an archive, a private number is only bytes."""
    value = (header[tag].value if tag in header else 0) or 0
    return float(np.frombuffer(value, f"<{kind}{len(value)}")[0] if isinstance(value, bytes) else value)


def _numbers(value: Any) -> tuple[float, ...]:
    with suppress(ValueError, TypeError):
        return tuple(map(float, value.strip(b" \0").split(b"\\") if isinstance(value, bytes) else value))
    return ()


def _private(header: Dataset, group: int, creator: str, element: int) -> Any:
    with suppress(KeyError):
        return header.get_private_item(group, element, creator).value
    return None


def _refuse_private_volume(path: Path, header: Dataset) -> None:
    """The standard pixels of these files are only a preview."""
    trailer = _after_pixels(path, header)
    creators = {str(each.value).strip() for each in trailer[0x7FE10010:0x7FE10100]}
    if "KRETZ_US" in creators and any(tag.group == 0x7FE1 and tag.element & 0xFF == 1 for tag in trailer.keys()):  # noqa: SIM118
        raise InputError(f"{path} is a GE Kretz volume, of which only a preview picture is plain DICOM: {FROM_KRETZ}.")
    if "GEMS_Ultrasound_MovieGroup_001" in creators and _mentions(trailer, 0x7FE1, 0x02, rb"3D"):
        raise InputError(
            f"{path} is a GE 3D recording, of which only a preview is plain DICOM: load it in Slicer with the "
            "SlicerHeart extension and GE's Image3dAPI, and save it as .seq.nrrd."
        )
    if _mentions(header, 0x200D, 0x0D, rb"UDM_USD_DATATYPE_DIN_3D"):
        raise InputError(
            f"{path} is a Philips 3D recording, of which only a preview is plain DICOM: export it from QLAB as "
            "Cartesian DICOM."
        )


def _mentions(dataset: Dataset, group: int, element: int, word: bytes) -> bool:
    """Whether a private text at any depth holds the word. A sequence of unknown type is searched as bytes."""
    for tag in [tag for tag in dataset.keys() if tag >> 16 == group and tag & 0xFF00]:  # noqa: SIM118
        value = dataset[tag].value
        if dataset[tag].VR == "SQ":
            found = any(_mentions(item, group, element, word) for item in value)
        elif isinstance(value, bytes) and value.startswith(b"\xfe\xff\0\xe0"):
            start = re.escape(group.to_bytes(2, "little") + bytes([element]))
            found = bool(re.search(start + rb"...\0\0[ -~]{0,30}" + word, value, re.DOTALL))
        else:
            found = tag & 0xFF == element and word in (value if isinstance(value, bytes) else str(value).encode())[:64]
        if found:
            return True
    return False


def _after_pixels(path: Path, header: Dataset) -> Dataset:
    """GE's private groups follow the pixels. In a file that is cut short there is nothing to find."""
    with path.open("rb") as file, suppress(EOFError, OSError, ValueError):
        file.seek(header.pixels_at)
        implicit, little = map(bool, header.original_encoding)
        read_dataset(file, implicit, little, stop_when=lambda tag, *_: tag.group > 0x7FE0, defer_size=0)
        return read_dataset(file, implicit, little)
    return Dataset()
