"""A session in a few figures. Only accepted frames count as positions."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.tracking.entries import Outcome
from USRegQALib.tracking.state import Status
from USRegQALib.tracking.trace import Trace

Stretch = tuple[float, float]
"""A start and an end, on the clock of the trace."""


@dataclass(frozen=True)
class Summary:
    """A frame stands for the time until the next, unless that one is overdue."""

    frames: int
    unreliable_frames: int
    frozen_frames: int
    skipped_frames: int
    resets: int
    duration_s: float
    tracked_s: float
    """The time during which the position was known."""
    largest_excursion_mm: float | None
    """The largest distance from the reference; None when no frame was accepted."""
    largest_excursion_at_s: float | None
    largest_excursion_shift_mm: tuple[float, ...] | None
    beyond_s: Mapping[float, float]
    """For each threshold in mm, the time known to be beyond it along any axis."""
    moved: tuple[Stretch, ...]
    """When the state was "moved"."""
    unreliable: tuple[Stretch, ...]
    no_new_frame: tuple[Stretch, ...]

    @property
    def share_unreliable(self) -> float:
        """Of the frames, from 0 to 1."""
        return self.unreliable_frames / max(self.frames, 1)


def summarise(trace: Trace) -> Summary:
    settings, starts, shifts = trace.settings, trace.times_s, trace.shifts_mm
    usual_s = float(np.median(np.diff(starts))) if len(starts) > 1 else 0.0
    following = np.append(starts[1:], starts[-1:] + usual_s)
    # A source that is always slower than the timeout has not stopped, and its time must still be counted.
    ends = np.minimum(following, starts + max(settings.timeout_s, 2 * usual_s))
    outcomes = np.array([point.outcome.value for point in trace.points], str)
    known, unreliable, frozen = (outcomes == outcome.value for outcome in Outcome)
    distances = np.linalg.norm(shifts, axis=1)
    furthest = trace.points[int(np.nanargmax(distances))] if known.any() else None
    on_any_axis = np.abs(shifts).max(axis=1)
    moved = np.array([status is Status.MOVED for status in trace.statuses], bool)
    silent_from = np.where(frozen, starts, ends)
    return Summary(
        frames=len(starts),
        unreliable_frames=int(unreliable.sum()),
        frozen_frames=int(frozen.sum()),
        skipped_frames=sum(point.skipped for point in trace.points),
        resets=len(trace.resets),
        duration_s=float((following - starts).sum()),
        tracked_s=float((ends - starts)[known].sum()),
        largest_excursion_mm=float(np.nanmax(distances)) if furthest else None,
        largest_excursion_at_s=furthest.time_s if furthest else None,
        largest_excursion_shift_mm=furthest.shift_mm if furthest else None,
        beyond_s={
            level: float((ends - starts)[on_any_axis > level].sum())
            for level in sorted({*settings.summary_thresholds_mm, settings.threshold_mm})
        },
        moved=_joined(starts[moved], ends[moved]),
        unreliable=_joined(starts[unreliable], ends[unreliable]),
        no_new_frame=_joined(silent_from, following),
    )


def summary_rows(trace: Trace) -> tuple[tuple[str, str], ...]:
    """The summary as labels and values, the same for the command, the panel and the report."""
    summary, unit, settings = summarise(trace), trace.time_unit, trace.settings
    largest = "not known: no frame was accepted"
    if summary.largest_excursion_shift_mm is not None and summary.largest_excursion_at_s is not None:
        when = f"{summary.largest_excursion_at_s - trace.points[0].time_s:.1f} {unit} from the start"
        where = trace.shift_in_words(summary.largest_excursion_shift_mm)
        largest = f"{summary.largest_excursion_mm:.1f} mm ({where}), {when}"

    def share(time_s: float) -> str:
        if not summary.tracked_s:
            return "not known"
        return f"{time_s:.1f} {unit} ({100 * time_s / summary.tracked_s:.1f} % of the tracked time)"

    def stretches(spans: tuple[Stretch, ...]) -> str:
        count = "once" if len(spans) == 1 else f"{len(spans)} times"
        return f"{count}, {sum(end - start for start, end in spans):.1f} {unit} in all" if spans else "never"

    return (
        ("Frames", f"{summary.frames}" + (f" over {summary.duration_s:.1f} s" if trace.timed else ", no time stamps")),
        ("Unreliable frames", f"{summary.unreliable_frames} ({100 * summary.share_unreliable:.1f} %)"),
        ("No new frame", stretches(summary.no_new_frame)),
        *([("Frozen frames", str(summary.frozen_frames))] if summary.frozen_frames else []),
        *([("Skipped frames", str(summary.skipped_frames))] if summary.skipped_frames else []),
        *([("Reference resets", str(summary.resets))] if summary.resets else []),
        ("Largest excursion", largest),
        *((f"Beyond {level:g} mm on any axis", share(time_s)) for level, time_s in summary.beyond_s.items()),
        (
            f"Moved (beyond {settings.threshold_mm:g} mm for {settings.hold_s:g} {unit})",
            stretches(summary.moved) if summary.tracked_s else "not known",
        ),
        ("Error bounds calibrated on", trace.calibration),
    )


def _joined(starts: Array, ends: Array) -> tuple[Stretch, ...]:
    """Drop the empty intervals and join those that touch."""
    starts, ends = starts[ends > starts], ends[ends > starts]
    if not len(starts):
        return ()
    apart = starts[1:] > ends[:-1]
    return tuple(zip(starts[np.r_[True, apart]].tolist(), ends[np.r_[apart, True]].tolist(), strict=True))
