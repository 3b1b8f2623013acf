"""What the panel and the console share: the worker, the one running job, and the result on show."""

import atexit
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import Any

import slicer
import vtk

from USRegQALib.errors import InputError
from USRegQALib.scene import couch_setup, packages
from USRegQALib.scene.choices import INPUTS, VOLUMES, Choices
from USRegQALib.scene.nodes import transforms, volumes
from USRegQALib.scene.nodes.transforms import Node
from USRegQALib.scene.results.registration import SceneRegistration
from USRegQALib.scene.results.stored import KIND, OWNER, RECORD, SceneResult, record_nodes
from USRegQALib.scene.results.track import SceneTrack
from USRegQALib.scene.session import TrackingSession
from USRegQALib.scene.views import viewers
from USRegQALib.scene.worker.client import Worker
from USRegQALib.scene.worker.job import Job, Steps, Value

_KINDS: dict[str, type[SceneResult]] = {SceneRegistration.KIND: SceneRegistration, SceneTrack.KIND: SceneTrack}
_TURN_EVERY_S = 0.04


class Workspace:
    def __init__(self, scene: Any) -> None:
        self.scene, self.worker = scene, Worker()
        self.choices: Choices
        self.job: Job[Any] | None = None
        self.on_job_started: Callable[[Job[Any]], None] = lambda job: None
        self.session: TrackingSession | None = None
        """The one that is being tracked."""
        self._active: SceneResult | None = None
        scene.AddObserver(scene.StartCloseEvent, lambda *_: self.cancel())
        scene.AddObserver(scene.EndImportEvent, lambda *_: self._hide_all_but_active())
        scene.AddObserver(scene.NodeAboutToBeRemovedEvent, self._before_removal)
        atexit.register(self.close)

    @property
    def busy(self) -> bool:
        return self.job is not None and not self.job.done

    def start(self, steps: Steps[Value], nodes: Iterable[Any] = ()) -> Job[Value]:
        """The job fails if one of the `nodes` is removed from the scene."""
        if self.busy:
            raise InputError("USRegQA is busy: wait for the running job, or cancel it.")
        if not self.worker.running:
            packages.ensure(packages.ENGINE)
        job = self.job = Job(steps, [node for node in nodes if isinstance(node, slicer.vtkMRMLNode)])
        self.on_job_started(job)
        return job

    def wait(self, job: Job[Any], until: Callable[[], bool] = lambda: False) -> None:
        """The window lives on meanwhile, so the panel shows the progress and its Cancel button works."""
        turn_s = time.monotonic() + _TURN_EVERY_S
        try:
            while not (job.done or until()):
                job.step()
                if not job.done and time.monotonic() > turn_s:
                    slicer.app.processEvents()
                    turn_s = time.monotonic() + _TURN_EVERY_S
        except BaseException:
            job.cancel()
            raise
        if job.error:
            raise job.error

    def run(self, steps: Steps[Value], nodes: Iterable[Any] = ()) -> Value:
        job = self.start(steps, nodes)
        self.wait(job)
        return job.result()

    def cancel(self) -> None:
        if self.job is not None:
            self.job.cancel()

    def close(self) -> None:
        self.cancel()
        self.worker.stop()

    def records(self) -> list[SceneResult]:
        return [record for record in map(self.record, record_nodes()) if record is not None]

    def record(self, node: Node | None) -> SceneResult | None:
        if node is None or node.GetAttribute(KIND) not in _KINDS:
            return None
        return self._active if self._active and self._active.node is node else _KINDS[node.GetAttribute(KIND)](node)

    @property
    def active(self) -> SceneResult | None:
        self._active = self.record(self.choices.node("result"))
        return self._active

    @property
    def chosen_registration(self) -> SceneRegistration | None:
        """The one on show, while its volumes are the chosen ones. Only then is the chosen couch set-up its own."""
        record = self.active
        if isinstance(record, SceneRegistration) and self.choices.has_volumes():
            return record if all(record.input(role) is self.choices.node(role) for role in VOLUMES) else None
        return None

    def recall_couch(self) -> None:
        if (record := self.chosen_registration) is not None:
            couch_setup.choose_couch(self.choices, record.couch)

    def activate(self, record: SceneResult | None) -> None:
        """Put one result on show, with the inputs and settings that made it, and take the last one away."""
        if self.active is not None:
            self.active.hide()
        self._active = record
        with slicer.util.NodeModify(self.choices.parameter_node()):
            self.choices.select(result=record and record.node)
            if record is not None:
                record.choose(self.choices)
                self.recall_couch()
        if record is not None:
            self.show()
            record.centre_views()

    def show(self) -> None:
        """Bring the views in line with the choices."""
        if self.active is not None:
            self.active.show(self.choices)

    def show_after(self) -> None:
        self.choices.update(after=True)
        self.show()

    def nodes_in_use(self, more: Iterable[Node | None]) -> list[Node]:
        """Those whose changes can change what the panel shows."""
        nodes = [self.choices.parameter_node(), *more]
        if (record := self.active) is not None:
            nodes += [record.node, record.part(transforms.RESULT), record.input("judged"), *map(record.input, INPUTS)]
        nodes += map(self.choices.node, ("target", "tracking_target", "isocentre", "moving_isocentre"))
        present = [node for node in nodes if node is not None]
        behind = [node.GetNodeReference(volumes.SAMPLES) for node in present]
        # A volume that is on show hangs under a stand-in, and so hears nothing from its own parents.
        above = [transforms.own_parents(node) for node in present if node.IsA("vtkMRMLTransformableNode")]
        return list(dict.fromkeys(node for node in chain(present, behind, *above) if node is not None))

    def out_of_date(self, record: SceneRegistration) -> str | None:
        """Like the record's own answer, but the result is also not that of inputs or settings chosen since."""
        if change := record.out_of_date():
            return change
        if self.choices.pair() != replace(record.pair, left_out=None):
            return "Other inputs have been chosen."
        return "The settings have been changed." if self.choices.settings() != record.result.settings else None

    def _hide_all_but_active(self) -> None:
        """A scene that is added to this one may bring a result of its own on show."""
        active = self.active
        in_use = [active.input(role) for role in INPUTS] if active else []
        for record in self.records():
            if record is not active:
                record.withdraw()
                for volume in map(record.input, VOLUMES):
                    if volume is not None and volume not in in_use:
                        viewers.tint(volume, None)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _before_removal(self, scene: Any, event: str, node: Node) -> None:
        if scene.IsClosing():
            return
        # The scene would clear these choices by itself, but not what was stated for them.
        if node.IsA("vtkMRMLVolumeNode"):
            self.choices.select(**{role: None for role in VOLUMES if self.choices.node(role) is node})
        # Deleting a result's nodes must not leave today's volume tinted and without its own parent.
        if (role := node.GetAttribute(transforms.ROLE)) in (RECORD, transforms.RESULT, transforms.STAND_IN):
            record = self.record(node if role == RECORD else node.GetNodeReference(OWNER))
            if record is not None and record.node is self.choices.node("result"):
                record.hide()
            elif record is not None:
                record.withdraw()


@cache
def workspace_of(scene: Any) -> Workspace:
    """However many logics a script makes, there is one worker and one result on show."""
    return Workspace(scene)
