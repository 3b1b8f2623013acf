"""Tables for spreadsheets, in which users' text stays text."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence

# A spreadsheet set to another list separator starts a new cell after a semicolon, a tab or a line break as well.
_FORMULA_START = re.compile(r"""(^|[;\t\r\n])(?=[ "]*[=+\-@])""")


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Numbers get four decimals. None, NaN and infinity are empty cells. An apostrophe disarms any formula."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, header))
    writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, str):
        return _FORMULA_START.sub(r"\1'", value.replace("\r", "\n"))
    if isinstance(value, float):
        return round(float(value), 4) + 0.0 if math.isfinite(value) else None
    return value
