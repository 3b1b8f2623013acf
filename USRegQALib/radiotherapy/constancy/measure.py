"""Measure today's scan of a phantom against its baseline."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from USRegQALib import words
from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging import rigid
from USRegQALib.imaging.fingerprint import Fingerprint
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.region import Region
from USRegQALib.imaging.scan import Scan
from USRegQALib.imaging.target import Target
from USRegQALib.radiotherapy.constancy.bands import sharp_band, smooth_band
from USRegQALib.radiotherapy.constancy.findings import Constancy, Measurement
from USRegQALib.radiotherapy.constancy.fit import BaselineSamples, PhantomAlignment, PhantomFitter
from USRegQALib.radiotherapy.constancy.protocol import ConstancyProtocol
from USRegQALib.registration.pair import check_dimensions, check_placing
from USRegQALib.registration.search import correlate

_MARGIN_MM = 6.0
_LEAST_VIEW = 0.15
_REACH_MM = 15.0
_RIVAL_SHARE = 0.88
"""A peak that reaches this share of the highest fits about as well."""
_WORTH_SEARCHING_AGAIN_MM = 0.8
_SHARP_STEPS = 5
_MOST_LOSS = 0.97
"""The whole view moves with the target if the target keeps this share of its own correlation under the view's fit."""
_SCALE_UNSEEN = 4.0
"""A scale is left out of the check only if this many tolerances uncertain. One that is merely noisy must not pass."""
_COVERAGE_FACTOR = 2.1
_LEAST_DEVIATION_MM = 0.05
"""What interpolation leaves, even without noise."""


def constancy(
    baseline: Image, today: Image, target: Target | None = None, *, protocol: ConstancyProtocol | None = None
) -> Constancy:
    """The offset, rotation and scale of a phantom against its baseline. The offset is that of the target's centre.

    Where the phantom repeats, the offset is taken to be the one nearest to the expected.
    """
    protocol = protocol or ConstancyProtocol()
    fixed = _scan(baseline, "baseline", today)
    today = today.beside(baseline) if isinstance(today, Image) else today
    moving = _scan(today, "scan of today", baseline)
    check_dimensions(baseline, today)
    region = Region.of(fixed, target, _MARGIN_MM)
    patient_axes, expected_lps = baseline.patient_axes and today.patient_axes, np.array(protocol.expected_lps_mm)
    if protocol.couch_offset_mm is not None and not patient_axes:
        raise InputError("A couch offset cannot be checked on untracked images, whose axes are not the room's.")
    check_placing(region, today, region.pose(rigid.compose(expected_lps)), 2 * _REACH_MM)
    if np.linalg.norm(expected_lps - region.axes_lps.T @ region.axes_lps @ expected_lps) > protocol.tolerance_mm:
        raise InputError("The couch offset leaves the slice's plane, so these images cannot show it.")

    axes = _ReportedAxes.of(region, baseline if patient_axes else replace(baseline, patient_axes=False))
    expected = expected_lps @ region.frame_to_lps[:3, :3]
    match, notes = _PhantomMatch.of(fixed, moving, region, expected), []
    scales = axes.scales(match.alignment, protocol.tolerance_percent / 3)
    if target is not None and (len(match.rivals) or not all(each.measured for each in scales)):
        whole = _PhantomMatch.of(fixed, moving, _whole_view(fixed, region), expected)
        if match.keeps(whole):
            match, notes = (
                whole,
                ["The target alone shows too little, so the whole view, which moves with it, was used."],
            )
    if len(match.rivals):
        pitch_mm = np.linalg.norm(match.rivals - match.shift, axis=1).min()
        notes.append(f"The phantom repeats after {pitch_mm:.0f} mm. The offset is taken to be under half of that.")
    found = match.alignment
    return Constancy(
        protocol=protocol,
        centre_lps=tuple(region.centre_lps.tolist()),
        offset_mm=axes.offsets(found, protocol.tolerance_mm),
        expected_mm=tuple((axes.of_offsets @ expected).tolist()),
        rotation_deg=axes.rotations(found, protocol.tolerance_deg),
        scale_percent=axes.scales(found, _SCALE_UNSEEN * protocol.tolerance_percent),
        oblique_scale_percent=match.largest_stretch(protocol.tolerance_percent),
        correlation=match.smooth.correlation,
        overlap=match.smooth.overlap,
        sign_ambiguous=match.also_fits(-expected, protocol.tolerance_mm),
        remarks=tuple(notes),
        fingerprints={"fixed": Fingerprint.of(baseline), "moving": Fingerprint.of(today)},
        doubts=tuple(_doubts(baseline, today)),
    )


def _doubts(baseline: Image, today: Image) -> Iterator[str]:
    """Ways in which the files could hide an offset or a scale error."""
    pair = baseline, today
    first_mm, second_mm = (each.size * each.spacing_mm * (each.size > 1) for each in pair)
    corner_to_corner = not any(each.patient_axes for each in pair) and not all(each.anchor for each in pair)
    if today.differs_in_view(baseline) or (corner_to_corner and not np.allclose(first_mm, second_mm, rtol=0.005)):
        yield (
            "The depth, zoom or cropping differs from the baseline's, and the files do not say where the probe lies. "
            "Scan again with the baseline's settings."
        )
    before, now = (
        (each.spacing_mm / (each.spacing_mm if each.replaced_spacing_mm is None else each.replaced_spacing_mm))[
            each.size > 1
        ]
        for each in pair
    )
    if not np.allclose(before, now, rtol=0.002):
        yield "The given spacing rescales one scan against the other, which would hide a scale error. Leave it out."


def _scan(image: Image, role: str, other: Image) -> Scan:
    """Beads in black water each pass for a field of view of their own. There the water counts as seen."""
    scan = Scan.of(image, role, other)
    if scan.volume.cells.mean() > _LEAST_VIEW:
        return scan
    tissue = np.ones((1, 1, 1)) if image.tissue is None else np.broadcast_to(image.tissue, image.voxels.shape)
    return replace(scan, volume=scan.volume.seen_in(tissue))


def _whole_view(fixed: Scan, region: Region) -> Region:
    """All that the baseline shows, in the frame of `region`."""
    whole = Region.of(fixed, None, 0)
    centre = rigid.apply(np.linalg.inv(region.frame_to_lps), whole.centre_lps)
    return replace(whole, frame_to_lps=region.frame_to_lps, low_mm=whole.low_mm + centre)


@dataclass(frozen=True, eq=False)
class _PhantomMatch:
    smooth: PhantomAlignment
    """Without the speckle, which says how well the scans match."""
    alignment: PhantomAlignment
    """The one that gives the figures."""
    rivals: Array
    """(n, 3): other shifts, in the frame, that fit about as well."""

    @classmethod
    def of(cls, fixed: Scan, moving: Scan, region: Region, expected_mm: Array) -> "_PhantomMatch":
        template, n = BaselineSamples(fixed, region), region.dimensions
        reach = int((_REACH_MM + abs(expected_mm).max()) / region.spacing_mm)
        today = smooth_band(moving, region, reach)
        expected = np.append(expected_mm[:n], np.zeros(template.free - n))
        fitter, found = PhantomFitter(template, today, expected), None
        lattice, parameters = today.voxels[:1], expected.copy()
        if not template.mask.any():
            raise InputError("The target lies on the very edge of the baseline's field of view.")
        for _ in range(2):
            peaks = _peaks(correlate(template.lattice[None], template.mask, lattice)[0]) * region.spacing_mm
            parameters[:n] = peaks[np.linalg.norm(peaks - expected_mm, axis=1).argmin(), :n]
            again = fitter.from_start(parameters)
            found = again if found is None or again.correlation > _MOST_LOSS * found.correlation else found
            parameters = found.parameters.copy()
            if abs(parameters[n:]).max() < _WORTH_SEARCHING_AGAIN_MM:
                break
            # At the wrong scale, one row of wires matches its neighbour as well as itself.
            parameters[:n], (index_to_frame, size) = 0, region.lattice(reach)
            lattice = np.nan_to_num(today.on_grid(template.matrix(parameters) @ index_to_frame, size)[:1])
        assert found is not None
        apart = peaks[:, :n] - found.parameters[:n]
        apart -= apart @ found.unconstrained[:n, :n]
        final = found
        if n == 2:
            before, today = (sharp_band(scan, region, reach) for scan in (fixed, moving))
            fitter = PhantomFitter(template.sharpened(before, today, found.parameters), today, expected)
            final = fitter.finish(found.parameters, _SHARP_STEPS)
        return cls(found, final, peaks[np.linalg.norm(apart, axis=1) > 4])

    @property
    def shift(self) -> Array:
        return self.smooth.template.matrix(self.alignment.parameters)[:3, 3]

    def also_fits(self, shift_mm: Array, within_mm: float) -> bool:
        return bool(shift_mm.any() and (np.linalg.norm(self.rivals - shift_mm, axis=1) <= within_mm).any())

    def keeps(self, whole: "_PhantomMatch") -> bool:
        """Whether this region matches as well under the fit of the whole view, and shows no other scale."""
        own, n = self.smooth.template, self.smooth.template.region.dimensions
        parameters = whole.alignment.parameters.copy()
        parameters[n:] *= own.radius_mm / whole.smooth.template.radius_mm
        there = PhantomAlignment(own, self.smooth.today, parameters)
        changes = (
            self.alignment.figure(_linear(axis, axis), parameters - self.alignment.parameters) for axis in np.eye(3)[:n]
        )
        same_scale = all(abs(change) <= 3.5 * deviation for change, deviation in changes)
        return same_scale and there.correlation >= _MOST_LOSS * self.smooth.correlation

    def largest_stretch(self, tolerance_percent: float) -> Measurement:
        """In any direction: a beam that runs across the image's axes shows its scale partly as a shear."""
        template, parameters = self.alignment.template, self.alignment.parameters
        sheared = PhantomAlignment(template, self.alignment.today, parameters, len(template.generators))
        parameters = np.append(parameters, np.zeros(len(template.generators) - template.free)) + sheared.newton_step()
        n, change = template.region.dimensions, np.tensordot(parameters, template.generators, 1)
        strains, directions = np.linalg.eigh(change[:n, :n] + change[:n, :n].T)
        axis = np.pad(directions[:, abs(strains).argmax()], (0, 3 - n))
        return _figure("in an oblique direction", sheared, 100 * _linear(axis, axis), tolerance_percent, parameters)


def _peaks(scores: Array) -> Array:
    """(n, 3) shifts, in points of the lattice: of the highest peak, and of those that are about as high."""
    at = np.argwhere((scores == ndimage.maximum_filter(scores, 3)) & (scores >= min(0.5 * scores.max(), scores.max())))
    heights, places = scores[tuple(at.T)], (at - np.array(scores.shape) // 2).astype(float)
    middle = heights.copy()
    for axis, step in enumerate(np.eye(3, dtype=int)):
        low, high = (scores[tuple(np.clip(at + way * step, 0, np.array(scores.shape) - 1).T)] for way in (-1, 1))
        between = (high - low) / (2 * (2 * middle - low - high) + 1e-9)
        heights, places[:, axis] = heights + between * (high - low) / 4, places[:, axis] + between
    return places[heights >= min(_RIVAL_SHARE * heights.max(), heights.max()), ::-1]


@dataclass(frozen=True, eq=False)
class _ReportedAxes:
    """Rows, in the region's frame. Scales go along the image's own axes, since those follow the beam."""

    of_offsets: Array
    of_scales: Array
    to_lps: Array
    patient_axes: bool

    @classmethod
    def of(cls, region: Region, image: Image) -> "_ReportedAxes":
        to_lps = region.frame_to_lps[:3, :3]
        reported, own = (region.reported_axes(each) @ to_lps for each in (image, replace(image, patient_axes=False)))
        return cls(reported, reported if abs(reported).max(axis=1).min() > 0.99 else own, to_lps, image.patient_axes)

    def offsets(self, found: PhantomAlignment, tolerance_mm: float) -> tuple[Measurement, ...]:
        ends = words.directions(self.of_offsets @ self.to_lps.T, self.patient_axes)
        return tuple(
            replace(_figure(name, found, np.outer(axis, (0, 0, 0, 1)), tolerance_mm), ends=its)
            for (name, axis), its in zip(self._named(self.of_offsets), ends, strict=True)
        )

    def scales(self, found: PhantomAlignment, tolerance_percent: float) -> tuple[Measurement, ...]:
        named = self._named(self.of_scales)
        return tuple(_figure(name, found, 100 * _linear(axis, axis), tolerance_percent) for name, axis in named)

    def rotations(self, found: PhantomAlignment, tolerance_deg: float) -> tuple[Measurement, ...]:
        named = (
            self._named(self.of_offsets) if len(self.of_offsets) == 3 else [("in plane", np.cross(*self.of_offsets))]
        )
        spins = ((name, np.degrees(np.pad(np.cross(np.eye(3), axis), ((0, 0), (0, 1)))) / 2) for name, axis in named)
        return tuple(_figure(name, found, spin, tolerance_deg) for name, spin in spins)

    def _named(self, axes: Array) -> list[tuple[str, Array]]:
        return list(zip(words.axis_names(axes @ self.to_lps.T, self.patient_axes), axes, strict=True))


def _linear(moved: Array, along: Array) -> Array:
    return np.outer(moved, np.append(along, 0))


def _figure(
    axis: str, found: PhantomAlignment, weights: Array, tolerance: float, parameters: Array | None = None
) -> Measurement:
    """Not measured where its uncertainty is over the tolerance, unless it differs from 0 all the same."""
    value, deviation = found.figure(weights, parameters)
    least = _LEAST_DEVIATION_MM * np.linalg.norm(np.tensordot(found.template.generators, weights, 2))
    uncertainty = _COVERAGE_FACTOR * float(np.hypot(deviation, least))
    return Measurement(axis, value, uncertainty) if uncertainty <= max(tolerance, abs(value)) else Measurement(axis)
