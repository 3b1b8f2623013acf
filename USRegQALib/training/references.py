"""A site's reference for one pair, and what all of them show about the shipped bounds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging import rigid
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.target import Target
from USRegQALib.quality import models
from USRegQALib.registration.pair import Pair
from USRegQALib.settings import Settings
from USRegQALib.training.calibration import LEAST_CASES, Observed, best_match, bounds_of
from USRegQALib.training.deconvolution import deconvolve
from USRegQALib.training.report import SiteBounds

_COPIED_MM, _ROUNDED_MM, _MOST_ALIKE_BY_CHANCE = 0.005, 0.051, 0.2
_TIMES_BETTER, _LEAST_GAP_MM = 2.5, 2.0
_AXES = ("left", "posterior", "superior")


@dataclass(frozen=True, eq=False)
class TrustedCase:
    patient: str
    load: Callable[[], tuple[Image, Image, Target | None]]
    """Gives the fixed image, the moving image and the target. One case is in memory at a time."""
    fixed_to_moving: Array
    """One without any rotation is taken to say nothing about the rotation."""
    sd_mm: float | None = None
    """The reference's own standard deviation along each axis. None has it estimated."""
    own_bound_mm: float | None = None
    """For a reference that is itself a result of ours: its bound."""


@dataclass(frozen=True, eq=False)
class ReferenceComparison:
    """Our result for a case beside its reference."""

    case: TrustedCase
    observed: Observed
    ours: Array
    shifts_mm: Array
    """(2, 3): our displacement of the target, and the reference's."""
    difference_mm: Array
    """Along the axes that the images measure."""

    @classmethod
    def of(cls, case: TrustedCase, pair: Pair) -> "ReferenceComparison":
        """`pair` starts from the reference."""
        # Search from where a daily registration would start: the identity, unless the images' frames lie far apart.
        region, reference = pair.reference.region, np.asarray(case.fixed_to_moving)
        near = np.abs((pair.start - region.frame_to_lps)[:3, 3]).max() < 0.75 * Settings.search_mm
        near &= np.allclose(pair.start[:3, :3], region.frame_to_lps[:3, :3], atol=0.25)
        ours, evidence = best_match(replace(pair, start=region.frame_to_lps) if near else pair)
        shifts = np.array([rigid.apply(each, region.centre_lps) - region.centre_lps for each in (ours, reference)])
        difference = region.axes_lps @ (shifts[0] - shifts[1])
        turned = not np.allclose(reference[:3, :3], np.eye(3), atol=1e-6)
        error_deg = rigid.difference(ours, reference, region.centre_lps)[1] if turned else np.nan
        observed = Observed(case.patient, "site", evidence, float(np.linalg.norm(difference)), error_deg)
        return cls(case, observed, ours, shifts, difference)


def independent(comparisons: Sequence[ReferenceComparison]) -> list[ReferenceComparison]:
    """Those whose reference did not come from us, as the manifest says or as it shows by agreeing to the last digit."""
    others = [each for each in comparisons if each.case.own_bound_mm is None]
    gaps = np.array([abs(each.difference_mm).max() for each in others])
    least = _ROUNDED_MM if np.sum(gaps <= _ROUNDED_MM) > max(_MOST_ALIKE_BY_CHANCE * len(gaps), 2) else _COPIED_MM
    return [each for each, gap in zip(others, gaps, strict=True) if gap > least]


def site_bounds(comparisons: Sequence[ReferenceComparison], dimensions: int) -> SiteBounds:
    """Our own results would hide our errors among the others, so they can only widen what those have shown."""
    shipped, used = models.load(None, dimensions), independent(comparisons)
    signed = [each for each in comparisons if each.case.own_bound_mm is not None]
    least = 1.0
    if signed:
        beyond = np.array([each.observed.error_mm - (each.case.own_bound_mm or 0) for each in signed])
        ratios = beyond / bounds_of(shipped, dimensions, [each.observed for each in signed])[:, 0]
        least = max(least, float(np.quantile(ratios, 0.95, method="lower")))
    if not used:
        return SiteBounds(0, len(comparisons), LEAST_CASES, (least, 1.0))
    _check_convention(used)
    bounds = bounds_of(shipped, dimensions, [each.observed for each in used])
    sds = np.array([each.case.sd_mm for each in used], float)
    differences, patients = np.array([each.difference_mm for each in used]), [each.case.patient for each in used]
    found = deconvolve(differences, bounds[:, 0], patients, sds)
    turns = np.array([each.observed.error_deg for each in used]) / bounds[:, 1]
    turns = np.sort(turns[np.isfinite(turns)])
    wider_deg = turns[int(np.ceil(0.95 * (len(turns) + 1))) - 1] if len(turns) >= LEAST_CASES else 1
    enough = len(used) >= found.cases_needed
    return SiteBounds(
        len(used),
        len(comparisons) - len(used),
        max(found.cases_needed - len(used), 0),
        (max(least, found.widening if enough else found.least_widening), max(1.0, float(wider_deg))),
        len(turns) >= LEAST_CASES,
        found.reference_sd_mm,
        bool(np.isnan(sds).any()),
        found.coverage if enough else None,
        float(np.linalg.norm(found.offset_mm)),
    )


def _check_convention(comparisons: Sequence[ReferenceComparison]) -> None:
    """Refuse references that would agree with the images far better with other signs, axes or units."""
    ours, theirs = np.stack([each.shifts_mm for each in comparisons], axis=1)

    def better(mended: Array, axes: list[int]) -> bool:
        now, then = (np.median(np.linalg.norm((ours - each)[:, axes], axis=1)) for each in (theirs, mended))
        return bool(now > max(_TIMES_BETTER * then, _LEAST_GAP_MM))

    every = [0, 1, 2]
    wrong = [name for axis, name in enumerate(_AXES) if better(-theirs, [axis])]
    if wrong or better(-theirs, every):
        raise InputError(
            f"The references have the opposite sign to the images along: {', '.join(wrong) or 'every axis'}. "
            "Give the target's displacement from plan to today, not the couch move."
        )
    if better(10 * theirs, every):
        raise InputError("The references are a tenth of what the images show: give millimetres, not centimetres.")
    for a, b in combinations(every, 2):
        swapped = theirs.copy()
        swapped[:, [a, b]] = theirs[:, [b, a]]
        if better(swapped, [a, b]):
            raise InputError(f"The references seem to have their {_AXES[a]} and {_AXES[b]} columns swapped.")
