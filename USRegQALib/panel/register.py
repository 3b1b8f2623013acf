"""The everyday path: two volumes, a target and Register, with the settings and Assess."""

from dataclasses import asdict
from functools import partial
from typing import Any

from USRegQALib.panel.section import Section
from USRegQALib.panel.target import TargetPicker
from USRegQALib.scene import couch_setup
from USRegQALib.scene.choices import VOLUMES
from USRegQALib.scene.jobs import demo, fans, register
from USRegQALib.scene.worker.job import Job
from USRegQALib.settings import METHODS, MOTIONS


class RegisterSection(Section):
    ACTIVITY, MESSAGE = "register", "registerMessage"

    def connect(self) -> None:
        ui, form = self.ui, self.form
        for role in VOLUMES:
            form.node(selector := getattr(ui, f"{role}Selector"), role, partial(self._choose, role, selector))
            self.on_click(getattr(ui, f"{role}FanButton"), partial(self._apply_fan, role))
        form.node(ui.initialSelector, "initial")
        form.node(ui.judgedSelector, "judged")
        self._target = TargetPicker(self, "target", "", lambda: self.choices.node("fixed"))
        form.choice(ui.method, "method", METHODS)
        form.choice(ui.motion, "motion", MOTIONS)
        form.number(ui.toleranceMm, "tolerance_mm")
        form.number(ui.toleranceDeg, "tolerance_deg")
        form.number(ui.marginMm, "margin_mm")
        form.number(ui.searchMm, "search_mm")
        form.check(ui.quality, "quality")
        form.number(ui.bootstraps, "bootstraps")
        form.number(ui.seed, "seed")
        form.path(ui.siteModel, "site_model")
        form.path(ui.patchNetwork, "patch_network")
        form.path(ui.fanPath, "fan")
        self.on_click(ui.registerButton, lambda: self._start(register.register, "initial"))
        self.on_click(ui.assessButton, lambda: self._start(register.assess, "judged"))
        self.on_click(ui.demoButton, lambda: self.workspace.start(demo.load_case(self.workspace)))

    def refresh(self) -> None:
        ui, choices, idle = self.ui, self.choices, not self.workspace.busy
        ready = idle and choices.has_volumes()
        ui.registerButton.enabled = ready
        ui.assessButton.enabled = ready and choices.node("judged") is not None
        for role in VOLUMES:
            getattr(ui, f"{role}FanButton").enabled = idle and None not in (choices.node(role), choices["fan"])
        ui.demoButton.enabled = idle
        ui.bootstraps.enabled = choices["quality"]
        ui.patchNetwork.enabled = choices["method"] == "cnn"
        self._target.roi_button.enabled = choices.node("fixed") is not None

    def _choose(self, role: str, selector: Any) -> None:
        self.choices.select(**{role: selector.currentNode()})
        self.changed()

    def _start(self, job: Any, role: str) -> Job[Any]:
        self.workspace.follow_changes()
        self.reveal(self.ui.findings)
        pair, transform = self.choices.pair(), self.choices.node(role)
        steps = job(
            self.workspace, pair, transform, couch_setup.chosen_couch(self.choices), asdict(self.choices.settings())
        )
        return self.workspace.start(steps, [*pair.nodes, transform])

    def _apply_fan(self, role: str) -> Job[Any]:
        return self.workspace.start(fans.show_chosen(self.workspace, role, self.choices["fan"]))
