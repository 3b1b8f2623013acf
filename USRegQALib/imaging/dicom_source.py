"""What the DICOM headers of an image say about whose it is, and when and in which frame it was taken."""

from dataclasses import dataclass
from datetime import date, time


@dataclass(frozen=True, repr=False)
class DicomSource:
    """It identifies a patient, so it is never shown, and no record stores it. What the files leave out is empty."""

    frame_of_reference_uid: str = ""
    """Of the coordinates that the image was placed in."""
    patient_position: str = ""
    """Such as "HFS"."""
    acquisition_date: date | None = None
    acquisition_time: time | None = None
    """Of the first slice or frame, by the scanner's clock."""
    modality: str = ""
    study_uid: str = ""
    series_uid: str = ""
    instances: tuple[tuple[str, str], ...] = ()
    """Each file's SOP Class UID and SOP Instance UID."""
    patient_and_study: tuple[tuple[str, str], ...] = ()
    """By keyword, the attributes that a new object in the same study must repeat, exactly as the files have them."""
