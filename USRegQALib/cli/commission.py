"""`usregqa commission`."""

import argparse

from USRegQALib.cli import console, options
from USRegQALib.cli.pair import add_pair, input_files, read_pair
from USRegQALib.errors import InputError
from USRegQALib.radiotherapy.commissioning.protocol import Protocol

RECORD, REPORT = FILES = ("commissioning.json", "report.html")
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
    inputs = input_files(arguments) | dict(zip(("landmarks", "moving_landmarks"), arguments.landmarks, strict=False))

    from USRegQALib.io.atomic import check_replaceable, whole_files, write_text
    from USRegQALib.io.landmarks import read_landmarks
    from USRegQALib.io.provenance import file_hash, versions
    from USRegQALib.io.result_file import write_record
    from USRegQALib.io.transforms import read_transform

    landmarks = read_landmarks(*arguments.landmarks) if arguments.landmarks else None
    initial = read_transform(arguments.initial) if arguments.initial else None
    pair = read_pair(arguments)
    hashes = {role: file_hash(path) for role, path in inputs.items()}
    check_replaceable([arguments.out / name for name in FILES], inputs.values())

    from USRegQALib.radiotherapy.commissioning.run import commission
    from USRegQALib.reports.commissioning import commissioning_report

    console.announce_compilation()
    images = pair.fixed, pair.moving, pair.target
    found = commission(*images, landmarks, protocol=protocol, initial=initial, progress=console.progress, **settings)
    record = found.to_dict() | {"input_hashes": hashes, "versions": versions()} | pair.stored
    with whole_files(arguments.out, inputs.values()) as staging:
        write_record(staging / RECORD, record)
        write_text(staging / REPORT, commissioning_report(record, arguments.subject))
    print(found.summary())
    print(f"Wrote {', '.join(FILES)} in {arguments.out}")
