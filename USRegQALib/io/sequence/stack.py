"""Frames packed into one array on disk, read one at a time. SimpleITK can only read a compressed file whole."""

import bz2
import gzip
import io
import math
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.image import to_grey
from USRegQALib.io.sequence.frames import check_count
from USRegQALib.io.stored import check_size

INTERLEAVED_BYTES = 256 * 1024**2
"""Where time is the fastest axis, each pass over the file gathers as many frames as fit in this."""
_CHUNK_BYTES = 1024**2


@dataclass(frozen=True, eq=False)
class Stack:
    """What a NRRD, MetaImage or NIfTI header says."""

    data_path: Path
    offset: int
    encoding: str
    """One of "raw", "gzip", "zlib" and "bzip2"."""
    dtype: np.dtype
    count: int
    size: tuple[int, ...]
    """A frame's voxels along i, j and, in 3D, k."""
    index_to_lps: Array | None
    """None where the header has no spacing."""
    patient_axes: bool
    channels: int = 1
    interleaved: bool = False
    stamps_s: Array | None = None
    decoded_offset: int = 0
    """What precedes the voxels within the compressed stream."""
    rescale: tuple[float, float] | None = None
    """Slope and intercept."""
    fields: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        name = self.data_path.name
        check_count(self.count, name)
        if min(self.size) < 1 or not 1 <= self.channels <= 4:
            raise InputError(f"{name} has frames of size {self.size} with {self.channels} channels: not images.")
        check_size(name, self.size, self.channels)

    @property
    def shape(self) -> tuple[int, ...]:
        """A frame's, as `[k, j, i]`."""
        return (*self.size, 1)[2::-1]

    def frames(self) -> Iterator[Array | InputError]:
        """Each frame's grey `[k, j, i]` voxels; from where the file is cut short or damaged, the error."""
        done = 0
        try:
            for values in self._gathered() if self.interleaved else self._in_order():
                yield self._grey(values)
                done += 1
        except EOFError:
            yield from repeat(InputError(f"{self.data_path.name} is cut short at frame {done}."), self.count - done)
        except (OSError, zlib.error) as error:
            problem = InputError(f"{self.data_path.name} is damaged at or before frame {done} ({error}).")
            yield from repeat(problem, self.count - done)

    def _in_order(self) -> Iterator[Array]:
        with self._opened() as stream:
            for index in range(self.count):
                values = self._read(stream, math.prod(self.size) * self.channels)
                if index == self.count - 1:
                    stream.read(1)  # Makes the decoder check its checksum.
                yield values

    def _gathered(self) -> Iterator[Array]:
        voxels, voxel_bytes = math.prod(self.size), self.channels * self.dtype.itemsize
        group, rows = (
            max(1, INTERLEAVED_BYTES // (voxels * voxel_bytes)),
            1 + _CHUNK_BYTES // (self.count * voxel_bytes),
        )
        kept = np.empty((min(group, self.count), voxels, self.channels), self.dtype)
        for first in range(0, self.count, group):
            wanted = kept[: self.count - first]
            with self._opened() as stream:
                for row in range(0, voxels, rows):
                    values = self._read(stream, min(rows, voxels - row) * self.count * self.channels)
                    block = values.reshape(-1, self.count, self.channels)[:, first : first + group]
                    wanted[:, row : row + rows] = block.swapaxes(0, 1)
                stream.read(1)
            yield from map(np.copy, wanted)

    @contextmanager
    def _opened(self) -> Iterator[io.BufferedIOBase]:
        with self.data_path.open("rb") as file:
            file.seek(self.offset)
            with _DECODERS[self.encoding](file) as stream:
                if self.decoded_offset:
                    stream.seek(self.decoded_offset)
                yield stream

    def _read(self, stream: io.BufferedIOBase, count: int) -> Array:
        values = np.empty(count, self.dtype)
        if stream.readinto(values.view(np.uint8).data) < values.nbytes:
            raise EOFError
        return values

    def _grey(self, values: Array) -> Array:
        native = values.astype(self.dtype.newbyteorder("="), copy=False).reshape(*self.shape, self.channels)
        grey = to_grey(native)
        return grey if self.rescale is None else grey.astype(np.float32) * self.rescale[0] + self.rescale[1]


class _Inflating(io.RawIOBase):
    """A zlib stream as a file, which the standard library offers only for gzip."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file, self._inflater = file, zlib.decompressobj(zlib.MAX_WBITS | 32)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._inflater.eof:
            packed = self._inflater.unconsumed_tail or self._file.read(io.DEFAULT_BUFFER_SIZE * 8)
            if inflated := self._inflater.decompress(packed, len(buffer)):
                buffer[: len(inflated)] = inflated
                return len(inflated)
            if not packed:
                raise EOFError
        return 0


_DECODERS: dict[str, Callable[[io.BufferedReader], io.BufferedIOBase]] = {
    "raw": lambda file: file,
    "gzip": lambda file: gzip.GzipFile(fileobj=file),
    "zlib": lambda file: io.BufferedReader(_Inflating(file)),
    "bzip2": bz2.BZ2File,
}
