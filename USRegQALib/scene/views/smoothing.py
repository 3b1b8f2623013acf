"""Copies of volumes with their speckle smoothed away. They are only looked at: never listed, measured or saved."""

from collections.abc import Collection

import slicer
import vtk

from USRegQALib.scene.nodes import transforms
from USRegQALib.scene.nodes.mrml import ROLE, Node, remove_node, set_reference

SIGMA_MM = 1.0
"""About a speckle cell, and well under the organs' outlines."""
_COPY, _ORIGINAL, _STAMP = "smoothed", "USRegQA.Original", "USRegQA.Stamp"


def smoothed(volume: Node) -> Node:
    """A volume that holds no image stands for itself."""
    if volume.GetImageData() is None:
        return volume
    copy = next((each for each in _copies() if each.GetNodeReference(_ORIGINAL) is volume), None) or _add_copy(volume)
    _follow(copy, volume)
    return copy


def follow_originals() -> None:
    """Wherever a volume has gone, and whatever it now holds, so does its copy."""
    for copy in _copies():
        if (volume := copy.GetNodeReference(_ORIGINAL)) is None or volume.GetImageData() is None:
            _discard(copy)
        else:
            _follow(copy, volume)


def discard_all_but(kept: Collection[Node]) -> None:
    for copy in _copies():
        if copy not in kept:
            _discard(copy)


def _copies() -> list[Node]:
    return [node for node in slicer.util.getNodesByClass("vtkMRMLVolumeNode") if node.GetAttribute(ROLE) == _COPY]


def _add_copy(volume: Node) -> Node:
    volume.CreateDefaultDisplayNodes()
    own, colour = volume.GetDisplayNode(), volume.IsA("vtkMRMLVectorVolumeNode")
    copy = slicer.vtkMRMLVectorVolumeNode() if colour else slicer.vtkMRMLScalarVolumeNode()
    display = type(own)()
    display.Copy(own)
    display.SetAutoWindowLevel(False)
    for node in (display, copy):
        node.SetHideFromEditors(True)
        node.SetSaveWithScene(False)
    copy.SetName(f"{volume.GetName()}, smoothed")
    copy.SetAttribute(ROLE, _COPY)
    set_reference(copy, _ORIGINAL, volume)
    copy.SetAndObserveDisplayNodeID(slicer.mrmlScene.AddNode(display).GetID())
    return slicer.mrmlScene.AddNode(copy)


def _follow(copy: Node, volume: Node) -> None:
    image, matrix = volume.GetImageData(), vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    if copy.GetAttribute(_STAMP) != (stamp := f"{image.GetMTime()} {slicer.util.arrayFromVTKMatrix(matrix).tolist()}"):
        blur = vtk.vtkImageGaussianSmooth(standard_deviations=[SIGMA_MM / mm for mm in volume.GetSpacing()])
        blur.SetRadiusFactor(3)
        blur.SetInputData(image)
        blur.Update()
        with slicer.util.NodeModify(copy):
            copy.SetIJKToRASMatrix(matrix)
            copy.SetAndObserveImageData(blur.GetOutput())
            copy.SetAttribute(_STAMP, stamp)
    transforms.set_parent(copy, volume.GetParentTransformNode())


def _discard(copy: Node) -> None:
    original = copy.GetNodeReferenceID(_ORIGINAL)
    for layers in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"):
        if layers.GetBackgroundVolumeID() == copy.GetID():
            layers.SetBackgroundVolumeID(original)
        if layers.GetForegroundVolumeID() == copy.GetID():
            layers.SetForegroundVolumeID(original)
    remove_node(copy)
