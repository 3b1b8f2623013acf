"""What the contour adds to the planning scan, on balls whose edge is known."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from USRegQALib import register
from USRegQALib.imaging import rigid
from USRegQALib.imaging.resample import resample
from USRegQALib.phantom import targets
from USRegQALib.phantom.pairs import pelvis_case
from USRegQALib.registration import outline as module
from USRegQALib.registration.outline import outline

RADII = np.linalg.norm(np.indices((44, 44, 44)) - 21.5, axis=0)
BALL, SEEN = RADII < 12, np.ones(RADII.shape, bool)
EDGE = np.sign(12 - RADII) * np.exp(-abs(RADII - 12) / 2)


def noise(seed):
    return np.random.default_rng(seed).normal(size=RADII.shape)


@settings(max_examples=5)
@given(st.sampled_from([-1, 1]), st.integers(0, 100))
def test_an_edge_of_either_sign_is_recovered_from_under_ten_times_its_noise(sign, seed):
    detail = 0.1 * sign * EDGE + noise(seed)
    assert sign * np.corrcoef(detail.ravel(), EDGE.ravel())[0, 1] < 0.04
    assert sign * np.corrcoef(outline(detail, BALL, SEEN).ravel(), EDGE.ravel())[0, 1] > 0.5


def test_a_contour_beside_the_edge_adds_next_to_nothing():
    beside, on = (outline(EDGE, np.roll(BALL, points, 0), SEEN).std() for points in (6, 0))
    assert beside < 0.25 * on


def test_nothing_is_added_where_unseen_or_far_from_the_contour():
    seen = np.indices(RADII.shape)[0] > 20
    added = outline(EDGE + 1, BALL, seen)
    assert added[seen & (abs(RADII - 12) < 1)].all()
    assert not added[~seen | (abs(RADII - 12) > 8)].any()
    assert not outline(noise(0), SEEN, SEEN).any()


def test_a_faint_gland_stands_higher_with_its_outline(monkeypatch):
    case = pelvis_case(20005, 1, "hard", 3, 1.16)
    outlined = register(case.fixed, case.moving, case.target)
    monkeypatch.setattr(module, "_GAIN", 0.0)
    plain = register(case.fixed, case.moving, case.target)
    assert case.error(outlined.fixed_to_moving)[0] < 2
    assert outlined.features["peak_height"] > plain.features["peak_height"]


def test_a_blend_that_holds_the_planning_scan_10_mm_off_is_not_accepted():
    case = pelvis_case(25005, 1, "hard", 3, 1.16)
    back = np.linalg.inv(rigid.compose((8, 0, 6)) @ case.fixed_to_moving)
    ghost, today = resample(case.fixed, case.moving.geometry, case.moving.size, back), case.moving.voxels
    blend = np.where((ghost > 0) & (today > 0), 0.75 * today + 0.25 * ghost, today).astype(np.uint8)
    result = register(case.fixed, replace(case.moving, voxels=blend), case.target)
    assert case.error(result.fixed_to_moving)[0] > 9
    assert result.verdict == "review" and "a blend" in result.reasons[0]


@pytest.mark.parametrize("seed", range(2))
def test_a_misplaced_contour_pulls_the_result_by_under_half_its_offset(seed):
    case = pelvis_case(20001 + seed, 1, "ordinary", 3, 1.16)
    drawn = targets.redrawn(case, np.random.default_rng(seed), 0, 0).moved(np.eye(4) + 4 * np.eye(4, k=3))
    assert case.error(register(case.fixed, case.moving, drawn, quality=False).fixed_to_moving)[0] < 2
