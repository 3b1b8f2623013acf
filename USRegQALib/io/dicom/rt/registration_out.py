"""Writing a rigid transform as a Spatial Registration object (PS3.3 A.39.1)."""

import unicodedata
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import numpy as np
from pydicom import Dataset, FileMetaDataset, dcmwrite, uid
from pydicom.valuerep import format_number_as_ds

from USRegQALib import __version__
from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.dicom_source import DicomSource
from USRegQALib.imaging.image import Image
from USRegQALib.io.atomic import whole_file
from USRegQALib.io.reading import PathLike

_MAY_BE_EMPTY = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "ReferringPhysicianName", "AccessionNumber"),
    *("StudyDate", "StudyTime", "StudyID", "SeriesNumber", "PositionReferenceIndicator", "Laterality"),
)
_LONGEST_TEXT = 64


def write_registration(
    path: PathLike,
    fixed_to_moving: Array,
    fixed: Image,
    moving: Image,
    *,
    signer: str,
    signed: datetime,
    comment: str,
    by_content: bool,
    inputs: Iterable[PathLike] = (),
) -> None:
    """In the planning image's study and frame of reference. The same arguments give the same object, UIDs and all.

    `by_content` says that the images' content gave the match, and not a person or another program.
    """
    planning, today = _source(fixed, "The planning image"), _source(moving, "Today's image")
    method = ("125024", "Image Content-based Alignment") if by_content else None
    seed = [planning.series_uid, today.series_uid, str(fixed_to_moving.tolist()), signer, signed.isoformat()]
    day, clock = signed.strftime("%Y%m%d"), signed.strftime("%H%M%S")
    registration = _item(
        **dict.fromkeys(_MAY_BE_EMPTY, "") | dict(planning.patient_and_study),
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=uid.SpatialRegistrationStorage,
        SOPInstanceUID=uid.generate_uid(entropy_srcs=["instance", *seed]),
        StudyInstanceUID=planning.study_uid,
        SeriesInstanceUID=uid.generate_uid(entropy_srcs=["series", *seed]),
        FrameOfReferenceUID=planning.frame_of_reference_uid,
        Modality="REG",
        SeriesDescription="USRegQA signed registration",
        Manufacturer="USRegQA",
        SoftwareVersions=__version__,
        ContentDate=day,
        ContentTime=clock,
        InstanceNumber=1,
        ContentLabel="USREGQA",
        ContentDescription=_text(comment),
        ContentCreatorName=_text(signer),
        RegistrationSequence=[
            _registered(planning, np.eye(4), ("125021", "Frame of Reference Identity"), "The planning image"),
            _registered(today, np.linalg.inv(_exactly_rigid(fixed_to_moving)), method, comment),
        ],
        ReferencedSeriesSequence=[_series(each) for each in (planning, today) if each.study_uid == planning.study_uid],
    )
    if today.study_uid != planning.study_uid:
        other = _item(StudyInstanceUID=today.study_uid, ReferencedSeriesSequence=[_series(today)])
        registration.StudiesContainingOtherReferencedInstancesSequence = [other]
    registration.file_meta = FileMetaDataset(_item(TransferSyntaxUID=uid.ExplicitVRLittleEndian))
    with whole_file(path, inputs) as temporary:
        dcmwrite(temporary, registration, enforce_file_format=True)


def _source(image: Image, name: str) -> DicomSource:
    source = image.dicom
    if source is None or not source.index_to_lps:
        raise InputError(f"{name} was not read from DICOM, so a DICOM registration cannot refer to it.")
    if not (source.frame_of_reference_uid and image.patient_axes):
        raise InputError(f"{name} lies in no DICOM frame of reference, so a DICOM registration cannot place it.")
    if not image.lies_as_stated:
        raise InputError(f"{name} was moved or given another spacing, so the result does not hold for its DICOM files.")
    if not (source.study_uid and source.series_uid and all(map(all, source.instances))):
        raise InputError(f"{name} lacks a study, series or instance UID, so a DICOM registration cannot refer to it.")
    return source


def _exactly_rigid(matrix: Array) -> Array:
    """A matrix that was typed, or read from text, is orthonormal only to its last digit."""
    left, _, right = np.linalg.svd(matrix[:3, :3])
    exact = matrix.copy()
    exact[:3, :3] = left @ right
    return exact


def _registered(source: DicomSource, matrix: Array, method: tuple[str, str] | None, comment: str) -> Dataset:
    numbers = [format_number_as_ds(round(value, 10) + 0.0) for value in matrix.ravel().tolist()]
    step = _item(FrameOfReferenceTransformationMatrixType="RIGID", FrameOfReferenceTransformationMatrix=numbers)
    codes = [_item(CodeValue=method[0], CodingSchemeDesignator="DCM", CodeMeaning=method[1])] if method else []
    registration = _item(
        FrameOfReferenceTransformationComment=_text(comment), RegistrationTypeCodeSequence=codes, MatrixSequence=[step]
    )
    return _item(
        FrameOfReferenceUID=source.frame_of_reference_uid,
        ReferencedImageSequence=_instances(source),
        MatrixRegistrationSequence=[registration],
    )


def _series(source: DicomSource) -> Dataset:
    return _item(SeriesInstanceUID=source.series_uid, ReferencedInstanceSequence=_instances(source))


def _instances(source: DicomSource) -> list[Dataset]:
    return [_item(ReferencedSOPClassUID=kind, ReferencedSOPInstanceUID=own) for kind, own in source.instances]


def _text(text: str) -> str:
    """Without what DICOM takes for a separator, and within its length however a reader counts."""
    plain = "".join(" " if each in "\\^=" or unicodedata.category(each)[0] == "C" else each for each in text)
    return plain.encode()[:_LONGEST_TEXT].decode(errors="ignore").strip()


def _item(**attributes: Any) -> Dataset:
    item = Dataset()
    for keyword, value in attributes.items():
        setattr(item, keyword, value)
    return item
