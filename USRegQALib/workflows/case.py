"""One case of a batch, from files to a record. `run_case` runs in whichever thread or process the executor picks."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

from USRegQALib.errors import InputError
from USRegQALib.imaging.headers import HeaderFindings
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.target import Target
from USRegQALib.io.atomic import check_replaceable
from USRegQALib.io.hashes import file_hash, hashed
from USRegQALib.io.images import read_image
from USRegQALib.io.lock import locked
from USRegQALib.io.manifest import Entry
from USRegQALib.io.site import SiteSettings
from USRegQALib.json_form import plain
from USRegQALib.radiotherapy.couch import Couch
from USRegQALib.radiotherapy.study.repeats import CaseScans
from USRegQALib.radiotherapy.study.rows import RESULT, folder_name
from USRegQALib.records.files import read_as
from USRegQALib.records.folder import OVERLAY, REPORT, SUPERSEDED, keep_if_signed, replacing, with_history
from USRegQALib.records.provenance import Provenance
from USRegQALib.records.record import Record
from USRegQALib.records.registration import RegistrationRecord
from USRegQALib.settings import Settings
from USRegQALib.workflows.inputs import ImagePair, PairFiles, with_optional_plan

_PENDING = ".pending.json"
"""A rerun's result, until the whole run has ended and it can take its place together with the new table."""


@dataclass(frozen=True)
class BatchJob:
    """What the cases of one run share."""

    run_id: str
    """Keeps a long-lived worker from using the planning images that it read for an earlier run."""
    folder: Path
    settings: Settings
    model_hashes: Mapping[str, str]
    couch_options: Mapping[str, Any]
    """`Couch`'s fields, for rows that do not give their own."""
    threads: int | None
    """The most that one case may take."""
    rejected: Sequence[Record]
    """Every record in the study's folder that someone has ever rejected."""
    confirmed: Sequence[str] = ()
    """The user's word against the DICOM headers of every row."""
    site: SiteSettings = field(default_factory=SiteSettings)
    constancy_objection: str | None = None
    """That of the day of the run. A stored result holds only under the same one."""

    def result_path(self, entry: Entry) -> Path:
        return self.folder / folder_name(entry.case) / RESULT

    def couch(self, entry: Entry, headers: HeaderFindings) -> Couch | None:
        own = {name: getattr(entry, name) for name in ("position", "isocentre_lps", "moving_isocentre_lps")}
        return Couch.planned(headers, **{**self.couch_options, **{name: value for name, value in own.items() if value}})

    def confirmations(self, entry: Entry) -> tuple[str, ...]:
        return (*self.confirmed, *entry.confirmed)

    def with_sign_offs(self, record: RegistrationRecord, entry: Entry) -> RegistrationRecord:
        return with_history(record, self.result_path(entry)).heeding(filter(record.same_images, self.rejected))


@dataclass(frozen=True)
class FinishedCase:
    entry: Entry
    source: Path
    """Where its record lies for now."""
    reused: bool
    scans: CaseScans

    def final(self, job: BatchJob, objection: str | None) -> tuple[RegistrationRecord, bool]:
        """The record that the run leaves, and whether that is yet to be written."""
        stored = read_as(RegistrationRecord, self.source)
        record = stored.with_couch(job.couch(self.entry, stored.found.headers)).with_study_objection(objection)
        record = record.confirming(*job.confirmations(self.entry))
        record = job.with_sign_offs(record, self.entry)
        return record, record is not stored or self.source.name != RESULT

    def settle(self, job: BatchJob, objection: str | None) -> None:
        path = job.result_path(self.entry)
        with locked(path.parent):
            record, _ = self.final(job, objection)
            if self.source != path:
                keep_if_signed(self.source)
                self.source.unlink()
                set_aside(path)
            with replacing(path, record):
                pass
            for name in (OVERLAY, REPORT, _PENDING):
                path.with_name(name).unlink(missing_ok=True)


def run_case(job: BatchJob, entry: Entry) -> FinishedCase:
    """Register the case, unless a stored result came from the same inputs, settings and software."""
    path, files = job.result_path(entry), PairFiles.of(entry)
    check_replaceable([path], entry.image_files.values())
    todays = {role: file for role, file in entry.image_files.items() if role.startswith("moving")}
    with _plans_lock:
        plan = _plan(job.run_id, replace(files, moving="", moving_plan=None, moving_series=None))
    for source in filter(Path.is_file, map(path.with_name, (RESULT, _PENDING, SUPERSEDED))):
        origin = files.origin({**plan.hashes(), **{role: file_hash(file) for role, file in todays.items()}})
        now = Provenance.of(origin, job.model_hashes)
        with suppress(InputError):
            record = read_as(RegistrationRecord, source)
            same_site = (record.site, record.constancy_objection) == (job.site.for_a_result, job.constancy_objection)
            if same_site and _holds(record, now, job.settings, job.couch(entry, record.found.headers)):
                return FinishedCase(entry, source, True, scans_of(entry, record))

    from USRegQALib.compiled import limited_to
    from USRegQALib.workflows.pair import register_pair

    fixed, target, plan_hashes = plan.read()
    with hashed(todays) as hashes:
        moving = read_image(entry.moving, files.spacing_mm, entry.fan, entry.moving_series)
        moving = with_optional_plan(moving, entry.moving_plan)
    pair = ImagePair(fixed, moving, target, files.origin({**plan_hashes, **hashes}))
    with limited_to(job.threads):
        couch, confirmed = job.couch(entry, pair.headers), job.confirmations(entry)
        record = register_pair(pair, couch=couch, confirmed=confirmed, site=job.site, **asdict(job.settings))
    with locked(path.parent):
        source = path.with_name(_PENDING) if path.exists() else path
        with replacing(source, job.with_sign_offs(record, entry) if source == path else record):
            pass
    return FinishedCase(entry, source, False, scans_of(entry, record))


def withdraw(job: BatchJob, entry: Entry) -> None:
    """For a case that now gives no result, so that its earlier one does not pass for current."""
    path = job.result_path(entry)
    with locked(path.parent):
        set_aside(path)


def passing_on_rejection(job: BatchJob, path: Path) -> Callable[[], None] | None:
    """What makes a result that no row names, such as a renamed case's old one, say "reject" too. None if nothing."""

    def newly_rejected() -> RegistrationRecord | None:
        with suppress(InputError):
            stored = read_as(RegistrationRecord, path)
            record = stored.heeding(filter(stored.same_images, job.rejected))
            return None if record is stored else record
        return None

    def change() -> None:
        with nullcontext() if path.parent == job.folder else locked(path.parent):  # The run holds its own folder.
            if record := newly_rejected():
                with replacing(path, record):
                    pass
                for name in (OVERLAY, REPORT):
                    path.with_name(name).unlink(missing_ok=True)

    return change if newly_rejected() else None


def forget_plans() -> None:
    _plan.cache_clear()


@dataclass
class _Plan:
    """A planning image and its target, read at most once, by the first fraction that needs them."""

    files: PairFiles
    _hashes: Mapping[str, str] | None = None
    _read: tuple[Image, Target | None, Mapping[str, str]] | None = None
    _lock: Lock = field(default_factory=Lock)

    def hashes(self) -> Mapping[str, str]:
        with self._lock:
            self._hashes = self._hashes or {role: file_hash(path) for role, path in self.files.by_role.items()}
            return self._hashes

    def read(self) -> tuple[Image, Target | None, Mapping[str, str]]:
        files = self.files
        with self._lock:
            if self._read is None:
                with hashed(files.by_role) as hashes:
                    fixed, target = files.planning(read_image(files.fixed, files.spacing_mm, files.fan, files.series))
                self._read = fixed, target, dict(hashes)
            return self._read


_plans_lock = Lock()


# Cases arrive grouped by plan, so two cover the change from one to the next.
@lru_cache(maxsize=2)
def _plan(_run_id: str, files: PairFiles) -> _Plan:
    return _Plan(files)


def _holds(record: RegistrationRecord, now: Provenance, settings: Settings, couch: Couch | None) -> bool:
    """A new couch set-up alone needs no new registration."""
    same_start = plain(record.couch and record.couch.initial) == plain(couch and couch.initial)
    same_work = replace(record.provenance, notes=()) == now and record.found.settings == settings
    return same_start and same_work and bool(record.fingerprints)


def scans_of(entry: Entry, record: RegistrationRecord) -> CaseScans:
    hashes, found = record.provenance.input_hashes, record.found
    return CaseScans(
        record.fingerprints["fixed"],
        record.fingerprints["moving"],
        pair=(entry.patient, hashes["fixed"], hashes["moving"], entry.series, entry.moving_series),
        target=(hashes.get("target"), entry.segment),
        match=(*found.centre_lps.round(3), round(found.metric, 6)),
    )


def set_aside(path: Path) -> None:
    if path.is_file():
        for each in (path, path.with_name(SUPERSEDED)):
            keep_if_signed(each)
        path.replace(path.with_name(SUPERSEDED))
        for name in (OVERLAY, REPORT):
            path.with_name(name).unlink(missing_ok=True)
