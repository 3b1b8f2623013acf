"""Waiting for scans, and letting each arrive whole."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from USRegQALib.errors import InputError
from USRegQALib.io.hashes import files_of, stamps
from USRegQALib.io.manifest import Entry, read_manifest
from USRegQALib.io.reading import PathLike
from USRegQALib.workflows.course.folder import StoredCourse
from USRegQALib.workflows.course.run import Progress, updates
from USRegQALib.workflows.course.sources import DayFiles

QUIET_S = 5.0
_PATIENCE = 24
"""A series with fewer slices than the planning scan is given this many times as long."""


def watch_course(
    source: PathLike,
    out: PathLike,
    *,
    quiet_s: float = QUIET_S,
    progress: Progress | None = None,
    sleep: Callable[[float], None] = time.sleep,
    **options: Any,
) -> Iterator[StoredCourse | InputError]:
    """Run the course whenever its files have changed and then rested for `quiet_s`, without end.

    It yields the course after each run. After the first run, an error is yielded too, and the watch goes on. Rest is
    measured here, since a file's own time may come from another clock.
    """
    source, out = Path(os.path.abspath(source)), Path(os.path.abspath(out))  # noqa: PTH100 (as the set-up has it)
    seen, done, rested_s, held_back = _state(source, out), None, 0.0, False

    def is_ready(day: DayFiles) -> bool:
        nonlocal held_back
        # A scan that began to arrive after the rest was measured is not among the files seen then.
        try:
            whole = stamps(day.files()).items() <= seen.items()
        except (InputError, OSError):
            whole = True  # Its row will give the error.
        ready = whole and not (day.short and rested_s < _PATIENCE * quiet_s)
        held_back |= not ready
        return ready

    while True:
        sleep(step_s := quiet_s / 5)
        now = _state(source, out)
        seen, rested_s = now, rested_s + step_s if now == seen else 0.0
        if rested_s >= quiet_s and (seen != done or (held_back and rested_s >= _PATIENCE * quiet_s)):
            first, done, held_back = done is None, seen, False
            try:
                yield updates(source, out, options, progress=progress, is_ready=is_ready)[-1].course
            except InputError as error:
                if first:
                    raise
                yield error


def _state(source: Path, out: Path) -> dict[Path, tuple[int, ...]]:
    """What changes when one of the source's files does."""
    files = {source}
    with suppress(InputError, OSError):  # The run will say what is wrong.
        if source.is_dir():
            from USRegQALib.io.dicom.contents import files_within

            files = {each for each in files_within(source) if not each.is_relative_to(out)}
        else:
            rows = (row for row in read_manifest(source, dated=True) if isinstance(row, Entry))
            for path in {path for row in rows for path in row.image_files.values()}:
                files.add(path)
                with suppress(InputError, OSError):
                    files |= files_of(path)
    return stamps(files)
