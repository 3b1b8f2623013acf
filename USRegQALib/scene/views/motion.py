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
_MARKS = (
    ("unreliable", colours.ORANGE, "cross"),
    ("reference reset", colours.GREY, "diamond"),
    ("couch move", colours.GREY, "square"),
)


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
        elif folder.part(BROWSER) is not None:
            browser.SetSelectedItemNumber(browser.GetNumberOfItems() - 1)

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
    for name, (_, axis) in _threshold_lines(trace).items():
        line = tables.add_line(folder, chart, data, time, name, colours.GREY if axis is None else colours.AXES[axis])
        line.SetLineStyle(line.LineStyleDash)
    for name, colour, marker in _MARKS:
        line = tables.add_line(folder, chart, data, time, name, colour)
        line.SetMarkerStyle(line.GetMarkerStyleFromString(marker))
        line.SetLineStyle(line.LineStyleNone)  # Joined up, the marks would pass for a shift.
    return chart


def _motion_ras(trace: Trace) -> Array | None:
    """What takes the target as it was drawn to the last frame's, if that frame is a position."""
    if (fixed_to_moving := trace.points[-1].fixed_to_moving) is None:
        return None
    if trace.resets:
        fixed_to_moving = fixed_to_moving @ rigid.compose(np.subtract(trace.resets[-1].centre_lps, trace.centre_lps))
    return transforms.flip_transform(np.linalg.solve(trace.from_frames, fixed_to_moving))


def _threshold_lines(trace: Trace) -> dict[str, tuple[float, int | None]]:
    """By name: each line's height, and its axis unless it holds for all."""
    lines: dict[str, tuple[float, int | None]] = {}
    for side, sign in ((1, 1), (0, -1)):
        heights = [sign * pair[side] for pair in trace.thresholds_mm]
        if len(set(heights)) == 1:
            lines[f"{heights[0]:+g} mm"] = heights[0], None
        else:
            lines |= {f"{abs(mm):g} mm {trace.directions[axis][side]}": (mm, axis) for axis, mm in enumerate(heights)}
    return lines


def _plot_columns(trace: Trace, last: int | None = None) -> dict[str, Array]:
    """Time counts from the first frame. Lines break where there is no position; `_MARKS` stand above them."""
    first = 0 if last is None else max(0, len(trace.points) - last)
    points, lines, unknown = trace.points[first:], _threshold_lines(trace), [np.nan] * len(trace.axes_lps)
    heights = [mm for mm, _ in lines.values()]
    resets, moves = ({each.first_frame for each in acts} for acts in (trace.resets, trace.couch_moves))

    def row(time_s: float, shift_mm: Any, *marked: bool) -> list[float]:
        return [time_s, *(shift_mm or unknown), *heights, *(1.25 * max(heights) if on else np.nan for on in marked)]

    rows: list[list[float]] = []
    gap_s = max(trace.settings.timeout_s, _usual_s(trace)) if points else 0.0
    for number, point in enumerate(points, first):
        time_s = point.time_s - trace.points[0].time_s
        if number in resets or number in moves or (rows and time_s - rows[-1][0] > gap_s):
            rows.append(row(time_s, None, False, number in resets, number in moves))
        rows.append(row(time_s, point.shift_mm, point.outcome is Outcome.UNRELIABLE, False, False))
    if len(rows) < 2:  # VTK reports an error for a line of fewer points.
        rows = 2 * (rows or [row(0.0, None, False, False, False)])
    names = ["time", *(f"+ is {positive}" for _, positive in trace.directions), *lines, *(mark[0] for mark in _MARKS)]
    return dict(zip(names, np.reshape(rows, (-1, len(names))).T, strict=True))


def _usual_s(trace: Trace) -> float:
    """Twice the mean interval: a source that is always slow has not stopped."""
    return 2 * (trace.points[-1].time_s - trace.points[0].time_s) / max(len(trace.points) - 1, 1)
