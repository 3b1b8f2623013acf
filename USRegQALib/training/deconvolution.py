"""How wide the bounds must be, from references that have errors of their own.

A difference between our shift and the reference's is the sum of an offset common to all cases, our error and the
reference's. Our error is Student's t in units of the case's bound, times an unknown factor; the reference's is
Gaussian. The posterior of the factor gives the widening that covers 95 % of the true errors.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special, stats

from USRegQALib.arrays import Array
from USRegQALib.training.calibration import LEAST_CASES

MOST_ESTIMATED_SD_MM = 1.0
"""That of markers or CBCT. Whatever scatter lies beyond it counts as ours, unless it is stated."""
_SD_PRIOR = 2.5
"""The logarithm of how much likelier that is than an exact reference."""
_USABLE_MM = 3.5
"""Wider bounds allow for a false peak, so the usual error under them says little about the bounds that are accepted."""
_TAIL = 5
"""Degrees of freedom."""
_MIXTURE = stats.chi2.ppf((np.arange(24) + 0.5) / 24, _TAIL) / _TAIL
_FACTORS = np.geomspace(0.3, 30, 70)
_PRIOR_SPREAD = 0.6
"""Of the factor's logarithm, about the shipped bounds' 1. It is Cauchy's, so that the data can overrule it."""
_BLUNDER = 1e-8
"""No single case, such as a mistyped one, can be less likely than this."""
_CREDIBLE = (0.1, 0.93)
"""The posterior's quantiles for the least widening and for the one to use."""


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
    offset, used = _offset(differences_mm, groups), bounds_mm <= max(_USABLE_MM, np.median(bounds_mm))
    left = (differences_mm - offset)[used]
    # The deviation along one axis of errors that the bounds just cover.
    unit = bounds_mm[used] / np.sqrt(n * stats.f.ppf(0.95, n, _TAIL))
    sds = np.linspace(0, MOST_ESTIMATED_SD_MM, 9) if unknown.any() else np.zeros(1)
    likelihoods = np.array([_log_likelihood(left, unit, np.where(unknown, sd, sd_mm)[used]) for sd in sds])
    prior = _SD_PRIOR * (sds[:, None] / MOST_ESTIMATED_SD_MM) ** 4 - np.log1p((np.log(_FACTORS) / _PRIOR_SPREAD) ** 2)
    posterior = special.softmax(likelihoods / _design_effect(left, groups[used]) + prior)
    chances, own_sd = posterior.sum(axis=0), np.where(unknown, posterior.sum(axis=1) @ sds, sd_mm)

    def covered(widening: float, factors: Array) -> Array:
        return _covered(widening * bounds_mm[used], factors[:, None] * unit, offset)

    def widening(quantile: float) -> float:
        factor = np.interp([quantile], chances.cumsum() - chances / 2, _FACTORS)
        return float(np.exp(optimize.brentq(lambda log: covered(np.exp(log), factor)[0] - 0.95, -5, 9, xtol=1e-3)))

    # No model of the errors' tail can excuse what the references' own error cannot explain.
    beyond = np.linalg.norm(differences_mm, axis=1) - own_sd * stats.chi.ppf(0.995, n)
    unexplained = float(np.quantile(beyond / bounds_mm, 0.95, method="higher"))
    least, enough = (max(widening(each), unexplained) for each in _CREDIBLE)
    typical, noise = np.median(bounds_mm[used]) ** 2 / stats.chi2.ppf(0.95, n), float(np.median(own_sd))
    # A one-sided test of the variance at 10 %, with a power of 80 %.
    separation = (1.28 * (noise**2 + typical) + 0.84 * (noise**2 + 4 * typical)) / (3 * typical)
    needed = max(LEAST_CASES, int(np.ceil(2 * separation**2 / n / used.mean())))
    return Deconvolution(enough, least, float(chances @ covered(1, _FACTORS)), noise, tuple(offset.tolist()), needed)


def _log_likelihood(differences: Array, unit: Array, sd: Array) -> Array:
    """Of each of `_FACTORS`."""
    squares, n = (differences**2).sum(axis=1)[:, None], differences.shape[1]

    def of(factor: float) -> float:
        variances = (factor * unit[:, None]) ** 2 / _MIXTURE + sd[:, None] ** 2
        return np.log((np.exp(-squares / (2 * variances)) / variances ** (n / 2)).mean(axis=1) + _BLUNDER).sum()

    return np.array([of(factor) for factor in _FACTORS])


def _covered(bounds: Array, deviations: Array, offset: Array) -> Array:
    """The share of errors within the bounds, for each row of (factors, cases) `deviations`."""
    n = len(offset)
    if not offset.any():
        return special.fdtr(n, _TAIL, (bounds[0] / deviations[:, 0]) ** 2 / n)
    some = np.argsort(bounds)[((np.arange(9) + 0.5) / 9 * len(bounds)).astype(int)]
    variances = deviations[:, some, None] ** 2 / _MIXTURE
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
