"""The everyday path through the panel: what is on show must always describe what is in the scene."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import slicer
from host import nodes

from USRegQALib import Image
from USRegQALib.imaging import rigid
from USRegQALib.tracking.settings import TrackingSettings

pytest_plugins = ["host.fixtures"]

ROOT = Path(__file__).parents[2]


def edit_voxels(volume):
    slicer.util.arrayFromVolume(volume)[50, 50, 50] ^= 1
    slicer.util.arrayFromVolumeModified(volume)


def shift(transform):
    slicer.util.updateTransformMatrixFromArray(
        transform, rigid.compose((0.1, 0, 0)) @ slicer.util.arrayFromTransformMatrix(transform)
    )


CHANGES = {
    "Today's volume has been edited": lambda app, pair: edit_voxels(pair.moving),
    "The planning volume has been edited": lambda app, pair: edit_voxels(pair.fixed),
    "The target has been edited": lambda app, pair: edit_voxels(pair.target),
    "The planning volume has been moved": lambda app, pair: nodes.add_transform(rigid.compose((1, 0, 0)), pair.fixed),
    "Today's volume has been moved or resized": lambda app, pair: pair.moving.SetSpacing(1, 1, 1.01),
    "Today's volume has been moved": lambda app, pair: shift(slicer.util.getNode("Probe")),
    "The transform has been changed": lambda app, pair: shift(app.widget.logic.active.transform),
    "Its transform has been removed": lambda app, pair: app.scene.RemoveNode(app.widget.logic.active.transform),
    "The target has been removed": lambda app, pair: app.scene.RemoveNode(pair.target),
    "Other inputs have been chosen": lambda app, pair: app.find("targetSelector").setCurrentNode(None),
    "The settings have been changed": lambda app, pair: setattr(app.find("toleranceMm"), "value", 1.0),
}


@pytest.mark.parametrize("change", CHANGES)
def test_any_change_takes_the_verdict_and_its_numbers_off_show(app, pair, change):
    nodes.add_transform(np.eye(4), pair.moving, name="Probe")
    app.find("position").currentIndex = 1
    app.click("registerButton")
    assert "Accept" in app.text("banner") and "Lateral" in app.text("correction")

    CHANGES[change](app, pair)

    assert "Out of date" in app.text("banner") and change in app.text("banner") and "Accept" not in app.text("banner")
    assert app.text("findings") == app.text("details") == "" and "Lateral" not in app.text("correction")
    assert not app.find("approveButton").enabled and not app.find("reportButton").enabled


def test_dragging_the_roi_or_painting_the_segment_takes_the_verdict_off_show(app):
    app.click("demoButton")
    segmentation = app.find("targetSelector").currentNode()
    app.click("registerButton")
    slicer.modules.segmentations.logic().ClearSegment(segmentation, segmentation.GetSegmentation().GetNthSegmentID(0))
    assert "Out of date" in app.text("banner")

    app.click("targetRoiButton")
    roi = app.find("targetSelector").currentNode()
    assert np.allclose(roi.GetCenterWorld(), app.widget.logic.active.result.centre_lps * (-1, -1, 1), atol=0.01)
    app.click("registerButton")
    assert "Error bound" in app.text("banner")
    roi.SetSize(30, 30, 30)
    assert "The target has been moved or resized" in app.text("banner")


def test_among_several_segments_none_is_assumed(app, logic):
    _, _, segmentation = logic.load_demo()
    segmentation.GetSegmentation().AddEmptySegment("", "Body")
    segmentation.GetSegmentation().SetSegmentIndex(segmentation.GetSegmentation().GetNthSegmentID(1), 0)
    app.click("targetRoiButton")
    app.find("targetSelector").setCurrentNode(segmentation)
    app.click("registerButton")
    assert "choose one of its segments (Body, Target)" in app.text("registerMessage")
    app.find("targetSegment").currentIndex = 1
    segmentation.SetName("Renamed")
    app.click("registerButton")
    assert "Accept" in app.text("banner")


def test_the_settings_reach_the_engine_and_come_back_with_their_result(app, logic, pair):
    app.click("registerButton")
    first = logic.active
    chosen = {"toleranceMm": 2.5, "toleranceDeg": 4.0, "marginMm": 6.0, "searchMm": 15.0, "bootstraps": 7, "seed": 3}
    for name, value in chosen.items():
        app.find(name).value = value
    app.find("method").currentIndex = app.find("motion").currentIndex = 1
    app.click("registerButton")
    second = logic.active
    used = second.result.settings
    assert (used.method, used.motion, used.tolerance_mm, used.tolerance_deg) == ("ncc", "translation", 2.5, 4)
    assert (used.margin_mm, used.search_mm, used.bootstraps, used.seed) == (6, 15, 7, 3)
    assert [record.name for record in logic.results] == ["Registration 1", "Registration 2"]

    app.find("resultSelector").setCurrentNode(first.node)

    assert "Accept" in app.text("banner") and app.find("seed").value == 0 and app.find("method").currentIndex == 0
    assert pair.moving.GetParentTransformNode() is first.transform
    assert [record.part("displacement").GetDisplayVisibility() for record in (first, second)] == [1, 0]


@pytest.mark.parametrize(("field", "method"), [("siteModel", 0), ("patchNetwork", 2)])
def test_a_broken_model_file_is_explained_and_its_field_can_be_emptied_again(app, pair, tmp_path, field, method):
    (tmp_path / "broken.model").write_text("not a model")
    app.find("method").currentIndex, app.find(field).currentPath = method, str(tmp_path / "broken.model")
    app.click("registerButton")
    assert "broken.model" in app.text("registerMessage") and "No result" in app.text("banner")
    app.find(field).currentPath = ""
    app.click("registerButton")
    assert "Error bound" in app.text("banner")


def test_without_the_quality_check_nothing_looks_accepted(app, pair):
    app.find("quality").checked = False
    app.click("registerButton")
    assert "Not judged" in app.text("banner") and "Dispersion" not in app.text("details")


def test_a_scan_of_pure_speckle_is_rejected_in_words_and_gets_no_correction(app, pair):
    speckle = np.random.default_rng(0).rayleigh(40, pair.case.moving.voxels.shape).astype(np.uint8)
    slicer.util.updateVolumeFromArray(pair.moving, speckle)
    app.find("position").currentIndex = 1
    app.click("registerButton")
    assert "Reject" in app.text("banner") and "No couch correction" in app.text("correction")
    assert not app.find("approveButton").enabled


def test_the_papers_opinions_are_only_under_details(app, logic, pair):
    app.click("registerButton")
    labels = {"bootstrap": "bootstrap", "lda": "LDA", "forest": "forest"}
    assert logic.active.result.opinions
    for name, opinion in logic.active.result.opinions.items():
        assert f"{labels[name]} {'poor' if opinion.poor else 'good'}" in app.text("details")
    assert not re.search("poor|Dispersion", app.text("banner") + app.text("findings") + app.text("correction"))


def test_the_panel_assesses_a_transform_and_leaves_it_alone(app, logic, pair):
    right = np.linalg.inv(nodes.FLIP @ pair.case.fixed_to_moving @ nodes.FLIP)
    manual = nodes.add_transform(rigid.compose((0, 0, 7)) @ right, pair.moving)
    app.find("judgedSelector").setCurrentNode(manual)
    app.click("assessButton")
    assert logic.active.name == "Assessment 1" and "Accept" not in app.text("banner")

    slicer.util.updateTransformMatrixFromArray(manual, right)
    assert "Out of date" in app.text("banner")
    app.click("assessButton")
    assert "Accept" in app.text("banner") and pair.moving.GetParentTransformNode() is manual
    app.click("before")
    assert np.allclose(nodes.to_world(pair.moving), np.eye(4)) and "Accept" in app.text("banner")


def test_a_failed_run_leaves_no_earlier_verdict_and_no_stray_node(app, pair):
    app.click("registerButton")
    flat = nodes.add_volume(Image.from_array(np.full((30, 30, 30), 9, "u1"), 2), "<b>Flat</b>")
    app.find("movingSelector").setCurrentNode(flat)
    before = nodes.census()
    app.click("registerButton")
    assert app.text("registerMessage") and "No result" in app.text("banner") and nodes.census() == before
    assert pair.moving.GetParentTransformNode() is None


def test_the_panel_asks_before_it_trusts_a_spacing_of_one(app, pair):
    app.find("movingSelector").setCurrentNode(nodes.add_volume(pair.case.moving, "Täglich 今日"))
    app.user.answers += [False, True]
    app.click("registerButton")
    assert "Täglich 今日 has a spacing of 1 x 1 x 1 mm" in app.user.asked[0] and "No result" in app.text("banner")
    app.click("registerButton")
    app.click("registerButton")
    assert "Accept" in app.text("banner") and len(app.user.asked) == 2


def test_removing_a_chosen_volume_does_not_choose_its_neighbour(app, pair):
    nodes.add_volume(pair.case.moving, "Someone else")
    app.scene.RemoveNode(pair.moving)
    app.settle()
    assert app.find("movingSelector").currentNode() is None and not app.find("registerButton").enabled


def test_delete_leaves_the_scene_as_it_was(app, pair):
    nodes.add_transform(np.eye(4), pair.moving)
    for volume in (pair.fixed, pair.moving):
        volume.CreateDefaultDisplayNodes()
    hierarchy = app.scene.GetSubjectHierarchyNode()
    before = nodes.census(), app.scene.GetNumberOfNodes(), hierarchy.GetNumberOfItems()
    app.click("registerButton")
    app.user.answers.append(True)
    app.click("deleteButton")
    assert (nodes.census(), app.scene.GetNumberOfNodes(), hierarchy.GetNumberOfItems()) == before
    slicer.util.getNode("Target outline").SetDisplayVisibility(False)
    assert np.ptp(app.views["Red"].pixels(), axis=-1).max() == 0 and "No result" in app.text("banner")


def test_a_hardened_result_is_not_applied_a_second_time(app, logic, pair):
    app.click("registerButton")
    record = logic.active
    pair.moving.HardenTransform()
    assert "Out of date" in app.text("banner")
    for button in ("before", "after", "twoColours"):
        app.click(button)
        assert pair.moving.GetParentTransformNode() is None
    logic.activate(record)
    assert pair.moving.GetParentTransformNode() is None


def test_todays_volume_follows_its_own_parent_when_that_moves(app, logic, pair):
    probe = nodes.add_transform(np.eye(4), pair.moving)
    app.click("registerButton")
    registered = nodes.to_world(pair.moving)
    shift(probe)
    assert "Out of date" in app.text("banner") and pair.moving.GetParentTransformNode() is probe
    slicer.util.updateTransformMatrixFromArray(probe, np.eye(4))
    assert "Accept" in app.text("banner") and np.allclose(nodes.to_world(pair.moving), registered)


def test_flicker_alternates_the_two_volumes_in_grey_until_the_module_is_left(app, pair):
    slicer.util.getNode("Target outline").SetDisplayVisibility(False)
    app.click("registerButton")
    layers, blended = app.scene.GetNodeByID("vtkMRMLSliceCompositeNodeRed"), app.views["Red"].pixels()
    app.click("flicker")
    shown = []
    for opacity in (1, 0):
        app.run_until(lambda opacity=opacity: layers.GetForegroundOpacity() == opacity)
        shown.append(app.views["Red"].pixels().astype(int))
    assert all(np.ptp(pixels, axis=-1).max() == 0 for pixels in shown)
    for pixels, channel in zip(shown, (1, 0), strict=True):  # Today is the blend's green, and the plan its red.
        assert np.abs(pixels[..., 0] - blended[..., channel])[100:-100, 100:-100].mean() < 1
    app.widget.exit()
    assert np.array_equal(app.views["Red"].pixels(), blended)


def test_the_agreement_overlay_marks_the_side_that_was_spoiled(app, logic, pair):
    voxels = pair.case.fixed.voxels.copy()
    left = (
        pair.case.fixed.geometry.to_lps(np.arange(voxels.shape[2])[:, None] * (1, 0, 0))[:, 0]
        > pair.case.centre_lps[0] + 10
    )
    voxels[..., left] = np.where(voxels[..., left], 255 - voxels[..., left], 0)
    slicer.util.updateVolumeFromArray(pair.moving, voxels)
    app.click("registerButton")
    app.click("twoColours")
    slicer.util.getNode("Target outline").SetDisplayVisibility(False)
    assert np.ptp(app.views["Red"].pixels(), axis=-1).max() == 0

    app.click("agreement")

    red, _, blue = np.moveaxis(app.views["Red"].pixels().astype(int), -1, 0)
    orange_columns, blue_columns = np.nonzero(red > blue + 100)[1], np.nonzero(blue > red + 100)[1]
    assert orange_columns.mean() > red.shape[1] / 2 > blue_columns.mean()  # The patient's left is on the right.


def test_the_plot_shows_the_similarity_along_each_axis(app, logic, pair):
    app.click("registerButton")
    app.click("plotButton")
    chart, result = logic.active.part("plot"), logic.active.result
    assert (
        app.logic.GetSelectionNode().GetActivePlotChartID() == chart.GetID() and chart.GetNumberOfPlotSeriesNodes() == 3
    )
    for number, profile in enumerate(result.profiles):
        series = chart.GetNthPlotSeriesNode(number)
        assert np.allclose(slicer.util.arrayFromTableColumn(series.GetTableNode(), series.GetYColumnName()), profile)


def test_a_scene_added_to_another_keeps_one_result_on_show(app, logic, pair, tmp_path):
    app.click("registerButton")
    app.scene.WriteToMRB(str(tmp_path / "one.mrb"))
    app.scene.ReadFromMRB(str(tmp_path / "one.mrb"), False)
    assert "Accept" in app.text("banner") and len(logic.results) == 2
    assert [bool(record.input("moving").GetParentTransformNode()) for record in logic.results] == [False, True]
    assert pair.fixed.GetDisplayNode().GetColorNodeID() == "vtkMRMLColorTableNodeGrey"
    assert logic.active.node is logic.results[1].node and logic.results[0].out_of_date() is None


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: json.dumps(json.loads(text) | {"format_version": 999}), "newer USRegQA"),
        (lambda text: text[:50], "its text was changed"),
    ],
)
def test_a_record_that_cannot_be_read_is_explained_and_can_be_deleted(app, logic, pair, spoil, message):
    app.find("position").currentIndex = 1
    app.click("registerButton")
    logic.active.node.SetText(spoil(logic.active.node.GetText()))
    assert message in app.text("banner") and "Lateral" not in app.text("correction")
    app.user.answers.append(True)
    app.click("deleteButton")
    assert logic.results == [] and pair.moving.GetParentTransformNode() is None


@pytest.mark.parametrize("beyond", [-(10**6), 10**6])
def test_no_box_offers_a_number_that_the_engine_refuses(app, logic, beyond):
    for path in (ROOT / "Resources" / "UI").glob("*.ui"):
        for each in ElementTree.parse(path).iter("widget"):
            if each.get("class").endswith("SpinBox") and not each.get("name").startswith("step"):
                app.find(each.get("name")).value = beyond
    choices = logic.workspace.choices
    assert choices.settings().tolerance_mm == TrackingSettings(**choices.tracking_settings()).tolerance_mm
    assert choices.protocol().capture_mm in (2, 100)


def test_every_control_has_a_tooltip():
    passive = ("QLabel", "QWidget", "qMRMLWidget", "QProgressBar", "QGroupBox", "QScrollArea", "QTabWidget")
    widgets = [
        each for path in (ROOT / "Resources" / "UI").glob("*.ui") for each in ElementTree.parse(path).iter("widget")
    ]
    controls = [each for each in widgets if each.get("class") not in passive]
    assert len(controls) > 50
    assert [each.get("name") for each in controls if each.find("property[@name='toolTip']") is None] == []
