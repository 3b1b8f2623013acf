"""Structure sets and DICOM segmentations as targets."""

import re

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from made_exports import PLANNING_FRAME, ball, edit, ring, run_tool, save, series, structure_set, text
from made_files import dicom_file, item, region, speckle
from pydicom import uid
from pydicom.data import get_testdata_file

from USRegQALib import Grid, Image, InputError, read_image, read_target
from USRegQALib.imaging import rigid
from USRegQALib.imaging.contours import contour_mask
from USRegQALib.imaging.resample import target_mask

FIXED = Image.from_array(np.ones((4, 4, 4)), 1.5)
HEIGHTS = np.arange(-30, 31, 3.0) + 0.4


def square(low, high, z):
    return np.array([(low, low, z), (high, low, z), (high, high, z), (low, high, z)], float)


def volume(mask):
    return mask.voxels.sum() * abs(np.linalg.det(mask.geometry.index_to_lps))


def centre(mask):
    return mask.geometry.to_lps(np.argwhere(mask.voxels).mean(axis=0)[::-1])


def holds(mask, *points):
    return [bool(target_mask(mask, Grid.of(0.01, point), (1, 1, 1)).item()) for point in points]


def on_grid(mask, like):
    return target_mask(mask, like.geometry, like.size)


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


SHAPES = {
    "ball": ball((3, -5, 1), 22, HEIGHTS),
    "shell": [*ball((0, 0, 0), 26, HEIGHTS), *ball((2, 1, 0), 14, HEIGHTS)],
    "lobes": [*ball((-16, 4, -6), 13, HEIGHTS), *ball((15, -9, 8), 14, HEIGHTS)],
    "stacked": [ring((5, 5, z), 15) for z in (*HEIGHTS[2:6], *HEIGHTS[12:15])],
}


def test_plastimatch_draws_the_same_structures_on_the_cts_coarser_slices(tmp_path):
    ct = series(tmp_path / "ct", np.zeros((21, 100, 100), np.int16), (-39.6, -39.6, HEIGHTS[0]), (0.8, 0.8, 3), "CT")
    path = structure_set(tmp_path / "RS.dcm", SHAPES)
    arguments = "--input", path, "--referenced-ct", ct, "--output-prefix", tmp_path / "masks", "--xor-contours"
    run_tool("plastimatch", "convert", *arguments)
    fine = Image.from_array(np.ones((132, 160, 160)), 0.5, (-39.7, -39.7, -32.35))
    for name in SHAPES:
        ours, theirs = read_target(path, fine, name), read_image(tmp_path / "masks" / f"{name}.mha")
        assert dice(on_grid(ours, theirs), theirs.voxels > 0) > 0.99, name
        assert dice(on_grid(ours, fine), on_grid(theirs, fine)) > 0.97, name


def test_holes_islands_keyholes_and_repeats_have_the_areas_worked_out_on_paper(tmp_path):
    keyhole = [(0, 0), (20, 0), (20, 20), (0, 20), (0, 0), (5, 5), (5, 15), (15, 15), (15, 5), (5, 5)]
    cases = {
        "hole": (lambda z: [square(5, 15, z), square(0, 20, z)], 300),
        "wound back": (lambda z: [square(0, 20, z), square(5, 15, z)[::-1]], 300),
        "island": (lambda z: [square(8, 12, z), square(0, 20, z), square(5, 15, z)], 316),
        "keyhole": (lambda z: [np.array([(x, y, z) for x, y in keyhole], float)], 300),
        "closed again": (lambda z: [square(0, 20, z)[[0, 1, 2, 3, 0]]], 400),
        "twice": (lambda z: [square(0, 20, z)] * 2, 400),
        "overlap": (lambda z: [square(0, 20, z), square(10, 30, z)], 700),
        "specks": (lambda z: [square(0, 20, z), square(30, 31, z)[:1], square(30, 31, z)[:2]], 400),
    }
    drawn = {name: [each for z in (0, 2.5, 5) for each in draw(z)] for name, (draw, _) in cases.items()}
    path = structure_set(tmp_path / "RS", drawn)
    for name, (_, area) in cases.items():
        assert volume(read_target(path, FIXED, name)) == pytest.approx(7.5 * area, rel=0.01), name
    exclusive = structure_set(tmp_path / "xor", drawn, kind="CLOSEDPLANAR_XOR")
    assert volume(read_target(exclusive, FIXED, "overlap")) == pytest.approx(7.5 * 600, rel=0.01)


def test_each_contour_fills_its_own_slice_of_an_uneven_ct_and_no_gap(tmp_path):
    slices = [-20, -15, -10, -8, -6, -4, -2, 3, 8]
    drawn = {"uneven": slices[1:-1], "apart": [-10, -8, -4, -2], "lone": [3]}
    structures = {name: [square(0, 10, z) for z in heights] for name, heights in drawn.items()}
    path = structure_set(tmp_path / "RS.dcm", structures | {"body": [square(-9, 30, z) for z in slices]})
    for name, height in (("uneven", 23), ("apart", 11), ("lone", 5)):
        assert volume(read_target(path, FIXED, name)) == pytest.approx(100 * height, rel=0.02), name
    assert holds(read_target(path, FIXED, "apart"), (5, 5, -7.5), (5, 5, -6), (5, 5, -4.5)) == [True, False, True]
    alone = structure_set(tmp_path / "alone.dcm", {"apart": [square(0, 10, z) for z in (0, 2, 4, 20, 22)]})
    assert volume(read_target(alone, FIXED)) == pytest.approx(1000, rel=0.01)


@given(st.tuples(*[st.floats(-180, 180)] * 3), st.tuples(*[st.floats(-900, 900)] * 3))
def test_contours_on_any_planes_keep_their_volume_and_their_centre(rotation_deg, shift_mm):
    matrix = rigid.compose(shift_mm, rotation_deg)
    contours = [rigid.apply(matrix, ring((0, 0, z), 12)).round(2) for z in (-4, -2, 0, 2, 4)]
    mask = contour_mask(contours, "It")
    assert volume(mask) == pytest.approx(np.pi * 144 * 10, rel=0.015)
    assert centre(mask) == pytest.approx(shift_mm, abs=0.1)


@pytest.mark.filterwarnings("ignore:The value for the data element")
def test_a_contour_too_long_for_its_value_representation_is_read(tmp_path):
    contours = [ring((100, 100, z), 20, 4000) for z in (0, 2)]
    path = structure_set(tmp_path / "RS.dcm", {"fine": contours}, syntax=uid.ExplicitVRLittleEndian)
    assert volume(read_target(path, FIXED)) == pytest.approx(np.pi * 400 * 4, rel=0.01)


def test_a_structure_is_chosen_by_name_or_number_and_each_refusal_says_what_there_is(tmp_path):
    small, large = ([square(0, side, z) for z in (0, 1)] for side in (10, 20))
    structures = {"ptv": small, "PTV": large, "Hüfte": large, "Empty": [], "Iso": [np.zeros((1, 3))]}
    path = structure_set(tmp_path / "a" / "RS.dcm", structures)
    for name, area in (("ptv", 100), ("PTV", 400), (" hüfte", 400), ("10", 100)):
        assert volume(read_target(tmp_path, FIXED, name)) == pytest.approx(2 * area, rel=0.01)
    for name, cause in (
        (None, "several structures: name one of 'ptv', 'PTV', 'Hüfte' "),
        ("Liver", "no structure named 'Liver'"),
        ("Ptv", "2 structures named"),
        ("Empty", "has no contours"),
        ("Iso", "points or lines"),
    ):
        with pytest.raises(InputError, match=cause):
            read_target(path, FIXED, name)
    (tmp_path / "copy.dcm").write_bytes(path.read_bytes())
    assert read_target(tmp_path, FIXED, "ptv").voxels.any()
    structure_set(tmp_path / "newer.dcm", {"ptv": large})
    with pytest.raises(InputError, match=r"2 structures named 'ptv'.*newer\.dcm"):
        read_target(tmp_path, FIXED, "ptv")
    with pytest.raises(InputError, match="patient's coordinates, which the image lacks"):
        read_target(path, Image.from_array(np.ones((9, 9)), 0.5), "ptv")
    with pytest.raises(InputError, match="no image, but a DICOM structure set"):
        read_image(path)


def test_a_structure_set_that_is_cut_short_never_gives_part_of_a_target(tmp_path):
    whole = structure_set(tmp_path / "RS.dcm", {"ball": SHAPES["ball"]}).read_bytes()
    items = [found.start() for found in re.finditer(b"\xfe\xff\0\xe0", whole)]
    for size in (*items, *np.linspace(140, len(whole) - 200, 20).astype(int)):
        (tmp_path / "cut.dcm").write_bytes(whole[:size])
        with pytest.raises(InputError):
            read_target(tmp_path / "cut.dcm", FIXED, "ball")


def test_pydicoms_sample_structure_set_without_a_preamble_is_read():
    mask = read_target(get_testdata_file("rtstruct.dcm", download=False), FIXED, "patient")
    assert volume(mask) == pytest.approx(400 * 300 * 30, rel=0.02)


LABELS = np.zeros((8, 7, 9), np.uint8)
LABELS[[1, 2, 6], 2:5, 1:4], LABELS[2:5, 1:6, 5:8] = 1, 2
TILT = rigid.compose((40, -70, 12), (20, -10, 35)) @ np.diag([0.6, 0.9, 2.5, 1])


def segmentation(path, kind, **attributes):
    """Its frames are shuffled, and the empty ones are left out."""
    pairs = [(k, label) for k in range(8) for label in ((0,) if kind == "LABELMAP" else (1, 2))]
    pairs = [pairs[n] for n in np.random.default_rng(0).permutation(len(pairs))]
    frames = {(k, label): LABELS[k] == label if label else LABELS[k] for k, label in pairs}
    frames = {key: frame for key, frame in frames.items() if frame.any()}
    pixels = np.array(list(frames.values()), np.uint8)
    groups = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=text(rigid.apply(TILT, (0, 0, k))))],
            SegmentIdentificationSequence=[item(ReferencedSegmentNumber=label)] * bool(label),
        )
        for k, label in frames
    ]
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=text((TILT[:3, :2] / (0.6, 0.9)).T))],
        PixelMeasuresSequence=[item(PixelSpacing=[0.9, 0.6], SliceThickness=4)],
    )
    if kind == "BINARY":
        packed = np.packbits(pixels, bitorder="little").tobytes()
        attributes |= {"PixelData": packed + b"\0" * (len(packed) % 2), "BitsAllocated": 1, "BitsStored": 1}
    elif kind == "FRACTIONAL":
        pixels, attributes["MaximumFractionalValue"] = 40 + 20 * pixels, 100
    return save(
        path,
        uid.SegmentationStorage,
        "SEG",
        uid.ExplicitVRLittleEndian,
        pixels,
        SegmentationType=kind,
        FrameOfReferenceUID=PLANNING_FRAME,
        SegmentSequence=[item(SegmentNumber=n, SegmentLabel=name) for n, name in ((1, "Seeds"), (2, "Prostate"))],
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=groups,
        **attributes,
    )


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_each_kind_of_segmentation_gives_its_segments_voxel_for_voxel(tmp_path, kind):
    path, like = segmentation(tmp_path / "SEG.dcm", kind), Image(LABELS, Grid(TILT))
    for name, label in (("Seeds", 1), ("prostate", 2), ("2", 2)):
        assert np.array_equal(on_grid(read_target(path, like, name), like), label == LABELS)
    with pytest.raises(InputError, match="name one of 'Seeds', 'Prostate'"):
        read_target(path, like)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError):
        [read_target(path, like, name) for name in ("Seeds", "Prostate")]


def test_a_segmentation_of_an_untracked_picture_lies_on_its_pixels(tmp_path):
    picture = dicom_file(tmp_path / "us.dcm", speckle(7, 9), SequenceOfUltrasoundRegions=[region(0, 0, 8, 6)])
    fixed, instance = read_image(picture), pydicom.dcmread(picture).SOPInstanceUID

    def drawn_on(source):
        derived = item(SourceImageSequence=[item(ReferencedSOPInstanceUID=source)])
        return [item(DerivationImageSequence=[derived])]

    attributes = {"SegmentSequence": [item(SegmentNumber=1, SegmentLabel="Head")], "SegmentationType": "FRACTIONAL"}
    attributes["PerFrameFunctionalGroupsSequence"] = drawn_on(instance)
    path = save(
        tmp_path / "SEG.dcm", uid.SegmentationStorage, "SEG", pixels=255 * (LABELS[1] > 0).view("u1"), **attributes
    )
    mask = read_target(path, fixed)
    assert mask.geometry is fixed.geometry and np.array_equal(mask.voxels[0], LABELS[1])
    edit(path, PerFrameFunctionalGroupsSequence=drawn_on("1.2.3.4"))
    with pytest.raises(InputError, match="drawn on another image"):
        read_target(path, fixed)


def test_a_series_of_mask_slices_is_still_a_mask(tmp_path):
    mask = read_target(series(tmp_path / "mask", LABELS), FIXED, "2")
    reader = sitk.ImageSeriesReader()
    reader.SetFileNames(reader.GetGDCMSeriesFileNames(str(tmp_path / "mask")))
    assert np.array_equal(mask.voxels, sitk.GetArrayFromImage(reader.Execute()) == 2)
