"""Where the DICOM headers contradict each other or the user. No couch move is given until each is resolved."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from USRegQALib.confirmations import CONFIRMATIONS, option_for
from USRegQALib.imaging.headers import HeaderFindings
from USRegQALib.radiotherapy.room import POSITIONS

if TYPE_CHECKING:
    from USRegQALib.radiotherapy.couch import Couch

_SAME_POINT_MM = 0.2
"""Planning systems show an isocentre to a tenth of a millimetre on each axis."""
UNTIED = "The displacement may include an offset between the frames"
_REMEDIES = {
    "same_frame": f"{UNTIED}. Give each image's isocentre, or confirm that both are in the room's frame",
    "same_planning_frame": "Give the files that belong to this scan, or confirm that they share its coordinates",
    "same_patient": "Give one patient's files, or confirm that these are",
    "ignore_dates": "Swap the two, or confirm the order",
    "override_position": "Correct the position, or confirm yours",
    "override_isocentre": "Leave yours out, or confirm it",
    "override_spacing": "That moves every point but the first voxel. Keep the files' spacing, or confirm yours",
}


@dataclass(frozen=True)
class Conflict:
    confirmation: str
    """The key of `CONFIRMATIONS` that resolves it."""
    phrase: str
    resolved: bool

    @property
    def is_between_files(self) -> bool:
        """Whether it casts doubt on the displacement itself, and not only on the couch's set-up."""
        return self.confirmation in ("same_patient", "ignore_dates", "same_planning_frame", "override_spacing")

    @property
    def finding(self) -> str:
        return f"{self.phrase[0].upper()}{self.phrase[1:]}."

    @property
    def remedy(self) -> str:
        return f"{_REMEDIES[self.confirmation]} ({option_for(self.confirmation)})."

    def __str__(self) -> str:
        confirmed = f'The user confirmed: "{CONFIRMATIONS[self.confirmation]}."'
        return f"{self.finding} {confirmed if self.resolved else self.remedy}"


def conflicts(headers: HeaderFindings, couch: "Couch | None") -> tuple[Conflict, ...]:
    """Those of the files themselves do not depend on the `couch`."""
    found = (*_between_files(headers), *_with_set_up(headers, couch))
    return tuple(Conflict(name, phrase, name in headers.confirmed) for name, phrase in found)


def remarks(headers: HeaderFindings, couch: "Couch | None") -> tuple[str, ...]:
    """What else a reader should know of the headers' part in a result."""
    found = [f"A registration object in the export took {each} into its image's frame." for each in headers.carried]
    if headers.has_plan and couch is None:
        stated = next((position for _, position in headers.positions), None)
        if stated is None:
            found.append("The plan does not state the patient's position: give it for a couch correction (--position).")
        elif stated not in POSITIONS:
            found.append(f"The files' position is {stated}, and a couch correction needs {' or '.join(POSITIONS)}.")
    if couch is not None and couch.isocentre_lps is None and (count := len(headers.isocentres_lps)) > 1:
        found.append(f"The plans have {count} isocentres, so none is used: give one plan (--plan) or --isocentre.")
    return tuple(found)


def _between_files(headers: HeaderFindings) -> Iterator[tuple[str, str]]:
    if headers.names_differ:
        yield "same_patient", "the two images have different DICOM patient names, and no IDs to compare"
    elif headers.patients_differ:
        yield "same_patient", "the files have different DICOM patient IDs"
    if respaced := headers.respaced:
        alike = len(respaced) == 2 and respaced[0][1:] == respaced[1][1:]
        phrases = (
            f"{who} was given a spacing of {given}, but its DICOM files state {stated}"
            for who, given, stated in ([("each image", *respaced[0][1:])] if alike else respaced)
        )
        yield "override_spacing", "; ".join(phrases)
    if headers.plan_is_later:
        yield "ignore_dates", "the planning image is dated later than today's"
    if parts := headers.in_other_frame:
        verb, own = ("names", "its") if len(parts) == 1 else ("name", "their")
        yield "same_planning_frame", f"{' and '.join(parts)} {verb} another frame of reference than {own} image"


def _with_set_up(headers: HeaderFindings, couch: "Couch | None") -> Iterator[tuple[str, str]]:
    if couch is None or couch.moving_isocentre_lps is None:
        if headers.same_frame is False:
            yield "same_frame", "the two images have different DICOM frames of reference"
        elif headers.same_frame is None and headers.has_plan and couch is not None:
            yield "same_frame", "the files do not say that today's image is in the plan's frame of reference"
    if couch is None:
        return
    if others := [f"{who} says {position}" for who, position in headers.positions if position != couch.position]:
        yield "override_position", f"the position is taken as {couch.position}, but {' and '.join(others)}"
    for whose, given, planned in (
        ("the", couch.isocentre_lps, headers.isocentres_lps),
        ("today's", couch.moving_isocentre_lps, headers.moving_isocentres_lps),
    ):
        if (apart_mm := _apart_mm(given, planned)) > _SAME_POINT_MM:
            yield "override_isocentre", f"{whose} isocentre as given lies {apart_mm:.1f} mm from that of {whose} plan"


def _apart_mm(given: Sequence[float] | None, planned: Sequence[Sequence[float]]) -> float:
    return min((math.dist(given, each) for each in planned), default=0.0) if given else 0.0
