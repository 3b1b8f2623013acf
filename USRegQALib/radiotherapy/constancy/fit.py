"""A shift, a rotation and a scale along each axis between two scans of a rigid phantom, with their covariance.

The registration's optimiser will not do here. It maximises a correlation, which new speckle biases in scale by as much
as the check must resolve. We solve sum(w (M dF - F dM)) = 0 instead, in which each scan's own noise has no mean.

A slice holds too little evidence to blur any away. Its fit is therefore finished on sharp images, by solving
sum((wF dF + wM dM) (F - M)) = 0, in which each scan weights its own edges. That too has no mean if the noise is alike.
"""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy import linalg

from USRegQALib.arrays import Array
from USRegQALib.imaging import rigid
from USRegQALib.imaging.region import Region
from USRegQALib.imaging.scan import Scan
from USRegQALib.imaging.smooth import smooth
from USRegQALib.imaging.volume import Volume
from USRegQALib.radiotherapy.constancy.bands import BACKGROUND_MM, smooth_band, standing_out
from USRegQALib.registration.samples import block_mm

_WEIGHT_MM = 3.0
_STANDS_OUT = 4.0
"""A point has half the full weight where its gradients have this many times their median energy."""
_BLOCK_SHARE = {2: 0.5, 3: 1.0}
"""Of the registration's blocks. In a slice, two edges would span too few of those for a steady jackknife."""
_MOST_POINTS = 24_000
_LEAST_POINTS, _LEAST_WEIGHT = 50, 0.2
_MOST_STEPS, _LAST_STEPS, _SETTLED_MM = 25, 3, 0.03
_LEAST_Z = 3.5
"""In deviations of chance. Along a wire the fit seeks out the best match of the speckle, which reaches about 2."""
_LEAST_AGREEMENT = 0.04
_MOST_UNCONSTRAINED = 0.3
"""The largest part of a figure that may lie along directions which nothing pins down."""


class BaselineSamples:
    """The baseline's points, weighted by how far they stand out from the speckle.

    Parameters are in mm: the shifts, and how far each rotation, stretch and shear moves a point at `radius_mm`.
    """

    def __init__(self, baseline: Scan, region: Region) -> None:
        self.region, n = region, region.dimensions
        own = smooth_band(baseline, region, pad := int(1.5 * BACKGROUND_MM / region.spacing_mm) + 1)
        inner = tuple(slice(pad, -pad) if side > 1 else slice(None) for side in region.mask.shape)
        self.mask = region.mask & own.cells[inner].astype(bool)
        self.lattice = own.voxels[0][inner] * self.mask
        energy = smooth((own.voxels[1:] ** 2).sum(axis=0), _WEIGHT_MM / region.spacing_mm)[inner][self.mask]
        weights = standing_out(energy, energy, _STANDS_OUT)
        kept = np.argsort(-weights, kind="stable")[:_MOST_POINTS]
        points = (np.array(np.nonzero(self.mask)[::-1]) * region.spacing_mm + region.low_mm[:, None])[:, kept]
        _, blocks = np.unique(
            np.floor(points / (_BLOCK_SHARE[n] * block_mm(region))).T @ (1, 1e3, 1e6), return_inverse=True
        )
        order = np.argsort(blocks, kind="stable")
        self.points, self.weights = points[:, order].astype(np.float32), weights[kept][order]
        self.values = own.voxels[:, *inner][:, self.mask][:, kept][:, order]
        self.blocks = blocks[order]
        self.radius_mm = region.width_mm / 3
        self.generators = _generators(n, self.radius_mm)
        self.free = len(self.generators) - n * (n - 1) // 2
        """How many of the parameters are fitted: all but the shears."""

    def sharpened(self, baseline: Volume, today: Volume, parameters: Array) -> "BaselineSamples":
        """Those of its points that lie on an edge in either sharp band, read from the baseline's."""
        read, theirs = map(np.nan_to_num, (baseline.at(self.points), today.at(self.points, self.matrix(parameters))))
        sharp, kept = copy(self), read[4] + theirs[4] >= min(_LEAST_WEIGHT, (read[4] + theirs[4]).max())
        sharp.points, sharp.values, sharp.weights = self.points[:, kept], read[:4, kept], read[4, kept]
        sharp.blocks = self.blocks[kept]
        return sharp

    def matrix(self, parameters: Array) -> Array:
        """From the frame in the baseline to the frame today."""
        n, change = self.region.dimensions, np.tensordot(parameters, self.generators[: len(parameters)], 1)
        spin = (change[:, :3] - change[:, :3].T) / 2
        matrix = rigid.compose(change[:, 3], np.degrees(spin[(2, 0, 1), (1, 2, 0)]))
        matrix[:, :n] *= 1 + np.diag(change)[:n]
        return matrix


def _generators(n: int, radius_mm: float) -> Array:
    """(parameters, 3, 4): how each parameter moves a point."""
    unit = np.eye(12).reshape(3, 4, 3, 4)
    planes = list(combinations(range(n), 2))
    linear = [
        *(unit[b, a] - unit[a, b] for a, b in planes),
        *(unit[a, a] for a in range(n)),
        *(unit[b, a] + unit[a, b] for a, b in planes),
    ]
    return np.concatenate([unit[:n, 3], np.array(linear) / radius_mm])


class PhantomAlignment:
    """The estimating equations at one set of parameters, for the first `count` of the template's."""

    def __init__(self, template: BaselineSamples, today: Volume, parameters: Array, count: int | None = None) -> None:
        self.template, self.today, self.parameters, matrix = template, today, parameters, template.matrix(parameters)
        moving = today.at(template.points, matrix)
        seen = np.isfinite(moving[0])
        moving[:, ~seen] = 0
        moving[1:4] = matrix[:3, :3].T.astype(np.float32) @ moving[1:4]
        sharp = len(moving) > 4
        root = np.sqrt(((template.weights + moving[4]) / 2 if sharp else template.weights) * seen)
        sides = [each * root for each in (template.values, moving[:4])]
        sides = self._sides = [each / np.sqrt(each[0] @ each[0] + np.float32(1e-20)) for each in sides]
        self.overlap = float(root @ root / (template.weights.sum() + 1e-20))
        self.correlation = float(sides[0][0] @ sides[1][0]) if seen.sum() >= _LEAST_POINTS else 0.0
        generators = template.generators[: count or template.free].reshape(-1, 12).astype(np.float32)
        places = np.vstack([template.points, np.ones(len(seen), np.float32)])
        fixed, moved = (generators @ (each[1:, None] * places).reshape(12, -1) for each in sides)
        own, shared = (fixed @ fixed.T + moved @ moved.T).astype(float) / 2, (fixed @ moved.T).astype(float)
        # Each eigenvalue is the correlation between the two scans' gradients along its direction.
        ridge = (1e-4 * np.trace(own) + 1e-20) * np.eye(len(own))
        self.agreement, self.directions = linalg.eigh((shared + shared.T) / 2, own + ridge)
        self._fixed, self._moved = (self.directions.T.astype(np.float32) @ each for each in (fixed, moved))
        if sharp:
            share = template.weights / (template.weights + moving[4] + np.float32(1e-20))
            self._scores = (share * self._fixed + (1 - share) * self._moved) * (sides[0][0] - sides[1][0])
        else:
            self._scores = (self._moved * sides[0][0] - self._fixed * sides[1][0]) / 2

    @cached_property
    def constrained(self) -> Array:
        """Which of `directions` the scans agree along beyond chance."""
        return self.agreement > np.maximum(_LEAST_Z * self._chance(), _LEAST_AGREEMENT)

    def _chance(self) -> Array:
        """The deviation of `agreement` for scans that share nothing, given the size of their speckle."""
        region, energy = self.template.region, ((self._sides[0] - self._sides[1]) ** 2).sum(axis=1) + 1e-20
        widths = np.sqrt(np.pi * energy[0] / energy[1 : 1 + region.dimensions]) / region.spacing_mm
        noise = ((self._fixed - self._moved) ** 2).astype(float) / 2
        return np.sqrt((noise**2).sum(axis=1) / 3 * 0.75 * np.clip(widths, 1, 10).prod())

    @cached_property
    def unconstrained(self) -> Array:
        """The projection onto the other directions."""
        basis = np.linalg.qr(self.directions[:, ~self.constrained])[0]
        return basis @ basis.T

    def damped_step(self) -> Array:
        return self.directions @ (self._scores.sum(axis=1) / (0.3 + 0.7 * np.maximum(self.agreement, 0)))

    def newton_step(self) -> Array:
        used = self.constrained
        return self.directions[:, used] @ (self._scores[used].sum(axis=1) / self.agreement[used])

    @cached_property
    def covariance(self) -> Array:
        """By the jackknife over blocks, which stays honest where a few wires carry the whole fit."""
        used, starts = self.constrained, np.flatnonzero(np.diff(self.template.blocks, prepend=-1))
        fixed, moved, agreement = self._fixed[used], self._moved[used], np.diag(self.agreement[used])
        shares = np.array([fixed[:, a:b] @ moved[:, a:b].T for a, b in zip(starts, [*starts[1:], None], strict=True)])
        without = 1.02 * agreement - (shares + shares.transpose(0, 2, 1)) / 2
        scores = np.add.reduceat(self._scores[used], starts, axis=1).T
        changes = np.linalg.solve(without, scores[..., None])[..., 0] @ self.directions[:, used].T
        return changes.T @ changes

    def figure(self, weights: Array, parameters: Array | None = None) -> tuple[float, float]:
        """The sum of `weights` times the 3x4 change, and its standard deviation: infinite if nothing pins it down."""
        along = np.tensordot(self.template.generators[: len(self.directions)], weights, 2)
        value = float(along @ (self.parameters if parameters is None else parameters))
        if np.linalg.norm(self.unconstrained @ along) > _MOST_UNCONSTRAINED * np.linalg.norm(along):
            return value, np.inf
        return value, float(np.sqrt(along @ self.covariance @ along))


@dataclass(frozen=True, eq=False)
class PhantomFitter:
    template: BaselineSamples
    today: Volume
    expected: Array
    """The parameters of a phantom that has moved only with the couch."""

    def from_start(self, parameters: Array) -> PhantomAlignment:
        for _ in range(_MOST_STEPS):
            step = PhantomAlignment(self.template, self.today, parameters).damped_step()
            parameters = parameters + step / max(1.0, float(abs(step).max()))
            if abs(step).max() < _SETTLED_MM:
                break
        return self.finish(parameters, _LAST_STEPS)

    def finish(self, parameters: Array, steps: int) -> PhantomAlignment:
        """By Newton's method, from near the solution."""
        for _ in range(steps):
            here = PhantomAlignment(self.template, self.today, parameters)
            parameters = parameters + np.clip(here.newton_step(), -0.5, 0.5)
            parameters -= here.unconstrained @ (parameters - self.expected)
        return PhantomAlignment(self.template, self.today, parameters)
