"""A live session in desktop Slicer: from the set-up, through a lost pose and a correction, to the summary."""

import os
import sys

import numpy as np

sys.path.insert(0, os.environ["USREGQA_SCRIPTS"])
import driver
from driver import click, find, logic, pause, photograph, step, text, turn_to, until, user
from plots import assert_plot_shows, chart_on_show
from scanner import Scanner

scanner = Scanner()


def assert_state_is(words, tone):
    """By its words and by the colour that is drawn, with the plot up to date beside it."""
    from USRegQALib.panel.text import Tone

    card = find("state")
    assert words in text("state") and driver.in_sight(card), text("state")
    assert card.grab().toImage().pixelColor(card.width - 4, card.height // 2).name() == Tone[tone].value[1]
    assert_plot_shows(chart_on_show(), filled=0)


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
    assert_state_is("Tracking", "GOOD")


@step
def a_crossing_is_amber_and_a_lost_pose_is_no_position():
    scanner.show(2, 4, 5)
    assert_state_is("Beyond threshold", "DOUBT")
    photograph("monitoring-beyond")
    scanner.show(5, 5, posed=False)
    assert "pose has stopped arriving" in text("state")


@step
def a_frame_of_noise_is_unreliable_and_the_next_good_one_is_not():
    points = logic().workspace.session.trace.points
    judged, seen = len(points), scanner.voxels > 7
    scanner.send(scanner.rng.integers(8, 200, seen.shape, dtype=np.uint8) * seen, np.eye(4))
    until(lambda: len(points) > judged)
    pause()
    assert_state_is("Tracking unreliable", "DOUBT")
    assert text("trackingCorrection") == ""
    photograph("monitoring-unreliable")
    scanner.show(5, 5)
    assert_state_is("Beyond threshold", "DOUBT")


@step
def past_the_limit_a_correction_is_offered_and_recorded():
    scanner.show(8, 12, 12)
    assert_state_is("Target has moved", "BAD")
    assert "up" in text("trackingCorrection")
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
