"""Which part of an image is scan, rather than surround, fan edge or burnt-in text.

It is worked out on a coarse copy, every `stride`-th voxel, so that it costs the same whatever the image's size.
"""

import numpy as np
from scipy import ndimage

from USRegQALib.arrays import Array
from USRegQALib.imaging.geometry import Fan
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.smooth import smooth

_NODES = {2: 192, 3: 44}
"""Nodes along each axis of the coarse copy, at most."""


def stride_of(image: Image) -> Array:
    """Voxels between the coarse copy's nodes, along i, j and k."""
    return -(-image.size // _NODES[image.dimensions])


def coarse(voxels: Array, stride: Array) -> Array:
    return voxels[:: stride[2], :: stride[1], :: stride[0]]


def seen_nodes(image: Image, nodes: Array) -> Array:
    """Which `nodes` (the coarse copy, as float32) lie in the scan. Dark regions enclosed by the scan are part of it."""
    allowed = np.ones(nodes.shape, bool)
    if image.tissue is not None:
        allowed = coarse(np.broadcast_to(image.tissue, image.voxels.shape), stride_of(image)).astype(bool)
    if isinstance(image.geometry, Fan):
        return allowed
    textured = allowed & ~_surround(nodes)
    # A vote among neighbours drops thin lettering and closes the pinholes of dark speckle.
    solid = smooth(textured.view(np.uint8), 1.3) > 0.5
    if solid.all():
        return allowed
    labels, count = ndimage.label(solid)
    if count > 1:
        sizes = np.bincount(labels.ravel())
        sizes[0] = 0
        solid = (sizes >= 0.2 * sizes.max())[labels]
    labels, count = ndimage.label(~solid)
    is_inside = np.ones(count + 1, bool)
    is_inside[_border(labels)] = False
    is_inside[0] = True
    seen = _shrunk(is_inside[labels] & allowed)
    # Thin echoes in black water, as of a wire or a tank's floor, are what the scan shows, not its outline.
    if np.count_nonzero(seen) < 0.3 * np.count_nonzero(textured):
        return allowed
    values = nodes[seen]
    # A drawn object on an even background, as in a digital phantom, has nothing but its outline to go by.
    return seen if values.size and np.fmax.reduce(values) > np.fmin.reduce(values) else allowed


def standing_nodes(image: Image, other: Image) -> Array | None:
    """Nodes of a 2D image near bright marks that `other` has in the very same pixels: text or calipers in the fan."""
    if image.dimensions != 2 or image.voxels.shape != other.voxels.shape:
        return None
    stride = stride_of(image)
    nodes = coarse(image.voxels, stride)
    bright = image.voxels > (np.fmax.reduce(nodes, axis=None) / 2 + np.fmin.reduce(nodes, axis=None) / 2)
    same = bright & (image.voxels == other.voxels)
    shared = np.count_nonzero(same)
    # Speckle agrees here and there by chance, and everywhere in a copy; only strokes agree in dense little runs.
    if not shared or np.count_nonzero(nodes == coarse(other.voxels, stride)) > 0.97 * nodes.size:
        return None
    strokes = same & (smooth(same.view(np.uint8), 1.5) > 0.22)
    return smooth(strokes.view(np.uint8), np.maximum(stride, 2), stride) > 0.01


def cells_of(seen: Array) -> Array:
    """Cell (i, j, k) reaches from that node to the next ones, and is seen if all its corners are."""
    cells = seen.copy()
    for axis in range(3):
        view = np.moveaxis(cells, axis, 0)
        view[:-1] &= view[1:]
    return cells


def _surround(nodes: Array) -> Array:
    """Nodes with a value that fills much of the border, give or take the noise of lossy compression."""
    border = _border(nodes)
    values, counts = np.unique(border[np.isfinite(border)], return_counts=True)
    slack = 0.008 * (np.fmax.reduce(nodes, axis=None) - np.fmin.reduce(nodes, axis=None))
    found = np.zeros(nodes.shape, bool)
    for value in values[counts > 0.12 * border.size]:
        found |= np.abs(nodes - value) <= slack
    return found


def _border(nodes: Array) -> Array:
    return np.concatenate([nodes.take([0, -1], axis).ravel() for axis in range(3) if nodes.shape[axis] > 1])


def _shrunk(seen: Array) -> Array:
    """One node less all round, so that smoothing and interpolation never reach the surround."""
    shrunk = seen.copy()
    for axis in range(3):
        view, whole = np.moveaxis(shrunk, axis, 0), np.moveaxis(seen, axis, 0)
        view[:-1] &= whole[1:]
        view[1:] &= whole[:-1]
    return shrunk
