"""The shipped bounds: monotone boosted trees on the evidence, then calibration on other patients.

Monotone, so that cleaner evidence than any in training can never look worse, nor poorer evidence better.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from USRegQALib.quality.evidence import DIRECTIONS
from USRegQALib.quality.models import MOST_MM, QualityModel
from USRegQALib.training.calibration import Observed, factors, limits, rows_of
from USRegQALib.training.classifiers import as_onnx

FALSE_PEAK_MM = 3.0
_COVERAGE = 0.965
"""Above the promised 95 %, since a patient's days are not independent and no clinic is like the simulation."""
_LEAST_GROUP = 100
_LEAST_BOUND_MM = {2: 1.75, 3: 0.0}
"""Real slices err by more than simulated ones: see Testing/benchmarks/real_coverage.py. There are no real 3D pairs."""


def fit_bounds(training: Sequence[Observed]) -> dict[str, bytes]:
    """The logarithms of the typical errors on a true peak, and the chance that a peak is false, as ONNX."""
    rows = rows_of(training)
    errors = np.array([(each.error_mm, each.error_deg) for each in training])
    wrong = errors[:, 0] > FALSE_PEAK_MM
    shared: dict[str, Any] = {
        "monotonic_cst": list(DIRECTIONS.values()),
        "learning_rate": 0.04,
        "max_iter": 300,
        "max_depth": 4,
        "max_features": 0.3,
        "min_samples_leaf": 25,
        "early_stopping": False,
        "random_state": 0,
    }
    # The floors keep the fit from chasing errors far below a voxel.
    logs, known = np.log(np.add(errors, (0.1, 0.3))), ~wrong & np.isfinite(errors[:, 1])
    fitted = {
        "shift": HistGradientBoostingRegressor(**shared).fit(rows[~wrong], logs[~wrong, 0]),
        "turn": HistGradientBoostingRegressor(**shared).fit(rows[known], logs[known, 1]),
        "wrong": HistGradientBoostingClassifier(**shared).fit(rows, wrong.astype(int)),
    }
    return {part: as_onnx(estimator) for part, estimator in fitted.items()}


def calibrate(model: QualityModel, dimensions: int, calibration: Sequence[Observed]) -> dict[str, Any]:
    """The largest factors that any group needs, so that the bounds hold in each separately."""
    answered = [each for each in calibration if each.error_mm < MOST_MM]
    groups = [[each for each in answered if each.group == name] for name in {each.group for each in answered}]
    needed = [factors(model, dimensions, group, _COVERAGE) for group in groups if len(group) >= _LEAST_GROUP]
    factor_mm, factor_deg = np.nanmax(needed, axis=0)
    least_mm = _LEAST_BOUND_MM[dimensions]
    return {"factor_mm": factor_mm, "factor_deg": factor_deg, "least_mm": least_mm, "limits": limits(calibration)}
