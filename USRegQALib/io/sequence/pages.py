"""A recording from the pages of a TIFF, or from an animated GIF or PNG."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import PIL.Image

from USRegQALib.errors import InputError
from USRegQALib.imaging.image import Image
from USRegQALib.io.formats.picture import opened, pages_of, read_pages
from USRegQALib.io.reading import reading
from USRegQALib.io.sequence.frames import Recording, needs_frame_rate, not_a_sequence, or_problem
from USRegQALib.io.spacing import GivenGeometry
from USRegQALib.io.stored import check_size, needs_slice_spacing


def open_pages(path: Path, kind: str, given: GivenGeometry, rate_given: bool) -> Recording:
    with opened(path, kind) as picture:
        pages = pages_of(path, picture)
    # ImageJ gives the frames of a cine a distance, too, once its pixels have a size.
    if len(pages.numbers) == 1 and rate_given:
        pages = replace(pages, numbers=pages.numbers.T)
    count, slices = pages.numbers.shape
    if count == 1:
        raise not_a_sequence(path) if slices == 1 else needs_frame_rate(path, slices)
    if slices > 1 and not given.has_slice_spacing:
        raise needs_slice_spacing(path, slices, or_time=False)
    check_size(path, (*pages.size, slices))
    model = given.place(path, pages.stored(np.broadcast_to(np.uint8(0), (slices, *pages.size[::-1]))))

    def image(picture: PIL.Image.Image, numbers: list[int]) -> Image:
        with reading(path, kind):
            return replace(model, voxels=read_pages(path, picture, numbers))

    def read() -> Iterator[Image | InputError]:
        with opened(path, kind) as picture:
            yield from (or_problem(image, picture, numbers) for numbers in pages.numbers.tolist())

    return Recording(count, pages.stamps_s, read)
