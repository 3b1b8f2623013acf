"""The tracker following lasting speckle: searches, states, resets and options."""

import gc
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_speckle import CENTRE, ORIGIN, PIXEL_MM, SIDE, TARGET, TISSUE, assert_found, frame_maker, speckle
from scipy import ndimage

from USRegQALib import Box, Image, InputError, Tracker
from USRegQALib.imaging import rigid

frame = pytest.fixture(frame_maker, name="frame")


@given(st.floats(-18, 18), st.floats(-18, 18))
def test_any_shift_within_the_search_is_found(right_mm, down_mm):
    moved = ndimage.shift(TISSUE, (down_mm / PIXEL_MM, right_mm / PIXEL_MM), mode="grid-wrap")
    fixed, moving = (Image.from_array(each, PIXEL_MM, ORIGIN) for each in (TISSUE, 3 * moved + 7))
    assert_found(Tracker(fixed, TARGET).update(moving), right_mm, down_mm)


def test_a_volume_that_rotates_and_shifts_is_followed_in_patient_words():
    tissue, middle = speckle(2, (64, 64, 64)), np.full(3, 31.5)
    tracker = Tracker(
        Image.from_array(tissue, 1.0, (200, 0, -90)), Box(rigid.compose(np.add(middle, (200, 0, -90))), [24] * 3)
    )
    rotated = ndimage.rotate(tissue, -4, axes=(2, 1), reshape=False)
    result = tracker.update(Image.from_array(np.roll(rotated, (5, 4, 3), (0, 1, 2)), 1.0, (200, 0, -90)), 10)
    assert_found(result, 3, 4, 5)
    np.testing.assert_allclose(result.rotation_lps_deg, (0, 0, 4), atol=0.2)
    assert result.dispersion_mm < result.error_bound_mm < 0.5
    assert tracker.state(10).detail.startswith("3.0 mm left, 4.0 mm posterior, 5.0 mm superior")


def test_the_search_runs_only_when_the_last_pose_stops_convincing(frame):
    tracker = Tracker(frame(), TARGET)
    results = [tracker.update(frame(mm, 0)) for mm in (0.2, 0.5, 0.9, 16, 16.3)]
    assert [result.features["searched"] for result in results] == [1, 0, 0, 1, 0]
    assert_found(results[-1], 16.3, 0)


def test_the_frame_after_one_that_could_not_be_read_is_searched(frame):
    tracker = Tracker(frame(), TARGET)
    tracker.update(frame())
    tracker.miss("The file is cut short.")
    assert [tracker.update(frame()).features["searched"] for _ in range(2)] == [1, 0]


@pytest.mark.parametrize("rotation_deg", [-15, -10, 3, 10, 15])
def test_a_jump_with_a_rotation_is_found(frame, rotation_deg):
    rotated = ndimage.rotate(TISSUE, -rotation_deg, reshape=False, mode="grid-wrap")
    middle = Box(rigid.compose(CENTRE - (PIXEL_MM / 2, PIXEL_MM / 2, 0)), (30, 30, 1))
    result = Tracker(frame(), middle).update(frame(-11, 14, rotated))
    assert_found(result, -11, 14)
    assert result.rotation_lps_deg[2] == pytest.approx(rotation_deg, abs=0.3)


def test_moved_lost_and_silent_are_told_apart_and_the_target_is_found_again(frame):
    tracker = Tracker(frame(), TARGET, hold_s=1)
    images = frame(1, 0), frame(0, 5), frame(0, 5), frame(tissue=speckle(9)), frame(-15, 0)
    states = []
    for time_s, image in enumerate(images):
        tracker.update(image, time_s)
        states.append(tracker.state(time_s + 0.5))
    assert [state.status for state in states] == ["tracking", "beyond threshold", "moved", "unreliable", "moved"]
    assert "lost" in states[3].detail and states[3].shift_mm is None
    assert tracker.trace.points[3].fixed_to_moving is None
    assert states[4].shift_mm == pytest.approx((-15, 0), abs=0.1)
    assert tracker.state(8).status == "no new frame"


def test_a_target_lost_on_one_side_is_found_on_the_other(frame):
    tracker = Tracker(frame(), TARGET)
    assert_found(tracker.update(frame(15, 0)), 15, 0)
    assert_found(tracker.update(frame(-15, 0)), -15, 0)


def test_a_live_frame_that_repeats_is_a_frozen_scanner_even_if_its_clock_ticks(frame):
    tissue = np.pad(np.ones((1, SIDE - 20, SIDE), bool), ((0, 0), (20, 0), (0, 0)))
    tracker, live = Tracker(replace(frame(), tissue=tissue), TARGET), frame(1, 0)
    assert_found(tracker.update(live, 0), 1, 0)
    live.voxels[0, :10] = 255
    assert tracker.update(live, 1).verdict == "reject"
    assert tracker.state(1).status == "no new frame" and "frozen" in tracker.state(1).detail
    live.voxels[:] = frame(1, 0).voxels
    assert_found(tracker.update(live, 2), 1, 0)


def test_a_recording_may_repeat_a_frame_but_not_for_long(frame):
    tracker, still = Tracker(frame(), TARGET, live=False, timeout_s=2), frame()
    for time_s in range(5):
        tracker.update(still, time_s)
    assert [point.outcome for point in tracker.trace.points] == ["position"] * 3 + ["frozen"] * 2


def test_the_reference_survives_a_source_that_reuses_its_buffer(frame):
    buffer = frame()
    tracker = Tracker(buffer, TARGET)
    buffer.voxels[:] = frame(12, -7).voxels
    assert_found(tracker.update(buffer), 12, -7)


def test_a_reset_carries_the_target_along_and_is_recorded(frame):
    tracker = Tracker(frame(), TARGET, hold_s=0)
    tracker.update(frame(8, -6), 0)
    reset = tracker.reset_reference()
    assert reset.centre_lps == pytest.approx((158, -6, 0), abs=0.1)
    assert_found(tracker.update(frame(9, -6), 1), 1, 0)
    assert (tracker.trace.resets, tracker.trace.statuses) == ([reset], ["moved", "tracking"])


def test_a_reset_on_a_frame_without_the_target_changes_nothing(frame):
    tracker = Tracker(frame(), TARGET)
    with pytest.raises(InputError, match="cannot be found"):
        tracker.reset_reference(frame(tissue=speckle(9)))
    assert_found(tracker.update(frame(3, 0)), 3, 0)
    assert not tracker.trace.resets


def test_a_reset_to_a_slice_in_another_plane_is_refused_since_its_shifts_would_be_misnamed(frame):
    def axial(image):
        return replace(image, patient_axes=True)

    tracker = Tracker(axial(frame()), TARGET)
    with pytest.raises(InputError, match="other axes"):
        tracker.reset_reference(
            axial(frame()).moved(rigid.compose((0, 0, 0), (90, 0, 0), CENTRE)), Box(TARGET.box_to_lps, [30] * 3)
        )
    assert_found(tracker.update(axial(frame(0, 3))), 0, 3)
    assert not tracker.trace.resets


def test_a_moving_probe_does_not_move_a_still_target_in_the_room(frame):
    tracker = Tracker(frame(), TARGET)
    assert_found(tracker.update(frame(-6, 2).moved(rigid.compose((6, -2, 0)))), 0, 0)
    assert "left the reference's plane" in tracker.update(frame().moved(rigid.compose((0, 0, 4)))).reasons[0]


def test_the_options_are_honoured(frame):
    fixed, moving = frame(), frame(2, 1)
    np.testing.assert_allclose(
        Tracker(fixed, TARGET, motion="translation").update(moving).rotation_lps_deg, 0, atol=1e-9
    )
    assert Tracker(fixed, TARGET, tolerance_mm=0.02).update(moving).verdict == "review"
    assert Tracker(fixed, TARGET, search_mm=5).update(frame(18, 0)).verdict == "reject"
    np.testing.assert_array_equal(*(Tracker(fixed, TARGET).update(moving).fixed_to_moving for _ in range(2)))
    with pytest.raises(InputError, match="no tracking option 'method'"):
        Tracker(fixed, method="cnn")


def test_memory_grows_by_the_trace_alone(frame):
    frames, tracker, held = [frame(mm / 4, 0) for mm in range(4)], Tracker(frame(), TARGET), []
    tracker.update(frames[3])
    tracemalloc.start()
    for _ in range(2):
        for image in frames * 50:
            tracker.update(image)
        gc.collect()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[1] - held[0] < 200 * 1500


def test_the_seed_changes_the_dispersion_and_nothing_else(frame):
    fixed, moving = frame(), frame(4, 1, TISSUE + speckle(15))
    one, other = (Tracker(fixed, TARGET, seed=seed).update(moving) for seed in (0, 7))
    np.testing.assert_array_equal(one.fixed_to_moving, other.fixed_to_moving)
    assert (one.reasons, one.error_bound_mm, one.features) == (other.reasons, other.error_bound_mm, other.features)
    assert one.dispersion_mm != other.dispersion_mm
