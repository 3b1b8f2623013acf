"""A whole recording through a tracker."""

import warnings
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import islice
from typing import Any

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.scan import Scan
from USRegQALib.imaging.target import Target
from USRegQALib.io.reading import InputWarning
from USRegQALib.io.sequence.frames import Frame, Recording
from USRegQALib.tracking.entries import INVALID_POSE, STALE_POSE, TracePoint
from USRegQALib.tracking.trace import Trace
from USRegQALib.tracking.tracker import Tracker

MOST_LEADING_FAULTS = 300
_UNREAD = "This frame could not be read, or the recording marks it or its pose as invalid."
"""The cause itself goes into a warning: it names a file, and a stored track must not name the patient."""


def first_usable(frames: Iterable[Frame]) -> Image:
    """The session's reference: its first frame that is neither broken nor blank."""
    problems = []
    for frame in islice(frames, MOST_LEADING_FAULTS):
        try:
            return Scan.of(_image_of(frame), "first frame").image
        except InputError as error:
            problems.append(str(error))
    raise InputError(f"No frame at the start can serve as the reference. {problems[0]}")


def replay(
    recording: Recording,
    reference: Image,
    target: Target | None = None,
    *,
    reset_at: Collection[int] = (),
    progress: Callable[[str, float], None] | None = None,
    **options: Any,
) -> Trace:
    """Track every frame, the reference's own too. Each frame in `reset_at`, counted from 0, becomes the reference."""
    tracker = Tracker(reference, target, **{"live": False, **options})
    play(tracker, recording, reset_at, progress)
    return tracker.trace


def play(
    tracker: Tracker,
    recording: Recording,
    reset_at: Collection[int],
    progress: Callable[[str, float], None] | None,
    couch_moves: Mapping[float, tuple[Array, str]] | None = None,
) -> None:
    """`replay`, for a tracker that has been set up. The couch's moves go by their time from the first frame."""
    first_s, last_s = (0, len(recording) - 1) if recording.stamps_s is None else recording.stamps_s[[0, -1]].tolist()
    moves = sorted((couch_moves or {}).items(), reverse=True)
    for time_s, _ in moves:
        if not 0 <= time_s <= last_s - first_s:
            raise InputError(f"There is a couch move at {time_s:g}, but the times are 0 to {last_s - first_s:g}.")
    for index in reset_at:
        if not 0 <= index < len(recording):
            raise InputError(f"Cannot reset the reference at frame {index}: the frames are 0 to {len(recording) - 1}.")
    tracker.trace.timed = recording.timed
    unread, first_problem = 0, ""
    for index, frame in enumerate(recording):
        while moves and moves[-1][0] <= frame.time_s - first_s:
            time_s, move = moves.pop()
            tracker.move_couch(*move, min(first_s + time_s, frame.time_s))
        if index in reset_at:
            try:
                tracker.reset_reference(_image_of(frame), time_s=frame.time_s)
            except InputError as error:
                raise InputError(f"Cannot reset the reference at frame {index}. {error}") from error
        enter(tracker, frame)
        if frame.image is None:
            unread, first_problem = unread + 1, first_problem or f"frame {index}: {frame.problem}"
        if progress:
            progress("Tracking", (index + 1) / len(recording))
    if unread:
        message = f"{unread} of {len(recording)} frames could not be used. The first is {first_problem}"
        warnings.warn(message, InputWarning, stacklevel=2)


def enter(tracker: Tracker, frame: Frame, skipped: int = 0) -> TracePoint:
    """Track one frame, readable or not. `skipped` counts the frames that a live source dropped before it."""
    if frame.image is None:
        reason = frame.problem if frame.problem in (STALE_POSE, INVALID_POSE) else _UNREAD
        tracker.miss(reason, frame.time_s, skipped=skipped)
    else:
        tracker.update(frame.image, frame.time_s, skipped=skipped)
    return tracker.trace.points[-1]


def _image_of(frame: Frame) -> Image:
    if frame.image is None:
        raise InputError(frame.problem)
    return frame.image
