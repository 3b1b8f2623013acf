"""What Slicer's console offers. Each call takes the panel's route through the worker, and waits."""

import os
from collections.abc import Callable
from copy import deepcopy
from dataclasses import asdict
from typing import Any

from numpy.typing import ArrayLike

from USRegQALib.errors import InputError
from USRegQALib.io.reading import PathLike
from USRegQALib.radiotherapy.commissioning.findings import Commissioning
from USRegQALib.radiotherapy.commissioning.protocol import Protocol
from USRegQALib.radiotherapy.couch import Correction, Couch
from USRegQALib.radiotherapy.course import Fraction
from USRegQALib.radiotherapy.study.rows import Study
from USRegQALib.radiotherapy.tracking.moves import Move
from USRegQALib.records.constancy import ConstancyRecord
from USRegQALib.records.record import Record
from USRegQALib.records.registration import RegistrationRecord
from USRegQALib.registration.landmarks import LandmarkFit
from USRegQALib.result import Result
from USRegQALib.scene import couch_setup
from USRegQALib.scene.jobs import batch, commission, course, demo, dicom, fans, register, track
from USRegQALib.scene.jobs.constancy import check_phantom
from USRegQALib.scene.nodes import create, transforms, volumes
from USRegQALib.scene.nodes.mrml import Node, is_a, name_of
from USRegQALib.scene.nodes.pair import NodePair
from USRegQALib.scene.results.registration import SceneRegistration
from USRegQALib.scene.results.rejections import spread_rejections
from USRegQALib.scene.results.stored import KEPT_COPY, SceneResult
from USRegQALib.scene.results.track import SceneTrack
from USRegQALib.scene.session import TrackingSession
from USRegQALib.scene.workspace import Workspace
from USRegQALib.tracking.trace import Trace
from USRegQALib.training.report import TrainingReport


class Logic:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace

    @property
    def active(self) -> SceneResult[Any] | None:
        """The result on show."""
        return self.workspace.active

    @property
    def results(self) -> list[SceneResult[Any]]:
        """Every result in the scene."""
        return self.workspace.results()

    @property
    def kept_copies(self) -> list[tuple[str, Record]]:
        """Each record as it was signed, with its result's name then, whatever has become of that result since."""
        return [(copy.name, copy.record) for copy in self.workspace.results(KEPT_COPY)]

    def activate(self, stored: SceneResult[Any] | None) -> None:
        """Put another result on show, or none."""
        self.workspace.activate(stored)

    def remove(self, stored: SceneResult[Any]) -> None:
        """Delete a result and the nodes that show it. Its inputs stay, and so does a copy of whatever was signed."""
        if self.active is not None and stored.node is self.active.node:
            self.activate(None)
        stored.remove()

    def load_demo(self, dimensions: int = 3) -> tuple[Node, Node, Node]:
        """Add a simulated planning volume, today's volume and the target, and return them."""
        return self.workspace.run(demo.load_case(self.workspace, dimensions))

    def load_planning(
        self, folder: PathLike, *, series: str | None = None, plan: PathLike | None = None
    ) -> tuple[Node, Node | None]:
        """Add a planning export's ultrasound, which keeps the plan, and a segmentation of its structures."""
        return self.workspace.run(dicom.load_planning(self.workspace, folder, series, plan))

    def load_today(self, folder: PathLike, *, series: str | None = None, plan: PathLike | None = None) -> Node:
        """Add today's scan from a DICOM folder. `plan` gives the isocentre in its frame of reference."""
        return self.workspace.run(dicom.load_today(self.workspace, folder, series, plan))

    def create_roi(self, volume: Node) -> Node:
        """A box to drag around the target."""
        return create.add_roi(volume)

    def register(
        self,
        fixed: Node,
        moving: Node,
        target: Node | None = None,
        *,
        segment: str | int | None = None,
        initial: Any = None,
        couch: Couch | None = None,
        confirm_spacing: bool = False,
        **options: Any,
    ) -> Result:
        """Register today's volume to the plan, store the result in the scene and put it on show.

        `target` is an ROI, a segmentation or a label map; `segment` picks a segment by name or a label by number.
        `initial` is a transform node, or a fixed-to-moving matrix in LPS. `confirm_spacing` vouches for a spacing that
        may be a placeholder. The other options are `confirmed`, as for `confirm`, and those of `Settings`.
        """
        pair = _pair(fixed, moving, target, segment, confirm_spacing)
        steps = register.register(self.workspace, pair, initial, couch, options)
        return deepcopy(self.workspace.run(steps, [*pair.nodes, initial]).result)

    def assess(
        self,
        fixed: Node,
        moving: Node,
        transform: Any,
        target: Node | None = None,
        *,
        segment: str | int | None = None,
        couch: Couch | None = None,
        confirm_spacing: bool = False,
        **options: Any,
    ) -> Result:
        """Judge a transform node, applied to today's volume or not, a fixed-to-moving matrix in LPS, or a file."""
        pair = _pair(fixed, moving, target, segment, confirm_spacing)
        job = dicom.assess_file if isinstance(transform, str | os.PathLike) else register.assess
        steps = job(self.workspace, pair, transform, couch, options)
        return deepcopy(self.workspace.run(steps, [*pair.nodes, transform]).result)

    def nudge(self, shift_ras_mm: ArrayLike = (0, 0, 0), rotation_ras_deg: ArrayLike = (0, 0, 0)) -> None:
        """Move today's volume by hand, rotating about the target. The verdict is then out of date."""
        self.registration().nudge(transforms.flip_points(shift_ras_mm), transforms.flip_points(rotation_ras_deg))
        self.workspace.follow_changes()
        self.workspace.show_after()

    def match_landmarks(self, on_plan: Node, on_today: Node) -> LandmarkFit:
        """Move today's volume by two point lists: in the planning volume, and in today's before registration.

        The verdict is then out of date.
        """
        fit = self.registration().match_landmarks(on_plan, on_today)
        self.workspace.follow_changes()
        self.workspace.show_after()
        return fit

    def assess_again(self) -> Result:
        """Judge the transform on show as it is now. That makes a new result."""
        nudged = self.registration()
        couch = nudged.record.couch if nudged.has_its_scans else None
        steps = register.assess_again(self.workspace, nudged.pair, nudged, couch, asdict(nudged.result.settings))
        return deepcopy(self.workspace.run(steps, [nudged.node, *nudged.pair.nodes]).result)

    def couch(
        self, position: str, degrees_of_freedom: int = 3, isocentre: Any = None, moving_isocentre: Any = None
    ) -> Couch:
        """A couch set-up. An isocentre is a point list with one point, or RAS coordinates in mm."""
        return couch_setup.make_couch(position, degrees_of_freedom, isocentre, moving_isocentre)

    def correction(self, couch: Couch | None = None) -> Correction:
        """The software's couch move for the result on show. Raises `InputError` where there is none.

        A `couch` first becomes that result's set-up.
        """
        stored = self.registration()
        record = stored.current_record()
        if couch is not None:
            stored.set_couch(couch)
            self.workspace.recall_couch()
        elif record.couch is None:
            raise InputError("A couch correction needs the patient's position: pass logic.couch(...).")
        return stored.record.correction()

    def confirm(self, *names: str) -> None:
        """State these of `CONFIRMATIONS`, and no others, against the DICOM headers of the result on show."""
        self.workspace.follow_changes()
        stored = self.registration()
        if (record := stored.current_record().confirming(*names)) is not stored.record:
            stored.write(record)

    def export_registration(self, path: PathLike) -> None:
        """Write the result on show, once it is signed, as a DICOM Spatial Registration."""
        self.workspace.run(dicom.export_registration(self.workspace, self.registration(), path))

    def signed_correction(self) -> Correction | None:
        """The couch move of the person who signed their own match, or who overrode "review" or "reject"."""
        return self.registration().current_record().signed_correction()

    def approve(self, name: str, reason: str = "") -> None:
        """Add an approval to the result on show. It lifts a rejection, and any later change ends it."""
        self._sign(lambda record: record.approve(name, reason))

    def override(self, verdict: str, name: str, reason: str) -> None:
        """Set a person's "accept" or "reject" beside the verdict. A rejection stands for all results of its images."""
        self._sign(lambda record: record.override(verdict, name, reason))

    def save_report(self, path: PathLike, subject: str | None = None) -> None:
        """One HTML page on the result on show. `subject` is the only way for a patient's name to get into it."""
        if isinstance(stored := self.active, SceneTrack):
            self.workspace.run(track.save_report(self.workspace, stored, path, subject))
        else:
            self.workspace.run(register.save_report(self.workspace, self.registration(), path, subject))

    def scan_convert(self, samples: Node, fan: PathLike) -> Node:
        """Declare a volume or a sequence to be a swept probe's raw samples, given the fan's JSON description.

        Returns a picture of it on a grid. Pass that wherever a volume is wanted: the samples are what is measured.
        """
        return self.workspace.run(fans.scan_convert(self.workspace, samples, fan), [samples])

    def load_demo_session(self) -> tuple[Node, Node]:
        """Add a simulated sequence and its target, and return them."""
        return self.workspace.run(demo.load_session(self.workspace))

    def track(
        self,
        sequence: Node,
        target: Node | None = None,
        *,
        segment: str | int | None = None,
        reference: Node | None = None,
        confirm_spacing: bool = False,
        **options: Any,
    ) -> Trace:
        """Track the target through a sequence, from its first frame or from a `reference` volume.

        With a `set_up`, and the `couch_move` made since, shifts are from the plan. The other options are `couch`,
        `confirmed` and those of `TrackingSettings`.
        """
        if not is_a(sequence, "vtkMRMLSequenceNode"):
            raise InputError(f"{name_of(sequence)} is not a sequence. For a live volume, use start_tracking.")
        self.start_tracking(
            sequence, target, segment=segment, reference=reference, confirm_spacing=confirm_spacing, **options
        )
        return self._finish_tracking()

    def start_tracking(
        self,
        source: Node,
        target: Node | None = None,
        *,
        segment: str | int | None = None,
        reference: Node | None = None,
        set_up: SceneRegistration | None = None,
        couch_move: Move | None = None,
        confirm_spacing: bool = False,
        **options: Any,
    ) -> TrackingSession:
        """Like `track`, also for a volume that keeps changing. It returns once the reference has been taken."""
        for node in (source, reference) if confirm_spacing else ():
            if node is not None:
                volumes.confirm_spacing(node)
        if not isinstance(set_up, SceneRegistration | None):
            raise InputError("set_up must be a registration in the scene, such as logic.registration().")
        session = TrackingSession(source, target, segment, reference, options, set_up and set_up.node, couch_move)
        job = self.workspace.start(track.track(self.workspace, session))
        self.workspace.wait(job, until=lambda: session.trace is not None)
        return session

    def stop_tracking(self) -> Trace:
        """End the session, store it in the scene and return its trace."""
        if self.workspace.session is None:
            raise InputError("Nothing is being tracked.")
        self.workspace.session.stop()
        return self._finish_tracking()

    def commission(
        self,
        fixed: Node,
        moving: Node,
        target: Node | None = None,
        *,
        out: PathLike,
        segment: str | int | None = None,
        landmarks: tuple[Node, Node] | None = None,
        protocol: Protocol | None = None,
        initial: Any = None,
        confirm_spacing: bool = False,
        **options: Any,
    ) -> Commissioning:
        """Test the registration on this pair, and write commission.json and report.html into the folder `out`.

        `landmarks` are two point lists: in the planning volume, and in today's before registration.
        """
        pair = _pair(fixed, moving, target, segment, confirm_spacing)
        inputs = commission.CommissioningInputs(pair, landmarks or (), initial, {**options, "protocol": protocol})
        return self.workspace.run(commission.commission(self.workspace, inputs, out), pair.nodes).record.found

    def constancy(
        self,
        baseline: Node,
        today: Node,
        target: Node | None = None,
        *,
        out: PathLike,
        segment: str | int | None = None,
        confirm_spacing: bool = False,
        **options: Any,
    ) -> ConstancyRecord:
        """Check a phantom, and add that to the history in the folder `out`. The options are `protocol` and `date`."""
        pair = _pair(baseline, today, target, segment, confirm_spacing)
        return self.workspace.run(check_phantom(self.workspace, pair, out, options), pair.nodes)

    def batch(self, manifest: PathLike, out: PathLike, **options: Any) -> Study:
        """Register every row of a manifest. The options are those of `USRegQALib.run_batch`."""
        return self.workspace.run(batch.batch(self.workspace, manifest, out, options))

    def train(self, manifest: PathLike, out: PathLike, **options: Any) -> TrainingReport:
        """Fit a site model, into the folder `out`. The options are those of `USRegQALib.train`."""
        return self.workspace.run(batch.train(self.workspace, manifest, out, options))

    def open_case(self, study: Study, case: str) -> SceneRegistration:
        """Load one case of a batch, with its result, and put it on show."""
        return self.workspace.run(batch.open_case(self.workspace, study, case))

    def course(self, source: PathLike | None, out: PathLike, **options: Any) -> tuple[Fraction, ...]:
        """Register a patient's new scans, and show the last with the trend. The options are those of `run_course`."""
        return self.workspace.run(course.run(self.workspace, source, out, options)).fractions

    def registration(self) -> SceneRegistration:
        """The registration on show."""
        if not isinstance(stored := self.active, SceneRegistration):
            raise InputError("No registration is on show: register first, or activate one of logic.results.")
        return stored

    def _sign(self, sign: Callable[[RegistrationRecord], RegistrationRecord]) -> None:
        self.workspace.follow_changes()
        stored = self.registration()
        signed = sign(stored.current_record())
        if course.place_of(stored):
            self.workspace.run(course.sign(self.workspace, stored, signed), [stored.node])
        else:
            stored.write(signed)
        spread_rejections()

    def _finish_tracking(self) -> Trace:
        assert self.workspace.job is not None
        self.workspace.wait(self.workspace.job)
        trace: Trace = self.workspace.job.result().trace
        return trace


def _pair(fixed: Node, moving: Node, target: Node | None, segment: str | int | None, confirm_spacing: bool) -> NodePair:
    for volume in (fixed, moving) if confirm_spacing else ():
        volumes.confirm_spacing(volume)
    return NodePair(fixed, moving, target, segment)
