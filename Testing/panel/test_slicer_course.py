"""The Course tab."""

from pathlib import Path

import made_courses
import pytest
import slicer

from USRegQALib import open_course

pytest_plugins = ["host.fixtures"]


def press(app, name):
    app.find(name).click()
    app.finish()


def test_a_patient_is_set_up_once_and_each_fraction_is_one_click(app, logic, tmp_path):
    export = made_courses.export(tmp_path / "export", days=2)
    app.find("courseFolder").currentPath, app.find("courseExport").currentPath = str(tmp_path / "out"), str(export)
    app.find("courseSegment").text = "Prostate"
    app.settle()
    press(app, "todayButton")
    made_courses.daily(export / "new", 3, "20270113")
    press(app, "todayButton")
    assert (app.find("fractions").count, app.find("fractionName").text) == (3, "Fraction 3 (2027-01-13)")
    assert "Couch correction" in app.find("courseCorrection").text
    assert logic.registration().result.shift_lps_mm == pytest.approx(made_courses.SHIFTS[2], abs=0.7)
    chart = slicer.mrmlScene.GetNodeByID(slicer.util.getNodesByClass("vtkMRMLPlotViewNode")[0].GetPlotChartNodeID())
    left = slicer.util.arrayFromTableColumn(chart.GetNthPlotSeriesNode(0).GetTableNode(), "left")
    assert left == pytest.approx([3, -3, 1], abs=0.7)
    press(app, "todayButton")
    assert "No new scan" in app.find("courseMessage").text

    app.find("fractions").currentRow = 0
    app.finish()
    assert logic.registration().result.shift_lps_mm == pytest.approx(made_courses.SHIFTS[0], abs=0.7)
    assert len(logic.results) == 1
    logic.approve("A")
    logic.override("reject", "B", "gas")
    app.finish()
    first = open_course(tmp_path / "out").fractions[0].scan
    assert (first.row.verdict, first.weight, len(first.history)) == ("reject", 0, 2)
    assert "1 reject" in app.find("courseTally").text

    press(app, "templateButton")
    assert slicer.util.arrayFromVolume(slicer.util.getNode("Course template*")).max() == 255
    assert not app.find("reviewFractionButton").enabled

    # Nothing that was said of this patient passes to the next.
    app.find("courseFolder").currentPath = str(tmp_path / "next")
    app.settle()
    assert (app.find("fractions").count, app.find("courseExport").currentPath, app.find("courseSegment").text) == (
        0,
        "",
        "",
    )
    app.find("courseFolder").currentPath = str(tmp_path / "out")
    app.settle()
    press(app, "openCourseButton")
    assert (app.find("fractions").count, Path(app.find("courseExport").currentPath)) == (3, export)
