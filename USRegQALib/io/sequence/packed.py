"""A recording from one NRRD, MetaImage or NIfTI file, in the room's frame where PLUS recorded the probe's poses."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import cast

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.image import Image
from USRegQALib.io.formats import read_volume_header
from USRegQALib.io.formats.header import VolumeHeader, is_plus
from USRegQALib.io.formats.voxels import check_frame, read_frames
from USRegQALib.io.reading import PathLike
from USRegQALib.io.sequence.frames import Recording, check_count, needs_frame_rate, not_a_sequence, or_problem
from USRegQALib.io.sequence.plus import PlusFrames, read_calibration
from USRegQALib.io.sequence.plus_view import View, has_scale
from USRegQALib.io.spacing import GivenGeometry
from USRegQALib.io.stored import StoredImage

Place = Callable[[int, Array], Image]
"""Makes a frame's image from its index and its voxels."""
_OTHER_DEPTH = (
    "The probe's calibration does not hold at this frame's depth or zoom: calibrate at that depth, or track in the "
    "image (--image-frame)."
)


def open_packed(
    path: Path, given: GivenGeometry, calibration: PathLike | None, image_frame: bool, rate_given: bool
) -> Recording:
    header = _with_time_axis(read_volume_header(path), rate_given)
    if header.encoding == "text" or re.search("[ijk]t.", "".join(axis for axis, n in header.axes.items() if n > 1)):
        raise InputError(f"{path.name} cannot be read a frame at a time: save it as binary, with time last.")
    count = check_count(header.frames, path.name)
    check_frame(header)
    plus = PlusFrames(header.fields, path.name, tuple(header.axes[axis] for axis in "ijk" if axis in header.axes))
    if image_frame and calibration is not None:
        raise InputError("Give a probe calibration or choose the image's frame, not both.")
    if calibration is not None or (plus.has_probe_poses and not image_frame):
        place = _in_room(header, plus, given, calibration)
    else:
        place = _in_image(header, plus, given)

    def image(index: int, voxels: Array) -> Image:
        plus.check_status(index)
        return place(index, voxels)

    def read() -> Iterator[Image | InputError]:
        for index, voxels in enumerate(read_frames(header)):
            yield voxels if isinstance(voxels, InputError) else or_problem(image, index, voxels)

    return Recording(count, plus.stamps_s(count) if header.stamps_s is None else header.stamps_s, read)


def _with_time_axis(header: VolumeHeader, rate_given: bool) -> VolumeHeader:
    """Where the file leaves open what an axis is, a frame rate is the user's word that it is time."""
    if "t" in header.axes or (is_plus(header.fields) and header.shape[0] == 1):
        return header
    if header.channels_may_be_frames and (rate_given or header.shape[3] > 4 or header.stamps_s is not None):
        axis = "c"
    elif header.slices_may_be_frames and (rate_given or not header.oriented):
        axis = "k"
    elif header.slices_may_be_frames:
        raise needs_frame_rate(header.path, header.shape[0])
    else:
        raise not_a_sequence(header.path, header.shape[0])
    return replace(header, axes={name.replace(axis, "t"): size for name, size in header.axes.items()})


def _blank(header: VolumeHeader) -> StoredImage:
    return header.stored(np.broadcast_to(np.uint8(0), header.shape[:3]))


def _in_image(header: VolumeHeader, plus: PlusFrames, given: GivenGeometry) -> Place:
    blank, place = _blank(header), given.for_frames()

    @lru_cache(1)
    def model(view: View) -> Image:
        return place(header.path, view.applied_to(blank))

    model(plus.view(plus.first_valid(header.frames)))
    return lambda index, voxels: replace(model(plus.view(index)), voxels=voxels)


def _in_room(header: VolumeHeader, plus: PlusFrames, given: GivenGeometry, calibration: PathLike | None) -> Place:
    path, blank = header.path, _blank(header)
    route = plus.route({} if calibration is None else read_calibration(calibration))
    if route is None and calibration is not None:
        raise InputError(
            f"The poses in {path} and the calibration in {calibration} do not link the image to the room: give the "
            "configuration file that it was recorded with, or track in the image instead (--image-frame)."
        )
    if route is None:
        raise InputError(
            f"{path} carries the probe's poses. For motion in the room, give the probe's calibration (--calibration); "
            "for motion in the image, choose that (--image-frame) and give the spacing (--spacing)."
        )
    if given.fan is not None:
        raise InputError("A fan cannot be placed by the probe's poses: track it in the image (--image-frame).")
    flip = plus.flip()
    first, place = plus.first_valid(header.frames, route), given.for_frames()
    first_view, calibrated_once = plus.view(first), not isinstance(route[0][0], str)

    @lru_cache(1)
    def model(view: View) -> Image:
        return place(path, view.applied_to(blank))

    def index_to_room(index: int) -> Array:
        image_to_room, view = plus.image_to_room(index, route), plus.view(index)
        if not has_scale(image_to_room):
            # The pose starts from millimetres, so the pixels' size must come from elsewhere.
            own, reference = model(view), model(first_view)
            if own.differs_in_view(reference):
                raise InputError(_OTHER_DEPTH)
            in_mm, first_in_mm = (cast(Grid, each.geometry).index_to_lps for each in (own.beside(reference), reference))
            return image_to_room @ first_in_mm @ flip @ np.linalg.solve(first_in_mm, in_mm)
        if given.spacing_mm is not None:
            raise InputError("In the room's frame the calibration sets the pixels' size: give no spacing with it.")
        if calibrated_once and (not view.is_close_to(first_view) or not view.fits(image_to_room)):
            raise InputError(_OTHER_DEPTH)
        return image_to_room @ flip

    if plus.is_valid(first, route):
        index_to_room(first)
    # The tracking camera's axes are not the patient's.
    return lambda index, voxels: Image(voxels, Grid(index_to_room(index)), patient_axes=False)
