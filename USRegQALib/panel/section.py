"""What the panel's sections share: a .ui file, a progress bar with Cancel, and a line for what went wrong."""

import logging
from collections.abc import Callable
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from USRegQALib.errors import InputError
from USRegQALib.panel.form import Form
from USRegQALib.scene.logic import Logic
from USRegQALib.scene.nodes import volumes
from USRegQALib.scene.packages import RESOURCES
from USRegQALib.scene.worker.job import Cancelled, Job
from USRegQALib.scene.worker.sources import SpacingInDoubt

Action = Callable[[], Any]
"""What a button does. If it returns a job, the section follows that to its end."""

# A styled label no longer follows the theme, so it needs both of its colours.
_ERROR_STYLE = "QLabel { background-color: #ffe3d1; color: #000000; border-radius: 4px; padding: 6px; }"


class Section:
    UI: str
    PREFIX: str | None = None
    """How the names of its Activity, Progress, Cancel and Message widgets begin, if it runs jobs."""

    def __init__(self, logic: Logic, form: Form, changed: Callable[[], None]) -> None:
        self.logic, self.workspace, self.choices = logic, logic.workspace, logic.workspace.choices
        self.form, self.changed = form, changed
        self.widget = slicer.util.loadUI(str(RESOURCES / "UI" / f"{self.UI}.ui"))
        self.ui = slicer.util.childWidgetVariables(self.widget)
        self.job: Job[Any] | None = None
        self._progress_shown: tuple[bool, int, str] | None = None
        self._action: Action | None = None
        self._then: Callable[[Any], None] | None = None
        if self.PREFIX:
            self._part("Cancel").connect("clicked()", self.workspace.cancel)
            self._part("Activity").visible = False
            self.say("")
        self.connect()

    def connect(self) -> None:
        raise NotImplementedError

    def refresh(self) -> None:
        raise NotImplementedError

    def on_click(self, button: Any, action: Action, then: Callable[[Any], None] | None = None) -> None:
        button.connect("clicked()", lambda: self.attempt(action, then))

    def attempt(self, action: Action, then: Callable[[Any], None] | None = None) -> None:
        """`then` gets the value of the action's job."""
        self.say("")
        try:
            outcome = action()
        except InputError as error:
            self.say(str(error), error=True)
        else:
            if isinstance(outcome, Job):
                self.job, self._action, self._then = outcome, action, then
        self.changed()

    def follow(self, job: Job[Any]) -> None:
        """Show the progress of a job that the console started."""
        self.say("")
        self.job, self._action, self._then = job, None, None

    def show_progress(self) -> None:
        if (job := self.job) is None:
            return
        shown = not job.done, round(100 * job.progress.fraction), job.progress.stage
        if shown != self._progress_shown:
            self._progress_shown = shown
            self._part("Activity").visible, self._part("Progress").value, self._part("Progress").format = shown
        if job.done:
            self.job = None
            self._finish(job)

    def say(self, text: str, error: bool = False) -> None:
        label = self._part("Message")
        label.text, label.visible, label.styleSheet = text, bool(text), _ERROR_STYLE if error else ""

    def ask_where(self, caption: str, name: str, name_filter: str) -> str:
        """Empty if the user cancels."""
        return str(qt.QFileDialog.getSaveFileName(self.widget, caption, name, name_filter))

    def ask_where_to_report(self) -> str:
        return self.ask_where(_("Save the report"), "report.html", _("Web pages (*.html)"))

    def _finish(self, job: Job[Any]) -> None:
        error = job.error
        if error is None:
            if self._then:
                self._then(job.result())
        elif isinstance(error, Cancelled):
            self.say(_("Cancelled."))
        elif isinstance(error, SpacingInDoubt) and self._action and self._vouched_for(error):
            self.attempt(self._action, self._then)
        else:
            self.say(str(error), error=True)
            if not isinstance(error, InputError):
                logging.error("USRegQA failed", exc_info=error)

    def _vouched_for(self, doubt: SpacingInDoubt) -> bool:
        question = _("Every millimetre in the result depends on it. Is that the real spacing?")
        if not slicer.util.confirmOkCancelDisplay(f"{doubt.finding}.\n\n{question}", _("Confirm the spacing")):
            return False
        if (node := self.workspace.scene.GetNodeByID(doubt.node_id)) is not None:
            volumes.confirm_spacing(node)
        return True

    def _part(self, name: str) -> Any:
        return getattr(self.ui, f"{self.PREFIX}{name}")


def open_in_browser(path: Any) -> None:
    qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(path)))
