"""Slicer reads its inputs by the command's rules, and shows what the engine objects to."""

import json
from dataclasses import replace

import numpy as np
import pytest
import slicer
from host import nodes
from made_files import dicom_file

import USRegQALib
from USRegQALib import Image, InputError
from USRegQALib.imaging import rigid
from USRegQALib.io.fan import describe_fan
from USRegQALib.io.images import write_image
from USRegQALib.phantom.demo import demo_case
from USRegQALib.phantom.session import pelvis_session

pytest_plugins = ["host.fixtures"]

LABELS = "vtkMRMLLabelMapVolumeNode"


def stored(logic):
    return json.loads(logic.active.node.GetText())


def relabel(target, change):
    change(slicer.util.arrayFromVolume(target))
    slicer.util.arrayFromVolumeModified(target)


def add_marker(labels):
    labels[labels > 0], labels[:4, :4, :4] = 7, 1


def test_among_several_labels_none_is_assumed_and_the_panel_offers_them(app, logic, pair):
    expected = logic.register(*pair.nodes)
    assert not app.find("targetSegment").visible
    relabel(pair.target, add_marker)
    assert "Out of date" in app.text("banner")

    app.click("registerButton")
    assert "Prostate has several labels: choose one of 1, 7 (from the list under the target" in app.text(
        "registerMessage"
    )
    assert app.find("targetSegment").visible and "No result" in app.text("banner")

    app.find("targetSegment").currentIndex = 1
    assert app.find("targetSegment").currentText == "Label 7"
    app.click("registerButton")
    assert np.allclose(logic.active.result.fixed_to_moving, expected.fixed_to_moving)
    assert stored(logic)["input_options"] == {"segment": "7"} and "Accept" in app.text("banner")


def test_no_task_merges_labels(logic, pair, tmp_path):
    relabel(pair.target, add_marker)
    sequence = nodes.add_sequence([pair.case.fixed, pair.case.moving], range(2))
    for task in (
        lambda: logic.assess(pair.fixed, pair.moving, np.eye(4), pair.target),
        lambda: logic.track(sequence, pair.target, confirm_spacing=True),
        lambda: logic.commission(*pair.nodes, out=tmp_path),
    ):
        with pytest.raises(InputError, match="several labels: choose one of 1, 7"):
            task()
    assert logic.results == []


def test_a_mask_with_a_soft_edge_is_one_structure_as_it_is_for_the_command(logic, pair, tmp_path):
    from scipy.ndimage import gaussian_filter

    soft = replace(pair.case.target, voxels=gaussian_filter(255.0 * (pair.case.target.voxels > 0), 1).astype("u1"))
    write_image(tmp_path / "soft.nrrd", soft)
    by_file = USRegQALib.read_target(tmp_path / "soft.nrrd", pair.case.fixed)

    result = logic.register(pair.fixed, pair.moving, nodes.add_volume(soft, kind=LABELS))

    expected = USRegQALib.register(pair.case.fixed, pair.case.moving, by_file)
    assert np.allclose(result.fixed_to_moving, expected.fixed_to_moving, atol=1e-3)


def test_an_inverted_mask_is_refused_with_the_cure(app, logic, pair):
    relabel(pair.target, lambda labels: np.equal(labels, 0, out=labels, casting="unsafe"))
    app.click("registerButton")
    assert "invert" in app.text("registerMessage") and logic.results == []


def mirrored(image):
    return replace(image, voxels=image.voxels[..., ::-1])


def scaled(image, factor=1.2):
    middle = image.geometry.to_lps((image.size - 1) / 2)
    return image.moved(rigid.compose(middle) @ np.diag([factor] * 3 + [1]) @ rigid.compose(-middle))


OBJECTIONS = {
    "no target": lambda app, pair: app.find("targetSelector").setCurrentNode(None),
    "same scan": lambda app, pair: nodes.fill(pair.moving, pair.case.fixed),
    "mirrored": lambda app, pair: nodes.fill(pair.moving, mirrored(pair.case.moving)),
    "scaled": lambda app, pair: nodes.fill(pair.moving, scaled(pair.case.moving)),
}


@pytest.mark.parametrize("fault", OBJECTIONS)
def test_inputs_that_the_engine_objects_to_get_no_couch_correction_even_when_signed(app, logic, pair, fault):
    OBJECTIONS[fault](app, pair)
    app.settle()
    app.find("position").currentIndex = 1
    app.click("registerButton")
    result = logic.active.result
    assert (
        result.verdict != "accept" and "Accept" not in app.text("banner") and result.reasons[0] in app.text("findings")
    )
    assert ("Target today" in app.text("details")) == (fault != "no target")

    logic.override("accept", "A. Physicist", "It looks right")

    assert app.text("correction").endswith(f"Not available\nNo couch correction: {result.couch_objection}.")
    assert logic.signed_correction() is None and not {"couch", "signed_couch"} & set(stored(logic))
    with pytest.raises(InputError, match=result.couch_objection):
        logic.correction()


def test_untracked_pictures_of_different_extent_get_the_commands_note(app, logic):
    case = demo_case(2)
    fixed, target = nodes.add_volume(case.fixed), nodes.add_volume(case.target, kind=LABELS)
    logic.register(fixed, nodes.add_volume(replace(case.moving, voxels=case.moving.voxels[:, :-12])), target)
    assert "differ in extent" in stored(logic)["notes"][0] and "differ in extent" in app.text("findings")


def test_a_record_made_from_nodes_claims_no_hash_of_a_file(logic):
    logic.register(*logic.load_demo(2))
    assert stored(logic)["input_hashes"] == {}


@pytest.mark.parametrize(
    ("unit", "step_s"), [("s", 2), ("sec", 2), ("ms", 0.002), ("msec", 0.002), ("min", 120), ("", 2)]
)
def test_a_sequence_is_timed_in_any_unit_that_the_command_knows(logic, unit, step_s):
    frames = [nodes.rescanned(demo_case(2).fixed, seed=seed) for seed in range(2)]
    trace = logic.track(nodes.add_sequence(frames, (0, 2), unit=unit))
    assert trace.time_unit == "s" and trace.times_s.tolist() == pytest.approx([0, step_s])


def test_the_reference_is_the_first_frame_that_shows_something(logic):
    case = demo_case(2)
    blank, target = replace(case.fixed, voxels=0 * case.fixed.voxels), nodes.add_volume(case.target, kind=LABELS)
    moved = replace(case.fixed, voxels=np.roll(case.fixed.voxels, 4, axis=2))

    trace = logic.track(nodes.add_sequence([blank, blank, case.fixed, moved], range(4)), target)

    assert np.isnan(trace.shifts_mm[:2]).all()
    assert trace.shifts_mm[2:, 0] == pytest.approx((0, 4 * case.fixed.spacing_mm[0]), abs=0.1)
    with pytest.raises(InputError, match="No frame at the start can serve as the reference"):
        logic.track(nodes.add_sequence([blank, blank], range(2)), target)


@pytest.mark.parametrize("way", ["as nodes", "as a batch's case"])
@pytest.mark.parametrize("second_id", ["ID-4711", "ID-0815"])
def test_fan_data_keeps_its_patient_id(app, logic, tmp_path, way, second_id):
    case = pelvis_session(9000, dimensions=2, spacing_mm=None)
    (tmp_path / "fan.json").write_text(json.dumps(describe_fan(case.reference)))
    write_image(tmp_path / "target.nrrd", case.target)
    pictures = []
    for name, image, patient in (("plan", case.reference, "ID-4711"), ("today", case.frame(3), second_id)):
        app.dicom_files[name] = str(dicom_file(tmp_path / f"{name}.dcm", image.voxels[0], PatientID=patient))
        samples = nodes.add_volume(Image.from_array(image.voxels, 1))
        samples.SetAttribute("DICOM.instanceUIDs", name)
        pictures.append(logic.scan_convert(samples, tmp_path / "fan.json"))

    if way == "as nodes":
        result = logic.register(*pictures, nodes.add_volume(case.target, kind=LABELS))
    else:
        (tmp_path / "cases.csv").write_text("case,fixed,moving,target,fan\na,plan.dcm,today.dcm,target.nrrd,fan.json")
        logic.open_case(logic.batch(tmp_path / "cases.csv", tmp_path / "out"), "a")
        result = logic.assess_again()

    assert ("different DICOM patient IDs" in " ".join(result.reasons)) == (second_id != "ID-4711")
    assert (result.verdict == "accept") == (second_id == "ID-4711")
    app.scene.Commit(str(tmp_path / "scene.mrml"))
    assert "ID-4711" not in (tmp_path / "scene.mrml").read_text()
