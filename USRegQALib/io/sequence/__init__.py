"""Frames over time from a file or a folder, read one at a time. Each format's code loads only when it is needed."""

from dataclasses import replace
from numbers import Real
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.io.formats import PICTURES, VOLUMES, format_of
from USRegQALib.io.reading import PathLike
from USRegQALib.io.sequence.frames import Recording
from USRegQALib.io.spacing import GivenGeometry
from USRegQALib.settings import checked_number


def open_sequence(
    path: PathLike,
    spacing_mm: ArrayLike | None = None,
    *,
    fan: PathLike | None = None,
    calibration: PathLike | None = None,
    image_frame: bool = False,
    frame_rate_hz: float | None = None,
) -> Recording:
    """Open a .seq.nrrd, a 4D NIfTI or MetaImage, a PLUS sequence, DICOM, a TIFF, a video or a folder of frames.

    `spacing_mm` and `fan` are `read_image`'s. Frames that carry the probe's poses need its `calibration`, a PLUS
    configuration file, or else `image_frame`, which ignores the poses. `frame_rate_hz` replaces the time stamps.
    """
    path = Path(path)
    given = GivenGeometry.of(spacing_mm, fan)
    kind = format_of(path)
    if kind in VOLUMES:
        from USRegQALib.io.sequence.packed import open_packed

        recording = open_packed(path, given, calibration, image_frame, frame_rate_hz is not None)
    elif calibration is not None:
        raise InputError(f"A probe calibration applies to PLUS sequences, and {path} is not one.")
    elif kind in PICTURES:
        from USRegQALib.io.sequence.pages import open_pages

        recording = open_pages(path, kind, given, frame_rate_hz is not None)
    elif kind == "video":
        from USRegQALib.io.sequence.video import open_video

        recording = open_video(path, given)
    elif path.is_dir():
        from USRegQALib.io.sequence.folder import open_folder

        recording = open_folder(path, given)
    else:
        from USRegQALib.io.sequence.cine import open_cine

        recording = open_cine(path, given)
    if frame_rate_hz is not None:
        rate_hz = checked_number("The frame rate", frame_rate_hz, Real, 0.001, 10_000)
        return replace(recording, stamps_s=np.arange(recording.count) / rate_hz)
    if recording.stamps_s is not None:
        _check_stamps(path, recording.stamps_s, recording.count)
    return recording


def _check_stamps(path: Path, stamps_s: Array, count: int) -> None:
    problem = ""
    if len(stamps_s) != count:
        problem = f"has {len(stamps_s)} time stamps for {count} frames"
    elif not (usable := abs(stamps_s) < 1e12).all():
        problem = f"has no usable time stamp for frame {usable.argmin()}"
    elif (backwards := np.diff(stamps_s) < 0).any():
        problem = f"has time stamps that run backwards at frame {backwards.argmax() + 1}"
    elif count > 1 and stamps_s[-1] == stamps_s[0]:
        problem = "gives every frame the same time"
    if problem:
        raise InputError(f"{path} {problem}: give the frame rate instead (--frame-rate, or frame_rate_hz in Python).")
