import json

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from made_results import made_record, made_result

from USRegQALib import Couch, InputError, Settings, Verdict, register
from USRegQALib.imaging import rigid
from USRegQALib.phantom.copies import noisy
from USRegQALib.phantom.demo import demo_case
from USRegQALib.radiotherapy.couch import NoCorrection
from USRegQALib.radiotherapy.room import POSITIONS
from USRegQALib.records.files import record_from_dict

SHIFT = rigid.compose((3, 4, 5))
# Where the room's X, Y and Z point in the patient, from picturing each position.
LEFT, POSTERIOR, SUPERIOR = np.eye(3)
ROOM_AXES_LPS = {
    "HFS": (LEFT, SUPERIOR, -POSTERIOR),
    "HFP": (-LEFT, SUPERIOR, POSTERIOR),
    "FFS": (-LEFT, -SUPERIOR, -POSTERIOR),
    "FFP": (LEFT, -SUPERIOR, POSTERIOR),
}


def shifts(correction):
    return correction.lateral_mm, correction.longitudinal_mm, correction.vertical_mm


def angles(correction):
    return correction.pitch_deg, correction.roll_deg, correction.yaw_deg


def couch_move_lps(correction, isocentre_lps):
    """What the couch does to the patient. ITK's Euler transform composes Z X Y, as IEC 61217 does."""
    move = sitk.Euler3DTransform((0, 0, 0), *np.radians(angles(correction)), shifts(correction))
    axes = np.array(ROOM_AXES_LPS[correction.position])
    matrix = np.eye(4)
    matrix[:3, :3] = axes.T @ np.reshape(move.GetMatrix(), (3, 3)) @ axes
    matrix[:3, 3] = isocentre_lps - matrix[:3, :3] @ isocentre_lps + axes.T @ move.GetTranslation()
    return matrix


@pytest.mark.parametrize(
    ("position", "expected"), [("HFS", (-3, -5, 4)), ("HFP", (3, -5, -4)), ("FFS", (3, 5, 4)), ("FFP", (-3, 5, -4))]
)
def test_a_target_left_posterior_and_superior_gives_the_shift_worked_on_paper(position, expected):
    correction = Couch(position).correction(made_result(SHIFT, (40, -70, 15)))
    assert shifts(correction) == pytest.approx(expected)
    assert angles(correction) == (0, 0, 0)
    assert correction.in_words()[0][2].endswith("(patient's right)")


@pytest.mark.parametrize(
    ("position", "about_left", "about_posterior", "about_superior"),
    [
        ("HFS", (-3, 0, 0), (0, 0, 3), (0, -3, 0)),
        ("HFP", (3, 0, 0), (0, 0, -3), (0, -3, 0)),
        ("FFS", (3, 0, 0), (0, 0, 3), (0, 3, 0)),
        ("FFP", (-3, 0, 0), (0, 0, -3), (0, 3, 0)),
    ],
)
def test_each_rotation_gives_the_angle_worked_on_paper(position, about_left, about_posterior, about_superior):
    isocentre = (10, 20, -30)
    for axis, expected in zip(np.eye(3), (about_left, about_posterior, about_superior), strict=True):
        result = made_result(rigid.compose(rotation_deg=3 * axis, centre=isocentre), (50, 0, 0))
        correction = Couch(position, 6, isocentre).correction(result)
        assert angles(correction) == pytest.approx(expected, abs=1e-9)
        assert shifts(correction) == pytest.approx((0, 0, 0), abs=1e-9)


@pytest.mark.parametrize("degrees_of_freedom", [4, 6])
def test_the_correction_is_the_inverse_and_not_six_negated_numbers(degrees_of_freedom):
    result = made_result(rigid.compose((3, 4, 5), (0, 3, 0)), (20, 30, 40))
    correction = Couch("HFS", degrees_of_freedom, (0, 0, 0)).correction(result)
    assert shifts(correction) == pytest.approx((-2.73, -5.15, 4.00), abs=0.005)
    assert angles(correction) == pytest.approx((0, 0, 3))


def triples(limit):
    return st.tuples(*[st.floats(-limit, limit)] * 3).map(np.array)


@pytest.mark.parametrize("degrees_of_freedom", [3, 4, 6])
@given(st.sampled_from(POSITIONS), triples(20), triples(10), triples(200), triples(115), triples(900))
def test_the_move_puts_the_target_back(degrees_of_freedom, position, shift, turn, centre, lever, frame_offset):
    motion, isocentre = rigid.compose(shift, turn, centre), centre + lever
    couch = Couch(position, degrees_of_freedom, isocentre, isocentre + frame_offset)
    correction = couch.correction(made_result(rigid.compose(frame_offset) @ motion, centre))
    off_mm, off_deg = rigid.difference(couch_move_lps(correction, isocentre) @ motion, np.eye(4), centre)
    assert off_mm < 1e-6
    assert off_deg == pytest.approx(correction.residual_rotation_deg, abs=1e-5)
    assert degrees_of_freedom < 6 or off_deg < 1e-5


@pytest.mark.parametrize("degrees_of_freedom", [4, 6])
def test_no_rotation_is_offered_about_an_isocentre_far_from_the_target(degrees_of_freedom):
    result = made_result(rigid.compose((3, 4, 5), (0, 3, 0), (30, 40, 0)), (30, 40, 0))
    with pytest.raises(NoCorrection, match="isocentre lies 450 mm from the target"):
        Couch("HFS", degrees_of_freedom, (300, 400, 0)).correction(result, signed_by="A")
    assert shifts(Couch("HFS", 3, (300, 400, 0)).correction(result)) == pytest.approx((-3, -5, 4))


def test_every_number_has_its_direction_and_the_convention_is_named():
    result = made_result(rigid.compose((3, 4, 5), (1, 3, -2)), verdict=Verdict.REVIEW)
    correction = Couch("hfs", 6, (0, 0, 0)).correction(result)
    assert [words for _, _, words in correction.in_words()] == [
        "left (patient's right)",
        "out, away from the gantry",
        "up",
        "anticlockwise seen from above",
        "gantry end down",
        "right edge down",
    ]
    assert correction.summary().startswith("Couch correction (IEC 61217, HFS, REVIEW BEFORE USE)")
    assert "Rotate about the isocentre first" in correction.summary()


def test_a_couch_without_rotations_reports_what_is_left():
    summary = Couch("HFS").summary(made_result(rigid.compose(rotation_deg=(3, 0, 0), centre=(0, 90, 0)), (0, 90, 0)))
    assert summary.count("0.0 mm  no move") == 3
    assert "3.0 degrees remains: up to 2.6 mm at 50 mm" in summary


@pytest.mark.parametrize(
    ("isocentre", "changes", "why"),
    [
        (None, {}, "need an isocentre"),
        ((0, 0, 0), {"rotation_bound_deg": 5.1}, "do not determine the rotation"),
        ((0, 0, 0), {"settings": Settings(motion="translation")}, "measured no rotation"),
    ],
)
def test_only_the_shift_is_offered_when_rotations_lack_ground(isocentre, changes, why):
    result = made_result(rigid.compose((3, 4, 5), (2, 2, 2), (60, 0, 0)), (60, 0, 0), **changes)
    correction = Couch("HFS", 6, isocentre).correction(result)
    assert (*shifts(correction), *angles(correction)) == pytest.approx((-3, -5, 4, 0, 0, 0))
    assert len(correction.in_words()) == 3
    assert why in correction.notes[0]


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"verdict": Verdict.REJECT}, "rejected"),
        ({"verdict": None}, "quality check was off"),
        ({"axes_lps": np.eye(3)[:2]}, "3D"),
        ({"patient_axes": False}, "untracked"),
    ],
)
def test_no_correction_without_ground(changes, why):
    result = made_result(SHIFT, **changes)
    with pytest.raises(NoCorrection, match=why):
        Couch("HFS").correction(result)
    stored = made_record(result, couch=Couch("HFS")).to_dict()
    assert "couch" not in stored
    assert why in stored["couch_withheld"]


@pytest.mark.parametrize(
    "arguments",
    [("HFDL",), (None,), ("",), ("HFS", 5), ("HFS", 6, (0, 0)), ("HFS", 6, "abc"), ("HFS", 3, None, (0, 0, 0))],
)
def test_an_unknown_set_up_is_refused(arguments):
    with pytest.raises(InputError):
        Couch(*arguments)


def test_the_set_up_comes_back_from_json():
    couch = Couch("FFP", 4, np.array([1, 2, 3]), [4, 5, 6])
    stored = json.loads(json.dumps(made_record(made_result(couch.initial @ SHIFT), couch=couch).to_dict()))
    assert record_from_dict(stored).couch == couch
    assert stored["couch"]["longitudinal_mm"] == pytest.approx(5)


@pytest.mark.parametrize(("position", "degrees_of_freedom"), [("HFS", 6), ("FFP", 6), ("HFP", 4), ("FFS", 3)])
def test_the_correction_puts_a_moved_phantom_back_on_plan_with_a_far_isocentre(position, degrees_of_freedom):
    case = demo_case()
    isocentre, motion = (
        case.centre_lps + np.array([90, -60, 120]),
        rigid.compose((3, 4, 5), (2, -4, 3), case.centre_lps),
    )
    today = noisy(case.fixed, np.random.default_rng(0), 0.1).moved(motion)
    correction = Couch(position, degrees_of_freedom, isocentre).correction(register(case.fixed, today, case.target))
    assert correction.degrees_of_freedom == degrees_of_freedom
    move = couch_move_lps(correction, isocentre)
    off_mm, off_deg = rigid.difference(move @ motion, np.eye(4), case.centre_lps)
    assert off_mm < 0.2
    assert off_deg == pytest.approx(correction.residual_rotation_deg, abs=0.3)
    assert np.linalg.norm(register(case.fixed, today.moved(move), case.target).shift_lps_mm) < 0.2
