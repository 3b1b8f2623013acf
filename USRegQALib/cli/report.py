"""`usregqa report`."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from USRegQALib.cli import console, options
from USRegQALib.cli.pair import READING_OPTIONS, add_pair, input_files, read_pair
from USRegQALib.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "a track.json, a commissioning.json, or a result.json followed by the images that it came from"
    parser.add_argument("record", type=options.path, metavar="RESULT", help=text)
    add_pair(parser, optional=True)
    options.add_subject(parser)
    group = parser.add_argument_group("sign-off", "It is stored in RESULT, and lapses if anything there changes.")
    decision = group.add_mutually_exclusive_group()
    decision.add_argument("--approve", action="store_true", help="approve the result for use")
    decision.add_argument("--override", choices=("accept", "reject"), help="set your own verdict; needs --reason")
    group.add_argument("--name", default="", help="who signs")
    group.add_argument("--reason", default="", metavar="TEXT", help="why")


def run(arguments: argparse.Namespace) -> None:
    from USRegQALib.io.atomic import whole_files
    from USRegQALib.io.reading import read_json, reading
    from USRegQALib.io.result_file import write_record
    from USRegQALib.radiotherapy.signoff import sign_off_in_words

    path = arguments.record
    stored = read_json(path)
    if not isinstance(stored, dict) or not stored.keys() & {"fixed_to_moving_lps", "frames", "checks"}:
        raise InputError(f"{path} is not a USRegQA result, track or commissioning.")
    with reading(path, "USRegQA result"):
        record = _signed(stored, arguments)
        drawn = _drawn(record, arguments)
    with whole_files(path.parent, input_files(arguments).values()) as staging:
        for name, content in drawn.items():
            (staging / name).write_bytes(content)
        if record is not stored:
            write_record(staging / path.name, record)
    print(sign_off_in_words(record))
    print(f"Wrote {', '.join(drawn)} in {path.parent}")


def _signed(record: dict[str, Any], arguments: argparse.Namespace) -> dict[str, Any]:
    from USRegQALib.radiotherapy import signoff

    if arguments.approve:
        return signoff.approve(record, arguments.name, arguments.reason)
    if arguments.override:
        return signoff.override(record, arguments.override, arguments.name, arguments.reason)
    if arguments.name or arguments.reason:
        raise InputError("--name and --reason belong to a decision: add --approve or --override.")
    return record


def _drawn(record: Mapping[str, Any], arguments: argparse.Namespace) -> dict[str, bytes]:
    from USRegQALib.io.atomic import utf8
    from USRegQALib.io.result_file import INPUT_OPTIONS, REPORT

    if "frames" in record:
        from USRegQALib.reports.session import session_report

        return {REPORT: utf8(session_report(record, arguments.subject))}
    if "checks" in record:
        from USRegQALib.reports.commissioning import commissioning_report

        return {REPORT: utf8(commissioning_report(record, arguments.subject))}
    _check_images(record, input_files(arguments))
    # A script's result does not say how its files were read.
    pair = read_pair(_as_before(record[INPUT_OPTIONS], arguments) if INPUT_OPTIONS in record else arguments)

    from USRegQALib.cli.outcome import drawings

    console.announce_compilation()
    return drawings(record, pair, arguments.subject)


def _as_before(before: Mapping[str, Any], arguments: argparse.Namespace) -> argparse.Namespace:
    """The arguments, with the options that read the images when the result was made."""
    for name, key in READING_OPTIONS.items():
        if getattr(arguments, name) not in (None, before.get(key)):
            raise InputError(f"The result was not made with this --{name.replace('_', '-')}: leave it out.")
    return argparse.Namespace(**vars(arguments) | {name: before.get(key) for name, key in READING_OPTIONS.items()})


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
