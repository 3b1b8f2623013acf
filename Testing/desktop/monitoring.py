"""A live session in desktop Slicer: from the set-up, through a lost pose and a correction, to the summary."""

import os
import sys

import numpy as np
import slicer

sys.path.insert(0, os.environ["USREGQA_SCRIPTS"])
import driver
from driver import click, find, logic, pause, photograph, step, text, turn_to, until, user


class Scanner:
    """Sends today's scan with new noise, its content rolled toward posterior, under a tracked probe."""

    def start(self, today):
        self.voxels, self.rng = slicer.util.arrayFromVolume(today).copy(), np.random.default_rng(0)
        self.volume = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "Scanner")
        self.volume.CopyContent(today)
        self.pose = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode", "ProbeToRoom")
        self.volume.SetAndObserveTransformNodeID(self.pose.GetID())

    def send(self, voxels, to_room):
        if to_room is not None:
            slicer.util.updateTransformMatrixFromArray(self.pose, to_room)
        slicer.util.updateVolumeFromArray(self.volume, voxels)

    def show(self, *posterior_mm, posed=True):
        trace = logic().workspace.session.trace
        for mm in posterior_mm:
            count = round(mm / self.volume.GetSpacing()[1])
            before, to_room = len(trace.points), np.eye(4)
            for move in trace.couch_moves:
                to_room[:3, 3] += move.motion_lps[:3, 3] * (-1, -1, 1)
            noise = self.rng.integers(0, 8, self.voxels.shape, dtype=np.uint8) * (self.voxels > 7)
            self.send(np.roll(self.voxels ^ noise, count, axis=1), to_room if posed else None)
            until(lambda before=before: len(trace.points) > before)
            pause(0.3)


scanner = Scanner()


@step
def a_set_up_is_handed_over_and_the_corrected_target_is_on_plan():
    driver.open_module()
    from USRegQALib.scene.nodes.volumes import confirm_spacing

    plan, today, prostate = logic().load_demo()
    scanner.start(today)
    confirm_spacing(scanner.volume)
    logic().register(plan, today, prostate, couch=logic().couch("HFS"), confirm_spacing=True)
    turn_to("monitoringPage")
    find("sourceSelector").setCurrentNode(scanner.volume)
    find("setUpSelector").setCurrentNode(logic().active.node)
    find("holdS").value, find("timeoutS").value = 600, 600
    pause()
    click("offeredMoveButton")
    photograph("monitoring-hand-over")
    click("startButton", wait=False)
    until(lambda: not logic().workspace.busy or getattr(logic().workspace.session, "trace", None))
    scanner.show(0, 0, 1, 0)
    assert "From the plan" in text("state") and logic().workspace.session.state.status == "tracking", text("state")


@step
def a_crossing_is_amber_and_a_lost_pose_is_no_position():
    scanner.show(2, 4, 5)
    assert "Beyond threshold" in text("state")
    photograph("monitoring-beyond")
    scanner.show(5, 5, posed=False)
    assert "pose has stopped arriving" in text("state")


@step
def past_the_limit_a_correction_is_offered_and_recorded():
    scanner.show(8, 12, 12)
    assert "Target has moved" in text("state") and "up" in text("trackingCorrection")
    photograph("monitoring-moved")
    assert driver.in_sight(find("trackingCorrection"))
    click("offeredMoveButton", wait=False)
    click("recordMoveButton", wait=False)
    until(lambda: len(logic().workspace.session.trace.couch_moves) == 2)
    scanner.show(12, 12, 13)
    assert logic().workspace.session.state.status == "tracking"


@step
def zeroing_anew_asks_first_and_stays_in_the_summary():
    click("resetButton", wait=False)
    until(lambda: logic().workspace.session.trace.resets)
    scanner.show(13, 13)
    click("stopButton")
    assert "Zero anew?" in user.asked[-1] and "zeroed anew" in text("summary")
    photograph("monitoring-summary")


driver.run()
