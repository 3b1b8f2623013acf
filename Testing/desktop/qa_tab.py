"""A physicist's phantom checks in desktop Slicer."""

import os
import sys

import slicer

sys.path.insert(0, os.environ["USREGQA_SCRIPTS"])
import driver
from driver import SCRATCH, click, find, in_sight, pause, photograph, step, text, turn_to, user


def choose(selector, name):
    find(selector).setCurrentNode(slicer.util.loadVolume(str(SCRATCH / f"{name}.nrrd")))
    pause()


def assert_card_says(word):
    assert word in text("constancyCard"), text("studiesMessage") or text("constancyFindings")
    assert all(in_sight(find(name)) for name in ("constancyCard", "constancyArea", "constancyReportButton"))
    assert find("constancyArea").horizontalScrollBar().maximum == 0


@step
def a_check_needs_a_folder():
    driver.open_module()
    turn_to("studiesPage")
    assert not find("constancyButton").enabled and not find("constancyReportButton").enabled
    choose("baselineSelector", "baseline")
    choose("phantomSelector", "sound")
    click("constancyButton")
    assert "Choose the folder" in text("studiesMessage") and in_sight(find("studiesMessage"))


@step
def a_sound_scanner_passes():
    before = driver.place(find("constancyButton"))
    find("constancyFolder").currentPath = str(SCRATCH / "qa")
    click("constancyButton")
    assert_card_says("PASS")
    assert driver.place(find("constancyButton")) == before
    photograph("constancy-pass")


@step
def a_wrong_speed_of_sound_fails():
    choose("phantomSelector", "stretched")
    click("constancyButton")
    assert_card_says("FAIL")
    driver.set_theme("Dark Slicer")
    photograph("constancy-fail")
    click("constancyReportButton")
    assert user.opened == [str(SCRATCH / "qa" / "report.html")]


@step
def the_folder_alone_shows_its_last_check():
    slicer.mrmlScene.Clear()
    pause()
    find("constancyFolder").currentPath = str(SCRATCH / "qa")
    pause()
    assert_card_says("FAIL")


@step
def the_studies_page_fits_the_screen():
    turn_to("commissioningPage")
    assert all(in_sight(find(name)) for name in ("commissionButton", "batchButton", "trainButton", "cases"))
    photograph("studies")


driver.run()
