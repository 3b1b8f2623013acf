import json
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_results import made_record, made_result

from USRegQALib import Couch, InputError, Verdict, read_result
from USRegQALib.imaging import rigid
from USRegQALib.radiotherapy.couch import NoCorrection
from USRegQALib.records.files import record_from_dict, record_text

MOVES = ("lateral_mm", "longitudinal_mm", "vertical_mm")


def record(verdict=Verdict.ACCEPT, **changes):
    result = made_result(rigid.compose((3, 4, 5), (1, 2, 3)), verdict=verdict, **changes)
    return made_record(result, Couch("HFS"), moving="ab12")


def stored(record):
    return json.loads(record_text(record))


def test_an_approval_holds_name_time_and_reason_and_survives_storage():
    before = datetime.now(UTC)
    signed = record_from_dict(stored(record().approve(" Physicist Ü ", "Checked on three planes")))
    (sign_off,) = signed.acceptances
    assert (sign_off.decision, sign_off.name, sign_off.reason) == ("approved", "Physicist Ü", "Checked on three planes")
    assert before <= datetime.fromisoformat(sign_off.time) <= datetime.now(UTC)
    assert signed.sign_offs_in_words()[0].startswith("Approved by Physicist Ü on 2")
    assert record().sign_offs_in_words() == ("Not signed off.",)


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        (("fixed_to_moving_lps", 0, 3), 3.0001),
        (("verdict",), "review"),
        (("settings", "tolerance_mm"), 2.0),
        (("input_hashes", "moving"), "ab13"),
        (("couch_setup", "position"), "FFS"),
        (("couch", "vertical_mm"), -4.0),
        (("sign_off", "name"), "Another"),
        (("sign_offs", 0, "name"), "Another"),
    ],
)
def test_any_change_to_the_file_lapses_the_sign_off(keys, value):
    changed = part = stored(record().approve("Physicist"))
    for key in keys[:-1]:
        part = part[key]
    part[keys[-1]] = value
    for lapsed in (record_from_dict(changed), record_from_dict(stored(record_from_dict(changed)))):
        assert not lapsed.acceptances
        assert "lapsed" in lapsed.sign_offs_in_words()[0]
        assert [each.name for each in lapsed.approve("Second").acceptances] == ["Second"]


def test_a_changed_record_is_not_approved_and_changing_the_couch_back_does_not_help():
    signed = record().approve("Physicist")
    assert not replace(signed, found=record(metric=0.1).found).acceptances
    assert not signed.with_couch(Couch("FFS")).with_couch(Couch("HFS")).acceptances
    assert signed.with_couch(Couch("HFS")).acceptances


@pytest.mark.parametrize("verdict", [Verdict.REVIEW, Verdict.REJECT])
def test_an_override_gives_the_persons_correction_and_leaves_the_softwares_keys_alone(verdict):
    unsigned, signed = record(verdict), record(verdict).override("accept", "Physicist", "Markers agree")
    assert stored(unsigned).items() <= stored(signed).items()
    assert ("couch" in stored(signed)) == (verdict == Verdict.REVIEW)
    assert [stored(signed)["signed_couch"][axis] for axis in MOVES] == pytest.approx([-3, -5, 4])
    assert f"Physicist answers for this move. The software's verdict is {verdict.upper()}" in signed.couch_in_words()
    assert signed.approve("Second").signed_correction().signed_by == "Physicist"
    assert "signed_couch" not in stored(signed.with_couch(Couch("FFS")))


def test_approving_makes_a_correction_ones_own_only_for_ones_own_match():
    assert record(Verdict.REVIEW).approve("Physicist").signed_correction() is None
    assert record(Verdict.REVIEW, assessed=True).signed_correction() is None
    assert record(Verdict.REVIEW, assessed=True).approve("Physicist").signed_correction().signed_by == "Physicist"


@pytest.mark.parametrize(("assessed", "used"), [(True, 6), (False, 3)])
def test_a_rotation_that_the_images_leave_open_is_offered_only_if_it_is_the_persons_own(assessed, used):
    doubtful = record(Verdict.REJECT, assessed=assessed, rotation_bound_deg=20).with_couch(Couch("HFS", 6, (0, 0, 0)))
    assert doubtful.override("accept", "Physicist", "Markers").signed_correction().degrees_of_freedom == used


@pytest.mark.parametrize("changes", [{"couch_objection": "no target was given"}, {"patient_axes": False}])
def test_no_signature_gives_a_correction_for_images_that_allow_none(changes):
    assert record(Verdict.REVIEW, **changes).override("accept", "Physicist", "Sure").signed_correction() is None


@pytest.mark.parametrize("verdict", [Verdict.ACCEPT, Verdict.REVIEW, Verdict.REJECT, None])
def test_a_program_that_knows_nothing_of_sign_offs_finds_a_persons_rejection(tmp_path, verdict):
    rejected = record(verdict).override("reject", "Physicist", "Gas")
    for each in map(stored, (rejected, rejected.with_couch(Couch("FFS", 6)), rejected.lapsed())):
        assert (each["verdict"], each["software_verdict"], "couch" in each) == ("reject", verdict, False)
        assert "rejected at sign-off" in each["couch_withheld"]
    (tmp_path / "result.json").write_text(record_text(rejected))
    assert read_result(tmp_path / "result.json").verdict == "reject"
    with pytest.raises(NoCorrection, match="rejected"):
        Couch("HFS").correction(read_result(tmp_path / "result.json"))


STEPS = {
    "approve": lambda record: record.approve("Physicist"),
    "reject": lambda record: record.override("reject", "Physicist", "Gas"),
    "override": lambda record: record.override("accept", "Physicist", "Markers"),
    "turn": lambda record: record.with_couch(Couch("FFS" if record.couch.position == "HFS" else "HFS")),
    "store": lambda record: record_from_dict(stored(record)),
}


@given(st.lists(st.sampled_from(list(STEPS)), max_size=12))
def test_whatever_happens_the_history_only_grows_and_the_last_decision_counts(steps):
    now, decisions, own = record(Verdict.REVIEW), [], False
    for step in steps:
        before, now = now.sign_offs, STEPS[step](now)
        decisions += [step] if step not in ("turn", "store") else []
        own = step == "override" or (own and step not in ("reject", "turn"))
        assert (now.sign_offs[: len(before)], len(now.sign_offs)) == (before, len(decisions))
        rejected, file = decisions[-1:] == ["reject"], stored(now)
        assert (file["verdict"], "couch" in file) == (("reject", False) if rejected else ("review", True))
        assert ("signed_couch" in file) == own


def test_a_record_heeds_only_the_rejections_that_nobody_has_lifted():
    rejected = record().override("reject", "First", "Gas")
    heir = record().approve("Early").heeding([rejected])
    assert (heir.rejection.name, heir.acceptances) == ("First", ())
    lifted = heir.override("accept", "Second", "The gas has gone")
    assert lifted.heeding([rejected]) is lifted
    assert not record().heeding([rejected, lifted]).rejection
    assert rejected.heeding([lifted]).rejection
    assert record().heeding([lifted, rejected.override("reject", "First", "Gas")]).rejection


@pytest.mark.parametrize(
    ("sign", "why"),
    [
        (lambda: record().approve(" "), "needs the name"),
        (lambda: record(Verdict.REJECT).approve("Physicist"), "cannot be approved"),
        (lambda: record().override("reject", "Physicist", " "), "needs a reason"),
        (lambda: record().override("accept", "Physicist", "Fine"), "nothing to override"),
        (lambda: record().override("review", "Physicist", "Unsure"), "to accept or to reject"),
    ],
)
def test_an_incomplete_or_contradictory_sign_off_is_refused(sign, why):
    with pytest.raises(InputError, match=why):
        sign()


def test_what_the_panel_imports_needs_neither_numba_nor_onnxruntime():
    script = (
        "import sys; sys.modules.update(numba=None, onnxruntime=None, nrrd=None, zlib_ng=None)\n"
        "from USRegQALib.records import files, folder\n"
        "from USRegQALib.reports import commissioning, session, study"
    )
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], check=True)
