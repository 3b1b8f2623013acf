"""What the panel and the console share: the worker, the one running job, and the result on show."""

import atexit
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from itertools import chain
from typing import Any

import slicer
import vtk

from USRegQALib.errors import InputError
from USRegQALib.scene import couch_setup, packages
from USRegQALib.scene.choices import INPUTS, VOLUMES, Choices
from USRegQALib.scene.nodes import targets, transforms, volumes
from USRegQALib.scene.nodes.folder import KIND, OWNER, RECORD, text_nodes
from USRegQALib.scene.nodes.mrml import ROLE, Node
from USRegQALib.scene.results.registration import SceneRegistration
from USRegQALib.scene.results.rejections import spread_rejections
from USRegQALib.scene.results.stored import SceneResult
from USRegQALib.scene.results.track import SceneTrack
from USRegQALib.scene.session import TrackingSession
from USRegQALib.scene.views import compare, landmarks, smoothing, tables, viewers
from USRegQALib.scene.views.target import TargetDisplay
from USRegQALib.scene.worker.client import Worker
from USRegQALib.scene.worker.course import CourseView
from USRegQALib.scene.worker.job import Job, Steps

_KINDS: dict[str, type[SceneResult[Any]]] = {each.RECORD.KIND: each for each in (SceneRegistration, SceneTrack)}
_TURN_EVERY_S = 0.04
_TARGETS = {"target": "segment", "tracking_target": "tracking_segment"}
"""The roles of the chosen targets, and the choices that name their segments."""
_AFTER_THE_WIDGETS = -50.0


class Workspace:
    def __init__(self, scene: Any) -> None:
        self.scene, self.worker = scene, Worker(packages.folder)
        self.choices: Choices
        self.job: Job[Any] | None = None
        self.on_job_started: Callable[[Job[Any]], None] = lambda job: None
        self.session: TrackingSession | None = None
        """The one that is being tracked."""
        self.course: CourseView | None = None
        """The one that is open."""
        self._active: SceneResult[Any] | None = None
        self._couch_owner: SceneRegistration | None = None
        """The result that keeps the chosen couch set-up, so that its report and its sign-offs cover it."""
        self._target_display = TargetDisplay()
        self._target_role = "target"
        """Whose target is drawn: the one that was last chosen or worked with."""
        self._chosen_targets: dict[str, Node | None] = {}
        scene.AddObserver(scene.StartCloseEvent, lambda *_: self._before_closing())
        scene.AddObserver(scene.EndCloseEvent, lambda *_: self._let_go())
        scene.AddObserver(scene.EndImportEvent, lambda *_: self._after_import())
        scene.AddObserver(scene.EndImportEvent, lambda *_: self._mend_views(), _AFTER_THE_WIDGETS)
        scene.AddObserver(scene.NodeAboutToBeRemovedEvent, self._before_removal)
        # A saved scene must not refer to smoothed copies, which it does not hold.
        scene.AddObserver(scene.StartSaveEvent, lambda *_: smoothing.discard_all_but([]))
        scene.AddObserver(scene.EndSaveEvent, lambda *_: self._compare_again())
        scene.AddObserver(scene.NodeAddedEvent, self._after_adding)
        for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
            viewers.watch_slice_view(view)
        atexit.register(self.close)
        spread_rejections()
        self._mend_views()

    @property
    def busy(self) -> bool:
        return self.job is not None and not self.job.done

    def start[Value](self, steps: Steps[Value], nodes: Iterable[Any] = ()) -> Job[Value]:
        """The job fails if one of the `nodes` is removed from the scene."""
        if self.busy:
            raise InputError("USRegQA is busy: wait for the running job, or cancel it.")
        if not self.worker.running:
            packages.ensure(packages.ENGINE, self.worker.stop)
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

    def run[Value](self, steps: Steps[Value], nodes: Iterable[Any] = ()) -> Value:
        job = self.start(steps, nodes)
        self.wait(job)
        return job.result()

    def cancel(self) -> None:
        if self.job is not None:
            self.job.cancel()

    def close(self) -> None:
        self.cancel()
        self.worker.stop()

    def results(self, role: str = RECORD) -> list[SceneResult[Any]]:
        return [stored for stored in map(self.result_of, text_nodes(role)) if stored is not None]

    def latest_registration(self) -> Node | None:
        return next((each.node for each in reversed(self.results()) if isinstance(each, SceneRegistration)), None)

    def result_of(self, node: Node | None) -> SceneResult[Any] | None:
        if node is None or node.GetAttribute(KIND) not in _KINDS:
            return None
        return self._active if self._active and self._active.node is node else _KINDS[node.GetAttribute(KIND)](node)

    @property
    def active(self) -> SceneResult[Any] | None:
        self._active = self.result_of(self.choices.node("result"))
        return self._active

    @property
    def chosen_registration(self) -> SceneRegistration | None:
        """The one on show, while its volumes are the chosen ones."""
        stored = self.active
        if isinstance(stored, SceneRegistration) and self.choices.has_volumes():
            return stored if all(stored.input(role) is self.choices.node(role) for role in VOLUMES) else None
        return None

    def activate(self, stored: SceneResult[Any] | None) -> None:
        """Put one result on show, with the inputs and settings that made it, and take the last one away."""
        self.follow_changes()
        if self.active is not None:
            self.active.hide()
        self._active = stored
        with slicer.util.NodeModify(self.choices.parameter_node()):
            self.choices.select(result=stored and stored.node)
            if stored is not None:
                stored.choose(self.choices)
                if self.choices.node("set_up") is not None and stored.node is self.latest_registration():
                    self.choices.select(set_up=stored.node)
            self.recall_couch()
        viewers.follow_chart(stored and stored.part("plot"))
        if stored is not None:
            self.draw_target("tracking_target" if isinstance(stored, SceneTrack) else "target")
            self.show()
            stored.centre_views()

    def follow_changes(self) -> None:
        """What follows from the user's changes to the nodes and the choices. Only this and commands alter a record."""
        if self.scene.IsBatchProcessing():
            return
        self.draw_target()
        self.choices.follow_scans()
        chosen, owner = self.chosen_registration, self._couch_owner
        self._couch_owner = chosen if chosen is not None and chosen.has_its_scans else None
        if self._couch_owner is not None and self._couch_owner is owner:
            owner.set_couch(couch_setup.usable_couch(self.choices))
        elif self._couch_owner is not None:
            # Back on the scans of the result on show, its set-up returns, so that a slip does not end its sign-off.
            couch_setup.choose_couch(self.choices, self._couch_owner.record.couch)
            self.choices.follow_scans()
        if isinstance(stored := self.active, SceneRegistration):
            stored.follow_changes(self.choices)

    def draw_target(self, role: str | None = None) -> None:
        """That of the `role`, or one that has just been chosen, or else the same as before."""
        chosen, before = {each: self.choices.node(each) for each in _TARGETS}, self._chosen_targets
        if not before:
            self._target_role = "tracking_target" if isinstance(self.active, SceneTrack) else "target"
        new = (each for each, node in chosen.items() if node not in (None, before.get(each, node)))
        role = role or next(new, self._target_role)
        self._target_role, self._chosen_targets = role, chosen
        self._target_display.draw(chosen[role], self.choices[_TARGETS[role]])

    def recall_couch(self) -> None:
        """Choose the set-up of the result on show, if its scans are the chosen ones."""
        self._couch_owner = None
        self.follow_changes()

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
        if (stored := self.active) is not None:
            nodes += [stored.node, stored.part(transforms.RESULT), stored.input("judged"), *map(stored.input, INPUTS)]
            nodes += map(stored.part, landmarks.ROLES)
        nodes += map(self.choices.node, (*INPUTS, "tracking_target", "isocentre", "moving_isocentre"))
        present = [node for node in nodes if node is not None]
        behind = [node.GetNodeReference(volumes.SAMPLES) for node in present]
        # A volume that is on show hangs under a stand-in, and so hears nothing from its own parents.
        above = [transforms.own_parents(node) for node in present if node.IsA("vtkMRMLTransformableNode")]
        return list(dict.fromkeys(node for node in chain(present, behind, *above) if node is not None))

    def out_of_date(self, stored: SceneRegistration) -> str | None:
        """Like the result's own answer, but the result is also not that of inputs or settings chosen since."""
        if change := stored.out_of_date():
            return change
        if self.choices.pair() != stored.pair:
            return "Other inputs have been chosen."
        return "The settings have been changed." if self.choices.settings() != stored.result.settings else None

    def _before_closing(self) -> None:
        compare.clear()
        self.cancel()
        # Removing one segmentation makes Slicer modify the next one's display, and then fail to find it in its tree.
        for display in slicer.util.getNodesByClass("vtkMRMLSegmentationDisplayNode"):
            display.DisableModifiedEventOn()

    def _let_go(self) -> None:
        """Of a closed scene's nodes, and so of their voxels."""
        if self.job is not None and self.job.done:
            self.job.forget()
        self._active = self._couch_owner = self.course = None
        self._chosen_targets = {}
        self._target_display.forget()
        targets.forget_masks()

    def _mend_views(self) -> None:
        for stored in self.results():
            tables.mend_chart(stored)
        viewers.stop_adding_in_3d()

    def _after_import(self) -> None:
        """A scene that is added to this one may bring rejections, and a result of its own on show."""
        spread_rejections()
        self._chosen_targets = {}
        active = self.active
        in_use = [active.input(role) for role in INPUTS] if active else []
        for stored in self.results():
            if stored is not active:
                stored.withdraw()
                for volume in map(stored.input, VOLUMES):
                    if volume is not None and volume not in in_use:
                        viewers.tint(volume, None)
        self._compare_again()

    def _compare_again(self) -> None:
        """Bring back what a scene's file cannot hold."""
        if self.choices["smooth"] or self.choices["view"] != compare.OVERLAY:
            with suppress(InputError):  # The panel explains a record that cannot be read.
                self.show()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _after_adding(self, scene: Any, event: str, node: Node) -> None:
        if node.IsA("vtkMRMLSliceNode"):
            viewers.watch_slice_view(node)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _before_removal(self, scene: Any, event: str, node: Node) -> None:
        if scene.IsClosing():
            return
        # The scene would clear these choices by itself, but not what was stated for them.
        if node.IsA("vtkMRMLVolumeNode"):
            self.choices.select(**{role: None for role in VOLUMES if self.choices.node(role) is node})
        # Deleting a result's nodes must not leave today's volume tinted and without its own parent.
        if (role := node.GetAttribute(ROLE)) in (RECORD, transforms.RESULT, transforms.STAND_IN):
            stored = self.result_of(node if role == RECORD else node.GetNodeReference(OWNER))
            if stored is not None and role == RECORD:
                stored.keep_copy()
            if stored is not None and stored.node is self.choices.node("result"):
                stored.hide()
            elif stored is not None:
                stored.withdraw()


@cache
def workspace_of(scene: Any) -> Workspace:
    """However many logics a script makes, there is one worker and one result on show."""
    return Workspace(scene)
