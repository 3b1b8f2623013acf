"""Nodes for tests, made without the product's help."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import slicer

FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])


def add_volume(image, name="Volume", kind="vtkMRMLScalarVolumeNode"):
    node = slicer.mrmlScene.AddNewNodeByClass(kind, name)
    return fill(node, image)


def fill(node, image):
    slicer.util.updateVolumeFromArray(
        node, image.voxels.astype(np.uint8) if image.voxels.dtype == bool else image.voxels
    )
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(FLIP @ image.geometry.index_to_lps))
    return node


def rescanned(image, motion=None, seed=0):
    """The image after a motion, with a little new noise: the engine does not accept the same scan twice."""
    noise = np.random.default_rng(seed).integers(0, 8, image.voxels.shape, dtype=np.uint8)
    return replace(image, voxels=image.voxels ^ noise * (image.voxels > 7)).moved(
        np.eye(4) if motion is None else motion
    )


def add_case(case):
    """The volumes' spacing is confirmed."""
    from USRegQALib.scene.nodes.volumes import confirm_spacing

    fixed, moving = add_volume(case.fixed, "Plan"), add_volume(case.moving, "Today")
    target = add_volume(case.target, "Prostate", "vtkMRMLLabelMapVolumeNode")
    confirm_spacing(fixed)
    confirm_spacing(moving)
    return SimpleNamespace(case=case, fixed=fixed, moving=moving, target=target, nodes=(fixed, moving, target))


def add_sequence(images, indices, name="Session", unit="s"):
    sequence = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode", name)
    sequence.SetIndexUnit(unit)
    for image, index in zip(images, indices, strict=True):
        sequence.SetDataNodeAtValue(fill(slicer.vtkMRMLScalarVolumeNode(), image), str(index))
    return sequence


def load_volume(path, labels=False):
    """With Slicer's own reader."""
    return slicer.modules.volumes.logic().AddArchetypeVolume(str(path), path.name.split(".")[0], int(labels))


def add_transform(to_parent, *children, name="Transform"):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode", name)
    slicer.util.updateTransformMatrixFromArray(node, np.asarray(to_parent, float))
    for child in children:
        child.SetAndObserveTransformNodeID(node.GetID())
    return node


def add_points(*points_ras):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", "Points")
    for point in points_ras:
        node.AddControlPoint(*map(float, point))
    return node


def to_world(node):
    """Where Slicer itself draws a node."""
    parent = node.GetParentTransformNode()
    return np.eye(4) if parent is None else slicer.util.arrayFromTransformMatrix(parent, toWorld=True)


def census():
    """The IDs of the nodes that a user can see."""
    return {node.GetID() for node in slicer.mrmlScene.GetNodes() if not node.GetHideFromEditors()}
