"""What `register`, `assess`, `demo` and `report` write and print."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from USRegQALib import words
from USRegQALib.cli.pair import Pair
from USRegQALib.io.atomic import check_replaceable, utf8, whole_files
from USRegQALib.io.overlay import overlay_png
from USRegQALib.io.provenance import file_hash
from USRegQALib.io.reading import name_for_itk
from USRegQALib.io.result_file import (
    FILES,
    OVERLAY,
    REPORT,
    RESULT,
    TRANSFORM,
    noting_same_file,
    result_record,
    write_record,
)
from USRegQALib.io.transforms import write_transform
from USRegQALib.radiotherapy.couch import Couch
from USRegQALib.reports.registration import record_views, report_with_views
from USRegQALib.result import Result


def check_folder(folder: Path, inputs: Mapping[str, Path]) -> None:
    """Refuse before the work what would be refused after it."""
    name_for_itk(folder)
    check_replaceable([folder / name for name in FILES], inputs.values())


def save(
    folder: Path, pair: Pair, result: Result, couch: Couch | None, inputs: Mapping[str, Path], subject: str | None
) -> None:
    hashes = {role: file_hash(path) for role, path in inputs.items()}
    record = noting_same_file(result_record(result, hashes) | pair.stored)
    if couch:
        record |= couch.stored(result)
    drawn = drawings(record, pair, subject)
    with whole_files(folder, inputs.values()) as staging:
        write_record(staging / RESULT, record)
        write_transform(staging / TRANSFORM, result.fixed_to_moving)
        for name, content in drawn.items():
            (staging / name).write_bytes(content)


def drawings(record: Mapping[str, Any], pair: Pair, subject: str | None) -> dict[str, bytes]:
    """The files that show a stored result, by name. Each gives the verdict, so a sign-off draws them again."""
    views = record_views(record, pair.fixed, pair.moving, pair.target)
    overlay = overlay_png(views, Result.as_it_stands(record))
    return {OVERLAY: overlay, REPORT: utf8(report_with_views(record, views, subject))}


def show(folder: Path, result: Result, couch: Couch | None) -> None:
    print(words.summary(couch.in_one_frame(result) if couch else result))
    if couch:
        print(couch.summary(result))
    print(f"Wrote {', '.join(FILES)} in {folder}")
