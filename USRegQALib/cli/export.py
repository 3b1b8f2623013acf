"""`usregqa export`."""

import argparse

from USRegQALib.cli import options
from USRegQALib.cli.pair import add_pair, pair_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "a result.json that has been signed with `usregqa report`, followed by the DICOM images that it came from"
    parser.add_argument("record", type=options.path, metavar="RESULT", help=text)
    add_pair(parser)
    parser.add_argument("--out", type=options.path, required=True, metavar="FILE", help="such as REG.dcm")


def run(arguments: argparse.Namespace) -> None:
    from USRegQALib.workflows.outputs import export_file

    record = export_file(arguments.out, arguments.record, pair_files(arguments))
    print(*record.acceptances, sep="\n")
    if not (record.found.has_rotation or record.found.assessed or record.found.settings.motion == "translation"):
        print("The object holds a rotation that the images do not determine. For none, use --motion translation.")
    print(f"Wrote {arguments.out}")
