"""The report of a commissioning."""

from statistics import fmean
from xml.etree.ElementTree import Element

import numpy as np

from USRegQALib import words
from USRegQALib.radiotherapy.commissioning.findings import Commissioning, Trial
from USRegQALib.records.commissioning import CommissioningRecord
from USRegQALib.reports.markup import note, number, section, side_by_side, table, tag
from USRegQALib.reports.page import banner, page, provenance, sign_off
from USRegQALib.reports.plots import Rules, Series, plot
from USRegQALib.settings import STEP_MM


def commissioning_report(record: CommissioningRecord, subject: str | None = None) -> str:
    """The HTML for a stored commissioning."""
    found = record.found
    baseline = found.baseline
    lines = [
        f"The pair: {', '.join(words.shift_in_words(baseline))}; rotation {words.rotation_in_words(baseline)}.",
        f"Error bound {number(baseline.error_bound_mm, 'mm')}, calibrated on {baseline.calibration}.",
    ]
    checks = (
        (check.tg132, check.finding, "pass" if check.passed else tag("b", "FAIL", class_="failed"))
        for check in found.checks
    )
    return page(
        "Commissioning report",
        banner("good" if found.passed else "bad", found.headline, lines, record),
        section(
            "Checks",
            table(checks, ("Test in TG-132", "Finding (the worst trial)", "Outcome")),
            note(
                "The copy has a known truth but the same speckle. The other tests show that the pair's result repeats; "
                "only landmarks show that it is right."
            ),
            class_="labelled",
        ),
        _known_motions(found),
        _capture(found),
        _landmarks(found),
        provenance(baseline.settings, record.provenance),
        sign_off(record),
        subject=subject,
    )


def _known_motions(found: Commissioning) -> Element:
    turns = found.baseline.settings.motion == "rigid"

    def cells(trial: Trial) -> tuple[str, str]:
        degrees = f", {number(trial.error_deg)} degrees" if turns else ""
        return number(trial.error_mm, "mm", ".2f") + degrees, trial.verdict

    pairs = zip(found.copy_trials, found.pair_trials, strict=True)
    rows = ((copy.name, *cells(copy), *cells(pair)) for copy, pair in pairs)
    header = ("Motion", "Error on the copy", "Verdict", "Error on the pair", "Verdict")
    return section("Known shifts and rotations", table(rows, header))


def _capture(found: Commissioning) -> Element:
    def figure(title: str, field: str, *rules: Rules) -> Element:
        curves = (
            Series(np.arange(len(walk)) + 1, np.array([getattr(trial, field) for trial in walk], float), dots=True)
            for walk in found.walks
        )
        steps = f"Steps of {STEP_MM:g} mm away from the result"
        return plot(title, steps, "mm", *rules, *curves, size_px=(347, 112), x_includes=[0, 4], y_includes=[0])

    ranges = ", ".join(f"{mm:g}" for mm in found.capture_ranges_mm)
    return section(
        "Capture range",
        side_by_side(
            figure("Registration error", "distance_mm", Rules([found.consistency_mm], "tolerance")),
            figure("Bootstrap dispersion", "dispersion_mm"),
        ),
        note(
            "As Fig. 7 of Shams et al.: the start is stepped away in a random direction of shift and turn until the "
            f"registration fails, with distances by their Eq. 3. One line a direction; they reached {ranges} mm."
        ),
    )


def _landmarks(found: Commissioning) -> Element:
    if not found.landmarks_after_mm:
        return section("Landmarks", tag("p", "None were given, so the target registration error was not measured."))
    rows = (
        (when, f"mean {fmean(errors):.2f} mm; in order: {', '.join(f'{mm:.1f}' for mm in errors)}")
        for when, errors in (("Before", found.landmarks_before_mm), ("After", found.landmarks_after_mm))
    )
    return section("Landmarks", table(rows), class_="labelled")
