"""What every sequence reader gives, whatever the format."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.image import Image
from USRegQALib.io.stored import MAX_FRAMES


@dataclass(frozen=True)
class Frame:
    time_s: float
    image: Image | None
    """None where the frame cannot be used."""
    problem: str = ""
    """Why there is no image."""


@dataclass(frozen=True, eq=False)
class Recording:
    """Frames over time. Each pass over it reads the file anew, a frame at a time."""

    count: int
    stamps_s: Array | None
    """None where the file has no time stamps."""
    read: Callable[[], Iterator[Image | InputError]]
    """Gives `count` items: a frame's image, or what is wrong with that frame."""

    def __len__(self) -> int:
        return self.count

    @property
    def timed(self) -> bool:
        return self.stamps_s is not None

    def __iter__(self) -> Iterator[Frame]:
        """Without time stamps, `time_s` counts frames."""
        times_s = np.arange(self.count, dtype=float) if self.stamps_s is None else self.stamps_s
        for index, (time_s, item) in enumerate(zip(times_s.tolist(), self.read(), strict=True)):
            if isinstance(item, Image):
                yield Frame(time_s, replace(item, frame_index=index))
            else:
                yield Frame(time_s, None, str(item))


def check_count(count: int, name: str) -> int:
    if count > MAX_FRAMES:
        raise InputError(f"{name} has {count:,} frames; the limit is {MAX_FRAMES:,}.")
    if count < 1:
        raise InputError(f"{name} holds no frames.")
    return count


def not_a_sequence(path: Path, slices: int = 1) -> InputError:
    what = "a single image" if slices == 1 else f"a single image, the {slices} slices of a volume"
    listed = " If its files do follow in time, list them in a times.csv." if path.is_dir() else ""
    return InputError(
        f"{path.name} is {what}, not frames over time: compare it with another by `usregqa register`, or track a "
        f"folder with one such image for each time.{listed}"
    )


def needs_frame_rate(path: Path, slices: int) -> InputError:
    return InputError(
        f"{path.name} is a single image of {slices} slices. If they are frames over time, give their rate "
        "(--frame-rate, or frame_rate_hz in Python)."
    )


def or_problem(make: Callable[..., Image], *arguments: object) -> Image | InputError:
    """One frame's fault marks that frame, and the run goes on."""
    try:
        return make(*arguments)
    except InputError as error:
        return error
