"""The record of a batch, study.json, and how a case becomes a row of it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from USRegQALib import words
from USRegQALib.errors import InputError
from USRegQALib.io.manifest import Entry
from USRegQALib.json_form import plain
from USRegQALib.radiotherapy.couch import AXES, Correction, NoCorrection
from USRegQALib.radiotherapy.study.rows import ERROR, PATIENT_DIRECTIONS, STUDY, CaseRow, Study
from USRegQALib.records.record import Record
from USRegQALib.records.registration import RegistrationRecord
from USRegQALib.result import Result
from USRegQALib.settings import Settings


@dataclass(frozen=True, eq=False, kw_only=True)
class StudyRecord(Record):
    """People sign its cases, not the whole."""

    KIND = "study"
    FILE = STUDY

    settings: Settings
    rows: tuple[CaseRow, ...]

    def study(self, folder: Path) -> Study:
        return Study(folder, self.settings, self.rows)

    def _findings(self) -> dict[str, Any]:
        return {"settings": plain(self.settings), "cases": plain(self.rows)}

    @classmethod
    def _fields(cls, stored: Mapping[str, Any]) -> dict[str, Any]:
        rows = tuple(CaseRow(**row | {"reasons": tuple(row["reasons"])}) for row in stored["cases"])
        return {"settings": Settings(**stored["settings"]), "rows": rows}


def case_row(entry: Entry | str, record: RegistrationRecord, reused: bool) -> CaseRow:
    """`entry` is a manifest's row, or just a name."""
    if isinstance(entry, str):
        entry = Entry(entry, "", Path(), Path(), None, None, None, None, None, None, None)
    result, couch = record.displacement, {}
    with suppress(NoCorrection):
        couch = _moves(record.correction())
    return CaseRow(
        entry.case,
        entry.patient,
        str(result.verdict),
        (*record.site_notes, *result.reasons, *record.header_notes, *record.provenance.notes),
        _files(entry),
        entry.spacing_mm,
        _shift_mm(result),
        dict(zip(PATIENT_DIRECTIONS, entry.reference_lps_mm or (), strict=False)),
        float(np.linalg.norm(result.rotation_lps_deg)) if result.has_rotation else None,
        result.error_bound_mm,
        result.rotation_bound_deg,
        result.dispersion_mm,
        result.calibration,
        couch,
        reused,
        entry.segment,
        _moves(record.signed_correction()),
        entry.series,
        entry.moving_series,
        bool(record.acceptances) and not result.couch_objection and all(each.resolved for each in record.conflicts),
    )


def failed_row(entry: Entry, error: BaseException) -> CaseRow:
    text = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return CaseRow(entry.case, entry.patient, ERROR, (" ".join(text.splitlines()),), _files(entry))


def _files(entry: Entry) -> dict[str, str]:
    return {role: str(path) for role, path in entry.image_files.items()}


def _moves(correction: Correction | None) -> dict[str, float]:
    return {axis: getattr(correction, axis) for axis in AXES} if correction else {}


def _shift_mm(result: Result) -> dict[str, float]:
    directions = words.directions(result.axes_lps, result.patient_axes)
    along = zip(directions, (result.axes_lps @ result.shift_lps_mm).tolist(), strict=True)
    return dict(
        (negative, -mm) if negative in PATIENT_DIRECTIONS else (positive, mm) for (negative, positive), mm in along
    )
