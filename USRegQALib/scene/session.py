"""A tracking session while it runs, as the panel and the console see it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.radiotherapy.couch import Correction
from USRegQALib.radiotherapy.tracking.moves import Move, stated_move
from USRegQALib.records.track import TrackRecord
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
    set_up: Node | None = None
    """The text node of the registration that is handed over. It brings the reference and the target."""
    couch_move: Move | None = None
    """That made since the set-up."""
    record: TrackRecord | None = None
    """None until the reference has been taken; then its trace grows with every frame."""
    skipped: int = 0
    notice: str = ""
    """Why the last reset or couch move was not recorded."""
    clock: Callable[[], float] | None = None
    """That of a live source. In a replay, the present is the last frame's time."""
    stopping: bool = False
    resetting: bool = False
    waiting_moves: list[tuple[Array, str]] = field(default_factory=list)

    @property
    def trace(self) -> Trace | None:
        return self.record.trace if self.record else None

    @property
    def state(self) -> State | None:
        if self.trace is None:
            return None
        return self.trace.state(self.clock() if self.clock else self.trace.last_time_s or 0.0)

    def correction(self) -> Correction:
        """The couch move that would bring the target back now. Raises `InputError` where there is none."""
        return self._begun().correction(self.clock() if self.clock else None)

    def move_couch(self, move: Move) -> None:
        """Record a couch move that has been made: a `Correction`, or its numbers in the order that it lists them."""
        if stated := stated_move(self._begun().couch, move):
            self.waiting_moves.append(stated)

    def reset_reference(self) -> None:
        """Zero anew: measure from the latest frame from now on."""
        self.resetting = True

    def stop(self) -> None:
        self.stopping = True

    def _begun(self) -> TrackRecord:
        if self.record is None:
            raise InputError("The session has not begun yet.")
        return self.record
