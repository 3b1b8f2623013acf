"""Which files in a folder make up the image."""

from pathlib import Path

from pydicom import Dataset

from USRegQALib.errors import InputError
from USRegQALib.io.dicom import is_dicom, read_header, stated
from USRegQALib.io.reading import cannot_read, reading
from USRegQALib.io.stored import check_size

MAX_SLICES = 10_000


def series_in(folder: Path) -> dict[Path, Dataset]:
    """The folder's images in their instance order. Notes, DICOMDIR and structure sets are passed over."""
    try:
        paths = sorted(path for path in folder.iterdir() if path.is_file() and not path.name.startswith("."))
        check_slice_count(folder, len(paths))
        # What may be a broken slice must be refused, not passed over.
        paths = [path for path in paths if is_dicom(path) or path.suffix.lower() == ".dcm" or not path.stat().st_size]
    except OSError as error:
        raise cannot_read(error, folder) from error
    files, numbers, series = {}, {}, set()
    for path in paths:
        header = read_header(path)
        with reading(path, "DICOM", checked=True):
            if "Rows" in header or "Image" in header.file_meta.MediaStorageSOPClassUID.name:
                check_size(path, (stated(header, "Columns"), stated(header, "Rows")))
                files[path], numbers[path] = header, int(stated(header, "InstanceNumber") or 0)
                series.add(str(stated(header, "SeriesInstanceUID")))
    if not files:
        raise InputError(f"{folder} holds no DICOM images. For a folder of frames over time, use `usregqa track`.")
    if len(series) > 1:
        raise InputError(f"{folder} holds {len(series)} DICOM series: give a folder with one.")
    return {path: files[path] for path in sorted(files, key=numbers.__getitem__)}


def check_slice_count(path: Path, count: int) -> None:
    if count > MAX_SLICES:
        raise InputError(f"{path} has {count:,} slices or files; the limit is {MAX_SLICES:,}.")
