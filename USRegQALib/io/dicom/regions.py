"""The size of a DICOM image's pixels, which of them are scan, and where the probe lies (PS3.3 C.8.5.5)."""

from dataclasses import dataclass

import numpy as np
from pydicom import Dataset
from pydicom.tag import Tag

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.anchor import Anchor
from USRegQALib.io.dicom import frame_value, stated

_FORMAT_2D, _FORMATS_OVER_TIME = 1, (2, 3)
_TISSUE, _COLOUR_FLOW = 1, 2
_CENTIMETRES = 3
_REGIONS = Tag("SequenceOfUltrasoundRegions")


@dataclass(frozen=True, eq=False)
class Calibration:
    spacing_mm: tuple[float, float] | None
    """Across and down the picture."""
    tissue: Array | None = None
    """Booleans, `[j, i]`."""
    doubt: str = ""
    """Why there is no spacing, as words that follow the file's name."""
    anchor: Anchor | None = None
    """For the picture with its first pixel at the origin, and a spacing of 1 if it has none."""


def calibration(header: Dataset, frame: int = 0) -> Calibration:
    """From the ultrasound regions where there are any, else from Pixel Spacing."""
    regions = header.SequenceOfUltrasoundRegions if _REGIONS in header else []
    flat = [each for each in regions if each.get("RegionSpatialFormat") == _FORMAT_2D]
    # A colour box lies within the tissue region, so it matters only in a file that lists no other.
    for data_type in (_TISSUE, _COLOUR_FLOW):
        if views := [region for region in flat if region.get("RegionDataType") == data_type]:
            return _from_region(_only_view(views, header), header)
    if not flat and any(each.get("RegionSpatialFormat") in _FORMATS_OVER_TIME for each in regions):
        raise InputError(f"{_name(header)} shows only an M-mode or Doppler trace over time: export a B-mode image.")
    spacing = frame_value(header, frame, "PixelMeasuresSequence", "PixelSpacing")
    if not spacing or not all(0 < value < np.inf for value in spacing):
        return Calibration(None, doubt="has no calibration")
    down, across = map(float, spacing)
    extent_mm = (across * stated(header, "Columns"), down * stated(header, "Rows"))
    return Calibration((across, down), anchor=Anchor(np.eye(4), extent_mm))


def _name(header: Dataset) -> str:
    return str(getattr(header, "filename", None) or "The DICOM image")


def _only_view(regions: list[Dataset], header: Dataset) -> Dataset:
    """A region that lies within a larger one, at the same scale, is part of that view."""
    first, *others = sorted(regions, key=lambda region: -np.prod(np.diff(_corners(region), axis=0)))
    (low, high), steps = _corners(first), _steps_cm(first)
    within = [(low <= _corners(each)).all() and (_corners(each) <= high).all() for each in others]
    if not all(within) or not all(np.allclose(_steps_cm(each), steps, rtol=1e-3) for each in others):
        raise InputError(
            f"{_name(header)} shows {len(regions)} views in one picture, and they do not move as one: export a "
            "single view, or crop the picture to one and save that as PNG, TIFF or a video."
        )
    return first


def _corners(region: Dataset) -> Array:
    names = ("MinX0", "MinY0", "MaxX1", "MaxY1")
    return np.array([int(region[f"RegionLocation{name}"].value) for name in names]).reshape(2, 2)


def _steps_cm(region: Dataset) -> Array:
    return np.array([region.get(f"PhysicalDelta{axis}") or 0 for axis in "XY"], float)


def _from_region(region: Dataset, header: Dataset) -> Calibration:
    (x0, y0), (x1, y1) = corners = _corners(region)
    steps_mm = np.nan_to_num(10 * _steps_cm(region), posinf=0, neginf=0)
    # The last pixel is included, but scanners often write one past it. More means that the picture was resized.
    if not (x0 < x1 <= header.Columns and y0 < y1 <= header.Rows):
        doubt = (
            f"has a calibration region (to {x1}, {y1}) that does not fit its {header.Columns} x {header.Rows} pixels"
        )
        view = (*steps_mm, *corners.flat, *(region.get(f"ReferencePixel{axis}0") or 0 for axis in "XY"))
        return Calibration(None, doubt=doubt, anchor=Anchor(np.eye(4), view))
    tissue = np.zeros((header.Rows, header.Columns), bool)
    tissue[y0 : y1 + 1, x0 : x1 + 1] = True
    if {region.get(f"PhysicalUnits{axis}Direction") for axis in "XY"} != {_CENTIMETRES} or not steps_mm.all():
        doubt = "has an ultrasound region with no scale in centimetres"
        return Calibration(None, tissue, doubt, _anchor(region, np.ones(2), scaled=False))
    across, down = np.abs(steps_mm).tolist()
    return Calibration((across, down), tissue, anchor=_anchor(region, steps_mm, scaled=True))


def _anchor(region: Dataset, steps_mm: Array, scaled: bool) -> Anchor:
    """The reference pixel counts from the region's corner. A negative step means that the picture is mirrored."""
    low, high = _corners(region)
    reference = [region.get(f"ReferencePixel{axis}0") for axis in "XY"]
    there_mm = np.array([10 * scaled * (region.get(f"ReferencePixelPhysicalValue{axis}") or 0) for axis in "XY"])
    view = () if None not in reference else tuple(steps_mm * (high - low + 1))
    to_probe = np.diag([*np.sign(steps_mm), 1, 1])
    to_probe[:2, 3] = there_mm - steps_mm * (low + (0 if view else np.array(reference)))
    if not np.isfinite(to_probe).all():
        raise ValueError("the reference pixel is not a number")
    return Anchor(to_probe, view)
