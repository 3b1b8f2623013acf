"""docs/first-day.md in desktop Slicer, click by click."""

import os
import sys

sys.path.insert(0, os.environ["USREGQA_SCRIPTS"])
import driver
from driver import SCRATCH, click, find, logic, pause, photograph, step, text, turn_to, until, user
from scanner import Scanner


def pick(name, entry):
    box = find(name)
    box.currentIndex = next(index for index in range(box.count) if box.itemText(index).startswith(entry))
    pause()


@step
def load_and_register():
    driver.open_module()
    click("demoButton")
    assert find("targetSelector").currentNode().GetName() == "Simulated prostate"
    pick("position", "HFS")
    assert "Press Register" in text("banner")
    photograph("first-day-loaded")
    click("registerButton")
    assert "Accept" in text("banner") and "Vertical" in text("correction")


@step
def look():
    click("smooth")
    click("before")
    photograph("first-day-before")
    click("after")


@step
def sign_and_report():
    find("signerName").text = "Therapist"
    click("approveButton")
    assert text("signatures").startswith("Approved by Therapist")
    photograph("first-day-signed")
    find("subject").text = "Simulated patient"
    user.paths.append(SCRATCH / "first-day.html")
    click("reportButton")
    assert "Simulated patient" in (SCRATCH / "first-day.html").read_text("utf-8") and user.opened


@step
def hand_over():
    scanner = Scanner()
    scanner.start(find("movingSelector").currentNode())
    turn_to("monitoringPage")
    find("sourceSelector").setCurrentNode(scanner.volume)
    find("setUpSelector").setCurrentNode(logic().active.node)
    find("timeoutS").value = 600
    pause()
    click("offeredMoveButton")
    click("startButton", wait=False)
    until(lambda: not find("startButton").enabled and getattr(logic().workspace.session, "trace", None))
    scanner.show(0, 0, 1, 1, 0, 1, 2, 2, 1, 1)
    assert "From the plan" in text("state") and "Tracking" in text("state"), text("trackingMessage")
    photograph("first-day-monitoring")
    click("stopButton")
    user.paths.append(SCRATCH / "session.html")
    click("sessionReportButton")
    assert text("summary") and len(user.opened) == 2


@step
def the_demo_session_is_not_measured_against_this_patient():
    click("sessionDemoButton")
    assert find("setUpSelector").currentNode() is None and find("startButton").enabled


driver.run()
