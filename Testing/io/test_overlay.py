"""The overlay shows each direction of the patient where its letter is."""

import numpy as np
import pytest
from made_results import made_result

from USRegQALib import Box, Image
from USRegQALib.imaging import rigid
from USRegQALib.io.overlay import overlay_views

CENTRE = np.array([40.0, -60, 100])


def with_spot(spot_lps):
    """Even tissue around the centre, on a grid whose axes are flipped and swapped, with one bright ball."""
    grid = Image.from_array(
        np.zeros((61, 61, 61)), 1, CENTRE + np.array([30, -30, -30]), [[0, -1, 0], [0, 0, 1], [1, 0, 0]]
    )
    distances = np.linalg.norm(grid.geometry.to_lps(np.indices((61,) * 3).T) - spot_lps, axis=-1)
    voxels = np.where(distances < 7.5, 255, 60).astype(np.uint8)
    return Image(voxels, grid.geometry)


def offset_mm(view, marked):
    """Right and down from the view's middle."""
    return (np.argwhere(marked).mean(axis=0)[::-1] - (len(marked) - 1) / 2) * view.pixel_mm


def test_a_spot_that_moved_left_posterior_and_superior_is_drawn_so():
    fixed, moving = with_spot(CENTRE), with_spot(CENTRE + np.array([3, 4, 5]))
    box = Box(rigid.compose(CENTRE), (20, 24, 28))
    views = overlay_views(fixed, moving, box, made_result(rigid.compose((3, 4, 5)), CENTRE))
    assert [(view.name, "".join(view.edges)) for view in views] == [
        ("Axial", "RLAP"),
        ("Sagittal", "APSI"),
        ("Coronal", "RLSI"),
    ]
    for view, today_mm, box_mm in zip(views, [(3, 4), (4, -5), (3, -5)], [(20, 24), (24, 28), (20, 28)], strict=True):
        outline = (view.after == (255, 221, 0)).all(axis=-1)
        assert np.ptp(np.argwhere(outline), axis=0)[::-1] * view.pixel_mm == pytest.approx(box_mm, abs=0.5)
        assert offset_mm(view, view.before[..., 2] > 240) == pytest.approx((0, 0), abs=0.3)
        assert offset_mm(view, view.before[..., 1] > 240) == pytest.approx(today_mm, abs=0.3)
        assert offset_mm(view, view.after[..., 1] > 240) == pytest.approx((0, 0), abs=0.3)


def test_an_untracked_picture_has_one_view_and_no_letters_and_may_miss_the_other():
    picture = Image.from_array(np.random.default_rng(0).random((40, 50)), 0.5)
    result = made_result(rigid.compose((900, 0, 0)), (12, 10, 0), axes_lps=np.eye(3)[:2], patient_axes=False)
    (view,) = overlay_views(picture, picture, None, result)
    assert view.edges == ("",) * 4
    assert view.before[..., 1].any()
    assert not view.after[..., 1].any()


def test_a_banner_outside_the_scan_is_left_out():
    voxels = np.random.default_rng(0).integers(60, 200, (1, 100, 100))
    tissue = np.ones((100, 100), bool)
    tissue[:20] = False
    picture = Image(voxels, Image.from_array(voxels, 0.5).geometry, tissue, patient_axes=False)
    (view,) = overlay_views(picture, picture, None, made_result(np.eye(4), (25, 25, 0), axes_lps=np.eye(3)[:2]))
    down_mm = 25 + (np.arange(len(view.after)) - len(view.after) / 2) * view.pixel_mm
    assert not view.after[down_mm < 9.5].any()
    assert view.after[(down_mm > 13) & (down_mm < 45), 40:-40].all()
