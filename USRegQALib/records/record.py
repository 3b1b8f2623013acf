"""What every kind of record shares: its provenance, its sign-offs and the frame of its stored form."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any, ClassVar, Self

from USRegQALib.errors import InputError
from USRegQALib.imaging.fingerprint import Fingerprint
from USRegQALib.json_form import FORMAT_VERSION, opening
from USRegQALib.records import signoff
from USRegQALib.records.provenance import Provenance
from USRegQALib.records.signoff import SignOff


@dataclass(frozen=True, eq=False, kw_only=True)
class Record(ABC):
    """A record never changes: signing it gives a new one."""

    KIND: ClassVar[str]
    FILE: ClassVar[str]
    """Its name in a folder of results."""

    provenance: Provenance
    sign_offs: tuple[SignOff, ...] = ()
    """Oldest first. It only grows, and includes those that have lapsed."""

    @abstractmethod
    def _findings(self) -> dict[str, Any]:
        """The stored keys of this kind, before any sign-off."""

    @classmethod
    @abstractmethod
    def _fields(cls, stored: Mapping[str, Any]) -> dict[str, Any]:
        """The fields of this kind, from its stored form."""

    def _as_signed(self, findings: dict[str, Any]) -> dict[str, Any]:
        """The stored keys with what follows from the sign-offs."""
        return findings

    def _answers_for_couch(self, decision: str) -> bool:
        """Whether accepting in this way makes the couch correction the signer's own."""
        return False

    @property
    def software_verdict(self) -> str | None:
        """None where the software gives no single verdict."""
        return None

    @property
    def fingerprints(self) -> Mapping[str, Fingerprint]:
        """Of the images, by role. Records of version 1 have none."""
        return {}

    @property
    def rejection(self) -> SignOff | None:
        """A person's rejection. It stands through any change, until someone signs to accept."""
        return self.sign_offs[-1] if self.sign_offs and self.sign_offs[-1].rejects else None

    @property
    def acceptances(self) -> tuple[SignOff, ...]:
        """The approvals and overrides that hold: those of this very content, since the last rejection."""
        since = max((number + 1 for number, each in enumerate(self.sign_offs) if each.rejects), default=0)
        return tuple(each for each in self.sign_offs[since:] if each.covers == self.digest)

    @property
    def overridden(self) -> bool:
        """Whether a person's "accept" holds against the software's verdict."""
        return self.software_verdict != "accept" and any(each.decision == "overridden" for each in self.acceptances)

    def sign_offs_in_words(self) -> tuple[str, ...]:
        """A line for each, oldest first, that says so if it no longer holds."""
        accepted = self.acceptances

        def line(number: int, each: SignOff) -> str:
            if each.rejects:
                lifted = any(not later.rejects for later in self.sign_offs[number:])
                earlier = "" if each.covers == self.digest else "Given earlier for these images, and still standing: "
                return f"{'Since lifted: ' if lifted else earlier}{each}"
            lapsed = "Since rejected: " if each.covers == self.digest else "Now lapsed, as the result has changed: "
            return f"{'' if each in accepted else lapsed}{each}"

        return tuple(line(*each) for each in enumerate(self.sign_offs)) or ("Not signed off.",)

    def approve(self, name: str, reason: str = "") -> Self:
        """Approved for use. This lifts a person's rejection."""
        if self.software_verdict == "reject" and not self.overridden:
            raise InputError("A rejected result cannot be approved: override the verdict, with a reason.")
        return self._signed("approved", "accept", name, reason)

    def override(self, verdict: str, name: str, reason: str) -> Self:
        """With a person's own verdict, "accept" or "reject", beside the software's."""
        if verdict not in ("accept", "reject"):
            raise InputError(f"An override is to accept or to reject, not {verdict!r}.")
        if verdict == self.software_verdict == "accept" and not self.rejection:
            raise InputError("The software's verdict is already accept: there is nothing to override.")
        if not reason.strip():
            raise InputError("An override needs a reason.")
        return self._signed("overridden", str(verdict), name, reason)

    def lapsed(self) -> Self:
        """With every approval ended for good, as after a change to the inputs."""
        return replace(self, sign_offs=tuple(replace(each, covers=None) for each in self.sign_offs))

    def same_images(self, other: "Record") -> bool | None:
        """Whether both are of one kind and from the same scans, in whatever files. None if that cannot be told."""
        if self.KIND != other.KIND:
            return False
        mine, theirs = self.provenance.input_hashes, other.provenance.input_hashes
        roles = mine.keys() & theirs.keys() & {"fixed", "moving", "sequence", "reference"}
        # One folder may hold several scans.
        options = [each.provenance.input_options or {} for each in (self, other)]
        same_series = all(options[0].get(name) == options[1].get(name) for name in ("series", "moving_series"))
        if same_series and roles - {"fixed", "reference"} and all(mine[role] == theirs[role] for role in roles):
            return True
        if self.fingerprints and other.fingerprints:
            prints = zip(self.fingerprints.values(), other.fingerprints.values(), strict=False)
            return all(first == second or first.matches(second) for first, second in prints)
        return False if roles else None

    def heeding(self, others: Iterable["Record"]) -> Self:
        """With each rejection that stands on `others`, which are records of the same images, and that nobody lifted."""
        others = list(others)
        lifted = {
            each
            for other in others
            for number, each in enumerate(other.sign_offs)
            if not all(later.rejects for later in other.sign_offs[number:])
        }
        standing = dict.fromkeys(each for other in others for each in other.sign_offs if each.rejects)
        new = [replace(each, covers=None) for each in standing if each not in lifted and each not in self.sign_offs]
        return replace(self, sign_offs=(*self.sign_offs, *new)) if new else self

    @cached_property
    def digest(self) -> str:
        """Of all that a signature covers."""
        return signoff.digest(self._findings() | self.provenance.to_dict())

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values that `from_dict` turns back into an equal record."""
        head = {"format_version": FORMAT_VERSION, "kind": self.KIND}
        stored = head | self._as_signed(self._findings()) | self.provenance.to_dict()
        return signoff.sealed(stored, self.sign_offs, self.digest) if self.sign_offs else stored

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Read a stored form of this kind, of any version."""
        with opening(stored, cls.KIND):
            record = cls(provenance=Provenance.from_dict(stored), **cls._fields(stored))
            if signoff.LATEST in stored or signoff.HISTORY in stored:
                return replace(record, sign_offs=signoff.unsealed(stored, record.digest))
        return record

    def _signed(self, decision: str, verdict: str, name: str, reason: str) -> Self:
        if not name.strip():
            raise InputError("A sign-off needs the name of the person who gives it.")
        now = datetime.now().astimezone().isoformat(timespec="microseconds")
        answers = verdict == "accept" and self._answers_for_couch(decision)
        new = SignOff(decision, verdict, name.strip(), now, reason.strip(), answers, self.digest)
        return replace(self, sign_offs=(*self.sign_offs, new))
