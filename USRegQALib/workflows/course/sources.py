"""A course's plans and daily scans as files, and finding them in a manifest."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path

from USRegQALib.errors import InputError
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.target import Target
from USRegQALib.io.hashes import files_hash, files_of, stamps
from USRegQALib.io.images import read_image
from USRegQALib.io.manifest import BadRow, Entry, read_manifest
from USRegQALib.records.course import SetUp
from USRegQALib.records.provenance import Origin
from USRegQALib.workflows.inputs import ImagePair, PairFiles, with_optional_plan


@dataclass(frozen=True, eq=False)
class DayFiles:
    key: str
    when: datetime | None
    files: Callable[[], Iterable[Path]]
    read: Callable[[], Image]
    entry: Entry | None = None
    """Its row, if it comes from a manifest."""
    short: bool = False
    """Whether it has fewer slices than it should, as a series has that is still arriving."""

    def stamp(self) -> str:
        """Empty if the files cannot be listed. Reading them will say why."""
        try:
            return digest(sorted((path.name, *each[1:3]) for path, each in stamps(self.files()).items()))
        except (InputError, OSError):
            return ""


@dataclass(frozen=True, eq=False)
class PlanFiles:
    files: Mapping[str, Iterable[Path]]
    """By role."""
    read: Callable[[], tuple[list[Image], Target | None]]
    """The planning scans and the target."""
    days: Sequence[DayFiles]
    options: Mapping[str, object]
    since: str = ""
    """Tells two plans on one planning scan apart."""
    own_keys: Sequence[str] = ()
    """Of its planning scans, which are no fractions."""
    patient_id: str = ""
    notes: Sequence[str] = field(default_factory=tuple)
    outline_key: str = ""
    """Of the target's contours, which stay the same when their file is exported again."""

    @cached_property
    def hashes(self) -> dict[str, str]:
        return {role: files_hash(files) for role, files in self.files.items()}

    @property
    def key(self) -> str:
        return digest(
            [
                self.hashes["fixed"],
                self.outline_key or self.hashes.get("target"),
                self.since,
                self.options.get("segment"),
            ]
        )

    @cached_property
    def planning(self) -> tuple[list[Image], Target | None]:
        return self.read()

    def pair(self, day: DayFiles) -> ImagePair:
        (fixed, *_), target = self.planning
        before, moving, hashed = day.stamp(), day.read(), files_hash(day.files())
        if day.stamp() != before:
            raise InputError("The scan changed while it was being read: run again once it is complete.")
        return ImagePair(fixed, moving, target, Origin({**self.hashes, "moving": hashed}, self.options))


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode(errors="backslashreplace")).hexdigest()[:24]


def plans_in(set_up: SetUp) -> list[PlanFiles]:
    """Each plan with the days on which it held, oldest first."""
    if Path(set_up.source).is_dir():
        from USRegQALib.workflows.course.export import plans_in_export

        return plans_in_export(set_up)
    rows = read_manifest(set_up.source, dated=True)
    patients = {row.patient for row in rows} - {""}
    if set_up.patient is None and len(patients) > 1:
        raise InputError(f"{set_up.source} lists {len(patients)} patients: use `usregqa batch --course`.")
    own = [row for row in rows if set_up.patient in (None, patient_of(row))]
    entries, faults = (
        [row for row in own if isinstance(row, Entry)],
        [row.error for row in own if isinstance(row, BadRow)],
    )
    # It may be today's row. A batch gives it a row of its own.
    if not entries or (faults and set_up.patient is None):
        raise InputError(faults[0] if faults else f"{set_up.source} no longer lists this patient.")
    if len({entry.when is None for entry in entries}) > 1:
        raise InputError(f"{set_up.source} has dates for some of a patient's rows only: give all of them, or none.")
    entries.sort(key=lambda entry: entry.when or datetime.min)
    runs = groupby(
        entries, lambda entry: replace(_files(entry, set_up), moving="", moving_plan=None, moving_series=None)
    )
    return [_plan(files, [_day(entry, set_up) for entry in run], faults) for files, run in runs]


def patient_of(row: Entry | BadRow) -> str:
    """Rows that name no patient are one patient's if they share a planning image."""
    return row.patient or (f"plan-{digest(str(row.fixed))[:8]}" if isinstance(row, Entry) else "")


def _files(entry: Entry, set_up: SetUp) -> PairFiles:
    """The set-up gives what the row leaves out."""
    files = PairFiles.of(entry)
    names = ("segment", "series", "target", "plan", "fan", "moving_plan", *(() if entry.fan else ("spacing_mm",)))
    return replace(files, **{name: getattr(set_up, name) for name in names if getattr(files, name) is None})


def _plan(files: PairFiles, days: list[DayFiles], faults: list[str]) -> PlanFiles:
    def read() -> tuple[list[Image], Target | None]:
        fixed, target = files.planning(read_image(files.fixed, files.spacing_mm, files.fan, files.series))
        return [fixed], target

    # A pair of files that is listed twice is still two rows, and the second is then found to be a repeat.
    seen: list[str] = []
    for number, day in enumerate(days):
        days[number] = replace(day, key=f"{day.key} {seen.count(day.key)}")
        seen.append(day.key)
    by_role = {role: files_of(path) for role, path in files.by_role.items()}
    return PlanFiles(by_role, read, days, files.origin({}).options, notes=[f"Not used: {each}" for each in faults])


def _day(entry: Entry, set_up: SetUp) -> DayFiles:
    files, folder = _files(entry, set_up), Path(set_up.source).parent

    def read() -> Image:
        image = read_image(files.moving, files.spacing_mm, files.fan, files.moving_series)
        return with_optional_plan(image, files.moving_plan)

    name = entry.moving.relative_to(folder) if entry.moving.is_relative_to(folder) else entry.moving
    return DayFiles(
        digest([name.as_posix(), entry.moving_series]), entry.when, partial(files_of, entry.moving), read, entry
    )
