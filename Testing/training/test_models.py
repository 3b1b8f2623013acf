"""Training, exporting and loading models: the shipped ones, a site's and a user's own network."""

import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier

from USRegQALib import InputError, Settings, register
from USRegQALib.imaging import rigid
from USRegQALib.phantom import copies, faults
from USRegQALib.phantom.copies import fraction_case
from USRegQALib.phantom.demo import demo_case
from USRegQALib.phantom.pairs import pelvis_case
from USRegQALib.quality import models
from USRegQALib.quality.stepping import steps_away
from USRegQALib.registration.pair import Pair
from USRegQALib.runtime import MODELS, session
from USRegQALib.training import sets
from USRegQALib.training.calibration import bounds_of, observe
from USRegQALib.training.classifiers import as_onnx
from USRegQALib.training.protocol import stepped_registrations
from USRegQALib.training.references import TrustedCase
from USRegQALib.training.report import ClassifierReport, Performance, table_in_words
from USRegQALib.training.site import train_site_model


@pytest.fixture(scope="module")
def case():
    return demo_case(2)


def trusted(patients):
    cases = [
        (patient, pelvis_case(9100 + patient, day, dimensions=2, spacing_mm=0.5))
        for patient in range(patients)
        for day in (1, 2)
    ]
    return [TrustedCase(f"p{p}", lambda c=c: (c.fixed, c.moving, c.target), c.fixed_to_moving) for p, c in cases]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    path = tmp_path_factory.mktemp("site") / "Klinik Süd.zip"
    return path, train_site_model(trusted(6), path, "Süd")


def test_table_one_on_paper():
    table = Performance(40, 45, 5, 10, ()).table()
    assert table == pytest.approx(
        {
            "ACC": 85,
            "MCC": 70.35,
            "TP": 40,
            "TN": 45,
            "FP": 5,
            "FN": 10,
            "Sensitivity": 80,
            "Specificity": 90,
            "N": 100,
        },
        abs=0.01,
    )


def test_the_protocol_steps_by_two_millimetres_until_it_fails():
    case = fraction_case(9001, 1, "ordinary", 2, 0.5)
    pair = Pair.of(case.fixed, case.moving, case.target, case.fixed_to_moving, Settings())
    rows = stepped_registrations("p", pair, np.random.default_rng(1), directions=1, bootstraps=10, within_mm=1)
    assert len(rows) > 2
    assert [row.poor for row in rows] == [False] * (len(rows) - 1) + [True]
    assert rows[0].dispersion_voxels < 1 < rows[-1].dispersion_voxels
    like = register(case.fixed, case.moving, case.target, quality=False)
    steps = steps_away(like, np.random.default_rng(0))
    assert [
        rigid.distance_mm(next(steps), np.eye(4), like.centre_lps, like.axes_lps) for _ in range(3)
    ] == pytest.approx([2, 4, 6])


@pytest.mark.parametrize("dimensions", [2, 3])
def test_no_patient_that_shapes_a_model_calibrates_or_tests_it(data, dimensions):
    patients = {
        purpose: {subject.patient for subject in sets.subjects(purpose, dimensions, 3000, ("hard",), data)}
        for purpose in sets.FIRST_PATIENT
    }
    groups = [patients.pop("networks") | patients.pop("verdicts"), *patients.values()]
    assert sum(map(len, groups)) == len(set().union(*groups))


@pytest.mark.parametrize(
    "estimator", [LinearDiscriminantAnalysis(), RandomForestClassifier(5), HistGradientBoostingClassifier()]
)
def test_exported_classifiers_give_scikit_learns_probabilities(estimator):
    rows = np.random.default_rng(0).normal(size=(200, 4)).astype(np.float32)
    estimator.fit(rows, (rows[:, 0] + rows[:, 1] ** 2 > 1).astype(int))
    found = session(as_onnx(estimator)).run(None, {"features": rows})[-1]
    np.testing.assert_allclose(found, estimator.predict_proba(rows), atol=1e-5)


def test_a_site_model_is_tested_on_other_patients_and_then_used(site, case):
    path, report = site
    assert sorted(report.training_patients + report.test_patients) == [f"p{n}" for n in range(6)]
    assert (report.bounds.references, report.bounds.still_needed > 6) == (12, True)
    assert report.classifiers["2d-translation"].judges["forest"].table()["MCC"] > 60
    assert sum(report.classifiers["2d-translation"].importances.values()) == pytest.approx(1)
    assert "Sensitivity" in report.in_words()
    ours, theirs = (register(case.fixed, case.moving, case.target, site_model=model) for model in (None, path))
    assert theirs.calibration == 'the site model "Süd" (12 registrations, too few to confirm 95 %)'
    assert theirs.error_bound_mm == pytest.approx(ours.error_bound_mm * report.widening[0])
    assert min(report.widening) >= 1
    assert not any("train it again" in reason for reason in theirs.reasons)


def test_a_forest_that_calls_everything_poor_is_not_kept():
    good, blind = Performance(20, 170, 5, 5, ()), Performance(25, 0, 175, 0, ())
    reports = [ClassifierReport({"lda": good, "forest": forest}, {}, {}) for forest in (good, blind)]
    assert [report.useful for report in reports] == [True, False]
    assert "nan" not in table_in_words("2d-rigid", reports[1])


def test_a_site_whose_results_miss_its_references_gets_wider_bounds(tmp_path):
    cases = [replace(each, fixed_to_moving=rigid.compose((2, 0, 0)) @ each.fixed_to_moving) for each in trusted(6)]
    narrowest_mm = 1.75
    assert train_site_model(cases, tmp_path / "model.zip").widening[0] * narrowest_mm > 2.2


def test_too_few_patients_are_refused_and_nothing_is_written(tmp_path):
    with pytest.raises(InputError, match="at least 4 patients"):
        train_site_model(trusted(3), tmp_path / "model.zip")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda files: files.pop("forest-2d-translation.onnx"), "not a whole site model"),
        (lambda files: files.update({"lda-2d-translation.onnx": b"junk"}), "not a whole site model"),
        (lambda files: files.update({"quality.json": json.dumps({"format_version": 3})}), "newer USRegQA"),
    ],
)
def test_a_broken_or_newer_site_model_gets_a_clear_error(site, case, tmp_path, damage, cause):
    with zipfile.ZipFile(site[0]) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    damage(files)
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    with pytest.raises(InputError, match=cause):
        register(case.fixed, case.moving, case.target, site_model=tmp_path / "model.zip")


def test_a_site_model_that_is_cut_missing_or_for_slices_is_refused(site, tmp_path):
    case = demo_case(3)
    (tmp_path / "cut.zip").write_bytes(site[0].read_bytes()[:-100])
    for path, cause in (
        (tmp_path / "cut.zip", "not a whole"),
        (tmp_path / "no.zip", "Cannot read"),
        (site[0], "not trained on 3D"),
    ):
        with pytest.raises(InputError, match=cause):
            register(case.fixed, case.moving, case.target, site_model=path)


def own_network(path, side=64, sign=1):
    """The mean product of the two channels: plain correlation, written as ONNX by hand."""
    text = f"""
    <ir_version: 8, opset_import: ["" : 17]>
    plain (float[n, 2, {side}, {side}] x) => (float[n, 1, 1, 1] y) <float sign = {{{sign}}}> {{
        product = ReduceProd <axes = [1]> (x)
        mean = ReduceMean <axes = [2, 3]> (product)
        y = Mul (mean, sign)
    }}"""
    onnx.save(onnx.parser.parse_model(text), path)
    return path


def test_a_users_own_patch_network_is_the_one_that_scores(tmp_path):
    case = fraction_case(9001, 1, "ordinary", 3, 1.0)
    own, shipped = (
        register(case.fixed, case.moving, case.target, method="cnn", patch_network=path)
        for path in (own_network(tmp_path / "own.onnx"), None)
    )
    assert case.error(own.fixed_to_moving)[0] < 1
    assert own.metric != pytest.approx(shipped.metric, rel=0.05)
    assert 0 < shipped.dispersion_mm < 1


def test_an_unfit_patch_network_is_an_error_and_never_another_method(case, tmp_path):
    (tmp_path / "text.onnx").write_text("not a model")
    for path, cause in (
        (tmp_path / "missing.onnx", "Cannot read the patch network"),
        (tmp_path / "text.onnx", "cannot be used"),
        (own_network(tmp_path / "small.onnx", side=32), r"\(any number, 2, 64, 64\)"),
        (own_network(tmp_path / "upside-down.onnx", sign=-1), "identical patches above"),
    ):
        with pytest.raises(InputError, match=cause):
            register(case.fixed, case.moving, case.target, method="cnn", patch_network=path)


def test_the_shipped_models_are_small_and_each_is_on_a_card():
    files, cards = list(MODELS.glob("*.onnx")), "".join(card.read_text() for card in MODELS.glob("*.md"))
    assert sum(file.stat().st_size for file in files) < 10**7
    assert [file.name for file in files if file.name not in cards] == []


def test_a_site_model_of_the_first_release_still_judges(case):
    stored = Path(__file__).parents[1] / "stored" / "site-model-0.1.0.zip"
    result = register(case.fixed, case.moving, case.target, site_model=stored)
    assert result.calibration.startswith('the site model "Simulated clinic"')
    assert result.verdict == "accept"
    assert "train it again" in result.reasons[-1]
    with zipfile.ZipFile(stored) as archive:
        names = json.loads(archive.read("quality.json"))["classifiers"]["2d-rigid"]["features"]
        row = np.array([[result.features[name] for name in names]], np.float32)
        own = session(archive.read("lda-2d-rigid.onnx")).run(None, {"features": row})[-1][0, 1]
    assert result.opinions["lda"].score == own


def test_the_widening_of_a_first_release_site_model_carries_over(case, tmp_path):
    with (
        zipfile.ZipFile(Path(__file__).parents[1] / "stored" / "site-model-0.1.0.zip") as old,
        zipfile.ZipFile(tmp_path / "wider.zip", "w") as wider,
    ):
        index = json.loads(old.read("quality.json"))
        index["bounds"]["2d"]["factor_mm"] *= 1.8
        for name in old.namelist():
            wider.writestr(name, json.dumps(index) if name == "quality.json" else old.read(name))
    ours, theirs = (
        register(case.fixed, case.moving, case.target, site_model=m) for m in (None, tmp_path / "wider.zip")
    )
    assert theirs.error_bound_mm == pytest.approx(1.8 * ours.error_bound_mm)
    assert theirs.rotation_bound_deg == pytest.approx(ours.rotation_bound_deg)


def test_site_calibration_and_the_judge_scale_a_very_large_region_alike(case):
    images = [
        faults.respaced(image, 6.0) for image in (case.fixed, copies.moved_copy(case.fixed, case.fixed_to_moving))
    ]
    result = register(*images)
    observed = observe("p", "site", Pair.of(*images, None, None, Settings()), result.fixed_to_moving)
    assert observed.evidence["coarseness"] > 1.3
    assert bounds_of(models.load(None, 2), 2, [observed])[0, 0] == pytest.approx(result.error_bound_mm, rel=0.15)
