"""The worker's share of the processor. On Linux, Slicer lowers its main thread to nice 19, and a child inherits it."""

import contextlib
import os
import sys
from pathlib import Path


def regain_priority_of(pid: int) -> None:
    """Go back to what that process was started with, which its other threads still have, if this account may."""
    if sys.platform != "linux":
        return
    with contextlib.suppress(PermissionError, FileNotFoundError):
        os.setpriority(os.PRIO_PROCESS, 0, min(map(_nice, Path(f"/proc/{pid}/task").iterdir())))


def _nice(thread: Path) -> int:
    try:
        return os.getpriority(os.PRIO_PROCESS, int(thread.name))
    except ProcessLookupError:  # It has just ended.
        return os.getpriority(os.PRIO_PROCESS, 0)
