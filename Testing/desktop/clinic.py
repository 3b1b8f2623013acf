"""What a clinic brings to desktop Slicer: a DICOM-RT export, and targets of its own."""

import gc
import json
import os
import sys
from functools import partial
from pathlib import Path

import ctk
import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

sys.path.insert(0, os.environ["USREGQA_SCRIPTS"])
import driver
from driver import SCRATCH, click, find, logic, pause, photograph, step, text, turn_to, user
from set_up_tab import assert_nothing_moved_or_hidden


def register_export(name):
    user.paths += [SCRATCH / name / "planning", SCRATCH / name / "today"]
    click("planningExportButton")
    click("todaysScanButton")
    structures = find("targetSegment")
    assert structures.currentIndex == -1 and driver.in_sight(structures), text("registerMessage")
    structures.currentIndex = structures.findText("Prostate")
    click("registerButton")


def couch_move_mm():
    return [float(line.split()[0]) for line in text("correction").splitlines() if line.endswith(" mm")]


def assert_couch_move_is_that_for(position):
    on_paper = json.loads((SCRATCH / "moves.json").read_text())[position]
    assert len(couch_move_mm()) == 3 and np.allclose(couch_move_mm(), on_paper, atol=0.3), text("correction")


def colours(name):
    views, image = slicer.app.layoutManager(), vtk.vtkImageData()
    view = views.threeDWidget(0).threeDView() if name == "3D" else views.sliceWidget(name).sliceView()
    view.forceRender()
    slicer.qMRMLUtils().qImageToVtkImageData(ctk.ctkWidgetsUtils.grabWidget(view), image)
    return vtk_to_numpy(image.GetPointData().GetScalars()).astype(int).T[:3]


def yellow_share(name):
    red, green, blue = colours(name)
    return np.mean(np.minimum(red, green) > blue + 60)


def assert_the_target_is_an_outline():
    shares = {name: yellow_share(name) for name in ("Red", "Green", "Yellow", "3D")}
    assert shares.pop("3D") < 0.1 and all(0.001 < share < 0.02 for share in shares.values()), shares


@step
def the_plan_gives_the_position_and_the_couch_move():
    driver.open_module()
    register_export("feet-first")
    assert find("position").currentText == "FFP, from the plan"
    assert_couch_move_is_that_for("FFP")
    assert_nothing_moved_or_hidden()


@step
def a_signed_match_is_exported_and_audited():
    found = logic().active.result
    turn_to("detailsPage")
    assert not find("exportButton").enabled
    find("signerName").text = "Physicist"
    click("approveButton")
    user.paths += [SCRATCH / "match", SCRATCH / "match.dcm"]
    click("exportButton")
    assert "match.dcm" in text("registerMessage")
    turn_to("auditPage")
    click("auditFileButton")
    audited = logic().active.result
    assert audited.assessed and np.allclose(audited.fixed_to_moving, found.fixed_to_moving, atol=1e-5)
    assert_nothing_moved_or_hidden()


@step
def a_conflict_withholds_the_move_until_it_is_confirmed():
    slicer.mrmlScene.Clear()
    register_export("other-frame")
    assert couch_move_mm() == [] and "different DICOM frames" in text("correction")
    assert_nothing_moved_or_hidden()
    photograph("conflict-light")
    click("confirm_same_frame")
    assert_couch_move_is_that_for("HFS")
    assert_nothing_moved_or_hidden()


@step
def a_saved_scene_keeps_the_plan_and_the_confirmation():
    assert slicer.util.saveScene(str(SCRATCH / "plan.mrb"))
    slicer.mrmlScene.Clear()
    slicer.util.loadScene(str(SCRATCH / "plan.mrb"))
    driver.finish()
    assert find("confirm_same_frame").checked and find("position").currentText == "HFS, from the plan"
    assert_couch_move_is_that_for("HFS")


@step
def among_several_series_the_user_chooses():
    user.paths.append(SCRATCH / "two-series")
    click("todaysScanButton")
    driver.finish()
    assert "several ultrasound series" in user.asked[-1] and "No result" in text("banner")
    assert len(slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")) == 3


@step
def an_error_does_not_outlive_the_next_result():
    user.paths.append(SCRATCH / "extensions")
    click("planningExportButton")
    assert text("registerMessage") and driver.in_sight(find("registerMessage"))
    assert_nothing_moved_or_hidden()
    slicer.mrmlScene.Clear()
    click("demoButton")
    find("movingSelector").setCurrentNode(find("fixedSelector").currentNode())
    click("registerButton")
    assert text("registerMessage")
    logic().register(
        *map(slicer.util.getNode, ("Simulated plan", "Simulated today")), find("targetSelector").currentNode()
    )
    driver.finish()
    assert "Accept" in text("banner") and text("registerMessage") == ""


@step
def a_label_map_gets_an_outline_and_the_old_target_goes():
    demo_target = find("targetSelector").currentNode()
    labels = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode", "Labels")
    slicer.modules.segmentations.logic().ExportAllSegmentsToLabelmapNode(demo_target, labels)
    find("targetSelector").setCurrentNode(labels)
    click("registerButton")
    assert "Accept" in text("banner") and not demo_target.GetDisplayVisibility()
    assert_the_target_is_an_outline()


@step
def a_users_filled_segmentation_covers_nothing():
    own = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Own")
    own.CreateDefaultDisplayNodes()
    slicer.modules.segmentations.logic().ImportLabelmapToSegmentationNode(slicer.util.getNode("Labels"), own)
    own.GetSegmentation().GetNthSegment(0).SetColor(1, 1, 0)
    own.CreateClosedSurfaceRepresentation()
    pause()
    assert yellow_share("Red") > 0.05
    find("targetSelector").setCurrentNode(own)
    click("registerButton")
    assert_the_target_is_an_outline()


@step
def the_agreement_shows_in_all_three_slices():
    for shown in (False, True):
        find("agreement").checked = shown
        pause()
        for name in ("Red", "Green", "Yellow"):
            red, green, blue = colours(name)
            assert (np.sum((blue > green + 30) & (green > red + 60)) > 200) == shown, name


@step
def dragging_the_handle_moves_today_and_outdates_the_verdict():
    turn_to("adjustPage")
    click("handles")
    before = slicer.util.arrayFromTransformMatrix(logic().active.transform)
    driver.click_at("Red", logic().active.result.centre_lps * (-1, -1, 1), drag_px=20)
    view = driver.slice_view("Red").mrmlSliceNode()
    to_the_left = (-20 * view.GetFieldOfView()[0] / view.GetDimensions()[0], 0, 0)
    moved = slicer.util.arrayFromTransformMatrix(logic().active.transform) - before
    assert np.allclose(moved[:3, 3], to_the_left, atol=0.3) and "Out of date" in text("banner"), moved


@step
def the_worker_keeps_the_priority_that_slicer_was_started_with():
    launcher = logic().workspace.worker.process.pid
    (worker,) = Path(f"/proc/{launcher}/task/{launcher}/children").read_text().split()
    # Only root may raise a priority again, unless limits.conf says otherwise.
    assert os.geteuid() != 0 or os.getpriority(os.PRIO_PROCESS, int(worker)) == os.getpriority(
        os.PRIO_PROCESS, os.getppid()
    )


@step
def closing_the_scene_frees_its_volumes():
    held = {node.GetName() for node in slicer.util.getNodesByClass("vtkMRMLVolumeNode")}
    for name in held:
        slicer.util.getNode(name).AddObserver("DeleteEvent", partial(lambda name, *_: held.discard(name), name))
    assert len(held) == 3
    slicer.mrmlScene.Clear()
    pause()
    gc.collect()
    assert not held, held


driver.run()
