"""Finding reverberation, the bright arcs that run parallel to the probe's face, and taking it out of a scan.

The arcs stay with the probe, so they would match each other wherever the target has gone. They are the level sets of
one smooth function, a quadric here, and what is constant along those for centimetres is not the target's own texture.
"""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np
from scipy import ndimage

from USRegQALib.arrays import Array
from USRegQALib.compiled import at_once, in_parallel
from USRegQALib.imaging import rigid
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.region import Region
from USRegQALib.imaging.scan import Scan
from USRegQALib.imaging.smooth import seen_weight, smooth
from USRegQALib.imaging.volume import Volume, readable
from USRegQALib.registration.descriptor import lattice_values
from USRegQALib.registration.reference import CONTEXT, Reference

_BAND_MM = 2.0
_BLOCK_POINTS = {2: 8, 3: 5}
_LEAST_ALONG_BEAM = {2: 0.55, 3: 0.45}
"""The share of the gradients' energy along one direction, under which no arcs are sought."""
_LEAST_SHARE_STANDING = {2: 0.045, 3: 0.014}
_LEAST_SHARE_ALONE = {2: 0.12, 3: 0.05}
"""The share of the detail's variance that arcs must explain: in the same voxels of both scans, or in each alone."""
_FLATTEST_MM = 250.0
"""Flatter sheets that have moved between the scans are taken for layers of tissue."""
_SURROUNDINGS_MM = 30.0
_RANGE_STEP_MM, _WIDEST_ARC_MM, _ALONG_MM = 0.35, 7.0, {2: 10.0, 3: 7.0}
_MOST_POINTS, _MOST_VOXELS = {False: 12_000, True: 60_000}, 600_000
_UNIT_MM, _KNOT_MM = 20.0, 2.5


@dataclass(frozen=True, eq=False)
class Arcs:
    """The level sets of the range `beam . p + p . curvature . p`, for points p in a region's frame."""

    axes: Array
    """Rows: the directions across the beam, then the beam's."""
    beam: Array
    curvature: Array
    share: float
    """Of the detail's variance, how much is a function of the range."""

    def range_mm(self, points: Array) -> Array:
        """At (dimensions, n) points."""
        slope = np.einsum("ab,bn->an", _single(self.curvature), points) + _single(self.beam)[:, None]
        return np.einsum("an,an->n", slope, points)

    @property
    def radius_mm(self) -> float:
        across = self.axes[:-1]
        return float(len(across) / max(2 * abs(np.trace(across @ self.curvature @ across.T)), 1e-9))


def without_reverberation(reference: Reference, moving: Scan, start: Array) -> tuple[Scan, Scan, float] | None:
    """Both scans with their arcs taken out, and the arcs' share; None unless both have some around the target."""
    region, in_place = reference.region, same_voxels(reference, moving)
    n, index_to_frame = region.dimensions, region.lattice(CONTEXT)[0]
    placed = (reference.scan, region.frame_to_lps), (moving, start if in_place is None else in_place)
    details = at_once(
        lambda: _Detail(reference.intensities.voxels[0], index_to_frame, n),
        lambda: _detail(*placed[1], region, CONTEXT),
    )
    standing = None if in_place is None else _fit(*details)
    if standing and standing.share > _least_standing_share(*details):
        found = [standing, standing]
    elif (first := _fit_alone(details[0])) and (second := _fit_alone(details[1])):
        found, standing = [first, second], None
    else:
        return None

    # The search reaches well past the region, and the arcs' shape must hold there too.
    wide = [_detail(*each, region, round(0.6 * _SURROUNDINGS_MM / region.spacing_mm)) for each in placed]

    def cleared(which: int) -> Scan:
        one, other = wide if standing else (wide[which], wide[which])
        return _subtracted(*placed[which], _sharpened(replace(found[which], share=0), one, other, general=True), region)

    fixed, moving = in_parallel(cleared, range(2))
    return fixed, moving, min(arcs.share for arcs in found)


def without_own_reverberation(reference: Reference) -> Scan | None:
    """The reference's scan with its arcs taken out; None unless it alone shows them to be reverberation."""
    region = reference.region
    placed = reference.scan, region.frame_to_lps
    arcs = _fit_alone(_detail(*placed, region, CONTEXT))
    if arcs is None:
        return None
    wide = _detail(*placed, region, round(0.6 * _SURROUNDINGS_MM / region.spacing_mm))
    return _subtracted(*placed, _sharpened(replace(arcs, share=0), wide, wide, general=True), region)


def same_voxels(reference: Reference, moving: Scan) -> Array | None:
    """The pose that pairs each voxel around the target with itself, if the two images are laid out alike."""
    fixed, frame = reference.scan, reference.region.frame_to_lps
    if fixed.image.voxels.shape != moving.image.voxels.shape:
        return None
    there = moving.image.geometry.to_lps(fixed.volume.indices(rigid.apply(frame, np.eye(4, 3, -1))))
    pose = np.eye(4)
    pose[:3] = np.column_stack([*(there[1:] - there[0]), there[0]])
    return pose


class _Detail:
    """A scan's fine detail on a lattice, and its gradient."""

    def __init__(self, values: Array, index_to_frame: Array, dimensions: int) -> None:
        self.index_to_frame, self.dimensions, self.seen = index_to_frame, dimensions, np.isfinite(values)
        known, sigma = np.where(self.seen, values, np.float32(0)), _BAND_MM / index_to_frame[0, 0]
        self.band = known - smooth(known, sigma) * seen_weight(self.seen, sigma)
        # In units of the local contrast, or the edge of one shadow would outweigh every arc.
        contrast = smooth(abs(self.band), 3 * sigma)
        self.band /= contrast + np.float32(contrast.mean() / 2 + 1e-6)
        used = [slice(1, -1) if axis < dimensions else slice(None) for axis in (2, 1, 0)]
        self.gradient = np.array(
            [
                self.band[*used[:axis], 2:, *used[axis + 1 :]] - self.band[*used[:axis], :-2, *used[axis + 1 :]]
                for axis in (2, 1, 0)[:dimensions]
            ]
        )

    def points(self, indices: Array) -> Array:
        """(3, n) indices k, j and i, as (dimensions, n) points of the frame."""
        return _single(indices[::-1] * self.index_to_frame[0, 0] + self.index_to_frame[:3, 3:])[: self.dimensions]


def _detail(scan: Scan, pose: Array, region: Region, pad: int) -> _Detail:
    index_to_frame, size = region.lattice(pad)
    return _Detail(lattice_values(scan, pose @ index_to_frame, size), index_to_frame, region.dimensions)


def _least_standing_share(first: _Detail, second: _Detail) -> float:
    """Where nothing has moved, standing still says nothing, and arcs must be as evident as in one scan alone."""
    n, one, other = first.dimensions, first.band.ravel(), second.band.ravel()
    alike = np.einsum("n,n", one, other) / np.sqrt((one**2).sum() * (other**2).sum() + 1e-12)
    return float(np.interp(alike, (0.1, 0.7), (_LEAST_SHARE_STANDING[n], _LEAST_SHARE_ALONE[n])))


def _fit_alone(detail: _Detail) -> Arcs | None:
    """Arcs that one scan alone shows to be reverberation, as when the probe has moved between the two."""
    arcs = _fit(detail, detail)
    evident = arcs and arcs.share > _LEAST_SHARE_ALONE[detail.dimensions] and arcs.radius_mm < _FLATTEST_MM
    return arcs if evident else None


def _fit(first: _Detail, second: _Detail) -> Arcs | None:
    """The arcs that two details have in common; none if their sheets face all ways or close around the target."""
    n = first.dimensions
    overall = np.einsum("an,bn->ab", *(each.gradient.reshape(n, -1)[:, ::7] for each in (first, second)))
    energies, axes = np.linalg.eigh(overall + overall.T)
    if not energies[-1] > _LEAST_ALONG_BEAM[n] * abs(energies).sum():
        return None
    points, normals, weights = _sheets(first, second)
    across = np.eye(n) - normals[:, :, None] * normals[:, None]
    # Spheres first. Their normal is the beam, tilted sideways and spread in proportion to the point.
    axes, slopes = axes.T, np.tile(axes[:, -1], (len(points), 1))
    basis = np.concatenate([np.broadcast_to(axes[:-1], (len(points), n - 1, n)), points[:, None] / _UNIT_MM], axis=1)
    rows, wanted = basis @ across, -across @ axes[-1]
    for tolerance in (0.6, 0.4, 0.25, 0.15):
        sines = 1 - (slopes * normals).sum(axis=1) ** 2 / ((slopes**2).sum(axis=1) + 1e-9)
        weighted = rows * (weights / (1 + sines / tolerance**2) ** 2)[:, None, None]
        solution = _solved(np.einsum("bpa,bqa->pq", weighted, rows), np.einsum("bpa,ba->p", weighted, wanted))
        slopes = axes[-1] + solution @ basis
    if np.mean(slopes @ axes[-1] < 0.1) > 0.02:
        return None
    spheres = Arcs(axes, axes[-1] + solution[:-1] @ axes[:-1], np.eye(n) * solution[-1] / (2 * _UNIT_MM), 0)
    return _sharpened(spheres, first, second, general=False)


def _sharpened(arcs: Arcs, first: _Detail, second: _Detail, *, general: bool) -> Arcs:
    """Gauss-Newton steps that make the detail as nearly as they can a function of the range alone.

    With `general` the arcs may be any quadric, since a swept array's are flatter along the array than along its sweep.
    """
    n, at = first.dimensions, np.flatnonzero(first.seen & second.seen)[:: 1 + first.seen.size // _MOST_POINTS[general]]
    if at.size < 100:
        return arcs
    points = first.points(np.array(np.unravel_index(at, first.seen.shape)))
    one, other = first.band.take(at), second.band.take(at)
    pairs = combinations_with_replacement(arcs.axes, 2) if general else ()
    terms = np.array([np.eye(n), *(np.outer(a, b) / 2 + np.outer(b, a) / 2 for a, b in pairs)]) / (2 * _UNIT_MM)
    basis = np.vstack([_single(arcs.axes[:-1]) @ points, ((_single(terms) @ points) * points).sum(axis=1)])
    best = arcs
    for _ in range(12 if general else 6):
        range_mm = arcs.range_mm(points)
        bins = ((range_mm - range_mm.min()) / _RANGE_STEP_MM).astype(int)
        counts, *sums = (ndimage.gaussian_filter1d(np.bincount(bins, each) * 1.0, 1.2) for each in (None, one, other))
        profiles = np.array(sums) / counts.clip(5)
        share = float((counts * profiles.prod(axis=0)).sum() / np.sqrt((one**2).sum() * (other**2).sum() + 1e-12))
        if share > best.share:
            best = replace(arcs, share=share)
        if share < _LEAST_SHARE_STANDING[n] / 4 or len(counts) < 2:
            break
        profile = profiles.mean(axis=0)
        # A change that is the same all along an arc only relabels the ranges.
        along = basis - np.array([np.bincount(bins, row) for row in basis])[:, bins] / np.bincount(bins)[bins]
        jacobian = along * (np.gradient(profile) / _RANGE_STEP_MM)[bins]
        step = _solved(jacobian @ jacobian.T, jacobian @ ((one + other) / 2 - profile[bins]))
        arcs = Arcs(arcs.axes, arcs.beam + step[: n - 1] @ arcs.axes[:-1], arcs.curvature + terms.T @ step[n - 1 :], 0)
    return best


def _solved(normal_matrix: Array, right: Array) -> Array:
    return np.linalg.solve(normal_matrix + (1e-4 * np.trace(normal_matrix) + 1e-12) * np.eye(len(right)), right)


def _sheets(first: _Detail, second: _Detail) -> tuple[Array, Array, Array]:
    """For each block of the lattice: its centre, and the normal and the strength of the sheet common to both."""
    n, side = first.dimensions, np.array([_BLOCK_POINTS[first.dimensions]] * 3).clip(0, first.gradient.shape[1:])
    counts = first.gradient.shape[1:] // side
    one, other = (
        each.gradient[:, *map(slice, counts * side)]
        .reshape(n, *np.column_stack([counts, side]).ravel())
        .transpose(1, 3, 5, 0, 2, 4, 6)
        .reshape(counts.prod(), n, -1)
        for each in (first, second)
    )
    tensors = one @ other.swapaxes(1, 2)
    values, vectors = np.linalg.eigh(tensors + tensors.swapaxes(1, 2))
    centres = (np.indices(counts).reshape(3, -1) + 0.5) * side[:, None] + 0.5
    return first.points(centres).T, vectors[:, :, -1], np.maximum(values[:, -1] - abs(values[:, :-1]).max(axis=1), 0)


def _subtracted(scan: Scan, pose: Array, arcs: Arcs, region: Region) -> Scan:
    """The scan less the narrow ridges of its mean along the arcs, taken over a few centimetres at a time."""
    n, image = region.dimensions, scan.image
    index_to_frame, size = region.lattice(round(_SURROUNDINGS_MM / region.spacing_mm))
    low, high = scan.bounds(pose @ index_to_frame, size)
    to_frame, steps = np.linalg.inv(pose), np.array([_RANGE_STEP_MM, *[_ALONG_MM[n]] * 2], np.float32)[:, None]

    def along_arcs(points_lps: Array) -> Array:
        """(3, n): the range and the place across the beam, in steps."""
        points = _single(np.einsum("ab,nb->an", to_frame[:n, :3], points_lps) + to_frame[:n, 3:])
        across = np.einsum("ab,bn->an", _single(arcs.axes[:-1]), points)
        return np.vstack([arcs.range_mm(points), across, np.zeros((3 - n, points.shape[1]), np.float32)]) / steps

    count = min(_MOST_VOXELS, 3 * int(np.prod(high - low)))
    some = image.geometry.to_lps(np.random.default_rng(0).integers(low, high, (count, 3)))
    values = scan.volume.at(some.T)[0]
    places, values = along_arcs(some)[:, np.isfinite(values)], values[np.isfinite(values)]
    first = np.floor(places.min(axis=1))
    cells = np.rint(places - first[:, None]).astype(int)[::-1]
    shape = cells.max(axis=1) + 1
    sums, counts = (
        smooth(np.bincount(np.ravel_multi_index(cells, shape), each, shape.prod()).reshape(shape), (0.6, 1, 1))
        for each in (values, None)
    )
    means = sums / np.maximum(counts, 0.5)
    ridges = ndimage.white_tophat(means, (1, 1, round(_WIDEST_ARC_MM / _RANGE_STEP_MM))) / scan.volume.gain
    pattern, voxels = Volume.of(ridges, Grid.of(1.0, first)), scan.volume.voxels[0].copy()
    # The places change slowly, so they are worked out on knots and interpolated.
    stride = np.maximum(_KNOT_MM // image.spacing_mm, 1)
    knots = np.indices(((high - low - 1) // stride + 1 + (high - low > 1)).astype(int)[::-1])[::-1]
    on_knots = along_arcs(image.geometry.to_lps(knots.reshape(3, -1).T * stride + low)).reshape(knots.shape)
    mapping, plane = Volume.of(on_knots, Grid.of(stride, low)), np.append((high - low)[:2], 1)
    for k in range(low[2], high[2]):
        part = voxels[k, low[1] : high[1], low[0] : high[0]]
        places = mapping.on_grid(rigid.compose((low[0], low[1], k)), plane).reshape(3, -1)
        left = part - np.nan_to_num(pattern.at(places), copy=False).reshape(part.shape)
        part[:] = np.rint(left).clip(0) if voxels.dtype == np.uint8 else left
    return replace(scan, volume=scan.volume._replace(voxels=readable(voxels)))


def _single(values: Array) -> Array:
    return values.astype(np.float32)
