"""What an input was when it was judged, so that a later change can be noticed, also after the scene is reloaded."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging.target import Box
from USRegQALib.scene.worker.sources import NodeImage, NodeImages

SUBJECTS = {"fixed": "The planning volume", "moving": "Today's volume", "target": "The target"}

_known: dict[int, str] = {}
"""Hashes by the stamp of the voxels."""


def take(sources: NodeImages, hashes: Mapping[str, str]) -> dict[str, Any]:
    """The places and hashes, by role. `hashes` are the worker's, so they are those of the voxels that it judged."""
    by_role = sources.by_role()
    _known.clear()
    _known.update({each.stamp: hashes[role] for role, each in by_role.items() if isinstance(each, NodeImage)})
    return {"places": {role: place(source) for role, source in by_role.items()}, "hashes": dict(hashes)}


def change(taken: Mapping[str, Any], sources: NodeImages, afresh: bool) -> str | None:
    """What has changed since `take`. A script can write to voxels without telling VTK; only `afresh` sees that."""
    for role, source in sources.by_role().items():
        if not same_place(place(source), taken["places"][role]):
            return f"{SUBJECTS[role]} has been moved or resized."
        if isinstance(source, NodeImage) and _sha256(source, afresh) != taken["hashes"][role]:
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


def _sha256(image: NodeImage, afresh: bool) -> str:
    if afresh or not image.stamp or image.stamp not in _known:
        _known[image.stamp] = image.sha256()
    return _known[image.stamp]
