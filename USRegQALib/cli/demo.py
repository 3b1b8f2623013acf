"""`usregqa demo`."""

import argparse
from pathlib import Path

from USRegQALib.cli import console, options
from USRegQALib.cli.pair import Pair

_ROLES = ("fixed", "moving", "target")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "the folder for the images and the results (default: demo)"
    parser.add_argument("--out", type=options.path, default=Path("demo"), metavar="DIR", help=text)
    parser.add_argument("--dimensions", type=int, choices=(2, 3), default=3, help="slices or volumes (default: 3)")
    options.add_settings(parser)


def run(arguments: argparse.Namespace) -> None:
    settings = options.settings(arguments)

    from USRegQALib.cli import outcome
    from USRegQALib.engine import register
    from USRegQALib.io.atomic import whole_files
    from USRegQALib.io.images import write_image
    from USRegQALib.phantom.demo import demo_case
    from USRegQALib.radiotherapy.couch import Couch

    console.announce_compilation()
    case = demo_case(arguments.dimensions)
    result = register(case.fixed, case.moving, case.target, progress=console.progress, **settings)
    couch = Couch("HFS") if arguments.dimensions == 3 else None
    with whole_files(arguments.out) as staging:
        # Named so that they cannot replace a user's own fixed.nrrd.
        images = {role: staging / f"demo-{role}.nrrd" for role in _ROLES}
        for role, path in images.items():
            write_image(path, getattr(case, role))
        outcome.save(
            staging, Pair(case.fixed, case.moving, case.target), result, couch, images, "Simulated demo patient"
        )
    error_mm, error_deg = case.error(result.fixed_to_moving)
    print(
        f"A simulated prostate with known motion. The result is {error_mm:.2f} mm and {error_deg:.1f} degrees from it."
    )
    outcome.show(arguments.out, result, couch)
    print(f"The simulated images are there too: {', '.join(path.name for path in images.values())}")
