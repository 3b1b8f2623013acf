"""The command, Python and Slicer give one record for one case, for every task."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import slicer
from host import nodes

import USRegQALib as us
from USRegQALib.cli import main
from USRegQALib.io.images import write_image
from USRegQALib.phantom.pairs import pelvis_case

pytest_plugins = ["host.fixtures"]

IMAGES = "plan.nrrd today.nrrd --target labels.nrrd --segment 2"
GIVEN = np.array([[1, 0, 0, 2], [0, 1, 0, -1], [0, 0, 1, 0.5], [0, 0, 0, 1]], float)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Every reader finds these binary fractions exactly, and no extent is a whole number of the engine's steps."""
    folder, case = tmp_path_factory.mktemp("case"), pelvis_case(9000, 1, spacing_mm=2)
    plan, today, labels = (
        us.Image.from_array(each, 2.0625, (-20, 4, 8))
        for each in (case.fixed.voxels, case.moving.voxels, 2 * case.target.voxels.astype("u1"))
    )
    labels.voxels[:3, :3, :3] = 1
    for name, image in {"plan": plan, "today": today, "labels": labels}.items():
        write_image(folder / f"{name}.nrrd", image)
    us.write_transform(folder / "given.tfm", GIVEN)
    (folder / "cases.csv").write_text("case,fixed,moving,target,segment\na,plan.nrrd,today.nrrd,labels.nrrd,2")

    frames = slicer.vtkMRMLSequenceNode()
    frames.SetIndexUnit("msec")
    for number, image in enumerate((replace(plan, voxels=0 * plan.voxels), plan, today)):
        frames.SetDataNodeAtValue(nodes.fill(slicer.vtkMRMLScalarVolumeNode(), image), str(500 * number))
    storage = slicer.vtkMRMLVolumeSequenceStorageNode()
    storage.SetFileName(str(folder / "frames.seq.nrrd"))
    assert storage.WriteData(frames)
    return folder


def loaded():
    return tuple(
        nodes.load_volume(Path(f"{name}.nrrd").absolute(), name == "labels") for name in ("plan", "today", "labels")
    )


def read():
    return us.PairFiles("plan.nrrd", "today.nrrd", "labels.nrrd", segment="2").read()


def register(logic, out):
    logic.register(*loaded(), segment=2, couch=logic.couch("HFP", 6, isocentre=(-30, -50, 60)))
    return us.register_pair(read(), couch=us.Couch("HFP", 6, (30, 50, 60))).to_dict(), logic.active.node.GetText()


def assess(logic, out):
    plan, today, labels = loaded()
    logic.assess(plan, today, nodes.add_transform(np.linalg.inv(nodes.FLIP @ GIVEN @ nodes.FLIP)), labels, segment=2)
    return us.assess_pair(read(), GIVEN).to_dict(), logic.active.node.GetText()


def track(logic, out):
    logic.track(
        slicer.modules.sequences.logic().AddSequence(str(Path("frames.seq.nrrd").absolute())), loaded()[2], segment=2
    )
    origin = replace(read().origin, hashes={})
    record = us.track_recording(us.open_sequence("frames.seq.nrrd"), read().target, origin=origin)
    assert record.trace.times_s.tolist() == [0, 0.5, 1] and record.trace.points[1].verdict == "accept"
    return record.to_dict(), logic.active.node.GetText()


def commission(logic, out):
    options = {"protocol": us.Protocol(directions=1, capture_mm=2), "search_mm": 10.0, "motion": "translation"}
    logic.commission(*loaded(), segment=2, out=out / "slicer", **options)
    return us.commission_pair(read(), **options).to_dict(), (out / "slicer" / "commissioning.json").read_text()


def batch(logic, out):
    us.run_batch("cases.csv", out / "python", position="FFS")
    logic.open_case(logic.batch("cases.csv", out / "slicer", position="FFS"), "a")
    for shell in ("python", "slicer"):
        assert_same(*(json.loads((out / each / "study.json").read_text()) for each in (shell, "command")))
    return us.read_record(out / "python" / "a" / "result.json").to_dict(), logic.active.node.GetText()


def leaves(value, path=()):
    """By their paths. Slicer cuts a mask to its content, which can change a figure's last digits."""
    if not isinstance(value, dict | list) or not value:
        return {path: value if isinstance(value, float) else repr(value)}
    children = value.items() if isinstance(value, dict) else enumerate(value)
    return {key: leaf for name, child in children for key, leaf in leaves(child, (*path, name)).items()}


def assert_same(first, second):
    first, second = leaves(first), leaves(second)
    assert first.keys() == second.keys()
    assert {
        key: (leaf, second[key]) for key, leaf in first.items() if leaf != pytest.approx(second[key], abs=1e-3)
    } == {}


TASKS = {
    register: (f"{IMAGES} --position HFP --couch-dof 6 --isocentre 30 50 60", "result.json"),
    assess: (IMAGES.replace("--target", "given.tfm --target"), "result.json"),
    track: ("frames.seq.nrrd --target labels.nrrd --segment 2", "track.json"),
    commission: (f"{IMAGES} --directions 1 --capture-mm 2 --search-mm 10 --motion translation", "commissioning.json"),
    batch: ("cases.csv --position FFS", "a/result.json"),
}


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.__name__)
def test_the_command_python_and_slicer_give_the_same_record(logic, folder, tmp_path, monkeypatch, task):
    monkeypatch.chdir(folder)
    arguments, name = TASKS[task]
    assert main([task.__name__, *arguments.split(), "--out", str(tmp_path / "command")]) == 0
    by_command = json.loads((tmp_path / "command" / name).read_text())

    by_python, text = task(logic, tmp_path)

    by_slicer, files = json.loads(text), by_command["input_hashes"]
    # Those are the hashes of files, and a node has none.
    assert by_slicer["input_hashes"] == (files if task is batch else {})
    assert by_python["input_hashes"].items() <= files.items()
    for record in (by_python, by_slicer):
        assert_same(json.loads(json.dumps(record)) | {"input_hashes": files}, by_command)
