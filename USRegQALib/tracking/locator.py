"""Finding the target in each frame: from the last trusted pose where that is convincing, and by search where not.

Within a fraction the speckle moves with the tissue, so a right match of the fine detail stands far above chance. What
can deceive is a pattern that stays with the probe (`standing`), the surroundings within a generous target (`extent`),
a pattern that repeats, and a frame that is not laid out as the reference is (`distortion`).
"""

from dataclasses import replace

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging.scan import Scan
from USRegQALib.registration.optimiser import STOP_REASONS
from USRegQALib.registration.reference import Reference
from USRegQALib.tracking import thresholds
from USRegQALib.tracking.distortion import distortion
from USRegQALib.tracking.extent import Extent, inner_regions
from USRegQALib.tracking.fit import Fit
from USRegQALib.tracking.match import FrameMatch
from USRegQALib.tracking.standing import StandingPattern


class TargetLocator:
    """Remembers where the target was last trusted to be, how much of it matched there, and how well."""

    def __init__(self, reference: Reference, search_mm: float, *, targeted: bool) -> None:
        self.reference, self._search_mm = reference, search_mm
        self.whole = Extent(reference, inner_regions(reference) if targeted else [], search_mm)
        self.whole.prepare()
        self.home = self.pose = reference.region.frame_to_lps
        """`pose` is the last trusted one."""
        self._followed: Extent | None = None
        """The extent that was trusted in the last frame, if one was."""
        self._confirmed, self._confirmed_core, self._rival = np.inf, 0.0, 0.0
        self._undistorted = np.inf
        """The best agreement since a frame was last tried for distortions."""
        self.standing = StandingPattern(reference.scan.volume, targeted=targeted)

    def prepare_for_a_session(self) -> None:
        """Do now what some later frame would otherwise wait for. A key frame does not last long enough to gain."""
        self.standing.prepare()
        _ = self.whole.broad, self.reference.broad_samples
        if inner := self.whole.smaller:
            _ = inner.asymmetry, inner.broad, inner.reference.broad_samples

    def find(self, frame: Scan) -> FrameMatch:
        """A frame that follows no trusted one is always searched, which shows whether the target has look-alikes."""
        followed, match, near = self._followed, None, {}
        self.forget()
        if followed:
            near[followed] = fit = followed.fitter.fit(frame.volume, self.pose)
            if self._continues(followed, fit) or self._continues(followed, fit := followed.fit_afar(frame, self.pose)):
                match = self._match(followed, frame, fit, None)
        if match is None or not match.sound:
            match = self._searched_inward(frame, near)
        if not match.sound:
            return match
        refined = self._refined(frame, match)
        if match.rival_share is None and not self._faded(match.fit):
            return refined
        # A slight fade, as with any motion, gets only a quick look.
        abrupt = match.rival_share is not None or match.fit.agreement < thresholds.KEEPS_SMOOTHLY * self._undistorted
        return replace(refined, distortion=distortion(match, refined, frame, self.pose, abrupt=abrupt))

    def forget(self) -> None:
        """Until a match is trusted, the target may be anywhere."""
        self._followed = None

    def expect(self, pose: Array) -> None:
        """Search there too, as after a couch move."""
        self.home, self._followed = pose, None

    def start_from(self, pose: Array) -> None:
        """Where another level has found the target."""
        self.pose, self._followed = pose, None

    def trust(self, frame: Scan, match: FrameMatch) -> None:
        """Start the next frame from here."""
        fit, extent, searched = match.fit, match.extent, match.rival_share is not None
        self.pose, self._followed = extent.measured_part(fit.pose), extent
        self.standing.learn({extent, self.whole} if searched else {extent}, frame.volume, fit)
        self._undistorted = fit.agreement if searched or self._faded(fit) else max(self._undistorted, fit.agreement)
        if match.rival_share is None:
            # Only a search may lower the bar, or a slow slide onto a false match would never meet it.
            self._confirmed = max(self._confirmed, fit.agreement)
            self._confirmed_core = max(self._confirmed_core, fit.core_agreement)
        else:
            self._confirmed, self._confirmed_core = fit.agreement, fit.core_agreement
            self._rival = match.rival_share * fit.score

    def _faded(self, fit: Fit) -> bool:
        return fit.agreement < thresholds.KEEPS_UNDISTORTED * self._undistorted

    def _continues(self, extent: Extent, fit: Fit) -> bool:
        keeps = thresholds.KEEPS_AT_REST if fit.at_rest else thresholds.KEEPS
        return (
            fit.optimum.stop_reason == STOP_REASONS[0]
            and fit.agreement >= max(keeps * self._confirmed, thresholds.RIVAL_MARGIN * self._rival)
            and fit.core_agreement >= thresholds.KEEPS_CORE * self._confirmed_core
            and extent.convincing(fit)
            and not self.standing.could_explain(extent, fit)
        )

    def _searched_inward(self, frame: Scan, near: dict[Extent, Fit]) -> FrameMatch:
        """The match of the largest extent that has a sound one; failing that, the whole target's."""
        whole, look_within = self._searched(self.whole, frame, near)
        matches = [whole]
        while look_within and (inner := matches[-1].extent.smaller):
            match, look_within = self._searched(inner, frame, near)
            if match.sound and all(_may_overrule(match.fit, outer) for outer in matches):
                return match
            matches.append(match)
        return whole

    def _searched(self, extent: Extent, frame: Scan, near: dict[Extent, Fit]) -> tuple[FrameMatch, bool]:
        """An extent's match, and whether a smaller one may do better. `near` holds fits from the last trusted pose."""
        fits, mere_rivals = extent.search(frame, self.pose)
        # A small extent fits somewhere by chance too easily, so it starts from a high peak unless it is being followed.
        if extent in near or extent is self.whole:
            fits.insert(0, near.get(extent) or extent.fitter.fit(frame.volume, self.pose))
        elif not fits:
            return FrameMatch(extent, extent.fitter.fit(frame.volume, self.pose, 1), 0.0), True
        best, fits = self._best(extent, fits)
        # A target that was far out is as likely to come back on the other side of where it began.
        far_out = np.linalg.norm((self.pose - self.home)[:3, 3]) > self._search_mm / 4
        if far_out and (best.at_rest or not extent.convincing(best)):
            more_fits, more_rivals = extent.search(frame, self.home)
            (best, fits), mere_rivals = self._best(extent, fits + more_fits), mere_rivals + more_rivals
        if not extent.convincing(best):
            in_part = any(
                max(fit.agreement, fit.core_agreement) >= extent.least_agreement
                and not self.standing.could_explain(extent, fit)
                for fit in fits
            )
            return self._match(extent, frame, best, fits), in_part
        fits += [extent.fit_from(frame.volume, candidate) for candidate in mere_rivals]
        match = self._match(extent, frame, best, fits + extent.look_alike_fits(frame.volume, best))
        if match.sound:
            return match, best.at_rest and best.core_agreement < thresholds.LAGGING_CORE_SHARE * best.agreement
        core_leads = best.agreement < thresholds.ONE_BODY_SHARE * best.core_agreement
        left_behind = match.pull_mm > thresholds.MOST_PULL_MM
        return match, match.rivalled or core_leads or left_behind or not match.one_body

    def _best(self, extent: Extent, fits: list[Fit]) -> tuple[Fit, list[Fit]]:
        """The fit with the highest score, and those that can be its rivals."""
        # A standing pattern cannot match anywhere else, so it is no rival to a match that the reference cannot explain.
        others = [fit for fit in fits if not self.standing.could_explain(extent, fit)]
        if 0 < len(others) < len(fits):
            best = max(others, key=_score)
            if extent.convincing(best) and extent.shows_motion(best):
                return best, others
        return max(fits, key=_score), fits

    def _match(self, extent: Extent, frame: Scan, best: Fit, searched: list[Fit] | None) -> FrameMatch:
        rivals = [fit for fit in searched or () if extent.apart(fit, best)]
        rival_share = None if searched is None else max([0.0, *map(_score, rivals)]) / max(best.score, 1e-3)
        if not extent.convincing(best):
            return FrameMatch(extent, best, rival_share)
        # However well it matches at rest, tissue that is also found elsewhere has moved.
        suspect = self.standing.could_explain(extent, best) or (best.at_rest and any(map(extent.shows_motion, rivals)))
        precision = extent.fitter.precision(frame.volume, best)
        pull_mm = self.standing.pull_mm(extent, frame.volume, best, searched=searched is not None)
        suspect = suspect or pull_mm > thresholds.MOST_PULL_MM
        return FrameMatch(extent, best, rival_share, precision, suspect, extent.core_agrees(best, rivals), pull_mm)

    def _refined(self, frame: Scan, match: FrameMatch) -> FrameMatch:
        """Where the core has gone a little further than the rest, a smaller extent measures its motion better."""
        while not match.one_body and (inner := match.extent.smaller):
            fit = inner.fitter.fit(frame.volume, match.fit.pose)
            closer = replace(self._match(inner, frame, fit, None), rival_share=match.rival_share)
            held = fit.at_rest and fit.from_rest_mm < match.fit.from_rest_mm
            if held or not closer.sound or inner.apart(fit, match.fit):
                break
            match = closer
        return match


def _may_overrule(inner: Fit, outer: FrameMatch) -> bool:
    """A smaller extent is no less deceived by a standing pattern, so at rest it must clearly have found more."""
    if not inner.at_rest or outer.precision is None:
        return True
    fit = outer.fit
    found = min(fit.agreement, fit.core_agreement) if fit.at_rest else fit.agreement
    return found < thresholds.ONE_BODY_SHARE * inner.agreement


def _score(fit: Fit) -> float:
    return fit.score
