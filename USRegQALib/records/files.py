"""Records from and to JSON."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from USRegQALib.errors import InputError
from USRegQALib.io.reading import PathLike, read_json
from USRegQALib.json_form import opening
from USRegQALib.radiotherapy.study.rows import Study
from USRegQALib.records.commissioning import CommissioningRecord
from USRegQALib.records.constancy import ConstancyRecord
from USRegQALib.records.course import CourseRecord
from USRegQALib.records.record import Record
from USRegQALib.records.registration import RegistrationRecord
from USRegQALib.records.study import StudyRecord
from USRegQALib.records.track import TrackRecord
from USRegQALib.result import Result

_KINDS: dict[type[Record], str] = {
    RegistrationRecord: "fixed_to_moving_lps",
    TrackRecord: "frames",
    CommissioningRecord: "checks",
    StudyRecord: "cases",
    CourseRecord: "plan_key",
    ConstancyRecord: "scale_percent",
}
"""Each with the key by which it is known in version 1, which stated no kind."""
RECORD_FILES = tuple(kind.FILE for kind in _KINDS)


def record_from_dict(stored: Mapping[str, Any]) -> Record:
    """A record of whichever kind the stored form is."""
    with opening(stored, "record"):
        for kind, key in _KINDS.items():
            if stored["kind"] == kind.KIND if "kind" in stored else key in stored:
                return kind.from_dict(stored)
    raise InputError("This is not a USRegQA result, track, commissioning or study.")


def read_record(path: PathLike) -> Record:
    """A result.json, track.json, commissioning.json or study.json, with its provenance and sign-offs."""
    stored = read_json(path)
    try:
        return record_from_dict(stored)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def read_as[Kind: Record](kind: type[Kind], path: PathLike) -> Kind:
    if not isinstance(record := read_record(path), kind):
        raise InputError(f"{path} holds a {record.KIND}, not a {kind.KIND}.")
    return record


def read_result(path: PathLike) -> Result:
    """Its verdict is "reject" while a person's rejection stands."""
    return read_as(RegistrationRecord, path).result


def read_study(folder: PathLike) -> Study:
    """The finished batch in a folder."""
    return read_as(StudyRecord, Path(folder, StudyRecord.FILE)).study(Path(folder))


def record_text(record: Record) -> str:
    # One entry a line keeps the matrices and profiles from burying the verdict.
    lines = (f"  {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in record.to_dict().items())
    return "{\n" + ",\n".join(lines) + "\n}\n"
