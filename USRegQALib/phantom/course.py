"""A simulated patient's course of daily scans."""

import numpy as np
from scipy.spatial.transform import Rotation

from USRegQALib.arrays import Array
from USRegQALib.imaging import rigid
from USRegQALib.phantom import pelvis
from USRegQALib.phantom.pairs import Case, pelvis_case, pelvis_patient

LONGEST = 39


def course_day(
    patient: int, day: int, tier: str = "hard", dimensions: int = 3, spacing_mm: float = 1.16, last_volume: float = 1.0
) -> Case:
    """The gland's volume changes evenly, to `last_volume` of the planned one at fraction 39."""
    return pelvis_case(patient, day, tier, dimensions, spacing_mm, 1 + (last_volume - 1) * day / LONGEST)


def closest_rigid(case: Case, patient: int, day: int, tier: str = "hard") -> Array:
    """A 3D case's truth, with the rotation that the deformations of both days give the gland as a whole.

    They leave its centre in place. A case's own truth leaves them out, and is a degree or two from this.
    """
    who = pelvis_patient(patient, tier)
    points = who.gland.geometry.to_lps(np.argwhere(who.gland.voxels)[::7, ::-1])
    before, after = (
        points
        - pelvis.deformation(np.random.default_rng(when.seed), points, np.ones(len(points), bool), when.deformation_mm)
        for when in (pelvis.day(who, 0), pelvis.day(who, day))
    )
    rotation = Rotation.align_vectors(after - after.mean(axis=0), before - before.mean(axis=0))[0]
    return case.fixed_to_moving @ rigid.compose((0, 0, 0), rotation.as_rotvec(degrees=True), case.centre_lps)
