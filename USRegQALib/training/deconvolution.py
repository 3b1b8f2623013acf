"""How wide the bounds must be, from references that have errors of their own.

A difference between our shift and the reference's is the sum of an offset common to all cases, our error and the
reference's. Our error is Student's t in units of the case's bound, times an unknown factor; the reference's is
Gaussian. The posterior of the factor gives the widening that covers a new case's true error.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special, stats

from USRegQALib.arrays import Array
from USRegQALib.training.calibration import LEAST_CASES

MOST_ESTIMATED_SD_MM = 1.2
"""Markers and CBCT are better than this. Whatever scatter lies beyond it counts as ours, unless it is stated."""
_COVERAGE = 0.965
"""As for the shipped bounds."""
_TAIL = 5
"""Degrees of freedom."""
_MIXTURE = stats.chi2.ppf((np.arange(24) + 0.5) / 24, _TAIL) / _TAIL
_FACTORS = np.geomspace(0.3, 30, 70)
_PRIOR_SPREAD = 0.6
"""Of the factor's logarithm, about the shipped bounds' 1. It is Cauchy's, so that the data can overrule it."""
_SHOWN = 0.1
"""A factor is shown to be needed if the chance that a smaller one would do is under this."""


@dataclass(frozen=True)
class Deconvolution:
    widening: float
    """Of the bounds, to cover the true errors. It may be under 1."""
    least_widening: float
    """What the references show to be needed, however few they are."""
    coverage: float
    """The share of true errors that the bounds cover as they are."""
    reference_sd_mm: float
    """Along each axis: as stated, or estimated."""
    offset_mm: tuple[float, ...]
    """Ours less the reference, where that is systematic beyond chance. It counts as our error."""
    cases_needed: int
    """In all, to tell errors twice as large as the bounds allow from the references' own."""


def deconvolve(differences_mm: Array, bounds_mm: Array, patients: Sequence[str], sd_mm: Array) -> Deconvolution:
    """`differences_mm` is (cases, axes). `sd_mm` is each reference's own along one axis, or NaN to estimate it."""
    n, unknown = differences_mm.shape[1], np.isnan(sd_mm)
    groups = np.unique(patients, return_inverse=True)[1]
    offset = _offset(differences_mm, groups)
    left = differences_mm - offset
    # The deviation along one axis of errors that the bounds just cover.
    unit = bounds_mm / np.sqrt(n * stats.f.ppf(0.95, n, _TAIL))
    sds = np.linspace(0, MOST_ESTIMATED_SD_MM, 13) if unknown.any() else np.zeros(1)
    likelihoods = np.array([_log_likelihood(left, unit, np.where(unknown, sd, sd_mm)) for sd in sds])
    prior = stats.cauchy.logpdf(np.log(_FACTORS), scale=_PRIOR_SPREAD)
    posterior = special.softmax(likelihoods / _design_effect(left, groups) + prior)
    chances, own_sd = posterior.sum(axis=0), np.where(unknown, posterior.sum(axis=1) @ sds, sd_mm)

    def widening(weights: Array, coverage: float) -> float:
        def excess(log: float) -> float:
            return float(weights @ _covered(np.exp(log) * bounds_mm, unit, offset)) - coverage

        return float(np.exp(optimize.brentq(excess, -5, 9, xtol=1e-3)))

    low = np.arange(len(_FACTORS)) == np.searchsorted(chances.cumsum(), _SHOWN)
    # No model of the errors' tail can excuse what the references' own error cannot explain.
    beyond = np.linalg.norm(differences_mm, axis=1) - own_sd * stats.chi.ppf(0.995, n)
    unexplained = float(np.quantile(beyond / bounds_mm, 0.95, method="higher"))
    typical, noise = np.median(unit) ** 2 * _TAIL / (_TAIL - 2), float(np.median(own_sd))
    separation = (1.645 * (noise**2 + typical) + 1.28 * (noise**2 + 4 * typical)) / (3 * typical)
    return Deconvolution(
        max(widening(chances, _COVERAGE), unexplained),
        max(widening(low, 0.95), unexplained),
        float(chances @ _covered(bounds_mm, unit, offset)),
        noise,
        tuple(offset.tolist()),
        max(LEAST_CASES, int(np.ceil(2 * separation**2 / n))),
    )


def _log_likelihood(differences: Array, unit: Array, sd: Array) -> Array:
    """Of each of `_FACTORS`."""
    squares, n, found = (differences**2).sum(axis=1)[:, None], differences.shape[1], []
    for factor in _FACTORS:
        variances = (factor * unit[:, None]) ** 2 / _MIXTURE + sd[:, None] ** 2
        found.append(special.logsumexp(-squares / (2 * variances) - n / 2 * np.log(variances), axis=1).sum())
    return np.array(found)


def _covered(bounds: Array, unit: Array, offset: Array) -> Array:
    """The share of errors within the bounds, under each of `_FACTORS`."""
    n = len(offset)
    if not offset.any():
        return stats.f.cdf((bounds[0] / unit[0] / _FACTORS) ** 2 / n, n, _TAIL)
    some = np.argsort(unit)[((np.arange(9) + 0.5) / 9 * len(unit)).astype(int)]
    variances = (_FACTORS[:, None, None] * unit[some, None]) ** 2 / _MIXTURE
    return special.chndtr(bounds[some, None] ** 2 / variances, n, offset @ offset / variances).mean(axis=(1, 2))


def _offset(differences: Array, groups: Array) -> Array:
    """Judged by patients, whose fractions share the plan's error, and by medians, which a false peak does not move."""
    each = np.array([np.median(differences[groups == group], axis=0) for group in range(groups.max() + 1)])
    if len(each) < 3:
        return np.zeros(differences.shape[1])
    error = each.std(axis=0, ddof=1) / np.sqrt(len(each))
    return np.median(each, axis=0) * (abs(each.mean(axis=0)) > stats.t.ppf(0.998, len(each) - 1) * error)


def _design_effect(differences: Array, groups: Array) -> float:
    """How many fractions say as much about the scatter as one of another patient."""
    directions, sizes = differences / (np.linalg.norm(differences, axis=1, keepdims=True) + 1e-9), np.bincount(groups)
    sums = np.array([np.bincount(groups, axis) for axis in directions.T])
    pairs = int(sizes @ (sizes - 1))
    correlation = max(float((sums**2).sum() - (directions**2).sum()) / pairs, 0) if pairs else 0.0
    return 1 + pairs / len(groups) * correlation**2
