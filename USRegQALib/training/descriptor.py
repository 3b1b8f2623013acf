"""The descriptor networks, trained through the search: the true shift must win among all shifts."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from USRegQALib.registration.descriptor import INPUTS, MULTIPLE
from USRegQALib.training.batches import Batch, Batches, search_scores, search_shifts
from USRegQALib.training.networks import CONVOLUTION, DEVICE, Layout, Schedule, UNet, fit

_LAYOUTS = {2: Layout(32, 1, 64, (1, 2, 4, 8)), 3: Layout(16, 1, 48, (1, 2, 4, 1))}
_CHANNELS = {2: 4, 3: 3}
_BROAD_CELLS = {2: 7, 3: 3}
"""The width of the blur that a finished descriptor has taken away, in cells of four lattice points."""
_REFRAMED_POINTS = (-16, -8, 0, 8, 24)


class Descriptor(nn.Module):
    """Linear filters at full resolution, gated and added to by a U-net at half resolution.

    In training the target always lies near the middle of the picture, and the network learns to say so with a broad
    bump. Once `finished`, it takes everything that broad away again.
    """

    def __init__(self, dimensions: int) -> None:
        super().__init__()
        conv, layout, self.channels = CONVOLUTION[dimensions], _LAYOUTS[dimensions], _CHANNELS[dimensions]
        self.finished = False
        reach, cells = 3 if dimensions == 2 else 1, _BROAD_CELLS[dimensions]
        self.fine = conv(2, self.channels, 2 * reach + 1, padding=reach, bias=False)
        self.coarse = nn.Sequential(
            conv(INPUTS, layout.width, 4, 2, 1), UNet(dimensions, layout), conv(layout.width, 2 * self.channels, 1)
        )
        mean = nn.AvgPool2d if dimensions == 2 else nn.AvgPool3d
        self.blur = nn.Sequential(mean(MULTIPLE), mean(cells, 1, cells // 2), mean(cells, 1, cells // 2))
        with torch.no_grad():
            # Training starts from the plain band, which already works.
            self.fine.weight.mul_(0.5)[0, 0, *[reach] * dimensions] += 1

    def forward(self, inputs: Tensor) -> Tensor:
        seen = inputs[:, 3:].contiguous()
        gates, added = self.coarse(inputs).float().split(self.channels, dim=1)
        coarse = _enlarged(torch.cat([gates.sigmoid(), added], 1), 2)
        gates, added = coarse.contiguous().split(self.channels, dim=1)
        described = (self.fine(inputs[:, :2]).contiguous() * gates + added) * seen
        if not self.finished:
            return described
        broad = self.blur(described) / (self.blur(seen) + 1e-3)
        return described - _enlarged(broad, MULTIPLE) * seen


def _enlarged(values: Tensor, times: int) -> Tensor:
    """Linear interpolation. A volume takes two 2D passes, which are far quicker in onnxruntime than one in 3D."""
    if values.dim() == 4:
        return functional.interpolate(values, scale_factor=float(times), mode="bilinear")
    count, channels, _, rows, columns = values.shape
    planes = functional.interpolate(values.flatten(3), scale_factor=(float(times), 1.0), mode="bilinear")
    planes = _enlarged(planes.reshape(count, -1, rows, columns), times)
    return planes.reshape(count, channels, -1, times * rows, times * columns)


def train_descriptor(
    batches: Batches, main: Schedule, reframed: Schedule | None, log: Callable[[str], None]
) -> nn.Module:
    """`reframed` is a second stage on pictures of changing size, so that the network stops relying on their edges."""
    torch.manual_seed(0)
    network = Descriptor(batches.dimensions)

    def stage(describe: Callable[[Tensor], Tensor], schedule: Schedule, log_sharpness: float) -> None:
        learnt = nn.Parameter(torch.tensor(log_sharpness, device=DEVICE))
        fit(network, lambda count: _loss(describe, batches.draw(count), learnt.exp()), schedule, log, [learnt])

    stage(network, main, 1.0)
    network.finished = True
    if reframed:
        stage(partial(_in_another_frame, network, batches.rng), reframed, 1.3)
    return network


def _loss(describe: Callable[[Tensor], Tensor], batch: Batch, sharpness: Tensor) -> Tensor:
    """Cross-entropy over all shifts, of the correlation in units of its own spread, as the search ranks them."""
    n = batch.shift.shape[1]
    layout = torch.channels_last if n == 2 else torch.channels_last_3d
    with torch.autocast(DEVICE, torch.bfloat16):
        fixed, moving = (describe(each.contiguous(memory_format=layout)) for each in (batch.fixed, batch.moving))
    scores = search_scores(fixed, batch.mask, moving)
    nearness = -(search_shifts(n) - batch.shift[:, None]).square().sum(-1) / (2 * (0.55 if n == 3 else 0.9) ** 2)
    logits = sharpness * scores / scores.square().mean(1, keepdim=True).add(1e-6).sqrt()
    return functional.kl_div(logits.log_softmax(1), nearness.softmax(1), reduction="batchmean")


def _in_another_frame(network: nn.Module, rng: np.random.Generator, inputs: Tensor) -> Tensor:
    """The descriptors of pictures that were first cut, or extended by mirroring, by some points on each side."""
    pads = rng.choice(_REFRAMED_POINTS, 2 * inputs.dim() - 4)
    wider = functional.pad(inputs, pads.clip(0).tolist(), "reflect")
    described = network(functional.pad(wider, pads.clip(None, 0).tolist()))
    return functional.pad(described, (-pads).tolist())
