"""result.json: a result, with what it came from. It names no image file, since file names often name the patient."""

import json
import warnings
from collections.abc import Mapping
from typing import Any

from USRegQALib.errors import InputError
from USRegQALib.io.atomic import whole_file, write_text
from USRegQALib.io.provenance import file_hash, versions
from USRegQALib.io.reading import InputWarning, PathLike, read_json
from USRegQALib.result import Result

RESULT, TRANSFORM, OVERLAY, REPORT = FILES = ("result.json", "transform.tfm", "overlay.png", "report.html")
"""What a result's folder holds."""
INPUT_OPTIONS = "input_options"
_SAME_FILE = "The planning image and today's are the same file, so this result says nothing about today."


def result_record(result: Result, input_hashes: Mapping[str, str]) -> dict[str, Any]:
    """What result.json holds. `input_hashes` goes by role: "fixed", "moving", "target" and so on."""
    return result.to_dict() | {
        "shift_lps_mm": result.shift_lps_mm.tolist(),
        "rotation_lps_deg": result.rotation_lps_deg.tolist(),
        "seed": result.settings.seed,
        "versions": versions(),
        "input_hashes": dict(input_hashes),
    }


def input_options(**options: Any) -> dict[str, Any]:
    """The key that says how a record's files were read, with only the options that were given."""
    return {INPUT_OPTIONS: {name: value for name, value in options.items() if value}}


def noting_same_file(record: dict[str, Any]) -> dict[str, Any]:
    """A file picked twice gives a perfect match, which no verdict can doubt."""
    if record["input_hashes"]["fixed"] != record["input_hashes"]["moving"]:
        return record
    warnings.warn(_SAME_FILE, InputWarning, stacklevel=2)
    return record | {"notes": [*record.get("notes", ()), _SAME_FILE]}


def write_record(path: PathLike, record: Mapping[str, Any]) -> None:
    # One entry a line keeps the matrices and profiles from burying the verdict.
    lines = (f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in record.items())
    write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")


def write_result(path: PathLike, result: Result, inputs: Mapping[str, PathLike] | None = None) -> None:
    """Write result.json from a script. `inputs` names, by role, the files whose hashes go into it."""
    files = inputs or {}
    with whole_file(path, files.values()) as temporary:
        write_record(temporary, result_record(result, {role: file_hash(file) for role, file in files.items()}))


def read_result(path: PathLike) -> Result:
    """Its verdict is "reject" if a person has rejected it."""
    stored = read_json(path)
    try:
        return Result.as_it_stands(stored)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
