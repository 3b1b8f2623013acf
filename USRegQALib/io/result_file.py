"""result.json: a result, with what it came from. It names no image file, since file names often name the patient."""

import json
from collections.abc import Mapping
from typing import Any

from USRegQALib.errors import InputError
from USRegQALib.io.atomic import whole_file, write_text
from USRegQALib.io.provenance import file_hash, versions
from USRegQALib.io.reading import PathLike, read_json
from USRegQALib.result import Result


def result_record(result: Result, input_hashes: Mapping[str, str]) -> dict[str, Any]:
    """What result.json holds. `input_hashes` goes by role: "fixed", "moving", "target" and so on."""
    return result.to_dict() | {
        "shift_lps_mm": result.shift_lps_mm.tolist(),
        "rotation_lps_deg": result.rotation_lps_deg.tolist(),
        "seed": result.settings.seed,
        "versions": versions(),
        "input_hashes": dict(input_hashes),
    }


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
