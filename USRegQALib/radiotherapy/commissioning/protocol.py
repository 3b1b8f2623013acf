"""What commissioning asks for. Light enough for the panel and `--help` to import."""

from dataclasses import dataclass
from numbers import Integral, Real

from USRegQALib.settings import STEP_MM, checked_number

KNOWN_SHIFT_MM = 5.0
KNOWN_ROTATION_DEG = 5.0

_RANGES = {
    "copy_mm": (Real, 0.001, 4),
    "consistency_mm": (Real, 0.01, 4),
    "rotation_deg": (Real, 0.01, 4),
    "capture_mm": (Real, STEP_MM, 100),
    "landmark_mm": (Real, 0.01, 100),
    "directions": (Integral, 1, 100),
}


@dataclass(frozen=True)
class Protocol:
    """The tolerances. The first three stay below the known motions, or doing nothing would pass."""

    copy_mm: float | None = None
    """For the planning image against a moved copy of itself. None means half its longest voxel side, as in TG-132."""
    consistency_mm: float = 2.0
    """How far the pair's result may change when today's image is moved, the start is moved or the two swap roles."""
    rotation_deg: float = 2.0
    """For every rotation."""
    capture_mm: float = 10.0
    """The least capture range."""
    landmark_mm: float = 3.0
    """For the mean target registration error."""
    directions: int = 6
    """In how many random directions the start is stepped away."""

    def consistency_for(self, error_bound_mm: float) -> float:
        """For a pair with that bound, which cannot be asked to repeat more closely."""
        return min(max(self.consistency_mm, error_bound_mm), _RANGES["consistency_mm"][2])

    def __post_init__(self) -> None:
        for name, limits in _RANGES.items():
            if name != "copy_mm" or self.copy_mm is not None:
                object.__setattr__(self, name, checked_number(name, getattr(self, name), *limits))
