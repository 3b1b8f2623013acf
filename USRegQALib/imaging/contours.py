"""A mask from outlines, or from masks, on parallel planes. Each plane stands for the slab around it."""

import math
from collections.abc import Sequence

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.image import Image

SAME_PLANE_MM = 0.05
_FINEST_MM = 0.25
_MOST_ACROSS = 256
"""Voxels along the structure's longest side."""
_FLAT_MM = 0.3
_WIDEST_MM = 3000
_LONE_SLAB_MM = 1.0


def contour_mask(
    contours: Sequence[Array], name: str, others: Sequence[Array] = (), thickness_mm: float = 0, exclusive: bool = False
) -> Image:
    """On a grid of its own around `contours`, each of which is (n, 3) in LPS. A refusal starts with `name`.

    An outline within another is a hole, and one within that an island. Outlines that only overlap are joined, unless
    they are `exclusive`. `others` holds a point of each contour of each other structure, to tell where the slices lie.
    """
    everything = np.concatenate(contours)
    areas = np.array([np.cross(each - each[0], np.roll(each, -1, 0) - each[0]).sum(axis=0) for each in contours])
    sizes, empty = np.linalg.norm(areas, axis=1), InputError(f"{name} encloses nothing: choose another structure.")
    if np.ptp(everything, axis=0).max() > _WIDEST_MM:
        raise InputError(f"{name} is over {_WIDEST_MM / 1000:g} m wide, so its coordinates are not millimetres.")
    if sizes.max() < 1e-6:
        raise empty
    axes = _axes((areas * np.sign(areas @ areas[sizes.argmax()])[:, None]).sum(axis=0))
    flat = [contours[index] @ axes.T for index in np.argsort(-sizes) if len(contours[index]) > 2]
    if max(np.ptp(each[:, 2]) for each in flat) > _FLAT_MM:
        raise InputError(f"{name} is not drawn on parallel planes: export it on the slices of one image.")
    heights = np.array([each[:, 2].mean() for each in flat])
    levels, points = distinct_levels(heights), np.concatenate(flat)
    pixel_mm = max(_FINEST_MM, np.ptp(points, axis=0).max() / _MOST_ACROSS)
    low = points[:, :2].min(axis=0) - 1.5 * pixel_mm
    columns, rows = (np.ptp(points[:, :2], axis=0) // pixel_mm).astype(int) + 4
    planes = np.zeros((len(levels), rows, columns), bool)
    nearest = abs(heights[:, None] - levels).argmin(axis=1)
    for level, plane in enumerate(planes):
        outlines = ((flat[index][:, :2] - low) / pixel_mm for index in np.flatnonzero(nearest == level))
        _combine(plane, [_filled(each, rows, columns) for each in outlines], exclusive)
    if not planes.any():
        raise empty
    slices = _slices(levels, [distinct_levels(each @ axes[2]) for each in others])
    below, above = _reach(levels, slices, thickness_mm)
    return stacked(planes, levels, below, above, Grid.of((pixel_mm, pixel_mm, 1), [*low, 0] @ axes, axes.T))


def distinct_levels(heights: Array) -> Array:
    """In rising order, without the differences that rounding makes."""
    ordered = np.sort(heights)
    groups = np.split(ordered, np.flatnonzero(np.diff(ordered) > SAME_PLANE_MM) + 1)
    return np.array([each.mean() for each in groups])


def stacked(planes: Array, levels: Array, below: Array, above: Array, grid: Grid) -> Image:
    """Each of `planes` fills from `below` its level to `above` it. `grid`'s third index is the height in mm."""
    bottom, top = levels[0] - below[0], levels[-1] + above[-1]
    thinnest = float((below + above).min())
    even = all(
        np.allclose(each, np.rint(each), atol=0.02) for each in np.array([below + above, levels - levels[0]]) / thinnest
    )
    step = max(thinnest if even else _FINEST_MM, (top - bottom) / (4 * _MOST_ACROSS))
    count = max(round((top - bottom) / step), 1)
    step = (top - bottom) / count
    # An empty slice at each end lets interpolation find the edge.
    heights = bottom + (np.arange(count + 2) - 0.5) * step
    within = np.maximum(np.searchsorted(levels - below, heights) - 1, 0)
    voxels = planes[within]
    voxels[(heights < bottom) | (heights > (levels + above)[within])] = False
    return Image(
        voxels.view(np.uint8), Grid(grid.index_to_lps @ Grid.of((1, 1, step), (0, 0, heights[0])).index_to_lps)
    )


def _axes(normal: Array) -> Array:
    """Rows: two directions in the plane, and its normal. They are those of LPS for axial contours."""
    normal = normal / np.linalg.norm(normal)
    normal *= np.sign(normal[abs(normal).argmax()])
    across = np.eye(3)[1 if abs(normal).argmax() == 0 else 0]
    across = (across - (across @ normal) * normal) / math.sqrt(1 - (across @ normal) ** 2)
    return np.array([across, np.cross(normal, across), normal])


def _filled(outline: Array, rows: int, columns: int) -> Array:
    """The pixels whose centres lie within, by the even-odd rule, which leaves a keyhole's hole open."""
    start, end = outline, np.roll(outline, -1, axis=0)
    first, last = np.ceil(np.sort([start[:, 1], end[:, 1]], axis=0)).astype(int)
    edge = np.repeat(np.arange(len(outline)), last - first)
    row = first[edge] + np.arange(len(edge)) - np.searchsorted(edge, edge)
    (x, y), (dx, dy) = start[edge].T, (end - start)[edge].T
    crossings = np.zeros((rows, columns), np.uint8)
    np.add.at(crossings, (row, np.ceil(x + (row - y) * dx / dy).astype(int)), 1)
    return (crossings.cumsum(axis=1, dtype=np.uint8) & 1).view(bool)


def _combine(plane: Array, shapes: list[Array], exclusive: bool) -> None:
    """`shapes` come largest first. One that is there twice counts once."""
    drawn: list[Array] = []
    for shape in shapes:
        pixels = np.flatnonzero(shape)
        around = [each for each in drawn if np.count_nonzero(each.flat[pixels]) >= 0.95 * len(pixels)]
        if any(np.array_equal(each, shape) for each in around):
            continue
        if exclusive:
            plane ^= shape
        else:
            plane[shape] = len(around) % 2 == 0
        drawn.append(shape)


def _slices(levels: Array, others: Sequence[Array]) -> Array:
    """The levels of the image that the structure was drawn on, as far as the structures that cover it show them."""
    covering = [each for each in others if (abs(levels[:, None] - each).min(axis=1) < SAME_PLANE_MM).all()]
    return distinct_levels(np.concatenate([levels, *covering]))


def _reach(levels: Array, slices: Array, thickness_mm: float) -> tuple[Array, Array]:
    """How far each level's slab reaches down and up: half way to the next slice, but not across missing ones."""
    if len(slices) == 1:
        half = np.array([(thickness_mm if thickness_mm > 0 else _LONE_SLAB_MM) / 2])
        return half, half
    gaps = np.diff(slices)
    # A CT may change its slice spacing, but a gap that is wider than those on both sides lies between two parts.
    beside = np.pad(gaps, 1, "reflect" if len(gaps) > 1 else "edge")
    usual = np.maximum(beside[:-2], beside[2:])
    gaps = np.where(gaps > 1.6 * usual, usual, gaps)
    halves, place = np.pad(gaps, 1, "edge") / 2, abs(levels[:, None] - slices).argmin(axis=1)
    return halves[place], halves[place + 1]
