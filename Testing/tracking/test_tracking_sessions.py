"""Whole sessions, from the phantom and from real volumes, and through the command."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest
import sequence_files as files
import SimpleITK as sitk
from benchmarks import tracking_inputs

from USRegQALib import Tracker, assess, open_sequence, read_image, register
from USRegQALib.cli import main
from USRegQALib.imaging import rigid
from USRegQALib.io.fan import describe_fan, fan_layout
from USRegQALib.io.images import write_image
from USRegQALib.phantom.pairs import centre_of, on_grid
from USRegQALib.phantom.session import moved_session, pelvis_session
from USRegQALib.tracking.trace import Trace


@pytest.fixture(scope="module")
def swept():
    session = pelvis_session(7200, spacing_mm=None)
    return session, [session.frame(index) for index in range(len(session))]


def checked_shifts(session, frames):
    """Track the frames, and hold the result to what a session must meet."""
    tracker = Tracker(frames[0], session.target)
    for frame in frames:
        tracker.update(frame)
    trace = tracker.trace
    truth = np.array([rigid.apply(pose, trace.centre_lps) - trace.centre_lps for pose in session.poses])
    errors = np.linalg.norm(trace.shifts_mm - truth @ trace.axes_lps.T, axis=1)
    assert np.linalg.norm(np.diff(truth, axis=0), axis=1).max() > 14
    assert np.isfinite(errors[~session.script.disturbed]).all()
    assert np.isnan(errors[session.script.contact == 0]).all()
    assert np.nanpercentile(errors, 95) < 0.5 and np.nanmax(errors) < 2
    return trace.shifts_mm


def test_a_session_is_tracked_alike_on_its_fan_and_on_a_grid(swept):
    session, fans = swept
    centre = centre_of(session.target)
    grids = [on_grid(fan, 0.6, centre, 90) for fan in fans]
    gaps = np.linalg.norm(checked_shifts(session, fans) - checked_shifts(session, grids), axis=1)
    assert np.nanpercentile(gaps, 95) < 0.3


def test_a_session_of_slices_is_tracked():
    session = pelvis_session(7202, dimensions=2, spacing_mm=0.4)
    checked_shifts(session, [session.frame(index) for index in range(len(session))])


def test_a_jump_of_a_faint_gland_is_found():
    session = pelvis_session(7033, "hard", 2, 0.4)
    result = Tracker(session.reference, session.target).update(session.frame(28))
    assert result.verdict == "accept"
    assert rigid.difference(result.fixed_to_moving, session.poses[28], result.centre_lps)[0] < 0.5


def test_a_part_of_a_row_of_wires_does_not_settle_which_wire_is_which():
    run = tracking_inputs._wires(15056, 2)
    tracker = Tracker(run.frames[0], run.target)
    for frame, pose in zip(run.frames[1:], run.poses[1:], strict=True):
        result = tracker.update(frame)
        assert result.verdict != "accept" or rigid.difference(result.fixed_to_moving, pose, result.centre_lps)[0] < 2


def test_a_whole_field_of_view_gets_a_bound_as_tight_as_a_targets():
    session = pelvis_session(7201, "hard", spacing_mm=None)
    assert Tracker(session.reference).update(session.frame(1)).error_bound_mm < 0.5


def test_a_real_volume_is_tracked_along_its_path(data):
    session = moved_session(read_image(data / "resect" / "Case8.nii.gz"), 8)
    checked_shifts(session, [session.frame(index) for index in range(len(session))])


def test_register_and_assess_take_fans_as_sampled(swept):
    session, fans = swept
    result = register(fans[0], fans[8], session.target)
    assert rigid.difference(result.fixed_to_moving, session.poses[8], result.centre_lps)[0] < 1
    assert assess(fans[0], fans[8], session.poses[8], session.target).verdict == "accept"
    assert assess(fans[0], fans[8], np.eye(4), session.target).verdict != "accept"


def run(*arguments):
    *_, out = arguments
    assert main(["track", *map(str, arguments[:-1]), "--out", str(out)]) == 0
    return list(csv.DictReader((out / "track.csv").read_text().splitlines()))


def test_the_command_tracks_a_folder_of_fans_past_bad_frames_and_a_reset(swept, tmp_path, capsys):
    session, fans = swept
    folder = tmp_path / "Müller 山田"
    folder.mkdir()
    blank = np.zeros_like(fans[0].voxels)
    for index, voxels in enumerate(
        [blank, fans[0].voxels, fans[8].voxels, blank[:5], None, fans[9].voxels, fans[13].voxels]
    ):
        if voxels is None:
            (folder / f"Müller{index}.mha").write_text("broken")
        else:
            sitk.WriteImage(sitk.GetImageFromArray(voxels), str(folder / f"Müller{index}.mha"))
    (tmp_path / "fan.json").write_text(json.dumps(describe_fan(fans[0])))
    write_image(tmp_path / "gland.nrrd", session.target)
    options = "--fan", tmp_path / "fan.json", "--target", tmp_path / "gland.nrrd", "--frame-rate", 2, "--reset-at", 5
    rows = run(folder, *options, "--hold-s", 0, tmp_path / "out")

    assert [row["state"] for row in rows] == [
        "unreliable",
        "tracking",
        "moved",
        "unreliable",
        "unreliable",
        "tracking",
        "moved",
    ]
    at = session.poses @ np.append(centre_of(session.target), 1)
    for row, expected in ((rows[2], at[8] - at[0]), (rows[6], at[13] - at[9])):
        found = [float(row[f"{side}_mm"]) for side in ("left", "posterior", "superior")]
        np.testing.assert_allclose(found, expected[:3], atol=0.4)
    stored = (tmp_path / "out" / "track.json").read_text()
    trace = Trace.from_dict(json.loads(stored))
    assert (trace.resets[0].first_frame, trace.resets[0].time_s) == (5, 2.5)
    assert "ller" not in stored + (tmp_path / "out" / "track.csv").read_text()
    printed = capsys.readouterr()
    assert "Unreliable frames: 3 (42.9 %)" in printed.out and "2 of 7 frames could not be used" in printed.err
    assert "Tracking report" in (tmp_path / "out" / "report.html").read_text()


def test_a_cine_without_times_is_summarised_in_frames(tmp_path, capsys):
    session = pelvis_session(7202, dimensions=2, spacing_mm=0.4)
    frames = np.array([session.frame(index).voxels[0] for index in range(4)])
    rows = run(files.save(files.cine(frames, PixelSpacing=[0.4, 0.4]), tmp_path / "cine.dcm"), tmp_path)
    assert "time_s" not in rows[0] and [row["verdict"] for row in rows] == ["accept"] * 4
    assert "0.0 frames (0.0 %" in capsys.readouterr().out


def test_a_line_gives_its_depth_but_never_a_position(data, tmp_path):
    path = data / "formats" / "WaterTankBottomTranslationCombined.igs.mha"
    rows = run(path, "--image-frame", "--spacing", 0.1, tmp_path)
    assert {(row["state"], row["down_in_image_mm"], row["partial_right_in_image_mm"]) for row in rows} == {
        ("unreliable", "", "")
    }
    frames = open_sequence(path, 0.1, image_frame=True)
    brightest_mm = np.array([0.1 * np.median(frame.image.voxels[0, :, 400:420].argmax(axis=0)) for frame in frames])
    depth_mm = np.array([float(row["partial_down_in_image_mm"] or "nan") for row in rows])
    assert np.ptp(brightest_mm) > 20
    assert np.mean(abs(depth_mm - (brightest_mm - brightest_mm[0])) < 1.5) > 0.9


def test_the_bone_sweep_is_followed_in_the_room_until_the_probe_leaves_its_plane(data, tmp_path):
    path = data / "formats" / "BoneUltrasound_L14.igs.mha"
    rows = run(path, "--calibration", path.with_name("BoneUltrasound_L14_config.xml"), tmp_path)
    assert all(float(row["distance_mm"]) < 1 for row in rows[:5])
    assert all("left the reference's plane" in row["reasons"] for row in rows[8:])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "SEQUENCE --demo is required"),
        (["--demo", "--hold-s", "-1"], "hold_s must be"),
        (["--demo", "--spacing", "1"], "cannot go with --demo"),
        (["--demo", "--reset-at", "40"], "frames are 0 to 39"),
        (["gone.seq.nrrd"], "gone.seq.nrrd"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(tmp_path, capsys, arguments, cause):
    assert main(["track", *arguments, "--out", str(tmp_path / "out")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and not (tmp_path / "out").exists()


def test_the_manuals_examples_run():
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (Path(__file__).parents[2] / "docs/tracking.md").read_text(), re.S))
    exec(blocks["python"], {})
    assert fan_layout(json.loads(blocks["json"])).size == (180, 101, 45)
