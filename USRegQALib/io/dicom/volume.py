"""A still image from DICOM: one frame, the slices of a multi-frame file, or a folder of slices."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from pydicom import Dataset

from USRegQALib.errors import InputError
from USRegQALib.io.dicom import read_header
from USRegQALib.io.dicom.pixels import FrameReader
from USRegQALib.io.dicom.series import check_slice_count, series_in
from USRegQALib.io.dicom.slices import are_parallel, planes, slices_of, time_points
from USRegQALib.io.dicom.stack import describe, not_parallel, voxels_of
from USRegQALib.io.reading import reading
from USRegQALib.io.stored import StoredImage, not_a_volume


def read_dicom(path: Path, slice_spacing_given: bool = False) -> StoredImage:
    """One file, or the series in a folder."""
    return read_series(path, series_in(path) if path.is_dir() else {path: read_header(path)}, slice_spacing_given)


def read_series(path: Path, files: Mapping[Path, Dataset], slice_spacing_given: bool = False) -> StoredImage:
    """`files` are one series with `read_header`'s headers, in their instance order. Messages call them `path`.

    Frames with no positions and no times are stacked in their order only if the user gives their spacing.
    """
    with reading(next(iter(files)), "DICOM"), FrameReader() as reader:
        first = next(iter(files.values()))
        if "Rows" not in first:
            raise InputError(f"{path} holds no image: it is cut short, or a DICOM object of another kind.")
        slices = slices_of(files)
        if len(points := time_points(slices) or [slices]) > 1:
            if len(points) == len(slices) and (placed := planes(slices)) is not None and not are_parallel(placed):
                raise not_parallel(path)
            raise not_a_volume(path, len(points))
        check_slice_count(path, len(slices))
        stored, order = describe(path, slices, slice_spacing_given)
        return replace(stored, voxels=voxels_of(reader, slices, order))
