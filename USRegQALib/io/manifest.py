"""The manifest of a study: a table with one image pair a row."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from USRegQALib.confirmations import checked_confirmations
from USRegQALib.errors import InputError
from USRegQALib.io.reading import PathLike
from USRegQALib.io.table import Row, read_table

REFERENCE_COLUMNS = ("reference_left_mm", "reference_posterior_mm", "reference_superior_mm")
_ISOCENTRE = ("isocentre_x_mm", "isocentre_y_mm", "isocentre_z_mm")
_MOVING_ISOCENTRE = tuple(f"moving_{column}" for column in _ISOCENTRE)
_ALWAYS = ("case", "fixed", "moving")
_OPTIONAL = ("patient", "target", "segment", "fan", "transform", "spacing_mm", "position", "reference_sd_mm")
_DICOM = ("plan", "moving_plan", "series", "moving_series", "confirm")
FILE_ROLES = ("fixed", "moving", "target", "fan", "plan", "moving_plan")
"""The files that one registration reads."""


@dataclass(frozen=True)
class Entry:
    """A usable row. Its paths are absolute; whether the files exist is found out on reading them."""

    case: str
    patient: str
    """Empty where the manifest does not say."""
    fixed: Path
    moving: Path
    target: Path | None
    transform: Path | None
    """A trusted registration of the pair, for training."""
    spacing_mm: float | None
    """In place of the files' own."""
    reference_lps_mm: tuple[float, ...] | None
    """The target's displacement from plan by another method, such as markers or CBCT."""
    position: str | None
    isocentre_lps: tuple[float, ...] | None
    moving_isocentre_lps: tuple[float, ...] | None
    segment: str | None = None
    """Which segment, or which label's number, is the target."""
    fan: Path | None = None
    """The probe's geometry, for images that are not scan-converted."""
    plan: Path | None = None
    moving_plan: Path | None = None
    series: str | None = None
    moving_series: str | None = None
    confirmed: tuple[str, ...] = ()
    """The user's word against the DICOM headers."""
    reference_sd_mm: float | None = None
    """The reference's own standard deviation along each axis."""
    when: datetime | None = None
    """Of today's scan. It is read only for a course."""

    @property
    def image_files(self) -> dict[str, Path]:
        """What a registration of the row reads, by role."""
        return {role: path for role in FILE_ROLES if (path := getattr(self, role))}

    def with_default_spacing(self, spacing_mm: float | None) -> "Entry":
        """For a row that gives neither a spacing nor a fan."""
        return self if self.spacing_mm is not None or self.fan else replace(self, spacing_mm=spacing_mm)


@dataclass(frozen=True)
class BadRow:
    case: str
    patient: str
    error: str


def read_manifest(path: PathLike, required: Sequence[str] = (), dated: bool = False) -> list[Entry | BadRow]:
    """Every row, in order. `required` names columns that each row must fill besides case, fixed and moving.

    `dated` rows are those of courses: they may have a date and a time, and need no name.
    """
    needed = (*_ALWAYS[dated:], *required)
    rows = read_table(
        path,
        needed,
        (*("case", "date", "time") * dated, *_OPTIONAL, *_DICOM, *REFERENCE_COLUMNS, *_ISOCENTRE, *_MOVING_ISOCENTRE),
    )
    folder = Path(path).absolute().parent
    entries: list[Entry | BadRow] = []
    seen: set[str] = set()
    for row in rows:
        try:
            entry = _entry(row, needed, folder)
            if dated:
                entry = replace(entry, case=entry.case or row.where, when=row.moment("date", "time"))
            # Each case gets a folder, and on Windows and macOS folders do not differ by letter case.
            if entry.case.casefold() in seen:
                raise InputError(f"{row.where} repeats the name of an earlier case.")
            seen.add(entry.case.casefold())
            entries.append(entry)
        except InputError as error:
            entries.append(BadRow(row.label("case"), row.label("patient"), str(error)))
    return entries


def _entry(row: Row, needed: Sequence[str], folder: Path) -> Entry:
    def file(column: str) -> Path:
        # A pasted name may hold a no-break space, which looks just like the file's own.
        typed = row.text(column).replace("\\", "/")
        plain = typed.replace("\N{NO-BREAK SPACE}", " ")
        return folder / (typed if typed == plain or os.path.lexists(folder / typed) else plain)

    row.check()
    if missing := [column for column in needed if not row.label(column)]:
        raise InputError(f"{row.where} has nothing under {' or '.join(missing)}.")
    if row.label("segment") and not row.text("target") and not file("fixed").is_dir():
        raise InputError(f"{row.where} names a segment, but no target to pick it from.")
    return Entry(
        case=row.label("case"),
        patient=row.label("patient"),
        fixed=file("fixed"),
        moving=file("moving"),
        target=file("target") if row.text("target") else None,
        transform=file("transform") if row.text("transform") else None,
        spacing_mm=row.millimetres("spacing_mm"),
        reference_lps_mm=row.vector_mm(REFERENCE_COLUMNS),
        position=row.label("position") or None,
        isocentre_lps=row.vector_mm(_ISOCENTRE),
        moving_isocentre_lps=row.vector_mm(_MOVING_ISOCENTRE),
        segment=row.label("segment") or None,
        fan=file("fan") if row.text("fan") else None,
        plan=file("plan") if row.text("plan") else None,
        moving_plan=file("moving_plan") if row.text("moving_plan") else None,
        series=row.label("series") or None,
        moving_series=row.label("moving_series") or None,
        confirmed=checked_confirmations(re.findall(r"[^\s,;]+", row.label("confirm"))),
        reference_sd_mm=row.millimetres("reference_sd_mm"),
    )
