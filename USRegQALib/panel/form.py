"""Widgets tied to the parameter node, in both directions."""

from collections.abc import Callable, Sequence
from typing import Any

from USRegQALib.scene.choices import Choices

_LARGEST_QT_INT = 2**31 - 1


class Form:
    def __init__(self, choices: Choices, scene: Any) -> None:
        self.signals_blocked = False
        """While the scene is changing under them, selectors send signals that are not the user's doing."""
        self._choices, self._scene = choices, scene
        self._writers: list[Callable[[], None]] = []
        self._selectors: list[Any] = []
        self._writing = self._closed = False

    def close(self) -> None:
        """Reload only hides the old widgets. Their selectors would go on choosing nodes for the new panel."""
        self._closed = True
        for selector in self._selectors:
            selector.setMRMLScene(None)

    def refresh(self) -> None:
        self._writing = True
        try:
            for write in self._writers:
                write()
        finally:
            self._writing = False

    def tie(self, widget: Any, signal: str, edited: Callable[[], None], write: Callable[[], None]) -> None:
        def on_signal() -> None:
            if not (self.signals_blocked or self._writing or self._closed):
                edited()

        widget.connect(signal, on_signal)
        self._writers.append(write)

    def node(self, selector: Any, role: str, edited: Callable[[], None] | None = None) -> None:
        """`edited` takes the place of storing the choice."""

        def write() -> None:
            if selector.currentNode() is not self._choices.node(role):
                selector.setCurrentNode(self._choices.node(role))

        def store() -> None:
            # The signal also comes when the node is renamed.
            if selector.currentNode() is not self._choices.node(role):
                edited() if edited else self._choices.select(**{role: selector.currentNode()})

        selector.setMRMLScene(self._scene)
        self._selectors.append(selector)
        self.tie(selector, "currentNodeChanged(vtkMRMLNode*)", store, write)

    def number(self, box: Any, name: str, then: Callable[[], None] | None = None) -> None:
        signal = f"valueChanged({'int' if isinstance(box.value, int) else 'double'})"
        self._plain(box, "value", signal, name, shown=lambda value: min(value, _LARGEST_QT_INT), then=then)

    def check(self, button: Any, name: str, then: Callable[[], None] | None = None) -> None:
        self._plain(button, "checked", "toggled(bool)", name, then=then)

    def text(self, edit: Any, name: str) -> None:
        self._plain(edit, "text", "textChanged(QString)", name)

    def path(self, edit: Any, name: str) -> None:
        """CTK sends currentPathChanged only for valid text. With no name filter, that is all but the empty one."""
        for signal in ("currentPathChanged(QString)", "validInputChanged(bool)"):
            self._plain(edit, "currentPath", signal, name, lambda path: path or "", lambda text: text or None)

    def choice(self, combo: Any, name: str, values: Sequence[Any], then: Callable[[], None] | None = None) -> None:
        """The entries' texts are translated, so they go by their order."""
        self._plain(combo, "currentIndex", "currentIndexChanged(int)", name, values.index, values.__getitem__, then)

    def _plain(
        self,
        widget: Any,
        attribute: str,
        signal: str,
        name: str,
        shown: Callable[[Any], Any] = lambda value: value,
        stored: Callable[[Any], Any] = lambda value: value,
        then: Callable[[], None] | None = None,
    ) -> None:
        def write() -> None:
            if getattr(widget, attribute) != (value := shown(self._choices[name])):
                setattr(widget, attribute, value)

        def store() -> None:
            self._choices.update(**{name: stored(getattr(widget, attribute))})
            if then:
                then()

        self.tie(widget, signal, store, write)
