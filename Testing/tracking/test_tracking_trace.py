import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from USRegQALib import InputError, Verdict
from USRegQALib.imaging import rigid
from USRegQALib.radiotherapy.tracking.findings import outcome, summary_rows
from USRegQALib.radiotherapy.tracking.summary import summarise
from USRegQALib.radiotherapy.tracking.table import to_csv
from USRegQALib.tracking.alarm import Alarm
from USRegQALib.tracking.entries import CouchMove, Outcome, Reset, TracePoint
from USRegQALib.tracking.settings import TrackingSettings
from USRegQALib.tracking.state import Status
from USRegQALib.tracking.trace import Trace


def at(time_s, *shift_mm):
    return TracePoint(
        time_s, Outcome.POSITION, Verdict.ACCEPT, ("Good.",), rigid.compose(shift_mm), tuple(map(float, shift_mm))
    )


def lost(time_s, outcome=Outcome.UNRELIABLE):
    return TracePoint(time_s, outcome, Verdict.REJECT, ("No match.",))


def trace_of(*entries, **settings):
    trace = Trace(TrackingSettings(**settings), np.array([10.0, 20, 30]), np.eye(3), True, "simulated data")
    for entry in entries:
        trace.append(entry)
    return trace


@pytest.fixture
def session():
    """A frame a second, but for nothing between 8 s and 20 s."""
    return trace_of(
        *(at(0, 0, 0, 0), at(1, 1.5, 1.5, 1.5), at(2, 0, -4, 0), lost(3), at(4, 2, -6, 3), at(5, 0, 2.5, 0)),
        *(Reset(5.5, 6, (10, 22.5, 30)), lost(6), lost(7, Outcome.FROZEN), at(8, 0, 0, 0), at(20, 0, 0, 1)),
        hold_s=2,
    )


def test_the_state_is_amber_at_once_and_moved_when_the_time_beyond_adds_up_to_the_hold():
    trace = trace_of(at(0, 0, 4, 0), at(1, 0, 1, 0), at(2, 0, 4, 0), at(3, 0, 4, 0), hold_s=3)
    assert trace.statuses == ["beyond threshold", "tracking", "beyond threshold", "beyond threshold"]
    trace.append(at(4, 3, 4, -5))
    assert str(trace.state(4)) == (
        "Target has moved: 3.0 mm left, 4.0 mm posterior, 5.0 mm inferior; beyond 3 mm for 3.0 s in all"
    )
    trace.append(lost(5))
    assert "beyond a threshold when last seen" in trace.state(5).detail


def test_the_hard_limit_has_no_hold_time_and_wins_over_a_larger_threshold():
    assert trace_of(at(0, 0, 9.9, 0), at(0.1, 0, -14, 0)).statuses == ["beyond threshold", "moved"]
    for larger in ({"threshold_mm": 30}, {"thresholds_mm": "posterior 25"}):
        trace = trace_of(at(0, 0, 9, 0), at(0.1, 0, 11, 0), **larger)
        assert trace.statuses == ["tracking", "moved"] and "moved up to 11.0 mm" in summary_rows(trace)[0][1]


@pytest.mark.parametrize(
    ("move_mm", "then_mm", "last"), [(0.1, 6, "moved"), (2, 4, "moved"), (6, 0, "beyond threshold")]
)
def test_only_a_couch_move_that_brings_the_target_back_restarts_the_hold_time(move_mm, then_mm, last):
    move = CouchMove(1.5, 2, rigid.compose((0, -move_mm, 0)), "up")
    trace = trace_of(at(0, 0, 6, 0), at(1, 0, 6, 0), move, at(2, 0, then_mm, 0), at(3, 0, 6, 0), hold_s=2)
    assert trace.statuses[-1] == last


def test_a_beam_on_time_that_holds_no_frame_is_no_all_clear():
    trace = trace_of(*(at(s, 0, 0, 0) for s in range(6)), beam_on_s="0.01-0.05")
    tone, headline = outcome(trace, summarise(trace))
    assert tone == "doubt" and "holds no frame" in headline and "stayed" not in headline
    trace = trace.with_settings(beam_on_s="0:01-0:05")
    assert outcome(trace, summarise(trace))[0] == "good"


def test_times_and_thresholds_are_read_as_people_type_them():
    settings = TrackingSettings(beam_on_s="1-3 5 - 8 s 0:55-1:20.5", thresholds_mm="posterior 2 Left 3 mm right=4")
    assert settings.beam_on_s == ((1, 3), (5, 8), (55, 80.5))
    assert settings.thresholds_mm == {"posterior": 2, "left": 3, "right": 4}
    with pytest.raises(InputError, match="threshold for posterior must be"):
        TrackingSettings(thresholds_mm="posterior -2")


@given(st.tuples(*[st.floats(-7, 7)] * 3))
def test_each_direction_has_its_own_threshold(shift_mm):
    left, posterior, superior = shift_mm
    within = abs(left) <= 5 and -3 <= posterior <= 1.5 and -4 <= superior <= 3
    trace = trace_of(at(0, *shift_mm), thresholds_mm="Left-Right 5 mm; posterior=1,5, inferior 4")
    assert trace.statuses == ["tracking" if within else "beyond threshold"]


def test_a_threshold_for_a_direction_that_the_frames_lack_is_refused():
    with pytest.raises(InputError, match="threshold for down, but these frames' directions are the patient's"):
        trace_of(thresholds_mm={"down": 2})


def test_two_short_runs_far_off_are_the_headline():
    trace = trace_of(*(at(s, 0, 15 * (2 <= s < 6 or 8 <= s < 12), 0) for s in range(14)), limit_mm=50)
    headline = summary_rows(trace)[0][1]
    assert headline == "The target moved up to 15.0 mm; beyond 3 mm for 8.0 s (57.1 % of the tracked time)"
    assert summarise(trace).moved == ((9, 12),)


def test_a_new_zero_stays_in_the_state_and_the_headline():
    trace = trace_of(at(0, 0, 0, 0), Reset(1, 1, (10, 35, 30)), at(1, 0, 0, 0))
    assert trace.state(1).detail.endswith("zeroed anew 15.0 mm from the first reference")
    tone, headline = outcome(trace, summarise(trace))
    assert tone == "bad" and headline.startswith("The session was zeroed anew, 15.0 mm from the first reference")
    assert dict(summary_rows(trace))["Moved (beyond 3 mm for 5 s)"].startswith("past the hard limit")


def test_beam_on_times_restrict_the_statistics(session):
    trace = session.with_settings(beam_on_s="0.5-2.5, 2-3.25, 19-23")
    summary = summarise(trace)
    assert (summary.frames, summary.unreliable_frames, summary.largest_excursion_mm) == (5, 1, 4)
    assert (summary.duration_s, summary.tracked_s, summary.beyond_s[3], summary.moved) == (6.75, 3.5, 1, ())
    assert summary.no_new_frame == ((19, 20), (21, 23))
    assert dict(summary_rows(trace))["Largest at any time"].startswith("7.0 mm")
    assert [row["beam_on"] for row in csv.DictReader(to_csv(trace).splitlines())] == list("0111000001")
    assert summary_rows(session.with_settings(beam_on_s=[(100, 200)]))[0][1].startswith(
        "The target's position was never"
    )


@given(st.lists(st.tuples(st.integers(0, 44), st.integers(1, 12)), min_size=1, max_size=4))
def test_the_time_beyond_with_the_beam_on_agrees_with_a_count_of_half_seconds(intervals):
    far = [4.0 * (second % 5 < 2) for second in range(20)]
    on = {tick for start, length in intervals for tick in range(start, start + length)}
    beam_on_s = [(start / 2, (start + length) / 2) for start, length in intervals]
    summary = summarise(trace_of(*(at(100 + s, mm, 0, 0) for s, mm in enumerate(far)), beam_on_s=beam_on_s))
    assert summary.beyond_s[3] == sum(0.5 for tick in on if tick < 40 and far[tick // 2])
    assert (summary.duration_s, summary.frames) == (len(on) / 2, len({tick // 2 for tick in on if tick < 40}))


def test_the_alarm_sounds_at_a_crossing_while_moved_and_when_the_position_stays_unknown():
    alarm, script = Alarm(), "TTUTBBBBTMMMMMTUUUUUNNNNN"
    statuses = {"T": Status.TRACKING, "B": Status.BEYOND, "M": Status.MOVED, "U": Status.UNRELIABLE}
    heard = [tick for tick, each in enumerate(script) if alarm.due(statuses.get(each, Status.NO_NEW_FRAME), tick / 2)]
    assert heard == [4, 9, 11, 13, 18, 22]


def test_moved_unreliable_and_no_new_frame_are_kept_apart(session):
    expected = "tracking tracking beyond unreliable moved tracking unreliable no_new_frame tracking tracking"
    assert [status.name.lower() for status in session.statuses] == expected.split()
    assert session.state(22.9).shift_mm == (0, 0, 1)
    assert (session.state(23.1).status, session.state(23.1).shift_mm) == (Status.NO_NEW_FRAME, None)
    assert trace_of().state(0).status is Status.NO_NEW_FRAME


def test_a_reset_clears_the_alarm_and_the_old_position():
    trace = trace_of(at(0, 9, 0, 0), at(6, 9, 0, 0), Reset(7, 2, (0, 0, 0)))
    assert trace.state(7).shift_mm is None
    trace.append(at(8, 4, 0, 0))
    assert (trace.state(8).status, trace.state(8).beyond_s) == (Status.BEYOND, 0)


def test_the_summary_agrees_with_one_worked_out_on_paper(session):
    summary = summarise(session)
    assert (summary.frames, summary.share_unreliable, summary.frozen_frames, summary.resets) == (10, 0.2, 1, 1)
    assert (summary.duration_s, summary.tracked_s) == (21, 9)
    assert (summary.largest_excursion_mm, summary.largest_excursion_at_s) == (7, 4)
    assert summary.beyond_s == {2: 3, 3: 2, 5: 1, 7: 0, 10: 0}
    assert summary.moved == ((4, 5),)
    assert summary.unreliable == ((3, 4), (6, 7))
    assert summary.no_new_frame == ((7, 8), (11, 20))


@pytest.mark.parametrize("entries", [(), (lost(0), lost(1))])
def test_a_session_without_a_position_is_not_summarised_as_still(entries):
    rows = dict(summary_rows(trace_of(*entries)))
    assert rows["Largest excursion"].startswith("not known")
    assert rows["Beyond 3 mm on any axis"] == "not known"


def test_the_csv_leaves_an_unreliable_frame_without_a_position(session):
    rows = list(csv.DictReader(to_csv(session).splitlines()))
    assert [rows[4][name] for name in ("left_mm", "posterior_mm", "superior_mm", "distance_mm", "state")] == (
        ["2.0", "-6.0", "3.0", "7.0", "moved"]
    )
    assert [rows[3][name] for name in ("left_mm", "distance_mm", "reasons")] == ["", "", "No match."]
    assert [row["reference"] for row in rows] == list("0000001111")


def test_a_stored_trace_comes_back_whole(session):
    restored = Trace.from_dict(json.loads(json.dumps(session.to_dict())))
    assert restored.to_dict() == session.to_dict()
    assert (restored.statuses, restored.resets) == (session.statuses, session.resets)


def test_a_track_stored_by_the_first_release_opens(session):
    stored = json.loads((Path(__file__).parents[1] / "stored" / "track-0.1.0.json").read_text())
    assert summarise(Trace.from_dict(stored)) == summarise(session)


@pytest.mark.parametrize(("change", "cause"), [({"format_version": 99}, "newer"), ({"frames": [{}]}, "not a whole")])
def test_a_newer_or_broken_stored_trace_is_refused(session, change, cause):
    with pytest.raises(InputError, match=cause):
        Trace.from_dict(session.to_dict() | change)


def test_a_thousand_frames_are_stored_in_under_a_megabyte():
    shifts = np.random.default_rng(0).normal(size=(1000, 3))
    assert len(json.dumps(trace_of(*(at(i, *shift) for i, shift in enumerate(shifts))).to_dict())) < 1e6


@pytest.mark.parametrize("time_s", [0.5, float("nan")])
def test_time_must_run_forward(time_s):
    with pytest.raises(InputError, match=r"backwards|finite"):
        trace_of(at(1, 0, 0, 0), at(time_s, 0, 0, 0))


@pytest.mark.parametrize(
    "option",
    [
        {"hold_s": -1},
        {"tolerance_mm": "2"},
        {"summary_thresholds_mm": [0]},
        {"thresholds_mm": "backwards 2"},
        {"beam_on_s": 5},
        {"coordinates": "probe"},
    ],
)
def test_a_bad_option_is_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        TrackingSettings(**option)


def test_traces_open_without_the_compiled_engine():
    modules = "import USRegQALib.records.track, USRegQALib.radiotherapy.tracking.table"
    script = f"import sys; sys.modules.update(numba=None, onnxruntime=None); {modules}"
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])
