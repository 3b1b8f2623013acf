"""What a constancy check asks for. Light enough for the panel and `--help` to import."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

from USRegQALib.errors import InputError
from USRegQALib.radiotherapy.room import LPS_TO_ROOM, POSITIONS
from USRegQALib.settings import checked_number

_RANGES = {"tolerance_mm": (Real, 0.1, 10), "tolerance_percent": (Real, 0.1, 10), "tolerance_deg": (Real, 0.1, 45)}
_MOST_COUCH_MM = 50


@dataclass(frozen=True)
class ConstancyProtocol:
    tolerance_mm: float = 2.0
    """On the length of the offset, less any couch offset."""
    tolerance_percent: float = 2.0
    """On the scale along each axis."""
    tolerance_deg: float = 3.0
    """On the rotation. The default moves a point 40 mm from the centre by 2 mm."""
    couch_offset_mm: Sequence[float] | None = None
    """How far the couch was moved from the baseline's place: lateral, longitudinal and vertical, by IEC 61217."""
    position: str | None = None
    """The patient position under which the phantom was scanned. A couch offset needs it."""

    def __post_init__(self) -> None:
        for name, limits in _RANGES.items():
            object.__setattr__(self, name, checked_number(name, getattr(self, name), *limits))
        if self.position is not None:
            if (position := str(self.position).strip().upper()) not in POSITIONS:
                raise InputError(f"The position must be one of {', '.join(POSITIONS)}, not {self.position!r}.")
            object.__setattr__(self, "position", position)
        if (given := self.couch_offset_mm) is None:
            return
        if not hasattr(given, "__len__") or len(given) != 3:
            raise InputError(f"A couch offset is three numbers: lateral, longitudinal and vertical, not {given!r}.")
        offset = tuple(checked_number("A couch offset", mm, Real, -_MOST_COUCH_MM, _MOST_COUCH_MM) for mm in given)
        object.__setattr__(self, "couch_offset_mm", offset)
        if self.position is None:
            raise InputError("A couch offset needs the position that the scans state, which is never assumed: add it.")

    @property
    def expected_lps_mm(self) -> tuple[float, ...]:
        """Where the couch has taken the phantom."""
        if self.couch_offset_mm is None or self.position is None:
            return (0.0, 0.0, 0.0)
        rows = list(zip(self.couch_offset_mm, LPS_TO_ROOM[self.position], strict=True))
        return tuple(sum(mm * row[axis] for mm, row in rows) for axis in range(3))
