"""Joining the evidence, the models and the verdict into the judged part of a result."""

from dataclasses import replace

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.compiled import at_once
from USRegQALib.imaging import rigid
from USRegQALib.imaging.region import SPACING_MM
from USRegQALib.quality.bootstrap import dispersion_mm
from USRegQALib.quality.doubts import doubts
from USRegQALib.quality.evidence import weigh
from USRegQALib.quality.features import paper_features
from USRegQALib.quality.models import QualityModel
from USRegQALib.quality.verdict import Findings, decide
from USRegQALib.registration.match import Match
from USRegQALib.registration.ncc import N, block_sums, correlations
from USRegQALib.registration.pair import Pair
from USRegQALib.registration.samples import block_mm
from USRegQALib.result import Opinion, Result

_PROFILE_MM = np.arange(-10.0, 10.5, 1.0)


def judge(result: Result, pair: Pair, match: Match, model: QualityModel, replicates: Array | None = None) -> Result:
    """The result with its verdict. `replicates` are the poses of the method's own bootstrap, where it has one.

    Every method is judged alike: the search's best match gets calibrated bounds, and the result's distance from that
    match widens them.
    """
    reference, settings = pair.reference, result.settings
    region, n, best = reference.region, reference.region.dimensions, match.best.optimum.pose
    pose = region.pose(result.fixed_to_moving)
    evidence, features, result = at_once(
        lambda: weigh(reference, match, settings.bootstraps),
        lambda: paper_features(pair.moving.volume, reference.samples, pose, n),
        lambda: _with_views(result, pair, match, pose),
    )
    bounds, unfamiliar = model.bounds(n, evidence.values), model.unfamiliar(n, evidence.values)
    # The evidence is in units of the lattice, which is coarser than usual for a very large region.
    bounds = bounds[0] * region.spacing_mm / SPACING_MM[n], bounds[1]
    apart, doubted = rigid.difference(pose, best, np.zeros(3)), doubts(pair, match, pose, settings)
    found = Findings(evidence.values, *bounds, *apart, match.on_edge, unfamiliar, doubted, result.assessed)
    verdict, reasons = decide(found, settings)
    if not pair.targeted:
        reasons += ("No target was given, so this holds for the view as a whole, not for any one organ.",)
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
    )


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
