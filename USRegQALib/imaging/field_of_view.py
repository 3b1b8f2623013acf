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
_STRIP_ROWS = 64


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
    # Speckle agrees here and there by chance, and everywhere in a copy; only strokes agree in dense little runs.
    if np.count_nonzero(nodes == coarse(other.voxels, stride)) > 0.97 * nodes.size:
        return None
    middle = np.fmax.reduce(nodes, axis=None) / 2 + np.fmin.reduce(nodes, axis=None) / 2
    same = (image.voxels > middle.astype(nodes.dtype)) & (image.voxels == other.voxels)
    strokes = np.array(np.unravel_index(_dense(same), same.shape))
    if not strokes.size:
        return None
    nearest = np.ravel_multi_index(tuple(np.rint(strokes / stride[::-1, None]).astype(int)), nodes.shape, mode="clip")
    shares = np.bincount(nearest, minlength=nodes.size).reshape(nodes.shape) / stride.prod()
    return smooth(shares, np.maximum(2 / stride, 1)) > 0.01


def cells_of(seen: Array) -> Array:
    """Cell (i, j, k) reaches from that node to the next ones, and is seen if all its corners are."""
    cells = seen.copy()
    for axis in range(3):
        view = np.moveaxis(cells, axis, 0)
        view[:-1] &= view[1:]
    return cells


def _dense(marked: Array) -> Array:
    """Flat indices of the marked pixels that have several marked neighbours.

    The picture is taken in strips, which stay in the processor's cache and are mostly empty.
    """
    picture = marked.reshape(1, *marked.squeeze().shape).view(np.uint8)
    (_, height, width), found = picture.shape, [np.empty(0, int)]
    for top in range(0, height, _STRIP_ROWS):
        at = np.flatnonzero(picture[0, top : top + _STRIP_ROWS].view(bool))
        if at.size:
            share = smooth(picture, 1.5, 1, (0, top, 0), (width, min(top + _STRIP_ROWS, height), 1))
            found.append(top * width + at[share.take(at) > 0.22])
    return np.concatenate(found)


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
    """One node less all round, so that smoothing and interpolation never reach the surround.

    SciPy's erosion takes eight times as long.
    """
    shrunk = seen.copy()
    for axis in range(3):
        view, whole = np.moveaxis(shrunk, axis, 0), np.moveaxis(seen, axis, 0)
        view[:-1] &= whole[1:]
        view[1:] &= whole[:-1]
    return shrunk
