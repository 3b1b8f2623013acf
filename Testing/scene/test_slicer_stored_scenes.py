"""Scenes as version 1 saved them. These files are never made again."""

import json
from pathlib import Path

import pytest
import slicer
from host import nodes

pytest_plugins = ["host.fixtures"]

STORED = Path(__file__).parents[1] / "stored"

SHOWN = {
    "Approved": ("✔ Accept", "\nApproved by A. Physicist", "-5.0 mm"),
    "Lapsed": ("✔ Accept", "lapsed, as the result has changed: Approved by A. Physicist", "-5.0 mm"),
    "Overridden": ("Review, overridden", "\nVerdict overridden to ACCEPT by B. Physicist", "REVIEW BEFORE USE"),
    "Rejected": ("Rejected at sign-off", "Gas in the rectum", "No couch correction"),
    "Rejected, then changed": ("Rejected at sign-off", "Wrong probe", "No couch correction"),
    "opened 1": ("✔ Accept\nError bound 0.8 mm", "Not signed off", "State the patient's position"),
}


def test_a_signed_registration_and_a_track_open_whole(app, logic):
    assert app.scene.ReadFromMRB(str(STORED / "scene-0.1.0.mrb"))

    registration, track = logic.results
    assert "Accept" in app.text("banner") and app.text("signatures").startswith("Approved by A. Physicist")
    assert registration.result.shift_lps_mm == pytest.approx((3, 4, 5), abs=0.1) and "-5.0 mm" in app.text("correction")
    moving = app.find("movingSelector").currentNode()
    assert nodes.to_world(moving)[:3, 3] == pytest.approx((13, 4, -5), abs=0.1)
    app.find("resultSelector").setCurrentNode(track.node)
    assert moving.GetParentTransformNode() is slicer.util.getNode("Probe") and "1 (25.0 %)" in app.text("summary")
    assert track.motions.GetNumberOfDataNodes() == 3


def test_every_kind_of_sign_off_opens_as_it_stood_and_looking_changes_none(app, logic, tmp_path):
    assert app.scene.ReadFromMRB(str(STORED / "scene-0.1.0-decisions.mrb"))
    texts = {each.name: each.node.GetText() for each in logic.results}

    for _ in ("as saved then", "saved again"):
        results = {each.name: each for each in logic.results}
        for name, (headline, line, correction) in SHOWN.items():
            app.find("resultSelector").setCurrentNode(results[name].node)
            assert (
                headline in app.text("banner")
                and line in f"\n{app.text('signatures')}"
                and correction in app.text("correction")
            )
        assert results["Tracking 1"].trace.shifts_mm[:, 0] == pytest.approx((0, 1.2, 2.4), abs=0.01)
        assert {name: each.node.GetText() for name, each in results.items()} == texts
        app.scene.WriteToMRB(str(tmp_path / "again.mrb"))
        app.scene.Clear()
        app.scene.ReadFromMRB(str(tmp_path / "again.mrb"))


def test_a_sign_off_of_version_1_begins_the_history_and_its_rejections_stand(app, logic):
    app.scene.ReadFromMRB(str(STORED / "scene-0.1.0-decisions.mrb"))
    original = logic.active.node.GetText()

    logic.approve("E. Oncologist")

    assert json.loads(logic.active.node.GetText())["format_version"] == 2 and logic.active.out_of_date() is None
    assert [each.name for each in logic.active.record.acceptances] == ["A. Physicist", "E. Oncologist"]
    assert original in [node.GetText() for node in slicer.util.getNodesByClass("vtkMRMLTextNode")]

    app.scene.RemoveNode(slicer.util.getNode("Rejected"))
    plan, prostate = map(slicer.util.getNode, ("Plan", "Prostate"))
    logic.register(plan, slicer.util.getNode("Tuesday"), prostate)
    assert (
        "Gas in the rectum" in logic.active.record.sign_offs_in_words()[0] and logic.active.result.verdict == "reject"
    )


def test_a_result_for_which_version_1_merged_labels_still_holds(app, logic):
    app.scene.ReadFromMRB(str(STORED / "scene-0.1.0-decisions.mrb"))
    labels = slicer.util.arrayFromVolume(logic.active.input("target"))
    labels[len(labels) // 2 :] *= 2  # Its hash is of the merged mask, so this is the scene as it would have been saved.
    slicer.util.arrayFromVolumeModified(logic.active.input("target"))

    assert app.text("signatures").startswith("Approved by A. Physicist")
    app.click("registerButton")
    assert "several labels" in app.text("registerMessage")
