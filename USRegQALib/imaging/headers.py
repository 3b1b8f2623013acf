"""How the DICOM headers of a registration's inputs compare. It holds no name, ID, UID or date, so it can be stored."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from USRegQALib.confirmations import checked_confirmations
from USRegQALib.imaging.dicom_source import DicomSource, Point, TreatmentPlan
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.target import Target
from USRegQALib.json_form import as_tuples


@dataclass(frozen=True)
class HeaderFindings:
    """The defaults are those of files that state nothing."""

    positions: tuple[tuple[str, str], ...] = ()
    """Who states a position, and which, such as ("the plan", "HFS"). The plan comes first."""
    same_frame: bool | None = None
    """Of the two images. None unless both name their frame of reference, and lie in it."""
    in_other_frame: tuple[str, ...] = ()
    """Which of "the target", "the plan" and "today's plan" name another frame than their image."""
    carried: tuple[str, ...] = ()
    """Which of them a registration object took into their image's frame."""
    patients_differ: bool = False
    plan_is_later: bool = False
    """Whether the planning image is dated after today's."""
    has_plan: bool = False
    isocentres_lps: tuple[Point, ...] = ()
    """The plan's, in the planning image."""
    moving_isocentres_lps: tuple[Point, ...] = ()
    """Those of a plan that the user named for today's image."""
    names_differ: bool = False
    """Whether `patients_differ` rests on the images' names, as one of them has no ID."""
    respaced: tuple[tuple[str, str, str], ...] = ()
    """Each image that was given another spacing than its files state: which, the given one and the stated one."""
    confirmed: tuple[str, ...] = ()
    """What the user has stated, from `CONFIRMATIONS`."""

    @classmethod
    def of(cls, fixed: Image, moving: Image, target: Target | None) -> Self:
        images = [fixed, moving, *([target] if isinstance(target, Image) else [])]
        planning, today, drawn, *_ = [*(image.dicom or DicomSource() for image in images), DicomSource()]
        plan, todays_plan = planning.plan or TreatmentPlan(), today.plan or TreatmentPlan()
        # A plan that merely lies beside today's image may hold another system's match in its isocentre. One that a
        # registration took there certainly does, and would hide the target's motion.
        named = todays_plan if todays_plan.named else TreatmentPlan()
        named = TreatmentPlan(other_frame=True) if named.carried else named
        stated = {
            "the plan": plan.positions,
            "the planning CT": planning.ct_positions,
            "the planning image": (planning.patient_position,),
            "today's plan": todays_plan.positions,
            "today's image": (today.patient_position,),
        }
        same_frame = _same_frame(planning, today) if fixed.patient_axes and moving.patient_axes else None
        # The headers no longer speak for an image that has been moved.
        if same_frame and not (_is_in_place(fixed) and _is_in_place(moving)):
            same_frame = None
        parts = {
            "the target": (_same_frame(planning, drawn) is False, drawn.carried),
            "the plan": (plan.other_frame, plan.carried),
            "today's plan": (named.other_frame, False),
        }
        patients = {image.patient_id for image in images} - {""}
        names = set() if fixed.patient_id and moving.patient_id else {planning.name_checksum, today.name_checksum}
        names_differ = len(names - {""}) > 1
        spacings = {
            who: image.spacing_against(source.spacing_mm)
            for who, image, source in (("the planning image", fixed, planning), ("today's image", moving, today))
            if source.spacing_mm
        }
        return cls(
            tuple((who, position) for who, positions in stated.items() for position in positions if position),
            same_frame,
            tuple(name for name, (other_frame, _) in parts.items() if other_frame),
            tuple(name for name, (_, carried) in parts.items() if carried),
            len(patients) > 1 or names_differ or plan.other_patient or todays_plan.other_patient,
            _is_later(planning, today),
            planning.plan is not None,
            plan.isocentres_lps if fixed.lies_as_stated else (),
            named.isocentres_lps if moving.lies_as_stated else (),
            names_differ,
            tuple((who, *both) for who, both in spacings.items() if both),
        )

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        values = {name: as_tuples(value) for name, value in stored.items()}
        values["confirmed"] = checked_confirmations(values.get("confirmed", ()))
        return cls(**values)


def _is_in_place(image: Image) -> bool:
    """Where its files put it but for its spacing, which is a finding of its own."""
    if image.dicom and image.dicom.spacing_mm and isinstance(image.geometry, Grid):
        back = np.diag([*(image.dicom.spacing_mm / image.spacing_mm), 1])
        image = replace(image, geometry=Grid(image.geometry.index_to_lps @ back))
    return image.lies_as_stated


def _same_frame(first: DicomSource, second: DicomSource) -> bool | None:
    frames = first.frame_of_reference_uid, second.frame_of_reference_uid
    return frames[0] == frames[1] if all(frames) else None


def _is_later(first: DicomSource, second: DicomSource) -> bool:
    if not (first.acquisition_date and second.acquisition_date):
        return False
    if first.acquisition_date == second.acquisition_date and first.acquisition_time and second.acquisition_time:
        return first.acquisition_time > second.acquisition_time
    return first.acquisition_date > second.acquisition_date
