"""What the views and the plots show, and what a closed scene leaves behind."""

import gc
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import slicer
import vtk
from host import nodes
from vtk.util.numpy_support import vtk_to_numpy

from USRegQALib.phantom.session import pelvis_session
from USRegQALib.scene.views import figures

pytest_plugins = ["host.fixtures"]

SERIES = "vtkMRMLPlotSeriesNode"


@pytest.fixture
def session(app):
    """A 2D sequence in which the target jumps by 12 mm, and that target."""
    made = pelvis_session(9000, dimensions=2, spacing_mm=0.8)
    still = nodes.rescanned(made.reference)
    moved = nodes.rescanned(made.reference, seed=1)
    moved.voxels[:] = np.roll(moved.voxels, 15, axis=2)
    sequence = nodes.add_sequence([made.reference, still, moved], [0, 20, 40])
    return sequence, nodes.add_volume(made.target, "Tracked", "vtkMRMLLabelMapVolumeNode")


@pytest.fixture
def plot_view(app):
    return app.scene.AddNewNodeByClass("vtkMRMLPlotViewNode")


def own_segmentation(labels):
    """As Segment Editor leaves it: filled, and shown in 3D."""
    segmentation = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Own")
    segmentation.CreateDefaultDisplayNodes()
    labels.CreateDefaultDisplayNodes()
    slicer.modules.segmentations.logic().ImportLabelmapToSegmentationNode(labels, segmentation)
    segmentation.GetSegmentation().GetNthSegment(0).SetColor(1, 1, 0)
    segmentation.CreateClosedSurfaceRepresentation()
    return segmentation


def yellow(view):
    red, green, blue = np.moveaxis(view.pixels().astype(int), -1, 0)
    return np.minimum(red, green) > blue + 60


def folder_item(node):
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    return hierarchy.GetItemParent(hierarchy.GetItemByDataNode(node))


def test_the_motion_plot_holds_the_whole_excursion_and_leaves_room_for_the_legend(logic, session):
    trace = logic.track(*session, confirm_spacing=True)
    chart = logic.active.part("plot")
    (first_s, last_s), (low_mm, high_mm) = chart.GetXAxisRange(), chart.GetYAxisRange()
    assert np.nanmax(trace.shifts_mm) == pytest.approx(12, abs=0.3)
    assert not chart.GetXAxisRangeAuto() and not chart.GetYAxisRangeAuto()
    assert -6 < low_mm < -3 and 12 < high_mm < 15 and -2 < first_s < 0 and 0.5 < 40 / last_s < 0.75


def test_a_running_plot_has_its_ranges_and_never_fewer_than_two_points(app, logic, session):
    volume = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "Scanner")
    volume.CopyContent(session[0].GetNthDataNode(0))
    running = logic.start_tracking(volume, session[1], confirm_spacing=True)
    (chart,) = slicer.util.getNodesByClass("vtkMRMLPlotChartNode")
    table = chart.GetNthPlotSeriesNode(0).GetTableNode()
    assert not running.trace.points and table.GetNumberOfRows() == 2
    volume.CopyContent(session[0].GetNthDataNode(2))
    app.run_until(lambda: not chart.GetYAxisRangeAuto())
    assert len(running.trace.points) == 1 and table.GetNumberOfRows() == 2
    assert chart.GetYAxisRange()[1] > 12 and np.ptp(chart.GetXAxisRange()) > 10


def test_the_plot_view_follows_the_result_on_show_but_keeps_a_users_own_chart(app, logic, pair, session, plot_view):
    logic.register(*pair.nodes)
    logic.track(*session, confirm_spacing=True)
    for stored in logic.results:
        logic.activate(stored)
        assert plot_view.GetPlotChartNode() is stored.part("plot")
    logic.activate(None)
    assert plot_view.GetPlotChartNode() is None

    plot_view.SetPlotChartNodeID((own := app.scene.AddNewNodeByClass("vtkMRMLPlotChartNode")).GetID())
    logic.activate(logic.results[0])
    assert plot_view.GetPlotChartNode() is own


def test_a_curve_that_slicer_drops_on_loading_comes_back_and_all_go_with_the_folder(app, logic, pair, tmp_path):
    logic.register(*pair.nodes)
    assert {folder_item(line) for line in logic.active.parts(SERIES)} == {folder_item(logic.active.node)}
    logic.active.part("plot").RemoveNthPlotSeriesNodeID(0)  # As the desktop's plot view does during the import.
    app.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    app.scene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)

    chart = logic.active.part("plot")
    names = [chart.GetNthPlotSeriesNode(n).GetName() for n in range(chart.GetNumberOfPlotSeriesNodes())]
    assert names == ["+ is left", "+ is posterior", "+ is superior"]
    app.scene.GetSubjectHierarchyNode().RemoveItem(folder_item(logic.active.node))
    assert slicer.util.getNodesByClass(SERIES) == []


def test_the_plots_of_a_version_1_scene_get_their_ranges_and_their_place(app, logic):
    app.scene.ReadFromMRB(str(Path(__file__).parents[1] / "stored" / "scene-0.1.0.mrb"))
    plotted = [stored for stored in logic.results if stored.part("plot")]
    assert plotted and not any(stored.part("plot").GetYAxisRangeAuto() for stored in plotted)
    for stored in plotted:
        assert {folder_item(line) for line in stored.parts(SERIES)} == {folder_item(stored.node)}


def test_a_users_segmentation_is_an_outline_while_a_result_is_on_show(app, logic, pair, tmp_path):
    logic.register(pair.fixed, pair.moving, own_segmentation(pair.target))
    assert 0.001 < yellow(app.views["Red"]).mean() < 0.02 and yellow(app.views["3D"]).mean() < 0.1

    app.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    app.scene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
    logic.activate(None)
    display = slicer.util.getNode("Own").GetDisplayNode()
    assert display.GetVisibility2DFill() and display.GetVisibility3D()


def test_a_label_map_has_an_outline_that_follows_it_and_is_not_saved(app, logic, pair, tmp_path):
    logic.register(*pair.nodes)
    before = np.argwhere(yellow(app.views["Red"]))
    assert all(0.001 < yellow(app.views[name]).mean() < 0.02 for name in ("Red", "Yellow", "Green"))

    app.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    app.scene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
    app.settle()
    assert len(slicer.util.getNodes("Target outline*", useLists=True)["Target outline"]) == 1
    labels = slicer.util.getNode("Prostate")
    labels.SetOrigin(np.add(labels.GetOrigin(), (-10, 0, 0)))
    app.settle()
    pixel_mm = app.views["Red"].node.GetFieldOfView()[0] / app.views["Red"].node.GetDimensions()[0]
    moved_mm = (np.argwhere(yellow(app.views["Red"])).mean(axis=0) - before.mean(axis=0)) * pixel_mm
    assert moved_mm == pytest.approx((0, 10), abs=1)


def test_only_the_target_in_use_is_drawn(app, logic, pair, session):
    box = logic.create_roi(pair.fixed)
    contour = own_segmentation(pair.target)
    for target in (box, contour):
        logic.register(pair.fixed, pair.moving, target)
    assert (box.GetDisplayVisibility(), contour.GetDisplayVisibility()) == (0, 1)
    logic.track(*session, confirm_spacing=True)
    assert (box.GetDisplayVisibility(), contour.GetDisplayVisibility()) == (0, 0)
    logic.activate(logic.results[0])
    assert (box.GetDisplayVisibility(), contour.GetDisplayVisibility()) == (1, 0)
    assert not slicer.util.getNodes("Target outline")

    app.settle()
    app.find("targetSelector").setCurrentNode(contour)
    app.settle()
    assert (box.GetDisplayVisibility(), contour.GetDisplayVisibility()) == (0, 1)


@pytest.mark.parametrize("height_mm", [0.0, 1e-7, -1e-7, 3.0])
def test_a_slice_between_two_layers_of_blocks_cuts_one_outline(height_mm):
    centres = np.array([(4.0, 4.0, -4.0), (4.0, 4.0, 4.0)]) + 31.7
    cutter = vtk.vtkCutter(cut_function=vtk.vtkPlane(origin=(0, 0, 31.7 + height_mm), normal=(0, 0, 1)))
    cutter.SetInputData(figures._outer_faces(centres, np.eye(3), 8.0))
    cutter.Update()
    cut = cutter.GetOutput()
    ends = vtk_to_numpy(cut.GetPoints().GetData())[vtk_to_numpy(cut.GetLines().GetConnectivityArray()).reshape(-1, 2)]
    assert np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1).sum() == pytest.approx(4 * 8, rel=0.01)


def test_two_colours_are_not_added_in_a_slice_that_is_shown_in_3d(app, logic, pair):
    red, green = (app.views[name].logic.GetSliceCompositeNode() for name in ("Red", "Green"))
    logic.register(*pair.nodes)
    added = app.views["Red"].pixels()[170:210, 170:210]
    app.views["Red"].node.SetSliceVisible(True)
    for _ in ("at once", "when shown again"):
        assert (red.GetCompositing(), green.GetCompositing()) == (red.Alpha, green.Add)
        assert np.abs(app.views["Red"].pixels()[170:210, 170:210] - added / 2).max() <= 2
        logic.activate(logic.active)


def test_a_slice_is_not_drawn_while_only_one_of_its_two_colours_has_its_new_size(app, logic, pair):
    red = app.views["Red"]
    logic.register(*pair.nodes)
    layer, paused = red.logic.GetBackgroundLayer().GetReslice(), []
    observer = layer.AddObserver("ModifiedEvent", lambda *_: paused.append(bool(app.render_pauses)))
    red.logic.ResizeSliceNode(500, 400)
    layer.RemoveObserver(observer)
    assert paused and all(paused) and not app.render_pauses


def test_closing_the_scene_frees_its_volumes(app, logic):
    freed = []
    for _ in range(2):
        app.click("demoButton")
        app.click("registerButton")
    inputs = [
        *slicer.util.getNodesByClass("vtkMRMLVolumeNode"),
        *slicer.util.getNodesByClass("vtkMRMLSegmentationNode"),
    ]
    names = sorted(node.GetName() for node in inputs)
    for node in inputs:
        node.AddObserver("DeleteEvent", partial(lambda name, *_: freed.append(name), node.GetName()))
    del inputs, node

    app.scene.Clear()
    app.settle()
    gc.collect()

    assert len(names) == 6 and sorted(freed) == names
