"""A recording from one NRRD, MetaImage or NIfTI file, in the room's frame where PLUS recorded the probe's poses."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.image import Image
from USRegQALib.io.reading import PathLike
from USRegQALib.io.sequence.frames import Placing, Recording, or_problem
from USRegQALib.io.sequence.metaimage import read_metaimage
from USRegQALib.io.sequence.nifti import read_nifti
from USRegQALib.io.sequence.nrrd import read_nrrd
from USRegQALib.io.sequence.plus import PlusFrames, is_plus, read_calibration
from USRegQALib.io.sequence.stack import Stack
from USRegQALib.io.stored import Stored

READERS = {"NRRD": read_nrrd, "MetaImage": read_metaimage, "NIfTI": read_nifti}

Place = Callable[[int, Array], Image]
"""Makes a frame's image from its index and its voxels."""


def open_packed(path: Path, kind: str, placing: Placing, calibration: PathLike | None, image_frame: bool) -> Recording:
    stack = READERS[kind](path)
    plus = PlusFrames(stack.fields, path.name)
    if image_frame and calibration is not None:
        raise InputError("Give a probe calibration or choose the image's frame, not both.")
    if calibration is not None or (plus.has_probe_poses and not image_frame):
        place = _in_room(path, stack, plus, placing, calibration)
    else:
        place = _in_image(path, stack, placing)

    def image(index: int, voxels: Array) -> Image:
        plus.check_status(index)
        return place(index, voxels)

    def read() -> Iterator[Image | InputError]:
        for index, voxels in enumerate(stack.frames()):
            yield voxels if isinstance(voxels, InputError) else or_problem(image, index, voxels)

    return Recording(stack.count, plus.stamps_s(stack.count) if stack.stamps_s is None else stack.stamps_s, read)


def _in_image(path: Path, stack: Stack, placing: Placing) -> Place:
    grid = Grid.of(1) if stack.index_to_lps is None else Grid(stack.index_to_lps)
    doubt = "states no spacing" if stack.index_to_lps is None else ""
    if is_plus(stack.fields) and (grid.spacing_mm[:2] == 1).all():
        doubt = "has a placeholder spacing of 1"
    blank = np.broadcast_to(np.uint8(0), stack.shape)
    model = placing.apply(path, Stored(blank, grid, stack.patient_axes and not is_plus(stack.fields), doubt))
    return lambda _, voxels: replace(model, voxels=voxels)


def _in_room(path: Path, stack: Stack, plus: PlusFrames, placing: Placing, calibration: PathLike | None) -> Place:
    route = plus.route({} if calibration is None else read_calibration(calibration))
    if route is None and calibration is not None:
        raise InputError(f"The poses in {path} and the calibration in {calibration} do not link the image to the room.")
    if route is None:
        raise InputError(
            f"{path} carries the probe's poses. For motion in the room, give the probe's calibration (--calibration); "
            "for motion in the image, choose that (--image-frame) and give the spacing (--spacing)."
        )
    if placing.spacing_mm is not None or placing.fan is not None:
        raise InputError("In the room's frame the calibration sets the pixels' size: give no spacing or fan with it.")
    # The tracking camera's axes are not the patient's.
    return lambda index, voxels: Image(voxels, Grid(plus.index_to_room(index, route, stack.size)), patient_axes=False)
