"""Climbing to the nearest maximum of the NCC.

The first step is Gauss-Newton's. Noise in the fixed image's gradients makes that far too short in ultrasound, so the
curvature is then corrected by BFGS updates, inside a trust region.
"""

from dataclasses import dataclass

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.compiled import kernel
from USRegQALib.imaging.rigid import EQ3_RADIUS_MM
from USRegQALib.imaging.volume import Volume, product
from USRegQALib.registration.ncc import N, block_sums, correlations
from USRegQALib.registration.samples import Samples

STOP_REASONS = ("converged", "reached the limit of iterations", "left the moving image")
_LONGEST_STEP_MM = 3.0


@dataclass(frozen=True, eq=False)
class Optimum:
    pose: Array
    ncc: float
    iterations: int
    stop_reason: str


def optimise(
    moving: Volume,
    samples: Samples,
    start: Array,
    precision_mm: float = 0.01,
    most_iterations: int = 100,
    rotation_prior_weight: float = 0.0,
) -> Optimum:
    """Maximise NCC - rotation_prior_weight * (1 - NCC^2) * arc^2 / 2, where arc is the rotation since `start`, in mm.

    That prior keeps a faint match from wandering in angle, and fades as the match becomes perfect.
    """
    ridge = (1e-4 * np.trace(samples.hessian) + 1e-12) * np.eye(len(samples.free))
    inverse = np.ascontiguousarray(np.linalg.inv(samples.hessian + ridge))
    pose = np.array(start, float, order="C")
    pose, ncc, iterations, stop = maximise_ncc(
        moving, samples, pose, inverse, float(precision_mm), most_iterations, float(rotation_prior_weight)
    )
    return Optimum(pose, ncc, iterations, STOP_REASONS[stop])


@kernel
def stepped(pose: Array, free: Array, step: Array) -> Array:
    """The pose after a step in the free parameters (see `Samples.free`)."""
    full = np.zeros(9)
    for p in range(len(free)):
        full[free[p]] = step[p]
    x, y, z = full[3] / EQ3_RADIUS_MM, full[4] / EQ3_RADIUS_MM, full[5] / EQ3_RADIUS_MM
    angle = max(np.sqrt(x * x + y * y + z * z), 1e-12)
    c, s, v = np.cos(angle), np.sin(angle) / angle, 2 * (np.sin(angle / 2) / angle) ** 2
    change = np.array(
        (
            (c + v * x * x, v * x * y - s * z, v * x * z + s * y, full[0]),
            (v * x * y + s * z, c + v * y * y, v * y * z - s * x, full[1]),
            (v * x * z - s * y, v * y * z + s * x, c + v * z * z, full[2]),
            (0.0, 0.0, 0.0, 1.0),
        )
    )
    for axis in range(3):
        for row in range(3):
            change[row, axis] *= np.exp(full[6 + axis] / EQ3_RADIUS_MM)
    return product(pose, change)


@kernel
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for n in range(len(a)):
        total += a[n] * b[n]
    return total


@kernel
def _times(matrix: Array, vector: Array) -> Array:
    result = np.empty(len(matrix))
    for n in range(len(matrix)):
        result[n] = _dot(matrix[n], vector)
    return result


@kernel
def maximise_ncc(
    moving: Volume,
    samples: Samples,
    pose: Array,
    inverse: Array,
    precision: float,
    most: int,
    rotation_prior_weight: float,
) -> tuple[Array, float, int, int]:
    """The pose, its NCC, the passes made and an index into STOP_REASONS. `inverse` is the inverse curvature."""
    count, radius = len(samples.free), _LONGEST_STEP_MM / 2
    step, moved, slope, change = np.zeros(count), np.zeros(count), np.zeros(count), np.zeros(count)
    ncc, value, length, first_seen = 0.0, -np.inf, 0.0, 0.0
    for iteration in range(most):
        trial = stepped(pose, samples.free, step)
        blocks = block_sums(moving, samples, trial)
        sums = np.zeros((1, blocks.shape[1]))
        for block in range(len(blocks)):
            for column in range(blocks.shape[1]):
                sums[0, column] += blocks[block, column]
        first_seen = first_seen if iteration else sums[0, N]
        if sums[0, N] < max(0.2 * first_seen, 8):
            return pose, ncc, iteration + 1, 2
        found, gradients = correlations(sums)
        new_value, new_slope = found[0], gradients[0]
        for p in range(count):
            if 3 <= samples.free[p] < 6:
                pull = rotation_prior_weight * (1 - found[0] ** 2) * (moved[p] + step[p])
                new_value -= pull * (moved[p] + step[p]) / 2
                new_slope[p] -= pull
            change[p] = slope[p] - new_slope[p]
        overshot = _dot(step, new_slope) < 0
        if iteration:
            _bfgs_update(inverse, step, change, _dot(step, slope), iteration == 1)
            radius = 0.7 * length if overshot else min(max(radius, 2 * length), _LONGEST_STEP_MM)
        if new_value >= value or not overshot:
            pose, ncc, value, slope = trial, found[0], new_value, new_slope
            for p in range(count):
                moved[p] += step[p]
        step = _times(inverse, slope)
        length = np.sqrt(_dot(step, step))
        # The first steps are short because the curvature is not yet known, not because the top is near.
        if min(length, radius) < (precision if iteration > 1 else precision / 20):
            return pose, ncc, iteration + 1, 0
        for p in range(count):
            step[p] *= min(1.0, radius / length)
        length = min(length, radius)
    return pose, ncc, most, 1


@kernel
def _bfgs_update(inverse: Array, step: Array, change: Array, expected: float, rescale: bool) -> None:
    """BFGS's update from a step and the fall in slope over it. Where the slope hardly fell, steps grow instead."""
    curvature = _dot(step, change)
    flat = curvature <= 0.1 * expected
    if flat or rescale:
        factor = 3.0 if flat else min(max(expected / curvature, 0.5), 10.0)
        for row in range(len(step)):
            for column in range(len(step)):
                inverse[row, column] *= factor
    if not flat:
        pulled = _times(inverse, change)
        along = (1 + _dot(change, pulled) / curvature) / curvature
        for row in range(len(step)):
            for column in range(len(step)):
                cross = (step[row] * pulled[column] + pulled[row] * step[column]) / curvature
                inverse[row, column] += along * step[row] * step[column] - cross
