"""Where the slices of one DICOM image lie."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging import rigid
from USRegQALib.imaging.anchor import Anchor
from USRegQALib.imaging.geometry import Grid
from USRegQALib.io.dicom import patient_id, stated
from USRegQALib.io.dicom.pixels import FrameReader
from USRegQALib.io.dicom.regions import Calibration, calibration
from USRegQALib.io.dicom.slices import Slice, are_parallel, planes
from USRegQALib.io.dicom.source import source_of
from USRegQALib.io.stored import StoredImage, check_size, needs_slice_spacing

_UNEVEN_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class _Stack:
    order: Array
    axes: Array
    """Rows: the unit vectors across and down a slice."""
    origin: Array
    step: Array | None
    """From one slice to the next, if the files say."""
    space: str = ""
    """"Patient" or "Volume", where the files give positions."""


def describe(path: Path, slices: list[Slice], slice_spacing_given: bool) -> tuple[StoredImage, Array]:
    """The image that the slices make, still blank, and their order in it. Messages call it `path`."""
    header, packed = slices[0].header, slices[0].packing
    shape = (len(slices), int(header.Rows), int(header.Columns))
    check_size(path, shape[::-1])
    if packed and packed.spacing_mm:
        across, down, step_mm = packed.spacing_mm
        scale = Calibration(
            (across, down), anchor=Anchor(np.eye(4), tuple(np.multiply(packed.spacing_mm, shape[::-1])))
        )
        stack = _Stack(np.arange(len(slices)), np.eye(3)[:2], np.zeros(3), np.array([0, 0, step_mm]))
    else:
        scale, stack = _common_calibration(path, slices), _stack(path, slices)
    if stack.step is None and len(slices) > 1 and not slice_spacing_given:
        raise needs_slice_spacing(path, len(slices), or_time=not packed)
    pose = np.eye(4)
    pose[:3] = np.column_stack([*stack.axes, np.cross(*stack.axes) if stack.step is None else stack.step, stack.origin])
    headers = list({id(each.header): each.header for each in slices}.values())
    stored = StoredImage(
        np.broadcast_to(np.uint8(0), shape),
        Grid(pose @ np.diag([*(scale.spacing_mm or (1, 1)), 1, 1])),
        # A position that someone only estimated says nothing to rely on about the patient.
        stack.space == "Patient" and header.get("PatientFrameOfReferenceSource") != "ESTIMATED",
        scale.doubt,
        scale.tissue,
        bool(scale.spacing_mm) or len(set(header.get("PixelAspectRatio") or [1])) == 1,
        patient_id(header),
        source_of(headers),
        None if stack.space else scale.anchor,
    )
    return _out_of_volume_frame(path, slices[0], stored) if stack.space == "Volume" else stored, stack.order


def voxels_of(reader: FrameReader, slices: list[Slice], order: Array) -> Array:
    """Decoded in the files' order, into their place in the stack."""
    voxels = None
    for each, k in zip(slices, np.argsort(order).tolist(), strict=True):
        grey = reader.grey(each.path, each.header, each.frame, each.frames)
        if len(slices) == 1:
            return grey[None]
        voxels = np.empty((len(slices), *grey.shape), grey.dtype) if voxels is None else voxels
        voxels = voxels.astype(np.promote_types(voxels.dtype, grey.dtype), copy=False)
        voxels[k] = grey
    return np.asarray(voxels)


def _out_of_volume_frame(path: Path, first: Slice, stored: StoredImage) -> StoredImage:
    """PS3.3 C.8.24.2. The table is any frame that stands still in the room, so its axes are not the patient's."""

    def mapping(name: str) -> Array | None:
        values = first.header.get(f"VolumeTo{name}MappingMatrix")
        return (
            rigid.checked(np.reshape(values, (4, 4)), f"The volume-to-{name.lower()} matrix of {path}")
            if values
            else None
        )

    if (to_table := mapping("Table")) is not None:
        stored = replace(stored, grid=stored.grid.moved(to_table))
    elif (to_probe := mapping("Transducer")) is not None:
        stored = replace(stored, anchor=Anchor(to_probe))
    frame_uid = str(first.header.get(f"{'Volume' if to_table is None else 'Table'}FrameOfReferenceUID") or "")
    return replace(stored, dicom=stored.dicom and replace(stored.dicom, frame_of_reference_uid=frame_uid))


def _common_calibration(path: Path, slices: list[Slice]) -> Calibration:
    def figures(each: Slice) -> tuple[Calibration, list[float]]:
        own = calibration(each.header, each.frame)
        size = [stated(each.header, "Rows"), stated(each.header, "Columns")]
        return own, [*(own.spacing_mm or (0, 0)), *size, *(own.anchor.to_probe[:2, 3] if own.anchor else (0, 0))]

    first, expected = figures(slices[0])
    for each in slices[1:]:
        found = expected if each.frame and each.shares_its_place else figures(each)[1]
        if found != expected and (found[2:4] != expected[2:4] or not np.allclose(found, expected, rtol=1e-3)):
            raise InputError(f"The slices in {path} differ in size or spacing, so they are not one volume.")
    return first


def _stack(path: Path, slices: list[Slice]) -> _Stack:
    first, in_order = slices[0], np.arange(len(slices))
    placed = planes(slices)
    if placed is not None and not are_parallel(placed):
        raise not_parallel(path)
    axes, origin = (np.eye(3)[:2], np.zeros(3)) if placed is None else (placed[0, 1:], placed[0, 0])
    space, normal = first.plane[0] if first.plane and placed is not None else "", np.cross(*axes)
    if first.shares_its_place:
        offsets = first.header.get("SliceLocationVector") or first.header.get("GridFrameOffsetVector")
        if offsets and len(offsets) == len(slices):
            return _sorted_stack(path, origin + np.outer(np.array(offsets, float) - offsets[0], normal), axes, space)
    elif placed is not None:
        return _sorted_stack(path, placed[:, 0], axes, space)
    else:
        locations, numbers = ([each.value("", name) for each in slices] for name in ("SliceLocation", "InstanceNumber"))
        if None not in locations and np.ptp(locations):
            return _sorted_stack(path, np.outer(np.array(locations, float), normal), axes, space)
        if None not in numbers and np.diff(numbers).max(initial=0) > 1:
            raise InputError(
                f"The slices of {path} have no positions, and their numbers have a gap: one may be missing."
            )
    step_mm = first.value("PixelMeasuresSequence", "SpacingBetweenSlices")
    return _Stack(in_order, axes, origin, normal * float(step_mm) if step_mm else None, space)


def not_parallel(path: Path) -> InputError:
    return InputError(
        f"The slices of {path} are not parallel, so they are several views or a sweep: export one view, or "
        "reconstruct a volume first."
    )


def _sorted_stack(path: Path, positions: Array, axes: Array, space: str) -> _Stack:
    heights = positions @ np.cross(*axes)
    order = np.argsort(heights)
    positions, gaps = positions[order], np.diff(heights[order])
    if not gaps.size:
        return _Stack(order, axes, positions[0], None, space)
    step = (positions[-1] - positions[0]) / len(gaps)
    astray_mm = np.linalg.norm(positions - positions[0] - np.outer(np.arange(len(order)), step), axis=1)
    if not gaps.min() > 0 or astray_mm.max() > _UNEVEN_SHARE * np.linalg.norm(step):
        raise InputError(
            f"The slices of {path} are not evenly spaced in a row (gaps from {gaps.min():.3g} to {gaps.max():.3g} mm): "
            "one may be missing or there twice. If the scan was taken so, resample it in Slicer and save it as NRRD."
        )
    return _Stack(order, axes, positions[0], step, space)
