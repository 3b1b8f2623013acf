"""The paper's equations on paper values, and the promise that wrong results are not accepted."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats
from sklearn.metrics import mutual_info_score

from USRegQALib import Box, Image, Settings, assess, register
from USRegQALib.imaging import rigid
from USRegQALib.phantom import copies
from USRegQALib.phantom.demo import demo_case
from USRegQALib.phantom.pairs import pelvis_case
from USRegQALib.quality import features, models
from USRegQALib.quality.bootstrap import dispersion_mm
from USRegQALib.quality.evidence import DIRECTIONS
from USRegQALib.quality.verdict import Findings, decide
from USRegQALib.registration.pair import Pair


@pytest.fixture(scope="module", params=[2, 3])
def case(request):
    return demo_case(request.param)


@pytest.fixture(scope="module")
def good(case):
    return register(case.fixed, case.moving, case.target)


def test_equations_6_and_8_on_paper():
    # Two parameters; the probes' means are -0.5 and -0.7, which lie 0.4 and 0.2 above J = -0.9.
    probed = np.array([-0.4, -0.6, -0.7, -0.7])
    assert features.distinctiveness(-0.9, probed, 2.0) == pytest.approx((0.4 + 0.2) / (2 * 2 * 2))
    assert features.mirror_symmetry(-0.9, probed) == pytest.approx((0.02 / 0.16 + 0) / (2 * 2))


def test_equation_11_trims_the_furthest_tenth():
    shifts = [(1, 0, 0)] * 9 + [(-1, 0, 0)] * 9 + [(0, 40, 0), (0, 0, -50)]
    assert dispersion_mm(np.array([rigid.compose(shift) for shift in shifts]), 3) == pytest.approx(1.0)


def test_the_papers_features_agree_with_numpy_and_scikit_learn(case):
    pair = Pair.of(case.fixed, case.moving, case.target, case.fixed_to_moving, Settings())
    samples, n = pair.reference.samples, case.fixed.dimensions
    found = features.paper_features(pair.moving.volume, samples, pair.start, n)

    def values(pose):
        g = pair.moving.volume.at(samples.points, pose)[0]
        return samples.values[0][np.isfinite(g)], g[np.isfinite(g)], samples.points[:n, np.isfinite(g)]

    f, g, points = values(pair.start)
    first = (points > 0).all(axis=0)
    bins = [np.digitize(each, np.linspace(-4, 4, 33)[1:-1]) for each in (f, g)]
    expected = {
        "NCC": np.corrcoef(f, g)[0, 1],
        "S_fg": np.mean(f * g),
        "C_g": g.std(),
        "DissimProbes[3]": -np.corrcoef(*values(pair.start @ rigid.compose((0, -2, 0)))[:2])[0, 1],
        f"OrthantScores[{2**n - 1}]": np.corrcoef(f[first], g[first])[0, 1],
        "MI": mutual_info_score(*bins),
        "KL": stats.entropy(*(np.bincount(each, minlength=32) + 0.032 for each in bins)),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=3e-3)
    assert sum(name.startswith("DissimProbes") for name in found) == {2: 6, 3: 12}[n]


def test_a_good_result_is_accepted_and_says_what_that_rests_on(case, good):
    assert good.verdict == "accept"
    assert case.error(good.fixed_to_moving)[0] < good.error_bound_mm <= 3
    assert case.error(good.fixed_to_moving)[1] < good.rotation_bound_deg
    assert good.calibration == "simulated data"
    assert set(good.opinions) == {"bootstrap", "lda", "forest"}
    assert good.profile_offsets_mm[good.profiles.argmax(axis=1)].tolist() == [0] * good.dimensions


def test_the_tolerances_are_the_users(case, good):
    strict = register(case.fixed, case.moving, case.target, tolerance_mm=0.9 * good.error_bound_mm)
    assert strict.verdict == "review"
    fussy = register(case.fixed, case.moving, case.target, tolerance_deg=0.9 * good.rotation_bound_deg)
    assert fussy.verdict == "accept"
    assert not fussy.rotation_determined
    assert any("not determined" in reason for reason in fussy.reasons)


def test_the_three_opinions_tell_a_lost_registration_from_a_good_one():
    case = copies.fraction_case(9001, 1, "ordinary", 3, 1.0)
    near, lost = (
        register(case.fixed, case.moving, case.target, method="ncc", initial=rigid.compose(shift))
        for shift in ((0, 0, 0), (28, 20, -20))
    )
    assert case.error(near.fixed_to_moving)[0] < 0.3 < 5 < case.error(lost.fixed_to_moving)[0]
    assert [opinion.poor for opinion in near.opinions.values()] == [False] * 3
    assert [opinion.poor for opinion in lost.opinions.values()] == [True] * 3
    assert (near.verdict, lost.verdict) == ("accept", "reject")


@pytest.mark.parametrize("method", ["auto", "ncc", "cnn"])
@pytest.mark.parametrize("kind", copies.HOPELESS)
def test_a_pair_with_no_right_answer_is_not_accepted(case, kind, method):
    stranger = pelvis_case(9002, 1, dimensions=case.fixed.dimensions, spacing_mm=case.fixed.spacing_mm[0])
    moving = copies.hopeless(case, stranger, kind, np.random.default_rng(0))
    assert register(case.fixed, moving, case.target, method=method).verdict != "accept"


def test_a_blacked_out_target_in_perfect_surroundings_is_not_accepted(case):
    hidden = replace(case.fixed, voxels=case.fixed.voxels * (case.target.voxels == 0))
    assert register(case.fixed, hidden, case.target).verdict != "accept"


def test_layers_that_leave_a_direction_open_are_not_accepted():
    rng = np.random.default_rng(0)
    layers = 120 + 90 * ndimage.gaussian_filter(rng.normal(size=160), 3)[:, None] * np.ones(160)
    fixed, moving = (Image.from_array(layers + rng.normal(0, 8, layers.shape), 0.5) for _ in range(2))
    assert register(fixed, moving, Box(rigid.compose((40, 40, 0)), (30, 30, 1))).verdict != "accept"


def test_assess_leaves_a_right_transform_alone_and_accepts_it(case):
    result = assess(case.fixed, case.moving, case.fixed_to_moving, case.target)
    np.testing.assert_array_equal(result.fixed_to_moving, case.fixed_to_moving)
    assert (result.verdict, result.assessed, result.better_fixed_to_moving) == ("accept", True, None)


@pytest.mark.parametrize(("shift_mm", "turn_deg"), [((6, 0, 0), 0), ((0, -6, 0), 0), ((0, 0, 0), 15), ((0, 0, 0), -15)])
def test_assess_refuses_a_shifted_or_turned_transform_and_offers_a_better_one(case, shift_mm, turn_deg):
    wrong = case.fixed_to_moving @ rigid.compose(shift_mm, (0, 0, turn_deg), case.centre_lps)
    result = assess(case.fixed, case.moving, wrong, case.target)
    np.testing.assert_array_equal(result.fixed_to_moving, wrong)
    assert result.verdict == "reject"
    assert "clearly better" in result.reasons[0]
    assert case.error(result.better_fixed_to_moving)[0] < 1


def test_a_large_true_rotation_is_assessed_as_right(case):
    turn = rigid.compose((40, 0, 0), (0, 0, 90), case.centre_lps)
    assert assess(case.fixed, case.moving.moved(turn), turn @ case.fixed_to_moving, case.target).verdict == "accept"


def test_a_plain_shift_is_flagged_when_the_target_has_turned(case):
    turned = copies.moved_copy(case.fixed, rigid.compose((0, 0, 0), (0, 0, 8), case.centre_lps))
    result = register(case.fixed, turned, case.target, motion="translation")
    assert result.verdict == "review"
    assert "rotation of 8" in result.reasons[0] or "rotation of 7" in result.reasons[0]


def test_unfamiliar_evidence_is_at_best_review_but_a_cleaner_match_is_not_unfamiliar(good):
    model, n = models.load(None, good.dimensions), good.dimensions
    evidence = {name: good.features[name] for name in DIRECTIONS}
    assert model.unfamiliar(n, evidence | {"peak_height": 1e4, "shift_spread_mm": 0.0}) == []
    strange = model.unfamiliar(n, evidence | {"backward_deg": 170.0, "asymmetry": float("nan")})
    assert set(strange) == {"backward_deg", "asymmetry"}
    verdict, (reason,) = decide(Findings(evidence, 1.0, 1.0, 0, 0, False, strange), Settings())
    assert verdict == "review"
    assert "reverse registration" in reason
    assert "backward" not in reason


@given(st.sampled_from(list(DIRECTIONS)), st.floats(0.01, 5))
def test_poorer_evidence_never_narrows_a_bound(good, name, amount):
    model, n = models.load(None, good.dimensions), good.dimensions
    poorer = {**good.features, name: good.features[name] + DIRECTIONS[name] * amount}
    assert np.all(np.array(model.bounds(n, poorer)) >= np.array(model.bounds(n, good.features)) - 1e-5)


@given(st.floats(0.1, 5), st.floats(0, 20), st.sampled_from([2, 3]))
def test_the_joined_bound_is_at_least_the_noncentral_chi_percentile(bound_mm, apart_mm, dimensions):
    sigma = bound_mm / stats.chi.ppf(0.95, dimensions)
    exact = sigma * stats.ncx2.ppf(0.95, dimensions, (apart_mm / sigma) ** 2 + 1e-9) ** 0.5
    assert (
        exact - 1e-6 <= Findings({}, bound_mm, 1, apart_mm, 0, False, ()).error_bound_mm <= bound_mm + apart_mm + 1e-9
    )


def texture(seed, sigma, shape=(260, 260)):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), sigma)
    return field / field.std()


def picture(values, seed):
    return Image.from_array(120 + 15 * values + 6 * texture(seed, 0.6), 0.5)


MIDDLE = Box(rigid.compose((65, 65, 0)), (36, 36, 1))


def test_a_transform_that_leaves_a_slices_plane_is_not_accepted():
    image, again = (picture(texture(0, 3), seed) for seed in (1, 2))
    for result in (
        assess(image, again, rigid.compose((0, 0, 30)), MIDDLE),
        register(image, again.moved(rigid.compose((0, 0, 9))), MIDDLE),
    ):
        assert result.verdict == "review"
        assert "apart across their plane" in result.reasons[0]


def test_a_transform_that_brings_tilted_slices_together_is_accepted():
    image, tilt = picture(texture(0, 3), 1), rigid.compose((2, 1, 5), (10, 0, 0))
    assert assess(image, picture(texture(0, 3), 2).moved(tilt), tilt, MIDDLE).verdict == "accept"


@pytest.mark.parametrize(("period_mm", "search_mm"), [(24, 20), (12, 5)])
def test_a_repeat_of_the_pattern_cannot_vouch_for_itself(period_mm, search_mm):
    pattern = np.tile(texture(0, 3)[:, : 2 * period_mm], 12)[:, :260] + 0.6 * texture(1, 3)
    fixed, moving, wrong = picture(pattern, 2), picture(pattern, 3), rigid.compose((period_mm, 0, 0))
    assert assess(fixed, moving, wrong, MIDDLE, search_mm=search_mm).verdict != "accept"
    if search_mm < period_mm < 20:
        assert register(fixed, moving, MIDDLE, initial=wrong, search_mm=search_mm).verdict != "accept"


def test_clutter_that_stands_still_is_not_accepted_as_the_answer():
    anatomy, clutter = texture(0, 2.5), 1.1 * texture(1, 2.5)
    wide = Box(MIDDLE.box_to_lps, (70, 70, 1))
    result = register(picture(anatomy + clutter, 2), picture(np.roll(anatomy, 12, 1) + clutter, 3), wide)
    assert abs(result.shift_lps_mm).max() < 0.5
    assert result.verdict != "accept"
    assert any("stands still" in reason for reason in result.reasons)


def test_a_margin_wider_than_calibration_saw_is_reviewed(case):
    assert "outvote" in register(case.fixed, case.moving, case.target, margin_mm=20).reasons[0]


def test_a_wide_search_does_not_make_chance_look_like_a_match():
    fixed, moving = (Image.from_array(120 + 20 * texture(seed, 1, (120, 120)), 0.5) for seed in (0, 1))
    result = register(fixed, moving, Box(rigid.compose((30, 30, 0)), (30, 30, 1)), search_mm=100)
    assert result.features["peak_height"] < 6
    assert result.verdict != "accept"
