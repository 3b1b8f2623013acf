"""Shams's way of finding where a registration fails: start it ever further from the answer."""

from collections.abc import Iterator
from itertools import count

import numpy as np
from scipy.optimize import brentq

from USRegQALib.arrays import Array
from USRegQALib.imaging import rigid
from USRegQALib.result import Result
from USRegQALib.settings import STEP_MM


def steps_away(like: Result, rng: np.random.Generator) -> Iterator[Array]:
    """Shams et al., II.B: motions in one random direction of the parameters, each `STEP_MM` larger by Eq. 3.

    The paper does not say how it weighs rotation against shift; here a degree counts as a millimetre.
    """
    axes, rotations, centre = like.axes_lps, rotation_axes(like), like.centre_lps
    shift, rotation = rng.normal(size=len(axes)) @ axes, rng.normal(size=len(rotations)) @ rotations

    def motion(scale: float) -> Array:
        return rigid.compose(scale * shift, scale * rotation, centre)

    def excess_mm(scale: float, wanted_mm: float) -> float:
        return float(rigid.distance_mm(motion(scale), np.eye(4), centre, axes)) - wanted_mm

    scale = 0.0
    for wanted_mm in count(STEP_MM, STEP_MM):
        # Eq. 3 is never less than the shift at the centre, which brackets the root.
        scale = brentq(excess_mm, scale, 1.01 * wanted_mm / np.linalg.norm(shift), (wanted_mm,))
        yield motion(scale)


def rotation_axes(like: Result) -> Array:
    """Rows: the axes about which a registration like this one may rotate."""
    if like.settings.motion == "translation":
        return np.empty((0, 3))
    return like.axes_lps if like.dimensions == 3 else np.cross(*like.axes_lps)[None]
