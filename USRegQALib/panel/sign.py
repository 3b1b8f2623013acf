"""Signing off, and the report."""

from typing import Any

from slicer.i18n import tr as _

from USRegQALib.panel import text
from USRegQALib.panel.section import Section, open_in_browser
from USRegQALib.result import Verdict
from USRegQALib.scene.jobs import batch, course, register
from USRegQALib.scene.results.registration import SceneRegistration
from USRegQALib.scene.worker.job import Job


class SignSection(Section):
    ACTIVITY, MESSAGE = "register", "reviewMessage"

    def connect(self) -> None:
        ui, logic = self.ui, self.logic
        self.on_click(ui.approveButton, lambda: logic.approve(*self._signer()))
        self.on_click(ui.overrideAcceptButton, lambda: logic.override(Verdict.ACCEPT.value, *self._signer()))
        self.on_click(ui.overrideRejectButton, lambda: logic.override(Verdict.REJECT.value, *self._signer()))
        self.on_click(ui.reportButton, self._save_report, then=open_in_browser)
        self._shown: Any = None

    def refresh(self) -> None:
        ui, stored = self.ui, self.readable_registration()
        if stored is not self._shown:  # One patient's name must not end up on the next one's report.
            self._shown, ui.subject.text, ui.signerReason.text = stored, "", ""
        ui.signControls.enabled = stored is not None and not self.workspace.busy
        if stored is None:
            ui.signatures.text = ""
            return
        current, record = self.workspace.out_of_date(stored) is None, stored.record
        ui.approveButton.enabled = current and (record.software_verdict != Verdict.REJECT or record.overridden)
        ui.overrideAcceptButton.enabled = current and record.result.verdict != Verdict.ACCEPT
        ui.overrideRejectButton.enabled = ui.reportButton.enabled = current
        # An approval that still holds is not that of the inputs or settings chosen since.
        ui.signatures.text = _signatures(stored) if current or stored.out_of_date() or record.rejection else ""

    def _signer(self) -> tuple[str, str]:
        return self.ui.signerName.text, self.ui.signerReason.text

    def _save_report(self) -> Job[Any] | None:
        stored = self.logic.registration()
        if not (path := self.ask_where_to_report()):
            return None
        return self.workspace.start(register.save_report(self.workspace, stored, path, self.ui.subject.text or None))


def _signatures(stored: SceneRegistration) -> str:
    """The newest first, right under the button that made it."""
    record = stored.record
    newest, *earlier = reversed(record.sign_offs_in_words())
    if batch.is_opened_case(stored) and not course.place_of(stored):
        newest = f"{_('Signing here changes this scene, not the study.')} {newest}"
    return text.paragraphs([newest], bold=bool(record.acceptances or record.rejection)) + text.paragraphs(earlier)
