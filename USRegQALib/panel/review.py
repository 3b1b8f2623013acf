"""A person's part: nudge the transform, have it assessed again, sign off, and save the report."""

from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from USRegQALib import words
from USRegQALib.errors import InputError
from USRegQALib.panel.section import Section, open_in_browser
from USRegQALib.result import Verdict
from USRegQALib.scene.couch_setup import chosen_couch
from USRegQALib.scene.jobs import register
from USRegQALib.scene.nodes.transforms import flip_points
from USRegQALib.scene.results.registration import SceneRegistration
from USRegQALib.scene.views import viewers
from USRegQALib.scene.worker.job import Job

_SIGNS = {"Minus": -1, "Plus": 1}


class ReviewSection(Section):
    UI, PREFIX = "USRegQAReview", "review"

    def connect(self) -> None:
        ui, logic = self.ui, self.logic
        for axis in range(3):
            for name, sign in _SIGNS.items():
                self.on_click(self._button(name, axis), partial(self._nudge, axis, sign, 0))
                self.on_click(self._button(f"Turn{name}", axis), partial(self._nudge, axis, 0, sign))
        self.on_click(ui.handles, self._show_handles)
        self.on_click(ui.assessAgainButton, self._assess_again)
        self.on_click(ui.approveButton, lambda: logic.approve(*self._signer()))
        self.on_click(ui.overrideAcceptButton, lambda: logic.override(Verdict.ACCEPT.value, *self._signer()))
        self.on_click(ui.overrideRejectButton, lambda: logic.override(Verdict.REJECT.value, *self._signer()))
        self.on_click(ui.reportButton, self._save_report, then=open_in_browser)
        self._shown: Any = None

    def refresh(self) -> None:
        ui, stored = self.ui, self.workspace.active
        if stored is not self._shown:  # One patient's name must not end up on the next one's report.
            self._shown, ui.subject.text, ui.signerReason.text = stored, "", ""
        try:
            result = stored.result if isinstance(stored, SceneRegistration) else None
        except InputError:
            result = None
        ui.reviewControls.enabled = result is not None and not self.workspace.busy
        if result is None or not isinstance(stored, SceneRegistration):
            return
        current = self.workspace.out_of_date(stored) is None
        record = stored.record
        ui.handles.checked = viewers.has_handles(stored.transform)
        ui.assessAgainButton.enabled = self.workspace.chosen_registration is stored
        ui.approveButton.enabled = current and (record.software_verdict != Verdict.REJECT or record.overridden)
        ui.overrideAcceptButton.enabled = current and result.verdict != Verdict.ACCEPT
        ui.overrideRejectButton.enabled = current
        ui.reportButton.enabled = current
        directions = words.directions(result.axes_lps, result.patient_axes)
        for axis in range(3):
            for side, name in enumerate(_SIGNS):
                # A 2D image shifts along its two axes and rotates about the third.
                self._button(name, axis).enabled = axis < result.dimensions
                self._button(name, axis).text = directions[axis][side].capitalize() if axis < result.dimensions else ""
                self._button(f"Turn{name}", axis).enabled = result.dimensions == 3 or axis == 2

    def _button(self, name: str, axis: int) -> Any:
        return getattr(self.ui, f"nudge{name}{axis}")

    def _signer(self) -> tuple[str, str]:
        return self.ui.signerName.text, self.ui.signerReason.text

    def _nudge(self, axis: int, shifts: int, rotations: int) -> None:
        axes = self.logic.registration().result.axes_lps
        direction = flip_points(axes[axis] if axis < len(axes) else np.cross(*axes))
        self.logic.nudge(shifts * self.ui.stepMm.value * direction, rotations * self.ui.stepDeg.value * direction)

    def _show_handles(self) -> None:
        viewers.show_handles(self.logic.registration().transform, self.ui.handles.checked)
        self.workspace.show_after()

    def _assess_again(self) -> Job[Any]:
        self.workspace.follow_changes()
        stored, pair, couch = self.logic.registration(), self.choices.pair(), chosen_couch(self.choices)
        steps = register.assess_again(self.workspace, pair, stored, couch, asdict(self.choices.settings()))
        return self.workspace.start(steps, [stored.node, *pair.nodes])

    def _save_report(self) -> Job[Any] | None:
        stored = self.logic.registration()
        if not (path := self.ask_where_to_report()):
            return None
        return self.workspace.start(register.save_report(self.workspace, stored, path, self.ui.subject.text or None))
