"""Groupwise alignment: which scans make the template, and where each lies.

The first scans found the template. After each, all of them are aligned again, each against the mean of the others, and
the whole is anchored to the plan anew. From then on the founders stay as they are, so nothing drifts, and only the
latest scans are averaged with them, so each day costs the same.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.compiled import in_parallel
from USRegQALib.course.anchor import PlanAnchor, PlanningScan, anchored
from USRegQALib.course.matching import Searchable, body_with_free_rotation, height, member_of, realigned, stretch_of
from USRegQALib.course.template import Excerpt, Member, Template
from USRegQALib.registration.body import Body

FOUNDERS, _LATEST = 10, 6
_ESTABLISHED = 3
_LEAST_HEIGHTS = (5.0, 5.5, 6.2)
"""To join one, two, or more scans, in deviations of the correlation at wrong shifts. Glands resemble each other, so
another patient's scan stands 4 or 5 above chance, and now and then 6."""
_CLEAR_SHARE, _CLEAR_HEIGHT, _LEAST_SHARE = 0.7, 7.5, 0.5
"""Once it is known what height the patient's own scans usually reach, a scan needs the first share of that or else
the clear height, and always the second share: vivid glands resemble each other more."""
_STAYING = 0.8
"""The share of the height for joining that a member must keep."""
_MOST_WAITING = 4
_FOLLOWING, _MOST_CHANGE = 0.18, 0.06
"""The template takes on this share of a day's measured change of size, up to that. Deformation adds a few per cent."""


@dataclass(frozen=True, eq=False)
class Group:
    members: tuple[Member, ...] = ()
    """In the order in which they joined."""
    waiting: tuple[Excerpt, ...] = ()
    """Scans that match no other so far. They are tried again as the template clears."""
    anchor: PlanAnchor | None = None
    scales: Array = field(default_factory=lambda: np.ones(3))
    """The target's present size along the frame's axes, against the plan's."""

    @property
    def established(self) -> bool:
        """Whether several scans agree, and their place in the plan is sure."""
        return len(self.members) >= _ESTABLISHED and self.anchor is not None and self.anchor.holds

    @property
    def knows_the_patient(self) -> bool:
        """Well enough to turn a scan away for good, even if the template's offset or size is in doubt."""
        clear = self.anchor is not None and self.anchor.height >= _CLEAR_HEIGHT
        return self.established or (len(self.members) >= _ESTABLISHED and clear)

    @property
    def settled(self) -> bool:
        return len(self.members) >= (FOUNDERS if self.established else FOUNDERS + _LATEST)

    @property
    def in_use(self) -> tuple[Member, ...]:
        return self.members[:FOUNDERS] + self.members[FOUNDERS:][-_LATEST:]

    @property
    def usual_height(self) -> float:
        return float(np.median([each.height for each in self.in_use]))

    @property
    def least_height(self) -> float:
        least = _LEAST_HEIGHTS[min(len(self.members), len(_LEAST_HEIGHTS)) - 1]
        usual = self.usual_height if len(self.members) >= _ESTABLISHED else 0
        return max(least, min(_CLEAR_SHARE * usual, _CLEAR_HEIGHT), _LEAST_SHARE * usual)

    def template(self, plan: PlanningScan, without: Sequence[Member] = ()) -> Template:
        """What a day is matched to. The planning scan takes part, by its weight."""
        weight, frame = self.anchor.weight if self.anchor else 1.0, plan.reference.region.frame_to_lps
        members = [each for each in self.in_use if each not in without]
        return Template(plan.reference, [Member(plan.window, frame, weight, 0.0), *members], self.scales)


def grown(group: Group, plan: PlanningScan, scan: Searchable, found: Body) -> Group:
    """The group after it was offered a scan. `found` is the scan's match to the group's template."""
    if not group.members:
        return _tied(replace(group, members=(member_of(scan.excerpt, found),)), plan)
    if group.settled:
        return _with(group, scan.excerpt, found) if height(found.match) >= group.least_height else group
    if joined := _joined(group, plan, scan):
        return _tied(_gathered(joined, plan, group.waiting), plan)
    if group.knows_the_patient:
        return group
    # The group may be the wrong one: founded on a stranger, or on a scan that shows next to nothing.
    others = (*group.waiting, *(each.excerpt for each in group.members))[-_MOST_WAITING:]
    alone = body_with_free_rotation(scan.match(plan.reference, plan.settings.search_mm), plan.targeted)
    rival = _tied(_gathered(Group((member_of(scan.excerpt, alone),)), plan, others), plan)
    return max(replace(group, waiting=(*group.waiting, scan.excerpt)[-_MOST_WAITING:]), rival, key=_merit)


def _merit(group: Group) -> float:
    return (group.anchor.height if group.anchor else 0) + len(group.members)


def _with(group: Group, excerpt: Excerpt, found: Body) -> Group:
    change = stretch_of(found.match).clip(1 - _MOST_CHANGE, 1 + _MOST_CHANGE) if group.established else 1.0
    scales = group.scales * change**_FOLLOWING
    return replace(group, members=(*group.members, replace(member_of(excerpt, found), scales=scales)), scales=scales)


def _joined(group: Group, plan: PlanningScan, scan: Searchable) -> Group | None:
    """With that scan, and every member aligned again; None if it does not match them."""
    reference = Template(plan.reference, group.members, group.scales).for_matching()
    found = body_with_free_rotation(scan.match(reference, plan.settings.search_mm), plan.targeted)
    if height(found.match) < group.least_height:
        return None
    group = _with(group, scan.excerpt, found)
    *earlier, newest = group.members
    if len(earlier) == 1:
        return replace(group, members=(replace(earlier[0], weight=newest.weight, height=newest.height), newest))
    template = Template(plan.reference, group.members, group.scales)
    earlier = in_parallel(lambda each: realigned(each, template.for_matching(each), found.match.search), earlier)
    least = replace(group, members=(*earlier, newest)).least_height * _STAYING
    left = tuple(each.excerpt for each in earlier if each.height < least)
    return replace(group, members=(*(each for each in earlier if each.height >= least), newest), waiting=left)


def _gathered(group: Group, plan: PlanningScan, others: Sequence[Excerpt]) -> Group:
    """With each of the others that matches. The rest wait."""
    waiting = [each for each in group.waiting if each not in others]
    for excerpt in others:
        joined = _joined(replace(group, waiting=()), plan, Searchable(excerpt, plan.reference.region.dimensions))
        group, waiting = joined or group, [*waiting, *(joined.waiting if joined else [excerpt])]
    return replace(group, waiting=tuple(waiting[-_MOST_WAITING:]))


def _tied(group: Group, plan: PlanningScan) -> Group:
    # A further planning scan may share the plan's speckle, and would then hide how far the daily scans are off.
    daily = [each for each in group.members if not each.excerpt.planning]
    members, anchor = anchored(plan, group.members, daily or group.members, group.anchor)
    return replace(group, members=tuple(members), anchor=anchor)
