"""Files as scanners, converters and segmentation tools write them, and the public ones with their right values."""

import json
import struct
import sys

import av
import imagecodecs
import numpy as np
import PIL.Image
import pydicom
import pytest
import sequence_files as files
import SimpleITK as sitk
from made_files import dicom_file, itk_file, nrrd_file, speckle
from made_scenes import shifts_mm, tissue
from pydicom import uid
from pydicom.encaps import encapsulate

from USRegQALib import InputError, open_sequence, read_image, read_target, read_transform, register
from USRegQALib.imaging import rigid
from USRegQALib.words import shift_in_words

FRAMES = np.stack([tissue((48, 64), down_mm=mm) for mm in range(6)])


def pictures(recording):
    return np.array([frame.image.voxels[0] for frame in recording])


@pytest.mark.parametrize(
    ("name", "options", "count", "down_mm"),
    [
        ("plus-unscaled-pose/spacing-0.27.igs.mha", {}, 9, 2.0),
        ("plus-unscaled-pose/spacing-1.igs.mha", {"spacing_mm": 0.27}, 9, 2.0),
        ("philips-cartesian/cartesian.dcm", {}, 8, 7.0),
        ("plus-transducer/sweep.igs.mha", {"calibration": "plus-transducer/config.xml"}, 8, 3.5),
        ("ybr422/cine.dcm", {}, 10, 4.5),
        *((f"cine-exports/{name}", {"spacing_mm": 0.3}, 10, 4.5) for name in ("clip.avi", "clip.mp4", "stack.tif")),
        ("dcm2niix/cine.nii", {"spacing_mm": 0.3}, 10, 4.5),
    ],
)
def test_the_public_recordings_end_where_they_should(data, monkeypatch, name, options, count, down_mm):
    monkeypatch.chdir(data / "formats")
    shifts = shifts_mm(open_sequence(name, **options))
    assert len(shifts) == count and None not in shifts
    assert shifts[-1][:2] == pytest.approx((0, down_mm), abs=0.1)
    if "spacing_mm" in options:
        with pytest.raises(InputError, match="give the spacing"):
            open_sequence(name)


def test_the_public_pairs_and_volume(data, monkeypatch):
    monkeypatch.chdir(data / "formats")
    for today in ("layout", "depth"):
        pair = (read_image(f"dicom-reference-pixel/{name}.dcm") for name in ("plan", f"today-{today}"))
        assert register(*pair, quality=False).shift_lps_mm == pytest.approx(0, abs=0.1)
    result = register(*(read_image(f"dcm2niix/{name}.nii", 0.3) for name in ("plan", "today")), quality=False)
    mm, words = shift_in_words(result)[1].split(" mm ")
    assert (float(mm), words) == (pytest.approx(4.5, abs=0.15), "down in the image")
    # The transform is still that of the coordinates which ITK gives these files.
    assert result.shift_lps_mm[1] == pytest.approx(-4.5, abs=0.15)
    with pytest.raises(InputError, match="10 frames with no positions"):
        read_image("dcm2niix/cine.nii", 0.3)
    volume = read_image("plus-volume/SpinePhantomFreehandReconstructed.mha")
    assert (volume.size.tolist(), volume.spacing_mm.tolist()) == ([147, 106, 104], pytest.approx([0.5] * 3))


@pytest.mark.parametrize("name", ["initial", "itk-out"])
def test_the_public_elastix_files_map_points_as_elastix_did(data, name):
    folder = data / "formats" / "elastix" / name
    mapped = rigid.apply(read_transform(folder / "TransformParameters.0.txt"), [(0, 0, 0), (50, 0, 0), (0, 50, 20)])
    np.testing.assert_allclose(mapped, json.loads((folder / "points.json").read_text()), atol=1e-9)


def test_elastix_in_toml_finds_its_start_in_another_run_and_adds_to_it(tmp_path):
    for run in ("first", "second"):
        (tmp_path / run).mkdir()
    (tmp_path / "first" / "TransformParameters.0.txt").write_text(
        '(Transform "TranslationTransform")\n(FixedImageDimension 3)\n(TransformParameters 1 2 3) // mm\n'
    )
    (path := tmp_path / "second" / "TransformParameters.0.toml").write_text(
        'Transform = "EulerTransform"\nFixedImageDimension = 3\nComputeZYX = false\nCenterOfRotationPoint = [0, 0, 0]\n'
        f"TransformParameters = [0, 0, {np.pi / 2}, 0, 0, 0]\nHowToCombineTransforms = 'Add'\n"
        "InitialTransformParameterFileName = 'D:\\study\\first\\TransformParameters.0.txt'\n"
    )
    assert rigid.apply(read_transform(path), (10, 0, 0)) == pytest.approx((1, 12, 3))
    path.write_text(path.read_text().replace("Add", "Compose"))
    assert rigid.apply(read_transform(path), (10, 0, 0)) == pytest.approx((-2, 11, 3))


def test_an_elastix_matrix_is_listed_by_columns_and_its_settings_are_no_transform(tmp_path):
    (path := tmp_path / "a.txt").write_text(
        '(Transform "AffineLogTransform")\n(FixedImageDimension 2)\n(TransformParameters 0 -1.5708 1.5708 0 5 0)\n'
        "(CenterOfRotationPoint 1 1)\n(MatrixTranslation 0 1 -1 0 5 0)\n"
    )
    assert rigid.apply(read_transform(path), (2, 1, 0)) == pytest.approx((6, 2, 0))
    path.write_text('(Transform "EulerTransform")\n(Optimizer "AdaptiveStochasticGradientDescent")\n')
    with pytest.raises(InputError, match="settings, not its result"):
        read_transform(path)


@pytest.mark.parametrize("colours", ["YBR_FULL_422", "YBR_PARTIAL_422"])
def test_every_frame_of_an_uncompressed_422_cine_is_its_luma(tmp_path, colours):
    pairs = np.concatenate([FRAMES.reshape(-1, 2), speckle(FRAMES.size // 2, 2)], axis=1)
    stated = {"PhotometricInterpretation": colours, "PixelData": pairs.tobytes(), "FrameTime": 40}
    path = dicom_file(tmp_path / "a.dcm", np.stack([FRAMES] * 3, axis=-1), "RGB", **stated)
    assert np.array_equal(pictures(open_sequence(path, 0.3)), FRAMES)


@pytest.mark.parametrize("compressor", ["JPEG", "JPEG2000"])
@pytest.mark.parametrize("kind", ["u1", "u2", "i2", "colour"])
def test_what_gdcm_compresses_without_loss_comes_back_whole(tmp_path, compressor, kind):
    # GDCM writes signed values only as single frames.
    grey = {"u2": FRAMES.astype(np.uint16) * 100, "i2": FRAMES[:1].astype(np.int16) * 100 - 9000}.get(kind, FRAMES)
    colour = kind == "colour"
    image = sitk.GetImageFromArray(np.stack([grey] * 3, axis=-1) if colour else grey.squeeze(), isVector=colour)
    sitk.WriteImage(image, path := tmp_path / "a.dcm", useCompression=True, compressor=compressor)
    assert pydicom.dcmread(path).file_meta.TransferSyntaxUID in (uid.JPEGLosslessSV1, uid.JPEG2000Lossless)
    assert np.array_equal(read_image(path, (1, 1, 1)).voxels, grey)


def test_a_jpeg_frame_that_is_cut_short_or_of_another_size_is_marked(tmp_path):
    dataset = pydicom.dcmread(dicom_file(tmp_path / "a.dcm", FRAMES[:4], syntax=uid.RLELossless, FrameTime=40))
    packed = [imagecodecs.jpeg8_encode(frame, lossless=True) for frame in (*FRAMES[:3], speckle(480, 640))]
    dataset.PixelData = encapsulate([packed[0], packed[1][:-300], *packed[2:]])
    dataset.file_meta.TransferSyntaxUID = uid.JPEGLosslessSV1
    frames = list(open_sequence(files.save(dataset, tmp_path / "a.dcm"), 0.3))
    assert [frame.image is None for frame in frames] == [False, True, False, True]
    assert np.array_equal(frames[2].image.voxels[0], FRAMES[2])


@pytest.mark.parametrize("name", ["MR_small_bigendian.dcm", "MR_small_jpeg_ls_lossless.dcm"])
def test_pydicoms_own_files_in_rarer_encodings_hold_the_same_picture(name):
    path = pydicom.examples.get_path("mr").with_name(name)
    assert np.array_equal(read_image(path).voxels[0], pydicom.examples.mr.pixel_array)


def test_a_slice_without_a_preamble_is_read_and_its_unused_bits_are_dropped(tmp_path):
    values = FRAMES[0].astype(np.int16) * 8 - 1000
    dataset = pydicom.dcmread(dicom_file(tmp_path / "a", values & 0x0FFF | 0x5000, BitsStored=12, HighBit=11))
    pydicom.dcmwrite(tmp_path / "a", pydicom.Dataset(dict(dataset.items())), implicit_vr=True)
    assert np.array_equal(read_image(tmp_path / "a", 0.3).voxels[0], values)


def video(path, codec, pixels, times_ms=range(0, 240, 40), **options):
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream(codec, 25, width=64, height=48, pix_fmt=pixels, bit_rate=10**7)
        for picture, time_ms in zip(FRAMES, times_ms, strict=True):
            frame = av.VideoFrame.from_ndarray(np.stack([picture] * 3, axis=-1), "rgb24")
            frame.pts = time_ms // 40
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("name", "codec", "pixels"),
    [
        *((name, "libx264", "yuv420p") for name in ("a.mp4", "a.MOV", "a.mkv")),
        *(("a.avi", "mjpeg", "yuvj420p"), ("a.avi", "rawvideo", "bgr24"), ("a.avi", "mpeg4", "yuv420p")),
        ("a.wmv", "wmv2", "yuv420p"),
    ],
)
def test_a_video_gives_its_frames_at_their_own_times(tmp_path, name, codec, pixels):
    times_ms = [0, 40, 80, 200, 240, 280]
    recording = open_sequence(video(tmp_path / name, codec, pixels, times_ms), 0.3)
    assert abs(pictures(recording).astype(int) - FRAMES).mean(axis=(1, 2)).max() < 4
    assert [1000 * frame.time_s for frame in recording] == pytest.approx(times_ms)


def test_a_video_that_is_cut_short_gives_only_whole_frames(tmp_path):
    path = video(tmp_path / "a.avi", "mjpeg", "yuvj420p")
    path.write_bytes(path.read_bytes()[:-1000])
    frames = list(open_sequence(path, 0.3))
    assert [frame.image is None for frame in frames] == [False] * 5 + [True]


def test_a_playlist_named_as_a_video_is_not_followed(tmp_path):
    video(tmp_path / "other.avi", "mjpeg", "yuvj420p")
    (tmp_path / "a.avi").write_text("ffconcat version 1.0\nfile other.avi\n")
    with pytest.raises(InputError, match="not a readable video"):
        open_sequence(tmp_path / "a.avi", 0.3)


def test_a_video_says_what_it_needs(tmp_path, monkeypatch):
    path = video(tmp_path / "a.avi", "mjpeg", "yuvj420p")
    with pytest.raises(InputError, match=r"is a video.*usregqa track"):
        read_image(path, 0.3)
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(InputError, match="pip install"):
        open_sequence(path, 0.3)


def pages(path, frames, **options):
    first, *others = map(PIL.Image.fromarray, frames)
    first.save(path, save_all=True, append_images=others, **options)
    return path


def test_the_pages_of_a_tiff_are_frames_or_with_three_spacings_slices(tmp_path):
    path = itk_file(tmp_path / "a.tif", FRAMES.astype(np.uint16) * 200, compress=True)
    assert np.array_equal(pictures(open_sequence(path, 0.3)), FRAMES.astype(int) * 200)
    with pytest.raises(InputError, match="give three spacings"):
        read_image(path, 0.3)
    assert np.array_equal(read_image(path, (0.3, 0.3, 2)).voxels, FRAMES.astype(int) * 200)


@pytest.mark.parametrize("name", ["a.gif", "a.png"])
def test_an_animated_picture_has_its_times(tmp_path, name):
    recording = open_sequence(pages(tmp_path / name, FRAMES, duration=50), 0.3)
    assert np.array_equal(pictures(recording), FRAMES) and list(recording)[-1].time_s == 0.25


def test_a_hyperstack_is_what_its_description_says(tmp_path):
    def described(text):
        return open_sequence(pages(tmp_path / "a.tif", FRAMES, description=text), (0.3, 0.3, 1))

    _, last = described("ImageJ=1.54\nimages=6\nslices=3\nframes=2\nfinterval=0.5\n")
    assert np.array_equal(last.image.voxels, FRAMES[3:]) and last.time_s == 0.5
    _, last = described('<OME><Pixels DimensionOrder="XYCTZ" SizeC="1" SizeT="2" SizeZ="3"/></OME>')
    assert np.array_equal(last.image.voxels, FRAMES[1::2])
    assert len(described("ImageJ=1.54\nimages=6\nslices=6\n")) == 6
    for text, cause in (("slices=6\nspacing=0.5", "--frame-rate"), ("channels=2\nframes=3", "channels or views")):
        with pytest.raises(InputError, match=cause):
            described(f"ImageJ=1.54\nimages=6\n{text}\n")


MASKS = np.zeros(FRAMES.shape, np.uint8)
MASKS[1, 10:30, 20:50], MASKS[2:, 15:35, 20:50] = 1, 2
SEGMENT = {"Segment0_ID": "a", "Segment0_LabelValue": 1, "Segment0_Layer": 0}
OVER_TIME = ("kinds: domain domain domain list", "spacings: 1 1 1 nan")
WRITERS = {
    "stack.nii.gz": lambda path: itk_file(path, MASKS),
    "spaced.nrrd": lambda path: itk_file(path, MASKS, (0.3, 0.3, 0.04)),
    "cropped.seg.nrrd": lambda path: itk_file(path, MASKS[1:3, 8:40, 18:], origin=(18, 8, 1), **SEGMENT),
    "slice.seg.nrrd": lambda path: itk_file(path, MASKS[1:2, 8:40, 18:], origin=(18, 8, 1), **SEGMENT),
    "labels.seq.nrrd": lambda path: nrrd_file(path, MASKS[:, None], *OVER_TIME),
    "over-time.seg.nrrd": lambda path: nrrd_file(
        path, MASKS[:, None], *OVER_TIME, *(f"{k}:={v}" for k, v in SEGMENT.items())
    ),
    "pages.tif": lambda path: pages(path, MASKS),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("in_room", [False, True])
def test_a_mask_drawn_on_a_whole_recording_gives_the_references_outline(tmp_path, name, in_room):
    fields = [{"ImageToReferenceTransform": rigid.compose((80, 15, 6), (20, 0, 90))}] * len(FRAMES)
    path = files.write_plus(tmp_path / "a.igs.mha", FRAMES, fields)
    first, second, *_ = (frame.image for frame in open_sequence(path, 0.3, image_frame=not in_room))
    target = read_target(WRITERS[name](tmp_path / name), second)
    marked = target.geometry.to_lps(np.argwhere(target.voxels)[:, ::-1])
    np.testing.assert_allclose(marked, second.geometry.to_lps(np.argwhere(MASKS[1:2])[:, ::-1]), atol=1e-5)
    with pytest.raises(InputError, match=r"frame 0, the (first|reference)"):
        read_target(tmp_path / name, first)


def test_imagejs_black_on_white_mask_marks_what_is_black(tmp_path):
    path = itk_file(tmp_path / "a.tif", 255 * MASKS[1])
    tag = struct.pack("<HHI", 262, 3, 1)
    path.write_bytes(path.read_bytes().replace(tag + b"\1", tag + b"\0"))
    assert PIL.Image.open(path).getpixel((0, 0)) == 255
    assert np.array_equal(read_target(path, read_image(path, 0.3)).voxels[0], MASKS[1])


def test_a_mask_drawn_on_a_screenshot_is_turned_for_a_file_whose_rows_run_up(data, tmp_path):
    fixed, mask = read_image(data / "formats" / "dcm2niix" / "plan.nii", 0.3), np.zeros((160, 192), np.uint8)
    mask[10:40, 50:90] = 1
    assert np.array_equal(read_target(itk_file(tmp_path / "a.png", mask), fixed).voxels[0], mask[::-1])
    assert np.array_equal(read_target(itk_file(tmp_path / "a.nii", mask[None]), fixed).voxels[0], mask)


@pytest.mark.parametrize(
    ("name", "start", "advice"),
    [
        ("a.vol", b"KRETZFILE 1.0   ", "Kretz volume.*SlicerHeart"),
        ("a.hdr", struct.pack("<i", 348), "Analyze.*save it as NRRD"),
        ("a.stl", b"solid prostate", "surface.*seg.nrrd"),
        ("a.zip", b"PK\3\4", "unpack it"),
        ("a.nii", struct.pack("<i", 540) + b"n+2\0\r\n\x1a\n", "NIfTI-2.*save it as"),
    ],
)
def test_a_kind_that_is_not_read_is_named_with_the_way_to_convert_it(tmp_path, name, start, advice):
    (tmp_path / name).write_bytes(start.ljust(600, b"\0"))
    for read in (read_image, open_sequence):
        with pytest.raises(InputError, match=advice):
            read(tmp_path / name, 0.3)
