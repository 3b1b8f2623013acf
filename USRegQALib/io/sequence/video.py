"""A recording from a video file, through PyAV (FFmpeg)."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice, repeat
from pathlib import Path
from typing import Any

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.image import Image
from USRegQALib.io.reading import reading
from USRegQALib.io.sequence.frames import Recording, check_count
from USRegQALib.io.spacing import GivenGeometry
from USRegQALib.io.stored import MAX_FRAMES, StoredImage, check_size

_CONTAINERS = "mov,avi,matroska,asf,mpeg,mpegvideo"
"""FFmpeg also follows playlists, which name other files and addresses, whatever the file is called."""


def open_video(path: Path, given: GivenGeometry) -> Recording:
    with _opened(path) as (container, stream):
        check_size(path, (stream.codec_context.width, stream.codec_context.height))
        packets = (packet for packet in container.demux(stream) if packet.size and not packet.is_discard)
        # AVI keeps only the order of decoding, which still tells when frames were dropped.
        shown = container.format.name != "avi"
        ticks = [packet.pts if shown else packet.dts for packet in islice(packets, MAX_FRAMES + 1)]
        count = check_count(len(ticks), path.name)
        if None in ticks:
            shown, stamps_s = False, np.arange(count) / float(stream.guessed_rate) if stream.guessed_rate else None
        else:
            ticks.sort()
            stamps_s = (np.array(ticks) - ticks[0]) * float(stream.time_base)
        square = stream.sample_aspect_ratio in (None, 0, 1)
    with _opened(path) as (container, stream):
        first = _grey(next(container.decode(stream)))
    model = given.place(path, StoredImage(first, Grid.of(1), False, "is a video with no spacing", None, square))
    places = {tick: index for index, tick in enumerate(ticks)} if shown and len(set(ticks)) == count else None

    def read() -> Iterator[Image | InputError]:
        done = 0
        # After a broken frame, those that build on it would show a patched picture, so the run ends there.
        with suppress(InputError), _opened(path) as (container, stream):
            for frame in container.decode(stream):
                if frame.is_corrupt or done == count:
                    break
                index = done if places is None else places.get(frame.pts, -1)
                if index >= done:
                    yield from repeat(InputError(f"{path.name} holds no picture for frame {done}."), index - done)
                    yield replace(model, voxels=_grey(frame))
                    done = index + 1
        yield from repeat(InputError(f"{path.name} is cut short or damaged at frame {done}."), count - done)

    return Recording(count, stamps_s, read)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    try:
        import av
    except ImportError as error:
        raise InputError(f'{path} is a video, which needs one more package: pip install "av>=19".') from error
    with (
        reading(path, "video"),
        path.open("rb") as file,
        av.open(file, "r", container_options={"format_whitelist": _CONTAINERS}) as container,
    ):
        streams = [
            each for each in container.streams.video if not each.disposition & av.stream.Disposition.attached_pic
        ]
        if len(streams) != 1:
            raise InputError(f"{path} holds {len(streams)} video tracks: save one view alone.")
        if streams[0].codec_context is None:
            raise InputError(f"{path} is compressed with a codec that is not read: save it as H.264 in MP4.")
        streams[0].codec_context.options = {"err_detect": "explode"}
        yield container, streams[0]


def _grey(frame: Any) -> Array:
    """`[1, j, i]`, turned as a player shows it."""
    return np.ascontiguousarray(np.rot90(frame.to_ndarray(format="gray"), round(frame.rotation / 90)))[None]
