"""A subject's scans of several days, on lattices that all but agree: what the networks learn from."""

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging import rigid
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.region import SPACING_MM, Region
from USRegQALib.imaging.resample import target_mask
from USRegQALib.imaging.scan import Scan
from USRegQALib.registration.descriptor import INPUTS, lattice_values, network_inputs
from USRegQALib.training.sets import Subject

VIEWS = 5
WIDTH = {2: 104, 3: 40}
REACH = {2: 20, 3: 8}
"""In lattice points: the side of a fixed crop, and how much further a view reaches each way."""
STEPS_PER_UNIT = 31
"""Views are kept as bytes, so that tens of thousands fit in memory."""


def shape_of(dimensions: int) -> tuple[int, ...]:
    """Of one view."""
    return (INPUTS + 1, *[WIDTH[dimensions] + 2 * REACH[dimensions]] * dimensions)


def offsets_of(subject: Subject) -> Array:
    """(views, dimensions), slowest axis first: how many lattice points the target lies from each view's middle."""
    n = subject.dimensions
    return np.random.default_rng([17, subject.number]).uniform(-0.8, 0.8, (VIEWS, n)) * REACH[n]


def views_of(subject: Subject) -> list[Array]:
    """For each day the descriptor's inputs and then the region's mask, as [channel, (k,) j, i].

    The subject's orientation is drawn at random, since a scanner's axes may lie any way.
    """
    n, rng = subject.dimensions, np.random.default_rng([10, subject.number])
    cases = [subject.case(day) for day in range(1, VIEWS)]
    days = [(cases[0].fixed, np.eye(4)), *((case.moving, case.fixed_to_moving) for case in cases)]
    try:
        scans = [Scan.of(image, "scan") for image, _ in days]
        region = Region.of(scans[0], cases[0].target, rng.uniform(3, 6))
    except InputError:
        # Now and then a target lies wholly in black shadow. Blank views teach nothing.
        return [np.zeros(shape_of(n), np.int8)] * VIEWS
    drawn = Image(region.mask.view(np.uint8), Grid(region.frame_to_lps @ region.lattice()[0]))
    rotation_deg = rng.normal(0, rng.choice([0.01, 25]), 3) * (n == 3, n == 3, 1)
    frame = region.frame_to_lps @ rigid.compose(rotation_deg=rotation_deg)
    size, views = np.where(np.arange(3) < n, WIDTH[n] + 2 * REACH[n], 1), []
    for scan, (_, motion), offset in zip(scans, days, offsets_of(subject), strict=True):
        grid = Grid.of(SPACING_MM[n], ((1 - size) / 2 - np.pad(offset[::-1], (0, 3 - n))) * SPACING_MM[n]).moved(frame)
        # The search meets the whole rotation and the refinement none of it, so the networks see every share.
        left = rigid.compose((0, 0, 0), -rigid.rotation_deg(motion) * rng.uniform(0, 0.8), region.centre_lps)
        inputs = network_inputs(_bent(lattice_values(scan, motion @ left @ grid.index_to_lps, size), rng), n)
        channels = np.concatenate([inputs, inputs[-1:] * target_mask(drawn, grid, size)])
        views.append(np.rint(channels.clip(-4, 4) * STEPS_PER_UNIT).astype(np.int8).reshape(shape_of(n)))
    return views


def _bent(values: Array, rng: np.random.Generator) -> Array:
    """The values on another grey scale."""
    bend = np.float32(rng.uniform(0.01, 0.4) * rng.choice([-0.5, 1]))
    return (np.expm1(bend * values) / bend + np.float32(rng.normal(0, 0.3))) * np.float32(rng.uniform(0.7, 1.3))
