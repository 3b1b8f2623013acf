"""Running a patient's course: once, or whenever a scan has arrived."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, fields, replace
from itertools import islice
from pathlib import Path
from typing import Any

from USRegQALib.confirmations import checked_confirmations
from USRegQALib.errors import InputError
from USRegQALib.io.atomic import check_replaceable
from USRegQALib.io.lock import locked
from USRegQALib.io.reading import PathLike
from USRegQALib.io.site import SiteSettings, read_site
from USRegQALib.json_form import as_tuples, plain
from USRegQALib.radiotherapy.couch import Couch
from USRegQALib.radiotherapy.course import TABLE
from USRegQALib.radiotherapy.study.rows import REPORT, RESULT, STUDY
from USRegQALib.records.course import CourseRecord, SetUp
from USRegQALib.records.provenance import Origin, Provenance
from USRegQALib.settings import Settings
from USRegQALib.workflows.course.folder import StoredCourse, course_folders, courses_in
from USRegQALib.workflows.course.sources import DayFiles, PlanFiles, digest, plans_in
from USRegQALib.workflows.course.update import Update

Progress = Callable[[str, float], None]

_PATHS = ("source", "target", "plan", "fan", "moving_plan", "site")
_FOR_GOOD = ("patient", "segment", "series", "fan", "spacing_mm")
"""The results would not be those of one course if these changed."""
_LOCK_WAIT_S = 120


def run_course(
    source: PathLike | None,
    out: PathLike,
    *,
    remove: Iterable[int] = (),
    restore: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> StoredCourse:
    """Register the scans that `out` does not hold yet, and write course.csv and report.html.

    Returns the course of the newest plan.

    Args:
        source: The patient's DICOM export, or a manifest. None is the one that the course was set up with.
        out: The course's folder.
        remove: The numbers of fractions to take out of the newest course. Their folders stay.
        restore: Whether to bring back all that were taken out.
        progress: Called with a stage and the share done.
        options: The fields of `SetUp` and of `Settings`. They are kept, so later runs need none.
    """
    return updates(source, out, options, remove, restore, progress)[-1].course


def updates(
    source: PathLike | None,
    out: PathLike,
    options: Mapping[str, Any],
    remove: Iterable[int] = (),
    restore: bool = False,
    progress: Progress | None = None,
    is_ready: Callable[[DayFiles], bool] = lambda day: True,
) -> list[Update]:
    """One for each of the source's plans, done."""
    top = Path(out).absolute()
    if (top / STUDY).exists() or (top / RESULT).exists():
        raise InputError(f"{top} holds other results: give the course a folder of its own.")
    set_up, _, _ = _chosen(source, options, courses_in(top), top)
    plans = plans_in(set_up)
    check_replaceable([top / name for name in (CourseRecord.FILE, TABLE, REPORT)], [set_up.source])
    if not (top / CourseRecord.FILE).exists():
        _ = plans[0].planning  # A plan that cannot be read leaves no folder behind.
    with locked(top, _LOCK_WAIT_S):
        stored = courses_in(top)
        set_up, settings, confirmed = _chosen(source, options, stored, top)
        site = read_site(set_up.site)
        done: list[Update] = []
        _check_patient(stored, plans, set_up, top)
        courses = _courses(stored, plans, set_up, settings, top)
        courses[-1] = _without(courses[-1], list(remove), restore)
        planning = {key for plan in plans for key in plan.own_keys}
        for plan, course in zip(plans, courses, strict=True):
            # A scan stays in the course that it was treated in, unless it has turned out to be a planning scan.
            others = (
                each.record for each in (*stored, *(each.course for each in done)) if each.folder != course.folder
            )
            taken = {scan.key for record in others for scan in record.scans if scan.number}
            listed = {day.key for day in plan.days}
            scans = tuple(
                each
                for each in course.record.scans
                if each.key not in planning and (each.number or each.key in listed or each.removed)
            )
            notes = [
                *plan.notes,
                *_notes(course, courses, {day.key for each in plans for day in each.days} | planning, top),
            ]
            provenance = replace(Provenance.of(Origin(plan.hashes, plan.options)), notes=tuple(notes))
            chart = course.record.chart if site.chart_identifiers else {}
            record = replace(course.record, set_up=set_up, scans=scans, provenance=provenance, chart=chart)
            done.append(Update(replace(course, record=record), plan, site, confirmed, progress or (lambda *_: None)))
            done[-1].run([day for day in plan.days if day.key not in taken and is_ready(day)])
        return done


def _chosen(
    source: PathLike | None, options: Mapping[str, Any], stored: list[StoredCourse], top: Path
) -> tuple[SetUp, Settings, tuple[str, ...]]:
    """What is given, over what is stored. That the files are one patient's is confirmed for one run only."""
    given = {name: value for name, value in {**options, "source": source}.items() if value is not None}
    if isinstance(given.get("site"), SiteSettings):
        raise InputError("A course keeps the site's settings by their file: give its path.")
    confirmed = checked_confirmations(given.pop("confirmed", ()))
    own = {each.name: given.pop(each.name) for each in fields(SetUp) if each.name in given}
    own |= {name: os.path.abspath(own[name]) for name in _PATHS if name in own}  # noqa: PTH100 (it also folds "..")
    own = {name: as_tuples(plain(value)) for name, value in own.items()}
    own |= {name: str(own[name]) for name in ("segment", "series") if name in own}
    if isinstance(own.get("spacing_mm"), int | float):
        own["spacing_mm"] = (own["spacing_mm"],)
    given |= {"site_model": str(Path(given["site_model"]).absolute())} if "site_model" in given else {}
    if not stored and "source" not in own:
        raise InputError(f"{top} holds no course yet: give the patient's export.")
    before = stored[-1].record if stored else None
    settings = Settings.of((asdict(before.settings) if before else {}) | given)
    set_up = replace(before.set_up, **own) if before else SetUp(**own)
    if set_up.position:
        Couch(set_up.position, set_up.degrees_of_freedom or 3, set_up.isocentre_lps)
    if before and any(each.scans for each in stored):
        was, now = (
            {**asdict(one), **asdict(other)} for one, other in ((before.settings, before.set_up), (settings, set_up))
        )
        for name in (*asdict(settings), *_FOR_GOOD):
            if str(was[name]).casefold() != str(now[name]).casefold() and was[name] != now[name]:
                raise InputError(
                    f"The course in {top} was set up with {name} {was[name]}: keep that, or use another folder."
                )
        settings, set_up = before.settings, replace(set_up, **{name: was[name] for name in _FOR_GOOD})
    lasting = checked_confirmations({*set_up.confirmed, *confirmed} - {"same_patient"})
    return replace(set_up, confirmed=lasting), settings, confirmed


def _check_patient(stored: list[StoredCourse], plans: list[PlanFiles], set_up: SetUp, top: Path) -> None:
    if not stored or {each.record.plan_key for each in stored} & {plan.key for plan in plans}:
        return
    last, patient = stored[-1].record, plans[0].patient_id and digest(plans[0].patient_id)
    same = patient == last.patient_key and (patient or set_up.source == last.set_up.source)
    if not same:
        raise InputError(f"{top} holds the course of another patient, or of other files: use another folder.")


def _courses(
    stored: list[StoredCourse], plans: list[PlanFiles], set_up: SetUp, settings: Settings, top: Path
) -> list[StoredCourse]:
    """Each plan's own, or a new one in the next free folder."""
    if len(stored) == 1 and not stored[0].scans:  # Nothing came of it, so it is set up anew.
        stored = []
    known, free = {each.record.plan_key: each for each in stored}, islice(course_folders(top), len(stored), None)
    if len({plan.key for plan in plans}) < len(plans):
        raise InputError(f"{set_up.source} returns to an earlier plan: check the order of its dates.")

    if (current := known.get(plans[-1].key)) and current is not stored[-1]:
        raise InputError(
            f"{stored[-1].folder} is the course of a plan that {set_up.source} no longer holds. Put that plan back; "
            "or, if it was a mistake, move that folder away."
        )

    def new(plan: PlanFiles) -> StoredCourse:
        keys = {"plan_key": plan.key, "patient_key": plan.patient_id and digest(plan.patient_id)}
        record = CourseRecord(set_up=set_up, settings=settings, provenance=Provenance.of(Origin()), **keys)  # type: ignore[arg-type]
        return StoredCourse(next(free), record)

    return [known.get(plan.key) or new(plan) for plan in plans]


def _without(course: StoredCourse, numbers: list[int], restore: bool) -> StoredCourse:
    fractions = {each.number: each for each in course.fractions} if numbers else {}
    for number in set(numbers) - fractions.keys():
        raise InputError(f"The course has no fraction {number}: it has {len(fractions)}.")
    folders = {
        scan.row.case for number in numbers for scan in (fractions[number].scan, *fractions[number].verifications)
    }
    scans = tuple(
        replace(each, removed=each.folder in folders or (each.removed and not restore)) for each in course.record.scans
    )
    return replace(course, record=replace(course.record, scans=scans))


def _notes(course: StoredCourse, courses: list[StoredCourse], present: set[str], top: Path) -> Iterator[str]:
    if course is not courses[-1]:
        yield f"A new plan has ended this course. The current one is in the folder {courses[-1].folder.name}."
    if course.folder != top:
        yield "A new plan began this course: the planning scan, the target or the treatment plan has changed."
    if gone := sum(each.key not in present for each in course.scans):
        yield f"The files of {gone} of the scans are no longer there. Their results stand until they are removed."
    if removed := [each.folder for each in course.record.scans if each.removed]:
        yield f"Removed from the course: {', '.join(removed)}."
