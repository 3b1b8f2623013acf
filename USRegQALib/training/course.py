"""Calibrating a course's bounds: the factors that courses of every length need, on simulated patients kept for that."""

import json
import pickle
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from USRegQALib.compiled import limited_to
from USRegQALib.course import bounds
from USRegQALib.course.course import Course
from USRegQALib.imaging import rigid
from USRegQALib.io.atomic import whole_file, write_text
from USRegQALib.phantom.course import LONGEST, closest_rigid, course_day
from USRegQALib.quality import models
from USRegQALib.training.sets import FIRST_PATIENT, Subject, for_each

_TIERS = ("hard", "varied", "hard", "deformed", "hard", "sliding", "hard", "faint")
_PATIENTS, _DAYS, _EVERY_LONG = 28, 10, 14
_COVERAGE = 0.975
"""Above the promised 95 %: one patient's days share an offset, and 96.5 % gave too little for the tuning patients."""
_UNITS = ("mm", "deg")
_LENGTHS = (1, 3, 7, LONGEST)
"""Each range of so many scans in the template must be covered by itself."""
_WIDEST_MM = 4.5


def calibrate(work: Path, dimensions: int) -> None:
    """Write the factors beside the shipped models. Slices keep factors of 1, which add the two bounds in full."""
    if dimensions != 3:
        return
    first = FIRST_PATIENT["calibration"] + 5000
    subjects = [Subject("calibration", first + n, 3, _TIERS[n % len(_TIERS)], None) for n in range(_PATIENTS)]
    shipped = _shipped_factors()
    days = [
        {name: value * shipped.get(name.partition("_bound_")[2], 1) for name, value in day.items()}
        for day in for_each(partial(_observed, work), subjects)
    ]
    # A hopeless day's vast bound always holds, and would flatter the rest.
    days = [day for day in days if bounds.joined(day, "mm", 1.0) < _WIDEST_MM]
    ranges = [[day for day in days if low <= day["template_scans"] < high] for low, high in pairwise(_LENGTHS)]
    needed = [[_factor(each, unit) for unit in _UNITS] for each in ranges]
    index = {
        "format_version": 1,
        "patients": _PATIENTS,
        "fractions_by_length": list(map(len, ranges)),
        "needed_by_length": needed,
        "factors": {"2d": [1, 1], "3d": np.max(needed, axis=0).tolist()},
    }
    write_text(bounds.INDEX, json.dumps(index) + "\n")


def _factor(days: list[dict[str, float]], unit: str) -> float:
    """Split conformal: the rank among the ratios of error to bound that covers a new day."""
    ratios = sorted(day[f"error_{unit}"] / bounds.joined(day, unit, 1.0) for day in days)
    return round(ratios[min(int(np.ceil(_COVERAGE * (len(ratios) + 1))), len(ratios)) - 1], 3)


def _observed(work: Path, subject: Subject) -> list[dict[str, float]]:
    """Each day's errors, and its two bounds without the shipped factors, so that they outlast new ones."""
    path = work / "course" / f"{subject.number}.pickle"
    if path.is_file():
        return list(pickle.loads(path.read_bytes()))
    is_long, shipped, days, course = subject.number % _EVERY_LONG == 0, _shipped_factors(), [], None
    for day in range(1, (LONGEST if is_long else _DAYS) + 1):
        case = course_day(subject.number, day, subject.tier, last_volume=0.8 if is_long else 1.0)
        course = course or Course(case.fixed, case.target)
        with limited_to(1):
            result = course.add(case.moving)
        if "template_scans" in (features := result.features):
            errors = rigid.difference(
                result.fixed_to_moving, closest_rigid(case, subject.number, day, subject.tier), case.centre_lps
            )
            parts = {f"{part}_bound_{unit}": shipped[unit] for part in ("match", "offset") for unit in _UNITS}
            days.append({name: features[name] / factor for name, factor in parts.items()})
            days[-1] |= {"template_scans": features["template_scans"], "error_mm": errors[0], "error_deg": errors[1]}
    with whole_file(path) as temporary:
        temporary.write_bytes(pickle.dumps(days))
    return days


def _shipped_factors() -> dict[str, float]:
    entry = models.load(None, 3).index["bounds"]["3d"]
    return {unit: entry[f"factor_{unit}"] for unit in _UNITS}
