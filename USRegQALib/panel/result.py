"""The first answer: whether the match can be trusted, with the reasons and the details behind it."""

from functools import partial
from typing import Any

import slicer
from slicer.i18n import tr as _

from USRegQALib import words
from USRegQALib.panel import text
from USRegQALib.panel.section import Section
from USRegQALib.panel.text import Tone
from USRegQALib.radiotherapy.conflicts import remarks
from USRegQALib.records.registration import RegistrationRecord
from USRegQALib.result import Result, Verdict
from USRegQALib.scene.nodes.folder import RECORD
from USRegQALib.scene.nodes.mrml import ROLE
from USRegQALib.scene.results.registration import SceneRegistration
from USRegQALib.scene.views import viewers


class ResultSection(Section):
    MESSAGE = "registerMessage"

    def connect(self) -> None:
        ui = self.ui
        self._choosers = (ui.resultSelector, ui.deleteButton), (ui.sessionSelector, ui.deleteSessionButton)
        for selector, delete_button in self._choosers:
            selector.addAttribute("vtkMRMLTextNode", ROLE, RECORD)
            self.form.node(selector, "result", partial(self.attempt, partial(self._activate, selector)))
            self.on_click(delete_button, self._delete)
        self.on_click(ui.plotButton, lambda: viewers.show_chart(self.logic.registration().part("plot")))

    def refresh(self) -> None:
        ui, stored = self.ui, self.workspace.active
        for selector, delete_button in self._choosers:
            selector.enabled = not self.workspace.busy
            delete_button.enabled = stored is not None and not self.workspace.busy
        findings = details = ""
        if not isinstance(stored, SceneRegistration):
            chosen = self.choices.has_volumes() and self.choices.node("target") is not None
            advice = _("Press Register.") if chosen else _("Choose both volumes and a target, then Register.")
            self._answer(Tone.BLANK, _("No result"), "" if self.workspace.busy else advice)
        elif change := self.workspace.out_of_date(stored):
            # Neither the verdict nor its numbers stay on show: they describe something that is no longer there.
            self._answer(Tone.NONE, _("Out of date"), f"{change} {_('Register or assess again.')}")
        else:
            record = stored.record
            self._show_verdict(record)
            findings = text.bullets(_reasons(record))
            details = _details(record.displacement, stored.input("target") is not None)
        ui.findings.text, ui.details.text = findings, details
        ui.plotButton.enabled = isinstance(stored, SceneRegistration) and stored.part("plot") is not None

    def _answer(self, tone: Tone, headline: str, line: str) -> None:
        text.show_card(self.ui.banner, tone, _("Can the match be trusted?"), text.headline(tone, headline, [line]))

    def _show_verdict(self, record: RegistrationRecord) -> None:
        result = record.judged
        tone, headline = {
            Verdict.ACCEPT: (Tone.GOOD, _("Accept")),
            Verdict.REVIEW: (Tone.DOUBT, _("Review")),
            Verdict.REJECT: (Tone.BAD, _("Reject")),
            None: (Tone.NONE, _("Not judged")),
        }[result.verdict]
        line = _("The quality check was off, so nothing says that it is right.")
        if result.verdict is not None:
            bound = _("Error bound {mm:.1f} mm (95 %). Calibrated on {data}.")
            line = bound.format(mm=result.error_bound_mm, data=result.calibration)
        if record.rejection:
            line = _("The software's verdict: {verdict}.").format(verdict=headline)
            tone, headline = Tone.BAD, _("Rejected at sign-off")
        elif record.overridden:
            tone, headline = Tone.DOUBT, _("{verdict}, overridden").format(verdict=headline)
        self._answer(tone, headline, line)

    def _activate(self, selector: Any) -> None:
        self.workspace.activate(self.workspace.result_of(selector.currentNode()))

    def _delete(self) -> None:
        stored = self.workspace.active
        question = _("Delete {name}? That cannot be undone. Whatever was signed stays on record in the scene.")
        if stored is not None and slicer.util.confirmOkCancelDisplay(question.format(name=stored.name)):
            self.logic.remove(stored)


def _reasons(record: RegistrationRecord) -> list[str]:
    """A conflict between headers is left to its check box."""
    lines = *record.provenance.notes, *record.result.reasons, *remarks(record.found.headers, record.couch)
    return [text.without_options(line) for line in lines if line not in [each.finding for each in record.conflicts]]


def _details(result: Result, has_target: bool) -> str:
    where = _("Target today") if has_target else _("Whole view today")
    rows = [(where, "\n".join(words.shift_in_words(result))), (_("Rotation"), words.rotation_in_words(result))]
    return text.table([*rows, *words.details_in_words(result)])
