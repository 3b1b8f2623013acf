"""What a registration or an assessment found, and its stored form."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum
from typing import Any

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.confirmations import checked_confirmations
from USRegQALib.imaging import rigid
from USRegQALib.imaging.fingerprint import Fingerprint
from USRegQALib.imaging.headers import HeaderFindings
from USRegQALib.json_form import FORMAT_VERSION, opening, plain
from USRegQALib.settings import Settings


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
    fingerprints: Mapping[str, Fingerprint] = field(default_factory=dict, repr=False)
    """Of the "fixed" and the "moving" image, to know them again in any format."""
    headers: HeaderFindings = field(default_factory=HeaderFindings)
    """How the inputs' DICOM headers compare. A conflict among them withholds the couch correction."""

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

    def objected_to(self, objection: str, remedy: str) -> "Result":
        """At best "review", and with no couch correction. `objection` is a phrase and `remedy` a sentence."""
        accepted = self.verdict == Verdict.ACCEPT
        reasons = (f"{objection[0].upper()}{objection[1:]}. {remedy}", *(() if accepted else self.reasons))
        verdict = Verdict.REVIEW if accepted else self.verdict
        return replace(self, verdict=verdict, reasons=reasons, couch_objection=self.couch_objection or objection)

    def confirming(self, *names: str) -> "Result":
        """With these of `CONFIRMATIONS` as all that the user has stated against the headers."""
        return replace(self, headers=replace(self.headers, confirmed=checked_confirmations(names)))

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values that `from_dict` turns back into an equal result."""
        values = {_KEYS.get(name, name): value for name, value in plain(self).items()}
        prints = {role: str(each) for role, each in self.fingerprints.items()}
        return {"format_version": FORMAT_VERSION, **values, "fingerprints": prints}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Result":
        """Read `to_dict`'s form, of any version. Keys that a file adds around it are passed over."""
        with opening(stored, "result"):
            stored = {**_SINCE_VERSION_2, **stored}
            values = {each.name: stored[_KEYS.get(each.name, each.name)] for each in fields(cls)}
            values["reasons"] = tuple(map(str.strip, values["reasons"]))
            values = {name: np.array(v, float) if isinstance(v, list) else v for name, v in values.items()}
            for name, shape in (("fixed_to_moving", (4, 4)), ("centre_lps", 3), ("axes_lps", (-1, 3))):
                values[name] = np.asarray_chkfinite(values[name], float).reshape(shape)
            # A figure that is missing from a judged result was infinite.
            for name in ("dispersion_mm", "error_bound_mm", "rotation_bound_deg"):
                values[name] = _number(values[name], math.inf) if values["calibration"] else None
            values.update(
                settings=Settings(**values["settings"]),
                metric=_number(values["metric"]),
                verdict=values["verdict"] and Verdict(values["verdict"]),
                opinions={
                    name: Opinion(**each | {"score": _number(each["score"])})
                    for name, each in values["opinions"].items()
                },
                features={name: _number(each) for name, each in values["features"].items()},
                fingerprints={role: Fingerprint.parse(each) for role, each in values["fingerprints"].items()},
                headers=HeaderFindings.from_dict(values["headers"]),
            )
        return cls(**values)


_KEYS = {"fixed_to_moving": "fixed_to_moving_lps", "better_fixed_to_moving": "better_fixed_to_moving_lps"}
_SINCE_VERSION_2: dict[str, Any] = {"couch_objection": None, "fingerprints": {}, "headers": {}}


def _number(stored: Any, otherwise: float = math.nan) -> float:
    return otherwise if stored is None else float(stored)
