"""The record of a course, course.json: how the patient was set up, and which scans have been dealt with."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from USRegQALib.json_form import as_tuples, plain
from USRegQALib.records.record import Record
from USRegQALib.settings import Settings


@dataclass(frozen=True)
class SetUp:
    """What is said once for a patient. Paths are absolute, and the options are those of `PairFiles` and `Couch`."""

    source: str
    """The DICOM export, or the manifest."""
    patient: str | None = None
    """Which of a manifest's patients."""
    segment: str | None = None
    series: str | None = None
    target: str | None = None
    plan: str | None = None
    fan: str | None = None
    spacing_mm: tuple[float, ...] | None = None
    moving_plan: str | None = None
    position: str | None = None
    degrees_of_freedom: int | None = None
    isocentre_lps: tuple[float, ...] | None = None
    moving_isocentre_lps: tuple[float, ...] | None = None
    confirmed: tuple[str, ...] = ()
    site: str | None = None


@dataclass(frozen=True)
class ScanEntry:
    key: str
    """Tells the scan from the others in its source."""
    when: str | None
    """ISO 8601, by the scanner's clock."""
    folder: str
    """Within the course's. It holds the scan's result."""
    stamp: str = ""
    """Of its files' sizes and times. While that is the same, they need no hashing."""
    files: int = 0
    """How many there were."""
    number: int | None = None
    """The engine's. None for a scan that gave no result."""
    error: str | None = None
    kept: bool = False
    """Whether an excerpt is stored for the template."""
    removed: bool = False
    weight: float = 0.0
    contradiction: str | None = None

    def __post_init__(self) -> None:
        if self.when:
            datetime.fromisoformat(self.when)
        if not all(part.replace("-", "").isalnum() for part in self.folder.split("/")):
            raise ValueError(f"a scan's folder cannot be {self.folder!r:.40}")

    @property
    def date(self) -> str | None:
        return self.when and self.when[:10]


@dataclass(frozen=True, eq=False, kw_only=True)
class CourseRecord(Record):
    """People sign its fractions, not the whole."""

    KIND = "course"
    FILE = "course.json"

    set_up: SetUp
    settings: Settings
    plan_key: str
    """Tells its planning scan and target from those of a later plan."""
    patient_key: str
    """A hash of the DICOM patient ID, or empty."""
    chart: Mapping[str, str] = field(default_factory=dict)
    """The patient's ID and the structure, if the site asks for them."""
    scans: tuple[ScanEntry, ...] = ()
    """In the order of the days."""
    template: Mapping[str, Any] = field(default_factory=dict)
    """Where each scan lies in the template."""

    def _findings(self) -> dict[str, Any]:
        names = ("set_up", "settings", "plan_key", "patient_key", "chart", "scans", "template")
        return {name: plain(getattr(self, name)) for name in names}

    @classmethod
    def _fields(cls, stored: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "set_up": SetUp(**{name: as_tuples(value) for name, value in stored["set_up"].items()}),
            "settings": Settings(**stored["settings"]),
            "scans": tuple(ScanEntry(**each) for each in stored["scans"]),
            **{name: str(stored[name]) for name in ("plan_key", "patient_key")},
            **{name: dict(stored[name]) for name in ("chart", "template")},
        }
