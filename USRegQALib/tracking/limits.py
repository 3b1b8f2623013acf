"""How far the target may go in each direction, and when the beam was on, as users type them."""

import re
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from USRegQALib.errors import InputError
from USRegQALib.settings import checked_number

Stretch = tuple[float, float]
"""A start and an end."""

THRESHOLD_RANGE_MM = (0.1, 100)
_PATIENT = ("left", "right", "anterior", "posterior", "superior", "inferior")
_PICTURE = ("left", "right", "up", "down", "first", "last")
"""The last two are toward the first and the last slice."""
_LONGEST_S = 1e7
_NUMBER = r"\d+(?:\.\d*)?|\.\d+"
_THRESHOLD = re.compile(rf"([a-z](?:[a-z/ -]*[a-z])?)\s*[=:]?\s*(-?(?:{_NUMBER}))\s*(?:mm)?")
_TIME = rf"\d+(?::[0-5]\d){{1,2}}(?:\.\d*)?|{_NUMBER}"
_INTERVAL = re.compile(rf"({_TIME})\s*s?\s*(?:-|\N{{EN DASH}}|to)\s*({_TIME})\s*s?")


def checked_thresholds(given: Any) -> dict[str, float]:
    """From a mapping, or from text such as "posterior 2, left-right 5". Two words joined name both directions."""
    if isinstance(given, str):
        given = re.sub(r"(\d(?: ?mm)?) +(?=(?!mm)[a-z])", r"\1, ", given.lower())
        pairs = [(name, float(mm)) for name, mm in _entries(given, _THRESHOLD, "a threshold such as posterior 2.5")]
    elif isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        raise InputError(f'thresholds_mm must name directions, as in {{"posterior": 2}}, not {given!r}.')
    thresholds: dict[str, float] = {}
    for names, mm in pairs:
        for name in re.split(r"\s*[-/]\s*", str(names).strip().lower()):
            if name not in (known := dict.fromkeys(_PATIENT + _PICTURE)):
                raise InputError(f"thresholds_mm has no direction {name!r}; the directions are {', '.join(known)}.")
            if name in thresholds:
                raise InputError(f"thresholds_mm gives {name} twice.")
            thresholds[name] = checked_number(f"The threshold for {name}", mm, Real, *THRESHOLD_RANGE_MM)
    return thresholds


def thresholds_along(
    directions: Sequence[tuple[str, str]], named_mm: Mapping[str, float], otherwise_mm: float
) -> tuple[tuple[float, float], ...]:
    """For each axis, the threshold of a negative and of a positive shift, given the words for those."""
    known = _PATIENT if directions[0][0] in _PATIENT else _PICTURE
    for name in named_mm.keys() - known:
        whose = "the patient's" if known is _PATIENT else "the picture's"
        raise InputError(
            f"There is a threshold for {name}, but these frames' directions are {whose}: {', '.join(known)}."
        )

    def threshold(phrase: str) -> float:
        return next((named_mm[word] for word in phrase.split() if word in named_mm), otherwise_mm)

    return tuple((threshold(negative), threshold(positive)) for negative, positive in directions)


def thresholds_in_words(named_mm: Mapping[str, float]) -> str:
    """As `checked_thresholds` reads them."""
    return ", ".join(f"{name} {mm:g}" for name, mm in named_mm.items())


def checked_intervals(given: Any) -> tuple[Stretch, ...]:
    """From pairs, or from text such as "10-40, 0:55-1:20". They come back in order, and overlaps are joined."""
    if isinstance(given, str):
        apart, wanted = re.sub(r"(?<=[\ds]) +(?=\d)", ", ", given), "an interval in seconds such as 10-40, or 0:55-1:20"
        given = [tuple(map(_seconds, each)) for each in _entries(apart, _INTERVAL, wanted)]
    try:
        pairs = [(start, end) for start, end in given]
    except (TypeError, ValueError):
        raise InputError(f"beam_on_s must be pairs of a start and an end, not {given!r}.") from None
    joined: list[Stretch] = []
    for start, end in sorted(
        [checked_number("A beam-on time", s, Real, 0, _LONGEST_S) for s in each] for each in pairs
    ):
        if end <= start:
            raise InputError(f"The beam-on interval from {start:g} to {end:g} must end after it starts.")
        if joined and start <= joined[-1][1]:
            start, end = joined[-1][0], max(end, joined.pop()[1])
        joined.append((start, end))
    return tuple(joined)


def intervals_in_words(intervals: Sequence[Stretch]) -> str:
    """As `checked_intervals` reads them."""
    return ", ".join(f"{start:.10g}-{end:.10g}" for start, end in intervals)


def _seconds(typed: str) -> float:
    return float(sum(float(part) * 60**place for place, part in enumerate(reversed(typed.split(":")))))


def _entries(text: str, form: re.Pattern[str], wanted: str) -> list[tuple[str, ...]]:
    """A comma between digits marks decimals only where that reading alone makes sense of the entry."""
    entries = []
    for part in filter(None, map(str.strip, re.split(r"[;\n]|,(?!\d)", text.lower()))):
        whole = form.fullmatch(part.replace(",", "."))
        matches = [whole] if whole else [form.fullmatch(each) for each in part.split(",")]
        if not all(matches):
            raise InputError(f"{part[:40]!r} is not {wanted}. Put commas between several.")
        entries += [match.groups() for match in matches if match]
    return entries
