"""The small JSON file that says how a swept probe's raw samples lie in space."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.geometry import Fan
from USRegQALib.imaging.image import Image
from USRegQALib.io.reading import PathLike, read_json

FORMAT_VERSION = 1
_COUNTS = ("samples", "lines", "planes")
_NUMBERS = tuple(each.name for each in fields(Fan) if each.name != "probe_to_lps")
_SWEEP = ("first_plane_deg", "plane_step_deg", "motor_offset_mm")
_REQUIRED = ("format_version", *_COUNTS, *(name for name in _NUMBERS if name not in _SWEEP))


@dataclass(frozen=True)
class FanLayout:
    fan: Fan
    size: tuple[int, ...]
    """Samples along a line, lines in a plane, and planes."""
    patient_axes: bool
    """Whether the file places the probe in the patient's frame."""

    def place(self, voxels: Array) -> Image:
        """The image that these `[plane, line, sample]` voxels make."""
        if voxels.shape[::-1] != self.size:
            found, described = (" x ".join(map(str, size)) for size in (voxels.shape[::-1], self.size))
            raise InputError(f"The image is {found} voxels, but its fan has {described} samples, lines and planes.")
        return Image(voxels, self.fan, patient_axes=self.patient_axes)


def read_fan(path: PathLike) -> FanLayout:
    stored = read_json(path)
    try:
        return fan_layout(stored)
    except (InputError, OverflowError) as error:
        raise InputError(f"{path} is not a usable fan description: {error}") from error


def describe_fan(image: Image) -> dict[str, Any]:
    """The JSON values from which `read_fan` gets this fan image's layout back."""
    fan = image.geometry
    if not isinstance(fan, Fan):
        raise InputError("The image lies on a grid, not on a fan.")
    return {
        "format_version": FORMAT_VERSION,
        **dict(zip(_COUNTS, image.size.tolist(), strict=True)),
        **{name: float(getattr(fan, name)) for name in _NUMBERS},
        **({"probe_to_lps": fan.probe_to_lps.tolist()} if image.patient_axes else {}),
    }


def fan_layout(stored: Any) -> FanLayout:
    """From a description's JSON values. An error's message is a clause, to follow the name of their source."""
    if not isinstance(stored, dict):
        raise InputError("it must be one JSON object.")
    if isinstance(version := stored.get("format_version"), int | float) and version > FORMAT_VERSION:
        raise InputError("it was written for a newer USRegQA.")
    # A misspelt or forgotten key would bend every distance, so neither falls back on a default.
    if unknown := sorted(set(stored) - {*_REQUIRED, *_SWEEP, "probe_to_lps"}):
        raise InputError(f"it has the unknown key {unknown[0][:40]!r}.")
    needed = _REQUIRED if stored.get("planes") == 1 else _REQUIRED + _SWEEP
    if missing := [name for name in needed if name not in stored]:
        raise InputError(f"it lacks {', '.join(missing)}.")
    for name in ("format_version", *_COUNTS):
        if type(stored[name]) not in (int, float) or stored[name] < 1 or stored[name] % 1:
            raise InputError(f"{name} must be a whole number above 0, without quotes.")
    numbers = {name: stored[name] for name in _NUMBERS if name in stored}
    for name, value in numbers.items():
        if type(value) not in (int, float):
            raise InputError(f"{name} must be a number, without quotes or a unit.")
    size = tuple(int(stored[name]) for name in _COUNTS)
    probe_to_lps = stored.get("probe_to_lps", np.eye(4))
    fan = Fan(**{name: float(value) for name, value in numbers.items()}, probe_to_lps=probe_to_lps)
    last = fan.first + fan.step * (np.array(size, float) - 1)
    if np.abs([fan.first[1:], last[1:]]).max() >= np.pi / 2:
        raise InputError("its line and sweep angles must stay between -90 and 90 degrees.")
    return FanLayout(fan, size, "probe_to_lps" in stored)
