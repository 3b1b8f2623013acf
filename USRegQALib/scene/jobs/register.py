"""The jobs that register, assess and report on one pair of volumes."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from USRegQALib.io.reading import PathLike
from USRegQALib.radiotherapy.couch import Couch
from USRegQALib.records.registration import RegistrationRecord
from USRegQALib.scene.nodes import transforms
from USRegQALib.scene.nodes.mrml import set_reference
from USRegQALib.scene.nodes.pair import NodePair
from USRegQALib.scene.nodes.snapshot import InputSnapshot
from USRegQALib.scene.results import study_objections
from USRegQALib.scene.results.registration import SceneRegistration
from USRegQALib.scene.results.rejections import spread_rejections
from USRegQALib.scene.views import figures, landmarks
from USRegQALib.scene.worker.job import Steps
from USRegQALib.scene.worker.sources import NodeImages
from USRegQALib.scene.worker.tasks import Hashes, Tasks
from USRegQALib.scene.workspace import Workspace


def register(
    workspace: Workspace, pair: NodePair, initial: Any, couch: Couch | None, options: Mapping[str, Any]
) -> Steps[SceneRegistration]:
    """`initial` is a transform node, a fixed-to-moving matrix in LPS, or None."""
    workspace.activate(None)
    pair, matrix = pair.checked().with_transform(initial)
    return (yield from store(workspace, pair, "Registration", Tasks.register, matrix, couch, options))


def assess(
    workspace: Workspace, pair: NodePair, transform: Any, couch: Couch | None, options: Mapping[str, Any]
) -> Steps[SceneRegistration]:
    workspace.activate(None)
    pair, matrix = pair.checked().with_transform(transform)
    stored = yield from store(workspace, pair, "Assessment", Tasks.assess, matrix, couch, options)
    if transform is pair.left_out:
        stored.set_inputs(judged=transform)
    return stored


def assess_again(
    workspace: Workspace, pair: NodePair, nudged: SceneRegistration, couch: Couch | None, options: Mapping[str, Any]
) -> Steps[SceneRegistration]:
    """Judge a nudged transform as a result of its own. The earlier result then gets its own transform back."""
    if nudged.has_its_scans and pair == nudged.pair:
        options = {"confirmed": nudged.record.found.headers.confirmed, **options}
    stored = yield from assess(workspace, pair, nudged.require_transform(), couch, options)
    nudged.set_transform(nudged.result.fixed_to_moving)
    if pair.fixed is nudged.input("fixed") and pair.moving is nudged.input("moving"):
        landmarks.copy(nudged, stored)
        workspace.show()
    return stored


def save_report(
    workspace: Workspace, stored: SceneRegistration, path: PathLike, subject: str | None
) -> Steps[PathLike]:
    return (
        yield from workspace.worker.call(Tasks.save_report, stored.current_record(), stored.pair.read(), path, subject)
    )


def store[*More](
    workspace: Workspace,
    pair: NodePair,
    name: str,
    task: Callable[[Tasks, NodeImages, *More], tuple[RegistrationRecord, Hashes]],
    *more: *More,
) -> Steps[SceneRegistration]:
    """Put into the scene, and on show, the record that a task of the worker's gives for the pair."""
    images = pair.read()
    yield from workspace.worker.ready()
    with SceneRegistration.new(RegistrationRecord.KIND, name) as stored:
        record, hashes = yield from workspace.worker.call(task, images, *more, meanwhile=_add_nodes(stored, pair))
        found, record = record.found, study_objections.heeding(record, pair.moving, hashes["moving"])
        figures.draw_figures(stored, found)
        stored.write(record, InputSnapshot.of(images, hashes, pair.segment))
        stored.set_transform(found.fixed_to_moving)
        if stored.transform is not None:
            stored.transform.SetCenterOfTransformation(transforms.flip_points(found.centre_lps + found.shift_lps_mm))
    spread_rejections()
    workspace.activate(stored)
    return stored


def _add_nodes(stored: SceneRegistration, pair: NodePair) -> Iterator[None]:
    stored.set_inputs(fixed=pair.fixed, moving=pair.moving, target=pair.target, left_out=pair.left_out)
    transform = stored.add("vtkMRMLLinearTransformNode", transforms.RESULT)
    # SlicerRT exports a transform as a DICOM registration only with these two.
    set_reference(transform, transform.GetFixedNodeReferenceRole(), pair.fixed)
    set_reference(transform, transform.GetMovingNodeReferenceRole(), pair.moving)
    yield from figures.add_figures(stored)
