"""The phantom check from the panel and the console, and its objection on the panel's results."""

import json

import pytest
from host import nodes

from USRegQALib import InputError
from USRegQALib.phantom.constancy import phantom_scan

pytest_plugins = ["host.fixtures"]


def scan(day, **change):
    return nodes.add_volume(phantom_scan("spheres", 902, day, 3, **change))


def test_the_panel_checks_a_couch_offset_and_shows_the_folders_last_check(app, tmp_path):
    app.find("baselineSelector").setCurrentNode(scan(0))
    app.find("phantomSelector").setCurrentNode(scan(1, shift_mm=(3, 0, 0)))
    app.click("constancyButton")
    assert "Choose the folder" in app.text("studiesMessage")
    app.find("constancyFolder").currentPath = str(tmp_path)
    app.click("constancyButton")
    assert "FAIL" in app.text("constancyCard")
    assert "mm from its place in the baseline" in app.text("constancyFindings")

    app.find("couchOffsetX").value = 3.0
    app.click("constancyButton")
    assert ("never assumed" in app.text("studiesMessage"), app.text("constancyCard")) == (True, "")
    app.find("constancyPosition").currentIndex = 1
    app.click("constancyButton")
    assert "PASS" in app.text("constancyCard"), app.text("studiesMessage")
    assert [each["passed"] for each in json.loads((tmp_path / "constancy.json").read_text())["history"]] == [
        False,
        True,
    ]
    app.click("constancyReportButton")
    assert app.user.opened == [str(tmp_path / "report.html")]


def test_a_failed_check_stands_on_the_result_on_show(app, logic, tmp_path):
    (site := tmp_path / "site.toml").write_text('constancy_folder = "qa"')
    record = logic.constancy(scan(0), scan(1, scale_percent=(0, 4, 0)), out=tmp_path / "qa")
    assert record.found.scale_percent[1].value == pytest.approx(4, abs=1)
    assert logic.register(*logic.load_demo(3), site=site).verdict == "review"
    assert "failed its constancy check" in app.text("findings")
    with pytest.raises(InputError, match="No couch correction: the scanner failed"):
        logic.correction(logic.couch("HFS"))
