"""A tracked session in the scene, and how it is put on show."""

from typing import Any

import slicer

from USRegQALib.io.atomic import write_text
from USRegQALib.io.reading import PathLike
from USRegQALib.radiotherapy.tracking import table
from USRegQALib.records.track import TrackRecord
from USRegQALib.scene.choices import Choices
from USRegQALib.scene.nodes import streams, volumes
from USRegQALib.scene.nodes.mrml import Node
from USRegQALib.scene.results.stored import SceneResult
from USRegQALib.scene.views import tables, viewers
from USRegQALib.scene.views.motion import MOTIONS, RELIABILITY
from USRegQALib.tracking.settings import TrackingSettings
from USRegQALib.tracking.trace import Trace


class SceneTrack(SceneResult[TrackRecord]):
    RECORD = TrackRecord

    @property
    def trace(self) -> Trace:
        return self.record.trace

    @property
    def motions(self) -> Node | None:
        """The sequence of transforms that take the target from the reference to each accepted frame."""
        return self.part(MOTIONS)

    def save_csv(self, path: PathLike) -> None:
        write_text(path, table.to_csv(self.trace))

    def set_beam_on(self, intervals: Any) -> None:
        """Restrict the summary to those times, in any form of `beam_on_s`."""
        self.write(self.record.with_beam_on(intervals))
        if (shown := self.part("table")) is not None:
            tables.fill(shown, table.columns(self.trace))

    def choose(self, choices: Choices) -> None:
        self.choose_inputs(choices, self.trace.settings, self.snapshot.segment)

    def choose_inputs(self, choices: Choices, settings: TrackingSettings, segment: str | int | None) -> None:
        choices.select(source=self.input("source"), reference=self.input("reference"))
        choices.select(tracking_target=self.input("target"), set_up=self.input("set_up"))
        choices.update_tracking(settings, segment)

    def show(self, choices: Choices) -> None:
        self.show_images()
        if (browser := self._browser()) is not None:
            browser.SetPlayback(self.part(RELIABILITY), True)
            slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(browser)
            slicer.modules.sequences.setToolBarActiveBrowserNode(browser)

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

    def _browser(self) -> Node | None:
        if (sequence := self.part(RELIABILITY)) is None:
            return None
        return slicer.modules.sequences.logic().GetFirstBrowserNodeForSequenceNode(sequence)
