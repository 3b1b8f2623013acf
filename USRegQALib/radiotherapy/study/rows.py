"""What a batch found, one row a case, and its table. Importing this loads no engine."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from USRegQALib import words
from USRegQALib.io.csv_out import csv_text
from USRegQALib.io.manifest import REFERENCE_COLUMNS
from USRegQALib.radiotherapy.couch import AXES
from USRegQALib.settings import Settings

ERROR = "error"
"""In place of a verdict, for a case that gave no result."""
TABLE, STUDY, REPORT = FILES = ("results.csv", "study.json", "report.html")
RESULT = "result.json"
PATIENT_DIRECTIONS = tuple(positive for _, positive in words.directions(np.eye(3), True))

_PLAIN_NAME = re.compile(r"\w([\w .+-]{0,58}[\w+-])?")
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\w|lpt\w) *(\..*)?", re.IGNORECASE)


@dataclass(frozen=True)
class CaseRow:
    case: str
    patient: str
    verdict: str
    """A `Verdict`'s value, or `ERROR`."""
    reasons: tuple[str, ...]
    """The verdict's reasons and the result's notes, or the one line of the error."""
    files: Mapping[str, str] = field(default_factory=dict)
    """The paths of "fixed", "moving" and, where given, "target", "fan", "plan" and "moving_plan"."""
    spacing_mm: float | None = None
    shift_mm: Mapping[str, float] = field(default_factory=dict)
    """The target's displacement in each measured direction, such as "left" or "down in the image"."""
    reference_mm: Mapping[str, float] = field(default_factory=dict)
    """The same by the reference method."""
    rotation_deg: float | None = None
    """Its size, where it is determined."""
    error_bound_mm: float | None = None
    rotation_bound_deg: float | None = None
    dispersion_mm: float | None = None
    calibration: str | None = None
    couch: Mapping[str, float] = field(default_factory=dict)
    reused: bool = False
    """Whether an earlier run's result still held."""
    segment: str | None = None
    signed_couch: Mapping[str, float] = field(default_factory=dict)
    """The correction for which a person has signed."""
    series: str | None = None
    moving_series: str | None = None
    signed: bool = False
    """Whether a person's approval holds, and nothing is wrong with the inputs."""
    folder: str | None = None
    """Where its result lies, if not in the folder of its own name."""

    @property
    def result_folder(self) -> str | None:
        return None if self.verdict == ERROR else self.folder or folder_name(self.case)

    @property
    def differences_mm(self) -> dict[str, float]:
        """Ours less the reference, in each direction that both measure."""
        return {name: mm - self.reference_mm[name] for name, mm in self.shift_mm.items() if name in self.reference_mm}

    @property
    def reference_error_mm(self) -> float | None:
        differences = list(self.differences_mm.values())
        return float(np.linalg.norm(differences)) if differences else None


@dataclass(frozen=True)
class Study:
    folder: Path
    settings: Settings
    rows: tuple[CaseRow, ...]
    """In the manifest's order."""

    def result_path(self, row: CaseRow) -> Path | None:
        """Where a row's result.json is; a row with an error has none."""
        return self.folder / row.result_folder / RESULT if row.result_folder else None

    @property
    def directions(self) -> list[str]:
        """Every direction that some case measured, the patient's first."""
        measured = dict.fromkeys(name for row in self.rows for name in row.shift_mm)
        return [name for name in dict.fromkeys([*PATIENT_DIRECTIONS, *measured]) if name in measured]

    def to_csv(self) -> str:
        columns = self.columns()
        return csv_text(list(columns), zip(*columns.values(), strict=True))

    def columns(self) -> dict[str, list[Any]]:
        rows = self.rows
        columns: dict[str, list[Any]] = {
            name: [getattr(row, name) for row in rows] for name in ("case", "verdict", "patient")
        }
        for name in self.directions:
            columns[f"{name.replace(' ', '_')}_mm"] = [row.shift_mm.get(name) for row in rows]
        for name in ("rotation_deg", "error_bound_mm", "rotation_bound_deg", "dispersion_mm"):
            columns[name] = [getattr(row, name) for row in rows]
        for name in ("couch", "signed_couch"):
            if any(getattr(row, name) for row in rows):
                columns |= {f"{name}_{axis}": [getattr(row, name).get(axis) for row in rows] for axis in AXES}
        if any(row.reference_mm for row in rows):
            for column, name in zip(REFERENCE_COLUMNS, PATIENT_DIRECTIONS, strict=True):
                columns[column] = [row.reference_mm.get(name) for row in rows]
            columns["reference_error_mm"] = [row.reference_error_mm for row in rows]
        if any(row.signed for row in rows):
            columns["signed"] = ["yes" if row.signed else "no" for row in rows]
        columns["folder"] = [row.result_folder for row in rows]
        columns["reasons"] = [" ".join(row.reasons) for row in rows]
        return columns


def folder_name(case: str) -> str:
    """The case's own name, if every system allows that for a folder; otherwise its letters and a hash of it."""
    if _PLAIN_NAME.fullmatch(case) and not _WINDOWS_DEVICE.fullmatch(case) and case.lower() not in FILES:
        return case
    # No plain name holds a tilde, so the two kinds never meet.
    letters = re.sub(r"\W+", "_", case)[:40]
    return f"{letters}~{hashlib.sha256(case.encode()).hexdigest()[:12]}"
