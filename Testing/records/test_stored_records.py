"""Records as earlier releases wrote them. These files are never made again."""

import json
import math
import shutil
from pathlib import Path

import pytest

from USRegQALib import InputError, read_record, read_result, read_study, read_transform, run_batch
from USRegQALib.cli import main
from USRegQALib.records.files import record_from_dict, record_text
from USRegQALib.words import summary

STORED = Path(__file__).parents[1] / "stored"
FOLDERS = STORED / "folders-0.1.0"
IMAGES = ["plan.nrrd", "today.nrrd", "--target", "target.nrrd"]


@pytest.mark.parametrize("name", ["result-0.1.0.json"])
def test_a_stored_result_opens_and_still_means_the_same(name):
    record, result = json.loads((STORED / name).read_text()), read_result(STORED / name)
    assert read_transform(STORED / name).tolist() == record["fixed_to_moving_lps"]
    assert result.shift_lps_mm == pytest.approx(record["shift_lps_mm"])
    assert (result.verdict, result.error_bound_mm) == (record["verdict"], record["error_bound_mm"])
    assert result.opinions["forest"].score == record["opinions"]["forest"]["score"]
    assert "Verdict: ACCEPT" in summary(result)
    correction = read_record(STORED / name).correction()
    for axis in ("lateral_mm", "longitudinal_mm", "vertical_mm"):
        assert getattr(correction, axis) == pytest.approx(record["couch"][axis])


def test_a_result_from_a_newer_release_is_refused_as_such(tmp_path):
    record = json.loads((STORED / "result-0.1.0.json").read_text())
    (tmp_path / "result.json").write_text(json.dumps(record | {"format_version": 99}))
    with pytest.raises(InputError, match="newer USRegQA"):
        read_result(tmp_path / "result.json")


@pytest.fixture
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FOLDERS, tmp_path / "copy"))


def within(old, new):
    """Whether every value of the old form is in the new one."""
    if isinstance(old, dict):
        return all(key in new and within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return new == (pytest.approx(old) if math.isfinite(old) else None) if isinstance(old, float) else old == new


@pytest.mark.parametrize(
    ("name", "kind", "words"),
    [
        ("approved/result.json", "registration", "Approved by First signer"),
        ("rejected/result.json", "registration", "Verdict overridden to REJECT by First signer"),
        ("overridden/result.json", "registration", "Verdict overridden to ACCEPT by First signer"),
        ("unbounded/result.json", "registration", "Not signed off."),
        ("study/kept/result.json", "registration", "Now lapsed, as the result has changed: Approved by First signer"),
        ("study/aside/superseded.json", "registration", "Verdict overridden to REJECT by First signer"),
        ("track/track.json", "track", "Verdict overridden to REJECT by First signer"),
        ("commissioning/commissioning.json", "commissioning", "Approved by First signer"),
        ("study/study.json", "study", "Not signed off."),
    ],
)
def test_a_record_of_version_1_opens_whole_and_loses_nothing_when_it_is_written_again(name, kind, words):
    old, record = json.loads((FOLDERS / name).read_text()), read_record(FOLDERS / name)
    new = json.loads(record_text(record))
    for each in (record, record_from_dict(new)):
        (line,) = each.sign_offs_in_words()
        assert (each.KIND, line[: len(words)]) == (kind, words)
    assert (old.pop("format_version"), new["format_version"]) == (1, 2)
    old.get("baseline", {}).pop("format_version", None)
    if signed := old.pop("sign_off", None):
        del signed["sha256"]
        assert within(signed, new["sign_offs"][0])
    if "software_verdict" in old:
        assert old.pop("reasons") == new["software_reasons"]
    assert [key for key in old if not within(old[key], new[key])] == []


def test_an_infinite_bound_of_version_1_stays_infinite():
    assert read_result(FOLDERS / "unbounded/result.json").error_bound_mm == math.inf


def test_an_override_from_when_it_gave_no_correction_gives_none_now():
    record = read_record(FOLDERS / "overridden/result.json")
    assert (record.overridden, record.signed_correction()) == (True, None)
    assert record.override("accept", "Second", "Checked again").signed_correction().signed_by == "Second"


def test_a_study_of_version_1_gives_the_table_that_it_was_written_with():
    assert read_study(FOLDERS / "study").to_csv() == (FOLDERS / "study/results.csv").read_text()


@pytest.mark.usefixtures("in_a_copy")
def test_a_second_signer_joins_one_of_version_1():
    assert main(["report", "approved/result.json", *IMAGES, "--approve", "--name", "Second"]) == 0
    assert [each.name for each in read_record("approved/result.json").acceptances] == ["First signer", "Second"]


@pytest.mark.usefixtures("in_a_copy")
def test_a_rejection_of_version_1_stands_through_a_rerun_and_its_file_is_kept():
    assert main(["register", *IMAGES, "--out", "rejected"]) == 0
    Path("cases.csv").write_text("case,fixed,moving,target\naside,plan.nrrd,today.nrrd,target.nrrd")
    for seed in (0, 1):
        run_batch("cases.csv", "study", seed=seed)
    for folder, name in (("rejected", "result.json"), ("study/aside", "superseded.json")):
        assert read_record(f"{folder}/result.json").rejection.reason == "Rectal gas"
        assert (FOLDERS / folder / name).read_bytes() in map(Path.read_bytes, Path(folder).glob("history/*/*.json"))
