"""Where the reference's fine detail reappears in a frame: its correlation at every shift and a few rotations, by FFT.

`register`'s search needs learned descriptors, because between days only the anatomy remains. Frames of one fraction
share their speckle, which one plain band finds more surely and for a fraction of the work.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from USRegQALib.arrays import Array
from USRegQALib.imaging import rigid
from USRegQALib.imaging.scan import Scan
from USRegQALib.imaging.smooth import seen_weight, smooth
from USRegQALib.registration.descriptor import lattice_values
from USRegQALib.registration.reference import Reference
from USRegQALib.registration.search import at_each_shift
from USRegQALib.tracking import thresholds
from USRegQALib.tracking.detail import dimming

_BAND_POINTS = {2: 2.0, 3: 0.9}
"""The blur, in lattice points, that is taken away to leave the detail."""
_ROTATIONS_DEG = {2: [(0, 0, deg) for deg in (-13, -6.5, 6.5, 13)], 3: [*8 * np.eye(3), *-8 * np.eye(3)]}
"""Close enough together for the speckle to match at any rotation between them."""
_MOST_PEAKS, _LEAST_SHARE, _PEAK_RADIUS_MM = 4, 0.35, 1.5
"""A peak under that share of the highest is no rival to it."""
_LEAST_LIKENESS = 0.2


@dataclass(frozen=True, eq=False)
class Candidate:
    pose: Array
    height: float
    """In standard deviations of the correlation over all shifts."""
    shift_mm: float
    """The furthest that it lies from the middle of the search along any axis."""


class SpeckleSearch:
    """The reference's side of every search, prepared once."""

    def __init__(self, reference: Reference, reach_mm: float) -> None:
        self._region = region = reference.region
        self._reach = int(np.ceil(reach_mm / region.spacing_mm)) * (np.arange(3) < region.dimensions)
        self._index_to_frame, self._size = region.lattice(self._reach[0])
        self._lengths = [fft.next_fast_len(int(n), real=True) for n in self._size[::-1]]
        rotations_deg = [(0, 0, 0), *(_ROTATIONS_DEG[region.dimensions] if reference.motion == "rigid" else ())]
        self._rotations = [rigid.compose(rotation_deg=rotation_deg) for rotation_deg in rotations_deg]
        self._spectra = [self._template_spectrum(reference.scan, rotation) for rotation in self._rotations]

    def candidates(self, frame: Scan, start: Array) -> list[Candidate]:
        """The highest peaks around the pose `start` that lie well apart, best first."""
        values = lattice_values(frame, start @ self._index_to_frame, self._size)
        spectrum = fft.rfftn(self._split(values)[0], self._lengths)
        shifts = 2 * self._reach[::-1] + 1
        scores = np.array([at_each_shift(spectrum * template, shifts, self._lengths[2]) for template in self._spectra])
        best, noise, found = scores.max(axis=0), float(scores[0].std()), []
        for index in self._peaks(best, _LEAST_SHARE):
            rotation = int(np.argmax([each[index] for each in scores]))
            shift_mm = self._shift_mm(scores[rotation], index)
            motion = self._rotations[rotation].copy()
            motion[:3, 3] = shift_mm
            found.append(Candidate(start @ motion, float(best[index]) / max(noise, 1e-12), float(abs(shift_mm).max())))
        return found

    def look_alikes(self, reference: Scan) -> list[Array]:
        """The shifts, in the region's frame, at which the reference most resembles itself.

        Here bright marks keep their weight. A row of wires can carry a fit while its peaks hardly show in a search.
        """
        region, reach = self._region, self._reach[::-1]
        values = lattice_values(reference, region.frame_to_lps @ self._index_to_frame, self._size)
        detail = np.nan_to_num(values - self._split(values)[1])
        inner = tuple(slice(pad, pad + length) for pad, length in zip(reach, region.mask.shape, strict=True))
        spectrum = fft.rfftn(detail, self._lengths) * fft.rfftn(detail[inner] * region.mask, self._lengths).conj()
        scores = at_each_shift(spectrum, 2 * reach + 1, self._lengths[2])
        shifts_mm = [self._shift_mm(scores, index) for index in self._peaks(scores, _LEAST_LIKENESS)]
        return [shift_mm for shift_mm in shifts_mm if np.linalg.norm(shift_mm) > thresholds.SAME_PLACE_MM]

    def _peaks(self, scores: Array, least_share: float) -> list[tuple[int, ...]]:
        least, radius = (
            least_share * max(float(scores.max()), 0),
            max(round(_PEAK_RADIUS_MM / self._region.spacing_mm), 1),
        )
        peaks = np.argwhere((scores > least) & (scores == ndimage.maximum_filter(scores, 2 * radius + 1)))
        return list(map(tuple, peaks[np.argsort(-scores[*peaks.T])[:_MOST_PEAKS]].tolist()))

    def _shift_mm(self, scores: Array, peak: tuple[int, ...]) -> Array:
        return (_summit(scores, peak)[::-1] - self._reach) * self._region.spacing_mm

    def _template_spectrum(self, reference: Scan, rotation: Array) -> Array:
        """Of the target's detail as it would look after that rotation."""
        region = self._region
        index_to_frame, size = region.lattice()
        values = lattice_values(reference, region.frame_to_lps @ rotation.T @ index_to_frame, size)
        detail, brightness = self._split(values)
        detail[region.mask] *= dimming(brightness[region.mask])
        return fft.rfftn(detail * region.mask, self._lengths).conj()

    def _split(self, values: Array) -> tuple[Array, Array]:
        """The detail in units of its local contrast, so that no bright mark outweighs the rest, and what lies under it.

        Both are zero where unseen, and the edge of the field of view leaves no trace in them.
        """
        seen, sigma = np.isfinite(values), _BAND_POINTS[self._region.dimensions]
        known = np.where(seen, values, np.float32(0))
        broad = smooth(known, sigma)
        if not seen.all():
            broad *= seen_weight(seen, sigma)
        detail = known - broad
        contrast = smooth(abs(detail), 2 * sigma)
        return detail / (contrast + np.float32(0.3 * contrast.mean() + 1e-6)), broad


def _summit(scores: Array, index: tuple[int, ...]) -> Array:
    """A peak's place between the lattice's points, by a parabola along each axis: speckle is finer than the lattice."""
    summit = np.array(index, float)
    for axis, at in enumerate(index):
        if 0 < at < scores.shape[axis] - 1:
            below, top, above = (float(scores[*index[:axis], at + step, *index[axis + 1 :]]) for step in (-1, 0, 1))
            if top > max(below, above):
                summit[axis] += (above - below) / (2 * (2 * top - below - above))
    return summit
