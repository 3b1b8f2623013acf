"""What the DICOM headers of a volume or a segment stated, kept with its node so that a saved scene still knows."""

import json
from dataclasses import asdict, replace
from datetime import date, time
from functools import lru_cache

import vtk

from USRegQALib.errors import InputError
from USRegQALib.imaging.dicom_source import DicomSource, TreatmentPlan
from USRegQALib.json_form import as_tuples
from USRegQALib.scene.nodes.mrml import Node

HEADERS = "USRegQA.DicomHeaders"
"""A volume's attribute, and a segment's tag."""


def headers_text(source: DicomSource | None) -> str | None:
    """Without the patient's name, ID and birth date."""
    return json.dumps(asdict(replace(source, patient_and_study=())), default=str) if source else None


@lru_cache(maxsize=8)
def headers_from(text: str | None) -> DicomSource | None:
    if not text:
        return None
    try:
        values = {name: as_tuples(value) for name, value in json.loads(text).items()}
        day, clock, plan = (values[name] for name in ("acquisition_date", "acquisition_time", "plan"))
        values.update(
            acquisition_date=day and date.fromisoformat(day),
            acquisition_time=clock and time.fromisoformat(clock),
            plan=plan and TreatmentPlan(**{name: as_tuples(value) for name, value in plan.items()}),
        )
        return DicomSource(**values)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"The attribute {HEADERS} of an input was changed: load its folder again.") from error


def tag_segment(segment: Node, patient_hash: str, source: DicomSource | None) -> None:
    """A structure states only its patient and its frame. Tags are saved between colons and bars, so it is no JSON."""
    if source is not None:
        segment.SetTag(HEADERS, f"{patient_hash},{source.carried:d},{source.frame_of_reference_uid}")


def segment_headers(segment: Node) -> tuple[str, DicomSource | None]:
    tag = vtk.reference("")
    if not segment.GetTag(HEADERS, tag):
        return "", None
    patient_hash, carried, frame_uid, *_ = f"{tag.get()},,".split(",")
    return patient_hash, DicomSource(frame_uid, carried=carried == "1")
