"""Frames that can give no position: strangers, look-alikes and faulty exports."""

from dataclasses import replace

import numpy as np
import pytest
from made_speckle import CENTRE, ORIGIN, PIXEL_MM, SIDE, TARGET, TISSUE, assert_found, frame_maker, speckle
from scipy import ndimage

from USRegQALib import Box, Image, InputError, Tracker
from USRegQALib.imaging import rigid
from USRegQALib.radiotherapy.tracking.summary import summarise

frame = pytest.fixture(frame_maker, name="frame")


@pytest.mark.parametrize("side_mm", [6, 14, 30])
def test_other_tissue_is_never_accepted(frame, side_mm):
    tracker = Tracker(frame(), Box(rigid.compose(CENTRE), (side_mm, side_mm, 1)))
    assert_found(tracker.update(frame(1, 1)), 1, 1)
    assert not [seed for seed in range(10, 50) if tracker.update(frame(tissue=speckle(seed))).verdict == "accept"]


def test_a_peak_of_the_search_that_chance_could_reach_is_not_the_target(frame):
    tracker = Tracker(frame(tissue=speckle(3)), Box(rigid.compose(CENTRE), (20, 20, 1)))
    assert {tracker.update(frame(tissue=speckle(seed))).verdict for seed in range(100, 200)} == {"reject"}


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


def test_a_repeating_pattern_is_not_accepted(frame):
    tiles = np.tile(speckle(5, (20, 20)), (10, 10))
    result = Tracker(frame(tissue=tiles), TARGET).update(frame(7, 0, tiles))
    assert result.verdict == "review" and "Another alignment" in result.reasons[0]


def test_a_short_search_still_sees_a_look_alike_beyond_its_reach(frame):
    twice = np.tile(speckle(5, (SIDE, 30)), (1, 7))[:, :SIDE]
    result = Tracker(frame(tissue=twice), TARGET, search_mm=5).update(frame(1, 0, twice))
    assert result.verdict == "review" and "Another alignment" in result.reasons[0]


@pytest.mark.parametrize("seed", range(6))
def test_a_row_of_wires_is_never_accepted_a_pitch_away(frame, seed):
    down, right = np.ogrid[:SIDE, :SIDE]
    wires = 4 * np.exp(-(((right % 20 - 10) / 3) ** 2) - ((down % 24 - 4) / 2) ** 2)
    tracker = Tracker(frame(tissue=wires + 0.4 * speckle(seed)), TARGET)
    for number, right_mm in enumerate((0, 10, 7, -10)):
        result = tracker.update(frame(right_mm, 0, wires + 0.4 * speckle(100 + 4 * seed + number)))
        assert result.verdict != "accept"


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
