"""Transforms stored as a kind and its parameters: ITK's text and MATLAB files.

SimpleITK gives the parameters their meaning, but only after we have counted them: its own readers make up what is
missing from a damaged file, or crash the process.
"""

import re
from collections.abc import Callable, Sequence
from functools import reduce
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.io.reading import small_file

# By ITK's name without "Transform", each taking the number of dimensions.
_KINDS: dict[str, Callable[[int], sitk.Transform]] = {
    **dict.fromkeys(("Affine", "MatrixOffsetBase", "Rigid3D", "FixedCenterOfRotationAffine"), sitk.AffineTransform),
    **dict.fromkeys(("Euler2D", "Rigid2D"), lambda _: sitk.Euler2DTransform()),
    "Euler3D": lambda _: sitk.Euler3DTransform(),
    "Identity": lambda n: sitk.Transform(n, sitk.sitkIdentity),
    "QuaternionRigid": lambda n: sitk.Transform(n, sitk.sitkQuaternionRigid),
    "Scale": sitk.ScaleTransform,
    "ScaleSkewVersor3D": lambda _: sitk.ScaleSkewVersor3DTransform(),
    "ScaleVersor3D": lambda _: sitk.ScaleVersor3DTransform(),
    "Similarity2D": lambda _: sitk.Similarity2DTransform(),
    "Similarity3D": lambda _: sitk.Similarity3DTransform(),
    "Translation": sitk.TranslationTransform,
    "Versor": lambda _: sitk.VersorTransform(),
    "VersorRigid3D": lambda _: sitk.VersorRigid3DTransform(),
}


def matrix_of(transform: sitk.Transform) -> Array:
    """A linear transform as 4x4. Mapping points, not parameters, takes care of rotation centres."""
    n = transform.GetDimension()
    matrix = np.eye(4)
    matrix[:n, 3] = transform.TransformPoint([0.0] * n)
    matrix[:n, :n] = np.transpose([transform.TransformPoint(axis.tolist()) - matrix[:n, 3] for axis in np.eye(n)])
    return matrix


def read_matlab_transform(path: Path) -> Array:
    from scipy.io import loadmat

    variables = loadmat(path)
    centre = variables.pop("fixed")
    ((name, parameters),) = variables.items()
    return from_parameters(path, name, parameters.ravel(), centre.ravel())


def read_text_transform(path: Path) -> Array:
    text = small_file(path).decode("utf-8-sig", "replace")
    names, parameters, centres = (
        re.findall(rf"^[ \t]*{key}[ \t]*:(.*)", text, re.MULTILINE)
        for key in ("Transform", "Parameters", "FixedParameters")
    )
    parts = [name.strip() for name in names if "CompositeTransform" not in name]
    if len(parts) == len(names) > 1:
        raise InputError(f"{path} lists {len(parts)} separate transforms: save one, or a composite.")
    listed = zip(parts, parameters, centres, strict=True)
    return reduce(
        np.matmul, [from_parameters(path, name, values.split(), centre.split()) for name, values, centre in listed]
    )


def from_parameters(path: Path, name: str, parameters: Sequence[str] | Array, centre: Sequence[str] | Array) -> Array:
    """`name` is ITK's, such as "Euler3DTransform_double_3_3"."""
    kind, _, n, _ = name.split("_")
    if (make := _KINDS.get(kind.replace("Transform", ""))) is None:
        raise InputError(f"The transform in {path} is not rigid, or not of a kind that we know: it is {kind[:60]}.")
    transform = make(int(n))
    try:
        values, point = np.array(parameters, float), np.array(centre, float)
    except ValueError as error:
        raise InputError(
            f"The parameters in {path} must be numbers with a decimal point, and spaces between."
        ) from error
    # Euler3D may follow its centre with a flag for the order of its angles.
    most = transform.GetNumberOfFixedParameters()
    if len(values) != transform.GetNumberOfParameters() or len(point) not in (most, min(most, 3)):
        raise InputError(f"{path} is cut short or damaged: it has the wrong number of parameters for {kind}.")
    transform.SetFixedParameters(np.pad(point, (0, most - len(point))).tolist())
    transform.SetParameters(values.tolist())
    return matrix_of(transform)
