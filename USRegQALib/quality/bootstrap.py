"""How repeatable a registration is: a block bootstrap, and Shams's dispersion of any bootstrap's replicates."""

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging import rigid
from USRegQALib.registration.ncc import correlations
from USRegQALib.registration.optimiser import stepped

_TRIMMED = 0.1


def block_weights(blocks: int, count: int, rng: np.random.Generator) -> Array:
    """(count, blocks): how often each replicate draws each block, with replacement."""
    return rng.multinomial(blocks, np.full(blocks, 1 / blocks), count).astype(float)


def block_steps(sums: Array, weights: Array, curvature: Array) -> tuple[Array, Array]:
    """Each replicate's NCC at a pose, and the Newton step that takes the pose to the replicate's own optimum."""
    ncc, gradients = correlations(np.vstack([sums.sum(axis=0), np.einsum("rp,pc->rc", weights, sums)]))
    return ncc[1:], np.linalg.solve(curvature, (gradients[1:] - gradients[0]).T).T


def probes(pose: Array, free: Array, step_mm: Array | float) -> Array:
    """The poses one step up and one step down each free parameter, in that order."""
    steps = step_mm * np.eye(len(free))
    return np.array([stepped(pose, free, sign * step) for step in steps for sign in (1, -1)])


def curvature_from(gradients: Array, step_mm: float) -> Array:
    """The curvature of 1 - NCC from the gradients at `probes`. Unlike Gauss-Newton's, noise does not inflate it."""
    change = (gradients[1::2] - gradients[::2]) / (2 * step_mm)
    values, vectors = np.linalg.eigh((change + change.T) / 2)
    return (vectors * np.maximum(values, 1e-3 * values[-1] if values[-1] > 0 else 0).clip(1e-7)) @ vectors.T


def dispersion_mm(poses: Array, dimensions: int) -> float:
    """Shams's Eq. 11, leaving out the tenth of the replicates that lie furthest from the first mean."""
    axes, centre = np.eye(3)[:dimensions], np.zeros(3)
    from_mean = rigid.distance_mm(poses, _mean(poses), centre, axes)
    kept = poses[np.argsort(from_mean, kind="stable")[: len(poses) - int(_TRIMMED * len(poses))]]
    return float(rigid.distance_mm(kept, _mean(kept), centre, axes).mean())


def _mean(poses: Array) -> Array:
    mean = poses.mean(axis=0)
    left, _, right = np.linalg.svd(mean[:3, :3])
    mean[:3, :3] = left @ right
    return mean
