"""A tracked session in the scene: its trace, its plot, and an outline that follows the target."""

import numpy as np
import slicer

from USRegQALib.arrays import Array
from USRegQALib.imaging import rigid
from USRegQALib.io.atomic import write_text
from USRegQALib.io.reading import PathLike
from USRegQALib.radiotherapy.tracking import table
from USRegQALib.scene.choices import Choices
from USRegQALib.scene.nodes import colours, streams, transforms, volumes
from USRegQALib.scene.nodes.transforms import Node
from USRegQALib.scene.results.stored import SceneResult
from USRegQALib.scene.views import tables, viewers
from USRegQALib.tracking.entries import Outcome
from USRegQALib.tracking.trace import Trace

OUTLINE, MOTION, MOTIONS, RELIABILITY = "target outline", "target motion", "motion sequence", "outline sequence"
BROWSER, PLOTTED = "browser", "plot data"


class SceneTrack(SceneResult):
    """Its document is that of track.json, with the target's segment under "scene"."""

    KIND = "track"

    @property
    def trace(self) -> Trace:
        return self.parsed(Trace.from_dict)

    @property
    def motions(self) -> Node | None:
        """The sequence of transforms that take the target from the reference to each accepted frame."""
        return self.part(MOTIONS)

    def save_csv(self, path: PathLike) -> None:
        write_text(path, table.to_csv(self.trace))

    def choose(self, choices: Choices) -> None:
        self.choose_inputs(choices)
        choices.update_tracking(self.trace.settings, self.segment)

    def choose_inputs(self, choices: Choices) -> None:
        choices.select(source=self.input("source"), reference=self.input("reference"))
        choices.select(tracking_target=self.input("target"))

    def show(self, choices: Choices) -> None:
        self.show_images()
        if (browser := self._browser()) is not None:
            browser.SetPlayback(self.part(RELIABILITY), True)
            slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(browser)
            slicer.modules.sequences.showSequenceBrowser(browser)

    def show_images(self) -> None:
        source = self.input("source")
        # Raw fan samples are no picture, so the views keep what they show.
        if source is not None and not source.GetAttribute(volumes.FAN):
            viewers.show_alone(streams.volume_of(source))

    def centre_views(self) -> None:
        if (source := self.input("source")) is not None:
            viewers.centre_on(streams.volume_of(source), self.trace.centre_lps, 110)

    def withdraw(self) -> None:
        if (browser := self._browser()) is not None:
            browser.SetPlayback(self.part(RELIABILITY), False)
        super().withdraw()

    def remove(self) -> None:
        if (browser := self._browser()) is not None:
            for sequence in filter(None, (self.part(RELIABILITY), self.part(MOTIONS))):
                browser.RemoveSynchronizedSequenceNode(sequence.GetID())
        super().remove()

    def add_plot(self, trace: Trace) -> Node:
        data = self.add("vtkMRMLTableNode", PLOTTED)
        tables.fill(data, columns := plot_columns(trace))
        time, *names = columns
        chart = tables.add_chart(self, "Target motion", f"Time ({trace.time_unit})", "Shift (mm)")
        for name, colour in zip(names[: len(trace.axes_lps)], colours.AXES, strict=False):
            tables.add_line(self, chart, data, time, name, colour)
        upper, lower, unreliable, reset = names[len(trace.axes_lps) :]
        for name in (upper, lower):
            line = tables.add_line(self, chart, data, time, name, colours.GREY)
            line.SetLineStyle(line.LineStyleDash)
        for name, colour, marker in ((unreliable, colours.ORANGE, "cross"), (reset, colours.GREY, "diamond")):
            line = tables.add_line(self, chart, data, time, name, colour)
            line.SetMarkerStyle(line.GetMarkerStyleFromString(marker))
        return chart

    def _browser(self) -> Node | None:
        if (sequence := self.part(RELIABILITY)) is None:
            return None
        return slicer.modules.sequences.logic().GetFirstBrowserNodeForSequenceNode(sequence)


def motion_ras(trace: Trace) -> Array | None:
    """What takes the first reference's target to the last frame's, if that frame is a position."""
    if (fixed_to_moving := trace.points[-1].fixed_to_moving) is None:
        return None
    if trace.resets:
        fixed_to_moving = fixed_to_moving @ rigid.compose(np.subtract(trace.resets[-1].centre_lps, trace.centre_lps))
    return transforms.flip_transform(fixed_to_moving)


def plot_columns(trace: Trace, last: int | None = None) -> dict[str, Array]:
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
    names = [f"+ is {positive}" for _, positive in trace.directions]
    names = ["time", *names, f"+{limit_mm:g} mm", f"-{limit_mm:g} mm", "unreliable", "reference reset"]
    return dict(zip(names, np.reshape(rows, (-1, len(names))).T, strict=True))


def _usual_s(trace: Trace) -> float:
    """Twice the mean interval: a source that is always slow has not stopped."""
    return 2 * (trace.points[-1].time_s - trace.points[0].time_s) / max(len(trace.points) - 1, 1)
