"""The nodes that show a tracked session: a plot, a table, and an outline that follows the target."""

import time
from typing import Any

import numpy as np
import slicer

from USRegQALib.arrays import Array
from USRegQALib.imaging import rigid
from USRegQALib.radiotherapy.tracking import table
from USRegQALib.scene.nodes import colours, streams, transforms
from USRegQALib.scene.nodes.folder import ResultFolder
from USRegQALib.scene.nodes.mrml import Node
from USRegQALib.scene.nodes.streams import SequenceStream, Stream
from USRegQALib.scene.views import figures, tables, viewers
from USRegQALib.scene.worker.job import Steps
from USRegQALib.tracking.entries import Outcome
from USRegQALib.tracking.trace import Trace

OUTLINE, MOTION, MOTIONS, RELIABILITY = "target outline", "target motion", "motion sequence", "outline sequence"
BROWSER, PLOTTED = "browser", "plot data"
_DRAW_EVERY_S = 0.2
_PLOTTED_LIVE = 3000
"""The plot scrolls once a running session has this many frames, so that drawing it costs no more with time."""
_LEAST_LIVE_SPAN = 10.0
"""Of the time axis, so that it does not race during the first frames."""


class MotionDisplay:
    """The nodes that follow a session as it runs, and that play it afterwards."""

    def __init__(self, folder: ResultFolder, stream: Stream, trace: Trace, surface: Any) -> None:
        self.folder, self.trace, self._stream = folder, trace, stream
        self._motion = folder.add("vtkMRMLLinearTransformNode", MOTION)
        self._outline = figures.add_model(folder, OUTLINE, surface, colours.BLUE)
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
        viewers.show_chart(_add_plot(folder, trace))

    def add(self, index: str) -> None:
        """An unreliable frame gets no transform, and the outline is hidden for as long as it lasts."""
        motion = _motion_ras(self.trace)
        if motion is not None:
            slicer.util.updateTransformMatrixFromArray(self._pose, motion)
            self._motions.SetDataNodeAtValue(self._pose, index)
        if len(self.trace.points) == 1 or bool(self._look.GetVisibility()) != (motion is not None):
            self._look.SetVisibility(motion is not None)
            self._reliability.SetDataNodeAtValue(self._look, index)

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

    def finish(self) -> Steps[None]:
        folder = self.folder
        yield None
        self._plot(None)
        tables.fill(folder.add("vtkMRMLTableNode", "table"), table.columns(self.trace))
        yield None
        browser = self._stream.browser
        if browser is None or browser.GetScene() is None or self._stream.node.GetScene() is None:
            browser = folder.add("vtkMRMLSequenceBrowserNode", BROWSER)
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
                sequence.SetName(f"{folder.name} {role}")
                folder.adopt(slicer.mrmlScene.AddNode(sequence), role)
                browser.AddProxyNode(proxy, sequence, False)
                browser.SetOverwriteProxyName(sequence, False)
        if isinstance(self._stream, SequenceStream) and browser is self._stream.browser:
            browser.SetSelectedItemNumber(min(len(self.trace.points), browser.GetNumberOfItems()) - 1)

    def _plot(self, last: int | None) -> None:
        if (data := self.folder.part(PLOTTED)) is not None:
            tables.fill(data, _plot_columns(self.trace, last))
        if (chart := self.folder.part("plot")) is not None:
            tables.fit_axes(chart, _LEAST_LIVE_SPAN if last else 0.0)


def _add_plot(folder: ResultFolder, trace: Trace) -> Node:
    data = folder.add("vtkMRMLTableNode", PLOTTED)
    tables.fill(data, columns := _plot_columns(trace))
    time, *names = columns
    chart = tables.add_chart(folder, "Target motion", f"Time ({trace.time_unit})", "Shift (mm)")
    for name, colour in zip(names[: len(trace.axes_lps)], colours.AXES, strict=False):
        line = tables.add_line(folder, chart, data, time, name, colour)
        line.SetMarkerStyle(line.MarkerStyleCircle)  # A position between two unreliable frames has no line.
        line.SetMarkerSize(4)
    upper, lower, unreliable, reset = names[len(trace.axes_lps) :]
    for name in (upper, lower):
        line = tables.add_line(folder, chart, data, time, name, colours.GREY)
        line.SetLineStyle(line.LineStyleDash)
    for name, colour, marker in ((unreliable, colours.ORANGE, "cross"), (reset, colours.GREY, "diamond")):
        line = tables.add_line(folder, chart, data, time, name, colour)
        line.SetMarkerStyle(line.GetMarkerStyleFromString(marker))
    return chart


def _motion_ras(trace: Trace) -> Array | None:
    """What takes the first reference's target to the last frame's, if that frame is a position."""
    if (fixed_to_moving := trace.points[-1].fixed_to_moving) is None:
        return None
    if trace.resets:
        fixed_to_moving = fixed_to_moving @ rigid.compose(np.subtract(trace.resets[-1].centre_lps, trace.centre_lps))
    return transforms.flip_transform(fixed_to_moving)


def _plot_columns(trace: Trace, last: int | None = None) -> dict[str, Array]:
    """Lines break where there is no position. Unreliable frames and resets are marked above the threshold."""
    first = 0 if last is None else max(0, len(trace.points) - last)
    points, limit_mm, axes = trace.points[first:], trace.settings.threshold_mm, len(trace.axes_lps)
    resets, mark_mm = {reset.first_frame for reset in trace.resets}, 1.25 * limit_mm
    rows: list[list[float]] = []
    gap_s = max(trace.settings.timeout_s, _usual_s(trace)) if points else 0.0
    for number, point in enumerate(points, first):
        if rows and (number in resets or point.time_s - rows[-1][0] > gap_s):
            rows.append(
                [point.time_s, *[np.nan] * axes, limit_mm, -limit_mm, np.nan, mark_mm if number in resets else np.nan]
            )
        unreliable = mark_mm if point.outcome is Outcome.UNRELIABLE else np.nan
        rows.append([point.time_s, *(point.shift_mm or [np.nan] * axes), limit_mm, -limit_mm, unreliable, np.nan])
    if len(rows) < 2:  # VTK reports an error for a line of fewer points.
        rows = 2 * (rows or [[0.0, *[np.nan] * axes, limit_mm, -limit_mm, np.nan, np.nan]])
    names = [f"+ is {positive}" for _, positive in trace.directions]
    names = ["time", *names, f"+{limit_mm:g} mm", f"-{limit_mm:g} mm", "unreliable", "reference reset"]
    return dict(zip(names, np.reshape(rows, (-1, len(names))).T, strict=True))


def _usual_s(trace: Trace) -> float:
    """Twice the mean interval: a source that is always slow has not stopped."""
    return 2 * (trace.points[-1].time_s - trace.points[0].time_s) / max(len(trace.points) - 1, 1)
