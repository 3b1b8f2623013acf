"""The fit to marked landmarks, against known motions and SimpleITK's."""

import numpy as np
import pytest
import SimpleITK as sitk

from USRegQALib import InputError
from USRegQALib.imaging import rigid
from USRegQALib.registration.landmarks import fit_landmarks


@pytest.mark.parametrize("seed", range(8))
def test_noisy_landmarks_give_the_transform_that_itk_finds(seed):
    random = np.random.default_rng(seed)
    fixed = random.normal(100, 25, (4 + seed, 3))
    moving = rigid.apply(rigid.compose(random.normal(0, 9, 3), random.normal(0, 9, 3)), fixed)
    moving += random.normal(0, 1, moving.shape)
    theirs = sitk.LandmarkBasedTransformInitializer(sitk.VersorRigid3DTransform(), fixed.ravel(), moving.ravel())
    expected = np.array([theirs.TransformPoint(point) for point in fixed])

    fit = fit_landmarks(fixed, moving)

    assert fit.rotated and np.allclose(rigid.apply(fit.fixed_to_moving, fixed), expected, atol=1e-6)
    assert np.allclose(fit.residuals_mm, np.linalg.norm(expected - moving, axis=1), atol=1e-6)


@pytest.mark.parametrize(
    ("fixed", "rotate"),
    [
        ([(1, 2, 3)], True),
        ([(0, 0, 0), (30, 0, 0)], True),
        ([(0, 0, 0), (15, 2, 0), (30, 0, 0)], True),
        ([(0, 0, 0), (0, 30, 0), (30, 0, 0)], False),
    ],
)
def test_too_few_landmarks_or_those_in_a_row_give_the_mean_shift(fixed, rotate):
    fixed = np.array(fixed, float)
    fit = fit_landmarks(fixed, rigid.apply(rigid.compose((3, 4, 5), (9, 0, 9), fixed.mean(axis=0)), fixed), rotate)
    assert not fit.rotated and np.allclose(fit.fixed_to_moving, rigid.compose((3, 4, 5)))


@pytest.mark.parametrize("counts", [(0, 0), (3, 2)])
def test_a_landmark_without_its_partner_is_refused(counts):
    with pytest.raises(InputError, match="on both images"):
        fit_landmarks(*(np.ones((count, 3)) for count in counts))
