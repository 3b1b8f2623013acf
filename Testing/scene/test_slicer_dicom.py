"""A planning export in the scene, without SlicerRT: its structures, its plan, its headers and registration objects."""

import zipfile

import numpy as np
import pytest
import slicer
from host import nodes
from made_exports import (
    CENTRE,
    ISOCENTRE,
    MOVES,
    OTHER_FRAME,
    PLANNING_FRAME,
    SHIFT,
    edit,
    export,
    registration,
    series,
)
from made_scans import scan

from USRegQALib import InputError, read_image, read_transform
from USRegQALib.imaging import rigid
from USRegQALib.io.dicom.series import SeveralSeries
from USRegQALib.scene.couch_setup import chosen_couch
from USRegQALib.scene.nodes.targets import segment_names

pytest_plugins = ["host.fixtures"]


def load(logic, made):
    fixed, structures = logic.load_planning(made.planning)
    return fixed, logic.load_today(made.today), structures


def move(logic):
    correction = logic.correction()
    return pytest.approx((correction.lateral_mm, correction.longitudinal_mm, correction.vertical_mm), abs=0.3)


def test_an_export_goes_to_a_couch_move_and_a_registration_object(app, logic, tmp_path):
    made = export(tmp_path, "FFP")
    fixed, moving, structures = load(logic, made)
    assert list(segment_names(structures).values()) == ["BODY", "Prostate", "Rectum"]
    assert chosen_couch(logic.workspace.choices).isocentre_lps == tuple(ISOCENTRE)
    result = logic.register(fixed, moving, structures, segment="Prostate")
    app.settle()
    assert result.centre_lps == pytest.approx(CENTRE, abs=0.1) and move(logic) == MOVES["FFP"]
    with pytest.raises(InputError, match="Only a signed result"):
        logic.export_registration(tmp_path / "REG.dcm")
    logic.approve("Physicist")
    app.settle()
    logic.export_registration(tmp_path / "REG.dcm")
    matrix = read_transform(tmp_path / "REG.dcm", read_image(made.planning), read_image(made.today))
    assert np.allclose(matrix, result.fixed_to_moving, atol=1e-6)
    made.today.rename(tmp_path / "moved")
    with pytest.raises(InputError, match="no longer in"):
        logic.export_registration(tmp_path / "REG.dcm")
    series(made.today, scan(SHIFT, 9), StudyDate="20200115")
    with pytest.raises(InputError, match="this moving image"):
        logic.export_registration(tmp_path / "REG.dcm")


def test_conflicts_survive_a_saved_scene_and_each_is_resolved_by_its_own_word(app, logic, tmp_path):
    made = export(tmp_path, today_frame=OTHER_FRAME)
    edit(made.structures, PatientID="other")
    names = [node.GetName() for node in load(logic, made)]
    assert app.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    with zipfile.ZipFile(tmp_path / "scene.mrb") as saved:
        assert not any(b"ID-4711" in saved.read(name) or b"ller^J" in saved.read(name) for name in saved.namelist())
    app.scene.Clear()
    assert app.scene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
    logic.register(*map(slicer.util.getNode, names), segment="Prostate")
    assert [each.confirmation for each in logic.active.record.conflicts] == ["same_patient", "same_frame"]
    logic.confirm("same_frame")
    with pytest.raises(InputError, match="patient IDs"):
        logic.correction()
    logic.confirm("same_frame", "same_patient")
    assert move(logic) == MOVES["HFS"]
    with pytest.raises(InputError, match="taken as FFS"):
        logic.correction(logic.couch("FFS"))
    logic.nudge((0.2, 0, 0))
    assert logic.assess_again().headers.confirmed == ("same_frame", "same_patient")


def test_a_registration_object_is_audited_and_ties_no_frames(logic, tmp_path):
    made = export(tmp_path, today_frame=OTHER_FRAME)
    fixed, moving, structures = load(logic, made)
    path = registration(tmp_path / "REG.dcm", OTHER_FRAME, (PLANNING_FRAME, rigid.compose(SHIFT)))
    result = logic.assess(fixed, moving, path, structures, segment="Prostate")
    assert result.verdict == "accept" and result.shift_lps_mm == pytest.approx(SHIFT)
    with pytest.raises(InputError, match="different DICOM frames"):
        logic.correction()
    edit(path, PatientID="other")
    with pytest.raises(InputError, match="another DICOM patient ID"):
        logic.assess(fixed, moving, path, structures, segment="Prostate")
    moving.SetOrigin(np.add(moving.GetOrigin(), 2))
    with pytest.raises(InputError, match="has been moved"):
        logic.assess(fixed, moving, path, structures, segment="Prostate", confirmed=["same_patient"])


def test_volumes_that_slicer_loaded_itself_are_checked_and_exported_too(logic, tmp_path):
    made = export(tmp_path, "FFS")
    (made.us / "capture.dcm").unlink()
    _, structures = logic.load_planning(made.planning)
    fixed, moving = (nodes.load_volume(folder / "US0.dcm") for folder in (made.us, made.today))
    result = logic.register(fixed, moving, structures, segment="Prostate", couch=logic.couch("HFS"))
    with pytest.raises(InputError, match="today's image says FFS"):
        logic.correction()
    logic.correction(logic.couch("FFS"))
    logic.approve("Physicist")
    logic.export_registration(tmp_path / "REG.dcm")
    assert move(logic) == MOVES["FFS"]
    assert np.allclose(read_transform(tmp_path / "REG.dcm"), result.fixed_to_moving, atol=1e-6)


def test_a_folder_with_several_scans_offers_them(logic, tmp_path):
    for number in (1, 2):
        series(tmp_path, scan(noise_seed=number), name=f"day{number}-", SeriesNumber=number)
    with pytest.raises(SeveralSeries) as refusal:
        logic.load_today(tmp_path)
    assert list(refusal.value.choices) == ["1", "2"]
    assert np.array_equal(slicer.util.arrayFromVolume(logic.load_today(tmp_path, series="2")), scan(noise_seed=2))
