"""The size of a DICOM image's pixels, and which of them are scan (PS3.3 C.8.5.5, US Region Calibration)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydicom import Dataset

from USRegQALib.arrays import Array
from USRegQALib.imaging.geometry import Grid
from USRegQALib.io.dicom import patient_id
from USRegQALib.io.stored import StoredImage

_FORMAT_2D = 1
_TISSUE, _COLOUR_FLOW = 1, 2
_CENTIMETRES = 3


@dataclass(frozen=True, eq=False)
class Calibration:
    spacing_mm: tuple[float, float] | None
    """Across and down the picture."""
    tissue: Array | None = None
    """Booleans, `[j, i]`."""
    doubt: str = ""
    """Why there is no spacing, as words that follow the file's name."""

    def stored(self, header: Dataset, voxels: Array, pose: Array, patient_axes: bool) -> StoredImage:
        """`pose` places the voxels but for the pixels' size."""
        grid = Grid(pose @ np.diag([*(self.spacing_mm or (1, 1)), 1, 1]))
        square = bool(self.spacing_mm) or len(set(header.get("PixelAspectRatio") or [1])) == 1
        return StoredImage(voxels, grid, patient_axes, self.doubt, self.tissue, square, patient_id(header))


def calibration(header: Dataset) -> Calibration:
    """From the ultrasound regions where there are any, else from Pixel Spacing."""
    flat = [
        each
        for each in header.get("SequenceOfUltrasoundRegions") or []
        if each.get("RegionSpatialFormat") == _FORMAT_2D
    ]
    # A colour box lies within the tissue region, so it matters only in a file that lists no other.
    for data_type in (_TISSUE, _COLOUR_FLOW):
        if regions := [region for region in flat if region.get("RegionDataType") == data_type]:
            return _from_regions(regions, header)
    spacing = frame_value(header, 0, "PixelMeasuresSequence", "PixelSpacing")
    if not spacing or not all(0 < value < np.inf for value in spacing):
        return Calibration(None, doubt="has no calibration")
    down, across = spacing
    return Calibration((float(across), float(down)))


def frame_value(header: Dataset, frame: int, group: str, keyword: str) -> Any:
    """An attribute of one frame, from wherever classic and enhanced files keep it."""
    own = (header.get("PerFrameFunctionalGroupsSequence") or [])[frame : frame + 1]
    for groups in [*own, *(header.get("SharedFunctionalGroupsSequence") or [])]:
        if groups.get(group) and keyword in groups.get(group)[0]:
            return groups.get(group)[0].get(keyword)
    return header.get(keyword)


def _from_regions(regions: list[Dataset], header: Dataset) -> Calibration:
    tissue = np.zeros((header.Rows, header.Columns), bool)
    for region in regions:
        x0, y0 = region.RegionLocationMinX0, region.RegionLocationMinY0
        x1, y1 = region.RegionLocationMaxX1, region.RegionLocationMaxY1
        # The last pixel is included, but scanners often write one past it. More means that the picture was resized.
        if not (x0 < x1 <= header.Columns and y0 < y1 <= header.Rows):
            size = f"{header.Columns} x {header.Rows}"
            return Calibration(
                None, doubt=f"has a calibration region (to {x1}, {y1}) that does not fit its {size} pixels"
            )
        tissue[y0 : y1 + 1, x0 : x1 + 1] = True
    units = {region.get(f"PhysicalUnits{axis}Direction") for region in regions for axis in "XY"}
    # A negative step says only that the scale's numbers run the other way.
    steps_mm = 10 * np.abs([[region.get(f"PhysicalDelta{axis}") or 0 for axis in "XY"] for region in regions])
    if units != {_CENTIMETRES} or not ((steps_mm > 0) & (steps_mm < np.inf)).all():
        return Calibration(None, tissue, "has an ultrasound region with no scale in centimetres")
    if not np.allclose(steps_mm, steps_mm[0], rtol=1e-3):
        return Calibration(None, tissue, "shows several views at different scales")
    return Calibration((float(steps_mm[0, 0]), float(steps_mm[0, 1])), tissue)
