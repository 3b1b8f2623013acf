"""The motions that commissioning imposes. Each is about the target's centre and along the axes that were measured."""

import numpy as np

from USRegQALib import words
from USRegQALib.arrays import Array
from USRegQALib.imaging import rigid
from USRegQALib.quality.stepping import rotation_axes
from USRegQALib.radiotherapy.commissioning.protocol import KNOWN_ROTATION_DEG, KNOWN_SHIFT_MM
from USRegQALib.result import Result

# Uneven, so that a swap of axes or of signs shows and no shift is a whole number of voxels.
_MIXED_SHIFT_MM, _MIXED_ROTATION_DEG = np.array([6.3, -4.1, 7.7]), np.array([-3.0, 2.0, 4.0])


def known_motions(like: Result) -> dict[str, Array]:
    """A shift along each axis, a rotation about each, and all at once, by name."""
    axes, turns, centre = like.axes_lps, rotation_axes(like), like.centre_lps
    directions = words.directions(axes, like.patient_axes)
    motions = {
        words.phrase(KNOWN_SHIFT_MM, ends): rigid.compose(KNOWN_SHIFT_MM * axis)
        for axis, ends in zip(axes, directions, strict=True)
    }
    about = (
        [f"about the axis pointing {positive}" for _, positive in directions] if like.dimensions == 3 else ["in plane"]
    )
    for axis, name in zip(turns, about, strict=False):
        motions[f"{KNOWN_ROTATION_DEG:g} degrees {name}"] = rigid.compose((0, 0, 0), KNOWN_ROTATION_DEG * axis, centre)
    shift, turn = _MIXED_SHIFT_MM[: len(axes)] @ axes, _MIXED_ROTATION_DEG[: len(turns)] @ turns
    degrees = f" and {np.linalg.norm(turn):.1f} degrees" if len(turns) else ""
    return motions | {f"{np.linalg.norm(shift):.1f} mm{degrees}, mixed": rigid.compose(shift, turn, centre)}
