"""The couch's set-up, and the correction for the result on show."""

from slicer.i18n import tr as _

from USRegQALib.errors import InputError
from USRegQALib.panel import text
from USRegQALib.panel.section import Section
from USRegQALib.radiotherapy.room import DEGREES_OF_FREEDOM, POSITIONS
from USRegQALib.scene import couch_setup

_ISOCENTRES = {"isocentre": "isocentre", "moving_isocentre": "movingIsocentre"}


class CouchSection(Section):
    UI = "USRegQACouch"

    def connect(self) -> None:
        self.form.choice(self.ui.position, "position", (None, *POSITIONS))
        self.form.choice(self.ui.freedom, "degrees_of_freedom", DEGREES_OF_FREEDOM)
        for role, widgets in _ISOCENTRES.items():
            self.form.node(getattr(self.ui, f"{widgets}Selector"), role)
            self.form.text(getattr(self.ui, f"{widgets}Text"), f"{role}_ras")

    def refresh(self) -> None:
        for role, widgets in _ISOCENTRES.items():
            getattr(self.ui, f"{widgets}Text").enabled = self.choices.node(role) is None
        try:
            self.ui.correction.text = self._correction()
        except InputError as error:
            self.ui.correction.text = text.paragraphs([str(error)], bold=True)

    def _correction(self) -> str:
        stored, couch = self.workspace.chosen_registration, couch_setup.chosen_couch(self.choices)
        if stored is None:
            return ""
        if couch is None:
            return text.paragraphs([_("State the patient's position to get a correction.")])
        if self.workspace.out_of_date(stored):
            raise InputError(_("No couch correction: the verdict is out of date."))
        correction = stored.record.signed_correction() or stored.record.correction()
        rows = correction.in_words()
        title = text.paragraphs([correction.title], bold=True)
        return title + text.table(rows, bold=[row[1] for row in rows]) + text.paragraphs(correction.notes)
