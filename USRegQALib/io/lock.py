"""One writer to a folder at a time. The system holds the lock, so it ends with its process, however that ends."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from USRegQALib.errors import InputError

_held: set[int] = set()


@contextmanager
def locked(folder: Path, wait_s: float = 10) -> Iterator[None]:
    """Make the folder, and keep other processes and threads out of it. One that is in use is refused after `wait_s`."""
    give_up_s = time.monotonic() + wait_s
    try:
        folder.mkdir(parents=True, exist_ok=True)
        while (handle := _take(folder)) is None and time.monotonic() < give_up_s:
            time.sleep(0.05)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror or error}.") from error
    if handle is None:
        raise InputError(f"Another run is writing to {folder}: wait for it to end, or choose another folder.")
    _held.add(handle)
    try:
        yield
    finally:
        _held.remove(handle)
        os.close(handle)


if sys.platform == "win32":

    def _take(folder: Path) -> int | None:
        try:
            return os.open(folder / ".lock", os.O_CREAT | os.O_EXCL | os.O_TEMPORARY)
        except FileExistsError:
            return None

else:
    import fcntl

    def _take(folder: Path) -> int | None:
        handle = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(handle)
            return None
        return handle

    def _let_go() -> None:
        """A forked worker would otherwise hold its parent's locks for as long as it lives."""
        while _held:
            os.close(_held.pop())

    os.register_at_fork(after_in_child=_let_go)
