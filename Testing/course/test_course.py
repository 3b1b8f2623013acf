"""The engine of a course, against shifts that were put in by SciPy."""

from copy import copy
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_courses import SHIFTS, TARGET, image, voxels

from USRegQALib import Course, InputError, register
from USRegQALib.course import stored
from USRegQALib.imaging import rigid
from USRegQALib.imaging.resample import resample
from USRegQALib.phantom import faults, pairs

NOISE = 1.5


def scan(day, **options):
    return image(day, noise=NOISE, **options)


def error_mm(result, day):
    return np.linalg.norm(result.shift_lps_mm - SHIFTS[day - 1])


def followed(days, fixed=None):
    course = Course(fixed or scan(0), TARGET)
    for each in days:
        course.add(each)
    return course


@pytest.fixture(scope="module")
def four_days():
    return followed(map(scan, range(1, 5)))


@pytest.fixture
def course(four_days):
    own = copy(four_days)
    own.scans = dict(own.scans)
    return own


@pytest.fixture(scope="module")
def fifth(four_days):
    own = copy(four_days)
    own.scans = dict(own.scans)
    return own.add(scan(5))


def test_the_first_day_is_a_plain_registration_and_later_ones_match_better(four_days, fifth):
    assert four_days.results[1].to_dict() == register(scan(0), scan(1), TARGET).to_dict()
    assert fifth.verdict == "accept"
    assert error_mm(fifth, 5) < min(1, fifth.error_bound_mm)
    assert fifth.metric > 1.3 * register(scan(0), scan(5), TARGET, quality=False).metric
    assert fifth.error_bound_mm >= fifth.features["offset_bound_mm"] > 0


def test_the_template_is_cleaner_than_any_scan_and_lies_on_the_plan(four_days):
    template = four_days.template()
    inner = (slice(18, -18),) * 3
    clean, single = (
        resample(each, template.geometry, template.size)[inner].ravel() for each in (image(0, noise=0), scan(0))
    )
    assert np.corrcoef(template.voxels[inner].ravel(), clean)[0, 1] > 0.2 + np.corrcoef(single, clean)[0, 1]


@pytest.mark.parametrize(
    ("intruder", "cause"),
    [
        (scan(5, patient=1), "matches far less well"),
        (scan(2).moved(rigid.compose((1, 0, 0))), "earlier scan of the course again"),
        (replace(scan(2), voxels=scan(2).voxels[:, :, :-2]), "earlier scan of the course again"),
        (scan(0), "the planning scan again"),
        (replace(scan(6), voxels=scan(6).voxels[:, :, ::-1]), "mirrored"),
    ],
)
def test_an_intruder_is_not_accepted_and_changes_no_later_result(course, fifth, intruder, cause):
    result = course.add(intruder)
    assert result.verdict != "accept"
    assert cause in " ".join(result.reasons)
    assert course.weights[5] == 0
    assert course.add(scan(5)).to_dict() == fifth.to_dict()


def test_a_scan_with_another_patient_id_enters_only_on_the_users_word():
    course = Course(replace(scan(0), patient_id="a"), TARGET)
    assert course.add(replace(scan(1), patient_id="b")).verdict != "accept"
    course.add(replace(scan(2), patient_id="b"), confirmed=["same_patient"])
    assert [weight > 0 for weight in course.weights.values()] == [False, True]


@pytest.mark.parametrize("undo", [Course.remove, Course.reject])
def test_removing_or_rejecting_a_scan_undoes_its_effect(course, fifth, undo):
    course.add(scan(6))
    assert course.weights[5] > 0
    undo(course, 5)
    assert course.add(scan(5)).to_dict() == fifth.to_dict()


def test_a_first_fraction_that_is_10_mm_wrong_is_contradicted_and_leads_nothing_astray():
    # The plan's own noise, 10 mm off, makes a false peak that is higher than the true one.
    noise = voxels(0, noise=1e3).astype(float) - 128
    decoy = 128 + 0.7 * (voxels(1, noise=0.7) - 128.0) + 0.6 * np.roll(noise, (3, 3, -5), (0, 1, 2))
    course = followed([replace(scan(1), voxels=decoy.clip(1, 255).astype(np.uint8))])
    first = course.results[1].to_dict()
    assert error_mm(course.results[1], 1) > 9
    results = {day: course.add(scan(day)) for day in range(2, 6)}
    assert all(error_mm(result, day) < 3 for day, result in results.items() if result.verdict == "accept")
    assert error_mm(results[5], 5) < 1.5
    assert course.results[1].to_dict() == first
    assert 1 in course.contradictions


def test_daily_scans_that_agree_with_each_other_but_not_with_the_plan_are_never_accepted():
    course = followed(scan(day, patient=1) for day in range(1, 6))
    assert sum(weight > 0 for weight in course.weights.values()) >= 4
    assert "accept" not in [result.verdict for result in course.results.values()]


@pytest.mark.parametrize(("patient", "numbers"), [(20008, (1, 2, 3, 7)), (20011, (1, 2, 6))])
def test_a_spacing_that_is_wrong_on_every_day_is_not_accepted_on_one_that_hides_it(patient, numbers):
    days = [pairs.pelvis_case(patient, day, "hard", 3, 1.16) for day in numbers]
    course = Course(days[0].fixed, days[0].target)
    assert "accept" not in [course.add(faults.respaced(day.moving, 1.1)).verdict for day in days]


def test_a_stranger_on_the_first_day_is_left_behind():
    course = followed([scan(1, patient=1), *map(scan, range(2, 5))])
    assert [weight > 0 for weight in course.weights.values()] == [False, True, True, True]


def test_further_planning_scans_serve_the_first_day_and_only_the_first_defines_the_place():
    result = Course([scan(0), scan(2), scan(3)], TARGET).add(scan(1))
    assert result.features["template_scans"] == 2
    assert error_mm(result, 1) < 1


def test_the_template_follows_a_shrinking_target(course):
    results = [course.add(scan(day, size=0.94)) for day in (5, 6, 7)]
    assert 0.94 < course.group.scales.mean() < 0.985
    assert error_mm(results[-1], 7) < 1


def test_a_verification_is_not_matched_to_its_own_day_and_does_not_enter(course):
    again = course.add(scan(4, shift_mm=(0.5, 0, 0)), verifies=4)
    assert "and 3 more" in again.reasons[-1]
    assert np.linalg.norm(again.shift_lps_mm - (0.5, 0, 0)) < 1
    assert course.weights[5] == 0


@settings(max_examples=2)
@given(st.tuples(*[st.floats(-300, 300)] * 3))
def test_a_stored_course_goes_on_alike_in_any_frame_of_reference(four_days, fifth, offset):
    course, tie = Course(scan(0), TARGET), rigid.compose(offset)
    scans = {
        n: replace(each, excerpt=stored.excerpt_from(stored.excerpt_bytes(each.excerpt)))
        for n, each in four_days.scans.items()
    }
    stored.resume(course, scans, 4, stored.state_of(four_days))
    result = course.add(scan(5).moved(tie), initial=tie)
    assert result.shift_lps_mm - offset == pytest.approx(fifth.shift_lps_mm, abs=0.1)


def test_without_a_target_nothing_is_accepted():
    course = Course(scan(0))
    assert [course.add(scan(day)).couch_objection for day in (1, 2)] == ["no target was given"] * 2


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Course(scan(0), TARGET, method="ncc"), "automatic method"),
        (lambda: Course([], TARGET), "must be an Image"),
        (lambda: Course([scan(0), scan(0)], TARGET), "Planning scan 2 does not go with the first"),
        (lambda: Course(scan(0), TARGET).remove(1), "no scan number 1"),
    ],
)
def test_bad_input_is_refused_by_its_cause(make, cause):
    with pytest.raises(InputError, match=cause):
        make()
