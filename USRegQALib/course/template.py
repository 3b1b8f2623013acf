"""What a course keeps of each scan, and their aligned mean.

Speckle and clutter change from day to day and anatomy does not. The descriptors are averaged, rather than worked out
from a mean image, so that each scan's shadows and reverberation are weighed down in that scan's own view.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging import rigid
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.region import Region
from USRegQALib.imaging.scan import Scan
from USRegQALib.imaging.volume import Volume
from USRegQALib.registration.descriptor import describe, lattice_values
from USRegQALib.registration.reference import CONTEXT, Reference

_LEVELS_PER_UNIT = 20.0
"""Descriptors are kept as bytes, in steps far below their noise."""


@dataclass(frozen=True, eq=False)
class Excerpt:
    """A scan's intensities on the search's lattice, as bytes: a fraction of its size, and all that a course needs."""

    levels: Array
    """[k, j, i]. 0 is unseen, and 1 to 255 run from `low` to `high`."""
    low: float
    high: float
    black: float
    start: Array
    """The pose at the middle of the search."""
    index_to_lps: Array
    planning: bool = False

    @classmethod
    def of(cls, scan: Scan, region: Region, start: Array, reach_mm: float) -> "Excerpt":
        index_to_frame, size = region.lattice(int(np.ceil(reach_mm / region.spacing_mm)))
        values = lattice_values(scan, start @ index_to_frame, size)
        seen = values[np.isfinite(values)]
        low, high = (float(seen.min()), float(seen.max()) + 1e-3) if seen.size else (0.0, 1.0)
        levels = np.nan_to_num((values - low) * (254 / (high - low)) + 1.5).astype(np.uint8)
        return cls(levels, low, high, scan.black, start, start @ index_to_frame)

    def intensities(self, low: Array | None = None, size: Array | None = None) -> Volume:
        """All of them, or those of the box from the index `low`."""
        levels, index_to_lps = self.levels, self.index_to_lps
        if low is not None and size is not None:
            levels = levels[*(slice(first, first + count) for first, count in zip(low[::-1], size[::-1], strict=True))]
            index_to_lps = index_to_lps @ rigid.compose(low)
        table = np.append(np.nan, np.linspace(self.low, self.high, 255)).astype(np.float32)
        return Volume.of(table[levels], Grid(index_to_lps))


@dataclass(frozen=True, eq=False)
class Window:
    """The box of an excerpt that holds the region. Its descriptors are worked out when they are first needed."""

    excerpt: Excerpt
    low: Array
    size: Array
    contour: Array | None = None
    """The target's mask in that box, for the planning scan."""

    @classmethod
    def around(cls, excerpt: Excerpt, region: Region, pose: Array) -> "Window":
        index_to_frame, size = region.lattice(CONTEXT)
        middle = rigid.apply(np.linalg.solve(excerpt.index_to_lps, pose @ index_to_frame), (size - 1) / 2)
        most = np.array(excerpt.levels.shape[::-1]) - size
        return cls(excerpt, np.clip(np.rint(middle - (size - 1) / 2), 0, most).astype(int), size)

    @cached_property
    def descriptors(self) -> Volume:
        intensities = self.excerpt.intensities(self.low, self.size)
        values = intensities.voxels[0]
        found = describe(values, int((self.size > 1).sum()), self.contour) * _LEVELS_PER_UNIT + 128.5
        volume = Volume.of(found.clip(0, 255).astype(np.uint8), Grid(np.linalg.inv(intensities.from_lps)))
        return volume._replace(level=128.0, gain=1 / _LEVELS_PER_UNIT).seen_in(np.isfinite(values))


@dataclass(frozen=True, eq=False)
class Member:
    """A scan's place in the template."""

    window: Window
    pose: Array
    weight: float
    """Its correlation with the others, to which the best weight of a noisy copy is nearly proportional."""
    height: float
    """The same, in deviations of the correlation at wrong shifts."""
    part: int = 0
    """Which part of the region moves with the centre: 0 for all of it, then ever smaller ones."""
    scales: Array = field(default_factory=lambda: np.ones(3))
    """The target's size on its day, along the frame's axes, against the plan's."""

    @property
    def excerpt(self) -> Excerpt:
        return self.window.excerpt

    def aligned(self, region: Region, scales: Array) -> tuple[Array, Array]:
        """Its weighted descriptors on the region's lattice, with the target at that size, and where it is seen."""
        index_to_frame, size = region.lattice(CONTEXT)
        values = self.window.descriptors.on_grid(self.placed(scales) @ index_to_frame, size)
        seen = np.isfinite(values[0])
        values[:, ~seen] = 0
        values *= np.float32(self.weight)
        return values, seen

    def placed(self, scales: Array) -> Array:
        return self.pose @ np.diag([*(self.scales / scales), 1])


class Template:
    """The weighted mean of some members in the plan's frame, with the target at the size `scales`."""

    def __init__(self, plan: Reference, members: Sequence[Member], scales: Array) -> None:
        self._plan, self._scales = plan, scales
        self.aligned = {member: member.aligned(plan.region, scales) for member in members}
        self._sum = sum(values for values, _ in self.aligned.values())
        self._seen = sum(seen.view(np.uint8) for _, seen in self.aligned.values())

    def for_matching(self, without: Member | None = None) -> Reference:
        """Enough to search and refine with. Its intensities are the plan's."""
        plan, (own, own_seen) = self._plan, self.aligned.get(without, (0, 0))  # type: ignore[arg-type]
        values = self._sum - own
        # The search takes a moving image with under a third of the template's energy to be partly unseen.
        values /= np.sqrt(np.square(values[:, ::2, ::2, ::2]).mean() * len(values) / 2) + np.float32(1e-9)
        reference = Reference(plan.scan, plan.region, plan.motion, plan.seed)
        reference.intensities = plan.intensities
        grid = Grid(plan.region.lattice(CONTEXT)[0])
        reference.descriptors = Volume.of(values, grid).seen_in(self._seen - own_seen > 0)
        return reference

    @cached_property
    def reference(self) -> Reference:
        """With the mean intensities too, in which the judge seeks shadows and faulty exports."""
        plan, region, image = self._plan, self._plan.region, self.image(CONTEXT)
        black = np.average([each.excerpt.black for each in self.aligned], weights=self._weights)
        scan = Scan(image, Volume.of(image.voxels, image.geometry), float(black))
        reference = Reference(scan, region, plan.motion, plan.seed)
        reference.intensities = Volume.of(image.voxels, Grid(region.lattice(CONTEXT)[0]))
        reference.descriptors = self.for_matching().descriptors
        # Shams's own features are defined on the planning image's voxels.
        reference.samples, reference.voxel_mm = plan.samples, plan.voxel_mm
        return reference

    def correlations(self, descriptors: Array) -> dict[Member, float]:
        """Of each member with these, which lie on every second point of the region's lattice."""
        region = self._plan.region
        inner = [slice(CONTEXT, -CONTEXT, 2) if axis < region.dimensions else slice(None) for axis in (2, 1, 0)]
        mask = region.mask[::2, ::2, ::2] & np.isfinite(descriptors[0])
        own = descriptors[:, mask].ravel()
        others = {member: values[:, *inner][:, mask].ravel() for member, (values, _) in self.aligned.items()}
        return {member: float(own @ its / np.sqrt((own @ own) * (its @ its) + 1e-12)) for member, its in others.items()}

    def image(self, pad: int) -> Image:
        """The mean intensities, on the region's lattice with `pad` more points on every side. NaN is unseen."""
        region = self._plan.region
        index_to_frame, size = region.lattice(pad)
        total, weight = np.zeros((2, *size[::-1]), np.float32)
        for member in self.aligned:
            values = member.excerpt.intensities().on_grid(member.placed(self._scales) @ index_to_frame, size)[0]
            seen = np.isfinite(values)
            total += np.float32(member.weight) * np.where(seen, values, 0)
            weight += np.float32(member.weight) * seen
        mean = total / np.where(weight > 0, weight, np.float32(np.nan))
        grid = Grid(region.frame_to_lps @ index_to_frame)
        return replace(self._plan.scan.image, voxels=mean, geometry=grid, tissue=None, dicom=None)

    @property
    def _weights(self) -> list[float]:
        return [member.weight for member in self.aligned]
