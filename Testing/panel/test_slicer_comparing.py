"""The views that a person judges a match by, and matching by landmarks."""

import numpy as np
import pytest
import slicer
from host import nodes, views
from scipy.ndimage import gaussian_filter

from USRegQALib.imaging import rigid

pytest_plugins = ["host.fixtures"]

OVERLAY, SIDE_BY_SIDE, CHECKERBOARD, WIPE = range(4)
MIDDLE = (slice(90, 290),) * 2


@pytest.fixture(scope="module")
def lower(application):
    """The axial view of the lower row, which the application makes with the layout."""
    return views.SliceView(application.logic, "Red+", "Axial")


def grey(view):
    """The middle, which both volumes cover, without the coloured outlines."""
    pixels = view.pixels().astype(float)[MIDDLE]
    return np.ma.masked_where(np.ptp(pixels, axis=-1) > 0, pixels[..., 0])


def look(app, view=None, balance=None):
    if view is not None:
        app.find("view").currentIndex = view
    if balance is not None:
        app.find("balance").value = balance
    app.settle()
    return grey(app.views["Red"])


@pytest.fixture
def alone(app, pair):
    """The registered plan and today's volume, each by itself in the axial view."""
    app.click("registerButton")
    app.click("twoColours")
    plan, today = look(app, balance=0), look(app, balance=100)
    assert abs(plan - today).mean() > 10
    return plan, today


def arrangement(app):
    return app.scene.GetFirstNodeByClass("vtkMRMLLayoutNode").GetViewArrangement()


def test_side_by_side_shows_one_slice_of_each_in_linked_views_and_gives_the_layout_back(app, logic, lower, alone):
    own = arrangement(app)
    assert abs(look(app, SIDE_BY_SIDE) - alone[0]).mean() < 1 and abs(grey(lower) - alone[1]).mean() < 1
    assert arrangement(app) == slicer.vtkMRMLLayoutNode.SlicerLayoutThreeOverThreeView != own
    upper = app.views["Red"].logic
    assert upper.GetSliceCompositeNode().GetHotLinkedControl()
    assert lower.node.GetViewGroup() == upper.GetSliceNode().GetViewGroup()

    logic.activate(None)

    assert arrangement(app) == own and not upper.GetSliceCompositeNode().GetLinkedControl()


def test_a_checkerboard_and_a_wipe_cut_from_one_volume_to_the_other(app, logic, alone):
    plan, today = alone
    rows, columns = (each[MIDDLE] for each in np.indices(views.SIZE))
    odd = (rows[::-1] // 56 + columns // 56) % 2 == 1
    assert abs(look(app, CHECKERBOARD, 20) - np.ma.where(odd, plan, today)).max() <= 2
    assert abs(look(app, WIPE, 40) - np.ma.where(columns >= 228, today, plan)).max() <= 2
    assert abs(look(app, OVERLAY, 100) - today).max() <= 2
    look(app, WIPE, 40)
    app.scene.Clear()
    assert app.views["Red"].logic.GetBlend().GetStencil() is None


def test_smoothing_changes_only_the_picture_and_follows_a_nudge(app, logic, pair, alone):
    listed, voxels = nodes.census(), slicer.util.arrayFromVolume(pair.moving).copy()
    app.click("smooth")
    copy = app.scene.GetNodeByID(app.views["Red"].logic.GetSliceCompositeNode().GetForegroundVolumeID())
    expected = gaussian_filter(voxels.astype(float), 1 / np.array(pair.moving.GetSpacing()[::-1]))
    assert np.abs(slicer.util.arrayFromVolume(copy) - expected)[4:-4, 4:-4, 4:-4].mean() < 2
    assert abs(np.diff(look(app), axis=0)).mean() < 0.7 * abs(np.diff(alone[1], axis=0)).mean()
    assert np.array_equal(slicer.util.arrayFromVolume(pair.moving), voxels) and nodes.census() == listed
    assert "Accept" in app.text("banner")

    for button in ("nudgePlus0", "before"):
        app.click(button)
        assert np.allclose(nodes.to_world(copy), nodes.to_world(pair.moving))
    app.scene.RemoveNode(pair.moving)
    app.settle()
    assert copy.GetScene() is None


def test_a_saved_scene_holds_no_smoothed_copy_and_comes_back_as_it_looked(app, alone, tmp_path):
    app.click("smooth")
    shown = look(app, CHECKERBOARD, 30)
    app.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    assert abs(look(app) - shown).mean() < 1 and b"smoothed" not in (tmp_path / "scene.mrb").read_bytes()
    app.scene.Clear()
    app.scene.ReadFromMRB(str(tmp_path / "scene.mrb"))
    assert abs(look(app) - shown).mean() < 2 and "Accept" in app.text("banner")


def mark(app, button, point_ras):
    app.click(button)
    assert app.logic.GetInteractionNode().GetCurrentInteractionMode() == slicer.vtkMRMLInteractionNode.Place
    points = app.scene.GetNodeByID(app.logic.GetSelectionNode().GetActivePlaceNodeID())
    points.AddControlPointWorld(*point_ras)
    return points


@pytest.mark.parametrize("parent", [False, True])
def test_landmarks_marked_before_or_after_undo_a_wrong_match(app, logic, pair, parent):
    truth = pair.case.fixed_to_moving
    if parent:
        probe = nodes.add_transform(nodes.FLIP @ rigid.compose((2, 1, 0), (0, 0, 3)) @ nodes.FLIP, pair.moving)
        truth = nodes.FLIP @ slicer.util.arrayFromTransformMatrix(probe) @ nodes.FLIP @ truth
    app.find("position").currentIndex = 1
    app.click("registerButton")
    logic.nudge((9, -7, 4), (0, 12, 0))
    for offset, state in zip([(20, 0, 0), (0, 20, 0), (0, 0, 20)], ("after", "before", "after"), strict=True):
        app.click(state)
        on_plan = mark(app, "markPlanButton", (pair.case.centre_lps + offset) * (-1, -1, 1))
        app.click("matchButton")
        assert "on both images" in app.text("reviewMessage")
        in_volume = rigid.apply(nodes.FLIP @ pair.case.fixed_to_moving, pair.case.centre_lps + offset)
        on_today = mark(app, "markTodayButton", rigid.apply(nodes.to_world(pair.moving), in_volume))
    for points, own, other in ((on_plan, "Red", "Red+"), (on_today, "Red+", "Red")):
        shown_in = points.GetDisplayNode().IsDisplayableInView
        assert shown_in(f"vtkMRMLSliceNode{own}") and not shown_in(f"vtkMRMLSliceNode{other}")

    app.click("matchButton")

    assert "rotated" in app.text("reviewMessage") and "Out of date" in app.text("banner")
    app.click("assessAgainButton")
    assert (
        np.allclose(logic.active.result.fixed_to_moving, truth, atol=1e-4) and "(3)" in app.find("markTodayButton").text
    )
    assert not on_plan.GetDisplayVisibility()
    logic.nudge((5, 0, 0))
    app.click("matchButton")
    assert logic.active.out_of_date() is None
    app.click("clearLandmarksButton")
    assert "(0)" in app.find("markPlanButton").text and not app.find("matchButton").enabled
