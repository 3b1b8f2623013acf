"""From bounds and evidence to accept, review or reject, with reasons in plain sentences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from USRegQALib.quality.evidence import IN_WORDS, Evidence
from USRegQALib.quality.models import QualityModel
from USRegQALib.quality.thresholds import FAINT_REJECT_FACTOR, LEAST_LIT, LEAST_OVERLAP, REJECT_FACTOR
from USRegQALib.registration.match import Match
from USRegQALib.result import Verdict
from USRegQALib.settings import Settings


@dataclass(frozen=True)
class Findings:
    """What is known about the search's best match, and how far the judged transform lies from it."""

    evidence: Mapping[str, float]
    match_bound_mm: float
    match_bound_deg: float
    apart_mm: float
    apart_deg: float
    on_edge: bool
    unfamiliar: Sequence[str]
    """Evidence that is worse than any that calibration saw among right results."""
    doubts: Sequence[str] = ()
    assessed: bool = False
    rival_mm: float | None = None
    """The distance from the match to another alignment that fits about as well."""
    centre_mm: float | None = None
    """The same to the centre's own best peak, where the centre does not confirm the match."""
    claims_a_large_rotation: bool = False
    """For an assessed transform. The search stays near its rotation where the images say little."""

    @classmethod
    def of(cls, match: Match, evidence: Evidence, model: QualityModel) -> "Findings":
        """For the best match itself."""
        n, values = match.reference.region.dimensions, evidence.values
        found = cls(values, *model.bounds(n, values), 0, 0, match.on_edge, model.unfamiliar(n, values))
        return replace(found, rival_mm=evidence.rival_mm, centre_mm=evidence.centre_mm)

    @property
    def error_bound_mm(self) -> float:
        """It reaches a rival that fits about as well, since either may be the right one."""
        rivals = (_joined(1.0, mm) for mm in (self.rival_mm, self.centre_mm) if mm)
        return _joined(max([self.match_bound_mm, *rivals]), self.apart_mm)

    @property
    def rotation_bound_deg(self) -> float:
        return min(_joined(self.match_bound_deg, self.apart_deg), 180.0)

    def clearly_better(self, settings: Settings) -> bool:
        """Whether the best match can itself be trusted, and differs from the judged transform beyond doubt."""
        trusted = self.match_bound_mm <= settings.tolerance_mm and not self.on_edge and not self.unfamiliar
        trusted &= not (self.rival_mm or self.doubts) and self.centre_mm is None
        shifted = self.apart_mm > max(self.match_bound_mm, settings.tolerance_mm / 2)
        turned = settings.motion == "rigid" and self.apart_deg > max(self.match_bound_deg, settings.tolerance_deg)
        return trusted and (shifted or turned)


def decide(found: Findings, settings: Settings) -> tuple[Verdict, tuple[str, ...]]:
    """The worst that any finding calls for. The gravest reasons come first."""
    evidence, bound, tolerance = found.evidence, found.error_bound_mm, settings.tolerance_mm
    reject: list[str] = []
    notes: list[str] = []
    review = list(found.doubts)

    if evidence["overlap"] < LEAST_OVERLAP:
        reject.append(
            f"Today's image shows only {evidence['overlap']:.0%} of the target at the best match. "
            "Centre the probe on the target and scan again."
        )
    elif evidence["lit"] < LEAST_LIT:
        reject.append(
            f"The target lies in shadow today: only {evidence['lit']:.0%} of it returns an echo. "
            "Add gel, or angle the probe past gas and bone, and scan again."
        )
    if evidence["target_seen"] < LEAST_OVERLAP:
        review.append(
            f"The planning image shows only {evidence['target_seen']:.0%} of the target. "
            "Check that the target was drawn on this image."
        )
    if found.on_edge:
        review.append(
            f"The best match lies at the edge of the search ({settings.search_mm:g} mm), so a better one may lie "
            "beyond it. Widen the search or give an initial transform."
        )
    if found.clearly_better(settings):
        wrong = found.apart_mm - found.match_bound_mm > tolerance
        wrong |= settings.motion == "rigid" and found.apart_deg - found.match_bound_deg > settings.tolerance_deg
        gravity = reject if wrong else review if found.apart_deg > settings.tolerance_deg else notes
        advise = gravity is not notes or bound > tolerance
        gravity.append(
            f"A clearly better alignment exists, {found.apart_mm:.1f} mm and {found.apart_deg:.1f} degrees away."
            + (" Register again with the automatic method and rigid motion." if advise else "")
        )
    if found.rival_mm:
        review.append(
            f"Another alignment, {found.rival_mm:.0f} mm away, fits about as well. "
            "Check that the contour lies on the same organ in both images."
        )
    if found.centre_mm is not None:
        review.append(
            "The target's centre matches less well than the tissue around it, which may have stayed behind. "
            "Centre the box on the organ, or give its contour."
        )
    if bound > tolerance:
        # A choice between two good alignments is one that a person can make.
        factor = REJECT_FACTOR if found.apart_mm > tolerance / 3 else FAINT_REJECT_FACTOR
        hopeless = _joined(found.match_bound_mm, found.apart_mm) > factor * max(tolerance, Settings.tolerance_mm)
        shown = max(bound, tolerance + 0.1)  # Rounding must not make it read as the tolerance.
        (reject if hopeless else review).append(
            f"The error may be as large as {shown:.1f} mm, over the tolerance of {tolerance:g} mm. "
            + ("Scan again, or match by hand." if hopeless else "Check the contour on both images, or scan again.")
        )
        notes += _causes(found, settings)
    elif found.unfamiliar:
        names = "; ".join(dict.fromkeys(IN_WORDS[name] for name in found.unfamiliar))
        review.append(
            f"The images are unlike those that the bound was calibrated on ({names}), so it may not hold. "
            "Check the contour on both images."
        )

    # Our own methods get some benefit of the doubt where the match's rotation is itself uncertain.
    leeway = 1.0 if found.assessed else np.clip(found.match_bound_deg / settings.tolerance_deg, 1, 1.5)
    if found.apart_deg > leeway * settings.tolerance_deg:
        review.append(
            f"The images suggest a further rotation of {found.apart_deg:.1f} degrees, over the tolerance of "
            f"{settings.tolerance_deg:g} degrees. Check how the patient and the probe lie, and allow for rotation."
        )
    elif found.claims_a_large_rotation and found.match_bound_deg > settings.tolerance_deg:
        review.append("The transform turns the target far, and the images cannot confirm that. Check the rotation.")
    elif settings.motion == "rigid" and found.rotation_bound_deg > settings.tolerance_deg and not reject:
        notes.append(f"The rotation is not determined: it may be off by {found.rotation_bound_deg:.0f} degrees.")

    if reject or review:
        return Verdict.REJECT if reject else Verdict.REVIEW, (*reject, *review, *notes)
    accepted = f"The match is good to {bound:.1f} mm, and {tolerance:g} mm is allowed."
    return Verdict.ACCEPT, (f"{accepted} That is its error, not how far the target has moved.", *notes)


def _causes(found: Findings, settings: Settings) -> list[str]:
    """Why the bound is wide. These explain it; they do not decide anything."""
    evidence = found.evidence
    causes = [
        (
            found.apart_mm > settings.tolerance_mm / 3 and not found.clearly_better(settings),
            f"The search's best match lies {found.apart_mm:.1f} mm from this result.",
        ),
        (evidence["peak_height"] < 5, "The match is weak: it stands little above what chance gives."),
        (
            found.centre_mm is None and evidence["centre_drift_mm"] > 2,
            "The target's centre does not clearly move with the tissue around it.",
        ),
        (evidence["reoriented_lead"] > -0.5, "A mirrored or turned image fits about as well."),
        (evidence["switches"] > 0.1, f"{evidence['switches']:.0%} of bootstrap replicates chose another alignment."),
        (
            evidence["shift_spread_mm"] > settings.tolerance_mm / 3,
            "The images pin the position down poorly in at least one direction.",
        ),
        (evidence["backward_mm"] > 1, "Registering the other way round gives a different answer."),
        (evidence["agreeing_parts"] < 0.5, "Much of the target looks different today: shadow, gas or deformation."),
        (LEAST_OVERLAP <= evidence["overlap"] < 0.8, f"Today's image shows {evidence['overlap']:.0%} of the target."),
    ]
    return [sentence for applies, sentence in causes if applies]


def _joined(bound: float, apart: float) -> float:
    """The 95 % bound for a transform that lies `apart` from one with `bound`.

    The match errs in any direction, so little of its error adds to a large gap. This form follows the 95th percentile
    of the noncentral chi distribution closely, from above.
    """
    return float(np.sqrt(bound**2 + apart**2 + 1.4 * bound * apart))
