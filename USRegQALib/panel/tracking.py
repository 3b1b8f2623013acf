"""Tracking: start and stop, the present state in large type, and the summary afterwards."""

import time
from typing import Any

from slicer.i18n import tr as _

from USRegQALib.errors import InputError
from USRegQALib.panel import text
from USRegQALib.panel.section import Section, open_in_browser
from USRegQALib.panel.target import TargetPicker
from USRegQALib.panel.text import Tone
from USRegQALib.radiotherapy.tracking.summary import summary_rows
from USRegQALib.scene.jobs import demo, fans, track
from USRegQALib.scene.nodes import streams
from USRegQALib.scene.nodes.mrml import Node
from USRegQALib.scene.results.track import SceneTrack
from USRegQALib.scene.session import TrackingSession
from USRegQALib.scene.views import viewers
from USRegQALib.scene.worker.job import Job
from USRegQALib.settings import MOTIONS
from USRegQALib.tracking.state import Status

_REDRAW_EVERY_S = 0.1
"""For the figures in the banner. A change of state is shown at once."""
_TONES = {
    Status.TRACKING: Tone.GOOD,
    Status.MOVED: Tone.BAD,
    Status.UNRELIABLE: Tone.DOUBT,
    Status.NO_NEW_FRAME: Tone.NONE,
}


class TrackingSection(Section):
    ACTIVITY, MESSAGE = "tracking", "trackingMessage"

    def connect(self) -> None:
        ui, form = self.ui, self.form
        form.node(ui.sourceSelector, "source")
        form.node(ui.referenceSelector, "reference")
        self._target = TargetPicker(self, "trackingTarget", "tracking_", self._reference_volume)
        form.number(ui.thresholdMm, "tracking_threshold_mm")
        form.number(ui.holdS, "tracking_hold_s")
        form.choice(ui.trackingMotion, "tracking_motion", MOTIONS)
        form.number(ui.trackingToleranceMm, "tracking_tolerance_mm")
        form.number(ui.timeoutS, "tracking_timeout_s")
        form.path(ui.trackingFanPath, "tracking_fan")
        self.on_click(ui.sessionDemoButton, lambda: self.workspace.start(demo.load_session(self.workspace)))
        self.on_click(ui.trackingFanButton, self._apply_fan)
        self.on_click(ui.startButton, self._start)
        self.on_click(ui.stopButton, lambda: self._session().stop())
        self.on_click(ui.resetButton, lambda: self._session().reset_reference())
        self.on_click(ui.tracePlotButton, lambda: viewers.show_chart(self._track().part("plot")))
        self.on_click(ui.csvButton, self._save_csv)
        self.on_click(ui.sessionReportButton, self._save_report, then=open_in_browser)
        self._summarised: Any = None
        self._shown: tuple[Any, ...] = (None,)
        self._shown_s = 0.0

    def refresh(self) -> None:
        ui, idle, stored = self.ui, not self.workspace.busy, self.workspace.active
        chosen = self.choices.node("source") is not None
        ui.trackingInputs.enabled = ui.trackingSettings.enabled = idle
        ui.startButton.enabled = idle and chosen
        ui.trackingFanButton.enabled = chosen and self.choices["tracking_fan"] is not None
        self._target.roi_button.enabled = chosen
        ui.summary.visible = isinstance(stored, SceneTrack)
        ui.trackingOutputs.enabled = idle and isinstance(stored, SceneTrack)
        if isinstance(stored, SceneTrack):
            ui.tracePlotButton.enabled = stored.part("plot") is not None
            self._summarise(stored)
        self._show_state()

    def show_progress(self) -> None:
        super().show_progress()
        self._show_state()

    def _show_state(self) -> None:
        session = self.workspace.session
        state = session.state if session else None
        frames = len(session.trace.points) if session and session.trace else 0
        shown = state, frames, session and session.notice
        same_status = state is not None and self._shown[0] is not None and state.status == self._shown[0].status
        if shown == self._shown or (same_status and time.monotonic() < self._shown_s + _REDRAW_EVERY_S):
            return
        if state is not None and self._shown[0] is None:
            self.reveal(self.ui.state)
        self._shown, self._shown_s = shown, time.monotonic()
        # Stop keeps what has been tracked, and a live session has no end to make progress toward.
        self.ui.trackingCancel.visible = state is None
        self.ui.trackingProgress.visible = session is None or session.clock is None
        self.ui.state.visible = self.ui.stopButton.enabled = state is not None
        self.ui.resetButton.enabled = state is not None and session is not None and session.clock is not None
        if session is None or state is None:
            return
        headline = {
            Status.TRACKING: _("Tracking"),
            Status.MOVED: _("Target has moved"),
            Status.UNRELIABLE: _("Tracking unreliable"),
            Status.NO_NEW_FRAME: _("No new frame"),
        }[state.status]
        counts = _("Frames judged: {frames}. Skipped: {skipped}.").format(frames=frames, skipped=session.skipped)
        tone, lines = _TONES[state.status], [state.detail, counts, session.notice]
        text.show_card(self.ui.state, tone, "", text.headline(tone, headline, pixels=30) + text.large_print(lines))

    def _summarise(self, stored: SceneTrack) -> None:
        try:
            if stored.trace is not self._summarised:
                self._summarised, self.ui.summary.text = stored.trace, text.table(summary_rows(stored.trace))
        except InputError as error:
            self._summarised, self.ui.summary.text = None, text.paragraphs([str(error)], bold=True)

    def _session(self) -> TrackingSession:
        if self.workspace.session is None:
            raise InputError(_("Nothing is being tracked."))
        return self.workspace.session

    def _track(self) -> SceneTrack:
        assert isinstance(self.workspace.active, SceneTrack)
        return self.workspace.active

    def _reference_volume(self) -> Node:
        return self.choices.node("reference") or streams.volume_of(self.choices.node("source"))

    def _apply_fan(self) -> Job[Any]:
        return self.workspace.start(fans.show_chosen(self.workspace, "source", self.choices["tracking_fan"]))

    def _start(self) -> Job[Any]:
        choices = self.choices
        source, target, reference = map(choices.node, ("source", "tracking_target", "reference"))
        session = TrackingSession(source, target, choices["tracking_segment"], reference, choices.tracking_settings())
        return self.workspace.start(track.track(self.workspace, session))

    def _save_csv(self) -> None:
        if path := self.ask_where(_("Save the trace"), "track.csv", _("Tables (*.csv)")):
            self._track().save_csv(path)

    def _save_report(self) -> Job[Any] | None:
        if not (path := self.ask_where_to_report()):
            return None
        return self.workspace.start(track.save_report(self.workspace, self._track(), path, None))
