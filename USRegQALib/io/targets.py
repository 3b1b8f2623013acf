"""The target from a file: a mask, a segment of Slicer's .seg.nrrd, or Slicer's ROI box."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.target import Box, Target, binary_mask
from USRegQALib.io.formats import VOLUMES, format_of, read_stored, read_volume_header
from USRegQALib.io.formats.header import VolumeHeader
from USRegQALib.io.formats.voxels import grey_of, read_channels
from USRegQALib.io.frame_masks import as_drawn_on, frame_of_mask
from USRegQALib.io.reading import PathLike, read_json, reading
from USRegQALib.io.spacing import mask_geometry


def read_target(path: PathLike, fixed: Image, segment: str | None = None) -> Target:
    """`segment` is a segment's name or a label's number. A mask with no spacing of its own takes `fixed`'s."""
    path = Path(path)
    if path.suffix.lower() == ".fcsv":
        raise InputError(f"{path} holds points, not a box: draw an ROI in Slicer, or give a mask.")
    if path.suffix.lower() == ".json":
        return _read_box(path)
    header = read_volume_header(path) if format_of(path) in VOLUMES else None
    if header is None:
        mask = read_stored(path, slice_spacing_given=True, as_mask=True)
    else:
        channels = read_channels(header, frame_of_mask(header, fixed))
        mask = header.stored(
            _segment(header, channels, segment) if header.is_segmentation else grey_of(header, channels)
        )
    mask = as_drawn_on(path, mask, fixed)
    if not (header and header.is_segmentation):
        mask = replace(mask, voxels=_label(path, mask.voxels, segment))
    if not mask.voxels.any():
        where = f" on frame {fixed.frame_index}, the reference" if header and header.frames > 1 else ""
        raise InputError(f"The target in {path} is empty: none of its voxels is marked{where}.")
    return Image(mask.voxels.view(np.uint8), mask_geometry(path, mask, fixed), patient_axes=fixed.patient_axes)


def _label(path: Path, voxels: Array, label: str | None) -> Array:
    if label is not None and not re.fullmatch(r"-?\d{1,18}(\.\d{1,3})?", str(label)):
        raise InputError(f"{path} has no named segments: give a label's number, not {label!r:.40}.")
    return binary_mask(voxels, str(path), None if label is None else float(label))


def _segment(header: VolumeHeader, layers: Array, wanted: str | None) -> Array:
    fields = header.fields
    prefix = _segment_prefix(header.path, fields, wanted)
    with reading(header.path, "segmentation"):
        # Before Slicer 4.11 each segment had a layer of its own, and no label.
        layer = layers[..., int(fields.get(f"{prefix}_Layer", prefix.removeprefix("Segment")))]
        label = fields.get(f"{prefix}_LabelValue")
        return layer != 0 if label is None else layer == int(label)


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
