"""What the input nodes were when they were judged, so that a change is noticed, also after the scene is reloaded."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging.target import Box
from USRegQALib.scene.worker.sources import NodeImage, NodeImages

SUBJECTS = {"fixed": "The planning volume", "moving": "Today's volume", "target": "The target"}

_known: dict[int, str] = {}
"""Hashes by the stamp of the voxels."""


@dataclass(frozen=True)
class InputSnapshot:
    places: Mapping[str, list[float]] = field(default_factory=dict)
    hashes: Mapping[str, str] = field(default_factory=dict)
    """Of the voxels, by role. A node has no file whose hash could go into the record."""
    segment: str | int | None = None
    merged_labels: bool = False
    """Version 1 took all of a label map's labels unless one was chosen."""

    @classmethod
    def of(cls, images: NodeImages, hashes: Mapping[str, str], segment: str | int | None = None) -> Self:
        """`hashes` are the worker's, so they are those of the voxels that it judged."""
        by_role = images.by_role()
        _known.clear()
        _known.update({each.stamp: hashes[role] for role, each in by_role.items() if isinstance(each, NodeImage)})
        return cls({role: place(each) for role, each in by_role.items()}, hashes, segment)

    def change(self, images: NodeImages, afresh: bool = False) -> str | None:
        """A script can write to voxels without telling VTK; only `afresh` sees that."""
        for role, each in images.by_role().items():
            if not same_place(place(each), self.places[role]):
                return f"{SUBJECTS[role]} has been moved or resized."
            if isinstance(each, NodeImage) and voxel_hash(each, afresh) != self.hashes[role]:
                return f"{SUBJECTS[role]} has been edited."
        return None


def place(source: NodeImage | Box) -> list[float]:
    """Every number, besides the voxels, on which an answer depends."""
    if isinstance(source, Box):
        return [*source.box_to_lps.ravel().tolist(), *source.size_mm.tolist()]
    fan = source.fan and source.fan.fan
    more = [*fan.first, *fan.step, fan.motor_offset_mm, *fan.probe_to_lps.flat] if fan else []
    return np.array([*source.index_to_lps.flat, *more]).tolist()


def same_place(first: Array | list[float], second: Array | list[float]) -> bool:
    """To within what saving a scene rounds away."""
    return np.shape(first) == np.shape(second) and bool(np.allclose(first, second, rtol=1e-6, atol=1e-6))


def voxel_hash(image: NodeImage, afresh: bool = False) -> str:
    if afresh or not image.stamp or image.stamp not in _known:
        _known[image.stamp] = image.sha256()
    return _known[image.stamp]
