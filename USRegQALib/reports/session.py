"""The one-page report of a tracked session."""

from collections import Counter
from dataclasses import replace
from xml.etree.ElementTree import Element

import numpy as np

from USRegQALib.radiotherapy.tracking.summary import Summary, summarise, summary_rows
from USRegQALib.records.track import TrackRecord
from USRegQALib.reports.markup import note, section, side_by_side, table
from USRegQALib.reports.page import banner, page, provenance, sign_off
from USRegQALib.reports.plots import Bands, Rules, Series, plot
from USRegQALib.tracking.trace import Trace

_PLOT_PX = (710, 112)


def session_report(record: TrackRecord, subject: str | None = None) -> str:
    """The HTML for a stored track. It names nobody but `subject` and whoever signed."""
    trace = record.trace
    summary, rows = summarise(trace), summary_rows(trace)
    half = (len(rows) + 1) // 2
    return page(
        "Tracking report",
        banner(*_outcome(trace, summary), _reasons(trace), record),
        section("Summary", side_by_side(table(rows[:half]), table(rows[half:])), class_="labelled"),
        section(
            "Displacement from the reference",
            *_plots(trace, summary),
            note("Only accepted frames are positions. This is where the target was, not a couch correction."),
        ),
        provenance(trace.settings, record.provenance),
        sign_off(record),
        subject=subject,
    )


def _outcome(trace: Trace, summary: Summary) -> tuple[str, str]:
    """The banner's tone and headline."""
    threshold = f"{trace.settings.threshold_mm:g} mm"
    if summary.largest_excursion_mm is None:
        return "bad", "The target's position was never known"
    if summary.moved:
        return "bad", f"The target moved beyond {threshold}"
    beyond = np.nanmax(np.abs(trace.shifts_mm)) > trace.settings.threshold_mm
    headline = f"The target was briefly beyond {threshold}" if beyond else f"The target stayed within {threshold}"
    if summary.unreliable_frames or summary.no_new_frame:
        return "doubt", f"{headline}, as far as it could be tracked"
    return "doubt" if beyond else "good", headline


def _reasons(trace: Trace) -> list[str]:
    lost = [point for point in trace.points if point.shift_mm is None]
    # Why a frame could not be read is left out: it names a file, and so perhaps the patient.
    causes = Counter(reason for point in lost if point.metric is not None for reason in point.reasons)
    commonest = [f"Most often among the others: {reason}" for reason, _ in causes.most_common(1)]
    return [f"{len(trace.points) - len(lost)} of {len(trace.points)} frames were accepted.", *commonest]


def _plots(trace: Trace, summary: Summary) -> list[Element]:
    start = trace.points[0].time_s if trace.points else 0.0
    threshold = trace.settings.threshold_mm
    stretches = {"unreliable": summary.unreliable, "no new frame": summary.no_new_frame, "moved": summary.moved}
    context: list[Bands | Rules] = [
        Bands([(first - start, last - start) for first, last in spans], label, fill)
        for fill, (label, spans) in enumerate(stretches.items())
        if spans
    ]
    context.append(Rules([-threshold, threshold], f"threshold, {threshold:g} mm"))
    resets = [reset.time_s - start for reset in trace.resets]
    context += [Rules(resets, "reference reset", upright=True, dashed=False)] if resets else []

    # No line may cross a gap or a reset: nobody knows where the target went in between.
    times, shifts = trace.times_s.astype(float) - start, trace.shifts_mm
    gaps = np.searchsorted(trace.times_s, [first for first, _ in summary.no_new_frame])
    breaks = np.concatenate([gaps, [reset.first_frame for reset in trace.resets]]).astype(int)
    times, shifts = np.insert(times, breaks, np.nan), np.insert(shifts, breaks, np.nan, axis=0)
    reach = np.nanmax(np.abs(shifts), initial=1.2 * threshold)
    unlabelled = [replace(layer, label="") for layer in context]
    return [
        plot(
            f"+ {positive}, \N{MINUS SIGN} {negative}",
            f"Time from the start ({trace.time_unit})",
            "Shift (mm)",
            *(context if axis == len(trace.directions) - 1 else unlabelled),
            Series(times, shifts[:, axis]),
            size_px=_PLOT_PX,
            x_includes=[0, summary.duration_s],
            y_includes=[-reach, reach],
        )
        for axis, (negative, positive) in enumerate(trace.directions)
    ]
