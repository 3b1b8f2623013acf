"""Register every row of a manifest."""

import os
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

from USRegQALib.confirmations import checked_confirmations
from USRegQALib.errors import InputError
from USRegQALib.io.atomic import check_outside, check_replaceable, whole_files, write_text
from USRegQALib.io.hashes import hashed
from USRegQALib.io.lock import locked
from USRegQALib.io.manifest import BadRow, Entry, read_manifest
from USRegQALib.io.reading import PathLike
from USRegQALib.io.site import SiteSettings, read_site
from USRegQALib.radiotherapy.conflicts import UNTIED
from USRegQALib.radiotherapy.couch import Couch
from USRegQALib.radiotherapy.study.repeats import objections
from USRegQALib.radiotherapy.study.rows import ERROR, FILES, REPORT, RESULT, STUDY, TABLE, CaseRow, Study
from USRegQALib.records.folder import rejected_in, replacing, result_places
from USRegQALib.records.provenance import Origin, Provenance
from USRegQALib.records.study import StudyRecord, case_row, failed_row
from USRegQALib.reports.study import study_report
from USRegQALib.settings import Settings, checked_number
from USRegQALib.workflows.case import BatchJob, FinishedCase, forget_plans, passing_on_rejection, run_case, withdraw
from USRegQALib.workflows.constancy import constancy_objection
from USRegQALib.workflows.inputs import hashed_models

Outcomes = Mapping[Entry, FinishedCase | CaseRow]
"""A row stands for a case that failed."""


def run_batch(
    manifest: PathLike,
    out: PathLike,
    *,
    executor: Executor | None = None,
    workers: int | None = None,
    position: str | None = None,
    degrees_of_freedom: int = 3,
    spacing_mm: float | None = None,
    confirmed: Iterable[str] = (),
    site: SiteSettings | PathLike | None = None,
    course: bool = False,
    progress: Callable[[str, float], None] | None = None,
    **options: Any,
) -> Study:
    """Write a result.json for each case, then results.csv, study.json and report.html. A rerun resumes.

    An `executor`'s workers must see the caller's files. Without one, the cases run on `workers` cores, or on all.
    `position` and `spacing_mm` serve rows that give none, and `confirmed` every row. The other options are those of
    `Settings`. With `course`, each patient's rows are one course, in a folder of the patient's name.
    """
    settings, folder = Settings.of(options), Path(out).absolute()
    confirmed, site_settings = checked_confirmations(confirmed), read_site(site)
    threads = os.cpu_count() if workers is None else int(checked_number("workers", workers, Integral, 1, 1024))
    if not settings.quality:
        raise InputError("A batch needs the quality check: its statistics count accepted and signed results only.")
    couch = (
        {"degrees_of_freedom": degrees_of_freedom} if position is None else asdict(Couch(position, degrees_of_freedom))
    )
    with hashed({"manifest": manifest}) as hashes, hashed_models(options) as models:
        listed = [
            row if isinstance(row, BadRow) else row.with_default_spacing(spacing_mm)
            for row in read_manifest(manifest, ["case"] * course, course)
        ]
    entries = [entry for entry in listed if isinstance(entry, Entry)]
    inputs = {manifest, *(path for entry in entries for path in entry.image_files.values())}
    check_replaceable([folder / name for name in FILES], inputs)
    check_outside(folder, inputs)
    with locked(folder, wait_s=0):
        with whole_files(folder):  # Finds out, before any work, whether the folder can be written to.
            pass
        if course:
            from USRegQALib.workflows.course.batch import course_rows

            set_up = {**asdict(settings), **couch, "spacing_mm": spacing_mm, "confirmed": confirmed, "site": site}
            by_case = course_rows(Path(manifest), listed, folder, set_up, workers, progress or _silent)
            rows = tuple(_bad_row(each) if isinstance(each, BadRow) else by_case[each.case] for each in listed)
            return _conclude(folder, settings, rows, [], Provenance.of(Origin(hashes), models))
        each_case = None if workers is None else 1
        job = BatchJob(uuid.uuid4().hex, folder, settings, dict(models), couch, each_case, rejected_in(folder))
        objection = constancy_objection(site_settings)
        job = replace(job, confirmed=confirmed, site=site_settings, constancy_objection=objection)
        outcomes = _run(job, entries, executor, threads, progress or _silent)
        job = replace(job, rejected=rejected_in(folder))
        return _conclude(folder, settings, *_rows(job, listed, outcomes), Provenance.of(Origin(hashes), models))


def _run(
    job: BatchJob,
    entries: Sequence[Entry],
    executor: Executor | None,
    threads: int | None,
    progress: Callable[[str, float], None],
) -> Outcomes:
    done: dict[Entry, FinishedCase | CaseRow] = {}
    progress(f"Case 0 of {len(entries)}", 0.0)
    with ExitStack() as stack:
        stack.callback(forget_plans)
        executor = executor or stack.enter_context(ThreadPoolExecutor(threads))
        pending: dict[Any, Entry] = {}
        stack.callback(lambda: [future.cancel() for future in pending])
        for entry in sorted(entries, key=lambda each: (each.fixed, str(each.target))):
            pending[executor.submit(run_case, job, entry)] = entry
        for future in as_completed(pending):
            entry, error = pending.pop(future), future.exception()
            done[entry] = future.result() if error is None else failed_row(entry, error)
            progress(f"Case {len(done)} of {len(entries)}", len(done) / len(entries))
    return done


def _conclude(
    folder: Path,
    settings: Settings,
    rows: tuple[CaseRow, ...],
    changes: list[Callable[[], None]],
    provenance: Provenance,
) -> Study:
    """Nothing of an earlier run changes before the new table and report are ready."""
    if untied := sum(any(UNTIED in reason for reason in row.reasons) for row in rows):
        note = f"In {untied} of the cases nothing ties the two DICOM frames of reference. {UNTIED}."
        provenance = replace(provenance, notes=(note,))
    record = StudyRecord(settings=settings, rows=rows, provenance=provenance)
    study = record.study(folder)
    if all(row.verdict == ERROR for row in rows) and any(folder.glob(f"*/{RESULT}")):
        return study
    aside = {folder / name: folder / f"superseded-{name}" for name in FILES}
    with replacing(folder / STUDY, record) as staging:
        write_text(staging / TABLE, study.to_csv())
        write_text(staging / REPORT, study_report(record))
        # Not even a kill may leave the earlier table beside the new results.
        for path in filter(Path.is_file, aside if changes else ()):
            path.replace(aside[path])
        for change in changes:
            change()
    for path in aside.values():
        path.unlink(missing_ok=True)
    return study


def _rows(
    job: BatchJob, listed: Sequence[Entry | BadRow], outcomes: Outcomes
) -> tuple[tuple[CaseRow, ...], list[Callable[[], None]]]:
    """The table's rows, and what must be done to the cases' folders for them to say the same."""
    finished = [each for each in outcomes.values() if isinstance(each, FinishedCase)]
    rows = {entry: each for entry, each in outcomes.items() if isinstance(each, CaseRow)}
    changes: list[Callable[[], None]] = []
    for case, objection in zip(finished, objections([case.scans for case in finished]), strict=True):
        try:
            record, changed = case.final(job, objection)
        except InputError as error:
            rows[case.entry] = failed_row(case.entry, error)
        else:
            rows[case.entry] = case_row(case.entry, record, case.reused)
            changes += [partial(case.settle, job, objection)] if changed else []
    failed = (entry for entry, row in rows.items() if row.verdict == ERROR)
    changes += [partial(withdraw, job, entry) for entry in failed if job.result_path(entry).is_file()]
    others = set(result_places(job.folder)) - set(map(job.result_path, outcomes)) if job.rejected else ()
    changes += filter(None, (passing_on_rejection(job, path) for path in others))
    return tuple(_bad_row(each) if isinstance(each, BadRow) else rows[each] for each in listed), changes


def _bad_row(row: BadRow) -> CaseRow:
    return CaseRow(row.case, row.patient, ERROR, (row.error,))


def _silent(stage: str, share: float) -> None:
    pass
