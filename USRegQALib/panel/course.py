"""The Course tab: a patient's fractions, today's in one click, and the template."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import ctk
from slicer.i18n import tr as _

from USRegQALib.errors import InputError
from USRegQALib.panel.section import Section, open_in_browser
from USRegQALib.radiotherapy.course import UNREAD, ScanRow, tally, trends
from USRegQALib.radiotherapy.room import DEGREES_OF_FREEDOM, POSITIONS
from USRegQALib.radiotherapy.study.rows import ERROR, REPORT
from USRegQALib.records.course import CourseRecord
from USRegQALib.scene.jobs import course
from USRegQALib.scene.worker.course import CourseView
from USRegQALib.scene.worker.job import Job

_STATED = {"course_segment": "", "course_position": None, "course_dof": None, "course_same_frame": False}
"""What is said of one patient, and must not pass to the next."""


class CourseSection(Section):
    ACTIVITY, MESSAGE = "course", "courseMessage"

    def connect(self) -> None:
        ui, form = self.ui, self.form
        ui.courseFolder.filters = ctk.ctkPathLineEdit.Dirs
        ui.courseExport.filters = ctk.ctkPathLineEdit.Dirs | ctk.ctkPathLineEdit.Files
        form.path(ui.courseFolder, "course_folder")
        form.path(ui.courseExport, "course_export")
        form.text(ui.courseSegment, "course_segment")
        form.choice(ui.coursePosition, "course_position", (None, *POSITIONS))
        form.choice(ui.courseDof, "course_dof", (None, *DEGREES_OF_FREEDOM))
        form.check(ui.courseSameFrame, "course_same_frame")
        self.on_click(ui.todayButton, self._today, then=self._say_if_nothing_is_new)
        self.on_click(ui.openCourseButton, lambda: self._start(course.open_course(self.workspace, self._out())))
        self.on_click(ui.templateButton, lambda: self._start(course.show_template(self.workspace, self._required())))
        self.on_click(ui.courseReportButton, lambda: open_in_browser(self._required().folder / REPORT))
        self.on_click(ui.reviewFractionButton, lambda: self.reveal(ui.banner))
        ui.fractions.connect("itemSelectionChanged()", self._pick)
        self._listed: CourseView | None = None
        self._marking = False

    def refresh(self) -> None:
        self._leave_patient()
        ui, view, idle = self.ui, self.workspace.course, not self.workspace.busy
        ui.todayButton.enabled = ui.openCourseButton.enabled = idle and self.choices["course_folder"] is not None
        ui.fractions.enabled = ui.templateButton.enabled = ui.courseReportButton.enabled = idle and view is not None
        place, scans = course.place_of(self.workspace.active), view.scans if view else []
        shown = [
            n
            for n, (_name, scan) in enumerate(scans)
            if view and place == [str(view.top), str(view.folder), scan.row.case]
        ]
        self._marking = True
        if view is not self._listed:
            self._listed = view
            ui.fractions.clear()
            ui.fractions.addItems([_entry(*each) for each in scans])
            ui.courseTally.text = _summary(view) if view else ""
        if shown:
            ui.fractions.currentRow = shown[0]
        elif idle:
            ui.fractions.currentRow = -1
        self._marking = False
        # The very cards of Set-up, so that the two tabs cannot disagree.
        for own, card in ((ui.courseBanner, ui.banner), (ui.courseCorrection, ui.correction)):
            own.visible, own.text = bool(shown), card.text
            if own.styleSheet != card.styleSheet:
                own.styleSheet = card.styleSheet
        ui.reviewFractionButton.enabled = bool(shown)
        if shown:
            name, scan = scans[shown[0]]
            ui.fractionName.text = " ".join(filter(None, (name, scan.contradiction)))
        elif not idle:
            ui.fractionName.text = ""
        elif scans:
            ui.fractionName.text = _("Pick a fraction from the list.")
        else:
            ui.fractionName.text = _("Choose the course's folder and the patient's export, then Today's fraction.")

    def _leave_patient(self) -> None:
        """Another folder or export is another patient."""
        view, choices = self.workspace.course, self.choices
        if view is None or self.workspace.busy:
            return
        if choices["course_folder"] != str(view.top):
            choices.update(**_STATED, course_export=None)
        elif choices["course_export"] != view.set_up.source:
            choices.update(**_STATED, course_folder=None)
        else:
            return
        self.workspace.course = None
        self.form.refresh()

    def _out(self) -> Path:
        if not Path(folder := self.choices["course_folder"] or "").is_absolute():
            raise InputError(_("Choose the course's folder, by its full path."))
        return Path(folder)

    def _required(self) -> CourseView:
        if self.workspace.course is None:
            raise InputError(_("Open a course first."))
        return self.workspace.course

    def _start(self, steps: Any) -> Job[Any]:
        return self.workspace.start(steps)

    def _today(self) -> Job[Any]:
        """A course keeps the settings that it began with."""
        choices, out = self.choices, self._out()
        options = {} if (out / CourseRecord.FILE).exists() else asdict(choices.settings())
        options |= {
            "segment": choices["course_segment"].strip() or None,
            "position": choices["course_position"],
            "degrees_of_freedom": choices["course_dof"],
            "confirmed": ["same_frame"] * choices["course_same_frame"],
        }
        return self._start(course.run(self.workspace, choices["course_export"], out, options))

    def _say_if_nothing_is_new(self, view: CourseView) -> None:
        if not view.scans:
            self.say(_("The export holds no daily scan yet."), error=True)
        elif UNREAD in view.notes:
            self.say(UNREAD, error=True)
        elif view.latest[1].row.case not in view.new:
            self.say(_("No new scan has arrived. {name} is on show again.").format(name=view.scans[-1][0]), error=True)

    def _pick(self) -> None:
        if not self._marking and (view := self._listed) and self.ui.fractions.selectedItems():
            scan = view.scans[self.ui.fractions.currentRow][1].row.case
            self.attempt(
                lambda: self._start(course.open_scan(self.workspace, view, scan)),
                lambda _: self.ui.fractions.setFocus(),
            )


def _entry(name: str, scan: ScanRow) -> str:
    row = scan.row
    bound = "" if row.verdict == ERROR else _("bound {mm:.1f} mm").format(mm=row.error_bound_mm)
    details = (bound, scan.action, scan.sign_off and _("signed"), scan.contradiction and _("CONTRADICTED"))
    return f"{name}   {row.verdict.upper()}   {', '.join(filter(None, details))}"


def _summary(view: CourseView) -> str:
    means = [
        f"{each.running_mean_mm[-1]:+z.1f} mm {name}"
        for name, each in trends(view.fractions).items()
        if each.counted.any()
    ]
    systematic = [_("Systematic error: {means}.").format(means=", ".join(means))] if means else []
    return " ".join([f"{tally(view.fractions)}.", *systematic, *view.notes])
