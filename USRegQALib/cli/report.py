"""`usregqa report`."""

import argparse
from operator import methodcaller

from USRegQALib.cli import console, options
from USRegQALib.cli.pair import add_pair, pair_files
from USRegQALib.confirmations import option_for
from USRegQALib.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = (
        "a track.json, commissioning.json or constancy.json, or a result.json followed by the images that it came from"
    )
    parser.add_argument("record", type=options.path, metavar="RESULT", help=text)
    add_pair(parser, optional=True)
    options.add_subject(parser, "as before")
    group = parser.add_argument_group("sign-off", "It is added to RESULT. An approval lapses if that changes.")
    decision = group.add_mutually_exclusive_group()
    decision.add_argument("--approve", action="store_true", help="approve the result for use")
    decision.add_argument("--override", choices=("accept", "reject"), help="set your own verdict; needs --reason")
    group.add_argument("--name", default="", help="who signs")
    group.add_argument("--reason", default="", metavar="TEXT", help="why")


def run(arguments: argparse.Namespace) -> None:
    sign = None
    if arguments.approve:
        sign = methodcaller("approve", arguments.name, arguments.reason)
    elif arguments.override:
        sign = methodcaller("override", arguments.override, arguments.name, arguments.reason)
    elif arguments.name or arguments.reason:
        raise InputError("--name and --reason belong to a decision: add --approve or --override.")

    from USRegQALib.records.folder import OVERLAY, REPORT, study_around
    from USRegQALib.records.registration import RegistrationRecord
    from USRegQALib.workflows.course.folder import course_of
    from USRegQALib.workflows.course.signing import sign_fraction, top_of
    from USRegQALib.workflows.outputs import sign_file

    files = pair_files(arguments) if arguments.moving else None
    fraction, drawn = course_of(arguments.record), [REPORT]
    if files or fraction:
        console.announce_compilation()
    if fraction:
        record = sign_fraction(*fraction, sign, arguments.subject)
    else:
        record = sign_file(arguments.record, sign, files, subject=arguments.subject)
    print(*record.sign_offs_in_words(), sep="\n")
    if isinstance(record, RegistrationRecord):
        drawn = [name for name in (OVERLAY, REPORT) if arguments.record.with_name(name).is_file()]
        if record.couch:
            print(record.couch_in_words(), *record.site_notes, sep="\n")
        if unresolved := dict.fromkeys(option_for(each.confirmation) for each in record.conflicts if not each.resolved):
            again = "run the course again" if fraction else "register again"
            print(f"To overrule the headers, {again} with {' '.join(unresolved)}, then sign the new result.")
        if sign and study_around(top_of(fraction[0]) if fraction else arguments.record.parent):
            print("Run the batch again to bring its results.csv and its report up to date.")
    print(f"Wrote {', '.join(drawn)} in {arguments.record.parent}")
