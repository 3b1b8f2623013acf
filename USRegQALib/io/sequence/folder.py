"""A folder with one image file for each frame."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pydicom.misc import is_dicom

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.image import Image
from USRegQALib.io.dicom import read_header
from USRegQALib.io.formats import format_of, read_stored
from USRegQALib.io.reading import cannot_read, reading
from USRegQALib.io.sequence.cine import moment_s
from USRegQALib.io.sequence.frames import Recording, check_count, or_problem
from USRegQALib.io.spacing import GivenGeometry
from USRegQALib.io.table import read_table

TIMES_FILE = "times.csv"


def open_folder(folder: Path, given: GivenGeometry) -> Recording:
    """The frames are those that times.csv lists; without one, the DICOM files and the images with numbered names."""
    try:
        files = {_folded(path.name): path for path in folder.iterdir() if path.is_file() and path.name[0] != "."}
        if TIMES_FILE in files:
            paths, stamps_s = _listed(folder, files)
        else:
            check_count(len(files), str(folder))
            paths = sorted(filter(_is_frame, files.values()), key=_natural_order)
            paths, stamps_s = _by_dicom_time(paths)
    except OSError as error:
        raise cannot_read(error, folder) from error

    def image(path: Path) -> Image:
        return given.place(path, read_stored(path, given.has_slice_spacing))

    def read() -> Iterator[Image | InputError]:
        return (or_problem(image, path) for path in paths)

    return Recording(check_count(len(paths), str(folder)), stamps_s, read)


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
    if any(format_of(path) != "DICOM" for path in paths):
        return paths, None
    moments = np.array([_dicom_time_s(path) for path in paths])
    known = np.flatnonzero(np.isfinite(moments))
    if len(known) < max(2, len(paths) / 2) or not np.ptp(moments[known]):
        return paths, None
    stamps_s = np.interp(np.arange(len(paths)), known, moments[known] - moments[known].min())
    order = np.argsort(stamps_s, kind="stable")
    return [paths[index] for index in order], stamps_s[order]


def _dicom_time_s(path: Path) -> float:
    try:
        header = read_header(path)
        with reading(path, "DICOM"):
            for date, time in (("ContentDate", "ContentTime"), ("AcquisitionDate", "AcquisitionTime")):
                if header.get(date) and header.get(time):
                    return moment_s(f"{header.get(date)}{header.get(time)}")
            return moment_s(str(header.AcquisitionDateTime))
    except InputError:
        return np.nan
