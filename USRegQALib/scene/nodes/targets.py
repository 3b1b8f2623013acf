"""A target out of the scene: an ROI as a box, a segment or a label as a mask cut to its content."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import slicer
import vtk

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging import rigid
from USRegQALib.imaging.target import Box, binary_mask
from USRegQALib.scene.nodes import transforms
from USRegQALib.scene.nodes.dicom import segment_headers
from USRegQALib.scene.nodes.mrml import Node, is_a, name_of
from USRegQALib.scene.nodes.volumes import first_index, index_to_ras, voxels_of
from USRegQALib.scene.worker.sources import NodeImage

_HOW_TO_CHOOSE = "from the list under the target, or as segment in the console"
_labels: dict[int, list[int]] = {}
"""By the stamp of their voxels."""


def read_target(
    target: Node | None, segment: str | int | None, afresh: bool = True, merged_labels: bool = False
) -> NodeImage | Box | None:
    """`segment` is a segment's name or ID, or a label's number. Unless `afresh`, VTK is trusted to know of any edit."""
    if target is None:
        return None
    if afresh:
        forget_masks()
    segment = checked_segment(target, segment)
    if is_a(target, "vtkMRMLMarkupsROINode"):
        box_to_ras = transforms.to_world_ras(target) @ slicer.util.arrayFromVTKMatrix(target.GetObjectToNodeMatrix())
        return Box(transforms.flip_frame(box_to_ras), target.GetSize())
    if is_a(target, "vtkMRMLSegmentationNode"):
        segmentation = target.GetSegmentation()
        source = segmentation.GetSegment(segment).GetRepresentation(segmentation.GetSourceRepresentationName())
    elif is_a(target, "vtkMRMLScalarVolumeNode"):
        source = target.GetImageData()
    else:
        raise InputError(f"{name_of(target)} cannot be a target: give an ROI, a segmentation or a label map.")
    voxels, local = _mask(target, segment, merged_labels, (target.GetMTime(), source and source.GetMTime()))
    if not voxels.size:
        raise InputError(f"The target {target.GetName()} is empty: none of its voxels is marked.")
    index_to_lps = transforms.flip_frame(transforms.to_world_ras(target) @ local)
    mask = NodeImage(target.GetID(), target.GetName(), voxels, index_to_lps, stamp=0)
    if not is_a(target, "vtkMRMLSegmentationNode"):
        return mask
    patient_hash, source = segment_headers(segmentation.GetSegment(segment))
    return replace(mask, patient_hash=patient_hash, dicom=source)


def forget_masks() -> None:
    _mask.cache_clear()


def checked_segment(target: Node | None, segment: str | int | None) -> str | int | None:
    """A segment's ID, given its ID or name; a label's number; or None where the target is whole."""
    if target is not None and is_a(target, "vtkMRMLSegmentationNode"):
        names = segment_names(target)
        found = [segment] if segment in names else [key for key, name in names.items() if segment in (None, name)]
        if len(found) != 1:
            choice = (
                f"choose one of its segments ({', '.join(names.values())}) {_HOW_TO_CHOOSE}"
                if names
                else "it has no segments"
            )
            raise InputError(f"{target.GetName()} does not say what the target is: {choice}.")
        return found[0]
    if segment is not None and not (is_a(target, "vtkMRMLScalarVolumeNode") and re.fullmatch(r"-?\d+", str(segment))):
        raise InputError(f"The target has no segment {segment!r}: only segmentations and label maps have them.")
    return None if segment is None else int(segment)


def segment_names(node: Node | None) -> dict[Any, str]:
    """What there is to choose from: a segmentation's segments by ID, or a label map's labels by number."""
    if node is not None and node.IsA("vtkMRMLSegmentationNode"):
        return {key: node.GetSegmentation().GetSegment(key).GetName() for key in node.GetSegmentation().GetSegmentIDs()}
    if node is None or not node.IsA("vtkMRMLLabelMapVolumeNode") or (image := node.GetImageData()) is None:
        return {}
    if image.GetMTime() not in _labels:
        with suppress(InputError):
            voxels = voxels_of(image, node.GetName())
            _labels[image.GetMTime()] = np.unique(voxels[voxels != 0].astype(int)).tolist()
    return {label: f"Label {label}" for label in _labels.get(image.GetMTime(), ())}


def segment_option(target: Node | None, segment: str | int | None) -> str | None:
    """The choice as a record states it: a label's number, or a segment's name where there are several."""
    if isinstance(segment, str) and is_a(target, "vtkMRMLSegmentationNode"):
        return names.get(segment) if len(names := segment_names(target)) > 1 else None
    return None if segment is None else str(segment)


@lru_cache(maxsize=1)
def _mask(node: Node, key: Any, merged_labels: bool, stamps: Any) -> tuple[Array, Array]:
    """Kept while the stamps stay, since a large mask is slow to cut out and the panel asks at every refresh."""
    if node.IsA("vtkMRMLScalarVolumeNode"):
        rule = partial(binary_mask, name=node.GetName(), label=key, argument=_HOW_TO_CHOOSE)
        voxels = voxels_of(node.GetImageData(), node.GetName())
        return _cropped(voxels, _marked if merged_labels and key is None else rule, index_to_ras(node))
    labels = slicer.vtkOrientedImageData()
    if node.GetSegmentation().ContainsRepresentation("Binary labelmap"):
        node.GetBinaryLabelmapRepresentation(key, labels)
    else:
        slicer.vtkSlicerSegmentationsModuleLogic.GetSegmentBinaryLabelmapRepresentation(node, key, labels, False)
    if labels.IsEmpty():
        return np.empty(0), np.eye(4)
    matrix = vtk.vtkMatrix4x4()
    labels.GetImageToWorldMatrix(matrix)
    return _cropped(
        voxels_of(labels, node.GetName()), _marked, slicer.util.arrayFromVTKMatrix(matrix) @ first_index(labels)
    )


def _marked(labels: Array) -> Array:
    return labels > 0


def _cropped(labels: Array, to_mask: Callable[[Array], Array], index_to_local: Array) -> tuple[Array, Array]:
    """Saving a segmentation changes its extent; cut to its content, a mask is the same before and after.

    One empty voxel stays around it, so that interpolation finds the same edge as in the whole mask.
    """
    if labels.ndim != 3:
        raise InputError("A colour volume cannot be a target: give an ROI, a segmentation or a label map.")
    # Slices with nothing in them are passed over without a temporary of the volume's size.
    used = np.flatnonzero(labels.reshape(len(labels), -1).any(axis=1))
    if not len(used):
        return np.empty(0), index_to_local
    first_used = max(used[0] - 1, 0)
    mask = to_mask(labels[first_used : used[-1] + 2])
    rows = np.asarray(mask.any(axis=2))
    if not rows.any():
        return np.empty(0), index_to_local
    k, j = np.flatnonzero(rows.any(axis=1)), np.flatnonzero(rows.any(axis=0))
    slab = mask[k[0] : k[-1] + 1, j[0] : j[-1] + 1]
    i = np.flatnonzero(slab.any(axis=(0, 1)))
    content = slab[..., i[0] : i[-1] + 1]
    rim = (np.array(content.shape) > 1).astype(int)
    first = np.array([i[0], j[0], first_used + k[0]]) - rim[::-1]
    return np.pad(content.astype(np.uint8), rim[:, None]), index_to_local @ rigid.compose(first)
