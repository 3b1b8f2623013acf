"""A batch in which each patient's rows are one course."""

import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from operator import methodcaller
from pathlib import Path
from typing import Any

from USRegQALib.errors import InputError
from USRegQALib.io.lock import locked
from USRegQALib.io.manifest import BadRow, Entry
from USRegQALib.radiotherapy.study.repeats import objections
from USRegQALib.radiotherapy.study.rows import CaseRow, folder_name
from USRegQALib.records.study import failed_row
from USRegQALib.workflows.case import scans_of
from USRegQALib.workflows.course.run import updates
from USRegQALib.workflows.course.sources import patient_of
from USRegQALib.workflows.course.update import Update

_ELSEWHERE = "It was removed from its course, or registered against an earlier plan. Use a new folder to do it again."


def course_rows(
    manifest: Path,
    listed: Iterable[Entry | BadRow],
    folder: Path,
    options: Mapping[str, Any],
    workers: int | None,
    progress: Callable[[str, float], None],
) -> dict[str, CaseRow]:
    """By case. Each patient's course goes into a folder of the patient's name."""
    from USRegQALib.compiled import limited_to

    entries = [row for row in listed if isinstance(row, Entry)]
    patients = list(dict.fromkeys(map(patient_of, entries)))
    if len({folder_name(each).casefold() for each in patients}) < len(patients):
        raise InputError(
            "Two patients' names differ only in their capitals, and would share a folder: spell them alike."
        )

    def run(patient: str) -> list[Update]:
        with limited_to(None if workers is None else 1):
            return updates(manifest, folder / folder_name(patient), {**options, "patient": patient})

    rows: dict[str, CaseRow] = {}
    done: list[Update] = []
    progress(f"Patient 0 of {len(patients)}", 0.0)
    pool = ThreadPoolExecutor(workers or os.cpu_count())
    try:
        pending = {pool.submit(run, patient): patient for patient in patients}
        for count, future in enumerate(as_completed(pending), 1):
            if error := future.exception():
                rows |= {each.case: failed_row(each, error) for each in entries if patient_of(each) == pending[future]}
            else:
                done += [each.without_images() for each in future.result()]
            progress(f"Patient {count} of {len(patients)}", count / len(patients))
    finally:
        pool.shutdown(cancel_futures=True)
    _object_to_repeats(done)
    for update in done:
        course = update.course
        scans = {scan.key: scan for scan in course.record.scans if not scan.removed}
        for entry, scan in ((day.entry, scans.get(day.key)) for day in update.plan.days if day.entry):
            if scan is None or scan.error:
                rows[entry.case] = failed_row(entry, InputError(scan.error if scan else _ELSEWHERE))
            else:
                row, place = course.row(scan, entry).row, (course.folder / scan.folder).relative_to(folder).as_posix()
                rows[entry.case] = replace(
                    row, folder=place, reasons=(*filter(None, [scan.contradiction]), *row.reasons)
                )
    return rows


def _object_to_repeats(done: list[Update]) -> None:
    """A course knows its own repeats, but not a scan that stands under two patients."""
    cases = [
        (
            update,
            day,
            replace(
                scans_of(day.entry, update.course.result(scan)),
                pair=update.course.folder,
                target=day.key,
                match=day.key,
            ),
        )
        for update in done
        for scan in update.course.scans
        for day in update.plan.days
        if day.entry and day.key == scan.key
    ]
    for (update, day, _), objection in zip(cases, objections([each for *_, each in cases]), strict=True):
        with locked(update.course.folder):
            before = update.course.changed
            update.amend(day, methodcaller("with_study_objection", objection))
            if update.course.changed != before:
                update.run([])
