"""Transforms stored as a kind and its parameters: ITK's text and MATLAB files, and elastix's.

SimpleITK gives the parameters their meaning, but only after we have counted them: its own readers make up what is
missing from a damaged file, or crash the process.
"""

import re
from collections.abc import Callable, Sequence
from functools import reduce
from pathlib import Path, PureWindowsPath

import numpy as np
import SimpleITK as sitk

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.io.reading import small_file

_ELASTIX_ENTRY = re.compile(r'^[ \t]*\((\w+)[ \t]+((?:"[^"\n]*"|[^)"\n])*)\)', re.MULTILINE)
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


def read_text_transform(path: Path) -> Array:
    text = small_file(path).decode("utf-8-sig", "replace")
    return _elastix(path, ()) if _ELASTIX_ENTRY.search(text) else _itk(path, text)


def read_matlab_transform(path: Path) -> Array:
    from scipy.io import loadmat

    variables = loadmat(path)
    centre = variables.pop("fixed")
    ((name, parameters),) = variables.items()
    return _built(path, name, parameters.ravel(), centre.ravel())


def _itk(path: Path, text: str) -> Array:
    names, parameters, centres = (
        re.findall(rf"^[ \t]*{key}[ \t]*:(.*)", text, re.MULTILINE)
        for key in ("Transform", "Parameters", "FixedParameters")
    )
    parts = [name.strip() for name in names if "CompositeTransform" not in name]
    if len(parts) == len(names) > 1:
        raise InputError(f"{path} lists {len(parts)} separate transforms: save one, or a composite.")
    listed = zip(parts, parameters, centres, strict=True)
    return reduce(np.matmul, [_built(path, name, values.split(), centre.split()) for name, values, centre in listed])


def _elastix(path: Path, later: tuple[Path, ...]) -> Array:
    """One TransformParameters file, after the chain of those that it started from."""
    if path in later:
        raise InputError(f"{path} names itself as its own initial transform.")
    found = _ELASTIX_ENTRY.findall(small_file(path).decode("utf-8-sig", "replace"))
    entries = {key: value.strip().strip('"') for key, value in found}
    if entries.get("UseDirectionCosines") == "false":
        raise InputError(f"{path} is not in physical coordinates: run elastix with UseDirectionCosines.")
    n = entries["FixedImageDimension"]
    kind = entries["Transform"].replace("Euler", f"Euler{n}D").replace("Similarity", f"Similarity{n}D")
    centre = entries.get("CenterOfRotationPoint", "").split()
    if kind == "Euler3DTransform" and entries.get("ComputeZYX") == "true":
        centre.append("1")
    matrix = _built(path, f"{kind}_double_{n}_{n}", entries["TransformParameters"].split(), centre)
    # Newer versions of elastix drop an "s" from this key.
    initial = entries.get("InitialTransformParameterFileName") or entries["InitialTransformParametersFileName"]
    if initial == "NoInitialTransform":
        return matrix
    if entries.get("HowToCombineTransforms", "Compose") != "Compose":
        raise InputError(f"{path} adds its transform to the initial one: only composed transforms can be read.")
    # elastix writes the path as it was on the computer that ran it, and the files are usually copied together.
    earlier = path.parent / initial
    earlier = earlier if earlier.exists() else path.parent / PureWindowsPath(initial).name
    return matrix @ _elastix(earlier.resolve(), (*later, path))


def _built(path: Path, name: str, parameters: Sequence[str] | Array, centre: Sequence[str] | Array) -> Array:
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
