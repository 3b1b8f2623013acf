"""The strong baselines, written apart from the product: the plain search, and elastix on the same band-passed images.

Resample to 1 mm (0.5 mm in 2D), band-pass (1 and 3 mm) inside the field of view, and divide by the local contrast.
The plain search then correlates the target plus 4 mm over 20 mm each way, and fits a parabola to the peak. Both find
shifts only.
"""

import numpy as np
import SimpleITK as sitk
from peers import prepare_elastix, to_sitk
from scipy import ndimage, signal

from USRegQALib import Image
from USRegQALib.imaging import rigid

REACH_MM = 20


class Lattice:
    """A grid around the target."""

    def __init__(self, target):
        self.n = target.dimensions
        self.step = 1.0 if self.n == 3 else 0.5
        corners = target.geometry.to_lps(np.argwhere(target.voxels)[:, ::-1])[:, : self.n]
        self.low, self.size = corners.min(axis=0) - 8, np.ptp(corners, axis=0) + 16

    def regrid(self, image, pad=0):
        counts = (self.size / self.step).astype(int) + int(2 * pad / self.step)
        regridded = sitk.Resample(
            to_sitk(image), counts.tolist(), sitk.Transform(), sitk.sitkLinear, (self.low - pad).tolist(),
            [self.step] * self.n, np.eye(self.n).ravel().tolist(),
        )  # fmt: skip
        return sitk.GetArrayFromImage(regridded)

    def bands(self, image, pad=0):
        values = self.regrid(image, pad)
        seen = ndimage.binary_erosion(ndimage.binary_fill_holes(values > 0), iterations=2).astype(np.float32)

        def blur(field, mm):
            sigma = mm / self.step
            return ndimage.gaussian_filter(field * seen, sigma) / (ndimage.gaussian_filter(seen, sigma) + 1e-6)

        band = blur(values, 1) - blur(values, 3)
        spread = np.sqrt(blur(band**2, 3))
        return seen * band / (spread + np.median(spread[seen > 0]) / 2)

    def image(self, values, pad=0):
        return Image.from_array(values, self.step, np.pad(self.low - pad, (0, 3 - self.n)))


def prepare_plain_search(fixed, moving, target, initial=None):
    lattice, start = Lattice(target), np.eye(4) if initial is None else initial
    n, step = lattice.n, lattice.step

    def run():
        region = ndimage.distance_transform_edt(lattice.regrid(target) < 0.5) * step <= 4
        today = lattice.bands(moving.moved(np.linalg.inv(start)), REACH_MM)
        scores = signal.correlate(today, lattice.bands(fixed) * region, "valid", "fft")
        peak = np.clip(np.unravel_index(scores.argmax(), scores.shape), 1, len(scores) - 2)
        shift = peak * step - REACH_MM
        for axis, unit in enumerate(np.eye(n, dtype=int)):
            before, at, after = (scores[tuple(peak + d * unit)] for d in (-1, 0, 1))
            shift[axis] += step * np.clip((before - after) / (2 * (before - 2 * at + after)), -1, 1)
        return start @ rigid.compose(np.pad(shift[::-1], (0, 3 - n)))

    return run


def prepare_banded_elastix(fixed, moving, target, initial=None):
    lattice, start = Lattice(target), np.eye(4) if initial is None else initial
    today = lattice.bands(moving.moved(np.linalg.inv(start)), REACH_MM)
    mask = lattice.image((lattice.regrid(target) >= 0.5).view(np.uint8))
    run = prepare_elastix(lattice.image(lattice.bands(fixed)), lattice.image(today, REACH_MM), mask)
    return lambda: start @ run()
