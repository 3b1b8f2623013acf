"""RAS and LPS, and the chain of transforms above a node as it is without our own results."""

from typing import Any

import numpy as np
import slicer

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.scene.nodes.mrml import ROLE, Node

RESULT = "transform"
STAND_IN = "placement"
"""Goes between a volume and a result in place of the volume's own parent, which may carry other nodes too."""
OWN_PARENT = "USRegQA.OwnParent"

_FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])


def flip_points(points: Any) -> Array:
    """LPS to RAS, or back."""
    return np.asarray(points, float) * (-1, -1, 1)


def flip_frame(local_to_world: Array) -> Array:
    """The same for the world side of a matrix."""
    return _FLIP @ local_to_world


def flip_transform(world_to_world: Array) -> Array:
    """The same for both sides."""
    return _FLIP @ world_to_world @ _FLIP


def to_parent(fixed_to_moving: Array) -> Array:
    """The RAS matrix that brings today's volume onto the plan, or the other way round: it is its own inverse."""
    return np.linalg.inv(flip_transform(fixed_to_moving))


def set_parent(node: Node, parent: Node | None) -> None:
    node.SetAndObserveTransformNodeID(None if parent is None else parent.GetID())


def own_parent(node: Node) -> Node | None:
    parent = node.GetParentTransformNode()
    while parent is not None and parent.GetAttribute(ROLE) in (RESULT, STAND_IN):
        stand_in = parent.GetAttribute(ROLE) == STAND_IN
        parent = parent.GetNodeReference(OWN_PARENT) if stand_in else parent.GetParentTransformNode()
    return parent


def own_parents(node: Node, left_out: Node | None = None) -> list[Node]:
    """Nearest first."""
    chain: list[Node] = []
    while (node := own_parent(node)) is not None and node not in chain:
        chain.append(node)
    return [parent for parent in chain if parent is not left_out]


def to_world_ras(node: Node, left_out: Node | None = None) -> Array:
    """Where a node's own parents put it."""
    return chain_ras(node, own_parents(node, left_out))


def chain_ras(node: Node, parents: list[Node]) -> Array:
    matrix = np.eye(4)
    for parent in parents:
        matrix = linear_matrix(parent, f"{node.GetName()} is under {parent.GetName()}, which") @ matrix
    return matrix


def linear_matrix(transform: Node, subject: str) -> Array:
    if not transform.IsLinear():
        raise InputError(f"{subject} is not a linear transform. Only linear ones can be used.")
    matrix = slicer.util.arrayFromTransformMatrix(transform)
    if not np.isfinite(matrix).all() or abs(np.linalg.det(matrix)) < 1e-12:
        raise InputError(f"{subject} flattens space or holds values that are not numbers.")
    return matrix


def effect_on(moving: Node, transform: Node) -> Array:
    """What a transform does to today's volume, as a fixed-to-moving matrix, whether or not it has been applied."""
    above = own_parents(moving)
    if transform in above:
        return to_parent(to_world_ras(moving) @ np.linalg.inv(to_world_ras(moving, left_out=transform)))
    effect = to_world_ras(transform) @ linear_matrix(transform, transform.GetName())
    # What the two have above them in common is already part of the volume's place.
    if shared := next((parent for parent in own_parents(transform) if parent in above), None):
        effect = effect @ np.linalg.inv(to_world_ras(shared) @ linear_matrix(shared, shared.GetName()))
    return to_parent(effect)
