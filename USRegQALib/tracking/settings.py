"""The options of a tracked session. Light enough for the panel and `--help` to import."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real

from USRegQALib.errors import InputError
from USRegQALib.settings import Settings, checked_number

_SHARED = ("motion", "tolerance_mm", "tolerance_deg", "margin_mm", "search_mm", "seed")
_RANGES = {"threshold_mm": (0.1, 100), "hold_s": (0, 3600), "timeout_s": (0.01, 3600)}


@dataclass(frozen=True)
class TrackingSettings:
    """Every keyword that `Tracker` takes besides the reference and the target. The first six are `register`'s."""

    motion: str = "rigid"
    tolerance_mm: float = 2.0
    tolerance_deg: float = 5.0
    margin_mm: float = 4.0
    search_mm: float = 20.0
    seed: int = 0
    threshold_mm: float = 3.0
    """The target has moved once it has been further than this along any axis for `hold_s`."""
    hold_s: float = 5.0
    timeout_s: float = 3.0
    """How long a frame stands for the present."""
    summary_thresholds_mm: tuple[float, ...] = (2.0, 3.0, 5.0, 7.0, 10.0)
    live: bool = True
    """Live, a frame identical to the last is a frozen scanner. A recording may repeat a frame for `timeout_s`."""

    def __post_init__(self) -> None:
        for name in _SHARED:
            object.__setattr__(self, name, getattr(self.registration, name))
        for name, limits in _RANGES.items():
            object.__setattr__(self, name, checked_number(name, getattr(self, name), Real, *limits))
        if not isinstance(self.summary_thresholds_mm, tuple | list):
            raise InputError(f"summary_thresholds_mm must be a list of numbers, not {self.summary_thresholds_mm!r}.")
        levels = {
            checked_number("Each of summary_thresholds_mm", level, Real, *_RANGES["threshold_mm"])
            for level in self.summary_thresholds_mm
        }
        object.__setattr__(self, "summary_thresholds_mm", tuple(sorted(levels)))

    @cached_property
    def registration(self) -> Settings:
        """The settings that each frame's result carries."""
        return Settings(method="ncc", **{name: getattr(self, name) for name in _SHARED})
