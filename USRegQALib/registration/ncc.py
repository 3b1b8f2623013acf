"""The one similarity kernel: sampled normalised cross-correlation and its gradient, block by block."""

import numpy as np
from numba import uint64

from USRegQALib.arrays import Array
from USRegQALib.compiled import kernel
from USRegQALib.imaging.volume import Volume, interpolate
from USRegQALib.registration.samples import Samples

N, S_F, S_G, S_FF, S_FG, S_GG = range(6)
"""Columns of `block_sums`, named as in Shams's Eq. 4. Then come, for each parameter, the sums of J, J f and J g."""


@kernel
def block_sums(moving: Volume, samples: Samples, pose: Array) -> Array:
    """(blocks, columns) sums over the points that the moving image shows at `pose`. Sums of blocks add up."""
    f, jacobians, bounds = samples.values, samples.jacobians, samples.bounds
    g = np.empty_like(f)
    interpolate(moving, pose, samples.points, g)
    sums = np.zeros((len(bounds) - 1, 6 + 3 * len(jacobians)))
    w = np.empty(f.shape[1], np.float32)
    zero = np.float32(0)
    for c in range(len(f)):
        for n in range(uint64(len(w))):
            seen = abs(g[c, n]) < np.float32(np.inf)
            w[n] = samples.weights[n] if seen else zero
            g[c, n] = g[c, n] if seen else zero
        for block in range(len(sums)):
            start, stop = uint64(bounds[block]), uint64(bounds[block + 1])
            count = sf = sg = sff = sfg = sgg = zero
            for n in range(start, stop):
                wf, wg = w[n] * f[c, n], w[n] * g[c, n]
                count, sf, sg = count + w[n], sf + wf, sg + wg
                sff, sfg, sgg = sff + wf * f[c, n], sfg + wf * g[c, n], sgg + wg * g[c, n]
            for column, value in enumerate((count, sf, sg, sff, sfg, sgg)):
                sums[block, column] += value
            for p in range(len(jacobians)):
                sj = sjf = sjg = zero
                for n in range(start, stop):
                    wj = w[n] * jacobians[p, c, n]
                    sj, sjf, sjg = sj + wj, sjf + wj * f[c, n], sjg + wj * g[c, n]
                sums[block, 6 + 3 * p] += sj
                sums[block, 7 + 3 * p] += sjf
                sums[block, 8 + 3 * p] += sjg
    return sums


@kernel
def correlations(sums: Array) -> tuple[Array, Array]:
    """For each row of sums, the NCC (Shams's Eq. 4 and 5) and its gradient; zero where either side is constant.

    The gradient is the inverse compositional one: it uses the fixed image's Jacobians, which never change.
    """
    ncc, gradient = np.zeros(len(sums)), np.zeros((len(sums), (sums.shape[1] - 6) // 3))
    for row in range(len(sums)):
        s = sums[row]
        mean_f, mean_g = s[S_F] / s[N], s[S_G] / s[N]
        ff, gg = s[S_FF] - s[S_F] * mean_f, s[S_GG] - s[S_G] * mean_g
        if s[N] > 2 and ff > 1e-5 * s[S_FF] and gg > 1e-5 * s[S_GG]:
            ncc[row] = min(max((s[S_FG] - s[S_F] * mean_g) / np.sqrt(ff * gg), -1.0), 1.0)
            for p in range(gradient.shape[1]):
                jf, jg = s[7 + 3 * p] - s[6 + 3 * p] * mean_f, s[8 + 3 * p] - s[6 + 3 * p] * mean_g
                gradient[row, p] = ncc[row] * jf / ff - jg / np.sqrt(ff * gg)
    return ncc, gradient


def ncc_at(moving: Volume, samples: Samples, poses: Array) -> tuple[Array, Array]:
    """The NCC over the whole region, and its gradient, at each of a stack of poses."""
    return correlations(np.array([block_sums(moving, samples, pose).sum(axis=0) for pose in poses]))


def overlap(sums: Array, samples: Samples) -> float:
    """The share of the points that the moving image shows."""
    return float(sums[..., N].sum() / max(samples.values.size, 1))
