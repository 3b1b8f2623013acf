"""Transform files. ITK's convention is ours: LPS millimetres, from fixed points to moving points."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging import rigid
from USRegQALib.io.atomic import whole_file
from USRegQALib.io.elastix import is_elastix, read_elastix
from USRegQALib.io.reading import PathLike, name_for_itk, quiet_libraries, read_json, reading
from USRegQALib.io.transform_parameters import matrix_of, read_matlab_transform, read_text_transform
from USRegQALib.result import Result


def read_transform(path: PathLike) -> Array:
    """The rigid 4x4 fixed-to-moving matrix in an ITK file, an elastix parameter file or our result.json.

    A 2D transform acts on x and y, which is where a 2D image lies.
    """
    path = Path(path)
    ending = path.suffix.lower()
    if ending == ".json":
        stored = read_json(path)
        try:
            matrix = Result.from_dict(stored).fixed_to_moving
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
    elif ending in (*_READERS, ".toml"):
        with reading(path, "ITK or elastix transform"):
            matrix = read_elastix(path, _read_itk) if is_elastix(path) else _read_itk(path)
    else:
        raise InputError(f"{path} is not named as a transform: give {', '.join(_READERS)}, .toml or a result.json.")
    return rigid.checked(matrix, f"The transform in {path}")


def write_transform(path: PathLike, fixed_to_moving: ArrayLike, dimensions: int = 3) -> None:
    """Write an ITK file. Slicer loads only 3D transforms; ITK programs need a 2D one for a 2D image."""
    matrix, n = rigid.checked(fixed_to_moving, "The transform"), dimensions
    if Path(path).suffix not in _READERS:
        raise InputError(f"Cannot write {path}: its name must end in {', '.join(_READERS)}.")
    if n == 2 and not np.allclose(matrix[2], (0, 0, 1, 0), atol=1e-6):
        raise InputError("The transform leaves the plane of x and y, so it has no 2D form.")
    transform = sitk.AffineTransform(matrix[:n, :n].ravel().tolist(), matrix[:n, 3].tolist())
    with whole_file(path) as temporary:
        name = name_for_itk(temporary)
        try:
            with quiet_libraries():
                sitk.WriteTransform(transform, name)
            # ITK's writers can return normally from a full disk.
            read_transform(temporary)
        except (RuntimeError, InputError) as error:
            raise OSError(f"{temporary.name} could not be written whole; the disk may be full") from error


def _read_itk(path: Path) -> Array:
    with reading(path, "ITK or elastix transform"):
        return _READERS[path.suffix.lower()](path)


def _read_hdf5(path: Path) -> Array:
    with quiet_libraries():
        transform = sitk.ReadTransform(name_for_itk(path))
    if not transform.IsLinear():
        raise InputError(f"The transform in {path} is not rigid: it deforms the image.")
    return matrix_of(transform)


_READERS = {
    **dict.fromkeys((".tfm", ".txt"), read_text_transform),
    **dict.fromkeys((".h5", ".hdf5"), _read_hdf5),
    ".mat": read_matlab_transform,
}
