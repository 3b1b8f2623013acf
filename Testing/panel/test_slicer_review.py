"""Couch corrections, nudging, signing off and the report, from the panel and the console."""

import numpy as np
import pytest
import slicer
from host import nodes

from USRegQALib import InputError
from USRegQALib.imaging import rigid

pytest_plugins = ["host.fixtures"]


@pytest.fixture
def shifted(pair):
    """Today's target lies 3 mm left, 4 mm posterior and 5 mm superior of plan."""
    nodes.fill(pair.moving, nodes.rescanned(pair.case.fixed, rigid.compose((3, 4, 5))))
    return pair


def numbers(app):
    lines = app.text("correction").splitlines()
    return [float(line.split()[0].rstrip("°")) for line in lines if line[:1] in "+-0" and line.endswith(("mm", "°"))]


def sign(app, button="approveButton", reason=""):
    app.settle()
    app.find("signerName").text, app.find("signerReason").text = "A. <Physicist>", reason
    app.click(button)


def test_each_position_gives_the_correction_worked_out_on_paper(app, shifted):
    app.click("registerButton")
    assert "State the patient's position" in app.text("correction")
    for index, expected in enumerate([(-3, -5, 4), (3, -5, -4), (3, 5, 4), (-3, 5, -4)], 1):
        app.find("position").currentIndex = index
        assert numbers(app) == list(expected) and app.find("position").currentText[:3] in app.text("correction")


def test_rotations_need_an_isocentre_as_a_point_or_as_coordinates(app, logic, pair):
    isocentre = pair.case.centre_lps + np.array([0, 6, -9])
    nodes.fill(pair.moving, nodes.rescanned(pair.case.fixed, rigid.compose((3, 4, 5), (0, 3, 0), isocentre)))
    app.find("position").currentIndex, app.find("freedom").currentIndex = 1, 2
    app.click("registerButton")
    assert "rotations need an isocentre" in app.text("correction") and len(numbers(app)) == 3
    expected = pytest.approx([-2.73, -5.15, 4, 3, 0, 0], abs=0.15)

    app.find("isocentreText").text = "1,5 2,5 3,5"
    assert "three numbers" in app.text("correction") and logic.active.record.couch is None
    app.find("isocentreText").text = ", ".join(map(str, isocentre * (-1, -1, 1)))
    assert numbers(app) == expected

    app.find("isocentreText").text = ""
    point = nodes.add_points(isocentre * (-1, -1, 1))
    app.find("isocentreSelector").setCurrentNode(point)
    assert numbers(app) == expected
    point.AddControlPoint(0, 0, 0)
    assert "one point" in app.text("correction")


def test_two_isocentres_tie_two_frames_together(app, logic, pair):
    offset = np.array([100.0, -80, 60])
    nodes.fill(pair.moving, nodes.rescanned(pair.case.fixed, rigid.compose(offset + np.array([3, 4, 5]))))
    couch = logic.couch("HFS", isocentre=(1, 2, 3), moving_isocentre=nodes.add_points((1, 2, 3) + offset * (-1, -1, 1)))

    logic.register(*pair.nodes, couch=couch)

    move = logic.correction()
    assert (move.lateral_mm, move.longitudinal_mm, move.vertical_mm) == pytest.approx((-3, -5, 4), abs=0.05)
    assert numbers(app) == [-3, -5, 4] and "3.0 mm left" in app.text("details") and logic.active.record.couch == couch
    app.click("before")
    assert np.allclose(nodes.to_world(pair.moving)[:3, 3], -offset * (-1, -1, 1)) and "Accept" in app.text("banner")


def test_the_console_gets_no_correction_without_a_position_or_a_current_verdict(logic, shifted):
    with pytest.raises(InputError, match="No registration is on show"):
        logic.correction(logic.couch("HFS"))
    logic.register(*shifted.nodes)
    with pytest.raises(InputError, match="patient's position"):
        logic.correction()
    assert logic.correction(logic.couch("FFP")).longitudinal_mm == pytest.approx(5, abs=0.05)
    slicer.util.arrayFromVolume(shifted.moving)[40:60] = 0  # A script that does not tell VTK.
    with pytest.raises(InputError, match="out of date"):
        logic.correction()


def test_a_nudge_moves_todays_volume_the_way_its_button_says_and_can_be_assessed(app, logic, shifted):
    app.click("registerButton")
    automatic, start = logic.active, nodes.to_world(shifted.moving)
    app.find("stepMm").value = 7.0
    assert app.find("nudgePlus0").text == "Left"

    app.click("nudgePlus0")

    assert np.allclose(nodes.to_world(shifted.moving)[:3, 3] - start[:3, 3], (-7, 0, 0)) and "Out of date" in app.text(
        "banner"
    )
    app.click("assessAgainButton")
    assert logic.active.result.shift_lps_mm == pytest.approx((-4, 4, 5), abs=0.1) and "Accept" not in app.text("banner")
    assert automatic.out_of_date() is None

    app.click("nudgeMinus0")
    app.click("nudgeTurnPlus2")
    app.click("assessAgainButton")
    assert logic.active.result.shift_lps_mm == pytest.approx((3, 4, 5), abs=0.1) and "Accept" in app.text("banner")
    assert logic.active.result.rotation_lps_deg == pytest.approx((0, 0, -1), abs=0.1)
    app.click("handles")
    assert logic.active.transform.GetDisplayNode().GetEditorVisibility()
    app.find("stepMm").value = 1.0


def test_assess_again_takes_the_chosen_target_and_is_not_offered_for_other_volumes(app, logic, shifted):
    app.click("registerButton")
    app.click("targetRoiButton")
    roi = app.find("targetSelector").currentNode()
    assert "assess again" in app.text("banner")

    app.click("assessAgainButton")

    assert logic.active.input("target") is roi is app.find("targetSelector").currentNode()
    app.find("movingSelector").setCurrentNode(nodes.add_volume(shifted.case.moving))
    assert "Out of date" in app.text("banner") and not app.find("assessAgainButton").enabled


@pytest.mark.parametrize("change", ["nudge", "position", "isocentre"])
def test_a_sign_off_lapses_on_any_change_and_does_not_come_back(app, shifted, change):
    point = nodes.add_points((0, 0, 0))
    app.find("position").currentIndex = 1
    app.find("isocentreSelector").setCurrentNode(point)
    app.click("registerButton")
    sign(app)
    assert "Approved by A. <Physicist>" in app.text("signatures")

    for step in (1, 0):
        if change == "nudge":
            app.click("nudgePlus1" if step else "nudgeMinus1")
        elif change == "position":
            app.find("position").currentIndex = 1 + step
        else:
            point.SetNthControlPointPosition(0, step, 0, 0)
        assert "lapsed" in app.text("signatures") and not app.text("signatures").startswith("Approved")

    assert "Accept" in app.text("banner")
    sign(app)
    assert app.text("signatures").startswith("Approved")


def test_a_sign_off_survives_saving_and_looking_at_another_result(app, logic, shifted, tmp_path):
    nodes.add_transform(rigid.compose((0.1, 0.2, 0.3), (0.4, 0.5, 0.6)), shifted.moving)
    app.click("registerButton")
    app.click("targetRoiButton")
    app.find("position").currentIndex, app.find("freedom").currentIndex = 2, 1
    app.find("isocentreSelector").setCurrentNode(nodes.add_points((1 / 3, 2 / 7, -100 / 9)))
    app.click("registerButton")
    sign(app)
    shown = app.text("signatures"), app.text("correction")

    app.scene.WriteToMRB(str(tmp_path / "signed.mrb"))
    app.scene.Clear()
    app.scene.ReadFromMRB(str(tmp_path / "signed.mrb"))

    assert (app.text("signatures"), app.text("correction")) == shown and shown[0].startswith("Approved")
    for record in logic.results:
        app.find("resultSelector").setCurrentNode(record.node)
        app.settle()
    assert (app.text("signatures"), app.text("correction")) == shown


def test_an_override_needs_a_name_and_a_reason_and_a_rejection_withholds_the_correction(app, shifted):
    app.find("position").currentIndex = 1
    app.click("registerButton")
    app.find("signerName").text = ""
    app.click("approveButton")
    assert "name" in app.text("reviewMessage")
    sign(app, "overrideRejectButton")
    assert "reason" in app.text("reviewMessage") and not app.find("overrideAcceptButton").enabled
    sign(app, "overrideRejectButton", "Gas in the rectum")
    assert "overridden to REJECT" in app.text("signatures") and "Gas in the rectum" in app.text("signatures")
    assert numbers(app) == [] and "rejected at sign-off" in app.text("correction")

    app.find("freedom").currentIndex = 1
    assert numbers(app) == [] and "Rejected at sign-off" in app.text("banner")
    sign(app)
    assert numbers(app) == [-3, -5, 4]


def test_the_report_holds_the_correction_and_the_sign_off_but_no_nodes_name(app, shifted, tmp_path):
    shifted.moving.SetName("Doe^John")
    app.find("position").currentIndex = 1
    app.click("registerButton")
    sign(app)
    app.user.paths += ["", path := tmp_path / "Bericht ü 報告.html"]
    app.click("reportButton")
    assert app.user.opened == []

    app.click("reportButton")

    page = path.read_text("utf-8")
    assert app.user.opened == [str(path)] and "Doe^John" not in page
    assert all(text in page for text in ("ACCEPT", "-5.0 mm", "Approved by A. &lt;Physicist&gt;"))
    app.user.paths.append(path / "nowhere.html")
    app.click("reportButton")
    assert "Cannot write" in app.text("reviewMessage")


def state_set_up(app):
    app.find("position").currentIndex, app.find("freedom").currentIndex = 2, 2
    app.find("isocentreText").text = "1 2 3"
    app.find("movingIsocentreSelector").setCurrentNode(nodes.add_points((1, 2, 4)))


def set_up(app):
    app.settle()
    todays = app.find("movingIsocentreSelector").currentNode() or app.find("movingIsocentreText").text
    return app.find("position").currentIndex, app.find("isocentreText").text, bool(todays)


@pytest.mark.parametrize("way", ["chosen", "through none", "deleted"])
@pytest.mark.parametrize(("role", "isocentre"), [("fixed", ""), ("moving", "1 2 3")])
def test_a_set_up_does_not_pass_to_another_volume(app, logic, shifted, role, isocentre, way):
    state_set_up(app)
    app.find("initialSelector").setCurrentNode(nodes.add_transform(np.eye(4)))
    app.click("registerButton")
    first, couch, other = logic.active, logic.active.record.couch, nodes.add_case(shifted.case)

    if way == "deleted":
        app.scene.RemoveNode(getattr(shifted, role))
    elif way == "through none":
        app.find(f"{role}Selector").setCurrentNode(None)
    app.settle()
    app.find(f"{role}Selector").setCurrentNode(getattr(other, role))

    assert set_up(app) == (0, isocentre, False) and app.find("initialSelector").currentNode() is None
    app.click("registerButton")
    assert logic.active.record.couch is None and numbers(app) == [] and app.find("freedom").currentIndex == 2
    assert first.record.couch == couch and couch.position == "HFP"


def test_a_set_up_does_not_pass_to_the_demo_or_to_volumes_from_the_console(app, logic, shifted):
    state_set_up(app)
    app.click("demoButton")
    assert set_up(app) == (0, "", False)
    state_set_up(app)
    logic.register(*shifted.nodes)
    assert set_up(app) == (0, "", False)
    app.find("movingSelector").setCurrentNode(slicer.util.getNode("Simulated today"))
    logic.correction(logic.couch("FFS"))
    assert set_up(app) == (0, "", False)


def test_a_result_that_has_lost_a_volume_does_not_lend_its_set_up_to_the_next_one(app, logic, shifted):
    state_set_up(app)
    app.click("registerButton")
    app.scene.RemoveNode(shifted.moving)
    logic.activate(logic.active)
    app.settle()
    app.find("movingSelector").setCurrentNode(nodes.add_volume(shifted.case.moving))
    assert set_up(app) == (0, "1 2 3", False)


@pytest.mark.parametrize("close_first", [False, True])
def test_a_set_up_does_not_pass_to_a_scene_that_is_loaded(app, shifted, tmp_path, close_first):
    app.scene.WriteToMRB(str(tmp_path / "other.mrb"))
    state_set_up(app)
    app.scene.ReadFromMRB(str(tmp_path / "other.mrb"), close_first)
    assert set_up(app) == (0, "", False) and app.find("movingSelector").currentNode() not in (None, shifted.moving)


def test_a_set_up_that_is_stated_before_the_volumes_are_chosen_is_kept(app):
    state_set_up(app)
    app.click("demoButton")
    assert set_up(app) == (2, "1 2 3", True)


def test_the_next_patients_set_up_leaves_the_result_on_show_and_its_sign_off_alone(app, logic, shifted):
    app.find("position").currentIndex = 1
    app.click("registerButton")
    sign(app)
    document = logic.active.node.GetText()

    app.find("movingSelector").setCurrentNode(nodes.add_volume(shifted.case.moving))
    state_set_up(app)
    assert "Out of date" in app.text("banner") and numbers(app) == []
    app.find("movingSelector").setCurrentNode(shifted.moving)

    assert (
        app.text("signatures").startswith("Approved")
        and numbers(app) == [-3, -5, 4]
        and logic.active.node.GetText() == document
    )
