"""The job that checks a phantom's scan against its baseline."""

from collections.abc import Mapping
from typing import Any

from USRegQALib.io.reading import PathLike
from USRegQALib.records.constancy import ConstancyRecord
from USRegQALib.scene.nodes.pair import NodePair
from USRegQALib.scene.worker.job import Steps
from USRegQALib.scene.worker.tasks import Tasks
from USRegQALib.scene.workspace import Workspace


def check_phantom(
    workspace: Workspace, pair: NodePair, out: PathLike, options: Mapping[str, Any]
) -> Steps[ConstancyRecord]:
    return (yield from workspace.worker.call(Tasks.constancy, pair.checked().read(), out, dict(options)))
