"""The options of a tracked session. Light enough for the panel and `--help` to import."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real

from USRegQALib.errors import InputError
from USRegQALib.settings import Settings, checked_number
from USRegQALib.tracking.limits import THRESHOLD_RANGE_MM, Stretch, checked_intervals, checked_thresholds

COORDINATES = ("room", "couch")
_SHARED = ("motion", "tolerance_mm", "tolerance_deg", "margin_mm", "search_mm", "seed", "site_model")
_RANGES = {
    "threshold_mm": THRESHOLD_RANGE_MM,
    "limit_mm": THRESHOLD_RANGE_MM,
    "hold_s": (0, 3600),
    "timeout_s": (0.01, 3600),
    "pose_timeout_s": (0, 3600),
}


@dataclass(frozen=True)
class TrackingSettings:
    """Every keyword that `Tracker` takes besides the reference and the target. Those in `_SHARED` are `register`'s."""

    motion: str = "rigid"
    tolerance_mm: float = 2.0
    tolerance_deg: float = 5.0
    margin_mm: float = 4.0
    search_mm: float = 20.0
    seed: int = 0
    threshold_mm: float = 3.0
    """The target has moved once it has spent `hold_s` in all further than this along any axis."""
    hold_s: float = 5.0
    timeout_s: float = 3.0
    """How long a frame stands for the present."""
    summary_thresholds_mm: tuple[float, ...] = (2.0, 3.0, 5.0, 7.0, 10.0)
    live: bool = True
    """Live, a frame identical to the last is a frozen scanner. A recording may repeat a frame for `timeout_s`."""
    thresholds_mm: Mapping[str, float] = field(default_factory=dict)
    """By direction, such as "posterior", in place of `threshold_mm`."""
    limit_mm: float = 10.0
    """Further than this along any axis, the target has moved at once, whatever the thresholds."""
    beam_on_s: tuple[Stretch, ...] = ()
    """From the first frame. With any, the summary counts only these times."""
    coordinates: str = "room"
    """It is "couch" if the frames do not show a couch move, as when they are placed against the couch top."""
    pose_timeout_s: float = 0.25
    """How long a live probe's last pose serves for a frame that comes without one."""
    opinions: bool = False
    """Whether Shams's three judges give their opinion on every frame."""
    site_model: str | None = None

    def __post_init__(self) -> None:
        for name in _SHARED:
            object.__setattr__(self, name, getattr(self.registration, name))
        for name, limits in _RANGES.items():
            object.__setattr__(self, name, checked_number(name, getattr(self, name), Real, *limits))
        object.__setattr__(self, "thresholds_mm", checked_thresholds(self.thresholds_mm))
        object.__setattr__(self, "beam_on_s", checked_intervals(self.beam_on_s))
        if self.coordinates not in COORDINATES:
            raise InputError(f"coordinates must be {' or '.join(COORDINATES)}, not {self.coordinates!r}.")
        if self.opinions not in (True, False):
            raise InputError(f"opinions must be True or False, not {self.opinions!r}.")
        if not isinstance(self.summary_thresholds_mm, tuple | list):
            raise InputError(f"summary_thresholds_mm must be a list of numbers, not {self.summary_thresholds_mm!r}.")
        levels = {
            checked_number("Each of summary_thresholds_mm", level, Real, *THRESHOLD_RANGE_MM)
            for level in self.summary_thresholds_mm
        }
        object.__setattr__(self, "summary_thresholds_mm", tuple(sorted(levels)))

    @cached_property
    def registration(self) -> Settings:
        """The settings that each frame's result carries."""
        return Settings(method="ncc", **{name: getattr(self, name) for name in _SHARED})
