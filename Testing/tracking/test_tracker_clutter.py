"""Patterns that stay with the probe must not pass for a still target."""

from dataclasses import replace

import numpy as np
import pytest
from made_speckle import CENTRE, PIXEL_MM, SIDE, TARGET, TISSUE, assert_found, frame_maker, grain, speckle
from scipy import ndimage

from USRegQALib import Box, Image, Tracker
from USRegQALib.imaging import rigid

frame = pytest.fixture(frame_maker, name="frame")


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
    # Toward the end, chance often changes the broad brightness as much as a hidden drift would.
    found = abs(tracker.trace.shifts_mm).max(axis=1) < 0.1
    assert found[:20].all() and found.sum() >= 30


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
