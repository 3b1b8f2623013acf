"""The plain search: the simplest strong baseline, written apart from the product.

Resample to 1 mm (0.5 mm in 2D), band-pass (1 and 3 mm) inside the field of view, divide by the local contrast,
correlate the target plus 4 mm over 20 mm each way, and fit a parabola to the peak. It finds shifts only.
"""

import numpy as np
import SimpleITK as sitk
from peers import to_sitk
from scipy import ndimage, signal

from USRegQALib.imaging import rigid

REACH_MM = 20


def prepare_plain_search(fixed, moving, target, initial=None):
    n = fixed.dimensions
    step = 1.0 if n == 3 else 0.5
    start = np.eye(4) if initial is None else initial
    corners = target.geometry.to_lps(np.argwhere(target.voxels)[:, ::-1])[:, :n]
    low, size = corners.min(axis=0) - 8, np.ptp(corners, axis=0) + 16

    def regrid(image, pad):
        counts = (size / step).astype(int) + int(2 * pad / step)
        regridded = sitk.Resample(
            to_sitk(image), counts.tolist(), sitk.Transform(), sitk.sitkLinear, (low - pad).tolist(), [step] * n,
            np.eye(n).ravel().tolist(),
        )  # fmt: skip
        return sitk.GetArrayFromImage(regridded)

    def bands(values):
        seen = ndimage.binary_erosion(ndimage.binary_fill_holes(values > 0), iterations=2).astype(np.float32)

        def blur(field, mm):
            return ndimage.gaussian_filter(field * seen, mm / step) / (ndimage.gaussian_filter(seen, mm / step) + 1e-6)

        band = blur(values, 1) - blur(values, 3)
        spread = np.sqrt(blur(band**2, 3))
        return seen * band / (spread + np.median(spread[seen > 0]) / 2)

    def run():
        region = ndimage.distance_transform_edt(regrid(target, 0) < 0.5) * step <= 4
        today = bands(regrid(moving.moved(np.linalg.inv(start)), REACH_MM))
        scores = signal.correlate(today, bands(regrid(fixed, 0)) * region, "valid", "fft")
        peak = np.clip(np.unravel_index(scores.argmax(), scores.shape), 1, len(scores) - 2)
        shift = peak * step - REACH_MM
        for axis, unit in enumerate(np.eye(n, dtype=int)):
            before, at, after = (scores[tuple(peak + d * unit)] for d in (-1, 0, 1))
            shift[axis] += step * np.clip((before - after) / (2 * (before - 2 * at + after)), -1, 1)
        return start @ rigid.compose(np.pad(shift[::-1], (0, 3 - n)))

    return run
