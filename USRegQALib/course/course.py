"""`Course`: one patient's days, each registered with the help of all that came before."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from USRegQALib.compiled import at_once
from USRegQALib.course import day
from USRegQALib.course.anchor import PlanningScan
from USRegQALib.course.group import Group, grown
from USRegQALib.course.template import Excerpt
from USRegQALib.errors import InputError
from USRegQALib.imaging import rigid
from USRegQALib.imaging.fingerprint import Fingerprint
from USRegQALib.imaging.headers import HeaderFindings
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.region import Region
from USRegQALib.imaging.scan import Scan
from USRegQALib.imaging.target import Target
from USRegQALib.quality import models
from USRegQALib.quality.doubts import Doubt, same_scan
from USRegQALib.registration.pair import Pair
from USRegQALib.registration.reference import Reference
from USRegQALib.result import Result, Verdict
from USRegQALib.settings import Settings

_REPEAT = Doubt(
    "This is an earlier scan of the course again, so it says nothing about today. Load today's scan.",
    "the scan repeats an earlier one of the course",
)
_OFTEN_FAULTY = Doubt(
    "Several earlier scans of this course were faulty. Check that today's is not exported as they were."
)


@dataclass(frozen=True, eq=False)
class CourseScan:
    result: Result
    excerpt: Excerpt | None
    """None for a scan that may never enter the template."""
    rejected: bool = False


class Course:
    """Registers a patient's daily scans in the order of the days, and learns the anatomy from them.

    Args:
        fixed: The planning image, or several. The target is drawn on the first, which alone says where it should be.
        target: A mask or a box in that image. Without one the verdict is at best "review".
        settings: Those of `register`, but for `initial` and `progress`, which belong to `add`.
    """

    def __init__(self, fixed: Image | Sequence[Image], target: Target | None = None, **settings: Any) -> None:
        self.settings = Settings.of(settings)
        if self.settings.method != "auto" or not self.settings.quality:
            raise InputError("A course needs the automatic method and the quality check, to tell which scans agree.")
        images: list[Any] = list(fixed) if isinstance(fixed, list | tuple) and fixed else [fixed]
        self.fixed: Image = images[0]
        self.target = target
        scan = Scan.of(self.fixed, "fixed image")
        reference = Reference(
            scan, Region.of(scan, target, self.settings.margin_mm), self.settings.motion, self.settings.seed
        )
        model = models.load(self.settings.site_model, self.fixed.dimensions)
        self._plan = PlanningScan(reference, target is not None, self.settings, model)
        self.planning = [self._planning_excerpt(each, number) for number, each in enumerate(images[1:], 2)]
        self.scans: dict[int, CourseScan] = {}
        """By number, from 1. A scan keeps its number when another is removed."""
        self.count = 0
        self._group: Group | None = None

    def add(
        self,
        moving: Image,
        *,
        initial: ArrayLike | None = None,
        verifies: int | None = None,
        learn: bool = True,
        confirmed: Iterable[str] = (),
        progress: Callable[[str, float], None] | None = None,
    ) -> Result:
        """Register the next scan, as `register` does but against the template, and then offer it to the template.

        Args:
            moving: Today's image.
            initial: A 4x4 fixed-to-moving matrix in LPS to start from, in place of the identity.
            verifies: The number of a scan from the same day. Neither vouches for the other, and this one does not
                enter the template.
            learn: False keeps the scan out of the template.
            confirmed: The user's word against the DICOM headers. A scan with another patient ID needs it to enter.
            progress: Called with a stage and the share done.
        """
        report, plan, group = progress or (lambda stage, share: None), self._plan, self.group
        report("Preparing the images", 0.0)
        same_day = [] if verifies is None else [self._scan(verifies).excerpt]
        pair = Pair.of(self.fixed, moving, self.target, initial, self.settings)
        headers = HeaderFindings.of(self.fixed, moving, self.target)
        cleared = day.without_arcs(pair)
        excerpt = Excerpt.of(cleared, plan.reference.region, pair.start, plan.reach_mm)
        report("Registering", 0.2)
        fingerprint = Fingerprint.of(moving)
        repeats = [each for each in self.scans.values() if each.result.fingerprints["moving"].matches(fingerprint)]
        if same_scan(pair):
            (result, faulty), after = day.alone(plan, pair), None
        else:
            found = day.matched(group, plan, excerpt, list(filter(None, same_day)))
            report("Judging the result", 0.6)
            (result, faulty), after = at_once(
                lambda: day.judged(found, group, plan, pair, cleared),
                lambda: None if same_day or repeats or not learn else _offered(group, plan, found),
            )
            result = day.doubted(result, *[_REPEAT] * bool(repeats or found.copy_of))
            if result.verdict == Verdict.ACCEPT and self.scans:
                result = day.doubted(result, *self._export_doubts(after or group))
        result = replace(result, headers=headers).confirming(*confirmed)
        stranger = headers.patients_differ and "same_patient" not in result.headers.confirmed
        if after is None or stranger or faulty or found.copy_of:
            after, kept = group, None
        else:
            kept = excerpt
        self.count += 1
        self.scans[self.count], self._group = CourseScan(result, kept), after
        return result

    def remove(self, number: int) -> None:
        """Forget a scan. The template is then as if it had never been added; the other results stay."""
        if self._scan(number).excerpt:
            self._group = None
        del self.scans[number]

    def reject(self, number: int, rejected: bool = True) -> None:
        """Keep a scan that a person has rejected out of the template, also if it comes again. False lifts that."""
        scan = self._scan(number)
        if scan.excerpt and scan.rejected != rejected:
            self._group = None
        self.scans[number] = replace(scan, rejected=rejected)

    @property
    def results(self) -> dict[int, Result]:
        """By the scans' numbers, each as `add` gave it."""
        return {number: each.result for number, each in self.scans.items()}

    @property
    def weights(self) -> dict[int, float]:
        """Each scan's correlation with the rest, by which it counts. One that has not entered has 0."""
        weights = {each.excerpt: each.weight for each in self.group.members}
        return {number: weights.get(each.excerpt, 0.0) for number, each in self.scans.items()}  # type: ignore[arg-type]

    @property
    def contradictions(self) -> dict[int, str]:
        """For each earlier result that the scans since then speak against, a sentence."""
        group, region, found = self.group, self._plan.reference.region, {}
        poses = {each.excerpt: each.pose for each in group.members}
        for number, scan in self.scans.items() if group.established else ():
            if scan.excerpt in poses:
                then = region.pose(scan.result.fixed_to_moving)
                apart_mm = rigid.difference(poses[scan.excerpt], then, np.zeros(3))[0]
                if apart_mm > min(self.settings.tolerance_mm, max(scan.result.error_bound_mm or 0, 2.0)):
                    found[number] = f"The course's other scans put the target {apart_mm:.1f} mm from this result."
            elif scan.excerpt in group.waiting and scan.result.verdict == Verdict.ACCEPT:
                found[number] = "This scan does not match the course's other scans. Check whose it is."
        return found

    def template(self) -> Image:
        """The aligned scans' mean around the target, in the plan's frame. It runs from 1 to 255, and 0 is unseen."""
        pad = round(Settings.search_mm / self._plan.reference.region.spacing_mm)
        mean = self.group.template(self._plan).image(pad)
        grey = np.interp(mean.voxels, np.nanpercentile(mean.voxels, (0.5, 99.9)), (1, 255))
        return replace(mean, voxels=np.nan_to_num(grey).astype(np.float32))

    @property
    def offered(self) -> dict[int, Excerpt]:
        """What the template is made from, in order, by number. Further planning scans count down from -1."""
        planning = {-number: each for number, each in enumerate(self.planning, 1)}
        return planning | {
            number: each.excerpt for number, each in self.scans.items() if each.excerpt and not each.rejected
        }

    @property
    def group(self) -> Group:
        """The template's state. It follows from the scans alone, and is worked out again after one has left."""
        if self._group is None:
            group = Group()
            for excerpt in self.offered.values():
                group = _offered(group, self._plan, day.matched(group, self._plan, excerpt))
            self._group = group
        return self._group

    def resume(self, scans: Mapping[int, CourseScan], count: int, stored: Callable[[], Group | None]) -> None:
        """Go on with these scans. `stored` may spare aligning them again."""
        before, self.scans, self.count = list(self.offered.values()), dict(scans), count
        if self._group is None or list(self.offered.values()) != before:
            self._group = stored()

    def _export_doubts(self, after: Group) -> list[Doubt]:
        """A wrong spacing can hide on any one day. It may show once today's scan has joined, or have shown before."""
        if after.anchor and (found := day.distortion_doubts(after.anchor)):
            return found
        faulty = sum(bool(each.result.couch_objection) for each in self.scans.values())
        return [_OFTEN_FAULTY] * (faulty > 1 and not after.established)

    def _scan(self, number: int) -> CourseScan:
        if number not in self.scans:
            raise InputError(f"The course has no scan number {number!r}.")
        return self.scans[number]

    def _planning_excerpt(self, image: Image, number: int) -> Excerpt:
        """The patient may have moved between planning scans, so a further one is aligned as a daily scan is."""
        pair = Pair.of(self.fixed, image, self.target, None, self.settings)
        result, faulty = day.alone(self._plan, pair)
        objection = result.couch_objection if faulty else None
        if HeaderFindings.of(self.fixed, image, None).patients_differ:
            objection = "the two have different DICOM patient IDs or names"
        if objection:
            raise InputError(f"Planning scan {number} does not go with the first: {objection}.")
        excerpt = Excerpt.of(day.without_arcs(pair), self._plan.reference.region, pair.start, self._plan.reach_mm)
        return replace(excerpt, planning=True)


def _offered(group: Group, plan: PlanningScan, found: day.DayMatch) -> Group:
    return group if found.twins else grown(group, plan, found.scan, found.body)
