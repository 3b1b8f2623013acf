"""The patch networks of method="cnn", trained to rank the true shift above near misses and false peaks."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from USRegQALib.arrays import Array
from USRegQALib.imaging import rigid
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.region import SPACING_MM
from USRegQALib.imaging.volume import Volume
from USRegQALib.registration.patches import Slices, layout
from USRegQALib.training.crops import Crop
from USRegQALib.training.networks import DEVICE, fit

_SLICES = {2: 3, 3: 8}
_CROPS = {2: 5, 3: 2}
"""In a batch: slices of each crop, and crops."""
_FALSE_PEAKS, _NEAR_MISSES = 3, 2


class PatchPairs(nn.Module):
    """Two channels in, one score out. The first layers treat the channels alike; their product then shows likeness.

    Zagoruyko's network mixes the channels in its first layer and has to discover that product from millions of pairs.
    """

    def __init__(self) -> None:
        super().__init__()
        self.each = nn.Sequential(
            nn.Conv2d(1, 16, 6, 2, 2), nn.LeakyReLU(0.2), nn.Conv2d(16, 16, 3, padding=1), nn.LeakyReLU(0.2),
            nn.Conv2d(16, 16, 3, padding=1),
        )  # fmt: skip
        self.both = nn.Sequential(
            nn.Conv2d(48, 32, 4, 4), nn.ReLU(), nn.Conv2d(32, 32, 3, padding=1), nn.ReLU(), nn.Conv2d(32, 1, 1)
        )
        with torch.no_grad():
            # Filters blind to brightness: the correlation is useful from the first step.
            first = self.each.get_parameter("0.weight")
            first.sub_(first.mean((2, 3), keepdim=True)).mul_(8)

    def forward(self, pairs: Tensor) -> Tensor:
        fixed, moving = (self.each(pairs[:, n : n + 1]).tanh() for n in range(2))
        alike = fixed * moving
        judged = self.both(torch.cat([alike, fixed * fixed + moving * moving, fixed + moving], 1))
        return 20 * alike.float().mean((1, 2, 3)) + judged.float().mean((1, 2, 3))


def train_patches(crops: Sequence[Crop], dimensions: int, steps: int, log: Callable[[str], None]) -> nn.Module:
    torch.manual_seed(0)
    rng, network = np.random.default_rng(0), PatchPairs().to(DEVICE, memory_format=torch.channels_last)  # type: ignore[call-overload, unused-ignore]

    def loss() -> Tensor:
        batch = np.array(
            [_contest(crops[n], dimensions, rng) for n in rng.integers(len(crops), size=_CROPS[dimensions])]
        )
        with torch.autocast(DEVICE, torch.bfloat16):
            scores = network(torch.from_numpy(batch).to(DEVICE).flatten(0, 2))
        totals = scores.reshape(batch.shape[:3]).sum(2)
        return functional.cross_entropy(totals, torch.zeros(len(batch), dtype=torch.long, device=DEVICE))

    fit(network, loss, steps, 3e-3, log)
    return network.to("cpu", memory_format=torch.contiguous_format).eval()


def _contest(crop: Crop, n: int, rng: np.random.Generator) -> Array:
    """(shifts, slices, 2, 64, 64): the same few slices at the true shift, which comes first, and at wrong ones."""
    spacing = SPACING_MM[n]

    def centred(values: Array) -> Volume:
        return Volume.of(values, Grid.of(spacing, (1 - np.array(values.shape[::-1])) / 2 * spacing))

    inside = np.argwhere(crop.mask)[:, ::-1] + (1 - np.array(crop.mask.shape[::-1])) / 2
    grids = layout(inside.min(axis=0) * spacing, inside.max(axis=0) * spacing)
    slices = Slices.of(centred(crop.fixed), centred(crop.mask), rng.choice(grids, _SLICES[n], replace=False))
    truth = crop.shift[::-1] * spacing
    directions = rng.normal(size=(_NEAR_MISSES, 3)) * (np.arange(3) < n)
    misses = truth + directions / np.linalg.norm(directions, axis=1)[:, None] * rng.uniform(2, 5, (_NEAR_MISSES, 1))
    shifts = [truth, *misses, *rng.choice(crop.false_peaks_mm, _FALSE_PEAKS, replace=False)]
    moving = centred(crop.moving.astype(np.float32) * np.float32(rng.uniform(0.7, 1.4)))
    pairs = np.array([slices.pairs(moving, rigid.compose(shift)) for shift in shifts])
    pairs = np.rot90(pairs, int(rng.integers(4)), (3, 4))
    return pairs[:, :, :: rng.choice([-1, 1]), :: rng.choice([-1, 1])]
