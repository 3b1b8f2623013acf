"""`usregqa demo`."""

import argparse
from pathlib import Path

from USRegQALib.cli import console, options
from USRegQALib.cli.pair import save

_IMAGES = {role: f"demo-{role}.nrrd" for role in ("fixed", "moving", "target")}
"""Named so that they cannot replace a user's own fixed.nrrd."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "the folder for the images and the results (default: demo)"
    parser.add_argument("--out", type=options.path, default=Path("demo"), metavar="DIR", help=text)
    parser.add_argument("--dimensions", type=int, choices=(2, 3), default=3, help="slices or volumes (default: 3)")
    options.add_settings(parser)
    parser.set_defaults(subject="Simulated demo patient")


def run(arguments: argparse.Namespace) -> None:
    settings = options.settings(arguments)

    from USRegQALib.io.atomic import whole_files
    from USRegQALib.io.hashes import file_hash
    from USRegQALib.io.images import write_image
    from USRegQALib.phantom.demo import demo_case
    from USRegQALib.radiotherapy.couch import Couch
    from USRegQALib.records.provenance import Origin
    from USRegQALib.workflows.inputs import ImagePair
    from USRegQALib.workflows.pair import register_pair

    console.announce_compilation()
    case = demo_case(arguments.dimensions)
    with whole_files(arguments.out) as staging:
        for role, name in _IMAGES.items():
            write_image(staging / name, getattr(case, role))
        origin = Origin({role: file_hash(staging / name) for role, name in _IMAGES.items()})
        pair = ImagePair(case.fixed, case.moving, case.target, origin)
        couch = Couch("HFS") if arguments.dimensions == 3 else None
        record = register_pair(pair, couch=couch, progress=console.progress, **settings)
    error_mm, error_deg = case.error(record.found.fixed_to_moving)
    error = f"{error_mm:.2f} mm and {error_deg:.1f} degrees"
    truth = f"A simulated prostate with known motion. The result is {error} from it."
    save(arguments, record, pair, lambda record: f"{truth}\n{record.summary()}")
    print(f"The simulated images are there too: {', '.join(_IMAGES.values())}")
