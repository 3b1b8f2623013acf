"""The record of a commissioning: commissioning.json."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from USRegQALib.imaging.fingerprint import Fingerprint
from USRegQALib.radiotherapy.commissioning.findings import Commissioning
from USRegQALib.records.record import Record


@dataclass(frozen=True, eq=False, kw_only=True)
class CommissioningRecord(Record):
    KIND = "commissioning"
    FILE = "commissioning.json"

    found: Commissioning

    @property
    def fingerprints(self) -> Mapping[str, Fingerprint]:
        return self.found.baseline.fingerprints

    def _findings(self) -> dict[str, Any]:
        return self.found.to_dict()

    @classmethod
    def _fields(cls, stored: Mapping[str, Any]) -> dict[str, Any]:
        return {"found": Commissioning.from_dict(stored)}
