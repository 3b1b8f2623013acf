"""A trace as columns, for the CSV file and Slicer's table alike."""

import math

import numpy as np

from USRegQALib.imaging import rigid
from USRegQALib.io.csv_out import csv_text
from USRegQALib.tracking.trace import Trace
from USRegQALib.words import JUDGES

Cell = float | int | str | None


def columns(trace: Trace) -> dict[str, list[Cell]]:
    """One row a frame. A column such as `left_mm` is positive that way, and None where the frame gives no position."""
    points, frames = trace.points, range(len(trace.points))
    names = [positive.replace(" in the image", "_in_image").replace(" ", "_") for _, positive in trace.directions]
    first_frames = [reset.first_frame for reset in trace.resets]
    table: dict[str, list[Cell]] = {
        "frame": list(frames),
        **({"time_s": [point.time_s for point in points]} if trace.timed else {}),
        "state": [status.value for status in trace.statuses],
        "verdict": [point.verdict.value for point in points],
    }
    for axis, name in enumerate(names):
        table[f"{name}_mm"] = [point.shift_mm[axis] if point.shift_mm else None for point in points]
    table["distance_mm"] = [math.hypot(*point.shift_mm) if point.shift_mm else None for point in points]
    table["rotation_deg"] = _rotations_deg(trace)
    for name in ("error_bound_mm", "rotation_bound_deg", "dispersion_mm", "metric", "skipped"):
        table[name] = [getattr(point, name) for point in points]
    table["reference"] = np.searchsorted(first_frames, frames, side="right").tolist()
    table["level"] = [point.level.value if point.level else "" for point in points]
    if trace.couch_moves:
        table["couch_moves"] = np.searchsorted([m.first_frame for m in trace.couch_moves], frames, "right").tolist()
    if windows := trace.settings.beam_on_s:
        edges_passed = np.searchsorted(np.ravel(windows), trace.times_s - trace.times_s[:1], "right")
        table["beam_on"] = (edges_passed % 2).tolist()
    for name in JUDGES if trace.settings.opinions else ():
        opinions = [point.opinions[name] if point.opinions else None for point in points]
        table[name] = [("poor" if each.poor else "good") if each else "" for each in opinions]
        table[f"{name}_score"] = [each.score if each and math.isfinite(each.score) else None for each in opinions]
    partials = [point.partial_shift_mm for point in points]
    if any(partials):
        for axis, name in enumerate(names):
            table[f"partial_{name}_mm"] = [partial[axis] if partial else None for partial in partials]
    table["reasons"] = [" ".join(point.reasons) for point in points]
    return table


def to_csv(trace: Trace) -> str:
    table = columns(trace)
    return csv_text(list(table), zip(*table.values(), strict=True))


def _rotations_deg(trace: Trace) -> list[Cell]:
    """The size of each rotation that was measured and determined."""
    return [
        rigid.difference(point.fixed_to_moving, np.eye(4), trace.centre_lps)[1]
        if point.fixed_to_moving is not None
        and point.rotation_bound_deg is not None
        and point.rotation_bound_deg <= trace.settings.tolerance_deg
        else None
        for point in trace.points
    ]
