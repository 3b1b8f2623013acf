"""Which level of the tracker answers for a frame.

The reference's own speckle is the most exact, and is taken up again whenever it shows. Without it the anatomy places
the frame, and a frame so placed becomes the key frame for those that share its speckle. Every key frame is tied to the
reference itself, or at least borne out by its anatomy, so errors do not pile up.
"""

from dataclasses import replace

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging import rigid
from USRegQALib.imaging.scan import Scan
from USRegQALib.imaging.target import Target
from USRegQALib.registration.reference import Reference
from USRegQALib.result import Verdict
from USRegQALib.tracking import thresholds
from USRegQALib.tracking.anatomy import AnatomyLocator
from USRegQALib.tracking.entries import Level
from USRegQALib.tracking.finding import Finding
from USRegQALib.tracking.fit import Fit
from USRegQALib.tracking.hidden_drift import HiddenDrift
from USRegQALib.tracking.key_frame import KeyFrame, Tie
from USRegQALib.tracking.locator import TargetLocator
from USRegQALib.tracking.match import FrameMatch
from USRegQALib.tracking.settings import TrackingSettings
from USRegQALib.tracking.verdict import STANDING, decide

Tied = tuple[Finding, Tie]
_OTHER_SIZE = "The target is lost: this frame has another size than the reference, and nothing in it matches."


class _BackOff:
    """For an attempt that costs time: after each failure it waits twice as many frames."""

    def __init__(self) -> None:
        self._wait = self._left = 0

    def due(self) -> bool:
        self._left -= 1
        return self._left < 0

    def note(self, *, worked: bool) -> None:
        self._wait = self._left = 0 if worked else min(2 * self._wait + thresholds.FIRST_WAIT, thresholds.LONGEST_WAIT)


class Levels:
    def __init__(self, reference: Reference, target: Target | None, settings: TrackingSettings) -> None:
        self.reference, self._settings, self.targeted = reference, settings, target is not None
        self.speckle = TargetLocator(reference, settings.search_mm, targeted=self.targeted)
        self.speckle.prepare_for_a_session()
        # `register` accepts nothing without a target, or where the target could slide unnoticed.
        usable = not len(self.speckle.whole.fitter.unconstrained)
        self._anatomy = AnatomyLocator(reference, target, settings) if target and usable else None
        self._drift = HiddenDrift(self.speckle.standing, self.speckle.whole)
        self._level: Level | None = None
        """That of the frame before, if it gave a position."""
        self._key: KeyFrame | None = None
        self._latest: KeyFrame | None = None
        """The last frame that gave a position."""
        self._new_keys, self._returns = _BackOff(), _BackOff()
        self._fit: Fit | None = None
        """The reference's speckle at the pose that was last checked for a standing pattern."""
        self._speckle_gone = self._sought_far = False
        """Whether the last position showed none of that speckle, and the last search was around that position."""

    @property
    def _speckle_shows(self) -> bool:
        return self._fit is not None and self.speckle.whole.convincing(self._fit)

    @property
    def pose(self) -> Array:
        """The last trusted one."""
        return self.speckle.pose

    def find(self, frame: Scan, spacing_change: float = 0) -> Finding:
        last, self._level = self._level, None
        anatomy = self._anatomy if spacing_change <= thresholds.MOST_SPACING_CHANGE else None
        following = last in (Level.KEY_FRAME, Level.ANATOMY)
        tied = self._followed(anatomy, frame, last) if anatomy and following else None
        placed = None
        if anatomy and not tied and self._speckle_gone:
            placed = self._by_anatomy(anatomy, frame, nearby_first=not following)
            tied = (placed, Tie.of(placed)) if placed.accepted else None
        if tied and not (self._speckle_shows and self._returns.due()):
            return self._trusted(frame, tied)
        found, match = Finding(Verdict.REJECT, (_OTHER_SIZE,)), None
        if self._laid_out_alike(frame):
            found = decide(match := self._by_speckle(frame), self._settings, spacing_change)
            if tied:
                self._returns.note(worked=found.accepted)
            if found.accepted or found.partial:
                self.speckle.trust(frame, match)
                return self._trusted(frame, (found, Tie.of(found))) if found.accepted else found
            if match.precision and match.binding:
                # Tissue that is squeezed by degrees still matches the frame before, as a frame that is zoomed does not.
                tied = self._borne_out(frame, match.fit.pose) if anatomy and match.distortion else None
                closer = tied and tied[0].metric > found.metric + thresholds.KEY_LEAD
                return self._trusted(frame, tied) if tied and closer else found
        if anatomy and not tied:
            placed = placed or self._by_anatomy(anatomy, frame, nearby_first=not following)
            tied = (placed, Tie.of(placed)) if placed.accepted else self._borne_out(frame, _pose_of(placed))
        if tied:
            return self._trusted(frame, tied)
        return placed if placed and placed.verdict is Verdict.REVIEW and found.verdict is Verdict.REJECT else found

    def forget(self) -> None:
        """The next frame may show the target anywhere."""
        self._level = None
        self.speckle.forget()

    def expect(self, motion: Array) -> None:
        """The target may have made this motion, as with the couch."""
        self._level, self._sought_far = None, True
        self.speckle.expect(motion @ self.pose)

    def _by_speckle(self, frame: Scan) -> FrameMatch:
        """In a whole view some parts always change, so only a target is checked for a hidden drift."""
        match = self.speckle.find(frame)
        checked = self.targeted and match.precision and not match.unconstrained
        if checked and self._drift.under_speckle(match, frame.volume):
            return replace(match, suspect=True)
        return match

    def _followed(self, anatomy: AnatomyLocator, frame: Scan, last: Level | None) -> Tied | None:
        if last is Level.KEY_FRAME and self._key:
            if tied := self._by_key(self._key, frame):
                return tied
            self._new_keys.note(worked=self._key.frames_served >= thresholds.KEY_WORTH_FRAMES)
        elif self._latest and self._new_keys.due():
            if self._latest.shares_speckle(frame, self.pose) and (tied := self._by_key(self._latest, frame)):
                return tied
            self._new_keys.note(worked=False)
        near = self._nearby(anatomy, frame)
        return (near, Tie.of(near)) if near else None

    def _nearby(self, anatomy: AnatomyLocator, frame: Scan) -> Finding | None:
        near = anatomy.follow(frame, self.pose)
        return near if near and not self._held(frame, near) else None

    def _by_anatomy(self, anatomy: AnatomyLocator, frame: Scan, *, nearby_first: bool) -> Finding:
        """One search at most. A target that was far out is sought there and at home in turn, frame by frame."""
        if nearby_first and (near := self._nearby(anatomy, frame)):
            return near
        home = self.speckle.home
        away_mm, turned_deg = abs(np.linalg.solve(home, self.pose)[:3, 3]).max(), _turned_deg(self.pose, home)
        far = away_mm > self._settings.search_mm - thresholds.FOLLOW_MM or turned_deg > thresholds.TURNED_DEG
        self._sought_far = far and not self._sought_far
        found = anatomy.search(frame, self.pose if self._sought_far else home)
        if found.accepted and self._held(frame, found):
            return found.doubted(Verdict.REVIEW, STANDING)
        return found

    def _borne_out(self, frame: Scan, pose: Array) -> Tied | None:
        """By a key frame, where the anatomy is too faint to place the frame alone but points to the same `pose`."""
        for key in filter(None, dict.fromkeys([self._key, self._latest])):
            key.forget()
            if key.shares_speckle(frame, pose) and (tied := self._by_key(key, frame, pose)):
                return tied
        return None

    def _by_key(self, key: KeyFrame, frame: Scan, hint: Array | None = None) -> Tied | None:
        """A strong standing pattern would tie any two frames together."""
        if self.speckle.standing.strong or not (tied := key.find(frame, hint)) or self._held(frame, tied[0]):
            return None
        self._key = key
        return tied

    def _held(self, frame: Scan, found: Finding) -> bool:
        """Whether a standing pattern may be what the anatomy or a key frame has matched."""
        if not self._laid_out_alike(frame):
            self._fit = None
            return False
        whole, volume, pose = self.speckle.whole, frame.volume, _pose_of(found)
        self._fit = whole.fitter.fit(volume, pose, thresholds.CHECK_PASSES)
        if whole.fitter.from_rest_mm(volume, pose) > thresholds.AWAY_MM:
            self.speckle.standing.measure_alone(whole, volume)
        return self._drift.under_anatomy(volume, pose, found.metric, self._fit)

    def _trusted(self, frame: Scan, tied: Tied) -> Finding:
        (found, tie), pose = tied, _pose_of(tied[0])
        self._level, self._latest = found.level, KeyFrame(self.reference, frame, pose, tie, self._settings)
        self._speckle_gone, self._sought_far = found.level is Level.ANATOMY and not self._speckle_shows, False
        if self._anatomy:
            self._anatomy.trust(found)
        if found.level is not Level.SPECKLE:
            self.speckle.start_from(pose)
        return found

    def _laid_out_alike(self, frame: Scan) -> bool:
        return bool(frame.volume.voxels.shape == self.reference.scan.volume.voxels.shape)


def _turned_deg(pose: Array, other: Array) -> float:
    return rigid.difference(pose, other, np.zeros(3))[1]


def _pose_of(found: Finding) -> Array:
    assert found.pose is not None
    return found.pose
