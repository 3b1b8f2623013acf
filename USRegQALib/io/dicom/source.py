"""Whose images these are, and when and in which frame of reference they were taken."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, time

from pydicom import Dataset
from pydicom.valuerep import DA, TM

from USRegQALib.imaging.dicom_source import DicomSource

_PATIENT_AND_STUDY = (
    *("PatientName", "PatientID", "IssuerOfPatientID", "PatientBirthDate", "PatientSex"),
    *("StudyDate", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName", "PositionReferenceIndicator"),
)


def source_of(headers: Sequence[Dataset]) -> DicomSource:
    """From the headers of one series' files, in their order of acquisition."""
    first = headers[0]

    def text(keyword: str) -> str:
        return str(first.get(keyword) or "").strip()

    return DicomSource(
        text("FrameOfReferenceUID"),
        text("PatientPosition").upper(),
        *_acquired(first),
        text("Modality"),
        text("StudyInstanceUID"),
        text("SeriesInstanceUID"),
        tuple((uid_in(header, "SOPClassUID"), uid_in(header, "SOPInstanceUID")) for header in headers),
        tuple((keyword, text(keyword)) for keyword in _PATIENT_AND_STUDY if keyword in first),
        name_checksum=_checksum(text("PatientName")),
    )


def _checksum(name: str) -> str:
    """Of the name's first spelling, whatever its capitals and separators."""
    letters = "".join(filter(str.isalnum, name.lstrip("=").partition("=")[0].casefold()))
    return letters and hashlib.sha256(letters.encode()).hexdigest()[:4]


def uid_in(header: Dataset, keyword: str) -> str:
    """Taken from the bytes, since a long series has one to parse for each slice."""
    value = getattr(header.get_item(keyword), "value", None) or ""
    return (value.decode("ascii", "replace") if isinstance(value, bytes) else str(value)).strip("\0 ")


def _acquired(header: Dataset) -> tuple[date | None, time | None]:
    """The nearest that the header comes to the moment of the scan. A date and a time are taken from one pair only."""
    both = str(header.get("AcquisitionDateTime") or "").replace("-", "+").partition("+")[0]
    events = ("Acquisition", "Content", "Series", "Study")
    for day, clock in [(both[:8], both[8:]), *((header.get(f"{e}Date"), header.get(f"{e}Time")) for e in events)]:
        with suppress(ValueError):
            if day:
                found = date.fromordinal(DA(str(day)).toordinal())
                return found, time.fromisoformat(TM(str(clock)).isoformat()) if clock else None
    return None, None
