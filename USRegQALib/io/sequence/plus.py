"""What the PLUS toolkit adds to a sequence: each frame's time, status and poses, and the probe's calibration."""

import re
from collections import deque
from collections.abc import Mapping
from xml.etree import ElementTree

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.io.formats.header import plus_entry
from USRegQALib.io.reading import PathLike, reading, small_file

_TRANSFORM = re.compile(r"Seq_Frame\d+_((\w+?)To([A-Z]\w*)Transform)")
_ROOMS = ("Tracker", "Reference")
"""The tracking camera stands still in the room. Files that do not mention it give their poses from a marker."""

ProbeCalibration = Mapping[tuple[str, str], Array]
"""Fixed transforms, by the names of the frames that they map from and to."""
Step = tuple[str | Array, bool]
"""A transform, or the name of the field in which each frame has its own, and whether to invert it."""


def read_calibration(path: PathLike) -> ProbeCalibration:
    """The coordinate definitions of a PLUS configuration file."""
    with reading(path, "PLUS configuration"):
        found = ElementTree.fromstring(small_file(path)).iterfind(".//CoordinateDefinitions/Transform")
        transforms = {(each.attrib["From"], each.attrib["To"]): _matrix(each.attrib["Matrix"]) for each in found}
    if not any("Image" in names for names in transforms):
        raise InputError(f"{path} holds no probe calibration: no transform from Image.")
    return transforms


class PlusFrames:
    """The per-frame fields of one file."""

    def __init__(self, fields: Mapping[str, str], name: str) -> None:
        self._fields = fields
        self._poses = {(match[2], match[3]): match[1] for match in map(_TRANSFORM.fullmatch, fields) if match}
        if plus_entry(fields, "type").startswith("RF"):
            raise InputError(f"{name} holds radio-frequency data, not B-mode images.")
        self._orientation = plus_entry(fields, "orientation") or "MF"

    @property
    def has_probe_poses(self) -> bool:
        """A stylus or a reference marker alone does not move the image."""
        return any(not name.startswith(("Stylus", "Needle", *_ROOMS)) for pair in self._poses for name in pair)

    def stamps_s(self, count: int) -> Array | None:
        """NaN for a frame whose stamp is missing or not a number."""
        texts = [self._field(index, "Timestamp") for index in range(count)]
        return np.array([_number(text) for text in texts]) if any(texts) else None

    def check_status(self, index: int) -> None:
        status = self._field(index, "ImageStatus") or self._field(index, "Status") or "OK"
        if status.upper() != "OK":
            raise InputError("The recording marks this frame's image as invalid.")

    def route(self, calibration: ProbeCalibration) -> list[Step] | None:
        """The shortest chain of transforms from the image to the room, if there is one."""
        links: dict[tuple[str, str], str | Array] = {**self._poses, **calibration}
        routes: dict[str, list[Step]] = {"Image": []}
        waiting = deque(routes)
        while waiting:
            here = waiting.popleft()
            for (source, goal), link in links.items():
                for start, end, inverted in ((source, goal, False), (goal, source, True)):
                    if start == here and end not in routes:
                        routes[end] = [*routes[here], (link, inverted)]
                        waiting.append(end)
        return next((routes[room] for room in _ROOMS if room in routes), None)

    def index_to_room(self, index: int, route: list[Step], size: tuple[int, ...]) -> Array:
        # PLUS's calibrations are for an image turned to its marked-far-ascending orientation.
        matrix = np.eye(4)
        for axis, (letter, flipped, extent) in enumerate(zip(self._orientation, "UND", size, strict=False)):
            if letter == flipped:
                matrix[axis, axis], matrix[axis, 3] = -1, extent - 1
        for link, inverted in route:
            step = self._pose(index, link) if isinstance(link, str) else link
            matrix = (np.linalg.inv(step) if inverted else step) @ matrix
        return matrix

    def _pose(self, index: int, name: str) -> Array:
        if (self._field(index, f"{name}Status") or "OK").upper() != "OK":
            raise InputError(f"The probe's pose is unknown: the recording marks this frame's {name} as invalid.")
        try:
            return _matrix(self._field(index, name))
        except ValueError as error:
            raise InputError(f"The probe's pose is unknown: this frame's {name} is missing or broken.") from error

    def _field(self, index: int, name: str) -> str:
        return self._fields.get(f"Seq_Frame{index:04d}_{name}", "")


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan


def _matrix(text: str) -> Array:
    values = np.array(text.split(), float)
    if values.size != 16 or not (abs(values) < 1e9).all() or not np.allclose(values[12:], (0, 0, 0, 1)):
        raise ValueError("a matrix must be 16 numbers that end in 0 0 0 1")
    if abs(np.linalg.det(matrix := values.reshape(4, 4))) < 1e-12:
        raise ValueError("a matrix is degenerate")
    return matrix
