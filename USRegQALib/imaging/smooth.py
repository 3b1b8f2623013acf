"""Gaussian smoothing that crops and thins out in the same pass; several times quicker than SciPy's on bytes."""

from functools import lru_cache
from typing import Any

import numpy as np
from numba import uint64
from numpy.typing import ArrayLike

from USRegQALib.arrays import Array
from USRegQALib.compiled import kernel
from USRegQALib.imaging.volume import readable


def smooth(
    voxels: Array, sigma: ArrayLike, stride: ArrayLike = 1, low: ArrayLike = 0, high: ArrayLike | None = None
) -> Array:
    """The smoothed [k, j, i] voxels at indices low, low + stride, ... below high, as float32. Edges repeat.

    The arguments are in voxels, one number or one for each of i, j and k.
    """
    size = np.array(voxels.shape[::-1])
    start, step = (np.full(3, each, np.int64) for each in (low, stride))
    count = -((start - (size if high is None else np.asarray(high))) // step)
    out = np.empty(count[::-1], np.float32)
    taps = [_taps(each if n > 1 else 0.0) for each, n in zip(np.full(3, sigma, float), size, strict=True)]
    _filter(readable(voxels)[0], *taps, start, step, out)
    return out


def seen_weight(seen: Array, sigma: ArrayLike) -> Array:
    """Normalised convolution: times this, a blur of values that are zero where unseen is the mean of the seen ones."""
    return seen / np.maximum(smooth(seen.view(np.uint8), sigma), np.float32(1e-3))


@lru_cache(maxsize=256)
def _taps(sigma: float) -> Array:
    reach = int(2.5 * sigma + 0.5)
    weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / max(sigma, 1e-3)) ** 2)
    return (weights / weights.sum()).astype(np.float32)


@kernel
def _filter(voxels: Array, taps_i: Array, taps_j: Array, taps_k: Array, low: Array, stride: Array, out: Array) -> None:
    nk, nj, ni = voxels.shape
    reach_i, reach_j, reach_k = len(taps_i) // 2, len(taps_j) // 2, len(taps_k) // 2
    span_i, span_j = (out.shape[2] - 1) * stride[0] + 1, (out.shape[1] - 1) * stride[1] + 1
    i0, i1 = max(low[0] - reach_i, 0), min(low[0] + span_i + reach_i, ni)
    j0, j1 = max(low[1] - reach_j, 0), min(low[1] + span_j + reach_j, nj)
    lead, width = i0 - (low[0] - reach_i), i1 - i0
    # Rows are padded to whole vectors, so that the loops over them have no slow tail.
    padded_span = (span_i + 31) // 32 * 32
    padded = (padded_span + 2 * reach_i + 31) // 32 * 32
    plane = np.zeros((j1 - j0, width), np.float32)
    wide = np.zeros((j1 - j0, padded), np.float32)
    row, line = np.empty(padded, np.float32), np.empty(padded_span, np.float32)
    flat_plane, flat_voxels = plane.reshape(-1), voxels.reshape(-1)
    width_out: Any = uint64(out.shape[2])
    runs, run = (1, plane.size) if width == ni else (j1 - j0, width)
    for k in range(out.shape[0]):
        flat_plane[:] = 0
        for t in range(len(taps_k)):
            source, weight = min(max(low[2] + k * stride[2] + t - reach_k, 0), nk - 1), taps_k[t]
            for j in range(runs):
                here, there = uint64(j * width), uint64((source * nj + j0 + j) * ni + i0)
                for i in range(uint64(run)):
                    flat_plane[here + i] += weight * np.float32(flat_voxels[there + i])
        for j in range(j1 - j0):
            for i in range(uint64(width)):
                wide[j, uint64(lead) + i] = plane[j, i]
            for i in range(lead):
                wide[j, i] = plane[j, 0]
            for i in range(lead + width, span_i + 2 * reach_i):
                wide[j, i] = plane[j, width - 1]
        for j in range(out.shape[1]):
            row[:] = 0
            for t in range(len(taps_j)):
                source, weight = min(max(low[1] + j * stride[1] + t - reach_j, 0), nj - 1) - j0, taps_j[t]
                for i in range(uint64(padded)):
                    row[i] += weight * wide[uint64(source), i]
            line[:] = 0
            for t in range(uint64(len(taps_i))):
                weight = taps_i[t]
                for i in range(uint64(padded_span)):
                    line[i] += weight * row[i + t]
            for i in range(width_out):
                out[k, j, i] = line[i * uint64(stride[0])]
