"""Track a session: a whole recording, or frames that arrive one at a time. The options are `TrackingSettings`'s."""

import math
import warnings
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np

from USRegQALib.confirmations import checked_confirmations
from USRegQALib.errors import InputError
from USRegQALib.imaging.fingerprint import Fingerprint
from USRegQALib.imaging.headers import HeaderFindings
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.target import Target
from USRegQALib.io.reading import InputWarning, PathLike
from USRegQALib.io.sequence.frames import Recording
from USRegQALib.io.site import SiteSettings, read_site
from USRegQALib.radiotherapy.constancy.history import REMEDY
from USRegQALib.radiotherapy.couch import Couch, NoCorrection
from USRegQALib.radiotherapy.tracking.hand_over import LaterFrames, checked_frames, undated
from USRegQALib.radiotherapy.tracking.moves import Move, refuse_a_slip, stated_move
from USRegQALib.radiotherapy.tracking.replay import first_usable, play
from USRegQALib.records.provenance import Origin, Provenance
from USRegQALib.records.registration import RegistrationRecord
from USRegQALib.records.track import TrackRecord
from USRegQALib.result import Verdict
from USRegQALib.tracking.entries import Plan
from USRegQALib.tracking.tracker import Tracker
from USRegQALib.workflows.constancy import constancy_objection
from USRegQALib.workflows.inputs import ImagePair, hashed_models, with_header_doubts

_UNTIMED = "The frames have no time stamps, so times count frames. For seconds, give --frame-rate."


@dataclass(frozen=True, eq=False)
class Monitor:
    """A running session: a tracker, and the record whose trace it fills."""

    tracker: Tracker
    record: TrackRecord

    def move_couch(self, move: Move, time_s: float | None = None) -> None:
        """Record a move that has been made: a `Correction`, or its numbers in the order that it lists them."""
        if stated := stated_move(self.record.couch, move):
            self.tracker.move_couch(*stated, time_s)


def track_recording(
    recording: Recording,
    target: Target | Callable[[Image], Target | None] | None = None,
    *,
    origin: Origin | None = None,
    reference: Image | None = None,
    set_up: tuple[RegistrationRecord, ImagePair] | None = None,
    couch_moves: Mapping[float, Move] | None = None,
    reset_at: Collection[int] = (),
    progress: Callable[[str, float], None] | None = None,
    **options: Any,
) -> TrackRecord:
    """Without a `reference` or a `set_up`, the reference is the first usable frame. `target` may be a function of it.

    `couch_moves` go by their time from the first frame; that at 0 was made after the reference or the set-up scan.
    The other options are those of `begin_tracking`.
    """
    moves, options = dict(couch_moves or {}), {"live": False, "timed": recording.timed, "origin": origin, **options}
    if reference is None and set_up is None:
        if len(recording) == 1:
            raise InputError("The recording holds one frame, so there is no motion to track.")
        if 0 in moves:
            raise InputError("A couch move before the first frame counts only after a set-up: hand that over.")
    if set_up and not (target is None and reference is None and options.get("couch") is None):
        raise InputError("A set-up brings its own reference, target and couch: give no others.")
    if not recording.timed:
        warnings.warn(_UNTIMED, InputWarning, stacklevel=2)
    first = first_usable(recording)
    if set_up:
        monitor = hand_over(*set_up, moves.pop(0, None), first=first, **options)
    else:
        reference = reference or first
        monitor = begin_tracking(reference, target(reference) if callable(target) else target, first=first, **options)
    stated = {time_s: each for time_s, move in moves.items() if (each := stated_move(monitor.record.couch, move))}
    play(monitor.tracker, recording, reset_at, progress, stated)
    return monitor.record


def hand_over(set_up: RegistrationRecord, pair: ImagePair, couch_move: Move | None = None, **options: Any) -> Monitor:
    """Monitor against the plan. Today's scan is the reference, and `couch_move` is the one that was made since.

    `pair` holds the images and the contour that `set_up` was made from.
    """
    result = set_up.judged
    if set_up.rejection:
        raise InputError("The set-up was rejected at sign-off, so it cannot be handed over.")
    if result.verdict is None or result.couch_objection:
        raise InputError(f"The set-up cannot be handed over: {result.couch_objection or 'it has no verdict'}.")
    if result.verdict != Verdict.ACCEPT and not set_up.acceptances:
        raise InputError(
            f'The set-up\'s verdict is "{result.verdict}", and every shift would rest on it: sign it first.'
        )
    if unresolved := [each for each in set_up.conflicts if not each.resolved]:
        raise InputError(f"The set-up cannot be handed over: {unresolved[0].phrase}. {unresolved[0].remedy}")
    if any(each != Fingerprint.of(getattr(pair, role)) for role, each in set_up.fingerprints.items()):
        raise InputError("These are not the images that the set-up was made with.")
    if pair.target is None:
        raise InputError("The set-up's target is missing: hand it over with the images.")
    if couch_move is None and options.get("coordinates") == "couch":
        raise InputError("The frames do not show the couch: state the move made since the set-up, or 0 0 0 for none.")
    if couch_move is not None and options.get("coordinates") == "couch" and set_up.couch:
        with suppress(NoCorrection):
            refuse_a_slip(couch_move, set_up.signed_correction() or set_up.correction())
    live, first, confirmed = options.get("live", True), options.get("first"), options.get("confirmed", ())
    notes = checked_frames(set_up.couch, pair.moving, first, confirmed, now=datetime.now() if live else None)
    between_frames = set_up.couch.initial if set_up.couch else None
    plan = Plan(
        result.fixed_to_moving,
        result.centre_lps,
        result.error_bound_mm or math.inf,
        (result.settings.motion == "rigid" and result.rotation_bound_deg) or math.inf,
        np.eye(4) if between_frames is None else np.linalg.inv(between_frames),
    )
    options.update(plan=plan, couch=None)
    monitor = begin_tracking(pair.moving, pair.target, **options)
    monitor.tracker.check_headers = LaterFrames(confirmed, pair.moving, set_up.couch)
    if "ignore_dates" not in checked_confirmations(confirmed) and (doubt := undated(pair.moving, first, live=live)):
        warnings.warn(doubt, InputWarning, stacklevel=2)
        notes += (doubt,)
    site = monitor.record.site if options.get("site") else set_up.site
    provenance = replace(monitor.record.provenance, notes=(*monitor.record.provenance.notes, *notes))
    record = replace(monitor.record, set_up=set_up, couch=set_up.couch, site=site, provenance=provenance)
    monitor = replace(monitor, record=record)
    if couch_move is not None:
        monitor.move_couch(couch_move)
    return monitor


def begin_tracking(
    reference: Image,
    target: Target | None = None,
    *,
    first: Image | None = None,
    origin: Origin | None = None,
    timed: bool = True,
    couch: Couch | None = None,
    confirmed: Collection[str] = (),
    site: SiteSettings | PathLike | None = None,
    **options: Any,
) -> Monitor:
    """`first` is the session's first usable frame, if one has come. With a `couch`, the record gives corrections."""
    if couch and couch.moving_isocentre_lps:
        raise InputError("A session's frames share the reference's coordinates, so it takes one isocentre.")
    with hashed_models(options) as models:
        tracker = Tracker(reference, target, **options)
    tracker.trace.timed, tracker.check_headers = timed, LaterFrames(confirmed)
    scans = {"fixed": Fingerprint.of(reference), "moving": Fingerprint.of(first)} if first else {}
    headers = HeaderFindings.of(reference, first or reference, None if tracker.trace.plan else target)
    headers = replace(headers, confirmed=checked_confirmations(confirmed))
    provenance = with_header_doubts(Provenance.of(origin or Origin(), models, reference=reference), headers)
    site = read_site(site)
    if unchecked := constancy_objection(site, first):
        tracker.objection = f"{unchecked[0].upper()}{unchecked[1:]}. {REMEDY}"
        provenance = replace(provenance, notes=(*provenance.notes, tracker.objection))
    objection = "no target was given" if couch and target is None else None
    record = TrackRecord(
        site=site.for_a_result,
        trace=tracker.trace,
        scans=scans,
        couch=couch,
        headers=headers,
        couch_objection=objection,
        provenance=provenance,
    )
    return Monitor(tracker, record)
