"""What training found on held-out patients. Plain values, so that the panel can show them without scikit-learn."""

from dataclasses import dataclass

import numpy as np

from USRegQALib.arrays import Array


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


@dataclass(frozen=True)
class Coverage:
    """How the bounds did on a set of registrations."""

    cases: int
    shift_covered: int
    rotation_covered: int

    @classmethod
    def of(cls, errors: Array, bounds: Array) -> "Coverage":
        """From (cases, 2) errors and bounds, in mm and degrees."""
        return cls(len(errors), *map(int, np.sum(errors <= bounds, axis=0)))


@dataclass(frozen=True)
class TrainingReport:
    calibration: str
    """The phrase that results judged by this model will carry."""
    training_patients: tuple[str, ...]
    test_patients: tuple[str, ...]
    classifiers: dict[str, ClassifierReport]
    coverage: Coverage
    """On the test patients, against the trusted transforms."""
    widening: tuple[float, float]
    """How many times wider than the shipped ones the bounds on the shift and on the rotation are."""

    def in_words(self) -> str:
        lines = [f"Trained on {len(self.training_patients)} patients, tested on {len(self.test_patients)} others."]
        for kind, report in self.classifiers.items():
            lines += ["", table_in_words(kind, report)]
        held = self.coverage
        lines += [
            "",
            f"The error bound held in {held.shift_covered} of {held.cases} test cases and the rotation bound in "
            f"{held.rotation_covered}.",
            f"They are {self.widening[0]:.2f} and {self.widening[1]:.2f} times the shipped bounds.",
            f"Results will say: calibrated on {self.calibration}.",
        ]
        return "\n".join(lines)


def table_in_words(kind: str, report: ClassifierReport) -> str:
    """Table I as plain text."""
    tables = {name: judge.table() for name, judge in report.judges.items()}
    lines = [f"{kind:<16}" + "".join(f"{name:>11}" for name in tables)]
    for row in tables["forest"]:
        cells = (f"{t[row]:>11.0f}" if row == "N" else f"{t[row]:>9.2f} %" for t in tables.values())
        lines.append(f"{row:<16}" + "".join(cells))
    return "\n".join(lines)
