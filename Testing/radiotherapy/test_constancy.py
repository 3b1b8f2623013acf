"""The phantom check, against motions and scales that the simulation was given."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from USRegQALib import Box, ConstancyProtocol, Grid, Image, InputError, constancy
from USRegQALib.imaging import rigid
from USRegQALib.phantom.constancy import CENTRE_LPS, KINDS, phantom_scan
from USRegQALib.radiotherapy.constancy.findings import Constancy

BOX = {n: Box(rigid.compose(centre), (30, 30, 30)) for n, centre in CENTRE_LPS.items()}


def values(measurements):
    return np.array([each.value for each in measurements], float)


def checked(kind, dimensions=2, target=None, protocol=None, number=900, **change):
    scans = phantom_scan(kind, number, 0, dimensions), phantom_scan(kind, number, 1, dimensions, **change)
    return constancy(*scans, target, protocol=protocol)


@pytest.mark.parametrize("kind", KINDS)
def test_offset_rotation_and_scale_have_their_sizes_and_signs(kind):
    found = checked(kind, 3, BOX[3], shift_mm=(2, -3, 0), rotation_deg=(0, 0, 2), scale_percent=(1, -4, 0))
    assert values(found.offset_mm)[:2] == pytest.approx([2, -3], abs=0.3)
    assert values(found.scale_percent)[:2] == pytest.approx([1, -4], abs=1)
    assert values(found.rotation_deg)[2] == pytest.approx(2, abs=0.7)
    assert [text.split()[-1] for _, text in found.rows()[:2]] == ["left", "anterior"]
    assert [each.split(";")[0][:30] for each in found.failures] == [
        f"The phantom lies {np.nansum(values(found.offset_mm) ** 2) ** 0.5:.1f} mm from i",
        "The scale anterior-posterior i",
    ]
    assert Constancy.from_dict(found.to_dict()) == found


@settings(max_examples=12)
@given(st.floats(0, 6.3), st.sampled_from([(1, 1, True), (2.5, 0, False), (0, 3, False), (0, -3, False)]))
def test_small_errors_pass_and_large_ones_fail_in_any_direction(angle, condition):
    mm, percent, passes = condition
    change = {"shift_mm": (mm * np.cos(angle), mm * np.sin(angle), 0), "scale_percent": (0, percent, 0)}
    assert checked("wires", number=int(100 * angle), **change).passed == passes


def test_a_drawn_phantom_without_speckle_is_measured_in_the_pictures_axes():
    def beads(spacing_mm, down_mm):
        picture = np.zeros((200, 200), np.float32)
        picture[40:161:30, 40:161:40] = 1
        return Image.from_array(ndimage.gaussian_filter(np.roll(picture, down_mm * 2, 0), 2.5), spacing_mm)

    # Stretched by 4 % from the top row, the middle goes down by 4 % of its depth of 50 mm.
    found = constancy(beads(0.5, 0), beads((0.5, 0.52), 1))
    assert values(found.offset_mm) == pytest.approx([0, 1.04 + 2], abs=0.1)
    assert values(found.scale_percent) == pytest.approx([0, 4], abs=0.15)
    assert found.rows()[1][1].endswith("mm down in the image")


def test_along_its_wires_a_phantom_shows_nothing_and_the_pass_says_so():
    found = checked("wires", 3, shift_mm=(0.5, 0, 4))
    assert [each.measured for each in found.offset_mm + found.scale_percent] == [True, True, False] * 2
    assert found.headline.endswith("along the axes that were measured")
    assert "offset, superior-inferior" in found.notes[-1]


@pytest.mark.parametrize("kind", KINDS)
def test_a_depth_scale_that_is_8_per_cent_off_is_measured(kind):
    found = checked(kind, shift_mm=(0, 4.5, 0), scale_percent=(0, 8, 0))
    assert found.scale_percent[1].value == pytest.approx(8, abs=1.2)
    assert not found.passed


def test_a_scale_error_across_the_axes_fails_although_each_axis_shows_half():
    def turned(image):
        return replace(image, voxels=ndimage.rotate(image.voxels, 45, (1, 2), reshape=False, order=1))

    found = constancy(
        turned(phantom_scan("wires", 900, 0, 2)), turned(phantom_scan("wires", 900, 1, 2, scale_percent=(0, 2.8, 0)))
    )
    assert values(found.scale_percent) == pytest.approx([1.4, 1.4], abs=0.5)
    assert found.oblique_scale_percent.value == pytest.approx(2.8, abs=0.4)
    assert "oblique" in found.failures[0]


@pytest.mark.parametrize(
    ("position", "couch_mm", "failure"),
    [
        ("HFS", (6, -9, 4), None),
        ("FFP", (6, 9, -4), None),
        ("HFS", (6, -9, -4), "the couch took the phantom 4.0 mm posterior, but the scan shows it"),
        ("HFS", (9, -9, 4), "mm from where the couch took it"),
    ],
)
def test_a_known_couch_offset_is_checked_in_size_and_sign(position, couch_mm, failure):
    """Head first and supine, a couch that goes right, out and up takes the phantom left, inferior and anterior."""
    protocol = ConstancyProtocol(couch_offset_mm=couch_mm, position=position)
    found = checked("anatomical", 3, BOX[3], protocol, shift_mm=(6, -4, -9))
    assert failure in " ".join(found.failures) if failure else found.passed


def test_a_couch_offset_that_the_wires_cannot_show_fails():
    along = ConstancyProtocol(couch_offset_mm=(0, 5, 0), position="HFS")
    assert "shows no offset that way" in checked("wires", 3, None, along, shift_mm=(0, 0, 5)).failures[0]


def test_a_couch_offset_of_half_a_pitch_cannot_show_its_sign():
    def row(seed, shift):
        picture = np.zeros((120, 400))
        picture[30:91:30, shift::20] = 60
        noise = np.random.default_rng(seed).random(picture.shape)
        return Image.from_array(ndimage.gaussian_filter(picture + noise, 2), 0.5, direction=np.eye(3))

    found = constancy(row(0, 5), row(1, 15), protocol=ConstancyProtocol(couch_offset_mm=(5, 0, 0), position="HFS"))
    assert found.offset_mm[0].value == pytest.approx(5, abs=0.1)
    assert "opposite couch offset" in found.failures[0]


@pytest.mark.parametrize("target", [None, BOX[2]])
def test_what_is_no_new_scan_of_the_phantom_never_passes(target):
    baseline = phantom_scan("spheres", 900, 0, 2)
    speckle = np.random.default_rng(0).integers(1, 255, baseline.voxels.shape).astype(np.uint8)
    others = [
        baseline,
        replace(baseline, voxels=speckle),
        phantom_scan("wires", 900, 1, 2),
        phantom_scan("spheres", 900, 1, 2, shift_mm=(22, 0, 0)),
        phantom_scan("spheres", 900, 1, 2, rotation_deg=(0, 0, 6)),
    ]
    assert [constancy(baseline, each, target).passed for each in others] == [False] * 5
    assert not constancy(others[1], replace(baseline, voxels=speckle[:, ::-1]), target).passed


def test_surroundings_that_stay_with_the_probe_do_not_hide_the_targets_error():
    baseline, still = (phantom_scan("wires", 900, day, 2) for day in (0, 1))
    voxels, middle = still.voxels.copy(), (0, slice(75, 200), slice(75, 200))
    voxels[middle] = phantom_scan("wires", 900, 1, 2, scale_percent=(0, 4, 0)).voxels[middle]
    found = constancy(baseline, replace(still, voxels=voxels), BOX[2])
    assert found.scale_percent[1].value == pytest.approx(4, abs=1.2)


def test_a_figure_within_tolerance_does_not_pass_if_it_may_be_far_outside():
    found = checked("wires")
    lateral, depth = found.scale_percent
    for uncertainty, passes in ((1.3, True), (1.5, False)):
        unsure = replace(found, scale_percent=(lateral, replace(depth, value=-1.6, uncertainty=uncertainty)))
        assert unsure.passed == passes
    assert "may be off by 3.1 %" in unsure.failures[0]


def test_a_slice_of_an_anatomical_phantom_shows_its_depth_scale_to_a_third_of_a_per_cent():
    errors = [checked("anatomical", number=number).scale_percent[1].value for number in range(900, 910)]
    assert np.sqrt(np.mean(np.square(errors))) < 0.33


def test_a_scale_that_is_only_noisy_is_not_left_out_of_the_check():
    found = checked("anatomical", protocol=ConstancyProtocol(tolerance_percent=0.6), number=901)
    assert found.scale_percent[0].uncertainty > 0.6
    assert not found.passed


def test_pictures_that_are_cropped_differently_are_not_trusted():
    baseline, today = (phantom_scan("wires", 900, day, 2).voxels[0] for day in (0, 1))
    same, cropped = (
        constancy(*(Image.from_array(each, 0.4) for each in (baseline, its))) for its in (today, today[:-9])
    )
    assert (same.passed, cropped.headline) == (True, "FAIL: the figures cannot be trusted")
    assert Constancy.from_dict(cropped.to_dict()) == cropped


def test_the_grid_does_not_change_the_answer():
    baseline, today = (
        phantom_scan("wires", 900, 0, 2),
        phantom_scan("wires", 900, 1, 2, (1.5, -1, 0), scale_percent=(0, 3, 0)),
    )
    swapped = Image(baseline.voxels.transpose(0, 2, 1), Grid(baseline.geometry.index_to_lps[:, [1, 0, 2, 3]]))
    found = constancy(swapped, today, BOX[2])
    assert dict(found.rows())["Offset, left-right"].endswith("left")
    assert {each.axis: round(each.value) for each in found.scale_percent} == {"anterior-posterior": 3, "left-right": 0}


def test_bad_input_is_refused_with_its_cause():
    flat, offset = phantom_scan("wires", 900, 0, 2), {"couch_offset_mm": (0, 8, 0), "position": "HFS"}
    for cause, attempt in {
        "never assumed": lambda: ConstancyProtocol(couch_offset_mm=(1, 2, 3)),
        "three numbers": lambda: ConstancyProtocol(couch_offset_mm=5, position="HFS"),
        "tolerance_percent": lambda: ConstancyProtocol(tolerance_percent=float("nan")),
        "both must be slices": lambda: constancy(flat, phantom_scan("wires", 900, 0, 3)),
        "leaves the slice's plane": lambda: constancy(flat, flat, protocol=ConstancyProtocol(**offset)),
        "untracked": lambda: constancy(flat, replace(flat, patient_axes=False), protocol=ConstancyProtocol(**offset)),
    }.items():
        with pytest.raises(InputError, match=cause):
            attempt()
