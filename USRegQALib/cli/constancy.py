"""`usregqa constancy`."""

import argparse

from USRegQALib.cli import options
from USRegQALib.cli.pair import add_pair, read_pair, save
from USRegQALib.radiotherapy.constancy.protocol import ConstancyProtocol
from USRegQALib.radiotherapy.room import POSITIONS

_TOLERANCES = {
    "tolerance_mm": ("MM", "on the length of the offset"),
    "tolerance_percent": ("PERCENT", "on the scale along each axis"),
    "tolerance_deg": ("DEG", "on the rotation"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_pair(parser, phantom=True)
    options.add_out(parser)
    options.add_subject(parser)
    parser.add_argument("--date", metavar="YYYY-MM-DD", help="of today's scan (default: its DICOM date, or today)")
    group = parser.add_argument_group("a known couch offset", "Checks the size and the sign of the measured offset.")
    text = "how far the couch was moved since the baseline: lateral, longitudinal and vertical, in mm by IEC 61217"
    group.add_argument("--couch-offset", type=float, nargs=3, metavar=("X", "Y", "Z"), help=text)
    group.add_argument("--position", type=str.upper, choices=POSITIONS, help="under which the phantom was scanned")
    group = parser.add_argument_group("tolerances")
    for name, (metavar, text) in _TOLERANCES.items():
        option, default = f"--{name.replace('_', '-')}", getattr(ConstancyProtocol, name)
        group.add_argument(option, type=float, metavar=metavar, default=default, help=f"{text} (default: {default:g})")


def run(arguments: argparse.Namespace) -> None:
    tolerances = {name: getattr(arguments, name) for name in _TOLERANCES}
    protocol = ConstancyProtocol(**tolerances, couch_offset_mm=arguments.couch_offset, position=arguments.position)

    from USRegQALib.records.constancy import ConstancyRecord
    from USRegQALib.workflows.constancy import constancy_pair

    pair, _ = read_pair(arguments, ConstancyRecord)
    save(arguments, constancy_pair(pair, protocol=protocol, date=arguments.date), None, ConstancyRecord.summary)
