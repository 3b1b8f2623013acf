"""The exhaustive search: the similarity of the descriptors at every shift, by FFT."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import fft, ndimage

from USRegQALib.arrays import Array
from USRegQALib.compiled import at_once
from USRegQALib.imaging import rigid
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.scan import Scan
from USRegQALib.imaging.volume import Volume
from USRegQALib.registration.descriptor import described, lattice_values
from USRegQALib.registration.reference import Reference

_PEAK_RADIUS_MM = 4.0


@dataclass(frozen=True, eq=False)
class CorrelationMap:
    start: Array
    """The pose at the middle of the search."""
    black: float
    intensities: Volume
    moving: Volume
    """The moving scan's black, its intensities and its descriptors, as far as the search reaches."""
    scores: Array
    """[k, j, i]: the correlation at each shift of the lattice. Unseen parts count as uncorrelated."""
    covered: Array
    """The shifts at which the moving image shows enough for the correlation to have its usual spread."""
    spacing_mm: float

    def distances_mm(self, shift_mm: Array) -> Array:
        """How far each shift of `scores` is from a given one."""
        z, y, x = np.ogrid[tuple(slice(-(n // 2), n // 2 + 1) for n in self.scores.shape)]
        dx, dy, dz = (np.float32(axis * self.spacing_mm - mm) for axis, mm in zip((x, y, z), shift_mm, strict=True))
        return np.sqrt(dx**2 + dy**2 + dz**2)

    def shift_of(self, pose: Array) -> Array:
        """A pose's shift from the start, along the frame's axes."""
        return self.start[:3, :3].T @ (pose[:3, 3] - self.start[:3, 3])

    def index_of(self, pose: Array) -> Array:
        """In `scores`, for a pose within the search."""
        return np.rint(self.shift_of(pose)[::-1] / self.spacing_mm).astype(int) + np.array(self.scores.shape) // 2

    def is_summit(self, pose: Array, scores: Array) -> bool:
        """Whether no neighbouring shift has a higher one of these `scores`."""
        index = self.index_of(pose)
        return bool(scores[*index] >= scores[*(slice(max(at - 1, 0), at + 2) for at in index)].max())

    def of_part(self, inner: Reference) -> "CorrelationMap":
        """The same search for a part of the region."""
        scores, covered = correlate(inner.template, inner.region.mask, self.moving.voxels)
        return replace(self, scores=scores, covered=covered)

    def peaks(self, count: int, scores: Array | None = None) -> list[Array]:
        """The poses of the highest points of `scores` (by default the correlation) that lie well apart, best first."""
        left, poses = (self.scores if scores is None else scores).copy(), []
        for _ in range(count):
            index = np.array(np.unravel_index(left.argmax(), left.shape))
            shift_mm = (index - np.array(left.shape) // 2)[::-1] * self.spacing_mm
            poses.append(self.start @ rigid.compose(shift_mm))
            left[self.distances_mm(shift_mm) <= max(_PEAK_RADIUS_MM, 2.5 * self.spacing_mm)] = -np.inf
        return poses


def search(reference: Reference, moving: Scan, start: Array, reach_mm: float) -> CorrelationMap:
    """Try every shift up to `reach_mm` each way from the pose `start`, along the axes of the region's frame."""
    region = reference.region
    reach = int(np.ceil(reach_mm / region.spacing_mm))
    index_to_frame, size = region.lattice(reach)
    intensities = Volume.of(lattice_values(moving, start @ index_to_frame, size), Grid(start @ index_to_frame))
    contour = None if moving.contour is None else moving.contour.on_grid(start @ index_to_frame, size)[0] > 0.5
    # The fixed image's side, unless it is ready, is worked out beside the moving image's.
    volume, (template, _) = at_once(
        lambda: described(intensities, region.dimensions, contour),
        lambda: (reference.template, reference.descriptor_samples),
    )
    return CorrelationMap(
        start, moving.black, intensities, volume, *correlate(template, region.mask, volume.voxels), region.spacing_mm
    )


def correlate(template: Array, mask: Array, moving: Array) -> tuple[Array, Array]:
    """`CorrelationMap.scores` and `covered`, wherever the masked template fits into the moving descriptors."""
    shifts = np.array(moving.shape[1:]) - mask.shape + 1
    (used,) = ndimage.find_objects(mask.view(np.uint8))
    reached = [slice(each.start, each.stop + more - 1) for each, more in zip(used, shifts, strict=True)]
    template, mask, moving = template[:, *used], mask[used], moving[:, *reached]
    lengths = [fft.next_fast_len(n, real=True) for n in moving.shape[1:]]

    def spectra(channels: Array, last: Array) -> Array:
        # An axis at a time, so that no transform is spent on the rows that padding adds.
        count, k, j, i = channels.shape
        rows = np.zeros((count + 1, k, j, lengths[2]), np.float32)
        rows[:-1, ..., :i], rows[-1, ..., :i] = channels, last
        spectrum = np.zeros((count + 1, *lengths[:2], lengths[2] // 2 + 1), np.complex64)
        spectrum[:, :k, :j] = fft.rfft(rows)
        spectrum[:, :k] = fft.fft(spectrum[:, :k], axis=2, overwrite_x=True)
        return fft.fft(spectrum, axis=1, overwrite_x=True) if lengths[0] > 1 else spectrum

    products, fixed = at_once(
        lambda: spectra(moving, np.einsum("c...,c...->...", moving, moving)), lambda: spectra(template, mask)
    )
    products *= np.conjugate(fixed, out=fixed)
    matched, energy = at_each_shift(np.array([products[:-1].sum(axis=0), products[-1]]), shifts, lengths[2])
    own = float(np.einsum("ckji,ckji->", template, template))
    return matched / np.sqrt(own * np.maximum(energy, 0.3 * own) + 1e-12), energy >= 0.3 * min(own, float(energy.max()))


def at_each_shift(spectra: Array, shifts: Array, row_length: int) -> Array:
    """The first `shifts` along k, j and i of the inverse of real FFTs, which it overwrites.

    An axis at a time, so that no transform is spent on shifts beyond the reach.
    """
    k, j, i = shifts
    planes = fft.ifft(spectra, axis=-3, overwrite_x=True)[..., :k, :, :] if spectra.shape[-3] > 1 else spectra
    return fft.irfft(fft.ifft(planes, axis=-2, overwrite_x=True)[..., :j, :], row_length)[..., :i]
