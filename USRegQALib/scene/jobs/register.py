"""The jobs that register, assess and report on one pair of volumes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.io.reading import PathLike
from USRegQALib.radiotherapy.couch import Couch, with_couch
from USRegQALib.scene.nodes import fingerprints, transforms, volumes
from USRegQALib.scene.nodes.pair import NodePair
from USRegQALib.scene.results.registration import SceneRegistration
from USRegQALib.scene.results.stored import OWNER, new_record_node
from USRegQALib.scene.views import figures
from USRegQALib.scene.worker.job import Steps
from USRegQALib.scene.workspace import Workspace


def register(
    workspace: Workspace, pair: NodePair, initial: Any, couch: Couch | None, options: Mapping[str, Any]
) -> Steps[SceneRegistration]:
    """`initial` is a transform node, a fixed-to-moving matrix in LPS, or None."""
    workspace.activate(None)
    pair, matrix = with_transform(pair.checked(), initial)
    if matrix is None and couch is not None:
        matrix = couch.initial
    return (yield from store(workspace, pair, "Registration", couch, "register", matrix, dict(options)))


def assess(
    workspace: Workspace, pair: NodePair, transform: Any, couch: Couch | None, options: Mapping[str, Any]
) -> Steps[SceneRegistration]:
    workspace.activate(None)
    pair, matrix = with_transform(pair.checked(), transform)
    record = yield from store(workspace, pair, "Assessment", couch, "assess", matrix, dict(options))
    if transform is pair.left_out:
        record.set_inputs(judged=transform)
    return record


def assess_again(
    workspace: Workspace, record: SceneRegistration, pair: NodePair, options: Mapping[str, Any]
) -> Steps[SceneRegistration]:
    """Judge a nudged transform as a result of its own. The earlier result then gets its own transform back."""
    judged = yield from assess(workspace, pair, record.require_transform(), record.couch, options)
    record.set_transform(record.result.fixed_to_moving)
    return judged


def save_report(
    workspace: Workspace, record: SceneRegistration, path: PathLike, subject: str | None
) -> Steps[PathLike]:
    record.require_current()
    yield from workspace.worker.call("save_report", record.document, record.pair.read(), path, subject)
    return path


def store(
    workspace: Workspace, pair: NodePair, name: str, couch: Couch | None, task: str, *more: Any
) -> Steps[SceneRegistration]:
    """Put into the scene, and on show, the record that a task of the worker's gives for the pair."""
    sources = pair.read()
    yield from workspace.worker.ready()
    with new_record_node(SceneRegistration.KIND, name) as node:
        record = SceneRegistration(node)
        document, hashes = yield from workspace.worker.call(task, sources, *more, meanwhile=_add_nodes(record, pair))
        scene = fingerprints.take(sources, hashes) | {"segment": pair.segment}
        record.write(with_couch(document, couch) | {"scene": scene})
        result = record.result
        record.set_transform(result.fixed_to_moving)
        if record.transform is not None:
            record.transform.SetCenterOfTransformation(transforms.flip_points(result.centre_lps + result.shift_lps_mm))
        figures.draw_figures(record, record.result_in_one_frame)
    workspace.activate(record)
    return record


def _add_nodes(record: SceneRegistration, pair: NodePair) -> Iterator[None]:
    record.set_inputs(fixed=pair.fixed, moving=pair.moving, target=pair.target, left_out=pair.left_out)
    transform = record.add("vtkMRMLLinearTransformNode", transforms.RESULT)
    # SlicerRT exports a transform as a DICOM registration only with these two.
    transform.SetNodeReferenceID(transform.GetFixedNodeReferenceRole(), pair.fixed.GetID())
    transform.SetNodeReferenceID(transform.GetMovingNodeReferenceRole(), pair.moving.GetID())
    yield from figures.add_figures(record)


def with_transform(pair: NodePair, given: Any) -> tuple[NodePair, Array | None]:
    """A transform node is left out of today's volume's place, so that it is not counted twice once applied."""
    if not volumes.is_a(given, "vtkMRMLNode"):
        return pair, given
    if not given.IsA("vtkMRMLTransformNode"):
        raise InputError(f"{given.GetName()} is not a transform node.")
    if given in transforms.own_parents(pair.fixed):
        raise InputError(f"{given.GetName()} moves the planning volume; it must move today's volume alone.")
    if (
        given.GetAttribute(transforms.ROLE) == transforms.RESULT
        and (owner := given.GetNodeReference(OWNER)) is not None
    ):
        pair = replace(pair, left_out=SceneRegistration(owner).input("left_out"))
        return pair, transforms.effect_on(pair.moving, given)
    return replace(pair, left_out=given), transforms.effect_on(pair.moving, given)
