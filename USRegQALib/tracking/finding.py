"""What either level of the tracker makes of one frame."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from USRegQALib.arrays import Array
from USRegQALib.result import Verdict
from USRegQALib.tracking.entries import Level


@dataclass(frozen=True, eq=False)
class Finding:
    """Bounds are infinite where the frame may not show the target at all, or leaves a direction open."""

    verdict: Verdict
    reasons: tuple[str, ...]
    pose: Array | None = None
    """Of the reference's region in the frame. None where the best match means nothing."""
    level: Level | None = None
    error_bound_mm: float = math.inf
    rotation_bound_deg: float = math.inf
    dispersion_mm: float = math.inf
    partial: bool = False
    """Whether an unconstrained direction is all that keeps the frame from being accepted."""
    metric: float = 0.0
    iterations: int = 0
    stop_reason: str = "not registered"
    features: Mapping[str, float] = field(default_factory=dict)

    def doubted(self, verdict: Verdict, reason: str) -> "Finding":
        return replace(self, verdict=verdict, reasons=(reason,), error_bound_mm=math.inf, rotation_bound_deg=math.inf)

    @property
    def accepted(self) -> bool:
        return self.verdict is Verdict.ACCEPT
