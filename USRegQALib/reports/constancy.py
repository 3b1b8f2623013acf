"""The report of a constancy check, with the history of its folder."""

from datetime import date
from itertools import pairwise
from xml.etree.ElementTree import Element

import numpy as np

from USRegQALib.radiotherapy.constancy.history import in_order
from USRegQALib.records.constancy import ConstancyRecord
from USRegQALib.reports.markup import note, section, side_by_side, table, tag
from USRegQALib.reports.page import banner, page, provenance, sign_off
from USRegQALib.reports.plots import Bands, Rules, Series, plot

_FAILURES_LISTED = 10


def constancy_report(record: ConstancyRecord, subject: str | None = None) -> str:
    """The HTML for a stored constancy check."""
    found = record.found
    method = note(
        "Each figure has its 95 % uncertainty, which leaves out how well the phantom was set up. A positive scale is "
        "a phantom that looks larger today. Rotations are right-handed about the left, posterior and superior axes, "
        "or the image's own."
    )
    # The banner adds a rejection in its own words.
    headline = "FAIL" if record.rejection else record.headline
    return page(
        "Constancy report",
        banner("good" if record.passed else "bad", headline, (*found.failures, *record.notes), record),
        section(f"The scan of {record.date} against the baseline", table(found.rows()), method, class_="labelled"),
        _history(record),
        provenance(found.protocol, record.provenance, [("Correlation", f"{found.correlation:.2f}")]),
        sign_off(record),
        subject=subject,
    )


def _history(record: ConstancyRecord) -> Element:
    checks, protocol = in_order(record.history), record.found.protocol
    if len(checks) == 1:
        return section("History", tag("p", "This is the first check in its folder. Later ones are charted here."))
    whole = [(date.fromisoformat(each.date) - date.fromisoformat(checks[0].date)).days for each in checks]
    # Checks of one day lie side by side.
    days = [day + (number - whole.index(day)) / whole.count(day) for number, day in enumerate(whole)]
    failed = [(day - 0.1, day + 0.1) for day, each in zip(days, checks, strict=True) if not each.passed]
    renewed = [day for day, (a, b) in zip(days[1:], pairwise(checks), strict=True) if a.baseline != b.baseline]

    def chart(title: str, unit: str, field: str, tolerance: float) -> Element:
        curves = (
            Series(days, np.array([getattr(each, field).get(axis) for each in checks], float), axis, pen, dots=True)
            for pen, axis in enumerate(getattr(checks[-1], field))
        )
        marks = (
            Bands(failed, "failed" * bool(failed), fill=2),
            Rules([-tolerance, tolerance], "tolerance"),
            Rules(renewed, "new baseline" * bool(renewed), upright=True, dashed=False),
        )
        return plot(title, f"Days since {checks[0].date}", unit, *marks, *curves, size_px=(226, 165))

    dates = [each.date for each in record.history if not each.passed]
    listed = f" The latest to fail: {', '.join(dates[-_FAILURES_LISTED:])}." if dates else ""
    return section(
        "History",
        side_by_side(
            chart("Offset, less the couch's", "mm", "offset_mm", protocol.tolerance_mm),
            chart("Scale", "%", "scale_percent", protocol.tolerance_percent),
            chart("Rotation", "degrees", "rotation_deg", protocol.tolerance_deg),
        ),
        tag("p", f"{len(record.history)} checks, of which {len(dates)} failed.{listed}"),
    )
