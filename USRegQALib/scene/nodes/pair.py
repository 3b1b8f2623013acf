"""The nodes that one registration is about."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.scene.nodes import targets, transforms, volumes
from USRegQALib.scene.nodes.folder import OWNER, ResultFolder
from USRegQALib.scene.nodes.mrml import ROLE, Node, is_a
from USRegQALib.scene.worker.sources import NodeImages


@dataclass(frozen=True)
class NodePair:
    """Two are equal if a user would have made the same choices for both."""

    fixed: Node
    moving: Node
    target: Node | None = None
    segment: str | int | None = None
    left_out: Node | None = field(default=None, compare=False)
    """A transform above today's volume that is a guess at the answer, not part of the volume's geometry."""
    merged_labels: bool = field(default=False, compare=False)
    """See `InputSnapshot`."""

    @property
    def nodes(self) -> tuple[Node | None, ...]:
        return self.fixed, self.moving, self.target

    def checked(self) -> Self:
        """For new work. The segment is then given by its ID, which survives renaming."""
        for volume in (self.fixed, self.moving):
            volumes.check_volume(volume)
        if self.fixed is self.moving:
            raise InputError(f"{self.fixed.GetName()} is both the planning volume and today's: choose two volumes.")
        return replace(self, segment=targets.checked_segment(self.target, self.segment), merged_labels=False)

    def with_transform(self, given: Any) -> tuple[Self, Array | None]:
        """A transform node is left out of today's volume's place, so that it is not counted twice once applied."""
        if not is_a(given, "vtkMRMLNode"):
            return self, given
        if not given.IsA("vtkMRMLTransformNode"):
            raise InputError(f"{given.GetName()} is not a transform node.")
        if given in transforms.own_parents(self.fixed):
            raise InputError(f"{given.GetName()} moves the planning volume; it must move today's volume alone.")
        owner = given.GetNodeReference(OWNER) if given.GetAttribute(ROLE) == transforms.RESULT else None
        left_out = given if owner is None else ResultFolder(owner).input("left_out")
        return replace(self, left_out=left_out), transforms.effect_on(self.moving, given)

    def read(self, afresh: bool = True) -> NodeImages:
        fixed, moving = volumes.read_volume(self.fixed), volumes.read_volume(self.moving, self.left_out)
        target = targets.read_target(self.target, self.segment, afresh, self.merged_labels)
        return NodeImages(fixed, moving, target, targets.segment_option(self.target, self.segment))
