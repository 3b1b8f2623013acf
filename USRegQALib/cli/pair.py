"""The arguments that name two images and a target, reading them, and saving what comes of them."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from USRegQALib.cli import console, options

if TYPE_CHECKING:
    from USRegQALib.arrays import Array
    from USRegQALib.records.record import Record
    from USRegQALib.workflows.inputs import ImagePair, PairFiles

_FILE_ARGUMENTS = (
    "fixed",
    "moving",
    "target",
    "fan",
    "plan",
    "moving_plan",
    "initial",
    "transform",
    "site_model",
    "patch_network",
    "sequence",
    "calibration",
    "set_up_result",
    "beam_on_file",
    "landmarks",
    "moving_landmarks",
)


def add_pair(parser: argparse.ArgumentParser, optional: bool = False, phantom: bool = False) -> None:
    names, first = (("BASELINE", "TODAY"), "baseline") if phantom else (("FIXED", "MOVING"), "planning image")
    path: dict[str, Any] = {"type": options.path, "nargs": "?" if optional else None}
    formats = "NRRD, MHA, NIfTI, PNG, DICOM or a folder with a DICOM series in it"
    parser.add_argument("fixed", **path, metavar=names[0], help=f"the {first}: {formats}")
    parser.add_argument("moving", **path, metavar=names[1], help="today's image")
    group = parser.add_argument_group("images and target")
    add_target(group, first, "the whole view is measured" if phantom else "no result is accepted")
    text = f"which of the DICOM series in {names[0]}, by number, date, description or UID (default: its ultrasound)"
    group.add_argument("--series", metavar="WHICH", help=text)
    group.add_argument("--moving-series", metavar="WHICH", help=f"the same, in {names[1]}")
    options.add_spacing(group)
    group.add_argument(
        "--moving-spacing", type=float, nargs="+", metavar="MM", help="the same, for today's image alone"
    )
    options.add_fan(group)


def add_target(group: argparse._ArgumentGroup, image: str, without: str) -> None:
    text = f"a mask, .seg.nrrd, ROI (.mrk.json), RTSTRUCT or DICOM SEG in the {image}; without one, {without}"
    group.add_argument("--target", type=options.path, metavar="FILE", help=text)
    group.add_argument(
        "--segment", metavar="NAME", help="which structure or segment, or which label's number, is the target"
    )


def pair_files(arguments: argparse.Namespace) -> "PairFiles":
    from USRegQALib.workflows.inputs import PairFiles

    names = ("fixed", "moving", "target", "fan", "spacing", "moving_spacing", "segment")
    dicom: dict[str, Any] = {
        name: getattr(arguments, name, None) for name in ("plan", "moving_plan", "series", "moving_series")
    }
    return PairFiles(*(getattr(arguments, name) for name in names), **dicom)


def read_pair(
    arguments: argparse.Namespace, kind: "type[Record]", more_hashes: Mapping[str, str] | None = None
) -> "tuple[ImagePair, Array | None]":
    """The images and any transform, once it is clear that a record of that kind can be written."""
    from USRegQALib.io.hashes import hashed
    from USRegQALib.io.transforms import read_transform
    from USRegQALib.workflows.outputs import check_folder

    given = input_files(arguments, ("initial", "transform"))
    same_patient = "same_patient" in getattr(arguments, "confirmed", ())
    pair, matrix = pair_files(arguments).read(more_hashes), None
    with hashed(given) as hashes:
        for path in given.values():
            matrix = read_transform(path, pair.fixed, pair.moving, same_patient=same_patient)
    pair = replace(pair, origin=replace(pair.origin, hashes={**pair.origin.hashes, **hashes}))
    check_folder(kind, arguments.out, input_files(arguments).values())
    console.announce_compilation()
    return pair, matrix


def input_files(arguments: argparse.Namespace, roles: Sequence[str] = _FILE_ARGUMENTS) -> dict[str, Path]:
    """The files that the command line names as inputs, by role."""
    return {role: path for role in roles if (path := getattr(arguments, role, None))}


def save[Kind: "Record"](
    arguments: argparse.Namespace, record: Kind, pair: "ImagePair | None", words: "Callable[[Kind], str]"
) -> None:
    """Write the record's files, and print it as it then stands."""
    from USRegQALib.workflows.outputs import FILES, save_record

    inputs = input_files(arguments).values()
    record = save_record(arguments.out, record, pair, subject=arguments.subject, inputs=inputs)
    print(words(record), *(record.sign_offs_in_words() if record.sign_offs else ()), sep="\n")
    print(f"Wrote {', '.join(FILES[type(record)])} in {arguments.out}")
