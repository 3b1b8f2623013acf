"""Zhu's registration: the shift with the highest sum of patch scores, found without trying every shift."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.compiled import in_parallel
from USRegQALib.imaging import rigid
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.volume import Volume
from USRegQALib.registration.match import SAME_PEAK_MM, Match
from USRegQALib.registration.optimiser import Optimum
from USRegQALib.registration.patch_network import PatchNetwork
from USRegQALib.registration.patches import Slices, layout
from USRegQALib.registration.reference import Reference, Stream

_CANDIDATES = 8
_OUT_OF_REACH = 5.0
"""A candidate that starts this far behind in the shipped networks' mean score cannot win."""
_SLICES = {2: None, 3: 24}
"""About how many are scored. Neighbouring slices of a volume only repeat each other."""
_FINISH_STEPS = {2: (1.0, 0.5), 3: (0.7,)}
"""How many lattice spacings to each side the parabolas of the finish reach."""


@dataclass(frozen=True, eq=False)
class Similarity:
    """Zhu's Eq. 1, before the sum."""

    network: PatchNetwork
    slices: Slices
    moving: Volume

    @classmethod
    def of(cls, network: PatchNetwork, reference: Reference, match: Match, most: int | None = None) -> "Similarity":
        region = reference.region
        index_to_frame, size = region.lattice()
        mask = Volume.of(region.mask.view(np.uint8), Grid(index_to_frame))
        grids = layout(region.low_mm, rigid.apply(index_to_frame, size - 1))
        slices = Slices.of(reference.intensities, mask, grids[:: max(round(len(grids) / most), 1) if most else 1])
        # An empty slice scores the same at every shift.
        shown = np.isfinite(slices.fixed).any(axis=(1, 2))
        return cls(network, Slices(slices.grids[shown], slices.fixed[shown]), match.correlation_map.intensities)

    def scores(self, poses: Sequence[Array]) -> Array:
        """(poses, slices)."""
        return np.array(in_parallel(lambda pose: self.network.scores(self.slices.pairs(self.moving, pose)), poses))


def register_cnn(match: Match, network: PatchNetwork, bootstraps: int) -> tuple[Optimum, Array]:
    """The optimum, and the poses of a bootstrap that resamples the slices."""
    reference, n = match.reference, match.reference.region.dimensions
    similarity = Similarity.of(network, reference, match, _SLICES[n])
    candidates, priors = _candidates(match, network.score_per_nat)
    scores = similarity.scores(candidates)
    final = scores + priors[:, None]
    winner = int(final.sum(axis=1).argmax())

    rng, pose, known = reference.rng(Stream.SLICE_BOOTSTRAP), candidates[winner], scores[winner]
    for step in _FINISH_STEPS[n]:
        step_mm, centre = step * reference.region.spacing_mm, pose
        around = [centre @ rigid.compose(sign * step_mm * axis) for axis in np.eye(3)[:n] for sign in (1, -1)]
        probed = np.vstack([known, similarity.scores(around)])
        pose = centre @ _vertex(probed.sum(axis=1), step_mm)
        (known,) = similarity.scores([pose])

    def redrawn(scores: Array) -> Array:
        return scores[:, rng.integers(scores.shape[1], size=scores.shape[1])].sum(axis=1)

    choices = [int(redrawn(final).argmax()) for _ in range(bootstraps)]
    replicates = [centre @ _vertex(redrawn(probed), step_mm) if c == winner else candidates[c] for c in choices]
    tried = len(candidates) + len(_FINISH_STEPS[n]) * len(probed)
    return Optimum(pose, float(known.sum()), tried, "converged"), np.array(replicates)


def _candidates(match: Match, score_per_nat: float) -> tuple[list[Array], Array]:
    """The poses of the search's peaks, and what the search's odds on each are worth in the network's mean score."""
    search, start = match.search, match.correlation_map.start
    poses, log_odds = [peak.optimum.pose.copy() for peak in match.peaks], list(map(search.log_posterior, match.peaks))
    for pose in match.correlation_map.peaks(_CANDIDATES):
        if all(np.linalg.norm((pose - kept)[:3, 3]) > SAME_PEAK_MM for kept in poses):
            poses.append(pose)
            log_odds.append(search.log_posterior_at(pose))
    priors = score_per_nat * (np.array(log_odds) - max(log_odds))
    within_reach = np.flatnonzero(priors > -_OUT_OF_REACH)
    for index in within_reach:
        # The network compares shifts, as in the paper. Any rotation is the search's.
        if match.reference.motion != "rigid":
            poses[index][:3, :3] = start[:3, :3]
        elif index >= len(match.peaks):
            poses[index][:3, :3] = search.refined(poses[index]).optimum.pose[:3, :3]
    return [poses[index] for index in within_reach], priors[within_reach]


def _vertex(totals: Array, step_mm: float) -> Array:
    """The shift to the top of a parabola along each axis, from the score at the centre and a step to each side."""
    up, down = totals[1::2], totals[2::2]
    bend = np.maximum(2 * totals[0] - up - down, 1e-9)
    shift_mm = step_mm * np.clip((up - down) / (2 * bend), -1, 1)
    return rigid.compose(np.pad(shift_mm, (0, 3 - len(shift_mm))))
