"""An accepted result is right, whatever the user draws or loads."""

import io
import json
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image as Picture
from scipy import ndimage

from USRegQALib import Box, Couch, Image, InputError, assess, read_image, register, write_image
from USRegQALib.imaging import rigid
from USRegQALib.imaging.resample import resample, target_mask
from USRegQALib.phantom import copies, faults, pairs, pelvis, targets
from USRegQALib.phantom.demo import demo_case
from USRegQALib.phantom.wires import wire_case
from USRegQALib.quality import thresholds
from USRegQALib.radiotherapy.couch import NoCorrection
from USRegQALib.runtime import MODELS

WAYS = ["auto", "ncc", "cnn", "assess"]


@pytest.fixture(scope="module", params=[2, 3])
def case(request):
    return demo_case(request.param)


def run(way, case, theirs=None, **changes):
    case = replace(case, **changes)
    if way == "assess":
        return assess(case.fixed, case.moving, case.fixed_to_moving if theirs is None else theirs, case.target)
    return register(case.fixed, case.moving, case.target, method=way)


def assert_blamed(result, phrase):
    assert result.verdict != "accept"
    assert any(phrase in reason for reason in result.reasons), result.reasons
    assert result.couch_objection
    with pytest.raises(NoCorrection):
        Couch("HFS").correction(result)


@pytest.fixture(scope="module")
def sliding():
    """A ball of 18 mm radius that moves by (4, -5, 3) mm through a like texture, made without the phantom."""
    rng = np.random.default_rng(0)
    own, bed = (sum(s**1.5 * ndimage.gaussian_filter(rng.normal(size=[100] * 3), s) for s in (1.3, 2.5)) for _ in "ab")
    ball, shift = np.linalg.norm(np.indices(own.shape) - 50, axis=0) < 18, (3, -5, 4)
    days = np.where(ball, own, bed), np.where(np.roll(ball, shift, (0, 1, 2)), np.roll(own, shift, (0, 1, 2)), bed)
    fixed, moving = (Image.from_array(120 + 20 * day / own.std() + rng.normal(0, 25, own.shape), 1.0) for day in days)
    return pairs.Case(fixed, moving, Image.from_array(ball, 1.0), rigid.compose(shift[::-1]), np.full(3, 50.0))


@pytest.mark.parametrize("way", ["auto", "cnn"])
@pytest.mark.parametrize(
    "draw", [lambda c: targets.grown(c, 12), lambda c: targets.box_around(c, 6)], ids=["PTV", "box"]
)
def test_a_generous_target_gives_the_motion_of_the_body_at_its_centre(sliding, draw, way):
    result = run(way, sliding, target=draw(sliding))
    assert sliding.error(result.fixed_to_moving)[0] < 1
    assert result.verdict == "accept"
    assert any("does not move as one" in reason for reason in result.reasons)


@pytest.mark.parametrize("way", ["ncc", "assess"])
def test_the_motion_of_the_surroundings_is_not_accepted_for_the_centre(sliding, way):
    result = run(way, sliding, np.eye(4), target=targets.box_around(sliding, 6))
    assert sliding.error(result.fixed_to_moving)[0] > 5
    assert result.verdict == "reject"
    assert sliding.error(result.better_fixed_to_moving)[0] < 1


def test_a_box_around_the_phantoms_gland_is_right_on_every_day():
    for day in range(1, 9):
        case = pairs.pelvis_case(77001, day)
        result = run("auto", case, target=targets.box_around(case, 5))
        assert case.error(result.fixed_to_moving)[0] < min(result.error_bound_mm, 2)


@pytest.mark.parametrize("off_centre_mm", [(0, 5, 0), (-5, 5, 0)], ids=str)
def test_a_box_drawn_off_centre_is_not_accepted_with_the_motion_of_the_surroundings(off_centre_mm):
    case = pairs.pelvis_case(88106, 2, "sliding")
    result = run("auto", case, target=targets.box_around(case, 5, np.array(off_centre_mm)))
    assert case.error(result.fixed_to_moving)[0] < 3 or result.verdict != "accept"


def test_deformation_within_the_target_widens_the_bound(sliding):
    indices, bounds = np.indices(sliding.fixed.voxels.shape, float), []
    for size_mm in (0, 4):
        bent = ndimage.map_coordinates(
            sliding.fixed.voxels, indices + size_mm * np.sin(indices[[1, 2, 0]] / 6), order=1
        )
        noisy = bent + np.random.default_rng(1).normal(0, 45, bent.shape)
        bounds.append(run("auto", sliding, moving=replace(sliding.fixed, voxels=noisy)).error_bound_mm)
    assert bounds[1] > 1.1 * bounds[0]


@pytest.mark.parametrize("tier", ["ordinary", "sliding"])
def test_the_phantom_leaves_no_ghost_of_a_gland_that_has_moved(tier):
    who = pairs.pelvis_patient(9023, tier, 2)
    tissue = np.array([who.gland.voxels * np.float32(20), np.zeros(who.gland.voxels.shape)])
    who = replace(who, tissue=who.tissue._replace(voxels=tissue.astype(np.float32)))
    grid, size = pairs.grid_around(np.zeros(3), 90, 1.0, 2)
    grid = grid.moved(rigid.compose(rotation_deg=(0, 90, 0)))
    planned, motion = target_mask(who.gland, grid, size), rigid.compose((0, 0, 30))
    left = ndimage.binary_erosion((planned & ~target_mask(who.gland.moved(motion), grid, size))[0], iterations=4)
    day = pelvis.day(who, 0, False)
    before, after = (resample(pelvis.scan(who, each), grid, size)[0] for each in (day, replace(day, motion=motion)))
    assert left.sum() > 200
    assert after[left].mean() < before[left].mean() - 50


@pytest.mark.parametrize("way", WAYS)
def test_without_a_target_the_best_is_review_and_no_couch_correction(way):
    case = demo_case()
    result = run(way, case, moving=copies.moved_copy(case.fixed, case.fixed_to_moving), target=None)
    assert result.verdict == "review"
    assert_blamed(result, "No target was given")


@pytest.mark.parametrize("within_the_scan", [False, True])
def test_an_inverted_mask_is_refused_with_the_cure(case, within_the_scan):
    inverted = (case.target.voxels == 0) & ((case.fixed.voxels > 0) | (not within_the_scan))
    with pytest.raises(InputError, match=r"inverted.*Invert it"):
        run("auto", case, target=replace(case.target, voxels=inverted))


def test_a_mask_of_the_whole_scan_or_with_a_hole_is_not_taken_for_inverted(case):
    hollow = case.target.voxels.copy()
    hollow[ndimage.distance_transform_edt(hollow) * case.target.spacing_mm[0] > 10] = 0
    for voxels in (hollow, np.ones_like(hollow)):
        assert case.error(run("auto", case, target=replace(case.target, voxels=voxels)).fixed_to_moving)[0] < 3


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("dimensions", [2, 3])
def test_a_row_of_wires_is_never_accepted_a_pitch_off(dimensions, way):
    z, y, x = (
        np.indices((60 if dimensions == 3 else 1, 60, 120))
        - np.array([30 * (dimensions == 3), 30, 60])[:, None, None, None]
    )

    def scan(shift_mm, seed):
        beads = 200 * np.exp(-(((x - shift_mm + 5) % 10 - 5) ** 2 + y**2 + z**2) / 4)
        return Image.from_array(40 + beads + np.random.default_rng(seed).normal(0, 3, x.shape), 1.0)

    box = Box(rigid.compose((60, 30, 30 * (dimensions == 3))), (36, 20, 20))
    wires = pairs.Case(scan(0, 0), scan(7, 1), box, rigid.compose((7, 0, 0)), box.box_to_lps[:3, 3])
    result = run(way, wires, rigid.compose((-3, 0, 0)))
    assert result.verdict != "accept"
    assert result.error_bound_mm >= wires.error(result.fixed_to_moving)[0]
    assert any("mm away, fits about as well" in reason for reason in result.reasons)


def test_no_simulated_wire_phantom_is_accepted_wrong():
    cases = [wire_case(number, 2, 0.5) for number in range(9000, 9020)]
    results = [
        (case.error(result.fixed_to_moving)[0], result.verdict) for case in cases for result in [run("auto", case)]
    ]
    assert any(error_mm > 3 for error_mm, _ in results)
    assert all(error_mm < 3 for error_mm, verdict in results if verdict == "accept")


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("dimensions", "probe_moved_mm"), [(2, 0), (3, 0), (3, 6)])
def test_reverberation_takes_no_part_in_the_match(dimensions, probe_moved_mm, way):
    case = demo_case(dimensions)
    result = run(way, faults.with_reverberation(case, np.random.default_rng(2), 80, probe_moved_mm))
    assert case.error(result.fixed_to_moving)[0] < 2
    assert result.features["reverberation"] > 0
    # What is left of bright arcs can pass for a stretch along the beam, which errs on the safe side.
    taken_for_a_stretch = way == "assess" and "when scaled to" in result.reasons[0]
    assert result.verdict == "accept" or way == "ncc" or taken_for_a_stretch


def test_a_match_that_random_clutter_holds_at_rest_is_not_accepted(case):
    result = run("auto", faults.with_standing_clutter(case, np.random.default_rng(0), 50))
    assert case.error(result.fixed_to_moving)[0] > 3
    assert result.verdict != "accept"
    assert any("stands still on the screen" in reason for reason in result.reasons)


@pytest.mark.parametrize(("dimensions", "patient"), [(2, 26044), (2, 26146), (3, 26002)])
def test_the_clutter_of_a_probe_that_has_not_moved_is_not_taken_for_a_still_target(dimensions, patient):
    moved = copies.same_view_case(patient, "cluttered", dimensions, {2: 0.4, 3: 1.0}[dimensions], 12)
    result = run("auto", moved)
    assert np.linalg.norm(result.shift_lps_mm) < 2
    assert result.verdict != "accept"
    assert any("stands still on the screen" in reason for reason in result.reasons)


def test_nor_is_it_in_a_box_whose_rim_really_lies_still():
    moved = copies.same_view_case(60049, "cluttered", 2, 1.0, 8)
    result = run("auto", moved, target=targets.box_around(moved, 12))
    assert moved.error(result.fixed_to_moving)[0] > 5
    assert result.verdict != "accept"


@pytest.mark.parametrize("dimensions", [2, 3])
def test_a_still_target_under_a_probe_that_has_not_moved_is_accepted(dimensions):
    still = copies.same_view_case(26007, "ordinary", dimensions, {2: 0.4, 3: 1.0}[dimensions], 0.3)
    result = run("auto", still)
    assert still.error(result.fixed_to_moving)[0] < 1
    assert result.verdict == "accept"


def test_a_target_that_has_not_moved_is_accepted_under_reverberation(case):
    still = replace(case, moving=copies.moved_copy(case.moving, np.linalg.inv(case.fixed_to_moving)))
    result = run("auto", faults.with_reverberation(still, np.random.default_rng(2), 80))
    assert result.verdict == "accept"
    assert np.linalg.norm(result.shift_lps_mm) < 1


def test_reverberation_on_a_fan_is_taken_out_too():
    case = pairs.pelvis_case(9023, 1, spacing_mm=None)
    ranges = np.arange(case.fixed.size[0])
    arcs = 80 * np.exp(-0.5 * ((ranges % 13 - 6) / 1.3) ** 2)
    fixed, moving = (
        replace(image, voxels=(image.voxels + np.resize(arcs, image.size[0])).clip(0, 255).astype(np.uint8))
        for image in (case.fixed, case.moving)
    )
    result = run("auto", case, fixed=fixed, moving=moving)
    assert result.features["reverberation"] > 0
    assert case.error(result.fixed_to_moving)[0] < 1


@pytest.mark.parametrize("way", WAYS)
def test_the_same_scan_twice_is_reviewed(case, way):
    result = run(way, case, np.eye(4), moving=replace(case.fixed, voxels=case.fixed.voxels * 0.7 + 3))
    assert result.verdict == "review"
    assert_blamed(result, "planning scan again")


def test_the_same_scan_is_known_reordered_cropped_or_under_another_origin(tmp_path):
    case = demo_case()
    write_image(tmp_path / "plan.nrrd", case.fixed)
    plan = sitk.ReadImage(tmp_path / "plan.nrrd")
    for name, export in (("again.nii.gz", sitk.DICOMOrient(plan, "RAI")), ("cropped.mha", plan[8:-3, 5:, :-6])):
        sitk.WriteImage(export, tmp_path / name)
        assert_blamed(run("auto", case, moving=read_image(tmp_path / name)), "planning scan again")
    assert_blamed(run("auto", case, moving=case.fixed.moved(rigid.compose((3, 0, 4)))), "planning scan again")


def test_the_same_picture_is_known_after_jpeg():
    case, stream = demo_case(2), io.BytesIO()
    Picture.fromarray(case.fixed.voxels[0]).save(stream, "JPEG", quality=85)
    again = replace(case.fixed, voxels=np.array(Picture.open(stream))[None])
    assert_blamed(run("auto", case, moving=again), "planning scan again")


@pytest.mark.parametrize("shift_mm", [0.1, 2, 5.3])
def test_a_resampled_copy_is_a_fair_test(case, shift_mm):
    result = run("auto", case, moving=copies.moved_copy(case.fixed, rigid.compose((shift_mm, 0, 0))))
    assert (result.verdict, result.couch_objection) == ("accept", None)


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        (lambda v: v[:, :, ::-1], "when mirrored right-left"),
        (lambda v: v[:, ::-1], "when mirrored anterior-posterior"),
        (lambda v: v.swapaxes(1, 2), "with two axes swapped"),
        (lambda v: np.rot90(v, 1, (1, 2)), "when turned by 90 degrees"),
        (lambda v: np.rot90(v, 2, (1, 2)), "when turned by 180 degrees"),
    ],
)
def test_a_mirrored_or_turned_scan_is_named(case, change, phrase):
    assert_blamed(run("auto", case, moving=replace(case.moving, voxels=change(case.moving.voxels))), phrase)


def test_a_mirrored_scan_is_named_where_the_target_lies_off_the_middle():
    case = demo_case()
    wide = [
        replace(image, voxels=np.pad(image.voxels, ((0, 0), (0, 0), (0, 36)))) for image in (case.fixed, case.moving)
    ]
    assert_blamed(
        run("auto", case, fixed=wide[0], moving=replace(wide[1], voxels=wide[1].voxels[..., ::-1])), "mirrored"
    )


@pytest.mark.parametrize("way", WAYS[1:])
def test_every_way_sees_a_mirrored_scan(case, way):
    assert_blamed(run(way, case, moving=replace(case.moving, voxels=case.moving.voxels[..., ::-1])), "mirrored")


@pytest.mark.parametrize("factors", [0.8, 0.9, 1.1, 1.2, (1, 1.2, 1), (0.8, 1, 1)], ids=str)
def test_a_wrong_spacing_is_named_with_its_size(case, factors):
    result = run("auto", case, moving=faults.respaced(case.moving, np.array(factors)))
    if case.fixed.dimensions == 2 and factors in (0.8, 1.1):
        # This slice fits too poorly at any scale, or hardly better at the right one, for the cause to be named.
        assert result.verdict != "accept" and result.error_bound_mm > 7.5
        return
    assert_blamed(result, "when scaled to")
    (said,) = (int(reason.split("scaled to ")[1].split()[0]) for reason in result.reasons if "scaled to" in reason)
    assert said == pytest.approx(100 / np.prod(factors), abs=6)


@pytest.mark.parametrize("patient", [60060, 60064])
def test_a_spacing_that_is_a_tenth_off_the_plans_is_doubted_unless_it_is_true(patient):
    case, finer = (pairs.pelvis_case(patient, 1, dimensions=2, spacing_mm=mm) for mm in (1.0, 0.9))
    result = run("auto", case, moving=faults.respaced(case.moving, np.array((1.1, 1, 1))))
    assert result.verdict == "review" and "different spacings" in result.reasons[0]
    assert run("auto", case, moving=finer.moving).verdict == "accept"


def test_a_symmetrical_phantom_is_not_taken_for_a_mirrored_one():
    def scan(shift, seed):
        inside = np.linalg.norm(np.indices([90] * 3) - 45 - np.array(shift)[:, None, None, None], axis=0) < 15
        speckle = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=inside.shape), 0.7)
        return Image.from_array((120 - 80 * ndimage.gaussian_filter(inside * 1.0, 1)) * np.exp(speckle), 1.0)

    result = register(
        scan((0, 0, 0), 0), scan((2, -3, 4), 1), Box(rigid.compose([45] * 3), [34] * 3), motion="translation"
    )
    np.testing.assert_allclose(result.shift_lps_mm, (4, -3, 2), atol=0.5)
    assert result.couch_objection is None
    assert result.error_bound_mm < 3


@pytest.mark.parametrize("method", ["auto", "ncc", "cnn"])
def test_the_seed_draws_only_the_dispersion(method):
    case = pairs.pelvis_case(9003, 1, "hard", 2, 0.5)
    first, second = (register(case.fixed, case.moving, case.target, method=method, seed=seed) for seed in (0, 7))
    np.testing.assert_array_equal(first.fixed_to_moving, second.fixed_to_moving)
    assert (first.reasons, first.error_bound_mm) == (second.reasons, second.error_bound_mm)
    assert first.dispersion_mm != second.dispersion_mm


def test_the_thresholds_are_those_that_the_bounds_were_calibrated_with():
    bounds = json.loads((MODELS / "quality.json").read_text())["bounds"]
    assert [entry["thresholds"] for entry in bounds.values()] == [thresholds.as_stored()] * 2
