"""`usregqa register`."""

import argparse

from USRegQALib.cli import console, options
from USRegQALib.cli.pair import add_pair, input_files, read_pair


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_pair(parser)
    options.add_out(parser)
    options.add_subject(parser)
    parser.add_argument(
        "--initial", type=options.path, metavar="FILE", help="start from this ITK, elastix or result.json file"
    )
    options.add_settings(parser)
    options.add_couch(parser)


def run(arguments: argparse.Namespace) -> None:
    settings, couch, inputs = options.settings(arguments), options.couch(arguments), input_files(arguments)
    pair = read_pair(arguments)

    from USRegQALib.cli import outcome
    from USRegQALib.io.transforms import read_transform

    initial = read_transform(arguments.initial) if arguments.initial else couch.initial if couch else None
    outcome.check_folder(arguments.out, inputs)

    from USRegQALib.engine import register

    console.announce_compilation()
    result = register(pair.fixed, pair.moving, pair.target, initial=initial, progress=console.progress, **settings)
    outcome.save(arguments.out, pair, result, couch, inputs, arguments.subject)
    outcome.show(arguments.out, result, couch)
