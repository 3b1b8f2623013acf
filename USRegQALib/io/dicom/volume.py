"""A still image from DICOM: one frame, the slices of a multi-frame file, or a folder of slices."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.misc import is_dicom

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.io.dicom import frame_count, grey_frames, read_header
from USRegQALib.io.dicom.regions import Calibration, calibration, frame_value
from USRegQALib.io.reading import cannot_read, reading
from USRegQALib.io.stored import StoredImage, check_size, not_a_volume

MAX_SLICES = 10_000
_SAME_PLACE_MM = 1e-3
_UNEVEN_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class _Stack:
    """Where the slices lie."""

    order: Array
    axes: Array
    """Rows: the unit vectors across and down a slice."""
    origin: Array
    step: Array | None
    """From one slice to the next, if the files say."""
    patient_axes: bool


def read_dicom(path: Path, slice_spacing_given: bool = False) -> StoredImage:
    """Frames with no positions and no times are stacked in their order only if the user gives their spacing."""
    files = _series(path) if path.is_dir() else {path: read_header(path)}
    with reading(next(iter(files)), "DICOM"):
        first = next(iter(files.values()))
        if "Rows" not in first:
            raise InputError(f"{path} holds no image: it is cut short, or a DICOM object of another kind.")
        count = sum(map(frame_count, files.values()))
        timed = "FrameTime" in first or "FrameTimeVector" in first
        if timed and frame_count(first) > 1 and not first.get("SpacingBetweenSlices"):
            raise not_a_volume(path, count)
        _check_count(path, count)
        check_size(path, (first.Columns, first.Rows, count))
        scale = _common_calibration(path, list(files.values()))
        stack = _stack(path, [(header, frame) for header in files.values() for frame in range(frame_count(header))])
        if stack.step is None and count > 1 and not slice_spacing_given:
            raise InputError(
                f"{path} has {count} frames with no positions: give three spacings if they are the slices of a volume, "
                "or use `usregqa track` if they follow in time."
            )
        frames = [frame for file, header in files.items() for frame in grey_frames(file, header)]
        pose, step = np.eye(4), np.cross(*stack.axes) if stack.step is None else stack.step
        pose[:3] = np.column_stack([*stack.axes, step, stack.origin])
        return scale.stored(first, np.stack([frames[index] for index in stack.order]), pose, stack.patient_axes)


def _series(folder: Path) -> dict[Path, Dataset]:
    """The folder's images in their instance order. Notes, DICOMDIR and structure sets are passed over."""
    try:
        paths = sorted(path for path in folder.iterdir() if path.is_file() and not path.name.startswith("."))
        _check_count(folder, len(paths))
        # What may be a broken slice must be refused, not passed over.
        paths = [path for path in paths if is_dicom(path) or path.suffix.lower() == ".dcm" or not path.stat().st_size]
    except OSError as error:
        raise cannot_read(error, folder) from error
    files, numbers, series = {}, {}, set()
    for path in paths:
        header = read_header(path)
        with reading(path, "DICOM"):
            if "Rows" in header or "Image" in header.file_meta.MediaStorageSOPClassUID.name:
                check_size(path, (header.Columns, header.Rows))
                files[path], numbers[path] = header, int(header.get("InstanceNumber") or 0)
                series.add(str(header.get("SeriesInstanceUID")))
    if not files:
        raise InputError(f"{folder} holds no DICOM images. For a folder of frames over time, use `usregqa track`.")
    if len(series) > 1:
        raise InputError(f"{folder} holds {len(series)} DICOM series: give a folder with one.")
    return {path: files[path] for path in sorted(files, key=numbers.__getitem__)}


def _check_count(path: Path, count: int) -> None:
    if count > MAX_SLICES:
        raise InputError(f"{path} has {count:,} slices or files; the limit is {MAX_SLICES:,}.")


def _common_calibration(path: Path, headers: list[Dataset]) -> Calibration:
    first = calibration(headers[0])
    for header in headers[1:]:
        same_size = (header.Rows, header.Columns) == (headers[0].Rows, headers[0].Columns)
        if not same_size or not np.allclose(calibration(header).spacing_mm or 0, first.spacing_mm or 0, rtol=1e-3):
            raise InputError(f"The slices in {path} differ in size or spacing, so they are not one volume.")
    return first


def _stack(path: Path, slices: list[tuple[Dataset, int]]) -> _Stack:
    def each(group: str, keyword: str) -> Array | None:
        values = [frame_value(header, frame, group, keyword) for header, frame in slices]
        return None if any(value is None for value in values) else np.array(values, float)

    # An Enhanced US Volume always places its slices relative to the probe, and only sometimes in the patient.
    for group, frame_of_reference in (("", "Patient"), ("Volume", "Volume")):
        positions = each(f"PlanePosition{group}Sequence", f"ImagePosition{frame_of_reference}")
        orientations = each(f"PlaneOrientation{group}Sequence", f"ImageOrientation{frame_of_reference}")
        if positions is None or orientations is None:
            continue
        if not np.allclose(orientations, orientations[0], atol=1e-3):
            raise InputError(f"The slices of {path} are not parallel: reconstruct them into a volume first.")
        axes, placed = orientations[0].reshape(2, 3), frame_of_reference == "Patient"
        header = slices[0][0]
        # A classic multi-frame file has room for the position of its first slice only.
        if frame_count(header) == len(slices) and "PerFrameFunctionalGroupsSequence" not in header:
            return _Stack(np.arange(len(slices)), axes, positions[0], _stated_step(header, axes), placed)
        return _sorted_stack(path, positions, axes, placed)
    axes = np.eye(3)[:2]
    locations = each("", "SliceLocation")
    if locations is not None and np.ptp(locations):
        return _sorted_stack(path, np.outer(locations, (0, 0, 1)), axes, False)
    numbers = each("", "InstanceNumber")
    if numbers is not None and np.diff(numbers).max(initial=0) > 1:
        raise InputError(f"The slices of {path} have no positions, and their numbers have a gap: one may be missing.")
    return _Stack(np.arange(len(slices)), axes, np.zeros(3), _stated_step(slices[0][0], axes), False)


def _stated_step(header: Dataset, axes: Array) -> Array | None:
    spacing_mm = frame_value(header, 0, "PixelMeasuresSequence", "SpacingBetweenSlices")
    return np.cross(*axes) * float(spacing_mm) if spacing_mm else None


def _sorted_stack(path: Path, positions: Array, axes: Array, patient_axes: bool) -> _Stack:
    heights = positions @ np.cross(*axes)
    order = np.argsort(heights)
    positions, gaps = positions[order], np.diff(heights[order])
    if not gaps.size:
        return _Stack(order, axes, positions[0], None, patient_axes)
    if (gaps < _SAME_PLACE_MM).sum() >= len(order) / 2:
        raise not_a_volume(path, len(order))
    step = (positions[-1] - positions[0]) / len(gaps)
    astray_mm = np.linalg.norm(positions - positions[0] - np.outer(np.arange(len(order)), step), axis=1)
    if astray_mm.max() > _UNEVEN_SHARE * np.linalg.norm(step):
        raise InputError(
            f"The slices of {path} are not evenly spaced in a row (gaps from {gaps.min():.3g} to {gaps.max():.3g} mm): "
            "one may be missing or there twice."
        )
    return _Stack(order, axes, positions[0], step, patient_axes)
