"""The job that commissions a pair of nodes, and whether its findings still describe them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.io.landmarks import Landmarks
from USRegQALib.io.reading import PathLike
from USRegQALib.records.commissioning import CommissioningRecord
from USRegQALib.scene.nodes import volumes
from USRegQALib.scene.nodes.mrml import Node
from USRegQALib.scene.nodes.pair import NodePair
from USRegQALib.scene.nodes.snapshot import InputSnapshot, same_place
from USRegQALib.scene.worker.job import Steps
from USRegQALib.scene.worker.sources import NodeImages
from USRegQALib.scene.worker.tasks import Tasks
from USRegQALib.scene.workspace import Workspace


@dataclass(frozen=True)
class CommissioningInputs:
    """What is commissioned."""

    pair: NodePair
    landmarks: tuple[Node, ...]
    """Two point lists, or none."""
    initial: Any
    options: Mapping[str, Any]
    """The settings, and the protocol."""

    def read(self, afresh: bool = True) -> tuple[NodeImages, list[Array], Array | None]:
        pair, initial = self.pair.checked().with_transform(self.initial)
        return pair.read(afresh), [volumes.read_points_lps(each, pair.left_out) for each in self.landmarks], initial


@dataclass(frozen=True, eq=False)
class SceneCommissioning:
    """The findings, with the nodes as they were then."""

    inputs: CommissioningInputs
    record: CommissioningRecord
    snapshot: InputSnapshot
    points_lps: list[Array]
    initial: Array | None

    def out_of_date(self) -> str | None:
        try:
            images, points_lps, initial = self.inputs.read(afresh=False)
        except InputError as error:
            return str(error)
        if not all(map(same_place, points_lps, self.points_lps)):
            return "The landmarks have been changed."
        if initial is not None and self.initial is not None and not same_place(initial, self.initial):
            return "The initial transform has been changed."
        return self.snapshot.change(images)


def commission(workspace: Workspace, inputs: CommissioningInputs, out: PathLike) -> Steps[SceneCommissioning]:
    images, points_lps, initial = inputs.read()
    landmarks, options = Landmarks(*points_lps) if points_lps else None, {**inputs.options, "initial": initial}
    record, hashes = yield from workspace.worker.call(Tasks.commission, images, landmarks, out, options)
    return SceneCommissioning(inputs, record, InputSnapshot.of(images, hashes), points_lps, initial)
