"""What a NRRD, MetaImage or NIfTI header says, in terms common to the three."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.geometry import Grid
from USRegQALib.io.reading import MAX_TEXT_BYTES
from USRegQALib.io.stored import NO_SPACING, PLACEHOLDER_SPACING, StoredImage

NOTES, NO_PATIENT_AXES = "ITK_FileNotes", "USRegQA: no patient axes"
"""The one free-text entry that ITK keeps in all three formats, and what we write there."""
_NUMBER_TYPES = {
    **{"char": "i1", "short": "i2", "int": "i4", "long": "i4", "longlong": "i8", "float": "f4", "double": "f8"},
    **{"uchar": "u1", "ushort": "u2", "uint": "u4", "ulong": "u4", "ulonglong": "u8"},
    **{f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
}


@dataclass(frozen=True, eq=False)
class VolumeHeader:
    path: Path
    data_path: Path
    offset: int
    """Where the data start in `data_path`."""
    encoding: str
    """One of "raw", "gzip", "zlib", "bzip2" and "text"."""
    dtype: np.dtype
    axes: Mapping[str, int]
    """Each axis's size, the fastest first: i, j and k in space, t over time, and c for colours or layers."""
    index_to_lps: Array
    has_spacing: bool
    patient_axes: bool
    skip: int = 0
    """The decoded bytes before the voxels, or -1 if raw voxels are the last bytes of the file."""
    packed_bytes: int | None = None
    """The length of the compressed data, in a format that states it."""
    rescale: tuple[float, float] | None = None
    """Slope and intercept."""
    stamps_s: Array | None = None
    channels_may_be_frames: bool = False
    oriented: bool = True
    """False for a NIfTI file that states no orientation, as converters write for untracked ultrasound."""
    rows_up: bool | None = None
    fields: Mapping[str, str] = field(default_factory=dict)
    """Entries by name, among them Slicer's segments and PLUS's frames."""

    def __post_init__(self) -> None:
        if min(self.axes.values()) < 1 or "j" not in self.axes:
            raise ValueError("an image needs two axes in space, and no empty axis")

    @property
    def shape(self) -> tuple[int, ...]:
        """One frame's `[k, j, i, channel]`."""
        return tuple(self.axes.get(axis, 1) for axis in "kjic")

    @property
    def frames(self) -> int:
        return self.axes.get("t", 1)

    @property
    def values(self) -> int:
        return math.prod(self.axes.values())

    @property
    def is_segmentation(self) -> bool:
        return "Segment0_ID" in self.fields

    @property
    def slices_may_be_frames(self) -> bool:
        """Whether the third axis is as programs leave it when they stack a cine's frames."""
        default = np.array_equal(abs(self.index_to_lps[2]), (0, 0, 1, 0)) and not self.index_to_lps[:2, 2].any()
        return "t" not in self.axes and self.shape[0] > 1 and default

    def stored(self, voxels: Array) -> StoredImage:
        """One frame's voxels, where the header says that they lie."""
        grid, flat = Grid(self.index_to_lps), self.shape[0] == 1
        frame, at_origin = is_plus(self.fields) and ("t" in self.axes or flat), not grid.index_to_lps[:3, 3].any()
        # PLUS writes a spacing of 1 whatever the probe's calibration, which it keeps in another file.
        from_plus = frame or (plus_entry(self.fields, "orientation") and (flat or at_origin))
        placeholder = from_plus and (grid.spacing_mm[:2] == 1).all()
        doubt = PLACEHOLDER_SPACING if placeholder else "" if self.has_spacing else NO_SPACING
        # Slicer and ITK lay a picture in the axial plane, which says nothing about the patient.
        picture = flat and is_unrotated(grid) and (at_origin or "t" in self.axes)
        untracked = frame or placeholder or picture or self.fields.get(NOTES) == NO_PATIENT_AXES
        return StoredImage(voxels, grid, self.patient_axes and not untracked, doubt, rows_up=self.rows_up)


def is_unrotated(grid: Grid) -> bool:
    """Whether the rows and columns run along x and y, either way."""
    return np.allclose(abs(grid.index_to_lps[:3, :2] / grid.spacing_mm[:2]), np.eye(3)[:, :2])


def is_plus(fields: Mapping[str, str], frame: str = "") -> bool:
    """Whether PLUS recorded the file, or the frame with this four-digit number in it."""
    prefix = f"Seq_Frame{frame}"
    return any(name.startswith(prefix) for name in fields)


def plus_entry(fields: Mapping[str, str], name: str) -> str:
    """PLUS's "ultrasound image <name>", which each format spells in its own way."""
    keys = (key for key in fields if key[:1] in "uU" and key.replace(" ", "").lower() == f"ultrasoundimage{name}")
    return next((fields[key].upper() for key in keys), "")


def header_lines(path: Path, file: BinaryIO) -> Iterator[str]:
    """The lines at the top of a file, less its comments. The file is left just after the last one taken."""
    left = MAX_TEXT_BYTES
    while raw := file.readline(left):
        if not (left := left - len(raw)):
            raise InputError(f"The header of {path} does not end within {MAX_TEXT_BYTES // 1024**2} MB.")
        if not (line := raw.decode(errors="replace").removeprefix("\ufeff").strip()).startswith("#"):
            yield line


def data_start(path: Path, data_file: str, header_bytes: int) -> tuple[Path, int]:
    """The file that holds a header's voxels, and where they start in it."""
    if data_file.upper() == "LOCAL":
        return path, header_bytes
    if not (path.parent / data_file).is_file():
        raise InputError(f"{path} keeps its voxels in {data_file!r}, and there is no such file.")
    return path.parent / data_file, 0


def number_type(path: Path, name: str, big_endian: bool) -> np.dtype:
    """By its name in C, less the spaces and with "u" for "unsigned"."""
    if name not in _NUMBER_TYPES:
        raise InputError(f"{path} has voxels of the type {name[:20]!r}, which USRegQA does not read.")
    return np.dtype(_NUMBER_TYPES[name]).newbyteorder(">" if big_endian else "<")


def grid_matrix(steps_mm: Array, origin_mm: Array) -> Array:
    """The 4x4 matrix of two or three axes, given as rows. Coordinates after the third are not in space."""
    matrix = np.eye(4)
    matrix[: min(steps_mm.shape[1], 3), : len(steps_mm)] = steps_mm.T[:3]
    matrix[: min(len(origin_mm), 3), 3] = origin_mm[:3]
    if len(steps_mm) == 2:
        normal = np.cross(matrix[:3, 0], matrix[:3, 1])
        matrix[:3, 2] = normal / np.sqrt(np.linalg.norm(normal) or 1.0)
    return matrix
