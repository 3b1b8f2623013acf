"""Still images in and out. Each format's library loads only when a file needs it."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from USRegQALib.errors import InputError
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.image import Image
from USRegQALib.io.atomic import whole_file
from USRegQALib.io.fan import FanLayout, read_fan
from USRegQALib.io.reading import InputWarning, PathLike
from USRegQALib.io.stored import Stored, checked_spacing
from USRegQALib.io.text_header import METAIMAGE_SUFFIXES, NRRD_SUFFIXES

ASSUMED_SPACING = "A file's spacing of 1 was taken as 1 mm. If it is a placeholder, every distance is wrong."
_OTHER_EXTENT = (
    "The images have no patient axes and differ in extent, so the shift includes any change of depth, zoom or crop."
)

_VOLUMES = {"NRRD": NRRD_SUFFIXES, "MetaImage": METAIMAGE_SUFFIXES, "NIfTI": (".nii", ".nii.gz")}
_PICTURES = {"PNG": (".png",), "JPEG": (".jpg", ".jpeg"), "BMP": (".bmp",), "TIFF": (".tif", ".tiff")}
_WRITTEN = (".nrrd", ".mha", ".nii", ".nii.gz")


def read_image(path: PathLike, spacing_mm: ArrayLike | None = None, fan: PathLike | None = None) -> Image:
    """Read NRRD, MetaImage, NIfTI, a picture, a DICOM file or a folder of DICOM slices, in grey.

    `spacing_mm`, one value or one for each axis in (i, j, k) order, takes the place of the file's, and is needed
    where the file has none. With `fan`, a fan description's path, it holds a probe's samples before scan conversion.
    """
    layout = None if fan is None else read_fan(fan)
    return placed(path, read_stored(Path(path), gives_slice_spacing(spacing_mm, layout)), spacing_mm, layout)


def read_images(*sources: tuple[Path, ArrayLike | None], fan: PathLike | None) -> list[Image]:
    """`read_image` for several paths, each with its spacing, unpacked side by side."""
    layout = None if fan is None else read_fan(fan)
    with ThreadPoolExecutor() as pool:
        stored = list(pool.map(lambda source: read_stored(source[0], gives_slice_spacing(source[1], layout)), sources))
    # Only now, since a warning would be lost while another thread has stderr muted.
    return [placed(path, each, spacing_mm, layout) for (path, spacing_mm), each in zip(sources, stored, strict=True)]


def gives_slice_spacing(spacing_mm: ArrayLike | None, fan: FanLayout | None) -> bool:
    return fan is not None or np.array(spacing_mm, object).shape == (3,)


def placed(path: PathLike, stored: Stored, spacing_mm: ArrayLike | None, fan: FanLayout | None) -> Image:
    """What the file at `path` holds, where the file or the user says that it lies."""
    if fan is not None:
        if spacing_mm is not None:
            raise InputError("Give a spacing or a fan geometry, not both.")
        return replace(fan.place(stored.voxels), patient_id=stored.patient_id)
    grid = _own_grid(path, stored) if spacing_mm is None else _respaced(path, stored, spacing_mm)
    return Image(stored.voxels, grid, stored.tissue, stored.patient_axes, stored.patient_id)


def spacing_notes(*read: tuple[Image, ArrayLike | None]) -> dict[str, list[str]]:
    """The key that a stored result gains if a scale was in doubt. Each image comes with the spacing given for it."""
    doubted = any(
        given is None
        and isinstance(image.geometry, Grid)
        and Stored(image.voxels, image.geometry, False).may_be_placeholder
        for image, given in read
    )
    notes = [ASSUMED_SPACING] if doubted else []
    # Such images are laid corner to corner, wherever in each the probe is.
    extents_mm = [image.size * image.spacing_mm * (image.size > 1) for image, _ in read if not image.patient_axes]
    if len(extents_mm) > 1 and not np.allclose(extents_mm, extents_mm[0], rtol=0.005):
        warnings.warn(_OTHER_EXTENT, InputWarning, stacklevel=2)
        notes.append(_OTHER_EXTENT)
    return {"notes": notes} if notes else {}


def write_image(path: PathLike, image: Image) -> None:
    """Write the voxels and their grid as compressed .nrrd, .mha, .nii or .nii.gz."""
    from USRegQALib.io.itk_image import write_itk

    if not str(path).endswith(_WRITTEN):
        raise InputError(f"Cannot write {path}: its name must end in {', '.join(_WRITTEN)}.")
    if not isinstance(image.geometry, Grid):
        raise InputError(f"Cannot write {path}: fan data must be scan-converted first.")
    with whole_file(path) as temporary:
        write_itk(temporary, format_of(temporary), image, image.geometry)


def format_of(path: Path) -> str:
    """By the name's ending. DICOM files go by any name."""
    formats = {} if path.is_dir() else _VOLUMES | _PICTURES
    return next((kind for kind, endings in formats.items() if path.name.lower().endswith(endings)), "DICOM")


def read_stored(path: Path, slice_spacing_given: bool = False, as_mask: bool = False) -> Stored:
    kind = format_of(path)
    if kind in _VOLUMES:
        from USRegQALib.io.itk_image import read_itk

        return read_itk(path, kind)
    if kind in _PICTURES:
        from USRegQALib.io.picture import read_picture

        return read_picture(path, kind, as_mask)
    from USRegQALib.io.dicom_volume import read_dicom

    return read_dicom(path, slice_spacing_given)


def _own_grid(path: PathLike, stored: Stored) -> Grid:
    """No scanner makes 1 mm pixels, but volumes are often resampled to 1 mm: those work, if need be with a warning."""
    flat = stored.axes.sum() < 3
    if doubt := stored.doubt or ("has a placeholder spacing of 1" if flat and stored.unplaced else ""):
        raise InputError(f"{path} {doubt}: give the spacing in mm (--spacing, or spacing_mm in Python).")
    if stored.may_be_placeholder:
        message = f"{path} is taken to have 1 mm voxels, as it says. If that is a placeholder, give the real spacing."
        warnings.warn(message, InputWarning, stacklevel=4)
    return stored.grid


def _respaced(path: PathLike, stored: Stored, spacing_mm: ArrayLike) -> Grid:
    if not stored.square_pixels and np.size(spacing_mm) == 1:
        message = f"{path} says that its pixels are not square, but one spacing was given for both axes."
        warnings.warn(message, InputWarning, stacklevel=4)
    scale = checked_spacing(spacing_mm, stored.axes) / stored.grid.spacing_mm
    return Grid(stored.grid.index_to_lps @ np.diag([*scale, 1]))
