"""Transforms map points the same before and after a file."""

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from USRegQALib import InputError, read_transform, write_transform
from USRegQALib.imaging import rigid

POINTS = np.array([[0, 0, 0], [40.0, -10, 70], [-300, 25, 8]])
TRIPLES = st.tuples(*[st.floats(-200, 200)] * 3)
# From a run of elastix (a translation, then a rigid stage), with where elastix itself then put two points.
ELASTIX_FIRST = """(FixedImageDimension 3)
(InitialTransformParametersFileName "NoInitialTransform")
(Transform "TranslationTransform")
(TransformParameters -1.6583614066939396 2.0285557500342764 0.9804375715533358)
"""
ELASTIX_SECOND = r"""// A comment (with brackets)
(CenterOfRotationPoint 43.84163859330606 -2.4714442499657236 66.48043757155334)
(ComputeZYX "false")
(FixedImageDimension 3)
(HowToCombineTransforms "Compose")
(InitialTransformParameterFileName "D:\study (old)\TransformParameters.0.txt")
(Transform "EulerTransform")
(TransformParameters -0.105650518803 0.001714227248 -0.086321887045 0.112695554404 0.017011911351 0.035064776169)
(UseDirectionCosines "true")
"""
ELASTIX_POINTS = [[-1.69704031, -0.93706028, 0.98383373], [38.05196757, -6.95611915, 71.57977768]]


def through_itk(transform, points):
    return np.array([transform.TransformPoint(point) for point in points.tolist()])


def test_a_quarter_turn_about_a_centre_as_worked_out_on_paper(tmp_path):
    (tmp_path / "a.tfm").write_text(
        "#Insight Transform File V1.0\n#Transform 0\nTransform: AffineTransform_double_3_3\n"
        "Parameters: 0 -1 0 1 0 0 0 0 1 3 4 5\nFixedParameters: 100 0 0\n"
    )
    assert rigid.apply(read_transform(tmp_path / "a.tfm"), (110, 0, 0)) == pytest.approx((103, 14, 5))


@pytest.mark.parametrize("ending", ["tfm", "txt", "h5", "mat"])
@given(centre=TRIPLES, angles=TRIPLES, shift=TRIPLES)
def test_a_rotation_centre_survives_import_and_export(tmp_path_factory, ending, centre, angles, shift):
    theirs, ours = (tmp_path_factory.getbasetemp() / f"{name}.{ending}" for name in ("theirs", "ours"))
    original = sitk.Euler3DTransform(centre, *np.radians(angles), shift)
    sitk.WriteTransform(original, theirs)
    write_transform(ours, read_transform(theirs))
    assert rigid.apply(read_transform(theirs), POINTS) == pytest.approx(through_itk(original, POINTS), abs=1e-6)
    assert through_itk(sitk.ReadTransform(ours), POINTS) == pytest.approx(through_itk(original, POINTS), abs=1e-6)


@pytest.mark.parametrize(
    "original",
    [
        sitk.Transform(3, sitk.sitkIdentity),
        sitk.Transform(3, sitk.sitkQuaternionRigid),
        sitk.TranslationTransform(3, (1, 2, 3)),
        sitk.VersorTransform((0, 0.6, 0.8), 0.3, (4, 5, 6)),
        sitk.VersorRigid3DTransform((0, 0.6, 0.8), 0.3, (1, 2, 3), (4, 5, 6)),
        sitk.Similarity3DTransform(1, (0, 0.6, 0.8), 0.3, (1, 2, 3), (4, 5, 6)),
        sitk.ScaleVersor3DTransform((1, 1, 1), (0, 0.6, 0.8), 0.3, (1, 2, 3), (4, 5, 6)),
        sitk.ScaleSkewVersor3DTransform((1, 1, 1), (0,) * 6, (0, 0.6, 0.8), 0.3, (1, 2, 3), (4, 5, 6)),
    ],
)
def test_each_of_itks_kinds_means_what_it_means_to_itk(tmp_path, original):
    sitk.WriteTransform(original, tmp_path / "a.tfm")
    assert rigid.apply(read_transform(tmp_path / "a.tfm"), POINTS) == pytest.approx(through_itk(original, POINTS))


def test_the_order_of_euler_angles_is_kept(tmp_path):
    original = sitk.Euler3DTransform((4, 5, 6), 0.5, 0.6, 0.7)
    original.SetComputeZYX(True)
    sitk.WriteTransform(original, tmp_path / "a.tfm")
    assert rigid.apply(read_transform(tmp_path / "a.tfm"), POINTS) == pytest.approx(through_itk(original, POINTS))


def test_a_2d_transform_acts_on_x_and_y_and_can_be_written_as_one(tmp_path):
    original = sitk.Euler2DTransform((30, 40), 0.2, (3, -4))
    sitk.WriteTransform(original, tmp_path / "theirs.tfm")
    matrix = read_transform(tmp_path / "theirs.tfm")
    write_transform(tmp_path / "ours.tfm", matrix, dimensions=2)
    expected = through_itk(original, POINTS[:, :2])
    assert rigid.apply(matrix, POINTS) == pytest.approx(np.column_stack([expected, POINTS[:, 2]]))
    assert through_itk(sitk.ReadTransform(tmp_path / "ours.tfm"), POINTS[:, :2]) == pytest.approx(expected)
    with pytest.raises(InputError, match="no 2D form"):
        write_transform(tmp_path / "ours.tfm", rigid.compose((0, 0, 1)), dimensions=2)


def test_a_composite_is_read_whole_and_a_bare_list_is_refused(tmp_path):
    both = sitk.CompositeTransform(
        [sitk.Euler3DTransform((5, 6, 7), 0.1, 0.2, 0.3), sitk.TranslationTransform(3, (9, 0, 0))]
    )
    sitk.WriteTransform(both, path := tmp_path / "a.tfm")
    assert rigid.apply(read_transform(path), POINTS) == pytest.approx(through_itk(both, POINTS))
    path.write_text(path.read_text().replace("Transform: CompositeTransform_double_3_3\n", ""))
    with pytest.raises(InputError, match="2 separate transforms"):
        read_transform(path)


@pytest.mark.parametrize(
    "transform",
    [
        sitk.ScaleTransform(3, (1, 1.05, 1)),
        sitk.ScaleTransform(3, (1, -1, 1)),
        sitk.BSplineTransform(3),
        sitk.DisplacementFieldTransform(sitk.Image([3, 3, 3], sitk.sitkVectorFloat64)),
    ],
)
@pytest.mark.parametrize("name", ["a.h5", "a.tfm"])
def test_a_transform_that_is_not_rigid_is_refused(tmp_path, name, transform):
    sitk.WriteTransform(transform, tmp_path / name)
    with pytest.raises(InputError, match="not rigid"):
        read_transform(tmp_path / name)


@pytest.mark.parametrize("change", [lambda text: text.replace("\n", "\r\n"), lambda text: "\ufeff" + text, str.strip])
def test_a_file_saved_by_a_text_editor_is_the_same_transform(tmp_path, change):
    write_transform(path := tmp_path / "a.tfm", matrix := rigid.compose((3, 4, 5), (1, 2, 3)))
    (tmp_path / "B.TFM").write_bytes(change(path.read_text()).encode())
    assert read_transform(tmp_path / "B.TFM") == pytest.approx(matrix)


def test_a_chain_of_elastix_files_maps_points_as_elastix_did(tmp_path):
    (tmp_path / "TransformParameters.0.txt").write_text(ELASTIX_FIRST)
    (second := tmp_path / "TransformParameters.1.txt").write_text(ELASTIX_SECOND)
    assert rigid.apply(read_transform(second), POINTS[:2]) == pytest.approx(np.array(ELASTIX_POINTS))
    for old, new, cause in [
        ("EulerTransform", "BSplineTransform", "not rigid"),
        ('Cosines "true', 'Cosines "false', "physical coordinates"),
        ("Parameters.0", "Parameters.1", "names itself"),
        ("Parameters.0", "Parameters.7", "Cannot read .*Parameters.7"),
    ]:
        second.write_text(ELASTIX_SECOND.replace(old, new))
        with pytest.raises(InputError, match=cause):
            read_transform(second)


def test_the_public_transforms(data):
    path = data / "formats" / "RigidUNC24.tfm"
    assert rigid.apply(read_transform(path), POINTS) == pytest.approx(through_itk(sitk.ReadTransform(path), POINTS))
    with pytest.raises(InputError, match="not rigid"):
        read_transform(data / "formats" / "BSplineLinearCompositeTransform.h5")
