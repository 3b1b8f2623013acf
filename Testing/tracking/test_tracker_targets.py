"""Which part of a generous or hollow target the tracker follows."""

import numpy as np
import pytest
from made_speckle import CENTRE, PIXEL_MM, SIDE, TARGET, TISSUE, assert_found, frame_maker, speckle
from scipy import ndimage

from USRegQALib import Box, Tracker
from USRegQALib.imaging import rigid

frame = pytest.fixture(frame_maker, name="frame")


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
