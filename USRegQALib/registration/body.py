"""Which part of a region moves as one body with its centre.

A generous target holds tissue that stays behind when the organ moves, and often more of that than of the organ. So
ever smaller parts around the centre are matched too, and one takes over if it clearly prefers a motion of its own.
"""

from dataclasses import dataclass

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.compiled import in_parallel
from USRegQALib.imaging.region import Region
from USRegQALib.registration.match import SAME_PEAK_MM, Match, Search
from USRegQALib.registration.ncc import block_sums, correlations, overlap

_SHARE = 0.48
"""Of each part, how much the next one keeps."""
_LEAST_POINTS = {2: 700, 3: 2800}
"""The smallest part: about 22 mm across in 2D and 26 mm in 3D."""
_USUAL_POINTS = {2: 2500, 3: 10_000}
_TOLL_AT_MM, _TOLL_OF_SIZE = {0.0: 5.0, 5.0: 9.5, 8.0: 9.5, 12.0: 11.5}, 2.0
"""The log odds that a part must win by: more for a far peak, which had more places to be found at by chance, and
more the smaller the part is against a usual organ. They were chosen on simulated tuning patients."""
_TOLL_OUTRIGHT = 3.0
_SAME_MOTION_MM = 0.5
_MOST_DEFICIT = 3.0


@dataclass(frozen=True, eq=False)
class Dissent:
    """What an inner part makes of the motion of the body around it."""

    match: Match
    ncc: float
    """At the body's pose."""
    drift_mm: float
    """From the body's pose to the part's nearest optimum."""
    apart_mm: float
    log_odds: float
    """The distance to the part's own best peak, and the log odds that the part has moved there instead."""


@dataclass(frozen=True, eq=False)
class Body:
    match: Match
    """That of the part which moves with the centre."""
    whole: Match
    inner: tuple[Dissent, ...]
    """The parts within it, largest first."""
    outer_mm: float
    """How far from it the next larger part, taken as one, puts the centre."""
    log_odds: float
    """By how much it won against a larger part's other peak; infinite if it had none to win against."""


def body_of(whole: Match, targeted: bool = True) -> Body:
    """Without a target there is no centre to prefer, and the whole view is the body."""
    parts = map(whole.reference.within, parts_of(whole.reference.region) if targeted else ())
    body, last, outer_mm, log_odds = whole, whole, 0.0, np.inf
    inner: list[Dissent] = []
    for search in in_parallel(whole.search.of_part, parts):
        dissent = _dissent(search, body)
        found = dissent.match
        # A part that matches better outright takes over too, as where the surroundings show nothing but clutter.
        stronger = found.log_posterior - body.log_posterior > _TOLL_OUTRIGHT * (dissent.apart_mm > _SAME_MOTION_MM)
        if stronger or (dissent.log_odds > 0 and dissent.apart_mm > _SAME_MOTION_MM):
            body, outer_mm, inner = found, _apart_mm(found.best.optimum.pose, last.best.optimum.pose), []
            log_odds = dissent.log_odds if dissent.apart_mm > SAME_PEAK_MM else log_odds
        else:
            inner.append(dissent)
        last = found
    if body is not whole:
        body = body.search.match(known=body.peaks)
    return Body(body, whole, tuple(inner), outer_mm, log_odds)


def parts_of(region: Region) -> list[Region]:
    """Those that are matched besides the whole, largest first."""
    return region.nested(_SHARE, _LEAST_POINTS[region.dimensions])


def _dissent(search: Search, body: Match) -> Dissent:
    pose, region, samples = body.best.optimum.pose, search.reference.region, search.reference.descriptor_samples
    near, *far = in_parallel(search.refined, [pose, *search.starts(2, away_from=[pose])])
    found = search.match(0, (near, *far))
    sums = block_sums(search.correlation_map.moving, samples, pose)
    ncc, apart_mm = float(correlations(sums.sum(axis=0)[None])[0][0]), _apart_mm(found.best.optimum.pose, pose)
    gain = found.log_posterior - (search.log_likelihood_ratio(ncc, overlap(sums, samples)) - body.best.cost)
    # Were the two one body, the part would match there about as well as the whole does.
    deficit = np.clip((body.best.optimum.ncc - ncc) / search.noise, 0, _MOST_DEFICIT)
    toll = np.interp(apart_mm, list(_TOLL_AT_MM), list(_TOLL_AT_MM.values()))
    toll += _TOLL_OF_SIZE * np.log(_USUAL_POINTS[region.dimensions] / np.count_nonzero(region.mask))
    return Dissent(found, ncc, _apart_mm(near.optimum.pose, pose), apart_mm, float(gain + deficit - toll))


def _apart_mm(first: Array, second: Array) -> float:
    return float(np.linalg.norm((first - second)[:3, 3]))
