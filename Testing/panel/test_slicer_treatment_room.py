"""The Set-up tab as a therapist meets it: two answers, controls that stay put, and nothing left over from before."""

import sys

import pytest
from host import nodes, pythonqt
from PyQt5 import QtCore, QtWidgets

pytest_plugins = ["host.fixtures"]


def places(app):
    """Of every button and field of the Set-up tab that is on show."""
    app.settle()
    page = pythonqt.unwrap(app.find("setUpPage"))
    controls = page.findChildren((QtWidgets.QAbstractButton, QtWidgets.QLineEdit, QtWidgets.QComboBox))
    return {each: (each.mapTo(page, QtCore.QPoint()), each.size()) for each in controls if each.isVisible()}


def test_no_control_moves_from_scan_to_signature(app, pair):
    app.find("jobs").currentIndex, app.find("resultPages").currentIndex = 0, 1
    app.panel.resize(430, 820)
    first = places(app)
    assert len(first) > 35 and app.panel.height() == 820
    app.find("position").currentIndex, app.find("signerName").text = 1, ""
    for button in ("registerButton", "approveButton", "nudgePlus0", "assessAgainButton", "markPlanButton"):
        app.click(button)
        app.find("resultPages").currentIndex = 1
        assert places(app) == first, button
    app.find("freedom").currentIndex, app.find("isocentreText").text, app.find("signerName").text = 2, "0 0 0", "A" * 99
    for _ in range(4):
        app.click("approveButton")
    assert places(app) == first and app.panel.height() == 820


def test_the_targets_displacement_never_stands_beside_the_couch_move(app, pair):
    app.click("registerButton")
    assert "Target today, not a couch move" in app.text("correction") and "Not available" in app.text("correction")
    app.find("position").currentIndex = 1
    on_top = app.text("banner") + app.text("correction") + app.text("findings")
    assert "Lateral" in on_top and "Target today" not in on_top and "inside the tolerance" not in on_top
    assert "Target today" in app.text("details")


def test_an_error_is_brought_to_the_front_and_does_not_outlive_the_next_result(app, logic, pair):
    app.click("registerButton")
    accepted = logic.active
    app.find("signerName").text = ""
    app.click("approveButton")
    assert "name" in app.text("reviewMessage")
    app.click("registerButton")
    assert app.text("reviewMessage") == ""

    app.find("movingSelector").setCurrentNode(pair.fixed)
    app.click("registerButton", wait=False)
    app.find("jobs").currentIndex, app.find("resultPages").currentIndex = 3, 2
    app.finish()
    assert "choose two volumes" in app.text("registerMessage") and app.find("registerMessage").visible
    logic.activate(accepted)
    assert "Accept" in app.text("banner") and app.text("registerMessage") == ""


@pytest.mark.parametrize("name", ["report", "fraction 1.5"])
def test_a_report_gets_its_suffix_and_replaces_nothing_unasked(app, pair, tmp_path, name):
    app.click("registerButton")
    report = tmp_path / f"{name}.html"
    report.write_text("earlier")
    app.user.paths += [tmp_path / name] * 2
    app.user.answers += [False, True]
    app.click("reportButton")
    assert report.read_text() == "earlier"
    app.click("reportButton")
    assert "Verdict" in report.read_text("utf-8") and list(tmp_path.iterdir()) == [report]


def test_after_reload_the_old_panel_chooses_nothing(app, logic, pair):
    holder = QtWidgets.QWidget()
    QtWidgets.QVBoxLayout(holder)
    driver = logic.workspace.on_job_started
    old = sys.modules["USRegQA"].USRegQAWidget(pythonqt.wrap(holder))
    old.setup()
    old.cleanup()
    logic.workspace.on_job_started = driver
    nodes.add_volume(pair.case.moving, "Another patient")
    chosen = nodes.add_volume(pair.case.moving, "This patient")
    app.find("movingSelector").setCurrentNode(chosen)

    app.scene.RemoveNode(pair.moving)  # The old selector would pass to its neighbour.

    app.settle()
    assert logic.workspace.choices.node("moving") is chosen
