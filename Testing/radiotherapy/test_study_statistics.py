"""A study small enough to work out on paper.

Patient A lies 1, 2, 3 mm left (mean 2, SD 1); B -4, -1, 2 (mean -1, SD 3); C 5 (one fraction). So M = 6 / 3 = 2,
Sigma = sqrt((0 + 9 + 9) / 2) = 3, sigma = sqrt((1 + 9) / 2) = 2.236 and the margin is 7.5 + 1.565 = 9.065.
A's references are 0, 0, 0: the differences 1, 2, 3 have a bias of 2 and limits of 2 -+ 1.96.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from made_results import made_record, made_result

from USRegQALib import Settings
from USRegQALib.imaging import rigid
from USRegQALib.io.manifest import Entry
from USRegQALib.radiotherapy.study import exclusions, statistics
from USRegQALib.radiotherapy.study.rows import CaseRow, Study
from USRegQALib.records.study import case_row


def row(case, left_mm, verdict="accept", reference_mm=None, bound_mm=1.0):
    reference = {} if reference_mm is None else {"left": reference_mm}
    files = {"fixed": f"{case[0]}.nrrd"}
    return CaseRow(case, case[0], verdict, ("Why.",), files, None, {"left": left_mm}, reference, None, bound_mm)


def paper_study():
    rows = (
        *(row("A1", 1, reference_mm=0), row("A2", 2, reference_mm=0), row("A3", 3, reference_mm=0)),
        *(row("B1", -4), row("B2", -1, bound_mm=2.2), row("B3", 2), row("C1", 5)),
        *(row("A4", 40, "reject", 0), row("D1", 9, "review"), CaseRow("D2", "D", "error", ("No file.",))),
    )
    return Study(Path(), Settings(tolerance_mm=2.5), rows)


@pytest.mark.parametrize("named", [True, False])
def test_van_herks_statistics_agree_with_the_example(named):
    study = paper_study()
    study = study if named else replace(study, rows=tuple(replace(each, patient="") for each in study.rows))
    (left,) = statistics.populations(study).values()
    assert (left.patients, left.fractions) == (3, 7)
    figures = left.mean_mm, left.systematic_mm, left.random_mm, left.margin_mm
    assert figures == pytest.approx((2, 3, 2.236, 9.065), abs=5e-4)


def test_a_signed_fraction_counts_in_the_margins_unless_its_inputs_are_in_doubt():
    """With D's 9 mm the patients' means are 2, -1, 5 and 9: M = 3.75 and Sigma = sqrt(54.75 / 3)."""
    entry = Entry("D1", "D", Path("f"), Path("m"), None, None, None, None, None, None, None)
    record = made_record(made_result(rigid.compose((9, 0, 0)), verdict="review"))
    repeated = record.with_study_objection("it is a repeat").approve("A")
    records = record, record.approve("A"), repeated, record.approve("A").override("reject", "B", "No")
    for each, figures in zip(records, [(2, 3), (3.75, 4.272), (2, 3), (2, 3)], strict=True):
        study = replace(paper_study(), rows=(*paper_study().rows[:7], case_row(entry, each, False)))
        left = statistics.populations(study)["left"]
        assert (left.mean_mm, left.systematic_mm) == pytest.approx(figures, abs=5e-4)


def test_exclusions_that_bias_the_margins_are_named():
    def warnings(*more):
        return exclusions.warnings(replace(paper_study(), rows=(*paper_study().rows[:7], *more)))

    # 2.5 x 4.272 + 0.7 x 2.236
    assert "would be 12.2 mm, not 9.1" in warnings(row("D1", 9, "review"))[0]
    assert "would be 12.2 mm, not 9.1" in warnings(row("D1", 40, "reject", reference_mm=9))[0]
    assert "in 1 of 8 fractions nothing says where" in warnings(row("D1", 40, "reject"))[0]
    alone = replace(paper_study(), rows=(*paper_study().rows[:3], row("A4", 9, "review")))
    assert "had moved 9.0 mm on average in the fractions that were left out, and 2.0" in exclusions.warnings(alone)[0]
    assert warnings(row("A4", 2, "review")) == warnings() == []


def test_bland_and_altmans_limits_agree_with_the_example():
    left = statistics.agreements(paper_study())["left"]
    assert (left.means_mm, left.bias_mm) == ((0.5, 1, 1.5), 2)
    assert left.limits_mm == pytest.approx((0.04, 3.96))


def test_too_few_cases_give_no_figure_rather_than_zero():
    alone, unrepeated = statistics.Population.of([[1, 3]]), statistics.Population.of([[1], [3]])
    assert (alone.systematic_mm, alone.margin_mm, unrepeated.random_mm, unrepeated.margin_mm) == (None,) * 4
    assert statistics.Agreement((1,), (2,)).limits_mm == ()


def test_an_accepted_result_that_the_reference_disputes_is_the_worst_case():
    study = paper_study()
    assert [each.case for each in statistics.worst_first(study)][:6] == ["A3", "D2", "A4", "D1", "B2", "A2"]
    assert statistics.tally(study) == "10 cases: 7 accept, 1 review, 1 reject, 1 error"


@pytest.mark.parametrize(
    ("patient_axes", "expected", "error_mm"),
    [(True, {"posterior": 4, "superior": 5}, 5), (False, {"right in the image": 4, "down in the image": -5}, None)],
)
def test_a_slice_is_counted_and_compared_only_in_what_it_measures(patient_axes, expected, error_mm):
    sagittal = np.array([[0.0, 1, 0], [0, 0, -1]])
    result = made_result(rigid.compose((0, 4, 5)), axes_lps=sagittal, patient_axes=patient_axes)
    entry = Entry("a", "", Path("f"), Path("m"), None, None, None, (9, 1, 1), None, None, None)
    found = case_row(entry, made_record(result), reused=False)
    assert (found.shift_mm, found.reference_error_mm) == (expected, error_mm)
