"""What the worker can be asked to do: each task makes images of the nodes' content, and calls a workflow.

Slicer imports this module to name a task, so the engine is imported only inside them. Answers are pickled.
"""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.confirmations import checked_confirmations
from USRegQALib.errors import InputError
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.target import Box, Target
from USRegQALib.io.atomic import whole_files, write_text
from USRegQALib.io.landmarks import Landmarks
from USRegQALib.io.reading import PathLike
from USRegQALib.radiotherapy.couch import Couch
from USRegQALib.radiotherapy.study.rows import CaseRow, Study
from USRegQALib.records.commissioning import CommissioningRecord
from USRegQALib.records.constancy import ConstancyRecord
from USRegQALib.records.files import read_as
from USRegQALib.records.provenance import Origin, Provenance
from USRegQALib.records.record import Record
from USRegQALib.records.registration import RegistrationRecord
from USRegQALib.records.track import TrackRecord
from USRegQALib.scene.worker import course as courses
from USRegQALib.scene.worker.course import CourseView
from USRegQALib.scene.worker.sources import NodeFrame, NodeImage, NodeImages, as_target
from USRegQALib.tracking.entries import CouchMove, Reset, TracePoint
from USRegQALib.training.report import TrainingReport

if TYPE_CHECKING:
    from USRegQALib.tracking.tracker import Tracker
    from USRegQALib.workflows.inputs import ImagePair

Options = Mapping[str, Any]
Hashes = dict[str, str]
"""Of the voxels as the worker received them, by role."""


class Tasks:
    def __init__(self, progress: Callable[[str, float], None]) -> None:
        self._progress = progress
        self._tracker: Tracker

    def warm_up(self) -> None:
        from USRegQALib import engine

        stage = "Starting the engine" if engine.is_compiled() else "Compiling for this computer, once after an install"
        self._progress(stage, 0)
        engine.warm_up()
        Provenance.of(Origin())  # Looks the versions up.

    def register(
        self, images: NodeImages, initial: Array | None, couch: Couch | None, options: Options
    ) -> tuple[RegistrationRecord, Hashes]:
        from USRegQALib.workflows.pair import register_pair

        return self._run(register_pair, images, initial=initial, couch=couch, **options)

    def assess(
        self, images: NodeImages, fixed_to_moving: Array | None, couch: Couch | None, options: Options
    ) -> tuple[RegistrationRecord, Hashes]:
        from USRegQALib.workflows.pair import assess_pair

        return self._run(assess_pair, images, fixed_to_moving, couch=couch, **options)

    def assess_file(
        self, images: NodeImages, path: PathLike, couch: Couch | None, options: Options
    ) -> tuple[RegistrationRecord, Hashes]:
        from USRegQALib.scene.worker.dicom import matrix_in

        same_patient = "same_patient" in checked_confirmations(options.get("confirmed", ()))
        return self.assess(images, matrix_in(Path(path), images.fixed, images.moving, same_patient), couch, options)

    def read_scan(self, folder: PathLike, series: str | None, plan: PathLike | None) -> Image:
        from USRegQALib.io.images import read_image
        from USRegQALib.workflows.inputs import with_optional_plan

        self._progress("Reading the DICOM files", 0)
        return with_optional_plan(read_image(folder, series=series), plan)

    def read_planning(
        self, folder: PathLike, series: str | None, plan: PathLike | None
    ) -> tuple[Image, dict[str, Image]]:
        from USRegQALib.scene.worker.dicom import structures_on

        image = self.read_scan(folder, series, plan)
        return image, structures_on(image, Path(folder), self._progress) if Path(folder).is_dir() else {}

    def export_registration(self, record: RegistrationRecord, images: NodeImages, path: PathLike) -> PathLike:
        from USRegQALib.scene.worker.dicom import from_its_files
        from USRegQALib.workflows.inputs import ImagePair
        from USRegQALib.workflows.outputs import export_registration

        if objection := record.export_objection:
            raise InputError(objection)
        self._progress("Reading the DICOM files", 0.3)
        export_registration(path, record, ImagePair(from_its_files(images.fixed), from_its_files(images.moving)))
        return path

    def commission(
        self, images: NodeImages, landmarks: Landmarks | None, out: PathLike, options: Options
    ) -> tuple[CommissioningRecord, Hashes]:
        from USRegQALib.workflows.outputs import save_record
        from USRegQALib.workflows.pair import commission_pair

        with whole_files(out):
            self._progress("Checking the output folder", 0)
        record, hashes = self._run(commission_pair, images, landmarks, **options)
        return save_record(out, record), hashes

    def constancy(self, images: NodeImages, out: PathLike, options: Options) -> ConstancyRecord:
        from USRegQALib.workflows.constancy import constancy_pair
        from USRegQALib.workflows.outputs import save_record

        self._progress("Measuring the phantom", 0.3)
        record = constancy_pair(_pair(images), **options)
        self._progress("Writing the report", 0.9)
        return save_record(out, record)

    def save_report(self, record: Record, images: NodeImages | None, path: PathLike, subject: str | None) -> PathLike:
        from USRegQALib.workflows.outputs import report_html

        self._progress("Drawing the report", 0.3)
        write_text(path, report_html(record, _pair(images) if images else None, subject))
        return path

    def objection_to_reference(self, frame: NodeFrame) -> InputError | None:
        """A doubt about the frames' spacing is raised now, not once for every frame."""
        from USRegQALib.radiotherapy.tracking.replay import first_usable

        if isinstance(frame.scan, NodeImage):
            frame.scan.as_image()
        try:
            first_usable([frame.as_frame()])
        except InputError as error:
            return error
        return None

    def begin_tracking(
        self,
        reference: NodeImage,
        first: NodeImage | None,
        target: NodeImage | Box | None,
        origin: Origin,
        timed: bool,
        options: Options,
    ) -> TrackRecord:
        """The record with its trace still empty."""
        from USRegQALib.workflows.track import begin_tracking

        given = {"first": first.as_image() if first else None, "origin": origin, "timed": timed, **options}
        monitor = begin_tracking(reference.as_image(), as_target(deepcopy(target)), **given)
        self._tracker = monitor.tracker
        return monitor.record

    def hand_over(
        self, set_up: RegistrationRecord, images: NodeImages, first: NodeImage | None, timed: bool, options: Options
    ) -> TrackRecord:
        from USRegQALib.workflows.track import hand_over

        # The next frame is written over whatever came through the shared memory.
        set_up, pair = deepcopy(set_up), _pair(replace(images, target=deepcopy(images.target)))
        given = {"first": first.as_image() if first else None, "origin": pair.origin, "timed": timed, **options}
        monitor = hand_over(set_up, pair, **given)
        self._tracker = monitor.tracker
        return monitor.record

    def move_couch(self, motion_lps: Array, in_words: str) -> CouchMove:
        return self._tracker.move_couch(motion_lps, in_words)

    def track_frame(self, frame: NodeFrame) -> TracePoint:
        from USRegQALib.radiotherapy.tracking.replay import enter

        return enter(self._tracker, frame.as_frame(), frame.skipped)

    def reset_reference(self) -> Reset:
        return self._tracker.reset_reference()

    def batch(self, manifest: PathLike, out: PathLike, options: Options) -> Study:
        from USRegQALib.workflows.batch import run_batch

        self._progress("Reading the manifest", 0)
        return run_batch(manifest, out, progress=self._progress, **options)

    def train(self, manifest: PathLike, out: PathLike, options: Options) -> TrainingReport:
        from USRegQALib.workflows.train import train

        self._progress("Reading the manifest", 0)
        return train(manifest, out, progress=self._progress, **options)

    def read_case(self, row: CaseRow, result_path: PathLike) -> tuple[RegistrationRecord, Image, Image, Target | None]:
        from USRegQALib.workflows.inputs import PairFiles

        self._progress(f"Opening {row.case}", 0.3)
        record, files = read_as(RegistrationRecord, result_path), row.files
        options = {name: getattr(row, name) for name in ("spacing_mm", "segment", "series", "moving_series")}
        pair = PairFiles(**files, **options).read()
        for role, path in files.items():
            if pair.origin.hashes[role] != record.provenance.input_hashes.get(role):
                raise InputError(f"{path} has changed since the batch ran: run it again.")
        return record, *_for_the_scene(pair)

    def course(self, source: PathLike | None, out: PathLike, options: Options) -> CourseView:
        self._progress("Looking for new scans", 0)
        return courses.run(source, out, options, self._progress)

    def view_course(self, out: PathLike) -> CourseView:
        return courses.view(out)

    def read_fraction(self, folder: PathLike, scan: str) -> tuple[RegistrationRecord, Image, Image, Target | None]:
        from USRegQALib.workflows.course.folder import open_course

        self._progress("Opening the fraction", 0.3)
        course = open_course(folder)
        return course.result(course.scan(scan)), *_for_the_scene(course.pair(course.scan(scan)))

    def sign_fraction(self, top: str, folder: str, scan: str, signed: RegistrationRecord) -> CourseView:
        self._progress("Signing the course", 0.3)
        return courses.sign(top, folder, scan, signed)

    def course_template(self, folder: PathLike) -> Image:
        from USRegQALib.workflows.course.folder import open_course
        from USRegQALib.workflows.course.signing import template_of

        self._progress("Averaging the scans", 0.3)
        return template_of(open_course(folder))

    def adopt(self, images: NodeImages, record: RegistrationRecord) -> tuple[RegistrationRecord, Hashes]:
        """For a record that was made from files."""
        return record, images.hashes()

    def scan_convert(self, scan: NodeImage) -> Image:
        return _on_grid(scan.as_image())

    def demo_case(self, dimensions: int) -> tuple[Image, Image, Image, Array]:
        from USRegQALib.phantom.demo import demo_case

        self._progress("Simulating a patient", 0.3)
        case = demo_case(dimensions)
        return case.fixed, case.moving, case.target, case.centre_lps

    def demo_session(self) -> tuple[Array, Target]:
        return _demo_session().times_s, _demo_session().target

    def demo_frame(self, number: int) -> Image:
        return _demo_session().frame(number)

    def _run[Kind: Record](
        self, workflow: Callable[..., Kind], images: NodeImages, *more: Any, **options: Any
    ) -> tuple[Kind, Hashes]:
        with ThreadPoolExecutor(1) as beside:
            hashes = beside.submit(images.hashes)
            return workflow(_pair(images), *more, progress=self._progress, **options), hashes.result()


def _pair(images: NodeImages) -> "ImagePair":
    from USRegQALib.workflows.inputs import ImagePair

    origin = Origin(options={"segment": images.segment})
    return ImagePair(images.fixed.as_image(), images.moving.as_image(), as_target(images.target), origin)


def _for_the_scene(pair: "ImagePair") -> tuple[Image, Image, Target | None]:
    return pair.fixed, pair.moving, _on_grid(pair.target) if isinstance(pair.target, Image) else pair.target


def _on_grid(image: Image) -> Image:
    from USRegQALib.imaging.resample import scan_convert

    # The finest spacing, that along the beam, would make a picture many times the size of the samples.
    return scan_convert(image, float(np.median(image.spacing_mm[image.size > 1])))


@cache
def _demo_session() -> Any:
    from USRegQALib.phantom.session import demo_session

    return demo_session()
