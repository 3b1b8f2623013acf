"""The record of a constancy check, constancy.json, which also holds the earlier checks of its folder."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from USRegQALib.errors import InputError
from USRegQALib.imaging.fingerprint import Fingerprint
from USRegQALib.json_form import plain
from USRegQALib.radiotherapy.constancy.findings import Constancy
from USRegQALib.radiotherapy.constancy.history import PastCheck, in_order
from USRegQALib.records.record import Record


@dataclass(frozen=True, eq=False, kw_only=True)
class ConstancyRecord(Record):
    KIND = "constancy"
    FILE = "constancy.json"

    found: Constancy
    date: str
    """Of today's scan, in ISO 8601. In a folder, a scan keeps the earliest date that it was given."""
    earlier: tuple[PastCheck, ...] = ()

    @property
    def passed(self) -> bool:
        """False too while a person's rejection or a later scan's failure stands. No sign-off passes a failed check."""
        return self.history[-1].passed and in_order(self.history)[-1].passed

    @property
    def headline(self) -> str:
        """It says "PASS" only of a pass that stands."""
        if self.rejection:
            return "FAIL: rejected at sign-off"
        return "FAIL: a later scan has failed" if self.found.passed and not self.passed else self.found.headline

    def override(self, verdict: str, name: str, reason: str) -> Self:
        if verdict == "accept" and not self.found.passed:
            raise InputError("A failed constancy check cannot be overridden: mend the cause, and scan again.")
        return super().override(verdict, name, reason)

    @property
    def fingerprints(self) -> Mapping[str, Fingerprint]:
        return self.found.fingerprints

    @property
    def history(self) -> tuple[PastCheck, ...]:
        """In the order in which they were run, this one last."""
        found = self.found
        scan, baseline = (
            hashlib.sha256(str(found.fingerprints[role]).encode()).hexdigest()[:12] for role in ("moving", "fixed")
        )
        offsets = {each.ends[1]: mm for each, mm in zip(found.offset_mm, found.residual_mm, strict=True) if each.ends}
        rotations, scales = (
            {each.axis: each.value for each in its} for its in (found.rotation_deg, found.scale_percent)
        )
        passed = found.passed and not self.rejection
        return (*self.earlier, PastCheck(self.date, passed, scan, baseline, offsets, rotations, scales))

    @property
    def notes(self) -> tuple[str, ...]:
        """Those of the findings, and what the history adds."""
        notes, own, latest = list(self.found.notes), self.history[-1], in_order(self.history)[-1]
        if self.earlier and self.earlier[-1].baseline != own.baseline:
            notes.append("The baseline is not that of the previous check in this folder.")
        if own.passed and any(each.scan == own.scan and not each.passed for each in self.earlier):
            notes.append("This same scan failed an earlier check in this folder.")
        if latest != own:
            outcome = "passed" if latest.passed else "failed"
            notes.append(f"A later scan, of {latest.date}, has been checked. It {outcome}, and that stands.")
        return tuple(notes)

    def after(self, previous: "ConstancyRecord") -> Self:
        """As the next check in the folder that holds `previous`. No old scan may pass for a new one."""
        earlier, own = previous.history, self.history[-1]
        if own.scan != own.baseline:
            if any(each.baseline == own.scan for each in earlier):
                raise InputError("Today's scan is a baseline of this folder: give the baseline first, then a new scan.")
            for each in in_order(earlier):
                if each.scan == own.baseline != each.baseline and not each.passed:
                    raise InputError(f"The baseline is the scan that failed on {each.date}: take a new baseline.")
        dates = [each.date for each in earlier if each.scan == own.scan]
        record = replace(self, date=min([*dates, self.date]))
        return replace(record, earlier=earlier[:-1] if record.history[-1] == earlier[-1] else earlier)

    def summary(self) -> str:
        """The lines that the command prints."""
        return "\n  ".join([self.found.summary(self.headline), *self.notes[len(self.found.notes) :]])

    def _findings(self) -> dict[str, Any]:
        return self.found.to_dict() | {"date": self.date}

    def _as_signed(self, findings: dict[str, Any]) -> dict[str, Any]:
        return findings | {"passed": self.passed, "history": plain(self.history)}

    @classmethod
    def _fields(cls, stored: Mapping[str, Any]) -> dict[str, Any]:
        *earlier, own = (PastCheck(**each) for each in stored["history"])
        found = Constancy.from_dict(stored)
        return {"found": found, "date": own.date, "earlier": tuple(earlier)}
