"""What the headers of NRRD, MetaImage and NIfTI sequences have in common."""

from pathlib import Path

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError


def numbers(text: str) -> Array:
    return np.array(text.split(), float)


def not_a_sequence(path: Path) -> InputError:
    return InputError(f"{path.name} is a single image, not frames over time; a folder of such files can be tracked.")
