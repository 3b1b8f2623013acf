"""Run inside desktop Slicer: a patient's course, from the first click to the template."""

import os
import sys

sys.path.insert(0, os.environ["USREGQA_SCRIPTS"])

import driver
import slicer
from driver import SCRATCH, click, find, in_sight, photograph, step, text, turn_to
from plots import assert_plot_shows, chart_on_show


@step
def todays_fraction_is_one_click():
    export = SCRATCH / "patient"
    (SCRATCH / "site.toml").write_text("no_move_below_mm = 2\nset_up_again_above_mm = 6")
    driver.open_module()
    driver.logic().course(export, SCRATCH / "course", segment="Prostate", site=SCRATCH / "site.toml")
    (SCRATCH / "fifth-day").rename(export / "today")
    turn_to("coursePage")
    click("todayButton")
    assert text("fractionName") == "Fraction 5 (2027-01-18)"
    assert all(in_sight(find(name)) for name in ("courseBanner", "courseCorrection", "fractions", "templateButton"))
    assert_plot_shows(chart_on_show())
    photograph("course")


@step
def a_fraction_is_picked_and_signed():
    find("fractions").currentRow = 0
    driver.finish()
    assert "SET THE PATIENT UP AGAIN" in text("courseCorrection")
    click("reviewFractionButton")
    find("signerName").text = "A. Physicist"
    click("approveButton")
    assert "Approved by A. Physicist" in (SCRATCH / "course" / "course.csv").read_text()
    turn_to("coursePage")
    photograph("course-signed")


@step
def the_template_is_shown():
    click("templateButton")
    layers = slicer.app.layoutManager().sliceWidget("Red").mrmlSliceCompositeNode()
    assert slicer.mrmlScene.GetNodeByID(layers.GetBackgroundVolumeID()).GetName().startswith("Course template")
    photograph("course-template")


@step
def the_course_opens_again_from_its_folder():
    slicer.mrmlScene.Clear()
    driver.pause()
    assert "Choose the course's folder" in text("fractionName")
    find("courseFolder").currentPath = str(SCRATCH / "course")
    driver.pause()
    click("openCourseButton")
    assert find("fractions").count == 5 and "signed" in find("fractions").item(0).text(), text("courseMessage")
    click("todayButton")
    assert "No new scan" in text("courseMessage") and in_sight(find("courseMessage"))
    photograph("course-nothing-new")
    click("courseReportButton")
    assert driver.user.opened == [str(SCRATCH / "course" / "report.html")]


driver.run()
