"""A couch move that was made, as the user states it."""

import re
from collections.abc import Sequence
from numbers import Real

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.radiotherapy.couch import AXES, Correction, Couch
from USRegQALib.radiotherapy.room import DEGREES_OF_FREEDOM
from USRegQALib.settings import checked_number

Move = Correction | Sequence[float] | str
"""Numbers are in the order of `AXES`: lateral, longitudinal and vertical in mm, then any of yaw, pitch and roll."""

_LARGEST = {"mm": 100, "degrees": 30}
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


def stated_move(couch: Couch | None, move: Move) -> tuple[Array, str] | None:
    """What it did to the patient, in the planning image's LPS, and the move in words. None if it is no move."""
    if not any(numbers := numbers_of(move)):
        return None
    if couch is None:
        raise InputError("A couch move needs the patient's position, which is never assumed: state it at the start.")
    named = zip(AXES.values(), numbers, strict=False)
    words = ", ".join(f"{name.split()[0].lower()} {value:+.1f} {unit}" for (name, unit, *_), value in named)
    return couch.motion_lps(*numbers), words
