"""A record's files: the record itself, its report, and what else shows it."""

import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from USRegQALib.errors import InputError
from USRegQALib.imaging.fingerprint import Fingerprint
from USRegQALib.io.atomic import check_outside, check_replaceable, utf8, whole_files
from USRegQALib.io.lock import locked
from USRegQALib.io.overlay import overlay_png
from USRegQALib.io.reading import InputWarning, PathLike, name_for_itk
from USRegQALib.io.transforms import write_transform
from USRegQALib.radiotherapy.constancy import history
from USRegQALib.radiotherapy.tracking.table import to_csv
from USRegQALib.records.commissioning import CommissioningRecord
from USRegQALib.records.constancy import ConstancyRecord
from USRegQALib.records.files import read_as, read_record
from USRegQALib.records.folder import (
    CONSTANCY_TABLE,
    OVERLAY,
    REPORT,
    TRACK_TABLE,
    TRANSFORM,
    keep_others_signed,
    replacing,
    with_rejections,
)
from USRegQALib.records.record import Record
from USRegQALib.records.registration import RegistrationRecord
from USRegQALib.records.track import TrackRecord
from USRegQALib.reports.page import subject_in
from USRegQALib.reports.registration import record_views, registration_report
from USRegQALib.workflows.inputs import ImagePair, PairFiles

FILES: dict[type[Record], tuple[str, ...]] = {
    RegistrationRecord: (RegistrationRecord.FILE, TRANSFORM, OVERLAY, REPORT),
    TrackRecord: (TrackRecord.FILE, TRACK_TABLE, REPORT),
    CommissioningRecord: (CommissioningRecord.FILE, REPORT),
    ConstancyRecord: (ConstancyRecord.FILE, CONSTANCY_TABLE, REPORT),
}
_NEEDS_IMAGES = "A registration's report shows its images: give FIXED and MOVING after the result."


def check_folder(kind: type[Record], folder: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse before the work what `save_record` would refuse after it."""
    if TRANSFORM in FILES[kind]:
        name_for_itk(folder)
    inputs = list(inputs)
    check_replaceable([Path(folder, name) for name in FILES[kind]], inputs)
    if kind is not TrackRecord:  # A folder of frames is read without its subfolders.
        check_outside(folder, inputs)


def save_record[Kind: Record](
    folder: PathLike,
    record: Kind,
    pair: ImagePair | None = None,
    *,
    subject: str | None = None,
    inputs: Iterable[PathLike] = (),
) -> Kind:
    """Write the record's files, and return it with the sign-offs that the folder holds for the same images.

    A registration needs its `pair`. `subject` names the images in the report. No file in `inputs` is written over.
    """
    path = Path(folder, record.FILE)
    with locked(path.parent):
        if isinstance(record, ConstancyRecord) and path.exists():
            record = record.after(_last_check(path))
        record = with_rejections(record, path)
        with replacing(path, record, inputs) as staging:
            _draw(staging, record, pair, subject)
            if isinstance(record, RegistrationRecord):
                write_transform(staging / TRANSFORM, record.found.fixed_to_moving)
            elif isinstance(record, TrackRecord):
                (staging / TRACK_TABLE).write_bytes(utf8(to_csv(record.trace)))
    return record


def sign_file(
    path: PathLike,
    sign: Callable[[Record], Record] | None = None,
    files: PairFiles | ImagePair | Callable[[], ImagePair] | None = None,
    *,
    subject: str | None = None,
) -> Record:
    """Add a decision to a stored record, or none, and draw its report again, by default under the same `subject`.

    A registration needs its `files`, but for a rejection: without them, that gets a report with no pictures.
    """
    path, inputs = Path(path), files.by_role.values() if isinstance(files, PairFiles) else ()
    seen, pair = read_record(path), None
    if isinstance(seen, RegistrationRecord):
        try:
            pair = _images_of(seen, files)
        except InputError as error:
            if not (sign and sign(seen).rejection):
                raise
            warnings.warn(f"The report of this rejection has no pictures. {error}", InputWarning, stacklevel=2)
    with locked(path.parent):
        # Someone else may have signed meanwhile, and that must stay.
        if (record := read_record(path)).digest != seen.digest:
            raise InputError(f"Another run has just replaced {path}: look at the new result, then sign that.")
        record = sign(record) if sign else record
        subject = _earlier_subject(path, record) if subject is None else subject
        keep_others_signed(path.parent, record.FILE)
        with replacing(path, record, inputs) if sign else whole_files(path.parent, inputs) as staging:
            _draw(staging, record, pair, subject)
        if isinstance(record, RegistrationRecord) and pair is None:
            path.with_name(OVERLAY).unlink(missing_ok=True)  # It shows the earlier verdict.
    return record


def export_registration(
    path: PathLike, record: RegistrationRecord, pair: ImagePair, inputs: Iterable[PathLike] = ()
) -> None:
    """Write a signed result as a DICOM Spatial Registration. `pair` holds its two images, as read from DICOM."""
    from USRegQALib.io.dicom.rt.registration_out import write_registration

    if objection := record.export_objection:
        raise InputError(objection)
    for role, image in (("fixed", pair.fixed), ("moving", pair.moving)):
        if role not in record.fingerprints or not record.fingerprints[role].matches(Fingerprint.of(image)):
            raise InputError(f"The result does not show that it was made with this {role} image: register again.")
    inputs = [*inputs, *(image.dicom.path for image in (pair.fixed, pair.moving) if image.dicom and image.dicom.path)]
    check_outside(path, inputs)
    result, signed = record.judged, record.acceptances[-1]
    rotation = "" if result.has_rotation or result.assessed else ", rotation not determined"
    write_registration(
        path,
        result.fixed_to_moving,
        pair.fixed,
        pair.moving,
        signer=signed.name,
        signed=datetime.fromisoformat(signed.time),
        comment=f"USRegQA: {result.verdict}, bound {result.error_bound_mm:.1f} mm{rotation}",
        by_content=not result.assessed,
        inputs=inputs,
    )


def export_file(path: PathLike, record_path: PathLike, files: PairFiles) -> RegistrationRecord:
    """`export_registration` for a stored result, with any rejection that its folder holds. It needs no target."""
    record = with_rejections(read_as(RegistrationRecord, record_path), Path(record_path))
    if objection := record.export_objection:
        raise InputError(objection)
    pair = own_images(record, files, with_target=False)
    export_registration(path, record, pair, [record_path, *files.by_role.values()])
    return record


def report_html(record: Record, pair: ImagePair | None = None, subject: str | None = None) -> str:
    """The report alone. It names nobody but `subject` and whoever signed. A registration needs its `pair`."""
    return _drawings(record, pair, subject)[REPORT]().decode()


def _images_of(record: RegistrationRecord, files: PairFiles | ImagePair | Callable[[], ImagePair] | None) -> ImagePair:
    if files is None:
        raise InputError(_NEEDS_IMAGES)
    if isinstance(files, PairFiles):
        return own_images(record, files)
    return files if isinstance(files, ImagePair) else files()


def _earlier_subject(path: Path, record: Record) -> str | None:
    """No record holds it, as it may be a name. The report beside one counts only if it is of the same files."""
    with suppress(OSError):
        html = path.with_name(REPORT).read_text("utf-8", "replace")
        if all(each in html for each in record.provenance.input_hashes.values()):
            return subject_in(html)
    return None


def _last_check(path: Path) -> ConstancyRecord:
    try:
        return read_as(ConstancyRecord, path)
    except InputError as error:
        raise InputError(f"{error} It holds the earlier checks: mend it, or move it out of the folder.") from error


def _draw(folder: Path, record: Record, pair: ImagePair | None, subject: str | None) -> None:
    for name, drawing in _drawings(record, pair, subject).items():
        (folder / name).write_bytes(drawing())


def _drawings(record: Record, pair: ImagePair | None, subject: str | None) -> dict[str, Callable[[], bytes]]:
    """The files that give the verdict, and so are drawn again after a sign-off."""
    if isinstance(record, TrackRecord):
        from USRegQALib.reports.session import session_report

        return {REPORT: lambda: utf8(session_report(record, subject))}
    if isinstance(record, CommissioningRecord):
        from USRegQALib.reports.commissioning import commissioning_report

        return {REPORT: lambda: utf8(commissioning_report(record, subject))}
    if isinstance(record, ConstancyRecord):
        from USRegQALib.reports.constancy import constancy_report

        return {
            CONSTANCY_TABLE: lambda: utf8(history.to_csv(record.history)),
            REPORT: lambda: utf8(constancy_report(record, subject)),
        }
    if not isinstance(record, RegistrationRecord):
        raise InputError("A study is signed case by case and a course by fraction. Run it again for its report.")
    if pair is None and record.rejection:
        return {REPORT: lambda: utf8(registration_report(record, [], subject))}
    if pair is None:
        raise InputError(_NEEDS_IMAGES)
    views = record_views(record, pair.fixed, pair.moving, pair.target)
    return {
        OVERLAY: lambda: overlay_png(views, record.result),
        REPORT: lambda: utf8(registration_report(record, views, subject)),
    }


def own_images(record: RegistrationRecord, files: PairFiles, with_target: bool = True) -> ImagePair:
    """Read as they were for the result. Nobody should sign beneath the overlay of other images."""
    hashes, before = record.provenance.input_hashes, record.provenance.input_options
    for role in hashes.keys() & ({"target", "fan"} if with_target else {"fan"}) - files.by_role.keys():
        raise InputError(f"The result was made with a {role}: add --{role}.")
    if before is not None:
        asked = files.origin({})
        for name, value in asked.given.items():
            if value != before.get(name):
                option = name.removesuffix("_mm").replace("_", "-")
                raise InputError(f"The result was not made with this --{option}: leave it out.")
        files = replace(files, **{name: before[name] for name in before.keys() & asked.options})
    files = files if with_target else replace(files, target=None, segment=None)
    pair = files.read()
    for role, path in files.by_role.items():
        # A script gives the hashes after it has read the files, so only the fingerprints show what it read.
        scan = record.fingerprints.get(role)
        if pair.origin.hashes[role] != hashes.get(role) or (scan and scan != scan.of(getattr(pair, role))):
            cure = "Give that one, or register again"
            if Path(path).is_dir():
                cure = "Any file that was added to the folder or changed since counts: undo that, or register again"
            raise InputError(f"{path} is not the {role} file that the result was made with. {cure}.")
    return pair
