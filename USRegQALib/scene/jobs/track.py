"""The job that tracks a session through the worker, one frame at a time."""

import logging
import time
from contextlib import closing
from copy import deepcopy
from typing import Any

from USRegQALib.errors import InputError
from USRegQALib.imaging.target import Box
from USRegQALib.io.reading import PathLike
from USRegQALib.records.provenance import Origin
from USRegQALib.records.track import TrackRecord
from USRegQALib.scene.nodes import create, streams, targets, volumes
from USRegQALib.scene.nodes.snapshot import InputSnapshot
from USRegQALib.scene.nodes.streams import LiveStream, Stream
from USRegQALib.scene.results.registration import SceneRegistration
from USRegQALib.scene.results.track import SceneTrack
from USRegQALib.scene.session import TrackingSession
from USRegQALib.scene.views import figures
from USRegQALib.scene.views.motion import MotionDisplay
from USRegQALib.scene.worker.client import WorkerError
from USRegQALib.scene.worker.job import Progress, Steps, require_in_scene
from USRegQALib.scene.worker.sources import NodeImage
from USRegQALib.scene.worker.tasks import Tasks
from USRegQALib.scene.workspace import Workspace
from USRegQALib.tracking.settings import TrackingSettings
from USRegQALib.tracking.trace import Trace

_IDLE_S = 0.001


def track(workspace: Workspace, session: TrackingSession) -> Steps[SceneTrack]:
    """What has been tracked is kept even if the source or the worker is lost; the error is raised afterwards."""
    pose_timeout_s = session.options.get("pose_timeout_s", TrackingSettings.pose_timeout_s)
    workspace.activate(None)
    workspace.session = session
    try:
        yield from workspace.worker.ready()
        with (
            closing(streams.open_stream(session.source, pose_timeout_s)) as stream,
            SceneTrack.new(TrackRecord.KIND, "Tracking") as stored,
        ):
            record, target, segment = yield from _begin(workspace, session, stream)
            trace = record.trace
            inputs = {"target": session.target, "reference": session.reference, "set_up": session.set_up}
            stored.set_inputs(source=session.source, **inputs)
            stored.choose_inputs(workspace.choices, trace.settings, segment)
            stored.show_images()
            workspace.draw_target("tracking_target")
            display = MotionDisplay(stored, stream, trace, figures.target_outline(target, trace.centre_lps))
            session.record, session.clock = record, stream.now_s if isinstance(stream, LiveStream) else None
            failure = yield from _follow(workspace, session, stream, display)
            if not trace.points:
                raise failure or InputError("No frame arrived, so there is nothing to keep.")
            stored.write(record, InputSnapshot(segment=segment))
            yield from display.finish()
    finally:
        workspace.session = None
    workspace.activate(stored)
    if failure:
        raise failure
    return stored


def save_report(workspace: Workspace, stored: SceneTrack, path: PathLike, subject: str | None) -> Steps[PathLike]:
    return workspace.worker.call(Tasks.save_report, stored.record, None, path, subject)


def _begin(
    workspace: Workspace, session: TrackingSession, stream: Stream
) -> Steps[tuple[TrackRecord, NodeImage | Box | None, str | int | None]]:
    """The record with its trace still empty, the target, and its segment."""
    options, call = {**session.options, "live": stream.live}, workspace.worker.call
    if session.set_up is None:
        if session.couch_move is not None:
            raise InputError("A couch move before the first frame counts only after a set-up: hand that over.")
        segment = targets.checked_segment(session.target, session.segment)
        target = targets.read_target(session.target, segment)
        origin = Origin(options={"segment": targets.segment_option(session.target, segment)})
        first = yield from _first_frame(workspace, stream, needed=session.reference is None)
        reference = first if session.reference is None else volumes.read_volume(session.reference)
        assert reference is not None
        given = reference, first, target, origin, stream.timed, options
        return (yield from call(Tasks.begin_tracking, *given, at_once=True)), target, segment
    if not (session.target is None and session.reference is None and options.get("couch") is None):
        raise InputError("A set-up brings its own reference, target and couch: give no others.")
    set_up = SceneRegistration(session.set_up)
    record, pair = set_up.current_record(), set_up.pair
    first = yield from _first_frame(workspace, stream, needed=False)
    images, options = pair.read(), options | {"couch_move": session.couch_move}
    return (yield from call(Tasks.hand_over, record, images, first, stream.timed, options)), images.target, None


def _first_frame(workspace: Workspace, stream: Stream, *, needed: bool) -> Steps[NodeImage | None]:
    """The first usable one. It is `needed` as the reference, unless the user chose another."""
    if needed and isinstance(stream, LiveStream):
        while stream.awaits_pose:
            time.sleep(_IDLE_S)
            yield None
        stream.check_pose()
    objections = []
    for frame in stream.leading():
        frame = deepcopy(frame)  # A live source may write over it meanwhile.
        if objection := (yield from workspace.worker.call(Tasks.objection_to_reference, frame)):
            objections.append(objection)
        elif isinstance(frame.scan, NodeImage):
            return frame.scan
    if needed:
        raise objections[0]
    return None


def _follow(
    workspace: Workspace, session: TrackingSession, stream: Stream, display: MotionDisplay
) -> Steps[Exception | None]:
    trace, worker = display.trace, workspace.worker
    try:
        while session.waiting_moves or not (session.stopping or stream.finished):
            require_in_scene(stream.node)
            while session.waiting_moves:
                yield from _act(workspace, session, trace, Tasks.move_couch, *session.waiting_moves.pop(0))
            if session.resetting:
                session.resetting = False
                yield from _act(workspace, session, trace, Tasks.reset_reference)
            if session.stopping or stream.finished:
                break
            if (frame := stream.take()) is None:
                worker.check_alive()
                time.sleep(_IDLE_S)
                yield None
            else:
                # The window has its turn while the worker works, and the next frame is sent as soon as it is done.
                turn = [Progress("Tracking", stream.fraction)]
                point = yield from worker.call(Tasks.track_frame, frame, at_once=True, meanwhile=turn)
                trace.append(point)
                session.skipped += frame.skipped
                display.add(frame.index)
                if isinstance(frame.scan, str):  # It names a node, so the record does not get it.
                    logging.info("USRegQA could not read the frame at %s: %s", frame.index, frame.scan)
            state = session.state
            if display.draw(state is not None and state.shift_mm is not None):
                yield from _redraw_picture(workspace, session, stream)
    except (InputError, WorkerError) as error:
        return error
    return None


def _act(workspace: Workspace, session: TrackingSession, trace: Trace, task: Any, *given: Any) -> Steps[None]:
    session.notice = ""
    try:
        trace.append((yield from workspace.worker.call(task, *given)))
    except InputError as error:
        session.notice = str(error)


def _redraw_picture(workspace: Workspace, session: TrackingSession, stream: Stream) -> Steps[None]:
    """Keep the scan-converted picture of a live fan up to date. A frame that does not fit is in the trace already."""
    if stream.live and stream.node is not session.source and session.source.GetScene() is not None:
        try:
            scan = volumes.read_placed(stream.node, stream.node, [])
            create.fill_volume(
                session.source, (yield from workspace.worker.call(Tasks.scan_convert, scan, at_once=True))
            )
        except InputError:
            return
