"""The descriptor networks, trained through the search: the true shift must win among all shifts."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from USRegQALib.registration.descriptor import INPUTS, network_inputs
from USRegQALib.training.crops import REACH, Crop
from USRegQALib.training.networks import DEVICE, fit

_WIDTHS = {2: (24, 48, 4), 3: (16, 32, 3)}
"""Channels at half resolution, at a quarter, and in the descriptor."""
_BATCH = {2: 4, 3: 1}


class Descriptor(nn.Module):
    """Linear filters at full resolution, gated and added to by a small U-net at half resolution."""

    def __init__(self, dimensions: int) -> None:
        super().__init__()
        conv, up = (nn.Conv2d, nn.ConvTranspose2d) if dimensions == 2 else (nn.Conv3d, nn.ConvTranspose3d)
        half, quarter, self.channels = _WIDTHS[dimensions]
        self.mode = "bilinear" if dimensions == 2 else "trilinear"
        reach = 3 if dimensions == 2 else 1
        self.fine = conv(2, self.channels, 2 * reach + 1, padding=reach, bias=False)
        self.down = nn.Sequential(conv(INPUTS, half, 4, 2, 1), nn.ReLU(), conv(half, half, 3, padding=1), nn.ReLU())
        self.context = nn.Sequential(
            conv(half, quarter, 2, 2),
            nn.ReLU(),
            conv(quarter, quarter, 3, padding=1),
            nn.ReLU(),
            conv(quarter, quarter, 3, padding=2, dilation=2),
            nn.ReLU(),
            up(quarter, half, 2, 2),
        )
        self.head = nn.Sequential(conv(half, half, 3, padding=1), nn.ReLU(), conv(half, 2 * self.channels, 1))
        with torch.no_grad():
            # Training starts from the plain band, which already works.
            self.fine.weight.mul_(0.5)[0, 0, *[reach] * dimensions] += 1

    def forward(self, inputs: Tensor) -> Tensor:
        half = self.down(inputs)
        gates, added = self.head(half + self.context(half)).float().split(self.channels, dim=1)
        coarse = functional.interpolate(torch.cat([gates.sigmoid(), added], 1), scale_factor=2, mode=self.mode)
        gates, added = coarse.split(self.channels, dim=1)
        return (self.fine(inputs[:, :2]).float() * gates + added) * inputs[:, 3:]


def train_descriptor(crops: Sequence[Crop], dimensions: int, steps: int, log: Callable[[str], None]) -> Descriptor:
    torch.manual_seed(0)
    rng, network = np.random.default_rng(0), Descriptor(dimensions).to(DEVICE)
    sharpness = nn.Parameter(torch.tensor(1.0, device=DEVICE))

    def loss() -> Tensor:
        batch = [_augmented(crops[n], dimensions, rng) for n in rng.integers(len(crops), size=_BATCH[dimensions])]
        fixed, mask, moving, shift = (torch.from_numpy(np.array(each)).to(DEVICE) for each in zip(*batch, strict=True))
        return search_loss(network, fixed, mask, moving, shift, sharpness.exp())

    fit(network, loss, steps, 1.2e-3, log, [sharpness])
    return network.cpu().eval()


def search_loss(
    network: nn.Module, fixed: Tensor, mask: Tensor, moving: Tensor, shift: Tensor, sharpness: Tensor
) -> Tensor:
    """Cross-entropy over all shifts, of the correlation in units of its own spread, as the search ranks them."""
    n = shift.shape[1]
    layout = torch.channels_last if n == 2 else torch.channels_last_3d
    with torch.autocast(DEVICE, torch.bfloat16):
        template = network(fixed.contiguous(memory_format=layout)) * mask
        today = network(moving.contiguous(memory_format=layout))
    axes, size, count = tuple(range(-n, 0)), moving.shape[2:], 2 * REACH[n] + 1

    def correlate(small: Tensor, large: Tensor) -> Tensor:
        spectrum = torch.fft.rfftn(large, dim=axes) * torch.fft.rfftn(small, size, dim=axes).conj()
        return torch.fft.irfftn(spectrum.sum(1), size, dim=axes)[:, *[slice(count)] * n].flatten(1)

    own = template.square().flatten(1).sum(1, keepdim=True)
    energy = torch.maximum(correlate(mask, today.square().sum(1, keepdim=True)), 0.3 * own)
    scores = correlate(template, today) / (own * energy + 1e-9).sqrt()
    shifts = torch.cartesian_prod(*[torch.arange(count, device=DEVICE) - REACH[n]] * n)
    nearness = -(shifts - shift[:, None]).square().sum(-1) / (2 * (0.55 if n == 3 else 0.9) ** 2)
    logits = sharpness * scores / scores.square().mean(1, keepdim=True).add(1e-6).sqrt()
    return functional.kl_div(logits.log_softmax(1), nearness.softmax(1).float(), reduction="batchmean")


def _augmented(crop: Crop, n: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """The crop with its axes swapped and mirrored at random, and each image's grey scale bent."""
    order, signs = 3 - n + rng.permutation(n), rng.choice([-1, 1], n)

    def turned(array: np.ndarray) -> np.ndarray:
        return np.flip(array.transpose(*range(3 - n), *order), tuple(3 - n + np.flatnonzero(signs < 0)))

    def inputs(values: np.ndarray) -> np.ndarray:
        bend = np.float32(rng.uniform(0.01, 0.5) * rng.choice([-0.4, 1]))
        bent = np.expm1(bend * turned(values).astype(np.float32)) / bend
        bent = (bent + np.float32(rng.normal(0, 0.3))) * np.float32(rng.uniform(0.7, 1.3))
        return network_inputs(bent, n).reshape(INPUTS, *bent.shape[-n:])

    mask = turned(crop.mask).reshape(1, *crop.mask.shape[-n:]).astype(np.float32)
    return inputs(crop.fixed), mask, inputs(crop.moving), (crop.shift[order] * signs).astype(np.float32)
