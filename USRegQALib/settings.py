"""The options of a registration, checked in one place. Light enough for the panel and `--help` to import."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from USRegQALib.errors import InputError

METHODS = ("auto", "ncc", "cnn")
MOTIONS = ("rigid", "translation")
STEP_MM = 2.0
"""Shams et al., II.B: each start lies this much further away, by their Eq. 3."""

_RANGES = {
    "tolerance_mm": (Real, 0.01, 20),
    "tolerance_deg": (Real, 0.01, 45),
    "margin_mm": (Real, 0, 50),
    "search_mm": (Real, 5, 100),
    "bootstraps": (Integral, 5, 1000),
    "seed": (Integral, 0, 2**32 - 1),
}


@dataclass(frozen=True)
class Settings:
    """Every keyword that `register` and `assess` take besides images and transforms."""

    method: str = "auto"
    motion: str = "rigid"
    tolerance_mm: float = 3.0
    tolerance_deg: float = 5.0
    quality: bool = True
    seed: int = 0
    margin_mm: float = 5.0
    """How much of the target's surroundings takes part."""
    search_mm: float = 20.0
    """How far the search reaches from the initial transform, each way along each axis."""
    bootstraps: int = 20
    site_model: str | None = None
    """Path of a model from `usregqa train`, used in place of the shipped classifiers and calibration."""
    patch_network: str | None = None
    """Path of the user's own ONNX patch network for method="cnn"."""

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Settings":
        """From a user's keywords, naming any that we do not know."""
        check_names(options, cls, "option")
        return cls(**options)

    def __post_init__(self) -> None:
        for name, choices in (("method", METHODS), ("motion", MOTIONS)):
            if getattr(self, name) not in choices:
                raise InputError(f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}.")
        if self.quality not in (True, False):
            raise InputError(f"quality must be True or False, not {self.quality!r}.")
        object.__setattr__(self, "quality", bool(self.quality))
        for name, limits in _RANGES.items():
            object.__setattr__(self, name, checked_number(name, getattr(self, name), *limits))
        for name in ("site_model", "patch_network"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, os.fspath(getattr(self, name)))


def check_names(options: Mapping[str, Any], settings: type, noun: str) -> None:
    """Refuse any keyword that is no field of that dataclass."""
    known = [each.name for each in fields(settings)]
    for name in options.keys() - known:
        raise InputError(f"There is no {noun} {name!r}; the options are {', '.join(known)}.")


def checked_number(name: str, value: Any, kind: type, low: float, high: float) -> float:
    """An option's value as a plain int or float, refused unless it is of that kind and in that range."""
    if not (isinstance(value, Real) and isinstance(value, kind) and low <= float(value) <= high):
        noun = "a whole number" if kind is Integral else "a number"
        raise InputError(f"{name} must be {noun} from {low} to {high}, not {value!r}.")
    return int(float(value)) if kind is Integral else float(value)
