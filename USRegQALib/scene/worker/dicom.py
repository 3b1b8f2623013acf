"""The worker's part in the DICOM jobs: from files to what the scene can hold, and from nodes back to their files."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging import rigid
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.resample import outline_lps, target_mask
from USRegQALib.io.dicom import patient_id
from USRegQALib.io.dicom.contents import REGISTRATION, DicomContents
from USRegQALib.io.dicom.rt.structures import structures_in
from USRegQALib.io.images import read_image
from USRegQALib.io.transforms import holds_dicom, read_transform
from USRegQALib.scene.worker.sources import NodeImage, hashed_id

_BEYOND = 0.25
"""How far past the image a structure is kept, as a share of its size. The engine looks no further."""


def structures_on(image: Image, folder: Path, progress: Callable[[str, float], None]) -> dict[str, Image]:
    """By name, and on the image's own lattice, since a segmentation has one for all its segments."""
    contents = DicomContents.of(folder)
    found = [each for each in structures_in(contents) if each.has_outline]
    masks: dict[str, Image] = {}
    for number, structure in enumerate(sorted(found, key=lambda each: not each.lies_in(image))):
        progress("Reading the structures", number / len(found))
        name = structure.name or f"Structure {structure.number}"
        try:
            mask = _on_lattice(structure.mask(image, contents), image)
        except InputError:  # Exports hold empty and degenerate structures beside the sound ones.
            continue
        if mask is not None:
            masks[f"{name} ({structure.path.name}, {structure.number})" if name in masks else name] = mask
    return masks


def matrix_in(path: Path, fixed: NodeImage, moving: NodeImage, same_patient: bool) -> Array:
    if not holds_dicom(path):
        return read_transform(path)
    # The nodes know their patients only by a hash.
    ids = {hashed_id(each): each for each in map(patient_id, DicomContents.of(path).objects(REGISTRATION).values())}
    images = []
    for node in (fixed, moving):
        image = node.as_image()
        if node.transformed or not image.lies_as_stated:
            raise InputError(f"{node.name} has been moved, so {path.name} does not apply to it: undo that first.")
        images.append(replace(image, patient_id=ids.get(image.patient_id, image.patient_id)))
    return read_transform(path, *images, same_patient=same_patient)


def from_its_files(node: NodeImage) -> Image:
    """The files' voxels and headers, where the node has them now."""
    image = node.as_image()
    if image.dicom is None:
        raise InputError(f"{node.name} was not loaded from DICOM, so a DICOM registration cannot refer to it.")
    path = Path(image.dicom.path)
    if not path.exists():
        raise InputError(f"The DICOM files of {node.name} are no longer in {path}: put them back, or load them again.")
    series = (image.dicom.series_uid or None) if path.is_dir() else None
    return replace(read_image(path, series=series), geometry=image.geometry)


def _on_lattice(mask: Image, image: Image) -> Image | None:
    assert isinstance(image.geometry, Grid)
    corners = rigid.apply(np.linalg.inv(image.geometry.index_to_lps), outline_lps(mask))
    beyond = (_BEYOND * image.size).astype(int)
    low = np.maximum(np.floor(corners.min(axis=0)), -beyond).astype(int)
    high = np.minimum(np.ceil(corners.max(axis=0)), image.size - 1 + beyond).astype(int)
    if (high < low).any():
        return None
    grid = Grid(image.geometry.index_to_lps @ rigid.compose(low))
    voxels = target_mask(mask, grid, high - low + 1)
    return replace(mask, voxels=voxels.view(np.uint8), geometry=grid) if voxels.any() else None
