"""The one-page report of a registration or an assessment."""

import base64
from collections.abc import Mapping
from io import BytesIO
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import PIL.Image

from USRegQALib import words
from USRegQALib.imaging import rigid
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.target import Target
from USRegQALib.io.overlay import LEGEND, View, overlay_views
from USRegQALib.radiotherapy.couch import WITHHELD, Couch, NoCorrection
from USRegQALib.radiotherapy.signoff import is_rejected
from USRegQALib.reports.markup import note, number, section, side_by_side, table, tag
from USRegQALib.reports.page import banner, page, provenance, sign_off
from USRegQALib.reports.plots import Rules, Series, plot
from USRegQALib.result import Result, Verdict

_TONES = {Verdict.ACCEPT: "good", Verdict.REVIEW: "doubt", Verdict.REJECT: "bad"}
_SIDES = ("left", "right", "top", "bottom")
_PLOT_PX = (215, 135)


def registration_report(
    record: Mapping[str, Any], fixed: Image, moving: Image, target: Target | None = None, subject: str | None = None
) -> str:
    """The HTML for a stored result and the images it came from. It names nobody but `subject` and whoever signed."""
    return report_with_views(record, record_views(record, fixed, moving, target), subject)


def record_views(record: Mapping[str, Any], fixed: Image, moving: Image, target: Target | None) -> list[View]:
    couch = Couch.from_stored(record)
    return overlay_views(fixed, moving, target, Result.from_dict(record), couch.initial if couch else None)


def report_with_views(record: Mapping[str, Any], views: list[View], subject: str | None) -> str:
    """`registration_report`, for a caller that has the `record_views` already."""
    result, couch = Result.from_dict(record), Couch.from_stored(record)
    return page(
        "Assessment of a given transform" if result.assessed else "Registration report",
        _verdict(result, record),
        side_by_side(_findings(couch.in_one_frame(result) if couch else result), _correction(couch, result, record)),
        section("Before and after", side_by_side(_overlays(views), tag("div", *_plots(result)))),
        provenance(record),
        sign_off(record),
        subject=subject,
    )


def _verdict(result: Result, record: Mapping[str, Any]) -> Element:
    headline = f"Verdict: {result.verdict.upper() if result.verdict else 'none, the quality check was off'}"
    return banner(_TONES[result.verdict] if result.verdict else "", headline, result.reasons, record)


def _findings(result: Result) -> Element:
    rows = [("Target today", ", ".join(words.shift_in_words(result))), ("Rotation", words.rotation_in_words(result))]
    if result.verdict is not None:
        rows += [
            (
                "Error bound",
                f"{number(result.error_bound_mm, 'mm')} (95 %); tolerance {result.settings.tolerance_mm:g} mm",
            ),
            ("Calibrated on", result.calibration or ""),
            ("Dispersion", f"{number(result.dispersion_mm, 'mm', '.2f')} (repeatability, not accuracy)"),
        ]
    if opinions := words.opinions_in_words(result):
        rows.append(("Second opinions", opinions))
    return section("Displacement from plan", table(rows), class_="labelled")


def _correction(couch: Couch | None, result: Result, record: Mapping[str, Any]) -> Element:
    if couch is None:
        return section("Couch correction", tag("p", "None: the patient's position was not given."))
    if is_rejected(record):
        return section("Couch correction", tag("p", WITHHELD))
    try:
        correction = couch.correction(result)
    except NoCorrection as refusal:
        return section("Couch correction", tag("p", str(refusal)))
    rows = ((axis, tag("b", value), direction) for axis, value, direction in correction.in_words())
    isocentres = (
        f"{name} at LPS ({', '.join(f'{mm:z.1f}' for mm in point)}) mm."
        for name, point in (("Isocentre", couch.isocentre_lps), ("Today's", couch.moving_isocentre_lps))
        if point
    )
    return section(correction.title, table(rows), note(" ".join([*correction.notes, *isocentres])))


def _overlays(views: list[View]) -> Element:
    rows = [[_tile(view, when) for view in views] for when in ("before", "after")]
    rows = rows if len(views) > 1 else [rows[0] + rows[1]]
    width = f"Each view is {views[0].pixel_mm * len(views[0].after):.0f} mm wide."
    return tag("div", *(side_by_side(*row) for row in rows), note(f"{LEGEND} {width}"), class_="overlays")


def _tile(view: View, when: str) -> Element:
    encoded = BytesIO()
    PIL.Image.fromarray(getattr(view, when)).save(encoded, "JPEG", quality=90, subsampling=0)
    source, name = f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}", f"{view.name}, {when}"
    letters = (tag("i", letter, class_=side) for letter, side in zip(view.edges, _SIDES, strict=True) if letter)
    return tag("figure", tag("figcaption", name), tag("div", tag("img", src=source, alt=name), *letters, class_="tile"))


def _plots(result: Result) -> list[Element]:
    names = [f"+ {positive}" for _, positive in words.directions(result.axes_lps, result.patient_axes)]
    plots = []
    if result.profiles is not None and result.profile_offsets_mm is not None:
        curves = (Series(result.profile_offsets_mm, row, names[axis], axis) for axis, row in enumerate(result.profiles))
        labels = "Similarity around the result", "Shift from the result (mm)", "Similarity"
        plots.append(plot(*labels, Rules([0], upright=True), *curves, size_px=_PLOT_PX))
    if result.bootstrap_lps is not None:
        apart_mm = result.bootstrap_lps - rigid.apply(result.fixed_to_moving, result.centre_lps)
        distances = np.sort(np.linalg.norm(apart_mm, axis=1))
        plots.append(
            plot(
                "Bootstrap replicates",
                "Replicate, nearest first",
                "From result (mm)",
                Rules([result.settings.tolerance_mm], "tolerance"),
                Series(np.arange(len(distances)) + 1, distances, "at the target's centre", line=False, dots=True),
                size_px=_PLOT_PX,
                y_includes=[0],
            )
        )
    return plots
