"""The record of a tracked session: track.json."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from USRegQALib.imaging.fingerprint import Fingerprint
from USRegQALib.radiotherapy.tracking.summary import summary_rows
from USRegQALib.records.record import Record
from USRegQALib.tracking.trace import Trace


@dataclass(frozen=True, eq=False, kw_only=True)
class TrackRecord(Record):
    """Sign or store it only once the trace has stopped growing."""

    KIND = "track"
    FILE = "track.json"

    trace: Trace
    scans: Mapping[str, Fingerprint] = field(default_factory=dict)
    """Of the reference, as "fixed", and of the session's first usable frame, as "moving"."""

    @property
    def fingerprints(self) -> Mapping[str, Fingerprint]:
        return self.scans

    def _findings(self) -> dict[str, Any]:
        prints = {role: str(each) for role, each in self.scans.items()}
        more = {"summary": dict(summary_rows(self.trace)), "seed": self.trace.settings.seed, "fingerprints": prints}
        return self.trace.to_dict() | more

    @classmethod
    def _fields(cls, stored: Mapping[str, Any]) -> dict[str, Any]:
        scans = {role: Fingerprint.parse(each) for role, each in stored.get("fingerprints", {}).items()}
        return {"trace": Trace.from_dict(stored), "scans": scans}
