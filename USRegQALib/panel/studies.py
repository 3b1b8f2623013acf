"""Commissioning on the chosen pair, and whole studies from a manifest."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import ctk
from slicer.i18n import tr as _

from USRegQALib.errors import InputError
from USRegQALib.panel import text
from USRegQALib.panel.section import Section, open_in_browser
from USRegQALib.radiotherapy.commissioning.findings import Commissioning
from USRegQALib.radiotherapy.study import statistics
from USRegQALib.radiotherapy.study.rows import ERROR, REPORT, STUDY, CaseRow, Study, read_study
from USRegQALib.scene import studies
from USRegQALib.scene.job import Job
from USRegQALib.training.report import TrainingReport

_COMMISSIONING, _TRAINING = "commissioning", "training"
"""Folders of their own, since a batch writes a report.html too."""


class StudiesSection(Section):
    UI, PREFIX = "USRegQAStudies", "studies"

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
        self.on_click(ui.commissionButton, self._commission, then=self._show_commissioning)
        self.on_click(ui.batchButton, self._batch, then=self._list)
        self.on_click(ui.studyReportButton, lambda: open_in_browser(self._out() / REPORT))
        self.on_click(ui.trainButton, self._train, then=self._show_training)
        ui.cases.connect("currentRowChanged(int)", self._pick)
        self._folder: str | None = None
        self._written_to: Path
        self._commissioned: Any = None
        self._study: Study | None = None
        self._rows: list[CaseRow] = []
        self._list(None)

    def refresh(self) -> None:
        ui, choices, idle = self.ui, self.choices, not self.workspace.busy
        ui.commissionButton.enabled = idle and choices.has_volumes()
        ui.batchButton.enabled = ui.trainButton.enabled = idle and choices["manifest"] is not None
        ui.cases.enabled = idle
        ui.commissioning.visible = bool(ui.commissioning.text) and self._commissioned == self._subject()
        if choices["study_folder"] != self._folder:
            self._folder = choices["study_folder"]
            self._list(None)
            if self._folder and Path(self._folder, STUDY).is_file():
                self.attempt(lambda: self._list(read_study(self._out())))

    def _subject(self) -> tuple[Any, ...]:
        """A pass is shown only beside the nodes, settings and tolerances that earned it."""
        others = map(self.choices.node, ("initial", "fixed_points", "moving_points"))
        return self.choices.pair(), *others, self.choices.settings(), self.choices.protocol()

    def _out(self) -> Path:
        if self._folder is None or not Path(self._folder).is_absolute():
            raise InputError(_("Choose an output folder, by its full path."))
        return Path(self._folder)

    def _commission(self) -> Job[Any]:
        choices, self.ui.commissioning.text = self.choices, ""
        points = choices.node("fixed_points"), choices.node("moving_points")
        if (points[0] is None) != (points[1] is None):
            raise InputError(_("Choose both lists of landmarks, or neither."))
        pair, self._written_to = choices.pair(), self._out() / _COMMISSIONING
        self._commissioned = self._subject()
        steps = studies.commission(
            self.workspace,
            pair,
            None if points[0] is None else points,
            choices.protocol(),
            choices.node("initial"),
            self._written_to,
            asdict(choices.settings()),
        )
        return self.workspace.start(steps, pair.nodes)

    def _show_commissioning(self, found: Commissioning) -> None:
        failed = _("FAIL")
        rows = [(_("pass") if check.passed else failed, f"{check.name}: {check.measured}") for check in found.checks]
        self.ui.commissioning.text = text.paragraphs([found.headline], bold=True) + text.table(rows, bold=[failed])
        self.changed()
        open_in_browser(self._written_to / REPORT)

    def _batch(self) -> Job[Any]:
        """A position is taken only from the manifest: the one chosen above is that of the patient on show."""
        self._list(None)
        options = asdict(self.choices.settings()) | {"degrees_of_freedom": self.choices["degrees_of_freedom"]}
        return self.workspace.start(studies.batch(self.workspace, self.choices["manifest"], self._out(), options))

    def _train(self) -> Job[Any]:
        self._written_to, options = self._out() / _TRAINING, {"seed": self.choices["seed"]}
        return self.workspace.start(studies.train(self.workspace, self.choices["manifest"], self._written_to, options))

    def _show_training(self, report: TrainingReport) -> None:
        done = _("The model is in {folder}. To use it, choose it under Settings as the site model.")
        self.say(done.format(folder=self._written_to))
        open_in_browser(self._written_to / REPORT)

    def _list(self, study: Study | None) -> None:
        self._study, self._rows = None, []
        self.ui.cases.clear()
        self.ui.cases.visible = self.ui.tally.visible = self.ui.studyReportButton.enabled = study is not None
        if study is not None:
            self._study, self._rows = study, statistics.worst_first(study)
            self.ui.tally.text = statistics.tally(study)
            self.ui.cases.addItems([_entry(row) for row in self._rows])

    def _pick(self, number: int) -> None:
        if (study := self._study) is not None and number >= 0:
            self.attempt(
                lambda: self.workspace.start(studies.open_case(self.workspace, study, self._rows[number].case))
            )


def _entry(row: CaseRow) -> str:
    detail = row.reasons[0] if row.verdict == ERROR else _("bound {mm:.1f} mm").format(mm=row.error_bound_mm)
    return f"{row.verdict.upper()}   {row.case}   ({detail})"
