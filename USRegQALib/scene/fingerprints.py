"""What an input was when it was judged, so that a later change can be noticed, also after the scene is reloaded."""

from collections.abc import Mapping

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging.target import Box
from USRegQALib.scene.worker.sources import NodeImage

_known: dict[int, str] = {}
"""Hashes by the stamp of the voxels."""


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


def remember(scans: Mapping[str, NodeImage | Box | None], hashes: Mapping[str, str]) -> None:
    """Take over the hashes that the worker made, by role."""
    _known.clear()
    _known.update({scan.stamp: hashes[role] for role, scan in scans.items() if isinstance(scan, NodeImage)})


def sha256(scan: NodeImage, afresh: bool) -> str:
    """A script can write to voxels without telling VTK; only `afresh` sees that."""
    if afresh or not scan.stamp or scan.stamp not in _known:
        _known[scan.stamp] = scan.sha256()
    return _known[scan.stamp]
