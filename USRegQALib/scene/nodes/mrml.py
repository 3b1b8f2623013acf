"""What holds for any MRML node."""

from typing import Any

import slicer

Node = Any
"""Slicer ships no type information."""

ROLE = "USRegQA.Role"
"""The attribute that marks the nodes we make, and says what each is."""


def is_a(node: Any, kind: str) -> bool:
    return isinstance(node, slicer.vtkMRMLNode) and bool(node.IsA(kind))


def name_of(node: Any) -> str:
    return node.GetName() if is_a(node, "vtkMRMLNode") else repr(node)[:40]


def set_reference(node: Node, role: str, to: Node | None) -> None:
    node.SetNodeReferenceID(role, None if to is None else to.GetID())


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
