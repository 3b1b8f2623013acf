"""What training found on held-out patients. Plain values, so that the panel can show them without scikit-learn."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

_LEAST_MCC = 50.0


@dataclass(frozen=True)
class Performance:
    """A column of Shams's Table I. "Positive" means a poor registration."""

    true_positives: int
    true_negatives: int
    false_positives: int
    false_negatives: int
    roc: tuple[tuple[float, float], ...]
    """Points of the ROC curve: (false positive rate, true positive rate)."""

    def table(self) -> dict[str, float]:
        """Table I's rows by its names: N is a count and the rest are percentages."""
        tp, tn, fp, fn = self.true_positives, self.true_negatives, self.false_positives, self.false_negatives
        n, margins = tp + tn + fp + fn, ((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)) ** 0.5
        shares = {"ACC": (tp + tn, n), "MCC": (tp * tn - fp * fn, margins)}
        shares |= {"TP": (tp, n), "TN": (tn, n), "FP": (fp, n), "FN": (fn, n)}
        shares |= {"Sensitivity": (tp, tp + fn), "Specificity": (tn, tn + fp)}
        return {name: 100 * part / whole if whole else float("nan") for name, (part, whole) in shares.items()} | {
            "N": n
        }


@dataclass(frozen=True)
class ClassifierReport:
    """For one kind of registration, such as "3d-rigid"."""

    judges: dict[str, Performance]
    """Under "bootstrap", "lda" and "forest"."""
    importances: dict[str, float]
    """Every feature's Gini importance, highest first. The first ten are used."""
    cross_validated: dict[str, float]
    """Each classifier's accuracy in the cross-validation within the training patients, as a percentage."""

    @property
    def useful(self) -> bool:
        """Whether both classifiers tell the held-out patients' good registrations from their poor ones."""
        return all(self.judges[name].table()["MCC"] >= _LEAST_MCC for name in ("lda", "forest"))


@dataclass(frozen=True)
class SiteBounds:
    """What a site's references show about the shipped bounds."""

    references: int
    from_us: int
    """The other cases, whose reference is a result of ours."""
    still_needed: int
    """References, before the bounds count as confirmed. Until then they widen only as far as is beyond doubt."""
    widening: tuple[float, float]
    """How many times wider than the shipped ones the bounds on the shift and on the rotation are."""
    rotation_calibrated: bool = False
    reference_sd_mm: float | None = None
    """The references' own error along each axis."""
    sd_estimated: bool = False
    shipped_coverage: float | None = None
    """The share of the site's true errors that the shipped bounds cover."""
    offset_mm: float = 0.0
    """Between us and the references, where it is systematic."""

    def in_words(self) -> Iterator[str]:
        yield f"{self.references} cases have an independent reference."
        if self.from_us:
            yield f"{self.from_us} are USRegQA's own results, which cannot confirm or narrow a bound."
        if self.reference_sd_mm is not None:
            source = "is estimated at" if self.sd_estimated else "was stated as"
            advice = " State it if you know it: the estimate is rough, and may hide errors of ours." * self.sd_estimated
            yield f"The references' own error {source} {self.reference_sd_mm:.1f} mm along each axis.{advice}"
        if self.offset_mm:
            yield (
                f"They differ from us by {self.offset_mm:.1f} mm systematically. "
                "Check their signs, axes and isocentres, then the probe's calibration."
            )
        if self.shipped_coverage is not None:
            yield f"The shipped bounds cover an estimated {100 * self.shipped_coverage:.0f} % of your true errors."
        yield f"The model's error bounds are {self.widening[0]:.2f} times the shipped ones."
        yield (
            f"Its rotation bounds are {self.widening[1]:.2f} times the shipped ones."
            if self.rotation_calibrated
            else "Too few references give a rotation, so the rotation bounds stay as shipped."
        )


@dataclass(frozen=True)
class TrainingReport:
    calibration: str
    """The phrase that results judged by this model will carry."""
    training_patients: tuple[str, ...]
    test_patients: tuple[str, ...]
    classifiers: dict[str, ClassifierReport]
    """For each kind of registration that gave enough to train and test on."""
    bounds: SiteBounds

    @property
    def widening(self) -> tuple[float, float]:
        return self.bounds.widening

    @property
    def advice(self) -> str:
        if not (more := self.bounds.still_needed):
            return "The model is ready for use."
        wide = " Even these show the shipped bounds to be too narrow here." * (self.widening[0] > 1.2)
        cases = "case" if more == 1 else "cases"
        return f"The model is not ready: it needs about {more} more {cases} with an independent reference.{wide}"

    def classifiers_in_words(self) -> list[str]:
        if not self.classifiers:
            return ["The cases gave too few good and poor registrations to fit classifiers, so the shipped ones stay."]
        failed = (kind for kind, report in self.classifiers.items() if not report.useful)
        return [
            f"Trained on {len(self.training_patients)} patients, tested on {len(self.test_patients)} others.",
            *(f"The {kind} classifiers failed that test, so the shipped ones stay." for kind in failed),
        ]

    def in_words(self) -> str:
        tables = (table_in_words(kind, report) for kind, report in self.classifiers.items() if report.useful)
        ending = [*self.bounds.in_words(), f"Results will say: calibrated on {self.calibration}.", self.advice]
        return "\n\n".join(["\n".join(self.classifiers_in_words()), *tables, "\n".join(ending)])


def table_in_words(kind: str, report: ClassifierReport) -> str:
    """Table I as plain text."""
    tables = {name: judge.table() for name, judge in report.judges.items()}
    lines = [f"{kind:<16}" + "".join(f"{name:>11}" for name in tables)]
    for row in tables["forest"]:
        cells = (
            f"{t[row]:.0f}" if row == "N" else "-" if math.isnan(t[row]) else f"{t[row]:.2f} %" for t in tables.values()
        )
        lines.append(f"{row:<16}" + "".join(f"{cell:>11}" for cell in cells))
    return "\n".join(lines)
