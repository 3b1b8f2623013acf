"""Where a NRRD or MetaImage header puts its voxels, where ITK would get that wrong or pass it over."""

import re
from collections.abc import Mapping

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError

_MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "um": 0.001, "micron": 0.001, "microns": 0.001}
_TO_LPS = {
    **dict.fromkeys(("left-posterior-superior", "lps", "lpst"), (1, 1, 1)),
    **dict.fromkeys(("right-anterior-superior", "ras", "rast"), (-1, -1, 1)),
    **dict.fromkeys(("left-anterior-superior", "las", "last"), (1, -1, 1)),
}


def mm_per_unit(fields: Mapping[str, str]) -> float:
    """The header's unit of length. Units of time, and blank ones, belong to other axes."""
    text = fields.get("space units") or fields.get("units") or fields.get("DistanceUnits", "")
    units = set(text.replace('"', " ").split()) - {"s", "sec", "ms", "msec", "min", "?"} or {"mm"}
    if len(units) > 1 or not units <= _MM_PER_UNIT.keys():
        raise InputError(f"The units of length {text[:40]!r} are not known: save the image in mm.")
    return _MM_PER_UNIT[units.pop()]


def nrrd_to_lps(fields: Mapping[str, str]) -> tuple[int, int, int] | None:
    """The signs that take a NRRD's space into LPS, or None if it is not the patient's."""
    return _TO_LPS.get(fields.get("space", "").lower().removesuffix("-time"))


def nrrd_index_to_lps(fields: Mapping[str, str]) -> Array:
    """From `space directions`, in the header's unit. ITK turns left-anterior-superior by 180 degrees."""
    steps, origin = (_vectors(text) for text in (fields["space directions"], fields.get("space origin", "(0,0,0)")))
    return np.diag([*(nrrd_to_lps(fields) or (1, 1, 1)), 1]) @ grid_matrix(steps[:3], origin[0])


def _vectors(text: str) -> Array:
    return np.array([vector.split(",")[:3] for vector in re.findall(r"\(([^()]*)\)", text)], float)


def grid_matrix(steps_mm: Array, origin_mm: Array) -> Array:
    """The 4x4 matrix of two or three axes, given as rows in a space of two or three dimensions."""
    matrix = np.eye(4)
    matrix[: steps_mm.shape[1], : len(steps_mm)] = steps_mm.T
    matrix[: len(origin_mm), 3] = origin_mm
    if len(steps_mm) == 2:
        normal = np.cross(matrix[:3, 0], matrix[:3, 1])
        matrix[:3, 2] = normal / np.sqrt(np.linalg.norm(normal) or 1.0)
    return matrix
