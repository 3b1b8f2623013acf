"""Matching an excerpt to a template: by the engine's own search, or by a climb from where it lies."""

from dataclasses import replace

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.course.template import Excerpt, Member, Window
from USRegQALib.imaging import rigid
from USRegQALib.imaging.volume import Volume
from USRegQALib.registration.body import Body, body_of, parts_of
from USRegQALib.registration.descriptor import described
from USRegQALib.registration.match import Match, Search
from USRegQALib.registration.ncc import block_sums, overlap
from USRegQALib.registration.optimiser import optimise
from USRegQALib.registration.reference import Reference
from USRegQALib.registration.search import CorrelationMap, correlate

_UNUSUAL_DEG = 4.5
_ROTATION_PRIOR = 1.7
"""Times the search's own, which is meant to settle near ties and not to give the least error."""
_STRETCH_POINTS = 8000


class Searchable:
    """An excerpt with its descriptors, for as long as it is being sought in."""

    def __init__(self, excerpt: Excerpt, dimensions: int) -> None:
        self.excerpt, self._intensities = excerpt, excerpt.intensities()
        self._descriptors = described(self._intensities, dimensions)

    def match(self, reference: Reference, reach_mm: float) -> Match:
        excerpt, region = self.excerpt, reference.region
        scores = correlate(reference.template, region.mask, self._descriptors.voxels)
        searched = CorrelationMap(
            excerpt.start, excerpt.black, self._intensities, self._descriptors, *scores, region.spacing_mm
        )
        return match_in(reference, searched, reach_mm)


def match_in(reference: Reference, searched: CorrelationMap, reach_mm: float) -> Match:
    search = Search(reference, searched, reach_mm)
    search.rotation_prior_weight *= _ROTATION_PRIOR
    return search.match()


def body_with_free_rotation(whole: Match, targeted: bool) -> Body:
    """The search holds every rotation back as if it were a usual one. A large one is refined once more from there."""
    body = body_of(whole, targeted)
    found, best = body.match, body.match.best
    if rigid.difference(best.optimum.pose, best.found_at, np.zeros(3))[1] < _UNUSUAL_DEG:
        return body
    again = replace(found.search.refined(best.optimum.pose), found_at=best.found_at, cost=best.cost)
    freed = replace(found, peaks=(again, *found.peaks[1:]))
    return replace(body, match=freed, whole=freed if found is whole else whole)


def height(found: Match) -> float:
    """In deviations of the correlation at wrong shifts."""
    return found.best.height / found.search.noise


def member_of(excerpt: Excerpt, body: Body) -> Member:
    found, region = body.match, body.whole.reference.region
    sizes = [np.count_nonzero(each.mask) for each in (region, *parts_of(region))]
    part, pose = sizes.index(np.count_nonzero(found.reference.region.mask)), found.best.optimum.pose
    return Member(Window.around(excerpt, region, pose), pose, max(found.best.height, 1e-3), height(found), part)


def realigned(member: Member, others: Reference, search: Search) -> Member:
    """At its nearest maximum against the others. `search` is any among these scans, and gives the level of chance."""
    samples = _part(others, member.part).descriptor_samples
    moving: Volume = member.window.descriptors
    start = member.pose.copy()
    # The prior on the rotation is centred where the climb starts.
    if rigid.difference(start, member.excerpt.start, np.zeros(3))[1] < _UNUSUAL_DEG:
        start[:3, :3] = member.excerpt.start[:3, :3]
    optimum = optimise(moving, samples, start, 0.03, 20, search.rotation_prior_weight)
    weight = max(optimum.ncc * overlap(block_sums(moving, samples, optimum.pose), samples) ** 0.5, 1e-3)
    return replace(member, pose=optimum.pose, weight=weight, height=weight / search.noise)


def stretch_of(found: Match) -> Array:
    """The target's size in the moving image against the reference's, along the frame's axes."""
    samples = found.reference.descriptor_samples.thinned(_STRETCH_POINTS).stretchable(found.reference.region.dimensions)
    moving, weight = found.correlation_map.moving, found.search.rotation_prior_weight
    return np.linalg.norm(optimise(moving, samples, found.best.optimum.pose, 0.03, 20, weight).pose[:3, :3], axis=0)


def _part(reference: Reference, part: int) -> Reference:
    return reference.within(parts_of(reference.region)[part - 1]) if part else reference
