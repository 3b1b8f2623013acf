"""The network that scores a patch pair, shipped or the user's own, and the check of its contract."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.registration.patches import SIDE
from USRegQALib.runtime import MODELS, read_model, session

_BATCH = 32
_SCORE_PER_NAT = 0.3
"""What a factor of e in the search's odds is worth in the shipped networks' mean score. Others' scale is unknown."""
_CONTRACT = "it must take float32 pairs of shape (any number, 2, 64, 64) and give one score for each, higher for alike"


class PatchNetwork:
    def __init__(self, model: bytes, score_per_nat: float = 0.0) -> None:
        self.score_per_nat = score_per_nat
        self._session = session(model, heavy=True)
        (self._input,) = self._session.get_inputs()

    def scores(self, pairs: Array) -> Array:
        batches = (pairs[start : start + _BATCH] for start in range(0, len(pairs), _BATCH))
        return np.concatenate([self._session.run(None, {self._input.name: b})[0].reshape(len(b)) for b in batches])


def load_patch_network(path: str | None, dimensions: int) -> PatchNetwork:
    file = MODELS / f"patches-{dimensions}d.onnx" if path is None else Path(path)
    return _checked(read_model(file, "patch network"), str(file), _SCORE_PER_NAT * (path is None))


@lru_cache(maxsize=2)
def _checked(model: bytes, name: str, score_per_nat: float) -> PatchNetwork:
    noise = np.random.default_rng(0).normal(size=(8, 2, SIDE // 4, SIDE // 4)).astype(np.float32)
    unlike = noise.repeat(4, axis=2).repeat(4, axis=3)
    try:
        network = PatchNetwork(model, score_per_nat)
        low, high = network.scores(unlike[:7]), network.scores(unlike[:, [0, 0]])
    except Exception as error:  # onnxruntime's errors share no other base.
        cause = " ".join(str(error).split())[:160]
        raise InputError(f"The patch network {name} cannot be used: {_CONTRACT} ({cause}).") from error
    if not (np.isfinite([*low, *high]).all() and high.mean() > low.mean()):
        raise InputError(f"The patch network {name} does not score identical patches above unrelated ones.")
    return network
