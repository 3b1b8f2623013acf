"""What the DICOM headers of an image say about whose it is, and when and in which frame it was taken."""

from dataclasses import dataclass
from datetime import date, time

Point = tuple[float, ...]


@dataclass(frozen=True)
class TreatmentPlan:
    """What the plans that go with an image say about the set-up. It identifies nobody."""

    positions: tuple[str, ...] = ()
    isocentres_lps: tuple[Point, ...] = ()
    """Each different one, in the image's coordinates."""
    other_frame: bool = False
    """Whether the plan names another frame of reference than the image's, and nothing relates the two."""
    other_patient: bool = False
    named: bool = False
    """Whether the user named the plan, and it did not merely lie in the image's folder."""
    carried: bool = False
    """Whether a registration object took it into the image's frame."""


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
    path: str = ""
    """The file or folder that it was read from."""
    index_to_lps: tuple[float, ...] = ()
    """Where the files put it, row by row."""
    spacing_mm: tuple[float, ...] = ()
    """Along i, j and k, where the files state one that can be trusted."""
    name_checksum: str = ""
    """16 bits of the patient's name: enough to tell two names apart, and too few to give one away."""
    plan: TreatmentPlan | None = None
    ct_positions: tuple[str, ...] = ()
    """The patient's position in each CT that shares its folder and its frame."""
    registered_frames: tuple[tuple[str, tuple[float, ...]], ...] = ()
    """Each frame that a registration object in its folder relates to its own, with the 4x4 matrix from there."""
    carried: bool = False
    """For a target: whether a registration object took it into the planning image's frame."""
