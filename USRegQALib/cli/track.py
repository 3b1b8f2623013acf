"""`usregqa track`."""

import argparse
from dataclasses import fields
from functools import partial
from typing import TYPE_CHECKING, Any

from USRegQALib.cli import console, options
from USRegQALib.cli.pair import add_target, input_files, save
from USRegQALib.errors import InputError
from USRegQALib.settings import Settings
from USRegQALib.tracking.settings import TrackingSettings

if TYPE_CHECKING:
    from USRegQALib.records.track import TrackRecord

_DEMO = "A simulated prostate: drift, an 8 mm excursion, passing gas, lost contact and a 15 mm jump."
_OPTIONS = [each.name for each in fields(TrackingSettings)]
_MONITORING = {
    "threshold_mm": ("MM", "the target has moved once it is this far along any axis"),
    "hold_s": ("S", "and has stayed there this long"),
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
    add_target(group, "first frame", "the whole view is tracked")
    options.add_spacing(group)
    options.add_fan(group)
    text = "PLUS configuration file with the probe's calibration, for motion in the room"
    group.add_argument("--calibration", type=options.path, metavar="FILE", help=text)
    group.add_argument("--image-frame", action="store_true", help="ignore the probe's poses: motion in the image")
    group.add_argument("--frame-rate", type=float, metavar="HZ", help="in place of the time stamps")
    text = "frames, counted from 0, that become the reference, as after a couch move"
    group.add_argument("--reset-at", type=int, nargs="+", default=(), metavar="FRAME", help=text)

    group = parser.add_argument_group("monitoring")
    for name, (unit, text) in _MONITORING.items():
        default, flag = getattr(TrackingSettings, name), f"--{name.replace('_', '-')}"
        group.add_argument(flag, type=float, default=default, metavar=unit, help=f"{text} (default: {default:g})")
    levels = TrackingSettings.summary_thresholds_mm
    text = f"the summary gives the time beyond each (default: {' '.join(f'{level:g}' for level in levels)})"
    group.add_argument("--summary-thresholds-mm", type=float, nargs="+", default=levels, metavar="MM", help=text)
    unused = [each.name for each in fields(Settings) if each.name not in _OPTIONS]
    options.add_settings(parser, without=unused, defaults=TrackingSettings)


def run(arguments: argparse.Namespace) -> None:
    settings = {name: getattr(arguments, name) for name in _OPTIONS if name in arguments}
    TrackingSettings(**settings)

    from USRegQALib.radiotherapy.tracking.summary import summary_rows
    from USRegQALib.records.track import TrackRecord
    from USRegQALib.workflows.outputs import check_folder

    check_folder(TrackRecord, arguments.out, input_files(arguments).values())
    tracked = _simulated if arguments.demo else _recorded
    record = tracked(arguments, settings | {"reset_at": arguments.reset_at, "progress": console.progress})
    lines = [_DEMO] if arguments.demo else []
    lines += (f"{label}: {value}" for label, value in summary_rows(record.trace))
    save(arguments, record, None, lambda _: "\n".join(lines))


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
        target = partial(optional_target, arguments.target, segment=arguments.segment)
        return track_recording(recording, target, origin=origin, **settings)


def _simulated(arguments: argparse.Namespace, settings: dict[str, Any]) -> "TrackRecord":
    from USRegQALib.io.sequence.frames import Recording
    from USRegQALib.phantom.session import demo_session
    from USRegQALib.workflows.track import track_recording

    about_files = ("target", "segment", "spacing", "fan", "calibration", "image_frame", "frame_rate")
    for name in filter(vars(arguments).get, about_files):
        raise InputError(f"--{name.replace('_', '-')} describes a sequence of your own, so it cannot go with --demo.")
    console.announce_compilation()
    session = demo_session()
    recording = Recording(len(session), session.times_s, lambda: map(session.frame, range(len(session))))
    return track_recording(recording, session.target, reference=session.reference, **settings)
