import tracemalloc

import numpy as np
import pydicom
import pytest
import sequence_files as files
import SimpleITK as sitk
from pydicom.encaps import encapsulate, generate_frames
from pydicom.uid import RLELossless

from USRegQALib import InputError, open_sequence
from USRegQALib.imaging import rigid
from USRegQALib.io.formats import voxels as voxel_reader


def voxels_of(recording):
    return np.array([frame.image.voxels for frame in recording])


def times_of(recording):
    return [frame.time_s for frame in recording]


def assert_placed_like_itk(image):
    expected = files.itk_volume(files.volumes()[0]).TransformIndexToPhysicalPoint((1, 2, 3))
    np.testing.assert_allclose(image.geometry.to_lps((1, 2, 3)), expected, atol=1e-4)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.mha", "a.mhd", "a.nrrd", "a.nhdr"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
def test_four_axes_are_read_as_simpleitk_wrote_them(tmp_path, name, dtype):
    frames = files.volumes(dtype=dtype)
    recording = open_sequence(files.write_itk_4d(tmp_path / name, frames, compress=dtype != np.int16))
    np.testing.assert_array_equal(voxels_of(recording), frames)
    assert_placed_like_itk(next(iter(recording)).image)
    # Only NIfTI says that its fourth axis is in seconds.
    assert (recording.timed, times_of(recording)[2]) == ((True, 0.5) if ".nii" in name else (False, 2))


def test_a_sequence_saved_by_slicer_comes_back_with_its_times_and_place(tmp_path):
    import slicer
    import vtk

    scene, frames, path = slicer.vtkMRMLScene(), files.volumes(), tmp_path / "Prüfung 超音波.seq.nrrd"
    sequence = scene.AddNode(slicer.vtkMRMLSequenceNode())
    for time_s, voxels in zip((0, 0.4, 1.5, 12), frames, strict=True):
        node, to_ras = slicer.vtkMRMLScalarVolumeNode(), vtk.vtkMatrix4x4()
        slicer.util.updateVolumeFromArray(node, voxels)
        to_lps = np.block([[files.DIRECTION * files.SPACING, np.c_[list(files.ORIGIN)]], [0, 0, 0, 1]])
        to_ras.DeepCopy((np.diag([-1, -1, 1, 1]) @ to_lps).ravel())
        node.SetIJKToRASMatrix(to_ras)
        sequence.SetDataNodeAtValue(node, str(time_s))
    storage = scene.AddNode(slicer.vtkMRMLVolumeSequenceStorageNode())
    storage.SetFileName(str(path))
    assert storage.WriteData(sequence)
    recording = open_sequence(path)
    np.testing.assert_array_equal(voxels_of(recording), frames)
    assert times_of(recording) == [0, 0.4, 1.5, 12]
    first = next(iter(recording)).image
    assert_placed_like_itk(first)
    assert first.patient_axes


@pytest.mark.parametrize("encoding", ["raw", "gzip"])
def test_time_as_the_fastest_axis_is_gathered_in_passes(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(voxel_reader, "INTERLEAVED_BYTES", 2 * 420)
    frames = files.volumes(5, ">i2")
    lines = ["type: short", "endian: big", "dimension: 4", "sizes: 5 7 6 5", "kinds: list domain domain domain"]
    lines += [
        "space: right-anterior-superior",
        "space directions: none (2,0,0) (0,3,0) (0,0,4)",
        "space origin: (1,1,1)",
    ]
    lines += ['units: "ms" "" "" ""', "axis 0 index type:=numeric", "axis 0 index values:=0 100 200 300 500"]
    recording = open_sequence(
        files.write_nrrd(tmp_path / "a.seq.nrrd", lines, np.moveaxis(frames, 0, -1).tobytes(), encoding)
    )
    np.testing.assert_array_equal(voxels_of(recording), frames)
    assert times_of(recording)[-1] == 0.5
    np.testing.assert_array_equal(next(iter(recording)).image.geometry.to_lps((1, 1, 1)), (-3, -4, 5))


def test_a_long_compressed_file_is_read_a_frame_at_a_time(tmp_path):
    frames = np.broadcast_to(np.arange(200, dtype=np.uint8), (1000, 200, 200))
    path = files.write_plus(tmp_path / "long.igs.mha", frames, [{"Timestamp": index} for index in range(1000)])
    recording = open_sequence(path, 0.2)
    tracemalloc.start()
    assert sum(frame.image is not None for frame in recording) == 1000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < frames.size / 40


def test_poses_and_calibration_put_each_frame_in_the_room(tmp_path):
    poses = [rigid.compose((100, 0, 0)), rigid.compose((100, 5, 0), (0, 0, 90)), np.eye(4)]
    fields = [{"Timestamp": index, "ProbeToTrackerTransform": pose} for index, pose in enumerate(poses)]
    fields[2]["ProbeToTrackerTransformStatus"] = "INVALID"
    path = files.write_plus(tmp_path / "a.igs.mha", files.volumes()[0, :3], fields, orientation="UFA")
    calibration = files.write_calibration(
        tmp_path / "probe.xml", rigid.compose((1, 2, 3)) @ np.diag([0.5, 0.5, 0.5, 1])
    )
    first, turned, unknown = open_sequence(path, calibration=calibration)
    # Pixel (2, 4) of the 7 wide "unmarked" image is (4, 4) of the marked one: (3, 4, 3) on the probe.
    np.testing.assert_allclose(first.image.geometry.to_lps((2, 4, 0)), (103, 4, 3))
    np.testing.assert_allclose(turned.image.geometry.to_lps((2, 4, 0)), (96, 8, 3))
    assert unknown.image is None and "pose is unknown" in unknown.problem
    assert all(frame.image for frame in open_sequence(path, 0.5, image_frame=True))


def test_the_bone_sweep_lies_in_the_room_with_its_calibrated_pixels(data):
    path = data / "formats" / "BoneUltrasound_L14.igs.mha"
    recording = open_sequence(path, calibration=path.with_name("BoneUltrasound_L14_config.xml"))
    first = next(iter(recording))
    assert (len(recording), first.time_s, first.image.patient_axes) == (21, 232.542071, False)
    np.testing.assert_allclose(first.image.spacing_mm[:2], 0.0854, atol=1e-4)
    # The first pose applied to the calibration's (12.74, 50.76, -0.5).
    np.testing.assert_allclose(first.image.geometry.to_lps((0, 0, 0)), (243.314, -95.795, -0.252), atol=1e-3)
    np.testing.assert_array_equal(voxels_of(recording)[:, 0], sitk.GetArrayFromImage(sitk.ReadImage(str(path))))


@pytest.mark.parametrize(
    ("name", "count", "size"),
    [
        ("BkCurvilinearScanConvertedData.igs.mha", 1, (600, 400, 1)),
        ("ColorNrrdSample.igs.nrrd", 1, (1152, 648, 1)),
        ("NwirePhantomFreehand.igs.nrrd", 97, (820, 616, 1)),
        ("WaterTankBottomTranslationCombined.igs.mha", 201, (820, 616, 1)),
        ("examples_ybr_color.dcm", 30, (320, 240, 1)),
    ],
)
def test_public_sequences_are_frames_over_time_that_need_a_spacing(data, name, count, size):
    with pytest.raises(InputError, match="give the spacing"):
        open_sequence(data / "formats" / name, image_frame=True)
    sizes = [tuple(frame.image.size) for frame in open_sequence(data / "formats" / name, 0.1, image_frame=True)]
    assert sizes == [size] * count


def test_public_colour_and_list_frames_match_simpleitk(data):
    path = data / "formats" / "ColorNrrdSample.igs.nrrd"
    luma = sitk.GetArrayFromImage(sitk.ReadImage(str(path))) @ (0.299, 0.587, 0.114)
    np.testing.assert_allclose(voxels_of(open_sequence(path, 0.1))[0, 0], luma, atol=0.51)
    path = data / "formats" / "NwirePhantomFreehand.igs.nrrd"
    components = sitk.GetArrayFromImage(sitk.ReadImage(str(path)))
    np.testing.assert_array_equal(voxels_of(open_sequence(path, 0.1, image_frame=True))[96, 0], components[..., 96])


def test_the_image_frame_is_never_chosen_silently(data):
    with pytest.raises(InputError, match=r"--calibration.*--image-frame"):
        open_sequence(data / "formats" / "WaterTankBottomTranslationCombined.igs.mha", 0.1)


@pytest.mark.parametrize(
    ("timing", "times_s"),
    [({"FrameTime": 50}, [0, 0.05, 0.1]), ({"FrameTimeVector": [0, 40, 60]}, [0, 0.04, 0.1]), ({}, [0, 1, 2])],
)
def test_a_cine_has_its_frames_times_and_pixel_size(tmp_path, timing, times_s):
    frames = files.volumes()[0, :3]
    recording = open_sequence(files.save(files.cine(frames, **timing), tmp_path / "cine"))
    np.testing.assert_array_equal(voxels_of(recording)[:, 0], frames)
    assert (times_of(recording), recording.timed) == (times_s, bool(timing))
    np.testing.assert_allclose(next(iter(recording)).image.spacing_mm[:2], (0.2, 0.3))


@pytest.mark.filterwarnings("ignore")
def test_a_broken_frame_of_a_cine_is_marked_and_the_rest_are_read(tmp_path):
    frames = files.volumes()[0]
    dataset = files.cine(frames, FrameTime=50)
    dataset.compress(RLELossless, encoding_plugin="pydicom")
    packed = list(generate_frames(dataset.PixelData, number_of_frames=5))
    dataset.PixelData = encapsulate([*packed[:2], b"\xff" * 80, *packed[3:]])
    read = list(open_sequence(files.save(dataset, tmp_path / "cine.dcm")))
    assert [frame.image is None for frame in read] == [False, False, True, False, False]
    np.testing.assert_array_equal(read[4].image.voxels[0], frames[4])


def test_the_public_cine_runs_at_its_frame_time(data):
    path = data / "formats" / "examples_ybr_color.dcm"
    assert times_of(open_sequence(path, 0.5))[10] == pytest.approx(pydicom.dcmread(path).FrameTime / 100)


@pytest.fixture
def folder(tmp_path):
    for name, voxels in zip(("f2.nrrd", "f9.nii.gz", "F10.mha", "target.nrrd"), files.volumes(), strict=True):
        sitk.WriteImage(files.itk_volume(voxels), str(tmp_path / name))
    (tmp_path / "notes 1.txt").write_text("not a frame")
    return tmp_path


def test_a_folder_is_read_in_the_order_of_its_numbers(folder):
    np.testing.assert_array_equal(voxels_of(open_sequence(folder)), files.volumes()[:3])
    assert not open_sequence(folder).timed
    assert times_of(open_sequence(folder, frame_rate_hz=4)) == [0, 0.25, 0.5]
    (folder / "f3.nrrd").write_text("broken")
    assert [bool(frame.problem) for frame in open_sequence(folder)] == [False, True, False, False]


def test_a_folder_takes_its_order_and_times_from_a_table(folder):
    (folder / "Times.csv").write_text("Session 4\nFile;Time (s)\nf2.nrrd;2,5\n\nf10.mha;0,5\n")
    np.testing.assert_array_equal(voxels_of(open_sequence(folder)), files.volumes()[[2, 0]])
    assert times_of(open_sequence(folder)) == [0.5, 2.5]
    (folder / "Times.csv").write_text("file,time_s\n../f2.nrrd,1\n")
    with pytest.raises(InputError, match=r"line 2.*is not in"):
        open_sequence(folder)


def test_dicom_frames_in_a_folder_follow_their_own_clock_past_midnight(tmp_path):
    frames = files.volumes()[0]
    for name, frame, date, time in (("a", 1, "20240102", "000000.5"), ("b", 0, "20240101", "235959")):
        files.save(files.cine(frames[frame], ContentDate=date, ContentTime=time), tmp_path / name)
    np.testing.assert_array_equal(voxels_of(open_sequence(tmp_path))[:, 0], frames[:2])
    assert times_of(open_sequence(tmp_path)) == [0, 1.5]
