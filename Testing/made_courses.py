"""Small courses: one random texture under noise so heavy that a single pair matches poorly, with known shifts."""

import numpy as np
from made_exports import CENTRE, ORIGIN, ball, plan, series, structure_set
from made_scans import SPACING_MM
from scipy import ndimage

from USRegQALib import Box, Image
from USRegQALib.imaging import rigid

SHIFTS = [(3, 4, 5), (-3, 1, 2), (1, -4, 0), (4, 0, -3), (-2, -2, -4), (0, 3, -1), (2, 2, 3), (-4, -1, 1)]
"""Of days 1 to 8: left, posterior and superior."""
TISSUE_SIGMA = 1.3
"""In voxels. Anatomy is coarser than the noise, as it is than speckle."""
TARGET = Box(rigid.compose(CENTRE), np.full(3, 24.0))


def voxels(day, patient=0, noise=1.0, shift_mm=None, size=1.0):
    """Day 0 is the plan's. `noise` is against the tissue's contrast, and `size` scales the tissue about the centre."""

    def texture(*seed, sigma=1.0):
        values = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(36, 36, 36)), sigma, mode="wrap")
        return values / values.std()

    shift = np.divide(
        ((SHIFTS[(day - 1) % 8] if day else (0, 0, 0)) if shift_mm is None else shift_mm)[::-1], SPACING_MM
    )
    tissue = ndimage.affine_transform(
        texture(1, patient, sigma=TISSUE_SIGMA), np.ones(3) / size, 17.5 - (17.5 + shift) / size, mode="grid-wrap"
    )
    return np.clip(128 + 30 * (tissue + noise * texture(2, patient, day)) / np.hypot(1, noise), 1, 255).astype(np.uint8)


def image(day, **options):
    return Image.from_array(voxels(day, **options), SPACING_MM, ORIGIN)


def planning(folder, date="20270104", frame="1.2.3.900", day=0):
    series(folder / "us", voxels(day), StudyDate=date, FrameOfReferenceUID=frame)
    outlines = {"Prostate": ball(CENTRE, 14, ORIGIN[2] + SPACING_MM * np.arange(36))}
    structure_set(folder / "RS.dcm", outlines, frame, StudyDate=date)
    plan(folder / "RP.dcm", frame=frame, StudyDate=date)


def daily(folder, day, date, time="080000", pixels=None, **attributes):
    return series(folder, voxels(day) if pixels is None else pixels, StudyDate=date, StudyTime=time, **attributes)


def export(folder, days=3):
    """The folders' names run against their dates, which are the 11th of January and on."""
    planning(folder / "planning")
    for day in range(1, days + 1):
        daily(folder / f"scan{9 - day}", day, f"202701{10 + day}")
    return folder
