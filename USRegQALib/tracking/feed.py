"""Incoming frames: checked against the reference, and made readable without seeking their field of view again."""

from dataclasses import replace

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging import field_of_view
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.region import Region
from USRegQALib.imaging.scan import Scan
from USRegQALib.imaging.volume import Volume, readable
from USRegQALib.registration.pair import MOST_OFF_PLANE_MM
from USRegQALib.registration.reference import Reference
from USRegQALib.registration.reverberation import without_own_reverberation

_WITNESSES = 2000
_MOST_TILT_DEG = 5.0
"""This takes the target's rim about `MOST_OFF_PLANE_MM` off the slice."""


def kept(frame: Image) -> Image:
    """A copy, since a live source writes each frame over the one before."""
    return replace(frame, voxels=frame.voxels.copy())


def _steps(volume: Volume) -> Array:
    """From one voxel to the next along each axis: in millimetres, but for a fan's angles."""
    return abs(volume.step) / np.sqrt((volume.from_lps[:3, :3] ** 2).sum(axis=1))


class Feed:
    """Every frame is taken to have the reference's field of view and reverberation, which belong to the probe."""

    def __init__(self, reference: Scan, region: Region) -> None:
        self._arcs: Array | None = None
        if cleared := without_own_reverberation(Reference(reference, region)):
            self._arcs = np.fmax(reference.volume.voxels - cleared.volume.voxels, 0)
        self.reference = cleared or reference
        """The reference, less its reverberation."""
        self._frame_to_lps = region.frame_to_lps
        self._stride = field_of_view.stride_of(reference.image)
        cells = np.broadcast_to(
            reference.volume.cells, field_of_view.coarse(reference.image.voxels, self._stride).shape
        )
        seen = np.argwhere(cells)
        chosen = seen[np.random.default_rng(0).permutation(len(seen))[:_WITNESSES]] * self._stride[::-1]
        self._witnesses = np.sort(np.ravel_multi_index(tuple(chosen.T), reference.image.voxels.shape))

    def scan(self, frame: Image) -> Scan:
        """A copy of the frame, normalised as a scan of its own would be. One that cannot be used raises InputError."""
        if not isinstance(frame, Image):
            raise InputError(f"This frame is not an Image (see read_image), but {type(frame).__name__}.")
        if frame.differs_in_view(self.reference.image):
            raise InputError("The depth or zoom has changed, and this frame does not say where that puts the probe.")
        frame = frame.beside(self.reference.image)
        self.check_patient(frame)
        if frame.voxels.shape != self.reference.image.voxels.shape:
            return self._of_another_size(frame)
        volume, fixed = Volume.of(kept(frame).voxels, frame.geometry), self.reference.volume
        if not self._placed_alike(volume):
            self._check_plane(frame)
        volume = volume.seen_in(fixed.cells, self._stride, 0.0)
        values = volume.voxels.take(self._witnesses)
        scan = Scan.normalised(replace(frame, voxels=volume.voxels[0]), volume, values, "This frame is blank.")
        if self._arcs is None:
            return scan
        # Bytes must not wrap around where the frame is darker than the arcs, as in a shadow.
        voxels = np.maximum(volume.voxels, self._arcs) if volume.voxels.dtype == np.uint8 else volume.voxels
        return replace(scan, volume=scan.volume._replace(voxels=readable(voxels - self._arcs)))

    def _of_another_size(self, frame: Image) -> Scan:
        """As a monitoring sweep is against a set-up scan. Only a place in the patient ties the two together."""
        fixed = self.reference.image
        if frame.patient_axes and fixed.patient_axes and frame.dimensions == fixed.dimensions:
            self._check_plane(frame)
            scan = Scan.of(kept(frame), "frame")
            index = scan.volume.indices(self._frame_to_lps[None, :3, 3])[0]
            if ((index > 0) & (index < frame.size - 1))[frame.size > 1].all():
                return scan
        own, wanted = (" x ".join(map(str, each.size)) for each in (frame, fixed))
        raise InputError(f"This frame is {own} voxels, but the reference is {wanted}.")

    def check_patient(self, frame: Image) -> None:
        if len({frame.patient_id, self.reference.image.patient_id} - {""}) > 1:
            raise InputError("This frame has another DICOM patient ID than the reference.")

    def spacing_change(self, scan: Scan) -> float:
        """The largest share by which the spacing that a frame states differs from the reference's."""
        if self._placed_alike(scan.volume) or scan.image.voxels.shape != self.reference.image.voxels.shape:
            return 0.0
        return float(abs(_steps(scan.volume) / _steps(self.reference.volume) - 1)[scan.image.size > 1].max())

    def repeats(self, scan: Scan, last: Scan, points: Array, pose: Array) -> bool:
        """Whether the scan is the same as `last` across its field of view and at the target's `points`.

        A clock that ticks on beside the scan does not make a frozen frame new.
        """
        if {scan.image.voxels.shape, last.image.voxels.shape} != {self.reference.image.voxels.shape}:
            return np.array_equal(scan.volume.voxels, last.volume.voxels, equal_nan=True)
        here, there = (each.volume.voxels.take(self._witnesses) for each in (scan, last))
        if not np.array_equal(here, there, equal_nan=True):
            return False
        in_place = last.volume._replace(voxels=scan.volume.voxels)
        return np.array_equal(in_place.at(points, pose), last.volume.at(points, pose), equal_nan=True)

    def _placed_alike(self, volume: Volume) -> bool:
        fixed = self.reference.volume
        pairs = (volume.from_lps, fixed.from_lps), (volume.first, fixed.first), (volume.step, fixed.step)
        return all(one.tobytes() == other.tobytes() for one, other in pairs)

    def _check_plane(self, frame: Image) -> None:
        """A tracked probe's slice says nothing about a target that its plane has left."""
        away_mm, tilt_deg = frame.off_plane(self._frame_to_lps)
        if away_mm > MOST_OFF_PLANE_MM or tilt_deg > _MOST_TILT_DEG:
            raise InputError(
                f"The probe has left the reference's plane, by {away_mm:.1f} mm and {tilt_deg:.0f} degrees."
            )
