"""DICOM over time: a cine of 2D frames, or volumes, in one file or in many."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.image import Image
from USRegQALib.io.dicom import read_header
from USRegQALib.io.dicom.pixels import FrameReader, check_decodable
from USRegQALib.io.dicom.slices import Slice, slices_of, time_points, times_s
from USRegQALib.io.dicom.stack import describe, voxels_of
from USRegQALib.io.reading import reading
from USRegQALib.io.sequence.frames import Recording, not_a_sequence, or_problem
from USRegQALib.io.spacing import GivenGeometry


def open_cine(path: Path, given: GivenGeometry) -> Recording:
    header = read_header(path)
    with reading(path, "DICOM"):
        if "Rows" not in header:
            raise InputError(f"{path} holds no image: it is cut short, or a DICOM object of another kind.")
        slices = slices_of({path: header})
        return open_time_points(path, time_points(slices) or [[each] for each in slices], given)


def open_time_points(path: Path, points: list[list[Slice]], given: GivenGeometry) -> Recording:
    """Each moment's slices lie where their own attributes say."""
    if len(points) == 1:
        describe(path, points[0], slice_spacing_given=True)  # What `register` would refuse is not sent there.
        raise not_a_sequence(path, len(points[0]))
    stamps_s = times_s(points)
    # A classic cine's frames are in the order of time, so stamps that say otherwise are wrong.
    if stamps_s is not None and not points[0][0].shares_its_place and len(stamps_s) == len(points):
        points, stamps_s = [points[index] for index in np.argsort(stamps_s, kind="stable")], np.sort(stamps_s)
    place, first = given.for_frames(), points[0][0]
    check_decodable(first.path, first.header.file_meta.TransferSyntaxUID)

    def blank(slices: list[Slice]) -> tuple[Image, Array]:
        stored, order = describe(path, slices, given.has_slice_spacing)
        return place(path, stored), order

    common = blank(points[0])

    def image(reader: FrameReader, slices: list[Slice]) -> Image:
        with reading(slices[0].path, "DICOM"):
            model, order = common if slices[0].header is first.header and first.shares_its_place else blank(slices)
            if len(slices) != len(points[0]):
                raise InputError(f"This volume has {len(slices)} slices, and the first has {len(points[0])}.")
            return replace(model, voxels=voxels_of(reader, slices, order))

    def read() -> Iterator[Image | InputError]:
        with FrameReader() as reader:
            yield from (or_problem(image, reader, slices) for slices in points)

    return Recording(len(points), stamps_s, read)
