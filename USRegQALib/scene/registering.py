"""The jobs that register, assess and report on one pair of volumes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import slicer

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.io.reading import PathLike
from USRegQALib.radiotherapy.couch import Couch
from USRegQALib.scene import figures, fingerprints, frames, inputs
from USRegQALib.scene.job import Steps
from USRegQALib.scene.pair import Pair
from USRegQALib.scene.record import OWNER, new_record_node
from USRegQALib.scene.registration import Registration
from USRegQALib.scene.worker.scan import Sources
from USRegQALib.scene.workspace import Workspace


def register(
    workspace: Workspace, pair: Pair, initial: Any, couch: Couch | None, options: Mapping[str, Any]
) -> Steps[Registration]:
    """`initial` is a transform node, a fixed-to-moving matrix in LPS, or None."""
    workspace.activate(None)
    pair, matrix = with_transform(pair.checked(), initial)
    if matrix is None and couch is not None:
        matrix = couch.initial
    sources = pair.read()
    document = yield from workspace.worker.call("register", sources, matrix, dict(options))
    return (yield from store(workspace, pair, sources, document, document["input_hashes"], couch))


def assess(
    workspace: Workspace, pair: Pair, transform: Any, couch: Couch | None, options: Mapping[str, Any]
) -> Steps[Registration]:
    workspace.activate(None)
    pair, matrix = with_transform(pair.checked(), transform)
    sources = pair.read()
    document = yield from workspace.worker.call("assess", sources, matrix, dict(options))
    record = yield from store(workspace, pair, sources, document, document["input_hashes"], couch)
    if transform is pair.left_out:
        record.set_inputs(judged=transform)
    return record


def assess_again(workspace: Workspace, record: Registration, options: Mapping[str, Any]) -> Steps[Registration]:
    """Judge a nudged transform as a result of its own. The earlier result then gets its own transform back."""
    if record.transform is None:
        raise InputError(f"The transform of {record.name} has been removed.")
    judged = yield from assess(workspace, record.pair, record.transform, record.couch, options)
    record.set_transform(record.result.fixed_to_moving)
    return judged


def save_report(workspace: Workspace, record: Registration, path: PathLike, subject: str | None) -> Steps[PathLike]:
    record.require_current()
    yield from workspace.worker.call("save_report", record.document, record.pair.read(), path, subject)
    return path


def store(
    workspace: Workspace,
    pair: Pair,
    sources: Sources,
    document: Mapping[str, Any],
    voxel_hashes: Mapping[str, str],
    couch: Couch | None,
    name: str | None = None,
) -> Steps[Registration]:
    """Put a result into the scene, and on show."""
    fingerprints.remember(sources.by_role(), voxel_hashes)
    places = {role: fingerprints.place(source) for role, source in sources.by_role().items()}
    scene = {"places": places, "hashes": dict(voxel_hashes), "segment": pair.segment}
    with new_record_node(Registration.KIND, name or ("Assessment" if document["assessed"] else "Registration")) as node:
        record = Registration(node)
        record.write({**document, "scene": scene})
        record.set_couch(couch)
        record.set_inputs(fixed=pair.fixed, moving=pair.moving, target=pair.target, left_out=pair.left_out)
        transform = record.add("vtkMRMLLinearTransformNode", frames.RESULT)
        record.set_transform(record.result.fixed_to_moving)
        transform.SetCenterOfTransformation(frames.flip_points(record.result.centre_lps + record.result.shift_lps_mm))
        # SlicerRT exports a transform as a DICOM registration only with these two.
        transform.SetNodeReferenceID(slicer.vtkMRMLTransformNode.GetFixedNodeReferenceRole(), pair.fixed.GetID())
        transform.SetNodeReferenceID(slicer.vtkMRMLTransformNode.GetMovingNodeReferenceRole(), pair.moving.GetID())
        yield from figures.add_figures(record, record.result_in_one_frame)
        yield None
    workspace.activate(record)
    return record


def with_transform(pair: Pair, given: Any) -> tuple[Pair, Array | None]:
    """A transform node is left out of today's volume's place, so that it is not counted twice once applied."""
    if not inputs.is_a(given, "vtkMRMLNode"):
        return pair, given
    if not given.IsA("vtkMRMLTransformNode"):
        raise InputError(f"{given.GetName()} is not a transform node.")
    if given in frames.own_parents(pair.fixed):
        raise InputError(f"{given.GetName()} moves the planning volume; it must move today's volume alone.")
    if given.GetAttribute(frames.ROLE) == frames.RESULT and (owner := given.GetNodeReference(OWNER)) is not None:
        pair = replace(pair, left_out=Registration(owner).input("left_out"))
        return pair, frames.effect_on(pair.moving, given)
    return replace(pair, left_out=given), frames.effect_on(pair.moving, given)
