"""`usregqa track`."""

import argparse
from dataclasses import fields
from typing import TYPE_CHECKING

from USRegQALib.cli import console, options
from USRegQALib.cli.pair import add_target, input_files, target_of
from USRegQALib.errors import InputError
from USRegQALib.settings import Settings
from USRegQALib.tracking.settings import TrackingSettings

if TYPE_CHECKING:
    from USRegQALib.imaging.image import Image
    from USRegQALib.imaging.target import Target
    from USRegQALib.io.sequence.frames import Recording

RECORD, TABLE, REPORT = FILES = ("track.json", "track.csv", "report.html")
_OPTIONS = [each.name for each in fields(TrackingSettings)]
_MONITORING = {
    "threshold_mm": ("MM", "the target has moved once it is this far along any axis"),
    "hold_s": ("S", "and has stayed there this long"),
    "timeout_s": ("S", "how long a frame stands for the present"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    text = "a .seq.nrrd, 4D NIfTI, PLUS .igs.mha or .igs.nrrd, DICOM cine, or a folder of frames"
    source.add_argument("sequence", type=options.path, nargs="?", metavar="SEQUENCE", help=text)
    source.add_argument("--demo", action="store_true", help="track a simulated session instead")
    options.add_out(parser)
    options.add_subject(parser)

    group = parser.add_argument_group("frames and target")
    add_target(group, "first frame")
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
    inputs = input_files(arguments)

    from USRegQALib.io.atomic import check_replaceable, whole_files, write_text
    from USRegQALib.io.images import spacing_notes
    from USRegQALib.io.provenance import file_hash, versions
    from USRegQALib.io.result_file import input_options, write_record
    from USRegQALib.radiotherapy.tracking.summary import summary_rows
    from USRegQALib.radiotherapy.tracking.table import to_csv
    from USRegQALib.reports.session import session_report

    check_replaceable([arguments.out / name for name in FILES], inputs.values())
    recording, reference, target = _demo(arguments) if arguments.demo else _read(arguments)

    from USRegQALib.radiotherapy.tracking.replay import replay

    trace = replay(recording, reference, target, reset_at=arguments.reset_at, progress=console.progress, **settings)
    rows = summary_rows(trace)
    record = trace.to_dict() | {
        "summary": dict(rows),
        "seed": trace.settings.seed,
        "versions": versions(),
        "input_hashes": {role: file_hash(path) for role, path in inputs.items()},
        **input_options(
            spacing_mm=arguments.spacing,
            segment=arguments.segment,
            image_frame=arguments.image_frame,
            frame_rate_hz=arguments.frame_rate,
        ),
        **({} if arguments.demo else spacing_notes((reference, arguments.spacing))),
    }
    with whole_files(arguments.out, inputs.values()) as staging:
        write_record(staging / RECORD, record)
        write_text(staging / TABLE, to_csv(trace))
        write_text(staging / REPORT, session_report(record, arguments.subject))
    if arguments.demo:
        print("A simulated prostate: drift, an 8 mm excursion, passing gas, lost contact and a 15 mm jump.")
    print(*(f"{label}: {value}" for label, value in rows), sep="\n")
    print(f"Wrote {', '.join(FILES)} in {arguments.out}")


def _read(arguments: argparse.Namespace) -> "tuple[Recording, Image, Target | None]":
    from USRegQALib.io.sequence import open_sequence

    recording = open_sequence(
        arguments.sequence,
        arguments.spacing,
        fan=arguments.fan,
        calibration=arguments.calibration,
        image_frame=arguments.image_frame,
        frame_rate_hz=arguments.frame_rate,
    )
    if len(recording) == 1:
        raise InputError(f"{arguments.sequence} holds one frame, so there is no motion to track.")
    if not recording.timed:
        console.say("Note: The frames have no time stamps, so times count frames. For seconds, give --frame-rate.")

    from USRegQALib.radiotherapy.tracking.replay import first_usable

    console.announce_compilation()
    reference = first_usable(recording)
    return recording, reference, target_of(arguments, reference)


def _demo(arguments: argparse.Namespace) -> "tuple[Recording, Image, Target | None]":
    from USRegQALib.io.sequence.frames import Recording
    from USRegQALib.phantom.session import demo_session

    about_files = ("target", "segment", "spacing", "fan", "calibration", "image_frame", "frame_rate")
    for name in filter(vars(arguments).get, about_files):
        raise InputError(f"--{name.replace('_', '-')} describes a sequence of your own, so it cannot go with --demo.")
    console.announce_compilation()
    session = demo_session()
    recording = Recording(len(session), session.times_s, lambda: map(session.frame, range(len(session))))
    return recording, session.reference, session.target
