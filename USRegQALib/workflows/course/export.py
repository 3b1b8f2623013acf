"""Finding the plans and the daily scans in a patient's DICOM export, by their frames of reference and their dates."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, time
from functools import partial
from pathlib import Path

from pydicom import Dataset
from pydicom.valuerep import DA, TM

from USRegQALib.errors import InputError
from USRegQALib.imaging.dicom_source import DicomSource
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.target import Target
from USRegQALib.io.dicom import frame_count, patient_id
from USRegQALib.io.dicom.contents import IMAGE, PLAN, SEGMENTATION, STRUCTURE_SET, DicomContents, kind_of
from USRegQALib.io.dicom.rt.context import in_context
from USRegQALib.io.dicom.rt.registration import registered_frames
from USRegQALib.io.dicom.rt.structure_set import outlined
from USRegQALib.io.dicom.rt.structures import Structure, named, read_structure, structures_in
from USRegQALib.io.dicom.series import series_in, ultrasound_series
from USRegQALib.io.dicom.source import source_of
from USRegQALib.io.dicom.volume import read_series
from USRegQALib.io.formats import format_of
from USRegQALib.io.hashes import files_of
from USRegQALib.io.reading import reading
from USRegQALib.io.spacing import GivenGeometry
from USRegQALib.io.targets import read_target
from USRegQALib.radiotherapy.course import UNREAD
from USRegQALib.records.course import SetUp
from USRegQALib.workflows.course.sources import DayFiles, PlanFiles, digest
from USRegQALib.workflows.inputs import with_optional_plan

Objects = Mapping[Path, Dataset]


@dataclass(frozen=True, eq=False)
class _DatedSeries:
    key: str
    files: dict[Path, Dataset]
    names: list[str]
    source: DicomSource
    when: datetime
    patient: str
    slices: int
    stated_slices: int


@dataclass(frozen=True, eq=False)
class _Start:
    """When a plan came into use, with the scan that it was made on and the frame that its target was drawn in."""

    when: datetime
    scan: _DatedSeries
    frame: str
    is_replan: bool = False


def plans_in_export(set_up: SetUp) -> list[PlanFiles]:
    contents = DicomContents.of(Path(set_up.source))
    scans, notes = _dated_scans(contents)
    named_target = Path(set_up.target) if set_up.target else None
    drawn = contents if named_target is None else None
    if named_target and format_of(named_target) == "DICOM":
        drawn = DicomContents.of(named_target)
    structures = [each for each in named(structures_in(drawn), set_up.segment) if each.has_outline] if drawn else []
    if named_target is None and len({each.name.casefold() for each in structures}) != 1:
        # The reader says what is wrong, and lists the names.
        read_structure(contents, _read(scans[0], contents, set_up), set_up.segment)
        raise InputError(f"{contents.path} holds no RT Structure Set with that target: give one with --target.")
    structures = _the_patients_own(structures, scans, notes)
    starts = _first_plans(scans, structures, contents, set_up, notes)
    plans = {} if set_up.plan else contents.objects(PLAN)
    starts += [later for first in starts for later in _replans(first, scans, structures, plans)]
    starts.sort(key=lambda each: each.when)
    planning = {start: _planning_scans(start, scans) for start in starts}
    daily = [scan for scan in scans if not any(scan in own for own in planning.values())]
    if early := sum(scan.when < starts[0].when for scan in daily):
        notes.append(f"Not used: {early} of the ultrasound series are dated before the planning scan.")

    found = []
    for start, end in zip(starts, [*(each.when for each in starts[1:]), datetime.max], strict=True):
        own = {each.path: each.header for each in structures if each.frame_uid == start.frame}
        own = _in_use(own, start, end, plans)
        context = {**contents.headers, PLAN: _in_use(plans, start, end, plans)}
        outlines = {} if named_target else {kind: _among(own, contents, kind) for kind in (STRUCTURE_SET, SEGMENTATION)}
        files: dict[str, Sequence[Path]] = {"fixed": list(start.scan.files)}
        files["target"] = list(files_of(named_target) if named_target else own)
        found.append(
            PlanFiles(
                files,
                partial(_planning, planning[start], replace(contents, headers=context), outlines, set_up),
                [_day(scan, start.scan, contents, set_up) for scan in daily if start.when <= scan.when < end],
                {"segment": set_up.segment, "spacing_mm": set_up.spacing_mm},
                start.when.isoformat() * start.is_replan,
                [scan.key for scan in planning[start]],
                start.scan.patient,
                notes,
                "".join(_outline_key(each) for each in structures if each.path in own),
            )
        )
    return found


def _outline_key(structure: Structure) -> str:
    """Empty for a segmentation, which goes by its file."""
    if kind_of(structure.header) != STRUCTURE_SET:
        return ""
    with reading(structure.path, "RT Structure Set"):
        contours = outlined(structure.header)[structure.number]
        return digest([structure.frame_uid, *([round(float(mm), 2) for mm in each.ContourData] for each in contours)])


def _the_patients_own(structures: list[Structure], scans: list[_DatedSeries], notes: list[str]) -> list[Structure]:
    """Neither a stranger's structure set nor the same contours exported again are a new plan."""
    counts = Counter(each.patient for each in scans)
    patient = max((patient_id(each.header) for each in structures), key=lambda each: counts[each], default="")
    own = [each for each in structures if patient_id(each.header) in (patient, "")]
    if len(own) < len(structures):
        notes.append("Not used: a structure set with another patient ID. Take that patient's files out of the export.")
    return list({_outline_key(each) or (each.path, each.number): each for each in reversed(own)}.values())[::-1]


def _dated_scans(contents: DicomContents) -> tuple[list[_DatedSeries], list[str]]:
    """Oldest first, and notes on what is left out."""
    scans: list[_DatedSeries] = []
    every, keys = ultrasound_series(contents), []
    for files, names in every:
        path, first = next(iter(files.items()))
        with reading(path, "DICOM", checked=True):
            source = source_of([min(files.values(), key=lambda each: int(each.get("InstanceNumber") or 0))])
            counts = sum(map(frame_count, files.values())), int(first.get("ImagesInAcquisition") or 0)
        if when := _moment(source):
            # Anonymisers give the same UID to different scans.
            keys.append(key := digest([source.series_uid, source.acquisition_date]))
            scans.append(
                _DatedSeries(f"{key} {keys.count(key)}", files, names, source, when, patient_id(first), *counts)
            )
    if not scans:
        for error in contents.broken.values():
            raise error
        lacks = "no ultrasound series that states its date" if every else "no 3D ultrasound in DICOM"
        raise InputError(
            f"{contents.path} holds {lacks}: give a manifest with the columns date, fixed, moving, target."
        )
    notes = [f"Not used: {len(every) - len(scans)} of the ultrasound series state no date."] * (len(every) > len(scans))
    notes += [UNREAD] * bool(contents.broken)
    return sorted(scans, key=lambda each: (each.when, each.names[0].zfill(12))), notes


def _first_plans(
    scans: list[_DatedSeries], structures: list[Structure], contents: DicomContents, set_up: SetUp, notes: list[str]
) -> list[_Start]:
    """One for each frame that the target was drawn in."""
    patients = {each.frame_uid: patient_id(each.header) for each in structures} or {"": ""}
    starts = []
    for frame, patient in patients.items():
        own = [each for each in scans if not frame or each.source.frame_of_reference_uid == frame]
        related = () if own else registered_frames(contents, frame)
        own = own or [each for each in scans if each.source.frame_of_reference_uid in related]
        own = [each for each in own if each.patient == patient] or own
        starts += [_Start(each.when, each, frame) for each in own[:1]]
    if set_up.series is not None:
        chosen = [each for each in scans if set_up.series.strip().casefold() in map(str.casefold, each.names)]
        if len(chosen) != 1:
            series_in(contents, set_up.series)  # It lists the choices.
            raise InputError(f"The series {set_up.series!r:.70} is no dated 3D ultrasound.")
        frame = chosen[0].source.frame_of_reference_uid
        frame = (
            frame
            if frame in patients
            else min(starts, key=lambda each: each.when).frame
            if starts
            else next(iter(patients))
        )
        starts = [_Start(chosen[0].when, chosen[0], frame), *(each for each in starts if each.frame != frame)]
    if not starts:
        raise InputError(
            f"No ultrasound in {contents.path} lies in the structure set's frame of reference: name the planning "
            "scan with --series."
        )
    if len(starts) < len(patients):
        notes.append(
            "The target is also drawn in a frame that has no ultrasound. If that is a new plan, it is not used."
        )
    return starts


def _replans(first: _Start, scans: list[_DatedSeries], structures: list[Structure], plans: Objects) -> list[_Start]:
    """A further structure set or plan in the same frame is a new plan if the patient was scanned in between."""
    drawn = {each.path: each.header for each in structures if each.frame_uid == first.frame}
    own = {path: each for path, each in plans.items() if each.get("FrameOfReferenceUID", first.frame) == first.frame}
    own = {path: each for path, each in own.items() if each.get("ApprovalStatus") != "REJECTED"}
    later = []
    for headers in (drawn.values(), own.values()):
        dated = [(when, each) for each in headers if (when := _date_of(each, plans))]
        later += sorted(dated, key=lambda each: each[0])[1:]
    starts = [first]
    for when, header in sorted(later, key=lambda each: each[0]):
        last, referenced = starts[-1], _referenced_series(header)
        scan = next((each for each in scans if each.source.series_uid in referenced), last.scan)
        if scan.when.date() > last.scan.when.date():
            starts.append(_Start(scan.when, scan, first.frame, True))
        elif any(last.when <= each.when < when and each.when.date() > last.scan.when.date() for each in scans):
            starts.append(_Start(when, last.scan, first.frame, True))
    return starts[1:]


def _referenced_series(header: Dataset) -> set[str]:
    return {
        str(series.get("SeriesInstanceUID"))
        for frame in header.get("ReferencedFrameOfReferenceSequence") or ()
        for study in frame.get("RTReferencedStudySequence") or ()
        for series in study.get("RTReferencedSeriesSequence") or ()
    }


def _date_of(header: Dataset, plans: Objects) -> datetime | None:
    """Structures come into use with the plan that is made on them."""
    uid = header.get("SOPInstanceUID")
    users = [
        plan
        for plan in plans.values()
        if any(each.get("ReferencedSOPInstanceUID") == uid for each in plan.get("ReferencedStructureSetSequence") or ())
    ]
    if dates := list(filter(None, (_date_of(plan, {}) for plan in users))):
        return min(dates)
    for event in ("RTPlan", "StructureSet"):
        with suppress(ValueError):
            if day := header.get(f"{event}Date"):
                return datetime.combine(DA(str(day)), TM(str(header.get(f"{event}Time") or "00")))
    return _moment(source_of([header]))


def _moment(source: DicomSource) -> datetime | None:
    day = source.acquisition_date
    return None if day is None else datetime.combine(day, source.acquisition_time or time())


def _in_use(objects: Objects, start: _Start, end: datetime, plans: Objects) -> dict[Path, Dataset]:
    """Those that no later plan brought; for a new plan in the same frame, the newest."""
    dates = {path: _date_of(header, plans) or datetime.min for path, header in objects.items()}
    known = {path: when for path, when in dates.items() if when < end} or dates
    since = min(start.when, max(known.values(), default=datetime.min)) if start.is_replan else datetime.min
    return {path: objects[path] for path, when in known.items() if when >= since}


def _among(objects: Objects, contents: DicomContents, kind: str) -> dict[Path, Dataset]:
    return {path: header for path, header in objects.items() if path in contents.headers.get(kind, {})}


def _planning_scans(start: _Start, scans: list[_DatedSeries]) -> list[_DatedSeries]:
    """The planning scan, and the patient's others of that day and frame."""

    def session(scan: _DatedSeries) -> object:
        return scan.when.date(), scan.source.frame_of_reference_uid, scan.patient

    return [start.scan, *(each for each in scans if each is not start.scan and session(each) == session(start.scan))]


def _planning(
    scans: list[_DatedSeries], context: DicomContents, outlines: dict[str, dict[Path, Dataset]], set_up: SetUp
) -> tuple[list[Image], Target | None]:
    fixed = with_optional_plan(_read(scans[0], context, set_up, with_context=True), set_up.plan)
    if set_up.target:
        target: Target | None = read_target(set_up.target, fixed, set_up.segment)
    else:
        target = read_structure(replace(context, headers=context.headers | outlines), fixed, set_up.segment)
    return [fixed, *(_read(each, context, set_up) for each in scans[1:])], target


def _day(scan: _DatedSeries, planning: _DatedSeries, contents: DicomContents, set_up: SetUp) -> DayFiles:
    def read() -> Image:
        if scan.slices < scan.stated_slices:
            raise InputError(f"The series has {scan.slices} of its {scan.stated_slices} slices: export it again.")
        return with_optional_plan(_read(scan, contents, set_up), set_up.moving_plan)

    return DayFiles(scan.key, scan.when, scan.files.keys, read, short=scan.slices < planning.slices)


def _read(scan: _DatedSeries, contents: DicomContents, set_up: SetUp, with_context: bool = False) -> Image:
    given, folder = GivenGeometry.of(set_up.spacing_mm, set_up.fan), next(iter(scan.files)).parent
    files = series_in(replace(contents, headers={IMAGE: scan.files}))
    stored = read_series(
        contents.path if len({path.parent for path in files}) > 1 else folder, files, given.has_slice_spacing
    )
    return given.place(folder, in_context(stored, contents) if with_context else stored)
