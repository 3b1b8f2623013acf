"""The units of length and time that headers and Slicer's sequences name."""

from collections.abc import Iterable

from USRegQALib.errors import InputError

_MM = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "um": 0.001, "micron": 0.001, "microns": 0.001}
_SECONDS = {"s": 1.0, "sec": 1.0, "ms": 1e-3, "msec": 1e-3, "min": 60.0}


def mm_per_unit(names: Iterable[str]) -> float:
    """From the units of an image's axes. Those of time, and blank ones, belong to other axes."""
    units = set(names) - {*_SECONDS, "?", ""} or {"mm"}
    if len(units) > 1 or not units <= _MM.keys():
        raise InputError(f"The units of length {' '.join(sorted(units))[:40]!r} are not known: save the image in mm.")
    return _MM[units.pop()]


def seconds_per_index(name: str, unit: str, numeric: bool) -> float | None:
    """For a Slicer sequence's index; None unless it is time. Before Slicer stored the unit, "time" was in seconds."""
    return _SECONDS.get(unit or ("s" if name.lower() == "time" else "")) if numeric else None
