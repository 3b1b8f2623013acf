"""What a registration or an assessment found, and its stored form."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields, replace
from enum import StrEnum
from typing import Any

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging import rigid
from USRegQALib.settings import Settings

FORMAT_VERSION = 1
SOFTWARE_VERDICT = "software_verdict"
"""The key to which a stored result's verdict moves while a person's rejection stands in its place."""


class Verdict(StrEnum):
    ACCEPT = "accept"
    REVIEW = "review"
    REJECT = "reject"


@dataclass(frozen=True)
class Opinion:
    """One of Shams's three judges on whether the registration is poor, that is, off by more than a voxel."""

    poor: bool
    score: float
    """The bootstrap's dispersion in mm, or a classifier's probability of "poor"."""
    threshold: float


@dataclass(frozen=True, eq=False)
class Result:
    """Everything from `verdict` on is None or empty with quality=False."""

    fixed_to_moving: Array
    """4x4, LPS: takes a point of the planning image to the same anatomy in today's."""
    centre_lps: Array
    """The target's centre in the fixed image. Shifts and bounds are given here."""
    axes_lps: Array
    """Rows: the unit directions that were measured. The LPS axes in 3D; the picture's right and down in 2D."""
    patient_axes: bool
    settings: Settings
    assessed: bool
    """True when the transform is someone else's, judged and left unchanged."""
    metric: float
    """The similarity that the method maximised, at the result."""
    iterations: int
    stop_reason: str
    verdict: Verdict | None = None
    reasons: tuple[str, ...] = ()
    dispersion_mm: float | None = None
    """Shams's bootstrap dispersion: repeatability, not accuracy."""
    error_bound_mm: float | None = None
    """Calibrated 95 % bound on the error at the target's centre."""
    rotation_bound_deg: float | None = None
    """Calibrated 95 % bound on the error of the rotation."""
    calibration: str | None = None
    """What the bounds were calibrated on, as a phrase: "simulated data", or a site model's name."""
    opinions: Mapping[str, Opinion] = field(default_factory=dict)
    """Under "bootstrap", "lda" and "forest"."""
    features: Mapping[str, float] = field(default_factory=dict)
    better_fixed_to_moving: Array | None = None
    """A clearly better alignment, where one exists."""
    bootstrap_lps: Array | None = None
    """(replicates, 3): where each replicate puts the target's centre."""
    profile_offsets_mm: Array | None = None
    profiles: Array | None = None
    """(axes, offsets): the similarity when the result is shifted along each of `axes_lps`."""
    parts_lps: Array | None = None
    """(parts, 3): centres of the cubes, `part_mm` wide, into which the target is cut, in the fixed image."""
    part_mm: float | None = None
    part_agreement: Array | None = None
    """(parts,): the correlation within each part at the result, from -1 to 1."""
    couch_objection: str | None = None
    """Why the inputs allow no couch correction whatever the match is like, such as "no target was given"."""

    @property
    def dimensions(self) -> int:
        return len(self.axes_lps)

    @property
    def shift_lps_mm(self) -> Array:
        """The displacement of the target's centre from plan to today. It is not the couch correction."""
        return rigid.apply(self.fixed_to_moving, self.centre_lps) - self.centre_lps

    @property
    def rotation_lps_deg(self) -> Array:
        """The rotation from plan to today, as a right-handed rotation vector."""
        return rigid.rotation_deg(self.fixed_to_moving)

    @property
    def rotation_determined(self) -> bool:
        """Whether the images pin the rotation down to the user's tolerance."""
        return self.rotation_bound_deg is not None and self.rotation_bound_deg <= self.settings.tolerance_deg

    @property
    def has_rotation(self) -> bool:
        """Whether a rotation was both measured and determined."""
        return self.settings.motion == "rigid" and self.rotation_determined

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values that `from_dict` turns back into an equal result."""
        values = {_KEYS.get(name, name): value for name, value in asdict(self).items()}
        plain = {key: value.tolist() if isinstance(value, np.ndarray) else value for key, value in values.items()}
        return {"format_version": FORMAT_VERSION, **plain}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Result":
        """What the software found, from `to_dict`'s form, whatever a person made of it. See also `as_it_stands`."""
        with opening(stored, "result", FORMAT_VERSION):
            stored = {"couch_objection": None, **stored}
            values = {each.name: stored[_KEYS.get(each.name, each.name)] for each in fields(cls)}
            values["reasons"] = tuple(values["reasons"])
            values = {name: np.array(v, float) if isinstance(v, list) else v for name, v in values.items()}
            values["settings"] = Settings(**values["settings"])
            verdict = stored.get(SOFTWARE_VERDICT, values["verdict"])
            values["verdict"] = verdict and Verdict(verdict)
            values["opinions"] = {name: Opinion(**opinion) for name, opinion in values["opinions"].items()}
        return cls(**values)

    @classmethod
    def as_it_stands(cls, stored: Mapping[str, Any]) -> "Result":
        """The stored result to act on: rejected, if a person has rejected it."""
        found = cls.from_dict(stored)
        if SOFTWARE_VERDICT not in stored:
            return found
        return replace(found, verdict=Verdict.REJECT, reasons=("Rejected at sign-off.", *found.reasons))


_KEYS = {"fixed_to_moving": "fixed_to_moving_lps", "better_fixed_to_moving": "better_fixed_to_moving_lps"}


@contextmanager
def opening(stored: Mapping[str, Any], noun: str, version: int) -> Iterator[None]:
    """Around the parsing of any of our stored forms: refuse one that is newer than `version`, or not whole."""
    try:
        if stored["format_version"] > version:
            raise InputError(f"This {noun} was stored by a newer USRegQA: update the extension to open it.")
        yield
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"This is not a whole USRegQA {noun} ({type(error).__name__}: {error}).") from error
