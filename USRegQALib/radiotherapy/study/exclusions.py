"""Whether the fractions that a study leaves out bias its margins. Large displacements are the hardest to register."""

import math
from dataclasses import replace
from statistics import fmean, variance

from USRegQALib.radiotherapy.study import statistics
from USRegQALib.radiotherapy.study.rows import CaseRow, Study
from USRegQALib.result import Verdict

_MARGIN_MM, _MARGIN_SHARE = 0.5, 0.1
"""A margin is biased if it changes by both."""
_MOST_UNKNOWN = 0.1


def warnings(study: Study) -> list[str]:
    """Sentences. A fraction that is left out is placed by its reference, or else by its result if that is "review"."""
    counted = statistics.counted(study.rows)
    if not counted:
        return []
    measured = {name for row in counted for name in row.shift_mm}
    left_out = [_placed(row, measured) for row in study.rows if not statistics.counted([row])]
    known, found = [row for row in left_out if row.shift_mm], []
    whole = statistics.populations(study, [*counted, *known])
    for direction, population in statistics.populations(study).items():
        ours, theirs = population.margin_mm, whole[direction].margin_mm
        if ours is not None and theirs is not None and abs(theirs - ours) > max(_MARGIN_MM, _MARGIN_SHARE * ours):
            found.append(
                f"The exclusions bias the margin (+ {direction}): with the fractions that were left out it would be "
                f"{theirs:.1f} mm, not {ours:.1f}. Review and sign them, then run the batch again."
            )
    inside, outside = ([math.hypot(*row.shift_mm.values()) for row in rows] for rows in (counted, known))
    if not found and len(inside) > 2 and outside:
        error = math.sqrt(variance(inside) * (1 / len(inside) + 1 / len(outside)))
        if fmean(outside) - fmean(inside) > max(2 * error, _MARGIN_MM):
            found.append(
                f"The exclusions may bias the margins: the target had moved {fmean(outside):.1f} mm on average in the "
                f"fractions that were left out, and {fmean(inside):.1f} mm in the others."
            )
    if (unknown := len(left_out) - len(known)) > _MOST_UNKNOWN * len(study.rows):
        found.append(
            f"The exclusions may bias the margins: in {unknown} of {len(study.rows)} fractions nothing says where the "
            "target was."
        )
    return found


def _placed(row: CaseRow, directions: set[str]) -> CaseRow:
    reference = {name: mm for name, mm in row.reference_mm.items() if name in directions}
    return replace(row, shift_mm=reference or (row.shift_mm if row.verdict == Verdict.REVIEW else {}))
