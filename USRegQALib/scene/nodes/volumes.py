"""Volumes and points out of the scene. Voxels are not copied, and nothing is changed."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging import rigid
from USRegQALib.io.fan import fan_layout
from USRegQALib.scene.nodes import transforms
from USRegQALib.scene.nodes.dicom import HEADERS, headers_from
from USRegQALib.scene.nodes.mrml import Node, is_a, name_of
from USRegQALib.scene.worker.sources import NodeImage

FAN = "USRegQA.Fan"
"""On a node that holds a swept probe's raw samples: the description of their geometry, as JSON."""
SAMPLES = "USRegQA.Samples"
"""On their scan-converted picture: a reference to that node, and an attribute with the picture's first geometry."""
PATIENT_AXES = "USRegQA.PatientAxes"
PATIENT = "USRegQA.PatientHash"
_CONFIRMED = "USRegQA.ConfirmedSpacing"
DECLARED = (FAN, PATIENT_AXES, PATIENT, _CONFIRMED, HEADERS)
"""The attributes that say how a node's voxels are to be read."""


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
    parents = transforms.own_parents(volume, left_out)
    if not volume.GetAttribute(SAMPLES):
        return read_placed(volume, volume, parents)
    # Wherever the picture has been moved, the samples that it stands for go too.
    index_to_lps = transforms.flip_frame(transforms.chain_ras(volume, parents) @ index_to_ras(volume))
    samples, first_place = samples_behind(volume), json.loads(volume.GetAttribute(SAMPLES))
    return replace(read_placed(samples, samples, []), index_to_lps=index_to_lps @ np.linalg.inv(first_place))


def read_placed(volume: Node, owner: Node, parents: list[Node]) -> NodeImage:
    """`owner` is the sequence that the volume is a frame of, or else the volume itself."""
    to_world, fan = transforms.chain_ras(owner, parents), owner.GetAttribute(FAN)
    return NodeImage(
        owner.GetID(),
        owner.GetName(),
        voxels_of(volume.GetImageData(), owner.GetName()),
        transforms.flip_transform(to_world) if fan else transforms.flip_frame(to_world @ index_to_ras(volume)),
        volume.GetImageData().GetMTime(),
        transformed=bool(parents),
        patient_axes=json.loads(owner.GetAttribute(PATIENT_AXES) or "null"),
        spacing_confirmed=owner.GetAttribute(_CONFIRMED) == _spacing_text(volume),
        patient_hash=owner.GetAttribute(PATIENT) or "",
        files=_files(volume),
        fan=fan_layout(json.loads(fan)) if fan else None,
        dicom=headers_from(owner.GetAttribute(HEADERS)),
    )


def samples_behind(node: Node) -> Node:
    """The raw samples that a picture of fan data stands for. Any other node stands for itself."""
    if not is_a(node, "vtkMRMLNode"):
        raise InputError(f"{name_of(node)} is not a volume or a sequence node.")
    if node.GetNodeReference(SAMPLES) is None and node.GetAttribute(SAMPLES):
        raise InputError(f"{node.GetName()} is a picture of fan data that has been removed from the scene.")
    return node.GetNodeReference(SAMPLES) or node


def read_points_lps(points: Node, left_out: Node | None = None) -> Array:
    """A point list's placed points, in the world, as (n, 3)."""
    if not is_a(points, "vtkMRMLMarkupsNode"):
        raise InputError(f"{name_of(points)} is not a point list.")
    placed = [
        points.GetNthControlPointPosition(index)
        for index in range(points.GetNumberOfControlPoints())
        if points.GetNthControlPointPositionStatus(index) == points.PositionDefined
    ]
    return transforms.flip_points(rigid.apply(transforms.to_world_ras(points, left_out), np.reshape(placed, (-1, 3))))


def index_to_ras(volume: Node) -> Array:
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix) @ first_index(volume.GetImageData())


def first_index(image: Any) -> Array:
    """From an array's indices to VTK's, which need not start at 0."""
    return rigid.compose((0, 0, 0) if image is None else image.GetExtent()[::2])


def voxels_of(image: Any, name: str) -> Array:
    if image is None or image.GetPointData().GetScalars() is None or not image.GetNumberOfPoints():
        raise InputError(f"{name} holds no image.")
    values = vtk_to_numpy(image.GetPointData().GetScalars())
    if values.shape[1:] > (4,):
        raise InputError(f"{name} has {values.shape[1]} values a voxel: if they are frames, load it as a sequence.")
    return values.reshape(*image.GetDimensions()[::-1], *values.shape[1:])


def _spacing_text(volume: Node) -> str:
    return " ".join(f"{mm:.6g}" for mm in volume.GetSpacing())


def _files(volume: Node) -> tuple[str, ...]:
    """Through the DICOM module, or through Add Data."""
    uids, storage = (volume.GetAttribute("DICOM.instanceUIDs") or "").split(), volume.GetStorageNode()
    database = getattr(slicer, "dicomDatabase", None)
    paths = [database.fileForInstance(uids[0])] if uids and database else []
    paths += [storage.GetFullNameFromFileName()] if storage is not None and storage.GetFileName() else []
    return tuple(paths)
