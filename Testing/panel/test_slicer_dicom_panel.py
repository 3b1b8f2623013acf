"""DICOM-RT from the panel: from two folders to a couch move and a registration object, with no number typed."""

import numpy as np
import pytest
import slicer
from host import pythonqt
from made_exports import CENTRE, ISOCENTRE, MOVES, OTHER_FRAME, ball, export, series, structure_set
from made_scans import scan

pytest_plugins = ["host.fixtures"]


def register(app, made):
    app.find("jobs").currentIndex = 0
    app.user.paths += [made.planning, made.today]
    app.click("planningExportButton")
    app.click("todaysScanButton")
    assert app.find("targetSegment").currentIndex == -1 and pythonqt.unwrap(app.find("targetSegment")).width() > 80
    app.find("targetSegment").currentIndex = 1
    app.click("registerButton")


def numbers(app):
    return [float(line.split()[0]) for line in app.text("correction").splitlines() if line.endswith(" mm")]


def test_the_plan_gives_the_set_up_and_a_signed_match_goes_out_and_is_audited(app, logic, tmp_path):
    register(app, export(tmp_path, "FFP"))
    found = logic.active.result
    assert app.find("position").currentText == "FFP, from the plan"
    shown = [float(mm) for mm in app.find("isocentreText").placeholderText.split()[1:]]
    assert shown == pytest.approx(np.multiply(ISOCENTRE, (-1, -1, 1)), abs=0.06)
    assert numbers(app) == pytest.approx(MOVES["FFP"], abs=0.3)
    assert not app.find("exportButton").enabled and "signed" in app.find("exportButton").toolTip

    logic.approve("Physicist")
    app.user.paths += [tmp_path / "match", tmp_path / "match.dcm"]
    app.click("exportButton")
    assert "match.dcm" in app.text("registerMessage")
    app.click("auditFileButton")

    assert logic.active.result.assessed and np.allclose(
        logic.active.result.fixed_to_moving, found.fixed_to_moving, atol=1e-5
    )
    app.click("demoButton")
    assert app.find("position").currentText == "Not stated"


def test_a_conflict_withholds_the_move_until_it_is_confirmed_for_this_result_alone(app, logic, tmp_path):
    register(app, export(tmp_path, today_frame=OTHER_FRAME))
    box = app.find("confirm_same_frame")
    assert box.visible and not box.checked and not app.find("confirm_same_patient").visible
    assert (
        numbers(app) == [] and "different DICOM frames" in app.text("correction") and "--" not in app.text("correction")
    )

    app.click("confirm_same_frame")
    assert box.checked and numbers(app) == pytest.approx(MOVES["HFS"], abs=0.3)
    app.click("confirm_same_frame")
    assert numbers(app) == []
    app.click("confirm_same_frame")
    app.click("registerButton")
    assert not box.checked and numbers(app) == []


def test_an_exports_only_structure_is_chosen_under_its_own_name(app, tmp_path):
    made = export(tmp_path)
    structure_set(made.structures, {"BODY": ball(CENTRE, 14, CENTRE[2] + np.arange(-13.5, 14, 3))})
    app.user.paths.append(made.planning)
    app.click("planningExportButton")
    assert app.find("targetSelector").currentNode().GetName() == "BODY"


def test_among_several_series_the_user_chooses(app, tmp_path):
    for number in (1, 2):
        series(tmp_path, scan(noise_seed=number), name=f"day{number}-", SeriesNumber=number)
    app.user.paths += ["", tmp_path, tmp_path]
    app.user.answers += [None, 1]
    for _ in range(2):
        app.click("todaysScanButton")
        assert app.find("movingSelector").currentNode() is None and app.text("registerMessage") == ""
    app.click("todaysScanButton")
    assert np.array_equal(slicer.util.arrayFromVolume(app.find("movingSelector").currentNode()), scan(noise_seed=2))
