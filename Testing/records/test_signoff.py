import json
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest
from made_results import made_result

from USRegQALib import Couch, InputError, Verdict, read_result
from USRegQALib.imaging import rigid
from USRegQALib.radiotherapy.couch import NoCorrection, with_couch
from USRegQALib.radiotherapy.signoff import approve, current_sign_off, override, sign_off_in_words


def record(verdict=Verdict.ACCEPT):
    result = made_result(rigid.compose((3, 4, 5), (1, 2, 3)), verdict=verdict)
    return {**result.to_dict(), **Couch("HFS").stored(result), "inputs": {"moving": "ab12"}}


def through_a_file(stored):
    return json.loads(json.dumps(stored, indent=1))


def test_an_approval_holds_name_time_and_reason_and_survives_storage():
    unsigned = record()
    before = datetime.now(UTC).replace(microsecond=0)
    signed = through_a_file(approve(unsigned, " Physicist Ü ", "Checked on three planes"))
    sign_off = current_sign_off(signed)
    assert (sign_off.decision, sign_off.name, sign_off.reason) == ("approved", "Physicist Ü", "Checked on three planes")
    assert before <= datetime.fromisoformat(sign_off.time) <= datetime.now(UTC)
    assert sign_off_in_words(signed).startswith("Approved by Physicist Ü on 2")
    assert sign_off_in_words(unsigned) == "Not signed off."


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        (("fixed_to_moving_lps", 0, 3), 3.0001),
        (("verdict",), "review"),
        (("settings", "tolerance_mm"), 2.0),
        (("inputs", "moving"), "ab13"),
        (("couch_setup", "position"), "FFS"),
        (("couch", "vertical_mm"), -4.0),
        (("sign_off", "name"), "Another"),
    ],
)
def test_any_change_lapses_the_sign_off(keys, value):
    signed = part = through_a_file(approve(record(), "Physicist"))
    for key in keys[:-1]:
        part = part[key]
    part[keys[-1]] = value
    assert current_sign_off(signed) is None
    assert "lapsed" in sign_off_in_words(signed)
    assert current_sign_off(approve(signed, "Physicist")) is not None


def test_an_override_keeps_the_softwares_verdict_and_gives_no_couch_correction():
    signed = override(record(Verdict.REJECT), "accept", "Physicist", "Markers agree")
    assert signed["verdict"] == "reject"
    assert "couch" not in signed
    assert sign_off_in_words(signed).startswith("Verdict overridden to ACCEPT by Physicist")
    assert sign_off_in_words(signed).endswith("Reason: Markers agree")


@pytest.mark.parametrize("verdict", [Verdict.ACCEPT, Verdict.REVIEW, None])
def test_a_program_that_knows_nothing_of_sign_offs_finds_a_persons_rejection(tmp_path, verdict):
    rejected = through_a_file(override(record(verdict), "reject", "Physicist", "Gas"))
    assert current_sign_off(rejected).verdict == "reject"
    for each in (rejected, with_couch(rejected, Couch("FFS", 6)), override(rejected, "reject", "Another", "Agreed")):
        assert (each["verdict"], each["software_verdict"], "couch" in each) == ("reject", verdict, False)
        assert "rejected at sign-off" in each["couch_withheld"]
    (tmp_path / "result.json").write_text(json.dumps(rejected))
    with pytest.raises(NoCorrection, match="rejected"):
        Couch("HFS").correction(read_result(tmp_path / "result.json"))


def test_signing_again_takes_a_rejection_back():
    again = through_a_file(approve(override(record(), "reject", "Physicist", "Gas"), "Physicist"))
    assert current_sign_off(again).decision == "approved"
    del again["sign_off"]
    assert again == through_a_file(record())


@pytest.mark.parametrize(
    ("sign", "why"),
    [
        (lambda: approve(record(), " "), "needs the name"),
        (lambda: approve(record(Verdict.REJECT), "Physicist"), "cannot be approved"),
        (lambda: override(record(), "reject", "Physicist", " "), "needs a reason"),
        (lambda: override(record(), "accept", "Physicist", "Fine"), "nothing to override"),
        (lambda: override(record(), "review", "Physicist", "Unsure"), "to accept or to reject"),
    ],
)
def test_an_incomplete_or_contradictory_sign_off_is_refused(sign, why):
    with pytest.raises(InputError, match=why):
        sign()


def test_what_the_panel_imports_needs_neither_numba_nor_onnxruntime():
    script = (
        "import sys; sys.modules.update(numba=None, onnxruntime=None)\n"
        "from USRegQALib.radiotherapy import couch, signoff\n"
        "from USRegQALib.reports import commissioning, session, study"
    )
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], check=True)
