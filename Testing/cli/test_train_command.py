"""`usregqa train`, from a manifest to a model that `register` takes."""

import json

import pytest

from USRegQALib import write_image, write_transform
from USRegQALib.cli import main
from USRegQALib.phantom.pairs import pelvis_case
from USRegQALib.workflows import train as site_training

HEADER = "case,patient,fixed,moving,target,transform"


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


def trained(folder, rows, out):
    (folder / "trusted.csv").write_text("\n".join([HEADER, *rows]), encoding="utf-8")
    return main(["train", str(folder / "trusted.csv"), "--name", "<Linac 2>", "--out", str(out)])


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


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("3.tfm", "", "nothing under transform"),
        ("3-moving", "gone", "gone.nrrd"),
        ("3.tfm", "3-fixed.nrrd", "not named as a transform"),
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
