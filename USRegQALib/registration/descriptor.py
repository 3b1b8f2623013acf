"""What the search compares in place of raw intensities, which follow shadows, gain and the bladder."""

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging.region import SPACING_MM
from USRegQALib.imaging.scan import Scan
from USRegQALib.imaging.smooth import smooth


def lattice_values(scan: Scan, index_to_lps: Array, size: Array) -> Array:
    """The scan's [k, j, i] intensities on a working lattice, NaN where unseen."""
    return scan.smoothed_on(index_to_lps, size, 0.5 * float(np.linalg.norm(index_to_lps[:3, 0])))


def describe(values: Array, dimensions: int) -> Array:
    """[channel, k, j, i] descriptors of lattice values, zero where unseen."""
    seen = np.isfinite(values)
    mask, known = seen.view(np.uint8), np.where(seen, values, np.float32(0))
    sigma = 3 / SPACING_MM[dimensions]
    weight = seen / np.maximum(smooth(mask, sigma), np.float32(1e-3))
    band = known - smooth(known, sigma) * weight
    spread = np.sqrt(smooth(band * band, sigma) * weight)
    typical = np.median(spread[seen][::13]) if seen.any() else 1
    return (band / (spread + np.float32(0.5 * typical + 1e-4)))[None]
