"""What commissioning measured, and how that stands against the tolerances. Importing this loads no engine."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from USRegQALib.json_form import FORMAT_VERSION, opening, plain
from USRegQALib.radiotherapy.commissioning.protocol import KNOWN_ROTATION_DEG, Protocol
from USRegQALib.result import Result, Verdict
from USRegQALib.settings import STEP_MM

_NOT_IN_TG132 = "None (capture range)"
_UNCERTAINTY = "Uncertainty"
_KNOWN_ANSWERS = {
    "Known motion of a copy": ("Known motions of a copy of the plan are found to", "Digital phantom"),
    "Known motion added to the pair": ("Motions added to today's image are found to", "Clinical data"),
    "Inverse consistency": ("Swapping the two images changes the result by", "Consistency"),
}
"""How each finding begins, and its test in TG-132."""


@dataclass(frozen=True)
class Trial:
    """One registration whose answer was known. The figures are None where it could not be run; `verdict` says why."""

    name: str
    verdict: str
    error_mm: float | None = None
    """At the target's centre."""
    error_deg: float | None = None
    distance_mm: float | None = None
    """Shams's Eq. 3, which joins the two."""
    dispersion_mm: float | None = None

    def lands_within(self, tolerance_mm: float, resolution_deg: float = 0) -> bool:
        """A rotation that the pair cannot resolve does not count toward the distance."""
        if self.distance_mm is None or self.error_mm is None or self.error_deg is None:
            return False
        return (self.error_mm if self.error_deg < resolution_deg else self.distance_mm) <= tolerance_mm


@dataclass(frozen=True)
class Check:
    name: str
    measured: str
    tolerance: str
    passed: bool
    finding: str
    """All of that as a sentence."""
    tg132: str
    """Which of the tests of AAPM TG-132 it answers."""


@dataclass(frozen=True, eq=False)
class Commissioning:
    protocol: Protocol
    baseline: Result
    """The pair's own registration, against which the tests on the pair are measured."""
    copy_trials: tuple[Trial, ...]
    pair_trials: tuple[Trial, ...]
    walks: tuple[tuple[Trial, ...], ...]
    """For each direction, the trials from one step away until the first that fails."""
    inverse: Trial
    landmarks_before_mm: tuple[float, ...]
    landmarks_after_mm: tuple[float, ...]
    resolution_mm: float = 0.0
    resolution_deg: float = 0.0
    """The pair's own bounds. No test on the pair asks for more. They are 0 in version 1, which was judged without."""

    @property
    def consistency_mm(self) -> float:
        return self.protocol.consistency_for(self.resolution_mm)

    @property
    def capture_ranges_mm(self) -> list[float]:
        """For each direction, the furthest start that still came back."""
        return [STEP_MM * sum(self._came_back(trial) for trial in walk) for walk in self.walks]

    @property
    def checks(self) -> list[Check]:
        return list(self._checks())

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    @property
    def headline(self) -> str:
        failures, count = sum(not check.passed for check in self.checks), len(self.checks)
        return f"FAIL: {failures} of {count} checks failed" if failures else f"PASS: all {count} checks"

    def summary(self) -> str:
        """The lines that the command prints."""
        lines = (f"{'pass' if check.passed else 'FAIL'}  {check.finding}" for check in self.checks)
        return "\n".join([*lines, self.headline])

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "passed": self.passed,
            "checks": plain(self.checks),
            "settings": plain(self.baseline.settings),
            **plain(self),
            "baseline": self.baseline.to_dict(),
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Commissioning":
        """Read `to_dict`'s form. Keys that a file adds around it are passed over."""

        def trials(each: Sequence[Mapping[str, Any]]) -> tuple[Trial, ...]:
            return tuple(Trial(**trial) for trial in each)

        with opening(stored, "commissioning"):
            return cls(
                Protocol(**stored["protocol"]),
                Result.from_dict(stored["baseline"]),
                trials(stored["copy_trials"]),
                trials(stored["pair_trials"]),
                tuple(map(trials, stored["walks"])),
                Trial(**stored["inverse"]),
                tuple(stored["landmarks_before_mm"]),
                tuple(stored["landmarks_after_mm"]),
                *(float(stored.get(key, 0)) for key in ("resolution_mm", "resolution_deg")),
            )

    def _came_back(self, trial: Trial) -> bool:
        return trial.lands_within(self.consistency_mm, self.resolution_deg)

    def _checks(self) -> Iterator[Check]:
        protocol, verdict = self.protocol, self.baseline.verdict
        finding = f'The verdict on the pair is "{verdict}".'
        finding += "" if verdict == Verdict.ACCEPT else f" {' '.join(self.baseline.reasons[:1])}"
        accepted = verdict == Verdict.ACCEPT
        yield Check("The pair's verdict", str(verdict), Verdict.ACCEPT.value, accepted, finding, _UNCERTAINTY)
        yield self._worst("Known motion of a copy", self.copy_trials, protocol.copy_mm or 0.0, 0)
        yield self._worst("Known motion added to the pair", self.pair_trials, self.consistency_mm, self.resolution_deg)
        yield self._worst("Inverse consistency", [self.inverse], self.consistency_mm, self.resolution_deg)

        least_mm, needed_mm = min(self.capture_ranges_mm), protocol.capture_mm
        reach = f"{least_mm:g} mm{' or more' if all(self._came_back(walk[-1]) for walk in self.walks) else ''}"
        measured = f"{reach} in the worst direction"
        finding = f"The registration comes back from {measured}; {needed_mm:g} mm is required."
        yield Check(
            "Capture range", measured, f"{needed_mm:g} mm or more", least_mm >= needed_mm, finding, _NOT_IN_TG132
        )

        limit_mm = self.baseline.settings.tolerance_mm
        trials = [*self.copy_trials, *self.pair_trials, self.inverse, *(each for walk in self.walks for each in walk)]
        wrong = [trial for trial in trials if (trial.error_mm or 0) > limit_mm]
        missed = sum(trial.verdict == Verdict.ACCEPT for trial in wrong)
        measured = f"{missed} of {len(wrong)}" if wrong else "no result was that far off"
        finding = f"Of {len(trials)} registrations, {len(wrong) or 'none'} ended over {limit_mm:g} mm off"
        finding += f", and the software accepted {missed or 'none'} of those." if wrong else "."
        yield Check(f"Accepted although over {limit_mm:g} mm off", measured, "none", not missed, finding, _UNCERTAINTY)

        if errors := self.landmarks_after_mm:
            mean_mm, limit_mm = fmean(errors), protocol.landmark_mm
            measured = f"mean {mean_mm:.2f} mm, largest {max(errors):.2f} mm, of {len(errors)}"
            finding = (
                f"The landmarks lie {mean_mm:.2f} mm apart on average, and {max(errors):.2f} mm at most; "
                f"the tolerance on the average is {limit_mm:g} mm."
            )
            name = "Target registration error"
            yield Check(name, measured, f"mean {limit_mm:g} mm", mean_mm <= limit_mm, finding, name)

    def _worst(self, name: str, trials: Sequence[Trial], tolerance_mm: float, resolution_deg: float) -> Check:
        """A pair that cannot resolve the imposed rotation would pass by ignoring it, so its rotation is not judged."""
        outcome, tg132 = _KNOWN_ANSWERS[name]
        rigid, tolerance_deg = self.baseline.settings.motion == "rigid", max(self.protocol.rotation_deg, resolution_deg)
        turns = rigid and tolerance_deg < KNOWN_ROTATION_DEG
        tolerance = f"{tolerance_mm:.2f} mm" + (f", {tolerance_deg:.1f} degrees" if turns else "")
        if stopped := [trial for trial in trials if trial.error_mm is None]:
            return Check(name, stopped[0].verdict, tolerance, False, f"{name} was {stopped[0].verdict}", tg132)
        mm, deg = max(trial.error_mm or 0 for trial in trials), max(trial.error_deg or 0 for trial in trials)
        measured = f"{mm:.2f} mm" + (f", {deg:.1f} degrees" if turns else "")
        finding = f"{outcome} {measured.replace(',', ' and')}; the tolerance is {tolerance.replace(',', ' and')}"
        widened = trials is not self.copy_trials and tolerance_mm > self.protocol.consistency_mm
        widened |= turns and tolerance_deg > self.protocol.rotation_deg
        finding += ", since the pair resolves no better." if widened else "."
        if rigid and not turns:
            finding += f" The rotation is not judged: this pair shows it only to {resolution_deg:.0f} degrees."
        return Check(
            name, measured, tolerance, mm <= tolerance_mm and (deg <= tolerance_deg or not turns), finding, tg132
        )
