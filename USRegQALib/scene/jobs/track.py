"""The job that tracks a session through the worker, one frame at a time."""

import logging
import time
from contextlib import closing
from copy import deepcopy

from USRegQALib.errors import InputError
from USRegQALib.io.reading import PathLike
from USRegQALib.records.provenance import Origin
from USRegQALib.records.track import TrackRecord
from USRegQALib.scene.nodes import create, streams, targets, volumes
from USRegQALib.scene.nodes.snapshot import InputSnapshot
from USRegQALib.scene.nodes.streams import LiveStream, Stream
from USRegQALib.scene.results.track import SceneTrack
from USRegQALib.scene.session import TrackingSession
from USRegQALib.scene.views import figures
from USRegQALib.scene.views.motion import MotionDisplay
from USRegQALib.scene.worker.client import WorkerError
from USRegQALib.scene.worker.job import Progress, Steps, require_in_scene
from USRegQALib.scene.worker.sources import NodeImage
from USRegQALib.scene.worker.tasks import Tasks
from USRegQALib.scene.workspace import Workspace
from USRegQALib.tracking.state import Status
from USRegQALib.tracking.trace import Trace

_IDLE_S = 0.001


def track(workspace: Workspace, session: TrackingSession) -> Steps[SceneTrack]:
    """What has been tracked is kept even if the source or the worker is lost; the error is raised afterwards."""
    workspace.activate(None)
    workspace.session = session
    try:
        yield from workspace.worker.ready()
        with (
            closing(streams.open_stream(session.source)) as stream,
            SceneTrack.new(TrackRecord.KIND, "Tracking") as stored,
        ):
            segment = targets.checked_segment(session.target, session.segment)
            target = targets.read_target(session.target, segment)
            origin = Origin(options={"segment": targets.segment_option(session.target, segment)})
            reference, first = yield from _reference_and_first(workspace, session, stream)
            given = reference, first, target, origin, stream.timed, {**session.options, "live": stream.live}
            record = yield from workspace.worker.call(Tasks.begin_tracking, *given, at_once=True)
            trace = record.trace
            stored.set_inputs(source=session.source, target=session.target, reference=session.reference)
            stored.choose_inputs(workspace.choices, trace.settings, segment)
            stored.show_images()
            workspace.draw_target("tracking_target")
            display = MotionDisplay(stored, stream, trace, figures.target_outline(target, trace.centre_lps))
            session.trace, session.clock = trace, stream.now_s if isinstance(stream, LiveStream) else None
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


def _reference_and_first(
    workspace: Workspace, session: TrackingSession, stream: Stream
) -> Steps[tuple[NodeImage, NodeImage | None]]:
    """The first usable frame is also the reference, unless the user chose one."""
    first, objections = None, []
    for frame in stream.leading():
        frame = deepcopy(frame)  # A live source may write over it meanwhile.
        if objection := (yield from workspace.worker.call(Tasks.objection_to_reference, frame)):
            objections.append(objection)
        elif isinstance(frame.scan, NodeImage):
            first = frame.scan
            break
    if (reference := first if session.reference is None else volumes.read_volume(session.reference)) is None:
        raise objections[0]
    return reference, first


def _follow(
    workspace: Workspace, session: TrackingSession, stream: Stream, display: MotionDisplay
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
                point = yield from worker.call(Tasks.track_frame, frame, at_once=True, meanwhile=turn)
                trace.append(point)
                session.skipped += frame.skipped
                display.add(frame.index)
                if isinstance(frame.scan, str):  # It names a node, so the record does not get it.
                    logging.info("USRegQA could not read the frame at %s: %s", frame.index, frame.scan)
            state = session.state
            if display.draw(state is not None and state.status in (Status.TRACKING, Status.MOVED)):
                yield from _redraw_picture(workspace, session, stream)
    except (InputError, WorkerError) as error:
        return error
    return None


def _reset(workspace: Workspace, session: TrackingSession, trace: Trace) -> Steps[None]:
    session.resetting, session.notice = False, ""
    try:
        trace.append((yield from workspace.worker.call(Tasks.reset_reference)))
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
