"""Several labels are never merged, and a soft edge is not several labels."""

import csv
import io

import numpy as np
import PIL.Image
import pytest
import sequence_files
from hypothesis import given
from hypothesis import strategies as st
from made_files import itk_file, speckle
from scipy import ndimage

from USRegQALib import Image, InputError, Tracker, read_image, read_target, register
from USRegQALib.cli import main
from USRegQALib.imaging.target import binary_mask

SIDE = 96
TEXTURE = ndimage.gaussian_filter(speckle(SIDE, SIDE), 1.5)
PICTURE = Image.from_array(TEXTURE, 0.5)


def ball(centre, radius, side=SIDE):
    return np.linalg.norm(np.moveaxis(np.indices([side] * len(centre)), 0, -1) - centre, axis=-1) < radius


GLAND, BLADDER = ball((35.3, 37.6), 22), ball((76, 74), 12)
BOX = np.pad(np.ones((37, 43), bool), ((19, 40), (22, 31)))


def as_jpeg(pixels, quality):
    PIL.Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=quality)
    return np.asarray(PIL.Image.open(file))


@pytest.mark.parametrize(
    "values", [(1, 2), (1, 255), (255, 1), (254, 255), (128, 255), (-1, 1), (0.5, 1), (1001, 1002)]
)
@pytest.mark.parametrize("second", ["apart", "inside", "a line"])
def test_two_labels_are_refused_by_name_and_either_can_be_chosen(values, second):
    other = {"apart": BLADDER, "inside": ndimage.binary_erosion(GLAND, iterations=2), "a line": np.eye(SIDE, k=60) > 0}
    labels = np.where(other[second], values[1], GLAND * values[0])[None]
    with pytest.raises(InputError, match="map has several labels: choose one of {}, {} ".format(*sorted(values))):
        binary_mask(labels, "The map")
    assert np.array_equal(binary_mask(labels, "The map", values[1])[0], other[second])


@pytest.mark.parametrize("values", [(1, 16), (8, 16), (128, 255), (254, 255), (3, 1000), (0.5, 1), (10, 20, 30)])
@pytest.mark.parametrize("around", ["a picture", "a volume", "each slice"])
def test_a_label_one_voxel_thick_around_another_is_no_soft_edge(values, around):
    inner = GLAND[None] if around == "a picture" else ball((11.2, 12, 12.7), 8, 24)
    grow = np.ones((1, 3, 3), bool) if around == "each slice" else None
    labels = inner * values[-1]
    for value in values[-2::-1]:
        labels = np.where(labels, labels, ndimage.binary_dilation(labels, grow) * value)
    with pytest.raises(InputError, match=f"choose one of {', '.join(map(str, values))} "):
        binary_mask(labels, "The map")


def test_a_thin_label_along_one_side_of_another_is_no_soft_edge():
    with pytest.raises(InputError, match="choose one of 3, 20 "):
        binary_mask(np.where(GLAND, 20, 3 * np.roll(GLAND, 1, axis=0))[None], "The map")


def test_labels_stay_several_after_jpeg_or_interpolation():
    packed = as_jpeg((255 * GLAND + 128 * BLADDER).astype(np.uint8), 75)
    turned = ndimage.rotate((GLAND + 2 * BLADDER).astype(np.float32), 20, order=1)
    for labels, listed in ((packed, "128, 255"), (turned, "1, 2")):
        with pytest.raises(InputError, match=f"choose one of {listed} "):
            binary_mask(labels[None], "The map")


@pytest.mark.parametrize("inside", [255, -1, 1e-6, np.inf, (1, 0.9999999)])
def test_one_value_is_a_mask_whatever_it_is_and_nan_is_outside(inside):
    values = np.where(GLAND, np.resize(inside, GLAND.shape), np.where(BLADDER, np.nan, 0))
    assert np.array_equal(binary_mask(values[None], "The mask")[0], GLAND)


def test_each_colour_is_a_label(tmp_path):
    colours = GLAND[..., None] * (255, 0, 0) + BLADDER[..., None] * (0, 255, 0)
    PIL.Image.fromarray(colours.astype(np.uint8)).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="choose one of 76, 150 "):
        read_target(tmp_path / "a.png", PICTURE)
    assert np.array_equal(read_target(tmp_path / "a.png", PICTURE, "150").voxels[0], BLADDER)


@pytest.mark.parametrize("clean", [GLAND, BOX], ids=["round", "box"])
@pytest.mark.parametrize("quality", [50, 75, 95, 100])
@pytest.mark.parametrize(("ink", "stray_pixels"), [((255, 255, 255), 0), ((255, 0, 0), 5)])
def test_a_mask_saved_as_jpeg_is_the_clean_mask(tmp_path, clean, quality, ink, stray_pixels):
    PIL.Image.fromarray(clean[..., None] * np.uint8(ink)).save(tmp_path / "a.jpg", quality=quality)
    # JPEG keeps colour at half the resolution.
    assert np.count_nonzero(read_target(tmp_path / "a.jpg", PICTURE).voxels[0] != clean) <= stray_pixels


@pytest.mark.parametrize("held_in", ["grey", "opacity", "a shuffled palette"])
def test_an_anti_aliased_edge_is_cut_at_half_height(tmp_path, held_in):
    covered = ball((283, 301), 176, 8 * SIDE).reshape(SIDE, 8, SIDE, 8).mean(axis=(1, 3))
    picture = PIL.Image.fromarray(shades := np.rint(255 * covered).astype(np.uint8))
    if held_in == "opacity":
        picture = PIL.Image.new("RGB", picture.size, "white")
        picture.putalpha(PIL.Image.fromarray(shades))
    elif held_in == "a shuffled palette":
        picture = picture.convert("P").remap_palette(np.random.default_rng(0).permutation(256).tolist())
    picture.save(tmp_path / "a.png")
    assert np.array_equal(read_target(tmp_path / "a.png", PICTURE).voxels[0], covered >= 0.5)


@given(
    shift=st.tuples(*[st.sampled_from([0, 0.1, 0.37, 0.5])] * 3),
    zoom=st.sampled_from([(1, 1, 1), (6, 1, 1), (1.7, 1.7, 1.7), (0.7, 0.7, 0.7)]),
    kind=st.sampled_from([(np.float32, 1), (np.float64, 255), (np.uint8, 255), (np.int16, 100)]),
)
def test_a_mask_resampled_linearly_keeps_its_outline(shift, zoom, kind):
    dtype, height = kind
    covered = ndimage.zoom(ndimage.shift(ball((11.2, 12, 12.7), 8, 24) * 1.0, shift, order=1), zoom, order=1)
    mask = binary_mask((covered * height).astype(dtype), "The mask")
    assert mask[covered > 0.52].all() and not mask[covered < 0.48].any()


@pytest.mark.parametrize("grey", [TEXTURE[None], speckle(24, 24, 24)], ids=["tissue", "noise"])
def test_a_grey_image_is_no_target(grey):
    with pytest.raises(InputError, match="is a grey image, not a mask"):
        binary_mask(grey, "The target")


def test_an_image_given_straight_to_the_engine_meets_the_same_rule(tmp_path):
    labels = read_image(itk_file(tmp_path / "labels.nrrd", (GLAND + 2 * BLADDER).astype(np.uint8), (0.5, 0.5)))
    moved = Image.from_array(np.roll(TEXTURE, 3, axis=0), 0.5)
    for run in (lambda: register(PICTURE, moved, labels), lambda: Tracker(PICTURE, labels)):
        with pytest.raises(InputError, match=r"several labels: choose one of 1, 2 .*read_target"):
            run()
    clean, packed = (
        register(PICTURE, moved, Image.from_array(mask, 0.5), quality=False)
        for mask in (GLAND, as_jpeg(GLAND * np.uint8(255), 75))
    )
    assert np.array_equal(packed.fixed_to_moving, clean.fixed_to_moving)


def test_register_track_and_batch_ask_for_the_label(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    itk_file("labels.nrrd", (GLAND + 2 * BLADDER).astype(np.uint8), (0.5, 0.5))
    itk_file("scan.nrrd", TEXTURE, (0.5, 0.5))
    sequence_files.save(sequence_files.cine(np.stack([TEXTURE] * 2), FrameTime=50), "cine.dcm")
    cure = "labels.nrrd has several labels: choose one of 1, 2 (--segment"
    for command in ("register scan.nrrd scan.nrrd", "track cine.dcm"):
        assert main([*command.split(), "--target", "labels.nrrd", "--out", "out"]) == 2
        assert cure in capsys.readouterr().err
    (tmp_path / "cases.csv").write_text("case,fixed,moving,target\na,scan.nrrd,scan.nrrd,labels.nrrd\n")
    main(["batch", "cases.csv", "--out", "study"])
    (row,) = csv.DictReader((tmp_path / "study" / "results.csv").read_text("utf-8-sig").splitlines())
    assert cure in " ".join(row.values())
