"""A registration or an assessment in the scene: whether it still holds, and how it is put on show."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np
import slicer

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging import rigid
from USRegQALib.radiotherapy import signoff
from USRegQALib.radiotherapy.couch import WITHHELD, Correction, Couch, NoCorrection, with_couch
from USRegQALib.result import Result
from USRegQALib.scene.choices import INPUTS, Choices
from USRegQALib.scene.nodes import fingerprints, transforms, volumes
from USRegQALib.scene.nodes.pair import NodePair
from USRegQALib.scene.nodes.transforms import Node
from USRegQALib.scene.results.stored import SceneResult
from USRegQALib.scene.views import figures, viewers

_LAPSED = "changed_after_sign_off"


class SceneRegistration(SceneResult):
    """Its document is that of result.json, with the inputs' places and voxel hashes under "scene"."""

    KIND = "registration"
    _placed: bool | None = None

    @property
    def result(self) -> Result:
        return self.parsed(Result.from_dict)

    def copy_of_result(self) -> Result:
        """One whose arrays a script may change."""
        return Result.from_dict(self.document)

    @property
    def couch(self) -> Couch | None:
        return Couch.from_stored(self.document)

    @property
    def result_in_one_frame(self) -> Result:
        """Its shift is the target's own motion, also where the two images have different isocentres."""
        return self.couch.in_one_frame(self.result) if self.couch else self.result

    @property
    def transform(self) -> Node | None:
        """The linear transform node that brings today's volume onto the plan, in the world."""
        return self.part(transforms.RESULT)

    @property
    def pair(self) -> NodePair:
        for role in self.document["scene"]["places"]:
            if self.input(role) is None:
                raise InputError(f"{fingerprints.SUBJECTS[role]} has been removed.")
        return NodePair(
            self.input("fixed"), self.input("moving"), self.input("target"), self.segment, self.input("left_out")
        )

    @property
    def has_handles(self) -> bool:
        display = self.transform and self.transform.GetDisplayNode()
        return bool(display and display.GetEditorVisibility())

    @property
    def sign_off_in_words(self) -> str:
        """Empty if nobody has signed, or if the record cannot be read."""
        with suppress(InputError):
            return signoff.sign_off_in_words(self.document) if self.document.get(signoff.KEY) else ""
        return ""

    def axis_ras(self, axis: int) -> Array:
        """One of the directions that were measured; in 2D, the third is the picture's normal."""
        axes = self.result.axes_lps
        return transforms.flip_points(axes[axis] if axis < len(axes) else np.cross(*axes))

    def correction(self) -> Correction:
        if self.couch is None:
            raise InputError("A couch correction needs the patient's position: pass logic.couch(...).")
        if signoff.is_rejected(self.document):
            raise NoCorrection(WITHHELD)
        return self.couch.correction(self.result)

    def out_of_date(self, afresh: bool = False) -> str | None:
        """Why the verdict no longer describes what is in the scene, or None. Any such change ends a sign-off."""
        try:
            change = self._change(afresh)
        except InputError as error:
            change = str(error)
        if change:
            self._lapse()
        return change

    def require_transform(self) -> Node:
        if self.transform is None:
            raise InputError(f"The transform of {self.name} has been removed.")
        return self.transform

    def require_current(self) -> None:
        if change := self.out_of_date(afresh=True):
            raise InputError(f"{self.name} is out of date. {change} Register or assess again.")

    def set_couch(self, couch: Couch | None) -> None:
        if couch == self.couch:
            return
        self._lapse()
        shift_mm = self.result_in_one_frame.shift_lps_mm
        self.write(with_couch(self.document, couch))
        if not np.array_equal(shift_mm, self.result_in_one_frame.shift_lps_mm):
            figures.draw_displacement(self, self.result_in_one_frame)

    def unsigned(self) -> Mapping[str, Any]:
        """The document to put a new sign-off on."""
        self.require_current()
        return {key: value for key, value in self.document.items() if key != _LAPSED}

    def choose(self, choices: Choices) -> None:
        choices.select(**{role: self.input(role) for role in INPUTS})
        choices.update(**asdict(self.result.settings), segment=self.segment, after=True)

    def show(self, choices: Choices) -> None:
        fixed, moving = self.input("fixed"), self.input("moving")
        if fixed is not None and moving is not None:
            self.place(choices["after"])
            viewers.blend(fixed, moving, choices["two_colours"])
        self._show_figures(choices)

    def keep_in_step(self, choices: Choices) -> None:
        """Call after any change in the scene. A user who has merely given the volume another parent is left alone."""
        if self._placed is not None and self._placed != self._applies():
            self.place(choices["after"])
        self._placed = self._applies()
        self._show_figures(choices)

    def _show_figures(self, choices: Choices) -> None:
        """Like the verdict, they are withdrawn when they are out of date."""
        current, agreement = self.out_of_date() is None, choices["agreement"] and choices["after"]
        for part in self.parts():
            if part.IsA("vtkMRMLModelNode"):
                outline = part.GetAttribute(transforms.ROLE) in (figures.AGREES, figures.DISAGREES)
                part.SetDisplayVisibility(current and (agreement or not outline))

    def centre_views(self) -> None:
        if (fixed := self.input("fixed")) is not None:
            result = self.result_in_one_frame
            target_mm = 0 if result.parts_lps is None else np.ptp(result.parts_lps, axis=0).max()
            viewers.centre_on(fixed, result.centre_lps, target_mm + 60)
            # The 3D view is for the displacement and the bootstrap cloud, which are far smaller than the target.
            reach_mm = float(np.linalg.norm(result.shift_lps_mm)) + min(result.error_bound_mm or 0.0, 10.0)
            viewers.aim_cameras(result.centre_lps + result.shift_lps_mm / 2, max(2 * reach_mm, 8.0))

    def hide(self) -> None:
        super().hide()
        viewers.unblend(self.input("fixed"), self.input("moving"))

    def withdraw(self) -> None:
        super().withdraw()
        self.show_handles(False)
        self._put_back()

    def _put_back(self) -> None:
        moving = self.input("moving")
        if moving is not None and moving.GetParentTransformNode() in self.parts():
            own = transforms.own_parent(moving)
            moving.SetAndObserveTransformNodeID(None if own is None else own.GetID())

    def place(self, after: bool) -> None:
        """Put today's volume where the result takes it, or where it was before."""
        moving, transform, left_out = self.input("moving"), self.transform, self.input("left_out")
        if moving is None or transform is None:
            return
        self._placed = self._applies()
        if not self._placed:
            self._put_back()
            return
        own, place = transforms.own_parent(moving), transforms.to_world_ras(moving, left_out)
        if not after and self.couch and self.couch.initial is not None:
            place = transforms.to_parent(self.couch.initial) @ place
        wanted = slicer.util.arrayFromTransformMatrix(transform) @ place if after else place
        # The user's own transform stays in charge of the volume for as long as it gives the picture that is wanted.
        theirs = not after or (self.result.assessed and left_out is not None)
        if theirs and fingerprints.same_place(wanted, transforms.to_world_ras(moving)):
            parent = own
        elif after and own is None:
            parent = transform
        else:
            parent = self.part(transforms.STAND_IN) or self.add("vtkMRMLLinearTransformNode", transforms.STAND_IN)
            parent.SetNodeReferenceID(transforms.OWN_PARENT, None if own is None else own.GetID())
            slicer.util.updateTransformMatrixFromArray(parent, place)
            parent.SetAndObserveTransformNodeID(transform.GetID() if after else None)
        moving.SetAndObserveTransformNodeID(None if parent is None else parent.GetID())

    def set_transform(self, fixed_to_moving: Array) -> None:
        if self.transform is not None:
            slicer.util.updateTransformMatrixFromArray(self.transform, transforms.to_parent(fixed_to_moving))

    def nudge(self, shift_lps_mm: Any, rotation_lps_deg: Any) -> None:
        """Move today's volume in the world: turn it about the target's centre, then shift it."""
        now = transforms.to_parent(slicer.util.arrayFromTransformMatrix(self.require_transform()))
        self.set_transform(now @ np.linalg.inv(rigid.compose(shift_lps_mm, rotation_lps_deg, self.result.centre_lps)))
        self.out_of_date()

    def show_handles(self, shown: bool) -> None:
        """Slicer's own handles for dragging the transform."""
        if (transform := self.transform) is None or not (shown or transform.GetDisplayNode()):
            return
        transform.CreateDefaultDisplayNodes()
        display = transform.GetDisplayNode()
        display.SetEditorScalingEnabled(False)
        display.SetEditorScalingSliceEnabled(False)
        display.SetEditorVisibility(shown)

    def _applies(self) -> bool:
        """Whether today's volume is where it was registered from. Once hardened, it must not be moved a second time."""
        try:
            now = fingerprints.place(volumes.read_volume(self.input("moving"), self.input("left_out")))
            return fingerprints.same_place(now, self.document["scene"]["places"]["moving"])
        except (InputError, KeyError):
            return False

    def _change(self, afresh: bool) -> str | None:
        result, transform = self.result, self.transform
        if "scene" not in self.document:
            return "It does not say what its inputs were."
        if transform is None:
            return "Its transform has been removed."
        to_world = transforms.to_world_ras(transform) @ transforms.linear_matrix(transform, transform.GetName())
        if not fingerprints.same_place(transforms.to_parent(to_world), result.fixed_to_moving):
            return "The transform has been changed."
        if change := fingerprints.change(self.document["scene"], self.pair.read(afresh), afresh):
            return change
        if (judged := self.input("judged")) is not None:
            now = transforms.effect_on(self.input("moving"), judged)
            if not fingerprints.same_place(now, result.fixed_to_moving):
                return f"{judged.GetName()} has been changed."
        return None

    def _lapse(self) -> None:
        """For good: undoing the change does not bring the sign-off back."""
        with suppress(InputError):  # A record that cannot be read shows no sign-off either.
            if signoff.current_sign_off(self.document):
                self.write(self.document | {_LAPSED: True})
