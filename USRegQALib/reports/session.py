"""The one-page report of a tracked session."""

from collections import Counter
from dataclasses import replace
from xml.etree.ElementTree import Element

import numpy as np

from USRegQALib.radiotherapy.tracking.findings import OF_TRACKED, outcome, summary_rows
from USRegQALib.radiotherapy.tracking.summary import Summary, summarise
from USRegQALib.records.track import TrackRecord
from USRegQALib.reports.markup import note, section, side_by_side, table
from USRegQALib.reports.page import banner, page, provenance, sign_off
from USRegQALib.reports.plots import Bands, Rules, Series, plot
from USRegQALib.tracking.entries import TracePoint
from USRegQALib.tracking.trace import Trace

_PLOT_PX = (710, 96)
_NARROW_LETTERS = 40


def session_report(record: TrackRecord, subject: str | None = None) -> str:
    """The HTML for a stored track. It names nobody but `subject` and whoever signed."""
    trace = record.trace
    summary, rows = (
        summarise(trace),
        [(label, value.replace(OF_TRACKED, "")) for label, value in summary_rows(trace)[1:]],
    )
    wide, narrow = ([row for row in rows if (len(row[1]) > _NARROW_LETTERS) == each] for each in (True, False))
    half = (len(narrow) + 1) // 2
    tone, headline = outcome(trace, summary)
    lines = _reasons(trace)
    if (set_up := record.set_up) and set_up.software_verdict != "accept":
        tone = "doubt" if tone == "good" else tone
        lines += [f'Every shift rests on a set-up whose verdict was "{set_up.software_verdict}".']
        lines += map(str, set_up.acceptances)
    couch = " ".join(record.couch_in_words().replace("\n", " \N{MIDDLE DOT} ").split())
    return page(
        "Tracking report",
        banner(tone, headline, lines, record),
        section("Summary", table(wide), side_by_side(table(narrow[:half]), table(narrow[half:])), class_="labelled"),
        section(
            f"Displacement from {'the plan' if trace.plan else 'the reference'}",
            *_plots(trace, summarise(trace, whole=True)),
            note("Only accepted frames are positions. This is where the target was, not a couch correction."),
        ),
        section("At the last frame", note(couch)) if couch else None,
        provenance(trace.settings, record.provenance),
        sign_off(record),
        subject=subject,
    )


def _reasons(trace: Trace) -> list[str]:
    lost = [point for point in trace.points if point.shift_mm is None]
    # Why a frame could not be read is left out: it names a file, and so perhaps the patient.
    causes = Counter(reason for point in lost if point.metric is not None for reason in point.reasons)
    commonest = [f"Most often among the others: {reason}" for reason, _ in causes.most_common(1)]
    return [f"{len(trace.points) - len(lost)} of {len(trace.points)} frames were accepted.", *commonest]


def _plots(trace: Trace, summary: Summary) -> list[Element]:
    start = trace.points[0].time_s if trace.points else 0.0
    stretches = {"unreliable": summary.unreliable, "no new frame": summary.no_new_frame, "moved": summary.moved}
    context: list[Bands | Rules] = [
        Bands([(first - start, last - start) for first, last in spans], label, fill)
        for fill, (label, spans) in enumerate(stretches.items())
        if spans
    ]
    if beam_on := trace.settings.beam_on_s:
        context.insert(0, Bands(np.clip(beam_on, 0, summary.duration_s).tolist(), "beam on", 3))
    moves = [move.time_s - start for move in trace.couch_moves if move.first_frame]
    context += [Rules(moves, "couch move", upright=True)] if moves else []
    resets = [reset.time_s - start for reset in trace.resets]
    context += [Rules(resets, "reference reset", upright=True, dashed=False)] if resets else []

    # No line may cross a gap or a reset: nobody knows where the target went in between.
    times, shifts = trace.times_s.astype(float) - start, trace.shifts_mm
    gaps = np.searchsorted(trace.times_s, [first for first, _ in summary.no_new_frame])
    breaks = np.concatenate(
        [gaps, [each.first_frame for each in trace.entries if not isinstance(each, TracePoint)]]
    ).astype(int)
    times, shifts = np.insert(times, breaks, np.nan), np.insert(shifts, breaks, np.nan, axis=0)
    reach = np.nanmax(np.abs(shifts), initial=1.2 * np.max(trace.thresholds_mm))
    unlabelled = [replace(layer, label="") for layer in context]
    return [
        plot(
            f"+ {positive}, \N{MINUS SIGN} {negative}",
            f"Time from the start ({trace.time_unit})",
            "Shift (mm)",
            *(context if axis == len(trace.directions) - 1 else unlabelled),
            Rules([-thresholds_mm[0], thresholds_mm[1]], "threshold" * (axis == len(trace.directions) - 1)),
            Series(times, shifts[:, axis]),
            size_px=_PLOT_PX,
            x_includes=[0, summary.duration_s],
            y_includes=[-reach, reach],
        )
        for axis, ((negative, positive), thresholds_mm) in enumerate(
            zip(trace.directions, trace.thresholds_mm, strict=True)
        )
    ]
