"""Whether a session's frames belong with a set-up scan, by their DICOM headers."""

from collections.abc import Collection
from datetime import date, datetime, time, timedelta

from USRegQALib.confirmations import checked_confirmations, option_for
from USRegQALib.errors import InputError
from USRegQALib.imaging.dicom_source import DicomSource
from USRegQALib.imaging.headers import HeaderFindings
from USRegQALib.imaging.image import Image
from USRegQALib.radiotherapy.couch import Couch

_ONE_FRACTION = timedelta(hours=2)
"""A fraction may run past midnight."""


def checked_frames(
    couch: Couch | None, scan: Image, first: Image | None, confirmed: Collection[str], *, now: datetime | None
) -> tuple[str, ...]:
    """Refuse a conflict that is not `confirmed`, and return notes of those that are. Live frames date from `now`."""
    set_up, frames = scan.dicom or DicomSource(), (first and first.dicom) or DicomSource()
    found = {}
    if first and HeaderFindings.of(scan, first, None).same_frame is False:
        found["same_frame"] = "The frames have another DICOM frame of reference than the set-up scan"
    positions = [each for each in (set_up.patient_position, couch and couch.position) if each]
    if positions and frames.patient_position not in ("", *positions):
        found["override_position"] = f"The frames' position is {frames.patient_position}, the set-up's {positions[-1]}"
    taken = (now.date(), now.time()) if now and not frames.acquisition_date else _taken(frames)
    if _on_other_days(*_taken(set_up), *taken):
        found["ignore_dates"] = "The set-up scan is from another day than the frames"
    if unresolved := [name for name in found if name not in checked_confirmations(confirmed)]:
        causes, flags = ". ".join(found[name] for name in unresolved), " ".join(map(option_for, unresolved))
        raise InputError(f"{causes}. Hand over this session's own set-up, or confirm that this is it ({flags}).")
    return tuple(f"{phrase}. The user confirmed the set-up." for phrase in found.values())


def _taken(source: DicomSource) -> tuple[date | None, time | None]:
    return source.acquisition_date, source.acquisition_time


def _on_other_days(day: date | None, at: time | None, later_day: date | None, later_at: time | None) -> bool:
    if day is None or later_day is None or day == later_day:
        return False
    if at is None or later_at is None:
        return True
    return abs(datetime.combine(later_day, later_at, None) - datetime.combine(day, at, None)) > _ONE_FRACTION
