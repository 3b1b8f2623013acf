"""`usregqa register`."""

import argparse

from USRegQALib.cli import console, options
from USRegQALib.cli.pair import add_pair, read_pair, save


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_pair(parser)
    options.add_out(parser)
    options.add_subject(parser)
    parser.add_argument(
        "--initial",
        type=options.path,
        metavar="FILE",
        help="start from this ITK, elastix, DICOM or result.json file",
    )
    options.add_settings(parser)
    options.add_couch(parser)
    options.add_site(parser)


def run(arguments: argparse.Namespace) -> None:
    settings = options.settings(arguments) | {"confirmed": arguments.confirmed, "site": arguments.site}

    from USRegQALib.records.registration import RegistrationRecord

    pair, matrix = read_pair(arguments, RegistrationRecord)

    from USRegQALib.workflows.pair import register_pair

    record = register_pair(
        pair, couch=options.couch(arguments, pair), initial=matrix, progress=console.progress, **settings
    )
    save(arguments, record, pair, RegistrationRecord.summary)
