"""Arguments on their way to the worker: arrays through shared memory, the rest as a small pickle."""

import contextlib
import gc
import pickle
import shutil
import sys
from collections.abc import Generator
from dataclasses import dataclass
from itertools import accumulate
from multiprocessing.shared_memory import SharedMemory
from typing import Any

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError

_STEP_BYTES = 16 * 1024**2
"""Copied between two turns of the window."""
_KEPT_BYTES = 64 * 1024**2
"""A block up to this size is kept for the next call, which then finds its pages ready."""


@dataclass(frozen=True)
class SharedMemoryMessage:
    pickled: bytes
    block: str
    sizes: tuple[int, ...]
    """Of the arrays, in order. The block's own size says nothing: Windows and macOS round it up."""


class Sender:
    """Owns the block. On Windows a block lives only while it is open, so this side keeps it until the reply."""

    def __init__(self) -> None:
        self._block: SharedMemory | None = None

    def pack(self, value: Any, at_once: bool) -> Generator[None, None, SharedMemoryMessage]:
        buffers: list[pickle.PickleBuffer] = []
        pickled = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        arrays = [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers]
        sizes = tuple(map(len, arrays))
        *offsets, end = _offsets(sizes)
        block = self._reserve(end)
        for array, offset in zip(arrays, offsets, strict=True):
            for start in range(0, len(array), _STEP_BYTES):
                piece = array[start : start + _STEP_BYTES]
                _window(block, offset + start, len(piece))[:] = piece
                if len(piece) == _STEP_BYTES and not at_once:
                    yield
        return SharedMemoryMessage(pickled, block.name, sizes)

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
    """The arrays that it unpacks are the block's own memory: a task must copy whatever it keeps."""

    def __init__(self) -> None:
        self._block: SharedMemory | None = None

    def unpack(self, message: SharedMemoryMessage) -> Any:
        if self._block is None or self._block.name != message.block:
            self.release()
            self._block = SharedMemory(message.block)
        places = zip(_offsets(message.sizes), message.sizes, strict=False)
        return pickle.loads(message.pickled, buffers=[_window(self._block, offset, size) for offset, size in places])

    def release(self, keep_small: bool = False) -> None:
        if self._block is not None and not (keep_small and self._block.size <= _KEPT_BYTES):
            gc.collect()  # A block cannot be closed while an array in some forgotten cycle still looks into it.
            self._block.close()
            self._block = None


def _offsets(sizes: tuple[int, ...]) -> list[int]:
    """Each array starts on a cache line, which also aligns every type. The last offset is the end."""
    return list(accumulate((size + -size % 64 for size in sizes), initial=0))


def _window(block: SharedMemory, offset: int, size: int) -> Array:
    assert block.buf is not None
    return np.frombuffer(block.buf, np.uint8, size, offset)
