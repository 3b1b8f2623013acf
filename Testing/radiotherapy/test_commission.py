import json
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from made_results import made_result

from USRegQALib import Box, InputError, Protocol, Settings, commission, read_landmarks
from USRegQALib.cli import main
from USRegQALib.imaging import rigid
from USRegQALib.io.images import write_image
from USRegQALib.io.landmarks import COLUMNS, Landmarks
from USRegQALib.phantom.demo import demo_case
from USRegQALib.phantom.pairs import pelvis_case
from USRegQALib.quality.stepping import steps_away
from USRegQALib.radiotherapy.commissioning import run
from USRegQALib.radiotherapy.commissioning.findings import Commissioning

QUICK = Protocol(directions=1)


def failures(found):
    return [check.name for check in found.checks if not check.passed]


def test_the_command_passes_a_sound_pair_and_the_record_can_be_signed(tmp_path, capsys):
    case, out = demo_case(), tmp_path / "out"
    files = [str(tmp_path / f"{role}.nrrd") for role in ("fixed", "moving", "target")]
    for file, image in zip(files, (case.fixed, case.moving, case.target), strict=True):
        write_image(file, image)
    points = case.centre_lps + 8 * np.eye(3)
    pairs = np.hstack([points, rigid.apply(case.fixed_to_moving, points)])
    np.savetxt(tmp_path / "points.csv", pairs, delimiter=";", header=";".join(COLUMNS), comments="")
    options = ["--target", files[2], "--landmarks", str(tmp_path / "points.csv"), "--directions", "1"]
    assert main(["commission", *files[:2], *options, "--out", str(out)]) == 0
    assert "PASS: all 7 checks" in capsys.readouterr().out

    found = Commissioning.from_dict(json.loads((out / "commissioning.json").read_text()))
    assert found.protocol.copy_mm == pytest.approx(case.fixed.spacing_mm.max() / 2)
    assert len(found.copy_trials) == len(found.pair_trials) == 7
    assert found.landmarks_before_mm == pytest.approx(np.linalg.norm(pairs[:, 3:] - pairs[:, :3], axis=1))
    assert main(["report", str(out / "commissioning.json"), "--approve", "--name", "Physicist"]) == 0
    assert "Approved by Physicist" in (out / "report.html").read_text("utf-8")


def test_fan_slices_in_different_frames_pass_with_a_box():
    case, offset = pelvis_case(9000, 1, dimensions=2, spacing_mm=None), rigid.compose((300, -200, 0))
    box = Box(rigid.compose(case.centre_lps), (45, 45, 45))
    found = commission(case.fixed, case.moving.moved(offset), box, protocol=QUICK, initial=offset, motion="translation")
    assert failures(found) == []
    assert [trial.name for trial in found.copy_trials][-1] == "7.5 mm, mixed"
    assert len(found.copy_trials) == 3


def test_a_registration_that_does_nothing_and_accepts_it_fails(monkeypatch):
    case = demo_case(2)

    def idle(fixed, moving, target, initial, **options):
        return made_result(initial, case.centre_lps, axes_lps=np.eye(3)[:2])

    monkeypatch.setattr(run, "register", idle)
    landmarks = Landmarks([[0, 0, 0], [1, 1, 0]], [[3, 4, 0], [1, 3, 0]])
    found = commission(case.fixed, case.moving, case.target, landmarks, protocol=replace(QUICK, consistency_mm=1.5))
    assert failures(found) == [
        "Known motion of a copy",
        "Known motion added to the pair",
        "Capture range",
        "Accepted although over 3 mm off",
        "Target registration error",
    ]
    assert found.capture_ranges_mm == [0]
    assert found.checks[-1].measured == "mean 3.50 mm, largest 5.00 mm, of 2"
    assert [trial.error_mm for trial in found.pair_trials[:3]] == pytest.approx([5, 5, 0])
    assert found.pair_trials[2].error_deg == pytest.approx(5)


def test_a_bias_shows_twice_in_the_inverse_and_a_trial_that_cannot_run_fails(monkeypatch):
    case = demo_case(2)

    def biased(fixed, moving, target, initial, **options):
        if rigid.distance_mm(initial, rigid.compose((1.5, 0, 0)), case.centre_lps, np.eye(3)[:2]) > 7:
            raise InputError("The images do not overlap.")
        return made_result(rigid.compose((1.5, 0, 0)), case.centre_lps, axes_lps=np.eye(3)[:2])

    monkeypatch.setattr(run, "register", biased)
    found = commission(case.fixed, case.moving, case.target, protocol=QUICK)
    assert found.inverse.error_mm == pytest.approx(3)
    assert found.capture_ranges_mm == [6]
    assert found.walks[0][-1].verdict == "not run: The images do not overlap."
    assert {"Inverse consistency", "Capture range"} <= set(failures(found))


@pytest.mark.parametrize(
    ("bound_deg", "off_deg", "passes", "words"),
    [
        (4.6, 2.2, True, "2.2 degrees; the tolerance is 2.00 mm and 4.6 degrees, since the pair resolves no better."),
        (4.6, 4.8, False, "4.8 degrees; the tolerance is 2.00 mm and 4.6 degrees"),
        (1.5, 2.2, False, "the tolerance is 2.00 mm and 2.0 degrees."),
        (9.0, 6.0, True, "The rotation is not judged: this pair shows it only to 9 degrees."),
    ],
)
def test_a_pair_is_judged_against_what_it_can_resolve(monkeypatch, bound_deg, off_deg, passes, words):
    case = demo_case(2)

    def wavering(fixed, moving, target, initial, **options):
        turn = rigid.compose(rotation_deg=(0, 0, off_deg * (fixed is not case.fixed)), centre=case.centre_lps)
        return made_result(turn, case.centre_lps, axes_lps=np.eye(3)[:2], rotation_bound_deg=bound_deg)

    monkeypatch.setattr(run, "register", wavering)
    found = commission(case.fixed, case.moving, case.target, protocol=QUICK)
    inverse = found.checks[3]
    assert (inverse.passed, inverse.tg132) == (passes, "Consistency")
    assert words in inverse.finding
    # What was signed as a failure before the bounds had a say must not open as a pass.
    earlier = {key: value for key, value in found.to_dict().items() if not key.startswith("resolution")}
    assert [Commissioning.from_dict(each).checks[3].passed for each in (found.to_dict(), earlier)] == [passes, False]


@pytest.mark.parametrize("motion", ["rigid", "translation"])
@pytest.mark.parametrize("axes", [np.eye(3), np.eye(3)[1:]])
def test_each_step_is_2_mm_further_by_equation_3(axes, motion):
    like = made_result(np.eye(4), (70, -30, 90), axes_lps=axes, settings=Settings(motion=motion))
    points = like.centre_lps + 20 * np.vstack([axes, -axes])
    for step, matrix in enumerate(islice(steps_away(like, np.random.default_rng(1)), 20), 1):
        moves = rigid.apply(matrix, points) - points
        assert np.linalg.norm(moves, axis=1).mean() == pytest.approx(2 * step)
        assert np.allclose(moves @ axes.T @ axes, moves)
        assert np.allclose(matrix[:3, :3], np.eye(3)) == (motion == "translation")


def test_a_tolerance_that_doing_nothing_would_meet_is_refused():
    with pytest.raises(InputError, match="rotation_deg"):
        Protocol(rotation_deg=5)


def test_landmarks_come_from_two_of_slicers_point_lists(data, tmp_path):
    original = data / "formats" / "midsag.mrk.json"
    document = json.loads(original.read_text())
    (markup,) = document["markups"]
    expected = np.array([point["position"] for point in markup["controlPoints"]])
    markup["coordinateSystem"] = "RAS"
    (tmp_path / "ras.mrk.json").write_text(json.dumps(document))
    landmarks = read_landmarks(original, tmp_path / "ras.mrk.json")
    assert np.array_equal([landmarks.fixed_lps, landmarks.moving_lps], [expected, expected * (-1, -1, 1)])
    markup["controlPoints"].pop()
    (tmp_path / "short.mrk.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match="equally long"):
        read_landmarks(original, tmp_path / "short.mrk.json")
