"""Circumstances in which the bound may not mean what the user takes it to. Each keeps a result from being accepted."""

from dataclasses import dataclass

import numpy as np

from USRegQALib import words
from USRegQALib.arrays import Array
from USRegQALib.imaging import rigid
from USRegQALib.imaging.fingerprint import Fingerprint, same_voxels_throughout
from USRegQALib.quality import thresholds
from USRegQALib.quality.distortion import Distortion
from USRegQALib.quality.evidence import Evidence
from USRegQALib.quality.standing import may_stand_still
from USRegQALib.registration.body import Body
from USRegQALib.registration.ncc import ncc_at
from USRegQALib.registration.optimiser import optimise
from USRegQALib.registration.pair import MOST_OFF_PLANE_MM, Pair
from USRegQALib.registration.reverberation import same_voxels
from USRegQALib.settings import Settings

_PICTURE_AXES = ("across the image", "down the image", "through the slices")


@dataclass(frozen=True)
class Doubt:
    reason: str
    couch_objection: str | None = None
    """Set where the inputs are at fault, so that no look at the match can justify a move."""


def doubts(pair: Pair, body: Body, evidence: Evidence, pose: Array, settings: Settings) -> list[Doubt]:
    found, distortion, n = [], evidence.distortion, pair.reference.region.dimensions
    if same_scan(pair):
        reason = "Today's image is the planning scan again, voxel for voxel, so it says nothing about today."
        found.append(Doubt(f"{reason} Load today's scan.", "the two images are the same scan"))
    if not pair.targeted:
        reason = "No target was given, so the view was aligned as a whole, and an organ in it may have moved otherwise."
        found.append(Doubt(f"{reason} Give a contour or a box.", "no target was given"))
    if how := _distorted(pair, distortion):
        reason = f"Today's image fits the planning scan clearly better {how[0]}. Check the {how[1]} of both images."
        if distortion.scales is not None:
            reason += " If it is right, the tissue was squeezed: give a tighter target."
        found.append(Doubt(reason, f"the {how[1]} of one image seems to be wrong"))
    elif distortion.respaced:
        reason = "The two files state different spacings, and today's image fits as well with the planning scan's."
        found.append(Doubt(f"{reason} Check the spacing of both images."))
    elif (
        distortion.stretch > thresholds.PLAIN_STRETCH[n]
        and distortion.stretched_lead > thresholds.PLAIN_STRETCH_LEAD[n]
        and evidence.values["peak_height"] > thresholds.DISTORTED_HEIGHT[n]
    ):
        reason = f"Today's image fits about as well when stretched by {distortion.stretch:.0%}."
        found.append(Doubt(f"{reason} Check the spacing of both images, and the contour on today's."))
    if len({pair.reference.scan.image.patient_id, pair.moving.image.patient_id} - {""}) > 1:
        found.append(Doubt("The two images have different DICOM patient IDs: check that they show the same patient."))
    if pair.moving.image.differs_in_view(pair.reference.scan.image):
        reason = "The images differ in depth or zoom, and their files do not say where that puts the probe."
        found.append(Doubt(f"{reason} Scan again with the planning scan's depth and zoom."))
    apart_mm, _ = pair.moving.image.off_plane(pose)
    if apart_mm > MOST_OFF_PLANE_MM:
        found.append(
            Doubt(
                f"The two slices lie {apart_mm:.0f} mm apart across their plane, which slices cannot measure. "
                "Scan again in the planning image's plane."
            )
        )
    if pair.targeted and settings.margin_mm > thresholds.WIDEST_MARGIN_MM:
        found.append(
            Doubt(
                f"With a margin over {thresholds.WIDEST_MARGIN_MM:g} mm, the surroundings can outvote the target. "
                "Use a smaller margin."
            )
        )
    if max(evidence.values["texture_height"], 0) < thresholds.LEAST_TEXTURE_HEIGHT[n]:
        reason = "The texture hardly matches, and another patient's organ may have much the same outline."
        found.append(Doubt(f"{reason} Check whose scan it is, and the probe's contact."))
    whole, texture = (evidence.values[name] for name in ("correlation", "texture_correlation"))
    if 0 < whole < thresholds.GHOST_BELOW and texture > thresholds.GHOST_RATIO * whole:
        reason = "The fine grain matches better than the anatomy, as if a trace of the planning scan were in today's."
        found.append(Doubt(f"{reason} Check that it is a plain scan, and not a blend or an overlay."))
    if texture < thresholds.ALL_BUT_A_COPY and may_stand_still(pair, body, evidence.values["rival_gap"]):
        found.append(
            Doubt(
                "The best match may be something that stands still on the screen, while the tissue has moved. "
                "Turn off the scanner's overlays, add gel, tilt the probe a little and scan again."
            )
        )
    return found


def same_scan(pair: Pair) -> bool:
    """Whether one image is the other under any header or gain; or, in the same place, cropped, marked or compressed."""
    reference, fixed, moving = pair.reference, pair.reference.scan, pair.moving
    in_place = same_voxels(reference, moving)
    unmoved = in_place is not None and np.allclose(in_place, reference.region.frame_to_lps, atol=reference.voxel_mm)
    if Fingerprint.of(fixed.image).matches(Fingerprint.of(moving.image)):
        return unmoved or same_voxels_throughout(fixed.image, moving.image)
    if in_place is not None and not unmoved:
        return False
    if in_place is None:
        # A cropped copy keeps its voxels where they were.
        corners = np.floor(fixed.image.size / 2) + np.eye(4, 3, -1) * (fixed.image.size > 1)
        indices = moving.volume.indices(fixed.image.geometry.to_lps(corners))
        if abs(indices - np.rint(indices)).max() > 0.01:
            return False
        in_place = reference.region.frame_to_lps
    least = thresholds.COPY_CORRELATION[reference.region.dimensions]
    if ncc_at(moving.volume, reference.samples, in_place[None])[0][0] < least:
        return False
    # A smooth image correlates as well with a copy that was resampled a little way off.
    best = optimise(moving.volume, reference.samples, in_place, reference.voxel_mm / 500).pose
    return bool(rigid.distance_mm(best, in_place, np.zeros(3), np.eye(3)) < reference.voxel_mm / 25)


def _distorted(pair: Pair, distortion: Distortion) -> tuple[str, str] | None:
    """How today's image must be changed to fit, and what in the files would cause that."""
    region, linear = pair.reference.region, distortion.reorientation
    axes = region.frame_to_lps[:3, : region.dimensions].T
    names = ["-".join(each) for each in words.directions(axes, pair.reference.scan.image.patient_axes)]
    names = [picture if " " in name else name for name, picture in zip(names, _PICTURE_AXES, strict=False)]
    if distortion.scales is not None:
        per_cent = 100 / distortion.scales
        if np.ptp(per_cent) < 100 * thresholds.LEAST_STRETCH:
            return f"when scaled to {per_cent.mean():.0f} % of its size", "spacing"
        worst = int(abs(per_cent - 100).argmax())
        return f"when scaled to {per_cent[worst]:.0f} % {names[worst]}", "spacing"
    if linear is None:
        return None
    if np.linalg.det(linear) > 0:
        return f"when turned by {np.linalg.norm(rigid.rotation_deg(linear)):.0f} degrees", "orientation"
    if abs(np.diag(linear)).all():
        along = f" {names[np.diag(linear).argmin()]}" if np.trace(linear) > 0 else " along every axis"
        return f"when mirrored{along}", "orientation"
    return "when mirrored, with two axes swapped", "orientation"
