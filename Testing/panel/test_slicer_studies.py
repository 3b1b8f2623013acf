"""Commissioning, batches and site training, from the panel and the console."""

import json

import numpy as np
import pytest
import slicer
from host import nodes, pythonqt
from PyQt5 import QtCore, QtGui

from USRegQALib import Grid, Image, InputError
from USRegQALib.imaging import rigid
from USRegQALib.io.fan import describe_fan
from USRegQALib.io.images import write_image
from USRegQALib.io.transforms import write_transform
from USRegQALib.phantom.demo import demo_case
from USRegQALib.phantom.pairs import pelvis_case
from USRegQALib.phantom.session import pelvis_session
from USRegQALib.radiotherapy.commissioning.protocol import Protocol

pytest_plugins = ["host.fixtures"]


@pytest.fixture
def manifest(tmp_path):
    case = pelvis_session(9000, dimensions=2, spacing_mm=0.8)
    for name, image in [
        ("plan", case.reference),
        ("target", case.target),
        ("near", case.frame(2).moved(rigid.compose((2, 0, 0)))),
        ("far", case.frame(3).moved(rigid.compose((0, 5, 0)))),
    ]:
        write_image(tmp_path / f"{name}.nrrd", image)
    rows = [f"{name},p1,plan.nrrd,{name}.nrrd,target.nrrd" for name in ("near", "lost", "far")]
    (tmp_path / "cases.csv").write_text("\n".join(["case,patient,fixed,moving,target", *rows]))
    return tmp_path / "cases.csv"


def pick(app, row):
    app.find("cases").currentRow = row
    app.finish()


def test_the_panel_commissions_the_chosen_pair_with_landmarks(app, logic, tmp_path):
    case = demo_case(2)
    logic.load_demo(2)
    planned = case.centre_lps + np.array([(0, 0, 0), (8, -5, 0), (-6, 7, 0)])
    app.find("fixedPointsSelector").setCurrentNode(nodes.add_points(*planned * (-1, -1, 1)))
    app.find("motion").currentIndex, app.find("searchMm").value, app.find("captureMm").value = 1, 8.0, 4.0
    app.click("commissionButton")
    assert "both lists" in app.text("studiesMessage")
    today = rigid.apply(case.fixed_to_moving, planned)
    app.find("movingPointsSelector").setCurrentNode(nodes.add_points(*today * (-1, -1, 1)))
    app.click("commissionButton")
    assert "output folder" in app.text("studiesMessage")
    app.find("studyFolder").currentPath = str(tmp_path)

    app.click("commissionButton")

    stored = json.loads((tmp_path / "commissioning" / "commissioning.json").read_text())
    assert stored["landmarks_before_mm"] == pytest.approx(np.linalg.norm(today - planned, axis=1))
    assert max(stored["landmarks_after_mm"]) < 3 and stored["protocol"]["capture_mm"] == 4
    assert all(check["finding"] in app.text("commissioning") for check in stored["checks"])
    assert app.user.opened == [str(tmp_path / "commissioning" / "report.html")]

    app.find("targetSelector").setCurrentNode(None)
    assert app.text("commissioning") == ""


def test_a_commissioning_goes_out_of_date_when_what_it_ran_on_changes_in_place(app, logic, tmp_path):
    fixed, moving, _ = logic.load_demo(2)
    roi, initial, probe = logic.create_roi(fixed), nodes.add_transform(np.eye(4)), nodes.add_transform(np.eye(4), fixed)
    centre = roi.GetCenterWorld()
    chosen = {"target": roi, "initial": initial, "fixedPoints": nodes.add_points(centre)}
    for name, node in {**chosen, "movingPoints": (points := nodes.add_points(centre))}.items():
        app.find(f"{name}Selector").setCurrentNode(node)
    app.find("motion").currentIndex, app.find("searchMm").value, app.find("captureMm").value = 1, 8.0, 2.0
    app.find("studyFolder").currentPath = str(tmp_path)
    app.click("commissionButton")
    findings = app.text("commissioning")
    assert "pass" in findings

    def edit():
        slicer.util.arrayFromVolume(moving)[0, 50, 50] ^= 1
        slicer.util.arrayFromVolumeModified(moving)

    def move(transform):
        return lambda mm: slicer.util.updateTransformMatrixFromArray(transform, rigid.compose((mm, 0, 0)))

    for message, change in {
        "The planning volume has been moved": move(probe),
        "The initial transform has been changed": move(initial),
        "The target has been moved": lambda mm: roi.SetCenterWorld(np.add(centre, mm)),
        "The landmarks have been changed": lambda mm: points.SetNthControlPointPosition(0, np.add(centre, mm)),
    }.items():
        change(1)
        assert message in app.text("commissioning") and "pass" not in app.text("commissioning")
        change(0)
        assert app.text("commissioning") == findings
    # New voxels also clear the initial transform, which was a guess for the scan before.
    edit()
    assert app.text("commissioning") == "" and app.find("initialSelector").currentNode() is None


def test_the_console_commissions(logic, tmp_path):
    protocol = Protocol(directions=1, capture_mm=2)
    found = logic.commission(*logic.load_demo(2), out=tmp_path, protocol=protocol, search_mm=8, motion="translation")
    assert len(found.walks) == 1 and found.headline in (tmp_path / "report.html").read_text("utf-8")


def test_picking_a_row_of_a_batch_opens_that_case(app, logic, manifest):
    app.find("manifest").currentPath = str(manifest)
    app.find("studyFolder").currentPath = str(manifest.parent / "out")
    app.click("batchButton")
    assert app.find("cases").count == 3 and "3 cases" in app.text("tally")

    opened, counts = {}, []
    for row in range(3):
        pick(app, row)
        if logic.active is None:
            assert "lost has no result" in app.text("studiesMessage")
            continue
        today_ras = (logic.active.result.centre_lps + logic.active.result.shift_lps_mm) * (-1, -1, 1)
        opened[logic.active.name] = rigid.apply(nodes.to_world(logic.active.input("moving")), today_ras) - today_ras
        counts.append(len(nodes.census()))
        assert "Accept" in app.text("banner") and app.find("movingSelector").currentNode() is logic.active.input(
            "moving"
        )
    assert opened == {"near 1": pytest.approx([2, 0, 0], abs=0.7), "far 1": pytest.approx([0, 5, 0], abs=0.7)}
    assert counts[0] == counts[1], "a case that was only looked at should make room for the next"

    app.find("studyFolder").currentPath = ""
    app.settle()
    assert app.find("cases").count == 0
    app.find("studyFolder").currentPath = str(manifest.parent / "out")
    app.click("studyReportButton")
    assert app.find("cases").count == 3 and app.user.opened == [str(manifest.parent / "out" / "report.html")]


def test_a_repeated_scan_stays_in_doubt_when_it_is_registered_again(app, logic, manifest):
    manifest.write_text(manifest.read_text() + "\nagain,p2,plan.nrrd,near.nrrd,target.nrrd")
    opened = logic.open_case(logic.batch(manifest, manifest.parent / "out"), "again")
    assert "not the study" in app.text("signatures")
    objection, pair = opened.result.couch_objection, opened.pair
    logic.remove(opened)

    again = logic.register(*pair.nodes)

    assert again.verdict == "review" and again.couch_objection == objection and "another row" in objection
    slicer.util.arrayFromVolume(pair.moving)[0, 50:60] ^= 1
    slicer.util.arrayFromVolumeModified(pair.moving)
    assert logic.register(*pair.nodes).couch_objection is None and "study" not in app.text("signatures")


def test_a_case_opens_only_when_picked_and_can_be_picked_again(app, logic, manifest):
    logic.batch(manifest, manifest.parent / "out")
    app.find("studyFolder").currentPath = str(manifest.parent / "out")
    app.settle()

    app.qt.sendEvent(pythonqt.unwrap(app.find("cases")), QtGui.QFocusEvent(QtCore.QEvent.FocusIn))
    app.finish()
    assert logic.results == [] and app.text("studiesMessage") == ""

    pick(app, 1)
    name = logic.active.name
    app.scene.RemoveNode(logic.active.node)
    app.settle()
    pick(app, 1)
    assert logic.active.name == name


def test_a_case_stays_after_an_edit_that_leaves_its_text_as_long_as_it_was(logic, manifest):
    study = logic.batch(manifest, manifest.parent / "out", position="HFS")
    opened = logic.open_case(study, "near")
    before = opened.node.GetText()
    opened.set_couch(logic.couch("HFP"))
    logic.workspace.recall_couch()
    assert len(opened.node.GetText()) == len(before) and "HFP" in opened.node.GetText()

    logic.open_case(study, "far")

    assert [each.name for each in logic.results] == ["near 1", "far 1"]


def test_a_signed_case_stays_and_one_whose_files_changed_is_not_shown_with_its_old_verdict(logic, manifest):
    study = logic.batch(manifest, manifest.parent / "out", motion="translation")
    logic.open_case(study, "near")
    logic.approve("A. Physicist")
    logic.open_case(study, "far")
    assert [record.name for record in logic.results] == ["near 1", "far 1"]

    (manifest.parent / "near.nrrd").write_bytes((manifest.parent / "far.nrrd").read_bytes())
    with pytest.raises(InputError, match="has changed since the batch ran"):
        logic.open_case(study, "near")
    assert logic.active is None


@pytest.mark.parametrize("kind", ["fan", "left-handed"])
def test_an_opened_case_is_still_current_after_saving_and_assesses_the_same(app, logic, tmp_path, kind):
    case = pelvis_session(9000, **({"dimensions": 2, "spacing_mm": None} if kind == "fan" else {"spacing_mm": 2}))
    for name, image in (("scan", case.reference), ("again", case.frame(3))):
        if kind == "fan":
            (tmp_path / "fan.json").write_text(json.dumps(describe_fan(image)))
            image, columns = Image.from_array(image.voxels, 1), ("fan", "fan.json")
        else:
            mirror = rigid.compose((image.size[0] - 1, 0, 0)) @ np.diag([-1, 1, 1, 1])
            image, columns = (
                Image(image.voxels[..., ::-1], Grid(image.geometry.index_to_lps @ mirror)),
                ("patient", "p"),
            )
        write_image(tmp_path / f"{name}.nrrd", image)
    write_image(tmp_path / "target.nrrd", case.target)
    rows = "case,fixed,moving,target,{}\nself,scan.nrrd,again.nrrd,target.nrrd,{}".format(*columns)
    (tmp_path / "cases.csv").write_text(rows)
    stored = logic.open_case(logic.batch(tmp_path / "cases.csv", tmp_path / "out"), "self").result

    app.scene.WriteToMRB(str(tmp_path / "case.mrb"))
    app.scene.ReadFromMRB(str(tmp_path / "case.mrb"), True)

    assert "Accept" in app.text("banner")
    again = logic.assess_again()
    assert again.verdict == "accept" and again.centre_lps == pytest.approx(stored.centre_lps, abs=0.01)


def test_a_site_trains_its_own_model_and_chooses_it_in_the_panel(app, logic, tmp_path):
    rows = ["case,patient,fixed,moving,target,transform"]
    for patient in range(4):
        case = pelvis_case(9000 + patient, 1, dimensions=2, spacing_mm=0.8)
        for role in ("fixed", "moving", "target"):
            write_image(tmp_path / f"{patient}-{role}.nrrd", getattr(case, role))
        write_transform(tmp_path / f"{patient}.tfm", case.fixed_to_moving)
        rows.append(
            f"{patient},{patient},{patient}-fixed.nrrd,{patient}-moving.nrrd,{patient}-target.nrrd,{patient}.tfm"
        )
    (tmp_path / "trusted.csv").write_text("\n".join(rows))
    app.user.answers += [False, True]
    with pytest.raises(InputError, match="needs scikit-learn and skl2onnx"):
        logic.train(tmp_path / "trusted.csv", tmp_path)
    app.find("manifest").currentPath, app.find("studyFolder").currentPath = str(tmp_path / "trusted.csv"), str(tmp_path)

    app.click("trainButton")

    assert "The model is not ready: it needs about" in app.text("studiesMessage") and len(app.user.installs) == 1
    app.find("siteModel").currentPath = str(tmp_path / "training" / "site-model.zip")
    logic.load_demo(2)
    app.click("registerButton")
    assert 'Calibrated on the site model "site"' in app.text("banner")
