"""Ultrasound DICOM: colours, regions, multi-frame volumes and folders."""

from io import BytesIO

import numpy as np
import PIL.Image
import pydicom
import pytest
import SimpleITK as sitk
from made_files import dicom_file, dicom_folder, item, region, speckle
from made_scenes import tissue
from pydicom import uid
from pydicom.pixels import convert_color_space

from USRegQALib import InputError, open_sequence, read_image, register
from USRegQALib.imaging import rigid
from USRegQALib.imaging.target import Box
from USRegQALib.io.reading import InputWarning

GREY = speckle(20, 30)
RGB = np.stack([GREY] * 3, axis=-1)
VOLUME = speckle(5, 20, 30)
CALIBRATED = {"SequenceOfUltrasoundRegions": [region(4, 2, 25, 15)]}
ACROSS, DOWN = np.array([0.6, 0.8, 0]), np.array([0, 0, -1.0])
POSITIONS = [(10, 20, 30) + 1.5 * k * np.cross(ACROSS, DOWN) for k in range(5)]


@pytest.mark.parametrize(
    ("pixels", "attributes"),
    [
        (GREY, {}),
        (GREY, {"syntax": uid.RLELossless}),
        (GREY, {"syntax": uid.DeflatedExplicitVRLittleEndian}),
        (GREY, {"syntax": uid.ImplicitVRLittleEndian}),
        (255 - GREY, {"colours": "MONOCHROME1"}),
        (2 * GREY.astype(np.uint16) + 20, {"RescaleSlope": 0.5, "RescaleIntercept": -10}),
        (RGB, {"colours": "RGB"}),
        (RGB, {"colours": "RGB", "PlanarConfiguration": 1, "PixelData": GREY.tobytes() * 3}),
        (convert_color_space(RGB, "RGB", "YBR_FULL"), {"colours": "YBR_FULL"}),
    ],
)
def test_every_encoding_gives_the_grey_version(tmp_path, pixels, attributes):
    image = read_image(dicom_file(tmp_path / "1.2.840.7", pixels, **CALIBRATED, **attributes))
    assert np.array_equal(image.voxels[0], GREY)


def test_a_palette_is_applied_before_the_picture_turns_grey(tmp_path):
    table = (257 * np.arange(255, -1, -1)).astype("<u2").tobytes()
    path = dicom_file(tmp_path / "a.dcm", 255 - GREY, "PALETTE COLOR", **CALIBRATED)
    dataset = pydicom.dcmread(path)
    for colour in ("Red", "Green", "Blue"):
        dataset.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        dataset.add_new(f"{colour}PaletteColorLookupTableData", "OW", table)
    dataset.save_as(path)
    assert np.array_equal(read_image(path).voxels[0], 257 * GREY.astype(int))


def test_the_tissue_region_gives_spacing_and_area_and_other_regions_do_not(tmp_path):
    trace = region(0, 16, 29, 19, (9, 9), RegionSpatialFormat=3, RegionDataType=3, PhysicalUnitsXDirection=4)
    colour_box = region(8, 8, 12, 12, (5, 5), RegionDataType=2)
    regions = [trace, colour_box, region(4, 2, 25, 15)]
    image = read_image(dicom_file(tmp_path / "a.dcm", GREY, SequenceOfUltrasoundRegions=regions))
    expected = np.zeros((20, 30), bool)
    expected[2:16, 4:26] = True
    assert image.spacing_mm[:2] == pytest.approx((0.2, 0.3))
    assert np.array_equal(image.tissue, expected)
    assert not image.patient_axes


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({}, "no calibration"),
        ({"PixelSpacing": [0, 0]}, "no calibration"),
        ({"PixelSpacing": [1, 1]}, "placeholder"),
        ({"SequenceOfUltrasoundRegions": [region(0, 0, 31, 19)], "PixelSpacing": [0.2, 0.2]}, "does not fit"),
        ({"SequenceOfUltrasoundRegions": [region(0, 0, 29, 19, PhysicalUnitsYDirection=0)]}, "no scale"),
        ({"SequenceOfUltrasoundRegions": [region(0, 0, 29, 19, (0, 0))]}, "no scale"),
    ],
)
def test_a_calibration_that_cannot_be_trusted_asks_for_the_spacing(tmp_path, attributes, cause):
    path = dicom_file(tmp_path / "a.dcm", GREY, **attributes)
    with pytest.raises(InputError, match=f"{cause}.*give the spacing"):
        read_image(path)
    assert read_image(path, 0.4).spacing_mm[:2] == pytest.approx(0.4)


def test_a_folder_of_oblique_slices_is_the_volume_that_itk_reads(tmp_path):
    folder = dicom_folder(tmp_path / "series", VOLUME, POSITIONS, (*ACROSS, *DOWN), SOPClassUID=uid.CTImageStorage)
    oracle = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(folder))
    (folder / "notes.txt").write_text("not a slice")
    image = read_image(folder)
    assert np.array_equal(image.voxels, sitk.GetArrayFromImage(oracle))
    assert image.geometry.to_lps((7, 3, 4)) == pytest.approx(oracle.TransformIndexToPhysicalPoint((7, 3, 4)))
    assert image.geometry.to_lps((10, 10, 0)) == pytest.approx((11.2, 21.6, 27))
    assert image.patient_axes


def test_slices_that_are_not_one_whole_volume_are_refused(tmp_path):
    def folder(name, positions=POSITIONS, **changed):
        made = dicom_folder(tmp_path / name, VOLUME[: len(positions)], positions, (*ACROSS, *DOWN))
        one = pydicom.dcmread(made / "IM98")
        one.update(changed)
        one.save_as(made / "IM98")
        return made

    (folder("emptied") / "IM95").write_bytes(b"")
    cut = folder("cut") / "IM95"
    cut.write_bytes(cut.read_bytes()[:400])
    (tmp_path / "nothing").mkdir()
    for made, cause in [
        (folder("gap", POSITIONS[:2] + POSITIONS[3:]), "one may be missing"),
        (folder("twice", [POSITIONS[0], *POSITIONS[:4]]), "there twice"),
        (folder("still", [POSITIONS[0]] * 5), "sequence of 5 frames"),
        (folder("two", SeriesInstanceUID="1.2.4"), "2 DICOM series"),
        (folder("fanned", ImageOrientationPatient=[1, 0, 0, 0, 0, -1]), "not parallel"),
        (folder("zoomed", PixelSpacing=[0.5, 0.5]), "differ in size or spacing"),
        (tmp_path / "emptied", "IM95 is empty"),
        (tmp_path / "cut", "IM95"),
        (tmp_path / "nothing", "no DICOM images"),
    ]:
        with pytest.raises(InputError, match=cause):
            read_image(made)


@pytest.mark.parametrize(("group", "frame", "patient_axes"), [("", "Patient", True), ("Volume", "Volume", False)])
def test_an_enhanced_volume_is_sorted_by_its_frames_positions(tmp_path, group, frame, patient_axes):
    def enhanced(order):
        shared = item(PixelMeasuresSequence=[item(PixelSpacing=[0.3, 0.2])])
        shared.update({f"PlaneOrientation{group}Sequence": [item(**{f"ImageOrientation{frame}": [*ACROSS, *DOWN]})]})
        places = [item(**{f"ImagePosition{frame}": POSITIONS[k].round(6).tolist()}) for k in order]
        frames = [item(**{f"PlanePosition{group}Sequence": [place]}) for place in places]
        groups = {"SharedFunctionalGroupsSequence": [shared], "PerFrameFunctionalGroupsSequence": frames}
        return dicom_file(tmp_path / "a.dcm", VOLUME[order], SOPClassUID=uid.EnhancedUSVolumeStorage, **groups)

    image = read_image(enhanced([3, 0, 4, 1, 2]))
    assert np.array_equal(image.voxels, VOLUME)
    assert image.geometry.to_lps((10, 10, 2)) == pytest.approx(POSITIONS[2] + 2 * ACROSS + 3 * DOWN)
    assert image.patient_axes == patient_axes
    with pytest.raises(InputError, match="sequence of 2 frames"):
        read_image(enhanced([0, 1, 2, 0, 1, 2]))


def test_classic_frames_are_slices_only_if_the_file_or_the_user_says_so(tmp_path):
    image = read_image(dicom_file(tmp_path / "stepped.dcm", VOLUME, SpacingBetweenSlices=2.5, **CALIBRATED))
    assert (image.spacing_mm, image.patient_axes) == (pytest.approx((0.2, 0.3, 2.5)), False)
    silent = dicom_file(tmp_path / "silent.dcm", VOLUME, **CALIBRATED)
    with pytest.raises(InputError, match="give three spacings"):
        read_image(silent, 0.2)
    assert np.array_equal(read_image(silent, (0.2, 0.2, 1)).voxels, VOLUME)
    with pytest.raises(InputError, match="usregqa track"):
        read_image(dicom_file(tmp_path / "cine.dcm", VOLUME, FrameTime=33, **CALIBRATED), (0.2, 0.2, 1))


def test_slices_without_positions_follow_their_numbers_and_none_may_be_missing(tmp_path):
    for k, pixels in enumerate(VOLUME):
        dicom_file(tmp_path / f"{8 + k}.dcm", pixels, InstanceNumber=8 + k, SpacingBetweenSlices=5, **CALIBRATED)
    assert np.array_equal(read_image(tmp_path).voxels, VOLUME)
    (tmp_path / "10.dcm").unlink()
    with pytest.raises(InputError, match="one may be missing"):
        read_image(tmp_path)


def test_a_compression_that_nothing_decodes_is_named(tmp_path):
    dataset = pydicom.dcmread(dicom_file(tmp_path / "a.dcm", GREY, syntax=uid.RLELossless, **CALIBRATED))
    dataset.file_meta.TransferSyntaxUID = uid.MPEG2MPML
    dataset.save_as(tmp_path / "a.dcm")
    with pytest.raises(InputError, match="compressed as MPEG2"):
        read_image(tmp_path / "a.dcm")


def test_the_public_palette_image_has_its_regions_spacing_and_area(data):
    image = read_image(data / "formats" / "OBXXXX1A.dcm")
    rows, columns = np.nonzero(image.tissue)
    assert image.spacing_mm[:2] == pytest.approx(0.2623, abs=1e-4)
    assert (columns.min(), columns.max(), rows.min(), rows.max()) == (120, 799, 60, 518)
    through_gdcm = sitk.GetArrayFromImage(sitk.ReadImage(data / "formats" / "OBXXXX1A.dcm")) @ (0.299, 0.587, 0.114)
    assert np.corrcoef(image.voxels.ravel(), through_gdcm.ravel())[0, 1] > 0.9999


def test_the_public_planar_image_asks_for_a_spacing_on_each_axis(data):
    path = data / "formats" / "color-pl.dcm"
    with pytest.raises(InputError, match="give the spacing"):
        read_image(path)
    with pytest.warns(InputWarning, match="not square"):
        read_image(path, 0.3)
    through_gdcm = sitk.GetArrayFromImage(sitk.ReadImage(path)) @ (0.299, 0.587, 0.114)
    assert np.abs(read_image(path, (0.3, 0.4)).voxels - through_gdcm).max() <= 0.51


@pytest.mark.parametrize(
    ("syntax", "encoder", "colours"),
    [
        (uid.JPEGBaseline8Bit, {"format": "JPEG", "quality": 100, "subsampling": "4:2:2"}, "YBR_FULL_422"),
        (uid.JPEG2000Lossless, {"format": "JPEG2000", "no_jp2": True}, "RGB"),
    ],
)
def test_jpeg_frames_give_their_luma(tmp_path, syntax, encoder, colours):
    picture, encoded = PIL.Image.fromarray(np.stack([64 + GREY // 2, 32 + GREY // 2, 90 + GREY // 2], -1)), BytesIO()
    picture.save(encoded, **encoder)
    dataset = pydicom.dcmread(dicom_file(tmp_path / "a.dcm", RGB, "RGB", uid.RLELossless, **CALIBRATED))
    dataset.file_meta.TransferSyntaxUID, dataset.PhotometricInterpretation = syntax, colours
    dataset.PixelData = pydicom.encaps.encapsulate([encoded.getvalue()])
    dataset.save_as(tmp_path / "a.dcm")
    assert read_image(tmp_path / "a.dcm").voxels[0] == pytest.approx(np.asarray(picture.convert("L"), int), abs=2)


def test_one_spacing_for_a_cine_whose_pixels_are_not_square_is_doubted(tmp_path):
    path = dicom_file(tmp_path / "cine.dcm", speckle(3, 8, 10), FrameTime=40, PixelAspectRatio=[4, 3])
    with pytest.warns(InputWarning, match="not square"):
        open_sequence(path, 0.5)


@pytest.mark.parametrize(("other", "differ"), [("AB12 ", False), ("", False), ("ab13", True)])
def test_images_with_different_patient_ids_are_not_accepted(tmp_path, other, differ):
    fixed, moving = (
        read_image(dicom_file(tmp_path / f"{n}.dcm", tissue(down_mm=1.3 * n), PatientID=name), 0.4)
        for n, name in enumerate(("ab12", other))
    )
    result = register(fixed, moving, Box(rigid.compose((24, 20, 0)), (24, 24, 1)))
    assert result.verdict == ("review" if differ else "accept")
    assert ("different DICOM patient IDs" in result.reasons[0]) == differ
    assert "ab1" not in f"{result.to_dict()} {fixed}".lower()


def test_an_image_carries_what_its_headers_state_and_shows_none_of_it(tmp_path):
    stated = {"PatientID": "Ab 7", "PatientName": "Müller^Jo", "SpecificCharacterSet": "ISO_IR 100"}
    stated |= {"FrameOfReferenceUID": "1.2.9", "StudyInstanceUID": "1.2.8", "PatientPosition": "FFS"}
    stated |= {"StudyDate": "20240101", "StudyTime": "0800", "ContentDate": "20240305", "ContentTime": "141500.5"}
    image = read_image(dicom_folder(tmp_path, speckle(3, 4, 5), [(0, 0, k) for k in range(3)], **stated), 0.4)
    source = image.dicom
    assert (source.frame_of_reference_uid, source.study_uid, source.series_uid) == ("1.2.9", "1.2.8", "1.2.3")
    assert (source.patient_position, source.modality) == ("FFS", "US")
    assert f"{source.acquisition_date} {source.acquisition_time}" == "2024-03-05 14:15:00.500000"
    headers = map(pydicom.dcmread, tmp_path.iterdir())
    assert set(source.instances) == {(each.SOPClassUID, each.SOPInstanceUID) for each in headers}
    assert dict(source.patient_and_study).items() >= {"PatientID": "Ab 7", "PatientName": "Müller^Jo"}.items()
    assert not any(word in repr(image) + repr(source) for word in ("Müller", "Ab 7", "1.2.9", "2024"))
