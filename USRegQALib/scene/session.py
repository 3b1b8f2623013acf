"""A tracking session while it runs, as the panel and the console see it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from USRegQALib.scene.nodes.mrml import Node
from USRegQALib.tracking.state import State
from USRegQALib.tracking.trace import Trace


@dataclass
class TrackingSession:
    source: Node
    target: Node | None
    segment: str | int | None
    reference: Node | None
    options: Mapping[str, Any]
    trace: Trace | None = None
    """None until the reference has been taken; then it grows with every frame."""
    skipped: int = 0
    notice: str = ""
    """Why the last reset of the reference did not happen."""
    clock: Callable[[], float] | None = None
    """That of a live source. In a replay, the present is the last frame's time."""
    stopping: bool = False
    resetting: bool = False

    @property
    def state(self) -> State | None:
        if self.trace is None:
            return None
        return self.trace.state(self.clock() if self.clock else self.trace.last_time_s or 0.0)

    def reset_reference(self) -> None:
        """Measure from the latest frame from now on, as after a couch move."""
        self.resetting = True

    def stop(self) -> None:
        self.stopping = True
