"""Marks that stand still between two pictures."""

import numpy as np
import pytest

from USRegQALib import Image
from USRegQALib.imaging.scan import Scan


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
@pytest.mark.parametrize("thin_axis", [0, 1, 2])
def test_thin_strokes_that_both_pictures_share_are_unseen_and_the_tissue_between_them_is_not(thin_axis, dtype):
    pictures = np.random.default_rng(0).integers(20, 200, (2, 500, 700)).astype(dtype)
    pictures[:, 64, 100:200] = pictures[:, 100:499, 600] = 255
    fixed, moving = (Image.from_array(np.expand_dims(each, thin_axis), 1.0) for each in pictures)
    rows_and_columns = np.array([(64, 150), (128, 600), (495, 600), (80, 150), (128, 585), (300, 300)])
    points = np.insert(rows_and_columns, thin_axis, 0, axis=1)[:, ::-1].T
    seen = np.isfinite(Scan.of(fixed, "image", moving).volume.at(points)[0])
    assert seen.tolist() == [False] * 3 + [True] * 3
    assert np.isfinite(Scan.of(fixed, "image", fixed).volume.at(points)).all()
