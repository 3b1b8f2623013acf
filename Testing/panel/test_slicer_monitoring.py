"""Monitoring against the plan in the panel, fed through real OpenIGTLink messages."""

from contextlib import closing

import numpy as np
import pytest
from host import nodes
from host.openigtlink import Link
from made_scans import SPACING_MM, scan

from USRegQALib import Image, InputError
from USRegQALib.imaging import rigid
from USRegQALib.scene.nodes import streams
from USRegQALib.scene.views.motion import _plot_columns

pytest_plugins = ["host.fixtures"]

ORIGIN = (40, -70, 15)


def image(shift_mm=(0, 0, 0), seed=0):
    return Image.from_array(scan(shift_mm, seed), SPACING_MM, ORIGIN)


@pytest.fixture
def gland(app):
    mask = Image.from_array(np.pad(np.ones((16,) * 3, np.uint8), 10), SPACING_MM, ORIGIN)
    return nodes.add_volume(mask, "Gland", "vtkMRMLLabelMapVolumeNode")


@pytest.fixture
def link(app):
    with closing(Link()) as opened:
        yield opened


def judged(app, link, *message, **named):
    trace = app.widget.logic.workspace.session.trace
    count = len(trace.points)
    link.send(*message, **named)
    app.run_until(lambda: len(trace.points) > count)
    return trace.points[-1]


def test_a_day_goes_from_the_set_up_through_a_correction_to_the_report(app, logic, gland, link, tmp_path):
    plan, today = nodes.add_volume(image(), "Plan"), nodes.add_volume(image((3, 0, 0), 1), "Today")
    logic.register(plan, today, gland, couch=logic.couch("HFS"))
    after_set_up = rigid.compose((-3, 0, 0))
    link.send(image((3, 0, 0), 2), after_set_up)
    app.find("sourceSelector").setCurrentNode(link.volume)
    app.find("setUpSelector").setCurrentNode(logic.active.node)
    app.find("holdS").value = app.find("timeoutS").value = 600.0
    app.find("limitMm").value = 6.0
    app.click("offeredMoveButton")
    assert app.find("couchMove").text == "-3.0 0.0 0.0"
    app.click("startButton", wait=False)
    app.run_until(lambda: logic.workspace.session and logic.workspace.session.trace)

    assert judged(app, link, image((3, 0, 0), 3), after_set_up).shift_mm == pytest.approx((0, 0, 0), abs=0.3)
    assert "From the plan" in app.text("state") and "Tracking\n" in app.text("state")
    app.user.beeps.clear()
    judged(app, link, image((3, 4, 0), 4), after_set_up)
    assert "Beyond threshold" in app.text("state") and "#f2c230" in app.find("state").styleSheet
    assert app.text("trackingCorrection") == ""
    judged(app, link, image((3, 7, 0), 5), after_set_up)
    assert "Target has moved" in app.text("state") and "+7.0 mm" in app.text("trackingCorrection")
    app.run_until(lambda: app.user.beeps, limit_s=60)

    app.click("offeredMoveButton", wait=False)
    app.click("recordMoveButton", wait=False)
    app.run_until(lambda: len(logic.workspace.session.trace.couch_moves) == 2)
    point = judged(app, link, image((3, 7, 0), 6), rigid.compose((-3, -7, 0)))
    assert point.shift_mm == pytest.approx((0, 0, 0), abs=0.3) and app.text("trackingCorrection") == ""
    app.click("stopButton")
    assert "moved up to 7.0 mm" in app.text("summary") and "vertical +7.0 mm" in app.text("summary")

    times_s = logic.active.trace.times_s
    app.find("beamOn").text = f"0-{(times_s[1] - times_s[0]) / 2:.6f}"
    app.click("beamOnButton")
    for _ in ("as tracked", "reloaded"):
        assert "stayed within 3 mm while the beam was on" in app.text("summary")
        app.scene.WriteToMRB(str(tmp_path / "day.mrb"))
        app.scene.Clear()
        app.scene.ReadFromMRB(str(tmp_path / "day.mrb"))
    assert logic.active.record.set_up.couch.position == "HFS"


def test_a_frame_whose_pose_has_stopped_or_is_invalid_is_no_position(app, logic, gland, link):
    """The probe slides over a still gland, under a calibration that never changes."""
    nodes.add_transform(np.eye(4), link.pose, name="Calibration")
    link.send(image(), np.eye(4))
    session = logic.start_tracking(link.volume, gland, reference=nodes.add_volume(image(seed=9)), pose_timeout_s=0)

    def slid(mm, posed=True, **named):
        return judged(app, link, image((-mm, 0, 0), 10 + mm), rigid.compose((mm, 0, 0)) if posed else None, **named)

    assert [slid(mm).shift_mm for mm in (1, 2)] == [pytest.approx((0, 0, 0), abs=0.2)] * 2
    assert judged(app, link, image((-2, 0, 0), 5), rigid.compose((2, 0, 0))).verdict == "accept"
    for mm in (3, 4):
        assert "pose has stopped arriving" in slid(mm, posed=False).reasons[0]
    assert "Tracking unreliable" in app.text("state")
    assert "marked invalid" in slid(5, status="MISSING").reasons[0]
    assert slid(6).shift_mm == pytest.approx((0, 0, 0), abs=0.2) and session.state.status == "tracking"
    logic.stop_tracking()


def test_a_frame_whose_pose_stopped_before_the_start_is_no_reference(logic, gland, link, monkeypatch):
    monkeypatch.setattr(streams, "_POSE_WAIT_S", 0.05)
    link.send(image(), np.eye(4))
    with pytest.raises(InputError, match="pose has stopped arriving"):
        logic.start_tracking(link.volume, gland)


def test_a_streams_doubtful_spacing_is_asked_about_before_any_pose_has_come(logic, gland, link):
    link.send(Image.from_array(scan(), 1.0), np.eye(4))
    with pytest.raises(InputError, match="spacing of 1 x 1 x 1 mm"):
        logic.start_tracking(link.volume, gland, reference=nodes.add_volume(image(seed=9)))


def test_a_set_up_that_is_out_of_date_is_not_handed_over(logic, gland):
    today = nodes.add_volume(image((3, 0, 0), 1), "Today")
    logic.register(nodes.add_volume(image(), "Plan"), today, gland)
    set_up, frames = logic.active, nodes.add_sequence([image((3, 0, mm), 2 + mm) for mm in (0, 2)], range(2))
    assert logic.track(frames, set_up=set_up).shifts_mm[1] == pytest.approx((3, 0, 2), abs=0.3)
    outline = nodes.to_world(logic.active.part("target outline"))
    assert rigid.apply(outline, logic.active.trace.centre_lps * (-1, -1, 1))[0] == pytest.approx(-69.25, abs=0.3)
    nodes.fill(today, image(seed=5))
    with pytest.raises(InputError, match="out of date"):
        logic.track(frames, set_up=set_up)


def test_a_stale_offer_or_typed_move_is_never_taken_for_the_move_that_was_made(app, logic, gland, link):
    plan, today = nodes.add_volume(image(), "Plan"), nodes.add_volume(image(seed=1), "Today")
    logic.register(plan, today, gland, couch=logic.couch("HFS"))
    link.send(image(seed=2), np.eye(4))
    app.find("sourceSelector").setCurrentNode(link.volume)
    app.find("setUpSelector").setCurrentNode(logic.active.node)
    app.find("holdS").value, app.find("timeoutS").value = 0.0, 600.0
    app.click("startButton", wait=False)
    app.run_until(lambda: logic.workspace.session and logic.workspace.session.trace)
    for seed, (travel_mm, filled) in enumerate([(0, "0.0 0.0 7.0"), (3, ""), (7, "")], 3):
        judged(app, link, image((0, 7, 0), seed), rigid.compose((0, -travel_mm, 0)))
        app.click("offeredMoveButton", wait=False)
        assert app.find("couchMove").text == filled
    assert "since 0.0 0.0 7.0 was offered" in app.text("trackingMessage")
    app.find("couchMove").text = "0 0 15"
    app.click("stopButton")
    assert app.find("couchMove").text == ""
    assert logic.active.part("browser").GetSelectedItemNumber() == len(logic.active.trace.points) - 1
    assert _plot_columns(logic.active.trace)["time"][0] == 0


def test_a_new_registration_replaces_the_set_up_and_its_move(app, logic, gland):
    plan, today = nodes.add_volume(image(), "Plan"), nodes.add_volume(image((3, 0, 0), 1), "Today")
    logic.register(plan, today, gland, couch=logic.couch("HFS"))
    app.find("sourceSelector").setCurrentNode(nodes.add_sequence([image(seed=2), image(seed=3)], range(2)))
    app.find("setUpSelector").setCurrentNode(earlier := logic.active.node)
    app.click("offeredMoveButton")
    logic.register(plan, nodes.add_volume(image(seed=4), "Again"), gland, couch=logic.couch("HFS"))
    app.run_until(lambda: app.find("setUpSelector").currentNode() is logic.active.node, limit_s=10)
    assert app.find("couchMove").text == ""
    app.find("setUpSelector").setCurrentNode(earlier)
    app.user.answers.append(False)
    app.click("startButton")
    assert len(logic.workspace.results()) == 2 and "the earlier one all the same" in str(app.user.asked[-1])
