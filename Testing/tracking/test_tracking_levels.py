"""Tracking once the speckle has gone: by the anatomy and by key frames."""

from dataclasses import replace

import numpy as np
import pytest
from benchmarks import tracking_inputs, transperineal
from scipy import ndimage

from USRegQALib import Box, Image, Tracker
from USRegQALib.imaging import rigid
from USRegQALib.phantom.pairs import pelvis_case
from USRegQALib.phantom.session import pelvis_session

PIXEL_MM, SIDE = 0.5, 200
CENTRE = np.array([49.75, 49.75, 0])
TARGET = Box(rigid.compose(CENTRE), (34, 34, 1))


def field(seed, sigma):
    values = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(SIDE, SIDE)), sigma, mode="wrap")
    return values / values.std()


def frame(right_mm=0.0, age=0.0, turn_deg=0.0, patient=0, clutter=0.0):
    """SciPy moves an anatomy under speckle that is wholly another each time `age` grows by 1."""
    angle = age % 1 * np.pi / 2
    speckle = np.cos(angle) * field(100 + int(age), 0.7) + np.sin(angle) * field(101 + int(age), 0.7)
    tissue = 0.35 * field(patient, 3) + 0.6 * field(patient + 50, 7) + speckle
    tissue = ndimage.rotate(tissue, -turn_deg, reshape=False, mode="grid-wrap")
    tissue = ndimage.shift(tissue, (0, right_mm / PIXEL_MM), mode="grid-wrap") + clutter * field(7, 2)
    return Image.from_array(np.clip(120 + 20 * tissue, 1, 255).astype(np.uint8), PIXEL_MM)


def errors_mm(tracker, frames, right_mm):
    for each in frames:
        tracker.update(each)
    return np.linalg.norm(tracker.trace.shifts_mm[-len(frames) :] - np.outer(right_mm, (1, 0)), axis=1)


def test_the_anatomy_is_searched_once_and_then_followed_while_the_speckle_is_new_in_every_frame():
    tracker, path_mm = Tracker(frame(), TARGET), [3, 3.5, 4, 5, 6, 6]
    assert errors_mm(tracker, [frame(mm, 2 + n) for n, mm in enumerate(path_mm)], path_mm).max() < 1.5
    assert {point.level for point in tracker.trace.points} == {"anatomy"}
    assert [tracker.update(frame(mm, age)).features["searched"] for mm, age in ((6.5, 20), (-9, 22))] == [0, 1]
    assert tracker.trace.shifts_mm[-1] == pytest.approx((-9, 0), abs=1)


def test_key_frames_carry_the_target_through_many_renewals_without_drift_and_the_reference_is_taken_up_again():
    tracker, path_mm = Tracker(frame(), TARGET), 5 * np.sin(np.arange(80) / 6)
    errors = errors_mm(tracker, [frame(mm, n / 12) for n, mm in enumerate(path_mm)], path_mm)
    levels = [point.level for point in tracker.trace.points]
    assert np.nanmax(errors) < 1 and levels[0] == "speckle" and levels.count("key frame") > 30
    # One frame passes through rest, where faint anatomy cannot be told from the view's own clutter.
    assert np.sum(errors <= [point.error_bound_mm or 0 for point in tracker.trace.points]) >= len(errors) - 1
    assert errors_mm(tracker, [frame(2.5, 0.05)], [2.5]) < 0.1 and tracker.trace.points[-1].level == "speckle"


def test_a_slow_turn_is_followed_far_past_the_reach_of_one_search():
    tracker = Tracker(frame(), TARGET)
    results = [tracker.update(frame(4, 2 + n, 2.5 * n)) for n in range(17)]
    assert results[-1].verdict == "accept" and results[-1].rotation_lps_deg[2] == pytest.approx(40, abs=3)
    assert np.nanmax(abs(tracker.trace.shifts_mm - (4, 0))) < 1


def test_another_patient_is_no_position_at_any_level_even_if_their_own_frames_agree():
    tracker = Tracker(frame(), TARGET)
    assert errors_mm(tracker, [frame(5, 3 + n / 50) for n in range(3)], [5] * 3).max() < 1
    assert tracker.trace.points[-1].level == "key frame"
    others = [frame(5, 9 + n / 50, patient=patient) for patient in range(1, 6) for n in range(2)]
    assert np.isnan(errors_mm(tracker, others, [5] * 10)).all()


@pytest.mark.parametrize("clutter", [0.6, 0.8, 2])
def test_a_standing_pattern_is_no_still_target_when_the_speckle_is_new_in_every_frame(clutter):
    tracker, path_mm = Tracker(frame(clutter=clutter), TARGET), [0, 0, 0, 4, 4, 9, 9, 15]
    errors = errors_mm(tracker, [frame(mm, 2 + n, clutter=clutter) for n, mm in enumerate(path_mm)], path_mm)
    assert not (errors > 2).any()


@pytest.mark.parametrize("patient", [8242, 8246, 20012, 20018, 20026])
def test_a_slow_drift_of_renewed_speckle_under_clutter_is_not_accepted_as_none(patient):
    run = tracking_inputs.drift_under_clutter(patient, 2, keep=False)
    tracker = Tracker(run.frames[0], run.target)
    results = [tracker.update(each) for each in run.frames[1:]]
    assert results[0].verdict == "accept"
    for result, pose in zip(results, run.poses[1:], strict=True):
        assert result.verdict != "accept" or rigid.difference(result.fixed_to_moving, pose, result.centre_lps)[0] < 2


def test_a_quick_move_of_a_few_millimetres_needs_no_search():
    tracker = Tracker(frame(), TARGET)
    results = [tracker.update(frame(mm, 0.05)) for mm in (0.1, 4.5)]
    assert [result.features["searched"] for result in results] == [1, 0]
    assert tracker.trace.shifts_mm[-1] == pytest.approx((4.5, 0), abs=0.1)


def test_after_a_short_loss_the_anatomy_is_taken_up_nearby_but_a_stranger_is_not():
    tracker = Tracker(frame(), TARGET)
    frames = frame(4, 2), frame(4, 4, patient=1), frame(4, 6, patient=2), frame(5, 8)
    assert np.isnan(errors_mm(tracker, frames[:3], [4] * 3)).tolist() == [False, True, True]
    result = tracker.update(frames[3])
    assert result.verdict == "accept" and not result.features["searched"]


def test_a_target_that_is_lost_far_out_is_sought_there_and_at_home_in_turn():
    tracker, path_mm = Tracker(frame(), TARGET, tolerance_mm=5), [16, 24, -14, -14]
    errors = errors_mm(tracker, [frame(mm, 2 + 2 * n) for n, mm in enumerate(path_mm)], path_mm)
    assert (errors < 1.5).tolist() == [True, True, False, True]


def test_a_probe_that_is_put_down_anew_is_followed_in_the_room():
    session = pelvis_session(7701, "ordinary", 2, 0.4, replaced_at=2)
    tracker = Tracker(session.reference, session.target)
    for index in range(1, 8):
        result = tracker.update(session.frame(index))
        assert result.verdict == "accept"
        assert rigid.difference(result.fixed_to_moving, session.poses[index], result.centre_lps)[0] < 1.5
    assert [point.level for point in tracker.trace.points[:3]] == ["speckle", "anatomy", "key frame"]


def test_the_planning_scan_serves_as_the_reference_for_a_sweep_of_another_size():
    case = pelvis_case(7700, 1)
    smaller = replace(case.moving, voxels=case.moving.voxels[:90, :95].copy())
    result = Tracker(case.fixed, case.target, tolerance_mm=3).update(smaller)
    assert result.verdict == "accept" and case.error(result.fixed_to_moving)[0] < result.error_bound_mm


def test_a_real_run_whose_speckle_fades_is_followed_along_its_outlines(data):
    frames, target, outlines_mm = list(transperineal.runs(1, held_out=False))[1]
    tracker = Tracker(frames[0], target)
    for each in frames[1:]:
        tracker.update(each)
    apart_mm = np.linalg.norm(tracker.trace.shifts_mm - outlines_mm[1:, :2], axis=1)
    rescued = [point for point in tracker.trace.points if point.shift_mm and point.level != "speckle"]
    assert len(rescued) >= 5 and np.nanmax(apart_mm) < 3.5
