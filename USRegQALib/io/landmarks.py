"""Pairs of corresponding points, picked in the planning image and in today's."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.io.reading import PathLike, read_json, reading
from USRegQALib.io.table import read_table

COLUMNS = ("fixed_x", "fixed_y", "fixed_z", "moving_x", "moving_y", "moving_z")
_NAMES = ("name", "label", "landmark")
_SUMMARIES = ("total", "sum", "mean", "average")


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Two (points, 3) arrays in LPS millimetres, in the same order."""

    fixed_lps: Array
    moving_lps: Array

    def __post_init__(self) -> None:
        fixed, moving = np.array(self.fixed_lps, float), np.array(self.moving_lps, float)
        if fixed.shape != moving.shape or fixed.shape[1:] != (3,) or not fixed.size:
            raise InputError(
                f"Landmarks are two equally long lists of 3D points, not {fixed.shape} and {moving.shape}."
            )
        if not np.isfinite([fixed, moving]).all():
            raise InputError("A landmark has a coordinate that is not a finite number.")
        object.__setattr__(self, "fixed_lps", fixed)
        object.__setattr__(self, "moving_lps", moving)


def read_landmarks(path: PathLike, moving_path: PathLike | None = None) -> Landmarks:
    """A table with one pair a row, under `COLUMNS`; or two of Slicer's point lists, the planning image's first."""
    if moving_path is not None:
        return Landmarks(_point_list(path), _point_list(moving_path))
    if Path(path).suffix.lower() == ".json":
        raise InputError(f"{path} is one point list: give the planning image's and then today's, or a table of pairs.")
    pairs = []
    for row in read_table(path, COLUMNS, _NAMES):
        row.check()
        if any(row.label(column).casefold() in _SUMMARIES for column in _NAMES):
            raise InputError(f"{row.where} is a total or a mean, not a landmark: remove it.")
        pair = row.vector_mm(COLUMNS)
        if pair is None:
            raise InputError(f"{row.where} has no coordinates.")
        pairs.append(pair)
    return Landmarks(*np.hsplit(np.array(pairs), 2))


def _point_list(path: PathLike) -> Array:
    document = read_json(path)
    with reading(path, "Slicer point list"):
        (markup,) = document["markups"]
        points = markup["controlPoints"]
        if markup["type"] != "Fiducial" or markup.get("coordinateUnits", "mm") != "mm":
            raise InputError(f"{path} is not a point list in mm.")
        if any(point.get("positionStatus", "defined") != "defined" for point in points):
            raise InputError(f"{path} has a point that was never placed: place it, or remove it from both lists.")
        signs = {"LPS": (1, 1, 1), "RAS": (-1, -1, 1)}[markup.get("coordinateSystem", "LPS")]
        return np.array([point["position"] for point in points], float).reshape(len(points), 3) * signs
