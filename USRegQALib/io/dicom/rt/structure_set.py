"""The structures of an RT Structure Set (PS3.3 C.8.8.5 to C.8.8.8)."""

from pathlib import Path

import numpy as np
from pydicom import Dataset

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.contours import contour_mask
from USRegQALib.imaging.dicom_source import Point
from USRegQALib.imaging.image import Image
from USRegQALib.io.reading import reading

_KIND = "RT Structure Set"
_XOR = "CLOSEDPLANAR_XOR"
_CLOSED = ("CLOSED_PLANAR", _XOR)
_ISOCENTRES = ("ACQ_ISOCENTER", "ISOCENTER")
"""Varian's term for where the machine's isocentre was during a scan, and the standard's."""


def names_of(header: Dataset) -> dict[int, str]:
    """By ROI number."""
    return {int(roi.ROINumber): str(roi.get("ROIName") or "").strip() for roi in header.StructureSetROISequence}


def frames_of(header: Dataset) -> dict[int, str]:
    """Each structure names its own frame of reference, since one set may span several."""
    listed = [each.get("FrameOfReferenceUID") for each in header.get("ReferencedFrameOfReferenceSequence") or ()]
    default = header.get("FrameOfReferenceUID") or (listed[0] if len(listed) == 1 else "")
    rois = header.get("StructureSetROISequence") or ()
    return {int(roi.ROINumber): str(roi.get("ReferencedFrameOfReferenceUID") or default or "") for roi in rois}


def outlined(header: Dataset) -> dict[int, list[Dataset]]:
    """The closed contours of each structure that has any."""
    closed = {n: [each for each in own if _type(each) in _CLOSED] for n, own in _contours(header).items()}
    return {number: own for number, own in closed.items() if own}


def structure_mask(path: Path, header: Dataset, number: int) -> Image:
    with reading(path, _KIND):
        name, structures = f"{names_of(header)[number]!r} in {path}", outlined(header)
        if number not in structures:
            why = "is points or lines, not an outline" if _contours(header).get(number) else "has no contours"
            raise InputError(f"{name} {why}: choose another structure.")
        own, frames = structures.pop(number), frames_of(header)
        others = [
            np.array([_points(each, 1)[0] for each in contours])
            for other, contours in structures.items()
            if frames.get(other) == frames[number]
        ]
        exclusive = any(_type(each) == _XOR for each in own)
        thickness_mm = float(own[0].get("ContourSlabThickness") or 0)
        return contour_mask(list(map(_points, own)), name, others, thickness_mm, exclusive)


def isocentre_points(path: Path, header: Dataset) -> list[tuple[str, Point]]:
    """Each with its frame of reference."""
    with reading(path, _KIND):
        frames, contours = frames_of(header), _contours(header)
        for kind in _ISOCENTRES:
            observed = header.get("RTROIObservationsSequence") or ()
            numbers = [int(each.ReferencedROINumber) for each in observed if each.get("RTROIInterpretedType") == kind]
            found = [(n, each) for n in numbers for each in contours.get(n, ()) if _type(each) == "POINT"]
            if found:
                return [(frames[number], tuple(_points(each)[0].tolist())) for number, each in found]
    return []


def _contours(header: Dataset) -> dict[int, list[Dataset]]:
    found: dict[int, list[Dataset]] = {}
    for item in header.get("ROIContourSequence") or ():
        own = [
            each for each in item.get("ContourSequence") or () if getattr(each.get_item("ContourData"), "value", None)
        ]
        found.setdefault(int(item.ReferencedROINumber), []).extend(own)
    return found


def _type(contour: Dataset) -> str:
    return str(contour.get("ContourGeometricType") or "CLOSED_PLANAR").strip().upper()


def _points(contour: Dataset, count: int | None = None) -> Array:
    """From the text itself: pydicom takes ten times as long, and leaves a contour of over 64 kB as bytes."""
    value = contour.get_item("ContourData").value
    if isinstance(value, bytes):
        value = value.rstrip(b"\0 ").split(b"\\", 3 * count if count else -1)
    points = np.asarray_chkfinite([float(each) for each in value[: count and 3 * count]]).reshape(-1, 3)
    if not count and len(points) < int(contour.get("NumberOfContourPoints") or 0) - 1:
        raise ValueError("a contour is cut short")
    return points
