"""What a PLUS frame states about its own depth and zoom."""

from dataclasses import dataclass, replace

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging.anchor import Anchor
from USRegQALib.imaging.geometry import Grid
from USRegQALib.io.stored import StoredImage


@dataclass(frozen=True)
class View:
    spacing_mm: tuple[float, ...] = ()
    """Along i, j and k."""
    index_to_probe: tuple[float, ...] = ()
    """The 16 numbers of a matrix that ends in mm."""
    figures: tuple[float, ...] = ()
    """Other settings, such as the depth, which tell only that something changed."""

    def applied_to(self, stored: StoredImage) -> StoredImage:
        if self.spacing_mm:
            scale = np.diag([*(self.spacing_mm / stored.grid.spacing_mm), 1])
            stored = replace(stored, grid=Grid(stored.grid.index_to_lps @ scale), doubt="")
        if self.index_to_probe:
            to_probe = np.reshape(self.index_to_probe, (4, 4)) @ np.linalg.inv(stored.grid.index_to_lps)
            return replace(stored, anchor=Anchor(to_probe))
        figures = (*self.spacing_mm[:2], *self.figures)
        return replace(stored, anchor=Anchor(np.eye(4), figures)) if figures else stored

    def is_close_to(self, other: "View") -> bool:
        own, others = ((*each.spacing_mm, *each.index_to_probe, *each.figures) for each in (self, other))
        return len(own) == len(others) and np.allclose(own, others, rtol=5e-3, atol=1e-4)

    def fits(self, image_to_room: Array) -> bool:
        """Whether a calibration was made at this depth. A measured one strays a little from the scanner's figure."""
        return not self.spacing_mm or np.allclose(scale_of(image_to_room)[:2], self.spacing_mm[:2], rtol=0.08)


def scale_of(matrix: Array) -> Array:
    return np.linalg.norm(matrix[:3, :3], axis=0)


def has_scale(matrix: Array) -> bool:
    """Whether it starts from pixels. No scanner's are 1 mm, and a tracker's rotations are rounded."""
    return not np.allclose(scale_of(matrix)[:2], 1, rtol=0, atol=0.01)
