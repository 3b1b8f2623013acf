import csv
import json
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from USRegQALib import Image, InputError, engine, read_image, read_record, read_result, read_study, run_batch
from USRegQALib.cli import main
from USRegQALib.imaging import rigid
from USRegQALib.io.fan import describe_fan
from USRegQALib.io.images import write_image
from USRegQALib.phantom.demo import demo_case
from USRegQALib.phantom.pairs import pelvis_case
from USRegQALib.radiotherapy.study.rows import folder_name
from USRegQALib.records import provenance
from USRegQALib.runtime import MODELS
from USRegQALib.workflows import case

HEADER = "case,patient,fixed,moving,target"
SHIFTS = {"a": (3, 4, 5), "b": (-2, 1, 0), "far": (103, 4, 5)}


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """A plan, and noisy copies of it moved by SHIFTS; and a 2D pair, which is quick enough for hundreds of rows."""
    folder, volume, picture = tmp_path_factory.mktemp("images"), demo_case(), demo_case(2)
    images = {"plan": volume.fixed, "target": volume.target}
    voxels, random = volume.fixed.voxels, np.random.default_rng(0)
    for name, shift in SHIFTS.items():
        noisy = np.where(voxels > 0, np.clip(voxels + random.normal(0, 4, voxels.shape), 1, 255), 0).astype(
            voxels.dtype
        )
        images[name] = replace(volume.fixed, voxels=noisy).moved(rigid.compose(shift))
    images |= {"plan2d": picture.fixed, "day2d": picture.moving, "target2d": picture.target}
    for name, image in images.items():
        write_image(folder / f"{name}.nrrd", image)
    return folder


@pytest.fixture
def folder(originals, tmp_path):
    return shutil.copytree(originals, tmp_path / "研究 ü")


@pytest.fixture
def registrations(monkeypatch):
    calls, register = [], engine.register
    monkeypatch.setattr(engine, "register", lambda *images, **options: calls.append(1) or register(*images, **options))
    return calls


def manifest(folder, *rows, more_columns=""):
    path = folder / "cases.csv"
    path.write_text("\n".join([HEADER + more_columns, *rows]), "utf-8")
    return path


def volume_row(name):
    return f"{name},p,plan.nrrd,{name}.nrrd,target.nrrd"


def picture_rows(count):
    return [f"c{number},p{number // 20},plan2d.nrrd,day2d.nrrd,target2d.nrrd" for number in range(count)]


def table(out):
    with (out / "results.csv").open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


def numbers(row, *columns):
    return [float(row[column]) for column in columns]


def test_the_command_gives_displacements_corrections_and_errors_with_the_right_signs(folder, capsys):
    columns = [f"reference_{name}_mm" for name in ("left", "posterior", "superior")] + ["position"]
    columns += [f"{image}isocentre_{axis}" for image in ("", "moving_") for axis in "xyz"]
    rows = volume_row("a") + ",3,1,1", "gone,p,plan.nrrd,gone.nrrd", volume_row("far") + ",,,,ffp,5,6,7,105,6,7"
    path, out = manifest(folder, *rows, more_columns="," + ",".join(columns)), folder / "out"
    assert main(["batch", str(path), "--out", str(out), "--position", "HFS"]) == 0
    printed = capsys.readouterr()
    assert "3 cases: 2 accept, 1 error" in printed.out
    assert "gone: Cannot read" in printed.err

    near, gone, far = table(out)
    assert [(row["case"], row["verdict"]) for row in (near, gone)] == [("a", "accept"), ("gone", "error")]
    couch = "couch_lateral_mm", "couch_longitudinal_mm", "couch_vertical_mm"
    for row, correction in ((near, (-3, -5, 4)), (far, (-3, 5, -4))):
        assert numbers(row, "left_mm", "posterior_mm", "superior_mm") == pytest.approx((3, 4, 5), abs=0.1)
        assert numbers(row, *couch) == pytest.approx(correction, abs=0.1)
    assert float(near["reference_error_mm"]) == pytest.approx(5, abs=0.1)
    assert json.loads((out / "a" / "result.json").read_text())["couch"]["vertical_mm"] == pytest.approx(4, abs=0.1)

    study = read_study(out)
    assert [study.result_path(row) for row in study.rows] == [out / "a/result.json", None, out / "far/result.json"]
    assert study.rows[0].files["moving"] == str(folder / "a.nrrd")
    assert "研究" not in (out / "report.html").read_text("utf-8")


def test_200_rows_with_one_broken_file_survive_a_kill_and_resume(folder, registrations):
    (folder / "broken.nrrd").write_bytes((folder / "day2d.nrrd").read_bytes()[:2000])
    rows = picture_rows(200)
    rows[70] = rows[70].replace("day2d", "broken")
    path, out = manifest(folder, *rows), folder / "out"
    command = [sys.executable, "-m", "USRegQALib", "batch", path, "--out", out, "--workers", "1"]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2]) as process:
        while process.poll() is None and not (out / "c5" / "result.json").exists():
            time.sleep(0.01)
        process.kill()
    finished = len(list(out.glob("c*/result.json")))
    assert 6 <= finished < 199

    study = run_batch(path, out)
    assert (len(registrations), sum(row.reused for row in study.rows)) == (199 - finished, finished)
    assert [row["case"] for row in table(out)] == [f"c{number}" for number in range(200)]
    assert [row["case"] for row in table(out) if row["verdict"] == "error"] == ["c70"]
    assert len(list(out.glob("c*/result.json"))) == 199
    assert len({(row["left_mm"], row["posterior_mm"]) for row in table(out) if row["case"] != "c70"}) == 1


def test_a_rerun_repeats_exactly_what_changed(folder, registrations):
    path, out = manifest(folder, volume_row("a"), volume_row("b")), folder / "out"

    def redone(**options):
        before = len(registrations)
        names = [row.case for row in run_batch(path, out, **options).rows if not row.reused]
        assert len(registrations) - before == len(names)
        return names

    assert redone() == ["a", "b"]
    assert redone() == []
    write_image(folder / "b.nrrd", read_image(folder / "b.nrrd").moved(rigid.compose((3, 0, 0))))
    assert redone() == ["b"]
    assert float(table(out)[1]["left_mm"]) == pytest.approx(1, abs=0.1)
    (out / "a" / "result.json").write_text('{"format_version": 1')
    assert redone() == ["a"]
    assert redone(position="HFP") == []
    assert float(table(out)[0]["couch_lateral_mm"]) == pytest.approx(3, abs=0.1)
    assert redone(tolerance_mm=2) == ["a", "b"]
    write_image(folder / "target.nrrd", demo_case().target.moved(rigid.compose((2, 0, 0))))
    assert redone(tolerance_mm=2) == ["a", "b"]


def test_a_result_of_other_shipped_models_is_not_reused(folder, monkeypatch):
    path, models = manifest(folder, *picture_rows(1)), shutil.copytree(MODELS, folder / "models")
    run_batch(path, folder / "out")
    monkeypatch.setattr(provenance, "_MODELS", models)
    monkeypatch.setattr(provenance, "_versions", provenance._versions.__wrapped__)
    assert run_batch(path, folder / "out").rows[0].reused
    (models / "descriptor-2d.onnx").write_bytes(b"another network")
    assert not run_batch(path, folder / "out").rows[0].reused


def test_a_persons_rejection_outlasts_a_new_couch_and_leaves_the_statistics(folder):
    path, out = manifest(folder, volume_row("a")), folder / "out"
    assert run_batch(path, out, position="HFS").rows[0].couch
    result = out / "a" / "result.json"
    images = [str(folder / "plan.nrrd"), str(folder / "a.nrrd"), "--target", str(folder / "target.nrrd")]
    assert main(["report", str(result), *images, "--override", "reject", "--name", "Physicist", "--reason", "Gas"]) == 0
    (row,) = run_batch(path, out, position="HFS", degrees_of_freedom=6).rows
    assert (row.reused, row.verdict, row.couch) == (True, "reject", {})


def test_a_spacing_that_may_be_a_placeholder_is_an_error_until_it_is_given(folder):
    write_image(folder / "unit.nrrd", Image.from_array(demo_case(2).fixed.voxels, 1).moved(rigid.compose((5, 0, 0))))
    path = manifest(folder, "a,p,unit.nrrd,unit.nrrd,")
    for word in ([], ["--spacing", "1"]):
        main(["batch", str(path), "--out", str(folder / "out"), *word])
        assert ("placeholder" in (folder / "out" / "results.csv").read_text("utf-8")) == (not word)
        assert (folder / "out" / "a" / "result.json").exists() == bool(word)


def test_a_row_can_pick_a_label_and_a_new_label_is_a_new_registration(folder):
    row, out = picture_rows(1)[0], folder / "out"
    assert run_batch(manifest(folder, row + ",1", more_columns=",segment"), out).rows[0].verdict != "error"
    assert "empty" in run_batch(manifest(folder, row + ",2", more_columns=",segment"), out).rows[0].reasons[0]


def test_a_row_can_hold_fan_data(tmp_path):
    pair = pelvis_case(9000, 1, dimensions=2, spacing_mm=None)
    deeper = replace(pair.fixed, voxels=np.roll(pair.fixed.voxels, 8, axis=2))
    for role, image in (("fixed", pair.fixed), ("moving", deeper)):
        write_image(tmp_path / f"{role}.nrrd", Image.from_array(image.voxels, 1))
    write_image(tmp_path / "target.nrrd", pair.target)
    (tmp_path / "fan.json").write_text(json.dumps(describe_fan(pair.fixed)))
    path = manifest(tmp_path, "a,p,fixed.nrrd,moving.nrrd,target.nrrd,fan.json", more_columns=",fan")
    run_batch(path, tmp_path / "out")
    direct = engine.register(pair.fixed, deeper, pair.target)
    assert read_result(tmp_path / "out/a/result.json").shift_lps_mm == pytest.approx(direct.shift_lps_mm, abs=0.01)


def test_a_result_whose_file_is_gone_is_off_show_until_the_file_is_back(folder):
    path, out = manifest(folder, *picture_rows(1), volume_row("a")), folder / "out"
    run_batch(path, out)
    result = out / "c0" / "result.json"
    plan, day, target = (str(folder / f"{name}2d.nrrd") for name in ("plan", "day", "target"))
    assert main(["report", str(result), plan, day, "--target", target, "--approve", "--name", "Physicist"]) == 0
    (folder / "day2d.nrrd").rename(folder / "away")
    assert run_batch(path, out).rows[0].verdict == "error"
    assert sorted(file.name for file in result.parent.iterdir()) == ["history", "superseded.json"]
    (folder / "away").rename(folder / "day2d.nrrd")
    assert run_batch(path, out).rows[0].reused
    assert [each.name for each in read_record(result).acceptances] == ["Physicist"]
    assert not result.with_name("superseded.json").exists()


def test_each_planning_image_is_read_once_however_the_rows_are_ordered(folder, monkeypatch):
    for patient in range(3):
        shutil.copy(folder / "plan2d.nrrd", folder / f"plan-{patient}.nrrd")
    reads = []
    monkeypatch.setattr(case, "read_image", lambda path, *more: reads.append(path.name) or read_image(path, *more))
    rows = [row.replace("plan2d", f"plan-{number % 3}") for number, row in enumerate(picture_rows(9))]
    run_batch(manifest(folder, *rows), folder / "out", workers=2)
    assert sorted(reads) == ["day2d.nrrd"] * 9 + ["plan-0.nrrd", "plan-1.nrrd", "plan-2.nrrd"]


def test_a_cancelled_run_starts_no_more_cases(folder, registrations):
    out = folder / "out"

    def cancel(stage, fraction):
        if fraction:
            raise KeyboardInterrupt

    with ThreadPoolExecutor(1) as executor, pytest.raises(KeyboardInterrupt):
        run_batch(manifest(folder, *picture_rows(200)), out, executor=executor, progress=cancel)
    assert len(registrations) < 100


def test_odd_case_names_stay_text_and_stay_inside_the_folder(folder):
    names = ["../up", "/root", "..", "a\\b", "=1+1", "<i>x</i>", "results.csv", "NUL", "前立腺 1", "x" * 300]
    before, out = set(folder.parent.rglob("*")), folder / "out"
    run_batch(manifest(folder, *(name + picture_rows(1)[0][2:] for name in names)), out)
    assert [row["case"] for row in table(out)] == [name.replace("=", "'=") for name in names]
    assert {path.parent.parent for path in folder.parent.rglob("result.json")} == {out}
    assert all((out / row["folder"] / "result.json").is_file() for row in table(out))
    assert {path for path in folder.parent.rglob("*") if out not in path.parents} - before == {
        out,
        folder / "cases.csv",
    }
    assert "&lt;i&gt;x&lt;/i&gt;" in (out / "report.html").read_text("utf-8")


@given(st.text(min_size=1), st.text(min_size=1))
def test_different_names_get_different_folders_that_any_system_allows(first, second):
    name = folder_name(first)
    assert (name == folder_name(second)) == (first == second)
    assert not set(name) & set('/\\:*?"<>|\0')
    assert name == name.strip(". ")
    assert len(name.encode()) <= 255


def test_inputs_are_never_written_over(folder):
    path = manifest(folder, *picture_rows(1)).rename(folder / "results.csv")
    with pytest.raises(InputError, match="an input"):
        run_batch(path, folder)
    assert path.read_text().startswith(HEADER)
    (folder / "day").mkdir()
    (row,) = run_batch(manifest(folder, "day,p,plan.nrrd,day,"), folder).rows
    assert "would change an input" in row.reasons[0]
    with pytest.raises(InputError, match="would change an input"):
        run_batch(manifest(folder, "a,p,plan.nrrd,day,"), folder / "day")
    assert not list((folder / "day").iterdir())


def dask_executor():
    from distributed import LocalCluster

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster, cluster.get_client() as client:
        yield client.get_executor()


def process_executor():
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        yield executor


@pytest.mark.parametrize("executors", [dask_executor, process_executor])
def test_another_executor_gives_the_same_table(folder, executors, registrations):
    path = manifest(folder, *picture_rows(3), "gone,p,plan2d.nrrd,gone.nrrd")
    for executor in executors():
        run_batch(path, folder / "there", executor=executor)
    assert not registrations
    run_batch(path, folder / "here")
    assert table(folder / "there") == table(folder / "here")
    assert [row["verdict"] == "error" for row in table(folder / "there")] == [False, False, False, True]


def test_another_offset_between_the_frames_is_a_new_registration(folder):
    columns = ",position," + ",".join(f"{image}isocentre_{axis}" for image in ("", "moving_") for axis in "xyz")

    def reused(isocentres):
        path = manifest(folder, f"{picture_rows(1)[0]},HFS,{isocentres}", more_columns=columns)
        return run_batch(path, folder / "out").rows[0].reused

    assert [reused(each) for each in ("0,0,0,1,0,0", "5,0,0,6,0,0", "5,0,0,7,0,0")] == [False, True, False]
