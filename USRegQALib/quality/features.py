"""The features of Shams's section II.C. The cost J is -NCC, and intensities are normalised beforehand."""

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging.volume import Volume
from USRegQALib.quality.bootstrap import probes
from USRegQALib.registration.ncc import S_F, S_FF, S_G, S_GG, N, block_sums, correlations, ncc_at
from USRegQALib.registration.samples import FREE, Samples

PROBE_MM = 2.0
"""The paper's step s, as a distance by Eq. 3."""
_BINS = 32


def paper_features(moving: Volume, samples: Samples, pose: Array, dimensions: int) -> dict[str, float]:
    """All of them, by the paper's names. Sums are divided by N, since N differs from one 2D target to the next."""
    blocks = block_sums(moving, samples, pose)
    total = blocks.sum(axis=0)
    ncc = float(correlations(total[None])[0][0])
    s = total / max(total[N], 1)
    # In 3D, two of Eq. 3's six points lie on the axis of a rotation and do not move.
    arc_mm = np.where((samples.free >= 3) & (dimensions == 3), 1.5, 1.0) * PROBE_MM
    costs = -ncc_at(moving, samples, probes(pose, samples.free, arc_mm))[0]
    orthants = orthant_scores(blocks, samples, dimensions)
    information, divergence = _histogram_features(samples.values[0], moving.at(samples.points, pose)[0])
    contrasts = np.sqrt(np.maximum(s[[S_FF, S_GG]] - s[[S_F, S_G]] ** 2, 0))
    shape = distinctiveness(-ncc, costs, PROBE_MM), mirror_symmetry(-ncc, costs)
    spread = orthants.min(), orthants.max(), np.ptp(orthants)
    values = (ncc, total[N] / samples.values.size, *s[S_F : S_GG + 1], *contrasts, *shape, *costs, *orthants, *spread)
    names = feature_names(dimensions, "rigid" if len(samples.free) > dimensions else "translation")
    return dict(zip(names, map(float, (*values, information, divergence)), strict=True))


def feature_names(dimensions: int, motion: str) -> list[str]:
    return [
        *("NCC", "N", "S_f", "S_g", "S_ff", "S_fg", "S_gg", "C_f", "C_g", "DO", "MS"),
        *(f"DissimProbes[{n}]" for n in range(2 * len(FREE[dimensions, motion]))),
        *(f"OrthantScores[{n}]" for n in range(2**dimensions)),
        *("MinOrthantScores", "MaxOrthantScores", "OrthantScoreRange", "MI", "KL"),
    ]


def distinctiveness(cost: float, probed: Array, step_mm: float) -> float:
    """Eq. 6, the distinctiveness of the optimum. `probed` holds J one step up and down each parameter."""
    return float((probed.reshape(-1, 2).mean(axis=1) - cost).mean() / (2 * step_mm))


def mirror_symmetry(cost: float, probed: Array) -> float:
    """Eq. 7 and 8, capped where the cost is flat and the ratio has no meaning."""
    pairs = probed.reshape(-1, 2)
    middle = pairs.mean(axis=1)
    ratios = ((pairs - middle[:, None]) ** 2).sum(axis=1) / ((cost - middle) ** 2 + 1e-12)
    return float(min(ratios.mean() / 2, 100))


def orthant_scores(blocks: Array, samples: Samples, dimensions: int) -> Array:
    """The NCC in each quadrant or octant about the target's centre; 0 in one that is empty."""
    orthant = (samples.block_centres[:, :dimensions] > 0) @ 2 ** np.arange(dimensions)
    return correlations((orthant == np.arange(2**dimensions)[:, None]).astype(float) @ blocks)[0]


def _histogram_features(fixed: Array, moving: Array) -> tuple[float, float]:
    """Mutual information, and the Kullback-Leibler divergence of the moving intensities from the fixed, in nats."""
    seen = np.isfinite(moving)
    rows, columns = (np.clip((v[seen] + 4) * (_BINS / 8), 0, _BINS - 1).astype(np.intp) for v in (fixed, moving))
    joint = np.bincount(rows * _BINS + columns, minlength=_BINS**2).reshape(_BINS, _BINS) + 1e-3
    joint /= joint.sum()
    p, q = joint.sum(axis=1), joint.sum(axis=0)
    return float((joint * np.log(joint / np.outer(p, q))).sum()), float((p * np.log(p / q)).sum())
