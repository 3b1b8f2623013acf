"""One day's result, from the template as it stood before that day."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from USRegQALib.course.anchor import PlanAnchor, PlanningScan
from USRegQALib.course.bounds import CourseModel
from USRegQALib.course.group import Group
from USRegQALib.course.matching import Searchable, body_with_free_rotation, height, member_of
from USRegQALib.course.template import Excerpt, Member, Template
from USRegQALib.engine import unjudged
from USRegQALib.imaging import rigid
from USRegQALib.imaging.scan import Scan
from USRegQALib.quality.doubts import Doubt
from USRegQALib.quality.judge import judge
from USRegQALib.registration import methods
from USRegQALib.registration.body import Body
from USRegQALib.registration.pair import Pair
from USRegQALib.registration.reference import Reference
from USRegQALib.registration.reverberation import without_own_reverberation
from USRegQALib.result import Result, Verdict

_TWIN_CORRELATION = 0.85
"""Scans of different days differ in speckle, and never correlate this well."""
_SAME_PLACE_MM, _SAME_PLACE_DEG = 0.6, 1.5
_STRANGE_SHARE = 0.93
"""Of the height that a scan needs to enter the template."""
_KNOWN_HEIGHT = 7.0
"""Another patient's scan hardly ever reaches this."""


@dataclass(frozen=True, eq=False)
class DayMatch:
    scan: Searchable
    template: Template
    body: Body
    twins: tuple[Excerpt, ...]
    """Scans with which it shares more than the anatomy. The template leaves them out."""
    copy_of: Excerpt | None
    """A twin that also lies in the same place."""


def without_arcs(pair: Pair) -> Scan:
    """Today's scan. Daily scans can share reverberation that the planning scan lacks, which a pair leaves in."""
    around_the_start = Reference(pair.moving, replace(pair.reference.region, frame_to_lps=pair.start))
    return (None if pair.reverberation else without_own_reverberation(around_the_start)) or pair.moving


def matched(group: Group, plan: PlanningScan, excerpt: Excerpt, without: Sequence[Excerpt] = ()) -> DayMatch:
    scan, region = Searchable(excerpt, plan.reference.region.dimensions), plan.reference.region

    def against(left_out: Sequence[Excerpt]) -> tuple[Template, Body]:
        template = group.template(plan, [each for each in group.members if each.excerpt in left_out])
        found = scan.match(template.reference, plan.settings.search_mm)
        return template, body_with_free_rotation(found, plan.targeted)

    template, body = against(without)
    today = replace(member_of(excerpt, body), scales=group.scales)
    index_to_frame, size = region.lattice()
    values = body.match.correlation_map.moving.on_grid(
        today.pose @ index_to_frame @ np.diag([2, 2, 2, 1]), -(-size // 2)
    )
    alike = [each for each, ncc in template.correlations(values).items() if ncc > _TWIN_CORRELATION]
    # Reverberation and overlays stay with the probe, and match best wherever the two scans lie voxel on voxel.
    in_place = [each for each in group.in_use if each in template.aligned and _in_place(each, today)]
    twins = tuple(each.excerpt for each in dict.fromkeys([*alike, *in_place]))
    if set(twins) - {plan.window.excerpt}:
        template, body = against([*without, *twins])
    return DayMatch(scan, template, body, twins, next((each.excerpt for each in alike if each in in_place), None))


def judged(day: DayMatch, group: Group, plan: PlanningScan, pair: Pair, cleared: Scan) -> tuple[Result, bool]:
    """The result, and whether the scan itself is at fault.

    `pair` is today's scan with the planning scan, and `cleared` is from `without_arcs`.
    """
    anchor, settings, (planned, *members) = group.anchor, plan.settings, day.template.aligned
    if anchor is None or not members or plan.window.excerpt in day.twins:
        return alone(plan, pair)
    share = 1 - planned.weight / sum(each.weight for each in day.template.aligned)
    known = pair.reference.region.dimensions == 3 and group.established and height(day.body.match) >= _KNOWN_HEIGHT
    model = CourseModel(plan.model, anchor, share, len(group.members), known)
    optimum = methods.as_asked(day.body.match.best.optimum, pair, settings)
    result = unjudged(pair, settings, pair.reference.region.transform(optimum.pose), optimum)
    result = judge(result, replace(pair, reference=day.template.reference, moving=cleared), day.body, model)
    heights = {"template_height": height(day.body.match), "usual_height": group.usual_height}
    result = replace(result, features={**result.features, **model.parts, **heights})
    faulty, result = _is_faulty(result, plan), doubted(result, *_doubts(day, group))
    # A young template must not cost a day that the plan alone would have served. One day shows no change of size.
    if result.verdict != Verdict.ACCEPT and not (group.established or anchor.resized or result.couch_objection):
        plain, spoilt = alone(plan, pair)
        if plain.verdict == Verdict.ACCEPT or spoilt:
            return plain, spoilt
    notes = [f"It was matched to a template of the planning scan and {len(members)} more of this patient's scans."]
    if model.parts["offset_bound_mm"] > settings.tolerance_mm / 2**0.5 and result.verdict != Verdict.ACCEPT:
        notes.append(f"That template may itself lie {model.parts['offset_bound_mm']:.1f} mm off the planning scan.")
    return replace(result, reasons=(*result.reasons, *notes)), faulty


def alone(plan: PlanningScan, pair: Pair) -> tuple[Result, bool]:
    """As `judged`, with what `register` gives."""
    found = methods.best_match(pair, plan.settings)
    result = unjudged(pair, plan.settings, pair.reference.region.transform(found.optimum.pose), found.optimum)
    assert found.body is not None
    result = judge(result, pair, found.body, plan.model)
    return result, _is_faulty(result, plan)


def _is_faulty(result: Result, plan: PlanningScan) -> bool:
    """Without a target every result has an objection, and none is accepted."""
    return plan.targeted and result.couch_objection is not None


def doubted(result: Result, *doubts: Doubt) -> Result:
    """At best "review", with these as its first reasons."""
    if not doubts:
        return result
    accepted = result.verdict == Verdict.ACCEPT
    objections = (result.couch_objection, *(each.couch_objection for each in doubts))
    return replace(
        result,
        verdict=Verdict.REVIEW if accepted else result.verdict,
        reasons=(*(each.reason for each in doubts), *result.reasons[accepted:]),
        couch_objection=next(filter(None, objections), None),
    )


def distortion_doubts(anchor: PlanAnchor) -> list[Doubt]:
    if anchor.objection:
        reason = "The daily scans fit the planning scan clearly better when mirrored, turned or scaled."
        return [Doubt(f"{reason} Check how each was exported.", anchor.objection)]
    if anchor.resized:
        reason = "The target seems to have another size in the daily scans than in the planning scan."
        return [Doubt(f"{reason} Check the spacing of both, and whether the target has changed.")]
    return []


def _doubts(day: DayMatch, group: Group) -> list[Doubt]:
    assert group.anchor is not None
    found = distortion_doubts(group.anchor)
    if not (found or group.anchor.familiar):
        reason = "The template's match to the planning scan is unlike those that the bound was calibrated on."
        found.append(Doubt(f"{reason} Check the contour on both images."))
    if group.knows_the_patient and height(day.body.match) < _STRANGE_SHARE * group.least_height:
        reason = "Today's scan matches far less well than this patient's others."
        found.append(Doubt(f"{reason} Check whose scan it is, and the probe's contact."))
    return found


def _in_place(member: Member, today: Member) -> bool:
    apart_mm, apart_deg = rigid.difference(member.pose, today.pose, np.zeros(3))
    return apart_mm < _SAME_PLACE_MM and apart_deg < _SAME_PLACE_DEG
