"""A grey image and its place in space."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.anchor import Anchor
from USRegQALib.imaging.dicom_source import DicomSource
from USRegQALib.imaging.geometry import Fan, Geometry, Grid

MAX_VOXELS = 1024**3
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass(frozen=True, eq=False)
class Image:
    """Voxels are always three-dimensional, `voxels[k, j, i]`; a 2D image is one voxel thick along any one axis.

    Nothing in the engine writes to them. NaN marks a voxel as unseen.
    """

    voxels: Array
    geometry: Geometry
    tissue: Array | None = None
    """Where the file says the scan is (DICOM's ultrasound regions): booleans that broadcast to the voxels' shape."""
    patient_axes: bool = True
    """False for an untracked image, whose axes are the picture's own and say nothing about the patient."""
    patient_id: str = field(default="", repr=False)
    """DICOM's, where there is one. It is only compared with the other image's, and never shown or stored."""
    dicom: DicomSource | None = field(default=None, repr=False)
    """What else the headers state, for an image read from DICOM."""
    anchor: Anchor | None = None
    """Where the probe lies, for an untracked image whose file says so."""
    rows_up: bool = False
    """Whether the first row is the one that the scanner showed at the bottom."""
    frame_index: int | None = None
    """Its place in the recording that it came from."""
    replaced_spacing_mm: Array | None = None
    """The file's own, where it stated a trustworthy one and the user gave another."""

    def __post_init__(self) -> None:
        if self.voxels.ndim != 3 or self.voxels.dtype.kind not in "buif" or not self.voxels.size:
            raise InputError(f"An image needs real numbers on three axes, not {self.voxels.dtype} {self.voxels.shape}.")
        if self.voxels.size > MAX_VOXELS:
            raise InputError(f"The image has {self.voxels.size:,} voxels; the limit is {MAX_VOXELS:,}.")
        if isinstance(self.geometry, Fan):
            self.geometry.check_extent(self.size)

    @classmethod
    def from_array(
        cls,
        voxels: ArrayLike,
        spacing_mm: ArrayLike,
        origin_lps: ArrayLike = (0, 0, 0),
        direction: ArrayLike | None = None,
    ) -> "Image":
        """Wrap a grey `[k, j, i]` volume or `[j, i]` picture; spacing and origin are in (i, j, k) order.

        A picture given no direction has no patient axes.
        """
        array = np.asarray(voxels)
        spacing = np.atleast_1d(np.asarray(spacing_mm, float))
        if spacing.shape not in ((1,), (array.ndim,), (3,)) or not (spacing > 0).all():
            raise InputError(f"The spacing must be one positive number or one for each axis, not {spacing_mm!s}.")
        origin = np.asarray(origin_lps, float)
        grid = Grid.of(np.resize(spacing, 3), np.pad(origin, (0, 3 - origin.size)), direction)
        flat = array.ndim == 2
        return cls(array[None] if flat else array, grid, patient_axes=not flat or direction is not None)

    @property
    def size(self) -> Array:
        """Voxels along i, j and k."""
        return np.array(self.voxels.shape[::-1])

    @property
    def dimensions(self) -> int:
        return int((self.size > 1).sum())

    @property
    def voxel_axes_mm(self) -> Array:
        """Columns: the LPS step to the next voxel along i, j and k, at the image's middle."""
        middle = (self.size - 1) / 2
        return (self.geometry.to_lps(middle + np.eye(3) / 2) - self.geometry.to_lps(middle - np.eye(3) / 2)).T

    @property
    def spacing_mm(self) -> Array:
        """Along i, j and k; a fan's is that at its middle."""
        return np.linalg.norm(self.voxel_axes_mm, axis=0)

    @property
    def lies_as_stated(self) -> bool:
        """False once it has been moved from where its DICOM files put it, or given another spacing."""
        if not (stated := self.dicom and self.dicom.index_to_lps):
            return True
        return isinstance(self.geometry, Grid) and np.allclose(self.geometry.index_to_lps.ravel(), stated, atol=1e-3)

    def spacing_against(self, stated_mm: ArrayLike) -> tuple[str, str] | None:
        """Its own spacing and the stated one in words, if they differ by more than rounding does."""
        own, stated = (np.asarray(each)[self.size > 1] for each in (self.spacing_mm, stated_mm))
        if np.allclose(own, stated, rtol=2e-3):
            return None
        given, files = (" x ".join(f"{mm:.4g}" for mm in each) for each in (own, stated))
        return f"{given} mm", f"{files} mm"

    def off_plane(self, pose: Array) -> tuple[float, float]:
        """How far a pose's origin (mm) and its x-y plane (degrees) lie off a slice's plane. Both are 0 for a volume."""
        if self.dimensions == 3:
            return 0.0, 0.0
        normal = np.cross(*self.voxel_axes_mm.T[self.size > 1])
        normal /= np.linalg.norm(normal)
        away_mm = abs(normal @ (pose[:3, 3] - self.geometry.to_lps((self.size - 1) / 2)))
        return float(away_mm), float(np.degrees(np.arccos(np.clip(abs(normal @ pose[:3, 2]), 0, 1))))

    def moved(self, matrix: Array) -> "Image":
        """The same voxels, with each point p now at `matrix` p."""
        return replace(self, geometry=self.geometry.moved(matrix))

    def beside(self, other: "Image") -> "Image":
        """In `other`'s coordinates, with the probe at the same place in both, if both files say where it lies."""
        if not (self.anchor and other.anchor and self.anchor.matches(other.anchor)) or self.anchor is other.anchor:
            return self
        return replace(self.moved(np.linalg.solve(other.anchor.to_probe, self.anchor.to_probe)), anchor=other.anchor)

    def differs_in_view(self, other: "Image") -> bool:
        """Whether depth or zoom changed between the two, and the files leave open where that put the probe."""
        return bool(self.anchor and other.anchor and not self.anchor.matches(other.anchor))


def to_grey(colour: Array) -> Array:
    """BT.601 luma of RGB or RGBA (or grey and alpha) along the last axis. Equal channels keep their exact value."""
    if colour.shape[-1] < 3:
        return np.ascontiguousarray(colour[..., 0])
    luma = np.einsum("...c,c->...", colour[..., :3], _LUMA)
    return np.rint(luma).astype(colour.dtype) if colour.dtype.kind in "ui" else luma
