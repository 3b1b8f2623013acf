"""The report of a site model: Shams's Table I, ROC curves and feature importances, on held-out patients."""

import math
from collections.abc import Mapping
from typing import Any
from xml.etree.ElementTree import Element

from USRegQALib.records.provenance import Provenance
from USRegQALib.reports.markup import note, number, section, side_by_side, table, tag
from USRegQALib.reports.page import page, provenance
from USRegQALib.reports.plots import Series, plot
from USRegQALib.training.report import ClassifierReport, TrainingReport

_JUDGES = {"bootstrap": "Bootstrap", "lda": "LDA", "forest": "Forest"}
_FEATURES_SHOWN = 10


def training_report(found: TrainingReport, settings: Mapping[str, Any], origin: Provenance) -> str:
    """The HTML. Patients are counted, not named."""
    advice = tag(
        "div", tag("strong", found.advice), class_=f"banner {'doubt' if found.bounds.still_needed else 'good'}"
    )
    lines = (*found.bounds.in_words(), f"Results will say: calibrated on {found.calibration}.")
    return page(
        "Site model",
        advice,
        section("Bounds", tag("p", " ".join(lines))),
        section("Classifiers", tag("p", " ".join(found.classifiers_in_words()))),
        *(_classifiers(kind, report) for kind, report in found.classifiers.items()),
        note("A positive is a poor registration.") if found.classifiers else None,
        provenance(settings, origin),
    )


def _classifiers(kind: str, report: ClassifierReport) -> Element:
    tables = {_JUDGES[name]: judge.table() for name, judge in report.judges.items()}
    rows = [(row, *(_cell(row, each[row]) for each in tables.values())) for row in tables["Forest"]]
    checked = ", ".join(f"{_JUDGES[name]} {share:.1f} %" for name, share in report.cross_validated.items())
    figures = tag(
        "div", table(rows, ("Table I", *tables)), note(f"Cross-validated on the training patients: {checked}.")
    )
    curves = (
        Series([x for x, _ in judge.roc], [y for _, y in judge.roc], _JUDGES[name], pen)
        for pen, (name, judge) in enumerate(report.judges.items())
    )
    roc = plot(
        "ROC curves",
        "False positive rate",
        "True positive rate",
        *curves,
        size_px=(215, 170),
        x_includes=[0, 1],
        y_includes=[0, 1],
    )
    return section(kind.replace("d-", "D, "), side_by_side(figures, roc, _importances(report.importances)))


def _cell(row: str, value: float) -> str:
    return f"{value:.0f}" if row == "N" else number(None if math.isnan(value) else value, "%")


def _importances(importances: Mapping[str, float]) -> Element:
    shown = list(importances.items())[:_FEATURES_SHOWN]
    longest = shown[0][1] or 1
    rows = [
        (
            name,
            f"{share:.2f}",
            tag("div", style=f"height: 9px; margin-top: 3px; background: #0072b2; width: {50 * share / longest:.0f}px"),
        )
        for name, share in shown
    ]
    return table(rows, ("Feature used", "Gini", "importance"))
