"""The engine's images and targets as new nodes."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import slicer
from vtk.util.numpy_support import numpy_to_vtk

from USRegQALib.imaging import rigid
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.target import Box, Target
from USRegQALib.scene.nodes import colours, streams, transforms, volumes
from USRegQALib.scene.nodes.dicom import HEADERS, headers_text, tag_segment
from USRegQALib.scene.nodes.mrml import Node
from USRegQALib.scene.worker.sources import hashed_id


def add_volume(image: Image, name: str) -> Node:
    volume = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", _unique(name))
    fill_volume(volume, image)
    vouch_for(volume, image)
    volume.SetAttribute(HEADERS, headers_text(image.dicom))
    volume.CreateDefaultDisplayNodes()
    return volume


def fill_volume(volume: Node, image: Image) -> None:
    assert isinstance(image.geometry, Grid)
    voxels, index_to_lps = image.voxels, image.geometry.index_to_lps
    # Slicer would reverse a left-handed volume's slices on loading the scene, which looks like an edit.
    if np.linalg.det(index_to_lps) < 0:
        voxels = voxels[::-1]
        index_to_lps = index_to_lps @ rigid.compose((0, 0, len(voxels) - 1)) @ np.diag([1, 1, -1, 1])
    volume.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(transforms.flip_frame(index_to_lps)))
    # Slicer takes no booleans and no 64-bit integers.
    plain = voxels.dtype.kind == "f" or (voxels.dtype.kind != "b" and voxels.itemsize < 8)
    slicer.util.updateVolumeFromArray(volume, voxels if plain else voxels.astype(np.float32))


@contextmanager
def new_sequence(name: str, like: Node | None = None) -> Iterator[Node]:
    """A sequence to fill. It enters the scene only if the block ends well."""
    sequence = slicer.vtkMRMLSequenceNode()
    sequence.SetName(_unique(name))
    streams.index_like(sequence, like)
    yield sequence
    slicer.mrmlScene.AddNode(sequence)


def add_frame(sequence: Node, image: Image, index: str) -> None:
    frame = slicer.vtkMRMLScalarVolumeNode()
    fill_volume(frame, image)
    sequence.SetDataNodeAtValue(frame, index)
    vouch_for(sequence, image)


def vouch_for(node: Node, image: Image) -> None:
    """Keep with a volume or a sequence what the engine knew of its images, and a node could not tell."""
    volumes.confirm_spacing(node)
    node.SetAttribute(volumes.PATIENT_AXES, json.dumps(image.patient_axes))
    node.SetAttribute(volumes.PATIENT, hashed_id(image.patient_id) or None)


def add_target(target: Target, name: str) -> Node:
    if isinstance(target, Box):
        roi = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsROINode", _unique(name))
        roi.CreateDefaultDisplayNodes()
        roi.GetDisplayNode().SetFillVisibility(False)
        roi.GetDisplayNode().SetPropertiesLabelVisibility(False)
        roi.GetDisplayNode().SetSelectedColor(colours.YELLOW)
        roi.SetSize(target.size_mm)
        roi.SetAndObserveObjectToNodeMatrix(slicer.util.vtkMatrixFromArray(transforms.flip_frame(target.box_to_lps)))
        return roi
    return add_structures({"Target": target}, name)


def add_structures(masks: Mapping[str, Image], name: str) -> Node:
    """A segmentation of masks on one lattice, by their names."""
    segmentation = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", _unique(name))
    segmentation.CreateDefaultDisplayNodes()
    segmentation.GetDisplayNode().SetVisibility2DFill(False)
    lattice = None
    for label, mask in masks.items():
        assert isinstance(mask.geometry, Grid)
        lattice = mask.geometry.index_to_lps if lattice is None else lattice
        first = np.rint(np.linalg.solve(lattice, mask.geometry.index_to_lps[:, 3])[:3]).astype(int)
        labels = slicer.vtkOrientedImageData()
        labels.SetExtent(*np.column_stack([first, first + mask.size - 1]).ravel().tolist())
        labels.GetPointData().SetScalars(numpy_to_vtk((mask.voxels > 0).astype(np.uint8).ravel(), deep=True))
        labels.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(transforms.flip_frame(lattice)))
        colour = [colours.YELLOW] if len(masks) == 1 else []
        key = segmentation.AddSegmentFromBinaryLabelmapRepresentation(labels, label, *colour)
        tag_segment(segmentation.GetSegmentation().GetSegment(key), hashed_id(mask.patient_id), mask.dicom)
    return segmentation


def add_roi(volume: Node) -> Node:
    """A box about a prostate's size, along the volume's axes: where the slice views meet, or else in its middle."""
    volumes.read_volume(volume)  # Refuses what is no volume, or an empty one.
    index_to_ras = transforms.to_world_ras(volume) @ volumes.index_to_ras(volume)
    size = np.array(volume.GetImageData().GetDimensions())
    planes = [
        slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())
        for view in slicer.util.getNodesByClass("vtkMRMLSliceNode")
        if view.GetLayoutName() in ("Red", "Yellow", "Green")
    ]
    normals, index = np.array([plane[:3, 2] for plane in planes]), (size - 1) / 2
    if len(planes) == 3 and abs(np.linalg.det(normals)) > 0.1:
        meeting = np.linalg.solve(normals, [plane[:3, 2] @ plane[:3, 3] for plane in planes])
        looked_at = rigid.apply(np.linalg.inv(index_to_ras), meeting)
        index = looked_at if ((looked_at > 0) & (looked_at < size - 1)).all() else index
    box_to_ras = rigid.compose(rigid.apply(index_to_ras, index))
    left, _, right = np.linalg.svd(index_to_ras[:3, :3])
    box_to_ras[:3, :3] = left @ right
    box_to_ras[:3, 2] *= np.sign(np.linalg.det(box_to_ras))
    spacing_mm = np.linalg.norm(index_to_ras[:3, :3], axis=0)
    size_mm = np.maximum(np.minimum(40.0, 0.6 * size * spacing_mm), spacing_mm)
    return add_target(Box(transforms.flip_frame(box_to_ras), size_mm), "Target")


def _unique(name: str) -> str:
    return str(slicer.mrmlScene.GenerateUniqueName(name))
