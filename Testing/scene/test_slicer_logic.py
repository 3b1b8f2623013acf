"""`logic.register` and `logic.assess` on real MRML nodes."""

import json

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import slicer
import vtk
from host import nodes

import USRegQALib
from USRegQALib import Box, Image, InputError
from USRegQALib.cli import main
from USRegQALib.imaging import rigid
from USRegQALib.io.fan import describe_fan
from USRegQALib.phantom.demo import demo_case
from USRegQALib.phantom.pairs import pelvis_case

pytest_plugins = ["host.fixtures"]

OUTER = rigid.compose((30, -12, 8), (10, -25, 5))
INNER = rigid.compose((-4, 50, 2), (0, 15, 40)) @ np.diag([1.25, 1.25, 1.25, 1])


def same(first, second, mm=0.01):
    apart_mm, apart_deg = rigid.difference(first.fixed_to_moving, second.fixed_to_moving, first.centre_lps)
    return apart_mm < mm and apart_deg < 3 * mm and first.verdict == second.verdict


def under(node, *parents):
    """Put a node under a chain, nearest first, without moving it in the world."""
    node.SetAndObserveTransformNodeID(None)
    to_world = np.linalg.multi_dot([np.eye(4), *(slicer.util.arrayFromTransformMatrix(each) for each in parents[::-1])])
    node.ApplyTransformMatrix(slicer.util.vtkMatrixFromArray(np.linalg.inv(to_world)))
    for child, parent in zip([node, *parents], parents, strict=False):
        child.SetAndObserveTransformNodeID(parent.GetID())


def test_nodes_and_files_give_the_same_answer_on_the_liver(logic, data):
    paths = data / "liver" / "even.mha", data / "liver" / "odd.mha"
    by_node = logic.register(*map(nodes.load_volume, paths), confirm_spacing=True)
    by_file = USRegQALib.register(*map(USRegQALib.read_image, paths))
    assert same(by_node, by_file) and by_node.error_bound_mm == pytest.approx(by_file.error_bound_mm, rel=0.01)
    assert by_node.verdict != "reject" and np.linalg.norm(by_node.shift_lps_mm) < 0.5


def test_nodes_and_files_give_the_same_answer_on_a_moved_brain_volume(logic, data, tmp_path):
    fixed = sitk.ReadImage(data / "resect" / "Case24.nii.gz")
    centre = fixed.TransformContinuousIndexToPhysicalPoint((np.array(fixed.GetSize()) / 2).tolist())
    truth = rigid.compose((9, -7, 6), (4, -5, 3), centre)
    moving_to_fixed = sitk.AffineTransform(3)
    moving_to_fixed.SetParameters([*np.linalg.inv(truth)[:3, :3].flat, *np.linalg.inv(truth)[:3, 3]])
    sitk.WriteImage(sitk.Resample(fixed, moving_to_fixed), tmp_path / "moved.nrrd")
    paths = data / "resect" / "Case24.nii.gz", tmp_path / "moved.nrrd"

    by_node = logic.register(*map(nodes.load_volume, paths))

    assert main(["register", *map(str, paths), "--out", str(tmp_path / "out")]) == 0
    by_file = USRegQALib.Result.from_dict(json.loads((tmp_path / "out" / "result.json").read_text()))
    assert same(by_node, by_file, mm=0.02) and by_node.reasons == by_file.reasons
    assert rigid.difference(by_node.fixed_to_moving, truth, by_node.centre_lps)[0] < 0.25
    # Slicer's own reader makes of the command's file the transform that the logic stored.
    read = slicer.modules.transforms.logic().AddTransform(str(tmp_path / "out" / "transform.tfm"), slicer.mrmlScene)
    ours, theirs = (slicer.util.arrayFromTransformMatrix(node) for node in (logic.active.transform, read))
    assert rigid.difference(ours, theirs, by_node.centre_lps * (-1, -1, 1))[0] < 0.02


def test_a_target_3_left_4_posterior_5_superior_has_the_signs_worked_out_on_paper(app, logic, pair):
    moving = nodes.add_volume(nodes.rescanned(pair.case.fixed, rigid.compose((3, 4, 5))))

    result = logic.register(pair.fixed, moving, pair.target, confirm_spacing=True, motion="translation")

    transform = logic.active.transform
    assert result.fixed_to_moving[:3, 3] == pytest.approx((3, 4, 5), abs=0.05)
    assert slicer.util.arrayFromTransformMatrix(transform)[:3, 3] == pytest.approx((3, 4, -5), abs=0.05)
    assert json.loads(logic.active.node.GetText())["shift_lps_mm"] == pytest.approx((3, 4, 5), abs=0.05)
    assert "3.0 mm left\n4.0 mm posterior\n5.0 mm superior" in app.text("details").replace("\u2028", "\n")
    assert transform.GetNodeReference(transform.GetFixedNodeReferenceRole()) is pair.fixed
    assert transform.GetNodeReference(transform.GetMovingNodeReferenceRole()) is moving
    arrow = slicer.util.arrayFromModelPoints(logic.active.part("displacement")) - result.centre_lps * (-1, -1, 1)
    assert arrow[np.linalg.norm(arrow, axis=1).argmax()] == pytest.approx((-3, -4, 5), abs=0.1)


def test_nested_parents_give_the_answer_of_hardened_copies_and_nothing_else_moves(logic, pair):
    hardened = logic.register(*pair.nodes)
    logic.activate(None)
    outer, inner = nodes.add_transform(OUTER), nodes.add_transform(INNER)
    bystander = nodes.add_volume(pair.case.fixed)
    for node, parents in ((pair.fixed, [outer]), (pair.target, [inner, outer]), (pair.moving, [inner, outer])):
        under(node, *parents)
    under(bystander, inner, outer)

    for _ in range(2):
        result = logic.register(*pair.nodes, confirm_spacing=True)
        assert same(result, hardened, mm=0.05)
        correction = np.linalg.inv(nodes.FLIP @ result.fixed_to_moving @ nodes.FLIP)
        assert np.allclose(nodes.to_world(pair.moving), correction @ OUTER @ INNER)
        assert np.allclose(slicer.util.arrayFromTransformMatrix(logic.active.transform), correction)
        assert np.allclose(nodes.to_world(pair.fixed), OUTER) and np.allclose(nodes.to_world(bystander), OUTER @ INNER)
        assert logic.active.out_of_date() is None

    logic.activate(None)
    assert pair.moving.GetParentTransformNode() is inner


@pytest.mark.parametrize("role", ["transform", "placement", "record"])
def test_deleting_part_of_a_result_gives_todays_volume_its_own_parent_and_colours_back(app, logic, pair, role):
    under(pair.moving, parent := nodes.add_transform(OUTER))
    pair.moving.CreateDefaultDisplayNodes()
    logic.register(*pair.nodes)
    app.scene.RemoveNode(logic.active.part(role) or logic.active.node)
    assert pair.moving.GetParentTransformNode() is parent
    assert pair.moving.GetDisplayNode().GetColorNodeID() == "vtkMRMLColorTableNodeGrey"


@pytest.mark.parametrize("which", ["fixed", "moving", "target"])
def test_a_non_linear_parent_is_refused(app, logic, pair, which):
    spline, corners = vtk.vtkThinPlateSplineTransform(), vtk.vtkPoints()
    for corner in np.eye(4)[:, :3] * 50:
        corners.InsertNextPoint(corner)
    spline.SetSourceLandmarks(corners)
    spline.SetTargetLandmarks(corners)
    warp = app.scene.AddNewNodeByClass("vtkMRMLTransformNode", "Warp")
    warp.SetAndObserveTransformToParent(spline)
    getattr(pair, which).SetAndObserveTransformNodeID(warp.GetID())
    with pytest.raises(InputError, match="is under Warp, which is not a linear transform"):
        logic.register(*pair.nodes)


def test_a_segment_and_a_label_give_the_answer_of_the_mask(app, logic, pair):
    expected = USRegQALib.register(pair.case.fixed, pair.case.moving, pair.case.target)
    labels = slicer.util.arrayFromVolume(pair.target)
    labels[labels > 0], labels[:2, :2, :2] = 7, 1
    slicer.util.arrayFromVolumeModified(pair.target)
    segmentation = app.scene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Structures")
    slicer.modules.segmentations.logic().ImportLabelmapToSegmentationNode(pair.target, segmentation)
    for number, name in enumerate(("Marker", "Prostate")):
        segmentation.GetSegmentation().GetNthSegment(number).SetName(name)

    assert same(logic.register(*pair.nodes, segment=7), expected)
    assert same(logic.register(pair.fixed, pair.moving, segmentation, segment="Prostate"), expected)
    with pytest.raises(InputError, match=r"choose one of its segments \(Marker, Prostate\)"):
        logic.register(pair.fixed, pair.moving, segmentation)

    segmentation.CreateClosedSurfaceRepresentation()
    segmentation.SetSourceRepresentationToClosedSurface()
    segmentation.RemoveBinaryLabelmapRepresentation()
    assert same(logic.register(pair.fixed, pair.moving, segmentation, segment="Prostate"), expected, mm=0.6)
    assert not segmentation.GetSegmentation().ContainsRepresentation("Binary labelmap")


def test_a_rotated_roi_under_a_parent_gives_the_answer_of_its_box(app, logic, pair):
    box_to_lps = rigid.compose(pair.case.centre_lps, (20, 0, 35))
    expected = USRegQALib.register(pair.case.fixed, pair.case.moving, Box(box_to_lps, (44, 36, 40)))
    roi = app.scene.AddNewNodeByClass("vtkMRMLMarkupsROINode")
    roi.SetSize(44, 36, 40)
    roi.SetAndObserveObjectToNodeMatrix(slicer.util.vtkMatrixFromArray(np.linalg.inv(OUTER) @ nodes.FLIP @ box_to_lps))
    nodes.add_transform(OUTER, roi)
    assert same(logic.register(pair.fixed, pair.moving, roi), expected)


def test_a_single_slice_in_colour_with_a_thin_segment_gives_the_grey_pictures_answer(app, logic):
    case = demo_case(2)
    fixed, moving, target = logic.load_demo(2)
    vector = nodes.add_volume(case.moving, kind="vtkMRMLVectorVolumeNode")
    slicer.util.updateVolumeFromArray(vector, np.repeat(case.moving.voxels[..., None], 3, axis=-1))

    result = logic.register(fixed, vector, target)

    assert same(result, USRegQALib.register(case.fixed, case.moving, case.target)) and result.dimensions == 2
    assert "not measured" in app.text("details") and "in the image" in app.text("details")
    assert same(logic.register(fixed, moving, logic.create_roi(fixed)), result, mm=1.5)


def test_a_spacing_of_one_needs_a_confirmation_that_stays_with_the_node(logic, pair):
    moving = nodes.add_volume(pair.case.moving, "Unknown")
    with pytest.raises(InputError, match="Unknown has a spacing of 1 x 1 x 1 mm"):
        logic.register(pair.fixed, moving, pair.target)
    confirmed = logic.register(pair.fixed, moving, pair.target, confirm_spacing=True)
    assert same(logic.register(pair.fixed, moving, pair.target), confirmed)
    assert pair.case.error(confirmed.fixed_to_moving)[0] < 2


def test_a_volume_from_dicom_is_checked_against_its_file(app, logic, data):
    def from_dicom(name, spacing_mm, shape):
        path = data / "formats" / name
        image = USRegQALib.read_image(path) if name.startswith("OB") else Image.from_array(np.ones(shape, "u1"), 1)
        pair = [nodes.add_volume(image, name) for _ in range(2)]
        app.dicom_files[name] = str(path)
        for node in pair:
            node.SetSpacing(spacing_mm, spacing_mm, 1)
            node.SetAttribute("DICOM.instanceUIDs", name)
        return pair

    with pytest.raises(InputError, match=r"spacing of 1, but its DICOM file says 0.2623 x 0.2623 mm"):
        logic.register(*from_dicom("OBXXXX1A.dcm", 1, None), confirm_spacing=True)
    with pytest.raises(InputError, match="does not fit its 320 x 240 pixels"):
        logic.register(*from_dicom("examples_ybr_color.dcm", 0.5105, (240, 320)))
    with pytest.raises(InputError, match="is a cine, not a volume"):
        logic.register(*from_dicom("examples_ybr_color.dcm", 0.5105, (30, 240, 320)), confirm_spacing=True)

    image = USRegQALib.read_image(data / "formats" / "OBXXXX1A.dcm")
    by_node = logic.register(*from_dicom("OBXXXX1A.dcm", image.spacing_mm[0], None))
    assert by_node.centre_lps == pytest.approx(USRegQALib.register(image, image).centre_lps, abs=1e-3)


def test_volumes_from_two_patients_dicom_files_are_not_accepted(app, logic, data, tmp_path):
    dataset, volumes = pydicom.dcmread(data / "formats" / "OBXXXX1A.dcm"), []
    for name in ("one", "other"):
        dataset.PatientID, app.dicom_files[name] = name, str(tmp_path / name)
        dataset.save_as(tmp_path / name)
        volumes.append(nodes.add_volume(USRegQALib.read_image(tmp_path / name)))
        volumes[-1].SetAttribute("DICOM.instanceUIDs", name)
    result = logic.register(*volumes)
    assert result.verdict == "review" and "different DICOM patient IDs" in " ".join(result.reasons)


def test_a_volume_outlives_its_dicom_file(app, logic, data, tmp_path):
    path = tmp_path / "scan.dcm"
    path.write_bytes((data / "formats" / "OBXXXX1A.dcm").read_bytes())
    volumes, app.dicom_files["uid"] = [nodes.add_volume(USRegQALib.read_image(path)) for _ in range(2)], str(path)
    for volume in volumes:
        volume.SetAttribute("DICOM.instanceUIDs", "uid")
        volume.SetSpacing(0.5, 0.5, 1)
    with pytest.raises(InputError, match="its DICOM file says"):
        logic.register(*volumes)
    path.unlink()
    assert logic.register(*volumes).shift_lps_mm == pytest.approx((0, 0, 0), abs=0.05)


def test_a_dicom_file_added_as_plain_data_is_checked_too(logic, data):
    fixed, moving = (nodes.load_volume(data / "formats" / "color-pl.dcm") for _ in range(2))
    fixed.SetSpacing(0.3, 0.3, 1)
    with pytest.raises(InputError, match="its DICOM file has no calibration"):
        logic.register(fixed, moving)


@pytest.mark.parametrize("chain", ["loose", "beside", "direct", "above", "below"])
def test_assess_counts_the_judged_transform_once_wherever_it_hangs(logic, pair, chain):
    right = np.linalg.inv(nodes.FLIP @ pair.case.fixed_to_moving @ nodes.FLIP)
    parent = nodes.add_transform(OUTER)
    if chain != "direct":
        under(pair.moving, parent)
    inner = chain in ("below", "beside")
    judged = nodes.add_transform(np.linalg.inv(OUTER) @ right @ OUTER if inner else right)
    judged.SetAndObserveTransformNodeID(parent.GetID() if inner else None)
    if chain in ("direct", "below", "above"):
        (parent if chain == "above" else pair.moving).SetAndObserveTransformNodeID(judged.GetID())
    own_parent, own_matrix = pair.moving.GetParentTransformNode(), slicer.util.arrayFromTransformMatrix(judged)

    result = logic.assess(pair.fixed, pair.moving, judged, pair.target)

    assert np.allclose(result.fixed_to_moving, pair.case.fixed_to_moving) and result.verdict == "accept"
    assert np.allclose(nodes.to_world(pair.moving), right @ (np.eye(4) if chain == "direct" else OUTER))
    assert np.array_equal(slicer.util.arrayFromTransformMatrix(judged), own_matrix)
    assert (pair.moving.GetParentTransformNode() is own_parent) == (chain not in ("loose", "beside"))
    slicer.util.updateTransformMatrixFromArray(judged, rigid.compose((1, 0, 0)) @ own_matrix)
    assert logic.active.out_of_date() == "Transform has been changed."


def test_assess_does_not_accept_a_transform_that_is_6_mm_off(logic, pair):
    wrong = rigid.compose((0, 6, 0)) @ pair.case.fixed_to_moving
    result = logic.assess(pair.fixed, pair.moving, wrong, pair.target)
    assert result.verdict != "accept" and np.array_equal(result.fixed_to_moving, wrong)


def test_an_initial_transform_that_is_already_applied_is_a_guess_and_not_geometry(logic, pair):
    far = rigid.compose((60, 0, 0))
    nodes.fill(pair.moving, pair.case.moving.moved(far))
    guess = nodes.add_transform(rigid.compose((58, 1, 0)), pair.moving)

    result = logic.register(*pair.nodes, initial=guess)

    assert pair.case.error(np.linalg.inv(far) @ result.fixed_to_moving)[0] < 2
    assert np.allclose(nodes.to_world(pair.moving), slicer.util.arrayFromTransformMatrix(logic.active.transform))


def test_fan_samples_are_registered_as_they_are_and_shown_on_a_grid(app, logic, tmp_path):
    case = pelvis_case(9000, 1, dimensions=2, spacing_mm=None)
    app.find("fanPath").currentPath = str(tmp_path / "fan.json")
    for role, image in (("fixed", case.fixed), ("moving", case.moving)):
        (tmp_path / "fan.json").write_text(json.dumps(describe_fan(image)))
        app.find(f"{role}Selector").setCurrentNode(nodes.add_volume(Image.from_array(image.voxels, 1)))
        app.click(f"{role}FanButton")
    pictures = [app.find(f"{role}Selector").currentNode() for role in ("fixed", "moving")]
    target = nodes.add_volume(case.target, kind="vtkMRMLLabelMapVolumeNode")

    assert same(logic.register(*pictures, target), USRegQALib.register(case.fixed, case.moving, case.target))
    assert app.views["Red"].pixels().std() > 20

    nodes.add_transform(rigid.compose((-2, 0, 0)), pictures[1])
    moved = case.moving.moved(rigid.compose((2, 0, 0)))
    assert same(logic.register(*pictures, target), USRegQALib.register(case.fixed, moved, case.target))


def test_bad_arguments_get_one_plain_line_and_leave_nothing_behind(app, logic, pair):
    empty = app.scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "Empty")
    blank = nodes.add_volume(Image.from_array(np.zeros((4, 4, 4), "u1"), 2), "Blank", "vtkMRMLLabelMapVolumeNode")
    points, shared = nodes.add_points((0, 0, 0)), nodes.add_transform(np.eye(4), pair.fixed)
    before = nodes.census()
    for arguments, options, message in [
        ((None, pair.moving), {}, "None is not a volume node"),
        ((pair.fixed, "today.nrrd"), {}, "is not a volume node"),
        ((pair.fixed, pair.fixed), {}, "choose two volumes"),
        ((pair.fixed, empty), {}, "Empty holds no image"),
        ((pair.fixed, pair.moving, blank), {}, "Blank is empty"),
        ((pair.fixed, pair.moving, points), {}, "Points cannot be a target"),
        (pair.nodes, {"segment": "Prostate"}, "no segment 'Prostate'"),
        (pair.nodes, {"method": "magic"}, "method must be one of"),
        (pair.nodes, {"tolerance": 2}, "no option 'tolerance'"),
        (pair.nodes, {"initial": np.eye(3)}, "4x4"),
        (pair.nodes, {"initial": points}, "not a transform node"),
        (pair.nodes, {"initial": shared}, "moves the planning volume"),
    ]:
        with pytest.raises(InputError, match=message):
            logic.register(*arguments, **options)
    assert nodes.census() == before and logic.results == []
