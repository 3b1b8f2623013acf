"""From a planning export to a couch move and a registration object, and the headers that stand in the way."""

import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pydicom
import pytest
from made_exports import (
    CENTRE,
    ISOCENTRE,
    MOVES,
    OTHER_FRAME,
    PLANNING_FRAME,
    SHIFT,
    ball,
    edit,
    export,
    plan,
    registration,
    run_tool,
    series,
    structure_set,
)
from made_scans import scan

from USRegQALib import (
    Couch,
    InputError,
    PairFiles,
    export_registration,
    read_image,
    read_record,
    read_target,
    read_transform,
    register,
    register_pair,
    write_image,
    write_transform,
)
from USRegQALib.cli import main
from USRegQALib.imaging import rigid

REGISTER = "register planning today --segment Prostate --out out"
SIGN = "report out/result.json planning today --name Physicist"
EXPORT = "export out/result.json planning today --out REG.dcm"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def made(tmp_path):
    return export(tmp_path)


def run(line):
    assert main(line.split()) == 0
    return json.loads(Path("out/result.json").read_text())


def refusal(line, capsys):
    assert main(line.split()) == 2
    return capsys.readouterr().err


def move(stored):
    return pytest.approx([stored["couch"][f"{axis}_mm"] for axis in ("lateral", "longitudinal", "vertical")], abs=0.3)


def errors_in(path):
    return [line for line in run_tool("dciodvfy", path).splitlines() if line.startswith("Error")]


@pytest.mark.parametrize("position", MOVES)
def test_an_export_goes_to_a_couch_move_and_a_registration_object_with_no_coordinate_typed(tmp_path, position):
    made = export(tmp_path, position)
    stored = run(f"{REGISTER} --couch-dof 6")
    assert stored["verdict"] == "accept" and move(stored) == MOVES[position]
    assert stored["couch"]["position"] == position and stored["couch_setup"]["isocentre_lps"] == list(ISOCENTRE)
    assert stored["centre_lps"] == pytest.approx(CENTRE, abs=0.1)
    run(f"{SIGN} --approve")
    run(EXPORT)
    matrix = read_transform("REG.dcm", read_image(made.planning), read_image(made.today))
    assert rigid.apply(matrix, CENTRE) - CENTRE == pytest.approx(SHIFT, abs=0.3)
    for name in ("result.json", "report.html"):
        written = Path("out", name).read_text().casefold()
        assert not any(secret in written for secret in ("müller", "ller^j", "id-4711", "2020-01", "1.2.3.90"))
    assert errors_in("REG.dcm") == []


def test_the_manuals_examples_run(made):
    page = (Path(__file__).parents[2] / "docs" / "dicom.md").read_text(encoding="utf-8")
    commands, script = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    for line in commands.splitlines():
        run(line.removeprefix("usregqa"))
    assert move(json.loads(Path("audit/result.json").read_text())) == MOVES["HFS"]
    exec(script, {})


def test_plastimatch_writes_the_same_matrices_for_our_transform(tmp_path):
    made = export(tmp_path, today_frame=OTHER_FRAME)
    (made.us / "capture.dcm").unlink()
    write_transform("match.tfm", rigid.compose(SHIFT, (1, -0.5, 1.5), CENTRE))
    run("assess planning today match.tfm --segment Prostate --out out")
    run("report out/result.json planning today --name Jörg\\x=y --approve")
    run(EXPORT)
    scans = "--fixed-rcs", made.us, "--moving-rcs", made.today
    run_tool("plastimatch", "xf-convert", "--input", "out/transform.tfm", *scans, "--output-dicom", "theirs")
    ours, theirs = map(pydicom.dcmread, ("REG.dcm", *Path("theirs").iterdir()))

    def matrices(dataset):
        steps = {e.FrameOfReferenceUID: e.MatrixRegistrationSequence[0].MatrixSequence for e in dataset[0x700308]}
        return [steps[frame][0].FrameOfReferenceTransformationMatrix for frame in (PLANNING_FRAME, OTHER_FRAME)]

    assert ours.FrameOfReferenceUID == theirs.FrameOfReferenceUID == PLANNING_FRAME
    assert np.allclose(matrices(ours), matrices(theirs), atol=1e-3)
    assert (ours.PatientName, ours.PatientID, ours.ContentCreatorName) == ("Müller^Jürgen", "ID-4711", "Jörg x y")
    assert errors_in("REG.dcm") == []
    first = Path("REG.dcm").read_bytes()
    run(EXPORT)
    assert Path("REG.dcm").read_bytes() == first


def test_only_a_signed_result_leaves_and_only_with_its_own_images(made, capsys):
    run(REGISTER)
    assert "Only a signed result" in refusal(EXPORT, capsys)
    run(f"{SIGN} --override reject --reason gas")
    assert "rejected" in refusal(EXPORT, capsys)
    run(f"{SIGN} --approve")
    assert "not the fixed file" in refusal(EXPORT.replace("planning today", "today planning"), capsys)
    assert "input folder" in refusal(EXPORT.replace("REG", "planning/rt/REG"), capsys)
    Path("out/result.json").write_text(Path("out/result.json").read_text().replace('"seed": 0', '"seed": 1'))
    assert "Only a signed result" in refusal(EXPORT, capsys)
    write_image("today.nrrd", read_image("today"))
    for files, cause in (
        (PairFiles("planning", "today.nrrd", segment="Prostate"), "not read from DICOM"),
        (PairFiles("planning", "today", moving_spacing_mm=1.51, segment="Prostate"), "another spacing"),
        (PairFiles("planning", "today"), "no target was given"),
    ):
        pair = files.read()
        with pytest.raises(InputError, match=cause):
            export_registration("REG.dcm", register_pair(pair, confirmed=["override_spacing"]).approve("A"), pair)
    assert not Path("REG.dcm").exists()


@pytest.mark.parametrize("images", ["planning today", ""])
def test_a_result_can_be_rejected_but_not_approved_once_its_folder_has_changed(made, capsys, images):
    run(REGISTER)
    run(f"{SIGN} --approve")
    run(EXPORT)
    Path("REG.dcm").rename("today/REG.dcm")
    assert "undo that, or register again" in refusal(f"{SIGN} --approve", capsys)
    stored = run(f"report out/result.json {images} --override reject --name B --reason gas")
    assert stored["verdict"] == "reject" and "couch" not in stored and "no pictures" in capsys.readouterr().err
    assert "REJECT by B" in Path("out/report.html").read_text() and not Path("out/overlay.png").exists()
    assert "register again" in refusal(f"{SIGN} --approve", capsys)
    assert run(REGISTER)["verdict"] == "reject"


def test_no_output_lands_on_a_record_or_within_a_folder_that_is_read(made, capsys):
    assert "input folder" in refusal(REGISTER.replace("--out out", "--out today/out"), capsys)
    run(REGISTER)
    run(f"{SIGN} --approve")
    other = Path(shutil.copytree("out", "other"), "result.json")
    assert "replace a stored result" in refusal(EXPORT.replace("REG.dcm", str(other)), capsys)
    assert other.read_bytes() == Path("out/result.json").read_bytes() and not Path("today/out").exists()


def test_signing_says_where_a_conflict_is_overruled(tmp_path, capsys):
    export(tmp_path, today_frame=OTHER_FRAME)
    run(REGISTER)
    run(f"{SIGN} --approve")
    assert "register again with --same-frame" in capsys.readouterr().out


def other_structures(made):
    structure_set(made.structures, {"Prostate": ball(CENTRE, 14, CENTRE[2] + np.arange(-12, 13, 3))}, OTHER_FRAME)


CONFLICTS = {
    "today FFS": (lambda made: edit(made.today, PatientPosition="FFS"), "", "override-position"),
    "CT FFS": (lambda made: edit(made.ct, PatientPosition="FFS"), "", "override-position"),
    "plan FFS": (lambda made: plan(made.plan, "FFS"), "--position HFS", "override-position"),
    "earlier day": (lambda made: edit(made.today, StudyDate="20191231"), "", "ignore-dates"),
    "earlier hour": (lambda made: edit(made.today, AcquisitionDateTime="20200101085959"), "", "ignore-dates"),
    "frame": (lambda made: edit(made.today, FrameOfReferenceUID=OTHER_FRAME), "--position HFS", "same-frame"),
    "no frame": (lambda made: edit(made.today, FrameOfReferenceUID=None), "", "same-frame"),
    "today's ID": (lambda made: edit(made.today, PatientID="other"), "", "same-patient"),
    "today's name": (lambda made: edit(made.today, PatientID="", PatientName="Other^Man"), "", "same-patient"),
    "plan's ID": (lambda made: edit(made.plan, PatientID="other"), "", "same-patient"),
    "target's ID": (lambda made: edit(made.structures, PatientID="other"), "", "same-patient"),
    "plan's frame": (lambda made: plan(made.plan, frame=OTHER_FRAME), "", "same-planning-frame"),
    "target's frame": (other_structures, "", "same-planning-frame"),
    "isocentre": (lambda made: None, "--isocentre 0 0 0", "override-isocentre"),
}


@pytest.mark.parametrize("name", CONFLICTS)
def test_a_conflict_gives_no_move_until_its_own_word_is_given_and_the_record_keeps_that(made, name):
    spoil, options, word = CONFLICTS[name]
    spoil(made)
    others = " ".join({f"--{other}" for *_, other in CONFLICTS.values() if other != word})
    stored = run(f"{REGISTER} {options} {others}")
    assert "couch" not in stored and f"--{word}" in stored["couch_withheld"]
    assert stored["verdict"] == ("accept" if word.startswith(("override", "same-frame")) else "review")
    signed = read_record("out/result.json").approve("A")
    assert signed.signed_correction() is None and bool(signed.export_objection) == (word != "same-frame")
    assert stored["verdict"] == "accept" or signed.override("accept", "A", "sure").signed_correction() is None
    assert not signed.confirming(word).acceptances
    stored = run(f"{REGISTER} {options} --{word}")
    assert move(stored) == MOVES["HFS"] and stored["headers"]["confirmed"] == [word.replace("-", "_")]
    assert "The user confirmed" in Path("out/report.html").read_text()
    assert read_record("out/result.json").to_dict() == stored


@pytest.mark.parametrize(("option", "who"), [("--spacing 1", "Each image"), ("--moving-spacing 1.51", "Today's image")])
def test_a_spacing_against_the_files_own_is_named_and_needs_its_own_word(made, option, who):
    stored = run(f"{REGISTER} {option} --same-frame")
    assert stored["verdict"] == "review" and "couch" not in stored
    assert re.match(f"{who} was given a spacing of 1.*files state 1.5 x 1.5 x 1.5 mm", stored["reasons"][0])
    withheld = read_record("out/result.json").confirming().couch_in_words()
    assert "--override-spacing" in withheld and "frame" not in withheld
    assert "couch" in run(f"{REGISTER} {option} --override-spacing")
    assert move(run(f"{REGISTER} --spacing 1.5")) == MOVES["HFS"]


def test_names_are_compared_only_where_an_id_is_missing_and_are_never_kept(made):
    for attributes, differ in (
        ({"PatientName": "Other^Man"}, False),
        ({"PatientID": ""}, True),
        ({"PatientName": "MÜLLER^JÜRGEN^^"}, False),
        ({"PatientName": ""}, False),
    ):
        edit(made.today, **attributes)
        headers = PairFiles("planning", "today").read().headers
        assert (headers.patients_differ, headers.names_differ) == (differ, differ)
        assert "Other" not in repr(headers)


def test_swapped_folders_are_named_as_such(made, capsys):
    assert "seem to be swapped" in refusal(REGISTER.replace("planning today", "today planning"), capsys)
    assert "swapped" not in refusal(REGISTER.replace("Prostate", "Bladder"), capsys)


def test_the_engine_alone_withholds_the_move_too(tmp_path):
    export(tmp_path, "FFS")
    fixed = read_image("planning")
    result = register(fixed, read_image("today"), read_target("planning", fixed, "Prostate"))
    with pytest.raises(InputError, match="taken as HFS, but the plan says FFS and the planning CT says FFS"):
        Couch("HFS").correction(result)
    assert Couch("HFS").correction(result.confirming("override_position")).lateral_mm == pytest.approx(-3, abs=0.3)
    with pytest.raises(InputError, match="not something to confirm"):
        result.confirming("everything")


def test_two_isocentres_tie_two_frames_but_a_registration_and_a_stray_plan_do_not(tmp_path):
    offset = np.array([-130.0, 210, -75])
    made = export(tmp_path, today_frame=OTHER_FRAME, today_offset=offset)
    registration(made.today / "REG.dcm", PLANNING_FRAME, (OTHER_FRAME, rigid.compose(-offset - SHIFT)))
    plan(made.today / "RP.dcm", isocentres=[ISOCENTRE + offset + SHIFT], frame=OTHER_FRAME)
    audit = "assess planning today today/REG.dcm --segment Prostate --out out"
    for line in (audit, f"{REGISTER} --initial today/REG.dcm"):
        stored = run(line)
        assert stored["verdict"] == "accept" and "--same-frame" in stored["couch_withheld"]
    points = {"Couch": [np.zeros((1, 3))], "Iso": [(ISOCENTRE + offset)[None]]}
    structure_set(tmp_path / "iso.dcm", points, OTHER_FRAME, types={"Couch": "MARKER", "Iso": "ISOCENTER"})
    typed = "--moving-isocentre " + " ".join(map(str, ISOCENTRE + offset))
    for line in (f"{audit} {typed}", f"{REGISTER} {typed}", f"{REGISTER} --moving-plan iso.dcm"):
        assert move(run(line)) == MOVES["HFS"]
    for word in ("", "--same-planning-frame"):
        assert "--same-frame" in run(f"{audit} --moving-plan planning/rt/RP.dcm {word}")["couch_withheld"]


def test_structures_on_a_ct_in_another_frame_come_through_the_exports_own_registration(made):
    for rotation_deg, isocentre in (((0, 0, 0), list(ISOCENTRE)), ((0, 0, 20), None)):
        to_ct = rigid.compose((40, -30, 60), rotation_deg)
        centre = rigid.apply(to_ct, CENTRE)
        structure_set(made.structures, {"Prostate": ball(centre, 14, centre[2] + np.arange(-12, 13, 3))}, OTHER_FRAME)
        plan(made.plan, isocentres=[rigid.apply(to_ct, ISOCENTRE)], frame=OTHER_FRAME)
        registration(made.planning / "fusion.dcm", OTHER_FRAME, (PLANNING_FRAME, to_ct))
        stored = run(REGISTER)
        assert stored["centre_lps"] == pytest.approx(CENTRE, abs=0.1) and move(stored) == MOVES["HFS"]
        assert stored["couch_setup"]["isocentre_lps"] == isocentre
        assert stored["headers"]["carried"] == ["the target", "the plan"]


def test_what_a_plan_leaves_open_is_said_and_never_guessed(made, capsys):
    plan(made.planning / "boost.dcm", isocentres=[CENTRE])
    assert run(f"{REGISTER} --couch-dof 6")["couch"]["degrees_of_freedom"] == 3
    assert "2 isocentres" in capsys.readouterr().out
    assert run(f"{REGISTER} --plan planning/boost.dcm")["couch_setup"]["isocentre_lps"] == list(CENTRE)
    plan(Path("side.dcm"), "HFDL")
    assert "couch_setup" not in run(f"{REGISTER} --plan side.dcm") and "HFDL" in capsys.readouterr().out
    assert "couch_setup" not in run("register planning/study today --target planning/rt/RS.dcm --out out --segment 13")
    assert "couch" in run("register planning/study/us today --target planning --segment Prostate --out out")


def test_a_batch_takes_plans_series_and_the_users_word_row_by_row(made):
    days = {"FrameOfReferenceUID": OTHER_FRAME, "StudyDate": "20200120"}
    series(Path("days"), scan(SHIFT, 2), name="a", SeriesNumber=5, **days)
    series(Path("days"), scan(SHIFT, 3), name="b", SeriesNumber=6, **days)
    rows = ["case,fixed,moving,segment,moving_series,confirm", "one,planning,today,Prostate,,"]
    rows += ["two,planning,days,Prostate,5,same-frame", "three,planning,days,Prostate,6,", "four,planning,days,,,yes"]
    Path("cases.csv").write_text("\n".join(rows))

    def batch(*options):
        assert main(["batch", "cases.csv", "--out", "study", "--workers", "1", *options]) == 0
        with Path("study/results.csv").open(encoding="utf-8-sig") as table:
            rows = list(csv.DictReader(table))
        return [mm and round(float(mm)) for mm in (row.get("couch_lateral_mm", "") for row in rows)], rows

    moves, rows = batch()
    assert moves == [-3, -3, "", ""] and "--same-frame" in rows[2]["reasons"] and rows[3]["verdict"] == "error"
    assert "In 1 of the cases nothing ties" in Path("study/report.html").read_text()
    assert batch("--same-frame")[0] == [-3, -3, -3, ""]
    assert all(case["reused"] for case in json.loads(Path("study/study.json").read_text())["cases"][:3])
    assert batch()[0] == [-3, -3, "", ""]
    assert not read_record("study/two/result.json").same_images(read_record("study/three/result.json"))
    plan(made.plan, "FFS")
    assert batch()[0] == ["", "", "", ""]


def test_commissioning_notes_a_target_from_another_frame(made, capsys):
    other_structures(made)
    assert (
        main(["commission", "planning", "today", "--segment", "Prostate", "--directions", "1", "--out", "checks"]) == 0
    )
    assert "another frame of reference" in read_record("checks/commissioning.json").provenance.notes[0]


@pytest.mark.parametrize(
    "line",
    [
        "register {0}/plan {0}/today --target {0}/plan/RS.dcm --segment Prostate",
        "register {0}/plan {0}/today --target {0}/SEG.dcm --segment Prostate",
        "assess {0}/plan {0}/today {0}/REG.dcm --segment Prostate",
    ],
)
def test_the_public_sample_gives_its_right_values(data, line):
    Path("sample").symlink_to(data / "formats" / "dicom-rt")
    stored = run(f"{line.format('sample')} --position HFS --out out")
    assert stored["shift_lps_mm"] == pytest.approx((3, -2, 4), abs=0.1) and "couch" not in stored
    assert stored["centre_lps"] == pytest.approx((0, -12, 0), abs=0.1)
