"""A day's work in desktop Slicer, with the installed extension. Each step goes on from the one before."""

import os
import sys
from pathlib import Path

import numpy as np
import qt
import slicer
import vtk

sys.path.insert(0, os.environ["USREGQA_SCRIPTS"])
import driver
from driver import SCRATCH, click, click_at, find, logic, pause, photograph, slice_view, step, text, turn_to, user
from plots import assert_plot_shows
from set_up_tab import DAILY_PATH, assert_nothing_moved_or_hidden

OVERLAY, SIDE_BY_SIDE, CHECKERBOARD, WIPE = range(4)
saved = {}


def plane(name):
    return slicer.util.arrayFromVTKMatrix(slice_view(name).mrmlSliceNode().GetSliceToRAS())


def assert_rows_agree():
    for name in ("Red", "Green", "Yellow"):
        upper, lower = (slice_view(each).mrmlSliceNode().GetFieldOfView()[:2] for each in (name, f"{name}+"))
        assert np.allclose(plane(name), plane(f"{name}+")) and np.allclose(upper, lower, rtol=0.01), (upper, lower)


@step
def the_installed_module_opens_and_fits_the_screen():
    assert Path(slicer.modules.usregqa.path).is_relative_to(SCRATCH), "this Slicer has another USRegQA: uninstall it"
    from USRegQALib.scene import packages

    saved["no packages"] = not packages.present(packages.ENGINE)
    driver.open_module()
    assert (slicer.util.mainWindow().width, slicer.util.mainWindow().height) == driver.WINDOW_PX
    assert_nothing_moved_or_hidden()


@step
def every_tab_fits_the_screen():
    tabs = find("setUpPage").parent().parent()
    assert tabs.tabBar().sizeHint.width() <= tabs.width
    for index in reversed(range(tabs.count)):
        tabs.currentIndex = index
        pause()
        assert driver.in_sight(tabs), tabs.tabText(index)


@step
def the_engine_compiles_before_any_button_is_pressed():
    workspace = logic().workspace
    assert [question.startswith("USRegQA needs") for question in user.asked] == [True] * saved["no packages"]
    driver.until(lambda: driver.compiled_at() or not workspace.worker.running)
    assert workspace.worker.running and workspace.job is None, text("registerMessage")


@step
def the_demo_loads():
    click("demoButton")
    assert find("movingSelector").currentNode() is not None, text("registerMessage")


@step
def register_gives_two_answers():
    find("position").currentIndex = 1
    click("registerButton", wait=False)
    assert_nothing_moved_or_hidden()
    driver.finish()
    move = logic().correction()
    assert "Accept" in text("banner") and "poor" not in text("findings")
    assert all(f"{mm:+.1f} mm" in text("correction") for mm in (move.lateral_mm, move.vertical_mm))
    assert_nothing_moved_or_hidden()


@step
def the_window_can_be_resized_in_two_colours():
    for size in ((1500, 1000), driver.WINDOW_PX):
        slicer.util.mainWindow().resize(*size)
        pause(0.6)


@step
def a_signature_is_confirmed_in_sight():
    find("signerName").text = "Therapist"
    click("approveButton")
    assert text("signatures").startswith("Approved by Therapist") and driver.in_sight(find("signatures"))
    assert_nothing_moved_or_hidden()
    photograph("set-up-light")


@step
def a_report_gets_its_suffix():
    user.paths.append(SCRATCH / "fraction")
    click("reportButton")
    assert "Approved by Therapist" in (SCRATCH / "fraction.html").read_text("utf-8")
    assert user.opened == [str(SCRATCH / "fraction.html")]


@step
def side_by_side_stays_on_the_target_and_scrolls_as_one():
    centred = plane("Red")
    click("smooth")
    find("view").currentIndex = SIDE_BY_SIDE
    pause()
    assert np.allclose(plane("Red"), centred)
    assert_rows_agree()
    for name in ("Red", "Green", "Yellow"):
        shown = [slice_view(each).sliceLogic().GetBackgroundLayer().GetVolumeNode() for each in (name, f"{name}+")]
        assert [each.GetName() for each in shown] == ["Simulated plan, smoothed", "Simulated today, smoothed"]
    slice_view("Red+").sliceController().setSliceOffsetValue(centred[2, 3] + 5)
    assert np.allclose(plane("Red"), plane("Red+")) and not np.allclose(plane("Red"), centred)
    click("centreButton")


@step
def nothing_moves_under_the_mouse_while_nudging():
    turn_to("adjustPage")
    first = driver.place(find("nudgePlus0"))
    for _ in range(5):
        click("nudgePlus0")
        assert driver.place(find("nudgePlus0")) == first
    assert "Out of date" in text("banner") and "lapsed" in text("signatures")
    assert_nothing_moved_or_hidden()
    click("assessAgainButton")
    assert "Accept" not in text("banner")
    assert_rows_agree()
    turn_to("reasonsPage")
    assert_nothing_moved_or_hidden()
    photograph("reasons-light")


@step
def landmarks_clicked_in_the_views_bring_the_match_back():
    found, nudged = logic().results[0].result, logic().active.result
    turn_to("adjustPage")
    for offset in ((-16, -10, 0), (16, -10, 0), (0, 18, 0)):
        planned = np.append(found.centre_lps + offset, 1)
        # Where the views now show that anatomy in today's volume.
        today = np.linalg.inv(nudged.fixed_to_moving) @ found.fixed_to_moving @ planned
        for button, view, point in (("markPlanButton", "Red", planned), ("markTodayButton", "Red+", today)):
            click(button)
            click_at(view, point[:3] * (-1, -1, 1))
    click("matchButton")
    click("assessAgainButton")
    assert np.linalg.norm(logic().active.result.shift_lps_mm - found.shift_lps_mm) < 1
    turn_to("couchPage")
    find("freedom").currentIndex = 2
    find("isocentreText").text = " ".join(f"{mm:.1f}" for mm in found.centre_lps * (-1, -1, 1))
    click("approveButton")
    assert "Signed couch correction, by Therapist" in text("correction") and "Roll" in text("correction")
    turn_to("adjustPage")
    assert_nothing_moved_or_hidden()
    driver.set_theme("Dark Slicer")
    photograph("side-by-side-dark")


@step
def the_other_views_give_the_layout_back():
    for view in (WIPE, OVERLAY, CHECKERBOARD):
        find("view").currentIndex = view
        pause()
    assert slicer.app.layoutManager().layout == slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView


@step
def the_similarity_plot_follows_the_result_on_show():
    turn_to("detailsPage")
    click("plotButton")
    assert assert_plot_shows(logic().active.part("plot")) == 3
    find("resultSelector").setCurrentNode(logic().results[0].node)
    pause()
    assert assert_plot_shows(logic().results[0].part("plot")) == 3
    click("approveButton")
    photograph("checkerboard-dark")


@step
def a_saved_scene_comes_back_as_it_was():
    before = [text(name) for name in ("banner", "correction", "signatures")]
    assert slicer.util.saveScene(str(SCRATCH / "day.mrb"))
    slicer.mrmlScene.Clear()
    pause()
    assert "No result" in text("banner") and not slicer.util.getNodesByClass("vtkMRMLVolumeNode")
    slicer.util.loadScene(str(SCRATCH / "day.mrb"))
    driver.finish()
    assert [text(name) for name in ("banner", "correction", "signatures")] == before
    assert assert_plot_shows(logic().active.part("plot")) == 3
    assert slice_view("Red").sliceLogic().GetBlend().GetStencil() is not None


@step
def a_session_is_tracked_and_its_plot_shows_the_whole_excursion():
    turn_to("monitoringPage")
    buttons = [find(name) for name in ("startButton", "stopButton", "tracePlotButton")]
    click("sessionDemoButton")
    slicer.modules.sequences.setToolBarVisible(True)
    first = list(map(driver.place, buttons))
    click("startButton", wait=False)
    driver.until(lambda: "has moved" in text("state") or not logic().workspace.busy)
    assert text("trackingMessage") == ""
    assert "has moved" in text("state") and list(map(driver.place, buttons)) == first
    judged = len(logic().workspace.session.trace.points)
    driver.until(lambda: not logic().workspace.busy or len(logic().workspace.session.trace.points) > judged + 4)
    driver.photograph("monitoring-dark", settle=False)
    driver.finish()
    assert np.nanmax(abs(logic().active.trace.shifts_mm)) > 10 and text("summary")
    assert list(map(driver.place, buttons)) == first and all(map(driver.in_sight, buttons))
    saved["lines"] = assert_plot_shows(logic().active.part("plot"))


@step
def a_saved_session_comes_back_with_its_plot():
    summary = text("summary")
    assert slicer.util.saveScene(str(SCRATCH / "session.mrb"))
    slicer.mrmlScene.Clear()
    slicer.util.loadScene(str(SCRATCH / "session.mrb"))
    driver.finish()
    assert text("summary") == summary and assert_plot_shows(logic().active.part("plot")) == saved["lines"]


@step
def after_reload_only_the_new_panel_chooses():
    slicer.mrmlScene.Clear()
    turn_to("setUpPage")
    assert all(driver.in_sight(find(name)) for name in DAILY_PATH), "it must fit under the toolbar for sequences too"
    click("demoButton")
    yesterday = find("movingSelector").currentNode()
    slicer.util.reloadScriptedModule("USRegQA")
    pause()
    clone = slicer.modules.volumes.logic().CloneVolume
    _, chosen = (clone(slicer.mrmlScene, yesterday, name) for name in ("Another patient", "This patient"))
    find("movingSelector").setCurrentNode(chosen)
    slicer.mrmlScene.RemoveNode(yesterday)
    pause()
    assert find("movingSelector").currentNode() is chosen
    click("registerButton")
    assert "Accept" in text("banner")


@step
def the_scene_closes_quietly():
    slicer.mrmlScene.Clear()
    slicer.util.selectModule("Data")


@step
def the_log_shows_a_traceback_and_a_warning_from_vtk():
    qt.QTimer.singleShot(0, lambda: int("on purpose"))
    # Slicer reads its own error stream in another thread, so on a busy computer the lines come late.
    assert any("ValueError" in fault for _ in range(100) for fault in driver.logged_faults())
    vtk.vtkImageBlend().GetInputDataObject(7, 0)
    assert any("vtkImageBlend" in fault for fault in driver.logged_faults())


driver.run()
