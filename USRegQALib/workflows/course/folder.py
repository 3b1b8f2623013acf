"""A course's folder, read back: its fractions, their images, and its table and report."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count, groupby, takewhile
from pathlib import Path

from USRegQALib.errors import InputError
from USRegQALib.io.atomic import write_text
from USRegQALib.io.manifest import Entry
from USRegQALib.io.reading import PathLike
from USRegQALib.io.site import SiteSettings
from USRegQALib.radiotherapy.course import TABLE, Fraction, ScanRow, to_csv
from USRegQALib.radiotherapy.study.rows import ERROR, REPORT, RESULT, CaseRow
from USRegQALib.records.course import CourseRecord, ScanEntry
from USRegQALib.records.files import read_as
from USRegQALib.records.registration import RegistrationRecord
from USRegQALib.records.study import case_row
from USRegQALib.reports.course import course_report
from USRegQALib.result import Verdict
from USRegQALib.workflows.course.sources import DayFiles, PlanFiles, plans_in
from USRegQALib.workflows.inputs import ImagePair


@dataclass(frozen=True, eq=False)
class StoredCourse:
    folder: Path
    record: CourseRecord
    changed: tuple[str, ...] = ()
    """The folders of the scans that the last run registered, or whose set-up it changed."""
    _results: dict[str, RegistrationRecord] = field(default_factory=dict, repr=False)

    @property
    def scans(self) -> list[ScanEntry]:
        """Those that have a result, in the order of the days."""
        present = (each for each in self.record.scans if each.number and not each.removed)
        return [each for each in present if self.result_path(each).is_file()]

    def scan(self, folder: str) -> ScanEntry:
        for each in self.record.scans:
            if each.folder == folder and not each.removed:
                if each.error:
                    raise InputError(f"That scan has no result: {each.error}")
                return each
        raise InputError(f"The course has no scan in {folder}.")

    def result_path(self, scan: ScanEntry) -> Path:
        return self.folder / scan.folder / RESULT

    def result(self, scan: ScanEntry) -> RegistrationRecord:
        """With its sign-offs."""
        if scan.folder not in self._results:
            self._results[scan.folder] = read_as(RegistrationRecord, self.result_path(scan))
        return self._results[scan.folder]

    def forget(self, scan: ScanEntry) -> None:
        """After its result was written anew."""
        self._results.pop(scan.folder, None)

    @cached_property
    def plan(self) -> PlanFiles:
        """Its files as they lie in the export or the manifest now."""
        for plan in plans_in(self.record.set_up):
            if plan.key == self.record.plan_key:
                return plan
        raise InputError(f"{self.record.set_up.source} no longer holds this course's planning scan and target.")

    def pair(self, scan: ScanEntry) -> ImagePair:
        """The very images that a result was made from."""
        day: DayFiles | None = next((each for each in self.plan.days if each.key == scan.key), None)
        pair = day and self.plan.pair(day)
        if not pair or pair.origin.hashes["moving"] != self.result(scan).provenance.input_hashes["moving"]:
            raise InputError(f"{self.record.set_up.source} no longer holds the scan of {scan.folder} as it was.")
        return pair

    @cached_property
    def fractions(self) -> tuple[Fraction, ...]:
        listed = [each for each in self.record.scans if each.error and not each.removed] + self.scans
        found = []
        by_day = groupby(sorted(listed, key=self.record.scans.index), lambda each: each.date or each.folder)
        for number, (_, scans) in enumerate(by_day, 1):
            first, *later = sorted(scans, key=self._is_spoilt)
            found.append(Fraction(number, first.date, self.row(first), tuple(map(self.row, later))))
        return tuple(found)

    def row(self, scan: ScanEntry, entry: Entry | None = None) -> ScanRow:
        """`entry` is its row in a manifest, which then names it."""
        if scan.error:
            return ScanRow(CaseRow(scan.folder, "", ERROR, (scan.error,)))
        record = self.result(scan)
        accepted = record.result.verdict == Verdict.ACCEPT or bool(record.acceptances)
        in_doubt = record.judged.couch_objection or not all(
            each.resolved for each in record.conflicts if each.is_between_files
        )
        return ScanRow(
            replace(case_row(entry or scan.folder, record, scan.folder not in self.changed), folder=scan.folder),
            str(record.rejection or next(reversed(record.acceptances), "")),
            record.sign_offs_in_words() if record.sign_offs else (),
            record.action,
            accepted and not (scan.contradiction or in_doubt),
            scan.weight,
            scan.contradiction,
        )

    def draw(self, site: SiteSettings) -> None:
        """The table and the report. Each is replaced alone, so that not even a kill leaves the folder without one."""
        write_text(self.folder / TABLE, to_csv(self.fractions))
        write_text(self.folder / REPORT, course_report(self.record, self.fractions, site))

    def _is_spoilt(self, scan: ScanEntry) -> bool:
        """A scan that says nothing of this patient's day does not stand for the fraction if another can."""
        if scan.error or self.result(scan).rejection:
            return True
        found = self.result(scan).found
        return bool(found.couch_objection) or (
            found.headers.patients_differ and "same_patient" not in found.headers.confirmed
        )


def open_course(folder: PathLike) -> StoredCourse:
    """The course in that very folder. Those of later plans lie in its course-2, course-3 and so on."""
    return StoredCourse(Path(folder).absolute(), read_as(CourseRecord, Path(folder, CourseRecord.FILE)))


def course_folders(top: Path) -> Iterator[Path]:
    """Where the first plan's course goes, and then each later one's."""
    yield top
    yield from (top / f"course-{number}" for number in count(2))


def courses_in(top: Path) -> list[StoredCourse]:
    return list(map(open_course, takewhile(lambda each: (each / CourseRecord.FILE).is_file(), course_folders(top))))


def course_of(result_path: Path) -> tuple[StoredCourse, ScanEntry] | None:
    """The course that a result.json belongs to, if it does."""
    path = result_path.resolve()
    for folder in path.parents[1:3]:
        if (folder / CourseRecord.FILE).is_file():
            course = open_course(folder)
            return next(((course, each) for each in course.scans if course.result_path(each) == path), None)
    return None
