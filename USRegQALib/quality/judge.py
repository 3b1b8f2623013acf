"""Joining the evidence, the models and the verdict into the judged part of a result."""

from dataclasses import replace

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.compiled import at_once
from USRegQALib.imaging import rigid
from USRegQALib.quality.bootstrap import dispersion_mm
from USRegQALib.quality.doubts import doubts
from USRegQALib.quality.evidence import weigh
from USRegQALib.quality.features import paper_features
from USRegQALib.quality.models import QualityModel
from USRegQALib.quality.thresholds import LARGE_DEG, TYING_DEG
from USRegQALib.quality.verdict import Findings, decide
from USRegQALib.registration.body import Body
from USRegQALib.registration.match import Match
from USRegQALib.registration.ncc import N, block_sums, correlations
from USRegQALib.registration.pair import Pair
from USRegQALib.registration.samples import block_mm
from USRegQALib.result import Opinion, Result, Verdict
from USRegQALib.settings import Settings

_PROFILE_MM = np.arange(-10.0, 10.5, 1.0)


def judge(result: Result, pair: Pair, body: Body, model: QualityModel, replicates: Array | None = None) -> Result:
    """The result with its verdict. `replicates` are the poses of the method's own bootstrap, where it has one.

    Every method is judged alike: the search's best match for the body around the target's centre gets calibrated
    bounds, and the result's distance from that match widens them.
    """
    reference, settings, match = pair.reference, result.settings, body.match
    region, n, best = reference.region, reference.region.dimensions, match.best.optimum.pose
    pose = region.pose(result.fixed_to_moving)
    evidence, (features, result) = at_once(
        lambda: weigh(pair, body, settings.bootstraps),
        lambda: (
            paper_features(pair.moving.volume, reference.samples, pose, n),
            _with_views(result, pair, match, pose),
        ),
    )
    doubted = doubts(pair, body, evidence, pose, settings)
    apart_mm, apart_deg = rigid.difference(pose, best, np.zeros(3))
    turned_deg = rigid.difference(result.fixed_to_moving, np.eye(4), region.centre_lps)[1]
    found = replace(
        Findings.of(match, evidence, model),
        apart_mm=apart_mm,
        apart_deg=apart_deg,
        doubts=[each.reason for each in doubted],
        assessed=result.assessed,
        claims_a_large_rotation=result.assessed and LARGE_DEG < turned_deg < TYING_DEG,
    )
    verdict, reasons = decide(found, settings)
    reasons += _remarks(pair, body, settings) * (verdict != Verdict.REJECT) + model.advice
    replicates = evidence.replicates if replicates is None else replicates
    scatter = dispersion = dispersion_mm(replicates, n)
    if result.assessed:
        # An assessed transform has no replicates of its own: it is as good as they come close to it.
        scatter = max(dispersion, float(np.median(rigid.distance_mm(replicates, pose, np.zeros(3), np.eye(3)[:n]))))
    return replace(
        result,
        verdict=verdict,
        reasons=reasons,
        dispersion_mm=dispersion,
        error_bound_mm=found.error_bound_mm,
        rotation_bound_deg=found.rotation_bound_deg,
        calibration=model.calibration,
        opinions={
            "bootstrap": Opinion(scatter > reference.voxel_mm, scatter, reference.voxel_mm),
            **model.opinions(n, settings.motion, features),
        },
        features={**features, **evidence.values},
        better_fixed_to_moving=region.transform(best) if found.clearly_better(settings) else None,
        bootstrap_lps=replicates[:, :3, 3].copy(),
        couch_objection=next((each.couch_objection for each in doubted if each.couch_objection), None),
    )


def _remarks(pair: Pair, body: Body, settings: Settings) -> tuple[str, ...]:
    """What the search did beyond what was asked."""
    remarks, region = [], body.match.reference.region
    apart_mm = rigid.difference(body.match.best.optimum.pose, body.whole.best.optimum.pose, np.zeros(3))[0]
    if apart_mm > settings.tolerance_mm / 2:
        remarks.append(
            f"The target does not move as one. The bound is for its middle, about {region.width_mm:.0f} mm across; "
            f"taken as a whole it would lie {apart_mm:.0f} mm from there."
        )
    if pair.reverberation:
        remarks.append("Reverberation that stays with the probe was left out of the match.")
    return tuple(remarks)


def _with_views(result: Result, pair: Pair, match: Match, pose: Array) -> Result:
    """Add what the panel and the reports draw: the similarity along each axis, and the agreement of each block."""
    region, samples, moving = pair.reference.region, pair.reference.descriptor_samples, match.correlation_map.moving
    sums = block_sums(moving, samples, pose)
    shown = sums[:, N] > 0.2 * sums[:, N].max()

    points, fixed = samples.points[:, ::8], samples.values[:, ::8]
    shifts = (result.axes_lps @ pose[:3, :3]).T[:, :, None] * _PROFILE_MM
    moved = (shifts.reshape(3, -1, 1).astype(np.float32) + points[:, None]).reshape(3, -1)
    values = moving.at(moved, pose).reshape(len(fixed), -1, fixed.shape[1])
    values[np.isnan(values)] = 0
    energy = np.einsum("csn,csn->s", values, values) * (fixed**2).sum()
    profiles = np.einsum("csn,cn->s", values, fixed) / np.sqrt(energy + 1e-12)
    return replace(
        result,
        profile_offsets_mm=_PROFILE_MM.copy(),
        profiles=profiles.reshape(result.dimensions, -1).astype(float),
        parts_lps=rigid.apply(region.frame_to_lps, samples.block_centres[shown]),
        part_mm=block_mm(region),
        part_agreement=correlations(sums)[0][shown],
    )
