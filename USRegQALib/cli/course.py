"""`usregqa course`."""

import argparse
from dataclasses import fields
from datetime import date
from typing import TYPE_CHECKING

from USRegQALib.cli import console, options
from USRegQALib.errors import InputError
from USRegQALib.settings import Settings

if TYPE_CHECKING:
    from USRegQALib.workflows.course.folder import StoredCourse

_SET_UP = {
    **{name: name for name in ("segment", "series", "target", "plan", "fan", "moving_plan", "position", "site")},
    "spacing_mm": "spacing",
    "degrees_of_freedom": "couch_dof",
    "isocentre_lps": "isocentre",
    "moving_isocentre_lps": "moving_isocentre",
    "confirmed": "confirmed",
}
_SETTINGS = [each.name for each in fields(Settings) if each.name not in ("method", "patch_network", "quality")]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "the patient's DICOM folder, or a CSV table with the columns date, fixed, moving and target"
    parser.add_argument("export", type=options.path, metavar="EXPORT", help=text)
    options.add_out(parser)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--watch", action="store_true", help="keep waiting for scans, until Ctrl-C")
    mode.add_argument("--remove", nargs="+", default=[], metavar="DATE", help="take out the fractions in these folders")
    mode.add_argument("--restore", action="store_true", help="bring back the fractions that were taken out")
    parser.add_argument("--template", type=options.path, metavar="FILE", help="also write the template, as an image")
    group = parser.add_argument_group("images and target", "These and all options below are kept for later runs.")
    group.add_argument("--segment", metavar="NAME", help="which structure or segment is the target")
    group.add_argument("--target", type=options.path, metavar="FILE", help="in place of the export's structure sets")
    text = "the planning scan, by number, date, description or UID (default: the earliest in the structure's frame)"
    group.add_argument("--series", metavar="WHICH", help=text)
    options.add_spacing(group)
    options.add_fan(group)
    options.add_settings(parser, without=("method", "patch_network", "quality"))
    parser.set_defaults(**dict.fromkeys(_SETTINGS))
    options.add_couch(parser)
    options.add_site(parser)


def run(arguments: argparse.Namespace) -> None:
    given = {name: getattr(arguments, own) for name, own in (_SET_UP | {name: name for name in _SETTINGS}).items()}
    Settings(**{name: given[name] for name in _SETTINGS if given[name] is not None})
    given["progress"] = console.progress_after_compilation
    if arguments.template and arguments.watch:
        raise InputError("--template is written by a single run: leave out --watch.")

    from USRegQALib.workflows.course.run import run_course
    from USRegQALib.workflows.course.watch import watch_course

    if arguments.watch:
        console.say(f"Watching {arguments.export}. Stop with Ctrl-C.")
        for outcome in watch_course(arguments.export, arguments.out, **given):
            console.say(f"usregqa: {outcome}") if isinstance(outcome, InputError) else _show(outcome)
    course = run_course(arguments.export, arguments.out, remove=arguments.remove, restore=arguments.restore, **given)
    _show(course)
    if arguments.template:
        from USRegQALib.workflows.course.signing import write_template

        write_template(arguments.template, course)
        print(f"Wrote {arguments.template}")


def _is_past(course: "StoredCourse", folder: str) -> bool:
    """Its couch move must then not pass for today's."""
    return course.scan(folder).date != date.today().isoformat()


def _show(course: "StoredCourse") -> None:
    """The last of the new scans in full, and a line for each other one."""
    from USRegQALib.radiotherapy.course import TABLE, UNREAD, tally
    from USRegQALib.radiotherapy.study.rows import ERROR, REPORT

    console.progress("", 1)
    scans = [each for fraction in course.fractions for each in fraction.named_scans]
    new = [(name, scan.row) for name, scan in scans if scan.row.case in course.changed]
    for name, row in new:
        if row.verdict == ERROR:
            console.say(f"{name}: {row.reasons[0]}")
        elif row is new[-1][1] and not (UNREAD in course.record.provenance.notes and _is_past(course, row.case)):
            record = course.result(course.scan(row.case))
            print(f"{name}:", record.summary(), *record.provenance.notes, sep="\n")
        else:
            print(f"{name}: {row.verdict.upper()}, bound {row.error_bound_mm:.1f} mm")
    for name, scan in scans:
        if scan.contradiction:
            print(f"{name} is contradicted. {scan.contradiction}")
    for note in course.record.provenance.notes:
        console.say(f"Note: {note}")
    print(f"{tally(course.fractions)} ({len(new)} new). Wrote {TABLE} and {REPORT} in {course.folder}", flush=True)
