"""From a manifest of a site's trusted registrations to its model and that model's report."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging import rigid
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.target import Target
from USRegQALib.io.atomic import check_replaceable, whole_files, write_text
from USRegQALib.io.hashes import file_hash, hashed
from USRegQALib.io.lock import locked
from USRegQALib.io.manifest import REFERENCE_COLUMNS, BadRow, Entry, read_manifest
from USRegQALib.io.reading import PathLike
from USRegQALib.io.transforms import holds_dicom, read_transform
from USRegQALib.radiotherapy.conflicts import conflicts
from USRegQALib.records.course import ScanEntry
from USRegQALib.records.files import read_as
from USRegQALib.records.folder import keep_others_signed
from USRegQALib.records.provenance import Origin, Provenance
from USRegQALib.records.registration import RegistrationRecord
from USRegQALib.reports.training import training_report
from USRegQALib.result import Verdict
from USRegQALib.settings import checked_number
from USRegQALib.training.report import TrainingReport
from USRegQALib.workflows.course.folder import StoredCourse, courses_in
from USRegQALib.workflows.course.signing import top_of
from USRegQALib.workflows.inputs import PairFiles

if TYPE_CHECKING:
    from USRegQALib.training.references import TrustedCase

MODEL, REPORT = FILES = ("site-model.zip", "report.html")
_MOST_SD_MM = 3


def train(
    manifest: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    name: str = "site",
    seed: int = 0,
    spacing_mm: float | None = None,
    reference_sd_mm: float | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> TrainingReport:
    """Write site-model.zip and report.html into the folder `out`, from manifests and courses' folders.

    Every row needs a patient, and a transform or a reference displacement. `reference_sd_mm` is the references' own
    standard deviation along each axis; without it that is estimated. It and `spacing_mm` serve rows that give none.
    """
    if not (find_spec("sklearn") and find_spec("skl2onnx")):
        raise InputError('Training needs scikit-learn and skl2onnx: run pip install ".[train]" in the checkout.')
    from USRegQALib.training.site import train_site_model

    # Training takes minutes, so whatever can be refused now is.
    reference_sd_mm = None if reference_sd_mm is None else _checked_sd(reference_sd_mm)
    paths = [Path(each) for each in ([manifest] if isinstance(manifest, str | os.PathLike) else manifest)]
    paths = list({path.resolve(): path for path in paths}.values())
    tables = [path for path in paths if not path.is_dir()]
    courses = [course for path in paths if path.is_dir() for course in _courses(path)]
    roles = {"manifest" + f" {number + 1}" * bool(number): path for number, path in enumerate(tables)}
    roles |= {f"course {number}": each.folder / each.record.FILE for number, each in enumerate(courses, 1)}
    with hashed(roles) as hashes:
        entries = [entry.with_default_spacing(spacing_mm) for path in tables for entry in _entries(path)]
    files = {path for each in entries for path in (*each.image_files.values(), each.transform) if path}
    if missing := sorted(path for path in files if not path.exists()):
        raise InputError(f"The cases name {len(missing)} file(s) that do not exist, such as {missing[0]}.")
    cases = [_case(each, reference_sd_mm) for each in entries]
    cases += (case for course in courses for case in _signed_fractions(course, reference_sd_mm))
    check_replaceable([Path(out, file) for file in FILES], [*paths, *files, *(each.folder for each in courses)])
    with locked(Path(out), wait_s=0), whole_files(out) as staging:
        found = train_site_model(cases, staging / MODEL, name, seed, progress)
        provenance = Provenance.of(Origin(hashes), {"site model": file_hash(staging / MODEL)})
        settings = {"name": name, "seed": seed, "reference_sd_mm": reference_sd_mm}
        keep_others_signed(Path(out))
        write_text(staging / REPORT, training_report(found, settings, provenance))
    return found


def _entries(manifest: PathLike) -> list[Entry]:
    """Unlike a batch, training passes over no row: the model would rest on less than its owner thinks."""
    entries = []
    for row in read_manifest(manifest, required=("patient",)):
        if isinstance(row, BadRow):
            raise InputError(row.error)
        if row.transform is None and row.reference_lps_mm is None:
            raise InputError(
                f"Case {row.case!r} has nothing under transform, nor under {', '.join(REFERENCE_COLUMNS)}."
            )
        entries.append(row)
    _refuse_repeats(entries)
    return entries


def _refuse_repeats(entries: Sequence[Entry]) -> None:
    """A cell that was copied down its column would count as our error, or as one more reference."""
    users: dict[tuple[Path, str | None], list[Entry]] = {}
    for entry in entries:
        scan = entry.moving, entry.moving_series
        if scan == (entry.fixed, entry.series):
            raise InputError(f"Case {entry.case!r} has the same scan under fixed and moving.")
        for other in users.setdefault(scan, []):
            if other.patient != entry.patient or (other.target, other.segment) == (entry.target, entry.segment):
                raise InputError(f"Cases {other.case!r} and {entry.case!r} have the same scan under moving.")
        users[scan].append(entry)


def _case(entry: Entry, sd_mm: float | None) -> "TrustedCase":
    from USRegQALib.training.references import TrustedCase

    sd_mm, own_bound_mm = sd_mm if entry.reference_sd_mm is None else _checked_sd(entry.reference_sd_mm), None
    if entry.transform is not None and entry.transform.suffix.lower() == ".json":
        record = read_as(RegistrationRecord, entry.transform)
        if record.result.verdict == Verdict.REJECT and not record.acceptances:
            raise InputError(f"{entry.transform} was rejected, so it is no reference.")
        own_bound_mm = _own_bound_mm(record)
    if entry.reference_lps_mm is not None and (entry.transform is None or own_bound_mm is not None):
        # A displacement is the target's own motion, without any offset between the frames.
        return TrustedCase(entry.patient, partial(_tracked_images, entry), rigid.compose(entry.reference_lps_mm), sd_mm)
    return TrustedCase(entry.patient, partial(_images, entry), _transform(entry), sd_mm, own_bound_mm)


def _checked_sd(sd_mm: float) -> float:
    return checked_number("reference_sd_mm", sd_mm, Real, 0, _MOST_SD_MM)


def _own_bound_mm(record: RegistrationRecord) -> float | None:
    """None for a person's own match, which is an independent reference."""
    return None if record.found.assessed else min(record.found.error_bound_mm or 0.0, 1e3)


def _courses(folder: Path) -> list[StoredCourse]:
    """Those of one patient, or of each patient whose folder lies in this one."""
    found = courses_in(folder) or [course for each in sorted(folder.iterdir()) for course in courses_in(each)]
    if not found:
        raise InputError(f"{folder} holds no course: give a folder from `usregqa course`, or a manifest.")
    return found


def _signed_fractions(course: StoredCourse, sd_mm: float | None) -> Iterator["TrustedCase"]:
    """Those that a person approved, and on which neither their inputs nor later scans cast doubt."""
    from USRegQALib.training.references import TrustedCase

    def images(scan: ScanEntry) -> tuple[Image, Image, Target | None]:
        pair = course.pair(scan)
        return pair.fixed, pair.moving, pair.target

    patient = course.record.patient_key or str(top_of(course))
    for scan in course.scans:
        if course.row(scan).row.signed and not scan.contradiction:
            record = course.result(scan)
            yield TrustedCase(
                patient, partial(images, scan), record.found.fixed_to_moving, sd_mm, _own_bound_mm(record)
            )


def _images(entry: Entry) -> tuple[Image, Image, Target | None]:
    pair = PairFiles.of(entry).read()
    return pair.fixed, pair.moving, pair.target


def _tracked_images(entry: Entry) -> tuple[Image, Image, Target | None]:
    """With today's image in the plan's frame."""
    pair = PairFiles.of(entry).read()
    if not (pair.fixed.patient_axes and pair.moving.patient_axes):
        raise InputError("Its images are untracked, so a reference along the patient's axes says nothing about them.")
    couch = pair.couch(entry.position, None, entry.isocentre_lps, entry.moving_isocentre_lps)
    for conflict in conflicts(replace(pair.headers, confirmed=entry.confirmed), couch):
        if not conflict.resolved:
            raise InputError(str(conflict))
    between = couch.initial if couch else None
    return pair.fixed, pair.moving if between is None else pair.moving.moved(np.linalg.inv(between)), pair.target


def _transform(entry: Entry) -> Array:
    """Only the images tell which way a DICOM registration runs."""
    path = Path(str(entry.transform))
    images = _images(entry)[:2] if holds_dicom(path) else ()
    return read_transform(path, *images, same_patient="same_patient" in entry.confirmed)
