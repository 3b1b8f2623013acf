"""What the images say about the search's best match: the inputs of the error bounds.

A match near where the set-up put the patient is more credible than a far one. That is measured from the identity, never
from an initial or assessed transform, so a wrong transform cannot vouch for itself.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from USRegQALib.arrays import Array
from USRegQALib.imaging import rigid
from USRegQALib.imaging.region import SPACING_MM
from USRegQALib.quality import bootstrap, features
from USRegQALib.registration.match import Match, log_likelihood_ratio, shift_cost
from USRegQALib.registration.ncc import N, correlations, ncc_at
from USRegQALib.registration.optimiser import optimise, stepped
from USRegQALib.registration.reference import Reference, Stream
from USRegQALib.registration.samples import read_samples

DIRECTIONS = {
    "correlation": -1,
    "peak_height": -1,
    "search_height": -1,
    "steadiness": -1,
    "credence": -1,
    "credence_gap": -1,
    "peak_margin": -1,
    "rival_share": 1,
    "rival_gap": -1,
    "switches": 1,
    "shift_spread_mm": 1,
    "turn_spread_deg": 1,
    "weakest_direction": -1,
    "weakest_turn": -1,
    "distinctiveness": -1,
    "asymmetry": 1,
    "backward_mm": 1,
    "backward_deg": 1,
    "refined_mm": 1,
    "worst_orthant": -1,
    "agreeing_parts": -1,
    "core_correlation": -1,
    "lit": -1,
    "overlap": -1,
    "target_seen": -1,
}
"""Each piece of evidence, and whether more of it means a larger error (1) or a smaller one (-1)."""

_REPLICATES = 200
_RIVAL_MM = 5.0
_FAR_MM = 14.0
"""Beyond this from the identity all shifts are equally credible: the images may simply not share a frame."""


@dataclass(frozen=True, eq=False)
class Evidence:
    values: dict[str, float]
    replicates: Array
    """Poses from the bootstrap over blocks, each replicate on the peak that it finds strongest."""


def weigh(reference: Reference, match: Match, replicates: int) -> Evidence:
    region, samples, best = reference.region, reference.descriptor_samples, match.best
    n, pose, ncc = region.dimensions, best.optimum.pose, best.optimum.ncc
    correlation_map, moving, step_mm = match.correlation_map, match.correlation_map.moving, region.spacing_mm / 1.5
    scale = SPACING_MM[n] / region.spacing_mm

    probed, gradients = ncc_at(moving, samples, bootstrap.probes(pose, samples.free, step_mm))
    bare = bootstrap.curvature_from(gradients, step_mm)
    curvature = bare + np.diag(match.rotation_prior_weight * (1 - ncc**2) * (samples.free >= 3))
    weights = bootstrap.block_weights(
        len(best.sums), max(replicates, _REPLICATES), reference.rng(Stream.BLOCK_BOOTSTRAP)
    )
    resampled = [bootstrap.block_steps(peak.sums, weights, curvature) for peak in match.peaks]
    ratios = [
        log_likelihood_ratio(r[0], peak.overlap, match.noise) for r, peak in zip(resampled, match.peaks, strict=True)
    ]
    chosen = np.argmax(ratios, axis=0)
    poses = [
        stepped(match.peaks[p].optimum.pose, samples.free, np.clip(resampled[p][1][r], -10, 10))
        for r, p in enumerate(chosen[:replicates])
    ]
    steps = resampled[0][1][:_REPLICATES]
    spread, freedom = steps.T @ steps / len(steps), np.linalg.inv(bare)

    backward = _backward(reference, match)
    apart = correlation_map.distances_mm(correlation_map.shift_of(pose)) > _RIVAL_MM / scale
    top, rival = (float(correlation_map.scores.max(where=where, initial=0)) for where in (~apart, apart))
    rival_ncc = max([rival] + [peak.optimum.ncc * peak.overlap**0.5 for peak in match.peaks[1:]])
    height = ncc * best.overlap**0.5
    from_set_up = np.minimum(correlation_map.distances_mm(correlation_map.shift_of(region.frame_to_lps)), _FAR_MM)
    log_posterior = log_likelihood_ratio(correlation_map.scores, 1.0, match.noise) - shift_cost(from_set_up)
    own, others = (logsumexp(log_posterior[where]) if where.any() else -20.0 for where in (~apart, apart))
    shown = best.sums[:, N] > 0.3 * np.median(np.diff(samples.bounds)) * len(samples.values)
    values = {
        "correlation": ncc,
        "peak_height": height / match.noise,
        "search_height": top / match.noise,
        "steadiness": ncc / (resampled[0][0][:_REPLICATES].std() + 1e-3),
        "credence": own - logsumexp(-shift_cost(from_set_up)),
        "credence_gap": own - others,
        "peak_margin": (top - rival) / match.noise,
        "rival_share": rival_ncc / max(height, 1e-3),
        "rival_gap": (height - rival_ncc) / match.noise,
        "switches": np.mean(chosen[:_REPLICATES] != 0),
        "shift_spread_mm": np.sqrt(np.trace(spread[:n, :n])) * scale,
        "turn_spread_deg": np.degrees(np.sqrt(np.trace(spread[n:, n:])) / rigid.EQ3_RADIUS_MM),
        "weakest_direction": 1 / np.linalg.eigvalsh(freedom[:n, :n])[-1] / scale**2,
        "weakest_turn": 1 / np.linalg.eigvalsh(freedom[n:, n:])[-1],
        "distinctiveness": features.distinctiveness(-ncc, -probed[: 2 * n], step_mm * scale),
        "asymmetry": features.mirror_symmetry(-ncc, -probed[: 2 * n]),
        "backward_mm": backward[0] * scale,
        "backward_deg": backward[1],
        "refined_mm": max(rigid.difference(pose, best.found_at, np.zeros(3))[0] * scale, SPACING_MM[n]),
        "worst_orthant": features.orthant_scores(best.sums, samples, n).min(),
        "agreeing_parts": np.mean(correlations(best.sums[shown])[0] > 0.1) if shown.any() else 0,
        "core_correlation": _core_correlation(reference, match),
        "lit": _lit_share(reference, match),
        "overlap": best.overlap,
        "target_seen": region.seen_share,
    }
    return Evidence({name: float(values[name]) for name in DIRECTIONS}, np.array(poses))


def _backward(reference: Reference, match: Match) -> tuple[float, float]:
    """How far the match moves (mm, degrees) when the moving image is registered to the fixed one instead."""
    region, pose = reference.region, match.best.optimum.pose
    points = reference.descriptor_samples.points[:, ::2]
    samples = read_samples(match.correlation_map.moving, pose, points, region, "rigid", region.spacing_mm / 2)
    if len(samples.weights) < 50:
        return 20.0, 20.0
    back = optimise(reference.descriptors, samples, np.eye(4), 0.03, 20, match.rotation_prior_weight)
    return rigid.difference(back.pose, np.eye(4), np.zeros(3))


def _core_correlation(reference: Reference, match: Match) -> float:
    """The correlation in the target without its margin: its surroundings may match while it lies in shadow."""
    region = reference.region
    index_to_frame, size = region.lattice()
    moving = match.correlation_map.moving.on_grid(match.best.optimum.pose @ index_to_frame, size)[:, region.core]
    moving, fixed = np.nan_to_num(moving).ravel(), reference.template[:, region.core].ravel()
    return float(np.einsum("n,n", fixed, moving) / np.sqrt((fixed**2).sum() * (moving**2).sum() + 1e-12))


def _lit_share(reference: Reference, match: Match) -> float:
    """The share of the target that today still stands a third as far above black as it did on plan."""
    region, correlation_map = reference.region, match.correlation_map
    index_to_frame, size = region.lattice()
    plan = reference.intensities.on_grid(index_to_frame, size)[0, region.core] - reference.scan.black
    today = correlation_map.intensities.on_grid(match.best.optimum.pose @ index_to_frame, size)[0, region.core]
    # The offset, in standard deviations, keeps a target that is black on both days from counting as shadow.
    lit = today - correlation_map.black + 0.2 > (plan + 0.2) / 3
    return int(lit.sum()) / max(int(np.isfinite(plan).sum()), 1)
