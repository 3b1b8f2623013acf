"""What `register`, `assess` and `demo` write and print."""

from collections.abc import Mapping
from pathlib import Path

from USRegQALib import words
from USRegQALib.cli.pair import Pair
from USRegQALib.io.atomic import check_replaceable, whole_files, write_text
from USRegQALib.io.overlay import overlay_png, overlay_views
from USRegQALib.io.provenance import file_hash
from USRegQALib.io.result_file import result_record, write_record
from USRegQALib.io.transforms import write_transform
from USRegQALib.radiotherapy.couch import Couch
from USRegQALib.radiotherapy.report.registration import registration_report
from USRegQALib.result import Result

RESULT, TRANSFORM, OVERLAY, REPORT = FILES = ("result.json", "transform.tfm", "overlay.png", "report.html")


def check_folder(folder: Path, inputs: Mapping[str, Path]) -> None:
    """Refuse before the work what would be refused after it."""
    check_replaceable([folder / name for name in FILES], inputs.values())


def save(
    folder: Path, pair: Pair, result: Result, couch: Couch | None, inputs: Mapping[str, Path], subject: str | None
) -> None:
    record = result_record(result, {role: file_hash(path) for role, path in inputs.items()}) | pair.notes
    if couch:
        record |= couch.stored(result)
    views = overlay_views(pair.fixed, pair.moving, pair.target, result, couch.initial if couch else None)
    with whole_files(folder, inputs.values()) as staging:
        write_record(staging / RESULT, record)
        write_transform(staging / TRANSFORM, result.fixed_to_moving)
        (staging / OVERLAY).write_bytes(overlay_png(views, result))
        write_text(staging / REPORT, registration_report(record, pair.fixed, pair.moving, pair.target, subject))


def show(folder: Path, result: Result, couch: Couch | None) -> None:
    print(words.summary(couch.in_one_frame(result) if couch else result))
    if couch:
        print(couch.summary(result))
    print(f"Wrote {', '.join(FILES)} in {folder}")
