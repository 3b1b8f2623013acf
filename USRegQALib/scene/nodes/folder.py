"""The nodes of one result: a text node that refers to its inputs and its parts, and the folder that holds them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import slicer

from USRegQALib.scene.nodes.mrml import ROLE, Node, remove_node, set_reference

RECORD = "record"
"""The text node's role."""
KIND = "USRegQA.Kind"
OWNER = "USRegQA.Record"
_PART = "USRegQA.Part"


class ResultFolder:
    def __init__(self, node: Node) -> None:
        self.node = node

    @classmethod
    @contextmanager
    def new(cls, kind: str, name: str) -> Iterator[Self]:
        """It is listed as a result only if the block ends well, and leaves nothing behind otherwise."""
        scene = slicer.mrmlScene
        taken = {node.GetName() for node in text_nodes(RECORD)}
        name = next(f"{name} {number}" for number in range(1, len(taken) + 2) if f"{name} {number}" not in taken)
        node = scene.AddNewNodeByClass("vtkMRMLTextNode", name)
        node.SetAttribute(KIND, kind)
        hierarchy = scene.GetSubjectHierarchyNode()
        folder = hierarchy.CreateFolderItem(hierarchy.GetSceneItemID(), name)
        hierarchy.CreateItem(folder, node)
        try:
            yield cls(node)
        except BaseException:
            if node.GetScene() is not None:
                ResultFolder(node).remove()
            raise
        hierarchy.SetItemExpanded(folder, False)
        node.SetAttribute(ROLE, RECORD)

    @property
    def name(self) -> str:
        return str(self.node.GetName())

    def input(self, role: str) -> Node | None:
        return self.node.GetNodeReference(f"USRegQA.{role}")

    def set_inputs(self, **nodes: Node | None) -> None:
        for role, node in nodes.items():
            set_reference(self.node, f"USRegQA.{role}", node)

    def parts(self, kind: str = "vtkMRMLNode") -> list[Node]:
        found = (self.node.GetNthNodeReference(_PART, n) for n in range(self.node.GetNumberOfNodeReferences(_PART)))
        return [part for part in found if part is not None and part.IsA(kind)]

    def part(self, role: str) -> Node | None:
        """None if the user has deleted it."""
        return next((part for part in self.parts() if part.GetAttribute(ROLE) == role), None)

    def add(self, kind: str, role: str, name: str | None = None) -> Node:
        """A new node of that MRML class."""
        return self.adopt(self.node.GetScene().AddNewNodeByClass(kind, name or f"{self.name} {role}"), role)

    def adopt(self, part: Node, role: str) -> Node:
        part.SetAttribute(ROLE, role)
        set_reference(part, OWNER, self.node)
        self.node.AddNodeReferenceID(_PART, part.GetID())
        self.file(part)
        return part

    def file(self, part: Node) -> None:
        """List a part in the folder, so that it goes when the user deletes that."""
        hierarchy = self.node.GetScene().GetSubjectHierarchyNode()
        if own := hierarchy.GetItemByDataNode(self.node):
            hierarchy.CreateItem(hierarchy.GetItemParent(own), part)

    def remove(self) -> None:
        hierarchy = self.node.GetScene().GetSubjectHierarchyNode()
        folder = hierarchy.GetItemParent(hierarchy.GetItemByDataNode(self.node))
        for node in [*reversed(self.parts()), self.node]:
            remove_node(node)
        if folder != hierarchy.GetSceneItemID() and not hierarchy.GetNumberOfItemChildren(folder):
            hierarchy.RemoveItem(folder)


def text_nodes(role: str) -> list[Node]:
    return [node for node in slicer.util.getNodesByClass("vtkMRMLTextNode") if node.GetAttribute(ROLE) == role]
