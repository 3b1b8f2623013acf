"""What the PLUS toolkit adds to a sequence: each frame's time, status and poses, and the probe's calibration."""

import re
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from xml.etree import ElementTree

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging import rigid
from USRegQALib.io.formats.header import plus_entry
from USRegQALib.io.reading import PathLike, reading, small_file
from USRegQALib.io.sequence.plus_view import View, has_scale, scale_of

_TRANSFORM = re.compile(r"Seq_Frame\d+_((\w+?)To([A-Z]\w*)Transform)")
_ROOMS = ("Tracker", "Reference")
"""The tracking camera stands still in the room. Files that do not mention it give their poses from a marker."""
_ON_PROBE = ("Transducer", "Probe")
_SPACINGS = (("PixelSpacingMm",), ("ElementSpacing",), ("SpacingX", "SpacingY"))
_ORIGINS = ("TransducerOriginPix", "TransducerOriginPixels", "Origin")
_DEPTHS = ("DepthMm", "Depth", "Depths")
"""As PLUS's devices name them among a frame's fields."""

ProbeCalibration = Mapping[tuple[str, str], Array]
"""Fixed transforms, by the names of the frames that they map from and to."""
Step = tuple[str | Array, bool]
"""A transform, or the name of the field in which each frame has its own, and whether to invert it."""


def read_calibration(path: PathLike) -> ProbeCalibration:
    """The coordinate definitions of a PLUS configuration file."""
    with reading(path, "PLUS configuration"):
        found = ElementTree.fromstring(small_file(path)).iterfind(".//CoordinateDefinitions/Transform")
        transforms = {(each.attrib["From"], each.attrib["To"]): _matrix(each.attrib["Matrix"]) for each in found}
    if not transforms:
        raise InputError(f"{path} holds no probe calibration: it has no transform among its coordinate definitions.")
    return transforms


class PlusFrames:
    """The per-frame fields of one file."""

    def __init__(self, fields: Mapping[str, str], name: str, size: tuple[int, ...]) -> None:
        self._fields = fields
        self._poses = {(match[2], match[3]): match[1] for match in map(_TRANSFORM.fullmatch, fields) if match}
        if plus_entry(fields, "type").startswith("RF"):
            raise InputError(f"{name} holds radio-frequency data, not B-mode images.")
        self._orientation = plus_entry(fields, "orientation") or "MF"
        self._size = size
        to_probe = (("Image", name)[::way] for name in _ON_PROBE for way in (1, -1))
        self._on_probe: list[Step] = [
            (self._poses[pair], pair[0] != "Image") for pair in to_probe if pair in self._poses
        ][:1]
        self._to_room = [self._poses["Image", room] for room in _ROOMS if ("Image", room) in self._poses]

    @property
    def has_probe_poses(self) -> bool:
        """A stylus or a reference marker alone does not move the image, nor does its place on the probe."""
        moving = [pair for pair in self._poses if "Image" not in pair or set(pair) & set(_ROOMS)]
        return any(not name.startswith(("Stylus", "Needle", *_ROOMS)) for pair in moving for name in pair)

    def stamps_s(self, count: int) -> Array | None:
        """NaN for a frame whose stamp is missing or not a number."""
        texts = [self._field(index, "Timestamp") for index in range(count)]
        return np.array([_number(text) for text in texts]) if any(texts) else None

    def check_status(self, index: int) -> None:
        status = self._field(index, "ImageStatus") or self._field(index, "Status") or "OK"
        if status.upper() != "OK":
            raise InputError("The recording marks this frame's image as invalid.")

    def route(self, calibration: ProbeCalibration) -> list[Step] | None:
        """The chain of transforms from the image to the room, if there is one.

        A frame's own transform from the image follows the scanner's depth, so it goes before a calibrated one.
        """
        rest = {pair: matrix for pair, matrix in calibration.items() if "Image" not in pair}
        return self._shortest({**self._poses, **rest}) or self._shortest({**self._poses, **calibration})

    def _shortest(self, links: Mapping[tuple[str, str], str | Array]) -> list[Step] | None:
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

    def is_valid(self, index: int, route: Sequence[Step] = ()) -> bool:
        with suppress(InputError):
            self.check_status(index)
            self.image_to_room(index, route)
            return True
        return False

    def first_valid(self, count: int, route: Sequence[Step] = ()) -> int:
        """Or 0, if no frame is."""
        with_view = (index for index in range(count) if self.is_valid(index, [*route, *self._on_probe]))
        return next(with_view, 0)

    def flip(self) -> Array:
        """PLUS's calibrations are for an image turned to its marked-far-ascending orientation."""
        matrix = np.eye(4)
        for axis, (letter, flipped, extent) in enumerate(zip(self._orientation, "UND", self._size, strict=False)):
            if letter == flipped:
                matrix[axis, axis], matrix[axis, 3] = -1, extent - 1
        return matrix

    def image_to_room(self, index: int, route: Sequence[Step]) -> Array:
        matrix = np.eye(4)
        for link, inverted in route:
            step = self._pose(index, link) if isinstance(link, str) else link
            matrix = (np.linalg.inv(step) if inverted else step) @ matrix
        return matrix

    def view(self, index: int) -> View:
        if self._on_probe and has_scale(to_probe := self.image_to_room(index, self._on_probe)):
            return View(tuple(scale_of(to_probe)), tuple((to_probe @ self.flip()).flat))
        stated = (self._numbers(index, *names) for names in _SPACINGS)
        spacing = next((each[:2] for each in stated if len(each) > 1 and min(each[:2]) > 0 and each[:2] != (1, 1)), ())
        origin, depths = self._numbers(index, *_ORIGINS)[:2], self._numbers(index, *_DEPTHS)
        if spacing and len(origin) == 2:
            to_probe = np.diag([*spacing, spacing[0], 1]) @ rigid.compose((-origin[0], -origin[1], 0)) @ self.flip()
            return View((*spacing, spacing[0]), tuple(to_probe.flat))
        # A pose in the room holds the pixels' size even while the tracker has lost the probe.
        for name in self._to_room[: not spacing]:
            with suppress(ValueError):
                if has_scale(pose := _matrix(self._field(index, name))):
                    spacing = tuple(scale_of(pose)[:2].round(5))
        return View((*spacing, *spacing[:1]), (), (*origin, *depths))

    def _numbers(self, index: int, *names: str) -> tuple[float, ...]:
        numbers = (_number(word) for name in names for word in self._field(index, name).split())
        return tuple(number for number in numbers if abs(number) < 1e9)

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
