"""Where the tissue has gone, measured so that a pattern which stays with the probe has no part in it.

Whatever stands still correlates alike at a shift and at its opposite. So the odd part of the correlation between the
reference and a frame, voxel for voxel, holds only what has moved: a peak at its shift and a trough opposite. The
correlation is whitened first, or a strong pattern would drown that peak in its chance resemblance to the tissue.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from USRegQALib.arrays import Array
from USRegQALib.imaging.smooth import smooth
from USRegQALib.imaging.volume import Volume
from USRegQALib.registration.reference import Reference
from USRegQALib.tracking.fit import holds, shift_from_rest_mm

_SPACING_MM, _SIDE = {2: 0.4, 3: 1.0}, {2: 120, 3: 40}
"""A lattice around the target's centre, fine enough for the speckle."""
_TAPER_MM, _LEAST_OVERLAP, _NOISE_SHIFTS = 1.0, 0.15, 3000
_SPECTRUM_BLUR, _SPECTRUM_FLOOR = {2: 9, 3: 5}, 0.1
"""The reference's power is averaged over so many frequencies. Under this share of its mean it is not whitened."""
_AROUND_PEAK = np.linspace(-0.75, 0.75, 7)
"""Where a peak's summit is sought, in steps of the lattice."""
_AROUND_PROPOSAL_MM = np.linspace(-0.16, 0.16, 5)
"""About a fit's own error. The direction of a shift as small as that says nothing."""
_NEAR_MM, _FAR_HANDICAP = 3.5, 1.3
"""Shifts beyond that distance are so many that chance reaches this much higher among them."""


@dataclass(frozen=True, eq=False)
class TissueMotion:
    """Shifts are in the region's frame, and heights in standard deviations of the odd part."""

    offset_mm: Array
    """From the shift that was proposed to the one that explains the odd part best."""
    height: float
    proposed_height: float
    """Near zero if the tissue has gone elsewhere, but also if it has not moved at all."""

    def beats_proposal(self, least_height: float, share: float) -> bool:
        """Whether the best shift stands over that height, and the proposed one under that share of it."""
        return self.height > least_height and self.proposed_height < share * self.height

    def bears_out(self, least_height: float, share: float) -> bool:
        """Whether the proposed shift reaches that height, and that share of the best one's."""
        return self.proposed_height >= max(least_height, share * self.height)


class Asymmetry:
    """The reference's side, prepared once."""

    def __init__(self, reference: Reference) -> None:
        region, n = reference.region, reference.region.dimensions
        self._reference = reference
        self._volume, self._home, self._spacing_mm = reference.scan.volume, region.frame_to_lps, _SPACING_MM[n]
        self._shape = shape = np.where(np.arange(3)[::-1] < n, _SIDE[n], 1)
        points = ((np.indices(shape.tolist()).reshape(3, -1).T - (shape - 1) / 2).T * self._spacing_mm)[::-1]
        inside = holds(region, points) & (abs(points).max(axis=0) < _SIDE[n] / 2 * self._spacing_mm - 2 * _TAPER_MM)
        inside &= np.isfinite(self._volume.at(points, self._home)[0])
        window = smooth(inside.reshape(shape).view(np.uint8), _TAPER_MM / self._spacing_mm).ravel()
        self._used = np.flatnonzero(window > 0.01)
        self._window, self._points = window[self._used], np.ascontiguousarray(points[:, self._used], np.float32)

        own = self._spectrum(self._volume)
        power = ndimage.uniform_filter(abs(own) ** 2, _SPECTRUM_BLUR[n], mode=("wrap", "wrap", "mirror")).clip(1e-9)
        whitening = 1 / (power + np.float32(_SPECTRUM_FLOOR * power.mean()))
        self._template = own.conj() * whitening
        self._frequencies = fft.fftfreq(shape[0]), fft.fftfreq(shape[1]), fft.rfftfreq(shape[2])
        self._counted = np.r_[1, [2] * (own.shape[2] - 2), 1] / shape.prod()
        """How often each column of a real FFT stands in the inverse."""
        variance = power * whitening**2
        self._variance = variance / (variance * self._counted).sum()
        self._steps = [(np.arange(side) + side // 2) % side - side // 2 for side in shape]
        far = sum(each**2 for each in np.ix_(*self._steps)) > (_NEAR_MM / self._spacing_mm) ** 2
        self._handicap = np.where(far, np.float32(_FAR_HANDICAP), np.float32(0))
        twice = np.ix_(*(np.clip(2 * each, each.min(), -each.min()) for each in self._steps))
        # Chance makes less of a shift at which less of the target's detail overlaps itself.
        energy = smooth(fft.irfftn(own * whitening**0.5, shape) ** 2, _TAPER_MM / self._spacing_mm)
        detail, evenly = fft.rfftn(energy), fft.rfftn(window.reshape(shape) ** 2)
        overlaps = (fft.irfftn((detail * each.conj()).real, shape).clip(1e-12) for each in (detail, evenly))
        overlap = np.maximum(*(each / each.max() for each in overlaps))
        self._per_overlap = overlap.clip(_LEAST_OVERLAP) ** -0.5
        typical = np.flatnonzero(overlap > 2 * _LEAST_OVERLAP)
        self._typical = typical[:: 1 + len(typical) // _NOISE_SHIFTS]
        self._scale = (self._per_overlap * _scale(fft.irfftn(self._variance, shape)[twice])).astype(np.float32)

    def motion(self, moving: Volume, pose: Array) -> TissueMotion:
        """Where the frame's tissue is, against the proposal that it is at `pose`."""
        odd = (self._spectrum(in_place(moving, self._volume)) * self._template).imag * np.complex64(1j)
        heights = fft.irfftn(odd, self._shape) * self._scale
        noise = 1.4826 * float(np.median(abs(heights.take(self._typical)))) + 1e-6
        peak = np.unravel_index((heights - noise * self._handicap).argmax(), heights.shape)
        proposed = shift_from_rest_mm(self._reference, moving, pose)[::-1] / self._spacing_mm
        found = np.array([each[at] for each, at in zip(self._steps, peak, strict=True)])
        summit, height = self._summit(odd, found, _AROUND_PEAK)
        proposed_height = self._summit(odd, proposed, _AROUND_PROPOSAL_MM / self._spacing_mm)[1] / noise
        height = height * float(self._per_overlap[peak]) / noise - float(self._handicap[peak])
        return TissueMotion((summit - proposed)[::-1] * self._spacing_mm, height, proposed_height)

    def _summit(self, odd: Array, centre: Array, around: Array) -> tuple[Array, float]:
        """The highest place on a small grid of fractional steps along k, j and i, and its height."""
        steps = [at + (around if side > 1 else np.zeros(1)) for at, side in zip(centre, self._shape, strict=True)]
        heights = self._between(odd, steps) * _scale(self._between(self._variance, [2 * each for each in steps]))
        best = np.unravel_index(heights.argmax(), heights.shape)
        return np.array([each[at] for each, at in zip(steps, best, strict=True)]), float(heights[best])

    def _spectrum(self, volume: Volume) -> Array:
        values, lattice = volume.at(self._points, self._home)[0], np.zeros(self._shape, np.float32)
        seen = np.isfinite(values)
        mean = values[seen].mean() if seen.any() else np.float32(0)
        lattice.ravel()[self._used] = np.where(seen, values - mean, 0) * self._window
        return fft.rfftn(lattice)

    def _between(self, spectrum: Array, steps: list[Array]) -> Array:
        """The inverse of a real FFT on the grid of those fractional steps along k, j and i."""
        k, j, i = (np.exp(2j * np.pi * np.outer(*each)) for each in zip(steps, self._frequencies, strict=True))
        planes = np.tensordot(k.astype(np.complex64), spectrum, 1) if len(spectrum) > 1 else spectrum
        return (j.astype(np.complex64) @ planes @ (i * self._counted).T).real


def in_place(moving: Volume, fixed: Volume) -> Volume:
    """A frame's voxels laid on the reference's, wherever a tracked probe has gone."""
    return fixed._replace(voxels=moving.voxels, level=moving.level, gain=moving.gain)


def _scale(correlation_at_twice: Array) -> Array:
    """What gives the odd part the same variance at every shift: near zero, the peak and the trough all but cancel."""
    return (1 - correlation_at_twice).clip(1e-3) ** -0.5
