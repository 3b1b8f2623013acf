"""Whether a session's frames belong with a set-up scan and with each other, by their DICOM headers."""

from collections.abc import Collection
from dataclasses import replace
from datetime import date, datetime, time, timedelta

import numpy as np

from USRegQALib.confirmations import checked_confirmations, option_for
from USRegQALib.errors import InputError
from USRegQALib.imaging.dicom_source import DicomSource
from USRegQALib.imaging.headers import HeaderFindings
from USRegQALib.imaging.image import Image
from USRegQALib.radiotherapy.couch import Couch

_ONE_FRACTION = timedelta(hours=2)
"""A fraction may run past midnight."""
_SET_UP = "the set-up scan"


def checked_frames(
    couch: Couch | None, scan: Image, first: Image | None, confirmed: Collection[str], *, now: datetime | None
) -> tuple[str, ...]:
    """Refuse a conflict that is not `confirmed`, and return notes of those that are. Live frames date from `now`."""
    found = _conflicts(first, scan, _SET_UP, couch, now)
    if refusal := _refusal(found, confirmed, "Hand over this session's own set-up, or confirm that this is it"):
        raise InputError(f"The frames have {refusal}")
    return tuple(f"The frames have {phrase}. The user confirmed the set-up." for phrase in found.values())


def undated(scan: Image, first: Image | None, *, live: bool) -> str | None:
    """A warning where no date shows that the set-up is of this session's day."""
    if _source(scan).acquisition_date is None:
        lacks = "The set-up scan's file has"
    elif not live and _source(first).acquisition_date is None:
        lacks = "The frames have"
    else:
        return None
    return f"{lacks} no date, so the set-up may be an old one: check that it is this session's."


class LaterFrames:
    """Refuses each frame whose headers conflict with the session's first, or with the `set_up` scan."""

    def __init__(self, confirmed: Collection[str], set_up: Image | None = None, couch: Couch | None = None) -> None:
        self._confirmed, self._set_up, self._couch = confirmed, set_up and _headers_of(set_up), couch
        self._first: Image | None = None

    def __call__(self, frame: Image) -> None:
        if frame.dicom is None:
            return
        found = _conflicts(frame, self._first, "the first frame") if self._first else {}
        found |= _conflicts(frame, self._set_up, _SET_UP, self._couch) if self._set_up else {}
        if refusal := _refusal(found, self._confirmed, "Leave it out, or confirm that it belongs to this session"):
            raise InputError(f"This frame has {refusal}")
        self._first = self._first or _headers_of(frame)


def _headers_of(image: Image) -> Image:
    """Without the voxels, whose memory the caller may use again."""
    return replace(image, voxels=np.broadcast_to(np.uint8(0), image.voxels.shape))


def _conflicts(
    frame: Image | None, other: Image, name: str, couch: Couch | None = None, now: datetime | None = None
) -> dict[str, str]:
    """What the frame has against the `other`, by the confirmation that would waive it."""
    own, others, found = _source(frame), _source(other), {}
    if frame and HeaderFindings.of(other, frame, None).same_frame is False:
        found["same_frame"] = f"another DICOM frame of reference than {name}"
    positions = [each for each in (others.patient_position, couch and couch.position) if each]
    if positions and own.patient_position not in ("", *positions):
        found["override_position"] = f"the position {own.patient_position}, where {name} has {positions[-1]}"
    taken = (now.date(), now.time()) if now and not own.acquisition_date else _taken(own)
    if _on_other_days(*_taken(others), *taken):
        found["ignore_dates"] = f"another date than {name}"
    return found


def _refusal(found: dict[str, str], confirmed: Collection[str], remedy: str) -> str | None:
    if not (unresolved := [name for name in found if name not in checked_confirmations(confirmed)]):
        return None
    return f"{', and '.join(found[name] for name in unresolved)}. {remedy} ({' '.join(map(option_for, unresolved))})."


def _source(image: Image | None) -> DicomSource:
    return (image and image.dicom) or DicomSource()


def _taken(source: DicomSource) -> tuple[date | None, time | None]:
    return source.acquisition_date, source.acquisition_time


def _on_other_days(day: date | None, at: time | None, later_day: date | None, later_at: time | None) -> bool:
    if day is None or later_day is None or day == later_day:
        return False
    if at is None or later_at is None:
        return True
    return abs(datetime.combine(later_day, later_at, None) - datetime.combine(day, at, None)) > _ONE_FRACTION
