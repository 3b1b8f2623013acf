"""The record of a registration or an assessment: result.json."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

from USRegQALib import words
from USRegQALib.imaging.fingerprint import Fingerprint
from USRegQALib.io.site import SiteSettings
from USRegQALib.json_form import plain
from USRegQALib.radiotherapy import site as site_rules
from USRegQALib.radiotherapy.conflicts import Conflict, conflicts, remarks
from USRegQALib.radiotherapy.constancy.history import REMEDY
from USRegQALib.radiotherapy.couch import Correction, Couch, NoCorrection
from USRegQALib.radiotherapy.room import CONVENTION
from USRegQALib.radiotherapy.study.rows import RESULT
from USRegQALib.records.record import Record
from USRegQALib.result import Result, Verdict

_OVERRULED = ("verdict", "reasons", "couch_objection")
"""Each is stored as it stands. Where the engine found otherwise, that is under the same key after "software_"."""
_REMEDIES = {"study_objection": "Give each row its own scan.", "constancy_objection": REMEDY}


@dataclass(frozen=True, eq=False, kw_only=True)
class RegistrationRecord(Record):
    KIND = "registration"
    FILE = RESULT

    found: Result
    """What the engine found from the two images alone. Act on `result`."""
    couch: Couch | None = None
    study_objection: str | None = None
    """What the rest of its study shows to be wrong with the images, as a phrase."""
    constancy_objection: str | None = None
    """What was wrong with the scanner's constancy check when this was made, as a phrase."""
    site: SiteSettings = field(default_factory=SiteSettings)
    """The action levels and the console that held at the time."""
    chart: Mapping[str, str] = field(default_factory=dict)
    """The patient's ID, the scan's date and the like, by their labels. Empty unless the site asks for them."""

    @property
    def judged(self) -> Result:
        """The software's word: the engine's, and at best "review" under an objection from beyond the images."""
        found = self.found
        if self._doubts and found.verdict == Verdict.ACCEPT:
            found = replace(found, verdict=Verdict.REVIEW, reasons=self._doubts)
        for name, remedy in _REMEDIES.items():
            if objection := getattr(self, name):
                found = found.objected_to(objection, remedy)
        return found

    @property
    def result(self) -> Result:
        """The result to act on: "reject" while a person's rejection stands. No other sign-off changes it."""
        judged = self.judged
        rejected = replace(judged, verdict=Verdict.REJECT, reasons=("Rejected at sign-off.", *judged.reasons))
        return rejected if self.rejection else judged

    @property
    def displacement(self) -> Result:
        """`result` without any offset between the images' frames, so that its shift is the target's own motion."""
        return self.couch.in_one_frame(self.result) if self.couch else self.result

    @property
    def software_verdict(self) -> Verdict | None:
        return self.judged.verdict

    @property
    def fingerprints(self) -> Mapping[str, Fingerprint]:
        return self.found.fingerprints

    @property
    def conflicts(self) -> tuple[Conflict, ...]:
        """Where the DICOM headers contradict each other or the couch's set-up, whether resolved or not."""
        return conflicts(self.found.headers, self.couch)

    @property
    def header_notes(self) -> tuple[str, ...]:
        """Each conflict with its remedy or with the user's word on it, and what else the headers brought about."""
        return (*map(str, self.conflicts), *remarks(self.found.headers, self.couch))

    @property
    def action(self) -> str | None:
        """What the site's action levels call for, if it has any and the displacement can be acted on."""
        result = self.displacement
        trusted = result.verdict == Verdict.ACCEPT or (self.acceptances and not self.rejection)
        if result.couch_objection or not all(each.resolved for each in self.conflicts):
            return None
        called_for = site_rules.action(self.site, result)
        # A doubtful match may still warn, but never reassure.
        warns = result.verdict == Verdict.REVIEW and called_for == site_rules.SET_UP_AGAIN
        return called_for if trusted or warns else None

    @property
    def site_notes(self) -> tuple[str, ...]:
        """The action level that applies, and the correction as the site's console takes it."""
        notes = [self.action and site_rules.action_in_words(self.site, self.displacement)]
        with suppress(NoCorrection):
            notes.append(site_rules.on_console(self.site, self.signed_correction() or self.correction()))
        return tuple(filter(None, notes))

    @property
    def export_objection(self) -> str | None:
        """Why this may not leave as a DICOM registration, from which another system will work out a couch move."""
        if self.rejection:
            return "The result was rejected at sign-off, so it is not exported."
        if not self.acceptances:
            return "Only a signed result is exported: approve it first."
        if self.found.dimensions != 3 or self.found.verdict is None:
            return "Only a result from 3D images, and with a verdict, is exported."
        if objection := self.judged.couch_objection:
            return f"The result is not exported: {objection}."
        # Relating two frames is what the object is for.
        unresolved = (each for each in self.conflicts if not each.resolved and each.confirmation != "same_frame")
        return next((f"The result is not exported: {each.phrase}. {each.remedy}" for each in unresolved), None)

    @property
    def _doubts(self) -> tuple[str, ...]:
        return tuple(each.finding for each in self.conflicts if each.is_between_files and not each.resolved)

    def confirming(self, *names: str) -> Self:
        """With these of `CONFIRMATIONS` as all that the user has stated. Any change ends every approval."""
        found = self.found.confirming(*names)
        return self if found.headers == self.found.headers else replace(self, found=found).lapsed()

    def with_couch(self, couch: Couch | None) -> Self:
        """Another set-up ends every approval. The treatment plan gives what it leaves out."""
        couch = Couch.completed(couch, self.found.headers)
        return self if couch == self.couch else replace(self, couch=couch).lapsed()

    def with_study_objection(self, objection: str | None) -> Self:
        return self if objection == self.study_objection else replace(self, study_objection=objection).lapsed()

    def correction(self) -> Correction:
        """The software's couch correction. Raises `NoCorrection` where there is none."""
        if self.couch is None:
            raise NoCorrection("No couch correction: the patient's position was not given.")
        if self.rejection:
            raise NoCorrection("No couch correction: the registration was rejected at sign-off.")
        return self.couch.correction(self.judged)

    def signed_correction(self) -> Correction | None:
        """That of the person who signed their own match, or who overrode "review" or "reject"."""
        signer = next((each.name for each in self.acceptances if each.answers_for_couch), None)
        with suppress(NoCorrection):
            return self.couch.correction(self.judged, signer) if self.couch and signer else None
        return None

    def summary(self) -> str:
        """The lines that the command prints."""
        couch = [self.couch_in_words()] if self.couch else []
        headers = (f"DICOM headers: {line}" for line in self.header_notes_beside_couch())
        return "\n".join([words.summary(self.displacement), *headers, *couch, *self.site_notes])

    def header_notes_beside_couch(self) -> list[str]:
        """Those that `couch_in_words` does not give as its reason."""
        said = {str(each) for each in self.conflicts if each.phrase in self.couch_in_words()}
        return [line for line in self.header_notes if line not in said]

    def couch_in_words(self) -> str:
        """The correction to act on, a person's before the software's, or why there is none."""
        try:
            return (self.signed_correction() or self.correction()).summary()
        except NoCorrection as refusal:
            return str(refusal)

    def _answers_for_couch(self, decision: str) -> bool:
        return self.found.assessed or (decision == "overridden" and self.software_verdict != Verdict.ACCEPT)

    def _findings(self) -> dict[str, Any]:
        found = self.found
        derived = {"shift_lps_mm": found.shift_lps_mm, "rotation_lps_deg": found.rotation_lps_deg}
        optional: dict[str, Any] = {"couch_setup": self.couch, "study_objection": self.study_objection}
        optional |= {"site": self.site.to_dict(), "chart": self.chart, "constancy_objection": self.constancy_objection}
        more = derived | {"seed": found.settings.seed} | {key: value for key, value in optional.items() if value}
        return {**found.to_dict(), **plain(more)}

    def _as_signed(self, findings: dict[str, Any]) -> dict[str, Any]:
        """A program that reads only `verdict` and `couch` never acts on what a person has rejected or merely wished."""
        if self.rejection or self.judged is not self.found:
            findings |= {f"software_{key}": findings[key] for key in _OVERRULED}
            findings |= {key: plain(getattr(self.result, key)) for key in _OVERRULED}
        if self.couch:
            try:
                findings["couch"] = _stored(self.correction())
            except NoCorrection as refusal:
                findings["couch_withheld"] = str(refusal)
        return findings | ({"signed_couch": _stored(signed)} if (signed := self.signed_correction()) else {})

    @classmethod
    def _fields(cls, stored: Mapping[str, Any]) -> dict[str, Any]:
        own = {key: stored[f"software_{key}"] for key in _OVERRULED if f"software_{key}" in stored}
        return {
            "found": Result.from_dict({**stored, **own}),
            "couch": Couch(**stored["couch_setup"]) if "couch_setup" in stored else None,
            **{key: str.strip(stored.get(key, "")) or None for key in _REMEDIES},
            "site": SiteSettings.from_dict(stored.get("site", {})),
            "chart": {str(label): str(text) for label, text in stored.get("chart", {}).items()},
        }


def _stored(correction: Correction) -> dict[str, Any]:
    stored = {**plain(correction), "convention": CONVENTION}
    return {key: value for key, value in stored.items() if key != "signed_by" or value}
