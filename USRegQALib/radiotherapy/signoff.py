"""A person's decision on a stored result (a record: the content of result.json), void once anything in it changes."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from USRegQALib.errors import InputError
from USRegQALib.radiotherapy import couch
from USRegQALib.result import SOFTWARE_VERDICT

KEY = "sign_off"


@dataclass(frozen=True)
class SignOff:
    """The software's verdict stays on record beside it. A person can withhold a couch correction, but not grant one."""

    decision: str
    """Either "approved" or "overridden"."""
    verdict: str
    """The person's: "accept" or "reject"."""
    name: str
    time: str
    """ISO 8601, with the offset from UTC."""
    reason: str


def approve(record: Mapping[str, Any], name: str, reason: str = "") -> dict[str, Any]:
    """A copy of the record, approved for use."""
    if _software_verdict(record) == "reject":
        raise InputError("A rejected result cannot be approved: override the verdict, with a reason.")
    return _signed(record, "approved", "accept", name, reason)


def override(record: Mapping[str, Any], verdict: str, name: str, reason: str) -> dict[str, Any]:
    """A copy of the record in which a person sets their own verdict, "accept" or "reject", against the software's."""
    if verdict not in ("accept", "reject"):
        raise InputError(f"An override is to accept or to reject, not {verdict!r}.")
    if verdict == _software_verdict(record):
        raise InputError(f"The software's verdict is already {verdict}: there is nothing to override.")
    if not reason.strip():
        raise InputError("An override needs a reason.")
    return _signed(record, "overridden", str(verdict), name, reason)


def current_sign_off(record: Mapping[str, Any]) -> SignOff | None:
    """The sign-off, unless there is none or it has lapsed."""
    stored = record.get(KEY)
    if not isinstance(stored, Mapping):
        return None
    fields = {key: value for key, value in stored.items() if key != "sha256"}
    return SignOff(**fields) if stored.get("sha256") == _digest(record, fields) else None


def is_rejected(record: Mapping[str, Any]) -> bool:
    """Whether the last person to sign rejected it, lapsed or not: a new couch set-up must not undo a rejection."""
    stored = record.get(KEY)
    return isinstance(stored, Mapping) and stored.get("verdict") == "reject"


def sign_off_in_words(record: Mapping[str, Any]) -> str:
    sign_off = current_sign_off(record)
    if sign_off is None and is_rejected(record):
        return "The sign-off has lapsed, but it was a rejection, which stands until someone signs again."
    if sign_off is None:
        return "The sign-off has lapsed: the result changed after it." if record.get(KEY) else "Not signed off."
    what = "Approved" if sign_off.decision == "approved" else f"Verdict overridden to {sign_off.verdict.upper()}"
    when = datetime.fromisoformat(sign_off.time).strftime("%Y-%m-%d at %H:%M (UTC%z)")
    return f"{what} by {sign_off.name} on {when}." + (f" Reason: {sign_off.reason}" if sign_off.reason else "")


def _signed(record: Mapping[str, Any], decision: str, verdict: str, name: str, reason: str) -> dict[str, Any]:
    if not name.strip():
        raise InputError("A sign-off needs the name of the person who gives it.")
    now = datetime.now().astimezone().isoformat(timespec="seconds")
    fields = asdict(SignOff(decision, verdict, name.strip(), now, reason.strip()))
    record = _with_rejection(record, verdict == "reject")
    return {**record, KEY: {**fields, "sha256": _digest(record, fields)}}


def _software_verdict(record: Mapping[str, Any]) -> str | None:
    return record.get(SOFTWARE_VERDICT, record.get("verdict"))


def _with_rejection(record: Mapping[str, Any], rejected: bool) -> Mapping[str, Any]:
    """A program that reads only `verdict` and `couch` must not act on what a person has rejected."""
    if "verdict" not in record or rejected == (SOFTWARE_VERDICT in record):
        return record
    changed = {key: value for key, value in record.items() if key != SOFTWARE_VERDICT}
    changed["verdict"] = "reject" if rejected else record[SOFTWARE_VERDICT]
    if rejected:
        changed[SOFTWARE_VERDICT] = record["verdict"]
    return couch.with_couch(changed, couch.Couch.from_stored(record))


def _digest(record: Mapping[str, Any], fields: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps({**record, KEY: fields}, sort_keys=True).encode()).hexdigest()
