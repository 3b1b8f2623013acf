"""Shams's LDA and random forest: ten features by Gini importance, 4-fold cross-validation by patient."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix, roc_curve
from sklearn.model_selection import GridSearchCV, GroupKFold

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.training.protocol import Labelled
from USRegQALib.training.report import ClassifierReport, Performance

with warnings.catch_warnings(action="ignore", category=UserWarning):
    # It imports a module that scikit-learn warns of.
    from skl2onnx import to_onnx
    from skl2onnx.common.data_types import FloatTensorType

_SELECTED = 10
_FOLDS = 4


@dataclass(frozen=True)
class Classifiers:
    features: list[str]
    onnx: dict[str, bytes]
    report: ClassifierReport


def train_classifiers(training: Sequence[Labelled], test: Sequence[Labelled], seed: int = 0) -> Classifiers:
    """Fit on one set of patients and measure on another, whose registrations must have been bootstrapped."""
    patients, poor = [each.patient for each in training], np.array([each.poor for each in training])
    mixed = {each.patient for each in training if each.poor} & {each.patient for each in training if not each.poor}
    if len(mixed) < 2 or len({each.poor for each in test}) < 2:
        raise InputError(
            "Too few patients gave both good and poor registrations to train and test on. Intensity NCC must find "
            "the trusted transform again from nearby; check the transforms' direction, or add cases."
        )
    names = list(training[0].features)
    forest = RandomForestClassifier(60, max_leaf_nodes=150, random_state=seed)
    gini = forest.fit(_rows(training, names), poor).feature_importances_
    importances = {names[n]: float(gini[n]) for n in np.argsort(-gini, kind="stable")}
    chosen = list(importances)[:_SELECTED]

    folds = GroupKFold(min(_FOLDS, len(mixed)))
    searches = {
        "lda": GridSearchCV(LinearDiscriminantAnalysis("lsqr"), {"shrinkage": [1e-6, 1e-3, 0.1]}, cv=folds),
        "forest": GridSearchCV(forest, {"min_samples_leaf": [1, 4]}, cv=folds),
    }
    truth = np.array([each.poor for each in test])
    judges = {"bootstrap": performance(truth, np.array([each.dispersion_voxels for each in test]), 1.0)}
    for name, search in searches.items():
        search.fit(_rows(training, chosen), poor.astype(int), groups=patients)
        judges[name] = performance(truth, search.predict_proba(_rows(test, chosen))[:, 1], 0.5)
    report = ClassifierReport(judges, importances, {name: 100 * s.best_score_ for name, s in searches.items()})
    return Classifiers(chosen, {name: as_onnx(s.best_estimator_) for name, s in searches.items()}, report)


def performance(poor: Array, scores: Array, threshold: float) -> Performance:
    tn, fp, fn, tp = map(int, confusion_matrix(poor, scores > threshold, labels=[False, True]).ravel())
    false_rates, true_rates, _ = roc_curve(poor, scores)
    return Performance(tp, tn, fp, fn, tuple(zip(false_rates.tolist(), true_rates.tolist(), strict=True)))


def as_onnx(estimator: Any) -> bytes:
    """With one input, "features", and the values or probabilities as the last output."""
    if isinstance(estimator, LinearDiscriminantAnalysis):
        # The same function. skl2onnx doubles the log-odds of a two-class LDA, but not those of a logistic regression.
        discriminant, estimator = estimator, LogisticRegression()
        for name in ("coef_", "intercept_", "classes_", "n_features_in_"):
            setattr(estimator, name, getattr(discriminant, name))
    inputs = [("features", FloatTensorType([None, estimator.n_features_in_]))]
    options = {"zipmap": False} if is_classifier(estimator) else None
    opsets = {"": 17, "ai.onnx.ml": 3}
    return to_onnx(estimator, None, "USRegQA", inputs, opsets, options).SerializeToString()


def _rows(labelled: Sequence[Labelled], names: list[str]) -> Array:
    return np.array([[each.features[name] for name in names] for each in labelled], np.float32)
