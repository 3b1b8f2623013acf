"""What people signed, and what earlier runs wrote, as a user of the command finds it in the files."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from made_runs import ACCEPTED, DAY1, REJECT, REJECTED, contents, register, sign, stands, stored, usregqa
from made_scans import scan, write_scan

from USRegQALib import (
    InputError,
    Tracker,
    engine,
    read_image,
    read_result,
    read_target,
    write_result,
    write_transform,
)
from USRegQALib.cli import main
from USRegQALib.io.atomic import write_text

pytestmark = pytest.mark.usefixtures("scans")

ROOT = Path(__file__).parents[2]


def test_a_rejection_stands_through_reruns_and_other_settings_until_a_person_lifts_it():
    assert stands(register()) == ACCEPTED
    sign(REJECT)
    for images, more in ((DAY1, ""), (DAY1, "--method ncc --seed 3"), (DAY1.replace("gland", "wide"), ""), (DAY1, "")):
        assert stands(register(images, more)) == REJECTED
        assert read_result("out/result.json").verdict == "reject"
    assert "REJECT by First" in Path("out/report.html").read_text("utf-8")
    assert stands(sign("--approve --name Second")) == ACCEPTED
    again = register()
    assert stands(again) == ACCEPTED
    assert [(each["name"], each["lapsed"]) for each in again["sign_offs"]] == [("First", True), ("Second", True)]
    assert "sign_off" not in again


def test_a_rejection_is_of_the_scans_whatever_their_files_and_whatever_ran_in_between(capsys):
    register()
    sign(REJECT)
    assert stands(register(DAY1.replace("day1", "day2"))) == ACCEPTED
    write_scan(Path("again.mha"), scan((3, 0, 0), 1).astype(np.float32) * 0.7)
    capsys.readouterr()
    assert stands(register(DAY1.replace("day1.nrrd", "again.mha"))) == REJECTED
    printed = capsys.readouterr().out
    assert "Verdict: REJECT" in printed
    assert "Lateral" not in printed


def test_a_rejection_stands_against_an_assessment_and_a_script():
    register()
    accepted = read_result("out/result.json")
    shutil.copy("out/transform.tfm", "theirs.tfm")
    sign(REJECT)
    usregqa("assess plan.nrrd day1.nrrd theirs.tfm --target gland.nrrd --position HFS --out out")
    assert stands(stored()) == REJECTED
    write_result("out/result.json", accepted)
    assert read_result("out/result.json").verdict == "reject"


@pytest.mark.parametrize("task", ["track", "commission"])
def test_a_rejected_track_or_commissioning_stays_rejected(task):
    Path("frames").mkdir()
    for number in range(3):
        write_scan(Path(f"frames/{number}.nrrd"), scan((number, 0, 0), number))
    line, name = {
        "track": ("track frames --frame-rate 1", "track.json"),
        "commission": (f"commission {DAY1} --directions 1 --search-mm 5", "commissioning.json"),
    }[task]
    usregqa(f"{line} --out out")
    usregqa(f"report out/{name} {REJECT}")
    usregqa(f"{line} --seed 1 --out out")
    assert stored(name=name)["sign_off"]["verdict"] == "reject"
    assert "overridden to REJECT" in Path("out/report.html").read_text("utf-8")


def test_a_second_signer_joins_the_first():
    register()
    sign("--approve --name Therapist")
    record = sign("--approve --name Physicist")
    report = Path("out/report.html").read_text("utf-8")
    assert ("Approved by Therapist" in report, "Approved by Physicist" in report) == (True, True)
    assert [(each["name"], each["lapsed"]) for each in record["sign_offs"]] == [
        ("Therapist", False),
        ("Physicist", False),
    ]


def test_people_who_sign_at_the_same_moment_are_all_kept():
    register()
    names = [f"Signer{number}" for number in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: usregqa(f"report out/result.json {DAY1} --approve --name {name}"), names))
    assert [name for name in names if name not in Path("out/result.json").read_text()] == []


def test_a_signed_result_and_its_report_are_kept_when_another_takes_their_place():
    register()
    sign("--approve --name First --subject Fraction-1")
    signed = [Path("out", name).read_bytes() for name in ("result.json", "report.html")]
    for _ in range(2):
        assert "sign_offs" not in register(DAY1.replace("day1", "day2"))
    assert all(each in contents("out").values() for each in signed)


def test_a_signed_file_that_cannot_be_read_is_not_written_over(capsys):
    register()
    sign(REJECT)
    damaged = Path("out/result.json").read_text()[:-9]
    Path("out/result.json").write_text(damaged)
    usregqa(f"register {DAY1} --out out", 2)
    assert "may hold a rejection" in capsys.readouterr().err
    assert Path("out/result.json").read_text() == damaged


def test_an_override_gives_the_persons_correction_apart_from_the_softwares(capsys):
    write_transform("manual.tfm", [[1, 0, 0, 9], [0, 1, 0, 2], [0, 0, 1, -1], [0, 0, 0, 1]])
    usregqa("assess plan.nrrd day1.nrrd manual.tfm --target gland.nrrd --position HFS --out out")
    record = sign("--override accept --name Physicist --reason Markers")
    assert stands(record) == REJECTED
    moves = [record["signed_couch"][f"{axis}_mm"] for axis in ("lateral", "longitudinal", "vertical")]
    assert (moves, record["signed_couch"]["signed_by"]) == (pytest.approx([-9, 1, 2]), "Physicist")
    assert "Signed couch correction, by Physicist" in capsys.readouterr().out
    assert "signed_couch" not in sign(REJECT)


def test_a_script_that_hashes_another_file_than_it_read_cannot_be_signed():
    plan = read_image("plan.nrrd")
    result = engine.register(plan, read_image("day1.nrrd"), read_target("gland.nrrd", plan))
    inputs = {"fixed": "plan.nrrd", "moving": "day1.nrrd", "target": "gland.nrrd"}
    write_result("out/result.json", result, inputs)
    sign("--approve --name First")
    shutil.copy("day2.nrrd", "day1.nrrd")
    write_result("out/result.json", result, inputs)
    usregqa(f"report out/result.json {DAY1} --approve --name First", 2)


def test_a_recording_that_changes_while_it_is_tracked_is_refused(monkeypatch, capsys):
    Path("frames").mkdir()
    for number in range(3):
        write_scan(Path(f"frames/{number}.nrrd"), scan(noise_seed=number))
    update = Tracker.update
    monkeypatch.setattr(
        Tracker, "update", lambda *a, **k: shutil.copy("day1.nrrd", "frames/0.nrrd") and update(*a, **k)
    )
    usregqa("track frames --out out", 2)
    assert "changed while it was being read" in capsys.readouterr().err
    assert not Path("out").exists()


def test_an_infinite_bound_is_stored_as_json_allows_and_comes_back():
    plan = read_image("plan.nrrd")
    write_result("out/result.json", Tracker(plan).update(replace(plan, voxels=plan.voxels * 0)))
    assert stored()["error_bound_mm"] is None
    assert read_result("out/result.json").error_bound_mm == np.inf


def test_no_other_output_takes_the_place_of_a_record():
    register()
    shutil.copy(ROOT / "Testing/stored/result-0.1.0.json", "kept.tfm")
    before = contents(".")
    with pytest.raises(InputError, match="replace a stored result"):
        write_transform("kept.tfm", np.eye(4))
    with pytest.raises(InputError, match="replace a stored result"):
        write_text("out/result.json", "A report")
    assert contents(".") == before


def test_signing_keeps_the_subject_unless_told_otherwise_or_the_report_is_of_other_files():
    def subject(*more):
        assert main([*f"report out/result.json {DAY1} --approve --name First".split(), *more]) == 0
        return re.findall("</h1><b>(.*?)</b>", Path("out/report.html").read_text("utf-8"))

    register(more="--subject <Müller&Fx3>")
    assert subject() == subject() == ["&lt;Müller&amp;Fx3&gt;"]
    assert "Fx3" not in Path("out/result.json").read_text()
    assert subject("--subject", "") == []
    usregqa(f"register {DAY1.replace('day1', 'day2')} --subject Other --out other")
    shutil.copy("other/report.html", "out")
    assert subject() == []
