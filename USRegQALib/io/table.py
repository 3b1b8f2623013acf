"""Users' tables, as spreadsheets save them and people type them."""

import csv
import io
import math
import re
import unicodedata
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from itertools import islice
from pathlib import Path

from USRegQALib.errors import InputError
from USRegQALib.io.reading import InputWarning, PathLike, cannot_read

MAX_ROWS = 100_000
MAX_BYTES = 32 * 1024**2
_SEPARATORS = ",;\t"
_LINES_ABOVE_HEADER = 50
_HEADER_LENGTH = 20_000
_NO_VALUE = ("", "n/a", "na", "#n/a", "nan", "-")
_NUMBER = re.compile(r"(?P<digits>[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?) ?(mm)?")
_MOMENT = ("year", "month", "day", "hour", "minute", "second")
_CLOCK = r"([ T](?P<hour>\d\d?):(?P<minute>\d\d)(:(?P<second>\d\d)(\.\d+)?)?( ?(?P<half>[AaPp])[Mm])?)?"
_YEAR_FIRST = re.compile(
    rf"(?P<year>\d{{4}})(?=\d{{4}}\b|\d{{4}}T|\D\d\d?[-/.])[-/.]?(?P<month>\d\d?)[-/.]?(?P<day>\d\d?){_CLOCK}"
)
_DAY_FIRST = re.compile(rf"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{{4}}){_CLOCK}")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Row:
    """One row of a table. Columns are asked for by name; one that the table lacks reads as empty."""

    where: str
    """The file and the line, to start a message with."""
    cells: Mapping[str, str]
    separator: str
    overflows: bool

    def check(self) -> None:
        """Refuse a row whose cells have slipped out of their columns."""
        if self.overflows:
            raise InputError(
                f"{self.where} has more cells than the header: put quotes around a value that holds {self.separator!r}."
            )

    def text(self, column: str) -> str:
        return self.cells.get(_key(column), "")

    def label(self, column: str) -> str:
        """The text as a name: on one line, and spelt the same whichever system saved it."""
        return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", unicodedata.normalize("NFC", self.text(column))).split())

    def millimetres(self, column: str) -> float | None:
        return self.number(column, "millimetres")

    def number(self, column: str, unit: str) -> float | None:
        """The cell's number, or None where it has none. A decimal comma is read unless it could mark thousands."""
        text = unicodedata.normalize("NFKC", self.text(column)).replace("\N{MINUS SIGN}", "-").lower()
        if text in _NO_VALUE:
            return None
        said = f"{self.where}: {column} is {self.text(column)[:40]!r}"
        match = _NUMBER.fullmatch(text)
        if not match or not math.isfinite(value := float(match["digits"].replace(",", "."))):
            raise InputError(f"{said}, not a number of {unit} such as -2.5.")
        if self.separator != ";" and _MAYBE_THOUSANDS.fullmatch(match["digits"]):
            raise InputError(f"{said}, whose comma may mark decimals or thousands: write it with a decimal point.")
        return value

    def moment(self, date_column: str, time_column: str) -> datetime | None:
        """A date with any time of day, from one cell or two. 03/04/2027 is refused: it may be March or April."""
        if not self.text(date_column):
            return None
        text = unicodedata.normalize("NFKC", f"{self.label(date_column)} {self.label(time_column)}").strip()
        date, _, clock = re.sub(r"^(\d\d?) ([A-Za-z]+) (?=\d{4})", r"\1-\2-", text).partition(" ")
        readings = set()
        for form in ("%d/%m/%Y", "%m/%d/%Y", "%d-%b-%y", "%d-%b-%Y", "%d-%B-%Y"):
            with suppress(ValueError):
                readings.add(datetime.strptime(date, form).date())
        if len(readings) > 1:
            either = " or ".join(map(str, sorted(readings)))
            raise InputError(f"{self.where}: {date!r} is not a date that reads only one way: write {either}.")
        if readings:
            text = f"{readings.pop()} {clock}".strip()
        if found := _DAY_FIRST.fullmatch(text) or _YEAR_FIRST.fullmatch(text):
            with suppress(ValueError):
                year, month, day, hour, minute, second = (int(found[name] or 0) for name in _MOMENT)
                hour = hour % 12 + 12 * (found["half"].lower() == "p") if found["half"] else hour
                return datetime(year, month, day, hour, minute, second)
        raise InputError(f"{self.where}: {text[:40]!r} is not a date such as 2027-03-24, or 2027-03-24 08:15.")

    def vector_mm(self, columns: Sequence[str]) -> tuple[float, ...] | None:
        """The numbers of several columns that only make sense together: all of them, or None for none."""
        values = [self.millimetres(column) for column in columns]
        given = tuple(value for value in values if value is not None)
        if given and len(given) < len(columns):
            raise InputError(f"{self.where} has no {columns[values.index(None)]}: give all of {', '.join(columns)}.")
        return given or None


def read_table(path: PathLike, required: Sequence[str], optional: Sequence[str] = ()) -> list[Row]:
    """The rows below the first line that names every required column. Empty rows and other columns are passed over.

    Commas, semicolons or tabs separate the cells. Column names match whatever their case and punctuation.
    Where some columns are optional, a warning names those passed over: one of them may be misspelt.
    """
    path = Path(path)
    text = _read_text(path)
    separator, skipped = _find_header(text, required, path.name)
    lines = io.StringIO(text, newline=None)
    reader = csv.reader(islice(lines, skipped, None), delimiter=separator, skipinitialspace=True, strict=True)
    rows: list[Row] = []
    line = skipped + 1
    try:
        names = next(reader)
        header = [_key(name) for name in names]
        columns = _columns(header, [*required, *optional], path.name)
        line += 1
        for cells in reader:
            cells = [cell.replace("\0", "").strip() for cell in cells]
            if any(cells):
                if len(rows) == MAX_ROWS:
                    raise InputError(f"{path.name} has over {MAX_ROWS:,} rows, which is the limit: split it.")
                known = {key: cells[index] for key, index in columns.items() if index < len(cells)}
                rows.append(Row(f"{path.name}, line {line}", known, separator, any(cells[len(header) :])))
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path.name}, line {line} cannot be read; check its quotation marks ({error}).") from error
    if not rows:
        raise InputError(f"{path.name} has no rows below its header.")
    unused = [repr(name.strip()[:40]) for name, key in zip(names, header, strict=True) if key and key not in columns]
    if optional and unused:
        warnings.warn(f"{path.name} has columns that are not used: {', '.join(unused)}.", InputWarning, stacklevel=3)
    return rows


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"{path.name} is over {MAX_BYTES // 1024**2} MB, which is the limit for a table.")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise cannot_read(error, path) from error
    except UnicodeDecodeError as error:
        remedy = 'give a table, saved from the spreadsheet as "CSV UTF-8"'
        raise InputError(f"{path.name} is not UTF-8 text: {remedy}.") from error


@lru_cache(maxsize=64)
def _key(name: str) -> str:
    """One spelling for "Fixed X (mm)", "fixed_x_mm" and "fixed-x"."""
    return "_".join(re.findall(r"[^\W_]+", name.casefold().replace("center", "centre"))).removesuffix("_mm")


def _header_candidates(text: str) -> Iterator[tuple[str, int, set[str]]]:
    for skipped, line in enumerate(islice(io.StringIO(text, newline=None), _LINES_ABOVE_HEADER + 1)):
        for separator in _SEPARATORS:
            yield separator, skipped, {_key(cell) for cell in line[:_HEADER_LENGTH].split(separator)}


def _find_header(text: str, required: Sequence[str], name: str) -> tuple[str, int]:
    """The separator, and how many lines stand above the header."""
    if not text.strip():
        raise InputError(f"{name} is empty.")
    wanted = {_key(column) for column in required}
    separator, skipped, found = max(_header_candidates(text), key=lambda candidate: len(candidate[2] & wanted))
    if missing := [column for column in required if _key(column) not in found]:
        raise InputError(f"{name} has no column named {' or '.join(missing)}; its header needs {', '.join(required)}.")
    return separator, skipped


def _columns(header: list[str], known: Sequence[str], name: str) -> dict[str, int]:
    for column in known:
        if header.count(_key(column)) > 1:
            raise InputError(f"{name} has more than one column named {column}.")
    return {key: header.index(key) for key in map(_key, known) if key in header}
