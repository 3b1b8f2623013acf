"""Slices, views and time are never taken for one another."""

import itertools

import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_files import dicom_file, dicom_folder, item, itk_file, nrrd_file, speckle
from pydicom import uid

from USRegQALib import InputError, open_sequence, read_image
from USRegQALib.imaging import rigid

VOLUMES = speckle(3, 4, 6, 8)
TO_TABLE = rigid.compose((10, 20, 30), (90, 0, 0))


def contents(recording):
    frames = list(recording)
    return np.array([frame.image.voxels for frame in frames]).tolist(), [round(frame.time_s, 6) for frame in frames]


def enhanced(path, order, timed=True, **attributes):
    """`order` lists each frame's time, slice and data type. Flow frames are black."""
    frames = []
    for t, k, kind in order:
        place = item(ImagePositionVolume=[-1.0, 2.0, 1.5 * k])
        frames.append(item(PlanePositionVolumeSequence=[place], ImageDataTypeSequence=[item(DataType=kind)]))
        if timed:
            frames[-1].TemporalPositionSequence = [item(TemporalPositionTimeOffset=0.25 * t)]
    shared = item(
        PixelMeasuresSequence=[item(PixelSpacing=[0.3, 0.2], SpacingBetweenSlices=1.5)],
        PlaneOrientationVolumeSequence=[item(ImageOrientationVolume=[1.0, 0, 0, 0, 1, 0])],
    )
    pixels = np.stack([VOLUMES[t, k] * (kind == "TISSUE_INTENSITY") for t, k, kind in order])
    groups = {"SharedFunctionalGroupsSequence": [shared], "PerFrameFunctionalGroupsSequence": frames}
    return dicom_file(path, pixels, SOPClassUID=uid.EnhancedUSVolumeStorage, **groups, **attributes)


def frames_of(times, kinds=("TISSUE_INTENSITY",)):
    return list(itertools.product(times, range(4), kinds))


@given(
    st.permutations(frames_of(range(3), ("TISSUE_INTENSITY", "FLOW_VELOCITY"))),
    st.sampled_from([uid.ExplicitVRLittleEndian, uid.RLELossless]),
)
def test_enhanced_volumes_over_time_are_sorted_out_of_any_order(tmp_path_factory, order, syntax):
    path = enhanced(tmp_path_factory.getbasetemp() / "4d.dcm", order, syntax=syntax)
    assert contents(open_sequence(path)) == (VOLUMES.tolist(), [0, 0.25, 0.5])
    with pytest.raises(InputError, match="sequence of 3 frames"):
        read_image(path)


def test_enhanced_volumes_need_no_times_and_may_each_have_a_file(tmp_path):
    for t in range(3):
        enhanced(tmp_path / f"{9 - t}.dcm", frames_of([t]))
    assert contents(open_sequence(tmp_path)) == (VOLUMES.tolist(), [0, 0.25, 0.5])
    with pytest.raises(InputError, match="the 4 slices of a volume"):
        open_sequence(tmp_path / "9.dcm")
    untimed = open_sequence(enhanced(tmp_path / "a.dcm", frames_of(range(3)), timed=False))
    assert contents(untimed)[0] == VOLUMES.tolist() and not untimed.timed


def test_an_enhanced_volume_lies_in_the_tables_frame_or_else_beside_its_probe(tmp_path):
    uids = {"VolumeFrameOfReferenceUID": "1.2.5", "TableFrameOfReferenceUID": "1.2.6"}

    def volume(**matrices):
        stated = {f"VolumeTo{name}MappingMatrix": matrix.ravel().tolist() for name, matrix in matrices.items()}
        return read_image(enhanced(tmp_path / "a.dcm", frames_of([0]), **uids, **stated))

    on_table = volume(Table=TO_TABLE, Transducer=np.eye(4))
    # Voxel (5, 0, 2) is at (0, 2, 3) in the volume's frame.
    assert on_table.geometry.to_lps((5, 0, 2)) == pytest.approx((10, 17, 32))
    assert (on_table.dicom.frame_of_reference_uid, on_table.patient_axes) == ("1.2.6", False)
    shallow, deep = (volume(Transducer=rigid.compose((0, mm, 0))) for mm in (1, 7))
    assert deep.beside(shallow).geometry.to_lps((5, 0, 2)) == pytest.approx((0, 8, 3))
    assert deep.dicom.frame_of_reference_uid == "1.2.5"
    with pytest.raises(InputError, match=r"volume-to-table matrix.*not rigid"):
        volume(Table=np.diag([2.0, 1, 1, 1]))


@pytest.mark.parametrize(("source", "patient_axes"), [("TABLE", True), ("ESTIMATED", False)])
def test_a_position_that_was_only_estimated_gives_no_patient_axes(tmp_path, source, patient_axes):
    positions = [(0, 0, k) for k in range(4)]
    folder = dicom_folder(tmp_path, VOLUMES[0], positions, PatientFrameOfReferenceSource=source)
    assert read_image(folder).patient_axes == patient_axes


def test_a_file_of_flow_alone_is_named(tmp_path):
    with pytest.raises(InputError, match="only FLOW_POWER frames"):
        read_image(enhanced(tmp_path / "a.dcm", frames_of([0], ["FLOW_POWER"])))


@pytest.mark.parametrize("own_series", [False, True])
def test_a_folder_of_slices_is_tracked_by_volumes_and_one_volume_not_at_all(tmp_path, own_series):
    for t, k in itertools.product(range(3), range(4)):
        place = {"ImagePositionPatient": [0, 0, 2 * k + t * own_series], "ImageOrientationPatient": [1, 0, 0, 0, 1, 0]}
        when = {"ContentDate": "20240101", "ContentTime": f"1200{2 * t:02}.{k}", "InstanceNumber": 4 * t + k}
        series = f"1.2.{t * own_series}"
        dicom_file(
            tmp_path / f"{k}{t}", VOLUMES[t, k], PixelSpacing=[0.3, 0.2], SeriesInstanceUID=series, **place, **when
        )
        if (t, k) == (0, 3):
            with pytest.raises(InputError, match="the 4 slices of a volume"):
                open_sequence(tmp_path, frame_rate_hz=5)
    assert contents(open_sequence(tmp_path)) == (VOLUMES.tolist(), [0, 2, 4])
    (tmp_path / "21").unlink()
    if own_series:
        assert [frame.image is None for frame in open_sequence(tmp_path)] == [False, True, False]
    else:
        with pytest.raises(InputError, match="one may be missing"):
            open_sequence(tmp_path)


def test_a_tracked_probe_that_wobbles_gives_frames_and_not_a_volume(tmp_path):
    folder = dicom_folder(tmp_path, VOLUMES[0], [(0, 0, 0), (1, 0, 0.11), (2, 0, -0.3), (3, 0, 0.13)])
    assert len(open_sequence(folder)) == 4
    with pytest.raises(InputError, match="sequence of 4 frames"):
        read_image(folder)


def cartesian(path, volumes, **attributes):
    scale = {"PhysicalUnitsXDirection": 3, "PhysicalUnitsYDirection": 3, "PhysicalDeltaX": 0.08, "PhysicalDeltaY": 0.07}
    scale |= {"SOPClassUID": "1.2.840.113543.6.6.1.3.10002", "NumberOfFrames": len(volumes), "FrameTime": 40}
    dataset = pydicom.dcmread(dicom_file(path, np.concatenate(volumes), **scale, **attributes))
    block = dataset.private_block(0x3001, "Philips3D", create=True)
    for element, kind, value in ((1, "UL", 4), (2, "US", 3), (3, "FD", 0.05)):
        block.add_new(element, kind, value)
    dataset.save_as(path)
    return path


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_philips_cartesian_volumes_are_volumes(tmp_path, syntax):
    assert contents(open_sequence(cartesian(tmp_path / "a", VOLUMES, syntax=syntax))) == (
        VOLUMES.tolist(),
        [0, 0.04, 0.08],
    )
    with pytest.raises(InputError, match="sequence of 3 frames"):
        read_image(tmp_path / "a")
    still = read_image(cartesian(tmp_path / "b", VOLUMES[:1], syntax=syntax))
    assert np.array_equal(still.voxels, VOLUMES[0]) and not still.patient_axes
    assert still.spacing_mm == pytest.approx((0.8, 0.7, 0.5))


def private(path, pixels, syntax, group, creator, element, kind, value, **attributes):
    dataset = pydicom.dcmread(dicom_file(path, pixels, syntax=syntax, PixelSpacing=[0.3, 0.2], **attributes))
    dataset.private_block(group, creator, create=True).add_new(element, kind, value)
    dataset.save_as(path)
    return path


def holding(group, creator, element, text):
    dataset = item()
    dataset.private_block(group, creator, create=True).add_new(element, "LO", text)
    return [dataset]


MOVIE, NATIVE = (0x7FE1, "GEMS_Ultrasound_MovieGroup_001"), (0x200D, "Philips US Imaging DD 033")
SYNTAXES = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.RLELossless]


@pytest.mark.parametrize("syntax", SYNTAXES)
@pytest.mark.parametrize(
    ("hidden", "name"),
    [
        ((0x7FE1, "KRETZ_US", 1, "OB", b"KRETZFILE 1.0   "), "GE Kretz volume.*SlicerHeart"),
        ((*MOVIE, 1, "SQ", holding(*MOVIE, 2, "Trace+3D")), "GE 3D recording"),
        ((*NATIVE, 0x16, "SQ", holding(*NATIVE, 0x0D, "UDM_USD_DATATYPE_DIN_3D_ECHO")), "Philips 3D.*QLAB"),
    ],
    ids=["Kretz", "GE", "Philips"],
)
def test_a_private_volume_is_named_and_its_preview_is_not_read(tmp_path, syntax, hidden, name):
    for read, pixels in ((read_image, VOLUMES[0, 0]), (open_sequence, VOLUMES[0])):
        with pytest.raises(InputError, match=name):
            read(private(tmp_path / "a.dcm", pixels, syntax, *hidden, FrameTime=40), 0.3)


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_a_vendors_2d_cine_is_read_and_its_plain_volume_is_no_cine(tmp_path, syntax):
    path = private(tmp_path / "a.dcm", VOLUMES[0], syntax, *MOVIE, 1, "SQ", holding(*MOVIE, 2, "2D"), FrameTime=40)
    assert len(open_sequence(path)) == 4
    private(path, VOLUMES[0], syntax, 0x200D, "Philips US Imaging DD 036", 3, "DS", [0.4, 0.5, 0.6], FrameTime=40)
    assert read_image(path).spacing_mm == pytest.approx((0.4, 0.5, 0.6))
    with pytest.raises(InputError, match="slices of a volume"):
        open_sequence(path)


def test_the_standards_own_marks_of_slices_and_renderings_are_heeded(tmp_path):
    def marked(**attributes):
        return dicom_file(tmp_path / "a.dcm", VOLUMES[0], PixelSpacing=[0.3, 0.2], FrameTime=40, **attributes)

    path = marked(ImageType=["ORIGINAL", "PRIMARY", "PELVIC", "0401"])
    with pytest.raises(InputError, match="slices of a volume"):
        open_sequence(path)
    with pytest.raises(InputError, match="how far apart its 4 slices are"):
        read_image(path)
    assert read_image(path, (0.2, 0.3, 2)).dimensions == 3
    assert read_image(marked(FrameIncrementPointer=0x00182005, SliceLocationVector=[1, 3, 5, 7])).spacing_mm[2] == 2
    with pytest.raises(InputError, match="rendered view"):
        open_sequence(marked(ImageType=["DERIVED", "PRIMARY", "PELVIC", "0040"]))


def test_a_list_that_lies_in_space_is_a_volume(tmp_path):
    def listed(spacing, origin):
        path = itk_file(tmp_path / "a.mha", VOLUMES[0], spacing, origin)
        path.write_bytes(path.read_bytes().replace(b"ElementType", b"Kinds = domain domain list\nElementType"))
        return path

    assert len(open_sequence(listed((0.5, 0.5, 1), (0, 0, 0)))) == 4
    assert read_image(listed((1, 1, 1), (4, 5, 6))).dimensions == 3
    lines = ("kinds: domain domain list", "space: LPS", "space directions: (0.5,0,0) (0,0.5,0) (0,0,0.5)")
    for path in (listed((0.5, 0.5, 0.5), (0, 0, 0)), nrrd_file(tmp_path / "a.nrrd", VOLUMES[0], *lines)):
        assert read_image(path).spacing_mm == pytest.approx(0.5)
        with pytest.raises(InputError, match="slices of a volume"):
            open_sequence(path, frame_rate_hz=5)


def test_stacked_frames_and_colours_are_time_only_on_the_users_word(tmp_path):
    path = itk_file(tmp_path / "stack.nrrd", VOLUMES[0], (0.3, 0.3, 1))
    with pytest.raises(InputError, match="--frame-rate"):
        open_sequence(path)
    assert contents(open_sequence(path, frame_rate_hz=2)) == (VOLUMES[0, :, None].tolist(), [0, 0.5, 1, 1.5])
    with pytest.raises(InputError, match="single image"):
        open_sequence(itk_file(tmp_path / "rgb.nrrd", speckle(6, 8, 3), (0.3, 0.3), colour=True))


def test_a_folder_of_cines_does_not_send_the_user_back_to_track_it(tmp_path):
    dicom_file(tmp_path / "a.dcm", VOLUMES[0], PixelSpacing=[0.3, 0.2], FrameTime=40)
    assert len(open_sequence(tmp_path)) == 4
    dicom_file(tmp_path / "b.dcm", VOLUMES[1], PixelSpacing=[0.3, 0.2], FrameTime=40)
    assert all("track that file" in frame.problem for frame in open_sequence(tmp_path))
