"""A result's home in the scene: a text node with its exact JSON, and the nodes that show it, in one folder.

Table nodes lose digits when they are saved, so they only ever display.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import slicer

from USRegQALib.errors import InputError
from USRegQALib.scene.choices import Choices
from USRegQALib.scene.nodes.transforms import ROLE, Node

Parsed = TypeVar("Parsed")
RECORD = "record"
KIND = "USRegQA.Kind"
OWNER = "USRegQA.Record"
_PART = "USRegQA.Part"


class SceneResult:
    def __init__(self, node: Node) -> None:
        self.node = node
        self._text: str | None = None
        self._document: dict[str, Any] = {}
        self._parsed: Any = None

    @property
    def name(self) -> str:
        return str(self.node.GetName())

    @property
    def document(self) -> dict[str, Any]:
        """The stored JSON."""
        if self._text != (text := self.node.GetText()):
            try:
                self._document = dict(json.loads(text))
            except (ValueError, TypeError) as error:
                raise InputError(f"{self.name} no longer holds a USRegQA result: its text was changed.") from error
            self._text, self._parsed = text, None
        return self._document

    def parsed(self, parse: Callable[[dict[str, Any]], Parsed]) -> Parsed:
        """The document as the engine's own type, made once for each text."""
        document = self.document
        self._parsed = self._parsed or parse(document)
        return cast(Parsed, self._parsed)

    def write(self, document: Mapping[str, Any]) -> None:
        self.node.SetText(json.dumps(document))

    @property
    def segment(self) -> str | int | None:
        return self.document.get("scene", {}).get("segment")

    def input(self, role: str) -> Node | None:
        return self.node.GetNodeReference(f"USRegQA.{role}")

    def set_inputs(self, **nodes: Node | None) -> None:
        for role, node in nodes.items():
            self.node.SetNodeReferenceID(f"USRegQA.{role}", None if node is None else node.GetID())

    def parts(self) -> list[Node]:
        found = (self.node.GetNthNodeReference(_PART, n) for n in range(self.node.GetNumberOfNodeReferences(_PART)))
        return [part for part in found if part is not None]

    def part(self, role: str) -> Node | None:
        """None if the user has deleted it."""
        return next((part for part in self.parts() if part.GetAttribute(ROLE) == role), None)

    def add(self, kind: str, role: str, name: str | None = None) -> Node:
        """A new node of that MRML class, in the record's folder."""
        return self.adopt(self.node.GetScene().AddNewNodeByClass(kind, name or f"{self.name} {role}"), role)

    def adopt(self, part: Node, role: str) -> Node:
        part.SetAttribute(ROLE, role)
        part.SetNodeReferenceID(OWNER, self.node.GetID())
        self.node.AddNodeReferenceID(_PART, part.GetID())
        hierarchy = self.node.GetScene().GetSubjectHierarchyNode()
        if not part.IsA("vtkMRMLPlotSeriesNode"):  # Slicer lists charts, but not their series.
            hierarchy.CreateItem(hierarchy.GetItemParent(hierarchy.GetItemByDataNode(self.node)), part)
        return part

    def choose(self, choices: Choices) -> None:
        """Choose the inputs and settings that made the result."""

    def show(self, choices: Choices) -> None:
        """Put the result into the views."""

    def centre_views(self) -> None:
        """On the target."""

    def hide(self) -> None:
        """Undo `show`."""
        self.withdraw()

    def withdraw(self) -> None:
        """Undo what concerns this result alone, leaving the views to whichever is on show."""
        for part in self.parts():
            if part.IsA("vtkMRMLModelNode"):
                part.SetDisplayVisibility(False)

    def remove(self) -> None:
        self.withdraw()
        scene = self.node.GetScene()
        hierarchy = scene.GetSubjectHierarchyNode()
        folder = hierarchy.GetItemParent(hierarchy.GetItemByDataNode(self.node))
        for node in [*reversed(self.parts()), self.node]:
            remove_node(node)
        if folder != hierarchy.GetSceneItemID() and not hierarchy.GetNumberOfItemChildren(folder):
            hierarchy.RemoveItem(folder)


@contextmanager
def new_record_node(kind: str, name: str) -> Iterator[Node]:
    """An empty record. It is listed as a result only if the block ends well, and leaves nothing behind otherwise."""
    scene = slicer.mrmlScene
    taken = {node.GetName() for node in record_nodes()}
    name = next(f"{name} {number}" for number in range(1, len(taken) + 2) if f"{name} {number}" not in taken)
    node = scene.AddNewNodeByClass("vtkMRMLTextNode", name)
    node.SetAttribute(KIND, kind)
    hierarchy = scene.GetSubjectHierarchyNode()
    folder = hierarchy.CreateFolderItem(hierarchy.GetSceneItemID(), name)
    hierarchy.CreateItem(folder, node)
    try:
        yield node
    except BaseException:
        if node.GetScene() is not None:
            SceneResult(node).remove()
        raise
    hierarchy.SetItemExpanded(folder, False)
    node.SetAttribute(ROLE, RECORD)


def record_nodes() -> list[Node]:
    return [node for node in slicer.util.getNodesByClass("vtkMRMLTextNode") if node.GetAttribute(ROLE) == RECORD]


def remove_node(node: Node) -> None:
    """With its display and storage nodes, and its item in the subject hierarchy."""
    if (scene := node.GetScene()) is None:
        return
    helpers = [node.GetStorageNode()] if node.IsA("vtkMRMLStorableNode") else []
    if node.IsA("vtkMRMLDisplayableNode"):
        helpers += [node.GetNthDisplayNode(n) for n in range(node.GetNumberOfDisplayNodes())]
    hierarchy = scene.GetSubjectHierarchyNode()
    if item := hierarchy.GetItemByDataNode(node):
        hierarchy.RemoveItem(item, False)
    for each in (node, *helpers):
        if each is not None and each.GetScene() is not None:
            scene.RemoveNode(each)
