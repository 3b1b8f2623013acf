"""A recording from one NRRD, MetaImage or NIfTI file, in the room's frame where PLUS recorded the probe's poses."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.image import Image
from USRegQALib.io.formats import read_volume_header
from USRegQALib.io.formats.header import VolumeHeader, is_plus
from USRegQALib.io.formats.voxels import check_frame, read_frames
from USRegQALib.io.reading import PathLike
from USRegQALib.io.sequence.frames import Recording, check_count, not_a_sequence, or_problem
from USRegQALib.io.sequence.plus import PlusFrames, read_calibration
from USRegQALib.io.spacing import GivenGeometry

Place = Callable[[int, Array], Image]
"""Makes a frame's image from its index and its voxels."""


def open_packed(path: Path, given: GivenGeometry, calibration: PathLike | None, image_frame: bool) -> Recording:
    header = read_volume_header(path)
    if header.channels_may_be_frames:
        header = replace(header, axes={axis.replace("c", "t"): size for axis, size in header.axes.items()})
    if "t" not in header.axes and not is_plus(header.fields):
        raise not_a_sequence(path)
    if header.encoding == "text" or re.search("[ijk]t.", "".join(axis for axis, n in header.axes.items() if n > 1)):
        raise InputError(f"{path.name} cannot be read a frame at a time: save it as binary, with time last.")
    count = check_count(header.frames, path.name)
    check_frame(header)
    plus = PlusFrames(header.fields, path.name)
    if image_frame and calibration is not None:
        raise InputError("Give a probe calibration or choose the image's frame, not both.")
    if calibration is not None or (plus.has_probe_poses and not image_frame):
        place = _in_room(header, plus, given, calibration)
    else:
        place = _in_image(header, given)

    def image(index: int, voxels: Array) -> Image:
        plus.check_status(index)
        return place(index, voxels)

    def read() -> Iterator[Image | InputError]:
        for index, voxels in enumerate(read_frames(header)):
            yield voxels if isinstance(voxels, InputError) else or_problem(image, index, voxels)

    return Recording(count, plus.stamps_s(count) if header.stamps_s is None else header.stamps_s, read)


def _in_image(header: VolumeHeader, given: GivenGeometry) -> Place:
    model = given.place(header.path, header.stored(np.broadcast_to(np.uint8(0), header.shape[:3])))
    return lambda _, voxels: replace(model, voxels=voxels)


def _in_room(header: VolumeHeader, plus: PlusFrames, given: GivenGeometry, calibration: PathLike | None) -> Place:
    path, size = header.path, tuple(header.axes[axis] for axis in "ijk" if axis in header.axes)
    route = plus.route({} if calibration is None else read_calibration(calibration))
    if route is None and calibration is not None:
        raise InputError(f"The poses in {path} and the calibration in {calibration} do not link the image to the room.")
    if route is None:
        raise InputError(
            f"{path} carries the probe's poses. For motion in the room, give the probe's calibration (--calibration); "
            "for motion in the image, choose that (--image-frame) and give the spacing (--spacing)."
        )
    if given.spacing_mm is not None or given.fan is not None:
        raise InputError("In the room's frame the calibration sets the pixels' size: give no spacing or fan with it.")
    # The tracking camera's axes are not the patient's.
    return lambda index, voxels: Image(voxels, Grid(plus.index_to_room(index, route, size)), patient_axes=False)
