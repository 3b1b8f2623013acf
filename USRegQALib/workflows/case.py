"""One case of a batch, from files to result.json. It runs in whichever thread or process the executor picks."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

from USRegQALib.errors import InputError
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.target import Target
from USRegQALib.io.atomic import check_replaceable
from USRegQALib.io.images import read_image, spacing_notes
from USRegQALib.io.manifest import Entry
from USRegQALib.io.provenance import file_hash, versions
from USRegQALib.io.reading import read_json
from USRegQALib.io.result_file import (
    OVERLAY,
    REPORT,
    RESULT,
    input_options,
    noting_same_file,
    result_record,
    write_record,
)
from USRegQALib.io.targets import read_target
from USRegQALib.radiotherapy.couch import Couch, with_couch
from USRegQALib.radiotherapy.study.rows import CaseRow, folder_name
from USRegQALib.result import Result
from USRegQALib.settings import Settings

SUPERSEDED = "superseded.json"


@dataclass(frozen=True)
class Job:
    """What the cases of one run share."""

    run_id: str
    """Keeps a long-lived worker from using the planning images that it read for an earlier run."""
    folder: Path
    settings: Settings
    model_hashes: Mapping[str, str]
    couch_options: Mapping[str, Any]
    """`Couch`'s fields, for rows that do not give their own."""


def run_case(job: Job, entry: Entry) -> CaseRow:
    """Register the case, unless its stored result came from the same inputs, settings and software."""
    path = job.folder / folder_name(entry.case) / RESULT
    try:
        check_replaceable([path], entry.image_files.values())
        couch = _couch(job, entry)
        with _plans_lock:
            plan = _plan(job.run_id, entry.fixed, entry.target, entry.fan, entry.segment, entry.spacing_mm)
        hashes = {**plan.hashes(), "moving": file_hash(entry.moving), **job.model_hashes}
        origin: dict[str, Any] = {"input_hashes": hashes, "settings": asdict(job.settings), "versions": versions()}
        origin |= input_options(
            spacing_mm=None if entry.spacing_mm is None else [entry.spacing_mm], segment=entry.segment
        )
        if record := _stored(path, origin, couch):
            return CaseRow.of(entry, record, reused=True)
        _set_aside(path)

        from USRegQALib.engine import register

        fixed, target = plan.images()
        moving = read_image(entry.moving, entry.spacing_mm, entry.fan)
        result = register(fixed, moving, target, initial=_initial(couch), **asdict(job.settings))
        record = result_record(result, hashes) | origin | (couch.stored(result) if couch else {})
        record = noting_same_file(record | spacing_notes((fixed, entry.spacing_mm), (moving, entry.spacing_mm)))
        write_record(path, record)
        return CaseRow.of(entry, record, reused=False)
    except Exception as error:  # Whatever stops one case must not stop the others.
        with suppress(OSError):
            _set_aside(path)
        return CaseRow.failed(entry, error)


def forget_plans() -> None:
    _plan.cache_clear()


@dataclass
class _Plan:
    """A planning image and its target, hashed once and read at most once, by the first fraction that needs them."""

    fixed: Path
    target: Path | None
    fan: Path | None
    segment: str | None
    spacing_mm: float | None
    _hashes: dict[str, str] | None = None
    _images: tuple[Image, Target | None] | None = None
    _lock: Lock = field(default_factory=Lock)

    def hashes(self) -> dict[str, str]:
        with self._lock:
            if self._hashes is None:
                files = {"fixed": self.fixed, "target": self.target, "fan": self.fan}
                self._hashes = {role: file_hash(path) for role, path in files.items() if path}
            return self._hashes

    def images(self) -> tuple[Image, Target | None]:
        with self._lock:
            if self._images is None:
                fixed = read_image(self.fixed, self.spacing_mm, self.fan)
                self._images = fixed, read_target(self.target, fixed, self.segment) if self.target else None
            return self._images


_plans_lock = Lock()


# Cases arrive grouped by plan, so two cover the change from one to the next.
@lru_cache(maxsize=2)
def _plan(_run_id: str, *source: Any) -> _Plan:
    return _Plan(*source)


def _couch(job: Job, entry: Entry) -> Couch | None:
    own = {name: getattr(entry, name) for name in ("position", "isocentre_lps", "moving_isocentre_lps")}
    options = {**job.couch_options, **{name: value for name, value in own.items() if value}}
    if options.get("position"):
        return Couch(**options)
    if entry.isocentre_lps or entry.moving_isocentre_lps:
        raise InputError("The row has an isocentre but no position, which is never assumed.")
    return None


def _initial(couch: Couch | None) -> list[list[float]] | None:
    return None if couch is None or couch.initial is None else couch.initial.tolist()


def _stored(path: Path, origin: Mapping[str, Any], couch: Couch | None) -> dict[str, Any] | None:
    """The earlier result, if it is whole and still holds. A new couch set-up alone needs no new registration."""
    # A result that was set aside while a file was out of reach holds again once the file is back.
    source = path if path.exists() else path.with_name(SUPERSEDED)
    try:
        record: dict[str, Any] = read_json(source)
        Result.from_dict(record)
        earlier = Couch.from_stored(record)
    except InputError:
        return None
    if _initial(earlier) != _initial(couch) or any(record.get(key) != value for key, value in origin.items()):
        return None
    source.replace(path)
    if earlier != couch:
        record = with_couch(record, couch)
        _remove_drawings(path)
        write_record(path, record)
    return record


def _set_aside(path: Path) -> None:
    """An outdated result must not pass for the current one, but it may hold a sign-off, so only its drawings go."""
    if path.is_file():
        path.replace(path.with_name(SUPERSEDED))
        _remove_drawings(path)


def _remove_drawings(path: Path) -> None:
    for name in (OVERLAY, REPORT):
        path.with_name(name).unlink(missing_ok=True)
