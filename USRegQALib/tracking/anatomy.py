"""The second level: the target found by its anatomy, as `register` finds it, once the speckle has gone.

A search is judged by `register`'s own evidence and calibrated bounds. Later frames are first sought nearby, after a
short loss too, and keep its bounds for as long as they match about as well.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging.region import Region
from USRegQALib.imaging.scan import Scan
from USRegQALib.imaging.target import Target
from USRegQALib.quality import bootstrap, models
from USRegQALib.quality.judge import judge
from USRegQALib.quality.standing import NearRest
from USRegQALib.quality.thresholds import WIDEST_MARGIN_MM
from USRegQALib.registration.body import body_of
from USRegQALib.registration.match import SAME_PEAK_MM, match
from USRegQALib.registration.ncc import block_sums, ncc_at, overlap
from USRegQALib.registration.optimiser import Optimum, optimise, stepped
from USRegQALib.registration.pair import Pair
from USRegQALib.registration.reference import Reference, Stream
from USRegQALib.registration.samples import Samples
from USRegQALib.registration.search import CorrelationMap, search
from USRegQALib.result import Result, Verdict
from USRegQALib.settings import Settings
from USRegQALib.tracking import thresholds
from USRegQALib.tracking.entries import Level
from USRegQALib.tracking.finding import Finding
from USRegQALib.tracking.settings import TrackingSettings
from USRegQALib.tracking.verdict import bounded

_MORE_MARGIN_MM = Settings.margin_mm - TrackingSettings.margin_mm
"""Anatomy needs a little more of the surroundings than speckle does."""
_FEW_POINTS = 3000
_STRETCHED = "The frame fits clearly better once it is stretched: check the scanner's settings."
_UNSETTLED = "The speckle has changed, and the anatomy does not settle where the target is."


@dataclass(frozen=True, eq=False)
class _Confirmed:
    """What the last accepted search showed."""

    finding: Finding
    body: Reference
    stretchable: Samples
    core: Reference
    cells: Array
    """Its frame's field of view."""
    noise: float
    rotation_prior_weight: float
    overlap: float
    core_ncc: float
    rival_ncc: float


class AnatomyLocator:
    def __init__(self, reference: Reference, target: Target, settings: TrackingSettings) -> None:
        self._settings, self._home = settings, reference.region.frame_to_lps
        margin_mm = min(settings.margin_mm + _MORE_MARGIN_MM, max(settings.margin_mm, WIDEST_MARGIN_MM))
        region = Region.of(reference.scan, target, margin_mm)
        # Poses must mean the same at both levels, though the centre of a volume's cut is found on each lattice anew.
        low_mm = region.low_mm + self._home[:3, :3].T @ (region.frame_to_lps - self._home)[:3, 3]
        region = replace(region, frame_to_lps=self._home, low_mm=low_mm)
        self._reference = Reference(reference.scan, region, "rigid", settings.seed)
        self._as_register = replace(settings.registration, method="auto", motion="rigid")
        self._model = models.load(settings.site_model, reference.region.dimensions)
        self._confirmed: _Confirmed | None = None
        self._proposed: _Confirmed | None = None
        self._followed = 0

    def trust(self, found: Finding) -> None:
        """If that is the last search's finding, later frames are held against it."""
        if self._proposed and self._proposed.finding is found:
            self._confirmed, self._followed = self._proposed, 0

    def search(self, frame: Scan, start: Array) -> Finding:
        """Every shift within reach of the pose `start`. The finding has the best pose, whatever its verdict."""
        reference, frame = self._reference, self._in_own_view(frame)
        whole = match(reference, frame, start, self._settings.search_mm)
        best, noise = whole.best, whole.search.noise
        if best.height < thresholds.LEAST_ANATOMY_HEIGHT * noise:
            return replace(self._finding(best.optimum, math.inf, {}), verdict=Verdict.REJECT, reasons=(_UNSETTLED,))
        body = body_of(whole)
        best, region = body.match.best, reference.region
        optimum, settings = best.optimum, self._as_register
        unjudged = Result(
            region.transform(optimum.pose), region.centre_lps, region.axes_lps, False, settings, False, 0.0, 0, ""
        )
        result = judge(unjudged, Pair(reference, frame, start, True, 0.0), body, self._model)
        bound_mm, bound_deg = result.error_bound_mm or math.inf, result.rotation_bound_deg or math.inf
        names = ("overlap", "rival_share", "shift_spread_mm", "turn_spread_deg", "peak_height")
        features = {"searched": 1.0} | {name: result.features[name] for name in names}
        found = bounded(
            self._finding(optimum, result.dispersion_mm or 0.0, features), bound_mm, bound_deg, self._settings
        )
        if result.verdict is Verdict.ACCEPT and _is_zoom(result.features["stretch"], result.features["stretched_lead"]):
            found = found.doubted(Verdict.REVIEW, _STRETCHED)
        elif result.verdict is Verdict.ACCEPT:
            core = body.inner[-1].match.reference if body.inner else body.match.reference
            self._proposed = _Confirmed(
                found,
                body.match.reference,
                body.match.reference.descriptor_samples.thinned(_FEW_POINTS).stretchable(region.dimensions),
                core,
                frame.volume.cells,
                body.match.search.noise,
                body.match.search.rotation_prior_weight,
                best.overlap,
                body.inner[-1].ncc if body.inner else optimum.ncc,
                result.features["rival_share"] * best.height,
            )
        elif found.accepted or result.verdict is Verdict.REJECT:
            found = found.doubted(result.verdict or Verdict.REJECT, _UNSETTLED)
        return found

    def follow(self, frame: Scan, start: Array) -> Finding | None:
        """Near the pose `start`. None unless the frame is as good as the last search's, and is accepted."""
        if (known := self._confirmed) is None or self._followed >= thresholds.MOST_FOLLOWED:
            return None
        self._followed += 1
        if frame.volume.cells.shape == known.cells.shape:
            frame = replace(frame, volume=frame.volume._replace(cells=known.cells))
        nearby, samples = search(known.body, frame, start, thresholds.FOLLOW_MM), known.body.descriptor_samples
        optimum = optimise(nearby.moving, samples, nearby.peaks(1)[0], 0.02, 40, known.rotation_prior_weight)
        sums, shift_mm = block_sums(nearby.moving, samples, optimum.pose), nearby.shift_of(optimum.pose)
        height = optimum.ncc * min(overlap(sums, samples) / known.overlap, 1)
        rival = nearby.scores.max(where=nearby.distances_mm(shift_mm) > 1.5 * SAME_PEAK_MM, initial=known.rival_ncc)
        core_samples = known.core.descriptor_samples
        core_ncc = float(ncc_at(nearby.moving, core_samples, optimum.pose[None])[0][0])
        core = optimise(nearby.moving, core_samples, optimum.pose, 0.05, 10, known.rotation_prior_weight)
        holds = (
            abs(shift_mm).max() < thresholds.FOLLOW_MM - nearby.spacing_mm,
            height >= max(thresholds.KEEPS_ANATOMY * known.finding.metric, thresholds.ANATOMY_RIVAL_MARGIN * rival),
            core_ncc >= thresholds.KEEPS_ANATOMY_CORE * known.core_ncc,
            np.linalg.norm((core.pose - optimum.pose)[:3, 3]) < thresholds.MOST_CORE_DRIFT_MM,
        )
        if not all(holds) or _zoomed(known, nearby, optimum):
            return None
        near = NearRest.of(self._reference, frame, optimum.pose)
        if near and near.may_be_the_views((height - known.rival_ncc) / known.noise):
            return None
        # The calibrated bound of a faint match grows much faster than its correlation falls.
        widening = max(known.finding.metric / height, 1) ** (3 if height < thresholds.FAINT_ANATOMY else 1)
        features = {**known.finding.features, "searched": 0.0, "overlap": overlap(sums, samples)}
        features["peak_height"] = height / known.noise
        found = self._finding(optimum, self._dispersion_mm(known.body, nearby, optimum.pose, sums), features)
        bounds = known.finding.error_bound_mm * widening, known.finding.rotation_bound_deg * widening
        found = bounded(found, *bounds, self._settings)
        return found if found.accepted else None

    def _finding(self, optimum: Optimum, dispersion_mm: float, features: dict[str, float]) -> Finding:
        pose = optimum.pose.copy()
        if self._settings.motion == "translation":
            pose[:3, :3] = self._home[:3, :3]
        found = Finding(Verdict.REVIEW, (), pose, Level.ANATOMY, dispersion_mm=dispersion_mm, features=features)
        return replace(found, metric=optimum.ncc, iterations=optimum.iterations, stop_reason=optimum.stop_reason)

    def _dispersion_mm(self, body: Reference, nearby: CorrelationMap, pose: Array, sums: Array) -> float:
        samples, step_mm = body.descriptor_samples, nearby.spacing_mm / 1.5
        gradients = ncc_at(nearby.moving, samples.thinned(_FEW_POINTS), bootstrap.probes(pose, samples.free, step_mm))[
            1
        ]
        weights = bootstrap.block_weights(len(sums), self._as_register.bootstraps, body.rng(Stream.DISPERSION_BLOCKS))
        steps = bootstrap.block_steps(sums, weights, bootstrap.curvature_from(gradients, step_mm))[1].clip(-10, 10)
        poses = np.array([stepped(pose, samples.free, step) for step in np.ascontiguousarray(steps)])
        return bootstrap.dispersion_mm(poses, body.region.dimensions)

    def _in_own_view(self, frame: Scan) -> Scan:
        """A probe that was put down anew shows another part of an exported grid."""
        own = Scan.of(frame.image, "frame", self._reference.scan.image)
        return replace(own, volume=own.volume._replace(voxels=frame.volume.voxels))


def _zoomed(known: _Confirmed, nearby: CorrelationMap, optimum: Optimum) -> bool:
    pose = optimise(nearby.moving, known.stretchable, optimum.pose, 0.05, 12, known.rotation_prior_weight).pose
    gain = ncc_at(nearby.moving, known.body.descriptor_samples, pose[None])[0][0] - optimum.ncc
    return _is_zoom(abs(np.linalg.norm(pose[:3, :3], axis=0) - 1).max(), gain / known.noise)


def _is_zoom(stretch: float, lead: float) -> bool:
    """Tissue changes its shape less within a session than between days, so this asks more than `register` does."""
    return bool(stretch > thresholds.MOST_STRETCH and stretch * lead > thresholds.STRETCH_TIMES_LEAD)
