"""The whole panel: it loads the tabs, keeps them in step with the scene, and drives the running job."""

from typing import Any

import qt
import slicer
import vtk
from slicer.util import VTKObservationMixin

from USRegQALib.panel.adjust import AdjustSection
from USRegQALib.panel.constancy import ConstancySection
from USRegQALib.panel.couch import CouchSection
from USRegQALib.panel.course import CourseSection
from USRegQALib.panel.dicom import DicomSection
from USRegQALib.panel.form import Form
from USRegQALib.panel.register import RegisterSection
from USRegQALib.panel.result import ResultSection
from USRegQALib.panel.section import Section, Shared, load_ui
from USRegQALib.panel.sign import SignSection
from USRegQALib.panel.studies import StudiesSection
from USRegQALib.panel.tracking import TrackingSection
from USRegQALib.panel.views import ViewsSection
from USRegQALib.scene import packages
from USRegQALib.scene.logic import Logic
from USRegQALib.scene.results.track import SceneTrack
from USRegQALib.scene.worker.job import Cancelled, Job

_NODE_EVENTS = (
    vtk.vtkCommand.ModifiedEvent,
    slicer.vtkMRMLNode.ReferenceAddedEvent,
    slicer.vtkMRMLNode.ReferenceModifiedEvent,
    slicer.vtkMRMLNode.ReferenceRemovedEvent,
    slicer.vtkMRMLTransformableNode.TransformModifiedEvent,
    slicer.vtkMRMLVolumeNode.ImageDataModifiedEvent,
    slicer.vtkMRMLMarkupsNode.PointModifiedEvent,
    slicer.vtkMRMLMarkupsNode.PointRemovedEvent,
    slicer.vtkMRMLMarkupsNode.PointPositionDefinedEvent,
    slicer.vtkMRMLTextNode.TextModifiedEvent,
    slicer.vtkSegmentation.SourceRepresentationModified,
    slicer.vtkSegmentation.RepresentationModified,
    slicer.vtkSegmentation.SegmentAdded,
    slicer.vtkSegmentation.SegmentRemoved,
    slicer.vtkSegmentation.SegmentModified,
)
_AFTER_THE_SELECTORS = -100.0
_PAGES = {
    "setUpPage": "USRegQASetUp",
    "coursePage": "USRegQACourse",
    "monitoringPage": "USRegQAMonitoring",
    "studiesPage": "USRegQAStudies",
    "constancyPage": "USRegQAConstancy",
    "settingsPage": "USRegQASettings",
}


class Panel(VTKObservationMixin):
    def __init__(self, logic: Logic, layout: Any) -> None:
        super().__init__()
        self.workspace = logic.workspace
        self._change_timer, self._job_timer, self._warm_timer = qt.QTimer(), qt.QTimer(), qt.QTimer()
        self._change_timer.setSingleShot(True)
        self._change_timer.connect("timeout()", self._on_change)
        # The job's timer fires whenever the window is idle. That does not spin, since each step waits a little.
        self._job_timer.connect("timeout()", self._step)
        self._warm_timer.interval = 50
        self._warm_timer.connect("timeout()", self._step_warming)
        self._warming: Job[None] | None = None
        # The question waits until the module is on the screen.
        self._offer_timer, self._offered = qt.QTimer(), False
        self._offer_timer.setSingleShot(True)
        self._offer_timer.connect("timeout()", self._offer_packages)
        self._watched: list[Any] = []
        self._watcher = VTKObservationMixin()
        """Apart, because the mixin keeps every node that it has observed until all of its observers are removed."""

        scene = self.workspace.scene
        self._form = Form(self.workspace.choices, scene)
        widget = load_ui("USRegQA")
        for page, name in _PAGES.items():
            getattr(slicer.util.childWidgetVariables(widget), page).layout().addWidget(load_ui(name))
        layout.addWidget(widget)
        self._ui = slicer.util.childWidgetVariables(widget)
        for job in ("register", "course", "tracking", "studies"):
            getattr(self._ui, f"{job}Cancel").connect("clicked()", self.workspace.cancel)
            getattr(self._ui, f"{job}Activity").visible = False
        shared = Shared(logic, self._form, widget, self._ui, self._on_change, self._clear_messages)
        self.register, self.views = RegisterSection(shared), ViewsSection(shared)
        self.tracking, self.studies = TrackingSection(shared), StudiesSection(shared)
        others = (kind(shared) for kind in (ResultSection, CouchSection, AdjustSection, SignSection, DicomSection))
        self._sections: list[Section] = [self.register, *others, self.views, self.tracking, self.studies]
        self._sections += [ConstancySection(shared), CourseSection(shared)]
        self._on_show: Any = None
        self._folded: list[Any] = []
        self._clear_messages()

        for event in (scene.StartBatchProcessEvent, scene.NodeAboutToBeRemovedEvent):
            self.addObserver(scene, event, self._block_signals)
        for event in (scene.EndBatchProcessEvent, scene.NodeRemovedEvent):
            self.addObserver(scene, event, self._unblock_signals, priority=_AFTER_THE_SELECTORS)
        self.addObserver(scene, scene.StartSaveEvent, self._before_saving)
        self.addObserver(scene, scene.EndCloseEvent, self._clear_messages)
        self.workspace.on_job_started = self._on_job_started
        self._on_change()

    @property
    def driving(self) -> bool:
        """Whether a job is running, or its end has yet to be shown."""
        return bool(self._job_timer.isActive())

    def enter(self) -> None:
        self._fold_data_probe()
        self._warm_up()
        self._offer_timer.start()
        self._on_change()

    def exit(self) -> None:
        """A running job carries on, so that tracking does not stop when the user looks at another module."""
        self._offer_timer.stop()
        self.views.stop_flicker()
        while self._folded:
            self._folded.pop().collapsed = False

    def cleanup(self) -> None:
        self.exit()
        self.removeObservers()
        self._form.close()
        self._watcher.removeObservers()
        self.workspace.on_job_started = lambda job: None
        self.workspace.close()
        for timer in (self._job_timer, self._change_timer, self._warm_timer):
            timer.stop()

    def refresh(self) -> None:
        """Draw the widgets from the scene, which stays as it is."""
        self._form.refresh()
        for section in self._sections:
            section.refresh()

    def _on_change(self) -> None:
        if self.workspace.scene.IsBatchProcessing():
            return
        self.workspace.follow_changes()
        self._follow_result()
        self.refresh()
        self._watch(self.workspace.nodes_in_use(self.studies.nodes_in_use()))
        self._change_timer.stop()

    def _fold_data_probe(self) -> None:
        """On a screen of 1080 pixels, signing would lie behind it. It opens again when the module is left."""
        window = slicer.util.mainWindow()
        for probe in slicer.util.findChildren(window, "DataProbeCollapsibleWidget") if window else ():
            if not probe.collapsed:
                probe.collapsed = True
                self._folded.append(probe)

    def _follow_result(self) -> None:
        """No message outlives its result. The tab turns to a new one, unless a list is being gone through."""
        stored, ui = self.workspace.active, self._ui
        if stored is not None and stored.node is not self._on_show:
            self._clear_messages()
            if ui.jobs.currentIndex not in map(ui.jobs.indexOf, (ui.studiesPage, ui.coursePage)):
                self.register.reveal(ui.summary if isinstance(stored, SceneTrack) else ui.banner)
        self._on_show = stored and stored.node

    def _clear_messages(self, *_: Any) -> None:
        for section in self._sections:
            section.say("")

    def _watch(self, nodes: list[Any]) -> None:
        if nodes != self._watched:
            self._watched = nodes
            self._watcher.removeObservers()
            for node in nodes:
                for event in set(_NODE_EVENTS):
                    self._watcher.addObserver(node, event, self._note_change)

    def _note_change(self, *_: Any) -> None:
        self._change_timer.start()

    def _block_signals(self, *_: Any) -> None:
        self._form.signals_blocked = True

    def _unblock_signals(self, *_: Any) -> None:
        self._form.signals_blocked = bool(self.workspace.scene.IsBatchProcessing())
        self._note_change()

    def _before_saving(self, *_: Any) -> None:
        self.views.stop_flicker()

    def _offer_packages(self) -> None:
        """Once, so that the engine can compile while the volumes are being chosen. If declined, the first job asks."""
        if self._offered or self.workspace.worker.running or slicer.app.testingEnabled():
            return
        self._offered = True
        self.register.attempt(lambda: packages.ensure(packages.ENGINE, self.workspace.worker.stop))
        self._warm_up()

    def _warm_up(self) -> None:
        """Start the worker ahead of need, if that takes no installation."""
        if not self.workspace.worker.running and packages.present(packages.ENGINE):
            self._warming = Job(self.workspace.worker.connect())
            self._warm_timer.start()
            self._step_warming()

    def _step_warming(self) -> None:
        """Should the worker fail to start, the next job finds out again, and says so."""
        assert self._warming is not None
        self._warming.step()
        if self._warming.done:
            self._warm_timer.stop()

    def _on_job_started(self, job: Job[Any]) -> None:
        self._job_timer.start()
        self._note_change()

    def _step(self) -> None:
        job = self.workspace.job
        assert job is not None
        if not job.done and not any(section.job is job for section in self._sections):
            (self.tracking if self.workspace.session else self.register).follow(job)
        if not job.done:
            job.step()
        if job.done:
            self._job_timer.stop()
            self._on_change()
            if isinstance(job.error, Cancelled):
                self._warm_up()
        for section in self._sections:
            section.show_progress()
