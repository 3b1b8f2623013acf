"""What the fit reads of a scan: its detail and the gradient of that, on a lattice in the region's frame."""

from dataclasses import replace

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.region import Region
from USRegQALib.imaging.scan import Scan
from USRegQALib.imaging.smooth import seen_weight, smooth
from USRegQALib.imaging.volume import Volume, readable
from USRegQALib.registration.descriptor import lattice_values

BACKGROUND_MM = 6.0
_FINE_MM = 1.1
_POWER_MM, _SHARP_MM = 0.27, 0.3
_EDGE_STANDS_OUT = 8.0
_SPECKLE_MM, _SPECKLE_LOG = 2.0, 0.7
_MOST_EXPONENT = 20.0
"""Over a scan's whole range of greys. It keeps the powers finite where there is no speckle."""


def smooth_band(scan: Scan, region: Region, pad: int) -> Volume:
    """The scan less its speckle and its background. Channels: that, and its three slopes."""
    index_to_frame, size = region.lattice(pad)
    values = lattice_values(scan, region.frame_to_lps @ index_to_frame, size)
    detail = _blurred(values, _FINE_MM / region.spacing_mm) - _blurred(values, BACKGROUND_MM / region.spacing_mm)
    return _as_volume([detail, *_slopes(detail, region.spacing_mm)], values, index_to_frame, 1.0)


def sharp_band(scan: Scan, region: Region, pad: int) -> Volume:
    """For a slice: like `smooth_band`, but as sharp as its edges, and with their weight as a fifth channel."""
    index_to_frame, size = region.lattice(pad)
    index_to_frame, size = index_to_frame @ np.diag([0.5, 0.5, 0.5, 1]), 2 * size - 1
    spacing_mm = region.spacing_mm / 2
    values = _without_nulls(scan).smoothed_on(
        region.frame_to_lps @ index_to_frame, size, max(_SHARP_MM, spacing_mm / 2)
    )
    background, seen = _blurred(values, BACKGROUND_MM / spacing_mm), np.isfinite(values)
    detail = np.nan_to_num(values) - background
    edges = _slopes(_blurred(values, _FINE_MM / spacing_mm) - background, spacing_mm)
    energy = smooth(np.square(edges).sum(axis=0), _FINE_MM / spacing_mm)
    weights = standing_out(energy, energy[seen], _EDGE_STANDS_OUT)
    return _as_volume([detail, *_slopes(detail, spacing_mm), weights], values, index_to_frame, 2.0)


def standing_out(energy: Array, sample: Array, times: float) -> Array:
    """Weights from 0 to 1, which are a half where the gradients' energy is so many times the sample's median."""
    usual = times * float(np.median(sample)) + 0.01 * float(sample.mean()) if sample.size else 0.0
    return energy**2 / (energy**2 + usual**2 + 1e-30)


def _without_nulls(scan: Scan) -> Scan:
    """Averaged as echo power, as is most likely for speckle. As greys, which are its logarithm, the nulls dominate.

    Fully developed speckle lies a median of about `_SPECKLE_LOG` from its local mean, which gives the greys' scale.
    """
    volume, spacing_mm = scan.volume, scan.image.spacing_mm
    greys = np.where(np.isfinite(volume.voxels[0]), volume.voxels[0], np.float32(np.nan))
    low, high = np.nanmin(greys), np.nanmax(greys)
    speckle = abs(greys - _blurred(greys, _SPECKLE_MM / spacing_mm))[greys > low]
    exponent = np.float32(_SPECKLE_LOG / max(float(np.median(speckle)), _SPECKLE_LOG * (high - low) / _MOST_EXPONENT))
    power = _blurred(np.exp(exponent * (greys - low)), _POWER_MM / spacing_mm)
    averaged = np.where(np.isfinite(greys), low + np.log(np.maximum(power, 1)) / exponent, np.nan)
    return replace(scan, volume=volume._replace(voxels=readable(averaged)))


def _blurred(values: Array, sigma: Array | float) -> Array:
    """The local mean of those that are seen; 0 elsewhere."""
    seen = np.isfinite(values)
    return smooth(np.where(seen, values, np.float32(0)), sigma) * seen_weight(seen, sigma)


def _slopes(values: Array, spacing_mm: float) -> list[Array]:
    return [
        np.gradient(values, spacing_mm, axis=n) if values.shape[n] > 1 else np.zeros_like(values) for n in (2, 1, 0)
    ]


def _as_volume(channels: list[Array], values: Array, index_to_frame: Array, rim: float) -> Volume:
    # The edge of the view stays with the probe.
    seen = np.isfinite(values)
    inner = seen & (smooth(seen.view(np.uint8), rim) > 0.97)
    return Volume.of(np.array(channels, np.float32) * inner, Grid(index_to_frame)).seen_in(inner)
