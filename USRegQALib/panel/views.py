"""The switches for the views."""

from dataclasses import replace

import qt

from USRegQALib.errors import InputError
from USRegQALib.panel.section import Section
from USRegQALib.scene.results.registration import SceneRegistration
from USRegQALib.scene.views import compare

_FLICKER_MS = 500


class ViewsSection(Section):
    MESSAGE = "reviewMessage"

    def connect(self) -> None:
        ui, form = self.ui, self.form
        switches = {"after": ui.after, "two_colours": ui.twoColours, "smooth": ui.smooth, "agreement": ui.agreement}
        for name, button in switches.items():
            form.check(button, name, then=self._show)
        form.choice(ui.view, "view", compare.VIEWS, then=self._show)
        form.number(ui.balance, "balance", then=self._show)
        self._timer, self._today = qt.QTimer(), False
        self._timer.interval = _FLICKER_MS
        self._timer.connect("timeout()", self._flick)
        ui.flicker.connect("toggled(bool)", self._set_flicker)
        self.on_click(ui.centreButton, lambda: self.logic.registration().centre_views())

    def refresh(self) -> None:
        ui, how = self.ui, self.choices.comparison()
        ui.viewControls.enabled = on_show = isinstance(self.workspace.active, SceneRegistration)
        ui.before.checked = not self.choices["after"]
        ui.twoColours.enabled = ui.flicker.enabled = overlaid = how.view == compare.OVERLAY
        ui.balance.enabled = not how.two_colours if overlaid else how.view != compare.SIDE_BY_SIDE
        if not (on_show and overlaid):
            self.stop_flicker()

    def stop_flicker(self) -> None:
        self.ui.flicker.checked = False

    def _show(self) -> None:
        self.attempt(self.workspace.show)

    def _set_flicker(self, on: bool) -> None:
        if on:
            self._timer.start()
            self._flick()
        else:
            self._timer.stop()
            self._show()

    def _flick(self) -> None:
        self._today = not self._today
        try:
            pair = self.logic.registration().pair
        except InputError:
            self.stop_flicker()
        else:
            how = replace(self.choices.comparison(), two_colours=False, balance=100 * self._today)
            compare.show(pair.fixed, pair.moving, how)
