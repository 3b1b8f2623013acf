"""`usregqa assess`."""

import argparse

from USRegQALib.cli import console, options
from USRegQALib.cli.pair import add_pair, input_files, read_pair


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_pair(parser)
    text = "from planning points to today's points: ITK (.tfm, .h5, .mat), elastix or result.json"
    parser.add_argument("transform", type=options.path, metavar="TRANSFORM", help=text)
    options.add_out(parser)
    options.add_subject(parser)
    options.add_settings(parser, without=("method", "patch_network", "quality"))
    options.add_couch(parser)


def run(arguments: argparse.Namespace) -> None:
    settings, couch, inputs = options.settings(arguments), options.couch(arguments), input_files(arguments)
    pair = read_pair(arguments)

    from USRegQALib.cli import outcome
    from USRegQALib.io.transforms import read_transform

    fixed_to_moving = read_transform(arguments.transform)
    outcome.check_folder(arguments.out, inputs)

    from USRegQALib.engine import assess

    console.announce_compilation()
    result = assess(pair.fixed, pair.moving, fixed_to_moving, pair.target, progress=console.progress, **settings)
    outcome.save(arguments.out, pair, result, couch, inputs, arguments.subject)
    outcome.show(arguments.out, result, couch)
