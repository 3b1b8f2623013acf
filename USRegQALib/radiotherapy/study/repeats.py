"""Scans that stand in more than one row of a study, as when a file was picked or exported twice."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from USRegQALib.imaging.fingerprint import Fingerprint

REPEATED = "today's scan is the same scan as that of another row of the study"
PLANNED = "today's scan is the planning scan of a row of the study"


@dataclass(frozen=True)
class CaseScans:
    fixed: Fingerprint
    moving: Fingerprint
    pair: Hashable
    """The same for rows that name one patient and the very same two files."""
    target: Hashable
    """The same for rows that name one target."""
    match: Hashable
    """The same for rows that came to one answer, as they do for one target in two files."""


def objections(cases: Sequence[CaseScans]) -> list[str | None]:
    """For each case, why its scan of the day is in doubt, or None. One pair may stand once for each of its targets."""
    pairs = defaultdict(set)
    for case in cases:
        pairs[case.moving].add(case.pair)
    plans = {case.fixed for case in cases}
    by_scan: dict[Fingerprint, str | None] = {}
    for scan in pairs:
        users = {pair for other in pairs if other == scan or scan.matches(other) for pair in pairs[other]}
        by_scan[scan] = PLANNED if any(map(scan.matches, plans)) else REPEATED if len(users) > 1 else None
    targets, matches = (Counter((case.pair, getattr(case, name)) for case in cases) for name in ("target", "match"))
    twice = (targets[case.pair, case.target] > 1 or matches[case.pair, case.match] > 1 for case in cases)
    return [by_scan[case.moving] or (REPEATED if again else None) for case, again in zip(cases, twice, strict=True)]
