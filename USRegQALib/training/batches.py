"""Batches of pairs, cut from any two views of a subject on the device that trains."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from USRegQALib.arrays import Array
from USRegQALib.training.networks import DEVICE
from USRegQALib.training.views import REACH, STEPS_PER_UNIT, VIEWS, WIDTH


class Batch(NamedTuple):
    fixed: Tensor
    mask: Tensor
    moving: Tensor
    """All three are [pair, channel, (k,) j, i]."""
    shift: Tensor
    """(pairs, dimensions), slowest axis first: the truth, in lattice points from the middle of the search."""


class Batches:
    def __init__(self, views: Array, offsets: Sequence[Array]) -> None:
        """`views` and `offsets` hold what `views_of` and `offsets_of` give for each subject."""
        self.views, self.offsets = torch.from_numpy(views).to(DEVICE), np.array(offsets)
        self.dimensions, self.rng = self.offsets.shape[2], np.random.default_rng(0)

    def draw(self, count: int) -> Batch:
        """`count` pairs, with their axes swapped and mirrored at random."""
        n, rng = self.dimensions, self.rng
        who, first = rng.integers(len(self.views), size=count), rng.integers(VIEWS, size=count)
        second = (first + rng.integers(1, VIEWS, count)) % VIEWS
        cuts = np.rint(self.offsets[who, first]).astype(int) + rng.integers(-1, 2, (count, n))
        windows = [[slice(low, low + WIDTH[n]) for low in cut + REACH[n]] for cut in cuts]
        fixed = torch.stack([self.views[s, v, :, *window] for s, v, window in zip(who, first, windows, strict=True)])
        moving = torch.stack([self.views[s, v, :-1] for s, v in zip(who, second, strict=True)])
        order, signs = rng.permutation(n), rng.choice([-1, 1], n)
        fixed, moving = (
            each.permute(0, 1, *(2 + order)).flip((2 + np.flatnonzero(signs < 0)).tolist()) / STEPS_PER_UNIT
            for each in (fixed, moving)
        )
        shift = (cuts + self.offsets[who, second] - self.offsets[who, first])[:, order] * signs
        return Batch(fixed[:, :-1], fixed[:, -1:], moving, on_device(shift))


def on_device(values: Array) -> Tensor:
    return torch.tensor(values.astype(np.float32)).to(DEVICE, non_blocking=True)


def search_shifts(dimensions: int) -> Tensor:
    """(shifts, dimensions): what each column of `search_scores` stands for."""
    return torch.cartesian_prod(
        *[torch.arange(-REACH[dimensions], REACH[dimensions] + 1.0, device=DEVICE)] * dimensions
    )


def search_scores(fixed: Tensor, mask: Tensor, moving: Tensor) -> Tensor:
    """(pairs, shifts): what `registration.search.correlate` gives, in a form that can be differentiated."""
    template = fixed * mask
    own = template.square().flatten(1).sum(1, keepdim=True)
    energy = torch.maximum(_Correlation.apply(mask, moving.square().sum(1, keepdim=True)).flatten(1), 0.3 * own)
    return _Correlation.apply(template, moving).flatten(1) / (own * energy + 1e-6).sqrt()


class _Correlation(torch.autograd.Function):
    """Summed over channels, wherever the small image fits into the large one.

    PyTorch's own derivative of a real FFT is a complex one, which would take half of the training's time.
    """

    @staticmethod
    def forward(context: Any, small: Tensor, large: Tensor) -> Tensor:
        size, context.sizes = large.shape[2:], (small.shape[2:], large.shape[2:])
        context.spectra = [torch.fft.rfftn(each.contiguous(), size) for each in (small, large)]
        full = torch.fft.irfftn((context.spectra[0].conj() * context.spectra[1]).sum(1), size)
        return full[:, *(slice(outer - inner + 1) for inner, outer in zip(*context.sizes, strict=True))]

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor]:
        (small, large), (inner, size) = context.spectra, context.sizes
        spectrum = torch.fft.rfftn(gradients[0][:, None], size)
        for_small = None
        if context.needs_input_grad[0]:
            for_small = torch.fft.irfftn(large * spectrum.conj(), size)[:, :, *map(slice, inner)]
        return for_small, torch.fft.irfftn(small * spectrum, size)
