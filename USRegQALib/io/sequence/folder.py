"""A folder with one image file for each frame."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from pydicom import Dataset

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.image import Image
from USRegQALib.io.dicom import frame_count, frame_value, is_dicom, read_header
from USRegQALib.io.dicom.slices import file_time_s, slices_of, time_points
from USRegQALib.io.formats import format_of, read_stored
from USRegQALib.io.reading import cannot_read, reading
from USRegQALib.io.sequence.cine import open_cine, open_time_points
from USRegQALib.io.sequence.frames import Recording, check_count, or_problem
from USRegQALib.io.spacing import GivenGeometry
from USRegQALib.io.stored import IsASequence
from USRegQALib.io.table import read_table

TIMES_FILE = "times.csv"
_OF_A_SLICE = ("ImagePositionPatient", "SliceLocation", "SpacingBetweenSlices", "PerFrameFunctionalGroupsSequence")


def open_folder(folder: Path, given: GivenGeometry) -> Recording:
    """The frames are those that times.csv lists; without one, the DICOM files and the images with numbered names."""
    try:
        files = {_folded(path.name): path for path in folder.iterdir() if path.is_file() and path.name[0] != "."}
        if TIMES_FILE in files:
            paths, stamps_s = _listed(folder, files)
        else:
            check_count(len(files), str(folder))
            paths, stamps_s = sorted(filter(_is_frame, files.values()), key=_natural_order), None
            if paths and all(format_of(path) == "DICOM" for path in paths):
                if (recording := _of_slices(folder, paths, given)) is not None:
                    return recording
                paths, stamps_s = _by_dicom_time(paths)
    except OSError as error:
        raise cannot_read(error, folder) from error
    if not paths:
        raise InputError(
            f"{folder} holds no frames: give a file in it, or a folder with a DICOM file or a numbered image for each."
        )
    place = given.for_frames()

    def image(path: Path) -> Image:
        try:
            return place(path, read_stored(path, given.has_slice_spacing))
        except IsASequence as error:
            raise InputError(
                f"{path} holds several frames: track that file, or give three spacings if they are slices."
            ) from error

    def read() -> Iterator[Image | InputError]:
        return (or_problem(image, path) for path in paths)

    return Recording(check_count(len(paths), str(folder)), stamps_s, read)


def _of_slices(folder: Path, paths: list[Path], given: GivenGeometry) -> Recording | None:
    """None where each file is one moment. Only otherwise need all headers be kept."""
    if len(paths) == 1:
        return open_cine(paths[0], given)
    files: dict[Path, tuple[int, Dataset]] = {}
    for path in paths:
        with suppress(InputError), reading(path, "DICOM"):
            if "Rows" in (header := read_header(path)):
                if not files and (frame_count(header) > 1 or not any(name in header for name in _OF_A_SLICE)):
                    return None
                files[path] = int(header.get("InstanceNumber") or 0), header
    if not files:
        return None
    with reading(next(iter(files)), "DICOM"):
        points = time_points(slices_of({path: files[path][1] for path in sorted(files, key=lambda at: files[at][0])}))
        return open_time_points(folder, points, given) if points and max(map(len, points)) > 1 else None


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _is_frame(path: Path) -> bool:
    if format_of(path) != "DICOM":
        return any(map(str.isdecimal, path.name))
    return path.suffix.lower() == ".dcm" or (path.name.upper() != "DICOMDIR" and is_dicom(path))


def _natural_order(path: Path) -> list[str | int]:
    """Puts frame9 before frame10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", _folded(path.name)))]


def _listed(folder: Path, files: dict[str, Path]) -> tuple[list[Path], Array | None]:
    timed = {}
    for row in read_table(files[TIMES_FILE], ("file", "time_s")):
        row.check()
        name, time_s = _folded(row.text("file")), row.number("time_s", "seconds")
        if name not in files or name in timed:
            problem = "is listed twice" if name in timed else f"is not in {folder}"
            raise InputError(f"{row.where}: the file {row.text('file')[:80]!r} {problem}.")
        if time_s is None:
            raise InputError(f"{row.where} has no time_s.")
        timed[name] = time_s
    return [files[name] for name in sorted(timed, key=timed.__getitem__)], np.sort(list(timed.values()))


def _by_dicom_time(paths: list[Path]) -> tuple[list[Path], Array | None]:
    """A file whose time cannot be read is put between its neighbours by name."""
    offsets, moments = np.transpose([_dicom_time_s(path) for path in paths])
    moments = offsets if len(set(offsets[np.isfinite(offsets)])) > len(paths) / 2 else moments
    known = np.flatnonzero(np.isfinite(moments))
    if len(known) < max(2, len(paths) / 2) or not np.ptp(moments[known]):
        return paths, None
    stamps_s = np.interp(np.arange(len(paths)), known, moments[known] - moments[known].min())
    order = np.argsort(stamps_s, kind="stable")
    return [paths[index] for index in order], stamps_s[order]


def _dicom_time_s(path: Path) -> tuple[float, float]:
    """The time that the file gives its first frame within the series, and its own; NaN for none."""
    with suppress(InputError), reading(path, "DICOM"):
        header = read_header(path)
        offset_s = frame_value(header, 0, "TemporalPositionSequence", "TemporalPositionTimeOffset")
        return np.nan if offset_s is None else offset_s, file_time_s(header) or np.nan
    return np.nan, np.nan
