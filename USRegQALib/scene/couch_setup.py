"""The couch's set-up from what a Slicer user has: point nodes and RAS coordinates."""

from contextlib import suppress
from typing import Any

import numpy as np

from USRegQALib.errors import InputError
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.headers import HeaderFindings
from USRegQALib.imaging.image import Image
from USRegQALib.radiotherapy.couch import Couch
from USRegQALib.scene.choices import VOLUMES, Choices
from USRegQALib.scene.nodes import transforms, volumes
from USRegQALib.scene.nodes.dicom import HEADERS
from USRegQALib.scene.nodes.mrml import is_a

_ISOCENTRES = ("isocentre", "moving_isocentre")


def make_couch(position: str, degrees_of_freedom: int, isocentre: Any, moving_isocentre: Any) -> Couch:
    return Couch(position, degrees_of_freedom, _point_lps(isocentre), _point_lps(moving_isocentre))


def chosen_couch(choices: Choices) -> Couch | None:
    """None until the user or the planning volume's treatment plan states a position: it is never assumed."""
    headers = _headers(choices)
    if choices["position"] is None and Couch.planned(headers) is None:
        return None
    typed = {role: choices[f"{role}_ras"].replace(",", " ").split() for role in _ISOCENTRES}
    points = [choices.node(role) or typed[role] or None for role in _ISOCENTRES]
    return Couch.planned(headers, choices["position"], choices["degrees_of_freedom"], *map(_point_lps, points))


def usable_couch(choices: Choices) -> Couch | None:
    """None also while what is stated makes no set-up."""
    with suppress(InputError):
        return chosen_couch(choices)
    return None


def choose_couch(choices: Choices, couch: Couch | None) -> None:
    """Point nodes stay selected if they already give this set-up."""
    if usable_couch(choices) == couch:
        return
    choices.update(position=couch and couch.position)
    if couch is not None:
        choices.update(degrees_of_freedom=couch.degrees_of_freedom)
        for role, point in zip(_ISOCENTRES, (couch.isocentre_lps, couch.moving_isocentre_lps), strict=True):
            choices.select(**{role: None})
            choices.update(**{f"{role}_ras": " ".join(map(str, transforms.flip_points(point) + 0)) if point else ""})


def _headers(choices: Choices) -> HeaderFindings:
    """As far as the chosen volumes carry them. It touches no file and no voxel, since every refresh asks."""
    images = [Image(np.zeros((1, 1, 1)), Grid(np.eye(4)))] * 2
    for place, node in enumerate(map(choices.node, VOLUMES)):
        if node is not None and node.GetAttribute(HEADERS):
            with suppress(InputError):  # The registration will say what is wrong with it.
                scan = volumes.read_volume(node)
                images[place] = Image(images[place].voxels, Grid(scan.index_to_lps), dicom=scan.dicom)
    return HeaderFindings.of(images[0], images[1], None)


def _point_lps(point: Any) -> list[float] | None:
    if point is None:
        return None
    if is_a(point, "vtkMRMLNode"):
        points = volumes.read_points_lps(point)
        if len(points) != 1:
            raise InputError(f"An isocentre is one point, but {point.GetName()} has {len(points)}.")
        # Rounded, so that saving and loading the point does not count as moving it.
        return points[0].round(4).tolist()
    try:
        return transforms.flip_points(np.array(point, float).reshape(3)).tolist()
    except (TypeError, ValueError):
        raise InputError("An isocentre is three numbers, R A S in mm, with a point for decimals.") from None
