"""`usregqa course` on an export and on a manifest, and a batch of courses."""

import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import made_courses
import pytest
from made_courses import SHIFTS, daily, image, voxels
from made_exports import MOVES, ORIGIN, edit, plan
from made_scans import SPACING_MM

from USRegQALib import Image, InputError, open_course, read_image, read_record, run_batch, run_course, write_image
from USRegQALib.cli import main
from USRegQALib.io.table import Row
from USRegQALib.workflows.course import update
from USRegQALib.workflows.course.watch import watch_course

AXES = ("left_mm", "posterior_mm", "superior_mm")


def table(folder="out", name="course.csv"):
    return list(csv.DictReader(Path(folder, name).read_text().splitlines()))


def column(name, folder="out"):
    return [row[name] for row in table(folder)]


def shift(row, prefix=""):
    return [float(row[prefix + axis]) for axis in AXES]


def course(*more):
    return main(["course", "export", "--out", "out", *more])


@pytest.fixture(scope="module")
def three_days(tmp_path_factory):
    folder = tmp_path_factory.mktemp("course")
    run_course(made_courses.export(folder / "export"), folder / "out", segment="Prostate")
    return folder


@pytest.fixture
def patient(three_days, tmp_path, monkeypatch):
    """A copy in the current folder."""
    shutil.copytree(three_days, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def test_an_export_gives_a_row_and_a_folder_for_each_day_in_date_order(three_days):
    rows = table(three_days / "out")
    assert [(row["fraction"], row["date"], row["verdict"]) for row in rows] == [
        (f"{n}", f"2027-01-1{n}", "accept") for n in (1, 2, 3)
    ]
    for row, truth in zip(rows, SHIFTS, strict=False):
        assert shift(row) == pytest.approx(truth, abs=0.7)
        assert (three_days / "out" / row["folder"] / "result.json").is_file()
    moves = [float(rows[0][f"couch_{axis}_mm"]) for axis in ("lateral", "longitudinal", "vertical")]
    assert moves == pytest.approx(MOVES["HFS"], abs=0.7)
    assert not any(
        "ID-4711" in path.read_text() for kind in ("json", "html") for path in (three_days / "out").rglob(f"*.{kind}")
    )


def test_a_rerun_adds_only_what_is_new_and_a_second_scan_verifies_its_fraction(patient, capsys):
    before = {path: path.read_bytes() for path in Path("out").glob("2027*/*")}
    daily(Path("export/again"), 7, "20270113", "081500", voxels(7, shift_mm=(0, 1, 0)))
    daily(Path("export/stranger"), 4, "20270114", PatientID="someone else")
    assert course() == 0
    assert "(2 new)" in capsys.readouterr().out
    assert before == {path: path.read_bytes() for path in before}
    *_, third, fourth = table()
    assert shift(third, "verification_") == pytest.approx((0, 1, 0), abs=0.7)
    assert (fourth["fraction"], fourth["verdict"], fourth["template_weight"]) == ("4", "review", "0.0")
    assert not fourth["couch_vertical_mm"]


def test_a_rejection_leaves_the_template_as_if_the_scan_had_never_come(patient):
    decision = ["--override", "reject", "--name", "=A <b>", "--reason", "gas"]
    assert main(["report", "out/2027-01-12/result.json", *decision]) == 0
    assert (table()[1]["verdict"], table()[1]["template_weight"]) == ("reject", "0.0")
    assert "by =A &lt;b&gt;" in Path("out/report.html").read_text()
    daily(Path("export/new"), 4, "20270114")
    assert course() == 0
    shutil.rmtree("export/scan7")
    run_course("export", "never", segment="Prostate")
    assert shift(table()[-1]) == shift(table("never")[-1])


def test_a_fraction_can_be_rejected_when_the_export_has_gone(patient):
    assert course() == 0  # The copied course now reads the copied export.
    shutil.rmtree("export")
    report = ["report", "out/2027-01-12/result.json", "--name", "A"]
    assert main([*report, "--approve"]) == 2
    assert main([*report, "--override", "reject", "--reason", "gas"]) == 0
    assert read_record(report[1]).result.verdict == "reject"


def test_a_removed_fraction_stays_out_and_a_late_scan_uses_only_earlier_ones(patient):
    daily(Path("export/late"), 4, "20270108")
    assert course("--remove", "2027-01-12", "--template", "template.nrrd") == course("--remove", "2027-01-12") == 0
    assert column("date") == ["2027-01-08", "2027-01-11", "2027-01-13"]
    assert "template" not in table()[0]["reasons"]
    assert read_image("template.nrrd").voxels.max() == 255
    assert (course("--restore"), len(table())) == (0, 4)


def test_a_series_that_grows_is_done_again_and_one_that_is_cleared_away_is_not(patient):
    before = Path("out/2027-01-13/result.json").read_bytes()
    Path("export/scan6/US35.dcm").unlink()
    last = (daily(Path("export/new"), 4, "20270114") / "US35.dcm").rename("last.dcm")
    assert course() == 0
    last.rename("export/new/US35.dcm")
    stored = run_course("export", "out")
    assert stored.result(stored.scans[-1]).fingerprints["moving"].size == (36, 36, 36)
    assert (len(table()), Path("out/2027-01-13/result.json").read_bytes()) == (4, before)


@pytest.mark.parametrize("same_frame", [False, True])
def test_a_new_plan_starts_a_new_course(patient, same_frame):
    if same_frame:
        plan(Path("export/replan.dcm"), isocentres=[ORIGIN], RTPlanDate="20270115")
    else:
        made_courses.planning(Path("export/replan"), "20270115", "1.2.3.950", day=2)
    daily(Path("export/after"), 4, "20270118", FrameOfReferenceUID="1.2.3.900" if same_frame else "1.2.3.950")
    assert course() == 0
    (row,) = table("out/course-2")
    assert (len(table()), row["fraction"], row["date"]) == (3, "1", "2027-01-18")
    assert shift(row) == pytest.approx(SHIFTS[3] if same_frame else (7, -1, -5), abs=0.8)
    set_up = json.loads(Path("out/course-2/2027-01-18/result.json").read_text())["couch_setup"]
    assert (set_up["isocentre_lps"] == list(ORIGIN)) == same_frame
    assert "course-2" in Path("out/report.html").read_text()
    assert "A new plan began" in Path("out/course-2/report.html").read_text()
    shutil.move("export/replan.dcm" if same_frame else "export/replan", "withdrawn")
    with pytest.raises(InputError, match="no longer holds"):
        run_course("export", "out")


def test_neither_the_same_structures_again_nor_a_strangers_are_a_new_plan(patient, capsys):
    edit(Path("export/planning/RS.dcm"), ApprovalStatus="APPROVED")
    made_courses.planning(Path("export/stranger"), "20270114", "1.2.3.950", day=5)
    for path in ("us", "RS.dcm", "RP.dcm"):
        edit(Path("export/stranger", path), PatientID="someone else")
    daily(Path("export/new"), 4, "20270114", "100000", voxels(4)[:32])
    assert (course(), column("verdict"), Path("out/course-2").exists()) == (0, ["accept"] * 4, False)
    assert "fewer slices" in table()[-1]["reasons"]
    assert "another patient ID" in capsys.readouterr().err


def test_a_scan_that_is_swapped_for_another_of_its_day_gives_way(patient):
    shutil.rmtree("export/scan6")
    daily(Path("export/mended"), 4, "20270113")
    assert course() == 0
    assert (table()[-1]["folder"], "verification_verdict" in table()[-1]) == ("2027-01-13", False)
    assert shift(table()[-1]) == pytest.approx(SHIFTS[3], abs=0.7)


def test_a_fraction_waits_for_the_constancy_check_of_its_own_day(patient, monkeypatch):
    asked = []
    monkeypatch.setattr(update, "constancy_objection", lambda site, day: asked.append(str(day)) or "it is overdue")
    daily(Path("export/new"), 4, "20270114")
    assert (course(), table()[-1]["verdict"], table()[-1]["template_weight"]) == (0, "review", "0.0")
    assert asked == ["2027-01-14"]
    monkeypatch.setattr(update, "constancy_objection", lambda site, day: None)
    assert (course(), table()[-1]["verdict"]) == (0, "accept")


def test_another_frame_gives_no_couch_move_until_the_user_vouches_for_it(patient):
    daily(Path("export/linac"), 4, "20270114", FrameOfReferenceUID="1.2.3.901")
    assert course() == 0
    assert not table()[-1]["couch_lateral_mm"]
    assert course("--same-frame") == 0
    assert float(table()[-1]["couch_lateral_mm"]) == pytest.approx(-4, abs=0.7)


def test_the_sites_levels_and_identifiers_reach_the_reports(patient):
    Path("site.toml").write_text("no_move_below_mm = 2\nset_up_again_above_mm = 4.5\nchart_identifiers = true")
    daily(Path("export/new"), 4, "20270114")
    assert course("--site", "site.toml") == 0
    assert table()[-1]["action"] == "set up again"
    page = Path("out/report.html").read_text()
    mean = sum(float(each) for each in column("left_mm")) / 4
    assert all(words in page for words in ("ID-4711", "set up again above 4.5 mm", f"<td>4</td><td>{mean:.1f}</td>"))
    chart = {"Patient ID": "ID-4711", "Scan date": "2027-01-14", "Structure": "Prostate", "Fraction": "4"}
    assert json.loads(Path("out/2027-01-14/result.json").read_text())["chart"] == chart


@pytest.mark.parametrize("survived", [2, 5])
def test_a_kill_between_any_two_files_loses_nothing(patient, monkeypatch, survived):
    daily(Path("export/new"), 4, "20270114")
    before, moved, replace = table(), [], Path.replace

    def dying(source, destination):
        if len(moved) >= survived:
            raise KeyboardInterrupt
        moved.append(source)
        return replace(source, destination)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", dying)
        assert course() == 130
    assert (table(), len(open_course("out").fractions)) == (before, 3)
    assert course() == 0
    assert [shift(row) for row in table()[:3]] == list(map(shift, before))
    assert shift(table()[3]) == pytest.approx(SHIFTS[3], abs=0.7)


def test_a_process_that_is_killed_outright_while_writing_loses_nothing(patient):
    daily(Path("export/new"), 4, "20270114")
    script = """
import itertools, os, pathlib
from USRegQALib import run_course
moves, replace = itertools.count(), pathlib.Path.replace
pathlib.Path.replace = lambda *paths: os.kill(os.getpid(), 9) if next(moves) == 3 else replace(*paths)
run_course("export", "out")
"""
    before, root = table(), str(Path(update.__file__).parents[3])
    assert subprocess.run([sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": root}).returncode == -9
    assert course() == 0
    assert [shift(row) for row in table()[:3]] == list(map(shift, before))
    assert shift(table()[3]) == pytest.approx(SHIFTS[3], abs=0.7)


def test_the_user_is_told_when_a_new_scan_replaces_a_signed_one(patient, capsys):
    assert main(["report", "out/2027-01-13/result.json", "--approve", "--name", "A. Physicist"]) == 0
    shutil.rmtree("export/scan6")
    daily(Path("export/mended"), 4, "20270113")
    assert course() == 0
    assert "The signed result in 2027-01-13 was for other files" in capsys.readouterr().err


def test_a_watch_waits_for_the_whole_series(patient):
    slices = sorted(daily(Path("arriving"), 4, "20270114").iterdir(), key=lambda path: int(path.stem[2:]))
    Path("export/new").mkdir()
    # Two thirds come at once, and the rest after a pause of four times the rest that is asked for.
    arrivals = iter([slices[:24], *[[]] * 20, slices[24:]])

    def sleep(_):
        for path in next(arrivals, []):
            path.rename(Path("export/new", path.name))

    watch = watch_course("export", "out", sleep=sleep)
    assert [len(next(watch).fractions) for _ in range(2)] == [3, 4]
    assert open_course("out").result(open_course("out").scans[-1]).fingerprints["moving"].size == (36, 36, 36)


def test_a_damaged_scan_is_an_error_row_until_it_is_mended(patient, capsys):
    file = daily(Path("export/new"), 4, "20270114") / "US7.dcm"
    whole = file.read_bytes()
    file.write_bytes(whole[:-500])
    assert (course(), column("verdict")[-1]) == (0, "error")
    assert "US7.dcm" in capsys.readouterr().err
    file.write_bytes(whole)
    assert (course(), column("verdict")[-1]) == (0, "accept")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("export --out out --tolerance-mm 2", "was set up with tolerance_mm 3.0"),
        ("export --out new --segment Bladder", "name one of 'Prostate'"),
        ("export --out out --remove 9", "no fraction '9'"),
        ("export --out export", "would change an input"),
        ("export/scan8 --out new", "holds no RT Structure Set"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(patient, capsys, arguments, cause):
    before = table()
    assert main(["course", *arguments.split()]) == 2
    assert cause in capsys.readouterr().err
    assert (table(), Path("new").exists()) == (before, False)


def test_a_course_from_a_newer_release_is_refused(patient):
    path = Path("out/course.json")
    path.write_text(path.read_text().replace('"format_version": 2', '"format_version": 99'))
    with pytest.raises(InputError, match="newer USRegQA"):
        run_course("export", "out")


def test_a_batch_takes_each_patient_as_a_course_by_date(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mask = 0 * voxels(0)
    mask[10:26, 10:26, 10:26] = 1
    write_image("gland.nrrd", Image.from_array(mask, SPACING_MM, ORIGIN))
    for name in ("a0", "a1", "a2", "b0", "b1"):
        write_image(f"{name}.nrrd", image(int(name[1]), patient=name[0] == "b"))
    rows = ["a2;a;12.01.2027", "b1;b;2027-01-11", "a1;a;2027-01-11 08:15", "lost;b;2027-01-12"]
    lines = [f"{row};{row.split(';')[1]}0.nrrd;{row.split(';')[0]}.nrrd;gland.nrrd" for row in rows]
    Path("cases.csv").write_text("\n".join(["case;patient;date;fixed;moving;target", *lines]))
    study = run_batch("cases.csv", "out", course=True, position="HFS")
    assert [row.verdict for row in study.rows] == ["accept", "accept", "accept", "error"]
    assert [row["folder"] for row in table("out", "results.csv")] == [
        "a/2027-01-12",
        "b/2027-01-11",
        "a/2027-01-11",
        "",
    ]
    assert shift(table("out/a")[1]) == pytest.approx(SHIFTS[1], abs=0.7)
    assert "template" in table("out/a")[1]["reasons"]
    assert [row.reused for row in run_batch("cases.csv", "out", course=True).rows] == [True, True, True, False]
    with pytest.raises(InputError, match="batch --course"):
        run_course("cases.csv", "both")


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("20270324", "2027-03-24T00:00:00"),
        ("2027/3/4 1:05 PM", "2027-03-04T13:05:00"),
        ("4.3.2027 08:15:30", "2027-03-04T08:15:30"),
        ("15/12/2026", "2026-12-15T00:00:00"),
        ("15-Dec-26 08:15", "2026-12-15T08:15:00"),
        ("03/04/2027", None),
        ("2027-02-30", None),
        ("2027-111", None),
        ("46400", None),
    ],
)
def test_a_date_is_read_as_people_type_it_unless_it_is_ambiguous(text, moment):
    row = Row("line 2", {"date": text}, ",", False)
    if moment:
        assert row.moment("date", "time").isoformat() == moment
    else:
        with pytest.raises(InputError, match="is not a date"):
            row.moment("date", "time")
