"""`usregqa train`, from a manifest to a model that `register` takes."""

import json
import re
import zipfile

import numpy as np
import pytest

from USRegQALib import read_image, read_transform, register, write_image, write_result, write_transform
from USRegQALib.cli import main
from USRegQALib.imaging import rigid
from USRegQALib.phantom.pairs import centre_of, pelvis_case
from USRegQALib.training import site as site_model
from USRegQALib.workflows import train as site_training

HEADER = "case,patient,fixed,moving,target,transform"
MARKERS = HEADER.replace("transform", "reference_left_mm,reference_posterior_mm,reference_superior_mm")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder with two days of six simulated patients, and their rows of a manifest."""
    folder, rows = tmp_path_factory.mktemp("site"), []
    for number in range(12):
        patient, day = divmod(number, 2)
        case = pelvis_case(9100 + patient, day + 1, dimensions=2, spacing_mm=0.5)
        names = [f"{number}-{role}.nrrd" for role in ("fixed", "moving", "target")]
        for name, image in zip(names, (case.fixed, case.moving, case.target), strict=True):
            write_image(folder / name, image)
        write_transform(folder / f"{number}.tfm", case.fixed_to_moving)
        rows.append(",".join([f"case {number}", f"Müller {patient}", *names, f"{number}.tfm"]))
    return folder, rows


def trained(folder, rows, out, *options, header=HEADER):
    (folder / "trusted.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
    return main(["train", str(folder / "trusted.csv"), "--name", "<Linac 2>", "--out", str(out), *options])


def test_a_site_gets_its_figures_a_report_and_a_model_that_results_name(site, tmp_path, capsys):
    folder, rows = site
    assert trained(folder, rows, tmp_path) == 0
    printed, report = capsys.readouterr().out, (tmp_path / "report.html").read_text(encoding="utf-8")
    for text in (printed, report):
        assert all(row in text for row in ("ACC", "MCC", "Sensitivity", "Specificity"))
    assert "Trained on 3 patients, tested on 3 others" in printed
    assert (report.count("ROC curves:"), report.count("Feature used")) == (2, 2)
    assert "&lt;Linac 2&gt;" in report
    assert "Müller" not in report

    images = [str(folder / f"0-{role}.nrrd") for role in ("fixed", "moving")]
    assert main(["register", *images, "--site-model", str(tmp_path / "site-model.zip"), "--out", str(tmp_path)]) == 0
    assert "<Linac 2>" in json.loads((tmp_path / "result.json").read_text())["calibration"]


@pytest.fixture
def no_stepping(monkeypatch):
    """The classifiers' registrations take most of the time. Without them there is also nothing to fit."""
    monkeypatch.setattr(site_model, "stepped_registrations", lambda *_, **__: [])


def marker_rows(site, factor=1, noise_mm=1.0):
    folder, rows = site
    for row, noise in zip(rows, np.random.default_rng(3).normal(0, noise_mm, (len(rows), 3)), strict=True):
        *cells, transform = row.split(",")
        centre = centre_of(read_image(folder / cells[-1]))
        shift = rigid.apply(read_transform(folder / transform), centre) - centre
        yield ",".join([*cells, *(f"{mm:.1f}" for mm in factor * shift + noise)])


def index_of(folder):
    with zipfile.ZipFile(folder / "site-model.zip") as archive:
        return json.loads(archive.read("quality.json"))


@pytest.mark.parametrize("options", [(), ("--reference-sd", "1")])
def test_a_dozen_noisy_markers_widen_nothing_and_are_not_recommended(site, tmp_path, capsys, no_stepping, options):
    assert trained(site[0], marker_rows(site), tmp_path, *options, header=MARKERS) == 0
    printed, index = capsys.readouterr().out, index_of(tmp_path)
    assert index["bounds"]["2d"]["widening"] == pytest.approx([1, 1], abs=0.15)
    assert index["classifiers"] == {}
    assert "The model is not ready: it needs about" in printed
    assert ("was stated as 1.0 mm" in printed) == bool(options)
    assert "nan" not in printed and "Use it" not in printed
    images = [read_image(site[0] / f"0-{role}.nrrd") for role in ("fixed", "moving", "target")]
    assert register(*images, site_model=tmp_path / "site-model.zip").opinions == register(*images).opinions


def test_enough_references_in_another_frame_give_a_model_that_covers_the_sites_errors(
    site, tmp_path, capsys, no_stepping
):
    """Each scan is misplaced by 1.5 mm along each axis, unknown to us, and lies in a frame 200 mm from the plan's."""
    folder, rng, rows, errors = site[0], np.random.default_rng(0), [], []
    for number, row in enumerate([*marker_rows(site, noise_mm=0.5)] * 2):
        _, patient, fixed, moving, *rest = row.split(",")
        errors.append(rng.normal(0, 1.5, 2))
        write_image(
            folder / f"far-{number}.nrrd", read_image(folder / moving).moved(rigid.compose((*errors[-1] + (200, 0), 0)))
        )
        rows.append(",".join([str(number), patient, fixed, f"far-{number}.nrrd", *rest, "HFS,0,0,0,200,0,0,0.5"]))
    isocentres = ",".join(f"{whose}isocentre_{axis}" for whose in ("", "moving_") for axis in "xyz")
    assert trained(folder, rows, tmp_path, header=f"{MARKERS},position,{isocentres},reference_sd_mm") == 0
    assert "The model is ready for use." in capsys.readouterr().out
    images = [read_image(folder / f"0-{role}.nrrd") for role in ("fixed", "moving", "target")]
    theirs, ours = (register(*images, site_model=each).error_bound_mm for each in (tmp_path / "site-model.zip", None))
    # 95 % of such errors are within 2.45 x 1.5 mm, which is 2.1 times the narrowest shipped bound.
    assert 2.1 < theirs / ours < 3.2


@pytest.mark.parametrize(
    ("factor", "header", "cause"),
    [
        (-1, MARKERS, "not the couch move"),
        (0.1, MARKERS, "not centimetres"),
        (1, MARKERS.replace("posterior_mm,reference_superior", "superior_mm,reference_posterior"), "columns swapped"),
    ],
)
def test_even_a_few_references_in_another_convention_are_refused(
    site, tmp_path, capsys, no_stepping, factor, header, cause
):
    rows = list(marker_rows(site, factor, 0.5 * abs(factor)))[:10:2]
    assert trained(site[0], rows, tmp_path, header=header) == 2
    assert cause in capsys.readouterr().err


def test_our_own_results_neither_confirm_the_bounds_nor_dilute_other_references(site, tmp_path, capsys, no_stepping):
    folder, rows = site
    own = []
    for number, row in enumerate(rows):
        result = register(*(read_image(folder / name) for name in row.split(",")[2:5]))
        write_transform(folder / f"own-{number}.tfm", result.fixed_to_moving)
        write_result(folder / f"own-{number}.json", result)
        ending = "json" if number % 2 and result.verdict == "accept" else "tfm"
        own.append(f"own {row.rsplit(',', 1)[0]},own-{number}.{ending}")
    assert trained(folder, own, tmp_path) == 0
    assert "needs about 19 more cases" in capsys.readouterr().out
    assert index_of(tmp_path)["calibration"].startswith("simulated data")

    markers, widenings = list(marker_rows(site, noise_mm=2)), []
    (folder / "own.csv").write_text("\n".join([HEADER, *own]), encoding="utf-8")
    (folder / "markers.csv").write_text("\n".join([MARKERS, *markers]), encoding="utf-8")
    for tables in (["markers.csv"], ["markers.csv", "own.csv"]):
        widenings.append(site_training.train([folder / each for each in tables], tmp_path, reference_sd_mm=0).widening)
    assert widenings[0] == widenings[1] > (2, 1)


def test_only_the_signed_fractions_of_courses_count_and_they_confirm_nothing(site, tmp_path, capsys, no_stepping):
    (folder, rows), courses, train = site, tmp_path / "courses", ["train", "--out", str(tmp_path / "model")]
    one_plan = re.sub(r"(\d)(-fixed|-target)", lambda m: f"{int(m[1]) // 2 * 2}{m[2]}", "\n".join([HEADER, *rows[:8]]))
    (folder / "days.csv").write_text(one_plan, encoding="utf-8")
    assert main(["batch", str(folder / "days.csv"), "--course", "--out", str(courses)]) == 0
    assert main([*train, str(courses)]) == 2
    assert "only the signed fractions count" in capsys.readouterr().err
    for result in courses.glob("*/fraction-01/result.json"):
        decision = ["--approve"] if json.loads(result.read_text())["verdict"] == "accept" else ["--override", "accept"]
        assert main(["report", str(result), *decision, "--name", "A", "--reason", "Seen"]) == 0
    assert main([*train, str(courses)]) == 0
    assert "0 cases have an independent reference.\n4 are USRegQA's own results" in capsys.readouterr().out
    assert index_of(tmp_path / "model")["bounds"]["2d"]["widening"] == [1, 1]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("3.tfm", "", "nothing under transform"),
        ("3-moving", "gone", "gone.nrrd"),
        ("3.tfm", "3-fixed.nrrd", "not named as a transform"),
        ("3-moving", "3-fixed", "same scan under fixed and moving"),
        ("3-moving", "5-moving", "'case 3' and 'case 5' have the same scan"),
        ("case 3", "case 2", "repeats the name"),
    ],
)
def test_a_manifest_that_cannot_all_be_used_is_refused(site, tmp_path, capsys, old, new, cause):
    folder, rows = site
    assert trained(folder, [row.replace(old, new) for row in rows], tmp_path) == 2
    assert cause in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_without_scikit_learn_the_line_to_run_is_given(site, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(site_training, "find_spec", lambda name: None)
    assert trained(*site, tmp_path) == 2
    assert 'pip install ".[train]"' in capsys.readouterr().err
