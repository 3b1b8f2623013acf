"""The result at a glance, and the switches for the views."""

from contextlib import suppress

import qt
import slicer
from slicer.i18n import tr as _

from USRegQALib import words
from USRegQALib.errors import InputError
from USRegQALib.panel import text
from USRegQALib.panel.section import Section
from USRegQALib.panel.text import Tone
from USRegQALib.records.registration import RegistrationRecord
from USRegQALib.result import Result, Verdict
from USRegQALib.scene.nodes.folder import RECORD
from USRegQALib.scene.nodes.mrml import ROLE
from USRegQALib.scene.results.registration import SceneRegistration
from USRegQALib.scene.views import viewers

_FLICKER_MS = 500


class ResultSection(Section):
    UI = "USRegQAResult"

    def connect(self) -> None:
        ui, form = self.ui, self.form
        ui.resultSelector.addAttribute("vtkMRMLTextNode", ROLE, RECORD)
        form.node(ui.resultSelector, "result", lambda: self.attempt(self._activate))
        for button, name in ((ui.after, "after"), (ui.twoColours, "two_colours"), (ui.agreement, "agreement")):
            form.check(button, name, then=lambda: self.attempt(self.workspace.show))
        self._timer, self._today = qt.QTimer(), False
        self._timer.interval = _FLICKER_MS
        self._timer.connect("timeout()", self._flick)
        ui.flicker.connect("toggled(bool)", self._set_flicker)
        self.on_click(ui.deleteButton, self._delete)
        self.on_click(ui.centreButton, lambda: self.logic.registration().centre_views())
        self.on_click(ui.plotButton, lambda: viewers.show_chart(self.logic.registration().part("plot")))
        self.say("")

    def say(self, text: str, error: bool = False) -> None:
        self.ui.resultMessage.text, self.ui.resultMessage.visible = text, bool(text)

    def stop_flicker(self) -> None:
        self.ui.flicker.checked = False

    def refresh(self) -> None:
        ui, stored = self.ui, self.workspace.active
        ui.resultSelector.enabled = not self.workspace.busy
        ui.deleteButton.enabled = stored is not None and not self.workspace.busy
        ui.before.checked = not self.choices["after"]
        ui.banner.visible = ui.resultDetails.visible = isinstance(stored, SceneRegistration)
        if not isinstance(stored, SceneRegistration):
            ui.banner.text = ui.findings.text = ""
            self.stop_flicker()
            return
        ui.plotButton.enabled = stored.part("plot") is not None
        if change := self.workspace.out_of_date(stored):
            # Neither the verdict nor its numbers stay on show: they describe something that is no longer there.
            lines = [f"{change} {_('Register or assess again.')}"]
            with suppress(InputError):
                lines += _sign_offs(stored.record) if stored.out_of_date() or stored.record.rejection else ()
            text.show_banner(ui.banner, Tone.NONE, _("Out of date"), lines)
            ui.findings.text = ""
        else:
            self._show_verdict(stored.record)
            ui.findings.text = _findings(stored.record.displacement, stored.input("target") is not None)

    def _show_verdict(self, record: RegistrationRecord) -> None:
        result = record.judged
        tone, headline = {
            Verdict.ACCEPT: (Tone.GOOD, _("Accept")),
            Verdict.REVIEW: (Tone.DOUBT, _("Review")),
            Verdict.REJECT: (Tone.BAD, _("Reject")),
            None: (Tone.NONE, _("Not judged")),
        }[result.verdict]
        lines = [_("The quality check was off, so nothing says that this result is right.")]
        if result.verdict is not None:
            bound = _("Error bound {bound:.1f} mm (95 %), tolerance {tolerance:g} mm. Calibrated on {data}.")
            lines = [
                bound.format(
                    bound=result.error_bound_mm, tolerance=result.settings.tolerance_mm, data=result.calibration
                )
            ]
        if record.rejection:
            lines.insert(0, _("The software's verdict: {verdict}.").format(verdict=headline))
            tone, headline = Tone.BAD, _("Rejected at sign-off")
        elif record.overridden:
            tone, headline = Tone.DOUBT, _("{verdict}, overridden").format(verdict=headline)
        text.show_banner(self.ui.banner, tone, headline, [*lines, *record.provenance.notes, *_sign_offs(record)])

    def _activate(self) -> None:
        self.workspace.activate(self.workspace.result_of(self.ui.resultSelector.currentNode()))

    def _delete(self) -> None:
        stored = self.workspace.active
        question = _("Delete {name}? That cannot be undone. Whatever was signed stays on record in the scene.")
        if stored is not None and slicer.util.confirmOkCancelDisplay(question.format(name=stored.name)):
            self.logic.remove(stored)

    def _set_flicker(self, on: bool) -> None:
        if on:
            self._timer.start()
            self._flick()
        else:
            self._timer.stop()
            self.attempt(self.workspace.show)

    def _flick(self) -> None:
        self._today = not self._today
        try:
            pair = self.logic.registration().pair
        except InputError:
            self.stop_flicker()
        else:
            viewers.blend(pair.fixed, pair.moving, two_colours=False, today_share=float(self._today))


def _sign_offs(record: RegistrationRecord) -> tuple[str, ...]:
    return record.sign_offs_in_words() if record.sign_offs else ()


def _findings(result: Result, has_target: bool) -> str:
    shift = "\n".join(words.shift_in_words(result))
    rows = [
        (_("Target today") if has_target else _("Whole view today"), shift),
        (_("Rotation"), words.rotation_in_words(result)),
    ]
    if result.dispersion_mm is not None:
        rows.append((_("Dispersion"), _("{mm:.2f} mm (repeatability, not accuracy)").format(mm=result.dispersion_mm)))
    if opinions := words.opinions_in_words(result):
        rows.append((_("Second opinions"), opinions))
    return text.bullets(result.reasons) + text.table(rows, bold=[shift])
