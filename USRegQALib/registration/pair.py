"""Two images and a target, checked against each other and made ready."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from USRegQALib.arrays import Array
from USRegQALib.compiled import at_once
from USRegQALib.errors import InputError
from USRegQALib.imaging import rigid
from USRegQALib.imaging.geometry import Fan
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.region import Region
from USRegQALib.imaging.resample import outline_lps
from USRegQALib.imaging.scan import Scan
from USRegQALib.imaging.target import Target
from USRegQALib.registration.reference import Reference
from USRegQALib.registration.reverberation import without_reverberation
from USRegQALib.settings import Settings

_MOST_TILT_DEG = 1.0
MOST_OFF_PLANE_MM = 2.0
"""About half a slice's thickness."""


@dataclass(frozen=True, eq=False)
class Pair:
    reference: Reference
    moving: Scan
    start: Array
    """The pose of the initial or assessed transform."""
    targeted: bool
    """False when the whole field of view stands in for a target."""
    reverberation: float = 0.0
    """The share of the detail around the target that was reverberation, and has been taken out of both scans."""

    @classmethod
    def of(
        cls, fixed: Image, moving: Image, target: Target | None, initial: ArrayLike | None, settings: Settings
    ) -> "Pair":
        """Ready for the search."""
        return cls.as_scanned(fixed, moving, target, initial, settings).cleared

    @classmethod
    def as_scanned(
        cls, fixed: Image, moving: Image, target: Target | None, initial: ArrayLike | None, settings: Settings
    ) -> "Pair":
        scan = Scan.of(fixed, "fixed image", moving)
        moving = moving.beside(fixed) if isinstance(moving, Image) else moving

        def today() -> Scan:
            found = Scan.of(moving, "moving image", fixed)
            check_dimensions(fixed, moving)
            return found

        other, region = at_once(today, lambda: Region.of(scan, target, settings.margin_mm))
        start = region.pose(np.eye(4) if initial is None else rigid.checked(initial, "The transform"))
        check_placing(region, moving, start, settings.search_mm)
        return cls(Reference(scan, region, settings.motion, settings.seed), other, start, target is not None)

    @property
    def cleared(self) -> "Pair":
        """Without the reverberation that the two scans share."""
        old = self.reference
        found = without_reverberation(old, self.moving, self.start)
        if found is None:
            return self
        scan, moving, share = found
        reference = Reference(scan, old.region, old.motion, old.seed)
        return replace(self, reference=reference, moving=moving, reverberation=share)


def check_dimensions(fixed: Image, moving: Image) -> None:
    if fixed.dimensions != moving.dimensions:
        raise InputError(
            f"The fixed image is {fixed.dimensions}D and the moving image is {moving.dimensions}D: "
            "both must be slices or both volumes."
        )


def check_placing(region: Region, moving: Image, start: Array, reach_mm: float) -> None:
    n, (away_mm, tilt_deg) = region.dimensions, moving.off_plane(start)
    if tilt_deg > _MOST_TILT_DEG:
        raise InputError(
            f"The two slices are tilted by {tilt_deg:.0f} degrees against each other, with any transform given: "
            "slices can be registered only within one plane."
        )
    # A grid reads the same off its plane, but a fan's ranges do not.
    if isinstance(moving.geometry, Fan) and away_mm > MOST_OFF_PLANE_MM:
        raise InputError(f"The two slices lie {away_mm:.0f} mm apart across their plane.")
    outline = rigid.apply(np.linalg.inv(start), outline_lps(moving))[:, :n]
    low, high = region.low_mm[:n], (region.low_mm + (region.size - 1) * region.spacing_mm)[:n]
    gap_mm = np.maximum(outline.min(axis=0) - high, low - outline.max(axis=0)).max()
    if gap_mm > reach_mm / 2:
        raise InputError(
            f"The images do not overlap: the moving image lies {gap_mm:.0f} mm or more from the target. "
            "Check that they share a frame, or give an initial transform."
        )
