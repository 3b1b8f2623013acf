"""The engine on public data that it was not made from."""

import numpy as np
import pytest
import SimpleITK as sitk
from benchmarks.check_sets import check_cases

from USRegQALib import Box, read_image, register
from USRegQALib.imaging import rigid
from USRegQALib.phantom.copies import noisy
from USRegQALib.phantom.pairs import centre_of

RESECT = (1, 3, 4, 5, 8, 12, 14, 16, 18, 24, 25, 26)


def direction(rng):
    vector = rng.normal(size=3)
    return vector / np.linalg.norm(vector)


@pytest.fixture(scope="module")
def resect_pairs(data, tmp_path_factory):
    """Each volume, and a copy that SimpleITK moved by 15 mm and 8 degrees."""
    pairs, path = [], tmp_path_factory.mktemp("resect") / "moved.mha"
    for number in RESECT:
        rng, source = np.random.default_rng(number), data / "resect" / f"Case{number}.nii.gz"
        fixed = read_image(source)
        centre = fixed.geometry.to_lps(np.argwhere(fixed.voxels).mean(axis=0)[::-1])
        truth = rigid.compose(15 * direction(rng), 8 * direction(rng), centre)
        back = np.linalg.inv(truth)
        sitk.WriteImage(
            sitk.Resample(sitk.ReadImage(source), sitk.AffineTransform(back[:3, :3].ravel(), back[:3, 3])), path
        )
        pairs.append((fixed, read_image(path), truth, centre))
    return pairs


@pytest.mark.parametrize("method", ["auto", "ncc", "cnn"])
def test_two_compoundings_of_one_liver_sweep_coincide(data, method):
    even, odd = (read_image(data / "liver" / name) for name in ("even.mha", "odd.mha"))
    result = register(even, odd, Box(rigid.compose(centre_of(even)), (60, 60, 60)), method=method)
    assert rigid.distance_mm(result.fixed_to_moving, np.eye(4), result.centre_lps, np.eye(3)) < 0.5
    assert result.verdict == "accept"


def test_every_moved_brain_is_right_to_half_a_voxel_and_accepted(resect_pairs):
    for fixed, moving, truth, centre in resect_pairs:
        result = register(fixed, moving, Box(rigid.compose(centre), (30, 30, 30)))
        assert rigid.distance_mm(result.fixed_to_moving, truth, centre, np.eye(3)) < 0.25
        assert result.verdict == "accept", result.reasons


def test_ncc_from_nearby_ends_within_half_a_voxel_despite_noise(resect_pairs):
    rng, errors = np.random.default_rng(0), []
    for fixed, moving, truth, centre in resect_pairs:
        images, box = [noisy(image, rng, 0.25) for image in (fixed, moving)], Box(rigid.compose(centre), (30, 30, 30))
        for _ in range(5):
            start = rigid.compose(rng.uniform(2, 4) * direction(rng)) @ truth
            result = register(*images, box, method="ncc", initial=start, quality=False)
            errors.append(rigid.distance_mm(result.fixed_to_moving, truth, centre, np.eye(3)))
    assert np.mean(np.array(errors) < 0.25) >= 0.95


@pytest.mark.parametrize("name", ["check-pelvis", "check-heads"])
def test_the_check_sets_get_no_worse(data, name):
    """The figures reached so far, with little slack. Some fall short of the aims, as docs/accuracy.md says.

    The reference of check-heads is itself good to about 1 mm, and one accepted pair lies 3.1 mm from it.
    """
    reached = {"check-pelvis": (12, 3, 7), "check-heads": (36, 3.2, 26)}
    least_within_2_mm, worst_accepted_mm, least_accepted = reached[name]
    cases = list(check_cases(name, data))
    results = [register(case.fixed, case.moving, case.target) for case in cases]
    errors = np.array([case.error(result.fixed_to_moving)[0] for case, result in zip(cases, results, strict=True)])
    accepted = np.array([result.verdict == "accept" for result in results])
    assert np.sum(errors < 2) >= least_within_2_mm
    assert errors[accepted].max() < worst_accepted_mm
    assert accepted[errors < 2].sum() >= least_accepted
    for case in cases[::5]:
        result = register(case.fixed, case.moving, case.target, method="cnn", quality=False)
        assert case.error(result.fixed_to_moving)[0] < 5
