"""What commissioning measured, and how that stands against the tolerances. Importing this loads no engine."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from USRegQALib.json_form import FORMAT_VERSION, opening, plain
from USRegQALib.radiotherapy.commissioning.protocol import Protocol
from USRegQALib.result import Result, Verdict
from USRegQALib.settings import STEP_MM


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

    def lands_within(self, tolerance_mm: float) -> bool:
        return self.distance_mm is not None and self.distance_mm <= tolerance_mm


@dataclass(frozen=True)
class Check:
    name: str
    measured: str
    tolerance: str
    passed: bool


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

    @property
    def capture_ranges_mm(self) -> list[float]:
        """For each direction, the furthest start that still came back."""
        tolerance_mm = self.protocol.consistency_mm
        return [STEP_MM * sum(trial.lands_within(tolerance_mm) for trial in walk) for walk in self.walks]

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
        lines = (
            f"{'pass' if check.passed else 'FAIL'}  {check.name}: {check.measured} (tolerance: {check.tolerance})"
            for check in self.checks
        )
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
            )

    def _checks(self) -> Iterator[Check]:
        protocol, verdict = self.protocol, self.baseline.verdict
        yield Check("The pair's verdict", str(verdict), Verdict.ACCEPT.value, verdict == Verdict.ACCEPT)
        yield self._worst("Known motion of a copy", self.copy_trials, protocol.copy_mm or 0.0)
        yield self._worst("Known motion added to the pair", self.pair_trials, protocol.consistency_mm)
        yield self._worst("Inverse consistency", [self.inverse], protocol.consistency_mm)

        least_mm = min(self.capture_ranges_mm)
        open_ended = all(walk[-1].lands_within(protocol.consistency_mm) for walk in self.walks)
        measured = f"{least_mm:g} mm{' or more' if open_ended else ''} in the worst direction"
        yield Check("Capture range", measured, f"{protocol.capture_mm:g} mm or more", least_mm >= protocol.capture_mm)

        limit_mm = self.baseline.settings.tolerance_mm
        trials = [*self.copy_trials, *self.pair_trials, self.inverse, *(each for walk in self.walks for each in walk)]
        wrong = [trial for trial in trials if (trial.error_mm or 0) > limit_mm]
        missed = sum(trial.verdict == Verdict.ACCEPT for trial in wrong)
        measured = f"{missed} of {len(wrong)}" if wrong else "no result was that far off"
        yield Check(f"Accepted although over {limit_mm:g} mm off", measured, "none", not missed)

        if errors := self.landmarks_after_mm:
            measured = f"mean {fmean(errors):.2f} mm, largest {max(errors):.2f} mm, of {len(errors)}"
            tolerance = f"mean {protocol.landmark_mm:g} mm"
            yield Check("Target registration error", measured, tolerance, fmean(errors) <= protocol.landmark_mm)

    def _worst(self, name: str, trials: Sequence[Trial], tolerance_mm: float) -> Check:
        turns = self.baseline.settings.motion == "rigid"
        tolerance = f"{tolerance_mm:.2f} mm" + (f", {self.protocol.rotation_deg:.1f} degrees" if turns else "")
        if stopped := [trial for trial in trials if trial.error_mm is None]:
            return Check(name, stopped[0].verdict, tolerance, False)
        mm, deg = max(trial.error_mm or 0 for trial in trials), max(trial.error_deg or 0 for trial in trials)
        measured = f"{mm:.2f} mm" + (f", {deg:.1f} degrees" if turns else "")
        return Check(name, measured, tolerance, mm <= tolerance_mm and deg <= self.protocol.rotation_deg)
