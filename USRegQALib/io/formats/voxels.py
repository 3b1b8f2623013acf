"""The voxels that a `VolumeHeader` describes, whole or a frame at a time.

The formats' libraries read a compressed file only whole, and ITK's make up missing voxels and skip checksums.
"""

import bz2
import io
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice, repeat, takewhile
from typing import Any

import numpy as np
from zlib_ng import zlib_ng

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.image import to_grey
from USRegQALib.io.formats.header import VolumeHeader
from USRegQALib.io.reading import name_for_itk, reading
from USRegQALib.io.stored import StoredImage, check_size, needs_slice_spacing, not_a_volume

INTERLEAVED_BYTES = 256 * 1024**2
"""Where time is not the slowest axis, each pass over the file gathers as many frames as fit in this."""
_CHUNK_BYTES = 256 * 1024
_ZLIB_OR_GZIP, _GZIP_SIGNATURE = 32 + zlib_ng.MAX_WBITS, b"\x1f\x8b"
_DAMAGE: tuple[Any, ...] = (OSError, ValueError, zlib_ng.error)


def read_volume(header: VolumeHeader, slice_spacing_given: bool = True) -> StoredImage:
    """A file's only image, in grey."""
    if header.is_segmentation and header.shape[3] > 1:
        raise InputError(f"{header.path} holds overlapping segments, not one image: use it as a target.")
    if header.rows_up and header.slices_may_be_frames and not slice_spacing_given:
        raise needs_slice_spacing(header.path, header.shape[0], or_time=True)
    return header.stored(grey_of(header, read_channels(header)))


def read_channels(header: VolumeHeader, frame: int | None = None) -> Array:
    """A file's only image, or one of its frames, as `[k, j, i, channel]`: its colours, or a segmentation's layers."""
    path = header.path
    if header.frames > 1 and frame is None:
        raise not_a_volume(path, header.frames)
    # A result is reviewed in Slicer, which must be able to open the same file.
    name_for_itk(path)
    check_frame(header)
    with reading(header.data_path, "image"):
        try:
            if header.frames > 1:
                return _arranged(header, next(islice(_each_frame(header), frame, None)))
            if header.encoding == "raw" and header.data_path.stat().st_size < header.values * header.dtype.itemsize:
                raise EOFError
            with _decoded(header, header.packed_bytes) as stream:
                values = _take(stream, header.values, header.dtype)
                if header.encoding == "zlib" and stream.read(1):
                    raise ValueError("there are voxels left over")
                _check_sum(header, stream)
        except (EOFError, *_DAMAGE) as error:
            problem = "is cut short or damaged: it does not hold the voxels that its header promises"
            raise InputError(f"{path} {problem}.") from error
        return _arranged(header, values)


def check_frame(header: VolumeHeader) -> None:
    *size, channels = header.shape
    if channels > 4 and not header.is_segmentation:
        frames = " If they follow in time, use `usregqa track`." if header.channels_may_be_frames else ""
        raise InputError(f"{header.path} has {channels} values a voxel, so it is neither grey nor colour.{frames}")
    check_size(header.path, size[::-1], channels)


def read_frames(header: VolumeHeader) -> Iterator[Array | InputError]:
    """Each frame's grey `[k, j, i]` voxels; from where the file is cut short or damaged, the error."""
    done, name = 0, header.data_path.name
    try:
        for values in _each_frame(header):
            yield grey_of(header, _arranged(header, values))
            done += 1
    except EOFError:
        yield from repeat(InputError(f"{name} is cut short at frame {done}."), header.frames - done)
    except _DAMAGE as error:
        yield from repeat(InputError(f"{name} is damaged at or before frame {done} ({error})."), header.frames - done)


def _each_frame(header: VolumeHeader) -> Iterator[Array]:
    # The values that lie together, of one frame: all of them, unless time is not the slowest axis.
    run = math.prod(header.axes[axis] for axis in takewhile("t".__ne__, header.axes))
    return _in_order(header, run) if run * header.frames == header.values else _gathered(header, run)


def _in_order(header: VolumeHeader, run: int) -> Iterator[Array]:
    with _decoded(header) as stream:
        for index in range(header.frames):
            values = _take(stream, run, header.dtype)
            if index == header.frames - 1:
                _check_sum(header, stream)
            yield values


def _gathered(header: VolumeHeader, run: int) -> Iterator[Array]:
    count, run_bytes = header.frames, run * header.dtype.itemsize
    runs = header.values // (count * run)
    group, rows = max(1, INTERLEAVED_BYTES // (runs * run_bytes)), 1 + 4 * _CHUNK_BYTES // (count * run_bytes)
    kept = np.empty((min(group, count), runs, run), header.dtype)
    for first in range(0, count, group):
        wanted = kept[: count - first]
        with _decoded(header) as stream:
            for row in range(0, runs, rows):
                block = _take(stream, min(rows, runs - row) * count * run, header.dtype).reshape(-1, count, run)
                wanted[:, row : row + rows] = block[:, first : first + group].swapaxes(0, 1)
            _check_sum(header, stream)
        yield from map(np.copy, wanted)


def _arranged(header: VolumeHeader, values: Array) -> Array:
    """One frame's values in the file's order, as `[k, j, i, channel]` in this computer's byte order."""
    order = [axis for axis in reversed(list(header.axes)) if axis != "t"]
    native = values.astype(values.dtype.newbyteorder("="), copy=False).reshape([header.axes[axis] for axis in order])
    return native.transpose([order.index(axis) for axis in "kjic" if axis in order]).reshape(header.shape)


def grey_of(header: VolumeHeader, channels: Array) -> Array:
    grey = np.ascontiguousarray(to_grey(channels))
    return grey if header.rescale is None else grey.astype(np.float32) * header.rescale[0] + header.rescale[1]


@contextmanager
def _decoded(header: VolumeHeader, packed_bytes: int | None = None) -> Iterator[Any]:
    """The voxels' bytes as a stream."""
    with header.data_path.open("rb") as file:
        last = file.seek(0, io.SEEK_END) - header.values * header.dtype.itemsize
        file.seek(max(header.offset, last) if header.skip == -1 and header.encoding == "raw" else header.offset)
        stream: Any = file
        if header.encoding == "text":
            stream = io.BytesIO(np.fromfile(file, float, header.values, " ").astype(header.dtype).tobytes())
        elif header.encoding != "raw":
            stream = (
                bz2.BZ2File(file) if header.encoding == "bzip2" else io.BufferedReader(_Inflater(file, packed_bytes))
            )
        for left in range(header.skip, 0, -_CHUNK_BYTES):
            _take(stream, min(left, _CHUNK_BYTES), np.dtype("u1"))
        yield stream


def _take(stream: io.BufferedIOBase, count: int, dtype: np.dtype) -> Array:
    """Memory is touched only as voxels arrive, so a header that promises too many costs nothing."""
    values = np.empty(count, dtype)
    for start in range(0, values.nbytes, _CHUNK_BYTES):
        chunk = values.view(np.uint8)[start : start + _CHUNK_BYTES]
        if stream.readinto(chunk.data) < len(chunk):
            raise EOFError
    return values


def _check_sum(header: VolumeHeader, stream: io.BufferedIOBase) -> None:
    """A decoder checks its checksum only on reaching the end."""
    while header.encoding != "raw" and stream.read(_CHUNK_BYTES):
        pass


class _Inflater(io.RawIOBase):
    """A zlib or gzip stream as a file. The library's gzip reader drops what it has read from one that is cut short."""

    def __init__(self, file: io.BufferedReader, length: int | None) -> None:
        self._file, self._zlib = file, zlib_ng.decompressobj(_ZLIB_OR_GZIP)
        self._end = sys.maxsize if length is None else file.tell() + max(length, 0)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            if not self._zlib.eof:
                packed = self._zlib.unconsumed_tail or self._read()
            elif (packed := self._zlib.unused_data + self._read(2)).startswith(_GZIP_SIGNATURE):
                self._zlib = zlib_ng.decompressobj(_ZLIB_OR_GZIP)  # Parallel compressors write many members.
            else:
                return 0
            if inflated := self._zlib.decompress(packed, len(buffer)):
                buffer[: len(inflated)] = inflated
                return len(inflated)
            if not packed and not self._zlib.eof:
                raise EOFError

    def _read(self, most: int = 2**16) -> bytes:
        return self._file.read(min(most, self._end - self._file.tell()))
