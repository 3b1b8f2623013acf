"""Whether the transforms above a live volume still say where the probe is.

When a tracker loses sight of the probe, PLUS by default sends the images on and stops sending the transform, so the
node keeps its last matrix. Otherwise it marks the transform as invalid, in metadata that become the node's attributes.
"""

import math
from collections.abc import Callable

import slicer

from USRegQALib.scene.nodes import transforms
from USRegQALib.scene.nodes.mrml import Node
from USRegQALib.tracking.entries import INVALID_POSE, STALE_POSE

_PREFIX = "OpenIGTLink."
_VALID = {"TransformStatus": "OK", "TransformValid": "TRUE"}
_CONNECTOR = "vtkMRMLIGTLConnectorNode"


class PoseWatch:
    """A transform is a live pose if a connection feeds it, or once it has changed. Others are calibrations."""

    def __init__(self, volume: Node, clock: Callable[[], float], timeout_s: float) -> None:
        self._volume, self._clock, self._timeout_s = volume, clock, timeout_s
        self._observers: dict[Node, int] = {}
        self._stamps: dict[Node, int] = {}
        self._updated_s: dict[Node, float] = {}
        self._asked_s = clock()
        self._parents()

    def problem(self, frame_s: float) -> str | None:
        """For the frame that came then. A pose since the last frame always serves, since a source may be slow."""
        parents, since_s, self._asked_s = self._parents(), self._asked_s, self._clock()
        if any(map(marked_invalid, parents)):
            return INVALID_POSE
        oldest_s = min((self._updated_s[each] for each in parents if each in self._updated_s), default=frame_s)
        return STALE_POSE if oldest_s < min(since_s, frame_s - self._timeout_s) else None

    @property
    def silent(self) -> bool:
        """Whether a connection's pose has not come at all since the watch began."""
        return -math.inf in self._updated_s.values()

    def close(self) -> None:
        for parent, observer in self._observers.items():
            parent.RemoveObserver(observer)

    def _parents(self) -> list[Node]:
        parents = transforms.own_parents(self._volume)
        for parent in parents:
            if parent not in self._observers:
                self._observers[parent] = parent.AddObserver(parent.TransformModifiedEvent, self._note)
                self._stamps[parent] = _stamp(parent)
                if _is_fed(parent):  # It may have stopped before the session began.
                    self._updated_s[parent] = -math.inf
        return parents

    def _note(self, parent: Node, _: str) -> None:
        """The event also comes when a transform further up changes."""
        if self._stamps[parent] != (stamp := _stamp(parent)):
            self._stamps[parent], self._updated_s[parent] = stamp, self._clock()


def marked_invalid(pose: Node) -> bool:
    stated = ((pose.GetAttribute(prefix + key), valid) for key, valid in _VALID.items() for prefix in (_PREFIX, ""))
    return any(value and value.upper() != valid for value, valid in stated)


def _is_fed(pose: Node) -> bool:
    connectors = slicer.util.getNodesByClass(_CONNECTOR)
    incoming = [each.GetIncomingMRMLNode(n) for each in connectors for n in range(each.GetNumberOfIncomingMRMLNodes())]
    return pose in incoming or any(pose.GetAttribute(_PREFIX + key) for key in _VALID)


def _stamp(pose: Node) -> int:
    return int(pose.GetTransformToParent().GetMTime())
