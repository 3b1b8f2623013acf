"""What the search compares in place of raw intensities, which follow shadows, gain and the bladder.

A band-pass and a local normalisation do the first half. A small network, trained through the search itself, then
weighs the bands and turns down whatever belongs to the view rather than to the anatomy. In 3D a plain, finer
band gets an equal say beside it, since the network has seen only our own simulation; in 2D that gains nothing.
"""

from copy import copy

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging.scan import Scan
from USRegQALib.imaging.smooth import seen_weight, smooth
from USRegQALib.imaging.volume import Volume, readable
from USRegQALib.registration.outline import outline
from USRegQALib.runtime import shipped

INPUTS = 4
MULTIPLE = 4
"""The network halves its input twice, so each side must be a multiple of this."""
TEXTURE = {2: slice(None), 3: slice(-1, None)}
"""The channels in which the contour plays no part."""
_BAND_POINTS = {2: 4.0, 3: 2.0}


def lattice_values(scan: Scan, index_to_lps: Array, size: Array) -> Array:
    """The scan's [k, j, i] intensities on a working lattice, NaN where unseen."""
    return scan.smoothed_on(index_to_lps, size, 0.5 * float(np.linalg.norm(index_to_lps[:3, 0])))


def network_inputs(values: Array, dimensions: int) -> Array:
    """[channel, k, j, i]: the band in units of local and of typical contrast, the intensity, and where it is seen."""
    return _Bands(values, dimensions).inputs()


def plain_band(values: Array, dimensions: int) -> Array:
    """The finest band in units of the local contrast. Unlike the network, it treats every direction alike."""
    return _Bands(values, dimensions).fine()


def described(intensities: Volume, dimensions: int, contour: Array | None = None) -> Volume:
    """The descriptors of a volume of lattice values, on the same lattice."""
    values = intensities.voxels[0]
    return intensities._replace(voxels=readable(describe(values, dimensions, contour))).seen_in(np.isfinite(values))


def describe(values: Array, dimensions: int, contour: Array | None = None) -> Array:
    """[channel, k, j, i] descriptors of lattice values, zero where unseen: the network's, and in 3D the fine band.

    `contour` is the target's mask on the same lattice, for a planning scan. Only volumes use it.
    """
    bands = _Bands(values, dimensions)
    shown = bands if contour is None or dimensions == 2 else bands.outlined(contour)
    inputs = shown.inputs() if dimensions == 3 else shown.inputs()[:, 0]
    padded = np.pad(inputs, [(0, 0), *((0, -n % MULTIPLE) for n in inputs.shape[1:])])
    learned = shipped(f"descriptor-{dimensions}d").run(None, {"inputs": padded[None]})[0][0]
    learned = learned[:, *map(slice, inputs.shape[1:])].reshape(-1, *values.shape)
    if dimensions == 2:
        return np.ascontiguousarray(learned)
    return np.concatenate([_unit(learned), _unit(bands.fine()[None])])


class _Bands:
    """Band-passing by normalised convolution, so that the edge of the field of view leaves no trace."""

    def __init__(self, values: Array, dimensions: int) -> None:
        self.seen, self.sigma = np.isfinite(values), _BAND_POINTS[dimensions]
        self.known = np.where(self.seen, values, np.float32(0))
        self._weight = seen_weight(self.seen, self.sigma)

    def fine(self) -> Array:
        return self._band(self.sigma / 2, seen_weight(self.seen, self.sigma / 2))[0]

    def outlined(self, contour: Array) -> "_Bands":
        local, _, typical = self._band(self.sigma, self._weight)
        outlined = copy(self)
        outlined.known = self.known + typical * outline(local, contour, self.seen)
        return outlined

    def inputs(self) -> Array:
        local, band, typical = self._band(self.sigma, self._weight)
        overall = np.clip(band / (2 * typical), -4, 4)
        return np.array([local, overall, np.clip(self.known, -4, 4), self.seen], np.float32)

    def _band(self, sigma: float, weight: Array) -> tuple[Array, Array, np.float32]:
        """What a blur of `sigma` takes away, in units of the local contrast and as it is; and the typical contrast."""
        band = self.known - smooth(self.known, sigma) * weight
        spread = np.sqrt(smooth(band * band, self.sigma) * self._weight)
        some = spread.ravel()[::29][self.seen.ravel()[::29]]
        # Where most of the image is even, as in a digital phantom, the median says nothing.
        typical = np.float32(max(np.median(some), 0.3 * some.mean(), 1e-3) if some.size else 1)
        return band / (spread + typical / 2), band, typical


def _unit(channels: Array) -> Array:
    return channels / np.sqrt(len(channels) * np.square(channels[:, ::2, ::2, ::2]).mean() + np.float32(1e-9))
