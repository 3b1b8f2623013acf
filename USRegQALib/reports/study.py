"""The report of a batch."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from USRegQALib.io.manifest import REFERENCE_COLUMNS
from USRegQALib.radiotherapy.study import exclusions, statistics
from USRegQALib.radiotherapy.study.rows import ERROR, TABLE, CaseRow, Study
from USRegQALib.records.study import StudyRecord
from USRegQALib.reports.markup import Content, note, number, section, side_by_side, table, tag
from USRegQALib.reports.page import banner, page, provenance
from USRegQALib.reports.plots import Rules, Series, plot
from USRegQALib.result import Verdict

_CASES_SHOWN = 25


def study_report(record: StudyRecord) -> str:
    """The HTML for a study. It shows the cases' names, and not the patients'."""
    study = record.study(Path())
    return page(
        "Study report",
        _outcome(study, record),
        _cases(study),
        _population(study),
        _reference(study),
        provenance(record.settings, record.provenance),
    )


def _outcome(study: Study, record: StudyRecord) -> Element:
    disputed, tolerance = len(statistics.disputed(study)), study.settings.tolerance_mm
    lines = [f"Accepted, but over {tolerance:g} mm from the reference: {disputed}."] if disputed else []
    calibrations = sorted({row.calibration for row in study.rows if row.calibration})
    lines += [f"The error bounds are calibrated on {' and '.join(calibrations)}."] if calibrations else []
    lines += exclusions.warnings(study)
    accepted = len(statistics.accepted(study.rows))
    tone = "bad" if disputed or not accepted else "good" if accepted == len(study.rows) else "doubt"
    return banner(tone, statistics.tally(study), lines, record)


def _cases(study: Study) -> Element:
    ranked, compared = statistics.worst_first(study), any(row.differences_mm for row in study.rows)
    disputed = {row.case for row in statistics.disputed(study)}

    def cells(row: CaseRow) -> list[Content]:
        doubts = " ".join(row.reasons) if row.verdict != Verdict.ACCEPT else ""
        remark = "Disagrees with the reference." if row.case in disputed and not doubts else doubts
        return [
            tag("span", row.case, class_="name"),
            tag("b", row.verdict.upper() + ", signed" * row.signed, class_="whole"),
            *(tag("span", number(row.shift_mm.get(name)), class_="whole") for name in study.directions),
            number(row.error_bound_mm),
            *([number(row.reference_error_mm)] if compared else []),
            tag("span", _without_paths(remark, row), class_="note"),
        ]

    shifts = (f"{name.capitalize()} (mm)" for name in study.directions)
    header = ["Case", "Verdict", *shifts, "Error bound (mm)", *(["From reference (mm)"] if compared else []), "Remarks"]
    more = note(f"The worst {_CASES_SHOWN} of {len(ranked)}; {TABLE} has them all.")
    return section(
        "Cases, worst first",
        table(map(cells, ranked[:_CASES_SHOWN]), header),
        more if ranked[_CASES_SHOWN:] else None,
        class_="long",
    )


def _without_paths(message: str, row: CaseRow) -> str:
    """Files and folders are often named after patients. The whole message is in the table."""
    for role, path in sorted(row.files.items(), key=lambda each: -len(each[1])):
        message = message.replace(path, f"[{role}]")
    for folder in sorted({Path(path).parent for path in row.files.values()}, reverse=True):
        message = message.replace(f"{folder}{os.sep}", "")
    return message


def _population(study: Study) -> Element:
    rows = [
        [
            f"+ {direction}",
            str(each.patients),
            str(each.fractions),
            *(number(mm, form=".2f") for mm in (each.mean_mm, each.systematic_mm, each.random_mm)),
            number(each.margin_mm),
        ]
        for direction, each in statistics.populations(study).items()
    ]
    big, small = "\N{GREEK CAPITAL LETTER SIGMA}", "\N{GREEK SMALL LETTER SIGMA}"
    header = ["Direction", "Patients", "Fractions", "M (mm)", f"{big} (mm)", f"{small} (mm)"]
    errors = sum(row.verdict == ERROR for row in study.rows)
    accepted, counted = len(statistics.accepted(study.rows)), len(statistics.counted(study.rows))
    basis = f"{accepted} accepted results, and {counted - accepted} more that a person signed."
    unreliable = len(study.rows) - errors - counted
    return section(
        "Displacement of the target in the population (van Herk)",
        table(rows, [*header, f"2.5 {big} + 0.7 {small} (mm)"]) if rows else None,
        tag("p", f"{basis} Left out as unreliable: {unreliable}. Left out for an error: {errors}."),
        *(tag("p", tag("b", line, class_="failed")) for line in exclusions.warnings(study)),
        note(
            f"M is the mean of the patients' means, {big} their standard deviation and {small} the root mean square of "
            "the patients' standard deviations. The margin assumes many fractions and is only one part of a clinical "
            "margin."
        ),
    )


def _reference(study: Study) -> Element:
    compared = [row for row in study.rows if row.differences_mm]
    if not compared:
        needs = f"images with patient axes, and the manifest's columns {', '.join(REFERENCE_COLUMNS)}"
        return section("Against the reference", tag("p", f"No case could be compared. That needs {needs}."))
    agreements = statistics.agreements(study)
    rows = (
        (
            f"+ {direction}",
            str(len(each.differences_mm)),
            number(each.bias_mm, form=".2f"),
            " to ".join(number(mm, form=".2f") for mm in each.limits_mm) or number(None),
        )
        for direction, each in agreements.items()
    )
    figures = tag(
        "div",
        table(rows, ("Direction", "Accepted", "Bias (mm)", "95 % limits (mm)")),
        note(
            "Ours less the reference, which has errors of its own. The limits are the bias and 1.96 standard "
            "deviations either side, and treat a patient's fractions as independent."
        ),
    )
    return section(
        "Against the reference",
        side_by_side(_cumulative_error(compared, study.settings.tolerance_mm), figures),
        side_by_side(*(_bland_altman(direction, each) for direction, each in agreements.items())),
    )


def _cumulative_error(rows: Sequence[CaseRow], tolerance_mm: float) -> Element:
    groups: dict[str, list[Any]] = {
        "accepted": [row.reference_error_mm for row in statistics.accepted(rows)],
        "every verdict": [row.reference_error_mm for row in rows],
        "doing nothing": [np.linalg.norm([row.reference_mm[name] for name in row.differences_mm]) for row in rows],
    }
    curves = []
    for pen, (name, errors) in enumerate(groups.items()):
        if errors:
            across = np.append(0, np.repeat(np.sort(np.array(errors, float)), 2))
            up = np.repeat(np.linspace(0, 100, len(errors) + 1), 2)[:-1]
            curves.append(Series(across, up, f"{name} ({len(errors)})", pen))
    labels = "Cumulative error", "Distance from the reference (mm)", "Cases within it (%)"
    return plot(*labels, Rules([tolerance_mm], "tolerance", upright=True), *curves)


def _bland_altman(direction: str, agreement: statistics.Agreement) -> Element:
    return plot(
        f"Bland-Altman, + {direction}",
        "Mean of the two (mm)",
        "Ours less reference (mm)",
        Rules([agreement.bias_mm], "bias", dashed=False),
        Rules(agreement.limits_mm, "95 % limits" if agreement.limits_mm else ""),
        Series(agreement.means_mm, agreement.differences_mm, line=False, dots=True),
        size_px=(226, 165),
    )
