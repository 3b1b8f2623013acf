"""The part of the fixed image that takes part: the target plus a margin, on a working lattice."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.compiled import kernel
from USRegQALib.errors import InputError
from USRegQALib.imaging import rigid
from USRegQALib.imaging.geometry import Fan, Grid
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.resample import outline_lps, target_mask
from USRegQALib.imaging.scan import Scan
from USRegQALib.imaging.smooth import smooth
from USRegQALib.imaging.target import Box, Target, binary_mask

SPACING_MM = {2: 0.75, 3: 1.5}
"""The lattice's spacing, for which the descriptors were trained. Only very large regions get a coarser one."""
_MOST_POINTS = {2: 512**2, 3: 96**3}
_LEAST_WIDTH_MM = 9.0
_INVERTED = (
    "The target's mask is inverted: it marks the surroundings and leaves out what they enclose. "
    "Invert it, so that the target is non-zero and the rest is 0."
)
_CORNERS = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))


@dataclass(frozen=True, eq=False)
class Region:
    """Its frame has the target's centre as origin and the image's own axes; a 2D image lies in its z = 0 plane."""

    frame_to_lps: Array
    dimensions: int
    spacing_mm: float
    low_mm: Array
    """The lattice's first point, in the frame."""
    mask: Array
    """[k, j, i]: the target plus its margin, where the fixed image shows it."""
    core: Array
    """The same without the margin."""
    seen_share: float
    """How much of the target the fixed image shows."""

    @classmethod
    def of(cls, fixed: Scan, target: Target | None, margin_mm: float) -> "Region":
        n = fixed.image.dimensions
        frame = _frame(fixed.image)
        to_frame, used = np.linalg.inv(frame), np.arange(3) < n
        outline = rigid.apply(to_frame, outline_lps(fixed.image))
        extent, centre = outline, None
        if target is not None:
            target, corners, centre = _trimmed(target)
            extent = rigid.apply(to_frame, corners)
        # A target may reach far past the image; what lies well beyond it need not be drawn to be counted as unseen.
        slack = 0 if target is None else np.ptp(outline, axis=0) / 4
        low = np.maximum(extent.min(axis=0) - margin_mm, outline.min(axis=0) - slack) * used
        high = np.minimum(extent.max(axis=0) + margin_mm, outline.max(axis=0) + slack) * used
        if (high < low).any():
            raise InputError("The target lies outside the fixed image.")
        spacing = max(SPACING_MM[n], float(np.prod((high - low)[:n]) / _MOST_POINTS[n]) ** (1 / n))
        # Round sizes are common, and must not gain or lose a row by the last digit of a coordinate.
        size = ((high - low + 1e-3) // spacing).astype(int) + 1 + used
        low = (low + high - (size - 1) * spacing) / 2
        grid = Grid.of(spacing, low).moved(frame)
        seen = fixed.volume.on_grid(grid.index_to_lps, size)[0]
        # A vote among neighbours, so that scattered missing voxels do not riddle the region with holes.
        seen = np.isfinite(seen) if fixed.image.voxels.dtype.kind != "f" else _mostly(np.isfinite(seen))
        core = seen if target is None else _drawn(target, grid, size)
        mask = seen if target is None else grown(core, margin_mm / spacing) & seen
        _check(core, seen, mask, spacing, n, "fixed image's field of view" if target is None else "target")
        if isinstance(target, Image) and np.prod(high[:n] - low[:n]) > 0.4 * np.ptp(outline, axis=0)[:n].prod():
            _refuse_a_cavity(core, seen, spacing, n)
        if centre is None or (n == 2 and np.ptp(extent[:, 2]) > 2 * spacing and not _is_flat(target)):
            centre = grid.to_lps(_centroid(core))
        centre = rigid.apply(to_frame, centre) * used
        share = np.count_nonzero(core & seen) / np.count_nonzero(core)
        return cls(frame @ rigid.compose(centre), n, spacing, low - centre, mask, core & seen, share)

    @property
    def centre_lps(self) -> Array:
        return self.frame_to_lps[:3, 3].copy()

    @property
    def axes_lps(self) -> Array:
        """Rows: the directions in which motion is reported."""
        return np.eye(3) if self.dimensions == 3 else self.frame_to_lps[:3, :2].T.copy()

    def reported_axes(self, image: Image) -> Array:
        """The patient's axes where `image` has them; else across and down the picture, then through its slices."""
        if image.patient_axes:
            return self.axes_lps
        axes = self.frame_to_lps[:3, : self.dimensions].T.copy()
        if self.dimensions == 3:
            axes[2] *= np.sign(axes[2] @ image.voxel_axes_mm[:, 2])
        if isinstance(image.geometry, Fan):
            # A fan's first index runs along the beam, which is down the picture that a scanner shows.
            axes[[0, 1]] = axes[[1, 0]]
        return axes

    @property
    def size(self) -> Array:
        return np.array(self.mask.shape[::-1])

    @property
    def width_mm(self) -> float:
        """The diameter of a disc or a ball of its size."""
        n = self.dimensions
        return self.spacing_mm * (np.count_nonzero(self.mask) * 2 * n / np.pi) ** (1 / n)

    def lattice(self, pad: int = 0) -> tuple[Array, Array]:
        """The index-to-frame matrix and the size of the lattice with `pad` more points on every side."""
        more = pad * (np.arange(3) < self.dimensions)
        return Grid.of(self.spacing_mm, self.low_mm - more * self.spacing_mm).index_to_lps, self.size + 2 * more

    def contour(self, pad: int) -> Array:
        """`core` on that larger lattice."""
        return np.pad(self.core, [(pad * (axis < self.dimensions),) * 2 for axis in (2, 1, 0)])

    def nested(self, share: float, least_points: int) -> list["Region"]:
        """Ever smaller parts around the centre, each `share` of the last, down to about `least_points` of the lattice.

        They are ellipsoids of the region's own proportions, so a box loses its corners first.
        """
        points = np.array(np.nonzero(self.mask)[::-1][: self.dimensions], np.float32)
        points += (self.low_mm[: self.dimensions, None] / self.spacing_mm).astype(np.float32)
        moments = np.einsum("an,bn->ab", points, points) / points.shape[1] + np.eye(self.dimensions)
        radii = np.full(self.mask.shape, np.inf, np.float32)
        radii[self.mask] = np.einsum("an,an->n", np.einsum("ab,bn->an", np.linalg.inv(moments), points), points)
        steps = int(np.log(least_points / points.shape[1]) / np.log(share) + 0.5)
        shares = (least_points / points.shape[1]) ** (np.arange(1, steps + 1) / max(steps, 1))
        masks = [radii <= limit for limit in np.quantile(radii[self.mask][::7], shares)]
        return [replace(self, mask=mask, core=self.core & mask) for mask in masks]

    def pose(self, fixed_to_moving: Array) -> Array:
        """A transform as the optimiser holds it: from the frame to the moving image's LPS."""
        return fixed_to_moving @ self.frame_to_lps

    def transform(self, pose: Array) -> Array:
        """The inverse of `pose`, for one pose or a stack."""
        return pose @ np.linalg.inv(self.frame_to_lps)


def _frame(image: Image) -> Array:
    """Orthonormal, right-handed axes that follow the image's, so that the lattice is read in memory order."""
    first, second = image.voxel_axes_mm.T[image.size > 1][:2]
    x, z = first / np.linalg.norm(first), np.cross(first, second)
    z /= np.linalg.norm(z) * (-1 if image.rows_up else 1)  # So that y runs down the scanner's screen.
    frame = np.eye(4)
    frame[:3] = np.column_stack([x, np.cross(z, x), z, image.geometry.to_lps((image.size - 1) / 2)])
    return frame


def _trimmed(target: Target) -> tuple[Target, Array, Array]:
    """The target (a mask as zeros and ones, cut down to its contents), its corners and its centre."""
    if isinstance(target, Box):
        return target, rigid.apply(target.box_to_lps, _CORNERS * target.size_mm), target.box_to_lps[:3, 3]
    if not isinstance(target, Image) or not isinstance(target.geometry, Grid):
        raise InputError("The target must be a Box, or a mask that is an Image on a grid.")
    voxels = binary_mask(target.voxels, "The target", argument="read it with read_target, and give that a segment")
    planes = np.flatnonzero(voxels.reshape(len(voxels), -1).max(axis=1))
    if not planes.size:
        raise InputError("The target is empty: its mask has no non-zero voxel.")
    slab = voxels[planes[0] : planes[-1] + 1]
    shadow = slab.max(axis=0)
    rows, columns = np.flatnonzero(shadow.max(axis=1)), np.flatnonzero(shadow.max(axis=0))
    inside = slab[:, rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] != 0
    if inside.shape == voxels.shape and not inside.all():
        faces = [inside.take([0, -1], axis) for axis in range(3) if inside.shape[axis] > 1]
        corners = inside[np.ix_(*[[0, -1]] * 3)]
        if corners.all() and np.mean([face.mean() for face in faces]) > 0.7 and inside.mean() < 0.999:
            raise InputError(_INVERTED)
    grid = Grid(target.geometry.index_to_lps @ rigid.compose((columns[0], rows[0], planes[0])))
    mask = Image(inside.view(np.uint8), grid)
    return mask, grid.to_lps((_CORNERS + 0.5) * mask.size - 0.5), grid.to_lps(_centroid(inside))


def _drawn(target: Target, grid: Grid, size: Array) -> Array:
    core = target_mask(target, grid, size)
    if isinstance(target, Image):
        expected = np.count_nonzero(target.voxels) * np.prod(target.spacing_mm / grid.spacing_mm)
        if size[2] > 1 and np.count_nonzero(core) < 0.7 * expected + 30:
            # Specks and thin sheets fall between the lattice's points: mark the point nearest to each voxel.
            to_lattice = np.linalg.inv(grid.index_to_lps)
            nearest = np.rint(rigid.apply(to_lattice, target.geometry.to_lps(np.argwhere(target.voxels)[:, ::-1])))
            i, j, k = nearest[((nearest >= 0) & (nearest < size)).all(axis=1)].astype(int).T
            core[k, j, i] = True
    return core


def _check(core: Array, seen: Array, mask: Array, spacing_mm: float, dimensions: int, name: str) -> None:
    if name == "target" and not (core & seen).any():
        raise InputError("The target lies outside the fixed image's field of view, or is smaller than a pixel.")
    width_mm = np.count_nonzero(mask) ** (1 / dimensions) * spacing_mm
    if width_mm < _LEAST_WIDTH_MM:
        raise InputError(
            f"The {name} is too small to register: about {width_mm:.0f} mm across with any margin, "
            f"where {_LEAST_WIDTH_MM:.0f} mm are needed."
        )


def _refuse_a_cavity(core: Array, seen: Array, spacing_mm: float, dimensions: int) -> None:
    """Most of the scan, around a hole that could be an organ, is a mask that was inverted within the scan."""
    if np.count_nonzero(core & seen) > 0.55 * np.count_nonzero(seen):
        from scipy import ndimage

        hole = ndimage.binary_fill_holes(core.squeeze()) & (seen & ~core).squeeze()
        if np.count_nonzero(hole) > (_LEAST_WIDTH_MM / spacing_mm) ** dimensions:
            raise InputError(_INVERTED)


def _is_flat(target: Target | None) -> bool:
    return isinstance(target, Image) and target.dimensions < 3


def _mostly(seen: Array) -> Array:
    return smooth(seen.view(np.uint8), 1.0) > 0.25 if not seen.all() else seen


@kernel
def _centroid(mask: Array) -> Array:
    sums, count = np.zeros(3), 0
    for k in range(mask.shape[0]):
        for j in range(mask.shape[1]):
            in_row, moment = 0, 0
            for i in range(mask.shape[2]):
                in_row += mask[k, j, i]
                moment += i * mask[k, j, i]
            sums[0], sums[1], sums[2], count = (
                sums[0] + moment,
                sums[1] + j * in_row,
                sums[2] + k * in_row,
                count + in_row,
            )
    return sums / count


@kernel
def grown(mask: Array, radius: float) -> Array:
    """Dilation by a ball, stamped a row at a time over each run. SciPy's takes longer than a whole registration."""
    nk, nj, ni = mask.shape
    grown, reach = np.zeros_like(mask), int(radius)
    for k in range(nk):
        for j in range(nj):
            stop = 0
            while stop < ni:
                start = stop
                while stop < ni and mask[k, j, stop]:
                    stop += 1
                if stop > start:
                    for z in range(max(k - reach, 0), min(k + reach + 1, nk)):
                        for y in range(max(j - reach, 0), min(j + reach + 1, nj)):
                            left = radius**2 - (z - k) ** 2 - (y - j) ** 2
                            if left >= 0:
                                grown[z, y, max(start - int(left**0.5), 0) : stop + int(left**0.5)] = True
                stop += 1
    return grown
