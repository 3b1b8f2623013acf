"""The nodes that one registration is about."""

from dataclasses import dataclass, replace

from USRegQALib.errors import InputError
from USRegQALib.scene.nodes import targets, volumes
from USRegQALib.scene.nodes.transforms import Node
from USRegQALib.scene.worker.sources import NodeImages


@dataclass(frozen=True)
class NodePair:
    fixed: Node
    moving: Node
    target: Node | None = None
    segment: str | int | None = None
    left_out: Node | None = None
    """A transform above today's volume that is a guess at the answer, not part of the volume's geometry."""

    @property
    def nodes(self) -> tuple[Node | None, ...]:
        return self.fixed, self.moving, self.target

    def checked(self) -> "NodePair":
        """With the segment by its ID, which survives renaming."""
        for volume in (self.fixed, self.moving):
            volumes.check_volume(volume)
        if self.fixed is self.moving:
            raise InputError(f"{self.fixed.GetName()} is both the planning volume and today's: choose two volumes.")
        return replace(self, segment=targets.checked_segment(self.target, self.segment))

    def read(self, afresh: bool = True) -> NodeImages:
        fixed, moving = volumes.read_volume(self.fixed), volumes.read_volume(self.moving, self.left_out)
        return NodeImages(fixed, moving, targets.read_target(self.target, self.segment, afresh))
