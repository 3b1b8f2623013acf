"""`usregqa commission`."""

import argparse

from USRegQALib.cli import console, options
from USRegQALib.cli.pair import add_pair, input_files, read_pair, save
from USRegQALib.errors import InputError
from USRegQALib.radiotherapy.commissioning.protocol import Protocol

_LANDMARKS = ("landmarks", "moving_landmarks")
_PROTOCOL = {
    "copy_mm": (float, "MM", "on a moved copy of the planning image (default: half a voxel)"),
    "consistency_mm": (float, "MM", "how far the pair's result may change between tests (default: %(default)s)"),
    "rotation_deg": (float, "DEG", "on every rotation (default: %(default)s)"),
    "capture_mm": (float, "MM", "the least capture range (default: %(default)s)"),
    "landmark_mm": (float, "MM", "on the landmarks' mean error (default: %(default)s)"),
    "directions": (int, "N", "in how many directions the capture range is tried (default: %(default)s)"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_pair(parser)
    options.add_out(parser)
    text = "a CSV table of fixed_x ... moving_z in LPS mm, or two Slicer point lists: the plan's, then today's"
    parser.add_argument("--landmarks", type=options.path, nargs="+", default=[], metavar="FILE", help=text)
    parser.add_argument(
        "--initial", type=options.path, metavar="FILE", help="a transform that ties differing frames together"
    )
    options.add_subject(parser)
    group = parser.add_argument_group("tolerances")
    for name, (kind, metavar, text) in _PROTOCOL.items():
        option = f"--{name.replace('_', '-')}"
        group.add_argument(option, type=kind, metavar=metavar, default=getattr(Protocol, name), help=text)
    options.add_settings(parser, without=("quality",))


def run(arguments: argparse.Namespace) -> None:
    settings, protocol = options.settings(arguments), Protocol(**{name: getattr(arguments, name) for name in _PROTOCOL})
    if len(arguments.landmarks) > 2:
        raise InputError("--landmarks takes one table or two point lists.")
    vars(arguments).update(zip(_LANDMARKS, arguments.landmarks, strict=False))

    from USRegQALib.io.hashes import hashed
    from USRegQALib.io.landmarks import read_landmarks
    from USRegQALib.records.commissioning import CommissioningRecord

    given = input_files(arguments, _LANDMARKS)
    with hashed(given) as hashes:
        landmarks = read_landmarks(*given.values()) if given else None
    pair, initial = read_pair(arguments, CommissioningRecord, hashes)

    from USRegQALib.workflows.pair import commission_pair

    record = commission_pair(pair, landmarks, protocol=protocol, initial=initial, progress=console.progress, **settings)
    save(arguments, record, None, lambda record: record.found.summary())
