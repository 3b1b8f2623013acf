"""A study's statistics. They count results that the software accepted or a person signed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from USRegQALib.radiotherapy.study.rows import ERROR, CaseRow, Study
from USRegQALib.result import Verdict

_WORST_FIRST = (ERROR, Verdict.REJECT, Verdict.REVIEW, Verdict.ACCEPT)


@dataclass(frozen=True)
class Population:
    """Van Herk's statistics along one direction. A figure is None where there are too few cases to give it."""

    patients: int
    fractions: int
    mean_mm: float
    """M: the mean of the patients' means."""
    systematic_mm: float | None
    """Sigma: the standard deviation of the patients' means."""
    random_mm: float | None
    """sigma: the root mean square of the standard deviations of the patients with more than one fraction."""

    @classmethod
    def of(cls, shifts_by_patient_mm: Sequence[Sequence[float]]) -> "Population":
        means = [fmean(shifts) for shifts in shifts_by_patient_mm]
        variances = [stdev(shifts) ** 2 for shifts in shifts_by_patient_mm if len(shifts) > 1]
        fractions = sum(map(len, shifts_by_patient_mm))
        return cls(len(means), fractions, fmean(means), _spread(means), fmean(variances) ** 0.5 if variances else None)

    @property
    def margin_mm(self) -> float | None:
        """2.5 Sigma + 0.7 sigma. It assumes many fractions, and is only one part of a clinical margin."""
        if self.systematic_mm is None or self.random_mm is None:
            return None
        return 2.5 * self.systematic_mm + 0.7 * self.random_mm


@dataclass(frozen=True)
class Agreement:
    """Bland and Altman's comparison with the reference along one direction."""

    means_mm: tuple[float, ...]
    differences_mm: tuple[float, ...]
    """Ours less the reference."""

    @property
    def bias_mm(self) -> float:
        return fmean(self.differences_mm)

    @property
    def limits_mm(self) -> tuple[float, ...]:
        """The lower and upper 95 % limits of agreement; empty for a single case."""
        spread = _spread(self.differences_mm)
        return () if spread is None else (self.bias_mm - 1.96 * spread, self.bias_mm + 1.96 * spread)


def populations(study: Study, rows: Iterable[CaseRow] | None = None) -> dict[str, Population]:
    """By direction, of the `rows` or else of those that count. Unnamed patients go by their planning images."""
    shifts: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in counted(study.rows) if rows is None else rows:
        for direction, mm in row.shift_mm.items():
            shifts[direction][row.patient or row.files["fixed"]].append(mm)
    return {name: Population.of(list(shifts[name].values())) for name in study.directions if name in shifts}


def agreements(study: Study) -> dict[str, Agreement]:
    """By direction."""
    pairs = defaultdict(list)
    for row in accepted(study.rows):
        for direction, difference in row.differences_mm.items():
            pairs[direction].append((row.shift_mm[direction] - difference / 2, difference))
    return {name: Agreement(*zip(*pairs[name], strict=True)) for name in study.directions if name in pairs}


def accepted(rows: Iterable[CaseRow]) -> list[CaseRow]:
    return [row for row in rows if row.verdict == Verdict.ACCEPT]


def counted(rows: Iterable[CaseRow]) -> list[CaseRow]:
    """Those that enter the margins."""
    return [row for row in rows if row.verdict == Verdict.ACCEPT or row.signed]


def disputed(study: Study) -> list[CaseRow]:
    """The accepted results that are further from their reference than the tolerance."""
    return [row for row in accepted(study.rows) if (row.reference_error_mm or 0) > study.settings.tolerance_mm]


def worst_first(study: Study) -> list[CaseRow]:
    """Disputed results, then errors, rejected, review and accepted; within each, the largest error or bound first."""
    first = {row.case for row in disputed(study)}

    def rank(row: CaseRow) -> tuple[int, float]:
        group = -1 if row.case in first and row.verdict != ERROR else _WORST_FIRST.index(row.verdict)
        return group, -max(row.reference_error_mm or 0, row.error_bound_mm or 0)

    return sorted(study.rows, key=rank)


def tally(study: Study) -> str:
    """Such as "16 cases: 13 accept, 2 review, 1 error"."""
    counts = Counter(row.verdict for row in study.rows)
    verdicts = ", ".join(f"{counts[verdict]} {verdict}" for verdict in reversed(_WORST_FIRST) if counts[verdict])
    return f"{len(study.rows)} {'case' if len(study.rows) == 1 else 'cases'}: {verdicts}"


def _spread(values: Sequence[float]) -> float | None:
    return stdev(values) if len(values) > 1 else None
