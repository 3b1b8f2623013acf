"""What the worker can be asked to do. Arguments and answers are pickled, so answers hold no compiled object."""

import importlib
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from functools import cache, partial
from typing import Any

import numpy as np

from USRegQALib import engine
from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.resample import scan_convert
from USRegQALib.imaging.target import Box, Target
from USRegQALib.io.atomic import whole_files, write_text
from USRegQALib.io.landmarks import Landmarks
from USRegQALib.io.provenance import file_hash, model_hashes, versions
from USRegQALib.io.reading import PathLike, read_json
from USRegQALib.io.result_file import result_record, write_record
from USRegQALib.radiotherapy.commissioning.findings import Commissioning
from USRegQALib.radiotherapy.study.rows import REPORT, CaseRow, Study
from USRegQALib.result import Result
from USRegQALib.scene.worker.sources import NodeImage, NodeImages, as_target, voxel_hashes
from USRegQALib.tracking.entries import Reset, TracePoint
from USRegQALib.tracking.trace import Trace
from USRegQALib.tracking.tracker import Tracker
from USRegQALib.training.report import TrainingReport

Stored = tuple[dict[str, Any], dict[str, str]]
"""The content of result.json, and the hashes of the voxels as the worker received them."""


class Tasks:
    def __init__(self, progress: engine.Progress) -> None:
        self._progress = progress
        self._tracker: Tracker

    def warm_up(self) -> None:
        stage = "Starting the engine" if engine.is_compiled() else "Compiling for this computer, once after an install"
        self._progress(stage, 0)
        engine.warm_up()
        versions()

    def demo_case(self, dimensions: int) -> tuple[Image, Image, Image, Array]:
        from USRegQALib.phantom.demo import demo_case

        self._progress("Simulating a patient", 0.3)
        case = demo_case(dimensions)
        return case.fixed, case.moving, case.target, case.centre_lps

    def register(self, sources: NodeImages, initial: Array | None, options: Mapping[str, Any]) -> Stored:
        run = partial(engine.register, *sources.images(), initial=initial, progress=self._progress, **options)
        return self._record(run, sources)

    def assess(self, sources: NodeImages, fixed_to_moving: Array, options: Mapping[str, Any]) -> Stored:
        fixed, moving, target = sources.images()
        run = partial(engine.assess, fixed, moving, fixed_to_moving, target, progress=self._progress, **options)
        return self._record(run, sources)

    def save_report(self, record: Mapping[str, Any], sources: NodeImages, path: PathLike, subject: str | None) -> None:
        from USRegQALib.reports.registration import registration_report

        self._progress("Drawing the report", 0.3)
        write_text(path, registration_report(record, *sources.images(), subject))

    def scan_convert(self, scan: NodeImage) -> Image:
        return _on_grid(scan.as_image())

    def demo_session(self) -> tuple[Array, Target]:
        return _demo_session().times_s, _demo_session().target

    def demo_frame(self, number: int) -> Image:
        return _demo_session().frame(number)

    def begin_tracking(
        self, reference: NodeImage, first: NodeImage | None, target: NodeImage | Box | None, options: Mapping[str, Any]
    ) -> tuple[Trace, dict[str, Any]]:
        """The empty trace, and the keys that its stored form gains."""
        if first is not None:
            first.as_image()  # A doubt about the frames' spacing is raised now, not once for every frame.
        self._tracker = Tracker(reference.as_image(), as_target(deepcopy(target)), **options)
        hashes = voxel_hashes(reference=reference, target=target)
        return self._tracker.trace, {"versions": versions(), "input_hashes": hashes}

    def track_frame(self, scan: NodeImage | str, time_s: float, skipped: int) -> TracePoint:
        """`scan` may instead say why the frame could not be read."""
        try:
            if isinstance(scan, str):
                raise InputError(scan)
            image = scan.as_image()
        except InputError as error:
            self._tracker.miss(str(error), time_s, skipped=skipped)
        else:
            self._tracker.update(image, time_s, skipped=skipped)
        return self._tracker.trace.points[-1]

    def reset_reference(self) -> Reset:
        return self._tracker.reset_reference()

    def save_session_report(self, record: Mapping[str, Any], path: PathLike, subject: str | None) -> None:
        from USRegQALib.reports.session import session_report

        write_text(path, session_report(record, subject))

    def commission(
        self, sources: NodeImages, landmarks: Landmarks | None, out: PathLike, options: Mapping[str, Any]
    ) -> tuple[Commissioning, dict[str, str]]:
        """The findings, and the hashes of the voxels."""
        from USRegQALib.radiotherapy.commissioning.run import commission
        from USRegQALib.reports.commissioning import commissioning_report

        with whole_files(out):
            self._progress("Checking the output folder", 0)
        found = commission(*sources.images(), landmarks, progress=self._progress, **options)
        hashes = sources.hashes()
        record = found.to_dict() | {"input_hashes": hashes, "versions": versions()}
        with whole_files(out) as staging:
            write_record(staging / "commissioning.json", record)
            write_text(staging / REPORT, commissioning_report(record))
        return found, hashes

    def batch(self, manifest: PathLike, out: PathLike, options: Mapping[str, Any]) -> Study:
        from USRegQALib.workflows.batch import run_batch

        self._progress("Reading the manifest", 0)
        return run_batch(manifest, out, progress=self._progress, **options)

    def train(self, manifest: PathLike, out: PathLike, options: Mapping[str, Any]) -> TrainingReport:
        importlib.invalidate_caches()  # Its packages may have been installed since this process started.
        from USRegQALib.workflows.train import train

        self._progress("Reading the manifest", 0)
        return train(manifest, out, progress=self._progress, **options)

    def read_case(self, row: CaseRow, result_path: PathLike) -> tuple[dict[str, Any], Image, Image, Target | None]:
        from USRegQALib.io.images import read_image
        from USRegQALib.io.targets import read_target

        self._progress(f"Opening {row.case}", 0.3)
        record = read_json(result_path)
        Result.from_dict(record)
        for role, path in row.files.items():
            if file_hash(path) != record["input_hashes"].get(role):
                raise InputError(f"{path} has changed since the batch ran: run it again.")
        fixed, moving = (
            read_image(row.files[role], row.spacing_mm, row.files.get("fan")) for role in ("fixed", "moving")
        )
        target = read_target(row.files["target"], fixed, row.segment) if "target" in row.files else None
        return record, fixed, moving, _on_grid(target) if isinstance(target, Image) else target

    def adopt(self, sources: NodeImages, record: dict[str, Any]) -> Stored:
        """For a result that was made from files."""
        return record, sources.hashes()

    def _record(self, run: Callable[[], Result], sources: NodeImages) -> Stored:
        with ThreadPoolExecutor(1) as beside:
            hashes = beside.submit(sources.hashes)
            result = run()
        return result_record(result, hashes.result() | model_hashes(result.settings)), hashes.result()


def _on_grid(image: Image) -> Image:
    # The finest spacing, that along the beam, would make a picture many times the size of the samples.
    return scan_convert(image, float(np.median(image.spacing_mm[image.size > 1])))


@cache
def _demo_session() -> Any:
    from USRegQALib.phantom.session import demo_session

    return demo_session()
