"""The patient's position and the isocentre, from an RT Plan or an RT Ion Plan, or from a structure set's point."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydicom import Dataset

from USRegQALib.errors import InputError
from USRegQALib.imaging import rigid
from USRegQALib.imaging.dicom_source import DicomSource, Point, TreatmentPlan
from USRegQALib.imaging.image import Image
from USRegQALib.io.dicom import patient_id
from USRegQALib.io.dicom.contents import PLAN, STRUCTURE_SET, DicomContents, check_whole
from USRegQALib.io.dicom.rt.registration import into_frame
from USRegQALib.io.dicom.rt.structure_set import frames_of, isocentre_points
from USRegQALib.io.reading import PathLike, reading

_SAME_POINT_MM = 0.05
_PARALLEL_DEG = 0.2


@dataclass(frozen=True)
class _Stated:
    frame_uid: str
    patient_id: str
    positions: tuple[str, ...]
    isocentres_lps: tuple[Point, ...]


def with_plan(image: Image, path: PathLike) -> Image:
    """The image with the plan in that file or folder, in place of any that lay in its own folder."""
    contents = DicomContents.of(Path(path))
    stated = _plans(contents) or _points(contents)
    if not stated:
        raise InputError(f"{path} holds no RT Plan, and no structure set with an isocentre point.")
    return _attached(image, stated, contents, named=True)


def with_plan_among(image: Image, contents: DicomContents) -> Image:
    """The image with any plans that are there, unless it has one."""
    stated = [] if image.dicom and image.dicom.plan else _plans(contents)
    return _attached(image, stated, contents, named=False) if stated else image


def _attached(image: Image, stated: list[_Stated], contents: DicomContents, named: bool) -> Image:
    source = image.dicom or DicomSource()
    # An image that was converted to another format is taken to be the plan's own, as it is for a target.
    frame, patient = source.frame_of_reference_uid, image.patient_id or stated[0].patient_id
    own = [each for each in stated if not frame or each.frame_uid in (frame, "")]
    # Beside the patient's plan there may be others: on a phantom, or on an earlier CT.
    carried = [] if own else list(filter(None, (_carried(each, image, contents) for each in stated)))
    used = own or carried or stated
    isocentres: list[Point] = []
    for point in (point for each in used for point in each.isocentres_lps):
        if all(math.dist(point, other) > _SAME_POINT_MM for other in isocentres):
            isocentres.append(point)
    plan = TreatmentPlan(
        tuple(dict.fromkeys(position for each in used for position in each.positions)),
        tuple(isocentres),
        other_frame=not (own or carried),
        other_patient=any(each.patient_id not in (patient, "") for each in used),
        named=named,
        carried=bool(carried),
    )
    return replace(image, patient_id=patient, dicom=replace(source, plan=plan))


def _carried(stated: _Stated, image: Image, contents: DicomContents) -> _Stated | None:
    """An isocentre stands for the room's origin and axes, so it has no place in a frame that is turned against them."""
    if (matrix := into_frame(stated.frame_uid, image, contents)) is None:
        return None
    parallel = np.linalg.norm(rigid.rotation_deg(matrix)) < _PARALLEL_DEG
    points = [tuple(rigid.apply(matrix, point).round(4).tolist()) for point in stated.isocentres_lps if parallel]
    return replace(stated, isocentres_lps=tuple(points))


def _plans(contents: DicomContents) -> list[_Stated]:
    found = []
    for path, header in contents.objects(PLAN).items():
        with reading(path, "RT Plan"):
            check_whole(header)
            if header.get("ApprovalStatus") != "REJECTED" or path == contents.path:
                found.append(_Stated(_frame(header, contents), patient_id(header), *_set_up(header)))
    return found


def _points(contents: DicomContents) -> list[_Stated]:
    """Imaging systems in the treatment room export the machine's isocentre as a point of a structure set."""
    return [
        _Stated(frame_uid, patient_id(header), (), (point,))
        for path, header in contents.objects(STRUCTURE_SET).items()
        for frame_uid, point in isocentre_points(path, header)
    ]


def _frame(plan: Dataset, contents: DicomContents) -> str:
    """A plan need not name its frame. It is then that of its structure set."""
    if plan.get("FrameOfReferenceUID"):
        return str(plan.FrameOfReferenceUID)
    wanted = {each.get("ReferencedSOPInstanceUID") for each in plan.get("ReferencedStructureSetSequence") or ()}
    sets = (each for each in contents.headers.get(STRUCTURE_SET, {}).values() if each.get("SOPInstanceUID") in wanted)
    return next((frame for each in sets for frame in frames_of(each).values()), "")


def _set_up(plan: Dataset) -> tuple[tuple[str, ...], tuple[Point, ...]]:
    beams = [*(plan.get("BeamSequence") or ()), *(plan.get("IonBeamSequence") or ())]
    set_ups = list(plan.get("PatientSetupSequence") or ())
    in_use = {beam.get("ReferencedPatientSetupNumber") for beam in beams}
    set_ups = [each for each in set_ups if each.get("PatientSetupNumber") in in_use] or set_ups
    positions = tuple(filter(None, (str(each.get("PatientPosition") or "").strip().upper() for each in set_ups)))
    if plan.get("RTPlanGeometry") == "TREATMENT_DEVICE":  # Its coordinates are not the patient's.
        return positions, ()
    # The first control point has the isocentre, and a later one only if it changes.
    points = (
        np.asarray_chkfinite(control.IsocenterPosition, float).reshape(3)
        for beam in beams
        for control in beam.get("ControlPointSequence") or beam.get("IonControlPointSequence") or ()
        if control.get("IsocenterPosition")
    )
    return positions, tuple(dict.fromkeys(tuple(point.round(4).tolist()) for point in points))
