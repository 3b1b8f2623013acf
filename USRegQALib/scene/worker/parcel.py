"""Arguments on their way to the worker: arrays through shared memory, the rest as a small pickle."""

import contextlib
import pickle
import shutil
import sys
from collections.abc import Generator
from dataclasses import dataclass
from multiprocessing.shared_memory import SharedMemory
from typing import Any

import numpy as np

from USRegQALib.errors import InputError

_STEP_BYTES = 32 * 1024**2
"""Copied between two turns of the window."""
_KEPT_BYTES = 64 * 1024**2
"""A block up to this size is kept for the next call, which then finds its pages ready."""


@dataclass(frozen=True)
class Parcel:
    pickled: bytes
    block: str
    sizes: tuple[int, ...]
    """Of the arrays, in order. The block's own size says nothing: Windows and macOS round it up."""


class Sender:
    """Owns the block. On Windows a block lives only while it is open, so this side keeps it until the reply."""

    def __init__(self) -> None:
        self._block: SharedMemory | None = None

    def pack(self, value: Any, at_once: bool) -> Generator[None, None, Parcel]:
        buffers: list[pickle.PickleBuffer] = []
        pickled = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        arrays = [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers]
        block, offset = self._reserve(sum(map(len, arrays))), 0
        for array in arrays:
            for start in range(0, len(array), _STEP_BYTES):
                piece = array[start : start + _STEP_BYTES]
                _window(block, offset, len(piece))[:] = piece
                offset += len(piece)
                if len(piece) == _STEP_BYTES and not at_once:
                    yield
        return Parcel(pickled, block.name, tuple(map(len, arrays)))

    def release(self, keep_small: bool = False) -> None:
        if self._block is None or (keep_small and self._block.size <= _KEPT_BYTES):
            return
        block, self._block = self._block, None
        block.close()
        with contextlib.suppress(FileNotFoundError):  # When a worker dies, Python removes the blocks that it opened.
            block.unlink()

    def _reserve(self, size: int) -> SharedMemory:
        if self._block is None or self._block.size < size:
            self.release()
            # Linux grants a block that it cannot back, and then kills the process that fills it.
            if sys.platform == "linux" and size > shutil.disk_usage("/dev/shm").free:
                raise InputError(f"The images need {size // 1024**2} MB of shared memory, more than /dev/shm has free.")
            self._block = SharedMemory(create=True, size=max(size, 1))
        return self._block


class Receiver:
    """Copies the arrays out, so that the engine may keep them while the block is filled again."""

    def __init__(self) -> None:
        self._block: SharedMemory | None = None

    def unpack(self, parcel: Parcel) -> Any:
        if self._block is None or self._block.name != parcel.block:
            self._block = SharedMemory(parcel.block)
        offsets = np.cumsum([0, *parcel.sizes])
        arrays = [_window(self._block, start, size).copy() for start, size in zip(offsets, parcel.sizes, strict=False)]
        if self._block.size > _KEPT_BYTES:
            self._block.close()
            self._block = None
        return pickle.loads(parcel.pickled, buffers=arrays)


def _window(block: SharedMemory, offset: int, size: int) -> np.ndarray[Any, Any]:
    return np.ndarray(size, np.uint8, block.buf, offset)
