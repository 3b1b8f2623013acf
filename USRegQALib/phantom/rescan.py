"""Real anatomy scanned again in simulation, from a view of its own, with its own shadows, clutter and speckle."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging import rigid
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.resample import outline_lps
from USRegQALib.imaging.scan import Scan
from USRegQALib.imaging.smooth import smooth
from USRegQALib.imaging.volume import Volume
from USRegQALib.phantom.pairs import TIERS, Case, centre_of, grid_around, on_grid
from USRegQALib.phantom.pelvis import Bed, deformation, pliancy
from USRegQALib.phantom.probe import Probe, noise

_BEAM_DOWN_THE_PICTURE = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])


@dataclass(frozen=True, eq=False)
class _Anatomy:
    """Laid out with the target's centre at the origin, and a picture in the x-y plane."""

    number: int
    dimensions: int
    difficulty: float
    echo_db: Volume
    radii_mm: Array
    unusual: bool
    """Scanned on an unusual scanner, and a little stretched from day to day."""
    bed: Bed | None
    pliancy: float
    cluttered_db: float

    @property
    def width_mm(self) -> float:
        return 2 * float(self.radii_mm.max()) + 56


def rescan_case(source: Image, number: int, day: int, tier: str = "ordinary", spacing_mm: float = 1.0) -> Case:
    """A planning scan and a later day's (from 1) of a real volume or picture. `number` draws the target and views."""
    anatomy, fixed, target = _planning(source, number, tier, spacing_mm)
    moving, motion = _scan(anatomy, day, spacing_mm)
    return Case(fixed, moving, target, motion, centre_of(target))


@lru_cache(maxsize=1)
def _planning(source: Image, number: int, tier: str, spacing_mm: float) -> tuple[_Anatomy, Image, Image]:
    anatomy = _anatomy(source, number, tier)
    grid, size = grid_around(np.zeros(3), anatomy.width_mm, spacing_mm, anatomy.dimensions)
    target = Image((_ellipsoid(size, spacing_mm, anatomy.radii_mm) < 1).view(np.uint8), grid)
    return anatomy, _scan(anatomy, 0, spacing_mm)[0], target


def _anatomy(source: Image, number: int, tier: str) -> _Anatomy:
    rng, n = np.random.default_rng([6, number]), source.dimensions
    difficulty, scan = rng.uniform(*TIERS[tier]), Scan.of(source, "source image")
    outline = outline_lps(source)
    if n == 3:
        cells = np.argwhere(scan.volume.cells)[:, ::-1]
        centre = source.geometry.to_lps((cells.mean(axis=0) + 0.5) * scan.volume.cell_step) + rng.normal(0, 3, 3)
        radii, turn = rng.uniform(13, 23) * rng.uniform(0.85, 1.15, 3), rng.normal(0, 60, 3)
    else:
        extent = np.ptp(outline, axis=0)
        centre = outline.mean(axis=0) + rng.normal(0, 0.02, 3) * extent
        radii = np.append(np.maximum(extent[:2] * (0.8, 1) * rng.uniform(0.2, 0.45), 11), 1)
        turn = np.array([0, 0, rng.normal(0, 15)])
    spacing = 1.0 if n == 3 else 0.4
    grid, size = grid_around(np.zeros(3), 2 * radii.max() + 76, spacing, n)
    # Smoothing takes the source's speckle away, which two real scans would not share.
    real = scan.smoothed_on(rigid.compose(centre, turn) @ grid.index_to_lps, size, rng.uniform(0.5, 1.1))
    # The source's own outline must not move with the anatomy, so it fades into made-up tissue.
    seen = np.isfinite(real)
    inner = np.clip(2 * smooth(seen.view(np.uint8), 2.5 / spacing) - 1, 0, 1) * seen
    shape = tuple(size[::-1])
    echo = inner * np.nan_to_num(real) + (1 - inner) * 0.4 * noise(rng, shape, rng.uniform(1.2, 2.5) / spacing)
    contrast_db = rng.uniform(10, 14) * np.exp(-(1.8 if n == 3 else 1.55) * difficulty)
    echo, bed, cluttered_db = np.float32(contrast_db) * echo, None, 0.0
    if tier in ("sliding", "cluttered"):
        outside_mm = (_ellipsoid(size, spacing, radii) - 1) * np.float32(radii[:n].min())
        texture_db = float((echo - smooth(echo, 4 / spacing))[outside_mm < 0].std())
        if tier == "sliding":
            bed = Bed.around(rng, outside_mm, grid, texture_db)
        else:
            cluttered_db = texture_db
    volume = Volume.of(echo, grid)
    return _Anatomy(number, n, difficulty, volume, radii, tier == "varied", bed, pliancy(tier), cluttered_db)


def _ellipsoid(size: Array, spacing_mm: float, radii_mm: Array) -> Array:
    """On a grid around the origin: 0 at the middle and 1 on the ellipsoid."""
    z, y, x = (
        (np.arange(n, dtype=np.float32) - (n - 1) / 2) * np.float32(spacing_mm / radius)
        for n, radius in zip(size[::-1], radii_mm[::-1], strict=True)
    )
    return np.sqrt(z[:, None, None] ** 2 + y[:, None] ** 2 + x**2)


def _scan(anatomy: _Anatomy, day: int, spacing_mm: float) -> tuple[Image, Array]:
    rng, swept = np.random.default_rng([7, anatomy.number, day]), anatomy.dimensions == 3
    probe = _probe(anatomy, day).like(_probe(anatomy, 0))
    motion = np.eye(4)
    if day:
        shift = rng.uniform(-12, 12, 3) if rng.random() < 0.5 else np.clip(rng.normal(0, 4, 3), -15, 15)
        turn = np.clip(rng.normal(0, 2.5, 3), -8, 8) if swept else (0, 0, np.clip(rng.normal(0, 5), -14, 14))
        motion = rigid.compose(shift * (1, 1, swept), turn)
    plan = rigid.apply(np.linalg.inv(motion), probe.knots_lps)
    inside = np.linalg.norm(plan / anatomy.radii_mm, axis=-1) < 1
    radius = float(anatomy.radii_mm.max())
    plan += deformation(rng, plan, inside, anatomy.pliancy * rng.uniform(0.1, 0.7 if swept else 0.9), 3.5 * radius)
    if anatomy.unusual:
        strain = rng.normal(0, rng.uniform(0, 0.012), (3, 3))
        plan += plan @ (strain + strain.T)
    echo = probe.read(anatomy.echo_db, plan)[0]
    if anatomy.bed:
        echo = anatomy.bed.beside(probe, plan, echo)[0]
    # Real structures brighten and fade with the angle of the beam, and with the plane in 2D.
    fading = noise(rng, plan.shape[:3], rng.uniform(2, 6))
    echo *= probe.spread(np.clip(1 + rng.uniform(0.1, 0.3 if swept else 0.45) * fading, 0, None))
    picture = probe.picture(echo, np.zeros_like(echo), np.zeros(plan.shape[:3]))
    return on_grid(picture, spacing_mm, np.zeros(3), anatomy.width_mm), motion


def _probe(anatomy: _Anatomy, day: int) -> Probe:
    rng, swept = np.random.default_rng([8, anatomy.number, day]), anatomy.dimensions == 3
    radius = float(anatomy.radii_mm.max())
    away = max(50, 1.3 * radius + 15) * rng.uniform(0.9, 1.15)
    tilt = rigid.compose(rotation_deg=rng.normal(0, 8, 3) * (swept, 1, swept))
    face = tilt @ rigid.compose((rng.normal(0, 4), rng.normal(0, 4) * swept, -away))
    face = face if swept else _BEAM_DOWN_THE_PICTURE @ face
    probe = Probe.draw(rng, face, away + radius + 28, swept, anatomy.difficulty)
    probe = probe.on_scanner(anatomy.number) if anatomy.unusual else probe
    return probe.with_grain(anatomy.number, anatomy.cluttered_db) if anatomy.cluttered_db else probe
