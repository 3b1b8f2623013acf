"""The arguments that name two images and a target, and reading them."""

import argparse
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from USRegQALib.cli import options
from USRegQALib.errors import InputError

if TYPE_CHECKING:
    from USRegQALib.imaging.image import Image
    from USRegQALib.imaging.target import Target

READING_OPTIONS = {"spacing": "spacing_mm", "moving_spacing": "moving_spacing_mm", "segment": "segment"}
"""The arguments that change what the files mean, each with its name in a record."""
_FILE_ARGUMENTS = (
    "fixed",
    "moving",
    "target",
    "fan",
    "initial",
    "transform",
    "site_model",
    "patch_network",
    "sequence",
    "calibration",
)


@dataclass(frozen=True)
class Pair:
    fixed: "Image"
    moving: "Image"
    target: "Target | None"
    stored: dict[str, Any] = field(default_factory=dict)
    """The keys that a record gains from the reading: its options, and any notes."""


def add_pair(parser: argparse.ArgumentParser, optional: bool = False) -> None:
    path: dict[str, Any] = {"type": options.path, "nargs": "?" if optional else None}
    formats = "NRRD, MHA, NIfTI, PNG, DICOM or a folder of DICOM slices"
    parser.add_argument("fixed", **path, metavar="FIXED", help=f"the planning image: {formats}")
    parser.add_argument("moving", **path, metavar="MOVING", help="today's image")
    group = parser.add_argument_group("images and target")
    add_target(group, "planning image")
    options.add_spacing(group)
    group.add_argument(
        "--moving-spacing", type=float, nargs="+", metavar="MM", help="the same, for today's image alone"
    )
    options.add_fan(group)


def add_target(group: argparse._ArgumentGroup, image: str) -> None:
    text = f"a mask, .seg.nrrd or Slicer ROI (.mrk.json) in the {image} (default: all that the scan shows)"
    group.add_argument("--target", type=options.path, metavar="FILE", help=text)
    group.add_argument("--segment", metavar="NAME", help="which segment, or which label's number, is the target")


def read_pair(arguments: argparse.Namespace) -> Pair:
    from USRegQALib.io.images import read_images, spacing_notes
    from USRegQALib.io.result_file import input_options

    moving_spacing = arguments.moving_spacing or arguments.spacing
    sources = (arguments.fixed, arguments.spacing), (arguments.moving, moving_spacing)
    fixed, moving = read_images(*sources, fan=arguments.fan)
    notes = spacing_notes((fixed, arguments.spacing), (moving, moving_spacing))
    given = input_options(**{key: getattr(arguments, name) for name, key in READING_OPTIONS.items()})
    return Pair(fixed, moving, target_of(arguments, fixed), given | notes)


def target_of(arguments: argparse.Namespace, fixed: "Image") -> "Target | None":
    from USRegQALib.io.targets import read_target

    if arguments.segment is not None and arguments.target is None:
        raise InputError("--segment picks from the file given with --target: add that.")
    return arguments.target and read_target(arguments.target, fixed, arguments.segment)


def input_files(arguments: argparse.Namespace) -> dict[str, Path]:
    """Every file that the command line names as an input, by its role."""
    return {role: path for role in _FILE_ARGUMENTS if (path := getattr(arguments, role, None))}
