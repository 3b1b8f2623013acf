"""The tracker's behaviour, on speckle that SciPy moves, apart from the project's phantom and resampler."""

import gc
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from USRegQALib import Box, Image, InputError, Tracker
from USRegQALib.imaging import rigid
from USRegQALib.radiotherapy.tracking.summary import summarise

PIXEL_MM, SIDE, ORIGIN = 0.5, 200, (100.0, -50.0)
CENTRE = np.array([150.0, 0.0, 0.0])
TARGET = Box(rigid.compose(CENTRE), (30, 30, 1))


def speckle(seed, shape=(SIDE, SIDE)):
    white = np.random.default_rng(seed).normal(size=(2, *shape))
    fine, broad = (
        ndimage.gaussian_filter(each, sigma, mode="wrap") for each, sigma in zip(white, (1.2, 5), strict=True)
    )
    return fine / fine.std() + broad / broad.std()


TISSUE = speckle(0)


@pytest.fixture
def frame():
    """Makes the tissue moved right and down by so many mm, each time with new noise."""
    rng = np.random.default_rng(1)

    def make(right_mm=0.0, down_mm=0.0, tissue=TISSUE):
        moved = ndimage.shift(tissue, (down_mm / PIXEL_MM, right_mm / PIXEL_MM), mode="grid-wrap")
        pixels = np.clip(120 + 25 * moved + rng.normal(0, 6, moved.shape), 1, 255)
        return Image.from_array(pixels.astype(np.uint8), PIXEL_MM, ORIGIN)

    return make


def assert_found(result, *shift_mm):
    assert result.verdict == "accept", result.reasons
    np.testing.assert_allclose(result.shift_lps_mm[: len(shift_mm)], shift_mm, atol=0.1)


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


@pytest.mark.parametrize("side_mm", [6, 14, 30])
def test_other_tissue_is_never_accepted(frame, side_mm):
    tracker = Tracker(frame(), Box(rigid.compose(CENTRE), (side_mm, side_mm, 1)))
    assert_found(tracker.update(frame(1, 1)), 1, 1)
    assert not [seed for seed in range(10, 50) if tracker.update(frame(tissue=speckle(seed))).verdict == "accept"]


def test_a_peak_of_the_search_that_chance_could_reach_is_not_the_target(frame):
    tracker = Tracker(frame(tissue=speckle(3)), Box(rigid.compose(CENTRE), (20, 20, 1)))
    assert {tracker.update(frame(tissue=speckle(seed))).verdict for seed in range(100, 200)} == {"reject"}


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


@pytest.mark.parametrize(
    ("pixels", "cause"),
    [
        (np.zeros((SIDE, SIDE)), "blank"),
        (np.full((SIDE, SIDE), np.nan), "blank"),
        (TISSUE[:50], "200 x 50"),
        (None, "not an"),
    ],
)
def test_a_bad_frame_is_marked_and_the_run_goes_on(frame, pixels, cause):
    tracker = Tracker(frame(), TARGET)
    for time_s in (0, 1):
        result = tracker.update(
            None if pixels is None else Image.from_array(pixels, PIXEL_MM, ORIGIN), time_s, skipped=3
        )
        assert result.verdict == "reject" and cause in result.reasons[0]
        assert tracker.state(time_s).status == "unreliable"
    assert_found(tracker.update(frame(2, 1), 2), 2, 1)
    assert summarise(tracker.trace).skipped_frames == 6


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


@pytest.mark.parametrize("right_mm", [0.6, 1.2, 2.5, 6])
def test_text_that_stands_still_does_not_hold_the_target(frame, right_mm):
    def lettered(image):
        image.voxels[0, 90:102, 80:120][np.random.default_rng(3).random((6, 20)).repeat(2, 0).repeat(2, 1) < 0.4] = 255
        return image

    tracker = Tracker(lettered(frame()), TARGET)
    tracker.update(lettered(frame()))
    result = tracker.update(lettered(frame(right_mm, 0)))
    assert result.verdict == "accept"
    assert abs(result.shift_lps_mm[0] - right_mm) < min(0.3, result.error_bound_mm)


def test_echoes_that_stay_with_the_probe_in_a_shadow_are_not_taken_for_a_still_target(frame):
    def shadowed(image):
        image.voxels[0, :, :108] = np.clip(45 + 14 * speckle(4)[:, :108], 1, 255)
        return image

    tracker = Tracker(shadowed(frame()), TARGET)
    assert_found(tracker.update(shadowed(frame())), 0, 0)
    for down_mm in (4, 9, 30):
        result = tracker.update(shadowed(frame(0, down_mm)))
        assert result.verdict != "accept" or abs(result.shift_lps_mm[1] - down_mm) < 0.5


def test_bright_clutter_that_stays_when_the_tissue_has_gone_is_not_taken_for_a_still_target(frame):
    clutter = 0.7 * speckle(6)
    tracker = Tracker(frame(tissue=TISSUE + clutter), Box(rigid.compose(CENTRE), (70, 70, 1)))
    assert_found(tracker.update(frame(tissue=1.4 * (TISSUE + clutter) + 0.5 * speckle(7))), 0, 0)
    result = tracker.update(frame(tissue=speckle(8) + clutter))
    assert result.verdict == "review" and "stay with the probe" in result.reasons[0]


def cluttered(frame, strength, right_mm=0, down_mm=0):
    moved = np.roll(TISSUE, (round(down_mm / PIXEL_MM), round(right_mm / PIXEL_MM)), (0, 1))
    return frame(tissue=0.7 * (moved + strength * speckle(6)))


@pytest.mark.parametrize("right_mm", [3, 12])
def test_clutter_stronger_than_the_tissue_is_not_accepted_while_the_tissue_shows_elsewhere(frame, right_mm):
    tracker = Tracker(cluttered(frame, 1.25), TARGET)
    result = tracker.update(cluttered(frame, 1.25, right_mm))
    assert result.verdict == "review" and "stay with the probe" in result.reasons[-1]


def test_a_target_that_crosses_to_the_other_side_is_not_mistaken_for_the_clutter_between(frame):
    tracker = Tracker(cluttered(frame, 0.75), TARGET)
    assert_found(tracker.update(cluttered(frame, 0.75, 15)), 15, 0)
    assert_found(tracker.update(cluttered(frame, 0.75, -15)), -15, 0)


def test_a_match_at_rest_that_loses_half_its_agreement_at_once_is_not_accepted(frame):
    tracker = Tracker(frame(tissue=0.7 * (TISSUE + speckle(6))), TARGET)
    assert_found(tracker.update(frame(tissue=0.7 * (TISSUE + speckle(6) + grain(7, 0.6)))), 0, 0)
    result = tracker.update(frame(tissue=0.7 * (speckle(8) + speckle(6))))
    assert result.metric > 0.45
    assert result.verdict == "review" and "stay with the probe" in result.reasons[0]


def test_a_repeating_pattern_is_not_accepted(frame):
    tiles = np.tile(speckle(5, (20, 20)), (10, 10))
    result = Tracker(frame(tissue=tiles), TARGET).update(frame(7, 0, tiles))
    assert result.verdict == "review" and "Another alignment" in result.reasons[0]


def test_a_short_search_still_sees_a_look_alike_beyond_its_reach(frame):
    twice = np.tile(speckle(5, (SIDE, 30)), (1, 7))[:, :SIDE]
    result = Tracker(frame(tissue=twice), TARGET, search_mm=5).update(frame(1, 0, twice))
    assert result.verdict == "review" and "Another alignment" in result.reasons[0]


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


def gland_in_bed(gland_mm, bed_mm=(0, 0), radius_mm=15):
    """A disc of tissue at the target's centre, and the tissue around it, each moved right and down by so many mm."""

    def moved(values, mm):
        return ndimage.shift(values, np.divide(mm[::-1], PIXEL_MM), mode="grid-wrap")

    down, right = np.ogrid[:SIDE, :SIDE]
    inside = moved(1.0 * (np.hypot(down - SIDE / 2, right - SIDE / 2) * PIXEL_MM < radius_mm), gland_mm)
    return inside * moved(TISSUE, gland_mm) + (1 - inside) * moved(speckle(11), bed_mm)


GENEROUS = Box(rigid.compose(CENTRE), (52, 52, 1))


@pytest.mark.parametrize("following", [0, 0.5])
def test_a_generous_box_gives_the_motion_of_the_organ_in_its_middle(frame, following):
    tracker = Tracker(frame(tissue=gland_in_bed((0, 0))), GENEROUS)
    for shift_mm in np.array([(0, 0), (0.5, 0), (1.2, 0), (2.5, 1), (6, -4), (6.3, -4), (-5, 9), (0, 0)]):
        result = tracker.update(frame(tissue=gland_in_bed(shift_mm, following * shift_mm)))
        assert result.verdict == "accept", (shift_mm, result.reasons)
        assert np.linalg.norm(result.shift_lps_mm[:2] - shift_mm) < result.error_bound_mm < 1


def test_an_organ_that_stays_while_its_surroundings_move_is_still(frame):
    tracker = Tracker(frame(tissue=gland_in_bed((0, 0))), GENEROUS)
    assert_found(tracker.update(frame(tissue=gland_in_bed((0, 0), (7, 0)))), 0, 0)


def test_surroundings_that_match_without_the_organ_are_no_position(frame):
    tracker = Tracker(frame(tissue=gland_in_bed((0, 0))), GENEROUS)
    without = np.where(abs(gland_in_bed((0, 0)) - TISSUE) < 1e-6, speckle(12), speckle(11))
    result = tracker.update(frame(3, 0, without))
    assert result.verdict == "review" and "middle of the target" in result.reasons[0]


def test_a_target_with_no_echoes_in_its_middle_is_followed_by_its_wall(frame):
    hollow = np.where(abs(gland_in_bed((0, 0)) - TISSUE) < 1e-6, -4.2, speckle(11))
    tracker = Tracker(frame(tissue=hollow), GENEROUS)
    assert_found(tracker.update(frame(tissue=hollow)), 0, 0)
    assert_found(tracker.update(frame(6, -3, hollow)), 6, -3)


def test_without_a_target_the_whole_view_is_followed_and_the_reasons_say_so(frame):
    result = Tracker(frame()).update(frame(3, 1))
    assert_found(result, 3, 1)
    assert "fills most of the view" in result.reasons[-1]
    assert "view" not in " ".join(Tracker(frame(), TARGET).update(frame(3, 1)).reasons)


@pytest.mark.parametrize("seed", range(6))
def test_a_row_of_wires_is_never_accepted_a_pitch_away(frame, seed):
    down, right = np.ogrid[:SIDE, :SIDE]
    wires = 4 * np.exp(-(((right % 20 - 10) / 3) ** 2) - ((down % 24 - 4) / 2) ** 2)
    tracker = Tracker(frame(tissue=wires + 0.4 * speckle(seed)), TARGET)
    for number, right_mm in enumerate((0, 10, 7, -10)):
        result = tracker.update(frame(right_mm, 0, wires + 0.4 * speckle(100 + 4 * seed + number)))
        assert result.verdict != "accept"


@pytest.mark.parametrize("grey_levels", [50, 90])
def test_reverberation_neither_holds_a_target_that_moves_nor_hides_one_that_is_still(frame, grey_levels):
    down, right = np.ogrid[:SIDE, :SIDE]
    range_mm = PIXEL_MM * np.hypot(down + 60, right - SIDE / 2)
    arcs = grey_levels * np.exp(-0.5 * ((range_mm % 8 - 4) / 0.8) ** 2)

    def marked(*shift_mm):
        image = frame(*shift_mm, 0.5 * TISSUE - 1)
        return replace(image, voxels=np.minimum(image.voxels + arcs, 255).astype(np.uint8))

    tracker = Tracker(marked(0, 0), TARGET)
    for shift_mm in ((0, 0), (0, 2.5), (6, 0), (1, 8), (0, 0)):
        assert_found(tracker.update(marked(*shift_mm)), *shift_mm)


@pytest.mark.parametrize("right_mm", [3, 8, 30])
def test_fine_clutter_of_twice_the_tissues_strength_is_accepted_only_while_the_target_is_still(frame, right_mm):
    grain = ndimage.gaussian_filter(np.random.default_rng(13).normal(size=(SIDE, SIDE)), 1.2)

    def marked(mm):
        return frame(tissue=0.6 * (np.roll(TISSUE, round(mm / PIXEL_MM), 1) + 2 * grain / grain.std()))

    tracker = Tracker(marked(0), TARGET)
    assert_found(tracker.update(marked(0)), 0, 0)
    result = tracker.update(marked(right_mm))
    assert result.verdict == "review" and "stay with the probe" in result.reasons[-1]
    assert_found(tracker.update(marked(0)), 0, 0)


@pytest.mark.parametrize(
    ("change", "cause"), [(np.fliplr, "mirrored"), (np.flipud, "mirrored"), (np.transpose, "swapped")]
)
def test_a_frame_in_another_layout_is_no_position_although_the_anatomy_is_symmetrical(frame, change, cause):
    anatomy = 0.6 * (TISSUE + change(TISSUE)) + 0.6 * speckle(14)
    tracker = Tracker(frame(tissue=anatomy), TARGET)
    result = tracker.update(frame(2, 2, change(anatomy)))
    assert result.verdict == "review" and cause in result.reasons[0]
    assert_found(tracker.update(frame(2, 2, anatomy)), 2, 2)


@pytest.mark.parametrize("zoom", [(1, 0.9), (1.1, 1), (1, 1.1)])
def test_a_frame_that_is_stretched_by_a_tenth_is_no_position(frame, zoom):
    tissue = ndimage.gaussian_filter(TISSUE, 1.5)
    stretched = ndimage.affine_transform(tissue, np.diag(zoom), SIDE / 2 * (1 - np.array(zoom)), mode="grid-wrap")
    tracker = Tracker(frame(tissue=tissue), TARGET)
    assert_found(tracker.update(frame(3, 0, tissue)), 3, 0)
    result = tracker.update(frame(3, 0, stretched))
    assert result.verdict == "review" and "stretched by" in result.reasons[0]


def test_a_frame_with_another_spacing_is_no_position_until_the_reference_is_reset(frame):
    def deeper(right_mm):
        pixels = ndimage.affine_transform(frame(right_mm, 0).voxels[0], np.diag((1.1, 1.1)), mode="grid-wrap")
        return Image.from_array(pixels, 1.1 * PIXEL_MM, ORIGIN)

    tracker = Tracker(frame(), TARGET)
    result = tracker.update(deeper(0))
    assert result.verdict == "review" and "spacing differs from the reference's by 10%" in result.reasons[0]
    tracker.reset_reference()
    assert_found(tracker.update(deeper(4)), 4, 0)


def test_a_frame_with_another_patient_id_is_rejected_and_cannot_become_the_reference(frame):
    tracker = Tracker(replace(frame(), patient_id="A17"), TARGET)
    result = tracker.update(replace(frame(), patient_id="B42"))
    assert result.verdict == "reject" and "patient ID" in result.reasons[0] and "B42" not in result.reasons[0]
    with pytest.raises(InputError, match="patient ID"):
        tracker.reset_reference(replace(frame(), patient_id="B42"), TARGET)
    assert_found(tracker.update(replace(frame(1, 0), patient_id="A17")), 1, 0)
    assert_found(tracker.update(frame(2, 0)), 2, 0)


def test_the_seed_changes_the_dispersion_and_nothing_else(frame):
    fixed, moving = frame(), frame(4, 1, TISSUE + speckle(15))
    one, other = (Tracker(fixed, TARGET, seed=seed).update(moving) for seed in (0, 7))
    np.testing.assert_array_equal(one.fixed_to_moving, other.fixed_to_moving)
    assert (one.reasons, one.error_bound_mm, one.features) == (other.reasons, other.error_bound_mm, other.features)
    assert one.dispersion_mm != other.dispersion_mm


def grain(seed, sigma):
    smooth = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(SIDE, SIDE)), sigma, mode="wrap")
    return smooth / smooth.std()


def under_clutter(frame, right_mm, echo=0.3):
    """The tissue has a sixth of the clutter's power, so the best match stays at rest wherever it goes."""
    moved = ndimage.shift(TISSUE, (0, right_mm / PIXEL_MM), mode="grid-wrap")
    return frame(tissue=echo * moved + grain(13, 1.5))


WIDE = Box(rigid.compose(CENTRE), (40, 40, 1))


def test_a_slow_drift_under_strong_clutter_is_noticed_before_it_matters(frame):
    tracker, drift_mm = Tracker(under_clutter(frame, 0), WIDE), np.arange(0, 5, 0.1)
    results = [tracker.update(under_clutter(frame, mm)) for mm in drift_mm]
    assert [result.verdict for result in results[:4]] == ["accept"] * 4
    for mm, result in zip(drift_mm, results, strict=True):
        assert result.verdict != "accept" or abs(result.shift_lps_mm[0] - mm) < max(result.error_bound_mm, 0.7), mm
    assert "stay with the probe" in results[-1].reasons[0]
    assert_found(tracker.update(under_clutter(frame, 0)), 0, 0)


@pytest.mark.parametrize("right_mm", [2.2, 4, 12])
def test_tissue_that_has_moved_under_strong_clutter_by_the_first_frame_is_not_taken_for_still(frame, right_mm):
    result = Tracker(under_clutter(frame, 0), WIDE).update(under_clutter(frame, right_mm))
    assert result.verdict == "review" and "stay with the probe" in result.reasons[-1]


def test_faint_tissue_that_leaves_the_view_under_strong_clutter_is_not_taken_for_still(frame):
    tracker = Tracker(frame(tissue=0.3 * grain(20, 1.2) + grain(13, 1.5)), WIDE)
    assert_found(tracker.update(frame(tissue=0.3 * grain(20, 1.2) + grain(13, 1.5))), 0, 0)
    assert tracker.update(frame(tissue=0.3 * grain(21, 1.2) + grain(13, 1.5))).verdict == "review"


def test_a_target_that_is_perfectly_still_is_followed_while_its_speckle_is_slowly_renewed(frame):
    tracker = Tracker(frame(), TARGET)
    for number, renewal in enumerate(np.linspace(0.3, 0.9, 40)):
        tracker.update(frame(tissue=TISSUE + renewal * grain(30 + number, 0.6)))
    # Now and then, chance changes the broad brightness as much as a hidden drift would.
    assert np.count_nonzero(abs(tracker.trace.shifts_mm).max(axis=1) < 0.1) >= 39


def test_a_volume_under_strong_clutter_is_accepted_only_while_it_is_still_against_a_tracked_probe():
    rng = np.random.default_rng(4)
    tissue, clutter = (ndimage.gaussian_filter(rng.normal(size=(64, 64, 64)), 0.9, mode="wrap") for _ in range(2))

    def volume(voxels, origin=(0, 0, 0)):
        values = 0.3 * np.roll(tissue, voxels, 0) + clutter + rng.normal(0, 0.04, tissue.shape)
        return Image.from_array(values, 1.0, origin)

    tracker = Tracker(volume(0), Box(rigid.compose([31.5] * 3), [30] * 3))
    assert tracker.update(volume(3)).verdict == "review"
    assert_found(tracker.update(volume(0)), 0, 0, 0)
    assert_found(tracker.update(volume(0, (1, 0, 0))), 1, 0, 0)
    assert tracker.update(volume(-3, (0, 0, 3))).verdict == "review"
