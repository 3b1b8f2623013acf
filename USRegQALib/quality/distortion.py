"""Whether today's image fits better once mirrored, turned by quarter turns or scaled, as after a faulty export.

Anatomy is symmetrical enough for such an image to match convincingly, and wrongly. Every distortion is tried at every
shift on a coarse lattice, and the most promising ones are then matched in full.
"""

import itertools
from dataclasses import dataclass
from functools import cache
from operator import itemgetter

import numpy as np
from scipy import fft

from USRegQALib.arrays import Array
from USRegQALib.compiled import at_once
from USRegQALib.imaging import rigid
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.scan import Scan
from USRegQALib.imaging.volume import Volume
from USRegQALib.quality import thresholds
from USRegQALib.registration.descriptor import lattice_values, plain_band
from USRegQALib.registration.match import Match
from USRegQALib.registration.ncc import block_sums, correlations, overlap
from USRegQALib.registration.optimiser import optimise
from USRegQALib.registration.search import at_each_shift, search
from USRegQALib.settings import Settings

_WORTH_MATCHING, _COARSE_CHANCE, _MOST_MATCHED = {2: 0.7, 3: 0.95}, {2: 3.0, 3: 4.8}, {2: 3, 3: 1}
"""A distortion is matched in full if its coarse peak reaches this share of the undistorted one, and is not chance."""
_MOST_RADIUS, _MOST_SIDE = {2: 64, 3: 9}, {2: 256, 3: 48}
"""In points of the coarse lattice: of the template, and of the window that it is sought in."""
_TILTS_DEG = {2: (0, -7, 7), 3: (0,)}
_SCALES = (0.82, 1.22)
_SCALED_LEAD = 0.5
_STRETCH_POINTS = 4000
_NO_LEAD = -3.0
_MOST_RESPACED = 0.3


@dataclass(frozen=True, eq=False)
class Distortion:
    """Maps are along the axes of the region's frame, from the planning image to today's.

    Margins and leads are in deviations of the correlation at wrong shifts.
    """

    orientation_margin: float
    """How far the coarse match beats the best one in any other orientation."""
    reoriented_lead: float
    stretched_lead: float
    """How far the best match in another orientation, and with free scales, beats the undistorted one."""
    stretch: float
    """The furthest that one of those scales lies from 1."""
    reorientation: Array | None
    scales: Array | None
    """A signed permutation of the axes, or scales along them, under which the images fit clearly better."""
    respaced: bool
    """Whether today's image states another spacing than the plan, and fits as well with the plan's."""


def distortion_of(whole: Match, moving: Scan) -> Distortion:
    n, noise = whole.reference.region.dimensions, whole.search.noise
    # An image is mirrored about its own middle, which takes a target that lies off it further away.
    middle = moving.image.geometry.to_lps((moving.image.size - 1) / 2)
    mirrored_mm = 2 * abs(rigid.apply(np.linalg.inv(whole.correlation_map.start), middle)[:n]).max() + 10
    may_be_lost = n == 2 or whole.best.height < 1.5 * thresholds.DISTORTED_HEIGHT[n] * noise
    coarse = _CoarseSearch(whole, moving, max(whole.search.reach_mm, Settings.search_mm, mirrored_mm * may_be_lost))
    reoriented, (scaled, *_), in_place = at_once(
        coarse.reoriented,
        coarse.scaled,
        lambda: _climbed(whole, whole.correlation_map.moving, whole.best.optimum.pose, stretch=True),
    )
    own = reoriented.pop(next(rank for rank, each in enumerate(reoriented) if np.trace(each.linear) == 3)).height
    least = max(_WORTH_MATCHING[n] * own, _COARSE_CHANCE[n])

    @cache
    def correction() -> float:
        """Descriptors depend a little on the lattice around them, so the undistorted match is measured alike."""
        again = _matched(whole, moving, whole.best.optimum.pose, stretch=False)[0]
        return whole.best.height / again if again > whole.best.height > 0 else 1.0

    def matched(pose: Array, *, stretch: bool) -> tuple[float, Array]:
        height, scales = _matched(whole, moving, pose, stretch=stretch)
        return height * correction() if height > whole.best.height + _NO_LEAD * noise else height, scales

    promising = [each for each in reoriented[: _MOST_MATCHED[n]] if each.height > least]
    heights = [(matched(each.pose, stretch=False)[0], each.linear) for each in promising]
    height, linear = max(heights, key=itemgetter(0), default=(0.0, None))
    stretched = [in_place]
    if scaled.height > max(own + _SCALED_LEAD, least):
        stretched.append(matched(scaled.pose, stretch=True))
    stretched_height, scales = max(stretched, key=itemgetter(0))

    lead, stretched_lead = (max((each - whole.best.height) / noise, _NO_LEAD) for each in (height, stretched_height))
    stretch = abs(scales - 1).max()
    is_scaled = (
        stretch > thresholds.LEAST_STRETCH
        and stretched_lead > lead
        and stretched_height > thresholds.STRETCHED_HEIGHT[n] * noise
        and stretch * stretched_lead > thresholds.STRETCH_TIMES_LEAD[n]
    )
    is_reoriented = not is_scaled and _clearly_better(height, whole)
    return Distortion(
        own - reoriented[0].height,
        lead,
        stretched_lead,
        float(stretch),
        linear if is_reoriented else None,
        scales if is_scaled else None,
        _fits_with_the_plans_spacing(whole, moving),
    )


def _fits_with_the_plans_spacing(whole: Match, moving: Scan) -> bool:
    """The right spacing is most often the plan's, so that one takes less evidence than any other."""
    today, plan = (image.spacing_mm[image.size > 1] for image in (moving.image, whole.reference.scan.image))
    if not thresholds.LEAST_STRETCH < abs(today / plan - 1).max() < _MOST_RESPACED:
        return False
    pose = whole.best.optimum.pose * np.pad(today / plan, (0, 4 - len(plan)), constant_values=1)
    height, _ = _climbed(whole, whole.correlation_map.moving, pose, stretch=False)
    return height > whole.best.height + thresholds.RESPACED_LEAD * whole.search.noise


def _clearly_better(height: float, whole: Match) -> bool:
    n, own, search = whole.reference.region.dimensions, whole.best.height, whole.search
    least = max(thresholds.DISTORTED_HEIGHT[n] * search.noise, own + thresholds.DISTORTED_LEAD[n] * search.noise)
    log_odds = search.log_likelihood_ratio(height, 1) - search.log_likelihood_ratio(own, 1)
    return height > least and log_odds > thresholds.DISTORTED_LOG_ODDS


@dataclass(frozen=True, eq=False)
class _Trial:
    height: float
    """In deviations."""
    linear: Array
    pose: Array


class _CoarseSearch:
    """A plain band of both images at twice the lattice's spacing, correlated around a torus."""

    def __init__(self, whole: Match, moving: Scan, reach_mm: float) -> None:
        region, self._start = whole.reference.region, whole.correlation_map.start
        self._n = n = region.dimensions
        self._used, self._spacing_mm = np.arange(3) < n, 2 * region.spacing_mm
        extent_mm = np.maximum(-region.low_mm, region.low_mm + (region.size - 1) * region.spacing_mm).max()
        self._radius = min(int(extent_mm / self._spacing_mm), _MOST_RADIUS[n])
        grid, size = self._cube(self._radius)
        inside = Volume.of(region.mask.view(np.uint8), Grid(region.lattice()[0])).on_grid(grid, size)[0] > 0.5
        values = lattice_values(whole.reference.scan, region.frame_to_lps @ grid, size)
        self._template = Volume.of(plain_band(values, n) * inside, Grid(grid))

        self._side = fft.next_fast_len(
            min(2 * (self._radius + int(reach_mm / self._spacing_mm)) + 1, _MOST_SIDE[n]), True
        )
        self._reach = (self._side - 1) // 2 - self._radius
        grid, _ = self._cube(self._radius + self._reach)
        window = plain_band(lattice_values(moving, self._start @ grid, np.where(self._used, self._side, 1)), n)
        # With the template's middle at the origin, the wanted shifts then begin there too.
        self._spectrum = fft.rfftn(np.roll(window, -self._radius, range(3 - n, 3)))
        self._shifts = np.where(self._used, 2 * self._reach + 1, 1)[::-1]
        scores = self._scores(fft.rfftn(self._wrapped(np.eye(3))).conj())
        self._noise = max(1.4826 * float(np.median(abs(scores))), 0.7 * float(scores.std()), 1e-6)

    def reoriented(self) -> list[_Trial]:
        """The best for each signed permutation of the axes, the identity included, highest first."""
        best: dict[bytes, _Trial] = {}
        for tilt in (rigid.compose(rotation_deg=(0, 0, deg)) for deg in _TILTS_DEG[self._n]):
            # Reordering a template's axes reorders its spectrum's, so one transform serves them all.
            spectrum = np.pad(
                fft.fftn(self._wrapped(tilt)).conj(), [(0, int(used)) for used in self._used[::-1]], "wrap"
            )
            for linear, order, flips in _orientations(self._n):
                its = np.flip(spectrum.transpose(order), flips)[
                    : len(self._spectrum), : self._side, : self._side // 2 + 1
                ]
                trial = self._trial(its, linear, linear @ tilt[:3, :3])
                best[linear.tobytes()] = max(trial, best.get(linear.tobytes(), trial), key=lambda each: each.height)
        return sorted(best.values(), key=lambda each: -each.height)

    def scaled(self) -> list[_Trial]:
        """For each of a few scales along all axes or along one, highest first."""
        linears = [
            np.diag(np.where(axes, scale, 1.0)) for scale in _SCALES for axes in (self._used, *np.eye(3)[: self._n])
        ]
        trials = [self._trial(fft.rfftn(self._wrapped(each)).conj(), each, each) for each in linears]
        return sorted(trials, key=lambda each: -each.height)

    def _cube(self, radius: int) -> tuple[Array, Array]:
        return Grid.of(
            self._spacing_mm, -radius * self._spacing_mm * self._used
        ).index_to_lps, 2 * radius * self._used + 1

    def _wrapped(self, linear: Array) -> Array:
        """The template as that map takes it, of unit energy, with its middle at the origin of the torus."""
        grid, size = self._cube(self._radius)
        values = np.nan_to_num(self._template.on_grid(np.linalg.inv(_affine(linear[:3, :3])) @ grid, size)[0])
        padded = np.pad(
            values / np.sqrt((values**2).sum() + np.float32(1e-9)),
            [(0, (self._side - n) * (n > 1)) for n in values.shape],
        )
        return np.roll(padded, -self._radius, range(3 - self._n, 3))

    def _scores(self, conjugate_spectrum: Array) -> Array:
        return at_each_shift(conjugate_spectrum * self._spectrum, self._shifts, self._side)

    def _trial(self, conjugate_spectrum: Array, linear: Array, full: Array) -> _Trial:
        scores = self._scores(conjugate_spectrum)
        at = np.unravel_index(scores.argmax(), scores.shape)
        shift_mm = (np.array(at[::-1]) - self._reach) * self._used * self._spacing_mm
        return _Trial(float(scores[at]) / self._noise, linear, self._start @ _affine(full, shift_mm))


@cache
def _orientations(dimensions: int) -> list[tuple[Array, tuple[int, ...], tuple[int, ...]]]:
    """Each signed permutation as a matrix, and as the transposition and flips that apply it to [k, j, i] values."""
    found = []
    for permutation in itertools.permutations(range(dimensions)):
        for signs in itertools.product((1, -1), repeat=dimensions):
            sources, all_signs = np.array([*permutation, 2][:3]), np.array([*signs, 1][:3])
            flips = tuple((2 - np.flatnonzero(all_signs < 0)).tolist())
            found.append((np.eye(3)[sources] * all_signs[:, None], tuple(2 - sources[::-1]), flips))
    return found


def _matched(whole: Match, moving: Scan, pose: Array, *, stretch: bool) -> tuple[float, Array]:
    reach_mm = 4 * whole.reference.region.spacing_mm
    nearby = search(whole.reference, moving, pose, reach_mm)
    return _climbed(whole, nearby.moving, nearby.peaks(1)[0], stretch=stretch)


def _climbed(whole: Match, descriptors: Volume, pose: Array, *, stretch: bool) -> tuple[float, Array]:
    """The height of the nearest maximum, as `Peak.height`, and the scales along the frame's axes there."""
    n, samples = whole.reference.region.dimensions, whole.reference.descriptor_samples
    few = samples.thinned(_STRETCH_POINTS).stretchable(n) if stretch else samples
    pose = optimise(descriptors, few, pose, 0.04, 40, whole.search.rotation_prior_weight).pose
    sums = block_sums(descriptors, samples, pose)
    ncc = correlations(sums.sum(axis=0)[None])[0][0]
    return float(ncc * overlap(sums, samples) ** 0.5), np.linalg.norm(pose[:3, :n], axis=0)


def _affine(linear: Array, shift_mm: Array | float = 0.0) -> Array:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = linear, shift_mm
    return matrix
