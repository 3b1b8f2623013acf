"""The phantom constancy check, and the last check of the chosen folder."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import ctk
from slicer.i18n import tr as _

from USRegQALib.errors import InputError
from USRegQALib.io.site import read_site
from USRegQALib.panel import text
from USRegQALib.panel.section import Section, open_in_browser
from USRegQALib.panel.target import TargetPicker
from USRegQALib.radiotherapy.constancy.protocol import ConstancyProtocol
from USRegQALib.radiotherapy.room import POSITIONS
from USRegQALib.records.constancy import ConstancyRecord
from USRegQALib.records.files import read_as
from USRegQALib.records.folder import REPORT
from USRegQALib.scene.jobs.constancy import check_phantom
from USRegQALib.scene.nodes.mrml import Node
from USRegQALib.scene.nodes.pair import NodePair
from USRegQALib.scene.worker.job import Job


class ConstancySection(Section):
    ACTIVITY, MESSAGE = "studies", "studiesMessage"

    def connect(self) -> None:
        ui, form = self.ui, self.form
        ui.constancyFolder.filters = ctk.ctkPathLineEdit.Dirs
        form.path(ui.constancyFolder, "constancy_folder")
        form.node(ui.baselineSelector, "baseline")
        form.node(ui.phantomSelector, "phantom")
        self._target = TargetPicker(self, "constancyTarget", "constancy_", self._baseline)
        for unit in ("mm", "percent", "deg"):
            form.number(getattr(ui, f"constancy{unit.title()}"), f"constancy_tolerance_{unit}")
        for axis in "xyz":
            form.number(getattr(ui, f"couchOffset{axis.upper()}"), f"constancy_couch_{axis}")
        form.choice(ui.constancyPosition, "constancy_position", (None, *POSITIONS))
        self.on_click(ui.constancyButton, self._check, then=self._read)
        self.on_click(ui.constancyReportButton, lambda: open_in_browser(Path(self._folder() or "", REPORT)))
        self._read_from: tuple[Path, int] | None = None
        self._record: ConstancyRecord | None = None

    def refresh(self) -> None:
        ui, choices, idle = self.ui, self.choices, not self.workspace.busy
        self._target.roi_button.enabled = choices.node("baseline") is not None
        ui.constancyButton.enabled = idle and all(choices.node(role) is not None for role in ("baseline", "phantom"))
        if self._stored() != self._read_from:
            self._read()
        self._show()

    def _baseline(self) -> Node:
        return self.choices.node("baseline")

    def _folder(self) -> str | None:
        return self.choices["constancy_folder"] or read_site().constancy_folder

    def _stored(self) -> tuple[Path, int] | None:
        """The folder's record and when it was written, which the command may do at any time."""
        with suppress(InputError, OSError):
            path = Path(self._folder() or "", ConstancyRecord.FILE)
            return (path, path.stat().st_mtime_ns) if path.is_absolute() else None
        return None

    def _check(self) -> Job[Any]:
        choices, self._record = self.choices, None
        if (folder := self._folder()) is None or not Path(folder).is_absolute():
            raise InputError(_("Choose the folder for the checks, by its full path."))
        offset = [choices[f"constancy_couch_{axis}"] for axis in "xyz"]
        protocol = ConstancyProtocol(
            **{f"tolerance_{unit}": choices[f"constancy_tolerance_{unit}"] for unit in ("mm", "percent", "deg")},
            couch_offset_mm=offset if any(offset) else None,
            position=choices["constancy_position"],
        )
        baseline, today, target = map(choices.node, ("baseline", "phantom", "constancy_target"))
        pair = NodePair(baseline, today, target, choices["constancy_segment"])
        return self.workspace.start(check_phantom(self.workspace, pair, folder, {"protocol": protocol}), pair.nodes)

    def _read(self, *_: Any) -> None:
        self._read_from, self._record = self._stored(), None
        if self._read_from:
            with suppress(InputError):  # The next check says what is wrong with it.
                self._record = read_as(ConstancyRecord, self._read_from[0])
        self._show()

    def _show(self) -> None:
        ui, record = self.ui, self._record
        ui.constancyCard.visible = ui.constancyReportButton.enabled = record is not None
        ui.constancyFindings.text = ""
        if record is not None:
            found, tone = record.found, text.Tone.GOOD if record.passed else text.Tone.BAD
            caption = _("This folder's last check, of {date}").format(date=record.date)
            headline = _("Rejected at sign-off") if record.rejection else record.headline
            text.show_card(ui.constancyCard, tone, caption, text.headline(tone, headline, pixels=16))
            failures, notes = text.paragraphs(found.failures, bold=True), text.paragraphs(record.notes)
            ui.constancyFindings.text = failures + text.table(found.rows()) + notes
