"""Split conformal calibration: the factor that makes the bounds hold on patients they were not fitted to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging import rigid
from USRegQALib.quality.evidence import DIRECTIONS, IN_WORDS, weigh
from USRegQALib.quality.models import MOST_DEG, MOST_MM, QualityModel
from USRegQALib.registration.body import body_of
from USRegQALib.registration.match import match
from USRegQALib.registration.pair import Pair
from USRegQALib.settings import Settings

LEAST_CASES = 19
"""With fewer, not even the worst case seen is a 95 % bound on the next."""


@dataclass(frozen=True)
class Observed:
    """The evidence for one search's best match, and how wrong that match was."""

    patient: str
    group: str
    evidence: dict[str, float]
    error_mm: float
    error_deg: float
    """NaN where the true rotation is not known."""


def observe(patient: str, group: str, pair: Pair, truth: Array | None) -> Observed:
    """`truth` is the right fixed-to-moving transform, or None where there is none to find."""
    found, evidence = best_match(pair)
    errors = (MOST_MM, MOST_DEG) if truth is None else rigid.difference(found, truth, pair.reference.region.centre_lps)
    return Observed(patient, group, evidence, *errors)


def best_match(pair: Pair) -> tuple[Array, dict[str, float]]:
    """The fixed-to-moving transform that the bounds are about, and its evidence."""
    body = body_of(match(pair.reference, pair.moving, pair.start, Settings.search_mm), pair.targeted)
    return pair.reference.region.transform(body.match.best.optimum.pose), weigh(pair, body, Settings.bootstraps).values


def rows_of(observed: Sequence[Observed]) -> Array:
    return np.array([[each.evidence[name] for name in DIRECTIONS] for each in observed], np.float32)


def bounds_of(model: QualityModel, dimensions: int, observed: Sequence[Observed]) -> Array:
    """(cases, 2), in mm and degrees."""
    return np.array([model.bounds(dimensions, each.evidence) for each in observed])


def factors(model: QualityModel, dimensions: int, observed: Sequence[Observed], coverage: float) -> Array:
    """What the model's scales for shift and rotation must be multiplied by to cover that share of new cases."""
    errors = np.array([(each.error_mm, each.error_deg) for each in observed])
    ratios = np.sort(errors / np.column_stack(model.scales(dimensions, rows_of(observed))), axis=0)
    known = np.count_nonzero(~np.isnan(ratios), axis=0)
    return ratios[np.minimum(np.ceil(coverage * (known + 1)).astype(int), known) - 1, [0, 1]]


def limits(observed: Sequence[Observed], known: Mapping[str, Sequence[float]] | None = None) -> dict[str, list[float]]:
    """For each piece of evidence, its bad side and the worst value seen with a right result, or already `known`."""
    right = [each.evidence for each in observed if each.error_mm <= Settings.tolerance_mm]
    right += [{name: limit for name, (_, limit) in known.items()}] if known else []
    sides = {name: DIRECTIONS[name] for name in known or IN_WORDS}
    return {name: [side, side * max(side * each[name] for each in right)] for name, side in sides.items()}
