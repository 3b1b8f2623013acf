"""A target selector, with its list of segments or labels and its Create ROI button."""

from collections.abc import Callable
from typing import Any

from USRegQALib.panel.section import Section
from USRegQALib.scene.nodes import targets
from USRegQALib.scene.nodes.mrml import Node, is_a


class TargetPicker:
    def __init__(self, section: Section, widgets: str, prefix: str, volume: Callable[[], Node]) -> None:
        """`widgets` begins the widgets' names and `prefix` those of the choices; an ROI is drawn on `volume()`."""
        self._section, self._volume = section, volume
        self._role, self._name = f"{prefix}target", f"{prefix}segment"
        self._selector, self._combo, self.roi_button = (
            getattr(section.ui, widgets + part) for part in ("Selector", "Segment", "RoiButton")
        )
        self._segments: dict[Any, str] = {}
        section.form.node(self._selector, self._role, lambda: self._choose(self._selector.currentNode()))
        section.form.tie(self._combo, "currentIndexChanged(int)", self._store_segment, self._list_segments)
        section.on_click(self.roi_button, lambda: self._choose(section.logic.create_roi(self._volume())))

    def _choose(self, target: Node | None) -> None:
        # Among several segments none is assumed: the first of a structure set is usually the body.
        segments = list(targets.segment_names(target)) if is_a(target, "vtkMRMLSegmentationNode") else []
        self._section.choices.select(**{self._role: target})
        self._section.choices.update(**{self._name: segments[0] if len(segments) == 1 else None})

    def _store_segment(self) -> None:
        if self._combo.currentIndex >= 0:
            self._section.choices.update(**{self._name: list(self._segments)[self._combo.currentIndex]})

    def _list_segments(self) -> None:
        segments = targets.segment_names(self._section.choices.node(self._role))
        if list(segments.items()) != list(self._segments.items()):
            self._segments = segments
            self._combo.clear()
            for name in segments.values():
                self._combo.addItem(name)
        chosen = self._section.choices[self._name]
        self._combo.currentIndex = list(segments).index(chosen) if chosen in segments else -1
        self._combo.visible = len(segments) > 1 or (bool(segments) and chosen not in (None, *segments))
