"""The one-page report of a registration or an assessment."""

import base64
from io import BytesIO
from xml.etree.ElementTree import Element

import numpy as np
import PIL.Image

from USRegQALib import words
from USRegQALib.imaging import rigid
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.target import Target
from USRegQALib.io.overlay import LEGEND, View, overlay_views
from USRegQALib.radiotherapy.couch import NoCorrection
from USRegQALib.radiotherapy.site import SET_UP_AGAIN
from USRegQALib.records.registration import RegistrationRecord
from USRegQALib.reports.markup import note, number, section, side_by_side, table, tag
from USRegQALib.reports.page import banner, chart, page, provenance, sign_off
from USRegQALib.reports.plots import Rules, Series, plot
from USRegQALib.result import Result, Verdict

_TONES = {Verdict.ACCEPT: "good", Verdict.REVIEW: "doubt", Verdict.REJECT: "bad"}
_SIDES = ("left", "right", "top", "bottom")
_PLOT_PX = (215, 135)
_LETTERS_A_LINE = 130


def record_views(record: RegistrationRecord, fixed: Image, moving: Image, target: Target | None) -> list[View]:
    return overlay_views(fixed, moving, target, record.found, record.couch.initial if record.couch else None)


def registration_report(record: RegistrationRecord, views: list[View], subject: str | None = None) -> str:
    """The HTML for a record and its `record_views`."""
    result = record.judged
    headline = f"Verdict: {result.verdict.upper() if result.verdict else 'none, the quality check was off'}"
    tone = _TONES[result.verdict] if result.verdict else ""
    if record.action == SET_UP_AGAIN:
        tone, headline = "doubt", f"{headline}, but set the patient up again"
    lines = (*record.site_notes, *result.reasons)
    pictures = side_by_side(
        _overlays(views) if views else note("The images were not at hand."), tag("div", *_plots(result))
    )
    return page(
        "Assessment of a given transform" if result.assessed else "Registration report",
        chart(record.chart),
        banner(tone, headline, lines, record),
        side_by_side(_findings(record.displacement), _correction(record)),
        note(f"DICOM headers: {headers}") if (headers := " ".join(record.header_notes_beside_couch())) else None,
        section("Before and after", tag("div", pictures, style=f"width: {_picture_width(lines)}%")),
        provenance(result.settings, record.provenance, words.details_in_words(result)),
        sign_off(record),
        subject=subject,
    )


def _picture_width(reasons: tuple[str, ...]) -> int:
    """In per cent. The pictures give way to many lines of reasons, so that the report stays on one page."""
    lines = sum(1 + len(reason) // _LETTERS_A_LINE for reason in reasons)
    return int(np.clip(120 - 5 * lines, 55, 100))


def _findings(result: Result) -> Element:
    rows = [("Target today", ", ".join(words.shift_in_words(result))), ("Rotation", words.rotation_in_words(result))]
    if result.calibration is not None:
        rows += [
            (
                "Error bound",
                f"{number(result.error_bound_mm, 'mm')} (95 %); tolerance {result.settings.tolerance_mm:g} mm",
            ),
            ("Calibrated on", result.calibration),
        ]
    return section("Displacement from plan (not a couch move)", table(rows), class_="labelled")


def _correction(record: RegistrationRecord) -> Element:
    try:
        correction = record.signed_correction() or record.correction()
    except NoCorrection as refusal:
        return section("Couch correction", tag("p", str(refusal)))
    couch = record.couch
    assert couch is not None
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
