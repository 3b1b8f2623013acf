"""The command, Python and a batch give one record for one case."""

import json
from pathlib import Path

import pytest
from made_scans import scan, write_scan

import USRegQALib as us
from USRegQALib.cli import main

pytestmark = pytest.mark.usefixtures("scans")

IMAGES = "plan.nrrd day1.nrrd --target gland.nrrd"


def by_command(line, name):
    assert main([*line.split(), "--out", "out"]) == 0
    return json.loads(Path("out", name).read_text())


def pair():
    return us.PairFiles("plan.nrrd", "day1.nrrd", "gland.nrrd", spacing_mm=1.5).read()


def without(stored, *roles):
    return stored | {"input_hashes": {role: each for role, each in stored["input_hashes"].items() if role not in roles}}


def test_register_and_batch():
    stored = by_command(f"register {IMAGES} --spacing 1.5 --position HFP", "result.json")
    assert (stored["kind"], stored["verdict"]) == ("registration", "accept")
    assert stored == us.register_pair(pair(), couch=us.Couch("HFP")).to_dict()
    Path("cases.csv").write_text("case,fixed,moving,target\na,plan.nrrd,day1.nrrd,gland.nrrd")
    assert stored == by_command("batch cases.csv --spacing 1.5 --position HFP", "a/result.json")
    us.run_batch("cases.csv", "study", position="HFP", spacing_mm=1.5)
    assert us.read_record("study/study.json").to_dict() == json.loads(Path("out/study.json").read_text())


def test_assess():
    us.write_transform("given.tfm", given := [[1, 0, 0, 3], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    stored = by_command("assess plan.nrrd day1.nrrd given.tfm --target gland.nrrd --spacing 1.5", "result.json")
    assert without(stored, "transform") == us.assess_pair(pair(), given).to_dict()


def test_commission():
    stored = by_command(f"commission {IMAGES} --spacing 1.5 --directions 1 --search-mm 5", "commissioning.json")
    assert stored == us.commission_pair(pair(), protocol=us.Protocol(directions=1), search_mm=5).to_dict()


def test_track_from_the_first_usable_frame():
    Path("frames").mkdir()
    for number, voxels in enumerate((scan() * 0, scan(), scan((3, 0, 0), 1))):
        write_scan(Path(f"frames/{number}.nrrd"), voxels)
    stored = by_command("track frames --target gland.nrrd --frame-rate 2", "track.json")
    assert stored["frames"][-1]["shift_mm"] == pytest.approx((3, 0, 0), abs=0.2)
    record = us.track_recording(us.open_sequence("frames", frame_rate_hz=2), pair().target)
    assert without(stored, "sequence", "target") | {"input_options": {}} == record.to_dict()
