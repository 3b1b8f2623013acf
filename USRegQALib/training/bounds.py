"""Fitting the error bounds to evidence, and calibrating them on other patients."""

from dataclasses import dataclass

from USRegQALib.arrays import Array
from USRegQALib.imaging import rigid
from USRegQALib.quality.evidence import weigh
from USRegQALib.quality.models import MOST_DEG, MOST_MM
from USRegQALib.registration.match import match
from USRegQALib.registration.pair import Pair
from USRegQALib.settings import Settings


@dataclass(frozen=True)
class Observed:
    """The evidence for one search's best match, and how wrong that match was."""

    patient: str
    group: str
    evidence: dict[str, float]
    error_mm: float
    error_deg: float


def observe(patient: str, group: str, pair: Pair, truth: Array | None) -> Observed:
    """`truth` is the right fixed-to-moving transform, or None where there is none to find."""
    region, found = pair.reference.region, match(pair.reference, pair.moving, pair.start, Settings.search_mm)
    errors = MOST_MM, MOST_DEG
    if truth is not None:
        errors = rigid.difference(region.transform(found.best.optimum.pose), truth, region.centre_lps)
    return Observed(patient, group, weigh(pair.reference, found, Settings.bootstraps).values, *errors)
