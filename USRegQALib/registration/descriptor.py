"""What the search compares in place of raw intensities, which follow shadows, gain and the bladder.

A band-pass and a local normalisation do the first half. A small network, trained through the search itself, then
weighs the bands and turns down whatever belongs to the view rather than to the anatomy.
"""

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging.scan import Scan
from USRegQALib.imaging.smooth import smooth
from USRegQALib.imaging.volume import Volume, readable
from USRegQALib.runtime import shipped

INPUTS = 4
MULTIPLE = 4
"""The network halves its input twice, so each side must be a multiple of this."""
_BAND_POINTS = {2: 4.0, 3: 2.0}


def lattice_values(scan: Scan, index_to_lps: Array, size: Array) -> Array:
    """The scan's [k, j, i] intensities on a working lattice, NaN where unseen."""
    return scan.smoothed_on(index_to_lps, size, 0.5 * float(np.linalg.norm(index_to_lps[:3, 0])))


def network_inputs(values: Array, dimensions: int) -> Array:
    """[channel, k, j, i]: the band in units of local and of typical contrast, the intensity, and where it is seen."""
    seen, sigma = np.isfinite(values), _BAND_POINTS[dimensions]
    known = np.where(seen, values, np.float32(0))
    weight = seen / np.maximum(smooth(seen.view(np.uint8), sigma), np.float32(1e-3))
    band = known - smooth(known, sigma) * weight
    spread = np.sqrt(smooth(band * band, sigma) * weight)
    some = spread.ravel()[::29][seen.ravel()[::29]]
    # Where most of the image is even, as in a digital phantom, the median says nothing.
    typical = np.float32(max(np.median(some), 0.3 * some.mean(), 1e-3) if some.size else 1)
    return np.array(
        [band / (spread + typical / 2), np.clip(band / (2 * typical), -4, 4), np.clip(known, -4, 4), seen], np.float32
    )


def described(intensities: Volume, dimensions: int) -> Volume:
    """The descriptors of a volume of lattice values, on the same lattice."""
    values = intensities.voxels[0]
    return intensities._replace(voxels=readable(describe(values, dimensions))).seen_in(np.isfinite(values))


def describe(values: Array, dimensions: int) -> Array:
    """[channel, k, j, i] descriptors of lattice values, zero where unseen."""
    inputs = network_inputs(values, dimensions)
    if dimensions == 2:
        inputs = inputs[:, 0]
    padded = np.pad(inputs, [(0, 0), *((0, -n % MULTIPLE) for n in inputs.shape[1:])])
    described = shipped(f"descriptor-{dimensions}d").run(None, {"inputs": padded[None]})[0][0]
    return np.ascontiguousarray(described[:, *map(slice, inputs.shape[1:])]).reshape(-1, *values.shape)
