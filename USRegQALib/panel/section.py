"""What the panel's sections share: a progress bar, the dialogs, and a line for what went wrong."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from USRegQALib.errors import InputError
from USRegQALib.panel.form import Form
from USRegQALib.scene.logic import Logic
from USRegQALib.scene.nodes import volumes
from USRegQALib.scene.packages import RESOURCES
from USRegQALib.scene.results.registration import SceneRegistration
from USRegQALib.scene.worker.job import Cancelled, Job
from USRegQALib.scene.worker.sources import SpacingInDoubt

Action = Callable[[], Any]
"""What a button does. If it returns a job, the section follows that to its end."""

# A styled label no longer follows the theme, so it needs both of its colours.
_ERROR_STYLE = "QLabel { background-color: #ffe3d1; color: #000000; border-radius: 4px; padding: 2px 6px; }"


@dataclass(frozen=True)
class Shared:
    """What a section gets from the panel."""

    logic: Logic
    form: Form
    widget: Any
    ui: Any
    """Every widget of every tab, by name."""
    changed: Callable[[], None]
    clear_messages: Callable[[], None]


class Section:
    MESSAGE: str
    """The name of the label that takes its messages."""
    ACTIVITY: str
    """How the names of its Activity and Progress widgets begin, if it runs jobs."""

    def __init__(self, shared: Shared) -> None:
        self.logic, self.workspace, self.choices = shared.logic, shared.logic.workspace, shared.logic.workspace.choices
        self.form, self.widget, self.ui = shared.form, shared.widget, shared.ui
        self.changed, self._clear_messages = shared.changed, shared.clear_messages
        self.job: Job[Any] | None = None
        self._progress_shown: tuple[bool, int, str] | None = None
        self._action: Action | None = None
        self._then: Callable[[Any], None] | None = None
        self.connect()

    def readable_registration(self) -> SceneRegistration | None:
        """The one on show, unless its record cannot be read."""
        with suppress(InputError):
            stored = self.logic.registration()
            return stored if stored.record else None
        return None

    def connect(self) -> None:
        raise NotImplementedError

    def refresh(self) -> None:
        raise NotImplementedError

    def on_click(self, button: Any, action: Action, then: Callable[[Any], None] | None = None) -> None:
        button.connect("clicked()", lambda: self.attempt(action, then))

    def attempt(self, action: Action, then: Callable[[Any], None] | None = None) -> None:
        """`then` gets the value of the action's job."""
        self._clear_messages()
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
        self._clear_messages()
        self.job, self._action, self._then = job, None, None

    def show_progress(self) -> None:
        if (job := self.job) is None:
            return
        shown = not job.done, round(100 * job.progress.fraction), job.progress.stage
        if shown != self._progress_shown:
            self._progress_shown = shown
            self._part("Activity").visible, self._part("Progress").value, self._part("Progress").format = shown
            if self.ACTIVITY == "register":  # The two share one place, so that nothing below them moves.
                self.ui.resultChooser.visible = job.done
        if job.done:
            self.job = None
            self._finish(job)

    def say(self, text: str, error: bool = False) -> None:
        label = getattr(self.ui, self.MESSAGE)
        label.text, label.visible, label.styleSheet = text, bool(text), _ERROR_STYLE if error else ""
        if error:
            self.reveal(label)

    def reveal(self, widget: Any) -> None:
        """Turn to the tabs that hold a widget, and scroll to it."""
        for tabs in (self.ui.jobs, self.ui.resultPages):
            for index in range(tabs.count):
                if tabs.widget(index).isAncestorOf(widget):
                    tabs.currentIndex = index
        for area in (self.ui.reasonsArea, self.ui.signaturesArea):
            area.verticalScrollBar().value = 0

    def ask_where(self, caption: str, name: str, name_filter: str) -> str:
        """A path with the suffix of `name`, which Qt's dialog does not add. Empty if the user cancels."""
        path, suffix = str(qt.QFileDialog.getSaveFileName(self.widget, caption, name, name_filter)), Path(name).suffix
        if not path or path.lower().endswith(suffix):
            return path
        path += suffix
        question = _("{path} already exists. Replace it?").format(path=path)
        return path if not Path(path).exists() or slicer.util.confirmOkCancelDisplay(question) else ""

    def ask_where_to_report(self) -> str:
        return self.ask_where(_("Save the report"), "report.html", _("Web pages (*.html)"))

    def recover(self, error: BaseException) -> bool:
        """Ask what a failed job needed to know, and try again. False if the error stands."""
        if not (isinstance(error, SpacingInDoubt) and self._action and self._vouched_for(error)):
            return False
        self.attempt(self._action, self._then)
        return True

    def _finish(self, job: Job[Any]) -> None:
        error = job.error
        if error is None:
            if self._then:
                self._then(job.result())
        elif isinstance(error, Cancelled):
            self.say(_("Cancelled."))
        elif not self.recover(error):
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
        return getattr(self.ui, f"{self.ACTIVITY}{name}")


def load_ui(name: str) -> Any:
    return slicer.util.loadUI(str(RESOURCES / "UI" / f"{name}.ui"))


def open_in_browser(path: Any) -> None:
    qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(path)))
