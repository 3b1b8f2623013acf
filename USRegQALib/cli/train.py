"""`usregqa train`."""

import argparse

from USRegQALib.cli import console, options
from USRegQALib.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "a CSV table with the columns case, patient, fixed, moving, target and transform (the trusted registration)"
    parser.add_argument("manifest", type=options.path, metavar="MANIFEST", help=text)
    options.add_out(parser)
    parser.add_argument("--name", default="site", help="what results will call the model (default: site)")
    parser.add_argument("--spacing", type=float, metavar="MM", help="voxel size for rows with no spacing_mm")
    parser.add_argument("--seed", type=int, default=Settings.seed, metavar="N", help="also decides who is held out")


def run(arguments: argparse.Namespace) -> None:
    seed, out = options.settings(arguments)["seed"], arguments.out

    from USRegQALib.workflows.train import FILES, MODEL, train

    found = train(
        arguments.manifest,
        out,
        name=arguments.name,
        seed=seed,
        spacing_mm=arguments.spacing,
        progress=console.progress_after_compilation,
    )
    print(found.in_words())
    print(f"Wrote {', '.join(FILES)} in {out}. Use it with --site-model {out / MODEL}")
