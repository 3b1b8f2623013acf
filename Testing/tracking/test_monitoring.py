"""Monitoring against the plan: the hand-over, couch moves and corrections, with signs worked out on paper."""

import csv
import gc
import json
import weakref
from dataclasses import replace
from datetime import date, time
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_results import made_result
from made_scans import SPACING_MM, scan, write_scan

from USRegQALib import Box, Couch, Image, ImagePair, InputError, Tracker, Verdict, hand_over, read_record, register_pair
from USRegQALib.cli import main
from USRegQALib.imaging import rigid
from USRegQALib.imaging.dicom_source import DicomSource
from USRegQALib.io.reading import InputWarning
from USRegQALib.radiotherapy.tracking.findings import summary_rows
from USRegQALib.radiotherapy.tracking.moves import numbers_of, stated_move
from USRegQALib.radiotherapy.tracking.table import columns
from USRegQALib.records.track import TrackRecord
from USRegQALib.workflows.track import begin_tracking

pytestmark = pytest.mark.filterwarnings("ignore:The set-up scan's file has no date")

ORIGIN = np.array([40.0, -70, 15])
GLAND = Box(rigid.compose(ORIGIN + 17.5 * SPACING_MM), [24] * 3)


def image(shift_mm=(0, 0, 0), seed=0, origin=ORIGIN):
    return Image.from_array(scan(shift_mm, seed), SPACING_MM, origin)


@pytest.fixture(scope="module")
def set_up():
    """Today the gland lies 3 mm left, 4 mm posterior and 5 mm superior of plan."""
    pair = ImagePair(image(), image((3, 4, 5), 1), GLAND)
    return register_pair(pair, couch=Couch("HFS")), pair


def shift_after(monitor, frame):
    monitor.tracker.update(frame, len(monitor.record.trace.points))
    return monitor.record.trace.points[-1].shift_mm


def test_shifts_are_from_the_plan_through_a_couch_move_that_a_tracked_probe_shows(set_up):
    record, pair = set_up
    monitor = hand_over(record, pair, record.correction(), hold_s=0)
    carried = ORIGIN - (3, 4, 5)
    assert shift_after(monitor, image((3, 4, 5), 2, carried)) == pytest.approx((0, 0, 0), abs=0.3)
    assert monitor.record.trace.points[0].error_bound_mm > record.result.error_bound_mm
    assert shift_after(monitor, image((3, 0, 5), 3, carried)) == pytest.approx((0, -4, 0), abs=0.3)
    assert numbers_of(monitor.record.correction()) == pytest.approx((0, 0, -4), abs=0.3)

    monitor.move_couch("0 0 -4")
    with pytest.raises(InputError, match="not known now"):
        monitor.record.correction()
    assert shift_after(monitor, image((3, 0, 5), 4, carried + np.array([0, 4, 0]))) == pytest.approx((0, 0, 0), abs=0.3)
    stored = TrackRecord.from_dict(json.loads(json.dumps(monitor.record.to_dict())))
    assert stored.to_dict() == monitor.record.to_dict() and stored.trace.statuses == ["tracking", "moved", "tracking"]
    assert "vertical -4.0 mm" in stored.to_dict()["summary"]["Couch moves"]


@pytest.mark.parametrize(
    ("move", "slip"), [((3, 5, -4), "reversed sign"), ((-3, 5, 4), "reversed sign"), ((-0.3, -0.5, 0.4), "centimetres")]
)
def test_a_mistyped_move_is_refused_where_the_frames_cannot_show_it(set_up, move, slip):
    with pytest.raises(InputError, match=slip):
        hand_over(*set_up, move, coordinates="couch")
    assert hand_over(*set_up, (0, 0, 0), coordinates="couch").record.set_up


def test_a_session_keeps_none_of_the_callers_memory(set_up):
    record, pair = set_up
    today, frames = replace(pair.moving, voxels=pair.moving.voxels.copy()), [image((3, 4, 5), n) for n in (2, 3)]
    monitor = hand_over(record, replace(pair, moving=today))
    assert [monitor.tracker.update(each).verdict for each in frames] == ["accept"] * 2
    memory = [weakref.ref(each.voxels if each.voxels.base is None else each.voxels.base) for each in (today, *frames)]
    del today, frames
    gc.collect()
    assert [each() is None for each in memory] == [True] * 3


def test_a_couch_move_is_added_to_frames_that_ride_with_the_couch(set_up):
    with pytest.raises(InputError, match="state the move"):
        hand_over(*set_up, coordinates="couch")
    monitor = hand_over(*set_up, (-3, -5, 4), coordinates="couch")
    assert shift_after(monitor, image((3, 4, 9), 2)) == pytest.approx((0, 0, 4), abs=0.3)
    monitor.tracker.reset_reference()
    monitor.move_couch((1, 0, 0))
    assert shift_after(monitor, image((3, 4, 9), 3)) == pytest.approx((1, 0, 0), abs=0.3)
    assert "zeroed anew 4.0 mm from the plan" in monitor.tracker.state(1).detail
    assert "not to the plan" in monitor.record.correction().notes[0]


def test_frames_in_the_room_that_are_said_to_ride_with_the_couch_give_no_position(set_up):
    monitor = hand_over(*set_up, (-3, -5, 4), coordinates="couch")
    carried = ORIGIN - (3, 4, 5)
    assert shift_after(monitor, image((3, 4, 5), 2)) is not None
    assert [shift_after(monitor, image((3, 4, mm), mm, carried)) for mm in (5, 9)] == [None, None]
    assert "Either they do not ride with the couch" in dict(summary_rows(monitor.record.trace))["Most often because"]


def test_a_move_that_the_frames_do_not_show_is_never_offered_a_second_time(set_up):
    monitor = hand_over(*set_up, (-3, -5, 4))
    assert shift_after(monitor, image((3, 4, 5), 2)) == pytest.approx((3, 4, 5), abs=0.3)
    with pytest.raises(InputError, match="do not show the last couch move"):
        monitor.record.correction()


def test_the_offset_between_two_frames_of_reference_is_no_shift():
    pair = ImagePair(image(), image((3, 0, 0), 1, ORIGIN + 200), GLAND)
    monitor = hand_over(register_pair(pair, couch=Couch("FFS", 3, (1, 2, 3), (201, 202, 203))), pair)
    assert shift_after(monitor, image((3, 0, 2), 2, ORIGIN + 200)) == pytest.approx((3, 0, 2), abs=0.3)
    assert numbers_of(monitor.record.correction()) == pytest.approx((3, 2, 0), abs=0.3)


def test_only_a_set_up_that_someone_or_the_software_accepts_is_handed_over(set_up):
    record, pair = set_up
    doubted = replace(record, found=replace(record.found, verdict=Verdict.REVIEW))
    for refused, cause in [
        ((doubted, pair), "sign it first"),
        ((record.override("reject", "A", "Wrong organ"), pair), "rejected at sign-off"),
        ((record, replace(pair, moving=image((-6, 0, 0), 7))), "not the images"),
    ]:
        with pytest.raises(InputError, match=cause):
            hand_over(*refused)
    monitor = hand_over(doubted.approve("A"), pair)
    shift_after(monitor, image((3, 4, 5), 2))
    assert "REVIEW BEFORE USE" in monitor.record.correction().title


@pytest.mark.parametrize(
    ("target", "couch", "now_s", "cause"),
    [(None, Couch("HFS"), 0, "no target"), (GLAND, None, 0, "position was not"), (GLAND, Couch("HFS"), 9, "not known")],
)
def test_a_correction_is_withheld_as_at_set_up(target, couch, now_s, cause):
    monitor = begin_tracking(image(), target, couch=couch)
    assert shift_after(monitor, image((0, 0, 4), 1))
    with pytest.raises(InputError, match=cause):
        monitor.record.correction(now_s)


@given(st.sampled_from(["HFS", "HFP", "FFS", "FFP"]), st.tuples(*[st.floats(-9, 9)] * 6))
def test_making_the_offered_move_undoes_the_displacement(position, numbers):
    couch, displacement = Couch(position, 6, (5, -20, 30)), rigid.compose(numbers[:3], numbers[3:], (10, 0, 0))
    stated = stated_move(couch, couch.correction(made_result(displacement, (10, 0, 0))))
    np.testing.assert_allclose((stated[0] if stated else np.eye(4)) @ displacement, np.eye(4), atol=1e-6)


@pytest.mark.parametrize("typed", ["1.5 -2 3", "1,5 \N{MINUS SIGN}2 3", "1.5,-2,3", " +1.5, -2; 3 "])
def test_a_move_is_read_as_people_type_it(typed):
    assert numbers_of(typed) == (1.5, -2, 3)


@pytest.mark.parametrize("typed", ["", "1 2", "up 3", "1 2 nan", "1 2 300", "1 2 3 4 5"])
def test_a_move_that_is_none_is_refused(typed):
    with pytest.raises(InputError, match=r"couch move is|must be a number"):
        numbers_of(typed)


def test_the_papers_judges_speak_only_when_asked_and_change_no_verdict():
    frames = image((2, 0, 0), 1), replace(image(), voxels=scan().transpose(2, 0, 1)[::-1].copy())
    asked, plain = (Tracker(image(), GLAND, opinions=wanted) for wanted in (True, False))
    for frame in frames:
        with_, without = asked.update(frame), plain.update(frame)
        assert with_.reasons == without.reasons and not without.opinions
    table = columns(asked.trace)
    assert [table[name] for name in ("bootstrap", "lda", "forest")] == [["good", "poor"]] * 3
    assert "forest" not in columns(plain.trace)


def test_no_frame_is_a_position_while_the_scanners_constancy_check_does_not_stand(tmp_path):
    (tmp_path / "site.toml").write_text('constancy_folder = "qa"')
    monitor = begin_tracking(image(), GLAND, site=tmp_path / "site.toml")
    assert shift_after(monitor, image((1, 0, 0), 1)) is None and "constancy" in monitor.tracker.state(0).detail


def test_the_command_monitors_from_a_set_up(scans, tmp_path, capsys):
    command = "register plan.nrrd day1.nrrd --target gland.nrrd --position HFS --out set-up --site s.toml"
    (tmp_path / "s.toml").write_text('console_unit = "cm"\nconsole_reversed = ["longitudinal"]')
    assert main(command.split()) == 0
    (tmp_path / "frames").mkdir()
    for number, shift_mm in enumerate([(0, 0, 0), (0, 2.5, 0), (0, 0, 0), (0, 0, -6)]):
        write_scan(tmp_path / "frames" / f"{number}.nrrd", scan(shift_mm, 10 + number))
    (tmp_path / "beam.csv").write_text("\N{BYTE ORDER MARK}Start (s);End (s)\r\n0,5;3\r\n", "utf-8")
    command = "track frames --frame-rate 1 --target gland.nrrd --couch-move 0 -3 0 0 --hold-s 0 --opinions"
    command += " --thresholds-mm posterior 2 left-right=5 --beam-on-file beam.csv --out out --set-up set-up plan.nrrd"
    capsys.readouterr()
    assert main([*command.split(), "day2.nrrd"]) == 2 and "not the moving file" in capsys.readouterr().err
    assert main([*command.split(), "day1.nrrd"]) == 0

    rows = list(csv.DictReader((tmp_path / "out" / "track.csv").read_text("utf-8-sig").splitlines()))
    assert [row["state"] for row in rows] == ["tracking", "moved", "tracking", "moved"]
    assert [float(rows[3][f"{side}_mm"]) for side in ("left", "superior")] == pytest.approx([0, -6], abs=0.3)
    printed, report = "".join(capsys.readouterr()), (tmp_path / "out" / "report.html").read_text("utf-8")
    for words in (
        "moved up to 2.5 mm while the beam was on",
        "in, toward the gantry",
        "Second opinion, forest",
        "longitudinal -0.60 cm",
        "may be an old one",
    ):
        assert words in printed and words in report
    assert read_record(tmp_path / "out" / "track.json").correction().longitudinal_mm == pytest.approx(6, abs=0.3)


@pytest.mark.parametrize(
    ("header", "confirmation"),
    [
        ({"frame_of_reference_uid": "1.9"}, "same-frame"),
        ({"patient_position": "FFP"}, "override-position"),
        ({"acquisition_date": date(2020, 1, 22)}, "ignore-dates"),
        ({"acquisition_date": None}, "ignore-dates"),
    ],
)
def test_frames_whose_headers_do_not_fit_the_set_up_are_refused(set_up, header, confirmation):
    record, pair = set_up
    place = tuple(pair.moving.geometry.index_to_lps.ravel())
    stated = DicomSource("1.2", "HFS", date(2020, 1, 15), time(23, 55), index_to_lps=place)
    pair = replace(pair, moving=replace(pair.moving, dicom=stated))
    stated = replace(stated, acquisition_date=date(2020, 1, 16), acquisition_time=time(0, 5))
    assert not hand_over(record, pair, first=replace(image(), dicom=stated)).record.provenance.notes
    first = replace(image(), dicom=replace(stated, **header))
    with pytest.raises(InputError, match=f"--{confirmation}"):
        hand_over(record, pair, first=first)
    assert "user confirmed" in hand_over(record, pair, first=first, confirmed=confirmation).record.provenance.notes[-1]


@pytest.mark.parametrize("handed_over", [False, True])
@pytest.mark.parametrize(
    ("header", "confirmation"),
    [
        ({"frame_of_reference_uid": "1.9"}, "same-frame"),
        ({"patient_position": "FFP"}, "override-position"),
        ({"acquisition_date": date(2020, 1, 22)}, "ignore-dates"),
    ],
)
def test_a_later_frame_with_other_headers_is_no_position_unless_confirmed(set_up, handed_over, header, confirmation):
    stated = DicomSource("1.2", "HFS", date(2020, 1, 15), index_to_lps=tuple(image().geometry.index_to_lps.ravel()))
    frames = [replace(image((3, 4, 5), 2 + n), dicom=replace(stated, **header) if n == 1 else stated) for n in range(3)]
    for confirmed in (confirmation, ()):
        begin = partial(hand_over, *set_up) if handed_over else partial(begin_tracking, image(), GLAND)
        monitor = begin(confirmed=confirmed)
        assert [shift_after(monitor, frame) is not None for frame in frames] == [True, bool(confirmed), True]
    assert f"--{confirmation}" in monitor.record.trace.points[1].reasons[0]
    with pytest.raises(InputError, match=confirmation):
        monitor.tracker.reset_reference(frames[1])


def test_a_set_up_that_no_date_ties_to_the_session_is_said_to_be_perhaps_an_old_one(set_up):
    record, pair = set_up
    dated = replace(pair, moving=replace(pair.moving, dicom=DicomSource(acquisition_date=date.today())))
    for images, live, lacks in ((pair, True, "file has no date"), (dated, False, "frames have no date")):
        with pytest.warns(InputWarning, match=lacks):
            assert lacks in hand_over(record, images, first=image(), live=live).record.provenance.notes[-1]
    assert not hand_over(record, dated, first=image()).record.provenance.notes
    assert not hand_over(record, pair, confirmed="ignore-dates").record.provenance.notes


def test_without_a_target_the_state_and_the_summary_say_what_is_followed():
    monitor = begin_tracking(image())
    shift_after(monitor, image((1, 0, 0), 1))
    stored = TrackRecord.from_dict(monitor.record.to_dict())
    assert "whole view" in stored.trace.state(0).detail and "whole view" in stored.to_dict()["summary"]["Outcome"]


def test_a_couch_move_without_its_time_is_told_so(tmp_path, capsys):
    assert main(["track", "--demo", "--couch-move", "-3", "-5", "4", "--out", str(tmp_path / "out")]) == 2
    assert "needs its time first" in capsys.readouterr().err
