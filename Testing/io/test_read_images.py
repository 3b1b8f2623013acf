"""NRRD, MetaImage, NIfTI and pictures: voxels, where they lie, and spacings that cannot be trusted."""

import gzip
import struct

import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from made_files import itk_file, nrrd_file, speckle
from scipy.spatial.transform import Rotation

from USRegQALib import Fan, Image, InputError, read_image, write_image

pytestmark = pytest.mark.filterwarnings("error::USRegQALib.io.reading.InputWarning")
OBLIQUE = Rotation.from_euler("xyz", (20, -35, 50), degrees=True).as_matrix() * (1, -1, 1)
VOLUME = speckle(4, 5, 6)


@pytest.mark.parametrize("ending", ["nrrd", "nhdr", "mha", "mhd", "nii", "nii.gz"])
@pytest.mark.parametrize("compress", [False, True])
def test_an_oblique_flipped_anisotropic_volume_lies_where_itk_puts_it(tmp_path, ending, compress):
    path = itk_file(tmp_path / f"a.{ending}", VOLUME, (0.5, 0.7, 2), (10, -20, 30), OBLIQUE, compress=compress)
    image = read_image(path)
    assert np.array_equal(image.voxels, VOLUME)
    assert image.geometry.to_lps((5, 1, 3)) == pytest.approx(
        sitk.ReadImage(path).TransformIndexToPhysicalPoint((5, 1, 3))
    )
    assert image.patient_axes


@pytest.mark.parametrize("ending", ["nrrd", "mha", "nii.gz"])
@pytest.mark.parametrize("name", ["Müller 前立腺 (day 1).{}", "SCAN.{}"])
def test_names_in_any_script_and_letter_case_work(tmp_path, ending, name):
    path = tmp_path / "Übung 超音波" / name.format(ending)
    write_image(path, Image.from_array(VOLUME, 0.5))
    path = path.rename(path.with_name(path.name.upper()) if name.startswith("SCAN") else path)
    assert np.array_equal(read_image(str(path)).voxels, VOLUME)


def test_ras_becomes_lps_and_centimetres_become_millimetres(tmp_path):
    lines = [
        "space: right-anterior-superior",
        "space directions: (0.1,0,0) (0,0.2,0) (0,0,0.3)",
        "space origin: (1,2,3)",
    ]
    image = read_image(nrrd_file(tmp_path / "a.nrrd", VOLUME, *lines, 'space units: "cm" "cm" "cm"'))
    assert image.geometry.to_lps((1, 1, 1)) == pytest.approx((-11, -22, 33))


def test_a_compressed_big_endian_nrrd_is_not_taken_for_damaged(tmp_path):
    header = "NRRD0004\ntype: ushort\ndimension: 3\nsizes: 6 5 4\nspacings: 2 2 2\nendian: big\nencoding: gzip\n\n"
    (tmp_path / "a.nrrd").write_bytes(header.encode() + gzip.compress(VOLUME.astype(">u2").tobytes()))
    assert np.array_equal(read_image(tmp_path / "a.nrrd").voxels, VOLUME)


@pytest.mark.parametrize(
    ("space", "expected"),
    [("LPS", (1.1, 2.2, 3.3)), ("RAS", (-1.1, -2.2, 3.3)), ("left-anterior-superior", (1.1, -2.2, 3.3))],
)
def test_each_of_nrrds_patient_spaces_is_read_as_its_name_says(tmp_path, space, expected):
    lines = [f"space: {space}", "space directions: (0.1,0,0) (0,0.2,0) (0,0,0.3)", "space origin: (1,2,3)"]
    assert read_image(nrrd_file(tmp_path / "a.nrrd", VOLUME, *lines)).geometry.to_lps((1, 1, 1)) == pytest.approx(
        expected
    )


def test_units_that_itk_passes_over_are_converted_or_refused(tmp_path):
    path = itk_file(tmp_path / "a.mha", VOLUME, (0.05,) * 3)
    path.write_bytes(path.read_bytes().replace(b"ElementType", b"DistanceUnits = cm\nElementType"))
    assert read_image(path).spacing_mm == pytest.approx(0.5)
    path = nrrd_file(tmp_path / "a.nrrd", VOLUME, "spacings: 500 500 500", 'units: "um" "um" "um"')
    assert read_image(path).spacing_mm == pytest.approx(0.5)
    with pytest.raises(InputError, match="units of length"):
        read_image(nrrd_file(path, VOLUME, "spacings: 1 1 1", 'units: "in" "in" "in"'))


def test_a_flat_nrrd_in_a_space_of_three_axes_is_a_slice_in_that_space(tmp_path):
    lines = ("space: RAS", "space directions: (2,0,0) (0,0,3)", "space origin: (1,2,3)")
    image = read_image(nrrd_file(tmp_path / "a.nrrd", VOLUME[0], *lines))
    assert np.array_equal(image.voxels, VOLUME[:1]) and image.patient_axes
    assert image.geometry.to_lps((4, 2, 0)) == pytest.approx((-9, -2, 9))


def test_a_sheared_nifti_is_refused_as_such(tmp_path):
    contents = bytearray(itk_file(tmp_path / "a.nii", VOLUME).read_bytes())
    contents[252:254], contents[284:288] = bytes(2), struct.pack("f", 0.4)  # No qform, and a shear in the sform.
    (tmp_path / "a.nii").write_bytes(contents)
    with pytest.raises(InputError, match="sheared grid"):
        read_image(tmp_path / "a.nii")


def test_a_nifti_in_metres_is_read_in_millimetres(tmp_path):
    path = itk_file(tmp_path / "a.nii", VOLUME, (0.0005,) * 3)
    path.write_bytes(path.read_bytes()[:123] + b"\x01" + path.read_bytes()[124:])
    assert read_image(path).spacing_mm == pytest.approx(0.5)


@pytest.mark.parametrize("ending", ["nrrd", "mha", "nii.gz"])
@pytest.mark.parametrize("patient_axes", [True, False])
@given(
    turn=st.tuples(*[st.floats(-180, 180)] * 3),
    shape=st.tuples(st.integers(1, 3), st.integers(2, 4), st.integers(2, 4)),
    dtype=st.sampled_from(["bool", "uint8", "int16", ">u2", "float32", "float64"]),
)
def test_what_is_written_is_read_back(tmp_path_factory, ending, patient_axes, turn, shape, dtype):
    direction = Rotation.from_euler("xyz", turn, degrees=True).as_matrix()
    placed = Image.from_array(speckle(*shape).astype(dtype), (0.3, 0.4, 1.5), (5, -6, 7), direction)
    path = tmp_path_factory.getbasetemp() / f"written.{ending}"
    write_image(path, Image(placed.voxels, placed.geometry, patient_axes=patient_axes))
    image = read_image(path)
    assert np.array_equal(image.voxels, placed.voxels)
    assert image.geometry.index_to_lps == pytest.approx(placed.geometry.index_to_lps, abs=1e-3)
    assert image.patient_axes == patient_axes


def test_what_a_format_cannot_hold_is_refused(tmp_path):
    sheared = Image.from_array(VOLUME, 1, direction=[[1, 0.3, 0], [0, 1, 0], [0, 0, 1]])
    for name, image, cause in [
        ("a.nii", sheared, "sheared"),
        ("a.png", sheared, "must end in"),
        ("a.nrrd", Image(VOLUME, Fan(10, 1, -5, 1)), "scan-converted"),
    ]:
        with pytest.raises(InputError, match=cause):
            write_image(tmp_path / name, image)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "P", "I;16"])
@pytest.mark.parametrize("ending", ["png", "tif"])
def test_a_picture_in_any_colour_mode_is_its_grey_version(tmp_path, mode, ending):
    grey = speckle(5, 6)
    picture = PIL.Image.fromarray(grey).convert(mode)
    if mode == "P":  # Indices that are not the grey values.
        picture = PIL.Image.frombytes("P", (6, 5), (255 - grey).tobytes())
        picture.putpalette(np.repeat(np.arange(255, -1, -1), 3).tolist())
    picture.save(tmp_path / f"a.{ending}")
    image = read_image(tmp_path / f"a.{ending}", (0.1, 0.2))
    assert np.array_equal(image.voxels[0], grey)
    assert image.spacing_mm[:2] == pytest.approx((0.1, 0.2))
    assert not image.patient_axes


@pytest.mark.parametrize("ending", ["nrrd", "mha", "nii"])
def test_colour_becomes_the_luma_that_pillow_gives(tmp_path, ending):
    rgb = speckle(5, 6, 3)
    image = read_image(itk_file(tmp_path / f"a.{ending}", rgb, (0.2, 0.2), colour=True))
    assert image.voxels[0] == pytest.approx(np.asarray(PIL.Image.fromarray(rgb).convert("L"), int), abs=1)
    assert not image.patient_axes


def without_spacing(folder):
    PIL.Image.fromarray(VOLUME[0]).save(folder / "printed.png", dpi=(300, 300))
    yield folder / "printed.png"
    yield itk_file(folder / "converted-picture.nrrd", VOLUME[0])
    yield itk_file(folder / "saved-by-slicer.nrrd", VOLUME[:1])
    yield nrrd_file(folder / "bare.nrrd", VOLUME)
    yield nrrd_file(folder / "partial.nrrd", VOLUME, "spacings: 0.5 0.5 nan")
    yield itk_file(folder / "plus.mha", VOLUME[:1], origin=(1, 2, 3), UltrasoundImageOrientation="MF")
    bare = itk_file(folder / "bare.mha", VOLUME)
    bare.write_bytes(bare.read_bytes().replace(b"ElementSpacing = 1 1 1\n", b""))
    yield bare
    zeroed = itk_file(folder / "zeroed.nii", VOLUME, origin=(1, 2, 3))
    zeroed.write_bytes(zeroed.read_bytes()[:80] + struct.pack("3f", 0, 0, 0) + zeroed.read_bytes()[92:])
    yield zeroed


def test_a_file_with_no_real_spacing_gives_millimetres_only_with_the_users(tmp_path):
    for path in without_spacing(tmp_path):
        with pytest.raises(InputError, match="give the spacing"):
            read_image(path)
        assert read_image(path, 0.25).spacing_mm[:2] == pytest.approx(0.25)


def test_a_volume_of_1_mm_works_but_needs_the_users_word_if_nothing_places_it(tmp_path):
    assert read_image(itk_file(tmp_path / "true.nrrd", VOLUME, origin=(-3, 4, 5))).spacing_mm == pytest.approx(1)
    doubtful = itk_file(tmp_path / "doubtful.nrrd", VOLUME)
    for path in (doubtful, itk_file(tmp_path / "slice.nrrd", VOLUME[:1], origin=(-3, 4, 5))):
        with pytest.raises(InputError, match=r"may be a placeholder.*--spacing.*even if it is 1"):
            read_image(path)
    assert read_image(doubtful, 1).spacing_mm == pytest.approx(1)


def test_a_given_spacing_keeps_origin_and_orientation_and_follows_a_slice_in_any_plane(tmp_path):
    image = read_image(itk_file(tmp_path / "a.nrrd", VOLUME[:, :1], (2, 2, 2), (1, 2, 3), OBLIQUE), (0.1, 0.3))
    assert image.geometry.to_lps((10, 0, 10)) == pytest.approx(OBLIQUE @ (1, 0, 3) + (1, 2, 3))


@pytest.mark.parametrize("spacing", [0, -1, np.nan, np.inf, (1, 2), (1, 2, 3, 4), (), "wide", [[1, 2], 3]])
def test_an_impossible_spacing_is_refused(tmp_path, spacing):
    with pytest.raises(InputError, match="positive number"):
        read_image(itk_file(tmp_path / "a.nrrd", VOLUME), spacing)


def test_sequences_are_not_taken_for_volumes_or_for_colour(tmp_path):
    series = sitk.JoinSeries([sitk.GetImageFromArray(VOLUME)] * 3)
    sitk.WriteImage(series, tmp_path / "4d.nii.gz")
    nrrd_file(tmp_path / "three.seq.nrrd", speckle(4, 5, 6, 3), "kinds: list domain domain domain")
    nrrd_file(tmp_path / "timed.nrrd", speckle(3, 5, 6), "kinds: domain domain time", "spacings: 0.2 0.2 0.1")
    itk_file(tmp_path / "old-plus.mha", speckle(3, 5, 6), Seq_Frame0000_Timestamp=1, Seq_Frame0001_Timestamp=2)
    frames = [PIL.Image.fromarray(each) for each in speckle(3, 5, 6)]
    frames[0].save(tmp_path / "animated.png", save_all=True, append_images=frames[1:])
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=r"sequence of 3 frames .* `usregqa track`"):
            read_image(path, 0.5)


@pytest.mark.parametrize(
    ("name", "frames"),
    [
        ("BoneUltrasound_L14.igs.mha", 21),
        ("NwirePhantomFreehand.igs.nrrd", 97),
        ("WaterTankBottomTranslationCombined.igs.mha", 201),
        ("examples_ybr_color.dcm", 30),
    ],
)
def test_public_sequences_are_refused_as_volumes(data, name, frames):
    with pytest.raises(InputError, match=f"sequence of {frames} frames"):
        read_image(data / "formats" / name, 0.2)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("formats/BkCurvilinearScanConvertedData.igs.mha", (1, 400, 600)),
        ("formats/ColorNrrdSample.igs.nrrd", (1, 648, 1152)),
        ("hc18/000_HC.png", (1, 540, 800)),
    ],
)
def test_public_uncalibrated_frames_ask_for_the_spacing(data, name, shape):
    with pytest.raises(InputError, match="give the spacing"):
        read_image(data / name)
    image = read_image(data / name, 0.2)
    assert (image.voxels.shape, image.patient_axes) == (shape, False)


def test_the_public_liver_is_a_true_1_mm_volume(data):
    image = read_image(data / "liver" / "even.mha")
    assert (image.spacing_mm.tolist(), image.size.tolist(), image.patient_axes) == ([1, 1, 1], [254, 197, 155], True)


def test_a_packed_nifti_never_gets_the_voxels_of_its_unpacked_namesake(tmp_path):
    packed = itk_file(tmp_path / "scan.nii.gz", speckle(4, 5, 6), (2, 2, 2))
    plain = itk_file(tmp_path / "scan.nii", other := speckle(4, 5, 6, seed=1), (3, 3, 3))
    assert np.array_equal(read_image(packed).voxels, speckle(4, 5, 6))
    assert read_image(packed).spacing_mm == pytest.approx(2)
    assert np.array_equal(read_image(plain).voxels, other)
