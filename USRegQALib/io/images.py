"""Single images in and out."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from USRegQALib.errors import InputError
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.image import Image
from USRegQALib.io.atomic import whole_file
from USRegQALib.io.fan import read_fan
from USRegQALib.io.formats import format_of, read_stored
from USRegQALib.io.formats.header import NO_PATIENT_AXES, NOTES
from USRegQALib.io.reading import InputWarning, PathLike, name_for_itk, quiet_libraries
from USRegQALib.io.spacing import GivenGeometry
from USRegQALib.io.stored import StoredImage

_OTHER_EXTENT = (
    "The images have no patient axes and differ in extent, so the shift includes any change of depth, zoom or crop."
)
_WRITTEN = (".nrrd", ".mha", ".nii", ".nii.gz")
_WRITTEN_AS = {"bool": "uint8", "float16": "float32"}


def read_image(
    path: PathLike, spacing_mm: ArrayLike | None = None, fan: PathLike | None = None, series: str | None = None
) -> Image:
    """Read NRRD, MetaImage, NIfTI, a picture, a DICOM file or a folder of DICOM slices, in grey.

    `spacing_mm`, one value or one for each axis in (i, j, k) order, takes the place of the file's, and is needed
    where the file has none. With `fan`, a fan description's path, it holds a probe's samples before scan conversion.
    `series` picks one of a folder's by its number, date, description or UID.
    """
    given = GivenGeometry.of(spacing_mm, fan)
    return given.place(path, read_stored(Path(path), given.has_slice_spacing, series=series))


def read_images(*sources: tuple[Path, ArrayLike | None, str | None], fan: PathLike | None) -> list[Image]:
    """`read_image` for several paths, each with its spacing and series, unpacked side by side."""
    layout = None if fan is None else read_fan(fan)
    paths, spacings_mm, series = zip(*sources, strict=True)
    given = [GivenGeometry(spacing_mm, layout) for spacing_mm in spacings_mm]

    def read(path: Path, geometry: GivenGeometry, series: str | None) -> StoredImage:
        return read_stored(path, geometry.has_slice_spacing, series=series)

    with ThreadPoolExecutor() as pool:
        stored = list(pool.map(read, paths, given, series))
    # Only now, since a warning would be lost while another thread has stderr muted.
    return list(map(GivenGeometry.place, given, paths, stored))


def extent_notes(*images: Image) -> tuple[str, ...]:
    """What a record must say about images that are compared."""
    # Such images are laid corner to corner, wherever in each the probe is.
    untracked = [image for image in images if not image.patient_axes]
    extents_mm = [image.size * image.spacing_mm * (image.size > 1) for image in untracked]
    from_probe = all(image.anchor and not image.differs_in_view(untracked[0]) for image in untracked)
    if from_probe or np.allclose(extents_mm, extents_mm[0], rtol=0.005):
        return ()
    warnings.warn(_OTHER_EXTENT, InputWarning, stacklevel=2)
    return (_OTHER_EXTENT,)


def spacing_notes(*images: Image) -> tuple[str, ...]:
    """Where a given spacing contradicts a file's own. For DICOM, that is among the headers' conflicts."""
    replaced = (
        image.spacing_against(image.replaced_spacing_mm)
        for image in images
        if image.replaced_spacing_mm is not None and not image.dicom
    )
    notes = tuple(
        f"The given spacing, {given}, replaces the file's {stated}, and every distance depends on it."
        for given, stated in dict.fromkeys(filter(None, replaced))
    )
    for note in notes:
        warnings.warn(note, InputWarning, stacklevel=2)
    return notes


def write_image(path: PathLike, image: Image) -> None:
    """Write the voxels and their grid as compressed .nrrd, .mha, .nii or .nii.gz."""
    import SimpleITK as sitk

    if not isinstance(image, Image):
        raise InputError("write_image takes the file's name first, and then an Image.")
    if not str(path).endswith(_WRITTEN):
        raise InputError(f"Cannot write {path}: its name must end in {', '.join(_WRITTEN)}.")
    if not isinstance(image.geometry, Grid):
        raise InputError(f"Cannot write {path}: fan data must be scan-converted first.")
    grid, kind, voxels = image.geometry, format_of(Path(path)), image.voxels
    direction = grid.index_to_lps[:3, :3] / grid.spacing_mm
    if kind == "NIfTI" and not np.allclose(direction.T @ direction, np.eye(3), atol=1e-4):
        raise InputError(f"{Path(path).name} cannot hold a sheared grid: write NRRD or MHA.")
    converted = sitk.GetImageFromArray(voxels.astype(_WRITTEN_AS.get(voxels.dtype.name, voxels.dtype.name), copy=False))
    converted.SetSpacing(grid.spacing_mm.tolist())
    converted.SetOrigin(grid.index_to_lps[:3, 3].tolist())
    converted.SetDirection(direction.ravel().tolist())
    if not image.patient_axes:
        converted.SetMetaData(NOTES, NO_PATIENT_AXES)
    with whole_file(path) as temporary:
        name = name_for_itk(temporary)
        try:
            with quiet_libraries():
                sitk.WriteImage(converted, name, True, 1)
            # ITK's writers can return normally from a full disk.
            read_stored(temporary)
        except (RuntimeError, InputError) as error:
            raise OSError(f"{temporary.name} could not be written whole; the disk may be full") from error
