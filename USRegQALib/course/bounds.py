"""A course's bounds: those of today's match to the template and of the template's own offset, joined and calibrated."""

import json
import math
from collections.abc import Mapping
from functools import cache

import numpy as np

from USRegQALib.course.anchor import PlanAnchor
from USRegQALib.quality.evidence import DIRECTIONS
from USRegQALib.quality.models import MOST_DEG, MOST_MM, QualityModel, load
from USRegQALib.quality.thresholds import DOUBLING_ODDS
from USRegQALib.runtime import MODELS

INDEX = MODELS / "course.json"
_OVERRATED = 5.0


class CourseModel(QualityModel):
    """A model whose bounds include the template's offset.

    `share` is the daily scans' weight in the template. A scan that is `known` for this patient's has a true peak to
    find, so the pair's model, which must also reckon with a stranger, overrates the odds of a false one.
    """

    def __init__(self, model: QualityModel, anchor: PlanAnchor, share: float, scans: int, known: bool) -> None:
        self.index, self.advice, self.run = model.index, model.advice, model.run  # type: ignore[method-assign]
        self._model, self._anchor, self._share, self._scans = model, anchor, share, scans
        self._known = known
        self.parts: dict[str, float] = {}
        """What the last bounds were made from."""

    def bounds(self, dimensions: int, evidence: Mapping[str, float]) -> tuple[float, float]:
        own_mm, own_deg = self._model.bounds(dimensions, evidence)
        if self._known:
            row = np.array([[evidence[name] for name in DIRECTIONS]])
            wrong = float(load(None, dimensions).run(f"bound-{dimensions}d-wrong", row)[0])
            odds = wrong / (1.001 - wrong) / DOUBLING_ODDS[dimensions]
            relief = (1 + odds / _OVERRATED) / (1 + odds)
            own_mm, own_deg = own_mm * relief, own_deg * relief**0.5
        self.parts = {
            "template_scans": self._scans,
            "match_bound_mm": own_mm,
            "match_bound_deg": own_deg,
            "offset_bound_mm": self._share * self._anchor.bound_mm,
            "offset_bound_deg": self._share * self._anchor.bound_deg,
        }
        factor_mm, factor_deg = _factors()[f"{dimensions}d"]
        return min(joined(self.parts, "mm", factor_mm), MOST_MM), min(joined(self.parts, "deg", factor_deg), MOST_DEG)


def joined(parts: Mapping[str, float], unit: str, factor: float) -> float:
    """The two errors are independent. No factor takes the bound below either, since either may be a false peak's."""
    both = parts[f"match_bound_{unit}"], parts[f"offset_bound_{unit}"]
    return max(factor * math.hypot(*both), *both)


@cache
def _factors() -> dict[str, list[float]]:
    return dict(json.loads(INDEX.read_bytes())["factors"])
