"""One scan is recognised however it was exported, and no other is taken for it."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from USRegQALib import read_image, write_image
from USRegQALib.imaging import rigid
from USRegQALib.imaging.fingerprint import Fingerprint
from USRegQALib.phantom import copies
from USRegQALib.phantom.demo import demo_case


@pytest.fixture(scope="module", params=[2, 3])
def case(request):
    return demo_case(request.param)


@given(st.floats(0.2, 2), st.floats(0.5, 2), st.floats(0, 20))
def test_gain_gamma_rounding_and_clipping_change_nothing(case, gain, gamma, offset):
    voxels = np.clip(255 * (case.fixed.voxels / 255) ** gamma * gain + offset, 0, 255).astype(np.uint8)
    stored = str(Fingerprint.of(replace(case.fixed, voxels=voxels)))
    assert Fingerprint.parse(stored).matches(Fingerprint.of(case.fixed))


@pytest.mark.parametrize("orientation", ["RAS", "PIR", "SLA"])
def test_axes_that_simpleitk_reordered_change_nothing(tmp_path, orientation):
    image = demo_case().fixed
    write_image(tmp_path / "plan.nrrd", replace(image, voxels=image.voxels[:100, :90]))
    sitk.WriteImage(sitk.DICOMOrient(sitk.ReadImage(tmp_path / "plan.nrrd"), orientation), tmp_path / "again.nii")
    plan, again = (read_image(tmp_path / name) for name in ("plan.nrrd", "again.nii"))
    assert not np.array_equal(plan.voxels, again.voxels)
    assert Fingerprint.of(plan).matches(Fingerprint.of(again))


def test_other_scans_and_resampled_copies_differ(case):
    others = [case.moving, copies.moved_copy(case.fixed, rigid.compose(0.2 * case.fixed.spacing_mm * (1, 1, 0)))]
    others += [replace(case.fixed, voxels=np.zeros_like(case.fixed.voxels))]
    assert not any(Fingerprint.of(each).matches(Fingerprint.of(case.fixed)) for each in others)
