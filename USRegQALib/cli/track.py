"""`usregqa track`."""

import argparse
from dataclasses import fields
from functools import partial
from typing import TYPE_CHECKING, Any

from USRegQALib.cli import console, options
from USRegQALib.cli.pair import add_target, input_files, save
from USRegQALib.errors import InputError
from USRegQALib.radiotherapy.room import ADD_POSITION, DEGREES_OF_FREEDOM, POSITIONS
from USRegQALib.settings import Settings
from USRegQALib.tracking.settings import COORDINATES, TrackingSettings

if TYPE_CHECKING:
    from USRegQALib.records.registration import RegistrationRecord
    from USRegQALib.records.track import TrackRecord
    from USRegQALib.workflows.inputs import ImagePair

_DEMO = "A simulated prostate: drift, an 8 mm excursion, passing gas, lost contact and a 15 mm jump."
_OPTIONS = [each.name for each in fields(TrackingSettings)]
_MONITORING = {
    "threshold_mm": ("MM", "how far the target may go along any axis"),
    "hold_s": ("S", "it has moved once it has been further for this long in all"),
    "limit_mm": ("MM", "or at once if it is this far"),
    "timeout_s": ("S", "how long a frame stands for the present"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    text = "a .seq.nrrd, 4D NIfTI, PLUS .igs.mha or .igs.nrrd, DICOM, video, TIFF or a folder of frames"
    source.add_argument("sequence", type=options.path, nargs="?", metavar="SEQUENCE", help=text)
    source.add_argument("--demo", action="store_true", help="track a simulated session instead")
    options.add_out(parser)
    options.add_subject(parser)

    group = parser.add_argument_group("frames and target")
    add_target(group, "first frame, or with --set-up the planning image", "the whole view is tracked")
    options.add_spacing(group)
    options.add_fan(group)
    text = "PLUS configuration file with the probe's calibration, for motion in the room"
    group.add_argument("--calibration", type=options.path, metavar="FILE", help=text)
    group.add_argument("--image-frame", action="store_true", help="ignore the probe's poses: motion in the image")
    group.add_argument("--frame-rate", type=float, metavar="HZ", help="in place of the time stamps")
    text = "frames, counted from 0, at which to zero anew: each becomes the reference"
    group.add_argument("--reset-at", type=int, nargs="+", default=(), metavar="FRAME", help=text)

    _add_set_up(parser)
    group = parser.add_argument_group("monitoring")
    for name, (unit, text) in _MONITORING.items():
        default, flag = getattr(TrackingSettings, name), f"--{name.replace('_', '-')}"
        group.add_argument(flag, type=float, default=default, metavar=unit, help=f"{text} (default: {default:g})")
    levels = TrackingSettings.summary_thresholds_mm
    text = f"the summary gives the time beyond each (default: {' '.join(f'{level:g}' for level in levels)})"
    group.add_argument("--summary-thresholds-mm", type=float, nargs="+", default=levels, metavar="MM", help=text)
    text = 'by direction, in place of --threshold-mm, such as "posterior 2, left-right 5"'
    group.add_argument("--thresholds-mm", nargs="+", default=(), metavar="TEXT", help=text)
    beam = group.add_mutually_exclusive_group()
    text = "count only these seconds from the first frame, such as 10-40 0:55-1:20"
    beam.add_argument("--beam-on", nargs="+", default=(), metavar="FROM-TO", help=text)
    text = "the same, from a table with the columns start_s and end_s"
    beam.add_argument("--beam-on-file", type=options.path, metavar="FILE", help=text)
    group.add_argument("--opinions", action="store_true", help="ask the bootstrap, LDA and forest about every frame")
    unused = [each.name for each in fields(Settings) if each.name not in _OPTIONS]
    options.add_settings(parser, without=unused, defaults=TrackingSettings)


def _add_set_up(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("set-up and couch")
    text = "today's result.json and the two images that it was made with: shifts are then from the plan"
    group.add_argument("--set-up", type=options.path, nargs=3, metavar=("RESULT", "FIXED", "MOVING"), help=text)
    text = "a move that was made: its time (0 for that after the set-up), lateral, longitudinal and vertical mm, and "
    text += "then any yaw, pitch and roll. Repeat it for each move"
    group.add_argument("--couch-move", type=float, nargs="+", action="append", default=[], metavar="N", help=text)
    text = "the frames' coordinates: the room's show a couch move, the couch's do not (default: room)"
    group.add_argument("--coordinates", choices=COORDINATES, default=TrackingSettings.coordinates, help=text)
    group.add_argument("--position", type=str.upper, choices=POSITIONS, help="how the patient lies, without --set-up")
    group.add_argument("--couch-dof", type=int, choices=DEGREES_OF_FREEDOM, help="degrees of freedom (default: 3)")
    group.add_argument("--isocentre", type=float, nargs=3, metavar=("X", "Y", "Z"), help="LPS mm; rotations need it")
    options.add_site(parser)
    options.add_confirmations(parser)


def run(arguments: argparse.Namespace) -> None:
    settings = {name: getattr(arguments, name) for name in _OPTIONS if name in arguments}
    settings |= {"thresholds_mm": " ".join(arguments.thresholds_mm), "beam_on_s": ", ".join(arguments.beam_on)}
    TrackingSettings(**settings)

    from USRegQALib.io.beam import read_beam_on
    from USRegQALib.radiotherapy.tracking.findings import summary_rows
    from USRegQALib.records.track import TrackRecord
    from USRegQALib.workflows.outputs import check_folder

    arguments.set_up_result, arguments.fixed, arguments.moving = arguments.set_up or (None,) * 3
    if arguments.beam_on_file:
        settings["beam_on_s"] = read_beam_on(arguments.beam_on_file)
    check_folder(TrackRecord, arguments.out, input_files(arguments).values())
    settings |= _couch(arguments) | {"reset_at": arguments.reset_at, "progress": console.progress}
    record = (_simulated if arguments.demo else _recorded)(arguments, settings)
    lines = [_DEMO] if arguments.demo else []
    lines += (f"{label}: {value}" for label, value in summary_rows(record.trace))
    lines += [f"At the last frame. {couch}"] if (couch := record.couch_in_words()) else []
    save(arguments, record, None, lambda _: "\n".join(lines))


def _couch(arguments: argparse.Namespace) -> dict[str, Any]:
    from USRegQALib.radiotherapy.couch import Couch

    for numbers in arguments.couch_move:
        if len(numbers) in DEGREES_OF_FREEDOM and len(numbers) - 1 not in DEGREES_OF_FREEDOM:
            example = " ".join(f"{each:g}" for each in (0, *numbers))
            raise InputError(f"--couch-move needs its time first. For the move after the set-up, give {example}.")
    if len(moves := {time_s: move for time_s, *move in arguments.couch_move}) < len(arguments.couch_move):
        raise InputError("Two couch moves have the same time.")
    if not arguments.position and (arguments.couch_dof or arguments.isocentre):
        raise InputError(f"A couch correction needs the patient's position, which is never assumed: {ADD_POSITION}.")
    couch = arguments.position and Couch(arguments.position, arguments.couch_dof or 3, arguments.isocentre)
    return {"couch": couch, "couch_moves": moves, "confirmed": arguments.confirmed, "site": arguments.site}


def _set_up(arguments: argparse.Namespace) -> "tuple[RegistrationRecord, ImagePair]":
    from USRegQALib.records.files import read_as
    from USRegQALib.records.registration import RegistrationRecord
    from USRegQALib.workflows.inputs import PairFiles
    from USRegQALib.workflows.outputs import own_images

    path = arguments.set_up_result
    record = read_as(RegistrationRecord, path / RegistrationRecord.FILE if path.is_dir() else path)
    fan = arguments.fan if "fan" in record.provenance.input_hashes else None
    files = PairFiles(arguments.fixed, arguments.moving, arguments.target, fan, segment=arguments.segment)
    return record, own_images(record, files)


def _recorded(arguments: argparse.Namespace, settings: dict[str, Any]) -> "TrackRecord":
    from USRegQALib.io.hashes import hashed
    from USRegQALib.io.sequence import open_sequence
    from USRegQALib.records.provenance import Origin
    from USRegQALib.workflows.inputs import optional_target

    given = {
        "spacing_mm": arguments.spacing,
        "image_frame": arguments.image_frame,
        "frame_rate_hz": arguments.frame_rate,
    }
    # The frames are read as they are tracked.
    with hashed(input_files(arguments)) as hashes:
        recording = open_sequence(arguments.sequence, fan=arguments.fan, calibration=arguments.calibration, **given)

        from USRegQALib.workflows.track import track_recording

        console.announce_compilation()
        origin = Origin(hashes, given | {"segment": arguments.segment})
        if arguments.set_up:
            return track_recording(recording, set_up=_set_up(arguments), origin=origin, **settings)
        target = partial(optional_target, arguments.target, segment=arguments.segment)
        return track_recording(recording, target, origin=origin, **settings)


def _simulated(arguments: argparse.Namespace, settings: dict[str, Any]) -> "TrackRecord":
    from USRegQALib.io.sequence.frames import Recording
    from USRegQALib.phantom.session import demo_session
    from USRegQALib.workflows.track import track_recording

    about_files = ("target", "segment", "spacing", "fan", "calibration", "image_frame", "frame_rate", "set_up")
    for name in filter(vars(arguments).get, about_files):
        raise InputError(f"--{name.replace('_', '-')} describes a sequence of your own, so it cannot go with --demo.")
    console.announce_compilation()
    session = demo_session()
    recording = Recording(len(session), session.times_s, lambda: map(session.frame, range(len(session))))
    return track_recording(recording, session.target, reference=session.reference, **settings)
