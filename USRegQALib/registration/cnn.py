"""Zhu's registration: the shift with the highest sum of patch scores, found without trying every shift."""

from dataclasses import dataclass

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.compiled import in_parallel
from USRegQALib.imaging import rigid
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.volume import Volume
from USRegQALib.registration.match import SAME_PEAK_MM, Match, shift_cost
from USRegQALib.registration.optimiser import Optimum, optimise
from USRegQALib.registration.patch_network import PatchNetwork
from USRegQALib.registration.patches import Slices, layout
from USRegQALib.registration.reference import Reference, Stream

_CANDIDATES = 8
_FINALISTS = 3
_FIRST_LOOK, _CLOSE_LOOK = 16, 48
"""About how many slices score every candidate, and the finalists. Neighbouring slices only repeat each other."""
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

    def scores(self, poses: list[Array], most: int | None = None) -> Array:
        """(poses, slices), on about `most` evenly spread slices if that is given."""
        which = slice(None, None, max(round(len(self.slices.grids) / most), 1) if most else 1)
        return np.array(
            in_parallel(lambda pose: self.network.scores(self.slices.pairs(self.moving, pose, which)), poses)
        )


def register_cnn(match: Match, network: PatchNetwork, bootstraps: int) -> tuple[Optimum, Array]:
    """The optimum, and the poses of a bootstrap that resamples the slices."""
    reference = match.reference
    similarity, start, n = (
        Similarity.of(network, reference, match, _CLOSE_LOOK if reference.region.dimensions == 3 else None),
        match.correlation_map.start,
        reference.region.dimensions,
    )
    candidates: list[Array] = []
    for pose in [peak.optimum.pose.copy() for peak in match.peaks] + match.correlation_map.peaks(_CANDIDATES):
        if all(np.linalg.norm((pose - kept)[:3, 3]) > SAME_PEAK_MM for kept in candidates):
            # The network compares shifts, as in the paper: every candidate has the start's rotation.
            pose[:3, :3] = start[:3, :3]
            candidates.append(pose)

    def with_prior(poses: list[Array], most: int | None = None) -> Array:
        costs = shift_cost(np.array([np.linalg.norm((pose - start)[:3, 3]) for pose in poses]))
        return similarity.scores(poses, most) - network.score_per_nat * costs[:, None]

    first = with_prior(candidates, _FIRST_LOOK).sum(axis=1)
    finalists = [candidates[index] for index in np.argsort(-first, kind="stable")[:_FINALISTS]]
    if reference.motion == "rigid":
        for pose in finalists:
            refined = optimise(
                match.correlation_map.moving,
                reference.descriptor_samples,
                pose,
                0.02,
                40,
                match.search.rotation_prior_weight,
            )
            pose[:3, :3] = refined.pose[:3, :3]
    final = with_prior(finalists)
    winner = int(final.sum(axis=1).argmax())

    rng, pose = reference.rng(Stream.SLICE_BOOTSTRAP), finalists[winner]
    for step in _FINISH_STEPS[n]:
        step_mm, centre = step * reference.region.spacing_mm, pose
        around = [centre @ rigid.compose(sign * step_mm * axis) for axis in np.eye(3)[:n] for sign in (1, -1)]
        probed = similarity.scores([centre, *around])
        pose = centre @ _vertex(probed.sum(axis=1), step_mm)

    def redrawn(scores: Array) -> Array:
        return scores[:, rng.integers(scores.shape[1], size=scores.shape[1])].sum(axis=1)

    choices = [int(redrawn(final).argmax()) for _ in range(bootstraps)]
    replicates = [centre @ _vertex(redrawn(probed), step_mm) if c == winner else finalists[c] for c in choices]
    tried = len(candidates) + len(finalists) + len(_FINISH_STEPS[n]) * len(probed) + 1
    return Optimum(pose, float(similarity.scores([pose]).sum()), tried, "converged"), np.array(replicates)


def _vertex(totals: Array, step_mm: float) -> Array:
    """The shift to the top of a parabola along each axis, from the score at the centre and a step to each side."""
    up, down = totals[1::2], totals[2::2]
    bend = np.maximum(2 * totals[0] - up - down, 1e-9)
    shift_mm = step_mm * np.clip((up - down) / (2 * bend), -1, 1)
    return rigid.compose(np.pad(shift_mm, (0, 3 - len(shift_mm))))
