"""Finding the target in each frame: from the last trusted pose where that is convincing, and by search where not.

Within a fraction the speckle moves with the tissue, so a right match of the fine detail stands far above chance. What
can deceive is a pattern that stays with the probe, such as reverberation in a shadow: it matches "at rest", with no
motion in the image, wherever the target has gone. The thresholds here were chosen on simulated tuning patients.
"""

from dataclasses import dataclass

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging.scan import Scan
from USRegQALib.imaging.volume import Volume
from USRegQALib.radiotherapy.tracking.detail import speckle_samples
from USRegQALib.radiotherapy.tracking.fit import Fit, Fitter, Precision
from USRegQALib.registration.match import match
from USRegQALib.registration.optimiser import STOP_REASONS
from USRegQALib.registration.reference import Reference

LEAST_OVERLAP = 0.4
_FINE_MM, _BROAD_MM = 4.0, 12.0
_LEAST_AGREEMENT = {2: 0.3, 3: 0.2}
_ABOVE_CHANCE, _CHANCE_MM = 5.5, {2: 16.0, 3: 12.0}
"""A small target must stand this many deviations above chance, but no higher than this over its width."""
_LEAST_AGREEING_SHARE = 0.6
_KEEPS, _KEEPS_AT_REST, _RIVAL_MARGIN = 0.65, 0.8, 1.5
"""A frame needs no search while it keeps this share of the agreement that the last search confirmed."""
_LEAST_BRIGHT_TO_DARK = 0.6
"""Standing patterns show in the dark. A match at rest is suspect if the bright parts agree much less than the dark."""
_MOST_STANDING, _FADED = 0.4, 0.65
"""It is suspect too once it is within a standing pattern's reach, and has fallen to this share of the usual at rest."""
_AT_REST_MM, _SAME_PLACE_MM, _AWAY_MM = 1.5, 2.0, 5.0


@dataclass(frozen=True, eq=False)
class Sighting:
    fit: Fit
    precision: Precision
    convincing: bool
    """Whether enough of the target shows, and agrees with the reference well enough to be it."""
    at_rest: bool
    suspect: bool
    """Whether a standing pattern could be all that matches."""
    standing: float | None
    """The agreement that remains at rest while the target is well away."""
    loose: bool
    """Whether the target could slide unnoticed in some direction."""
    rival_strength: float | None
    """That of the best other alignment; None where there was no search."""


class Follower:
    def __init__(self, reference: Reference, search_mm: float) -> None:
        self.reference, self._search_mm = reference, search_mm
        samples = speckle_samples(reference)
        self.fine, self._broad = Fitter(reference, samples, _FINE_MM), Fitter(reference, samples, _BROAD_MM)
        region, n = reference.region, reference.region.dimensions
        width_mm = region.spacing_mm * np.count_nonzero(region.mask) ** (1 / n)
        above_chance = min(_ABOVE_CHANCE * self.fine.chance(), _CHANCE_MM[n] / width_mm, 0.7)
        self._least_agreement = max(above_chance, _LEAST_AGREEMENT[n])
        self.pose = reference.region.frame_to_lps
        """The last trusted one."""
        self._rest_index = reference.scan.volume.indices(reference.region.centre_lps[None])[0]
        self._rest_step_mm = reference.scan.image.spacing_mm * (reference.scan.image.size > 1)
        self._confirmed, self._rival, self._usual_at_rest = np.inf, 0.0, 0.0
        self._trusted_last = False
        self._standing: float | None = None

    def find(self, frame: Scan) -> Sighting:
        """A frame that follows no trusted one is always searched, which shows whether the target has look-alikes."""
        moving, trusted_last = frame.volume, self._trusted_last
        self._trusted_last = False
        near = self.fine.fit(moving, self.pose)
        if not self._continues(moving, near):
            near = max(near, self._through_anatomy(moving, self.pose), key=_strength)
        if trusted_last and self._continues(moving, near):
            return self._sighting(moving, near, None)
        sighting = self._search(frame, self.pose, [near])
        home = self.reference.region.frame_to_lps
        # A target that was lost far out is as likely to come back on the other side of where it began.
        if not sighting.convincing and np.linalg.norm((self.pose - home)[:3, 3]) > self._search_mm / 4:
            return self._search(frame, home, [sighting.fit])
        return sighting

    def trust(self, sighting: Sighting) -> None:
        """Start the next frame from here."""
        self.pose = self._unslid(sighting.fit.pose)
        agreement, self._trusted_last = sighting.fit.agreement, True
        if sighting.standing is not None:
            self._standing = max(self._standing or 0.0, sighting.standing)
        # A copy of the reference says nothing about what is usual.
        if sighting.at_rest and agreement < 0.95:
            self._usual_at_rest = max(agreement, 0.8 * self._usual_at_rest + 0.2 * agreement)
        if sighting.rival_strength is None:
            # Only a search may lower the bar, or a slow slide onto a false match would never meet it.
            self._confirmed = max(self._confirmed, agreement)
        else:
            self._confirmed, self._rival = agreement, sighting.rival_strength

    def _unslid(self, pose: Array) -> Array:
        """A copy of a pose without the motion that is not measured: along a loose direction, or any unwanted turn."""
        home, pose = self.reference.region.frame_to_lps, pose.copy()
        if self.reference.motion == "translation":
            pose[:3, :3] = home[:3, :3]
        pose[:3, 3] = home[:3, 3] + self.fine.firm_part((pose - home)[:3, 3], pose)
        return pose

    def _convincing(self, fit: Fit) -> bool:
        return bool(
            fit.overlap >= LEAST_OVERLAP
            and fit.agreement >= self._least_agreement
            and fit.agreeing_share >= _LEAST_AGREEING_SHARE
        )

    def _at_rest(self, moving: Volume, fit: Fit) -> bool:
        return self._from_rest_mm(moving, fit) < _AT_REST_MM

    def _from_rest_mm(self, moving: Volume, fit: Fit) -> float:
        """In the image's own terms, since a tracked probe takes its standing patterns along through the room."""
        moved = moving.indices(fit.pose[None, :3, 3])[0] - self._rest_index
        return float(np.linalg.norm(moved * self._rest_step_mm))

    def _suspect(self, moving: Volume, fit: Fit) -> bool:
        dark = fit.bright_agreement < _LEAST_BRIGHT_TO_DARK * fit.dark_agreement
        reach = _MOST_STANDING if self._standing is None else min(_MOST_STANDING, _RIVAL_MARGIN * self._standing + 0.1)
        faded = fit.agreement < min(reach, _FADED * self._usual_at_rest)
        return (dark or faded) and self._at_rest(moving, fit)

    def _continues(self, moving: Volume, fit: Fit) -> bool:
        keeps = _KEEPS_AT_REST if self._at_rest(moving, fit) else _KEEPS
        return (
            fit.optimum.stop_reason == STOP_REASONS[0]
            and fit.agreement >= max(keeps * self._confirmed, _RIVAL_MARGIN * self._rival)
            and self._convincing(fit)
            and not self._suspect(moving, fit)
        )

    def _through_anatomy(self, moving: Volume, start: Array) -> Fit:
        """The speckle's peak is about a millimetre wide; the anatomy's leads to it from further off."""
        return self.fine.fit(moving, self._broad.fit(moving, start).pose)

    def _search(self, frame: Scan, centre: Array, known: list[Fit]) -> Sighting:
        moving = frame.volume
        peaks = match(self.reference, frame, centre, self._search_mm).peaks
        starts = [self._unslid(peak.optimum.pose) for peak in peaks]
        fits = known + [self.fine.fit(moving, start) for start in starts]
        if not any(map(self._convincing, fits)):
            fits.append(self._through_anatomy(moving, starts[0]))
        # A standing pattern cannot match anywhere else, so it is no rival to a match that the reference cannot explain.
        others = [fit for fit in fits if not self._suspect(moving, fit)]
        if 0 < len(others) < len(fits) and self._shows_motion(max(others, key=_strength)):
            fits = others
        return self._sighting(moving, max(fits, key=_strength), fits)

    def _shows_motion(self, fit: Fit) -> bool:
        """Not so for a look-alike, which the reference has in the same place."""
        unmoved = self.fine.fit(self.reference.scan.volume, fit.pose, 1)
        return self._convincing(fit) and unmoved.agreement < fit.agreement / 2

    def _sighting(self, moving: Volume, best: Fit, searched: list[Fit] | None) -> Sighting:
        precision, rival = self.fine.precision(moving, best), None
        if searched is not None:
            apart_mm = [
                np.linalg.norm(self.fine.firm_part((fit.pose - best.pose)[:3, 3], best.pose)) for fit in searched
            ]
            rival = max(
                [0.0] + [fit.strength for fit, mm in zip(searched, apart_mm, strict=True) if mm > _SAME_PLACE_MM]
            )
        standing = None
        if self._from_rest_mm(moving, best) > _AWAY_MM:
            in_place = self.reference.scan.volume._replace(voxels=moving.voxels, level=moving.level, gain=moving.gain)
            standing = self.fine.fit(in_place, self.reference.region.frame_to_lps, 1).agreement
        at_rest, suspect, loose = self._at_rest(moving, best), self._suspect(moving, best), bool(len(self.fine.loose))
        return Sighting(best, precision, self._convincing(best), at_rest, suspect, standing, loose, rival)


def _strength(fit: Fit) -> float:
    return fit.strength
