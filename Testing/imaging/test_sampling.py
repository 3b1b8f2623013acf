"""The kernels against SimpleITK, SciPy and values worked out on paper."""

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from USRegQALib import Box, Fan, Grid, Image, InputError, Settings
from USRegQALib.imaging import rigid
from USRegQALib.imaging.region import Region
from USRegQALib.imaging.resample import resample, scan_convert, target_mask
from USRegQALib.imaging.scan import Scan
from USRegQALib.imaging.smooth import smooth
from USRegQALib.imaging.volume import Volume
from USRegQALib.phantom.probe import noise
from USRegQALib.registration.ncc import ncc_at
from USRegQALib.registration.optimiser import stepped
from USRegQALib.registration.pair import Pair
from USRegQALib.registration.search import correlate

seeds = st.integers(0, 10_000)


@given(seeds, st.sampled_from([np.uint8, np.int16, np.float64]))
def test_interpolation_on_oblique_flipped_grids_is_simpleitks(seed, dtype):
    rng = np.random.default_rng(seed)
    voxels = rng.integers(256, size=rng.integers(5, 12, 3)).astype(dtype)
    direction = rigid.compose(rotation_deg=rng.normal(0, 50, 3))[:3, :3] * rng.choice([-1, 1], 3)
    spacing, origin = rng.uniform(0.4, 2, 3), rng.normal(0, 30, 3)
    theirs = sitk.GetImageFromArray(voxels)
    theirs.SetSpacing(spacing), theirs.SetOrigin(origin), theirs.SetDirection(direction.ravel())
    image = Image.from_array(voxels, spacing, origin, direction)
    corner = image.geometry.to_lps((image.size - 1) / 2) - 5
    expected = sitk.Resample(
        theirs,
        [14] * 3,
        sitk.Transform(),
        sitk.sitkLinear,
        corner,
        [0.77] * 3,
        np.eye(3).ravel(),
        np.nan,
        sitk.sitkFloat32,
    )
    found, expected = resample(image, Grid.of(0.77, corner), [14] * 3), sitk.GetArrayFromImage(expected)
    both = np.isfinite(found + expected)
    assert both.sum() > 20
    assert np.count_nonzero(np.isnan(found) != np.isnan(expected)) <= 1
    np.testing.assert_allclose(found[both], expected[both], atol=0.05)


def test_a_fan_sample_lies_where_the_formula_puts_it():
    fan = Fan(60, 2, -20, 4, -10, 5, motor_offset_mm=15)
    np.testing.assert_allclose(fan.to_lps([10, 10, 4]), (27.362, 10.449, 59.261), atol=1e-3)


@given(seeds)
def test_the_kernel_finds_a_fans_samples_again(seed):
    rng = np.random.default_rng(seed)
    fan = Fan(40, 1, -40, 2, 35, -2.5, rng.uniform(-10, 20), rigid.compose(rng.normal(0, 50, 3), rng.normal(0, 50, 3)))
    indices = rng.uniform(0, (59, 39, 27), (50, 3))
    ramps = np.indices((28, 40, 60), np.float32)[::-1]
    np.testing.assert_allclose(Volume.of(ramps, fan).at(fan.to_lps(indices).T).T, indices, atol=0.005)


@pytest.mark.parametrize("planes", [1, 21])
def test_scan_conversion_keeps_a_bright_spot_in_place(planes):
    voxels = np.zeros((planes, 41, 60), np.uint8)
    voxels[planes // 3, 30, 40] = 255
    fan = Fan(30, 1, -20, 1, -10, 1, 12, rigid.compose((5, -7, 20), (20, 0, 40)))
    converted = scan_convert(Image(voxels, fan), 0.4)
    assert converted.dimensions == (2 if planes == 1 else 3)
    found = converted.geometry.to_lps(ndimage.center_of_mass(converted.voxels)[::-1])
    np.testing.assert_allclose(found, fan.to_lps([40, 30, planes // 3]), atol=0.15)


@given(seeds)
def test_cropped_thinned_smoothing_is_scipys(seed):
    rng = np.random.default_rng(seed)
    voxels = rng.integers(256, size=rng.integers(1, 45, 3), dtype=np.uint8)
    size, sigma, stride = np.array(voxels.shape[::-1]), rng.uniform(0.1, 3, 3), rng.integers(1, 4, 3)
    low = rng.integers(size)
    high = rng.integers(low, size) + 1
    expected = ndimage.gaussian_filter(voxels.astype(float), sigma[::-1], mode="nearest", truncate=2.5)
    crop = tuple(map(slice, low, high, stride))[::-1]
    np.testing.assert_allclose(smooth(voxels, sigma, stride, low, high), expected[crop], atol=1e-3)


def test_the_fft_search_is_the_sum_written_out():
    rng = np.random.default_rng(0)
    mask = rng.random((4, 5, 6)) < 0.7
    template, moving = rng.normal(size=(2, 4, 5, 6)) * mask, rng.normal(size=(2, 7, 11, 9))
    scores, _ = correlate(template, mask, moving)
    assert scores.shape == (4, 7, 4)
    for k, j, i in np.ndindex(scores.shape):
        window = moving[:, k : k + 4, j : j + 5, i : i + 6] * mask
        expected = (window * template).sum() / np.sqrt((window**2).sum() * (template**2).sum())
        assert scores[k, j, i] == pytest.approx(expected, abs=1e-5)


def test_the_kernels_ncc_is_numpys_and_its_gradient_is_the_slope():
    rng = np.random.default_rng(1)
    image = Image.from_array(noise(rng, (60, 60, 60), 4), 1.0)
    pair = Pair.of(image, image, Box(rigid.compose((30, 30, 30)), [24] * 3), None, Settings())
    samples, volume = pair.reference.samples, pair.moving.volume
    pose = pair.start @ rigid.compose((0.5, -0.4, 0.3), (1, -1, 2))
    (ncc,), (gradient,) = ncc_at(volume, samples, pose[None])
    points = rigid.apply(pose, samples.points.T)[:, ::-1].T
    assert ncc == pytest.approx(
        np.corrcoef(samples.values[0], ndimage.map_coordinates(image.voxels, points, order=1))[0, 1], abs=1e-4
    )
    ends = [
        ncc_at(volume, samples, np.array([stepped(pose, samples.free, s * d) for s in (0.1, -0.1)]))[0]
        for d in np.eye(6)
    ]
    slope = np.array([(up - down) / 0.2 for up, down in ends])
    assert np.linalg.norm(gradient - slope) < 0.15 * np.linalg.norm(slope)


def test_a_margin_is_a_ball_around_the_target():
    scan = Scan.of(Image.from_array(noise(np.random.default_rng(0), (70, 70, 70), 1), 1.0), "image")
    region = Region.of(scan, Box(rigid.compose((35, 30, 40), (20, 30, 10)), (10, 18, 25)), 6.0)
    np.testing.assert_array_equal(region.mask, ndimage.distance_transform_edt(~region.core) * region.spacing_mm <= 6)
    np.testing.assert_allclose(region.centre_lps, (35, 30, 40))
    assert region.core.sum() * region.spacing_mm**3 == pytest.approx(10 * 18 * 25, rel=0.05)


def test_a_turned_box_covers_what_it_should():
    mask = target_mask(Box(rigid.compose((5, 5, 0), (0, 0, 90)), (8.2, 2.2, 0)), Grid.of(1.0), (11, 11, 1))
    assert np.argwhere(mask[0])[[0, -1]].tolist() == [[1, 4], [9, 6]]
    assert mask.sum() == 27


def test_equation_3_on_paper():
    # A quarter turn moves four of the six points by 20 * sqrt(2) and leaves the two on its axis.
    turn = rigid.compose(rotation_deg=(0, 0, 90), centre=(7, 8, 9))
    assert rigid.distance_mm(turn, np.eye(4), (7, 8, 9), np.eye(3)) == pytest.approx(4 / 6 * 20 * 2**0.5)
    assert rigid.distance_mm(turn, np.eye(4), (7, 8, 9), np.eye(3)[:2]) == pytest.approx(20 * 2**0.5)
    assert rigid.difference(turn, np.eye(4), (7, 8, 9)) == pytest.approx((0, 90))


@pytest.mark.parametrize(
    ("fan", "cause"), [(Fan(10, 1, -100, 10), "within 90 degrees"), (Fan(10, 1, -30, 3, 0, 1, 15), "behind")]
)
def test_a_fan_that_cannot_be_read_back_is_refused(fan, cause):
    with pytest.raises(InputError, match=cause):
        Image(np.ones((3, 21, 40)), fan)
