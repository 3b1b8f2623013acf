"""Track a session: a whole recording, or frames that arrive one at a time. The options are `TrackingSettings`'s."""

import warnings
from collections.abc import Callable, Collection
from typing import Any

from USRegQALib.errors import InputError
from USRegQALib.imaging.fingerprint import Fingerprint
from USRegQALib.imaging.headers import HeaderFindings
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.target import Target
from USRegQALib.io.reading import InputWarning
from USRegQALib.io.sequence.frames import Recording
from USRegQALib.radiotherapy.tracking.replay import first_usable, play
from USRegQALib.records.provenance import Origin, Provenance
from USRegQALib.records.track import TrackRecord
from USRegQALib.tracking.tracker import Tracker
from USRegQALib.workflows.inputs import with_header_doubts

_UNTIMED = "The frames have no time stamps, so times count frames. For seconds, give --frame-rate."


def track_recording(
    recording: Recording,
    target: Target | Callable[[Image], Target | None] | None = None,
    *,
    origin: Origin | None = None,
    reference: Image | None = None,
    reset_at: Collection[int] = (),
    progress: Callable[[str, float], None] | None = None,
    **options: Any,
) -> TrackRecord:
    """Without a `reference`, that is the first usable frame. `target` may be a function of the reference."""
    if len(recording) == 1 and reference is None:
        raise InputError("The recording holds one frame, so there is no motion to track.")
    if not recording.timed:
        warnings.warn(_UNTIMED, InputWarning, stacklevel=2)
    first = first_usable(recording)
    reference = reference or first
    target = target(reference) if callable(target) else target
    tracker, record = begin_tracking(reference, first, target, origin, recording.timed, **{"live": False, **options})
    play(tracker, recording, reset_at, progress)
    return record


def begin_tracking(
    reference: Image, first: Image | None, target: Target | None, origin: Origin | None, timed: bool, **options: Any
) -> tuple[Tracker, TrackRecord]:
    """A tracker, and the record whose trace it fills. `first` is the session's first usable frame, if one has come."""
    tracker = Tracker(reference, target, **options)
    tracker.trace.timed = timed
    scans = {"fixed": Fingerprint.of(reference), "moving": Fingerprint.of(first)} if first else {}
    provenance = Provenance.of(origin or Origin(), reference=reference)
    provenance = with_header_doubts(provenance, HeaderFindings.of(reference, first or reference, target))
    return tracker, TrackRecord(trace=tracker.trace, scans=scans, provenance=provenance)
