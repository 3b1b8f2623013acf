"""Tracking a sequence and a live volume, from the panel and the console."""

import csv
import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import slicer
from host import nodes, pythonqt

from USRegQALib import Image, InputError, Tracker
from USRegQALib.imaging import rigid
from USRegQALib.io.fan import describe_fan
from USRegQALib.phantom.session import pelvis_session

pytest_plugins = ["host.fixtures"]


@cache
def scene_of(dimensions=2, spacing_mm=0.8):
    session = pelvis_session(9000, dimensions=dimensions, spacing_mm=spacing_mm)
    return session.reference, session.target


def frame(shift_mm=0.0, seed=0, dimensions=2, spacing_mm=0.8):
    """The reference with a little noise, its content moved along the first axis by whole voxels."""
    reference = scene_of(dimensions, spacing_mm)[0]
    voxels = np.roll(reference.voxels, round(shift_mm / spacing_mm), axis=2)
    noise = np.random.default_rng(seed).integers(0, 2, voxels.shape, dtype=np.uint8)
    return replace(reference, voxels=voxels ^ noise * (voxels > 1))


def blank():
    return replace(frame(), voxels=np.zeros_like(frame().voxels))


@pytest.fixture
def target(app):
    node = nodes.add_volume(scene_of()[1], "Prostate", "vtkMRMLLabelMapVolumeNode")
    app.find("trackingTargetSelector").setCurrentNode(node)
    return node


@pytest.fixture
def live(app, logic, target):
    """A volume that the panel is tracking, and a function that delivers a frame and waits until it is judged."""
    volume = nodes.add_volume(frame(), "Scanner")
    app.find("sourceSelector").setCurrentNode(volume)
    app.find("holdS").value, app.find("timeoutS").value = 0.0, 600.0
    app.click("startButton", wait=False)
    app.run_until(lambda: logic.workspace.session and logic.workspace.session.trace)
    trace = logic.workspace.session.trace

    def deliver(*images):
        count = len(trace.points)
        for image in images:
            nodes.fill(volume, image)
        app.run_until(lambda: len(trace.points) > count)
        return trace.points[-1]

    deliver.volume, deliver.trace = volume, trace
    return deliver


def outline_shift(record):
    """Where Slicer draws the outline, or None while it is hidden."""
    outline = record.part("target outline")
    if not outline.GetDisplayVisibility():
        return None
    centre = record.trace.centre_lps * (-1, -1, 1)
    return -(rigid.apply(nodes.to_world(outline), centre) - centre)[0]


def test_a_sequence_gives_the_engines_trace_and_plays_with_its_outline_after_reloading(app, logic, target, tmp_path):
    shifts_mm = [0, 0.8, 1.6, None, None, 4, 4.8, 0]
    images = [blank() if mm is None else frame(mm, seed) for seed, mm in enumerate(shifts_mm)]
    images[4] = replace(images[1], voxels=images[1].voxels[:, :50])
    sequence = nodes.add_sequence(images, range(0, 4000, 500), unit="ms")
    app.find("sourceSelector").setCurrentNode(sequence)

    app.click("startButton")

    engine = Tracker(images[0], scene_of()[1], live=False)
    for number, image in enumerate(images):
        engine.update(image, number / 2)
    trace, summary = logic.active.trace, app.text("summary")
    assert np.allclose(trace.shifts_mm, engine.trace.shifts_mm, atol=1e-3, equal_nan=True)
    assert np.array_equal(trace.times_s, engine.trace.times_s)
    assert "2 (25.0 %)" in summary and "4.8 mm" in summary and app.text("trackingMessage") == app.text("state") == ""
    chart = logic.active.part("plot")
    assert app.logic.GetSelectionNode().GetActivePlotChartID() == chart.GetID()

    for _ in ("as tracked", "reloaded"):
        record = logic.active
        browser = slicer.modules.sequences.logic().GetFirstBrowserNodeForSequenceNode(record.input("source"))
        for number, mm in enumerate(shifts_mm):
            browser.SetSelectedItemNumber(number)
            assert outline_shift(record) == (None if mm is None else pytest.approx(mm, abs=0.1))
        plotted = {
            series.GetName(): slicer.util.arrayFromTableColumn(series.GetTableNode(), series.GetYColumnName())
            for series in map(record.part("plot").GetNthPlotSeriesNode, range(6))
        }
        assert np.allclose(plotted["+ is right in the image"], trace.shifts_mm[:, 0], atol=1e-3, equal_nan=True)
        assert np.flatnonzero(np.isfinite(plotted["unreliable"])).tolist() == [3, 4] and set(plotted["-3 mm"]) == {-3}
        assert record.part("table").GetNumberOfRows() == 8 and app.text("summary") == summary
        app.scene.WriteToMRB(str(tmp_path / "session.mrb"))
        app.scene.Clear()
        app.scene.ReadFromMRB(str(tmp_path / "session.mrb"))

    app.user.paths += [tmp_path / "track.csv", tmp_path / "report.html"]
    app.click("csvButton")
    app.click("sessionReportButton")
    rows = list(csv.DictReader((tmp_path / "track.csv").read_text("utf-8-sig").splitlines()))
    assert [row["distance_mm"] == "" for row in rows] == [mm is None for mm in shifts_mm]
    assert "Tracking report" in (tmp_path / "report.html").read_text("utf-8")

    before = logic.active.input("source")
    app.user.answers.append(True)
    app.click("deleteButton")
    assert logic.results == [] and before.GetNumberOfDataNodes() == 8


def test_a_stopped_replay_rests_on_its_last_tracked_frame_and_shows_no_outline_beyond_it(app, logic, target):
    sequence = nodes.add_sequence([frame(0.8 * n, n) for n in range(6)], range(6))
    session = logic.start_tracking(sequence, target)
    logic.workspace.wait(logic.workspace.job, until=lambda: len(session.trace.points) >= 2)

    count = len(logic.stop_tracking().points)

    browser = slicer.modules.sequences.logic().GetFirstBrowserNodeForSequenceNode(sequence)
    assert browser.GetSelectedItemNumber() == count - 1 < 5
    assert outline_shift(logic.active) == pytest.approx(0.8 * (count - 1), abs=0.1)
    for number in range(count, 6):
        browser.SetSelectedItemNumber(number)
        assert outline_shift(logic.active) is None


def test_a_session_comes_back_with_the_frames_target_and_settings_that_made_it(app, logic, target):
    sequences = [nodes.add_sequence([frame(seed=n) for n in range(2)], range(2)) for _ in range(2)]
    logic.track(sequences[0], target, segment=1, threshold_mm=7, margin_mm=9)
    first = logic.active
    logic.track(sequences[1])
    app.settle()
    assert app.find("thresholdMm").value == 3

    app.find("resultSelector").setCurrentNode(first.node)
    app.click("startButton")

    again = logic.active
    assert (again.input("source"), again.input("target"), again.snapshot.segment) == (sequences[0], target, 1)
    # The panel has no box for the margin, so it must not inherit one unseen.
    assert again.trace.settings == replace(first.trace.settings, margin_mm=4)


def test_frames_with_poses_of_their_own_are_tracked_in_the_rooms_frame(app, logic, target):
    """The probe slides while the anatomy stays: the picture moves one way and its pose the other."""
    slides_mm = [0, 1.6, 3.2, 4]
    sequence = nodes.add_sequence([frame(mm, seed) for seed, mm in enumerate(slides_mm)], range(4))
    poses, browser = (app.scene.AddNewNodeByClass(f"vtkMRMLSequence{kind}Node") for kind in ("", "Browser"))
    for number, mm in enumerate(slides_mm[:3]):
        pose = slicer.vtkMRMLLinearTransformNode()
        slicer.util.updateTransformMatrixFromArray(pose, rigid.compose((mm, 0, 0)))
        poses.SetDataNodeAtValue(pose, str(number))
    for each in (sequence, poses):
        browser.AddSynchronizedSequenceNode(each)
    browser.GetProxyNode(sequence).SetAndObserveTransformNodeID(browser.GetProxyNode(poses).GetID())

    trace = logic.track(sequence, target)

    assert np.abs(trace.shifts_mm[:3]).max() < 0.1 and "could not be read" in trace.points[3].reasons[0]


def test_a_sequence_without_times_counts_frames_and_one_of_unit_spacing_needs_confirming(logic):
    sequence = nodes.add_sequence([Image.from_array(frame(seed=n).voxels[0], 1) for n in range(3)], range(3), unit="px")
    with pytest.raises(InputError, match="Session has a spacing of 1 x 1 mm"):
        logic.track(sequence)
    with pytest.raises(InputError, match="Session has a spacing"):
        logic.track(sequence, reference=nodes.add_volume(frame()))
    assert logic.results == []
    assert logic.track(sequence, confirm_spacing=True).time_unit == "frames"


def test_a_thousand_frames_are_stored_as_matrices(app, logic, tmp_path):
    small = Image.from_array(frame().voxels[0, 40:90, 40:90], 0.8)
    sequence = nodes.add_sequence([small] * 1000, np.arange(1000) / 400)
    assert np.isfinite(logic.track(sequence, motion="translation").shifts_mm).all()
    assert logic.active.motions.GetNumberOfDataNodes() == 1000

    app.scene.RemoveNode(sequence)
    app.scene.SaveSceneToSlicerDataBundleDirectory(str(tmp_path))

    assert sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file()) < 2e6


def test_stop_stays_in_its_place_when_tracking_ends(app, live):
    stop = pythonqt.unwrap(app.find("stopButton"))
    live(frame(1.6, 1))
    running = stop.geometry()
    app.click("stopButton")
    assert stop.geometry() == running


def test_the_live_state_keeps_moved_unreliable_and_frozen_apart(app, logic, live):
    assert "No new frame" in app.text("state") and not app.find("startButton").enabled
    for image, headline, detail in [
        (frame(1.6, 1), "Tracking\n", "1.6 mm right in the image"),
        (frame(4.8, 2), "Target has moved", "4.8 mm right in the image"),
        (blank(), "Tracking unreliable", ""),
        (frame(0.8, 3), "Tracking\n", "0.8 mm right in the image"),
        (frame(0.8, 3), "No new frame", "frozen"),
    ]:
        point = live(image)
        assert headline in app.text("state")
        app.run_until(lambda detail=detail: detail in app.text("state"), limit_s=60)
        if point.shift_mm is None:
            assert "mm right" not in app.text("state")
            assert not slicer.util.getNode("Tracking 1 target outline").GetDisplayVisibility()

    display = live.volume.GetDisplayNode()
    assert not display.GetAutoWindowLevel() and app.views["Red"].pixels().std() > 20
    app.click("stopButton")
    assert display.GetAutoWindowLevel() and app.text("state") == "" and len(logic.active.trace.points) == 5
    assert logic.active.motions.GetNumberOfDataNodes() == 3


def test_a_source_that_falls_silent_is_not_a_still_target(app, logic, target):
    volume = nodes.add_volume(frame())
    session = logic.start_tracking(volume, target, timeout_s=0.05)
    nodes.fill(volume, frame(0.8, 1))
    app.run_until(lambda: session.trace.points and "The last frame came" in app.text("state"))
    assert session.state.status == "no new frame" and len(logic.stop_tracking().points) == 1


def test_a_source_faster_than_the_tracker_gets_its_newest_frame_judged_and_the_rest_counted(app, live):
    point = live(*(frame(0.8 * n, n) for n in range(1, 6)))
    assert point.skipped == 4 and point.shift_mm[0] == pytest.approx(4, abs=0.1)
    assert "Frames judged: 1. Skipped: 4." in app.text("state")
    assert live(frame(0, 9)).skipped == 0


def test_resetting_the_reference_measures_from_the_latest_frame_and_is_recorded(app, logic, live):
    live(blank())
    app.user.answers += [True, False, True]
    app.click("resetButton", wait=False)
    app.run_until(lambda: logic.workspace.session.notice)
    app.run_until(lambda: logic.workspace.session.notice in app.text("state"), limit_s=60)
    assert live.trace.resets == []

    live(frame(4.8, 1))
    app.click("resetButton", wait=False)
    assert "4.8 mm right in the image" in app.user.asked[-1] and live(frame(4.8, 3)).shift_mm[0] > 4
    app.click("resetButton", wait=False)
    app.run_until(lambda: live.trace.resets)

    assert live(frame(5.6, 2)).shift_mm[0] == pytest.approx(0.8, abs=0.1)
    app.click("stopButton")
    logic.active.part("browser").SelectLastItem()
    assert "zeroed anew, 4.8 mm" in app.text("summary") and outline_shift(logic.active) == pytest.approx(5.6, abs=0.5)


@pytest.mark.parametrize("loss", ["source", "worker"])
def test_what_was_tracked_is_kept_when_the_source_or_the_worker_is_lost(app, logic, live, loss):
    live(frame(1.6, 1))
    app.scene.RemoveNode(live.volume) if loss == "source" else logic.workspace.worker.process.kill()
    app.finish()
    assert ("Scanner was removed" if loss == "source" else "stopped unexpectedly") in app.text("trackingMessage")
    assert len(logic.active.trace.points) == 1 and app.text("state") == ""


def test_closing_the_scene_during_a_session_is_safe(app, logic, live):
    live(frame(1.6, 1))
    app.scene.Clear()
    app.finish()
    assert logic.results == [] and logic.workspace.session is None and app.text("state") == ""


def test_fan_samples_are_tracked_as_they_are_and_played_on_a_grid(app, logic, tmp_path):
    session = pelvis_session(9000, dimensions=2, spacing_mm=None)
    images = [session.frame(number) for number in range(4)]
    (tmp_path / "fan.json").write_text(json.dumps(describe_fan(images[0])))
    raw = nodes.add_sequence([Image.from_array(image.voxels, 1) for image in images], range(4))
    app.find("sourceSelector").setCurrentNode(raw)
    app.find("trackingTargetSelector").setCurrentNode(
        nodes.add_volume(session.target, kind="vtkMRMLLabelMapVolumeNode")
    )
    app.find("trackingFanPath").currentPath = str(tmp_path / "fan.json")

    app.click("trackingFanButton")
    app.click("startButton")

    engine = Tracker(images[0], session.target, live=False)
    for number, image in enumerate(images):
        engine.update(image, number)
    assert np.allclose(logic.active.trace.shifts_mm, engine.trace.shifts_mm, atol=1e-3)
    assert app.find("sourceSelector").currentNode().GetName() == "Session on a grid"
    assert app.views["Red"].pixels().std() > 20


def test_a_live_fans_picture_follows_its_samples(app, logic, tmp_path):
    session = pelvis_session(9000, dimensions=2, spacing_mm=None)
    (tmp_path / "fan.json").write_text(json.dumps(describe_fan(session.reference)))
    raw = nodes.add_volume(Image.from_array(session.reference.voxels, 1))
    picture = logic.scan_convert(raw, tmp_path / "fan.json")
    first = slicer.util.arrayFromVolume(picture).copy()
    logic.start_tracking(picture, logic.create_roi(picture))

    slicer.util.updateVolumeFromArray(raw, session.frame(1).voxels)

    app.run_until(lambda: not np.array_equal(slicer.util.arrayFromVolume(picture), first))
    assert logic.stop_tracking().points[0].verdict == "accept"
