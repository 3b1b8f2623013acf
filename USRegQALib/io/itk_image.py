"""NRRD, MetaImage and NIfTI through SimpleITK."""

import math
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from USRegQALib.errors import InputError
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.image import Image, to_grey
from USRegQALib.io.header_geometry import grid_matrix, mm_per_unit, nrrd_index_to_lps, nrrd_to_lps
from USRegQALib.io.itk_checks import (
    check_gzip_sum,
    check_no_nifti_twin,
    holds_its_voxels,
    nifti_is_whole,
    nifti_states_spacing,
)
from USRegQALib.io.reading import name_for_itk, quiet_libraries, reading
from USRegQALib.io.stored import Stored, check_size, not_a_volume
from USRegQALib.io.text_header import read_text_header

_IMAGE_IO = {"NRRD": "NrrdImageIO", "MetaImage": "MetaImageIO", "NIfTI": "NiftiImageIO"}
_STORED_AS = {"bool": "uint8", "float16": "float32"}
# By words of ITK's own message.
_SOUND_BUT_UNREAD = {
    "orthonormal": "has a sheared grid, which cannot be read from NIfTI: save it as NRRD",
    "independent axes": "has fewer or more axes than its space: save a slice as a volume one voxel thick",
}
# The one free-text entry that ITK keeps in all three formats.
_NOTES, _NO_PATIENT_AXES = "ITK_FileNotes", "USRegQA: no patient axes"


@dataclass(frozen=True)
class _Claims:
    """What a header says, in terms common to the three formats."""

    frames: int
    has_spacing: bool
    patient_axes: bool


def read_itk(path: Path, kind: str) -> Stored:
    stored, _ = read_itk_components(path, kind)
    voxels = stored.voxels
    return replace(stored, voxels=voxels[..., 0] if voxels.shape[-1] == 1 else to_grey(voxels))


def read_itk_components(path: Path, kind: str) -> tuple[Stored, Mapping[str, str]]:
    """The voxels as `[k, j, i, component]` (colours, or a segmentation's layers), and the header's entries."""
    header = None if kind == "NIfTI" else read_text_header(path)
    with reading(path, kind):
        reader = header_reader(path, kind)
        fields = header.fields if header else {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
        size, components = reader.GetSize(), reader.GetNumberOfComponents()
        if header:
            claims = _nrrd(fields, len(size)) if kind == "NRRD" else _metaimage(fields)
        else:
            check_no_nifti_twin(path)
            claims = _nifti(path, fields, size)
        if (frames := max(claims.frames, math.prod(size[3:]))) > 1:
            raise not_a_volume(path, frames)
        if components > 4 and "Segment0_ID" not in fields:
            raise InputError(f"{path} has {components} values a voxel, so it is neither grey nor colour.")
        check_size(path, size, components)
        voxel_bytes = math.prod(size) * components * sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
        if not (holds_its_voxels(header, voxel_bytes) if header else nifti_is_whole(path, fields)):
            raise InputError(f"{path} is cut short or damaged: it does not hold the voxels that its header promises.")
        # Muting makes threads take turns, and the NRRD library prints nothing.
        with nullcontext() if kind == "NRRD" else quiet_libraries():
            image = reader.Execute()
        voxels = sitk.GetArrayFromImage(image).reshape(*(*size, 1, 1)[2::-1], components)
        if header:
            check_gzip_sum(header, voxels)
        if voxels.dtype.kind == "c":
            raise InputError(f"{path} holds complex numbers, not brightness.")
        # PLUS writes a spacing of 1 whatever the probe's calibration, which it keeps in another file.
        plus = any(key.replace(" ", "").lower() == "ultrasoundimageorientation" for key in fields)
        grid = _grid(image, fields)
        placeholder = plus and (grid.spacing_mm[:2] == 1).all()
        doubt = "has a placeholder spacing of 1" if placeholder else "" if claims.has_spacing else "states no spacing"
        placed = claims.patient_axes and len(size) > 2 and not placeholder and fields.get(_NOTES) != _NO_PATIENT_AXES
        return Stored(voxels, grid, placed, doubt), fields


def write_itk(path: Path, kind: str, image: Image, grid: Grid) -> None:
    voxels = image.voxels
    converted = sitk.GetImageFromArray(voxels.astype(_STORED_AS.get(voxels.dtype.name, voxels.dtype.name), copy=False))
    direction = grid.index_to_lps[:3, :3] / grid.spacing_mm
    if kind == "NIfTI" and not np.allclose(direction.T @ direction, np.eye(3), atol=1e-4):
        raise InputError(f"{path.name} cannot hold a sheared grid: write NRRD or MHA.")
    converted.SetSpacing(grid.spacing_mm.tolist())
    converted.SetOrigin(grid.index_to_lps[:3, 3].tolist())
    converted.SetDirection(direction.ravel().tolist())
    if not image.patient_axes:
        converted.SetMetaData(_NOTES, _NO_PATIENT_AXES)
    name = name_for_itk(path)
    try:
        with quiet_libraries():
            sitk.WriteImage(converted, name, True, 1, imageIO=_IMAGE_IO[kind])
        # ITK's writers can return normally from a full disk.
        read_itk_components(path, kind)
    except (RuntimeError, InputError) as error:
        raise OSError(f"{path.name} could not be written whole; the disk may be full") from error


def header_reader(path: Path, kind: str) -> sitk.ImageFileReader:
    """A reader that has read the header and no voxels. Call it within `reading`."""
    reader = sitk.ImageFileReader()
    reader.SetImageIO(_IMAGE_IO[kind])
    reader.SetFileName(name_for_itk(path))
    try:
        with quiet_libraries():
            reader.ReadImageInformation()
    except RuntimeError as error:
        for words, cause in _SOUND_BUT_UNREAD.items():
            if words in str(error):
                raise InputError(f"{path} {cause}.") from error
        raise
    return reader


def _nrrd(fields: Mapping[str, str], axes: int) -> _Claims:
    # A segmentation's list axis holds its layers.
    frames = 1 if "Segment0_ID" in fields else _frames(fields.get("kinds", ""), fields["sizes"])
    spacings = [value for value in fields.get("spacings", "").lower().split() if value != "nan"]
    stated = "space directions" in fields or len(spacings) >= min(3, axes)
    return _Claims(frames, stated, nrrd_to_lps(fields) is not None)


def _metaimage(fields: Mapping[str, str]) -> _Claims:
    frames = _frames(fields.get("Kinds", ""), fields["DimSize"])
    if "Seq_Frame0001_Timestamp" in fields:  # Early PLUS files have no Kinds.
        frames = int(fields["DimSize"].split()[-1])
    return _Claims(frames, "ElementSpacing" in fields or "ElementSize" in fields, True)


def _nifti(path: Path, fields: Mapping[str, str], size: tuple[int, ...]) -> _Claims:
    return _Claims(1, nifti_states_spacing(path, size), fields["qform_code"] != "0" or fields["sform_code"] != "0")


def _frames(kinds: str, sizes: str) -> int:
    pairs = zip(kinds.lower().split(), sizes.split(), strict=False)
    return math.prod(int(size) for kind, size in pairs if kind in ("list", "time"))


def _grid(image: sitk.Image, fields: Mapping[str, str]) -> Grid:
    if "space directions" in fields:
        matrix = nrrd_index_to_lps(fields)
    else:
        axes = image.GetDimension()
        steps = np.reshape(image.GetDirection(), (axes, axes)) * image.GetSpacing()
        matrix = grid_matrix(steps[:3, :3].T, np.array(image.GetOrigin()[:3]))
    return Grid(np.diag([*[mm_per_unit(fields)] * 3, 1]) @ matrix)
