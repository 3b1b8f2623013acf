"""Simulated treatment sessions: frames along a known path, with what disturbs a real one."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging import rigid
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.resample import resample
from USRegQALib.phantom import pairs, pelvis
from USRegQALib.phantom.probe import noise

FRAMES = 40
"""The length of the script. A session of more frames plays the same events more slowly."""

# Each event as (frames, values), joined by straight lines.
_EXCURSION = ((5, 6, 7, 8, 10, 11, 12), (0, 0.3, 0.8, 1, 1, 0.4, 0))
_PUSHED_BY_GAS = ((15, 18, 19, 22), (0, 0.5, 0.5, 0))
_GAS_CROSSING = ((16, 21), (-1, 1))
_CONTACT = ((24, 25, 26, 27, 28, 35, 35.5, 36.5, 37), (1, 0.3, 0, 0, 1, 1, 0, 0, 1))
_JUMPED = (27, 34)
"""The target jumps while contact is lost, and back between two clear frames."""
_EXCURSION_MM, _JUMP_MM = 8.0, 15.0


@dataclass(frozen=True, eq=False)
class Script:
    """What happens in each frame, in a frame of axes like LPS whose origin is the target's centre."""

    motions: Array
    gas_mm: Array
    """(frames, 2): where a bubble lies across the beam to the target's centre; NaN while there is none."""
    gas_radius_mm: float
    contact: Array
    persistence: Array
    """How much of the speckle's amplitude is still that of the start."""

    @classmethod
    def draw(cls, number: int, frames: int, swept: bool) -> "Script":
        """Without a sweep, everything stays in the sagittal plane."""
        rng, step = np.random.default_rng([9, number]), np.arange(frames) * FRAMES / frames
        shifts, rotations = np.array([swept, 1, 1]), np.array([1, swept, swept])

        def toward(direction: Array, length_mm: float) -> Array:
            return direction * shifts * length_mm / np.linalg.norm(direction * shifts)

        drift = step[:, None] / FRAMES
        excursion = (np.interp(step, *_EXCURSION) + np.interp(step, *_PUSHED_BY_GAS))[:, None]
        jumped = ((step >= _JUMPED[0]) & (step < _JUMPED[1]))[:, None]
        shift_mm = (
            drift * toward(rng.normal((0, 1, -1), 0.7), rng.uniform(1, 2.5))
            + excursion * toward(rng.normal((0, -1, 1), 0.25), _EXCURSION_MM)
            + jumped * toward(rng.normal(0, (0.5, 1, 1)), _JUMP_MM)
        )
        rotation_deg = (
            drift * rng.normal(0, 1, 3) + excursion * rng.normal((3, 0, 0), 1) + jumped * rng.normal(0, 1.5, 3)
        )
        across = rng.uniform(18, 26) * np.interp(step, *_GAS_CROSSING, left=np.nan, right=np.nan)
        return cls(
            np.array(
                [rigid.compose(shift, deg * rotations) for shift, deg in zip(shift_mm, rotation_deg, strict=True)]
            ),
            np.column_stack([np.full(frames, rng.normal(0, 4) * swept), across]),
            rng.uniform(7, 15),
            np.interp(step, *_CONTACT),
            np.interp(step, (0, FRAMES), (0.97, rng.uniform(0.75, 0.95))),
        )

    @property
    def disturbed(self) -> Array:
        """Which frames have gas in the beam or poor contact."""
        return np.isfinite(self.gas_mm[:, 1]) | (self.contact < 1)


@dataclass(frozen=True, eq=False)
class Session:
    frame: Callable[[int], Image]
    """Simulates the frame with that index. Frame 0 is the reference."""
    target: Image
    poses: Array
    """(frames, 4, 4): each frame's true fixed-to-moving transform."""
    script: Script

    def __len__(self) -> int:
        return len(self.poses)

    @property
    def reference(self) -> Image:
        return self.frame(0)

    @property
    def times_s(self) -> Array:
        """A frame a second."""
        return np.arange(len(self), dtype=float)


def demo_session() -> Session:
    """The sample session that needs no download, of a patient in none of the tuning, calibration or test sets."""
    return pelvis_session(9000)


def pelvis_session(
    patient: int,
    tier: str = "ordinary",
    dimensions: int = 3,
    spacing_mm: float | None = 1.0,
    frames: int = FRAMES,
    *,
    speckle_life: float = np.inf,
    replaced_at: float = np.inf,
    script: Script | None = None,
) -> Session:
    """A simulated patient, on grids, or on the fan if the spacing is None. The probe and the bones stay still.

    The speckle is wholly renewed every `speckle_life` frames. From the frame `replaced_at` on, the probe has been put
    down anew: at another place and angle, with other shadows and clutter.
    """
    who, swept = pairs.pelvis_patient(patient, tier, dimensions), dimensions == 3
    script, day = script or Script.draw(patient, frames, swept), pelvis.day(who, 0, swept)
    to_room, target = pairs.in_room(who, dimensions, spacing_mm)

    def frame(index: int) -> Image:
        probe = day.probe if index < replaced_at else pelvis.day(who, 1, swept).probe
        probe = replace(probe, persistence=script.persistence[index], speckle_age=index / speckle_life)
        now = replace(day, probe=probe)
        gas_at = None
        if np.isfinite(script.gas_mm[index]).all():
            # Between the probe and the gland, where its shadow is at its worst.
            gas_at = ((*script.gas_mm[index], -who.radii_mm[2] - script.gas_radius_mm), script.gas_radius_mm)
        fan = pelvis.scan(
            who, now, script.motions[index], frame=index + 1, contact=script.contact[index], gas_at=gas_at
        )
        return pairs.on_grid(fan.moved(to_room), spacing_mm, to_room[:3, 3])

    return Session(frame, target, to_room @ script.motions @ np.linalg.inv(to_room), script)


def moved_session(source: Image, number: int, frames: int = FRAMES, radius_mm: float = 18.0) -> Session:
    """A real volume, zero outside its scan, moved along the script under a probe that stays still.

    Each frame gets fresh noise; gas is a shadow along the volume's third axis. The target is a ball in the middle.
    """
    script, centre = Script.draw(number, frames, True), pairs.centre_of(source)
    grid, size = pairs.grid_around(centre, 2 * radius_mm + 50, float(source.spacing_mm.min()), 3)
    z, y, x = (
        axis.astype(np.float32) * np.float32(grid.spacing_mm[0])
        for axis in np.ogrid[tuple(slice((1 - n) / 2, n / 2) for n in size[::-1])]
    )
    scaled = replace(source, voxels=source.voxels.astype(np.float32) * np.float32(220 / source.voxels.max()))
    still = resample(scaled, grid, size)
    in_view = still > 0
    spread = np.float32(still[in_view].std())
    poses = rigid.compose(centre) @ script.motions @ rigid.compose(-centre)

    def frame(index: int) -> Image:
        rng = np.random.default_rng([10, number, index])
        tissue = np.nan_to_num(resample(scaled, grid, size, np.linalg.inv(poses[index])), copy=False)
        tissue *= np.float32(script.contact[index])
        if np.isfinite(gas_mm := script.gas_mm[index].astype(np.float32)).all():
            tissue *= np.clip((np.hypot(x - gas_mm[0], y - gas_mm[1]) - np.float32(script.gas_radius_mm)) / 3, 0, 1)
        grain = noise(rng, tissue.shape, 0.8)
        voxels = np.clip(tissue * (1 + np.float32(0.1) * grain) + spread * np.float32(0.2) * (grain + 2), 1, 255)
        return Image((voxels * in_view).astype(np.uint8), grid)

    return Session(frame, Image((x**2 + y**2 + z**2 < radius_mm**2).view(np.uint8), grid), poses, script)
