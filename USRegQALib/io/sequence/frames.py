"""What every sequence reader gives, whatever the format."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.image import Image

MAX_FRAMES = 100_000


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
        for time_s, item in zip(times_s.tolist(), self.read(), strict=True):
            yield Frame(time_s, item) if isinstance(item, Image) else Frame(time_s, None, str(item))


def check_count(count: int, name: str) -> int:
    if count > MAX_FRAMES:
        raise InputError(f"{name} has {count:,} frames; the limit is {MAX_FRAMES:,}.")
    if count < 1:
        raise InputError(f"{name} holds no frames.")
    return count


def not_a_sequence(path: Path) -> InputError:
    return InputError(f"{path.name} is a single image, not frames over time; a folder of such files can be tracked.")


def or_problem(make: Callable[..., Image], *arguments: object) -> Image | InputError:
    """One frame's fault marks that frame, and the run goes on."""
    try:
        return make(*arguments)
    except InputError as error:
        return error
