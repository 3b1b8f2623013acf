"""A scanner's constancy checks over time, and whether they allow its results to be accepted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from USRegQALib.io.csv_out import csv_text

REMEDY = "No result is accepted without a phantom check that has passed."


@dataclass(frozen=True)
class PastCheck:
    date: str
    """Of the scan, in ISO 8601."""
    passed: bool
    scan: str
    baseline: str
    """Short hashes of the two fingerprints."""
    offset_mm: Mapping[str, float | None]
    """Less any couch offset, by positive direction."""
    rotation_deg: Mapping[str, float | None]
    scale_percent: Mapping[str, float | None]
    """By axis."""

    def __post_init__(self) -> None:
        if not isinstance(self.passed, bool) or date.fromisoformat(self.date).isoformat() != self.date:
            raise ValueError("a check of its history is damaged")


def in_order(history: Sequence[PastCheck]) -> list[PastCheck]:
    """Each scan's last check, oldest scan first. Checking an old scan again does not make it the latest."""
    return sorted({each.scan: each for each in history}.values(), key=lambda each: each.date)


def objection(history: Sequence[PastCheck], days: int, today: date, scanned: date | None = None) -> str | None:
    """Why the scanner's results may not be accepted today, or that of a scan of that date."""
    checks = in_order(history)
    if not checks[-1].passed:
        return f"the scanner failed its constancy check of {checks[-1].date}"
    if (today - date.fromisoformat(checks[-1].date)).days > days:
        return f"the scanner's constancy check is overdue: the last was on {checks[-1].date}"
    then = [each for each in checks if scanned and each.date <= scanned.isoformat()]
    if then and not then[-1].passed:
        return f"this scan was taken after the scanner had failed its constancy check of {then[-1].date}"
    return None


def to_csv(history: Sequence[PastCheck]) -> str:
    """A row for each check, in the order in which they were run."""
    columns: dict[str, list[object]] = {
        name: [getattr(each, name) for each in history] for name in ("date", "passed", "scan", "baseline")
    }
    for field in ("offset_mm", "rotation_deg", "scale_percent"):
        kind, unit = field.split("_")
        for axis in dict.fromkeys(axis for each in history for axis in getattr(each, field)):
            name = "_".join([kind, *axis.replace("-", " ").split(), unit])
            columns[name] = [getattr(each, field).get(axis) for each in history]
    return csv_text(list(columns), zip(*columns.values(), strict=True))
