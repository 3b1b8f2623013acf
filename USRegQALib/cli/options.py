"""Options that several subcommands share."""

import argparse
from collections.abc import Collection
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from USRegQALib.confirmations import CONFIRMATIONS, option_for
from USRegQALib.errors import InputError
from USRegQALib.radiotherapy.room import ADD_POSITION, DEGREES_OF_FREEDOM, FRAME_NOTICE, POSITIONS
from USRegQALib.settings import METHODS, MOTIONS, Settings

if TYPE_CHECKING:
    from USRegQALib.radiotherapy.couch import Couch
    from USRegQALib.workflows.inputs import ImagePair


def path(text: str) -> Path:
    """`Path` would take a script's unset variable for the current folder."""
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(text)


_SETTINGS: dict[str, dict[str, Any]] = {
    "method": {"choices": METHODS, "help": "auto needs no initial guess; ncc refines one; cnn uses a patch network"},
    "motion": {"choices": MOTIONS, "help": "whether rotation is measured"},
    "tolerance_mm": {"type": float, "metavar": "MM", "help": "the largest error bound that is accepted"},
    "tolerance_deg": {"type": float, "metavar": "DEG", "help": "the largest bound at which a rotation is determined"},
    "margin_mm": {"type": float, "metavar": "MM", "help": "how much around the target takes part"},
    "search_mm": {"type": float, "metavar": "MM", "help": "how far the search reaches each way"},
    "bootstraps": {"type": int, "metavar": "N", "help": "how many bootstrap replicates"},
    "seed": {"type": int, "metavar": "N", "help": "draws the replicates behind the dispersion"},
    "site_model": {"type": path, "metavar": "FILE", "help": "judge with a model from `usregqa train`"},
    "patch_network": {"type": path, "metavar": "FILE", "help": "your own ONNX patch network, for --method cnn"},
}


def add_out(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=path, required=True, metavar="DIR", help="the folder for the results")


def add_subject(parser: argparse.ArgumentParser, default: str = "nothing") -> None:
    text = f"what to call these images in the report (default: {default})"
    parser.add_argument("--subject", metavar="TEXT", help=text)


def add_site(parser: argparse.ArgumentParser) -> None:
    text = "the site's action levels, console and chart settings (default: the file that USREGQA_SITE names)"
    parser.add_argument("--site", type=path, metavar="FILE", help=text)


def add_settings(parser: argparse.ArgumentParser, without: Collection[str] = (), defaults: type = Settings) -> None:
    """An option for each field of `Settings`, but for those named."""
    group = parser.add_argument_group("settings")
    for name, option in _SETTINGS.items():
        if name not in without:
            default = getattr(defaults, name)
            text = option["help"] if default is None else f"{option['help']} (default: {default})"
            group.add_argument(f"--{name.replace('_', '-')}", **{**option, "default": default, "help": text})
    if "quality" not in without:
        group.add_argument("--no-quality", dest="quality", action="store_false", help="give no verdict")


def settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """The engine's keywords, checked before any file is read."""
    given = {each.name: getattr(arguments, each.name) for each in fields(Settings) if each.name in arguments}
    if (checked := Settings(**given)).patch_network and checked.method != "cnn":
        raise InputError("--patch-network is used only by --method cnn: add that.")
    return given


def add_spacing(parser: argparse.ArgumentParser | argparse._ArgumentGroup) -> None:
    text = "voxel size, in place of the files' own: one value, or one for each axis (across, down, between slices)"
    parser.add_argument("--spacing", type=float, nargs="+", metavar="MM", help=text)


def add_fan(parser: argparse._ArgumentGroup) -> None:
    parser.add_argument("--fan", type=path, metavar="FILE", help="the probe's geometry, for images not scan-converted")


def add_couch(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("couch correction", FRAME_NOTICE)
    point: dict[str, Any] = {"type": float, "nargs": 3, "metavar": ("X", "Y", "Z")}
    group.add_argument(
        "--position", type=str.upper, choices=POSITIONS, help="how the patient lies (default: the plan's)"
    )
    group.add_argument("--couch-dof", type=int, choices=DEGREES_OF_FREEDOM, help="degrees of freedom (default: 3)")
    group.add_argument("--isocentre", **point, help="in the planning image, LPS mm; rotations need it")
    group.add_argument("--moving-isocentre", **point, help="in today's image, if its frame is another")
    text = "a DICOM RT Plan, for the position and the isocentre (default: any in the folder FIXED or --target)"
    group.add_argument("--plan", type=path, metavar="FILE", help=text)
    text = "an RT Plan, or a structure set with an isocentre point, in place of --moving-isocentre"
    group.add_argument("--moving-plan", type=path, metavar="FILE", help=text)
    add_confirmations(parser)


def add_confirmations(parser: argparse.ArgumentParser) -> None:
    text = "Conflicting DICOM headers give no couch correction until you state one of these. The result keeps it."
    group = parser.add_argument_group("your word against the headers", text)
    for name, statement in CONFIRMATIONS.items():
        flag: dict[str, Any] = {"dest": "confirmed", "action": "append_const", "const": name, "default": []}
        group.add_argument(option_for(name), **flag, help=f"{statement[0].lower()}{statement[1:]}")


def couch(arguments: argparse.Namespace, pair: "ImagePair") -> "Couch | None":
    given = arguments.couch_dof, arguments.isocentre, arguments.moving_isocentre
    if any(given) and pair.couch(arguments.position) is None:
        raise InputError(f"A couch correction needs the patient's position, which is never assumed: {ADD_POSITION}.")
    return pair.couch(arguments.position, *given)
