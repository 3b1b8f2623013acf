"""When the beam was on, from a table."""

from USRegQALib.errors import InputError
from USRegQALib.io.reading import PathLike
from USRegQALib.io.table import read_table

_COLUMNS = ("start_s", "end_s")


def read_beam_on(path: PathLike) -> list[tuple[float, float]]:
    """A row for each interval, with its `start_s` and `end_s` from the session's first frame."""
    intervals = []
    for row in read_table(path, _COLUMNS):
        row.check()
        start, end = (row.number(column, "seconds") for column in _COLUMNS)
        if start is None or end is None or not 0 <= start < end:
            raise InputError(f"{row.where} needs a start_s of 0 or more, and a later end_s.")
        intervals.append((start, end))
    return intervals
