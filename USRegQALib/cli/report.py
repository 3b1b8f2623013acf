"""`usregqa report`."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from USRegQALib.cli import console, options
from USRegQALib.cli.pair import add_pair, input_files, read_pair
from USRegQALib.errors import InputError

REPORT = "report.html"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "a track.json, a commissioning.json, or a result.json followed by the images that it came from"
    parser.add_argument("record", type=Path, metavar="RESULT", help=text)
    add_pair(parser, optional=True)
    options.add_subject(parser)
    group = parser.add_argument_group("sign-off", "It is stored in RESULT, and lapses if anything there changes.")
    decision = group.add_mutually_exclusive_group()
    decision.add_argument("--approve", action="store_true", help="approve the result for use")
    decision.add_argument("--override", choices=("accept", "reject"), help="set your own verdict; needs --reason")
    group.add_argument("--name", default="", help="who signs")
    group.add_argument("--reason", default="", metavar="TEXT", help="why")


def run(arguments: argparse.Namespace) -> None:
    from USRegQALib.io.atomic import whole_files, write_text
    from USRegQALib.io.reading import read_json
    from USRegQALib.io.result_file import write_record
    from USRegQALib.radiotherapy.signoff import sign_off_in_words

    path = arguments.record
    stored = read_json(path)
    if not isinstance(stored, dict) or not stored.keys() & {"fixed_to_moving_lps", "frames", "checks"}:
        raise InputError(f"{path} is not a USRegQA result, track or commissioning.")
    record = _signed(stored, arguments)
    html = _drawn(record, arguments)
    with whole_files(path.parent, input_files(arguments).values()) as staging:
        write_text(staging / REPORT, html)
        if record is not stored:
            write_record(staging / path.name, record)
    print(sign_off_in_words(record))
    print(f"Wrote {path.parent / REPORT}")


def _signed(record: dict[str, Any], arguments: argparse.Namespace) -> dict[str, Any]:
    from USRegQALib.radiotherapy import signoff

    if arguments.approve:
        return signoff.approve(record, arguments.name, arguments.reason)
    if arguments.override:
        return signoff.override(record, arguments.override, arguments.name, arguments.reason)
    if arguments.name or arguments.reason:
        raise InputError("--name and --reason belong to a decision: add --approve or --override.")
    return record


def _drawn(record: Mapping[str, Any], arguments: argparse.Namespace) -> str:
    if "frames" in record:
        from USRegQALib.radiotherapy.report.session import session_report

        return session_report(record, arguments.subject)
    if "checks" in record:
        from USRegQALib.radiotherapy.report.commissioning import commissioning_report

        return commissioning_report(record, arguments.subject)
    _check_images(record, input_files(arguments))
    pair = read_pair(arguments)

    from USRegQALib.radiotherapy.report.registration import registration_report

    console.announce_compilation()
    return registration_report(record, pair.fixed, pair.moving, pair.target, arguments.subject)


def _check_images(record: Mapping[str, Any], files: Mapping[str, Path]) -> None:
    """Nobody should sign beneath the overlay of other images."""
    from USRegQALib.io.provenance import file_hash

    if "moving" not in files:
        raise InputError("A registration's report shows its images: give FIXED and MOVING after the result.")
    for role in ("fixed", "moving", "target", "fan"):
        expected = record.get("input_hashes", {}).get(role)
        if role not in files and expected:
            raise InputError(f"The result was made with a {role}: add --{role}.")
        if role in files and file_hash(files[role]) != expected:
            raise InputError(f"{files[role]} is not the {role} file that the result was made with.")
