"""What Slicer's console offers. Each call takes the panel's route through the worker, and waits."""

from dataclasses import asdict
from typing import Any

from numpy.typing import ArrayLike

from USRegQALib.errors import InputError
from USRegQALib.io.reading import PathLike
from USRegQALib.radiotherapy import signoff
from USRegQALib.radiotherapy.commissioning.findings import Commissioning
from USRegQALib.radiotherapy.commissioning.protocol import Protocol
from USRegQALib.radiotherapy.couch import Correction, Couch
from USRegQALib.radiotherapy.study.rows import Study
from USRegQALib.result import Result
from USRegQALib.scene import couch_setup
from USRegQALib.scene.jobs import batch, commission, demo, fans, register, track
from USRegQALib.scene.nodes import create, transforms, volumes
from USRegQALib.scene.nodes.pair import NodePair
from USRegQALib.scene.nodes.transforms import Node
from USRegQALib.scene.results.registration import SceneRegistration
from USRegQALib.scene.results.stored import SceneResult
from USRegQALib.scene.results.track import SceneTrack
from USRegQALib.scene.session import TrackingSession
from USRegQALib.scene.workspace import Workspace
from USRegQALib.tracking.trace import Trace
from USRegQALib.training.report import TrainingReport


class Logic:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace

    @property
    def active(self) -> SceneResult | None:
        """The result on show."""
        return self.workspace.active

    @property
    def results(self) -> list[SceneResult]:
        """Every result in the scene."""
        return self.workspace.records()

    def activate(self, record: SceneResult | None) -> None:
        """Put another result on show, or none."""
        self.workspace.activate(record)

    def remove(self, record: SceneResult) -> None:
        """Delete a result and the nodes that show it. Its inputs stay."""
        if self.active is not None and record.node is self.active.node:
            self.activate(None)
        record.remove()

    def load_demo(self, dimensions: int = 3) -> tuple[Node, Node, Node]:
        """Add a simulated planning volume, today's volume and the target, and return them."""
        return self.workspace.run(demo.load_case(self.workspace, dimensions))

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
        may be a placeholder. The other options are those of `Settings`.
        """
        pair = _pair(fixed, moving, target, segment, confirm_spacing)
        steps = register.register(self.workspace, pair, initial, couch, options)
        return self.workspace.run(steps, [*pair.nodes, initial]).copy_of_result()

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
        """Judge a transform node, applied to today's volume or not, or a fixed-to-moving matrix in LPS."""
        pair = _pair(fixed, moving, target, segment, confirm_spacing)
        steps = register.assess(self.workspace, pair, transform, couch, options)
        return self.workspace.run(steps, [*pair.nodes, transform]).copy_of_result()

    def nudge(self, shift_ras_mm: ArrayLike = (0, 0, 0), rotation_ras_deg: ArrayLike = (0, 0, 0)) -> None:
        """Move today's volume by hand, turning about the target. The verdict is then out of date."""
        self.registration().nudge(transforms.flip_points(shift_ras_mm), transforms.flip_points(rotation_ras_deg))
        self.workspace.show_after()

    def assess_again(self) -> Result:
        """Judge the transform on show as it is now. That makes a new result."""
        record = self.registration()
        steps = register.assess_again(self.workspace, record, record.pair, asdict(record.result.settings))
        return self.workspace.run(steps, [record.node, *record.pair.nodes]).copy_of_result()

    def couch(
        self, position: str, degrees_of_freedom: int = 3, isocentre: Any = None, moving_isocentre: Any = None
    ) -> Couch:
        """A couch set-up. An isocentre is a point list with one point, or RAS coordinates in mm."""
        return couch_setup.make_couch(position, degrees_of_freedom, isocentre, moving_isocentre)

    def correction(self, couch: Couch | None = None) -> Correction:
        """The couch move for the result on show, which keeps the set-up. Raises `InputError` where there is none."""
        record = self.registration()
        record.require_current()
        if couch is not None:
            record.set_couch(couch)
            self.workspace.recall_couch()
        return record.correction()

    def approve(self, name: str, reason: str = "") -> None:
        """Sign the result on show off. Any later change ends the sign-off."""
        record = self.registration()
        record.write(signoff.approve(record.unsigned(), name, reason))

    def override(self, verdict: str, name: str, reason: str) -> None:
        """Set a person's "accept" or "reject" beside the verdict of the result on show."""
        record = self.registration()
        record.write(signoff.override(record.unsigned(), verdict, name, reason))

    def save_report(self, path: PathLike, subject: str | None = None) -> None:
        """One HTML page on the result on show. `subject` is the only way for a patient's name to get into it."""
        if isinstance(record := self.active, SceneTrack):
            self.workspace.run(track.save_report(self.workspace, record, path, subject))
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

        The other options are those of `TrackingSettings`.
        """
        if not volumes.is_a(sequence, "vtkMRMLSequenceNode"):
            raise InputError(f"{volumes.name_of(sequence)} is not a sequence. For a live volume, use start_tracking.")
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
        confirm_spacing: bool = False,
        **options: Any,
    ) -> TrackingSession:
        """Like `track`, also for a volume that keeps changing. It returns once the reference has been taken."""
        for node in (source, reference) if confirm_spacing else ():
            if node is not None:
                volumes.confirm_spacing(node)
        session = TrackingSession(source, target, segment, reference, options)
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
        trial = commission.CommissioningInputs(pair, landmarks or (), initial, {**options, "protocol": protocol})
        return self.workspace.run(commission.commission(self.workspace, trial, out), pair.nodes).found

    def batch(self, manifest: PathLike, out: PathLike, **options: Any) -> Study:
        """Register every row of a manifest. The options are those of `USRegQALib.run_batch`."""
        return self.workspace.run(batch.batch(self.workspace, manifest, out, options))

    def train(
        self, manifest: PathLike, out: PathLike, *, name: str = "site", seed: int = 0, spacing_mm: float | None = None
    ) -> TrainingReport:
        """Fit a site model to a manifest's trusted registrations. The folder `out` gets site-model.zip and a report."""
        options = {"name": name, "seed": seed, "spacing_mm": spacing_mm}
        return self.workspace.run(batch.train(self.workspace, manifest, out, options))

    def open_case(self, study: Study, case: str) -> SceneRegistration:
        """Load one case of a batch, with its result, and put it on show."""
        return self.workspace.run(batch.open_case(self.workspace, study, case))

    def registration(self) -> SceneRegistration:
        """The registration on show."""
        if not isinstance(record := self.active, SceneRegistration):
            raise InputError("No registration is on show: register first, or activate one of logic.results.")
        return record

    def _finish_tracking(self) -> Trace:
        assert self.workspace.job is not None
        self.workspace.wait(self.workspace.job)
        trace: Trace = self.workspace.job.result().trace
        return trace


def _pair(fixed: Node, moving: Node, target: Node | None, segment: str | int | None, confirm_spacing: bool) -> NodePair:
    for volume in (fixed, moving) if confirm_spacing else ():
        volumes.confirm_spacing(volume)
    return NodePair(fixed, moving, target, segment)
