"""Pairs of lattice crops with the shift between them: what the descriptor networks learn from."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from USRegQALib.arrays import Array
from USRegQALib.imaging import rigid
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.region import SPACING_MM, Region
from USRegQALib.imaging.resample import target_mask
from USRegQALib.imaging.scan import Scan
from USRegQALib.registration.descriptor import lattice_values, network_inputs
from USRegQALib.registration.search import correlate
from USRegQALib.training.sets import Subject

WIDTH = {2: 104, 3: 40}
REACH = {2: 20, 3: 8}
"""In lattice points: the fixed crop's side, and how much further the moving one reaches each way."""
_DAYS = 3
_MARGIN_MM = 4.0


class Crop(NamedTuple):
    fixed: Array
    mask: Array
    moving: Array
    shift: Array
    """In lattice points along k, j and i, from the middle of the search."""
    false_peaks_mm: Array
    """(8, 3): the shifts along x, y and z, 5 mm or more from the truth, that a band-passed search likes best."""


def crops_of(subject: Subject) -> list[Crop]:
    """A crop for each day, in an orientation drawn at random, since a scanner's axes may lie any way."""
    n, rng, crops = subject.dimensions, np.random.default_rng([10, subject.number]), []
    used, spacing = np.arange(3) < n, SPACING_MM[n]
    for day in range(1, _DAYS + 1):
        case = subject.case(day)
        fixed = Scan.of(case.fixed, "fixed image")
        region = Region.of(fixed, case.target, _MARGIN_MM)
        about = np.array([n == 3, n == 3, 1])
        frame = region.frame_to_lps @ rigid.compose(rotation_deg=rng.normal(0, rng.choice([0.01, 25]), 3) * about)
        size, larger = np.where(used, WIDTH[n], 1), np.where(used, WIDTH[n] + 2 * REACH[n], 1)
        grid = Grid.of(spacing, (1 - size) / 2 * spacing).moved(frame)
        drawn = Image(region.mask.view(np.uint8), Grid(region.frame_to_lps @ region.lattice()[0]))

        # The search meets the whole rotation and the refinement none of it, so the network sees every share.
        shift = rng.uniform(-0.8, 0.8, 3) * REACH[n] * used
        left = rigid.rotation_deg(case.fixed_to_moving) * rng.uniform(0, 1)
        start = case.fixed_to_moving @ rigid.compose((0, 0, 0), -left, region.centre_lps) @ frame
        around = Grid.of(spacing, ((1 - larger) / 2 - shift) * spacing).moved(start)
        moving = lattice_values(Scan.of(case.moving, "moving image"), around.index_to_lps, larger)
        values = lattice_values(fixed, grid.index_to_lps, size)
        mask = target_mask(drawn, grid, size)
        decoys = _false_peaks(values, mask, moving, shift * spacing, n)
        crops.append(Crop(values.astype(np.float16), mask, moving.astype(np.float16), shift[::-1], decoys))
    return crops


def _false_peaks(fixed: Array, mask: Array, moving: Array, truth_mm: Array, n: int) -> Array:
    scores, _ = correlate(network_inputs(fixed, n)[:1] * mask, mask, network_inputs(moving, n)[:1])
    shifts_mm = (np.indices(scores.shape).reshape(3, -1).T - np.array(scores.shape) // 2)[:, ::-1] * SPACING_MM[n]
    is_peak = ndimage.maximum_filter(scores, 3) == scores
    rank = (scores + 2 * is_peak).ravel() - 10 * (np.linalg.norm(shifts_mm - truth_mm, axis=1) < 5)
    return shifts_mm[np.argsort(-rank)[:8]]
