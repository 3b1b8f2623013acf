"""`usregqa register`, `assess` and `demo`, from files to files."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk
from made_files import dicom_file, itk_file, region
from scipy.ndimage import gaussian_filter

import USRegQALib
from USRegQALib import Verdict, read_image, read_result, read_target, read_transform, register, write_transform
from USRegQALib.cli import COMMANDS, main
from USRegQALib.imaging import rigid
from USRegQALib.io.fan import describe_fan
from USRegQALib.io.hashes import file_hash
from USRegQALib.phantom.pairs import pelvis_case

ROOT = Path(__file__).parents[2]
ORIGIN = np.array([100.0, -200, 50])
SHIFT = np.array([3.0, 4, 5])
"""The target lies 3 mm left, 4 mm posterior and 5 mm superior of plan."""
OUTPUTS = ["overlay.png", "report.html", "result.json", "transform.tfm"]
posix = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals and limits")


def tissue(*shape, seed=0):
    blobs = gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.8)
    return np.clip(128 + 35 * blobs / blobs.std(), 1, 255).astype(np.uint8)


def rescanned(voxels):
    """The same tissue under noise of its own, since a scan against itself gives no couch correction."""
    return np.clip(voxels + np.random.default_rng(1).normal(0, 8, voxels.shape), 1, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """The command's arguments for two scans of one tissue that differ in origin."""
    folder = tmp_path_factory.mktemp("scans") / "Müller 前立腺"
    folder.mkdir()
    voxels, mask = tissue(72, 72, 72), np.zeros((72, 72, 72), np.uint8)
    mask[22:51, 22:51, 22:51] = 1
    fixed = itk_file(folder / "Planung ä.nrrd", voxels, origin=ORIGIN)
    moving = itk_file(folder / "今日.mha", rescanned(voxels), origin=ORIGIN + SHIFT)
    return [fixed, moving, "--target", itk_file(folder / "the gland.nii.gz", mask, origin=ORIGIN)]


@pytest.fixture
def usregqa(capfd, tmp_path):
    """Run a command that succeeds. Returns what it printed, and result.json."""

    def run(*arguments):
        assert main([*map(str, arguments), "--out", str(tmp_path / "out")]) == 0
        return capfd.readouterr().out, json.loads((tmp_path / "out" / "result.json").read_text())

    return run


def process(*arguments, before="", **options):
    script = f"{before}\nimport runpy; runpy.run_module('USRegQALib', run_name='__main__')"
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, **options)


def test_one_shift_has_the_signs_worked_out_on_paper_everywhere(usregqa, pair, tmp_path):
    before = [path.read_bytes() for path in pair if path != "--target"]
    printed, record = usregqa("register", *pair, "--position", "hfs", "--subject", "<b>Case 7</b>")
    out = tmp_path / "out"
    assert sorted(path.name for path in out.iterdir()) == OUTPUTS
    centre = (ORIGIN + 36).tolist()
    assert sitk.ReadTransform(out / "transform.tfm").TransformPoint(centre) == pytest.approx(centre + SHIFT, abs=0.04)
    assert rigid.apply(np.array(record["fixed_to_moving_lps"]), centre) == pytest.approx(centre + SHIFT, abs=0.04)
    assert record["shift_lps_mm"] == pytest.approx(SHIFT, abs=0.04)
    couch = [record["couch"][key] for key in ("lateral_mm", "longitudinal_mm", "vertical_mm", "pitch_deg", "yaw_deg")]
    assert couch == pytest.approx([-3, -5, 4, 0, 0], abs=0.04)
    report = (out / "report.html").read_text(encoding="utf-8")
    for text in (printed, report):
        assert "3.0 mm left, 4.0 mm posterior, 5.0 mm superior" in text
        assert all(words in text for words in ("ACCEPT", "-3.0 mm", "-5.0 mm", "+4.0 mm"))
    assert "&lt;b&gt;Case 7" in report
    assert "ller" not in report + (out / "result.json").read_text()
    assert [path.read_bytes() for path in pair if path != "--target"] == before


def test_a_script_finds_in_the_file_what_the_engine_gives_it_in_memory(usregqa, pair, tmp_path):
    _, record = usregqa("register", *pair, "--seed", 7, "--motion", "translation", "--tolerance-mm", 2.5)
    fixed = read_image(pair[0])
    settings = {"seed": 7, "motion": "translation", "tolerance_mm": 2.5}
    result = register(fixed, read_image(pair[1]), read_target(pair[3], fixed), **settings)
    assert json.dumps(read_result(tmp_path / "out" / "result.json").to_dict()) == json.dumps(result.to_dict())
    for name in ("metric", "iterations", "stop_reason", "verdict", "dispersion_mm", "error_bound_mm"):
        assert record[name] == getattr(result, name)
    assert (record["format_version"], record["seed"], "couch" in record) == (2, 7, False)
    assert record["versions"]["USRegQA"] == USRegQALib.__version__
    assert record["versions"]["numpy"] == np.__version__
    roles = {"fixed": pair[0], "moving": pair[1], "target": pair[3]}
    assert record["input_hashes"] == {
        role: hashlib.sha256(path.read_bytes()).hexdigest() for role, path in roles.items()
    }


def test_a_hash_covers_detached_voxels_and_every_file_of_a_folder(tmp_path):
    hashes = set()
    for seed in (1, 2):
        itk_file(tmp_path / "a.mhd", tissue(4, 4, 4, seed=seed))
        hashes |= {file_hash(tmp_path / "a.mhd"), file_hash(tmp_path / "a.raw")}
    (tmp_path / "other").write_text("1")
    assert len(hashes | {file_hash(tmp_path)}) == 5


def test_two_isocentres_tie_distant_frames_together(usregqa, pair, tmp_path):
    far = itk_file(tmp_path / "linac.nrrd", rescanned(tissue(72, 72, 72)), origin=ORIGIN + SHIFT + (-300, 0, 400))
    isocentres = ["--isocentre", 130, -170.5, 80, "--moving-isocentre", -170, -170.5, 480]
    printed, record = usregqa("register", pair[0], far, *pair[2:], "--position", "FFP", "--couch-dof", 6, *isocentres)
    assert "3.0 mm left, 4.0 mm posterior, 5.0 mm superior" in printed
    couch = [record["couch"][key] for key in ("lateral_mm", "longitudinal_mm", "vertical_mm", "roll_deg")]
    assert couch == pytest.approx([-3, 5, -4, 0], abs=0.1)


def test_a_local_registration_starts_from_a_transform_file(usregqa, pair, tmp_path):
    far = itk_file(tmp_path / "far.nrrd", tissue(72, 72, 72), origin=ORIGIN + np.array([60, 0, 0]))
    write_transform(tmp_path / "start.tfm", rigid.compose((59, 1, 0)))
    options = ["--method", "ncc", "--initial", tmp_path / "start.tfm", "--no-quality"]
    printed, record = usregqa("register", pair[0], far, *pair[2:], *options)
    assert record["shift_lps_mm"] == pytest.approx((60, 0, 0), abs=0.1)
    assert record["verdict"] is None
    assert "quality check was off" in printed


@pytest.mark.parametrize(("error_mm", "verdict"), [(0, "accept"), (8, "reject")])
def test_assess_leaves_the_transform_as_it_is_and_any_verdict_exits_with_0(usregqa, pair, tmp_path, error_mm, verdict):
    write_transform(tmp_path / "vendor.tfm", given := rigid.compose(SHIFT + np.array([error_mm, 0, 0])))
    _, record = usregqa("assess", *pair[:2], tmp_path / "vendor.tfm", *pair[2:], "--position", "HFS")
    assert record["verdict"] == verdict
    assert ("couch" in record) == (verdict == "accept")
    assert read_transform(tmp_path / "out" / "transform.tfm") == pytest.approx(given)
    assert read_transform(tmp_path / "out" / "result.json") == pytest.approx(given)


def test_colour_pictures_and_dicom_give_the_answer_of_their_grey_version(usregqa, tmp_path):
    scene = tissue(140, 160)
    shifts = []
    for kind in ("grey.png", "rgb.png", "rgb.dcm"):
        paths = [tmp_path / f"{role}-{kind}" for role in ("fixed", "moving")]
        for path, grey in zip(paths, (scene[10:130, 10:150], scene[4:124, 14:154]), strict=True):
            pixels = np.stack([grey] * 3, axis=-1) if "rgb" in kind else grey
            if kind.endswith("dcm"):
                dicom_file(path, pixels, "RGB", SequenceOfUltrasoundRegions=[region(0, 0, 139, 119, (0.05, 0.05))])
            else:
                PIL.Image.fromarray(pixels).save(path)
        printed, record = usregqa("register", *paths, "--position", "HFS", *(["--spacing", 0.5] * ("png" in kind)))
        assert "2.0 mm left in the image, 3.0 mm down in the image, out of plane not measured" in printed
        assert "couch" not in record
        shifts.append(record["shift_lps_mm"])
    assert shifts[1:] == [pytest.approx(shifts[0], abs=1e-3)] * 2


def test_pictures_may_differ_in_their_pixel_size(usregqa, tmp_path):
    picture = PIL.Image.fromarray(tissue(120, 140))
    picture.save(tmp_path / "fixed.png")
    picture.resize((280, 240)).save(tmp_path / "moving.png")
    spacings = ["--spacing", 0.5, "--moving-spacing", 0.25]
    _, record = usregqa("register", tmp_path / "fixed.png", tmp_path / "moving.png", *spacings)
    # The first fine pixel's centre lies a quarter of a coarse pixel before the first coarse one's.
    assert record["shift_lps_mm"] == pytest.approx((0.125, 0.125, 0), abs=0.05)
    assert "notes" not in record


def test_untracked_pictures_taken_at_different_depths_get_a_note(usregqa, tmp_path):
    for name, step_cm in (("shallow.dcm", 0.05), ("deep.dcm", 0.06)):
        regions = [region(0, 0, 139, 119, (step_cm, step_cm))]
        dicom_file(tmp_path / name, tissue(120, 140), SequenceOfUltrasoundRegions=regions)
    _, record = usregqa("register", tmp_path / "shallow.dcm", tmp_path / "deep.dcm")
    assert "any change of depth" in record["notes"][0]


def test_samples_on_a_fan_are_registered_from_its_description(usregqa, tmp_path):
    on_fan = pelvis_case(9000, 1, dimensions=2, spacing_mm=None).fixed
    description = describe_fan(on_fan)
    (tmp_path / "probe.json").write_text(json.dumps(description))
    samples = itk_file(tmp_path / "samples.nrrd", on_fan.voxels)
    _, record = usregqa("register", samples, samples, "--fan", tmp_path / "probe.json")
    assert record["shift_lps_mm"] == pytest.approx((0, 0, 0), abs=0.1)
    assert record["centre_lps"] == pytest.approx(register(on_fan, on_fan, quality=False).centre_lps)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_the_demo_is_right_and_its_images_give_the_same_result_again(usregqa, tmp_path, dimensions):
    printed, demo = usregqa("demo", "--dimensions", dimensions)
    assert "simulated" in printed
    assert float(printed.split("The result is ")[1].split()[0]) < 2
    assert demo["verdict"] == Verdict.ACCEPT
    fixed, moving, target = (tmp_path / "out" / f"demo-{role}.nrrd" for role in ("fixed", "moving", "target"))
    _, again = usregqa("register", fixed, moving, "--target", target)
    assert again["shift_lps_mm"] == pytest.approx(demo["shift_lps_mm"], abs=0.05)
    assert again["input_hashes"] == demo["input_hashes"]


def test_the_overlay_is_coloured_before_and_grey_after(usregqa, pair, tmp_path):
    noiseless = itk_file(tmp_path / "copy.mha", tissue(72, 72, 72), origin=ORIGIN + SHIFT)
    usregqa("register", pair[0], noiseless, *pair[2:])
    picture = np.asarray(PIL.Image.open(tmp_path / "out" / "overlay.png"), float)
    for column in (168, 496, 824):
        before, after = (picture[row - 40 : row + 40, column - 40 : column + 40] for row in (186, 532))
        assert np.abs(before[..., 0] - before[..., 1]).mean() > 20
        assert np.abs(after[..., 0] - after[..., 1]).mean() < 2 < after.std()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "required: COMMAND"),
        ("regster", "invalid choice"),
        ("register FIXED --out OUT", "required: MOVING"),
        ("register FIXED missing\nline.nrrd --out OUT", "missing line.nrrd: No such file"),
        ("register FIXED MOVING --tolerance-mm -1 --out OUT", "tolerance_mm must be a number from"),
        ("register FIXED MOVING --spacing 0,5 --out OUT", "invalid float value: '0,5'"),
        ("register FIXED MOVING --position HFDR --out OUT", "invalid choice"),
        ("register FIXED MOVING --isocentre 1 2 3 --out OUT", "add --position"),
        ("register FIXED MOVING --segment gland --out OUT", "--target"),
        ("register FIXED MOVING --spacing 1e300 --out OUT", "below 1,000"),
        ("register FIXED MOVING --target= --out OUT", "--target: the path is empty"),
        ("register FIXED MOVING --out=", "--out: the path is empty"),
        ("register FIXED MOVING --patch-network FIXED --out OUT", "only by --method cnn"),
        ("register FIXED MOVING --out FIXED", "would change an input"),
        ("assess FIXED MOVING FIXED --out OUT", "not named as a transform"),
    ],
)
def test_bad_input_is_one_line_and_status_2_and_writes_nothing(pair, tmp_path, capfd, words, cause):
    names = {"FIXED": pair[0], "MOVING": pair[1], "OUT": tmp_path / "out"}
    assert main([str(names.get(word, word)) for word in words.split(" ") if word]) == 2
    out, err = capfd.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err
    assert not list(tmp_path.iterdir())


def test_a_result_is_not_written_over_the_transform_that_it_assesses(pair, tmp_path, capfd):
    write_transform(given := tmp_path / "transform.tfm", np.eye(4))
    assert main([*map(str, ["assess", *pair[:2], given, "--out", tmp_path])]) == 2
    assert "would change an input" in capfd.readouterr().err
    assert list(tmp_path.iterdir()) == [given]


def test_a_doubtful_spacing_needs_the_users_word(tmp_path, capfd):
    path = str(itk_file(tmp_path / "bare.nrrd", tissue(40, 40, 40)))
    command = ["register", path, path, "--out", str(tmp_path / "out")]
    assert main(command) == 2
    assert f"{path} has a spacing of 1, which may be a placeholder" in capfd.readouterr().err
    assert main([*command, "--spacing", "1"]) == 0


@pytest.mark.parametrize(("spacing", "noted"), [("0.7", True), ("1.5", False)])
def test_a_spacing_that_contradicts_a_files_own_gets_a_note(scans, capfd, spacing, noted):
    assert main(["register", "plan.nrrd", "day1.nrrd", "--out", "out", "--no-quality", "--spacing", spacing]) == 0
    note = "The given spacing, 0.7 x 0.7 x 0.7 mm, replaces the file's 1.5 x 1.5 x 1.5 mm"
    assert capfd.readouterr().err.count(f"Note: {note}") == noted
    assert (note in str(USRegQALib.read_record("out/result.json").provenance.notes)) == noted


def test_help_loads_no_heavy_package():
    script = f"""
import contextlib, sys
from USRegQALib.cli import main
for command in [[], *([name] for name in {list(COMMANDS)})]:
    with contextlib.suppress(SystemExit):
        main([*command, "--help"])
print(sorted({{"numpy", "scipy", "SimpleITK", "pydicom", "PIL", "numba", "onnxruntime"}} & set(sys.modules)))
"""
    printed = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True).stdout
    assert all(f"usage: usregqa {name}" in printed for name in COMMANDS)
    assert printed.endswith("\n[]\n")


def test_a_whole_process_prints_nothing_but_its_result_even_in_an_ascii_console(pair, tmp_path):
    process("register", *pair, "--out", tmp_path / "first")  # So that the kernels have been compiled.
    done = process("register", *pair, "--out", tmp_path / "今日", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stderr) == (0, "")
    assert "Verdict: ACCEPT" in done.stdout


def test_a_damaged_hdf5_file_is_one_line_to_the_end_of_the_process(pair, tmp_path):
    write_transform(path := tmp_path / "cut.h5", np.eye(4))
    path.write_bytes(path.read_bytes()[:4000])
    done = process("assess", *pair[:2], path, "--out", tmp_path / "out")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)


def test_compiling_is_announced_before_it_starts(pair, tmp_path):
    command = [sys.executable, "-m", "USRegQALib", "register", *pair, "--out", tmp_path / "out"]
    new_install = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    with subprocess.Popen(command, cwd=ROOT, env=new_install, stderr=subprocess.PIPE, text=True) as running:
        first_line = running.stderr.readline()
        running.kill()
    assert first_line.startswith("Compiling")
    assert not (tmp_path / "out").exists()


@posix
@pytest.mark.parametrize(
    ("trouble", "status", "line"),
    [
        ("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, -1))", 2, "File too large"),
        ("import os; os.fsync = lambda _: os.kill(os.getpid(), 15)", 130, "Stopped"),
    ],
    ids=["full disk", "killed"],
)
def test_a_run_that_cannot_finish_says_so_and_leaves_the_earlier_results(
    usregqa, pair, tmp_path, trouble, status, line
):
    usregqa("register", *pair)
    earlier = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    done = process("register", *pair, "--seed", 1, "--out", tmp_path / "out", before=trouble)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1)
    assert line in done.stderr
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == earlier


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such names")
def test_names_that_are_not_utf_8_do_not_abort_the_process(pair, tmp_path):
    latin = os.fsdecode(b"M\xfcller")
    (copy := tmp_path / f"{latin}.nrrd").write_bytes(pair[0].read_bytes())
    for arguments in ([copy, *pair[1:], "--out", tmp_path / "out"], [*pair, "--out", tmp_path / latin]):
        done = process("register", *arguments)
        assert (done.returncode, done.stderr.count("\n")) == (2, 1)
        assert "not valid UTF-8" in done.stderr
    assert main([*map(str, ["register", *pair, "--subject", latin, "--out", tmp_path / "out"])]) == 0


def test_a_result_says_how_its_files_were_read_and_its_report_reads_them_so_again(usregqa, tmp_path, capfd):
    labels = np.zeros((120, 140), np.uint8)
    labels[10:50, 10:50], labels[60:110, 70:130] = 1, 2
    files = [str(tmp_path / f"{role}.png") for role in ("fixed", "moving", "labels")]
    for path, pixels in zip(files, (tissue(120, 140), np.roll(tissue(120, 140), 3, 0), labels), strict=True):
        PIL.Image.fromarray(pixels).save(path)
    files.insert(2, "--target")
    _, record = usregqa("register", *files, "--spacing", 0.5, "--segment", 2)
    assert record["input_options"] == {"spacing_mm": [0.5], "segment": "2"}
    overlay, report = tmp_path / "out" / "overlay.png", ["report", str(tmp_path / "out" / "result.json"), *files]
    accepted = overlay.read_bytes()
    overlay.unlink()
    assert main(report) == 0
    assert overlay.read_bytes() == accepted
    assert "segment\N{NO-BREAK SPACE}2" in (tmp_path / "out" / "report.html").read_text("utf-8")
    for option in ("--spacing", "--moving-spacing", "--segment"):
        assert main([*report, option, "1"]) == 2
        assert f"not made with this {option}" in capfd.readouterr().err
    # The verdict is written into the picture.
    assert main([*report, "--segment", "2", "--override", "reject", "--name", "Physicist", "--reason", "Gas"]) == 0
    assert overlay.read_bytes() != accepted


def test_a_damaged_result_gets_no_report(usregqa, pair, tmp_path, capfd):
    _, record = usregqa("register", *pair, "--position", "HFS")
    path = tmp_path / "result.json"
    for key in ("fixed_to_moving_lps", "centre_lps", "error_bound_mm", "couch_setup", "input_hashes", "input_options"):
        path.write_text(json.dumps(record | {key: "damaged"}))
        assert main([*map(str, ["report", path, *pair])]) == 2
        assert capfd.readouterr().err.count("\n") == 1
    assert not (tmp_path / "report.html").exists()
