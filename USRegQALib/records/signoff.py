"""One person's decision on a record, and the stored form of a record's history of them."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from USRegQALib.json_form import plain

LATEST, HISTORY = "sign_off", "sign_offs"


@dataclass(frozen=True)
class SignOff:
    """Two are equal if they are the same act, whichever records carry them."""

    decision: str
    """Either "approved" or "overridden"."""
    verdict: str
    """The person's: "accept" or "reject"."""
    name: str
    time: str
    """ISO 8601, with the offset from UTC."""
    reason: str
    answers_for_couch: bool = False
    """Whether the person put their own match, or their own verdict, in the software's place."""
    covers: str | None = field(default=None, compare=False, repr=False)
    """The digest of the content that was signed. None once the sign-off has lapsed."""

    def __post_init__(self) -> None:
        datetime.fromisoformat(self.time)
        if self.verdict not in ("accept", "reject"):
            raise ValueError(f"a sign-off's verdict cannot be {self.verdict!r}")

    @property
    def rejects(self) -> bool:
        return self.verdict == "reject"

    def __str__(self) -> str:
        what = "Approved" if self.decision == "approved" else f"Verdict overridden to {self.verdict.upper()}"
        when = datetime.fromisoformat(self.time).strftime("%Y-%m-%d at %H:%M (UTC%z)")
        return f"{what} by {self.name} on {when}." + (f" Reason: {self.reason}" if self.reason else "")


def digest(content: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def sealed(stored: Mapping[str, Any], history: Sequence[SignOff], covered: str) -> dict[str, Any]:
    """The stored form with its history. The latest sign-off that counts holds the SHA-256 of all the rest."""
    entries = [plain(each) | {"lapsed": each.covers != covered} for each in history]
    for entry in entries:
        del entry["covers"]
    stored = {**stored, HISTORY: entries}
    if entries[-1]["lapsed"] and not history[-1].rejects:
        return stored
    return stored | {LATEST: entries[-1] | {"sha256": digest(stored | {LATEST: entries[-1]})}}


def unsealed(stored: Mapping[str, Any], covered: str) -> tuple[SignOff, ...]:
    """The history in a stored form. If anything was changed after it was sealed, every sign-off has lapsed."""
    latest = dict(stored.get(LATEST) or {})
    intact = latest.pop("sha256", None) == digest({**stored, LATEST: latest})
    # Version 1 kept the latest alone.
    entries = [dict(entry) for entry in stored.get(HISTORY, [latest] if latest else [])]
    lapsed = [entry.pop("lapsed", False) or not intact for entry in entries]
    return tuple(
        SignOff(**entry, covers=None if over else covered) for entry, over in zip(entries, lapsed, strict=True)
    )
