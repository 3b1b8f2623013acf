"""The worker's part in the Course tab. Slicer imports this module, so the engine is imported only inside functions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from USRegQALib.errors import InputError
from USRegQALib.io.reading import PathLike
from USRegQALib.io.site import SiteSettings, read_site
from USRegQALib.radiotherapy.course import Fraction, ScanRow
from USRegQALib.radiotherapy.study.rows import ERROR
from USRegQALib.records.course import SetUp
from USRegQALib.records.record import Record

if TYPE_CHECKING:
    from USRegQALib.workflows.course.folder import StoredCourse


@dataclass(frozen=True)
class CourseView:
    """What the panel shows of the newest course in the folder `top`."""

    top: Path
    folder: Path
    set_up: SetUp
    site: SiteSettings
    fractions: tuple[Fraction, ...]
    notes: tuple[str, ...]
    new: tuple[str, ...]
    """The folders of the scans that have just been registered."""

    @property
    def scans(self) -> list[tuple[str, ScanRow]]:
        return [each for fraction in self.fractions for each in fraction.named_scans]

    @property
    def latest(self) -> tuple[str, ScanRow]:
        """The last that has just been registered, or else the last of all."""
        last = self.scans[-1]
        new = [each for each in self.scans if each[1].row.case in self.new and each[1].row.verdict != ERROR]
        return new[-1] if new and last[1].row.verdict != ERROR else last


def view(top: PathLike) -> CourseView:
    from USRegQALib.workflows.course.folder import courses_in

    if not (courses := courses_in(Path(top).absolute())):
        raise InputError(f"{top} holds no course yet: choose the patient's export, and register today's fraction.")
    return _view(top, courses[-1])


def run(
    source: PathLike | None, top: PathLike, options: Mapping[str, Any], progress: Callable[[str, float], None]
) -> CourseView:
    from USRegQALib.workflows.course.run import run_course

    return _view(top, run_course(source, top, progress=progress, **options))


def sign(top: PathLike, folder: PathLike, scan: str, signed: Record) -> CourseView:
    """Give the stored result the decision that was just made on its copy in the scene."""
    from USRegQALib.workflows.course.folder import open_course
    from USRegQALib.workflows.course.signing import sign_fraction

    *earlier, new = signed.sign_offs

    def add(record: Record) -> Record:
        if not new.rejects and (record.digest != signed.digest or not set(record.sign_offs) <= set(earlier)):
            raise InputError("This differs from the course's own result or its sign-offs: pick the fraction again.")
        return replace(record, sign_offs=(*record.sign_offs, replace(new, covers=record.digest)))

    course = open_course(folder)
    sign_fraction(course, course.scan(scan), add)
    return view(top)


def _view(top: PathLike, course: "StoredCourse") -> CourseView:
    set_up, notes = course.record.set_up, course.record.provenance.notes
    return CourseView(Path(top), course.folder, set_up, read_site(set_up.site), course.fractions, notes, course.changed)
