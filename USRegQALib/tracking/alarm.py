"""When a live session should be heard."""

import math

from USRegQALib.tracking.state import Status

_MOVED_EVERY_S, _UNKNOWN_EVERY_S = 1.0, 2.0


class Alarm:
    """Once as a threshold is crossed, every second while the target has moved, and every two without a position."""

    def __init__(self) -> None:
        self._last_known = Status.TRACKING
        self._known_s: float | None = None
        self._sounded_s = -math.inf

    def due(self, status: Status, now_s: float) -> bool:
        quiet_s = now_s - self._sounded_s
        if status in (Status.UNRELIABLE, Status.NO_NEW_FRAME):
            self._known_s = now_s if self._known_s is None else self._known_s
            due = min(now_s - self._known_s, quiet_s) >= _UNKNOWN_EVERY_S
        else:
            crossed = status is Status.BEYOND and self._last_known is Status.TRACKING
            due = (crossed or status is Status.MOVED) and quiet_s >= _MOVED_EVERY_S
            self._last_known, self._known_s = status, now_s
        self._sounded_s = now_s if due else self._sounded_s
        return due
