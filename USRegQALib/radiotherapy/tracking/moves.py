"""A couch move that was made, as the user states it."""

import math
import re
from collections.abc import Sequence
from numbers import Real

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.radiotherapy.couch import AXES, Correction, Couch
from USRegQALib.radiotherapy.room import DEGREES_OF_FREEDOM
from USRegQALib.settings import checked_number

Move = Correction | Sequence[float] | str
"""Numbers are in the order of `AXES`: lateral, longitudinal and vertical in mm, then any of yaw, pitch and roll."""

_LARGEST = {"mm": 100, "degrees": 30}
_SAME_MOVE_MM = 1.5
_FORM = "A couch move is lateral, longitudinal and vertical in mm, and then perhaps yaw, or yaw, pitch and roll"


def numbers_of(move: Move) -> tuple[float, ...]:
    if isinstance(move, Correction):
        return tuple(getattr(move, name) for name in list(AXES)[: move.degrees_of_freedom])
    try:
        if isinstance(move, str):
            text = move.replace("\N{MINUS SIGN}", "-").strip()
            # Among spaces, a comma between digits marks decimals.
            text = re.sub(r"(?<=\d),(?=\d)", ".", text) if re.search(r"[\s;]", text) else text
            move = [float(each) for each in re.split(r"[\s,;]+", text)]
        axes = list(zip(AXES.values(), move, strict=False))
        if len(move) not in DEGREES_OF_FREEDOM:
            raise ValueError
    except (TypeError, ValueError):
        raise InputError(f"{_FORM}, not {move!r}.") from None
    return tuple(checked_number(name, value, Real, -_LARGEST[unit], _LARGEST[unit]) for (name, unit, *_), value in axes)


def refuse_a_slip(move: Move, correction: Correction) -> None:
    """For frames that cannot show the couch, so that nothing else would notice a move that was mistyped."""
    typed, due = (np.array(numbers_of(each)[:3]) for each in (move, correction))
    slips = {"a reversed sign": np.copysign(typed, due), "centimetres for millimetres": np.copysign(10 * typed, due)}
    for slip, meant in slips.items():
        if typed.any() and math.dist(typed, due) > 2 * _SAME_MOVE_MM > 2 * math.dist(meant, due):
            raise InputError(
                f"The couch move looks like the set-up's correction ({' '.join(f'{mm:+.1f}' for mm in due)} mm) with "
                f"{slip}. Give it in mm and in IEC 61217. If the couch really moved so, scan and set up again."
            )


def stated_move(couch: Couch | None, move: Move) -> tuple[Array, str] | None:
    """What it did to the patient, in the planning image's LPS, and the move in words. None if it is no move."""
    if not any(numbers := numbers_of(move)):
        return None
    if couch is None:
        raise InputError("A couch move needs the patient's position, which is never assumed: state it at the start.")
    named = zip(AXES.values(), numbers, strict=False)
    words = ", ".join(f"{name.split()[0].lower()} {value:+.1f} {unit}" for (name, unit, *_), value in named)
    return couch.motion_lps(*numbers), words
