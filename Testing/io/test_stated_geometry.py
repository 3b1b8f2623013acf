"""A change of depth, zoom or layout that a file states is never read as motion."""

import numpy as np
import pydicom
import pytest
import sequence_files as files
import SimpleITK as sitk
from made_files import dicom_file, item, itk_file, region, speckle
from made_scenes import shifts_mm, tissue
from pydicom import uid
from scipy import ndimage

from USRegQALib import Image, InputError, open_sequence, read_image, read_target, register
from USRegQALib.imaging import rigid
from USRegQALib.scene.worker.sources import NodeImage
from USRegQALib.words import shift_in_words
from USRegQALib.workflows.inputs import ImagePair, PairFiles


def screen(path, corner=(10, 20), mm=0.4, down_mm=0.0, anchored=True, mirrored=False, depth_mm=0.0, **attributes):
    """A scan of 120 x 100 pixels on a screen of 150 x 140. `depth_mm` is that of its first row."""
    pixels, (x, y) = np.zeros((140, 150), np.uint8), corner
    pixels[y : y + 100, x : x + 120] = tissue((100, 120), mm, (60, -depth_mm / mm), down_mm, mirrored)
    reference = {"ReferencePixelX0": 60, "ReferencePixelY0": 0, "ReferencePixelPhysicalValueY": depth_mm / 10}
    steps = (mm / (-10 if mirrored else 10), mm / 10)
    regions = [region(x, y, x + 119, y + 99, steps, **(reference if anchored else {}))]
    return dicom_file(path, pixels, SequenceOfUltrasoundRegions=regions, **attributes)


def middle_of(path, fixed):
    """A cropped mask, as a viewer that puts the first pixel at the origin saves it."""
    return read_target(itk_file(path, np.ones((50, 60), np.uint8), (0.4, 0.4), (16, 18)), fixed)


CHANGES = [{"corner": (25, 5)}, {"mm": 0.44}, {"depth_mm": 4.0}, {"mirrored": True}]


@pytest.mark.parametrize("change", [*CHANGES, {"corner": (25, 5), "anchored": False}], ids=str)
def test_two_pictures_are_compared_from_the_probe(tmp_path, change):
    fixed = read_image(screen(tmp_path / "plan.dcm", anchored=change.get("anchored", True)))
    moving = read_image(screen(tmp_path / "today.dcm", down_mm=2, **change))
    result = register(fixed, moving, middle_of(tmp_path / "mask.nrrd", fixed))
    assert result.shift_lps_mm == pytest.approx((0, 2, 0), abs=0.15)
    assert result.centre_lps == pytest.approx((27.8, 27.8, 0))
    assert not any("depth or zoom" in reason for reason in result.reasons)


def test_a_change_of_depth_with_no_reference_pixel_is_not_accepted(tmp_path):
    fixed, moving = (read_image(screen(tmp_path / f"{mm}.dcm", mm=mm, anchored=False)) for mm in (0.4, 0.44))
    result = register(fixed, moving, middle_of(tmp_path / "mask.nrrd", fixed))
    assert result.verdict != "accept" and any("depth or zoom" in reason for reason in result.reasons)
    assert [shift is None for shift in shifts_mm(open_sequence(tmp_path))] == [False, True]


def test_one_given_spacing_does_not_hide_a_change_of_depth_between_two_files(tmp_path):
    paths = [screen(tmp_path / f"{mm}.dcm", mm=mm) for mm in (0.4, 0.44)]
    with pytest.raises(InputError, match=r"different spacings, 0.4 x 0.4 and 0.44 x 0.44 mm.*--moving-spacing"):
        PairFiles(*paths, spacing_mm=0.4).read()
    pair = PairFiles(*paths, spacing_mm=0.5, moving_spacing_mm=0.5).read()
    assert pair.moving.spacing_mm[:2] == pytest.approx(0.5)


def test_volumes_that_slicer_loaded_are_compared_from_the_probe_too(tmp_path):
    def as_node(path):
        image = sitk.ReadImage(path)
        mm = 10 * pydicom.dcmread(path).SequenceOfUltrasoundRegions[0].PhysicalDeltaX
        return NodeImage(
            "", "", sitk.GetArrayFromImage(image), np.diag([mm, mm, 1, 1]), 0, files=(str(path),)
        ).as_image()

    paths = screen(tmp_path / "plan.dcm"), screen(tmp_path / "today.dcm", (25, 5), 0.44)
    pair = ImagePair(*map(as_node, paths))
    assert pair.moving.geometry.to_lps((85, 5, 0)) == pytest.approx(pair.fixed.geometry.to_lps((70, 20, 0)))


@pytest.mark.parametrize("spacing_mm", [None, 0.4, 0.5])
def test_each_file_of_a_folder_has_its_own_layout_also_under_a_given_spacing(tmp_path, spacing_mm):
    for index, change in enumerate([{}, {"corner": (12, 15)}, *CHANGES[1:], {"mm": 0.44, "down_mm": 2}]):
        screen(tmp_path / f"{index}.dcm", **change)
    expected = [(0, 0)] * 5 + [(0, 2 * (spacing_mm or 0.4) / 0.4)]
    np.testing.assert_allclose(shifts_mm(open_sequence(tmp_path, spacing_mm)), expected, atol=0.15)


@pytest.mark.parametrize(
    "regions",
    [
        [region(0, 0, 14, 19), region(15, 0, 29, 19)],
        [region(0, 0, 9, 19), region(10, 0, 29, 19, (1, 1))],
        [region(0, 0, 29, 19), region(20, 0, 29, 5, (0.1, 0.1))],
    ],
    ids=["side by side", "at two scales", "an inset"],
)
def test_several_views_are_refused_whatever_spacing_is_given(tmp_path, regions):
    for read, pixels in ((read_image, speckle(20, 30)), (open_sequence, speckle(3, 20, 30))):
        with pytest.raises(InputError, match=r"shows 2 views.*export a single view"):
            read(dicom_file(tmp_path / "a.dcm", pixels, SequenceOfUltrasoundRegions=regions, FrameTime=50), 0.3)


def test_a_region_within_a_view_is_no_second_view_and_a_trace_is_no_view(tmp_path):
    nested = [region(5, 5, 9, 9), region(2, 2, 27, 17)]
    assert (
        read_image(dicom_file(tmp_path / "a.dcm", speckle(20, 30), SequenceOfUltrasoundRegions=nested)).tissue.sum()
        == 416
    )
    trace = [region(0, 0, 29, 19, RegionSpatialFormat=2)]
    with pytest.raises(InputError, match="only an M-mode"):
        read_image(dicom_file(tmp_path / "a.dcm", speckle(20, 30), SequenceOfUltrasoundRegions=trace), 0.3)


def test_frames_of_an_enhanced_cine_have_their_own_spacing_and_position(tmp_path):
    layouts = [(0.4, 0), (0.44, 0), (0.4, 3)]
    frames = [
        item(
            PixelMeasuresSequence=[item(PixelSpacing=[mm, mm])],
            PlanePositionSequence=[item(ImagePositionPatient=[round(-60 * mm, 3), 7, -depth])],
            PlaneOrientationSequence=[item(ImageOrientationPatient=[1, 0, 0, 0, 0, -1])],
        )
        for mm, depth in layouts
    ]
    pixels = np.stack([tissue(spacing_mm=mm, down_mm=-depth) for mm, depth in layouts])
    path = dicom_file(
        tmp_path / "a.dcm", pixels, SOPClassUID=uid.EnhancedUSVolumeStorage, PerFrameFunctionalGroupsSequence=frames
    )
    for spacing_mm in (None, 0.4):
        np.testing.assert_allclose(shifts_mm(open_sequence(path, spacing_mm)), 0, atol=0.15)


def to_transducer(mm):
    return rigid.compose((-60 * mm, 0, 0)) @ np.diag([mm, mm, mm, 1])


def sweep(path, own, tracked=True):
    """The depth changes at the second frame, and the tissue sinks by 2 mm at the third."""
    steps = [(0.4, 0), (0.44, 0), (0.44, 2)]
    pose = {"ProbeToTrackerTransform": rigid.compose((5, 6, 7), (10, 20, 30))} if tracked else {}
    fields = [{"Timestamp": index, **pose, **own(mm)} for index, (mm, _) in enumerate(steps)]
    return files.write_plus(path, np.stack([tissue(spacing_mm=mm, down_mm=down) for mm, down in steps]), fields)


def by_transform(mm):
    return {"ImageToTransducerTransform": to_transducer(mm)}


def by_fields(mm):
    return {"PixelSpacingMm": (mm, mm), "TransducerOriginPix": (60, 0)}


FOLLOWED = [(0, 0), (0, 0), (0, 2)]


@pytest.mark.parametrize("own", [by_transform, by_fields])
@pytest.mark.parametrize("spacing_mm", [None, 0.4])
@pytest.mark.parametrize("tracked", [False, True])
def test_a_plus_frame_that_states_its_depth_is_followed_in_the_image(tmp_path, own, spacing_mm, tracked):
    recording = open_sequence(sweep(tmp_path / "a.igs.mha", own, tracked), spacing_mm, image_frame=tracked)
    np.testing.assert_allclose(shifts_mm(recording), FOLLOWED, atol=0.15)


@pytest.mark.parametrize(
    "own", [lambda mm: {"DepthMm": 100 * mm}, lambda mm: {"ImageToReferenceTransform": to_transducer(mm)}]
)
def test_a_plus_frame_that_only_tells_of_a_change_is_no_position(tmp_path, own):
    shifts = shifts_mm(open_sequence(sweep(tmp_path / "a.igs.mha", own), 0.4, image_frame=True))
    assert [shift is None for shift in shifts] == [False, True, True]


def test_a_calibration_through_the_transducer_follows_the_depth_and_a_fixed_one_does_not(tmp_path):
    fixed = files.write_calibration(tmp_path / "fixed.xml", to_transducer(0.4))
    through = f'<Transform From="Transducer" To="Probe" Matrix="{files.matrix_text(rigid.compose((0, 40, 0)))}"/>'
    (both := tmp_path / "both.xml").write_text(fixed.read_text().replace("<Transform", f"{through}<Transform"))
    path = sweep(tmp_path / "a.igs.mha", by_transform)
    np.testing.assert_allclose(shifts_mm(open_sequence(path, calibration=both)), FOLLOWED, atol=0.15)
    for own in (by_transform, by_fields, lambda mm: {"DepthMm": 100 * mm}):
        frames = open_sequence(sweep(path, own), calibration=fixed)
        assert ["does not hold at this frame's depth" in frame.problem for frame in frames] == [False, True, True]


def test_a_pose_without_scale_takes_the_pixels_size_from_the_file_or_the_user(tmp_path):
    pose = rigid.compose((80, 15, 6), (0, 0, 90))
    path = files.write_plus(tmp_path / "a.igs.mha", speckle(2, 6, 7), [{"ImageToReferenceTransform": pose}] * 2, "UF")
    with pytest.raises(InputError, match="give the spacing"):
        open_sequence(path)
    given = next(iter(open_sequence(path, (0.5, 0.25))))
    path.write_bytes(path.read_bytes().replace(b"ElementSpacing = 1 1 1", b"ElementSpacing = 0.5 0.25 1"))
    for frame in (given, next(iter(open_sequence(path)))):
        # Pixel (2, 4) of the 7 wide "unmarked" image is (4, 4) of the marked one: 2 mm across and 1 mm down.
        assert frame.image.geometry.to_lps((2, 4, 0)) == pytest.approx((79, 17, 6))


@pytest.mark.parametrize("colour", [False, True])
def test_a_cine_saved_by_slicer_keeps_its_times_and_claims_no_anatomy(tmp_path, colour):
    import slicer

    scene, frames = slicer.vtkMRMLScene(), speckle(3, 1, 5, 6)
    sequence = scene.AddNode(slicer.vtkMRMLSequenceNode())
    for time_s, voxels in zip((0, 0.4, 1.5), frames, strict=True):
        node = slicer.vtkMRMLVectorVolumeNode() if colour else slicer.vtkMRMLScalarVolumeNode()
        slicer.util.updateVolumeFromArray(node, np.stack([voxels] * 3, axis=-1) if colour else voxels)
        node.SetSpacing(0.3, 0.3, 1)
        sequence.SetDataNodeAtValue(node, str(time_s))
    storage = scene.AddNode(slicer.vtkMRMLVolumeSequenceStorageNode())
    storage.SetFileName(str(tmp_path / "a.seq.nrrd"))
    assert storage.WriteData(sequence)
    read = list(open_sequence(tmp_path / "a.seq.nrrd"))
    assert [(frame.time_s, frame.image.patient_axes) for frame in read] == [(0, False), (0.4, False), (1.5, False)]
    assert np.array_equal([frame.image.voxels for frame in read], frames)


def test_a_volume_without_patient_axes_is_described_along_its_own():
    voxels = ndimage.gaussian_filter(speckle(40, 40, 40).astype(np.float32), 1.2)
    grid = Image.from_array(voxels, 1.0).moved(rigid.compose((0, 0, 0), (90, 0, 0))).geometry
    fixed, moving = (Image(each, grid, patient_axes=False) for each in (voxels, np.roll(voxels, 3, axis=1)))
    assert shift_in_words(register(fixed, moving, quality=False))[1] == "3.0 mm down in the image"
