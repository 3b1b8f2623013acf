"""The jobs that run a patient's course, open and sign one of its fractions, and show its template."""

import json
from collections.abc import Mapping
from typing import Any

import slicer

from USRegQALib.errors import InputError
from USRegQALib.io.reading import PathLike
from USRegQALib.radiotherapy.study.rows import ERROR
from USRegQALib.records.registration import RegistrationRecord
from USRegQALib.scene.jobs import batch
from USRegQALib.scene.nodes import create
from USRegQALib.scene.nodes.mrml import Node, remove_node
from USRegQALib.scene.results.registration import SceneRegistration
from USRegQALib.scene.results.stored import SceneResult
from USRegQALib.scene.views import trend, viewers
from USRegQALib.scene.worker.course import CourseView
from USRegQALib.scene.worker.job import Steps
from USRegQALib.scene.worker.tasks import Tasks
from USRegQALib.scene.workspace import Workspace

_FRACTION = "USRegQA.Fraction"
"""On the record of a course's scan: the patient's folder, the course's and the scan's."""
_TEMPLATE = "USRegQA.Template"


def run(workspace: Workspace, source: PathLike | None, out: PathLike, options: Mapping[str, Any]) -> Steps[CourseView]:
    """Register what is new, and put the last scan on show."""
    return _with_last_scan(workspace, Tasks.course, source, out, dict(options))


def open_course(workspace: Workspace, out: PathLike) -> Steps[CourseView]:
    """The same, registering nothing."""
    return _with_last_scan(workspace, Tasks.view_course, out)


def open_scan(
    workspace: Workspace, view: CourseView, scan: str, last: SceneResult[Any] | None = None
) -> Steps[SceneRegistration]:
    """`scan` is its folder within the course."""
    name = next(name for name, each in view.scans if each.row.case == scan)
    stored = yield from batch.open_record(workspace, name, last, Tasks.read_fraction, view.folder, scan)
    stored.node.SetAttribute(_FRACTION, json.dumps([str(view.top), str(view.folder), scan]))
    trend.show_trend(view)
    return stored


def place_of(stored: SceneResult[Any] | None) -> list[str] | None:
    """For a copy of a course's result: the patient's folder, the course's and the scan's."""
    place = stored and stored.node.GetAttribute(_FRACTION)
    return list(json.loads(place)) if place else None


def sign(workspace: Workspace, stored: SceneRegistration, signed: RegistrationRecord) -> Steps[None]:
    """The course is signed first, so that the scene never shows a decision that the course lacks."""
    top, folder, scan = place_of(stored) or []
    workspace.course = yield from workspace.worker.call(Tasks.sign_fraction, top, folder, scan, signed)
    stored.write(signed)
    trend.show_trend(workspace.course)


def show_template(workspace: Workspace, view: CourseView) -> Steps[Node]:
    image = yield from workspace.worker.call(Tasks.course_template, view.folder)
    workspace.activate(None)
    for volume in slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode"):
        if volume.GetAttribute(_TEMPLATE):
            remove_node(volume)
    volume = create.add_volume(image, "Course template")
    volume.SetAttribute(_TEMPLATE, "1")
    viewers.show_alone(volume)
    viewers.show_whole(volume)
    trend.show_trend(view)
    return volume


def _with_last_scan(workspace: Workspace, task: Any, *arguments: Any) -> Steps[CourseView]:
    # Yesterday's correction must not stay on show if today's cannot be had.
    last, workspace.course = workspace.active, None
    workspace.activate(None)
    view: CourseView = yield from workspace.worker.call(task, *arguments)
    workspace.course = view
    workspace.choices.update(
        course_folder=str(view.top), course_export=view.set_up.source, course_segment=view.set_up.segment or ""
    )
    if view.scans:
        name, scan = view.latest
        if scan.row.verdict == ERROR:
            raise InputError(f"{name} has no result: {scan.row.reasons[0]}")
        yield from open_scan(workspace, view, scan.row.case, last)
    return view
