"""`usregqa train`."""

import argparse

from USRegQALib.cli import console, options
from USRegQALib.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = (
        "a CSV table with case, patient, fixed, moving, target, and a trusted transform or the reference_*_mm columns; "
        "or a folder of courses, for their signed fractions"
    )
    parser.add_argument("manifest", type=options.path, nargs="+", metavar="SOURCE", help=text)
    options.add_out(parser)
    parser.add_argument("--name", default="site", help="what results will call the model (default: site)")
    parser.add_argument("--spacing", type=float, metavar="MM", help="voxel size for rows with no spacing_mm")
    text = "the references' own standard deviation along each axis, for rows with none (default: estimated)"
    parser.add_argument("--reference-sd", type=float, metavar="MM", help=text)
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
        reference_sd_mm=arguments.reference_sd,
        progress=console.progress_after_compilation,
    )
    print(found.in_words())
    use = "" if found.bounds.still_needed else f". Use it with --site-model {out / MODEL}"
    print(f"Wrote {', '.join(FILES)} in {out}{use}")
