"""What the networks' training has in common: the loop, and the export to ONNX."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def fit(
    network: nn.Module,
    loss: Callable[[], Tensor],
    steps: int,
    rate: float,
    log: Callable[[str], None],
    more: Sequence[nn.Parameter] = (),
) -> None:
    """AdamW with one cycle of the learning rate. `loss` draws a batch each time it is called."""
    parameters = [*network.parameters(), *more]
    optimiser = torch.optim.AdamW(parameters, rate, weight_decay=0.02)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=steps, pct_start=0.08)
    total, every = 0.0, max(steps // 20, 1)
    for step in range(1, steps + 1):
        value = loss()
        optimiser.zero_grad()
        value.backward()
        nn.utils.clip_grad_norm_(parameters, 2.0)
        optimiser.step()
        schedule.step()
        total += value.item()
        if step % every == 0:
            log(f"step {step} of {steps}: loss {total / every:.3f}")
            total = 0.0


def export(network: nn.Module, example: Tensor, path: Path, names: tuple[str, str], free_axes: Sequence[int]) -> None:
    """Write ONNX whose one input and one output have these names, and any length along `free_axes`."""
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
