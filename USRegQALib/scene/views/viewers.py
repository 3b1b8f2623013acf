"""Slicer's slice, 3D and plot views, driven through their nodes."""

import numpy as np
import slicer

from USRegQALib.arrays import Array
from USRegQALib.scene.nodes import transforms, volumes
from USRegQALib.scene.nodes.mrml import ROLE, Node

_OWN_COLOURS = "USRegQA.OwnColours"
_SMALLEST_VIEW_MM = 60.0
_BEFORE_THE_LAYERS = 100.0


def blend(fixed: Node, moving: Node, two_colours: bool, today_share: float = 0.5) -> None:
    """Magenta and green add up to grey where the two agree, and stay apart without red-green vision."""
    added = two_colours and not any(volume.IsA("vtkMRMLVectorVolumeNode") for volume in (fixed, moving))
    for volume, table in ((fixed, "Magenta"), (moving, "Green")):
        tint(volume, f"vtkMRMLColorTableNode{table}" if added else None)
    for layers in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"):
        with slicer.util.NodeModify(layers):
            layers.SetBackgroundVolumeID(fixed.GetID())
            layers.SetForegroundVolumeID(moving.GetID())
            layers.SetCompositing(layers.Add if added else layers.Alpha)
            layers.SetForegroundOpacity(1.0 if added else today_share)
    stop_adding_in_3d()


def watch_slice_view(view: Node) -> None:
    """Its layers take a new size one after the other. A busy Slicer draws in between, and then adds unequal images."""
    view.AddObserver("ModifiedEvent", lambda *_: slicer.app.pauseRender(), _BEFORE_THE_LAYERS)
    view.AddObserver("ModifiedEvent", lambda *_: slicer.app.resumeRender(), -_BEFORE_THE_LAYERS)
    view.AddObserver("ModifiedEvent", lambda view, _: stop_adding_in_3d() if view.GetSliceVisible() else None)


def stop_adding_in_3d() -> None:
    """Slicer can crash on resizing a slice whose layers are added and which is also shown in 3D.

    Ours are then mixed half and half, which gives the same colours, only darker.
    """
    in_3d = [view.GetLayoutName() for view in slicer.util.getNodesByClass("vtkMRMLSliceNode") if view.GetSliceVisible()]
    for layers in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode") if in_3d else ():
        if layers.GetLayoutName() in in_3d and layers.GetCompositing() == layers.Add and _is_tinted(layers):
            with slicer.util.NodeModify(layers):
                layers.SetCompositing(layers.Alpha)
                layers.SetForegroundOpacity(0.5)


def _is_tinted(layers: Node) -> bool:
    volume = layers.GetScene().GetNodeByID(layers.GetBackgroundVolumeID() or "")
    display = volume and volume.GetDisplayNode()
    return bool(display and display.GetNodeReferenceID(_OWN_COLOURS))


def unblend(*volumes: Node | None) -> None:
    present = [volume for volume in volumes if volume is not None]
    for volume in present:
        tint(volume, None)
    for layers in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"):
        if layers.GetCompositing() == layers.Add or layers.GetForegroundVolumeID() in [v.GetID() for v in present]:
            with slicer.util.NodeModify(layers):
                layers.SetCompositing(layers.Alpha)
                layers.SetForegroundOpacity(0.0)


def show_alone(volume: Node) -> None:
    volume.CreateDefaultDisplayNodes()
    for layers in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"):
        with slicer.util.NodeModify(layers):
            layers.SetBackgroundVolumeID(volume.GetID())
            layers.SetForegroundVolumeID(None)


def show_whole(volume: Node) -> None:
    bounds = np.zeros(6)
    volume.GetRASBounds(bounds)
    show_alone(volume)
    centre_on(volume, transforms.flip_points(bounds.reshape(3, 2).mean(axis=1)), (bounds[1::2] - bounds[::2]).max())


def centre_on(volume: Node, centre_lps: Array, width_mm: float) -> None:
    """Put a point of the volume in the middle of every view, with about that much around it."""
    centre, width_mm = transforms.flip_points(centre_lps), max(width_mm, _SMALLEST_VIEW_MM)
    _face(volume)
    for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        with slicer.util.NodeModify(view):
            across, down, thickness = view.GetFieldOfView()
            scale = width_mm / min(across, down)
            view.SetFieldOfView(across * scale, down * scale, thickness)
            view.JumpSliceByCentering(*centre)
    aim_cameras(centre_lps, width_mm)


def aim_cameras(centre_lps: Array, width_mm: float) -> None:
    """Each keeps its direction."""
    centre = transforms.flip_points(centre_lps)
    for camera in slicer.util.getNodesByClass("vtkMRMLCameraNode"):
        away = np.subtract(camera.GetPosition(), camera.GetFocalPoint())
        distance_mm = width_mm / 2 / np.tan(np.radians(camera.GetViewAngle()) / 2)
        camera.SetFocalPoint(*centre)
        camera.SetPosition(*(centre + away / np.linalg.norm(away) * distance_mm))
        camera.SetParallelScale(width_mm / 2)
        camera.ResetClippingRange()


def show_handles(transform: Node | None, shown: bool) -> None:
    """Slicer's own handles for dragging a transform."""
    if transform is None or not (shown or transform.GetDisplayNode()):
        return
    transform.CreateDefaultDisplayNodes()
    display = transform.GetDisplayNode()
    display.SetEditorScalingEnabled(False)
    display.SetEditorScalingSliceEnabled(False)
    display.SetEditorVisibility(shown)


def has_handles(transform: Node | None) -> bool:
    display = transform and transform.GetDisplayNode()
    return bool(display and display.GetEditorVisibility())


def show_chart(chart: Node) -> None:
    slicer.modules.plots.logic().ShowChartInLayout(chart)


def follow_chart(chart: Node | None) -> None:
    """Put it into the plot views, without opening one. A chart of the user's own stays."""
    for view in slicer.util.getNodesByClass("vtkMRMLPlotViewNode"):
        if (shown := view.GetPlotChartNode()) is None or shown.GetAttribute(ROLE):
            view.SetPlotChartNodeID(chart and chart.GetID())


def _face(volume: Node) -> None:
    """A single slice can be seen only in its own plane, so the view that is nearest to it is turned to it."""
    size = () if volume.GetImageData() is None else volume.GetImageData().GetDimensions()
    if 1 in size and (slices := slicer.util.getNodesByClass("vtkMRMLSliceNode")):
        normal = np.linalg.inv(transforms.to_world_ras(volume) @ volumes.index_to_ras(volume))[size.index(1), :3]
        normals = np.array([slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3, 2] for view in slices])
        cosines = np.abs(normals @ normal) / np.linalg.norm(normal)
        if cosines.max() < 1 - 1e-9:
            slices[cosines.argmax()].RotateToVolumePlane(volume)


def tint(volume: Node, table_id: str | None) -> None:
    """None gives the volume its own colours back."""
    if table_id is not None:
        volume.CreateDefaultDisplayNodes()
    if (display := volume.GetDisplayNode()) is None:
        return
    own = display.GetNodeReferenceID(_OWN_COLOURS)
    if table_id is not None:
        display.SetNodeReferenceID(_OWN_COLOURS, own or display.GetColorNodeID())
        display.SetAndObserveColorNodeID(table_id)
    elif own:
        display.SetAndObserveColorNodeID(own)
        display.SetNodeReferenceID(_OWN_COLOURS, None)
