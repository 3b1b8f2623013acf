"""The job that tracks a session through the worker, one frame at a time."""

import time
from contextlib import closing
from typing import Any

import slicer

from USRegQALib.errors import InputError
from USRegQALib.io.reading import PathLike
from USRegQALib.radiotherapy.tracking import table
from USRegQALib.scene.nodes import colours, create, streams, targets, volumes
from USRegQALib.scene.nodes.streams import LiveStream, NodeFrame, SequenceStream
from USRegQALib.scene.results.stored import new_record_node
from USRegQALib.scene.results.track import (
    BROWSER,
    MOTION,
    MOTIONS,
    OUTLINE,
    PLOTTED,
    RELIABILITY,
    SceneTrack,
    motion_ras,
    plot_columns,
)
from USRegQALib.scene.session import TrackingSession
from USRegQALib.scene.views import figures, tables, viewers
from USRegQALib.scene.worker.client import WorkerError
from USRegQALib.scene.worker.job import Progress, Steps, require_in_scene
from USRegQALib.scene.worker.sources import NodeImage
from USRegQALib.scene.workspace import Workspace
from USRegQALib.tracking.state import Status
from USRegQALib.tracking.trace import Trace

_DRAW_EVERY_S = 0.2
_PLOTTED_LIVE = 3000
"""The plot scrolls once a running session has this many frames, so that drawing it costs no more with time."""
_IDLE_S = 0.001


def track(workspace: Workspace, session: TrackingSession) -> Steps[SceneTrack]:
    """What has been tracked is kept even if the source or the worker is lost; the error is raised afterwards."""
    workspace.activate(None)
    workspace.session = session
    try:
        yield from workspace.worker.ready()
        with (
            closing(streams.open_stream(session.source)) as stream,
            new_record_node(SceneTrack.KIND, "Tracking") as node,
        ):
            target = targets.read_target(session.target, session.segment)
            segment = targets.checked_segment(session.target, session.segment)
            first = _first_frame(stream, needed=session.reference is None)
            options = {**session.options, "live": stream.live}
            reference = first if session.reference is None else volumes.read_volume(session.reference)
            begin = workspace.worker.call("begin_tracking", reference, first, target, options, at_once=True)
            trace, provenance = yield from begin
            trace.timed = stream.timed
            record = SceneTrack(node)
            record.set_inputs(source=session.source, target=session.target, reference=session.reference)
            record.choose_inputs(workspace.choices)
            workspace.choices.update_tracking(trace.settings, segment)
            display = _Display(record, stream, trace, figures.target_outline(target, trace.centre_lps))
            session.trace, session.clock = trace, stream.now_s if isinstance(stream, LiveStream) else None
            failure = yield from _follow(workspace, session, stream, display)
            if not trace.points:
                raise failure or InputError("No frame arrived, so there is nothing to keep.")
            yield from display.finish(provenance | {"scene": {"segment": segment}})
    finally:
        workspace.session = None
    workspace.activate(record)
    if failure:
        raise failure
    return record


def save_report(workspace: Workspace, record: SceneTrack, path: PathLike, subject: str | None) -> Steps[PathLike]:
    yield from workspace.worker.call("save_session_report", record.document, path, subject)
    return path


def _first_frame(stream: SequenceStream | LiveStream, needed: bool) -> NodeImage | None:
    try:
        return stream.first()
    except InputError:
        if needed:
            raise
        return None


def _follow(
    workspace: Workspace, session: TrackingSession, stream: SequenceStream | LiveStream, display: "_Display"
) -> Steps[Exception | None]:
    trace, worker = display.trace, workspace.worker
    try:
        while not (session.stopping or stream.finished):
            require_in_scene(stream.node)
            if session.resetting:
                yield from _reset(workspace, session, trace)
            if (frame := stream.take()) is None:
                worker.check_alive()
                time.sleep(_IDLE_S)
                yield None
            else:
                # The window has its turn while the worker works, and the next frame is sent as soon as it is done.
                turn = [Progress("Tracking", stream.fraction)]
                sent = frame.scan, frame.time_s, frame.skipped
                point = yield from worker.call("track_frame", *sent, at_once=True, meanwhile=turn)
                trace.append(point)
                session.skipped += frame.skipped
                display.add(frame)
            state = session.state
            if display.draw(state is not None and state.status in (Status.TRACKING, Status.MOVED)):
                yield from _redraw_picture(workspace, session, stream)
    except (InputError, WorkerError) as error:
        return error
    return None


def _reset(workspace: Workspace, session: TrackingSession, trace: Trace) -> Steps[None]:
    session.resetting, session.notice = False, ""
    try:
        trace.append((yield from workspace.worker.call("reset_reference")))
    except InputError as error:
        session.notice = str(error)


def _redraw_picture(workspace: Workspace, session: TrackingSession, stream: SequenceStream | LiveStream) -> Steps[None]:
    """Keep the scan-converted picture of a live fan up to date. A frame that does not fit is in the trace already."""
    if stream.live and stream.node is not session.source and session.source.GetScene() is not None:
        try:
            scan = volumes.read_placed(stream.node, stream.node, [])
            create.fill_volume(session.source, (yield from workspace.worker.call("scan_convert", scan, at_once=True)))
        except InputError:
            return


class _Display:
    """The nodes that follow a session as it runs, and that play it afterwards."""

    def __init__(self, record: SceneTrack, stream: SequenceStream | LiveStream, trace: Trace, surface: Any) -> None:
        self.record, self.trace, self._stream = record, trace, stream
        self._motion = record.add("vtkMRMLLinearTransformNode", MOTION)
        self._outline = figures.add_model(record, OUTLINE, surface, colours.BLUE)
        self._outline.SetAndObserveTransformNodeID(self._motion.GetID())
        with slicer.util.NodeModify(display := self._outline.GetDisplayNode()):
            display.SetVisibility2D(True)
            display.SetSliceIntersectionThickness(3)
        # Filled outside the scene, where a new item wakes no observer.
        self._motions, self._reliability = slicer.vtkMRMLSequenceNode(), slicer.vtkMRMLSequenceNode()
        for sequence in (self._motions, self._reliability):
            streams.index_like(sequence, None if stream.live else stream.node)
        self._pose, self._look = slicer.vtkMRMLLinearTransformNode(), slicer.vtkMRMLModelDisplayNode()
        self._look.CopyContent(display)
        self._drawn_s, self._drawn_points = 0.0, 0
        record.show_images()
        viewers.show_chart(record.add_plot(trace))

    def add(self, frame: NodeFrame) -> None:
        """An unreliable frame gets no transform, and the outline is hidden for as long as it lasts."""
        motion = motion_ras(self.trace)
        if motion is not None:
            slicer.util.updateTransformMatrixFromArray(self._pose, motion)
            self._motions.SetDataNodeAtValue(self._pose, frame.index)
        if len(self.trace.points) == 1 or bool(self._look.GetVisibility()) != (motion is not None):
            self._look.SetVisibility(motion is not None)
            self._reliability.SetDataNodeAtValue(self._look, frame.index)

    def draw(self, position_known: bool) -> bool:
        """Returns whether new frames were drawn. The outline goes at once when the position is lost."""
        if not position_known:
            self._outline.SetDisplayVisibility(False)
        if time.monotonic() - self._drawn_s < _DRAW_EVERY_S or self._drawn_points == len(self.trace.points):
            return False
        if isinstance(self._stream, SequenceStream):
            self._stream.browser.SetSelectedItemNumber(len(self.trace.points) - 1)
        slicer.util.updateTransformMatrixFromArray(self._motion, slicer.util.arrayFromTransformMatrix(self._pose))
        self._outline.SetDisplayVisibility(position_known)
        self._plot(_PLOTTED_LIVE)
        self._drawn_s, self._drawn_points = time.monotonic(), len(self.trace.points)
        return True

    def finish(self, more: dict[str, Any]) -> Steps[None]:
        record = self.record
        record.write(self.trace.to_dict() | more)
        yield None
        self._plot(None)
        tables.fill(record.add("vtkMRMLTableNode", "table"), table.columns(self.trace))
        yield None
        browser = self._stream.browser
        if browser is None or browser.GetScene() is None or self._stream.node.GetScene() is None:
            browser = record.add("vtkMRMLSequenceBrowserNode", BROWSER)
            # A live session's images are not kept, so only its positions can be stepped through.
            if not self._motions.GetNumberOfDataNodes():
                return
        elif not self._stream.finished:  # Slicer would keep the last outline on the frames that were never tracked.
            self._look.SetVisibility(False)
            self._reliability.SetDataNodeAtValue(self._look, self._stream.node.GetNthIndexValue(len(self.trace.points)))
        played = (
            (self._motions, MOTIONS, self._motion),
            (self._reliability, RELIABILITY, self._outline.GetDisplayNode()),
        )
        for sequence, role, proxy in played:
            if sequence.GetNumberOfDataNodes() and proxy is not None and proxy.GetScene() is not None:
                sequence.SetName(f"{record.name} {role}")
                record.adopt(slicer.mrmlScene.AddNode(sequence), role)
                browser.AddProxyNode(proxy, sequence, False)
                browser.SetOverwriteProxyName(sequence, False)
        if isinstance(self._stream, SequenceStream) and browser is self._stream.browser:
            browser.SetSelectedItemNumber(min(len(self.trace.points), browser.GetNumberOfItems()) - 1)

    def _plot(self, last: int | None) -> None:
        if (data := self.record.part(PLOTTED)) is not None:
            tables.fill(data, plot_columns(self.trace, last))
