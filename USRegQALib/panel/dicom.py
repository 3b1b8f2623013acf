"""DICOM-RT: loading a planning export and today's scan, conflicts between headers, and registration objects."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from USRegQALib.confirmations import CONFIRMATIONS
from USRegQALib.io.dicom.series import SeveralSeries
from USRegQALib.panel.section import Section, load_ui
from USRegQALib.scene.couch_setup import chosen_couch
from USRegQALib.scene.jobs import dicom
from USRegQALib.scene.views import viewers
from USRegQALib.scene.worker.job import Job, Steps


class DicomSection(Section):
    ACTIVITY, MESSAGE = "register", "registerMessage"

    def connect(self) -> None:
        ui = self.ui
        plan = partial(self._load, dicom.load_planning, _("The planning export's folder"))
        today = partial(self._load, dicom.load_today, _("The folder of today's scan"))
        self.on_click(ui.planningExportButton, plan, then=lambda nodes: viewers.show_whole(nodes[0]))
        self.on_click(ui.todaysScanButton, today, then=viewers.show_whole)
        self.on_click(ui.auditFileButton, self._audit)
        self.on_click(ui.exportButton, self._export, then=self._say_exported)
        self._load_series: Callable[[str | None], Job[Any]]
        self._rows: dict[str, tuple[Any, Any]] = {}
        for name, statement in CONFIRMATIONS.items():
            row = load_ui("USRegQAConflict")
            parts = slicer.util.childWidgetVariables(row)
            parts.statement.text, parts.confirmed.objectName = f"{statement}.", f"confirm_{name}"
            self.on_click(parts.confirmed, self._confirm)
            ui.conflicts.layout().addWidget(row)
            self._rows[name] = row, parts

    def refresh(self) -> None:
        ui, idle, stored = self.ui, not self.workspace.busy, self.readable_registration()
        record = stored.record if stored and not self.workspace.out_of_date(stored) else None
        ui.planningExportButton.enabled = ui.todaysScanButton.enabled = ui.conflicts.enabled = idle
        ui.auditFileButton.enabled = idle and self.choices.has_volumes()
        objection = record.export_objection if record else _("Only a current, signed result is exported.")
        ui.exportButton.enabled = idle and objection is None
        ui.exportButton.toolTip = objection or _("Write the signed match as a DICOM spatial registration.")
        conflicts = record.conflicts if record else ()
        ui.conflicts.visible = bool(conflicts)
        for name, (row, parts) in self._rows.items():
            own = [each for each in conflicts if each.confirmation == name]
            parts.finding.text = " ".join(each.finding for each in own)
            row.visible, parts.confirmed.checked = bool(own), any(each.resolved for each in own)

    def recover(self, error: BaseException) -> bool:
        if not isinstance(error, SeveralSeries):
            return super().recover(error)
        labels = {f"{key}: {label}": key for key, label in error.choices.items()}
        dialog = qt.QInputDialog(self.widget)
        dialog.setLabelText(_("The folder holds several ultrasound series. Which one is it?"))
        dialog.setComboBoxItems(list(labels))
        if dialog.exec_():
            self.attempt(partial(self._load_series, labels[dialog.textValue()]), self._then)
        return True

    def _load(self, job: Callable[..., Steps[Any]], caption: str) -> Job[Any] | None:
        if not (folder := str(qt.QFileDialog.getExistingDirectory(self.widget, caption))):
            return None
        self._load_series = lambda series: self.workspace.start(job(self.workspace, folder, series))
        return self._load_series(None)

    def _confirm(self) -> None:
        self.logic.confirm(*(name for name, (row, parts) in self._rows.items() if parts.confirmed.checked))

    def _audit(self) -> Job[Any] | None:
        if not (path := str(qt.QFileDialog.getOpenFileName(self.widget, _("The registration to assess")))):
            return None
        self.workspace.follow_changes()
        pair, options = self.choices.pair(), asdict(self.choices.settings())
        self.reveal(self.ui.findings)
        steps = dicom.assess_file(self.workspace, pair, path, chosen_couch(self.choices), options)
        return self.workspace.start(steps, pair.nodes)

    def _export(self) -> Job[Any] | None:
        stored = self.logic.registration()
        if not (path := self.ask_where(_("Export the registration"), "registration.dcm", _("DICOM files (*.dcm)"))):
            return None
        return self.workspace.start(dicom.export_registration(self.workspace, stored, path))

    def _say_exported(self, path: str) -> None:
        self.say(_("Exported to {path}.").format(path=path))
        self.reveal(self.ui.registerMessage)
