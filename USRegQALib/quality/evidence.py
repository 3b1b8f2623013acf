"""What the images say about the search's best match: the inputs of the error bounds.

A match near where the set-up put the patient is more credible than a far one. That is measured from the identity, never
from an initial or assessed transform, so a wrong transform cannot vouch for itself.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from USRegQALib.arrays import Array
from USRegQALib.compiled import at_once
from USRegQALib.imaging import rigid
from USRegQALib.imaging.region import SPACING_MM
from USRegQALib.quality import bootstrap, features, thresholds
from USRegQALib.quality.distortion import Distortion, distortion_of
from USRegQALib.registration.body import Body
from USRegQALib.registration.descriptor import TEXTURE
from USRegQALib.registration.match import SAME_PEAK_MM, Match, log_likelihood_ratio, shift_cost
from USRegQALib.registration.ncc import N, correlations, ncc_at
from USRegQALib.registration.optimiser import optimise, stepped
from USRegQALib.registration.pair import Pair
from USRegQALib.registration.reference import Reference, Stream
from USRegQALib.registration.samples import read_samples

_MEASURES = (
    ("correlation", -1, "the strength of the match"),
    ("peak_height", -1, "the strength of the match"),
    ("search_height", -1, "the strength of the match"),
    ("steadiness", -1, "the strength of the match"),
    ("credence", -1, "the strength of the match"),
    ("credence_gap", -1, "the lead over other alignments"),
    ("peak_margin", -1, "the lead over other alignments"),
    ("rival_share", 1, "the lead over other alignments"),
    ("rival_gap", -1, "the lead over other alignments"),
    ("switches", 1, "the lead over other alignments"),
    ("shift_spread_mm", 1, "the sharpness of the match"),
    ("turn_spread_deg", 1, "the sharpness of the match"),
    ("weakest_direction", -1, "the sharpness of the match"),
    ("weakest_turn", -1, "the sharpness of the match"),
    ("distinctiveness", -1, "the sharpness of the match"),
    ("asymmetry", 1, "the sharpness of the match"),
    ("backward_mm", 1, "the agreement with the reverse registration"),
    ("backward_deg", 1, "the agreement with the reverse registration"),
    ("refined_mm", 1, "the sharpness of the match"),
    ("worst_orthant", -1, "the agreement across the target"),
    ("agreeing_parts", -1, "the agreement across the target"),
    ("core_correlation", -1, "the agreement across the target"),
    ("lit", -1, "the shadow on the target"),
    ("overlap", -1, "how much of the target is in view"),
    ("target_seen", -1, "how much of the target is in view"),
    ("centre_height", -1, "the agreement at the target's centre"),
    ("centre_share", -1, "the agreement at the target's centre"),
    ("centre_drift_mm", 1, "the agreement at the target's centre"),
    ("centre_rival_lead", 1, "the agreement at the target's centre"),
    ("centre_log_odds", 1, "the agreement at the target's centre"),
    ("body_log_odds", -1, "the lead over other alignments"),
    ("orientation_margin", -1, "the lead over a mirrored or turned image"),
    ("reoriented_lead", 1, "the lead over a mirrored or turned image"),
    ("stretch", 1, "the change of the target's shape"),
    ("stretched_lead", 1, "the change of the target's shape"),
    ("reverberation", 1, "the amount of reverberation"),
    ("outer_mm", 1, None),
    ("body_points", 1, None),
    ("coarseness", 1, None),
    ("texture_correlation", -1, "the strength of the match"),
    ("texture_height", -1, "the strength of the match"),
    ("texture_drift_mm", 1, "the agreement between the outline and the texture"),
)
DIRECTIONS = {name: side for name, side, _ in _MEASURES}
"""Each piece of evidence, and whether more of it means a larger error (1) or a smaller one (-1)."""
IN_WORDS = {name: phrase for name, _, phrase in _MEASURES if phrase}
"""What a user is told when one is worse than any in calibration. The others describe the target, and have no limit."""

_MOST_LOG_ODDS = 20.0
_REPLICATES = 200
RIVAL_MM = 5.0
_FAR_MM = 14.0
"""Beyond this from the identity all shifts are equally credible: the images may simply not share a frame."""


@dataclass(frozen=True, eq=False)
class Evidence:
    values: dict[str, float]
    replicates: Array
    """Poses from the block bootstrap, each replicate on the peak that it finds strongest."""
    distortion: Distortion
    rival_mm: float | None
    """The distance to another alignment that fits about as well, if there is one."""
    centre_mm: float | None
    """Where the centre does not confirm the match, the distance to its own best peak."""


def weigh(pair: Pair, body: Body, replicates: int) -> Evidence:
    (values, poses, rival_mm), distortion = at_once(
        lambda: _of_match(body.match, replicates), lambda: distortion_of(body.whole, pair.moving)
    )
    values |= _of_body(body) | {"reverberation": pair.reverberation} | vars(distortion)
    centre_mm, n = None, pair.reference.region.dimensions
    if (
        values["centre_share"] < thresholds.LEAST_CENTRE_SHARE
        and values["centre_height"] < thresholds.CLEAR_CENTRE_HEIGHT[n]
        and values["centre_drift_mm"] >= thresholds.CENTRE_AGREES_MM[n]
    ):
        centre_mm = max((max(each.apart_mm, each.drift_mm) for each in body.inner), default=None)
    return Evidence({name: float(values[name]) for name in DIRECTIONS}, poses, distortion, rival_mm, centre_mm)


def _of_body(body: Body) -> dict[str, float]:
    """Whether the centre goes with the body. A body that has no inner parts is its own centre."""
    region, ncc = body.match.reference.region, body.match.best.optimum.ncc
    inner = [(each.ncc, each.match.search.noise) for each in body.inner] or [(ncc, body.match.search.noise)]
    far = [each for each in body.inner if each.apart_mm > SAME_PEAK_MM]
    return {
        "centre_height": min(its / noise for its, noise in inner),
        "centre_share": min(min(its for its, _ in inner) / max(ncc, 1e-3), 1),
        "centre_drift_mm": max((each.drift_mm for each in body.inner), default=0),
        "centre_rival_lead": max([0, *((each.match.best.height - each.ncc) / each.match.search.noise for each in far)]),
        "centre_log_odds": max([-_MOST_LOG_ODDS, *(each.log_odds for each in body.inner)]),
        "body_log_odds": min(body.log_odds, _MOST_LOG_ODDS),
        "outer_mm": body.outer_mm,
        "body_points": int(np.count_nonzero(region.mask)),
    }


def _of_match(match: Match, replicates: int) -> tuple[dict[str, float], Array, float | None]:
    reference, best, searched, noise = match.reference, match.best, match.correlation_map, match.search.noise
    region, samples = reference.region, reference.descriptor_samples
    n, pose, ncc, step_mm = region.dimensions, best.optimum.pose, best.optimum.ncc, region.spacing_mm / 1.5
    scale = SPACING_MM[n] / region.spacing_mm

    probed, gradients = ncc_at(searched.moving, samples, bootstrap.probes(pose, samples.free, step_mm))
    bare = bootstrap.curvature_from(gradients, step_mm)
    curvature = bare + np.diag(match.search.rotation_prior_weight * (1 - ncc**2) * (samples.free >= 3))
    chosen, resampled_ncc, steps = _resampled(match, curvature, _REPLICATES, Stream.BLOCK_BOOTSTRAP)
    spread, freedom = steps[0].T @ steps[0] / _REPLICATES, np.linalg.inv(bare)
    own_peaks, _, own_steps = _resampled(match, curvature, replicates, Stream.DISPERSION_BLOCKS)
    poses = [
        stepped(match.peaks[peak].optimum.pose, samples.free, own_steps[peak, replicate].clip(-10, 10))
        for replicate, peak in enumerate(own_peaks)
    ]

    backward, distances_mm = _backward(reference, match), searched.distances_mm(searched.shift_of(pose))
    apart = distances_mm > RIVAL_MM / scale
    top, runner_up = searched.scores.max(where=~apart, initial=0), np.where(apart, searched.scores, 0).argmax()
    rival = max(searched.scores.flat[runner_up] * apart.flat[runner_up], 0)
    rivals = [(peak.height, np.linalg.norm((peak.optimum.pose - pose)[:3, 3])) for peak in match.peaks[1:]]
    rival_height, rival_mm = max([(rival, distances_mm.flat[runner_up]), *rivals])
    rival_ratio, own_ratio = log_likelihood_ratio(np.array([rival_height, best.height]), 1.0, noise)
    from_set_up = np.minimum(searched.distances_mm(searched.shift_of(region.frame_to_lps)), _FAR_MM)
    log_posterior = log_likelihood_ratio(searched.scores, 1.0, noise) - shift_cost(from_set_up)
    own, others = (logsumexp(log_posterior[where]) if where.any() else -20.0 for where in (~apart, apart))
    shown = best.sums[:, N] > 0.3 * np.median(np.diff(samples.bounds)) * len(samples.values)
    values = {
        "correlation": ncc,
        **_of_texture(match, scale),
        "peak_height": best.height / noise,
        "search_height": top / noise,
        "steadiness": ncc / (resampled_ncc[0].std() + 1e-3),
        "credence": own - logsumexp(-shift_cost(from_set_up)),
        "credence_gap": own - others,
        "peak_margin": (top - rival) / noise,
        "rival_share": rival_height / max(best.height, 1e-3),
        "rival_gap": (best.height - rival_height) / noise,
        "switches": np.mean(chosen != 0),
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
        "coarseness": 1 / scale,
    }
    return values, np.array(poses), float(rival_mm) if rival_ratio > thresholds.MOST_RIVAL_FIT**2 * own_ratio else None


def _of_texture(match: Match, scale: float) -> dict[str, float]:
    """What the texture alone says. Another patient's gland may fit the contour, and a contour may be misplaced."""
    moving, channels = match.correlation_map.moving, TEXTURE[match.reference.region.dimensions]
    samples = match.reference.descriptor_samples.of_channels(channels)
    moving, pose = moving._replace(voxels=moving.voxels[channels]), match.best.optimum.pose
    ncc, points = float(ncc_at(moving, samples, pose[None])[0][0]), np.count_nonzero(match.reference.region.mask)
    own = optimise(moving, samples, pose, 0.05, 12, match.search.rotation_prior_weight).pose
    return {
        "texture_correlation": ncc,
        "texture_height": ncc * (points * match.best.overlap) ** 0.5,
        "texture_drift_mm": rigid.difference(own, pose, np.zeros(3))[0] * scale,
    }


def _resampled(match: Match, curvature: Array, count: int, stream: Stream) -> tuple[Array, Array, Array]:
    """The peak that each replicate of the block bootstrap chooses, and by peak and replicate its NCC and its step."""
    weights = bootstrap.block_weights(len(match.best.sums), count, match.reference.rng(stream))
    ncc, steps = map(
        np.array, zip(*(bootstrap.block_steps(peak.sums, weights, curvature) for peak in match.peaks), strict=True)
    )
    overlaps = np.array([[peak.overlap] for peak in match.peaks])
    return log_likelihood_ratio(ncc, overlaps, match.search.noise).argmax(axis=0), ncc, steps


def _backward(reference: Reference, match: Match) -> tuple[float, float]:
    """How far the match moves (mm, degrees) when the moving image is registered to the fixed one instead."""
    region, pose = reference.region, match.best.optimum.pose
    points = reference.descriptor_samples.points[:, ::2]
    samples = read_samples(match.correlation_map.moving, pose, points, region, "rigid", region.spacing_mm / 2)
    if len(samples.weights) < 50:
        return 20.0, 20.0
    back = optimise(reference.descriptors, samples, np.eye(4), 0.03, 20, match.search.rotation_prior_weight)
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
