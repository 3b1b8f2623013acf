"""A course's fractions, their table and their trend. Importing this loads no engine."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.io.csv_out import csv_text
from USRegQALib.radiotherapy.study.rows import ERROR, CaseRow, Study
from USRegQALib.result import Verdict
from USRegQALib.settings import Settings

TABLE = "course.csv"
UNREAD = "Some DICOM files cannot be read, and today's scan may be among them."


@dataclass(frozen=True)
class ScanRow:
    row: CaseRow
    """As in a batch. Its `case` is the scan's folder."""
    sign_off: str = ""
    """The decision that holds, in words."""
    history: tuple[str, ...] = ()
    """Every decision, with those that have lapsed."""
    action: str | None = None
    counts: bool = False
    """Whether it enters the trend: accepted by the software or by a person, and not contradicted."""
    weight: float = 0.0
    contradiction: str | None = None


@dataclass(frozen=True)
class Fraction:
    number: int
    date: str | None
    scan: ScanRow
    verifications: tuple[ScanRow, ...] = ()
    """The later scans of that day."""

    @property
    def named_scans(self) -> list[tuple[str, ScanRow]]:
        """Each with a name such as "Fraction 3, verification (2027-03-24)"."""
        day = f" ({self.date})" if self.date else ""
        scans = enumerate((self.scan, *self.verifications))
        return [(f"Fraction {self.number}{', verification' * bool(later)}{day}", scan) for later, scan in scans]


@dataclass(frozen=True, eq=False)
class Trend:
    """Along one direction, for each fraction. NaN marks a fraction that has no such figure."""

    shift_mm: Array
    counted: Array
    bound_mm: Array

    @property
    def running_mean_mm(self) -> Array:
        """The patient's systematic error so far."""
        counts = np.cumsum(self.counted)
        return np.cumsum(np.where(self.counted, self.shift_mm, 0)) / np.where(counts, counts, np.nan)

    @property
    def random_mm(self) -> float | None:
        return float(self.shift_mm[self.counted].std(ddof=1)) if self.counted.sum() > 1 else None


def trends(fractions: Sequence[Fraction]) -> dict[str, Trend]:
    """By direction. A rejected result has no displacement to show."""
    scans = [each.scan for each in fractions]
    shown = [each.row.shift_mm if each.counts or each.row.verdict == Verdict.REVIEW else {} for each in scans]
    bounds = np.array([each.row.error_bound_mm for each in scans], float)
    found = {}
    for name in _study(scans).directions:
        shifts = np.array([each.get(name) for each in shown], float)
        found[name] = Trend(shifts, np.array([each.counts for each in scans]) & np.isfinite(shifts), bounds)
    return found


def days(fractions: Sequence[Fraction]) -> Array:
    """Since the first fraction; without dates, the fractions' numbers."""
    if not all(each.date for each in fractions):
        return np.array([each.number for each in fractions], float)
    ordinals = np.array([date.fromisoformat(str(each.date)).toordinal() for each in fractions], float)
    return ordinals - ordinals[:1]


def tally(fractions: Sequence[Fraction]) -> str:
    """Such as "12 fractions: 10 accept, 2 review"."""
    counts = Counter(each.scan.row.verdict for each in fractions)
    verdicts = ", ".join(f"{counts[each]} {each}" for each in (*Verdict, ERROR) if counts[each])
    return f"{len(fractions)} fraction{'s' * (len(fractions) != 1)}: {verdicts}" if fractions else "No fraction yet"


def to_csv(fractions: Sequence[Fraction]) -> str:
    """A fraction's last verification stands in the same row."""
    scans = [each.scan for each in fractions]
    study = _study(scans)
    shared = {name: cells for name, cells in study.columns().items() if name not in ("case", "patient")}
    last = {name: shared.pop(name) for name in ("folder", "reasons")}
    columns: dict[str, list[Any]] = {
        "fraction": [each.number for each in fractions],
        "date": [each.date for each in fractions],
        **shared,
        **{name: [getattr(each, name) for each in scans] for name in ("sign_off", "action", "contradiction")},
        "template_weight": [each.weight for each in scans],
    }
    if any(each.verifications for each in fractions):
        rows = [each.verifications[-1].row if each.verifications else None for each in fractions]
        columns["verification_verdict"] = [row and row.verdict for row in rows]
        for name in study.directions:
            columns[f"verification_{name.replace(' ', '_')}_mm"] = [row and row.shift_mm.get(name) for row in rows]
    columns |= last
    return csv_text(list(columns), zip(*columns.values(), strict=True))


def _study(scans: Sequence[ScanRow]) -> Study:
    return Study(Path(), Settings(), tuple(each.row for each in scans))
