"""The target from a file: a mask, a segment of Slicer's .seg.nrrd, or Slicer's ROI box."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.geometry import Geometry, Grid
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.target import Box, Target, binary_mask
from USRegQALib.io.images import format_of, read_stored
from USRegQALib.io.reading import PathLike, read_json, reading
from USRegQALib.io.stored import Stored
from USRegQALib.io.text_header import read_text_header


def read_target(path: PathLike, fixed: Image, segment: str | None = None) -> Target:
    """`segment` is a segment's name or a label's number. A mask with no spacing of its own takes `fixed`'s."""
    path = Path(path)
    if path.suffix.lower() == ".fcsv":
        raise InputError(f"{path} holds points, not a box: draw an ROI in Slicer, or give a mask.")
    if path.suffix.lower() == ".json":
        return _read_box(path)
    if format_of(path) == "NRRD" and "Segment0_ID" in read_text_header(path).fields:
        mask = _read_segment(path, segment)
    else:
        mask = read_stored(path, as_mask=True)
        mask = replace(mask, voxels=_label(path, mask.voxels, segment))
    if not mask.voxels.any():
        raise InputError(f"The target in {path} is empty: none of its voxels is marked.")
    return Image(mask.voxels.view(np.uint8), _geometry(path, mask, fixed), patient_axes=fixed.patient_axes)


def _label(path: Path, voxels: Array, label: str | None) -> Array:
    if label is not None and not re.fullmatch(r"-?\d{1,18}(\.\d{1,3})?", str(label)):
        raise InputError(f"{path} has no named segments: give a label's number, not {label!r:.40}.")
    return binary_mask(voxels, str(path), None if label is None else float(label))


def _geometry(path: Path, mask: Stored, fixed: Image) -> Geometry:
    if mask.voxels.shape == fixed.voxels.shape and (mask.doubt or mask.unplaced or _respaced(mask.grid, fixed)):
        return fixed.geometry
    if mask.doubt:
        sizes = [" x ".join(map(str, each.voxels.shape[::-1])) for each in (mask, fixed)]
        raise InputError(f"{path} {mask.doubt}, so it must be the size of the fixed image, {sizes[1]}, not {sizes[0]}.")
    untracked_picture = fixed.dimensions == 2 and not fixed.patient_axes
    scaled = not np.allclose(fixed.spacing_mm[:2], 1)
    if mask.unit_spacing and untracked_picture and scaled and isinstance(fixed.geometry, Grid):
        # Drawn on the picture before it had a spacing, and cropped: its coordinates count the picture's pixels.
        return mask.grid.moved(fixed.geometry.index_to_lps)
    return mask.grid


def _respaced(grid: Grid, fixed: Image) -> bool:
    """Whether `fixed` lies on this grid but for its spacing, as it does once the user has corrected that."""
    scaled = grid.index_to_lps @ np.diag([*(fixed.spacing_mm / grid.spacing_mm), 1])
    return isinstance(fixed.geometry, Grid) and np.allclose(scaled, fixed.geometry.index_to_lps, atol=1e-4)


def _read_segment(path: Path, wanted: str | None) -> Stored:
    from USRegQALib.io.itk_image import read_itk_components

    layers, fields = read_itk_components(path, "NRRD")
    prefix = _segment_prefix(path, fields, wanted)
    with reading(path, "segmentation"):
        # Before Slicer 4.11 each segment had a layer of its own, and no label.
        layer = layers.voxels[..., int(fields.get(f"{prefix}_Layer", prefix.removeprefix("Segment")))]
        label = fields.get(f"{prefix}_LabelValue")
        return replace(layers, voxels=layer != 0 if label is None else layer == int(label))


def _segment_prefix(path: Path, fields: Mapping[str, str], wanted: str | None) -> str:
    prefixes = itertools.takewhile(lambda each: f"{each}_ID" in fields, (f"Segment{n}" for n in itertools.count()))
    names = {prefix: fields.get(f"{prefix}_Name", fields[f"{prefix}_ID"]) for prefix in prefixes}
    matches = [each for each in names if wanted is None or names[each].casefold() == str(wanted).strip().casefold()]
    if len(matches) != 1:
        problem = "several segments" if wanted is None else f"{len(matches) or 'no'} segments named {wanted!r}"
        listed = ", ".join(map(repr, names.values()))
        raise InputError(f"{path} has {problem}: name one of {listed} (--segment, or segment in Python).")
    return matches[0]


def _read_box(path: Path) -> Box:
    document = read_json(path)
    with reading(path, "Slicer markups"):
        boxes = [markup for markup in document["markups"] if markup["type"] == "ROI"]
        if not boxes:
            raise InputError(f"{path} holds points, not a box: draw an ROI in Slicer, or give a mask.")
        if len(boxes) > 1:
            raise InputError(f"{path} holds {len(boxes)} ROI boxes: save the target alone.")
        (box,) = boxes
        if box.get("insideOut"):
            raise InputError(f"The ROI in {path} is inside out: the target must be the inside of a box.")
        if box.get("coordinateUnits", "mm") != "mm":
            raise InputError(f"The ROI in {path} is not in mm.")
        matrix = np.eye(4)
        matrix[:3, :3] = np.reshape(box.get("orientation", np.eye(3)), (3, 3))
        matrix[:3, 3] = np.reshape(box["center"], 3)
        to_lps = {"LPS": (1, 1, 1, 1), "RAS": (-1, -1, 1, 1)}[box.get("coordinateSystem", "LPS")]
        return Box(np.diag(to_lps) @ matrix, box["size"])
