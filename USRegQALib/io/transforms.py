"""Transform files. ITK's convention is ours: LPS millimetres, from fixed points to moving points."""

import re
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging import rigid
from USRegQALib.io.atomic import whole_file
from USRegQALib.io.reading import PathLike, quiet_libraries, reading, small_file
from USRegQALib.io.result_file import read_result

_TEXT, _BINARY = (".tfm", ".txt"), (".h5", ".hdf5", ".mat")
_ELASTIX_ENTRY = re.compile(r'^\s*\((\w+)\s+((?:"[^"]*"|[^)"])*)\)', re.MULTILINE)


def read_transform(path: PathLike) -> Array:
    """The rigid 4x4 fixed-to-moving matrix in an ITK file, an elastix parameter file or our result.json.

    A 2D transform acts on x and y, which is where a 2D image lies.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix == ".json":
        matrix = read_result(path).fixed_to_moving
    elif suffix in _TEXT + _BINARY:
        with reading(path, "ITK or elastix transform"):
            text = small_file(path).decode("utf-8-sig", "replace") if suffix in _TEXT else ""
            matrix = _elastix(path, ()) if _ELASTIX_ENTRY.search(text) else _matrix(path, _itk(path, text))
    else:
        raise InputError(f"{path} is not named as a transform: give {', '.join(_TEXT + _BINARY)} or a result.json.")
    return rigid.checked(matrix, f"The transform in {path}")


def write_transform(path: PathLike, fixed_to_moving: ArrayLike, dimensions: int = 3) -> None:
    """Write an ITK file. Slicer loads only 3D transforms; ITK programs need a 2D one for a 2D image."""
    matrix, n = rigid.checked(fixed_to_moving, "The transform"), dimensions
    if Path(path).suffix not in _TEXT + _BINARY:
        raise InputError(f"Cannot write {path}: its name must end in {', '.join(_TEXT + _BINARY)}.")
    if n == 2 and not np.allclose(matrix[2], (0, 0, 1, 0), atol=1e-6):
        raise InputError("The transform leaves the plane of x and y, so it has no 2D form.")
    transform = sitk.AffineTransform(matrix[:n, :n].ravel().tolist(), matrix[:n, 3].tolist())
    with whole_file(path) as temporary:
        try:
            with quiet_libraries():
                sitk.WriteTransform(transform, str(temporary))
            # ITK's writers can return normally from a full disk.
            read_transform(temporary)
        except (RuntimeError, InputError) as error:
            raise OSError(f"{temporary.name} could not be written whole; the disk may be full") from error


def _itk(path: Path, text: str) -> sitk.Transform:
    # ITK fills in what is missing from a file that was cut short, and reads only the first of a list of transforms.
    kinds = re.findall(r"^\s*Transform\s*:\s*(\w+)", text, re.MULTILINE)
    parts = [kind for kind in kinds if not kind.startswith("CompositeTransform")]
    if text and (not parts or len(re.findall(r"^\s*(?:Fixed)?Parameters\s*:", text, re.MULTILINE)) != 2 * len(parts)):
        raise ValueError("parameters are missing")
    if len(parts) == len(kinds) > 1:
        raise InputError(f"{path} lists {len(parts)} separate transforms: save one, or a composite.")
    if path.suffix.lower() == ".mat":
        from scipy.io import loadmat

        if "fixed" not in loadmat(path):
            raise ValueError("the rotation centre is missing")
    with quiet_libraries():
        return sitk.ReadTransform(str(path))


def _matrix(path: Path, transform: sitk.Transform) -> Array:
    """Mapping points, not parameters, takes care of rotation centres and composites."""
    if not transform.IsLinear():
        raise InputError(f"The transform in {path} is not rigid: it deforms the image.")
    n = transform.GetDimension()
    matrix = np.eye(4)
    matrix[:n, 3] = transform.TransformPoint([0.0] * n)
    matrix[:n, :n] = np.transpose([transform.TransformPoint(axis.tolist()) - matrix[:n, 3] for axis in np.eye(n)])
    return matrix


def _elastix(path: Path, later: tuple[Path, ...]) -> Array:
    """One TransformParameters file, after the chain of those that it started from."""
    if path in later:
        raise InputError(f"{path} names itself as its own initial transform.")
    entries = {
        key: value.strip().strip('"') for key, value in _ELASTIX_ENTRY.findall(small_file(path).decode("utf-8-sig"))
    }
    kind, n = entries["Transform"], int(entries["FixedImageDimension"])
    if n not in (2, 3) or entries.get("UseDirectionCosines") == "false":
        raise InputError(
            f"{path} is not in physical coordinates: run elastix on 2D or 3D images with UseDirectionCosines."
        )
    transform: sitk.Transform
    if kind == "TranslationTransform":
        transform = sitk.TranslationTransform(n)
    elif kind in ("EulerTransform", "AffineTransform"):
        centred = sitk.AffineTransform(n) if kind == "AffineTransform" else getattr(sitk, f"Euler{n}DTransform")()
        centred.SetCenter([float(value) for value in entries["CenterOfRotationPoint"].split()])
        if entries.get("ComputeZYX") == "true":
            centred.SetComputeZYX(True)
        transform = centred
    else:
        raise InputError(f"The transform in {path} is not rigid: it is elastix's {kind}.")
    parameters = np.array(entries["TransformParameters"].split(), float).reshape(transform.GetNumberOfParameters())
    transform.SetParameters(parameters.tolist())
    # elastix 5.2 dropped an "s" from this key.
    initial = entries.get("InitialTransformParameterFileName") or entries["InitialTransformParametersFileName"]
    if initial == "NoInitialTransform":
        return _matrix(path, transform)
    if entries.get("HowToCombineTransforms", "Compose") != "Compose":
        raise InputError(f"{path} adds its transform to the initial one: only composed transforms can be read.")
    return _matrix(path, transform) @ _elastix((path.parent / initial).resolve(), (*later, path))
