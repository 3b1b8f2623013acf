"""What users expect of `register`, on pairs whose motion SimpleITK imposed or the phantom knows."""

import inspect
import os
import subprocess
import sys
import threading
from dataclasses import fields, replace

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image as Picture
from PIL import ImageDraw
from scipy import ndimage

from USRegQALib import Box, Grid, Image, InputError, Result, Settings, assess, register, words
from USRegQALib.compiled import in_parallel, limited_to
from USRegQALib.imaging import rigid
from USRegQALib.imaging.resample import resample
from USRegQALib.imaging.scan import Scan
from USRegQALib.phantom.demo import demo_case
from USRegQALib.phantom.pairs import pelvis_case

METHODS = ["auto", "ncc", "cnn"]
ORIGIN = np.array([200.0, -150, 90])
CENTRE = ORIGIN + 40
BOX = Box(rigid.compose(CENTRE), (30, 30, 30))


def tissue(*shape, seed=0):
    rng = np.random.default_rng(seed)
    field = sum(sigma**1.3 * ndimage.gaussian_filter(rng.normal(size=shape), sigma) for sigma in (1.2, 3))
    return np.clip(120 + 30 * field / field.std(), 8, 255).astype(np.float32)


def moved_by_simpleitk(image, motion):
    theirs = sitk.GetImageFromArray(image.voxels)
    theirs.SetOrigin(ORIGIN)
    back = np.linalg.inv(motion)
    moved = sitk.Resample(theirs, sitk.AffineTransform(back[:3, :3].ravel(), back[:3, 3]), sitk.sitkLinear)
    return replace(image, voxels=sitk.GetArrayFromImage(moved))


def off(result, truth):
    return rigid.difference(result.fixed_to_moving, truth, result.centre_lps)


@pytest.fixture(scope="module")
def fixed():
    return Image.from_array(tissue(81, 81, 81), 1.0, ORIGIN)


@pytest.fixture(scope="module")
def motion():
    return rigid.compose((3, -2, 1), (2, -3, 1), CENTRE)


@pytest.fixture(scope="module")
def moving(fixed, motion):
    return moved_by_simpleitk(fixed, motion)


@pytest.mark.parametrize("method", METHODS)
def test_an_asymmetric_shift_has_the_right_signs_and_words(fixed, method):
    # The content moves to higher indices: 3 toward the left, 2 anterior, 1 superior.
    moving = replace(fixed, voxels=np.roll(fixed.voxels, (1, -2, 3), (0, 1, 2)))
    result = register(fixed, moving, BOX, method=method, motion="translation")
    np.testing.assert_allclose(result.fixed_to_moving, rigid.compose((3, -2, 1)), atol=0.2)
    assert [phrase.split()[-1] for phrase in words.shift_in_words(result)] == ["left", "anterior", "superior"]
    assert result.verdict == "accept"
    assert result.iterations > 0
    assert result.stop_reason == "converged"
    assert result.metric > 0.9


@pytest.mark.parametrize("method", METHODS)
def test_a_rotation_about_a_far_target_is_no_shift(fixed, method):
    result = register(fixed, moved_by_simpleitk(fixed, rigid.compose((0, 0, 0), (0, 5, 0), CENTRE)), BOX, method=method)
    np.testing.assert_allclose(result.shift_lps_mm, 0, atol=0.2)
    np.testing.assert_allclose(result.rotation_lps_deg, (0, 5, 0), atol=0.4)
    assert result.rotation_determined


@settings(max_examples=8)
@given(st.integers(0, 10_000))
def test_any_motion_in_range_is_found_without_a_guess(fixed, seed):
    rng = np.random.default_rng(seed)
    truth = rigid.compose(rng.uniform(-15, 15, 3), rng.uniform(-4.6, 4.6, 3), CENTRE)
    result = register(fixed, moved_by_simpleitk(fixed, truth), BOX)
    np.testing.assert_array_less(off(result, truth), (0.25, 0.5))
    assert result.verdict == "accept"


@pytest.mark.parametrize("method", ["auto", "ncc"])
def test_oblique_flipped_anisotropic_grids_give_the_same_answer(fixed, moving, motion, method):
    def regridded(image, spacing, turn_deg, signs):
        axes, size = rigid.compose(rotation_deg=turn_deg)[:3, :3] * signs, (72 / np.array(spacing)).astype(int)
        grid = Grid.of(spacing, CENTRE - axes @ [36, 36, 36], axes)
        return Image(resample(image, grid, size), grid)

    first = regridded(fixed, (0.6, 0.9, 1.4), (20, -40, 70), (1, -1, 1))
    result = register(first, regridded(moving, (1.2, 0.7, 0.8), (-60, 10, 5), (-1, 1, 1)), BOX, method=method)
    assert off(result, motion)[0] < 0.15
    assert off(result, motion)[1] < 0.5


@pytest.mark.parametrize("method", ["auto", "ncc"])
def test_identity_truth_and_intensity_changes(fixed, moving, motion, method):
    assert max(off(register(fixed, fixed, BOX, method=method), np.eye(4))) < 0.03
    result = register(fixed, moving, BOX, method=method, initial=motion)
    assert max(off(result, motion)) < 0.15
    scaled = register(fixed, replace(moving, voxels=moving.voxels * 37.0 - 9000), BOX, method=method, initial=motion)
    assert max(off(scaled, result.fixed_to_moving)) < 0.01
    assert scaled.error_bound_mm == pytest.approx(result.error_bound_mm, rel=0.1)
    assert scaled.features["S_fg"] == pytest.approx(result.features["S_fg"], rel=0.01)


def test_only_the_target_is_followed(fixed, moving, motion):
    inside = np.linalg.norm(np.indices(fixed.voxels.shape) - 40, axis=0) < 24
    result = register(
        fixed, replace(moving, voxels=np.where(inside, moving.voxels, fixed.voxels)), Box(BOX.box_to_lps, [18] * 3)
    )
    assert off(result, motion)[0] < 0.2


@pytest.mark.parametrize(
    "target",
    [
        Box(rigid.compose(CENTRE, (30, 20, 10)), (20, 30, 25)),
        Box(rigid.compose(CENTRE), (30, 30, 0)),
        Image.from_array(np.full((5, 5, 5), 7, np.int16), 5.0, CENTRE - 10),
        Image.from_array(np.ones((1, 101, 101), bool), 0.3, CENTRE - (15, 15, 0)),
        Image.from_array(np.pad(np.ones((101, 1, 101), np.float32), 3), 0.3, CENTRE - (15.9, 0.9, 15.9)),
    ],
    ids=["turned box", "flat box", "coarse labels", "one slice", "one slice of a volume"],
)
def test_every_kind_of_target_serves(fixed, moving, motion, target):
    result = register(fixed, moving, target)
    np.testing.assert_allclose(result.centre_lps, CENTRE, atol=1e-6)
    assert off(result, motion)[0] < 0.2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda f: {"target": Image.from_array(np.zeros((9, 9, 9)), 1)}, "target is empty"),
        (lambda f: {"target": Box(BOX.box_to_lps, (2, 2, 2)), "margin_mm": 1}, "too small"),
        (lambda f: {"target": Box(np.eye(4), (20, 20, 20))}, "outside the fixed image"),
        (lambda f: {"target": "gland.nrrd"}, "must be a Box"),
        (lambda f: {"fixed": replace(f, voxels=np.ones_like(f.voxels))}, "fixed image is blank"),
        (lambda f: {"moving": replace(f, voxels=f.voxels * np.nan)}, "moving image is blank"),
        (lambda f: {"moving": f.moved(rigid.compose((300, 0, 0)))}, "do not overlap"),
        (lambda f: {"moving": f.voxels}, "must be an Image"),
        (lambda f: {"moving": replace(f, voxels=f.voxels[:1])}, "3D and the moving image is 2D"),
        (lambda f: {"initial": np.diag([2, 1, 1, 1])}, "not rigid"),
        (lambda f: {"initial": np.eye(3)}, "4x4"),
        (lambda f: {"method": "NCC2"}, "method must be"),
        (lambda f: {"tolerance": 2}, "no option 'tolerance'"),
        (lambda f: {"tolerance_mm": float("nan")}, "tolerance_mm must be"),
        (lambda f: {"quality": "no"}, "quality must be True or False"),
    ],
)
def test_bad_input_gets_one_plain_line(fixed, change, cause):
    with pytest.raises(InputError, match=cause) as caught:
        register(**{"fixed": fixed, "moving": fixed, "target": BOX} | change(fixed))
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("method", METHODS)
def test_nan_voxels_count_as_unseen_and_inputs_stay_as_they_were(fixed, moving, motion, method):
    holed = [image.voxels.copy() for image in (fixed, moving)]
    for seed, voxels in enumerate(holed):
        voxels[np.random.default_rng(seed).random(voxels.shape) < 0.01] = np.nan
    holed[0][:28], holed[1][:, :, 56:] = np.nan, np.nan
    before = [voxels.copy() for voxels in holed]
    result = register(replace(fixed, voxels=holed[0]), replace(moving, voxels=holed[1]), BOX, method=method)
    assert off(result, motion)[0] < 0.35
    np.testing.assert_array_equal(holed, before)


def screen(content, surround):
    """A sector with a black bladder in it and lettering both around and across it, as a scanner shows."""
    y, x = np.indices(content.shape) - np.array([-20, 200])[:, None, None]
    fan = (np.hypot(x, y) > 60) & (np.hypot(x, y) < 330) & (abs(x) < 0.7 * y)
    picture = Picture.fromarray(np.where(fan, content, surround).astype(np.uint8))
    for where in ((4, 4), (4, 24), (300, 30), (140, 130), (130, 180), (150, 260)):
        ImageDraw.Draw(picture).text(where, "DEPTH 12.0 cm", 255, font_size=16)
    return Image.from_array(np.array(picture), 0.3)


@pytest.mark.parametrize("surround", [0, 70])
@pytest.mark.parametrize("method", ["auto", "ncc"])
def test_what_stands_still_does_not_pull_toward_zero(method, surround):
    content = 60 + (ndimage.zoom(tissue(110, 135), 3, order=1)[:320, :400] - 60) * 0.5
    content[np.hypot(*(np.indices(content.shape) - np.array([225, 210])[:, None, None])) < 25] = 0
    fixed, moving = screen(content, surround), screen(np.roll(content, (3, -4), (0, 1)), surround)
    result = register(fixed, moving, method=method, motion="translation")
    np.testing.assert_allclose(result.shift_lps_mm, (-1.2, 0.9, 0), atol=0.08)
    bladder, lettering, corner = Scan.of(fixed, "image").volume.at(
        0.3 * np.array([[210, 225, 0], [30, 12, 0], [5, 300, 0]]).T
    )[0]
    assert np.isfinite(bladder)
    assert np.isnan([lettering, corner]).all()


@pytest.mark.parametrize("thin_axis", [0, 1, 2])
@pytest.mark.parametrize("method", METHODS)
def test_a_slice_in_any_plane_moves_within_it(method, thin_axis):
    picture = tissue(140, 140)
    fixed, moving = (
        Image.from_array(np.expand_dims(each, 2 - thin_axis), 0.6, ORIGIN)
        for each in (picture, np.roll(picture, (2, -3), (0, 1)))
    )
    result = register(
        fixed, moving, Box(rigid.compose(ORIGIN + 42 * (np.arange(3) != thin_axis)), [40] * 3), method=method
    )
    np.testing.assert_allclose(result.shift_lps_mm, np.insert([-1.8, 1.2], thin_axis, 0), atol=0.15)
    assert ["not measured" in phrase for phrase in words.shift_in_words(result)] == [n == thin_axis for n in range(3)]


def test_slices_in_different_planes_are_refused():
    image = Image.from_array(tissue(60, 60), 1.0)
    with pytest.raises(InputError, match="tilted by 20 degrees"):
        register(image, image.moved(rigid.compose(rotation_deg=(20, 0, 0))))


def test_a_match_at_the_edge_of_the_search_is_never_accepted(fixed):
    moving = moved_by_simpleitk(fixed, rigid.compose((1, 0, 0))).moved(rigid.compose((20, 0, 0)))
    result = register(fixed, moving, BOX)
    assert result.verdict != "accept"
    assert any("edge of the search" in reason for reason in result.reasons)
    assert register(fixed, moving, BOX, search_mm=30).verdict == "accept"


def test_a_drawn_phantom_without_texture_registers():
    z, y, x = np.indices((70, 70, 70)) - 35
    voxels = (200 * ((abs(x) < 14) & (abs(y) < 10) & (abs(z) < 7))).astype(np.uint8)
    fixed = Image.from_array(voxels, 1.0)
    result = register(fixed, replace(fixed, voxels=np.roll(voxels, (5, -3, 7), (0, 1, 2))), fixed)
    np.testing.assert_allclose(result.shift_lps_mm, (7, -3, 5), atol=0.5)


def test_fan_data_gives_the_answer_of_its_scan_converted_copy():
    on_fan, on_grid = pelvis_case(9023, 1, spacing_mm=None), pelvis_case(9023, 1, spacing_mm=0.6)
    first, second = (register(case.fixed, case.moving, case.target) for case in (on_fan, on_grid))
    assert off(first, second.fixed_to_moving)[0] < 0.3
    assert on_fan.error(first.fixed_to_moving)[0] < 1
    assert assess(on_fan.fixed, on_fan.moving, on_fan.fixed_to_moving, on_fan.target).verdict == "accept"


@pytest.mark.parametrize("method", METHODS)
def test_the_seed_alone_decides_whatever_the_number_of_threads(method, monkeypatch):
    case, stored = demo_case(), []
    for cores, seed in ((1, 3), (5, 3), (5, 4)):
        monkeypatch.setattr(os, "cpu_count", lambda cores=cores: cores)
        stored.append(register(case.fixed, case.moving, case.target, method=method, seed=seed).to_dict())
    assert stored[0] == stored[1]
    assert stored[1]["bootstrap_lps"] != stored[2]["bootstrap_lps"]
    assert Result.from_dict(stored[0]).to_dict() == stored[0]


def test_without_quality_there_is_no_verdict(fixed, moving):
    result = register(fixed, moving, BOX, quality=False)
    assert (result.verdict, result.error_bound_mm, result.dispersion_mm, result.reasons) == (None, None, None, ())


@pytest.mark.parametrize("limit", [1, 2, 8])
def test_nested_work_takes_all_the_threads_that_it_may_and_no_more(limit):
    together, running, counts = threading.Barrier(limit, timeout=30), [], []

    def job(item):
        running.append(item)
        counts.append(len(running))
        together.wait()
        return running.pop()

    with limited_to(limit):
        in_parallel(lambda count: in_parallel(job, range(count)), [0, 2 * limit])
    assert max(counts) == limit


def test_a_limit_of_one_thread_keeps_nested_work_on_the_callers():
    with limited_to(1):
        nested = in_parallel(lambda _: in_parallel(lambda _: threading.current_thread(), range(4)), range(4))
    assert {thread for each in nested for thread in each} == {threading.current_thread()}


def test_kernels_compile_where_no_cache_can_be_written(tmp_path):
    # A plain file in the place of each cache folder stops root too.
    for name in ("__pycache__", "home"):
        (tmp_path / name).touch()
    (tmp_path / "mine.py").write_text(
        "from USRegQALib.compiled import kernel\n@kernel\ndef twice(x):\n    return 2 * x"
    )
    home = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(tmp_path / "home"))
    environment = os.environ | home | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run(
        [sys.executable, "-c", "import mine; assert mine.twice(2) == 4"], cwd=tmp_path, env=environment, check=True
    )


def test_the_options_stand_in_the_signatures_and_the_docstrings():
    options = {each.name for each in fields(Settings)}
    for function, unused in ((register, set()), (assess, {"method", "quality", "patch_network"})):
        assert options - set(inspect.signature(function).parameters) == unused
        assert [name for name in options - unused if f"{name}:" not in function.__doc__] == []


def test_importing_is_light_and_using_needs_no_training_library():
    script = """
import os, sys, USRegQALib
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
assert not {"numpy", "numba", "onnxruntime", "SimpleITK"} & set(sys.modules)
from USRegQALib.phantom.demo import demo_case
case = demo_case(2)
USRegQALib.register(case.fixed, case.moving, case.target, method="cnn")
assert not {"torch", "sklearn", "skl2onnx", "onnx", "matplotlib"} & set(sys.modules)
"""
    subprocess.run(
        [sys.executable, "-c", script],
        check=True,
        env=os.environ | {"ORT_DISABLE_TELEMETRY": "0", "PYTHONPATH": os.pathsep.join(sys.path)},
    )
