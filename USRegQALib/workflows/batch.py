"""Register every row of a manifest."""

import os
import uuid
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing
from dataclasses import asdict
from numbers import Integral
from pathlib import Path
from typing import Any

from USRegQALib.errors import InputError
from USRegQALib.io.atomic import check_replaceable, whole_files, write_text
from USRegQALib.io.images import ASSUMED_SPACING
from USRegQALib.io.manifest import BadRow, Entry, read_manifest
from USRegQALib.io.provenance import file_hash, model_hashes, versions
from USRegQALib.io.reading import PathLike
from USRegQALib.io.result_file import write_record
from USRegQALib.radiotherapy.couch import Couch
from USRegQALib.radiotherapy.study.rows import ERROR, FILES, REPORT, STUDY, TABLE, CaseRow, Study
from USRegQALib.reports.study import study_report
from USRegQALib.settings import Settings, checked_number
from USRegQALib.workflows.case import Job, forget_plans, run_case


def run_batch(
    manifest: PathLike,
    out: PathLike,
    *,
    executor: Executor | None = None,
    workers: int | None = None,
    position: str | None = None,
    degrees_of_freedom: int = 3,
    spacing_mm: float | None = None,
    progress: Callable[[str, float], None] | None = None,
    **options: Any,
) -> Study:
    """Write a result.json for each case, then results.csv, study.json and report.html. A rerun resumes.

    An `executor`'s workers must see the caller's files. Without one, `workers` threads run the cases: one a core.
    `position` and `spacing_mm` serve rows that give none. The other options are those of `Settings`.
    """
    settings = Settings.of(options)
    threads = os.cpu_count() if workers is None else int(checked_number("workers", workers, Integral, 1, 1024))
    if not settings.quality:
        raise InputError("A batch needs the quality check: its statistics count accepted results only.")
    couch = (
        {"degrees_of_freedom": degrees_of_freedom} if position is None else asdict(Couch(position, degrees_of_freedom))
    )
    models = model_hashes(settings)
    listed = read_manifest(manifest)
    job = Job(uuid.uuid4().hex, Path(out).absolute(), settings, models, couch)
    entries = [entry.with_default_spacing(spacing_mm) for entry in listed if isinstance(entry, Entry)]
    _clear_summaries(job.folder, {manifest, *(path for entry in entries for path in entry.image_files.values())})

    done: dict[str, CaseRow] = {}
    if progress:
        progress(f"Case 0 of {len(entries)}", 0.0)
    with closing(_finished(job, entries, executor, threads)) as finished:
        for row in finished:
            done[row.case] = row
            if progress:
                progress(f"Case {len(done)} of {len(entries)}", len(done) / len(entries))

    rows = (
        CaseRow(each.case, each.patient, ERROR, (each.error,)) if isinstance(each, BadRow) else done[each.case]
        for each in listed
    )
    study = Study(job.folder, settings, tuple(rows))
    record = study.to_dict() | {
        "input_hashes": {"manifest": file_hash(manifest), **models},
        "versions": versions(),
    }
    if doubted := sum(ASSUMED_SPACING in row.reasons for row in study.rows):
        record["notes"] = [f"In {doubted} of the cases: {ASSUMED_SPACING}"]
    with whole_files(job.folder, [manifest]) as staging:
        write_text(staging / TABLE, study.to_csv())
        write_record(staging / STUDY, record)
        write_text(staging / REPORT, study_report(study, record))
    return study


def _clear_summaries(folder: Path, inputs: Iterable[PathLike]) -> None:
    """A run that is killed must not leave an earlier run's table beside its own results."""
    check_replaceable([folder / name for name in FILES], inputs)
    # Also finds out, before any work, whether the folder can be written to.
    with whole_files(folder):
        for name in FILES:
            (folder / name).unlink(missing_ok=True)


def _finished(
    job: Job, entries: Sequence[Entry], executor: Executor | None, threads: int | None
) -> Generator[CaseRow, None, None]:
    with ExitStack() as stack:
        stack.callback(forget_plans)
        executor = executor or stack.enter_context(ThreadPoolExecutor(threads))
        pending: dict[Future[CaseRow], Entry] = {}
        try:
            for entry in sorted(entries, key=lambda each: (each.fixed, str(each.target))):
                pending[executor.submit(run_case, job, entry)] = entry
            for future in as_completed(pending):
                entry, error = pending.pop(future), future.exception()
                yield future.result() if error is None else CaseRow.failed(entry, error)
        finally:
            for future in pending:
                future.cancel()
