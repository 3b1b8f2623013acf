"""The segments of a DICOM Segmentation (PS3.3 C.8.20): binary, fractional or a label map."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pydicom import Dataset, dcmread

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.contours import SAME_PLANE_MM, distinct_levels, stacked
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.image import Image
from USRegQALib.io.dicom import frame_count
from USRegQALib.io.dicom.pixels import FrameReader
from USRegQALib.io.dicom.slices import Slice, are_parallel, planes
from USRegQALib.io.reading import reading
from USRegQALib.io.stored import MAX_FRAMES, check_size


def names_of(header: Dataset) -> dict[int, str]:
    """By segment number. A label map's 0 is its background."""
    names = {int(each.SegmentNumber): str(each.get("SegmentLabel") or "").strip() for each in header.SegmentSequence}
    return {number: name for number, name in names.items() if number}


def segment_mask(path: Path, header: Dataset, number: int, fixed: Image) -> Image:
    """Frames may come in any order, and empty ones may be left out."""
    with reading(path, "DICOM segmentation"):
        name, count = f"{names_of(header)[number]!r} in {path}", frame_count(header)
        if count > MAX_FRAMES:
            raise InputError(f"{path} has {count:,} frames; the limit is {MAX_FRAMES:,}.")
        frames = [Slice(path, header, frame, count) for frame in range(count)]
        own = [each for each in frames if _segment_of(each) in (number, None)]
        check_size(path, (header.Columns, header.Rows, len(own)))
        marked = {each: mask for each, mask in zip(own, _masks(path, header, own, number), strict=True) if mask.any()}
        if not marked:
            raise InputError(f"{name} is empty: none of its voxels is marked.")
        placed = planes(frames)
        if placed is None or not fixed.patient_axes:
            return _on_pixels_of(fixed, marked, name)
        if not are_parallel(placed):
            raise InputError(f"{name} is not drawn on parallel planes: export it on the slices of one image.")
        return _in_space(marked, placed, name)


def _segment_of(frame: Slice) -> int | None:
    """A label map's frames hold every segment."""
    number = frame.value("SegmentIdentificationSequence", "ReferencedSegmentNumber")
    if number is None and frame.header.get("SegmentationType") != "LABELMAP" and len(names_of(frame.header)) > 1:
        raise ValueError("a frame does not name its segment")
    return number and int(number)


def _masks(path: Path, header: Dataset, frames: list[Slice], number: int) -> Iterator[Array]:
    if header.BitsAllocated == 1 and not header.file_meta.TransferSyntaxUID.is_compressed:
        # Frames follow each other without a gap, so one may start within a byte.
        packed, size = np.frombuffer(dcmread(path, force=True).PixelData, np.uint8), header.Rows * header.Columns
        for start, skipped in (divmod(each.frame * size, 8) for each in frames):
            bits = np.unpackbits(packed[start : start + size // 8 + 2], bitorder="little")
            yield bits[skipped : skipped + size].reshape(header.Rows, header.Columns).view(bool)
        return
    kind, palette = header.get("SegmentationType"), header.get("PhotometricInterpretation") == "PALETTE COLOR"
    if palette:  # The labels are wanted, not their colours.
        header.PhotometricInterpretation = "MONOCHROME2"
    half = int(header.get("MaximumFractionalValue") or 255) / 2 if kind == "FRACTIONAL" else 0.5
    with FrameReader() as reader:
        for each in frames:
            values = reader.grey(path, header, each.frame, each.frames)
            yield values == number if kind == "LABELMAP" else values >= half


def _in_space(marked: dict[Slice, Array], placed: Array, name: str) -> Image:
    first, axes = next(iter(marked)), np.array([*placed[0, 1:], np.cross(*placed[0, 1:])])
    down_mm, across_mm = map(float, first.value("PixelMeasuresSequence", "PixelSpacing"))
    corners = placed[[each.frame for each in marked], 0] @ np.linalg.inv(axes)
    levels, low = distinct_levels(corners[:, 2]), corners[:, :2].min(axis=0)
    # Each frame may be cropped to its own content.
    offsets = np.rint((corners[:, :2] - low) / (across_mm, down_mm)).astype(int)
    rows, columns = marked[first].shape
    size = [*(offsets.max(axis=0) + np.array([columns, rows]) + 2).tolist(), len(levels)]
    check_size(name, size)
    voxels = np.zeros(size[::-1], bool)
    for mask, (i, j), height in zip(marked.values(), offsets + 1, corners[:, 2], strict=True):
        voxels[abs(levels - height).argmin(), j : j + rows, i : i + columns] |= mask
    half = np.full(len(levels), _slice_step_mm(first, distinct_levels(placed[:, 0] @ axes[2])) / 2)
    origin = [*(low - (across_mm, down_mm)), 0] @ axes
    return stacked(voxels, levels, half, half, Grid.of((across_mm, down_mm, 1), origin, axes.T))


def _slice_step_mm(frame: Slice, levels: Array) -> float:
    """Writers copy a spacing from the source image that its slices need not have, so the positions come first."""
    stated = (frame.value("PixelMeasuresSequence", name) for name in ("SpacingBetweenSlices", "SliceThickness"))
    step_mm, gaps = abs(float(next(filter(None, stated), 0))), np.diff(levels)
    if not gaps.size:
        return step_mm or 1.0
    # Two gaps or more of one width are the spacing. A single one may lie between two islands.
    repeated = np.count_nonzero(gaps < gaps.min() + SAME_PLANE_MM) > 1
    return float(gaps.min()) if repeated or not step_mm else min(step_mm, float(gaps.min()))


def _on_pixels_of(fixed: Image, marked: dict[Slice, Array], name: str) -> Image:
    """Without a frame of reference, each frame lies pixel for pixel on the frame that it names."""
    if next(iter(marked.values())).shape != fixed.voxels.shape[1:]:
        raise InputError(f"{name} and the image share no coordinates and differ in size: give its own image.")
    instances = [instance for _, instance in fixed.dicom.instances] if fixed.dicom else []
    voxels, first = np.zeros(fixed.voxels.shape, np.uint8), (fixed.frame_index or 0) * len(fixed.voxels)
    for frame, mask in marked.items():
        (source, *_) = frame.value("DerivationImageSequence", "SourceImageSequence") or [Dataset()]
        instance, number = source.get("ReferencedSOPInstanceUID"), source.get("ReferencedFrameNumber")
        if instance and instances and instance not in instances and fixed.frame_index is None:
            raise InputError(f"{name} was drawn on another image: give the segmentation of this one.")
        if len(voxels) > 1 and (fixed.patient_axes or len(instances) > 1 or not number):
            raise InputError(f"{name} does not say where its frames lie in the volume: export it as a mask.")
        k = int(number) - 1 - first if number else 0
        if 0 <= k < len(voxels) and (not instance or not instances or instance in instances):
            voxels[k] |= mask
    if not voxels.any():
        raise InputError(f"{name} is drawn on other frames than the reference: draw it there.")
    return Image(voxels, fixed.geometry, patient_axes=fixed.patient_axes)
