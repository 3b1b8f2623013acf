"""The patch networks of method="cnn", trained to rank the true shift above near misses and false peaks."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from USRegQALib.arrays import Array
from USRegQALib.imaging.region import SPACING_MM
from USRegQALib.registration.patches import SIDE, layout
from USRegQALib.training.batches import Batch, Batches, on_device, search_scores, search_shifts
from USRegQALib.training.networks import DEVICE, Layout, Schedule, UNet, fit

_LAYOUTS = {2: Layout(32, 1, 64, (1, 2, 4)), 3: Layout(16, 0, 32, (1, 2))}
_SLICES = {2: 4, 3: 18}
"""Of each pair in a batch."""
_FALSE_PEAKS, _NEAR_MISSES = 3, 2


class PatchPairs(nn.Module):
    """Two channels in, one score out. The first layers treat the channels alike; their product then shows likeness.

    Zagoruyko's network mixes the channels in its first layer and has to discover that product from millions of pairs.
    """

    def __init__(self, dimensions: int) -> None:
        super().__init__()
        width = _LAYOUTS[dimensions].width
        self.filters = nn.Conv2d(1, width, 6, 2, 2)
        self.each = nn.Sequential(UNet(2, _LAYOUTS[dimensions]), nn.Conv2d(width, 16, 1), nn.Tanh())
        self.both = nn.Sequential(
            nn.Conv2d(32, 32, 4, 4), nn.ReLU(), nn.Conv2d(32, 32, 3, padding=1), nn.ReLU(), nn.Conv2d(32, 1, 1)
        )
        with torch.no_grad():
            # Filters blind to brightness: the correlation is useful from the first step.
            self.filters.weight.sub_(self.filters.weight.mean((2, 3), keepdim=True)).mul_(8)

    def forward(self, pairs: Tensor) -> Tensor:
        return self.compare(self.features(pairs[:, :1]), self.features(pairs[:, 1:]))

    def features(self, patches: Tensor) -> Tensor:
        return self.each(self.filters(patches).contiguous(memory_format=torch.channels_last))

    def compare(self, fixed: Tensor, moving: Tensor) -> Tensor:
        alike = fixed * moving
        judged = self.both(torch.cat([alike, fixed + moving], 1))
        return 100 * alike.mean((1, 2, 3), dtype=torch.float32) + 8 * judged.float().mean((1, 2, 3))


def train_patches(batches: Batches, schedule: Schedule, log: Callable[[str], None]) -> nn.Module:
    """A network whose mean score over the slices is a log-likelihood."""
    torch.manual_seed(0)
    n = batches.dimensions
    network = PatchPairs(n)

    def loss(count: int) -> Tensor:
        batch, half_mm = batches.draw(count), batches.rng.uniform(22, 32) * (np.arange(3) < n)
        grids = batches.rng.choice(layout(-half_mm, half_mm), _SLICES[n], replace=False)
        patches = cut_patches(batch, grids, _contestants(batch))
        with torch.autocast(DEVICE, torch.bfloat16):
            fixed, *moving = (network.features(each.flatten(0, 1)[:, None]) for each in patches.unbind(1))
            scores = torch.stack([network.compare(fixed, each) for each in moving], 1)
        return -scores.unflatten(0, (count, -1)).mean(1).log_softmax(1)[:, 0].mean()

    fit(network, loss, schedule, log)
    return network


def cut_patches(batch: Batch, grids: Array, shifts: Tensor) -> Tensor:
    """[pair, 1 + shift, slice, 64, 64]: the fixed patches, then the moving ones at each shift.

    They are those of `Slices.pairs`, but hidden wherever any of the shifts shows nothing, so that one fixed patch
    serves them all.
    """
    n, line = shifts.shape[2], torch.arange(float(SIDE), device=DEVICE)
    columns, rows, _, corners = on_device(grids[:, :3] / SPACING_MM[n]).permute(2, 0, 1)[:, :, None, None]
    points = corners + rows * line[:, None, None] + columns * line[:, None]

    def cut(intensity: Tensor, shown: Tensor, shifts: Tensor) -> Tensor:
        both = torch.cat([intensity, shown], 1).reshape(len(shown), 2, -1, *shown.shape[-2:])
        where = (points + functional.pad(shifts.flip(2), (0, 3 - n))[:, :, None, None, None]) * 2 / (both.shape[-1] - 1)
        return functional.grid_sample(both, where.flatten(1, 2), align_corners=True).unflatten(2, where.shape[1:3])

    fixed, inside = cut(batch.fixed[:, 2:3], batch.mask, 0 * shifts[:, :1]).unbind(1)
    moving, shown = cut(batch.moving[:, 2:3], batch.moving[:, 3:], shifts).unbind(1)
    seen = (inside > 0.5) & (shown > 0.999).all(1, keepdim=True)
    both = torch.cat([fixed, moving], 1) * seen
    return both - both.sum((3, 4), keepdim=True) / seen.sum((3, 4), keepdim=True).clamp(min=1) * seen


def _contestants(batch: Batch) -> Tensor:
    """[pair, shift, axis]: the truth, near misses of 2 to 5 mm, and high peaks of a band-passed search beyond them."""
    (count, n), truth = batch.shift.shape, batch.shift[:, None]
    directions = functional.normalize(torch.randn(count, _NEAR_MISSES, n, device=DEVICE), dim=2)
    misses = truth + directions * (2 + 3 * torch.rand(count, _NEAR_MISSES, 1, device=DEVICE)) / SPACING_MM[n]
    scores, shifts = search_scores(batch.fixed[:, :1], batch.mask, batch.moving[:, :1]), search_shifts(n)
    side = round(len(shifts) ** (1 / n))
    is_peak = functional.max_pool3d(scores.reshape(count, 1, -1, side, side), 3, 1, 1).flatten(1) == scores
    rank = scores + 2 * is_peak - 10 * ((shifts - truth).norm(dim=2) * SPACING_MM[n] < 5)
    peaks = shifts[rank.topk(2 * _FALSE_PEAKS).indices[:, torch.randperm(2 * _FALSE_PEAKS, device=DEVICE)]]
    # Off the lattice like the truth, or the sharpness of an uninterpolated patch would give them away.
    peaks = peaks[:, :_FALSE_PEAKS] + torch.rand(count, _FALSE_PEAKS, n, device=DEVICE) - 0.5
    return torch.cat([truth, misses, peaks], 1)
