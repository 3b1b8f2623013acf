"""The planning scan's side of a course, and how well the template is tied to it.

The daily scans are aligned with each other and never with the plan. Scans that had each been fitted to the plan would
resemble it on average even if they showed someone else, and so would vouch for themselves.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.course.matching import body_with_free_rotation, height, match_in, stretch_of
from USRegQALib.course.template import Excerpt, Member, Template, Window
from USRegQALib.imaging import rigid
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.scan import Scan
from USRegQALib.imaging.volume import Volume
from USRegQALib.quality.doubts import doubts
from USRegQALib.quality.evidence import weigh
from USRegQALib.quality.models import QualityModel
from USRegQALib.quality.verdict import Findings
from USRegQALib.registration.match import SAME_PEAK_MM
from USRegQALib.registration.pair import Pair
from USRegQALib.registration.reference import CONTEXT, Reference
from USRegQALib.registration.search import search
from USRegQALib.settings import Settings

_LEAST_STRETCH = 0.09
"""A clear template also shows how the gland was deformed on the planning day, which is no fault of the export."""
_RESIZED = ((0.055, 1.0), (0.07, 1.3))
"""For the mean of the scales and for the furthest: how far from 1, and by what lead in deviations, raises a doubt."""
_LINGERING = 0.55
"""Once raised, the doubt stays while that share of each is reached, or of the mean alone."""


@dataclass(frozen=True, eq=False)
class PlanningScan:
    reference: Reference
    targeted: bool
    settings: Settings
    model: QualityModel

    @property
    def reach_mm(self) -> float:
        """Competing peaks are always sought to at least 20 mm, as they were when the verdict was calibrated."""
        return max(self.settings.search_mm, Settings.search_mm)

    @cached_property
    def window(self) -> Window:
        region = self.reference.region
        excerpt = Excerpt.of(self.reference.scan, region, region.frame_to_lps, Settings.search_mm)
        return replace(Window.around(excerpt, region, region.frame_to_lps), contour=region.contour(CONTEXT))


@dataclass(frozen=True)
class PlanAnchor:
    """The judged match of the planning scan to the template of the daily scans."""

    weight: float
    height: float
    """As a member's."""
    bound_mm: float
    bound_deg: float
    """On the template's offset from the plan."""
    familiar: bool
    """Whether the evidence is of the kind that those bounds were calibrated on."""
    resized: bool
    """Whether the target seems to have another size in the daily scans, as it would under a wrong spacing."""
    objection: str | None
    """Set if the daily scans fit the plan better once mirrored, turned or scaled."""

    @property
    def holds(self) -> bool:
        return self.familiar and not (self.resized or self.objection) and self.bound_mm <= SAME_PEAK_MM


def anchored(
    plan: PlanningScan, members: Sequence[Member], used: Sequence[Member], last: PlanAnchor | None
) -> tuple[list[Member], PlanAnchor]:
    """All the members, moved as one to where the template of those `used` fits the plan."""
    frame, settings = plan.reference.region.frame_to_lps, plan.settings
    # The judge favours a match near the set-up. That must be the patient's mean set-up, and not the last anchor.
    set_up = rigid.compose(np.mean([(each.pose - each.excerpt.start)[:3, 3] for each in used], axis=0))
    scan = _moved(plan.reference, np.linalg.inv(set_up))
    rotations = [rigid.rotation_deg(np.linalg.solve(each.excerpt.start, each.pose)) for each in used]
    total = rigid.compose(rotation_deg=-np.mean(rotations, axis=0))
    for _ in range(2):
        moved = [replace(each, pose=each.pose @ total) for each in used]
        reference = Template(plan.reference, moved, np.ones(3)).reference
        pair = Pair(reference, scan, np.linalg.solve(set_up, frame), plan.targeted)
        searched = search(reference, scan, pair.start, plan.reach_mm)
        body = body_with_free_rotation(match_in(reference, searched, settings.search_mm), plan.targeted)
        step = np.linalg.solve(body.match.best.optimum.pose, pair.start)
        total = total @ step
        # After a long step the template was cut out in the wrong place.
        if np.linalg.norm(step[:3, 3]) < SAME_PEAK_MM:
            break
    found, evidence, n = body.match, weigh(pair, body, settings.bootstraps), reference.region.dimensions
    findings = Findings.of(found, evidence, plan.model)
    scaled = evidence.distortion.scales is not None and evidence.distortion.stretch > _LEAST_STRETCH
    distorted = scaled or evidence.distortion.reorientation is not None
    objections = doubts(pair, body, evidence, found.best.optimum.pose, settings) if distorted else []
    stretches = abs(np.log(stretch_of(body.whole)[:n]).mean()), evidence.distortion.stretch
    lead, share = evidence.distortion.stretched_lead, _LINGERING if last and (last.resized or last.objection) else 1
    resized = share < 1 and stretches[0] > share * _RESIZED[0][0]
    resized |= any(
        each > share * most and lead > share * least for each, (most, least) in zip(stretches, _RESIZED, strict=True)
    )
    anchor = PlanAnchor(
        max(found.best.height, 1e-3),
        height(found),
        findings.error_bound_mm,
        findings.rotation_bound_deg,
        not (findings.unfamiliar or found.on_edge),
        bool(resized),
        next((each.couch_objection for each in reversed(objections) if each.couch_objection), None),
    )
    return [replace(each, pose=each.pose @ total) for each in members], anchor


def _moved(plan: Reference, matrix: Array) -> Scan:
    scan, region = plan.scan, plan.region
    contour = Volume.of(region.core.view(np.uint8), Grid(matrix @ region.frame_to_lps @ region.lattice()[0]))
    volume = scan.volume._replace(from_lps=scan.volume.from_lps @ np.linalg.inv(matrix))
    return replace(scan, image=scan.image.moved(matrix), volume=volume, contour=contour)
