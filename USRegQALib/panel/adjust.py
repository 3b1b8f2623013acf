"""A person's own match: nudge today's volume or mark landmarks, and have the outcome assessed."""

from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from USRegQALib import words
from USRegQALib.panel.section import Section
from USRegQALib.scene.couch_setup import chosen_couch
from USRegQALib.scene.jobs import register
from USRegQALib.scene.nodes.transforms import flip_points
from USRegQALib.scene.views import compare, landmarks, viewers
from USRegQALib.scene.worker.job import Job

_SIGNS = {"Minus": -1, "Plus": 1}


class AdjustSection(Section):
    ACTIVITY, MESSAGE = "register", "reviewMessage"

    def connect(self) -> None:
        ui = self.ui
        for axis in range(3):
            for name, sign in _SIGNS.items():
                self.on_click(self._button(name, axis), partial(self._nudge, axis, sign, 0))
                self.on_click(self._button(f"Turn{name}", axis), partial(self._nudge, axis, 0, sign))
        self.on_click(ui.handles, self._show_handles)
        self.on_click(ui.markPlanButton, partial(self._mark, landmarks.ON_PLAN))
        self.on_click(ui.markTodayButton, partial(self._mark, landmarks.ON_TODAY))
        self.on_click(ui.matchButton, self._match)
        self.on_click(ui.clearLandmarksButton, lambda: landmarks.clear(self.logic.registration()))
        self.on_click(ui.assessAgainButton, self._assess_again)

    def refresh(self) -> None:
        ui, stored = self.ui, self.readable_registration()
        ui.adjustControls.enabled = stored is not None and not self.workspace.busy
        lists = [stored.part(role) if stored else None for role in landmarks.ROLES]
        counts = [0 if points is None else points.GetNumberOfDefinedControlPoints() for points in lists]
        ui.markPlanButton.text = _("Mark plan ({count})").format(count=counts[0])
        ui.markTodayButton.text = _("Mark today ({count})").format(count=counts[1])
        ui.matchButton.enabled = ui.clearLandmarksButton.enabled = any(counts)
        if stored is None:
            return
        result = stored.result
        ui.handles.checked = viewers.has_handles(stored.transform)
        ui.assessAgainButton.enabled = self.workspace.chosen_registration is stored
        directions = words.directions(result.axes_lps, result.patient_axes)
        for axis in range(3):
            for side, name in enumerate(_SIGNS):
                # A 2D image shifts along its two axes and rotates about the third.
                self._button(name, axis).enabled = axis < result.dimensions
                self._button(name, axis).text = _short(directions[axis][side]) if axis < result.dimensions else ""
                self._button(f"Turn{name}", axis).enabled = result.dimensions == 3 or axis == 2

    def _button(self, name: str, axis: int) -> Any:
        return getattr(self.ui, f"nudge{name}{axis}")

    def _nudge(self, axis: int, shifts: int, rotations: int) -> None:
        axes = self.logic.registration().result.axes_lps
        direction = flip_points(axes[axis] if axis < len(axes) else np.cross(*axes))
        self.logic.nudge(shifts * self.ui.stepMm.value * direction, rotations * self.ui.stepDeg.value * direction)

    def _show_handles(self) -> None:
        viewers.show_handles(self.logic.registration().transform, self.ui.handles.checked)
        self.workspace.show_after()

    def _mark(self, role: str) -> None:
        points = landmarks.point_list(self.logic.registration(), role)
        self.choices.update(view=compare.SIDE_BY_SIDE)
        self.workspace.show()
        landmarks.start_placing(points)
        on_plan = role == landmarks.ON_PLAN
        self.say(_("Click the landmark in an upper view.") if on_plan else _("Click the landmark in a lower view."))

    def _match(self) -> None:
        fit = self.logic.match_landmarks(*map(self.logic.registration().part, landmarks.ROLES))
        how = _("Shifted and rotated.") if fit.rotated else _("Shifted, with no rotation.")
        worst = _("Landmark {number} is left furthest off, by {mm:.1f} mm.")
        worst = worst.format(number=fit.residuals_mm.argmax() + 1, mm=fit.residuals_mm.max())
        self.say(f"{how} {worst}" if len(fit.residuals_mm) > 1 else how)

    def _assess_again(self) -> Job[Any]:
        self.workspace.follow_changes()
        stored, pair, couch = self.logic.registration(), self.choices.pair(), chosen_couch(self.choices)
        steps = register.assess_again(self.workspace, pair, stored, couch, asdict(self.choices.settings()))
        return self.workspace.start(steps, [stored.node, *pair.nodes])


def _short(direction: str) -> str:
    return direction.removesuffix(" in the image").removeprefix("toward the ").capitalize()
