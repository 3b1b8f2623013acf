"""A session in a few figures. Only accepted frames count as positions."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.tracking.entries import Outcome
from USRegQALib.tracking.limits import Stretch
from USRegQALib.tracking.state import Status
from USRegQALib.tracking.trace import Trace


@dataclass(frozen=True)
class Summary:
    """A frame stands for the time until the next, unless that one is overdue. Times are on the trace's clock."""

    frames: int
    unreliable_frames: int
    frozen_frames: int
    skipped_frames: int
    resets: int
    duration_s: float
    """The session's, or the part of it with the beam on."""
    tracked_s: float
    """The time during which the position was known."""
    largest_excursion_mm: float | None
    """The largest distance from the reference; None when no frame was accepted."""
    largest_excursion_at_s: float | None
    largest_excursion_shift_mm: tuple[float, ...] | None
    beyond_s: Mapping[float, float]
    """For each threshold in mm, the time known to be beyond it along any axis."""
    beyond: tuple[Stretch, ...]
    """When the target was known to be beyond the threshold of any direction."""
    moved: tuple[Stretch, ...]
    """When the state was "moved"."""
    unreliable: tuple[Stretch, ...]
    no_new_frame: tuple[Stretch, ...]

    @property
    def share_unreliable(self) -> float:
        """Of the frames, from 0 to 1."""
        return self.unreliable_frames / max(self.frames, 1)


def summarise(trace: Trace, *, whole: bool = False) -> Summary:
    """Of the times with the beam on, if any are given and the `whole` session is not asked for."""
    settings, starts, shifts = trace.settings, trace.times_s.astype(float), trace.shifts_mm
    usual_s = float(np.median(np.diff(starts))) if len(starts) > 1 else 0.0
    following = np.append(starts[1:], starts[-1:] + usual_s)
    # A source that is always slower than the timeout has not stopped, and its time must still be counted.
    ends = np.minimum(following, starts + max(settings.timeout_s, 2 * usual_s))
    restricted = bool(settings.beam_on_s and trace.points) and not whole
    windows = starts[0] + np.array(settings.beam_on_s) if restricted else np.array([(-np.inf, np.inf)])

    def stretches(chosen: Array, first: Array = starts, last: Array = ends) -> tuple[Stretch, ...]:
        joined = _joined(first[chosen], last[chosen])
        clipped = (np.clip(np.reshape(joined, (-1, 2)), *window).tolist() for window in windows)
        return tuple((start, end) for each in clipped for start, end in each if end > start)

    # The last window that begins before a frame's end is the only one that need be tried.
    window = windows[np.maximum(np.searchsorted(windows[:, 0], np.maximum(ends, starts + 1e-9)) - 1, 0)]
    counted = (window[:, 0] < np.maximum(ends, starts + 1e-9)) & (starts < window[:, 1])
    outcomes = np.array([point.outcome.value for point in trace.points], str)
    known, unreliable, frozen = (outcomes == outcome.value for outcome in Outcome)
    distances = np.where(counted, np.linalg.norm(shifts, axis=1), np.nan)
    furthest = trace.points[int(np.nanargmax(distances))] if (known & counted).any() else None
    on_any_axis, every = np.abs(shifts).max(axis=1), np.ones(len(starts), bool)
    beyond, moved = (np.array([s is each for s in trace.statuses], bool) for each in (Status.BEYOND, Status.MOVED))
    # Nothing is known of a beam that was on after the last frame.
    after = [(max(start, following[-1]), end) for start, end in windows.tolist() if restricted and end > following[-1]]
    return Summary(
        frames=int(counted.sum()),
        unreliable_frames=int((unreliable & counted).sum()),
        frozen_frames=int((frozen & counted).sum()),
        skipped_frames=sum(point.skipped for point, counts in zip(trace.points, counted, strict=True) if counts),
        resets=len(trace.resets),
        duration_s=length((*stretches(every, last=following), *after)),
        tracked_s=length(stretches(known)),
        largest_excursion_mm=float(np.nanmax(distances)) if furthest else None,
        largest_excursion_at_s=furthest.time_s if furthest else None,
        largest_excursion_shift_mm=furthest.shift_mm if furthest else None,
        beyond_s={
            level: length(stretches(on_any_axis > level))
            for level in sorted({*settings.summary_thresholds_mm, settings.threshold_mm})
        },
        beyond=stretches(beyond | moved),
        moved=stretches(moved),
        unreliable=stretches(unreliable),
        no_new_frame=(*stretches(every, np.where(frozen, starts, ends), following), *after),
    )


def length(stretches: tuple[Stretch, ...]) -> float:
    return float(sum(end - start for start, end in stretches))


def _joined(starts: Array, ends: Array) -> tuple[Stretch, ...]:
    """Drop the empty intervals and join those that touch."""
    starts, ends = starts[ends > starts], ends[ends > starts]
    if not len(starts):
        return ()
    apart = starts[1:] > ends[:-1]
    return tuple(zip(starts[np.r_[True, apart]].tolist(), ends[np.r_[apart, True]].tolist(), strict=True))
