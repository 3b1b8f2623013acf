"""Couch corrections. No other code works in the room's axes."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging import rigid
from USRegQALib.imaging.headers import HeaderFindings
from USRegQALib.radiotherapy.conflicts import conflicts
from USRegQALib.radiotherapy.room import ADD_POSITION, CONVENTION, DEGREES_OF_FREEDOM, LPS_TO_ROOM, POSITIONS
from USRegQALib.result import Result, Verdict

# For each field of a correction: its name, its unit, and the words for a negative and a positive value.
AXES = {
    "lateral_mm": ("Lateral (X)", "mm", "left", "right"),
    "longitudinal_mm": ("Longitudinal (Y)", "mm", "out, away from the gantry", "in, toward the gantry"),
    "vertical_mm": ("Vertical (Z)", "mm", "down", "up"),
    "yaw_deg": ("Yaw", "degrees", "clockwise seen from above", "anticlockwise seen from above"),
    "pitch_deg": ("Pitch", "degrees", "gantry end down", "gantry end up"),
    "roll_deg": ("Roll", "degrees", "right edge up", "right edge down"),
}
_FARTHEST_ISOCENTRE_MM = 200
"""From the target: half the widest field of a linac."""


class NoCorrection(InputError):
    """The result gives no ground for moving the couch. The message says why."""


@dataclass(frozen=True)
class Correction:
    """The move that puts the target back on plan: rotate about the isocentre, then shift along the room's axes."""

    lateral_mm: float
    longitudinal_mm: float
    vertical_mm: float
    pitch_deg: float
    roll_deg: float
    yaw_deg: float
    position: str
    degrees_of_freedom: int
    """How many axes this correction uses, which may be fewer than the couch has. The others are 0."""
    residual_rotation_deg: float | None
    """The rotation that is left after the move; None where the images do not determine it."""
    verdict: Verdict
    """The software's."""
    notes: tuple[str, ...]
    signed_by: str | None = None
    """The person whose correction this is. None for the software's own."""

    @property
    def title(self) -> str:
        if self.signed_by:
            return f"Signed couch correction, by {self.signed_by} and not the software ({CONVENTION}, {self.position})"
        caution = ", REVIEW BEFORE USE" if self.verdict == Verdict.REVIEW else ""
        return f"Couch correction ({CONVENTION}, {self.position}{caution})"

    def in_words(self) -> tuple[tuple[str, str, str], ...]:
        """A row for each axis in use, such as ("Vertical (Z)", "+4.0 mm", "up")."""
        rows = []
        for field, (name, unit, negative, positive) in list(AXES.items())[: self.degrees_of_freedom]:
            value = round(getattr(self, field), 1)
            if field == "lateral_mm" and value:
                # The room's right is the patient's left as often as not.
                side = "left" if value * LPS_TO_ROOM[self.position][0][0] > 0 else "right"
                negative, positive = (f"{word} (patient's {side})" for word in (negative, positive))
            if value:
                rows.append((name, f"{value:+.1f} {unit}", positive if value > 0 else negative))
            else:
                rows.append((name, f"0.0 {unit}", "no move"))
        return tuple(rows)

    def summary(self) -> str:
        """The lines that the command prints."""
        rows = [f"  {name:<17}{value:>13}  {words}" for name, value, words in self.in_words()]
        return "\n".join([f"{self.title}:", *rows, *(f"  {note}" for note in self.notes)])


@dataclass(frozen=True)
class Couch:
    """How the patient lies, what the couch can do, and where the isocentre is. See `room.FRAME_NOTICE`."""

    position: str
    degrees_of_freedom: int = 3
    isocentre_lps: Sequence[float] | None = None
    """In the planning image, and in today's too unless `moving_isocentre_lps` is given."""
    moving_isocentre_lps: Sequence[float] | None = None

    def __post_init__(self) -> None:
        position = str(self.position).strip().upper()
        if position not in POSITIONS:
            raise InputError(f"The patient's position must be one of {', '.join(POSITIONS)}, not {self.position!r}.")
        object.__setattr__(self, "position", position)
        if self.degrees_of_freedom not in DEGREES_OF_FREEDOM:
            raise InputError(f"A couch has 3, 4 or 6 degrees of freedom, not {self.degrees_of_freedom!r}.")
        object.__setattr__(self, "degrees_of_freedom", int(self.degrees_of_freedom))
        for name in ("isocentre_lps", "moving_isocentre_lps"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, _point(getattr(self, name)))
        if self.isocentre_lps is None and self.moving_isocentre_lps is not None:
            raise InputError("Today's isocentre ties two frames together only with the planning image's: give both.")

    @classmethod
    def planned(
        cls,
        headers: HeaderFindings,
        position: str | None = None,
        degrees_of_freedom: int | None = None,
        isocentre_lps: Sequence[float] | None = None,
        moving_isocentre_lps: Sequence[float] | None = None,
    ) -> "Couch | None":
        """What is given, and the rest from the treatment plan. None if neither states a position that a couch has."""
        if position is None and headers.has_plan:
            position = next((stated for _, stated in headers.positions[:1] if stated in POSITIONS), None)
        if position is None:
            if isocentre_lps is not None or moving_isocentre_lps is not None:
                raise InputError(f"An isocentre is given but no position, which is never assumed: {ADD_POSITION}.")
            return None
        if isocentre_lps is None and len(headers.isocentres_lps) == 1:
            (isocentre_lps,) = headers.isocentres_lps
        if moving_isocentre_lps is None and len(todays := headers.moving_isocentres_lps) > 1:
            raise InputError(f"Today's plan has {len(todays)} isocentres: give the one in use (--moving-isocentre).")
        if moving_isocentre_lps is None and headers.moving_isocentres_lps:
            (moving_isocentre_lps,) = headers.moving_isocentres_lps
        return cls(
            position, 3 if degrees_of_freedom is None else degrees_of_freedom, isocentre_lps, moving_isocentre_lps
        )

    @classmethod
    def completed(cls, couch: "Couch | None", headers: HeaderFindings) -> "Couch | None":
        """`planned` for a set-up that may lack its isocentres, or be missing altogether."""
        return cls.planned(headers, **(asdict(couch) if couch else {}))

    @property
    def initial(self) -> Array | None:
        """Where the frames differ, the `initial` to register from: it takes one isocentre to the other."""
        if self.isocentre_lps is None or self.moving_isocentre_lps is None:
            return None
        return rigid.compose(np.subtract(self.moving_isocentre_lps, self.isocentre_lps))

    def in_one_frame(self, result: Result) -> Result:
        """The result without the offset between the two frames, so that its shift is the target's own motion."""
        if self.initial is None:
            return result
        return replace(result, fixed_to_moving=np.linalg.inv(self.initial) @ result.fixed_to_moving)

    def correction(self, result: Result, signed_by: str | None = None) -> Correction:
        """The move that undoes the result's displacement. Raises `NoCorrection` where none may be offered.

        With `signed_by`, that person answers for the match in place of the software's verdict.
        """
        verdict = _usable_verdict(result, signed_by)
        check_headers(result.headers, self)
        result = self.in_one_frame(result)
        to_room = np.array(LPS_TO_ROOM[self.position], float)
        undo = Rotation.from_matrix(to_room @ result.fixed_to_moving[:3, :3].T @ to_room.T)
        obstacle = self._obstacle_to_rotation(result, own_match=bool(signed_by) and result.assessed)
        used = 3 if obstacle else self.degrees_of_freedom
        angles_deg = np.zeros(3)
        angles_deg[: used - 3] = undo.as_euler("ZXY", degrees=True)[: used - 3]
        turn = Rotation.from_euler("ZXY", angles_deg, degrees=True)

        # Whatever the couch turns by, the shift then brings the target's centre exactly back to plan.
        planned = to_room @ (result.centre_lps - np.asarray(self.isocentre_lps or (0.0, 0.0, 0.0)))
        if used > 3 and (away_mm := np.linalg.norm(planned)) > _FARTHEST_ISOCENTRE_MM:
            raise NoCorrection(
                f"No couch correction: the isocentre lies {away_mm:.0f} mm from the target, and a rotation about it "
                f"is offered only within {_FARTHEST_ISOCENTRE_MM} mm. Check its coordinates and their signs."
            )
        lateral, longitudinal, vertical = (planned - turn.apply(planned + to_room @ result.shift_lps_mm)).tolist()
        yaw, pitch, roll = angles_deg.tolist()
        residual_deg = float(np.degrees((turn * undo.inv()).magnitude())) if result.has_rotation else None
        notes = _notes(used, obstacle, residual_deg)
        if signed_by:
            notes = (f"{signed_by} answers for this move. The software's verdict is {verdict.upper()}.", *notes)
        moves = lateral, longitudinal, vertical, pitch, roll, yaw
        return Correction(*moves, self.position, used, residual_deg, verdict, notes, signed_by)

    def motion_lps(self, *move: float) -> Array:
        """What a move, given in the order of `AXES`, does to the patient in the planning image's coordinates."""
        to_room, angles_deg = np.array(LPS_TO_ROOM[self.position], float), np.pad(move, (0, 6 - len(move)))[3:]
        if angles_deg.any() and self.isocentre_lps is None:
            raise InputError("A couch move with a rotation needs the isocentre.")
        rotation_deg = Rotation.from_euler("ZXY", angles_deg, degrees=True).as_rotvec(degrees=True)
        return rigid.compose(to_room.T @ move[:3], to_room.T @ rotation_deg, self.isocentre_lps or (0, 0, 0))

    def summary(self, result: Result) -> str:
        """The correction in words, or why there is none."""
        try:
            return self.correction(result).summary()
        except NoCorrection as refusal:
            return str(refusal)

    def _obstacle_to_rotation(self, result: Result, own_match: bool) -> str | None:
        if self.degrees_of_freedom == 3:
            return None
        if result.settings.motion == "translation":
            return "the registration measured no rotation"
        if not (result.rotation_determined or own_match):
            return f"the images do not determine the rotation to {result.settings.tolerance_deg:g} degrees"
        return "rotations need an isocentre" if self.isocentre_lps is None else None


def check_headers(headers: HeaderFindings, couch: Couch) -> None:
    if unresolved := [each for each in conflicts(headers, couch) if not each.resolved]:
        raise NoCorrection(f"No couch correction: {' Also, '.join(f'{e.phrase}. {e.remedy}' for e in unresolved)}")


def _point(coordinates: Any) -> tuple[float, ...]:
    try:
        point = np.array(coordinates, float)
    except (TypeError, ValueError):
        point = np.empty(0)
    if point.shape != (3,) or not np.isfinite(point).all():
        raise InputError(f"An isocentre is three finite numbers, in LPS millimetres, not {coordinates!r}.")
    return tuple(point.tolist())


def _usable_verdict(result: Result, signed_by: str | None) -> Verdict:
    if result.dimensions != 3:
        raise NoCorrection("No couch correction: it needs 3D images, and these are 2D.")
    if not result.patient_axes:
        raise NoCorrection("No couch correction: the images are untracked, so their axes are not the patient's.")
    if result.verdict is None:
        raise NoCorrection("No couch correction: it needs a verdict, and the quality check was off.")
    if result.couch_objection:
        raise NoCorrection(f"No couch correction: {result.couch_objection}.")
    if result.verdict == Verdict.REJECT and not signed_by:
        raise NoCorrection("No couch correction: the registration was rejected.")
    return result.verdict


def _notes(used: int, obstacle: str | None, residual_deg: float | None) -> tuple[str, ...]:
    notes = [f"Only the shift is offered: {obstacle}."] if obstacle else []
    order = "Shift" if used == 3 else "Rotate about the isocentre first, then shift"
    notes.append(f"{order} along the room's axes. Left and right are seen from the foot of the couch.")
    if used < 6 and residual_deg is not None:
        at_50_mm = 100 * np.sin(np.radians(residual_deg) / 2)
        notes.append(
            f"A rotation of {residual_deg:.1f} degrees remains: up to {at_50_mm:.1f} mm at 50 mm from the target."
        )
    elif used < 6:
        notes.append("Any rotation remains, and its size is not known.")
    return tuple(notes)
