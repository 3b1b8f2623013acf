"""Pairs made from one image or one fraction, and pairs that have no right answer."""

from dataclasses import replace

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.imaging import rigid
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.resample import resample, target_mask
from USRegQALib.imaging.smooth import smooth
from USRegQALib.phantom import pairs, pelvis
from USRegQALib.phantom.pairs import Case
from USRegQALib.phantom.probe import noise

HOPELESS = ("another patient", "outside the view", "full shadow", "pure speckle")


def moved_copy(image: Image, fixed_to_moving: Array) -> Image:
    """The image's content moved on its own grid, as float32 and zero where nothing arrives."""
    assert isinstance(image.geometry, Grid)
    voxels = resample(image, image.geometry, image.size, np.linalg.inv(fixed_to_moving))
    return replace(image, voxels=np.nan_to_num(voxels, copy=False))


def noisy(image: Image, rng: np.random.Generator, share: float) -> Image:
    """The image times fine noise of that relative size, which leaves a zero surround zero."""
    return replace(image, voxels=image.voxels * np.exp(np.float32(share) * noise(rng, image.voxels.shape, 0.6)))


def fraction_case(patient: int, frame: int, tier: str, dimensions: int, spacing_mm: float | None) -> Case:
    """Shams's setting: the first image of a fraction and a later one, whose speckle is still mostly the same."""
    who, swept = pairs.pelvis_patient(patient, tier, dimensions), dimensions == 3
    day, rng = pelvis.day(who, 0, swept), np.random.default_rng([11, patient, frame])
    drift = rigid.compose(rng.normal(0, (0.7 * swept, 1.8, 1.8)), rng.normal(0, (1.2, 0.5 * swept, 0.5 * swept)))
    return _later(who, day, drift, frame, dimensions, spacing_mm)


def same_view_case(patient: int, tier: str, dimensions: int, spacing_mm: float, shift_mm: float) -> Case:
    """The gland has moved that far under a probe that has not: the clutter and shadows stay, but no speckle does."""
    who, swept = pairs.pelvis_patient(patient, tier, dimensions), dimensions == 3
    day, way = pelvis.day(who, 0, swept), np.random.default_rng([20, patient]).normal(size=3) * (swept, 1, 1)
    drift = rigid.compose(shift_mm * way / np.linalg.norm(way))
    return _later(who, replace(day, probe=replace(day.probe, speckle_age=1)), drift, 1, dimensions, spacing_mm)


def _later(who: pelvis.Patient, day: pelvis.Day, drift: Array, frame: int, dimensions: int, mm: float | None) -> Case:
    to_room, fixed, target = pairs.planning(who, dimensions, mm)
    moving = pairs.on_grid(pelvis.scan(who, day, drift, frame=frame).moved(to_room), mm, to_room[:3, 3])
    return Case(fixed, moving, target, to_room @ drift @ np.linalg.inv(to_room), pairs.centre_of(target))


def hopeless(case: Case, stranger: Case, kind: str, rng: np.random.Generator) -> Image:
    """A moving image in which the case's target cannot be found. `stranger` is another patient's case."""
    moving, n = case.moving, case.moving.dimensions
    assert isinstance(moving.geometry, Grid)
    if kind == "another patient":
        return stranger.moving.moved(rigid.compose(case.centre_lps - stranger.centre_lps))
    today = target_mask(case.target.moved(case.fixed_to_moving), moving.geometry, moving.size)
    speckle = np.hypot(*(noise(rng, today.shape, rng.uniform(0.4, 0.9) / moving.spacing_mm) for _ in range(2)))
    if kind == "pure speckle":
        voxels = (60 * speckle + 3) * (moving.voxels > 0)
    elif kind == "full shadow":
        blurred = smooth(today.view(np.uint8), rng.uniform(1, 3) / moving.spacing_mm)
        light = np.clip(1 - 8 * blurred, 0, 1)
        voxels = moving.voxels * light + (1 - light) * (3 + rng.uniform(1, 8) * speckle)
    else:
        axis = 3 - n + rng.integers(n)
        hidden = today.any(axis=tuple(other for other in range(3) if other != axis), keepdims=True)
        hidden = np.cumsum(hidden, axis) > 0 if rng.random() < 0.5 else np.cumsum(hidden, axis) < hidden.sum()
        voxels = moving.voxels * ~hidden
    return replace(moving, voxels=np.clip(voxels, 0, 255).astype(np.uint8))
