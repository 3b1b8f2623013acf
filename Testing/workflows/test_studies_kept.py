"""What a study keeps through reruns, rejections and interruptions."""

import csv
import hashlib
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from made_runs import ACCEPTED, DAY1, DOUBTED, REJECT, REJECTED, contents, sign, stands, stored, usregqa
from made_scans import scan, write_scan

from USRegQALib import (
    InputError,
    compiled,
    engine,
    read_image,
    read_result,
    run_batch,
)

pytestmark = pytest.mark.usefixtures("scans")

ROOT = Path(__file__).parents[2]


def manifest(*rows):
    """Each row is a case's name, its scan of the day, and perhaps its target and its planning scan."""
    lines = ["case,moving,target,fixed"]
    for case, *files in map(str.split, rows):
        files += ["gland", "plan"][len(files) - 1 :]
        lines.append(",".join([case, *(name if "." in name else f"{name}.nrrd" for name in files)]))
    Path("cases.csv").write_text("\n".join(lines))
    return "cases.csv"


def batch(*rows, position="HFS", **options):
    """Each row's verdict and whether it has a couch correction, on which the table and the cases must agree."""
    run_batch(manifest(*rows), "study", position=position, **options)
    with Path("study/results.csv").open() as stream:
        table = list(csv.DictReader(stream))
    found = [(row["verdict"], bool(row.get("couch_lateral_mm"))) for row in table]
    for row, each in zip(table, found, strict=True):
        assert each == (stands(stored(f"study/{row['case']}")) if row["verdict"] != "error" else ("error", False))
    return found


@pytest.mark.parametrize("task", ["register", "batch"])
def test_the_hash_is_of_the_file_that_was_read_and_no_other_can_be_signed_for(task, monkeypatch):
    read, original = hashlib.sha256(Path("day1.nrrd").read_bytes()).hexdigest(), engine.register

    def replace_the_file(*images, **options):
        shutil.copy("day2.nrrd", "day1.nrrd")
        return original(*images, **options)

    monkeypatch.setattr(engine, "register", replace_the_file)
    usregqa(f"register {DAY1} --out out/a" if task == "register" else f"batch {manifest('a day1')} --out out")
    assert stored("out/a")["input_hashes"]["moving"] == read
    usregqa(f"report out/a/result.json {DAY1} --approve --name First", 2)


def test_a_rejected_case_stays_so_through_reruns_and_a_new_name_and_every_signed_file_is_kept():
    assert batch("a day1", "b day2") == [ACCEPTED, ACCEPTED]
    sign(REJECT, "study/a")
    signed = Path("study/a/result.json").read_bytes()
    for seed in (1, 2, 3):
        assert batch("a day1", "b day2", seed=seed) == [REJECTED, ACCEPTED]
    assert signed in contents("study/a").values()
    assert batch("renamed day1", "b day2") == [REJECTED, ACCEPTED]
    sign("--approve --name Second", "study/renamed")
    assert batch("renamed day1", "b day2") == batch("renamed day1", "b day2", seed=4) == [ACCEPTED, ACCEPTED]


def test_a_renamed_cases_old_result_takes_on_the_rejection(capsys):
    batch("old day1", "gone day2")
    batch("new day1")
    sign(REJECT, "study/new")
    assert "Run the batch again" in capsys.readouterr().out
    assert batch("new day1") == [REJECTED]
    assert (stands(stored("study/old")), stands(stored("study/gone"))) == (REJECTED, ACCEPTED)


def test_a_batch_heeds_a_rejection_that_register_left_in_its_folder_and_keeps_the_signed_report():
    usregqa(f"register {DAY1} --position HFS --out study")
    sign(REJECT, "study")
    report = Path("study/report.html").read_bytes()
    assert batch("a day1", "b day2") == [REJECTED, ACCEPTED]
    assert report in contents("study/history").values()


@pytest.mark.parametrize("folder", ["study", "study/again"])
def test_register_heeds_a_rejection_in_the_study_that_it_writes_into(folder):
    batch("a day1")
    sign(REJECT, "study/a")
    usregqa(f"register {DAY1} --position HFS --out {folder}")
    assert stands(stored(folder)) == REJECTED
    sign("--approve --name Second", folder)
    usregqa(f"register {DAY1} --position HFS --out {folder}")
    assert stands(stored(folder)) == ACCEPTED


def test_lifting_a_rejection_for_one_target_does_not_lift_it_for_another():
    rows = "gland day1 gland", "wide day1 wide"
    batch(*rows)
    sign(REJECT, "study/gland")
    assert batch(*rows) == [REJECTED, REJECTED]
    sign("--approve --name Second", "study/wide", DAY1.replace("gland", "wide"))
    assert batch(*rows) == batch(*rows, seed=1) == [REJECTED, ACCEPTED]


def test_a_new_couch_keeps_a_copy_of_the_signed_case_and_a_plain_rerun_changes_no_case():
    batch("a day1")
    sign("--approve --name First", "study/a")
    signed = contents("study/a")
    batch("a day1")
    assert contents("study/a") == signed
    batch("a day1", position="FFS")
    assert signed[Path("study/a/result.json")] in contents("study/a").values()
    assert stored("study/a")["sign_offs"][0]["lapsed"]


def test_a_signed_correction_has_columns_of_its_own_in_the_table():
    batch("a day1", tolerance_mm=0.01)
    sign("--override accept --name First --reason Markers", "study/a")
    (row,) = run_batch("cases.csv", "study", position="HFS", tolerance_mm=0.01).rows
    assert (row.verdict != "accept", row.signed_couch["lateral_mm"]) == (True, pytest.approx(-3, abs=0.2))
    assert "signed_couch_lateral_mm" in Path("study/results.csv").read_text()


def test_a_second_batch_into_a_folder_in_use_is_refused():
    def start_another(stage, share):
        if share == 1:
            with pytest.raises(InputError, match="Another run is writing"):
                run_batch("cases.csv", "study", position="FFS")

    assert batch("a day1", progress=start_another) == [ACCEPTED]
    assert stored("study/a")["couch"]["position"] == "HFS"


def test_a_writer_that_is_killed_leaves_the_folder_free_even_if_its_child_lives_on():
    script = """
import os, sys
from USRegQALib import run_batch

def wait(stage, share):
    if hasattr(os, "fork") and not os.fork():
        print("child", flush=True)
        sys.stdin.read()
        os._exit(0)
    print("parent", flush=True)
    sys.stdin.read()

run_batch("cases.csv", "study", progress=wait)
"""
    manifest("a day1")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": str(ROOT)}, **pipes) as other:
        assert all(other.stdout.readline() for _ in range(1 + hasattr(os, "fork")))
        usregqa("batch cases.csv --out study", 2)
        other.kill()
        other.wait()
        assert batch("a day1") == [ACCEPTED]


def test_a_rerun_that_is_stopped_leaves_the_earlier_study_whole_and_then_resumes():
    batch("a day1", "b day2")
    earlier = contents("study")

    def stop(stage, share):
        if share:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_batch("cases.csv", "study", position="FFS", seed=1, workers=1, progress=stop)
    assert contents("study") == earlier
    assert run_batch("cases.csv", "study", position="FFS", seed=1).rows[0].reused
    assert stored("study/a")["couch"]["lateral_mm"] == pytest.approx(3, abs=0.2)
    assert not list(Path("study").rglob(".*"))


def test_a_rerun_that_stops_among_the_cases_last_changes_shows_no_table_and_loses_none(monkeypatch):
    batch("a day1", "b day2")
    table, rename = Path("study/results.csv").read_bytes(), Path.replace

    def stop_at_b(source, destination):
        if destination.parts[-2:] == ("b", "result.json"):
            raise KeyboardInterrupt
        return rename(source, destination)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", stop_at_b)
        run_batch("cases.csv", "study", position="FFS")
    assert not Path("study/results.csv").exists()
    assert Path("study/superseded-results.csv").read_bytes() == table
    assert batch("a day1", "b day2", position="FFS") == [ACCEPTED, ACCEPTED]
    assert not list(Path("study").glob("superseded-*"))


def test_a_rerun_in_which_no_case_gives_a_result_leaves_the_earlier_study_whole(capsys):
    batch("a day1", "b day2")
    earlier = contents("study")
    Path("plan.nrrd").unlink()
    usregqa("batch cases.csv --out study", 2)
    assert "b: Cannot read" in capsys.readouterr().err
    assert contents("study") == earlier


def test_one_worker_registers_on_one_thread(monkeypatch):
    threads, original = set(), engine.register

    def watched(*images, **options):
        threads.update(compiled.in_parallel(lambda _: threading.get_ident(), range(8)), [threading.get_ident()])
        return original(*images, **options)

    monkeypatch.setattr(engine, "register", watched)
    batch("a day1", "b day2", workers=1)
    assert len(threads) == 1


def test_one_scan_in_two_rows_is_doubted_in_both_until_the_manifest_is_mended():
    write_scan(Path("again.mha"), scan((3, 0, 0), 1).astype(np.float32) * 0.7)
    assert batch("a day1") == [ACCEPTED]
    for _fresh_then_resumed in range(2):
        assert batch("a day1", "b again.mha", "c day2") == [DOUBTED, DOUBTED, ACCEPTED]
        assert "same scan" in read_result("study/a/result.json").reasons[0]
    assert "signed_couch" not in sign("--override accept --name First --reason Sure", "study/a")
    assert batch("a day1", "b day2") == [ACCEPTED, ACCEPTED]
    assert "same scan" not in Path("study/a/result.json").read_text()


def test_a_scan_of_the_day_that_is_another_rows_plan_is_doubted():
    assert batch("a day1", "b day2 gland day1") == [DOUBTED, ACCEPTED]


def test_a_pair_may_stand_once_for_each_of_its_targets():
    assert batch("a day1 gland", "b day1 wide") == [ACCEPTED, ACCEPTED]
    write_scan(Path("gland.mha"), read_image("gland.nrrd").voxels)
    for again in ("gland", "gland.mha"):
        assert batch("a day1 gland", "b day1 wide", f"c day1 {again}") == [DOUBTED, ACCEPTED, DOUBTED]
