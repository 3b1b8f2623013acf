"""Bringing one course up to date with its files.

A scan's folder is written before course.json names it, and course.json is replaced in one step. So after a kill the
next run finds the course as it was before that scan, and does the scan again.
"""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING

from USRegQALib.errors import InputError
from USRegQALib.imaging.headers import HeaderFindings
from USRegQALib.imaging.image import Image
from USRegQALib.io.atomic import whole_file
from USRegQALib.io.hashes import files_hash
from USRegQALib.io.reading import InputWarning, reading
from USRegQALib.io.site import SiteSettings
from USRegQALib.radiotherapy.couch import Couch
from USRegQALib.records.course import CourseRecord, ScanEntry
from USRegQALib.records.files import read_record
from USRegQALib.records.folder import replacing
from USRegQALib.records.provenance import Origin, Provenance
from USRegQALib.records.registration import RegistrationRecord
from USRegQALib.workflows.case import set_aside
from USRegQALib.workflows.constancy import constancy_objection
from USRegQALib.workflows.course.folder import StoredCourse
from USRegQALib.workflows.course.sources import DayFiles, PlanFiles
from USRegQALib.workflows.inputs import ImagePair, hashed_models
from USRegQALib.workflows.outputs import save_record

if TYPE_CHECKING:
    from USRegQALib.course.course import Course, CourseScan

EXCERPT = "excerpt.npz"
_SHORT = "The series has fewer slices than the planning scan. If more arrive, the next run registers it again."
_COUCH = ("position", "degrees_of_freedom", "isocentre_lps", "moving_isocentre_lps")


@dataclass
class Update:
    """Hold the folder's lock around it."""

    course: StoredCourse
    plan: PlanFiles
    site: SiteSettings
    confirmed: Sequence[str]
    progress: Callable[[str, float], None]
    _loaded: "dict[int, CourseScan]" = field(default_factory=dict, init=False)

    def without_images(self) -> "Update":
        """The same, holding nothing large."""
        return replace(self, plan=replace(self.plan))

    def run(self, days: Sequence[DayFiles]) -> StoredCourse:
        """Register those of `days` that are new or have changed, and heed every sign-off."""
        self._withdraw_replaced(days)
        due = [day for day in days if self._is_due(day)]
        for done, day in enumerate(due):
            self.progress(f"Scan {done + 1} of {len(due)}", done / len(due))
            self._add(day)
        for day in days:
            self._follow_set_up(day)
        if self.site.chart_identifiers and not self.course.record.chart:
            self._change(chart=self._chart())
        self._store()
        self.course.draw(self.site)
        return self.course

    def amend(self, day: DayFiles, change: Callable[[RegistrationRecord], RegistrationRecord]) -> None:
        """Change what a result says beside the engine's findings."""
        scan = self._entry(day)
        if scan in self.course.scans and (record := change(old := self.course.result(scan))) is not old:
            save_record(self.course.folder / scan.folder, record, self.plan.pair(day))
            self._put(scan, changed=True)

    @cached_property
    def engine(self) -> "Course":
        from USRegQALib.course.course import Course

        return Course(*self.plan.planning, **asdict(self.course.record.settings))

    def resume(self, scans: Sequence[ScanEntry]) -> "Course":
        """The engine with those scans."""
        from USRegQALib.course import stored

        record = self.course.record
        numbers = [each.number or 0 for each in record.scans]
        state = record.template if record.template.get("made_with") == self._made_with else {}
        known = {each.number: self._load(each) for each in scans if each.number}
        with reading(self.course.folder / record.FILE, "course", checked=True):
            stored.resume(self.engine, known, max(numbers, default=0), state)
        return self.engine

    @property
    def _made_with(self) -> list[object]:
        return [Provenance.of(Origin()).versions["models"], list(self.plan.own_keys)]

    def _entry(self, day: DayFiles) -> ScanEntry:
        """Its own, or a new one in a folder that is free."""
        scans, when = self.course.record.scans, day.when.isoformat() if day.when else None
        if own := next((each for each in scans if each.key == day.key), None):
            return replace(own, when=when)
        taken = {each.folder for each in scans}
        if when:
            names = (f"{when[:10]}/verification-{number}" if number else when[:10] for number in count())
        else:
            names = (f"fraction-{number:02}" for number in count(1))
        return ScanEntry(day.key, when, next(name for name in names if name not in taken))

    def _is_due(self, day: DayFiles) -> bool:
        scan, stamp = self._entry(day), day.stamp()
        if scan.removed:
            return False
        if not scan.number or not self.course.result_path(scan).is_file():
            return True
        record = self.course.result(scan)
        if record.constancy_objection and not record.sign_offs and not self._constancy(day) and stamp == scan.stamp:
            return True
        if stamp not in (scan.stamp, "") and self._is_still_its_own(day, scan):
            if files_hash(day.files()) != record.provenance.input_hashes["moving"]:
                return True
            scan = replace(scan, stamp=stamp)
        self._put(scan)
        return False

    def _constancy(self, day: DayFiles, image: Image | None = None) -> str | None:
        return constancy_objection(self.site, day.when.date() if day.when else image)

    def _withdraw_replaced(self, days: Sequence[DayFiles]) -> None:
        """A scan that has left the source, with a new one for its day, was a mistake that has been mended."""
        scans, listed = self.course.record.scans, {day.key for day in self.plan.days}
        # Without dates nothing says which day a scan stands for, so only a row that was swapped for another counts.
        if len(listed) < len(scans) and not all(day.when for day in days):
            return
        new = {self._entry(day).date for day in days if day.key not in {each.key for each in scans}}
        for scan in (each for each in scans if each.key not in listed and each.date in new):
            self._change(scans=tuple(each for each in self.course.record.scans if each is not scan), template={})
            self._write()
            self._set_aside(scan)
            self.course.forget(scan)

    def _set_aside(self, scan: ScanEntry) -> None:
        path = self.course.result_path(scan)
        with suppress(InputError):
            if read_record(path).sign_offs:
                note = f"The signed result in {scan.folder} was for other files, and is kept in its history."
                warnings.warn(note, InputWarning, stacklevel=2)
        set_aside(path)

    def _is_still_its_own(self, day: DayFiles, scan: ScanEntry) -> bool:
        """A result stands if its files are being cleared away, or if a later day's scan has taken their names."""
        files = {path for path in day.files() if path.is_file()}
        later = self.plan.days[self.plan.days.index(day) + 1 :]
        reused = day.entry and any(each.entry and each.entry.moving == day.entry.moving for each in later)
        return len(files) >= scan.files and not reused

    def _add(self, day: DayFiles) -> None:
        from USRegQALib.course.stored import excerpt_bytes, state_of
        from USRegQALib.workflows.pair import pair_record

        before = self._entry(day)
        scan = ScanEntry(before.key, before.when, before.folder, day.stamp())
        if before.number:  # The new result may be given the same number, so the stored alignment must go too.
            self._put(scan, changed=True)
            self._change(template={})
            self._write()
            self._set_aside(scan)
        order = _in_order([*(each for each in self.course.scans if each.key != scan.key), scan], self.plan)
        engine = self.resume(order[: order.index(scan)])
        weights = engine.weights
        same_day = (
            each.number for each in order if each.date and each.date == scan.date and weights.get(each.number or 0)
        )
        try:
            pair = self.plan.pair(day)
            couch, objection = self._couch(day, pair.headers), self._constancy(day, pair.moving)
            with hashed_models(asdict(engine.settings)) as models:
                found = engine.add(
                    pair.moving,
                    initial=couch.initial if couch else None,
                    verifies=next(same_day, None),
                    learn=objection is None,
                    confirmed=self._confirmed(day),
                )
        except InputError as error:
            self._put(replace(scan, error=" ".join(str(error).splitlines())), changed=True)
            return
        added, folder = engine.scans[engine.count], self.course.folder / scan.folder
        scan = replace(scan, files=len(list(day.files())), number=engine.count, kept=added.excerpt is not None)
        if added.excerpt:
            with whole_file(folder / EXCERPT) as path:
                path.write_bytes(excerpt_bytes(added.excerpt))
        record = replace(pair_record(pair, found, couch, models, self.site), constancy_objection=objection)
        if day.short:
            record = replace(record, provenance=replace(record.provenance, notes=(*record.provenance.notes, _SHORT)))
        save_record(folder, self._with_fraction(record, scan, order), pair)
        self._loaded[engine.count] = added
        self._put(scan, changed=True)
        self._change(template=state_of(engine) | {"made_with": self._made_with, "weighed": False})
        self._write()

    def _with_fraction(self, record: RegistrationRecord, scan: ScanEntry, order: list[ScanEntry]) -> RegistrationRecord:
        if not self.site.chart_identifiers:
            return record
        failed = [each for each in self.course.record.scans if each.error and (each.when or "") < (scan.when or "")]
        earlier = [each.date or each.folder for each in (*failed, *order[: [e.key for e in order].index(scan.key)])]
        day = scan.date or scan.folder
        own = {"Fraction": f"{len({*earlier, day})}{', verification' * (day in earlier)}"}
        return replace(record, chart={**record.chart, **({"Scan date": scan.date} if scan.date else {}), **own})

    def _chart(self) -> dict[str, str]:
        from USRegQALib.workflows.pair import chart_of

        fixed = self.plan.planning[0][0]
        stated = chart_of(ImagePair(fixed, fixed, origin=Origin(options=self.plan.options)))
        return {name: text for name, text in stated.items() if name != "Scan date"}

    def _couch(self, day: DayFiles, headers: HeaderFindings) -> Couch | None:
        set_up = self.course.record.set_up
        return Couch.planned(
            headers, **{name: getattr(day.entry, name, None) or getattr(set_up, name) for name in _COUCH}
        )

    def _confirmed(self, day: DayFiles) -> tuple[str, ...]:
        return (*self.course.record.set_up.confirmed, *self.confirmed, *(day.entry.confirmed if day.entry else ()))

    def _follow_set_up(self, day: DayFiles) -> None:
        """A position or a confirmation that comes late also serves the results that nobody has signed yet."""

        def change(record: RegistrationRecord) -> RegistrationRecord:
            couch = self._couch(day, record.found.headers)
            starts = [
                each and each.moving_isocentre_lps and (each.isocentre_lps, each.moving_isocentre_lps)
                for each in (couch, record.couch)
            ]
            if record.sign_offs or (starts[0] or None) != (starts[1] or None):
                return record
            return record.with_couch(couch).confirming(*record.found.headers.confirmed, *self._confirmed(day))

        self.amend(day, change)

    def _load(self, scan: ScanEntry) -> "CourseScan":
        from USRegQALib.course.course import CourseScan
        from USRegQALib.course.stored import excerpt_from

        record, path = self.course.result(scan), self.course.folder / scan.folder / EXCERPT
        if (number := scan.number or 0) not in self._loaded:
            try:
                with reading(path, "excerpt", checked=not scan.kept):
                    self._loaded[number] = CourseScan(
                        record.found, excerpt_from(path.read_bytes()) if scan.kept else None
                    )
            except InputError as error:
                raise InputError(f"{error} Move its folder out of the course, to have the scan done again.") from error
        return replace(self._loaded[number], rejected=bool(record.rejection))

    def _store(self) -> None:
        """With each scan's weight and any contradiction. The engine is loaded only if its scans have changed."""
        course, template = self.course, self.course.record.template
        offered = [each.number for each in course.scans if each.kept and not course.result(each).rejection]
        if not template.get("weighed") or [each for each in template["offered"] if each > 0] != offered:
            from USRegQALib.course.stored import state_of

            engine = self.resume(course.scans)
            weights, contradictions = engine.weights, engine.contradictions
            scans = (
                replace(
                    each, weight=weights.get(each.number or 0, 0.0), contradiction=contradictions.get(each.number or 0)
                )
                for each in course.record.scans
            )
            self._change(
                scans=tuple(scans), template=state_of(engine) | {"made_with": self._made_with, "weighed": True}
            )
        self._write()

    def _put(self, scan: ScanEntry, changed: bool = False) -> None:
        if changed:
            self.course.forget(scan)
            self.course = replace(self.course, changed=(*self.course.changed, scan.folder))
        scans = {each.key: each for each in self.course.record.scans} | {scan.key: scan}
        self._change(scans=tuple(_in_order(list(scans.values()), self.plan)))

    def _change(self, **fields: object) -> None:
        self.course = replace(self.course, record=replace(self.course.record, **fields))  # type: ignore[arg-type]

    def _write(self) -> None:
        with replacing(self.course.folder / CourseRecord.FILE, self.course.record):
            pass


def _in_order(scans: list[ScanEntry], plan: PlanFiles) -> list[ScanEntry]:
    """By their dates, and else as the manifest lists them."""
    places = {day.key: place for place, day in enumerate(plan.days)}
    return sorted(scans, key=lambda each: (each.when or "", places.get(each.key, -1)))
