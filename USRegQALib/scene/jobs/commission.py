"""The job that commissions a pair of nodes, and whether its findings still describe them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.io.landmarks import Landmarks
from USRegQALib.io.reading import PathLike
from USRegQALib.radiotherapy.commissioning.findings import Commissioning
from USRegQALib.scene.jobs import register
from USRegQALib.scene.nodes import fingerprints, volumes
from USRegQALib.scene.nodes.pair import NodePair
from USRegQALib.scene.nodes.transforms import Node
from USRegQALib.scene.worker.job import Steps
from USRegQALib.scene.worker.sources import NodeImages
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
        pair, initial = register.with_transform(self.pair.checked(), self.initial)
        return pair.read(afresh), [volumes.read_points_lps(each, pair.left_out) for each in self.landmarks], initial


@dataclass(frozen=True, eq=False)
class SceneCommissioning:
    """The findings, with the trial's nodes as they were then."""

    trial: CommissioningInputs
    found: Commissioning
    fingerprint: Mapping[str, Any]
    points_lps: list[Array]
    initial: Array | None

    def out_of_date(self) -> str | None:
        try:
            sources, points_lps, initial = self.trial.read(afresh=False)
        except InputError as error:
            return str(error)
        if not all(map(fingerprints.same_place, points_lps, self.points_lps)):
            return "The landmarks have been changed."
        if initial is not None and self.initial is not None and not fingerprints.same_place(initial, self.initial):
            return "The initial transform has been changed."
        return fingerprints.change(self.fingerprint, sources, afresh=False)


def commission(workspace: Workspace, trial: CommissioningInputs, out: PathLike) -> Steps[SceneCommissioning]:
    sources, points_lps, initial = trial.read()
    landmarks, options = Landmarks(*points_lps) if points_lps else None, {**trial.options, "initial": initial}
    found, hashes = yield from workspace.worker.call("commission", sources, landmarks, out, options)
    return SceneCommissioning(trial, found, fingerprints.take(sources, hashes), points_lps, initial)
