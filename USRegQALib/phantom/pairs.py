"""Simulated planning and daily scans with the motion between them."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging import rigid
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.resample import resample, target_mask
from USRegQALib.phantom import pelvis

TIERS = {
    "ordinary": (0.0, 0.4),
    "hard": (0.52, 0.72),
    "faint": (0.72, 0.9),
    "varied": (0.25, 0.85),
    "cluttered": (0.35, 0.8),
    "sliding": (0.0, 0.6),
    "deformed": (0.0, 0.6),
}
"""The range of difficulty from which each tier's patients are drawn. The varied tier also has unusual anatomy and
unusual scanners, so that what is learnt from the phantom leans less on its habits. In the cluttered tier each view
has a fine texture of its own, as strong as the anatomy's. In the sliding tier the target moves past well-textured
tissue that stays behind, and in the deformed tier it changes shape by up to 2 mm."""

_WIDTH_MM = 104.0
_SAGITTAL_TO_PICTURE = np.array([[0.0, 1, 0, 0], [0, 0, 1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])


@dataclass(frozen=True, eq=False)
class Case:
    fixed: Image
    moving: Image
    target: Image
    fixed_to_moving: Array
    centre_lps: Array

    def error(self, fixed_to_moving: Array) -> tuple[float, float]:
        """How wrong a transform is at the target's centre, in mm and in degrees."""
        return rigid.difference(fixed_to_moving, self.fixed_to_moving, self.centre_lps)


def pelvis_patient(number: int, tier: str = "ordinary", dimensions: int = 3) -> pelvis.Patient:
    difficulty = np.random.default_rng([4, number]).uniform(*TIERS[tier])
    return pelvis.patient(number, difficulty, dimensions == 3, tier)


def pelvis_case(
    patient: int,
    day: int,
    tier: str = "ordinary",
    dimensions: int = 3,
    spacing_mm: float | None = 1.0,
    volume: float = 1.0,
) -> Case:
    """A patient's planning scan and that of a later day (from 1), on grids, or on their fans if the spacing is None.

    The room's origin lies away from the target. A 2D case is the sagittal plane, laid in LPS's x-y plane.
    `volume` is the gland's on that day, as a share of the planned one.
    """
    who = pelvis_patient(patient, tier, dimensions)
    today = replace(pelvis.day(who, day, dimensions == 3), volume=volume)
    to_room, fixed, target = planning(who, dimensions, spacing_mm)
    motion = today.motion.copy()
    if dimensions == 2:
        motion[0, 3] = 0
    moving = on_grid(pelvis.scan(who, today).moved(to_room), spacing_mm, to_room[:3, 3])
    centre = centre_of(target)
    # The gland shrinks toward the phantom's origin, which takes its centre along a little.
    shrunk = rigid.compose((np.cbrt(volume) - 1) * (centre - to_room[:3, 3]))
    return Case(fixed, moving, target, to_room @ motion @ np.linalg.inv(to_room) @ shrunk, centre)


def on_grid(image: Image, spacing_mm: float | None, centre_lps: Array, width_mm: float = _WIDTH_MM) -> Image:
    """A fan as a scanner exports it: bytes on a grid along LPS around a centre, zero outside the fan."""
    if spacing_mm is None:
        return image
    grid, size = grid_around(centre_lps, width_mm, spacing_mm, image.dimensions)
    voxels = resample(image, grid, size)
    return Image((np.fmax(voxels, 0, out=voxels) + 0.5).astype(np.uint8), grid)


def grid_around(centre_lps: Array, width_mm: float, spacing_mm: float, dimensions: int) -> tuple[Grid, Array]:
    size = np.where(np.arange(3) < dimensions, int(width_mm / spacing_mm), 1)
    return Grid.of(spacing_mm, centre_lps - (size - 1) / 2 * spacing_mm), size


def centre_of(mask: Image) -> Array:
    return mask.geometry.to_lps(np.argwhere(mask.voxels).mean(axis=0)[::-1])


def in_room(who: pelvis.Patient, dimensions: int, spacing_mm: float | None) -> tuple[Array, Image]:
    """The transform from the phantom's frame to the room's, and the mask of the planned gland there."""
    origin = np.random.default_rng([5, who.number]).uniform(-60, 60, 3) * (np.arange(3) < dimensions)
    to_room = rigid.compose(origin) @ (np.eye(4) if dimensions == 3 else _SAGITTAL_TO_PICTURE)
    grid, size = grid_around(origin, _WIDTH_MM, spacing_mm or 1.0, dimensions)
    return to_room, Image(target_mask(who.gland.moved(to_room), grid, size).view(np.uint8), grid)


@lru_cache(maxsize=1)
def planning(who: pelvis.Patient, dimensions: int, spacing_mm: float | None) -> tuple[Array, Image, Image]:
    to_room, target = in_room(who, dimensions, spacing_mm)
    fixed = pelvis.scan(who, pelvis.day(who, 0, dimensions == 3)).moved(to_room)
    return to_room, on_grid(fixed, spacing_mm, to_room[:3, 3]), target
