"""`usregqa assess`."""

import argparse

from USRegQALib.cli import console, options
from USRegQALib.cli.pair import add_pair, read_pair, save


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_pair(parser)
    text = "a DICOM registration; or, from planning points to today's: ITK (.tfm, .h5, .mat), elastix, result.json"
    parser.add_argument("transform", type=options.path, metavar="TRANSFORM", help=text)
    options.add_out(parser)
    options.add_subject(parser)
    options.add_settings(parser, without=("method", "patch_network", "quality"))
    options.add_couch(parser)
    options.add_site(parser)


def run(arguments: argparse.Namespace) -> None:
    settings = options.settings(arguments) | {"confirmed": arguments.confirmed, "site": arguments.site}

    from USRegQALib.records.registration import RegistrationRecord

    pair, matrix = read_pair(arguments, RegistrationRecord)

    from USRegQALib.workflows.pair import assess_pair

    assert matrix is not None
    record = assess_pair(pair, matrix, couch=options.couch(arguments, pair), progress=console.progress, **settings)
    save(arguments, record, pair, RegistrationRecord.summary)
