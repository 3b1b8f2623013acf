"""What a constancy check measured, and how that stands against the tolerances. Importing this loads no engine."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from USRegQALib import words
from USRegQALib.imaging.fingerprint import Fingerprint
from USRegQALib.json_form import as_tuples, plain
from USRegQALib.radiotherapy.constancy.protocol import ConstancyProtocol

_LEAST_CORRELATION, _LEAST_OVERLAP = 0.5, 0.5
_LEAST_AXES = 2
"""Along its wires a phantom shows no offset, but across them it must."""
_GUARD = 1.5
"""A pass must rule out an error of this many times the tolerance."""
_FIGURES = ("offset_mm", "rotation_deg", "scale_percent")


@dataclass(frozen=True)
class Measurement:
    axis: str
    value: float | None = None
    """None where the phantom does not show it, as along a wire."""
    uncertainty: float | None = None
    """Half the width of the 95 % interval, from the speckle. It leaves out how well the phantom was set up."""
    ends: tuple[str, str] | None = None
    """For an offset: the words for a negative and a positive one."""

    @property
    def measured(self) -> bool:
        return self.value is not None

    def in_words(self, unit: str) -> str:
        if self.value is None:
            return "not measured"
        if self.ends:
            return f"{abs(self.value):.2f} ± {self.uncertainty:.2f} {unit} {self.ends[round(self.value, 2) >= 0]}"
        return f"{self.value:+z.2f} ± {self.uncertainty:.2f} {unit}"


@dataclass(frozen=True, kw_only=True)
class Constancy:
    """Today's scan against the baseline."""

    protocol: ConstancyProtocol
    centre_lps: tuple[float, ...]
    """Where the offset is measured, in the baseline."""
    offset_mm: tuple[Measurement, ...]
    expected_mm: tuple[float, ...]
    """The couch offset along the same axes."""
    rotation_deg: tuple[Measurement, ...]
    """Right-handed, about those axes."""
    scale_percent: tuple[Measurement, ...]
    """Positive where the phantom looks larger today."""
    oblique_scale_percent: Measurement
    """The largest in any direction."""
    correlation: float
    overlap: float
    sign_ambiguous: bool
    """Whether the opposite of the couch offset fits as well."""
    remarks: tuple[str, ...]
    fingerprints: Mapping[str, Fingerprint]
    doubts: tuple[str, ...] = ()
    """Why the figures cannot be trusted, however good they look. Any of them fails the check."""

    @property
    def residual_mm(self) -> tuple[float | None, ...]:
        """The offset less the couch's."""
        pairs = zip(self.offset_mm, self.expected_mm, strict=True)
        return tuple(None if each.value is None else each.value - mm for each, mm in pairs)

    @property
    def failures(self) -> tuple[str, ...]:
        """A sentence for each."""
        return tuple(self._unusable()) or (*self._of_the_offset(), *self._of_the_shape()) or tuple(self._unsure())

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def notes(self) -> tuple[str, ...]:
        missing = [label[0].lower() + label[1:] for label, each, _ in self._labelled() if not each.measured]
        unseen = [f"These scans do not show, so the check does not cover: {'; '.join(missing)}."]
        return (*self.remarks, *(unseen if missing and not any(self._unusable()) else ()))

    @property
    def headline(self) -> str:
        if not self.passed:
            return "FAIL: the figures cannot be trusted" if any(self._unusable()) else "FAIL"
        limits = f"{self.protocol.tolerance_mm:g} mm and {self.protocol.tolerance_percent:g} %"
        whole = all(each.measured for each in (*self.offset_mm, *self.scale_percent))
        return f"PASS: within {limits}{'' if whole else ', along the axes that were measured'}"

    def rows(self) -> list[tuple[str, str]]:
        """Each figure's name, and the figure with its 95 % uncertainty."""
        rows = [(label, each.in_words(unit)) for label, each, unit in self._labelled()]
        if self.protocol.couch_offset_mm is not None:
            pairs = zip(self.offset_mm, self.expected_mm, strict=True)
            rows.insert(0, ("Couch offset", ", ".join(words.phrase(mm, each.ends) for each, mm in pairs if each.ends)))
        return rows

    def summary(self, headline: str | None = None) -> str:
        """The lines that the command prints. A record gives its own `headline`."""
        figures = (f"{label + ':':<36}{text}" for label, text in self.rows())
        return "\n".join(
            [*figures, headline or self.headline, *(f"  {line}" for line in (*self.failures, *self.notes))]
        )

    def to_dict(self) -> dict[str, Any]:
        prints = {role: str(each) for role, each in self.fingerprints.items()}
        return {"passed": self.passed, "failures": list(self.failures), **plain(self), "fingerprints": prints}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Constancy":
        def figure(each: Mapping[str, Any]) -> Measurement:
            return Measurement(**{key: as_tuples(value) for key, value in each.items()})

        values = {name: as_tuples(stored[name]) for name in cls.__annotations__ if name in stored}
        values |= {name: tuple(map(figure, stored[name])) for name in _FIGURES}
        values["oblique_scale_percent"] = figure(stored["oblique_scale_percent"])
        values["protocol"] = ConstancyProtocol(**stored["protocol"])
        values["fingerprints"] = {role: Fingerprint.parse(each) for role, each in stored["fingerprints"].items()}
        return cls(**values)

    def _labelled(self) -> Iterator[tuple[str, Measurement, str]]:
        yield from ((f"Offset, {each.axis}", each, "mm") for each in self.offset_mm)
        about = "about " * (len(self.rotation_deg) > 1)
        yield from ((f"Rotation, {about}{each.axis}", each, "degrees") for each in self.rotation_deg)
        yield from ((f"Scale, {each.axis}", each, "%") for each in self.scale_percent)

    def _unusable(self) -> Iterator[str]:
        if self.fingerprints["fixed"].matches(self.fingerprints["moving"]):
            yield "Today's scan is the baseline again, which checks nothing. Scan the phantom anew."
        elif self.doubts:
            yield from self.doubts
        elif self.overlap < _LEAST_OVERLAP:
            yield f"Today's scan shows only {self.overlap:.0%} of what the baseline shows. Set the phantom up again."
        elif self.correlation < _LEAST_CORRELATION or sum(each.measured for each in self.offset_mm) < _LEAST_AXES:
            yield (
                f"The scans match too poorly to measure (correlation {self.correlation:.2f}). Check that they show the "
                "same phantom, in the same place and with the same settings, and put the target on its structures."
            )

    def _of_the_offset(self) -> Iterator[str]:
        limit_mm, moved = self.protocol.tolerance_mm, any(self.expected_mm)
        if (off_mm := _length(self.residual_mm)) > limit_mm:
            place = "where the couch took it" if moved else "its place in the baseline"
            yield f"The phantom lies {off_mm:.1f} mm from {place}; the tolerance is {limit_mm:g} mm."
        for each, mm in zip(self.offset_mm, self.expected_mm, strict=True):
            if each.value is None and abs(mm) > limit_mm / 2:
                yield f"The couch moved {each.axis}, but the phantom shows no offset that way. Choose another axis."
            elif (
                each.value is not None
                and each.ends
                and each.value * mm < 0
                and min(abs(mm), abs(each.value)) > limit_mm / 2
            ):
                went, seen = words.phrase(mm, each.ends), words.phrase(each.value, each.ends)
                yield f"The sign is wrong: the couch took the phantom {went}, but the scan shows it {seen}."
        if self.sign_ambiguous:
            yield "The opposite couch offset fits as well. Choose one that is no multiple of half the phantom's pitch."

    def _of_the_shape(self) -> Iterator[str]:
        limit, oblique = self.protocol.tolerance_percent, self.oblique_scale_percent
        stretched = [each for each in self.scale_percent if abs(each.value or 0) > limit]
        # The largest of all directions is picked with its noise, so it must be out of tolerance beyond doubt.
        if not stretched and abs(oblique.value or 0) - (oblique.uncertainty or 0) > limit:
            stretched = [oblique]
        for each in stretched:
            yield (
                f"The scale {each.axis} is off by {each.value:+.1f} %; the tolerance is {limit:g} %. "
                "Check the speed of sound, the phantom's temperature and the probe's calibration."
            )
        if not any(each.measured for each in self.scale_percent):
            yield f"The scans cannot show a scale error of {limit:g} %. Use structures that lie further apart."
        turned_deg, limit_deg = _length([each.value for each in self.rotation_deg]), self.protocol.tolerance_deg
        if turned_deg > limit_deg:
            yield f"The phantom is rotated by {turned_deg:.1f} degrees; the tolerance is {limit_deg:g}."

    def _unsure(self) -> Iterator[str]:
        offsets = zip(self.offset_mm, self.residual_mm, strict=True)
        for name, unit, limit, pairs in (
            ("offset", "mm", self.protocol.tolerance_mm, offsets),
            ("scale", "%", self.protocol.tolerance_percent, ((each, each.value) for each in self.scale_percent)),
        ):
            for each, value in pairs:
                if (most := abs(value or 0) + (each.uncertainty or 0)) > _GUARD * limit:
                    yield (
                        f"The {name} {each.axis} is too uncertain to pass: it may be off by {most:.1f} {unit}. "
                        "Scan again, or use a phantom with sharper structures."
                    )


def _length(values: Sequence[float | None]) -> float:
    return math.hypot(*(each or 0 for each in values))
