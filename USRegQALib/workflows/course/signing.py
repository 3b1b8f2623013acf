"""Signing a course's fraction, and looking at its template."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

from USRegQALib.errors import InputError
from USRegQALib.imaging.image import Image
from USRegQALib.io.atomic import check_replaceable
from USRegQALib.io.images import write_image
from USRegQALib.io.reading import InputWarning, PathLike
from USRegQALib.io.site import read_site
from USRegQALib.records.course import ScanEntry
from USRegQALib.records.record import Record
from USRegQALib.workflows.course.folder import StoredCourse
from USRegQALib.workflows.course.run import updates
from USRegQALib.workflows.course.update import Update
from USRegQALib.workflows.outputs import sign_file


def sign_fraction(
    course: StoredCourse, scan: ScanEntry, sign: Callable[[Record], Record] | None, subject: str | None = None
) -> Record:
    """As `sign_file`, with the course's own images. The table, the report and the template follow at once."""
    record = sign_file(course.result_path(scan), sign, partial(course.pair, scan), subject=subject)
    try:
        updates(None, top_of(course), {}, is_ready=lambda day: False)
    except InputError as error:
        if not (sign and record.rejection):
            raise
        message = f"The rejection is recorded, but the course's table and report do not show it yet. {error}"
        warnings.warn(message, InputWarning, stacklevel=2)
    return record


def top_of(course: StoredCourse) -> Path:
    """The folder that the patient's first course lies in."""
    above = course.folder.parent
    return (
        above if course.folder.name.startswith("course-") and (above / course.record.FILE).is_file() else course.folder
    )


def template_of(course: StoredCourse) -> Image:
    update = Update(course, course.plan, read_site(course.record.set_up.site), (), lambda *_: None)
    return update.resume(course.scans).template()


def write_template(path: Path, course: StoredCourse) -> None:
    inputs: list[PathLike] = [
        course.record.set_up.source,
        *(each for files in course.plan.files.values() for each in files),
    ]
    check_replaceable([path], [*inputs, *(each for day in course.plan.days for each in day.files())])
    write_image(path, template_of(course))
