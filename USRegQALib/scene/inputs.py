"""Volumes, targets and points out of the scene. Voxels are not copied, and nothing is changed."""

import json
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging import rigid
from USRegQALib.imaging.target import Box
from USRegQALib.io.fan import fan_layout
from USRegQALib.scene import frames
from USRegQALib.scene.frames import Node
from USRegQALib.scene.worker.sources import NodeImage

FAN = "USRegQA.Fan"
"""On a node that holds a swept probe's raw samples: the description of their geometry, as JSON."""
SAMPLES = "USRegQA.Samples"
"""On their scan-converted picture: a reference to that node, and an attribute with the picture's first geometry."""
PATIENT_AXES = "USRegQA.PatientAxes"
_CONFIRMED = "USRegQA.ConfirmedSpacing"
DECLARED = (FAN, PATIENT_AXES, _CONFIRMED)
"""The attributes that say how a node's voxels are to be read."""


def is_a(node: Any, kind: str) -> bool:
    return isinstance(node, slicer.vtkMRMLNode) and bool(node.IsA(kind))


def name_of(node: Any) -> str:
    return node.GetName() if is_a(node, "vtkMRMLNode") else repr(node)[:40]


def check_volume(node: Any) -> None:
    if not is_a(node, "vtkMRMLScalarVolumeNode"):
        raise InputError(f"{name_of(node)} is not a volume node.")


def confirm_spacing(node: Node) -> None:
    """Vouch for a volume's or a sequence's spacing. It lapses when the spacing changes."""
    volume = node.GetNthDataNode(0) if is_a(node, "vtkMRMLSequenceNode") else node
    check_volume(volume)
    node.SetAttribute(_CONFIRMED, _spacing_text(volume))


def read_volume(volume: Node, left_out: Node | None = None) -> NodeImage:
    check_volume(volume)
    parents = [parent for parent in frames.own_parents(volume) if parent is not left_out]
    if not volume.GetAttribute(SAMPLES):
        return read_placed(volume, volume, parents)
    # Wherever the picture has been moved, the samples that it stands for go too.
    index_to_lps = frames.flip_frame(frames.chain_ras(volume, parents) @ index_to_ras(volume))
    samples, first_place = samples_behind(volume), json.loads(volume.GetAttribute(SAMPLES))
    return replace(read_placed(samples, samples, []), index_to_lps=index_to_lps @ np.linalg.inv(first_place))


def read_placed(volume: Node, owner: Node, parents: list[Node]) -> NodeImage:
    """`owner` is the sequence that the volume is a frame of, or else the volume itself."""
    to_world, fan = frames.chain_ras(owner, parents), owner.GetAttribute(FAN)
    return NodeImage(
        owner.GetID(),
        owner.GetName(),
        _voxels(volume.GetImageData(), owner.GetName()),
        frames.flip_transform(to_world) if fan else frames.flip_frame(to_world @ index_to_ras(volume)),
        volume.GetImageData().GetMTime(),
        transformed=bool(parents),
        patient_axes=json.loads(owner.GetAttribute(PATIENT_AXES) or "null"),
        spacing_confirmed=owner.GetAttribute(_CONFIRMED) == _spacing_text(volume),
        dicom_path=_dicom_path(volume),
        fan=fan_layout(json.loads(fan)) if fan else None,
    )


def samples_behind(node: Node) -> Node:
    """The raw samples that a picture of fan data stands for. Any other node stands for itself."""
    if not is_a(node, "vtkMRMLNode"):
        raise InputError(f"{name_of(node)} is not a volume or a sequence node.")
    if node.GetNodeReference(SAMPLES) is None and node.GetAttribute(SAMPLES):
        raise InputError(f"{node.GetName()} is a picture of fan data that has been removed from the scene.")
    return node.GetNodeReference(SAMPLES) or node


def read_target(target: Node | None, segment: str | int | None = None, afresh: bool = True) -> NodeImage | Box | None:
    """`segment` is a segment's name or ID, or a label's number. Unless `afresh`, VTK is trusted to know of any edit."""
    if target is None:
        return None
    if afresh:
        _mask.cache_clear()
    segment = checked_segment(target, segment)
    if is_a(target, "vtkMRMLMarkupsROINode"):
        box_to_ras = frames.to_world_ras(target) @ slicer.util.arrayFromVTKMatrix(target.GetObjectToNodeMatrix())
        return Box(frames.flip_frame(box_to_ras), target.GetSize())
    if is_a(target, "vtkMRMLSegmentationNode"):
        segmentation = target.GetSegmentation()
        source = segmentation.GetSegment(segment).GetRepresentation(segmentation.GetSourceRepresentationName())
    elif is_a(target, "vtkMRMLScalarVolumeNode"):
        source = target.GetImageData()
    else:
        raise InputError(f"{name_of(target)} cannot be a target: give an ROI, a segmentation or a label map.")
    voxels, local = _mask(target, segment, (target.GetMTime(), source and source.GetMTime()))
    if not voxels.size:
        raise InputError(f"The target {target.GetName()} is empty: none of its voxels is marked.")
    return NodeImage(
        target.GetID(), target.GetName(), voxels, frames.flip_frame(frames.to_world_ras(target) @ local), 0
    )


def checked_segment(target: Node | None, segment: str | int | None) -> str | int | None:
    """A segment's ID, given its ID or name; a label's number; or None where the target is whole."""
    if target is not None and is_a(target, "vtkMRMLSegmentationNode"):
        names = segment_names(target)
        found = [segment] if segment in names else [key for key, name in names.items() if segment in (None, name)]
        if len(found) != 1:
            choice = f"choose one of its segments ({', '.join(names.values())})" if names else "it has no segments"
            raise InputError(f"{target.GetName()} does not say what the target is: {choice}.")
        return found[0]
    if segment is not None and not (is_a(target, "vtkMRMLScalarVolumeNode") and str(segment).isdecimal()):
        raise InputError(f"The target has no segment {segment!r}: only segmentations and label maps have them.")
    return None if segment is None else int(segment)


def segment_names(node: Node | None) -> dict[str, str]:
    """By ID. Empty unless the node is a segmentation."""
    if node is None or not is_a(node, "vtkMRMLSegmentationNode"):
        return {}
    return {key: node.GetSegmentation().GetSegment(key).GetName() for key in node.GetSegmentation().GetSegmentIDs()}


def read_points_lps(points: Node, left_out: Node | None = None) -> Array:
    """A point list's placed points, in the world, as (n, 3)."""
    if not is_a(points, "vtkMRMLMarkupsNode"):
        raise InputError(f"{name_of(points)} is not a point list.")
    placed = [
        points.GetNthControlPointPosition(index)
        for index in range(points.GetNumberOfControlPoints())
        if points.GetNthControlPointPositionStatus(index) == points.PositionDefined
    ]
    return frames.flip_points(rigid.apply(frames.to_world_ras(points, left_out), np.reshape(placed, (-1, 3))))


def index_to_ras(volume: Node) -> Array:
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix) @ _first_index(volume.GetImageData())


def _first_index(image: Any) -> Array:
    return _translation((0, 0, 0) if image is None else image.GetExtent()[::2])


def _translation(shift: Any) -> Array:
    matrix = np.eye(4)
    matrix[:3, 3] = shift
    return matrix


def _voxels(image: Any, name: str) -> Array:
    if image is None or image.GetPointData().GetScalars() is None or not image.GetNumberOfPoints():
        raise InputError(f"{name} holds no image.")
    values = vtk_to_numpy(image.GetPointData().GetScalars())
    if values.shape[1:] > (4,):
        raise InputError(f"{name} has {values.shape[1]} values a voxel: if they are frames, load it as a sequence.")
    return values.reshape(*image.GetDimensions()[::-1], *values.shape[1:])


@lru_cache(maxsize=1)
def _mask(node: Node, key: Any, stamps: Any) -> tuple[Array, Array]:
    """Kept while the stamps stay, since a large mask is slow to cut out and the panel asks at every refresh."""
    if node.IsA("vtkMRMLScalarVolumeNode"):
        return _cropped(_voxels(node.GetImageData(), node.GetName()), key, index_to_ras(node))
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
        _voxels(labels, node.GetName()), None, slicer.util.arrayFromVTKMatrix(matrix) @ _first_index(labels)
    )


def _cropped(labels: Array, label: int | None, index_to_local: Array) -> tuple[Array, Array]:
    """Saving a segmentation changes its extent; cut to its content, a mask is the same before and after.

    One empty voxel stays around it, so that interpolation finds the same edge as in the whole mask.
    """
    if labels.ndim != 3:
        raise InputError("A colour volume cannot be a target: give an ROI, a segmentation or a label map.")
    # Slices with nothing in them are passed over without a temporary of the volume's size.
    used = np.flatnonzero(labels.reshape(len(labels), -1).max(axis=1))
    first_used, labels = (used[0], labels[used[0] : used[-1] + 1]) if len(used) else (0, labels[:0])
    mask = labels > 0 if label is None else labels == label
    rows = np.asarray(mask.any(axis=2))
    if not rows.any():
        return np.empty(0), index_to_local
    k, j = np.flatnonzero(rows.any(axis=1)), np.flatnonzero(rows.any(axis=0))
    slab = mask[k[0] : k[-1] + 1, j[0] : j[-1] + 1]
    i = np.flatnonzero(slab.any(axis=(0, 1)))
    content = slab[..., i[0] : i[-1] + 1]
    rim = (np.array(content.shape) > 1).astype(int)
    first = np.array([i[0], j[0], first_used + k[0]]) - rim[::-1]
    return np.pad(content.astype(np.uint8), rim[:, None]), index_to_local @ _translation(first)


def _spacing_text(volume: Node) -> str:
    return " ".join(f"{mm:.6g}" for mm in volume.GetSpacing())


def _dicom_path(volume: Node) -> str | None:
    """The file that the volume came from, through the DICOM module or through Add Data, if it is still there."""
    uids, storage = (volume.GetAttribute("DICOM.instanceUIDs") or "").split(), volume.GetStorageNode()
    database = getattr(slicer, "dicomDatabase", None)
    paths = [database.fileForInstance(uids[0])] if uids and database else []
    paths += [storage.GetFullNameFromFileName()] if storage is not None and storage.GetFileName() else []
    return next(filter(_is_dicom, paths), None)


@lru_cache(maxsize=16)
def _is_dicom(path: str) -> bool:
    """Not through pydicom, which is slow to import."""
    try:
        with Path(path).open("rb") as file:
            return file.read(132)[128:] == b"DICM"
    except OSError:
        return False
