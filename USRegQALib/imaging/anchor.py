"""What lets two untracked images be compared although the scanner drew them at different places on its screen."""

from dataclasses import dataclass, replace

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging import rigid
from USRegQALib.imaging.geometry import Grid


@dataclass(frozen=True, eq=False)
class Anchor:
    """Where the probe lies in an image. The image keeps the coordinates that viewers give its file."""

    to_probe: Array
    """From those coordinates to the probe's, in mm. It mirrors where the scanner showed the picture mirrored."""
    view: tuple[float, ...] = ()
    """Where the file does not place the probe itself: its figures for depth and zoom, under which alone this holds."""

    def matches(self, other: "Anchor") -> bool:
        return len(self.view) == len(other.view) and np.allclose(self.view, other.view, rtol=5e-3, atol=0)

    def respaced(self, old: Grid, new: Grid) -> "Anchor":
        """The probe stays at its pixel."""
        pixel = np.linalg.inv(self.to_probe @ old.index_to_lps)[:3, 3]
        unshifted = self.to_probe.copy()
        unshifted[:3, 3] = 0
        return replace(self, to_probe=unshifted @ rigid.compose(-new.to_lps(pixel)))
