"""A registration or an assessment in the scene: whether it still holds, and how it is put on show."""

from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np
import slicer

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging import rigid
from USRegQALib.radiotherapy.couch import Couch
from USRegQALib.records.registration import RegistrationRecord
from USRegQALib.registration.landmarks import LandmarkFit, fit_landmarks
from USRegQALib.result import Result
from USRegQALib.scene.choices import INPUTS, VOLUMES, Choices
from USRegQALib.scene.nodes import transforms, volumes
from USRegQALib.scene.nodes.mrml import Node, set_reference
from USRegQALib.scene.nodes.pair import NodePair
from USRegQALib.scene.nodes.snapshot import SUBJECTS, InputSnapshot, place, same_place, voxel_hash
from USRegQALib.scene.results.stored import SceneResult
from USRegQALib.scene.views import compare, figures, landmarks, smoothing, target, viewers


class SceneRegistration(SceneResult[RegistrationRecord]):
    RECORD = RegistrationRecord
    _placed: bool | None = None

    @property
    def result(self) -> Result:
        """Its verdict is "reject" while a person's rejection stands."""
        return self.record.result

    @property
    def transform(self) -> Node | None:
        """The linear transform node that brings today's volume onto the plan, in the world."""
        return self.part(transforms.RESULT)

    @property
    def pair(self) -> NodePair:
        snapshot = self.snapshot
        for role in snapshot.places:
            if self.input(role) is None:
                raise InputError(f"{SUBJECTS[role]} has been removed.")
        fixed, moving, region = map(self.input, INPUTS)
        return NodePair(fixed, moving, region, snapshot.segment, self.input("left_out"), snapshot.merged_labels)

    @property
    def has_its_scans(self) -> bool:
        """False once a scanner has sent another scan into one of its volumes."""
        with suppress(InputError):
            now = {role: voxel_hash(volumes.read_volume(self.input(role))) for role in VOLUMES}
            return now.items() <= self.snapshot.hashes.items()
        return False

    def out_of_date(self, afresh: bool = False) -> str | None:
        """Why the verdict no longer describes what is in the scene, or None."""
        try:
            return self._change(afresh)
        except InputError as error:
            return str(error)

    def current_record(self) -> RegistrationRecord:
        """The record, to sign or to act on. It is refused if it is out of date."""
        if change := self.out_of_date(afresh=True):
            raise InputError(f"{self.name} is out of date. {change} Register or assess again.")
        return self.record

    def require_transform(self) -> Node:
        if self.transform is None:
            raise InputError(f"The transform of {self.name} has been removed.")
        return self.transform

    def write(self, record: RegistrationRecord, snapshot: InputSnapshot | None = None) -> None:
        super().write(record, snapshot)
        figures.draw_displacement(self, record)

    def set_couch(self, couch: Couch | None) -> None:
        if (record := self.record.with_couch(couch)) is not self.record:
            self.write(record)

    def set_transform(self, fixed_to_moving: Array) -> None:
        if self.transform is not None:
            slicer.util.updateTransformMatrixFromArray(self.transform, transforms.to_parent(fixed_to_moving))

    def nudge(self, shift_lps_mm: Any, rotation_lps_deg: Any) -> None:
        """Move today's volume in the world: rotate it about the target's centre, then shift it."""
        now = transforms.to_parent(slicer.util.arrayFromTransformMatrix(self.require_transform()))
        self.set_transform(now @ np.linalg.inv(rigid.compose(shift_lps_mm, rotation_lps_deg, self.result.centre_lps)))

    def match_landmarks(self, on_plan: Node | None, on_today: Node | None) -> LandmarkFit:
        """Move today's volume so that the second point list meets the first. The earlier match plays no part."""
        self.require_transform()
        if not self._applies():
            raise InputError("Today's volume has been moved since this result. Register again, then mark landmarks.")
        lists = (on_plan, None), (on_today, self.input("left_out"))
        fixed, moving = (np.empty((0, 3)) if each[0] is None else volumes.read_points_lps(*each) for each in lists)
        fit = fit_landmarks(fixed, moving, rotate=self.result.settings.motion == "rigid")
        self.set_transform(fit.fixed_to_moving)
        return fit

    def follow_changes(self, choices: Choices) -> None:
        """Any change ends an approval for good. A user who has merely given the volume another parent is left alone."""
        with suppress(InputError):  # A record that cannot be read shows no approval either.
            if self.record.acceptances and self.out_of_date():
                self.write(self.record.lapsed())
        if self._placed is not None and self._placed != self._applies():
            self._place(choices["after"])
        self._placed = self._applies()
        smoothing.follow_originals()
        landmarks.follow(self)
        figures.show_figures(self, not self.out_of_date(), choices["agreement"] and choices["after"])

    def choose(self, choices: Choices) -> None:
        choices.select(**{role: self.input(role) for role in INPUTS})
        choices.update(**asdict(self.result.settings), segment=self.snapshot.segment, after=True)

    def show(self, choices: Choices) -> None:
        fixed, moving = map(self.input, VOLUMES)
        if fixed is not None and moving is not None:
            target.see_through()
            self._place(choices["after"])
            compare.show(fixed, moving, choices.comparison())
            landmarks.show(self, choices["view"] == compare.SIDE_BY_SIDE)
            landmarks.follow(self)
        figures.show_figures(self, not self.out_of_date(), choices["agreement"] and choices["after"])

    def centre_views(self) -> None:
        if (fixed := self.input("fixed")) is not None:
            result = self.record.displacement
            target_mm = 0 if result.parts_lps is None else np.ptp(result.parts_lps, axis=0).max()
            viewers.centre_on(fixed, result.centre_lps, target_mm + 60)
            # The 3D view is for the displacement and the bootstrap cloud, which are far smaller than the target.
            reach_mm = float(np.linalg.norm(result.shift_lps_mm)) + min(result.error_bound_mm or 0.0, 10.0)
            viewers.aim_cameras(result.centre_lps + result.shift_lps_mm / 2, max(2 * reach_mm, 8.0))

    def hide(self) -> None:
        target.restore_looks()
        super().hide()
        compare.clear(*map(self.input, VOLUMES))

    def withdraw(self) -> None:
        super().withdraw()
        viewers.show_handles(self.transform, False)
        self._put_back()
        landmarks.hide(self)
        landmarks.follow(self)

    def _put_back(self) -> None:
        moving = self.input("moving")
        if moving is not None and moving.GetParentTransformNode() in self.parts():
            transforms.set_parent(moving, transforms.own_parent(moving))

    def _place(self, after: bool) -> None:
        """Put today's volume where the result takes it, or where it was before."""
        moving, transform, left_out = self.input("moving"), self.transform, self.input("left_out")
        if moving is None or transform is None:
            return
        self._placed = self._applies()
        if not self._placed:
            self._put_back()
            return
        own, start, couch = transforms.own_parent(moving), transforms.to_world_ras(moving, left_out), self.record.couch
        if not after and couch and couch.initial is not None:
            start = transforms.to_parent(couch.initial) @ start
        wanted = slicer.util.arrayFromTransformMatrix(transform) @ start if after else start
        # The user's own transform stays in charge of the volume for as long as it gives the picture that is wanted.
        theirs = not after or (self.result.assessed and left_out is not None)
        if theirs and same_place(wanted, transforms.to_world_ras(moving)):
            parent = own
        elif after and own is None:
            parent = transform
        else:
            parent = self.part(transforms.STAND_IN) or self.add("vtkMRMLLinearTransformNode", transforms.STAND_IN)
            set_reference(parent, transforms.OWN_PARENT, own)
            slicer.util.updateTransformMatrixFromArray(parent, start)
            transforms.set_parent(parent, transform if after else None)
        transforms.set_parent(moving, parent)

    def _applies(self) -> bool:
        """Whether today's volume is where it was registered from. Once hardened, it must not be moved a second time."""
        try:
            now = place(volumes.read_volume(self.input("moving"), self.input("left_out")))
            return same_place(now, self.snapshot.places["moving"])
        except (InputError, KeyError):
            return False

    def _change(self, afresh: bool) -> str | None:
        found, transform = self.result.fixed_to_moving, self.transform
        if not self.snapshot.places:
            return "It does not say what its inputs were."
        if transform is None:
            return "Its transform has been removed."
        to_world = transforms.to_world_ras(transform) @ transforms.linear_matrix(transform, transform.GetName())
        if not same_place(transforms.to_parent(to_world), found):
            return "The transform has been changed."
        if change := self.snapshot.change(self.pair.read(afresh), afresh):
            return change
        judged = self.input("judged")
        if judged is not None and not same_place(transforms.effect_on(self.input("moving"), judged), found):
            return f"{judged.GetName()} has been changed."
        return None
