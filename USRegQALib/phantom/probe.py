"""A swept curved array, and how it turns tissue into a B-mode picture.

Fields are float32 arrays on the fan's samples, [plane, line, range]. Echo strengths are in dB against soft tissue.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from USRegQALib.arrays import Array
from USRegQALib.imaging.geometry import Fan
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.smooth import smooth
from USRegQALib.imaging.volume import Volume

_KNOT_STRIDE = np.array([4, 3, 2])
_PER_DB = np.float32(np.log(10) / 10)


def noise(rng: np.random.Generator, shape: tuple[int, ...], sigma: ArrayLike) -> Array:
    """Smooth noise of mean 0 and standard deviation 1. `sigma` is in samples, along i, j and k."""
    pad = np.minimum(2 * np.full(3, sigma), 12).astype(int) * (np.array(shape[::-1]) > 1)
    size = shape[::-1] + 2 * pad
    field = smooth(rng.integers(256, size=size[::-1], dtype=np.uint8), sigma, 1, pad, size - pad)
    field -= field.mean()
    return field / field.std()


@dataclass(frozen=True, eq=False)
class Probe:
    """One placing of the probe with the scanner's settings for that day."""

    fan: Fan
    size: Array
    """Samples along range, line and plane."""
    seed: int
    """Draws everything that belongs to this view alone: speckle, clutter and shadows."""
    blur: Array
    """The point spread's standard deviation, in samples."""
    clutter_db: float
    """Structure that depends on the view and so is never the same twice."""
    shadow_db: float
    speckle: float
    """1 is fully developed speckle; compounding scanners show less."""
    gain_db: float
    range_db: float
    gamma: float
    persistence: float = 0.94
    """Within a fraction: how much of the speckle's amplitude a frame keeps."""
    clutter_size: float = 1.0
    haze_db: float = 0.0
    grain_db: float = 0.0
    grain_mm: float = 1.0
    """Clutter as fine as the tissue's own texture: its strength and its width."""
    speckle_age: float = 0.0
    """Within a fraction: the tissue's speckle gives way to a new one each time this grows by 1."""

    @classmethod
    def draw(
        cls, rng: np.random.Generator, face_to_lps: Array, depth_mm: float, swept: bool, difficulty: float
    ) -> "Probe":
        """A probe whose face lies at the origin of `face_to_lps` and looks along its z, sweeping along its y."""
        radius, step = rng.uniform(25, 50), 0.6 if swept else 0.35
        line_deg, plane_deg = (0.7, 1.6) if swept else (0.33, 1.0)
        lines, planes = int(rng.uniform(64, 78) / line_deg), int(rng.uniform(66, 78) / plane_deg) if swept else 1
        to_lps = face_to_lps.copy()
        offset = radius - rng.uniform(18, 25)
        to_lps[:3, 3] -= (radius - offset) * to_lps[:3, 2]
        fan = Fan(radius, step, line_deg * (1 - lines) / 2, line_deg, plane_deg * (1 - planes) / 2, plane_deg, offset)
        blur = np.array([0.45, 0.8, 0.8] if swept else [0.8, 1.5, 0]) * rng.uniform(0.8, (2.0, 1.4, 1.3))
        return cls(
            fan.moved(to_lps),
            np.array([int(depth_mm / step), lines, planes]),
            int(rng.integers(2**32)),
            blur,
            clutter_db=rng.uniform(0.6, 1.2) * (0.8 + 2.4 * difficulty),
            shadow_db=rng.uniform(0.5, 1.3) * (5 + 22 * difficulty),
            speckle=min(1.0, rng.uniform(0.5, 1.4)),
            gain_db=rng.normal(0, 3),
            range_db=rng.uniform(42, 62),
            gamma=rng.uniform(0.85, 1.5),
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.size[::-1])

    @cached_property
    def knots_lps(self) -> Array:
        """[plane, line, range, 3]: a sparse set of samples, on which smooth fields are worked out for `spread`."""
        counts = -((1 - self.size) // _KNOT_STRIDE) + 1
        k, j, i = np.indices(counts[::-1]) * _KNOT_STRIDE[::-1, None, None, None]
        return self.fan.to_lps(np.stack([i, j, k], axis=-1))

    def spread(self, on_knots: Array) -> Array:
        """A field on the knots, interpolated linearly to every sample."""
        along_range, along_line, along_plane = (
            np.maximum(1 - abs(np.arange(n)[:, None] / stride - np.arange(knots)), 0).astype(np.float32)
            for n, stride, knots in zip(self.size, _KNOT_STRIDE, on_knots.shape[::-1], strict=True)
        )
        planes = along_line @ (on_knots.astype(np.float32) @ along_range.T)
        return (along_plane @ planes.reshape(len(planes), -1)).reshape(self.shape)

    def read(self, volume: Volume, knots: Array) -> Array:
        """A volume's channels at every sample, given where in it the knots fall; zero outside it."""
        points = np.array([self.spread(knots[..., axis]).ravel() for axis in range(3)])
        values = volume.at(points).reshape(-1, *self.shape)
        values[np.isnan(values)] = 0
        return values

    def picture(
        self,
        echo_db: Array,
        interfaces: Array,
        loss_db: Array,
        *,
        speckle_from: Array | None = None,
        frame: int = 0,
        contact: float = 1.0,
    ) -> Image:
        """The B-mode image, as bytes on the fan.

        `interfaces` shine where their value changes along the beam. `loss_db`, on the knots, is what the beam has lost
        so far. Within one fraction, `speckle_from` says where each knot's tissue was when it began, so that the speckle
        moves with it, and each `frame` renews a little of it. `contact` falls to 0 as the probe lifts off.
        """
        rng = np.random.default_rng(self.seed)
        knots = self.knots_lps.shape[:3]
        power = np.exp(_PER_DB * (echo_db + self.spread(self.clutter_db * self._clutter(rng, knots))))
        if self.grain_db:
            power *= np.exp(_PER_DB * self._grain())
        power[..., 1:] += (np.diff(interfaces) / np.float32(self.fan.range_step_mm)) ** 2
        power *= self.spread(contact**2 * np.exp(_PER_DB * (self._shading(rng, knots) - loss_db)))
        haze = self.spread(np.exp(_PER_DB * (self._haze(rng, knots) + self.haze_db)))
        power = smooth(power + haze, self.blur)

        field = np.array([noise(rng, self.shape, self.blur) for _ in range(2)])
        if speckle_from is not None:
            moved = self.read(Volume.of(self._aged(field), self.fan), speckle_from)
            # Where haze drowns the tissue, in a shadow or without contact, the speckle stays with the probe.
            hazy = np.minimum(haze / power, 1)
            field = np.sqrt(1 - hazy) * np.where(moved == 0, field, moved) + np.sqrt(hazy) * field[:, ::-1, ::-1, ::-1]
        if frame:
            fresh = np.random.default_rng([self.seed, frame])
            renewed = np.array([noise(fresh, self.shape, self.blur) for _ in range(2)])
            field = np.float32(self.persistence) * field + np.float32((1 - self.persistence**2) ** 0.5) * renewed
        level_db = (np.log(power) + np.float32(self.speckle) * np.log(0.5 * (field**2).sum(axis=0) + 1e-3)) / _PER_DB
        grey = np.clip((level_db + np.float32(self.gain_db)) / np.float32(self.range_db) + np.float32(0.55), 0, 1)
        return Image((255 * grey ** np.float32(self.gamma) + 0.5).astype(np.uint8), self.fan)

    def like(self, other: "Probe") -> "Probe":
        """This view, taken on the same scanner as `other`."""
        return replace(self, blur=other.blur, speckle=other.speckle, gamma=other.gamma)

    def on_scanner(self, number: int) -> "Probe":
        """This view on one of many unusual scanners: blurred, smoothed, with other clutter, shadows and greys."""
        rng = np.random.default_rng([16, number])
        return replace(
            self,
            blur=self.blur * rng.uniform(0.9, (1.7, 1.8, 1.4)),
            speckle=rng.uniform(0.25, 1),
            clutter_db=self.clutter_db * rng.uniform(0.7, 1.5),
            clutter_size=rng.uniform(0.8, 2.2),
            shadow_db=self.shadow_db * rng.uniform(0.3, 1.5),
            haze_db=rng.uniform(-18, 2),
            range_db=self.range_db * rng.uniform(0.65, 1.1),
            gamma=rng.uniform(0.7, 2),
        )

    def with_grain(self, number: int, texture_db: float) -> "Probe":
        """This view on a scanner with fine clutter about as strong as that texture, and hardly a shadow to show it."""
        rng = np.random.default_rng([18, number])
        return replace(
            self,
            grain_db=texture_db * rng.uniform(0.6, 1.7),
            grain_mm=rng.uniform(0.8, 2.4),
            clutter_db=self.clutter_db * rng.uniform(0.3, 1),
            shadow_db=self.shadow_db * rng.uniform(0, 0.7),
        )

    def _grain(self) -> Array:
        middle = self.size // 2
        steps_mm = np.linalg.norm(self.fan.to_lps(middle + np.eye(3)) - self.fan.to_lps(middle), axis=1)
        rng = np.random.default_rng([self.seed, 1, 1, 1])
        return np.float32(self.grain_db) * noise(rng, self.shape, self.grain_mm * rng.uniform(0.8, 1.25, 3) / steps_mm)

    def _aged(self, first: Array) -> Array:
        if not self.speckle_age:
            return first

        def speckle(number: int) -> Array:
            rng = np.random.default_rng([self.seed, 0, number])
            return np.array([noise(rng, self.shape, self.blur) for _ in range(2)]) if number else first

        number, angle = int(self.speckle_age), np.float32(self.speckle_age % 1 * np.pi / 2)
        return np.cos(angle) * speckle(number) + np.sin(angle) * speckle(number + 1) if angle else speckle(number)

    def _clutter(self, rng: np.random.Generator, knots: tuple[int, ...]) -> Array:
        scale = self.clutter_size * (1.0 if knots[0] > 1 else 1.7)
        fine = noise(rng, knots, scale * rng.uniform(0.4, 1.1, 3))
        broad = noise(rng, knots, scale * rng.uniform(1.2, 3.0, 3))
        share = rng.uniform(0.25, 0.8)
        # In some views its brightest spots flare, like calcifications that are not there.
        flares = np.maximum(fine - 1.6, 0) * max(6 * (self.seed % 100) / 100 - 3, 0)
        return share**0.5 * fine + (1 - share) ** 0.5 * 1.4 * broad + flares

    def _shading(self, rng: np.random.Generator, knots: tuple[int, ...]) -> Array:
        """Uneven gain with depth, streaks from poor contact, and wedges behind things that the beam meets."""
        depth = np.linspace(0, 1, knots[2])
        shading = rng.normal(-3, 4) * (depth - 0.5) + 1.5 * noise(rng, (1, 1, knots[2]), 6)
        streaks = noise(rng, (*knots[:2], 1), (0, *rng.uniform(0.6, 3, 2)))
        shading = shading + self.shadow_db * 0.09 * streaks
        plane, line = np.ogrid[: knots[0], : knots[1]]
        for _ in range(rng.poisson(2.0 if knots[0] > 1 else 1.2)):
            across = (line / knots[1] - rng.uniform(0.1, 0.9)) / rng.uniform(0.025, 0.13)
            along = (plane / knots[0] - rng.uniform(0.1, 0.9)) / rng.uniform(0.05, 0.4) * (knots[0] > 1)
            onset = np.clip((depth - rng.uniform(-0.3, 0.55)) * 12, 0, 1)
            width = np.exp(-((across**2 + along**2) ** rng.uniform(1, 2.5)))
            shading = shading - self.shadow_db * rng.uniform(0.4, 1.3) * width[..., None] * onset
        return shading

    def _haze(self, rng: np.random.Generator, knots: tuple[int, ...]) -> Array:
        """What fills the dark: electronic noise, side lobes, and reverberations parallel to the probe's face."""
        arcs = noise(rng, knots, (0.4, *rng.uniform(2, 7, 2)))
        near = np.exp(-np.linspace(0, 1, knots[2]) / rng.uniform(0.15, 0.6))
        return rng.uniform(-33, -20) + 1.5 * self.clutter_db + (2 + self.clutter_db) * arcs + rng.uniform(3, 12) * near
