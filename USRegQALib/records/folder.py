"""A record's place in a folder, where nothing that a person signed is lost. Hold `io.lock.locked` around any change."""

import hashlib
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from USRegQALib.errors import InputError
from USRegQALib.io.atomic import utf8, whole_files
from USRegQALib.io.hashes import file_hash
from USRegQALib.io.lock import locked
from USRegQALib.io.reading import PathLike
from USRegQALib.records.files import RECORD_FILES, read_record, record_text
from USRegQALib.records.provenance import Origin, Provenance
from USRegQALib.records.record import Record
from USRegQALib.records.registration import RegistrationRecord
from USRegQALib.records.signoff import LATEST
from USRegQALib.records.study import StudyRecord
from USRegQALib.result import Result

TRANSFORM, OVERLAY, REPORT, TRACK_TABLE = "transform.tfm", "overlay.png", "report.html", "track.csv"
CONSTANCY_TABLE = "constancy.csv"
SUPERSEDED = "superseded.json"
"""The result of a batch's case that no longer holds."""
HISTORY = "history"
"""Holds a folder for each signed record that was replaced."""


def signed_records(path: Path) -> list[Record]:
    """Every signed record that is, or once was, at this place."""
    places = [path, path.with_name(SUPERSEDED), *sorted(path.with_name(HISTORY).glob("*/*.json"))]
    try:
        return [read_record(each) for each in places if _is_signed(each)]
    except InputError as error:
        raise InputError(f"{error} It may hold a rejection: mend it, or move it out of the folder.") from error


def with_history[Kind: Record](record: Kind, path: Path) -> Kind:
    """The record as the successor of those that were signed at this place for the same images."""
    # A record that does not say what its images were may well be of the same ones.
    earlier = [each for each in signed_records(path) if record.same_images(each) is not False]
    own, longest = record.sign_offs, max((each.lapsed().sign_offs for each in earlier), key=len, default=())
    if len(longest) > len(own) and longest[: len(own)] == own:
        record = replace(record, sign_offs=own + longest[len(own) :])
    return record.heeding(earlier)


def result_places(folder: Path) -> list[Path]:
    """Where a folder's own registration lies, and that of each case in it."""
    return [each / RegistrationRecord.FILE for each in (folder, *sorted(folder.glob("*/")))]


def rejected_in(folder: Path) -> list[Record]:
    """Each record of `result_places` that someone has ever rejected, so that none sheds a rejection with its name."""
    records = []
    for path in result_places(folder):
        with suppress(InputError, OSError):  # A run into that very place gives the error.
            records += signed_records(path)
    return [record for record in records if any(each.rejects for each in record.sign_offs)]


def study_around(folder: Path) -> Path | None:
    """The folder of the batch that this is a case of."""
    above = folder.resolve().parent
    return above if (above / StudyRecord.FILE).is_file() else None


def with_rejections[Kind: Record](record: Kind, path: Path) -> Kind:
    """`with_history`, and any rejection of the same images in the folder's cases or in the study around it."""
    rejected = rejected_in(study_around(path.parent) or path.parent)
    return with_history(record, path).heeding(filter(record.same_images, rejected))


def keep_others_signed(folder: Path, own: str = "") -> None:
    """Before the folder's report is replaced: records of all kinds share it. `own` is the writer's record file."""
    for name in RECORD_FILES:
        if name != own:
            keep_if_signed(folder / name)


def keep_if_signed(path: Path) -> None:
    """Copy a signed record into the history, with the report and the overlay that its signers saw."""
    if _is_signed(path):
        kept = path.with_name(HISTORY) / hashlib.sha256(path.read_bytes()).hexdigest()[:12]
        if not any(kept.glob("*.json")):
            drawings = () if path.name == SUPERSEDED else map(path.with_name, (REPORT, OVERLAY))
            with whole_files(kept) as staging:
                for each in filter(Path.is_file, (path, *drawings)):
                    shutil.copy2(each, staging)


@contextmanager
def replacing(path: Path, record: Record, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Yield a folder for the files that go with the record. They all take their places together."""
    keep_others_signed(path.parent, record.FILE)
    with whole_files(path.parent, inputs) as staging:
        (staging / path.name).write_bytes(utf8(record_text(record)))
        yield staging
        keep_if_signed(path)


def write_result(path: PathLike, result: Result, inputs: Mapping[str, PathLike] | None = None) -> None:
    """Write result.json from a script. `inputs` names, by role, the files whose hashes go into it."""
    path, files = Path(path), inputs or {}
    provenance = Provenance.of(Origin({role: file_hash(file) for role, file in files.items()}))
    record = RegistrationRecord(found=result, provenance=replace(provenance, input_options=None))
    with locked(path.parent), replacing(path, with_rejections(record, path), files.values()):
        pass


def _is_signed(path: Path) -> bool:
    """Without parsing, so that it also holds for a file that is damaged or from a newer release."""
    return path.is_file() and f'"{LATEST}'.encode() in path.read_bytes()
