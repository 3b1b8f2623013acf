"""`usregqa constancy` over many days, and what its folder means for the site's other results."""

import csv
import json
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import pytest

from USRegQALib import ImagePair, InputError, SiteSettings, read_record, register_pair, write_image, write_transform
from USRegQALib.cli import main
from USRegQALib.imaging.dicom_source import DicomSource
from USRegQALib.phantom.constancy import phantom_scan
from USRegQALib.phantom.demo import demo_case
from USRegQALib.workflows.constancy import constancy_pair


def ago(days):
    return date.today() - timedelta(days)


def check(day, *options, percent=0):
    write_image(f"day {day}.nrrd", phantom_scan("wires", 901, day, 2, (0.5, 0, 0), scale_percent=(0, percent, 0)))
    assert main(["constancy", "baseline.nrrd", f"day {day}.nrrd", "--out", "site/qa", *options]) == 0
    return json.loads(Path("site/qa/constancy.json").read_text())


@pytest.fixture(autouse=True)
def clinic(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_image("baseline.nrrd", phantom_scan("wires", 901, 0, 2))
    Path("site/site.toml").parent.mkdir()
    Path("site/site.toml").write_text('constancy_folder = "qa"\nconstancy_days = 7')


def objection(scanned=None):
    case = demo_case(2)
    moving = replace(case.moving, dicom=scanned and DicomSource(acquisition_date=scanned))
    record = register_pair(ImagePair(case.fixed, moving, case.target), site="site/site.toml")
    assert record.result.verdict == ("review" if record.constancy_objection else "accept")
    return record.constancy_objection


def test_a_folder_keeps_and_charts_every_check(capsys):
    assert check(1, "--date", str(ago(2)))["passed"] is True
    assert check(2, "--date", str(ago(1)), "--subject", "<b>", percent=3)["passed"] is False
    assert "FAIL\n  The scale anterior-posterior is off by +" in capsys.readouterr().out
    check(3)
    assert [(each["date"], each["passed"]) for each in check(3)["history"]] == [
        (str(ago(2)), True),
        (str(ago(1)), False),
        (str(ago(0)), True),
    ]
    rows = list(csv.DictReader(Path("site/qa/constancy.csv").read_text().splitlines()))
    assert [float(row["scale_anterior_posterior_percent"]) for row in rows] == pytest.approx([0, 3, 0], abs=0.6)
    assert [float(row["offset_left_mm"]) for row in rows] == pytest.approx([0.5] * 3, abs=0.2)
    report = Path("site/qa/report.html").read_text("utf-8")
    assert report.count("<figure>") == 3
    assert f"3 checks, of which 1 failed. The latest to fail: {ago(1)}." in report


def test_a_missing_overdue_or_failed_check_withholds_accept_until_a_new_scan_passes():
    assert objection().endswith(f'constancy_folder of the site settings, "{Path.cwd() / "site/qa"}", cannot be found')
    check(1, "--date", str(ago(8)))
    assert "overdue" in objection()
    check(1)
    assert "overdue" in objection()
    check(2, "--date", str(ago(7)))
    assert objection() is None
    check(3, "--date", str(ago(2)), percent=3)
    check(2)
    assert objection() == f"the scanner failed its constancy check of {ago(2)}"
    check(4)
    assert (objection(), objection(ago(3)), objection(ago(0))) == (None, None, None)
    assert "taken after the scanner had failed" in objection(ago(1))


def test_no_old_scan_lifts_a_failure(capsys):
    check(1, "--date", str(ago(5)))
    check(2, "--date", str(ago(1)), percent=5)
    stored = check(1, "--date", str(ago(0)))
    assert (stored["date"], stored["passed"]) == (str(ago(5)), False)
    assert "FAIL: a later scan has failed" in capsys.readouterr().out
    assert "PASS" not in Path("site/qa/report.html").read_text("utf-8")
    write_image("as wrong.nrrd", phantom_scan("wires", 901, 3, 2, scale_percent=(0, 5, 0)))
    for scans, cause in ((("day 1", "baseline"), "is a baseline"), (("day 2", "as wrong"), "the scan that failed")):
        assert main(["constancy", *(f"{each}.nrrd" for each in scans), "--out", "site/qa"]) == 2
        assert cause in capsys.readouterr().err
    assert "failed" in objection()
    assert main(["constancy", "baseline.nrrd", "baseline.nrrd", "--out", "site/qa"]) == 0
    assert check(4)["passed"] is True


def test_a_person_can_reject_a_pass_but_not_pass_a_failure(capsys):
    check(1)
    assert main(["report", "site/qa/constancy.json", "--override", "reject", "--name", "A", "--reason", "Air"]) == 0
    capsys.readouterr()
    assert check(1)["passed"] is False
    assert "PASS" not in capsys.readouterr().out + Path("site/qa/report.html").read_text("utf-8")
    assert "failed" in objection()
    check(2, percent=3)
    assert main(["report", "site/qa/constancy.json", "--approve", "--name", "A"]) == 0
    assert main(["report", "site/qa/constancy.json", "--override", "accept", "--name", "A", "--reason", "Late"]) == 2
    assert "failed" in objection()


def test_a_spacing_that_would_hide_a_scale_error_does_not_pass():
    stored = check(1, "--moving-spacing", str(0.4 / 1.03), percent=3)
    assert stored["passed"] is False
    assert "rescales one scan" in stored["failures"][0]


def test_a_failed_scan_that_passes_under_a_wider_tolerance_says_so(capsys):
    check(1, percent=3)
    assert check(1, "--tolerance-percent", "5", percent=3)["passed"] is True
    assert "This same scan failed an earlier check" in capsys.readouterr().out


def test_dicom_scans_in_the_wrong_order_are_refused():
    scans = (
        replace(phantom_scan("wires", 901, day, 2), dicom=DicomSource(acquisition_date=ago(day))) for day in (0, 9)
    )
    with pytest.raises(InputError, match="give the baseline first"):
        constancy_pair(ImagePair(*scans))


def test_a_damaged_history_is_not_written_over_and_accepts_nothing(capsys):
    check(1)
    (stored := Path("site/qa/constancy.json")).write_text(cut := stored.read_text()[:300])
    assert main(["constancy", "baseline.nrrd", "day 1.nrrd", "--out", "site/qa"]) == 2
    assert "It holds the earlier checks" in capsys.readouterr().err
    assert stored.read_text() == cut
    assert "no check that can be read" in objection()


@pytest.mark.parametrize(("text", "cause"), [("4/1/2027", "must be written as"), (str(ago(-3)), "still to come")])
def test_a_date_that_cannot_be_is_refused(capsys, text, cause):
    assert main(["constancy", "baseline.nrrd", "baseline.nrrd", "--out", "qa", "--date", text]) == 2
    assert cause in capsys.readouterr().err


def test_the_objection_stands_in_every_command_and_no_signature_gives_a_couch_move(monkeypatch):
    case = demo_case(3)
    for name in ("fixed", "moving", "target"):
        write_image(f"{name}.nrrd", getattr(case, name))
    write_transform("true.tfm", case.fixed_to_moving)
    Path("cases.csv").write_text("case,fixed,moving,target\na,fixed.nrrd,moving.nrrd,target.nrrd")
    pair, batch = ["fixed.nrrd", "moving.nrrd", "--target", "target.nrrd"], ["batch", "cases.csv", "--out", "study"]
    batch += ["--position", "HFS", "--site", "site/site.toml"]

    def outcome(path):
        stored = json.loads(Path(path, "result.json").read_text())
        return stored["verdict"], "couch" in stored or "signed_couch" in stored

    check(1)
    assert (main(batch), outcome("study/a")) == (0, ("accept", True))
    check(2, percent=3)
    assert (main(batch), outcome("study/a")) == (0, ("review", False))
    monkeypatch.setenv("USREGQA_SITE", "site/site.toml")
    for command in (["register", *pair], ["assess", *pair[:2], "true.tfm", *pair[2:]]):
        assert main([*command, "--position", "HFS", "--out", "out"]) == 0
        assert main(["report", "out/result.json", *pair, "--override", "accept", "--name", "A", "--reason", "B"]) == 0
        assert outcome("out") == ("review", False)
        assert "The scanner failed its constancy check" in Path("out/report.html").read_text("utf-8")
        assert "constancy check" in read_record("out/result.json").export_objection


@pytest.mark.parametrize(
    "keys", [{"constancy_folder": ""}, {"constancy_days": 3}, {"constancy_folder": "a", "constancy_days": 1.5}]
)
def test_site_settings_that_would_check_nothing_are_refused(keys):
    with pytest.raises(InputError, match="constancy_"):
        SiteSettings(**keys)
