"""Masks, segments and boxes. Slicer's formats are written by Slicer's own storage nodes."""

import json

import numpy as np
import PIL.Image
import pytest
import slicer
import vtk
from made_files import itk_file, speckle
from vtk.util.numpy_support import numpy_to_vtk

from USRegQALib import Fan, Image, InputError, read_image, read_target

FIXED = Image.from_array(speckle(6, 8, 10), 0.5, (10, 20, 30))
PICTURE = Image.from_array(speckle(8, 10), 0.2)


def block(shape, *ranges):
    mask = np.zeros(shape, np.uint8)
    mask[tuple(slice(*each) for each in ranges)] = 1
    return mask


def centre_lps(mask):
    return mask.geometry.to_lps(np.argwhere(mask.voxels).mean(axis=0)[::-1])


def saved_by_slicer(node, storage, path):
    scene = slicer.vtkMRMLScene()
    scene.AddNode(node)
    scene.AddNode(storage)
    storage.SetFileName(str(path))
    assert storage.WriteData(node)
    return path


def segmentation(path, **segments):
    """On a 2 mm grid whose first voxel is at RAS (1, 2, 3)."""
    node = slicer.vtkMRMLSegmentationNode()
    for name, mask in segments.items():
        labelmap = slicer.vtkOrientedImageData()
        labelmap.SetDimensions(*mask.shape[::-1])
        labelmap.SetSpacing(2, 2, 2)
        labelmap.SetOrigin(1, 2, 3)
        labelmap.GetPointData().SetScalars(numpy_to_vtk(mask.ravel(), deep=True))
        node.AddSegmentFromBinaryLabelmapRepresentation(labelmap, name)
    return saved_by_slicer(node, slicer.vtkMRMLSegmentationStorageNode(), path)


def test_a_mask_keeps_its_own_grid_and_a_label_can_be_picked(tmp_path):
    labels = block((3, 4, 5), (1, 2), (1, 3), (0, 1)) + 7 * block((3, 4, 5), (1, 2), (1, 3), (4, 5))
    path = itk_file(tmp_path / "labels.nii.gz", labels, (2, 2, 2), (10, 20, 30))
    assert centre_lps(read_target(path, FIXED, "1")) == pytest.approx((10, 23, 32))
    assert centre_lps(read_target(path, FIXED, "7")) == pytest.approx((18, 23, 32))
    for segment, cause in [
        (None, "several labels: choose one of 1, 7"),
        ("3", "is empty"),
        ("prostate", "no named segments"),
    ]:
        with pytest.raises(InputError, match=cause):
            read_target(path, FIXED, segment)


@pytest.mark.parametrize("bladder_slices", [(3, 5), (1, 5)], ids=["one layer", "overlapping layers"])
def test_a_segment_is_picked_by_name(tmp_path, bladder_slices):
    gland, bladder = block((5, 6, 7), (0, 3), (1, 4), (2, 5)), block((5, 6, 7), bladder_slices, (0, 6), (0, 7))
    path = segmentation(tmp_path / "plan.seg.nrrd", Blase=bladder, **{"Prostata: Drüse": gland})
    target = read_target(path, FIXED, "prostata: drüse")
    assert target.voxels.sum() == 27
    assert centre_lps(target) == pytest.approx((-7, -6, 5))
    assert read_target(path, FIXED, "Blase").voxels.sum() == bladder.sum()
    for segment, cause in [(None, "several segments"), ("Rectum", "no segments named 'Rectum'")]:
        with pytest.raises(InputError, match=f"{cause}: name one of 'Blase', 'Prostata: Drüse'"):
            read_target(path, FIXED, segment)


def test_the_only_segment_needs_no_name_and_may_be_one_slice_thick(tmp_path):
    path = segmentation(tmp_path / "one.seg.nrrd", gland=block((1, 6, 7), (0, 1), (1, 4), (2, 5)))
    assert centre_lps(read_target(path, FIXED)) == pytest.approx((-7, -6, 3))


@pytest.mark.parametrize("system", ["LPS", "RAS"])
def test_a_rotated_roi_holds_the_points_that_slicer_says_it_holds(tmp_path, system):
    pose = vtk.vtkTransform()
    pose.Translate(10, -20, 30)
    pose.RotateWXYZ(40, 1, 2, 3)
    node, storage = slicer.vtkMRMLMarkupsROINode(), slicer.vtkMRMLMarkupsROIJsonStorageNode()
    node.SetSize(10, 20, 40)
    node.SetAndObserveObjectToNodeMatrix(pose.GetMatrix())
    storage.SetCoordinateSystem(getattr(storage, f"CoordinateSystem{system}"))
    box = read_target(saved_by_slicer(node, storage, tmp_path / "R.mrk.json"), FIXED)
    points_ras = np.random.default_rng(0).uniform(-20, 20, (300, 3)) + np.array([10, -20, 30])
    in_box = (points_ras * (-1, -1, 1) - box.box_to_lps[:3, 3]) @ box.box_to_lps[:3, :3]
    inside = (np.abs(in_box) <= box.size_mm / 2).all(axis=1)
    assert 10 < inside.sum() < 100
    assert inside.tolist() == [node.IsPointInROIWorld(point) for point in points_ras.tolist()]


def test_markups_that_are_not_one_box_are_refused(tmp_path):
    box = {"type": "ROI", "center": [0, 0, 0], "size": [1, 2, 3]}
    for markups, cause in [
        ([{"type": "Fiducial"}], "points, not a box"),
        ([box, box], "2 ROI boxes"),
        ([box | {"insideOut": True}], "inside out"),
        ([box | {"coordinateUnits": "um"}], "not in mm"),
        ([box | {"center": 5}], "not a readable Slicer markups file"),
    ]:
        (tmp_path / "a.mrk.json").write_text(json.dumps({"markups": markups}))
        with pytest.raises(InputError, match=cause):
            read_target(tmp_path / "a.mrk.json", FIXED)


def test_the_public_points_are_refused(data):
    with pytest.raises(InputError, match="points, not a box"):
        read_target(data / "formats" / "midsag.mrk.json", FIXED)


@pytest.mark.parametrize(
    ("mode", "paper", "ink"), [("1", 0, 1), ("RGB", (0, 0, 0), (0, 0, 1)), ("RGBA", (9, 9, 9, 0), (255, 0, 0, 99))]
)
def test_a_painted_mask_takes_the_fixed_images_grid_if_it_is_its_size(tmp_path, mode, paper, ink):
    painted = PIL.Image.new(mode, (10, 8), paper)
    painted.paste(ink, (4, 1, 7, 4))
    painted.save(tmp_path / "mask.png")
    assert centre_lps(read_target(tmp_path / "mask.png", PICTURE)) == pytest.approx((1.0, 0.4, 0))
    with pytest.raises(InputError, match="size of the fixed image, 10 x 8 x 6, not 10 x 8 x 1"):
        read_target(tmp_path / "mask.png", FIXED)


def test_a_mask_saved_from_a_bare_array_takes_the_fixed_images_grid_or_fan(tmp_path):
    path = itk_file(tmp_path / "mask.nrrd", block((6, 8, 10), (2, 3), (4, 5), (6, 7)))
    assert centre_lps(read_target(path, FIXED)) == pytest.approx((13, 22, 31))
    on_fan = Image(FIXED.voxels, Fan(44, 1, -4, 1, -2, 1))
    assert centre_lps(read_target(path, on_fan)) == pytest.approx((0, 0, 50))


def test_a_mask_follows_a_spacing_that_the_user_corrected(tmp_path):
    fixed = read_image(itk_file(tmp_path / "fixed.nrrd", FIXED.voxels, (2, 2, 2), (10, 20, 30)), 0.5)
    path = itk_file(tmp_path / "mask.nrrd", block((6, 8, 10), (2, 3), (4, 5), (6, 7)), (2, 2, 2), (10, 20, 30))
    assert centre_lps(read_target(path, fixed)) == pytest.approx((13, 22, 31))
    cropped = itk_file(tmp_path / "cropped.nrrd", np.ones((1, 3, 3), np.uint8), origin=(4, 1, 0))
    assert centre_lps(read_target(cropped, PICTURE)) == pytest.approx((1.0, 0.4, 0))


@pytest.mark.parametrize("mode", ["L", "P", "RGB"])
def test_a_label_is_picked_from_a_picture_however_it_stores_its_numbers(tmp_path, mode):
    labels = np.zeros(PICTURE.voxels.shape[1:], np.uint8)
    labels[1:3, 1:3], labels[5:7, 4:9] = 1, 2
    picture = PIL.Image.fromarray(labels)
    if mode == "P":
        picture.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    picture.convert(mode).save(tmp_path / "labels.png")
    for segment, expected in (("1", labels == 1), ("2", labels == 2)):
        assert np.array_equal(read_target(tmp_path / "labels.png", PICTURE, segment).voxels[0], expected)
    with pytest.raises(InputError, match="several labels: choose one of 1, 2"):
        read_target(tmp_path / "labels.png", PICTURE)
