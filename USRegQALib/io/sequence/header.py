"""What the headers of NRRD, MetaImage and NIfTI sequences have in common."""

from pathlib import Path

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError


def numbers(text: str) -> Array:
    return np.array(text.split(), float)


def grid_matrix(steps_mm: Array, origin_mm: Array) -> Array:
    """The 4x4 matrix of two or three axes, given as rows in a space of two or three dimensions."""
    matrix = np.eye(4)
    matrix[: steps_mm.shape[1], : len(steps_mm)] = steps_mm.T
    matrix[: len(origin_mm), 3] = origin_mm
    if len(steps_mm) == 2:
        normal = np.cross(matrix[:3, 0], matrix[:3, 1])
        matrix[:3, 2] = normal / np.sqrt(np.linalg.norm(normal) or 1.0)
    return matrix


def not_a_sequence(path: Path) -> InputError:
    return InputError(f"{path.name} is a single image, not frames over time; a folder of such files can be tracked.")
