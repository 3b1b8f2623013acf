"""Nothing that a person signed in a scene is lost, and only a person's or a scanner's doing changes a record."""

import json
from dataclasses import replace

import numpy as np
import pytest
import slicer
from host import nodes

import USRegQALib
from USRegQALib import InputError
from USRegQALib.imaging import rigid

pytest_plugins = ["host.fixtures"]


@pytest.fixture
def hfs(logic, pair):
    """Today's target lies 3 mm left, 4 mm posterior and 5 mm superior of plan, and the patient head first supine."""
    nodes.fill(pair.moving, nodes.rescanned(pair.case.fixed, rigid.compose((3, 4, 5))))
    return logic.couch("HFS")


def stored(logic):
    return json.loads(logic.active.node.GetText())


def moves(correction):
    return pytest.approx((correction.lateral_mm, correction.longitudinal_mm, correction.vertical_mm), abs=0.1)


def reload(app, tmp_path):
    app.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    app.scene.Clear()
    app.scene.ReadFromMRB(str(tmp_path / "scene.mrb"))
    app.settle()


def test_every_signer_stays_on_record(app, logic, pair, hfs, tmp_path):
    logic.register(*pair.nodes, couch=hfs)
    for name in ("A. Therapist", "B. Physicist", "C. Oncologist"):
        logic.approve(name)
    reload(app, tmp_path)

    assert all(
        f"\nApproved by {name}" in f"\n{app.text('signatures')}" for name in ("A. Therapist", "B. Physicist", "C. Onco")
    )
    (tmp_path / "result.json").write_text(logic.active.node.GetText())
    assert len(USRegQALib.read_record(tmp_path / "result.json").acceptances) == 3


@pytest.mark.parametrize("between", ["nothing", "delete", "delete its node", "delete and reload"])
def test_a_rejection_stands_through_reruns_until_a_person_lifts_it(app, logic, pair, hfs, tmp_path, between):
    logic.register(*pair.nodes, couch=hfs)
    logic.override("reject", "A. Physicist", "Gas in the rectum")
    if between != "nothing":
        app.scene.RemoveNode(logic.active.node) if between == "delete its node" else logic.remove(logic.active)
    if between == "delete and reload":
        reload(app, tmp_path)
    plan, today = slicer.util.getNode("Plan"), slicer.util.getNode("Today")

    result = logic.register(plan, today, logic.create_roi(plan), couch=hfs, motion="translation", tolerance_mm=5)

    assert result.verdict == stored(logic)["verdict"] == "reject" and "couch" not in stored(logic)
    assert "Rejected at sign-off" in app.text("banner") and "Gas in the rectum" in app.text("signatures")
    assert "rejected at sign-off" in app.text("correction")
    with pytest.raises(InputError, match="rejected at sign-off"):
        logic.correction()

    app.find("signerName").text, app.find("signerReason").text = "B. Physicist", "The gland is clear of it"
    app.click("overrideAcceptButton")
    assert "Since lifted" in app.text("signatures") and moves(logic.correction()) == (-3, -5, 4)
    assert logic.register(plan, today, slicer.util.getNode("Prostate")).verdict == "accept"


def test_a_rejection_reaches_earlier_results_and_copies_of_its_scans_but_no_other_scan(app, logic, pair, hfs):
    logic.register(*pair.nodes, couch=hfs)
    earlier = logic.active
    logic.register(pair.fixed, nodes.add_volume(pair.case.moving), pair.target, confirm_spacing=True)
    other_day = logic.active
    logic.register(*pair.nodes, motion="translation")

    logic.override("reject", "A. Physicist", "Wrong probe")

    logic.activate(earlier)
    assert "Rejected at sign-off" in app.text("banner") and "couch" not in stored(logic)
    assert other_day.result.verdict == "accept" and len(logic.kept_copies) == 1
    exported = nodes.add_volume(
        replace(pair.case.fixed, voxels=slicer.util.arrayFromVolume(pair.moving) * np.float32(2))
    )
    assert logic.register(pair.fixed, exported, pair.target, confirm_spacing=True).verdict == "reject"


def test_a_rejection_comes_along_with_a_scene_that_is_added(app, logic, pair, hfs, tmp_path):
    logic.register(*pair.nodes)
    app.scene.WriteToMRB(str(tmp_path / "unsigned.mrb"))
    logic.override("reject", "A. Physicist", "Wrong probe")
    app.scene.ReadFromMRB(str(tmp_path / "unsigned.mrb"), False)
    assert "Wrong probe" in app.text("signatures") and [each.result.verdict for each in logic.results] == ["reject"] * 2


def test_what_was_signed_is_kept_when_the_set_up_changes_and_when_the_result_is_deleted(
    app, logic, pair, hfs, tmp_path
):
    logic.register(*pair.nodes, couch=hfs)
    logic.approve("A. Physicist")
    signed = logic.active.node.GetText()

    for position in (2, 3, 4):
        app.find("position").currentIndex = position
        assert "lapsed" in app.text("signatures") and stored(logic)["couch"]["position"] != "HFS"
    logic.remove(logic.active)
    reload(app, tmp_path)

    ((name, copy),) = logic.kept_copies
    assert copy.to_dict() == json.loads(signed) and name == "Registration 1 as signed" and logic.results == []
    assert copy.acceptances[0].name == "A. Physicist" and moves(copy.correction()) == (-3, -5, 4)


def test_a_signed_manual_match_gives_a_correction_that_is_the_signers(app, logic, pair, hfs):
    logic.register(*pair.nodes, couch=hfs, motion="translation")
    logic.nudge(shift_ras_mm=(0, 0, 9))
    assert logic.assess_again().verdict != "accept" and logic.signed_correction() is None

    logic.override("accept", "A. Physicist", "Matched on the calcification")

    assert moves(logic.signed_correction()) == (-3, 4, 4)
    assert "Signed couch correction, by A. Physicist and not the software" in app.text("correction")
    assert "+4.0 mm\nin, toward the gantry" in app.text("correction") and ", overridden" in app.text("banner")
    assert stored(logic)["signed_couch"]["longitudinal_mm"] == pytest.approx(4, abs=0.1)
    assert stored(logic)["verdict"] == "reject" and "couch" not in stored(logic)
    with pytest.raises(InputError, match="rejected"):
        logic.correction()

    logic.nudge(shift_ras_mm=(0, 0, 1))
    logic.nudge(shift_ras_mm=(0, 0, -1))
    assert logic.signed_correction() is None and "Signed" not in app.text("correction")


def test_an_approved_landmark_match_and_an_overridden_review_are_the_signers_too(app, logic, pair, hfs):
    by_landmarks = nodes.add_transform(rigid.compose((3.5, 4, -5)))
    logic.assess(pair.fixed, pair.moving, by_landmarks, pair.target, couch=hfs)
    logic.approve("A. Physicist")
    assert moves(logic.signed_correction()) == (-3.5, -5, 4) and "by A. Physicist" in app.text("correction")

    assert logic.register(*pair.nodes, couch=hfs, tolerance_mm=0.2).verdict == "review"
    assert "REVIEW BEFORE USE" in app.text("correction")
    logic.override("accept", "B. Physicist", "The outline fits")
    assert moves(logic.signed_correction()) == (-3, -5, 4) and "by B. Physicist" in app.text("correction")

    logic.register(*pair.nodes, couch=hfs)
    logic.approve("A. Physicist")
    assert logic.signed_correction() is None and app.text("correction").startswith("Couch correction")


CHANGES = {
    "transform": lambda app, logic, pair: slicer.util.updateTransformMatrixFromArray(logic.active.transform, np.eye(4)),
    "hardened": lambda app, logic, pair: pair.moving.HardenTransform(),
    "position": lambda app, logic, pair: logic.workspace.choices.update(position="FFP"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_no_query_and_no_redrawing_changes_a_record_or_the_scene(app, logic, pair, hfs, change):
    logic.register(*pair.nodes, couch=hfs)
    logic.approve("A. Physicist")
    app.settle()
    CHANGES[change](app, logic, pair)
    signed, before = logic.active.node.GetText(), {node: node.GetMTime() for node in app.scene.GetNodes()}

    logic.active.out_of_date(afresh=True)
    app.widget.panel.refresh()

    assert {node: node.GetMTime() for node in app.scene.GetNodes()} == before and logic.active.node.GetText() == signed
    assert "lapsed" in app.text("signatures"), "the change itself must still end the approval"


@pytest.mark.parametrize("registered", [True, False])
@pytest.mark.parametrize(("role", "isocentre"), [("moving", "1 2 3"), ("fixed", "")])
def test_a_new_scan_in_the_same_node_does_not_keep_the_set_up(app, logic, pair, hfs, role, isocentre, registered):
    app.find("position").currentIndex = 2
    app.find("isocentreText").text, app.find("movingIsocentreText").text = "1 2 3", "1 2 4"
    app.click("registerButton") if registered else app.settle()
    yesterday, node = logic.active, getattr(pair, role)
    slicer.util.arrayFromVolumeModified(node)
    app.settle()
    assert app.find("position").currentIndex == 2, "the same scan, sent again"

    slicer.util.updateVolumeFromArray(node, nodes.rescanned(pair.case.fixed, seed=1).voxels)

    for _ in ("as it arrives", "with yesterday's result on show again"):
        app.settle()
        assert app.find("position").currentIndex == 0 and app.find("movingIsocentreText").text == ""
        assert app.find("isocentreText").text == isocentre
        logic.activate(yesterday)
    if registered:
        assert stored(logic)["couch_setup"]["position"] == "HFP"
        logic.assess_again()
        assert "couch_setup" not in stored(logic)
    app.click("registerButton")
    assert "couch_setup" not in stored(logic) and "State the patient's position" in app.text("correction")
