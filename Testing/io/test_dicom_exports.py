"""Folders that hold anything, treatment plans, and reading DICOM registrations."""

import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from made_exports import (
    ISOCENTRE,
    OTHER_FRAME,
    PLANNING_FRAME,
    edit,
    export,
    plan,
    registration,
    run_tool,
    save,
    series,
    structure_set,
)
from made_files import item, speckle
from made_scans import scan
from pydicom import uid
from pydicom.data import get_testdata_file

from USRegQALib import Image, InputError, read_image, read_transform, with_plan
from USRegQALib.imaging import rigid
from USRegQALib.io.hashes import file_hash
from USRegQALib.io.reading import InputWarning

MATRIX = rigid.compose((3, -2, 4), (5, -3, 8), (100, -200, 50))
BACK, STAYS = np.linalg.inv(MATRIX), np.eye(4)
SMALL = speckle(3, 4, 5)


def test_the_ultrasound_is_found_among_everything_else_in_an_export(tmp_path):
    made = export(tmp_path)
    (made.planning / "loop").symlink_to(made.planning)
    shutil.copytree(made.us, made.planning / "backup")
    (made.planning / "rt" / "broken.dcm").write_text("not DICOM")
    assert np.array_equal(read_image(made.planning).voxels, scan())
    assert read_image(made.planning, series=read_image(made.ct).dicom.series_uid).voxels.shape == (22, 48, 48)
    shutil.rmtree(made.planning / "backup")
    (made.us / "US7.dcm").write_bytes(b"")
    with pytest.raises(InputError, match=r"US7\.dcm is empty"):
        read_image(made.planning)


def test_a_series_spread_over_folders_is_one_and_its_hash_covers_them_all(tmp_path):
    folder = series(tmp_path / "a", SMALL)
    flat = file_hash(folder)
    (folder / "results").mkdir()
    (folder / "results" / "result.json").write_text("{}")
    (folder / "US1.dcm").rename(folder / "results" / "US1.dcm")
    assert np.array_equal(read_image(folder).voxels, SMALL) and file_hash(folder) == flat
    edit(folder / "results", PatientID="other")
    assert file_hash(folder) != flat


def test_of_several_scans_the_user_chooses_one(tmp_path):
    series(tmp_path, SMALL, name="a", SeriesNumber=1, SeriesDescription="Plan")
    series(tmp_path, SMALL[::-1], name="b", SeriesNumber=1, SeriesDate="20200203")
    with pytest.raises(InputError, match=r"2 DICOM series.* 2020-01-01 \(US, 2020-01-01, Plan, 3 files\); 2020-02-03"):
        read_image(tmp_path)
    for name, voxels in (("plan", SMALL), ("20200101", SMALL), ("2020-02-03", SMALL[::-1])):
        assert np.array_equal(read_image(tmp_path, series=name).voxels, voxels)
    for name, cause in (("1", "2 DICOM series called '1'"), ("9", "no DICOM series called '9'")):
        with pytest.raises(InputError, match=cause):
            read_image(tmp_path, series=name)
    with pytest.raises(InputError, match="is a file"):
        read_image(tmp_path / "a0.dcm", series="1")


@pytest.mark.parametrize("top_is_older", [True, False])
def test_a_scan_is_not_chosen_for_lying_in_the_top_folder(tmp_path, top_is_older):
    days = sorted(["20200115", "20200116"], reverse=not top_is_older)
    series(tmp_path, SMALL, StudyDate=days[0])
    series(tmp_path / "new", SMALL[::-1], StudyDate=days[1])
    with pytest.raises(InputError, match=r"2 DICOM series.*--series.*3 files in new"):
        read_image(tmp_path)
    assert np.array_equal(read_image(tmp_path, series=days[0]).voxels, SMALL)


def test_a_copied_slice_counts_once_and_an_empty_dicomdir_not_at_all(tmp_path):
    series(tmp_path, SMALL)
    shutil.copy(tmp_path / "US1.dcm", tmp_path / "US1 - Copy.dcm")
    (tmp_path / "DICOMDIR").touch()
    assert np.array_equal(read_image(tmp_path).voxels, SMALL)
    edit(tmp_path / "US1 - Copy.dcm", PixelData=bytes(20))
    with pytest.raises(InputError):
        read_image(tmp_path)


def test_two_scans_under_the_same_uids_are_not_taken_for_one(tmp_path):
    for name, voxels in (("plan", SMALL), ("today", SMALL[::-1] // 2)):
        series(tmp_path / "made", voxels).rename(tmp_path / name)
    with pytest.raises(InputError, match="2 DICOM series"):
        read_image(tmp_path)


def test_a_plan_gives_its_position_and_each_isocentre_once(tmp_path):
    folder, point = series(tmp_path / "us", SMALL), tuple(ISOCENTRE)

    def stated(**attributes):
        plan(folder / "rt" / "RP", **attributes)
        found = read_image(folder).dicom.plan
        return found and (found.positions, found.isocentres_lps, found.other_frame)

    assert stated(position="FFP") == stated(position="FFP", ion=True) == (("FFP",), (point,), False)
    assert stated(isocentres=[point, (1, 2, 3)])[1] == (point, (1, 2, 3))
    assert stated(isocentres=[]) == stated(RTPlanGeometry="TREATMENT_DEVICE") == (("HFS",), (), False)
    assert stated(ApprovalStatus="REJECTED") is None
    assert stated(frame=OTHER_FRAME)[2] and not stated(frame=None)[2]
    structure_set(folder / "RS.dcm", {"a": []}, OTHER_FRAME, SOPInstanceUID="1.2.3.7")
    assert stated(frame=None, ReferencedStructureSetSequence=[item(ReferencedSOPInstanceUID="1.2.3.7")])[2]
    plan(folder / "phantom.dcm", "HFP", [(0, 0, 0)], OTHER_FRAME, PatientID="phantom")
    assert stated() == (("HFS",), (point,), False) and not read_image(folder).dicom.plan.other_patient


def test_pydicoms_sample_plan_is_read_and_other_files_are_refused(tmp_path):
    image = Image.from_array(SMALL, 0.5)
    found = with_plan(image, get_testdata_file("rtplan.dcm", download=False)).dicom.plan
    assert found.positions == ("HFS",)
    assert found.isocentres_lps[0] == pytest.approx((235.7112, 244.1354, -724.9782), abs=1e-3)
    with pytest.raises(InputError, match="holds no RT Plan"):
        with_plan(image, series(tmp_path, SMALL))
    with pytest.raises(InputError, match="cut short"):
        with_plan(image, get_testdata_file("rtplan_truncated.dcm", download=False))


@pytest.fixture
def images(tmp_path):
    return read_image(series(tmp_path / "a", SMALL)), read_image(
        series(tmp_path / "b", SMALL, FrameOfReferenceUID=OTHER_FRAME)
    )


def test_a_registration_gives_one_matrix_however_it_is_laid_out(tmp_path, images):
    third, first = rigid.compose((50, 0, 9), (0, 30, 0)), rigid.compose((0, 7, 0), (40, 0, 0))
    layouts = [
        (PLANNING_FRAME, (PLANNING_FRAME, STAYS), (OTHER_FRAME, BACK)),
        (PLANNING_FRAME, (OTHER_FRAME, BACK), (PLANNING_FRAME, STAYS)),
        (PLANNING_FRAME, (OTHER_FRAME, BACK)),
        (PLANNING_FRAME, (OTHER_FRAME, first, BACK @ np.linalg.inv(first))),
        (OTHER_FRAME, (OTHER_FRAME, STAYS), (PLANNING_FRAME, MATRIX)),
        ("1.9", (PLANNING_FRAME, third), (OTHER_FRAME, third @ BACK)),
        (PLANNING_FRAME, (PLANNING_FRAME, STAYS), ("1.9", third), (OTHER_FRAME, BACK)),
    ]
    for number, layout in enumerate(layouts):
        path = registration(tmp_path / "reg" / "RE", *layout)
        assert np.allclose(read_transform(path, *images), MATRIX, atol=1e-3), number
        assert np.allclose(read_transform(path.parent, *images[::-1]), BACK, atol=1e-3), number
        if number < 4:
            assert np.allclose(read_transform(path), MATRIX, atol=1e-3), number
    with pytest.raises(InputError, match="give both images as DICOM"):
        read_transform(path)


def test_a_registration_of_other_scans_or_patients_or_not_rigid_is_refused(tmp_path, images):
    path = tmp_path / "REG.dcm"
    with pytest.raises(InputError, match="neither the daily image nor its frame"):
        read_transform(registration(path, PLANNING_FRAME, ("1.9", BACK)), *images)
    with pytest.raises(InputError, match="not rigid"):
        read_transform(registration(path, PLANNING_FRAME, (OTHER_FRAME, np.diag([1.1, 1, 1, 1]))), *images)
    with pytest.raises(InputError, match="deformable"):
        read_transform(save(path, uid.DeformableSpatialRegistrationStorage, "REG", DeformableRegistrationSequence=[]))
    with pytest.raises(InputError, match="no DICOM registrations"):
        read_transform(tmp_path / "a" / "US0.dcm")
    registration(path, PLANNING_FRAME, (OTHER_FRAME, BACK), PatientID="other")
    with pytest.raises(InputError, match="--same-patient"):
        read_transform(path, *images)
    assert np.allclose(read_transform(path, *images, same_patient=True), MATRIX, atol=1e-3)
    with pytest.warns(InputWarning, match="does not name the images"):
        read_transform(path, *[Image.from_array(SMALL, 0.5)] * 2)


def test_plastimatchs_registration_object_gives_back_the_transform_that_went_into_it(tmp_path, images):
    transform = sitk.AffineTransform(MATRIX[:3, :3].ravel().tolist(), MATRIX[:3, 3].tolist())
    sitk.WriteTransform(transform, tmp_path / "in.tfm")
    scans = "--fixed-rcs", tmp_path / "a", "--moving-rcs", tmp_path / "b"
    run_tool("plastimatch", "xf-convert", "--input", tmp_path / "in.tfm", *scans, "--output-dicom", tmp_path / "out")
    assert np.allclose(read_transform(tmp_path / "out", *images), MATRIX, atol=1e-3)
