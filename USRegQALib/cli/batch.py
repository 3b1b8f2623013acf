"""`usregqa batch`."""

import argparse

from USRegQALib.cli import console, options
from USRegQALib.errors import InputError
from USRegQALib.radiotherapy.room import DEGREES_OF_FREEDOM, FRAME_NOTICE, POSITIONS

_ERRORS_SHOWN = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "a CSV table with the columns case, patient, fixed, moving and target; paths are relative to it"
    parser.add_argument("manifest", type=options.path, metavar="MANIFEST", help=text)
    options.add_out(parser)
    parser.add_argument("--workers", type=int, metavar="N", help="how many cores to use (default: all)")
    parser.add_argument("--spacing", type=float, metavar="MM", help="voxel size for rows with no spacing_mm")
    parser.add_argument(
        "--course", action="store_true", help="take each patient's rows as a course, by date or in order"
    )
    options.add_settings(parser, without=("quality",))
    group = parser.add_argument_group("couch correction", f"{FRAME_NOTICE} Isocentres are columns of the manifest.")
    group.add_argument("--position", type=str.upper, choices=POSITIONS, help="for rows with no position of their own")
    group.add_argument("--couch-dof", type=int, choices=DEGREES_OF_FREEDOM, default=3, help="(default: 3)")
    options.add_confirmations(parser)
    options.add_site(parser)


def run(arguments: argparse.Namespace) -> None:
    settings = options.settings(arguments)

    from USRegQALib.radiotherapy.study import exclusions, statistics
    from USRegQALib.radiotherapy.study.rows import ERROR, REPORT, TABLE
    from USRegQALib.workflows.batch import run_batch

    study = run_batch(
        arguments.manifest,
        arguments.out,
        workers=arguments.workers,
        position=arguments.position,
        degrees_of_freedom=arguments.couch_dof,
        spacing_mm=arguments.spacing,
        confirmed=arguments.confirmed,
        course=arguments.course,
        site=arguments.site,
        progress=console.progress_after_compilation,
        **settings,
    )
    errors = [f"{row.case or 'A row'}: {row.reasons[0]}" for row in study.rows if row.verdict == ERROR]
    if len(errors) == len(study.rows):
        raise InputError(f"No case gave a result. {' '.join(errors[:_ERRORS_SHOWN])}")
    for error in errors[:_ERRORS_SHOWN]:
        console.say(error)
    reused = sum(row.reused for row in study.rows)
    print(statistics.tally(study) + (f" ({reused} kept from an earlier run)" if reused else ""))
    for warning in exclusions.warnings(study):
        print(warning)
    print(
        f"Wrote {TABLE}, {REPORT} and a folder for each {'patient' if arguments.course else 'case'} in {arguments.out}"
    )
