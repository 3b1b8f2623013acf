"""Every way in which a header may lay out its voxels, against ITK's readers, and the same for every use of a file."""

import bz2
import gzip
import struct

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from made_files import itk_file, nrrd_file, speckle

from USRegQALib import Image, InputError, open_sequence, read_image, read_target
from USRegQALib.io.units import seconds_per_index

VOXELS = speckle(4, 5, 6).astype("<i2") - 99
RAW, TEXT = VOXELS.tobytes(), " ".join(map(str, VOXELS.ravel())).encode()
NRRD = {"type": "short", "dimension": 3, "sizes": "6 5 4", "endian": "little", "encoding": "raw", "spacings": "2 3 4"}
META = {"NDims": 3, "DimSize": "6 5 4", "ElementType": "MET_SHORT", "ElementSpacing": "2 3 4"}
IN_LPS = {"spacings": None, "space": "LPS", "space directions": "(0,2,0) (3,0,0) (0,0,4)", "space origin": "(1,2,3)"}


def assert_read_as_by_itk(path):
    image, expected = read_image(path), sitk.ReadImage(path)
    assert image.voxels.dtype == sitk.GetArrayViewFromImage(expected).dtype
    np.testing.assert_allclose(image.voxels, sitk.GetArrayFromImage(expected), rtol=1e-6)
    assert image.geometry.to_lps((5, 1, 3)) == pytest.approx(expected.TransformIndexToPhysicalPoint((5, 1, 3)))


@pytest.mark.parametrize(
    ("change", "data"),
    [
        ({"encoding": "ascii"}, TEXT),
        ({"encoding": "gz"}, gzip.compress(RAW[:99]) + gzip.compress(b"") + gzip.compress(RAW[99:])),
        ({"encoding": "gzip", "byte skip": 3}, gzip.compress(b"abc" + RAW)),
        ({"byte skip": 3, "line skip": 2}, b"one\n# two\nabc" + RAW),
        ({"byteskip": -1}, b"anything" + RAW),
        ({"type": "signed short int", "endian": "big"}, VOXELS.byteswap().tobytes()),
        ({"type": "int16_t", "kinds": "??? space domain"}, RAW),
        ({"type": "unsigned long long int"}, abs(VOXELS).astype("<u8").tobytes()),
        ({"type": "signed char"}, VOXELS.astype("i1").tobytes()),
        ({"spacings": "2 -3 4", "axis mins": "10 20 30"}, RAW),
        ({"axis mins": "10 20 30", "centerings": "node node node"}, RAW),
        (IN_LPS | {"space directions": "( 0, 2, 0 ) (3, 0, 0)  (0,0,4)"}, RAW),
        (IN_LPS | {"space origin": None, "Space Origin": "(1, 2, 3)", "space": "RAS"}, RAW),
        (IN_LPS | {"a note": "=with: colons", "type ": "=not a field"}, RAW),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else str(list(value.items())[-1]),
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_nrrd_is_read_as_itk_reads_it(tmp_path, change, data, newline):
    lines = [f"{name}: {value}".replace(": =", ":=") for name, value in (NRRD | change).items() if value is not None]
    (tmp_path / "a.nhdr").write_bytes(
        newline.join(["NRRD0005", "# A comment", *lines, "data file: a.dat", ""]).encode()
    )
    (tmp_path / "a.dat").write_bytes(data)
    assert_read_as_by_itk(tmp_path / "a.nhdr")


@pytest.mark.parametrize(
    ("change", "data"),
    [
        ({"BinaryData": "False"}, TEXT + b"\n"),
        ({"HeaderSize": 3}, b"abc" + RAW),
        ({"HeaderSize": -1}, b"anything" + RAW),
        ({"ElementByteOrderMSB": "True"}, VOXELS.byteswap().tobytes()),
        ({"ElementSpacing": None, "ElementSize": "2 3 4"}, RAW),
        ({"Position": "1 2 3", "Orientation": "0 1 0 0 0 1 1 0 0"}, RAW),
        ({"ElementType": "MET_LONG_LONG"}, VOXELS.astype("<i8").tobytes()),
        ({"CompressedData": "True"}, gzip.compress(RAW)),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else str(list(value.items())[-1]),
)
def test_a_metaimage_is_read_as_itk_reads_it(tmp_path, change, data):
    lines = [f"{name} = {value}" for name, value in (META | change).items() if value is not None]
    (tmp_path / "a.mhd").write_text("\n".join(["ObjectType = Image", *lines, "ElementDataFile = a.dat", ""]))
    (tmp_path / "a.dat").write_bytes(data)
    assert_read_as_by_itk(tmp_path / "a.mhd")


def test_a_nifti_is_rescaled_as_itk_rescales_it(tmp_path):
    contents = bytearray(itk_file(tmp_path / "a.nii", VOXELS, (2, 3, 4), (1, 2, 3)).read_bytes())
    contents[112:120] = struct.pack("2f", 0.123456789, -1000)
    (tmp_path / "a.nii").write_bytes(contents)
    assert_read_as_by_itk(tmp_path / "a.nii")


def test_bzip2_is_read(tmp_path):
    lines = [f"{name}: {value}" for name, value in (NRRD | {"encoding": "bz2"}).items()]
    (tmp_path / "a.nrrd").write_bytes("\n".join(["NRRD0004", *lines, "", ""]).encode() + bz2.compress(RAW))
    assert np.array_equal(read_image(tmp_path / "a.nrrd").voxels, VOXELS)


@given(st.permutations("kjic"))
def test_colours_may_lie_along_any_axis(tmp_path_factory, order):
    place = order.index("c")
    colours = np.moveaxis(np.stack([speckle(4, 5, 6) * share for share in (0, 1, 0)]), 0, place)
    kinds, spacings = (
        " ".join(pair[axis == "c"] for axis in order[::-1]) for pair in (("space", "RGB-color"), ("2", "nan"))
    )
    path = nrrd_file(tmp_path_factory.getbasetemp() / "c.nrrd", colours, f"kinds: {kinds}", f"spacings: {spacings}")
    np.testing.assert_allclose(read_image(path).voxels, 0.587 * speckle(4, 5, 6), atol=0.501)


@pytest.mark.parametrize("ending", ["nrrd", "mha", "nii.gz"])
def test_an_image_a_target_and_a_frame_with_one_header_lie_in_one_place(tmp_path, ending):
    mask = sitk.GetImageFromArray((VOXELS > 0).astype(np.uint8))
    mask.SetSpacing((0.5, 0.6, 0.7))
    mask.SetOrigin((1, 2, 3))
    mask.SetDirection((0, -1, 0, 0.6, 0, -0.8, 0.8, 0, 0.6))
    sitk.WriteImage(mask, still := tmp_path / f"a.{ending}")
    sitk.WriteImage(sitk.JoinSeries([mask] * 2), series := tmp_path / f"b.{ending}")
    target = read_target(still, Image.from_array(speckle(3, 3, 3), 2))
    for image in (read_image(still), target, next(iter(open_sequence(series))).image):
        assert image.geometry.to_lps((5, 1, 3)) == pytest.approx(
            mask.TransformIndexToPhysicalPoint((5, 1, 3)), abs=1e-5
        )


def test_a_sequence_and_an_image_take_the_same_fields_for_a_spacing(tmp_path):
    lines = "NDims = {}\nDimSize = {}\nElementType = MET_SHORT\nElementSize = {}\nElementDataFile = LOCAL\n"
    (tmp_path / "a.mha").write_bytes(lines.format(3, "6 5 4", "2 3 4").encode() + RAW)
    (tmp_path / "b.mha").write_bytes(lines.format(4, "6 5 4 2", "2 3 4").encode() + 2 * RAW)
    for image in (read_image(tmp_path / "a.mha"), next(iter(open_sequence(tmp_path / "b.mha"))).image):
        assert image.spacing_mm.tolist() == [2, 3, 4]


def test_layouts_that_would_be_misread_are_refused(tmp_path):
    layers = nrrd_file(tmp_path / "a.nrrd", speckle(4, 5, 6, 2), "kinds: list domain domain domain", "Segment0_ID:=a")
    with pytest.raises(InputError, match="overlapping segments"):
        read_image(layers, 1)
    with pytest.raises(InputError, match="kinds 'complex domain"):
        read_image(nrrd_file(layers, speckle(4, 5, 6, 2), "kinds: complex domain domain domain"), 1)
    with pytest.raises(InputError, match="with time last"):
        open_sequence(nrrd_file(layers, speckle(4, 5, 6, 2), "kinds: domain domain list domain"), 1)
    layers.write_bytes(nrrd_file(layers, speckle(4, 5, 6, 2)).read_bytes().replace(b"raw", b"ascii"))
    with pytest.raises(InputError, match="as binary"):
        open_sequence(layers, 1)


def test_an_index_is_time_by_its_unit_or_else_by_its_name():
    indices = [("time", "ms", True), ("t", "min", True), ("Time", "", True), ("frame", "", True), ("time", "%", True)]
    assert [seconds_per_index(*index) for index in indices] == [0.001, 60, 1, None, None]
    assert seconds_per_index("time", "s", numeric=False) is None
