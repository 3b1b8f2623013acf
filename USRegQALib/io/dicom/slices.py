"""Which DICOM frames are the slices of one volume, and which follow each other in time."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.valuerep import DT

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.io.dicom import frame_count, frame_value, stated
from USRegQALib.io.dicom.vendors import Packing, packing
from USRegQALib.io.stored import MAX_FRAMES

_SAME_PLACE_MM = 1e-3
_WOBBLE_MM = 2.0
"""Uneven positions within this of each other are a tracked probe held still, not a volume."""
_TIME_POINT = (
    ("FrameContentSequence", "TemporalPositionIndex"),
    ("TemporalPositionSequence", "TemporalPositionTimeOffset"),
    ("CardiacSynchronizationSequence", "NominalCardiacTriggerDelayTime"),
    ("", "TemporalPositionIdentifier"),
)


@dataclass(frozen=True, eq=False)
class Slice:
    """One frame of one file."""

    path: Path
    header: Dataset
    frame: int
    frames: int
    """In the file."""
    packing: Packing | None = None

    def value(self, group: str, keyword: str) -> Any:
        return frame_value(self.header, self.frame, group, keyword)

    @cached_property
    def plane(self) -> tuple[str, list[float]] | None:
        """Which coordinates, "Patient" or "Volume", and in those its first pixel and its directions across and down."""
        # An Enhanced US Volume always places its slices in its own frame, and only sometimes in the patient.
        for group, space in (("", "Patient"), ("Volume", "Volume")):
            position = self.value(f"PlanePosition{group}Sequence", f"ImagePosition{space}")
            if position and (axes := self.value(f"PlaneOrientation{group}Sequence", f"ImageOrientation{space}")):
                return space, [*map(float, position), *map(float, axes)]
        return None

    @property
    def shares_its_place(self) -> bool:
        """A classic multi-frame file has room for the geometry of its first frame only."""
        return self.frames > 1 and "PerFrameFunctionalGroupsSequence" not in self.header


def slices_of(files: Mapping[Path, Dataset]) -> list[Slice]:
    """Every frame that shows tissue, in the files' order."""
    slices: list[Slice] = []
    for path, header in files.items():
        # A vendor's volume is one file, so a long series need not be searched.
        packed = packing(path, header) if len(files) == 1 or not slices or frame_count(header) > 1 else None
        count = packed.slices * packed.volumes if packed else frame_count(header)
        if not 0 < count <= MAX_FRAMES - len(slices):
            raise InputError(f"{path} has {count:,} frames; the limit is {MAX_FRAMES:,} in all.")
        slices += (Slice(path, header, frame, count, packed) for frame in range(count))
    if "SharedFunctionalGroupsSequence" not in slices[0].header and slices[0].frames == 1:
        return slices
    kinds = [each.value("ImageDataTypeSequence", "DataType") if not each.shares_its_place else None for each in slices]
    if tissue := [each for each, kind in zip(slices, kinds, strict=True) if kind in ("TISSUE_INTENSITY", None)]:
        return tissue
    raise InputError(f"{slices[0].path} holds only {kinds[0]!s:.20} frames: export it with its B-mode data.")


def time_points(slices: list[Slice]) -> list[list[Slice]] | None:
    """The slices of each moment, in the order of time. None if the files do not say whether they are slices."""
    first = slices[0]
    if len(slices) == 1:
        return [slices]
    if first.packing and (first.shares_its_place or not first.plane):
        return [slices[start : start + first.packing.slices] for start in range(0, len(slices), first.packing.slices)]
    if not first.shares_its_place:
        for group, keyword in _TIME_POINT:
            if first.value(group, keyword) is None or None in (keys := [each.value(group, keyword) for each in slices]):
                continue
            # A sweep may give each of its slices a time of its own.
            if 1 < len(set(keys)) < len(slices):
                points = _grouped(slices, keys)
                return [points[key] for key in sorted(points)]
        if (placed := planes(slices)) is not None:
            return _by_position(slices, placed)
        if np.ptp(heights := np.array([each.value("", "SliceLocation") for each in slices], float)) > 0:
            return _by_height(slices, heights)
    if first.value("PixelMeasuresSequence", "SpacingBetweenSlices"):
        return [slices]
    timed = "FrameTime" in first.header or "FrameTimeVector" in first.header
    return [[each] for each in slices] if timed and first.frames > 1 else None


def planes(slices: Sequence[Slice]) -> Array | None:
    """`[slice, 3, 3]`: each one's position and directions, if all have them in the same coordinates."""
    found = [each.plane for each in slices if each.plane]
    if len(found) < len(slices) or len({space for space, _ in found}) > 1:
        return None
    return np.array([numbers for _, numbers in found]).reshape(len(slices), 3, 3)


def are_parallel(placed: Array) -> bool:
    return np.allclose(placed[:, 1:], placed[0, 1:], atol=1e-3)


def times_s(points: list[list[Slice]]) -> Array | None:
    """Of each moment, from the first."""
    first = points[0][0]
    if first.frames > 1 and points[-1][0].header is first.header:
        if vector := first.header.get("FrameTimeVector"):
            return np.cumsum(np.array(vector, float, ndmin=1)) / 1000
        if frame_ms := first.header.get("FrameTime"):
            return np.arange(len(points)) * float(frame_ms) / 1000
    for clock in _CLOCKS:
        if clock(first) is not None:
            found = np.array([np.array([clock(each) for each in point], float).min() for point in points])
            if np.ptp(found) > 0:
                return found - found.min()
    return None


def file_time_s(header: Dataset) -> float | None:
    """Seconds since 1970."""
    for date, time in (("ContentDate", "ContentTime"), ("AcquisitionDate", "AcquisitionTime")):
        if header.get(date) and header.get(time):
            return _moment_s(f"{header.get(date)}{header.get(time)}")
    return _moment_s(header.get("AcquisitionDateTime"))


def _moment_s(date_time: Any) -> float | None:
    """A moment that names no time zone is read as UTC."""
    if not date_time:
        return None
    moment = DT(str(date_time))
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _scaled(value: Any, factor: float) -> float | None:
    return None if value is None else float(value) * factor


_CLOCKS: tuple[Any, ...] = (
    lambda each: _scaled(each.value(*_TIME_POINT[1]), 1),
    lambda each: _moment_s(each.value("FrameContentSequence", "FrameAcquisitionDateTime")),
    lambda each: _moment_s(each.value("FrameContentSequence", "FrameReferenceDateTime")),
    lambda each: _scaled(each.value(*_TIME_POINT[2]), 1e-3),
    lambda each: file_time_s(each.header) if each.frame == 0 else None,
)


def _by_position(slices: list[Slice], placed: Array) -> list[list[Slice]]:
    series = _grouped(slices, [stated(each.header, "SeriesInstanceUID") for each in slices])
    if 1 < len(series) < len(slices):
        return [point for own in series.values() for point in time_points(own) or []]
    if not are_parallel(placed):
        return [[each] for each in slices]
    return _by_height(slices, placed[:, 0] @ np.cross(*placed[0, 1:]))


def _by_height(slices: list[Slice], heights: Array) -> list[list[Slice]]:
    """Where the same heights come again and again, the first slice at each is the first volume, and so on."""
    gaps = np.diff(ordered := np.sort(heights))
    levels = np.searchsorted(ordered[1:][gaps >= _SAME_PLACE_MM], heights, "right").tolist()
    counts, steps = Counter(levels).values(), gaps[gaps >= _SAME_PLACE_MM]
    if len(counts) == 1 or (np.ptp(heights) < _WOBBLE_MM and (np.ptp(steps) > 0.5 * steps.min() or steps.min() < 0.02)):
        return [[each] for each in slices]
    if min(counts) == 1:
        return [slices]
    if len(set(counts)) > 1:
        raise InputError(f"The slices beside {slices[0].path} repeat, but not all equally often: one may be missing.")
    counters = {level: itertools.count() for level in set(levels)}
    turns = [next(counters[level]) for level in levels]
    return list(_grouped(slices, turns).values())


def _grouped(slices: list[Slice], keys: Sequence[Hashable]) -> dict[Any, list[Slice]]:
    groups = defaultdict(list)
    for each, key in zip(slices, keys, strict=True):
        groups[key].append(each)
    return groups
