"""A volume node's content as plain values, and the image that the worker makes of it."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.image import Image, to_grey
from USRegQALib.imaging.target import Box, Target
from USRegQALib.io.fan import FanLayout
from USRegQALib.io.sequence.frames import Frame
from USRegQALib.io.spacing import has_unit_spacing

if TYPE_CHECKING:
    from pydicom import Dataset


class SpacingInDoubt(InputError):
    """The user must vouch for the spacing before millimetres are given."""

    node_id: str
    finding: str
    """The message without its advice."""


@dataclass(frozen=True, eq=False)
class NodeImage:
    node_id: str
    name: str
    voxels: Array
    """`[k, j, i]`, with a last axis for colour."""
    index_to_lps: Array
    """In the world, through the node's parents. For fan data, what moves the whole fan."""
    stamp: int
    """VTK's modification time of the voxels, which no other state of any image shares."""
    transformed: bool = False
    patient_axes: bool | None = None
    """Known only for a volume that we read ourselves."""
    patient_hash: str = ""
    """Likewise. See `hashed_id`."""
    spacing_confirmed: bool = False
    files: tuple[str, ...] = ()
    """Where the volume may have come from. They need not exist any more."""
    fan: FanLayout | None = None

    def sha256(self) -> str:
        digest = hashlib.sha256(str(self.voxels.shape).encode())
        digest.update(np.ascontiguousarray(self.voxels).data)
        return digest.hexdigest()

    def as_image(self) -> Image:
        voxels = to_grey(self.voxels) if self.voxels.ndim == 4 else self.voxels
        if path := next(filter(_is_dicom, self.files), None):
            from USRegQALib.io.dicom import patient_id, read_header

            header = read_header(path)
            return replace(self._placed(voxels, header), patient_id=hashed_id(patient_id(header)))
        return replace(self._placed(voxels, None), patient_id=self.patient_hash)

    def _placed(self, voxels: Array, header: "Dataset | None") -> Image:
        if self.fan is not None:
            return self.fan.place(voxels).moved(self.index_to_lps)
        grid = Grid(self.index_to_lps)
        # A picture gets one of Slicer's two default orientations, which says nothing about the patient.
        axes = self.index_to_lps[:3, :2] / grid.spacing_mm[:2]
        picture = len(voxels) == 1 and not self.transformed and np.allclose(np.abs(axes), np.eye(3)[:, :2])
        image = Image(voxels, grid, patient_axes=not picture if self.patient_axes is None else self.patient_axes)
        if header is not None:
            return self._checked_against_file(image, header)
        self._check_placeholder(image)
        return image

    def _check_placeholder(self, image: Image) -> None:
        if has_unit_spacing(Grid(self.index_to_lps), image.size):
            self._doubt(image, "which is also what Slicer shows when a file states none")

    def _checked_against_file(self, image: Image, header: "Dataset") -> Image:
        """Slicer takes an ultrasound file's spacing only from a single region, and does not check that it fits."""
        from USRegQALib.io.dicom import frame_count, frame_value
        from USRegQALib.io.dicom.regions import calibration
        from USRegQALib.io.dicom.vendors import packing

        stated, slices = calibration(header), len(image.voxels)
        placed = frame_value(header, 0, "PlaneOrientationSequence", "ImageOrientationPatient") is not None
        stepped = frame_value(header, 0, "PixelMeasuresSequence", "SpacingBetweenSlices")
        same_pixels = image.voxels.shape[1:] == (header.get("Rows"), header.get("Columns"))
        # This refuses the preview of a vendor's volume, which is all that Slicer loads of it without an extension.
        packed = same_pixels and slices == frame_count(header) and packing(Path(header.filename), header)
        timed = ("FrameTime" in header or "FrameTimeVector" in header) and not packed
        if slices > 1 and frame_count(header) > 1 and timed and not stepped:
            raise InputError(f"{self.name} is a cine, not a volume: load it as a sequence, through the DICOM module.")
        if stated.spacing_mm is None:
            self._doubt(image, f"but its DICOM file {stated.doubt}")
        elif not same_pixels:
            self._check_placeholder(image)
        elif not np.allclose(image.spacing_mm[:2], stated.spacing_mm, rtol=1e-3):
            says = "but its DICOM file says {:.4f} x {:.4f} mm".format(*stated.spacing_mm)
            if has_unit_spacing(Grid(self.index_to_lps), image.size):
                raise InputError(f"{self.name} has a spacing of 1, {says}: enter that in the Volumes module.")
            self._doubt(image, says)
        elif slices > 1 and not placed and not stepped:
            self._doubt(image, "but its DICOM file does not say how far apart the slices are")
        tissue = stated.tissue if same_pixels else None
        anchor = None
        if stated.anchor and same_pixels and not placed and not self.transformed:
            own, as_stated = Grid(self.index_to_lps), Grid.of((*(stated.spacing_mm or (1, 1)), 1))
            if np.allclose(own.index_to_lps[:2, :2], np.diag(own.spacing_mm[:2])):
                anchor = stated.anchor.respaced(as_stated, Grid.of(own.spacing_mm))
        return Image(image.voxels, image.geometry, tissue, placed or self.transformed, anchor=anchor)

    def _doubt(self, image: Image, why: str) -> None:
        if not self.spacing_confirmed:
            spacing = " x ".join(f"{mm:.4g}" for mm in image.spacing_mm[image.size > 1])
            finding = f"{self.name} has a spacing of {spacing} mm, {why}"
            error = SpacingInDoubt(
                f"{finding}: correct it in the Volumes module, or confirm it (confirm_spacing=True)."
            )
            error.node_id, error.finding = self.node_id, finding
            raise error


@dataclass(frozen=True, eq=False)
class NodeImages:
    """The inputs of one registration."""

    fixed: NodeImage
    moving: NodeImage
    target: NodeImage | Box | None
    segment: str | None
    """As the command would be given it."""

    def by_role(self) -> dict[str, NodeImage | Box]:
        return {role: source for role, source in vars(self).items() if isinstance(source, NodeImage | Box)}

    def hashes(self) -> dict[str, str]:
        return {role: source.sha256() for role, source in self.by_role().items() if isinstance(source, NodeImage)}


@dataclass(frozen=True)
class NodeFrame:
    time_s: float
    index: str
    """Its place in a sequence."""
    scan: NodeImage | str
    """Or why it cannot be used."""
    skipped: int = 0

    def as_frame(self) -> Frame:
        if isinstance(self.scan, str):
            return Frame(self.time_s, None, self.scan)
        try:
            return Frame(self.time_s, self.scan.as_image())
        except InputError as error:
            return Frame(self.time_s, None, str(error))


def hashed_id(patient_id: str) -> str:
    """The engine only compares patient IDs, so a node need not hold one in plain text."""
    return patient_id and hashlib.sha256(patient_id.encode(errors="replace")).hexdigest()


def as_target(source: NodeImage | Box | None) -> Target | None:
    return Image(source.voxels, Grid(source.index_to_lps)) if isinstance(source, NodeImage) else source


def _is_dicom(path: str) -> bool:
    """Not through pydicom, which is slow to import."""
    try:
        with Path(path).open("rb") as file:
            return file.read(132)[128:] == b"DICM"
    except OSError:
        return False
