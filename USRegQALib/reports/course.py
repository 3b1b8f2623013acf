"""The report of a patient's course."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

import numpy as np

from USRegQALib.io.site import SiteSettings
from USRegQALib.radiotherapy import course
from USRegQALib.radiotherapy.course import Fraction, ScanRow, Trend
from USRegQALib.radiotherapy.site import SET_UP_AGAIN
from USRegQALib.radiotherapy.study.rows import ERROR
from USRegQALib.records.course import CourseRecord
from USRegQALib.reports.markup import Content, note, number, section, table, tag
from USRegQALib.reports.page import banner, chart, page, provenance
from USRegQALib.reports.plots import Rules, Series, plot
from USRegQALib.result import Verdict


def course_report(record: CourseRecord, fractions: Sequence[Fraction], site: SiteSettings) -> str:
    """It shows the fractions' dates, and names the patient only if the site asks for that."""
    trends = course.trends(fractions)
    return page(
        "Course report",
        chart(record.chart),
        _outcome(record, fractions),
        section(
            "Displacement from plan (not a couch move)", *(_plot(*each, fractions, site) for each in trends.items())
        ),
        _systematic(trends, site),
        _fractions(fractions, list(trends)),
        provenance(record.settings, record.provenance),
    )


def _outcome(record: CourseRecord, fractions: Sequence[Fraction]) -> Element:
    lines = [
        f"Fraction {each.number} is contradicted. {scan.contradiction}"
        for each in fractions
        for scan in (each.scan, *each.verifications)
        if scan.contradiction
    ]
    if again := [str(each.number) for each in fractions if each.scan.action == SET_UP_AGAIN]:
        lines.append(f"Over the level for setting up again: fraction {', '.join(again)}.")
    tone = "good" if fractions and not lines and all(each.scan.counts for each in fractions) else "doubt"
    calibrations = sorted({each.scan.row.calibration for each in fractions if each.scan.row.calibration})
    lines += [f"The error bounds are calibrated on {' and '.join(calibrations)}."] if calibrations else []
    return banner(tone, course.tally(fractions), lines, record)


def _plot(direction: str, trend: Trend, fractions: Sequence[Fraction], site: SiteSettings) -> Element:
    days, first = course.days(fractions), fractions[0].date
    # One stroke for each bound, with a gap after it.
    bars = (trend.shift_mm[:, None] + trend.bound_mm[:, None] * (-1, 1, np.nan)).ravel()
    levels = ((site.no_move_below_mm, "no move below", True), (site.set_up_again_above_mm, "set up again above", False))
    doubtful = np.where(trend.counted, np.nan, trend.shift_mm)
    return plot(
        f"+ {direction}",
        "Date" if first else "Fraction",
        "mm",
        *(Rules([-mm, mm], f"{name} {mm:g} mm", dashed=dashed) for mm, name, dashed in levels if mm),
        Series(np.repeat(days, 3), bars, "95 % bound"),
        Series(days, trend.running_mean_mm, "running systematic error", pen=2),
        Series(days, np.where(trend.counted, trend.shift_mm, np.nan), "counted", line=False, dots=True),
        Series(days, doubtful, "not counted" * bool(np.isfinite(doubtful).any()), pen=1, line=False, dots=True),
        size_px=(700, 140),
        x_includes=[days[0], days[0] + 5],
        y_includes=[0],
        first_date=first,
    )


def _systematic(trends: dict[str, Trend], site: SiteSettings) -> Element:
    rows = [
        (f"+ {name}", str(each.counted.sum()), number(each.running_mean_mm[-1]), number(each.random_mm))
        for name, each in trends.items()
        if each.counted.any()
    ]
    has_levels = site.no_move_below_mm or site.set_up_again_above_mm
    return section(
        "The patient's set-up error",
        table(rows, ("Direction", "Fractions", "Systematic: mean (mm)", "Random: SD (mm)")) if rows else None,
        note(
            "A fraction counts by its first scan, if the software or a person accepted that and no later scan "
            "contradicts it. The template's offset from the plan is common to all fractions, and does not average out. "
            + ("The action levels are for the length of the displacement." if has_levels else "No action level is set.")
        ),
    )


def _fractions(fractions: Sequence[Fraction], directions: Sequence[str]) -> Element:
    def cells(name: str, date: str | None, scan: ScanRow) -> list[Content]:
        row = scan.row
        # An error's message may hold a path, and paths often name the patient.
        doubt = f"See {course.TABLE}." if row.verdict == ERROR else next(iter(row.reasons), "")
        remarks = (scan.contradiction, doubt if row.verdict != Verdict.ACCEPT else None)
        return [
            tag("span", name, class_="whole"),
            tag("span", date, class_="whole"),
            tag("b", row.verdict.upper(), class_="whole"),
            *(tag("span", number(row.shift_mm.get(each)), class_="whole") for each in directions),
            number(row.error_bound_mm),
            tag("span", scan.action, class_="whole"),
            tag("span", " ".join(scan.history), class_="note"),
            tag("span", " ".join(filter(None, remarks)), class_="note"),
        ]

    rows = [
        cells(f"{each.number}{', verification' * bool(later)}", each.date, scan)
        for each in fractions
        for later, scan in enumerate((each.scan, *each.verifications))
    ]
    shifts = (f"{name.capitalize()} (mm)" for name in directions)
    header = ["Fraction", "Date", "Verdict", *shifts, "Bound (mm)", "Action", "Sign-off", "Remarks"]
    return section("Fractions", table(rows, header), class_="long")
