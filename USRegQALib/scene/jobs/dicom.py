"""The jobs that load a planning export or today's scan, audit a DICOM registration, and export a signed one."""

from collections.abc import Mapping
from typing import Any

from USRegQALib.io.reading import PathLike
from USRegQALib.radiotherapy.couch import Couch
from USRegQALib.scene.jobs import register
from USRegQALib.scene.nodes import create
from USRegQALib.scene.nodes.mrml import Node
from USRegQALib.scene.nodes.pair import NodePair
from USRegQALib.scene.results.registration import SceneRegistration
from USRegQALib.scene.worker.job import Steps
from USRegQALib.scene.worker.tasks import Tasks
from USRegQALib.scene.workspace import Workspace


def load_planning(
    workspace: Workspace, folder: PathLike, series: str | None = None, plan: PathLike | None = None
) -> Steps[tuple[Node, Node | None]]:
    """The planning volume with its plan, and a segmentation of the structures that reach into it. Both are chosen."""
    image, structures = yield from workspace.worker.call(Tasks.read_planning, folder, series, plan)
    workspace.activate(None)
    volume = create.add_volume(image, "Planning scan")
    # The panel lists structures only where there are several, and the only one may well be the body.
    name = next(iter(structures)) if len(structures) == 1 else "Planning structures"
    segmentation = create.add_structures(structures, name) if structures else None
    workspace.choices.select(fixed=volume, target=segmentation)
    workspace.choices.update(segment=None)
    return volume, segmentation


def load_today(
    workspace: Workspace, folder: PathLike, series: str | None = None, plan: PathLike | None = None
) -> Steps[Node]:
    """`plan` gives the isocentre in today's frame of reference."""
    image = yield from workspace.worker.call(Tasks.read_scan, folder, series, plan)
    workspace.activate(None)
    volume = create.add_volume(image, "Today's scan")
    workspace.choices.select(moving=volume)
    return volume


def assess_file(
    workspace: Workspace, pair: NodePair, path: PathLike, couch: Couch | None, options: Mapping[str, Any]
) -> Steps[SceneRegistration]:
    """Judge a DICOM registration, or any other transform file that the command reads."""
    workspace.activate(None)
    return (yield from register.store(workspace, pair.checked(), "Assessment", Tasks.assess_file, path, couch, options))


def export_registration(workspace: Workspace, stored: SceneRegistration, path: PathLike) -> Steps[PathLike]:
    workspace.follow_changes()
    record = stored.current_record()
    return (yield from workspace.worker.call(Tasks.export_registration, record, stored.pair.read(), path))
