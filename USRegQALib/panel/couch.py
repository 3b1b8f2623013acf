"""The second answer: how to move the couch, and the set-up that it depends on."""

from collections.abc import Sequence

from slicer.i18n import tr as _

from USRegQALib import words
from USRegQALib.errors import InputError
from USRegQALib.panel import text
from USRegQALib.panel.section import Section
from USRegQALib.panel.text import Tone
from USRegQALib.radiotherapy.couch import Correction, NoCorrection
from USRegQALib.radiotherapy.room import DEGREES_OF_FREEDOM, FRAME_NOTICE, POSITIONS
from USRegQALib.radiotherapy.site import SET_UP_AGAIN
from USRegQALib.records.registration import RegistrationRecord
from USRegQALib.result import Verdict
from USRegQALib.scene import couch_setup
from USRegQALib.scene.nodes.transforms import flip_points

_ISOCENTRES = {"isocentre": "isocentre", "moving_isocentre": "movingIsocentre"}
_FIGURE_PX = {3: 26, 4: 20, 6: 16}
"""By the number of axes: the card keeps its height."""


class CouchSection(Section):
    MESSAGE = "registerMessage"

    def connect(self) -> None:
        self.ui.frameNotice.text = FRAME_NOTICE
        self.form.choice(self.ui.position, "position", (None, *POSITIONS))
        self.form.choice(self.ui.freedom, "degrees_of_freedom", DEGREES_OF_FREEDOM)
        for role, widgets in _ISOCENTRES.items():
            self.form.node(getattr(self.ui, f"{widgets}Selector"), role)
            self.form.text(getattr(self.ui, f"{widgets}Text"), f"{role}_ras")

    def refresh(self) -> None:
        for role, widgets in _ISOCENTRES.items():
            getattr(self.ui, f"{widgets}Text").enabled = self.choices.node(role) is None
        self._show_planned()
        try:
            card = self._card()
        except InputError as error:
            card = no_move(str(error))
        text.show_card(self.ui.correction, *card)

    def _show_planned(self) -> None:
        """What the treatment plan gives stands in the fields that the user has left empty."""
        couch = couch_setup.usable_couch(self.choices)
        planned = couch.position if couch and self.choices["position"] is None else None
        self.ui.position.setItemText(0, _("{}, from the plan").format(planned) if planned else _("Not stated"))
        for role, widgets in _ISOCENTRES.items():
            point = couch and self.choices.node(role) is None and getattr(couch, f"{role}_lps")
            hint = _("Plan: {:z.1f} {:z.1f} {:z.1f}").format(*flip_points(point)) if point else _("R A S in mm")
            getattr(self.ui, f"{widgets}Text").placeholderText = hint

    def _card(self) -> tuple[Tone, str, str]:
        stored, couch = self.workspace.chosen_registration, couch_setup.chosen_couch(self.choices)
        ask = "" if couch else " ".join([_("State the patient's position to get a correction."), FRAME_NOTICE])
        if stored is None:
            return no_move(ask)
        if self.workspace.out_of_date(stored):
            return no_move(_("No couch correction: the verdict is out of date."))
        record = stored.record
        try:
            correction = record.signed_correction() or record.correction()
        except NoCorrection as refusal:
            return no_move(ask or text.without_options(str(refusal)), _displacement(record))
        return correction_card(correction, record.site_notes, record.action)


def correction_card(correction: Correction, site_notes: Sequence[str], action: str | None) -> tuple[Tone, str, str]:
    unchecked = correction.verdict == Verdict.REVIEW and not correction.signed_by
    rows = [(axis, size.replace(" degrees", "\N{DEGREE SIGN}"), way) for axis, size, way in correction.in_words()]
    notes = correction.notes[bool(correction.signed_by) :]  # The title already says who answers for the move.
    content = text.figures(rows, _FIGURE_PX[len(rows)]) + text.small(" ".join(notes))
    content = text.paragraphs(site_notes, bold=True) + content
    return Tone.DOUBT if unchecked or action == SET_UP_AGAIN else Tone.MOVE, correction.title, content


def no_move(why: str, more: str = "") -> tuple[Tone, str, str]:
    """Its headline must not read as "no move is needed"."""
    return Tone.BLANK, _("How to move the couch"), text.headline(Tone.BLANK, _("Not available"), [why]) + more


def _displacement(record: RegistrationRecord) -> str:
    """Shown only in place of a correction: side by side, the target's right and the couch's get mixed up."""
    result, in_conflict = record.displacement, not all(each.resolved for each in record.conflicts)
    if result.verdict == Verdict.REJECT or result.couch_objection or in_conflict:
        return ""
    where = _("Target today, not a couch move: {shift}.").format(shift=", ".join(words.shift_in_words(result)))
    return text.paragraphs([*record.site_notes, where], bold=True)
