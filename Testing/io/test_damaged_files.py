"""Whatever is wrong with a file, the user gets one line from us and none from the libraries."""

import contextlib
import gzip
import json
import os
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from made_files import dicom_file, itk_file, region, speckle
from made_results import made_result

from USRegQALib import Image, InputError, read_image, read_result, read_target, read_transform, write_result
from USRegQALib.io.reading import MAX_TEXT_BYTES

pytestmark = pytest.mark.filterwarnings("ignore")
VOLUME = speckle(4, 10, 12) // 64
SPACING = (0.5, 0.6, 0.7)
SEGMENT = {"Segment0_ID": "a", "Segment0_Name": "gland", "Segment0_Layer": 0, "Segment0_LabelValue": 1}
BOX = {"type": "ROI", "coordinateSystem": "LPS", "center": [1, 2, 3], "size": [4, 5, 6], "insideOut": False}
ELASTIX = """(Transform "EulerTransform")\n(FixedImageDimension 2)\n(TransformParameters 0.1 2 3)
(CenterOfRotationPoint 5 6)\n(InitialTransformParameterFileName "NoInitialTransform")\n"""


def write_itk_transform(path):
    sitk.WriteTransform(sitk.Euler3DTransform((10, 20, 30), 0.1, 0.2, 0.3, (1, 2, 3)), path)


def image(path):
    return read_image(path, SPACING)


def target(path):
    return read_target(path, Image.from_array(VOLUME, SPACING))


# A file's name: how to write it, and how to read it.
FILES = {
    "raw.nrrd": (lambda path: itk_file(path, VOLUME, SPACING), image),
    "packed.nrrd": (lambda path: itk_file(path, VOLUME, SPACING, compress=True), image),
    "raw.mha": (lambda path: itk_file(path, VOLUME, SPACING), image),
    "packed.mha": (lambda path: itk_file(path, VOLUME, SPACING, compress=True), image),
    "a.nii": (lambda path: itk_file(path, VOLUME, SPACING), image),
    "a.nii.gz": (lambda path: itk_file(path, VOLUME, SPACING), image),
    "a.png": (lambda path: PIL.Image.fromarray(speckle(30, 30)).save(path), image),
    "a.dcm": (lambda path: dicom_file(path, VOLUME, SequenceOfUltrasoundRegions=[region(1, 1, 8, 8)]), image),
    "a.seg.nrrd": (lambda path: itk_file(path, VOLUME, SPACING, **SEGMENT), target),
    "a.mrk.json": (lambda path: path.write_text(json.dumps({"markups": [BOX]})), target),
    "a.tfm": (write_itk_transform, read_transform),
    "a.mat": (write_itk_transform, read_transform),
    "elastix.txt": (lambda path: path.write_text(ELASTIX), read_transform),
    "result.json": (lambda path: write_result(path, made_result(np.eye(4))), read_transform),
}


@pytest.fixture(params=FILES)
def sample(request, tmp_path, capfd):
    """A sound file's path, its bytes and its reader. The test fails if anything is printed."""
    write, read = FILES[request.param]
    write(path := tmp_path / request.param)
    read(path)
    yield path, path.read_bytes(), read
    assert capfd.readouterr() == ("", "")


def refusal(read, path):
    with pytest.raises(InputError) as caught:
        read(path)
    assert path.name in str(caught.value)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_a_file_that_is_cut_short_anywhere_is_refused(sample):
    path, whole, read = sample
    # The last bytes of some formats are a checksum or an end mark, without which the contents are still whole.
    for length in np.linspace(1, len(whole) - 24, 30, dtype=int):
        path.write_bytes(whole[:length])
        refusal(read, path)


def test_missing_empty_and_mislabelled_files_are_told_apart(sample):
    path, _, read = sample
    path.write_bytes(b"")
    assert "is empty" in refusal(read, path)
    for foreign in (b"<html>Please log in</html>", gzip.compress(bytes(999)), speckle(4000).tobytes()):
        path.write_bytes(foreign)
        assert "not" in refusal(read, path)
    path.unlink()
    assert "No such file" in refusal(read, path)


@pytest.mark.skipif(os.name != "posix", reason="uses POSIX permissions")
def test_a_file_that_may_not_be_read_says_so(tmp_path, monkeypatch):
    itk_file(tmp_path / "a.nii", VOLUME, SPACING).chmod(0)
    image(itk_file(tmp_path / "loads-the-reader.nii", VOLUME, SPACING))
    tmp_path.chmod(0o755)
    monkeypatch.chdir(tmp_path)
    user = os.geteuid()
    os.seteuid(user or 65534)  # Root may read anything.
    try:
        assert "Permission denied" in refusal(image, Path("a.nii"))
    finally:
        os.seteuid(user)


@pytest.mark.parametrize("name", ["packed.nrrd", "packed.mha", "a.nii.gz"])
def test_a_flipped_bit_in_compressed_voxels_is_noticed(tmp_path, name):
    FILES[name][0](path := tmp_path / name)
    whole = path.read_bytes()
    for back in range(20, 120, 7):
        path.write_bytes(whole[:-back] + bytes([whole[-back] ^ 4]) + whole[1 - back :])
        refusal(image, path)


def test_a_compressed_metaimage_may_leave_out_its_length_but_not_misstate_it(tmp_path):
    path = itk_file(tmp_path / "a.mha", VOLUME, SPACING, compress=True)
    path.write_bytes(path.read_bytes().replace(b"CompressedDataSize", b"Ignored"))
    assert np.array_equal(image(path).voxels, VOLUME)
    path.write_bytes(path.read_bytes().replace(b"Ignored", b"CompressedDataSize = 50\nIgnored"))
    assert "damaged" in refusal(image, path)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("raw.mha", b"NDims = 3", b"NDims = -1"),
        ("raw.nrrd", b"kinds: domain", b"kinds: " + b"x" * 2000),
        ("a.tfm", b"0.1 0.2", b"0,1 0,2"),
        ("a.tfm", b"0.1 0.2", b"1e999 0"),
        ("a.tfm", b"0.1 0.2", b"0.1"),
        ("a.tfm", b"0.1 0.2", b"0.1 0.2 0.2"),
    ],
)
def test_numbers_on_which_itk_would_crash_or_guess_are_refused(tmp_path, name, old, new):
    write, read = FILES[name]
    write(path := tmp_path / name)
    path.write_bytes(path.read_bytes().replace(old, new))
    refusal(read, path)


def test_a_header_whose_voxels_are_elsewhere_names_the_missing_file(tmp_path):
    itk_file(tmp_path / "a.mhd", VOLUME, SPACING)
    (tmp_path / "a.raw").unlink()
    with pytest.raises(InputError, match=r"'a\.raw', and there is no such file"):
        image(tmp_path / "a.mhd")


PIECES = st.sampled_from([b"", b"0", b"-1", b"7", b"1e999", b"nan", b"99999999999", b"\n", b" ", b'"', b"null", b"[]"])


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(edits=st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 4), PIECES | st.binary(max_size=3)), max_size=3))
def test_an_edited_file_is_read_or_refused_and_nothing_else(sample, edits):
    path, contents, read = sample
    for place, length, piece in edits:
        start = place % min(len(contents), 800)
        contents = contents[:start] + piece + contents[start + length :]
    path.write_bytes(contents)
    with contextlib.suppress(InputError):
        read(path)


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=3), st.lists, max_leaves=6
)


@settings(max_examples=200)
@given(key=st.sampled_from(list(made_result(np.eye(4)).to_dict())), value=JSON)
def test_a_result_with_any_value_changed_is_read_or_refused(tmp_path_factory, key, value):
    path = tmp_path_factory.getbasetemp() / "changed.json"
    path.write_text(json.dumps(made_result(np.eye(4)).to_dict() | {key: value}))
    with contextlib.suppress(InputError):
        read_result(path)
        assert read_transform(path).shape == (4, 4)


def png_header(width, height):
    chunks = [b"IHDR" + struct.pack(">2I5B", width, height, 8, 0, 0, 0, 0), b"IDAT" + zlib.compress(bytes(99))]
    packed = (struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(packed)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of memory as Linux reports it")
def test_sizes_past_the_limits_or_past_the_file_are_refused_in_little_memory(tmp_path):
    causes = {}
    for side, cause in ((2000, "the limit is"), (1000, "cut short")):
        for name in ("raw.nrrd", "packed.nrrd", "raw.mha", "packed.mha", "a.nii"):
            FILES[name][0](path := tmp_path / f"{side}-{name}")
            contents = path.read_bytes().replace(b"12 10 4", b"%d %d %d" % (side, side, side))
            path.write_bytes(contents.replace(struct.pack("3h", 12, 10, 4), struct.pack("3h", side, side, side)))
            causes[path] = cause
        causes[dicom_file(tmp_path / f"{side}.dcm", VOLUME, Rows=side, Columns=side, NumberOfFrames=side)] = cause
    causes[dicom_file(tmp_path / "frames.dcm", VOLUME, NumberOfFrames=10**6)] = "the limit is 100,000"
    for side in (9000, 60000):
        (tmp_path / f"{side}.png").write_bytes(png_header(side, side))
        causes[tmp_path / f"{side}.png"] = "the limit for one slice"
    with (tmp_path / "endless.mha").open("wb") as endless:
        endless.truncate(4 * MAX_TEXT_BYTES)
    causes[tmp_path / "endless.mha"] = "does not end"
    script = """
import sys
from USRegQALib import InputError, read_image
for path in sys.argv[1:]:
    try:
        read_image(path, (1, 1, 1))
    except InputError as error:
        print(error)
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""
    done = subprocess.run(
        [sys.executable, "-c", script, *causes],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        check=True,
    )
    *lines, peak_kb = done.stdout.splitlines()
    assert [line for line, cause in zip(lines, causes.values(), strict=True) if cause not in line] == []
    assert int(peak_kb) < 500_000
