"""The jobs that run a batch, open one of its cases, and train a site model."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

from USRegQALib.errors import InputError
from USRegQALib.io.reading import PathLike
from USRegQALib.radiotherapy.study.rows import Study
from USRegQALib.scene import packages
from USRegQALib.scene.jobs import fans, register
from USRegQALib.scene.nodes import create, volumes
from USRegQALib.scene.nodes.mrml import Node, remove_node
from USRegQALib.scene.nodes.pair import NodePair
from USRegQALib.scene.results import study_objections
from USRegQALib.scene.results.registration import SceneRegistration
from USRegQALib.scene.results.stored import SceneResult
from USRegQALib.scene.worker.job import Steps
from USRegQALib.scene.worker.tasks import Tasks
from USRegQALib.scene.workspace import Workspace
from USRegQALib.training.report import TrainingReport

_AS_OPENED = "USRegQA.AsOpened"
"""On the record of a batch's case: the SHA-256 of its text then."""


def batch(workspace: Workspace, manifest: PathLike, out: PathLike, options: Mapping[str, Any]) -> Steps[Study]:
    return workspace.worker.call(Tasks.batch, manifest, out, dict(options))


def train(workspace: Workspace, manifest: PathLike, out: PathLike, options: Mapping[str, Any]) -> Steps[TrainingReport]:
    """Not itself a generator: the question about the packages is asked now, outside the job."""
    if not workspace.busy:  # Otherwise the job is about to be refused, and the running one needs its worker.
        packages.ensure(packages.TRAINING, workspace.worker.stop)
    return workspace.worker.call(Tasks.train, manifest, out, dict(options))


def open_case(workspace: Workspace, study: Study, case: str) -> Steps[SceneRegistration]:
    last = workspace.active
    workspace.activate(None)
    if (row := next((row for row in study.rows if row.case == case), None)) is None:
        raise InputError(f"The study has no case {case!r}.")
    if (path := study.result_path(row)) is None:
        raise InputError(f"{case} has no result: {row.reasons[0]}")
    return (yield from open_record(workspace, case, last, Tasks.read_case, row, path))


def open_record(
    workspace: Workspace, case: str, last: SceneResult[Any] | None, task: Any, *arguments: Any
) -> Steps[SceneRegistration]:
    """Put on show a stored result that the task reads with its images, in place of the `last` or the active one."""
    last = last or workspace.active
    workspace.activate(None)
    record, fixed, moving, target = yield from workspace.worker.call(task, *arguments)
    if isinstance(last, SceneRegistration):
        _discard_if_only_looked_at(workspace, last)
    nodes: list[Node] = []
    try:
        nodes.append((yield from fans.add_image(workspace, fixed, f"{case} plan")))
        nodes.append((yield from fans.add_image(workspace, moving, f"{case} today")))
        nodes.append(target and create.add_target(target, f"{case} target"))
        pair = NodePair(*nodes).checked()
        stored = yield from register.store(workspace, pair, case, Tasks.adopt, record)
    except BaseException:
        _remove_inputs(nodes)
        raise
    stored.node.SetAttribute(_AS_OPENED, _text_hash(stored))
    study_objections.keep(record, pair.moving, stored.snapshot.hashes["moving"])
    return stored


def is_opened_case(stored: SceneRegistration) -> bool:
    """Whether it is a copy of a result in a study's folder."""
    return stored.node.GetAttribute(_AS_OPENED) is not None


def _discard_if_only_looked_at(workspace: Workspace, stored: SceneRegistration) -> None:
    """Going down a long list must not fill the memory, but a case that the user has worked on stays."""
    if stored.node.GetAttribute(_AS_OPENED) != _text_hash(stored) or stored.out_of_date():
        return
    pair = stored.pair
    others = [other for other in workspace.results() if other.node is not stored.node]
    if not any(other.input("fixed") is pair.fixed or other.input("moving") is pair.moving for other in others):
        stored.remove()
        _remove_inputs(pair.nodes)


def _text_hash(stored: SceneRegistration) -> str:
    return hashlib.sha256(stored.node.GetText().encode()).hexdigest()


def _remove_inputs(nodes: Iterable[Node | None]) -> None:
    for node in filter(None, nodes):
        remove_node(volumes.samples_behind(node))
        remove_node(node)
