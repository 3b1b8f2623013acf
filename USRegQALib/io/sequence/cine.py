"""A DICOM cine: 2D frames over time in one file."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.valuerep import DT

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.image import Image
from USRegQALib.io.dicom import frame_count, grey_frames, read_header
from USRegQALib.io.dicom.regions import calibration, frame_value
from USRegQALib.io.reading import reading
from USRegQALib.io.sequence.frames import Recording, check_count, not_a_sequence
from USRegQALib.io.spacing import GivenGeometry
from USRegQALib.io.stored import check_size


def open_cine(path: Path, given: GivenGeometry) -> Recording:
    header = read_header(path)
    with reading(path, "DICOM"):
        count = check_count(frame_count(header), path.name)
        check_size(path, (header.Columns, header.Rows))
        if count == 1:
            raise not_a_sequence(path)
        if _has_slices(header, count):
            raise InputError(
                f"{path} holds the slices of a volume, not a cine: save each volume as a file in a folder."
            )
        blank = np.broadcast_to(np.uint8(0), (1, header.Rows, header.Columns))
        model = given.place(path, calibration(header).stored(header, blank, np.eye(4), patient_axes=False))
        stamps_s = _stamps_s(header, count)

    def read() -> Iterator[Image | InputError]:
        done = 0
        while done < count:
            try:
                # Asked for by index, a compressed frame is looked for from the start; so only after a broken one.
                for pixels in grey_frames(path, header, range(done, count) if done else None):
                    yield replace(model, voxels=pixels[None])
                    done += 1
                    if done == count:
                        return
                problem = InputError(f"{path.name} is cut short at frame {done}.")
            except InputError as error:
                problem = error
            yield problem
            done += 1

    return Recording(count, stamps_s, read)


def moment_s(date_time: str) -> float:
    """A DICOM date and time as seconds since 1970. One that names no time zone is read as UTC."""
    moment = DT(date_time)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _has_slices(header: Dataset, count: int) -> bool:
    places = (("PlanePositionSequence", "ImagePositionPatient"), ("PlanePositionVolumeSequence", "ImagePositionVolume"))
    frames = range(count if "PerFrameFunctionalGroupsSequence" in header else 0)
    moves = any(len({str(frame_value(header, frame, *place)) for frame in frames}) > 1 for place in places)
    return moves or bool(header.get("SpacingBetweenSlices"))


def _stamps_s(header: Dataset, count: int) -> Array | None:
    if header.get("FrameTimeVector"):
        return np.cumsum(np.array(header.FrameTimeVector, float, ndmin=1)) / 1000
    if header.get("FrameTime"):
        return np.arange(count) * float(header.FrameTime) / 1000
    if "PerFrameFunctionalGroupsSequence" not in header:
        return None
    moments = [frame_value(header, frame, "FrameContentSequence", "FrameAcquisitionDateTime") for frame in range(count)]
    if not all(moments):
        return None
    stamps_s = np.array([moment_s(str(moment)) for moment in moments])
    return stamps_s - stamps_s[0]
