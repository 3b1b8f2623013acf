"""The chosen target in the views. One is drawn at a time, and nothing that is drawn may cover the images."""

import json
from contextlib import suppress
from typing import Any

import numpy as np
import slicer

from USRegQALib.errors import InputError
from USRegQALib.scene.nodes import colours, targets, transforms
from USRegQALib.scene.nodes.mrml import ROLE, Node, remove_node
from USRegQALib.scene.views import figures

LABEL_OUTLINE = "label outline"
_OWN_LOOK = "USRegQA.OwnLook"
_SEE_THROUGH = {
    "vtkMRMLSegmentationDisplayNode": {"Visibility2DFill": False, "Visibility2DOutline": True, "Visibility3D": False},
    "vtkMRMLMarkupsROIDisplayNode": {"FillVisibility": False},
}


class TargetDisplay:
    def __init__(self) -> None:
        self._drawn: Node | None = None
        self._outline: Node | None = None
        self._outlined: Any = None

    def draw(self, target: Node | None, segment: str | int | None) -> None:
        """In place of the last one. While it stays the target, the user may hide it."""
        if target is not self._drawn:
            _set_shown(self._drawn, False)
            _set_shown(target, True)
            self._drawn = target
        self._outline_labels(target if target is not None and target.IsA("vtkMRMLVolumeNode") else None, segment)

    def forget(self) -> None:
        self._drawn = self._outline = self._outlined = None

    def _outline_labels(self, labels: Node | None, segment: str | int | None) -> None:
        """A label map has no outline of its own, so it gets a model, which is neither listed nor saved."""
        state = None
        if labels is not None and (image := labels.GetImageData()) is not None:
            with suppress(InputError):
                state = labels.GetMTime(), image.GetMTime(), segment, transforms.to_world_ras(labels).tobytes()
        if state == self._outlined:
            return
        self._outlined, surface = state, None
        if state is not None:
            with suppress(InputError):  # It is empty, or one of its labels has yet to be chosen.
                surface = figures.target_outline(targets.read_target(labels, segment, afresh=False), np.zeros(3))
        if surface is not None:
            self._outline = self._outline or _add_outline()
            self._outline.SetAndObservePolyData(surface)
        elif self._outline is not None:
            remove_node(self._outline)
            self._outline = None


def see_through() -> None:
    """Contours and boxes become outlines: a fill tints the overlay, and the 3D view looks from inside the target."""
    for kind, look in _SEE_THROUGH.items():
        for display in slicer.util.getNodesByClass(kind):
            own = {name: bool(getattr(display, f"Get{name}")()) for name in look}
            if own != look and not display.GetAttribute(_OWN_LOOK):
                _set_look(display, look, json.dumps(own))


def restore_looks() -> None:
    """Undo `see_through`."""
    for kind, look in _SEE_THROUGH.items():
        for display in slicer.util.getNodesByClass(kind):
            if own := display.GetAttribute(_OWN_LOOK):
                _set_look(display, {name: json.loads(own)[name] for name in look}, None)


def _set_look(display: Node, look: dict[str, bool], own: str | None) -> None:
    with slicer.util.NodeModify(display):
        display.SetAttribute(_OWN_LOOK, own)
        for name, value in look.items():
            getattr(display, f"Set{name}")(value)


def _set_shown(target: Node | None, shown: bool) -> None:
    if target is None or target.GetScene() is None:
        return
    if not target.IsA("vtkMRMLVolumeNode"):
        target.SetDisplayVisibility(shown)
    for layers in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"):
        if layers.GetLabelVolumeID() == target.GetID():  # That layer would fill it in.
            layers.SetLabelVolumeID(None)


def _add_outline() -> Node:
    model, display = slicer.vtkMRMLModelNode(), slicer.vtkMRMLModelDisplayNode()
    model.SetName("Target outline")
    model.SetAttribute(ROLE, LABEL_OUTLINE)
    display.SetColor(*colours.YELLOW)
    display.SetVisibility2D(True)
    display.SetVisibility3D(False)
    display.SetSliceIntersectionThickness(2)
    for node in (display, model):
        node.SetHideFromEditors(True)
        node.SetSaveWithScene(False)
        slicer.mrmlScene.AddNode(node)
    model.SetAndObserveDisplayNodeID(display.GetID())
    return model
