"""Commissioning on the chosen pair, and whole studies from a manifest."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import ctk
from slicer.i18n import tr as _

from USRegQALib.errors import InputError
from USRegQALib.panel import text
from USRegQALib.panel.section import Section, open_in_browser
from USRegQALib.radiotherapy.study import exclusions, statistics
from USRegQALib.radiotherapy.study.rows import ERROR, REPORT, STUDY, CaseRow, Study
from USRegQALib.records.files import read_study
from USRegQALib.scene.jobs import batch
from USRegQALib.scene.jobs.commission import CommissioningInputs, SceneCommissioning, commission
from USRegQALib.scene.nodes.mrml import Node
from USRegQALib.scene.results.registration import SceneRegistration
from USRegQALib.scene.worker.job import Job
from USRegQALib.training.report import TrainingReport

_COMMISSIONING, _TRAINING = "commissioning", "training"
"""Folders of their own, since a batch writes a report.html too."""


class StudiesSection(Section):
    ACTIVITY, MESSAGE = "studies", "studiesMessage"

    def connect(self) -> None:
        ui, form = self.ui, self.form
        ui.studyFolder.filters = ctk.ctkPathLineEdit.Dirs
        form.path(ui.studyFolder, "study_folder")
        form.path(ui.manifest, "manifest")
        form.node(ui.fixedPointsSelector, "fixed_points")
        form.node(ui.movingPointsSelector, "moving_points")
        form.number(ui.consistencyMm, "protocol_consistency_mm")
        form.number(ui.rotationDeg, "protocol_rotation_deg")
        form.number(ui.captureMm, "protocol_capture_mm")
        form.number(ui.landmarkMm, "protocol_landmark_mm")
        form.number(ui.referenceSdMm, "reference_sd_mm")
        self.on_click(ui.commissionButton, self._commission, then=self._keep_commissioning)
        self.on_click(ui.batchButton, self._batch, then=self._list)
        self.on_click(ui.studyReportButton, lambda: open_in_browser(self._out() / REPORT))
        self.on_click(ui.trainButton, self._train, then=self._show_training)
        # Not the current row: Qt makes the first one current as soon as the list gets the keyboard's focus.
        ui.cases.connect("itemSelectionChanged()", self._pick)
        self._opened: SceneRegistration | None = None
        self._folder: str | None = None
        self._written_to: Path
        self._commissioned: SceneCommissioning | None = None
        self._study: Study | None = None
        self._rows: list[CaseRow] = []
        self._list(None)

    def refresh(self) -> None:
        ui, choices, idle = self.ui, self.choices, not self.workspace.busy
        ui.commissionButton.enabled = idle and choices.has_volumes()
        ui.batchButton.enabled = ui.trainButton.enabled = idle and choices["manifest"] is not None
        ui.cases.enabled = idle
        if idle and (self._opened is None or self._opened is not self.workspace.active):
            ui.cases.clearSelection()
        ui.commissioning.text = self._findings()
        if not choices.has_volumes():  # A closed scene's images must not be kept in memory.
            self._commissioned = None
        if choices["study_folder"] != self._folder:
            self._folder = choices["study_folder"]
            self._list(None)
            if self._folder and Path(self._folder, STUDY).is_file():
                self.attempt(lambda: self._list(read_study(self._out())))

    def nodes_in_use(self) -> list[Node | None]:
        if self._commissioned is None or (inputs := self._commissioned.inputs) != self._inputs():
            return []
        return [*inputs.pair.nodes, *inputs.landmarks, inputs.initial]

    def _out(self) -> Path:
        if self._folder is None or not Path(self._folder).is_absolute():
            raise InputError(_("Choose an output folder, by its full path."))
        return Path(self._folder)

    def _inputs(self) -> CommissioningInputs:
        choices = self.choices
        landmarks = tuple(filter(None, map(choices.node, ("fixed_points", "moving_points"))))
        options = asdict(choices.settings()) | {"protocol": choices.protocol()}
        return CommissioningInputs(choices.pair(), landmarks, choices.node("initial"), options)

    def _commission(self) -> Job[Any]:
        inputs, self._commissioned = self._inputs(), None
        if len(inputs.landmarks) == 1:
            raise InputError(_("Choose both lists of landmarks, or neither."))
        self._written_to = self._out() / _COMMISSIONING
        return self.workspace.start(commission(self.workspace, inputs, self._written_to), inputs.pair.nodes)

    def _keep_commissioning(self, commissioned: SceneCommissioning) -> None:
        self._commissioned = commissioned
        self.changed()
        open_in_browser(self._written_to / REPORT)

    def _findings(self) -> str:
        """A pass is shown only beside the images, settings and tolerances that earned it."""
        if self._commissioned is None or self._commissioned.inputs != self._inputs():
            return ""
        if change := self._commissioned.out_of_date():
            return text.paragraphs([_("Out of date. {change} Commission again.").format(change=change)], bold=True)
        record, failed = self._commissioned.record, _("FAIL")
        found = record.found
        rows = [(_("pass") if check.passed else failed, check.finding) for check in found.checks]
        notes = text.paragraphs(record.provenance.notes)
        return text.paragraphs([found.headline], bold=True) + text.table(rows, bold=[failed]) + notes

    def _batch(self) -> Job[Any]:
        """A position is taken only from the manifest: the one in Set-up is that of the patient on show."""
        self._list(None)
        options = asdict(self.choices.settings()) | {"degrees_of_freedom": self.choices["degrees_of_freedom"]}
        return self.workspace.start(batch.batch(self.workspace, self.choices["manifest"], self._out(), options))

    def _train(self) -> Job[Any]:
        stated_mm, self._written_to = self.choices["reference_sd_mm"], self._out() / _TRAINING
        options = {"seed": self.choices["seed"], "reference_sd_mm": stated_mm or None}
        return self.workspace.start(batch.train(self.workspace, self.choices["manifest"], self._written_to, options))

    def _show_training(self, report: TrainingReport) -> None:
        done = _("The model is in {folder}. To use it, choose it under Settings as the site model.")
        self.say(report.advice if report.bounds.still_needed else done.format(folder=self._written_to))
        open_in_browser(self._written_to / REPORT)

    def _list(self, study: Study | None) -> None:
        self._study, self._rows = None, []
        self.ui.cases.clear()
        self.ui.tally.visible = self.ui.studyReportButton.enabled = study is not None
        if study is not None:
            self._study, self._rows = study, statistics.worst_first(study)
            self.ui.tally.text = "\n".join([statistics.tally(study), *exclusions.warnings(study)])
            self.ui.cases.addItems([_entry(row) for row in self._rows])

    def _pick(self) -> None:
        if (study := self._study) is not None and self.ui.cases.selectedItems():
            case = self._rows[self.ui.cases.currentRow].case
            self.attempt(lambda: self.workspace.start(batch.open_case(self.workspace, study, case)), self._mark)

    def _mark(self, opened: SceneRegistration) -> None:
        """Its row stays selected while it is on show. The list lost the keyboard when it was disabled."""
        self._opened = opened
        self.changed()
        self.ui.cases.setFocus()


def _entry(row: CaseRow) -> str:
    detail = row.reasons[0] if row.verdict == ERROR else _("bound {mm:.1f} mm").format(mm=row.error_bound_mm)
    return f"{row.verdict.upper()}   {row.case}   ({detail})"
