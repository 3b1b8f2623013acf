"""The two point lists in which a person marks the same landmarks on the plan and on today's volume."""

import slicer

from USRegQALib.scene.nodes import colours, transforms
from USRegQALib.scene.nodes.folder import ResultFolder
from USRegQALib.scene.nodes.mrml import Node, remove_node
from USRegQALib.scene.views import compare

ON_PLAN, ON_TODAY = "landmarks on the plan", "landmarks today"
ROLES = (ON_PLAN, ON_TODAY)
_LOOKS = {ON_PLAN: (colours.ORANGE, compare.PLAN_VIEWS), ON_TODAY: (colours.BLUE, compare.TODAY_VIEWS)}


def point_list(folder: ResultFolder, role: str) -> Node:
    """It is made at first need."""
    if (points := folder.part(role)) is None:
        points = folder.add("vtkMRMLMarkupsFiducialNode", role)
        points.SetControlPointLabelFormat("%d")
        points.CreateDefaultDisplayNodes()
        with slicer.util.NodeModify(display := points.GetDisplayNode()):
            display.SetSelectedColor(_LOOKS[role][0])
            display.SetGlyphType(display.Cross2D)
            display.SetGlyphScale(4)
    return points


def start_placing(points: Node) -> None:
    """The next click in a view that shows the list adds a point to it."""
    application = slicer.modules.markups.logic().GetMRMLApplicationLogic()
    slicer.modules.markups.logic().SetActiveList(points)
    interaction = application.GetInteractionNode()
    interaction.SetPlaceModePersistence(False)
    interaction.SetCurrentInteractionMode(interaction.Place)


def show(folder: ResultFolder, side_by_side: bool) -> None:
    """Side by side, each list is in its own image's views alone, so that no click can mark the other image."""
    for role, (_, views) in _LOOKS.items():
        if (points := folder.part(role)) is not None:
            points.GetDisplayNode().SetViewNodeIDs(compare.view_ids(views) if side_by_side else [])
            points.SetDisplayVisibility(True)


def follow(folder: ResultFolder) -> None:
    """Today's landmarks stay on today's anatomy, wherever that volume is put."""
    if (points := folder.part(ON_TODAY)) is not None and (moving := folder.input("moving")) is not None:
        transforms.set_parent(points, moving.GetParentTransformNode())


def hide(folder: ResultFolder) -> None:
    for points in filter(None, map(folder.part, ROLES)):
        points.SetDisplayVisibility(False)


def clear(folder: ResultFolder) -> None:
    for points in filter(None, map(folder.part, ROLES)):
        remove_node(points)


def copy(source: ResultFolder, destination: ResultFolder) -> None:
    for role in ROLES:
        if (points := source.part(role)) is not None:
            marked = slicer.util.arrayFromMarkupsControlPoints(points).reshape(-1, 3)
            slicer.util.updateMarkupsControlPointsFromArray(point_list(destination, role), marked)
    follow(destination)
