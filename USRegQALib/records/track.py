"""The record of a tracked session: track.json."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from USRegQALib.imaging.fingerprint import Fingerprint
from USRegQALib.imaging.headers import HeaderFindings
from USRegQALib.io.site import SiteSettings
from USRegQALib.json_form import plain
from USRegQALib.radiotherapy.couch import Correction, Couch, NoCorrection, check_headers
from USRegQALib.radiotherapy.tracking.findings import summary_rows
from USRegQALib.records.record import Record
from USRegQALib.records.registration import RegistrationRecord
from USRegQALib.result import Result, Verdict
from USRegQALib.tracking.state import Status
from USRegQALib.tracking.trace import Trace


@dataclass(frozen=True, eq=False, kw_only=True)
class TrackRecord(Record):
    """Sign or store it only once the trace has stopped growing."""

    KIND = "track"
    FILE = "track.json"

    trace: Trace
    scans: Mapping[str, Fingerprint] = field(default_factory=dict)
    """Of the reference, as "fixed", and of the session's first usable frame, as "moving"."""
    set_up: RegistrationRecord | None = None
    """The day's registration as it was handed over."""
    couch: Couch | None = None
    headers: HeaderFindings = field(default_factory=HeaderFindings)
    """How those of the reference and the first frame compare."""
    couch_objection: str | None = None
    site: SiteSettings = field(default_factory=SiteSettings)

    @property
    def fingerprints(self) -> Mapping[str, Fingerprint]:
        return self.scans

    def with_beam_on(self, intervals: Any) -> Self:
        """With the summary restricted to those times, in any form of `beam_on_s`. A change ends every approval."""
        trace = self.trace.with_settings(beam_on_s=intervals)
        return self if trace.settings == self.trace.settings else replace(self, trace=trace).lapsed()

    def correction(self, now_s: float | None = None) -> Correction:
        """The couch move that takes the target from its last position back to zero, by the rules of a set-up.

        Raises `NoCorrection` where there is none. Live, `now_s` keeps an old position from serving.
        """
        correction, trace = self.as_set_up(now_s).correction(), self.trace
        back = f"It brings the target back to {'the new zero, not to ' if trace.resets else ''}{trace.origin}."
        return replace(correction, notes=(back, *correction.notes))

    def as_set_up(self, now_s: float | None = None) -> RegistrationRecord:
        """The last position as a registration, to which the couch's and the site's rules apply."""
        trace, couch, set_up = self.trace, self.couch, self.set_up
        if self.rejection:
            raise NoCorrection("No couch correction: the session was rejected at sign-off.")
        known = trace.state((trace.last_time_s or 0.0) if now_s is None else now_s).shift_mm is not None
        if not known or (moved := (point := trace.points[-1]).fixed_to_moving) is None:
            raise NoCorrection("No couch correction: the target's position is not known now.")
        if trace.move_unseen:
            raise NoCorrection(
                "No couch correction: the frames do not show the last couch move. Check that it was made, and whether "
                "the frames' coordinates are the room's or the couch's."
            )
        if set_up and couch:
            check_headers(self.headers, Couch(couch.position))
        result = Result(
            moved if couch is None or couch.initial is None else couch.initial @ moved,
            trace.zero_lps,
            trace.axes_lps,
            trace.patient_axes and (set_up is None or set_up.found.patient_axes),
            trace.settings.registration,
            assessed=False,
            metric=point.metric or 0.0,
            iterations=0,
            stop_reason="tracked",
            # A person's word on the set-up does not make later positions the software's own.
            verdict=Verdict.REVIEW if set_up and set_up.software_verdict != Verdict.ACCEPT else Verdict.ACCEPT,
            rotation_bound_deg=point.rotation_bound_deg or math.inf,
            couch_objection=self.couch_objection,
            headers=set_up.found.headers if set_up else self.headers,
        )
        return RegistrationRecord(found=result, couch=couch, site=self.site, provenance=self.provenance)

    def site_notes(self, now_s: float | None = None) -> tuple[str, ...]:
        """A target that has moved is never told to need no move, whatever the action level for a set-up."""
        site = replace(self.site, no_move_below_mm=None)
        return replace(self.as_set_up(now_s), site=site).site_notes

    @property
    def ends_moved(self) -> bool:
        return self.trace.state(self.trace.last_time_s or 0.0).status is Status.MOVED

    def couch_in_words(self) -> str:
        """For a session that ends with the target moved, and with a stated position: the correction, or why not."""
        try:
            return (
                "\n".join([self.correction().summary(), *self.site_notes()]) if self.couch and self.ends_moved else ""
            )
        except NoCorrection as refusal:
            return str(refusal)

    def _findings(self) -> dict[str, Any]:
        prints = {role: str(each) for role, each in self.scans.items()}
        more = {"summary": dict(summary_rows(self.trace)), "seed": self.trace.settings.seed, "fingerprints": prints}
        optional = {
            "set_up": self.set_up and self.set_up.to_dict(),
            "couch_setup": plain(self.couch),
            "headers": self.couch and plain(self.headers),
            "couch_objection": self.couch_objection,
            "site": self.site.to_dict(),
        }
        return self.trace.to_dict() | more | {key: value for key, value in optional.items() if value}

    @classmethod
    def _fields(cls, stored: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "trace": Trace.from_dict(stored),
            "scans": {role: Fingerprint.parse(each) for role, each in stored.get("fingerprints", {}).items()},
            "set_up": RegistrationRecord.from_dict(stored["set_up"]) if "set_up" in stored else None,
            "couch": Couch(**stored["couch_setup"]) if "couch_setup" in stored else None,
            "headers": HeaderFindings.from_dict(stored.get("headers", {})),
            "couch_objection": stored.get("couch_objection"),
            "site": SiteSettings.from_dict(stored.get("site", {})),
        }
