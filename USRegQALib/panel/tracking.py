"""Tracking: start and stop, the present state in large type, and the summary afterwards."""

import math
import time
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from USRegQALib.errors import InputError
from USRegQALib.io.beam import read_beam_on
from USRegQALib.panel import text
from USRegQALib.panel.couch import correction_card, no_move
from USRegQALib.panel.section import Section, open_in_browser
from USRegQALib.panel.target import TargetPicker
from USRegQALib.panel.text import Tone
from USRegQALib.radiotherapy.couch import Correction
from USRegQALib.radiotherapy.tracking.findings import outcome, summary_rows
from USRegQALib.radiotherapy.tracking.moves import numbers_of
from USRegQALib.radiotherapy.tracking.summary import summarise
from USRegQALib.records.registration import RegistrationRecord
from USRegQALib.scene.jobs import demo, fans, track
from USRegQALib.scene.nodes import streams
from USRegQALib.scene.nodes.folder import KIND
from USRegQALib.scene.nodes.mrml import Node
from USRegQALib.scene.results.registration import SceneRegistration
from USRegQALib.scene.results.track import SceneTrack
from USRegQALib.scene.session import TrackingSession
from USRegQALib.scene.views import viewers
from USRegQALib.scene.worker.job import Job
from USRegQALib.settings import MOTIONS
from USRegQALib.tracking.alarm import Alarm
from USRegQALib.tracking.limits import intervals_in_words
from USRegQALib.tracking.settings import COORDINATES
from USRegQALib.tracking.state import State, Status

_REDRAW_EVERY_S = 0.1
"""For the figures in the banner. A change of state is shown at once."""
_SAME_OFFER_MM = 1.0
_BROUGHT_BY_A_SET_UP = (
    "referenceSelectorLabel",
    "referenceSelector",
    "trackingTargetRowLabel",
    "trackingTargetSelector",
    "trackingTargetRoiButton",
)
_TONES = {
    Status.TRACKING: Tone.GOOD,
    Status.BEYOND: Tone.DOUBT,
    Status.MOVED: Tone.BAD,
    Status.UNRELIABLE: Tone.DOUBT,
    Status.NO_NEW_FRAME: Tone.NONE,
}


class TrackingSection(Section):
    ACTIVITY, MESSAGE = "tracking", "trackingMessage"

    def connect(self) -> None:
        ui, form = self.ui, self.form
        form.node(ui.sourceSelector, "source")
        ui.setUpSelector.addAttribute("vtkMRMLTextNode", KIND, RegistrationRecord.KIND)
        form.node(ui.setUpSelector, "set_up")
        form.node(ui.referenceSelector, "reference")
        self._target = TargetPicker(self, "trackingTarget", "tracking_", self._reference_volume)
        form.number(ui.thresholdMm, "tracking_threshold_mm")
        form.number(ui.holdS, "tracking_hold_s")
        form.number(ui.limitMm, "tracking_limit_mm")
        form.text(ui.trackingThresholds, "tracking_thresholds")
        form.choice(ui.trackingCoordinates, "tracking_coordinates", COORDINATES)
        form.check(ui.trackingOpinions, "tracking_opinions")
        form.check(ui.sound, "sound", self._sound)
        form.choice(ui.trackingMotion, "tracking_motion", MOTIONS)
        form.number(ui.trackingToleranceMm, "tracking_tolerance_mm")
        form.number(ui.timeoutS, "tracking_timeout_s")
        form.path(ui.trackingFanPath, "tracking_fan")
        self.on_click(ui.sessionDemoButton, lambda: self.workspace.start(demo.load_session(self.workspace)))
        self.on_click(ui.trackingFanButton, self._apply_fan)
        self.on_click(ui.startButton, self._start)
        self.on_click(ui.stopButton, lambda: self._session().stop())
        self.on_click(ui.resetButton, self._reset)
        self.on_click(ui.offeredMoveButton, self._fill_offered_move)
        self.on_click(ui.recordMoveButton, self._record_move)
        self.on_click(ui.beamOnButton, lambda: self._track().set_beam_on(ui.beamOn.text))
        self.on_click(ui.beamOnFileButton, self._read_beam_on)
        self.on_click(ui.tracePlotButton, lambda: viewers.show_chart(self._track().part("plot")))
        self.on_click(ui.csvButton, self._save_csv)
        self.on_click(ui.sessionReportButton, self._save_report, then=open_in_browser)
        self._summarised: Any = None
        self._shown: tuple[Any, ...] = (None,)
        self._shown_s, self._alarm = 0.0, Alarm()
        self._offered: Correction | None = None
        """The largest since the last couch move or reset. Later ones shrink while the couch travels."""
        self._move_is_for: tuple[Any, ...] = ()

    def refresh(self) -> None:
        ui, idle, stored = self.ui, not self.workspace.busy, self.workspace.active
        chosen = self.choices.node("source") is not None
        ui.trackingInputs.enabled = ui.trackingSettings.enabled = idle
        ui.startButton.enabled = idle and chosen
        ui.trackingFanButton.enabled = chosen and self.choices["tracking_fan"] is not None
        own_inputs = self.choices.node("set_up") is None
        for name in _BROUGHT_BY_A_SET_UP:
            getattr(ui, name).visible = own_inputs
        if not own_inputs:
            ui.trackingTargetSegment.visible = False
        self._target.roi_button.enabled = chosen
        ui.couchMoveRow.visible = not own_inputs or self.workspace.session is not None
        ui.summary.visible = ui.beamOnRow.visible = isinstance(stored, SceneTrack)
        ui.beamOnRow.enabled = ui.trackingOutputs.enabled = idle and isinstance(stored, SceneTrack)
        if isinstance(stored, SceneTrack):
            ui.tracePlotButton.enabled = stored.part("plot") is not None
            self._summarise(stored)
        self._show_state()

    def show_progress(self) -> None:
        super().show_progress()
        self._show_state()

    def _drop_stale_move(self) -> None:
        """What was typed or offered holds for one set-up, one session and one zero, until a move is recorded."""
        trace = self.workspace.session.trace if self.workspace.session else None
        now = self.choices.node("set_up"), trace, trace and (len(trace.resets), len(trace.couch_moves))
        if now != self._move_is_for:
            self._move_is_for, self._offered, self.ui.couchMove.text = now, None, ""

    def _show_state(self) -> None:
        self._drop_stale_move()
        session = self.workspace.session
        state = session.state if session else None
        if session and session.clock and state and self._alarm.due(state.status, session.clock()):
            self._sound()
        frames = len(session.trace.points) if session and session.trace else 0
        shown = state, frames, session and session.notice
        same_status = state is not None and self._shown[0] is not None and state.status == self._shown[0].status
        if shown == self._shown or (same_status and time.monotonic() < self._shown_s + _REDRAW_EVERY_S):
            return
        if state is not None and self._shown[0] is None:
            self._alarm = Alarm()
            self.reveal(self.ui.state)
        self._shown, self._shown_s = shown, time.monotonic()
        # Stop keeps what has been tracked, and a live session has no end to make progress toward.
        self.ui.trackingCancel.visible = state is None
        self.ui.trackingProgress.visible = session is None or session.clock is None
        self.ui.state.visible = self.ui.stopButton.enabled = state is not None
        live = state is not None and session is not None and session.clock is not None
        self.ui.resetButton.enabled = self.ui.recordMoveButton.enabled = live
        self.ui.trackingInputs.visible = state is None
        self.ui.trackingCorrection.visible = live and state is not None and state.status is Status.MOVED
        if session is None or state is None:
            return
        headline = {
            Status.TRACKING: _("Tracking"),
            Status.BEYOND: _("Beyond threshold"),
            Status.MOVED: _("Target has moved"),
            Status.UNRELIABLE: _("Tracking unreliable"),
            Status.NO_NEW_FRAME: _("No new frame"),
        }[state.status]
        counts = _("Frames judged: {frames}. Skipped: {skipped}.").format(frames=frames, skipped=session.skipped)
        tone, lines = _TONES[state.status], [state.detail, session.notice]
        counts = " ".join([counts, *(session.record.provenance.notes if session.record else ())])
        content = text.headline(tone, headline, pixels=30) + text.large_print(lines) + text.small(counts)
        text.show_card(self.ui.state, tone, _measured_from(session), content)
        if live and state.status is Status.MOVED:
            self._show_correction(session)

    def _show_correction(self, session: TrackingSession) -> None:
        try:
            offered, record = session.correction(), session.record
            assert record is not None
            self._offered = max(self._offered or offered, offered, key=lambda each: math.hypot(*numbers_of(each)[:3]))
            card = correction_card(offered, record.site_notes(), record.as_set_up().action)
        except InputError as refusal:
            advice = "" if session.record and session.record.couch else _("Start from a set-up that states it.")
            card = no_move(f"{text.without_options(str(refusal))} {advice}")
        text.show_card(self.ui.trackingCorrection, *card)

    def _sound(self) -> None:
        if self.choices["sound"]:
            qt.QApplication.beep()

    def _reset(self) -> None:
        session = self._session()
        if slicer.util.confirmOkCancelDisplay(_reset_question(session.state), _("Reset the reference")):
            session.reset_reference()

    def _fill_offered_move(self) -> None:
        self._drop_stale_move()
        offered, session, self.ui.couchMove.text = None, self.workspace.session, ""
        if session is not None and self._offered is not None:
            offered = _standing_offer(session, self._offered)
        elif session is None and (node := self.choices.node("set_up")) is not None:
            record = SceneRegistration(node).current_record()
            offered = record.signed_correction() or record.correction()
        if offered is None:
            raise InputError(_("No couch correction has been offered."))
        self.ui.couchMove.text = _as_typed(offered)

    def _record_move(self) -> None:
        self._session().move_couch(self.ui.couchMove.text)
        self._offered, self.ui.couchMove.text = None, ""

    def _read_beam_on(self) -> None:
        if path := str(qt.QFileDialog.getOpenFileName(self.widget, _("Beam-on times"))):
            self._track().set_beam_on(read_beam_on(path))

    def _summarise(self, stored: SceneTrack) -> None:
        try:
            if stored.trace is not self._summarised:
                self._summarised = trace = stored.trace
                lines = [outcome(trace, summarise(trace))[1], *stored.record.couch_in_words().splitlines()]
                lines += stored.record.provenance.notes
                rows = (f"{label}: {value}" for label, value in summary_rows(trace)[1:])
                self.ui.summary.text = text.paragraphs(lines[:1], bold=True) + text.paragraphs([*rows, *lines[1:]])
                self.ui.beamOn.text = intervals_in_words(trace.settings.beam_on_s)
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

    def _start(self) -> Job[Any] | None:
        self._drop_stale_move()
        choices = self.choices
        source, target, reference = map(choices.node, ("source", "tracking_target", "reference"))
        session = TrackingSession(source, target, choices["tracking_segment"], reference, choices.tracking_settings())
        if (set_up := choices.node("set_up")) is not None:
            if (latest := self.workspace.latest_registration()) is not None and latest is not set_up:
                question = _("{latest} was made after {chosen}. Monitor against the earlier one all the same?")
                names = {"latest": SceneRegistration(latest).name, "chosen": SceneRegistration(set_up).name}
                if not slicer.util.confirmOkCancelDisplay(question.format(**names), _("An earlier set-up")):
                    return None
            move = self.ui.couchMove.text.strip() or None
            session = TrackingSession(source, None, None, None, session.options, set_up, move)
        return self.workspace.start(track.track(self.workspace, session))

    def _save_csv(self) -> None:
        if path := self.ask_where(_("Save the trace"), "track.csv", _("Tables (*.csv)")):
            self._track().save_csv(path)

    def _save_report(self) -> Job[Any] | None:
        if not (path := self.ask_where_to_report()):
            return None
        return self.workspace.start(track.save_report(self.workspace, self._track(), path, None))


def _as_typed(move: Correction) -> str:
    return " ".join(f"{value:z.1f}" for value in numbers_of(move))


def _standing_offer(session: TrackingSession, largest: Correction) -> Correction:
    """The frames cannot tell the couch's travel from the target's own, so an offer that has shrunk is not filled in."""
    now = session.correction()
    if math.dist(numbers_of(now)[:3], numbers_of(largest)[:3]) > _SAME_OFFER_MM:
        message = _("The target has shifted since {move} was offered. If the couch has moved, type the move it made.")
        raise InputError(message.format(move=_as_typed(largest)))
    return now


def _measured_from(session: TrackingSession) -> str:
    if session.trace is not None and session.trace.resets:
        return _("From the new zero")
    return _("From the reference") if session.set_up is None else _("From the plan")


def _reset_question(state: State | None) -> str:
    now = _("The target is now {where}.").format(where=state.detail) if state and state.shift_mm else ""
    what = _(
        "Resetting calls its present place zero, so the display will read 0 mm although nothing has been corrected. "
        "The report will say so. After a couch move, record the move instead.\n\nZero anew?"
    )
    return f"{now} {what}".strip()
