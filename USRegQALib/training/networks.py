"""What the networks' training has in common: the loop, and the export to ONNX."""

import warnings
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import onnx
import torch
from onnxruntime import quantization
from torch import Tensor, nn
from torch.nn import functional

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
CONVOLUTION = {2: nn.Conv2d, 3: nn.Conv3d}


@dataclass(frozen=True)
class Schedule:
    steps: int
    pairs: int
    """In each step's batch."""
    rate: float = 1.5e-3


@dataclass(frozen=True)
class Layout:
    width: int
    depth: int
    """Channels at the U-net's own resolution, and convolutions there before and after the context."""
    context_width: int
    dilations: tuple[int, ...]
    """Channels at half that resolution, and the dilation of each convolution there."""


class UNet(nn.Module):
    """Two levels of residual convolutions."""

    def __init__(self, dimensions: int, layout: Layout) -> None:
        super().__init__()
        conv, up = CONVOLUTION[dimensions], nn.ConvTranspose2d if dimensions == 2 else nn.ConvTranspose3d
        width, wide = layout.width, layout.context_width

        def residual(*layers: nn.Module) -> nn.Module:
            return _Residual(nn.ReLU(), *layers)

        context = [residual(conv(wide, wide, 3, padding=each, dilation=each)) for each in layout.dilations]
        self.layers = nn.Sequential(
            *(residual(conv(width, width, 3, padding=1)) for _ in range(layout.depth)),
            residual(conv(width, wide, 2, 2), *context, nn.ReLU(), up(wide, width, 2, 2)),
            *(residual(conv(width, width, 3, padding=1)) for _ in range(max(layout.depth, 1))),
            nn.LeakyReLU(0.2),
        )

    def forward(self, inputs: Tensor) -> Tensor:
        return self.layers(inputs)


class _Residual(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


def fit(
    network: nn.Module,
    loss: Callable[[int], Tensor],
    schedule: Schedule,
    log: Callable[[str], None],
    more: Sequence[nn.Parameter] = (),
) -> None:
    """Train the network and leave it on the processor. `loss` draws a batch of so many pairs each time it is called."""
    steps, parameters = schedule.steps, [*network.to(DEVICE).parameters(), *more]
    wide = [each for each in parameters if each.dim() > 2 and min(each.shape[:2]) >= 16]
    rest = [each for each in parameters if all(each is not other for other in wide)]
    # Muon, which learns faster than Adam here, takes only matrices: these share their memory with the kernels.
    matrices = [nn.Parameter(each.data.view(len(each), -1)) for each in wide]
    optimisers = (
        torch.optim.AdamW(rest, betas=(0.9, 0.98), weight_decay=0.02),
        torch.optim.Muon(matrices, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
    )
    total, every = torch.zeros((), device=DEVICE), max(steps // 20, 1)
    for step in range(1, steps + 1):
        value = loss(schedule.pairs)
        for each in parameters:
            each.grad = None
        value.backward()
        nn.utils.clip_grad_norm_(parameters, 2.0)
        for matrix, kernel in zip(matrices, wide, strict=True):
            assert kernel.grad is not None
            matrix.grad = kernel.grad.flatten(1)
        rate = schedule.rate * min(step / (0.04 * steps), 1.3 * (1 - (step - 1) / steps), 1)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = rate
            optimiser.step()
        total += value.detach()
        if step % every == 0:
            log(f"step {step} of {steps}: loss {total.item() / every:.3f}")
            total.zero_()
    network.cpu().eval()


def _by_planes(network: nn.Module) -> nn.Module:
    """A copy for one volume at a time, whose padded 3D convolutions are 2D ones, which onnxruntime runs faster."""
    network = deepcopy(network)
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.Conv3d) and any(child.padding):
                setattr(parent, name, _PlaneConvolution(child))
    return network


class _PlaneConvolution(nn.Module):
    """The planes are the batch, and each is given its neighbours as further channels."""

    def __init__(self, original: nn.Conv3d) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(original.weight.transpose(1, 2).flatten(1, 2)), original.bias
        self.stride, self.pad, self.dilation = original.stride[0], int(original.padding[0]), original.dilation[0]

    def forward(self, volume: Tensor) -> Tensor:
        planes = functional.pad(volume.squeeze(0).transpose(0, 1), (0, 0, 0, 0, 0, 0, self.pad, self.pad))
        span = (self.weight.shape[-1] - 1) * self.dilation
        stack = [planes[first : first - span or None : self.stride] for first in range(0, span + 1, self.dilation)]
        found = functional.conv2d(torch.cat(stack, 1), self.weight, self.bias, self.stride, self.pad, self.dilation)
        return found.transpose(0, 1).unsqueeze(0)


def export(network: nn.Module, example: Tensor, path: Path, names: tuple[str, str], free_axes: Sequence[int]) -> None:
    """Write ONNX whose one input and one output have these names, and any length along `free_axes`."""
    network = _by_planes(network)
    axes = {name: {axis: f"{name}_{axis}" for axis in free_axes} for name in names}
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter: the newer one stores the paths of source files in the model.
        torch.onnx.export(
            network.eval(),
            (example,),
            path,
            input_names=names[:1],
            output_names=names[1:],
            dynamic_axes=axes,
            opset_version=17,
            dynamo=False,
        )


def quantise(path: Path, examples: Sequence[Tensor], part: str) -> None:
    """Make an exported network's convolutions within that part 8-bit ones, with ranges from the `examples`.

    Weights take only 7 bits, so that the sums cannot saturate on any processor.
    """
    graph = onnx.load(path).graph
    feeds = ({graph.input[0].name: each.cpu().numpy()} for each in examples)
    quantization.quantize_static(
        path,
        path,
        SimpleNamespace(get_next=lambda: next(feeds, None)),
        quantization.QuantFormat.QOperator,
        nodes_to_quantize=[node.name for node in graph.node if node.op_type == "Conv" and part in node.name],
        activation_type=quantization.QuantType.QUInt8,
        per_channel=True,
        reduce_range=True,
    )
