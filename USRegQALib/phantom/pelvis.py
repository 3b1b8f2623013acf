"""A simulated pelvis seen through the perineum. The gland's centre is the origin on the planning day."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from USRegQALib.arrays import Array
from USRegQALib.imaging import rigid
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.volume import Volume
from USRegQALib.phantom.probe import Probe, noise

_HALF_MM = 60
_BRIGHT_GLANDS = 0.3
"""The share of the varied and cluttered tiers' glands that are brighter than their surroundings."""
_SLIDING_MM = 3.0
"""Beside a sliding gland the speckle and the neighbouring organs follow for about this far."""
_SAGITTAL = np.array([[0.0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
"""Turns the probe so that its middle plane is sagittal."""


@dataclass(frozen=True, eq=False)
class Bed:
    """Well-textured tissue that a gland slides past."""

    echo_db: Volume
    carried: Volume
    """1 in the gland and in the thin sheath that moves with it, 0 beyond."""
    following: float
    """The share of the gland's motion that the bed makes."""

    @classmethod
    def around(cls, rng: np.random.Generator, outside_mm: Array, grid: Grid, contrast_db: float) -> "Bed":
        """`outside_mm` is the distance from the gland on `grid`, and `contrast_db` that of the gland's texture."""
        fine, medium = (noise(rng, outside_mm.shape, rng.uniform(*mm) / grid.spacing_mm) for mm in ((0.8, 1.8), (2, 4)))
        mixed = rng.uniform(0.3, 1.2)
        echo = np.float32(contrast_db * rng.uniform(0.8, 2)) * (np.cos(mixed) * fine + np.sin(mixed) * medium)
        carried = _step(np.float32(rng.uniform(0.5, 4)) - outside_mm)
        return cls(Volume.of(echo, grid), Volume.of(carried, grid), rng.choice([0, 0, rng.uniform(0, 0.6)]))

    def beside(self, probe: Probe, plan: Array, echo_db: Array) -> tuple[Array, Array]:
        """The gland's echo laid in the bed, and the gland's share of each sample. `plan` is the knots' place in it."""
        room, carried = probe.knots_lps, probe.read(self.carried, plan)[0]
        own = probe.read(self.echo_db, room + self.following * (plan - room))[0]
        return own + carried * (echo_db - own), carried


@dataclass(frozen=True, eq=False)
class Patient:
    number: int
    difficulty: float
    """From 0, a crisp gland with calcifications, to 1, one that is barely there."""
    radii_mm: Array
    tissue: Volume
    """Two channels: echo strength in dB, and the interfaces that shine when the beam meets them squarely."""
    gland: Image
    drag_mm: float
    """How far from the gland the tissue still follows half of its motion. Some glands all but slide."""
    unusual: bool
    """Of any grain, perhaps with no outline, pressed on by the bladder, and scanned on an unusual scanner."""
    bed: Bed | None
    """Where there is one, it takes the place of the tissue that is dragged along."""
    pliancy: float = 1.0
    cluttered_db: float = 0.0
    """For a patient whose scans have fine clutter, the strength of the texture that it competes with."""


@dataclass(frozen=True, eq=False)
class Day:
    probe: Probe
    motion: Array
    """Takes the gland from plan to where it lies today. The bones stay where they are."""
    seed: int
    deformation_mm: float
    bladder_mm: float
    gas_mm: float
    """The radius of the gas in the rectum; 0 for none."""
    volume: float = 1.0
    """The gland's, as a share of that on the planning day."""


@lru_cache(maxsize=2)
def patient(number: int, difficulty: float, swept: bool = True, tier: str = "ordinary") -> Patient:
    """Patients differ in the gland's shape, contrast and texture, and in calcifications and markers."""
    rng, unusual = np.random.default_rng([1, number]), tier == "varied"
    radii = np.array([22.0, 17, 19]) * rng.uniform(0.75, 1.2) * rng.uniform(0.88, 1.12, 3)
    half = np.array([_HALF_MM if swept else 8, _HALF_MM, _HALF_MM])
    z, y, x = (
        np.arange(-h, h + 1, dtype=np.float32).reshape(-1, *[1] * n) for h, n in zip(half[::-1], (2, 1, 0), strict=True)
    )
    shape, grid = tuple(2 * half[::-1] + 1), Grid.of(1.0, -half)

    def broad(sigma_mm: float) -> Array:
        sparse = noise(rng, tuple(n // 3 + 2 for n in shape), sigma_mm / 3)
        return Volume.of(sparse, Grid.of(3.0, -half)).on_grid(grid.index_to_lps, np.array(shape[::-1]))[0]

    a, b, c = radii.astype(np.float32)
    taper = np.clip(1 + np.float32(rng.uniform(0, 0.25)) * z / c, 0.5, 1.5)
    wobble = broad(9)
    outside_mm = (np.sqrt(((x / a) ** 2 + (y / b) ** 2) / taper**2 + (z / c) ** 2) - 1) * b
    outside_mm += np.float32(rng.uniform(0.4, 1.6)) * wobble
    inside = _step(-outside_mm / np.float32(rng.uniform(0.8, 2) + 2 * difficulty))

    # A slice holds far less evidence than a volume, so its anatomy fades less.
    vivid = np.float32(((1.25 - 1.05 * difficulty) if swept else (1.7 - 1.1 * difficulty)) * rng.uniform(0.85, 1.15))
    finer, mottled, outlined = map(float, rng.uniform((0.6, 0, 0), 1.1) if unusual else np.ones(3))
    fine, medium = noise(rng, shape, finer * rng.uniform(0.8, 1.8)), broad(rng.uniform(2.2, 4.5))
    texture = np.float32(rng.uniform(1.2, 2.6) / finer) * fine + np.float32(mottled * rng.uniform(1.2, 2.8)) * medium
    # Some glands are known by their texture, others by their outline alone.
    grain = np.float32(np.random.default_rng([15, number]).uniform(0.7, 1.5))
    echo = grain * texture * (1 + np.float32(rng.uniform(-0.7, 0.3)) * (1 - inside))
    bright = tier in ("varied", "cluttered") and np.random.default_rng([19, number]).random() < _BRIGHT_GLANDS
    echo += np.float32((1 if bright else -1) * outlined * rng.uniform(0.5, 8)) / grain**0.7 * inside
    echo += np.float32(outlined * rng.uniform(0, 4)) * np.exp(-((outside_mm / np.float32(rng.uniform(1, 2))) ** 2))
    echo -= np.float32(rng.uniform(-1, 3.5)) * _step(-(outside_mm + np.float32(rng.uniform(5, 9)) + y / 4) / 2)
    urethra = x**2 + (y + np.float32(rng.uniform(1, 5)) - z**2 / np.float32(rng.uniform(80, 300))) ** 2
    echo -= np.float32(rng.uniform(1, 8)) * np.exp(-urethra / np.float32(rng.uniform(4, 12)))
    echo *= vivid
    echo += (1 - inside) * _step((outside_mm - 8) / 6) * (1.5 * medium + 2 * wobble)

    calcifications = rng.poisson(rng.choice([0, 2, 6]) * (1 - 0.7 * difficulty))
    markers = 3 * (rng.random() < 0.35 * (1 - difficulty))
    for n in range(calcifications + markers):
        spot = np.clip(rng.normal(0, 0.35, 3), -0.6, 0.6) * radii + half
        near = tuple(slice(max(int(each) - 5, 0), max(int(each) + 6, 0)) for each in spot[::-1])
        dz, dy, dx = (np.arange(size)[part] - at for size, part, at in zip(shape, near, spot[::-1], strict=True))
        blob = np.exp(-(dz[:, None, None] ** 2 + dy[:, None] ** 2 + dx**2) / rng.uniform(1.5, 5))
        echo[near] += blob * (rng.uniform(5, 16) * vivid**0.5 if n < calcifications else rng.uniform(14, 22))

    fascia = _step(wobble * 9 + medium) * _step((outside_mm - 3) / 4)
    capsule = vivid * np.float32(outlined * rng.uniform(0.5, 3.5)) * _step(-outside_mm)
    tissue = Volume.of(np.array([echo, capsule + np.float32(rng.uniform(0, 2)) * fascia]), grid)
    gland = Image((outside_mm < 0).view(np.uint8), grid)
    if tier == "sliding":
        bed = Bed.around(rng, outside_mm, grid, float(vivid * texture.std()))
        return Patient(number, difficulty, radii, tissue, gland, _SLIDING_MM, unusual, bed)
    drag_mm, cluttered_db = rng.uniform(4, 16), float(vivid * grain * texture.std()) * (tier == "cluttered")
    return Patient(number, difficulty, radii, tissue, gland, drag_mm, unusual, None, pliancy(tier), cluttered_db)


def pliancy(tier: str) -> float:
    """How many times the usual deformation a tier's targets undergo."""
    return 2.5 if tier == "deformed" else 1.0


def day(who: Patient, number: int, swept: bool = True) -> Day:
    """Day 0 is the planning day. Days differ in the gland's place, the bladder, gas, the probe and its settings."""
    rng = np.random.default_rng([2, who.number, number])
    in_plane = np.array([1, 1, 1] if swept else [1, 0, 0])
    tilt = rigid.compose(rotation_deg=rng.normal(0, (6, 4, 3)) * in_plane)
    face = rigid.compose((rng.normal(0, 3) * swept, rng.normal(0, 4), -rng.uniform(50, 62)))
    probe = Probe.draw(rng, tilt @ face @ _SAGITTAL, rng.uniform(100, 112), swept, who.difficulty)
    probe = probe.on_scanner(who.number) if who.unusual else probe
    probe = probe.with_grain(who.number, who.cluttered_db) if who.cluttered_db else probe
    motion = np.eye(4)
    if number:
        probe = probe.like(day(who, 0, swept).probe)
        shift = np.clip(rng.normal(0, (2.5, 4, 4)) * rng.choice([1, 1, 1, 1.8]), -15, 15)
        shift[0] *= 1 if swept else 0.25
        motion = rigid.compose(shift, np.clip(rng.normal(0, (3.5, 1.8, 1.8)), -9, 9) * in_plane)
    deformation = who.pliancy * rng.uniform(0.15, 0.6 + 0.3 * who.difficulty)
    gas = rng.uniform(4, 15) * (rng.random() < 0.4 + 0.5 * who.difficulty)
    return Day(probe, motion, int(rng.integers(2**32)), deformation, rng.uniform(20, 42), gas)


def scan(
    who: Patient,
    when: Day,
    drift: Array | None = None,
    *,
    frame: int = 0,
    contact: float = 1.0,
    gas_at: tuple[ArrayLike, float] | None = None,
) -> Image:
    """The day's image on its fan.

    Within a fraction, `drift` moves the gland on from `when.motion`, and `frame` numbers the image (see
    `Probe.picture`). `gas_at` puts a passing bubble, as centre and radius, in the beam's way.
    """
    probe, rng = when.probe, np.random.default_rng(when.seed)
    room = probe.knots_lps
    began = room if drift is None else _undone(drift, room, rigid.apply(when.motion, (0, 0, 0)), who)
    plan = _undone(when.motion, began, np.zeros(3), who)
    bent = deformation(rng, plan, _depth_mm(plan, 0, who.radii_mm) < 0, when.deformation_mm)
    plan = plan + bent if when.volume == 1 else _before_shrinking(plan + bent, who.radii_mm, when.volume)
    if who.bed is None:
        echo, interfaces = probe.read(who.tissue, plan)
    else:
        as_one = rigid.apply(np.linalg.inv(when.motion if drift is None else drift @ when.motion), room) + bent
        echo, interfaces = probe.read(who.tissue, as_one)
        echo, carried = who.bed.beside(probe, as_one, echo)
        interfaces = interfaces * carried

    fixed = np.random.default_rng([3, who.number])
    _, b, c = who.radii_mm
    radii = when.bladder_mm * rng.uniform(0.85, 1.15, 3)
    # The bladder and the rectum lie against the gland, but have a shape and a place of their own each day.
    beside = plan + rng.uniform(0, 0.8) * (room - plan)
    gland = _depth_mm(plan, 0, who.radii_mm)
    pressed_mm = rng.uniform(0, 12) if who.unusual else 0
    middle = (rng.normal(0, 3), rng.normal(-9, 5), c + 0.9 * radii[2] + rng.uniform(-7, 3) - pressed_mm / 2)
    bladder = np.maximum(_depth_mm(beside, middle, radii), rng.uniform(0, 4) - gland - pressed_mm)
    width = rng.uniform(9, 15) + when.gas_mm / 3
    rectum = _depth_mm(beside, (rng.normal(0, 2), b + width + rng.uniform(2, 5), 0), (1.3 * width, width, 90))
    bubble = (rng.normal(0, 4), b + when.gas_mm + rng.uniform(-4, 5), rng.uniform(-42, 5))
    blockers = [_depth_mm(room, (0, -b - fixed.uniform(11, 24), -fixed.uniform(8, 28)), (28, 10, 17))]
    for side in (-1, 1):
        blockers.append(_depth_mm(room, (side * fixed.uniform(27, 38), -8, -fixed.uniform(22, 34)), (8, 30, 8)))
    if when.gas_mm:
        gas = _depth_mm(beside, bubble, when.gas_mm * np.array([1.2, 0.9, 1.4]))
        blockers.append(np.maximum(gas, 3 - gland - pressed_mm / 2))
    if gas_at is not None:
        blockers.append(_depth_mm(room, gas_at[0], np.full(3, gas_at[1])))
    blocker = np.minimum.reduce(blockers)

    urine, solid = _step(-probe.spread(bladder) / fixed.uniform(1.5, 4)), _step(-probe.spread(blocker) / 1.5)
    wall = -4 * np.exp(-((rectum / 2.5) ** 2)) + _step(-rectum / 4 - 1) * 4 * noise(rng, rectum.shape, 1.0)
    echo += probe.spread(wall) - fixed.choice([5, 8, 14, 28]) * rng.uniform(0.8, 1.25) * urine
    interfaces = interfaces * (1 - urine) + max(fixed.uniform(-4, 6), 0) * urine + max(fixed.uniform(-6, 16), 0) * solid
    per_mm = rng.uniform(2, 5) * _step(-blocker / 3 - 0.5) - 0.12 * _step(-bladder / 3)
    loss = np.minimum(np.cumsum(per_mm, axis=-1) * np.linalg.norm(room[0, 0, 1] - room[0, 0, 0]), 45)
    moved = None if drift is None else began
    return probe.picture(echo, interfaces, loss, speckle_from=moved, frame=frame, contact=contact)


def deformation(rng: np.random.Generator, points: Array, target: Array, size_mm: float, wave_mm: float = 70) -> Array:
    """A smooth displacement of the points, about `size_mm` along each axis, that leaves the `target` ones in place."""
    phases = (points @ rng.normal(0, 2 * np.pi / wave_mm / 3**0.5, (3, 6))).astype(np.float32)
    field = np.sin(phases + rng.uniform(0, 7, 6).astype(np.float32)) @ rng.normal(0, size_mm / 3**0.5, (6, 3))
    return field - (field[target].mean(axis=0) if target.any() else 0)


def _undone(motion: Array, points: Array, centre: Array, who: Patient) -> Array:
    """Where the points were before the gland, then at `centre`, moved. Tissue further away follows it less.

    The motion is undone in steps that are short against that fading. In one step, the place that the gland has left
    would go on showing it.
    """
    shift, rotation = rigid.apply(motion, centre) - centre, rigid.rotation_deg(motion)
    count = int(np.linalg.norm(shift) / (0.7 * who.drag_mm)) + 1
    stages = [rigid.compose(shift * share, rotation * share, centre) for share in np.linspace(1, 0, count + 1)]
    for later, earlier in pairwise(stages):
        in_gland = rigid.apply(np.linalg.inv(later), points)
        follows = _step(1 - (_depth_mm(in_gland, centre, who.radii_mm) - 1) / who.drag_mm)
        points = points + follows[..., None] * (rigid.apply(earlier, in_gland) - points)
    return points


def _before_shrinking(points: Array, radii_mm: Array, volume: float) -> Array:
    """Where the points were before the gland shrank or swelled evenly. The tissue around it keeps its volume."""
    cubed = np.linalg.norm(points / radii_mm, axis=-1, keepdims=True) ** 3
    return points * np.cbrt(1 + (1 - volume) / np.maximum(cubed, volume))


def _depth_mm(points: Array, centre: ArrayLike, radii_mm: ArrayLike) -> Array:
    """Roughly the signed distance from an ellipsoid, negative inside."""
    scaled = (points - np.asarray(centre)) / np.asarray(radii_mm)
    return (np.sqrt(np.einsum("...a,...a->...", scaled, scaled)) - 1) * np.min(radii_mm)


def _step(x: Array) -> Array:
    """Rises smoothly from 0 at x = -1 to 1 at x = 1."""
    t = np.clip(x, -1, 1)
    return 0.5 + t * (0.75 - 0.25 * t * t)
