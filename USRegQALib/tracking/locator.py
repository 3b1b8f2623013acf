"""Finding the target in each frame: from the last trusted pose where that is convincing, and by search where not.

Within a fraction the speckle moves with the tissue, so a right match of the fine detail stands far above chance. What
can deceive is a pattern that stays with the probe, such as reverberation in a shadow: it matches "at rest", with no
motion in the image, wherever the target has gone.
"""

from dataclasses import dataclass, replace

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging.scan import Scan
from USRegQALib.imaging.volume import Volume
from USRegQALib.registration.optimiser import STOP_REASONS
from USRegQALib.registration.reference import Reference
from USRegQALib.settings import Settings
from USRegQALib.tracking import thresholds
from USRegQALib.tracking.fit import Fit, Fitter, Precision
from USRegQALib.tracking.speckle_search import Candidate, SpeckleSearch


@dataclass(frozen=True, eq=False)
class FrameMatch:
    """The best alignment of one frame, and what is known against it."""

    fit: Fit
    precision: Precision | None
    """None unless enough of the target shows, and agrees with the reference well enough to be it."""
    suspect: bool
    """Whether a standing pattern could be all that matches."""
    standing: float | None
    """The agreement that remains at rest while the target is well away."""
    unconstrained: bool
    """Whether the target could slide unnoticed in some direction."""
    rival_score: float | None
    """That of the best other alignment; None where there was no search."""


class TargetLocator:
    """Remembers where the target was last trusted to be, and how well it matched there."""

    def __init__(self, reference: Reference, search_mm: float) -> None:
        self.reference, self._search_mm = reference, search_mm
        self.fitter = Fitter(reference)
        # Competing peaks are always sought to at least 20 mm.
        self._speckle = SpeckleSearch(reference, max(search_mm, Settings.search_mm))
        region, n = reference.region, reference.region.dimensions
        width_mm = region.spacing_mm * np.count_nonzero(region.mask) ** (1 / n)
        above_chance = min(
            thresholds.ABOVE_CHANCE * self.fitter.chance(),
            thresholds.CHANCE_MM[n] / width_mm,
            thresholds.MOST_REQUIRED_AGREEMENT,
        )
        self._least_agreement = max(above_chance, thresholds.LEAST_AGREEMENT[n])
        self._home = self.pose = region.frame_to_lps
        """`pose` is the last trusted one."""
        self._confirmed, self._rival, self._usual_at_rest = np.inf, 0.0, 0.0
        self._trusted_last = False
        self._standing: float | None = None

    def find(self, frame: Scan) -> FrameMatch:
        """A frame that follows no trusted one is always searched, which shows whether the target has look-alikes."""
        moving, trusted_last = frame.volume, self._trusted_last
        self.forget()
        near = self.fitter.fit(moving, self.pose)
        if trusted_last and self._continues(near):
            return self._match(moving, near, None)
        fits, mere_rivals = self._search(frame, self.pose)
        best, fits = self._best([near, *fits])
        # A target that was far out is as likely to come back on the other side of where it began.
        far_out = np.linalg.norm((self.pose - self._home)[:3, 3]) > self._search_mm / 4
        if far_out and (_at_rest(best) or not self._convincing(best)):
            more_fits, more_rivals = self._search(frame, self._home)
            (best, fits), mere_rivals = self._best(fits + more_fits), mere_rivals + more_rivals
        if self._convincing(best):
            fits += [self._fit_from(moving, candidate) for candidate in mere_rivals]
        return self._match(moving, best, fits)

    def forget(self) -> None:
        """Until a match is trusted, the target may be anywhere."""
        self._trusted_last = False

    def trust(self, match: FrameMatch) -> None:
        """Start the next frame from here."""
        self.pose = self._measured_part(match.fit.pose)
        agreement, self._trusted_last = match.fit.agreement, True
        if match.standing is not None:
            self._standing = max(self._standing or 0.0, match.standing)
        if _at_rest(match.fit) and agreement < thresholds.COPY_AGREEMENT:
            self._usual_at_rest = max(agreement, 0.8 * self._usual_at_rest + 0.2 * agreement)
        if match.rival_score is None:
            # Only a search may lower the bar, or a slow slide onto a false match would never meet it.
            self._confirmed = max(self._confirmed, agreement)
        else:
            self._confirmed, self._rival = agreement, match.rival_score

    def _measured_part(self, pose: Array) -> Array:
        """A copy of a pose without any motion along an unconstrained direction, or any unwanted rotation."""
        home, pose = self._home, pose.copy()
        if self.reference.motion == "translation":
            pose[:3, :3] = home[:3, :3]
        pose[:3, 3] = home[:3, 3] + self.fitter.constrained_part((pose - home)[:3, 3], pose)
        return pose

    def _convincing(self, fit: Fit) -> bool:
        return bool(
            fit.overlap >= thresholds.LEAST_OVERLAP
            and fit.agreement >= self._least_agreement
            and fit.agreeing_share >= thresholds.LEAST_AGREEING_SHARE
        )

    def _suspect(self, fit: Fit) -> bool:
        dark = fit.bright_agreement < thresholds.LEAST_BRIGHT_TO_DARK * fit.dark_agreement
        faded_below = thresholds.FADED * self._usual_at_rest
        if self._standing is not None:
            faded_below = min(faded_below or thresholds.FADED, thresholds.RIVAL_MARGIN * self._standing + 0.1)
        return _at_rest(fit) and (dark or fit.agreement < faded_below)

    def _continues(self, fit: Fit) -> bool:
        keeps = thresholds.KEEPS_AT_REST if _at_rest(fit) else thresholds.KEEPS
        return (
            fit.optimum.stop_reason == STOP_REASONS[0]
            and fit.agreement >= max(keeps * self._confirmed, thresholds.RIVAL_MARGIN * self._rival)
            and self._convincing(fit)
            and not self._suspect(fit)
        )

    def _search(self, frame: Scan, centre: Array) -> tuple[list[Fit], list[Candidate]]:
        """Fits from the peaks that may be the target, and the peaks too far or too low to be more than its rivals."""
        fits, mere_rivals = [], []
        for candidate in self._speckle.candidates(frame, centre):
            within = candidate.shift_mm <= self._search_mm + self.reference.region.spacing_mm
            if within and candidate.height >= thresholds.LEAST_PEAK_HEIGHT:
                fits.append(self._fit_from(frame.volume, candidate))
            else:
                mere_rivals.append(candidate)
        return fits, mere_rivals

    def _fit_from(self, moving: Volume, candidate: Candidate) -> Fit:
        return replace(self.fitter.fit(moving, self._measured_part(candidate.pose)), peak_height=candidate.height)

    def _best(self, fits: list[Fit]) -> tuple[Fit, list[Fit]]:
        """The highest score, and those that can be its rivals."""
        # A standing pattern cannot match anywhere else, so it is no rival to a match that the reference cannot explain.
        others = [fit for fit in fits if not self._suspect(fit)]
        if 0 < len(others) < len(fits):
            best = max(others, key=_score)
            if self._convincing(best) and self._shows_motion(best):
                return best, others
        return max(fits, key=_score), fits

    def _shows_motion(self, fit: Fit) -> bool:
        """Whether most of the target matches there beyond chance, and not as a look-alike that the reference has."""
        faintly = (
            fit.peak_height >= thresholds.LEAST_PEAK_HEIGHT and fit.agreeing_share >= thresholds.LEAST_AGREEING_SHARE
        )
        if not (faintly or self._convincing(fit)):
            return False
        return self.fitter.fit(self.reference.scan.volume, fit.pose, 1).agreement < fit.agreement / 2

    def _match(self, moving: Volume, best: Fit, searched: list[Fit] | None) -> FrameMatch:
        rivals = [
            fit
            for fit in searched or ()
            if np.linalg.norm(self.fitter.constrained_part((fit.pose - best.pose)[:3, 3], best.pose))
            > thresholds.SAME_PLACE_MM
        ]
        rival_score = None if searched is None else max([0.0, *map(_score, rivals)])
        # However well it matches at rest, tissue that is also found elsewhere has moved.
        suspect = self._suspect(best) or (_at_rest(best) and any(map(self._shows_motion, rivals)))
        precision = standing = None
        if self._convincing(best):
            precision = self.fitter.precision(moving, best)
            if best.from_rest_mm > thresholds.AWAY_MM:
                in_place = self.reference.scan.volume._replace(
                    voxels=moving.voxels, level=moving.level, gain=moving.gain
                )
                standing = self.fitter.fit(in_place, self._home, 1).agreement
        return FrameMatch(best, precision, suspect, standing, bool(len(self.fitter.unconstrained)), rival_score)


def _at_rest(fit: Fit) -> bool:
    return fit.from_rest_mm < thresholds.AT_REST_MM


def _score(fit: Fit) -> float:
    return fit.score
