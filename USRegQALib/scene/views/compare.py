"""Ways to set the plan against today's volume in the slice views: overlaid, side by side, or cut into each other."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk

from USRegQALib.scene.nodes.mrml import Node
from USRegQALib.scene.views import smoothing, viewers

VIEWS = OVERLAY, SIDE_BY_SIDE, CHECKERBOARD, WIPE = "overlay", "side by side", "checkerboard", "wipe"
PLAN_VIEWS = ("Red", "Green", "Yellow")
TODAY_VIEWS = tuple(f"{name}+" for name in PLAN_VIEWS)
"""The two rows of Slicer's layout "Three over three"."""

_OWN_LAYOUT = "USRegQA.OwnLayout"
"""On the layout node while the views are side by side: the arrangement to go back to."""
_WIDEST_VIEW_PX = 4096
_LAYOUT_PASSES = 3
"""Each layout that is worked out asks for the next one inside it."""


@dataclass(frozen=True)
class Comparison:
    view: str
    two_colours: bool
    smooth: bool
    balance: int
    """From 0 to 100: today's share of a grey overlay or of a wipe, or the size of a checkerboard's squares."""


def show(fixed: Node, moving: Node, how: Comparison) -> None:
    shown = [smoothing.smoothed(volume) if how.smooth else volume for volume in (fixed, moving)]
    _arrange(side_by_side=how.view == SIDE_BY_SIDE)
    if how.view == OVERLAY:
        viewers.blend(shown[0], shown[1], how.two_colours, how.balance / 100)
    else:
        # The plan goes on top. Beyond the upper volume the lower one shows through, which looks like a perfect match,
        # and the target is never beyond the plan.
        viewers.blend(shown[1], shown[0], False, 1.0)
    if how.view == SIDE_BY_SIDE:
        for layers in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"):
            with slicer.util.NodeModify(layers):
                layers.SetBackgroundVolumeID(shown[layers.GetLayoutName() in TODAY_VIEWS].GetID())
                layers.SetForegroundVolumeID(None)
    squares = _checkerboard(16 + 2 * how.balance) if how.view == CHECKERBOARD else None
    for logic in _slice_logics():
        width_px = logic.GetSliceNode().GetDimensions()[0]
        _cut(logic, _left_of(round(width_px * (1 - how.balance / 100))) if how.view == WIPE else squares)
    smoothing.discard_all_but(shown)
    if how.view == SIDE_BY_SIDE:
        _link(True)


def clear(*volumes: Node | None) -> None:
    """Give the views back as Slicer has them, with the volumes themselves in place of their smoothed copies."""
    smoothing.discard_all_but([])
    _arrange(side_by_side=False)
    for logic in _slice_logics():
        _cut(logic, None)
    viewers.unblend(*volumes)


def view_ids(names: tuple[str, ...]) -> list[str]:
    return [f"vtkMRMLSliceNode{name}" for name in names]


def _arrange(side_by_side: bool) -> None:
    """A layout that the user has chosen meanwhile stays."""
    layout = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLLayoutNode")
    own, ours = layout.GetAttribute(_OWN_LAYOUT), layout.SlicerLayoutThreeOverThreeView
    if not side_by_side and own is None:
        return
    _link(False)  # A linked view that gets another volume would drag the others to that volume's edge.
    if side_by_side:
        layout.SetAttribute(_OWN_LAYOUT, own or str(layout.GetViewArrangement()))
        if layout.GetViewArrangement() != ours:
            layout.SetViewArrangement(ours)
            _settle()
    else:
        layout.RemoveAttribute(_OWN_LAYOUT)
        if layout.GetViewArrangement() == ours:
            layout.SetViewArrangement(int(own))
            _settle()


def _settle() -> None:
    """Before they are linked or centred, views need their new sizes, and a new slider has queued a move to 0."""
    for _ in range(_LAYOUT_PASSES):
        slicer.app.sendPostedEvents()


def _link(linked: bool) -> None:
    for pair in zip(view_ids(PLAN_VIEWS), view_ids(TODAY_VIEWS), strict=True):
        upper, lower = map(slicer.mrmlScene.GetNodeByID, pair)
        _align(upper, lower, linked)
    for layers in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"):
        layers.SetLinkedControl(linked)
        layers.SetHotLinkedControl(linked)


def _align(upper: Node | None, lower: Node | None, linked: bool) -> None:
    """Slicer links the views of one group, and only from the next move on."""
    if upper is None or lower is None:
        return
    with slicer.util.NodeModify(lower):
        lower.SetViewGroup(upper.GetViewGroup() + (not linked))
        lower.GetSliceToRAS().DeepCopy(upper.GetSliceToRAS())
        lower.SetXYZOrigin(*upper.GetXYZOrigin())
        across_mm, _, thickness_mm = upper.GetFieldOfView()
        width_px, height_px, _ = lower.GetDimensions()
        lower.SetFieldOfView(across_mm, across_mm * height_px / width_px, thickness_mm)
        lower.UpdateMatrices()


def _slice_logics() -> list[Any]:
    application = slicer.modules.volumes.logic().GetMRMLApplicationLogic()
    return list(filter(None, map(application.GetSliceLogic, slicer.util.getNodesByClass("vtkMRMLSliceNode"))))


def _cut(logic: Any, stencil: Any) -> None:
    """The upper volume then shows only within the stencil. That is in the view's pixels, so it suits any slice."""
    if stencil is not logic.GetBlend().GetStencil():
        logic.GetBlend().SetStencilData(stencil)
        logic.Modified()


def _checkerboard(square_px: int) -> Any:
    odd = (np.arange(_WIDEST_VIEW_PX) // square_px % 2).astype(np.uint8)
    return _stencil(odd[:, None] ^ odd)


def _left_of(column: int) -> Any:
    source = vtk.vtkROIStencilSource(output_whole_extent=(0, _WIDEST_VIEW_PX - 1) * 2 + (0, 0))
    source.SetBounds(-1, column - 0.5, -1, _WIDEST_VIEW_PX, -1, 1)
    source.Update()
    return source.GetOutput()


def _stencil(mask: Any) -> Any:
    image, source = vtk.vtkImageData(), vtk.vtkImageToImageStencil()
    image.SetDimensions(*mask.shape[::-1], 1)
    image.GetPointData().SetScalars(numpy_to_vtk(mask.ravel()))
    source.SetInputData(image)
    source.ThresholdByUpper(1)
    source.Update()
    return source.GetOutput()
