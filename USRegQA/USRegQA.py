"""The module as Slicer sees it. The rest is imported when it is first opened, so that start-up pays nothing."""

import sys
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

# Installed, USRegQALib and Resources lie beside this file; in a checkout, one level up.
ROOT = next(folder for folder in Path(__file__).resolve().parents if (folder / "USRegQALib").is_dir())
if str(ROOT) not in sys.path:
    sys.path.insert(0, str(ROOT))


class USRegQA(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("USRegQA")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Registration")]
        parent.dependencies = ["Markups", "Plots", "Segmentations", "Sequences", "Volumes"]
        parent.contributors = [_("The USRegQA developers")]
        parent.icon = qt.QIcon(str(ROOT / "Resources" / "Icons" / "USRegQA.png"))
        parent.helpText = _(
            "<p>Registers today's ultrasound to the planning scan, tracks the target during treatment, and says "
            "whether each result can be trusted.</p>"
            "<p>Choose the two volumes and a target, and press <b>Register</b>. <b>Load demo</b> makes a simulated "
            "case to try. <b>Accept</b> means that the 95 % bound on the error is within your tolerance; "
            "<b>review</b> asks you to look; <b>reject</b> means that the result must not be used.</p>"
            "<p>Stating the patient's position for a couch correction declares that both images are in the treatment "
            "room's frame. Where their frames differ, give each image's isocentre.</p>"
            "<p>This is research software, not a medical device. A person signs each registration off.</p>"
        )
        parent.acknowledgementText = _(
            "Builds on the assessment of ultrasound registration by Shams et al., and on Zhu et al.'s CNN similarity."
        )


class USRegQAWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        from USRegQALib.panel.panel import Panel

        super().setup()
        self.logic = USRegQALogic()
        self.panel = Panel(self.logic.console, self.layout)

    def enter(self) -> None:
        self.panel.enter()

    def exit(self) -> None:
        self.panel.exit()

    def cleanup(self) -> None:
        self.panel.cleanup()


class USRegQALogic(ScriptedLoadableModuleLogic):
    """Offers every method of `USRegQALib.scene.logic.Logic`: `register`, `assess`, `track` and the rest."""

    def __init__(self) -> None:
        from USRegQALib.scene.choices import Choices
        from USRegQALib.scene.logic import Logic
        from USRegQALib.scene.workspace import workspace_of

        super().__init__()
        self.console = Logic(workspace_of(slicer.mrmlScene))
        self.console.workspace.choices = Choices(self.getParameterNode)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "console"), name)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *dir(self.console)})


class USRegQATest(ScriptedLoadableModuleTest):
    def setUp(self) -> None:
        slicer.mrmlScene.Clear()

    def test_a_known_shift_is_found_and_accepted(self) -> None:
        import numpy as np

        logic = USRegQALogic()
        self.delayDisplay("Simulating a patient")
        fixed, _today, target = logic.load_demo()
        moving = slicer.modules.volumes.logic().CloneVolume(slicer.mrmlScene, fixed, "Shifted plan")
        voxels = slicer.util.arrayFromVolume(moving)
        voxels[voxels > 7] ^= np.random.default_rng(0).integers(8, size=(voxels > 7).sum(), dtype=voxels.dtype)
        slicer.util.arrayFromVolumeModified(moving)  # Without the noise it would be the same scan twice.
        right, anterior, superior = fixed.GetOrigin()
        moving.SetOrigin(right - 3, anterior - 4, superior + 5)

        self.delayDisplay("Registering")
        result = logic.register(fixed, moving, target, confirm_spacing=True)

        self.assertEqual(result.verdict, "accept")
        back_on_plan = slicer.util.arrayFromTransformMatrix(logic.active.transform) @ [*moving.GetOrigin(), 1]
        for found, planned in zip(back_on_plan, fixed.GetOrigin(), strict=False):
            self.assertAlmostEqual(found, planned, delta=0.5)
        self.delayDisplay("Passed")
