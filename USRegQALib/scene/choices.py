"""What the user has chosen, kept in the module's parameter node and so saved with the scene."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, fields
from typing import Any

from USRegQALib.errors import InputError
from USRegQALib.radiotherapy.commissioning.protocol import Protocol
from USRegQALib.radiotherapy.constancy.protocol import ConstancyProtocol
from USRegQALib.scene.nodes import volumes
from USRegQALib.scene.nodes.mrml import Node, set_reference
from USRegQALib.scene.nodes.pair import NodePair
from USRegQALib.scene.nodes.snapshot import voxel_hash
from USRegQALib.scene.views.compare import OVERLAY, Comparison
from USRegQALib.settings import Settings
from USRegQALib.tracking.limits import thresholds_in_words
from USRegQALib.tracking.settings import TrackingSettings

VOLUMES = ("fixed", "moving")
INPUTS = (*VOLUMES, "target")
_TRACKING = ("threshold_mm", "hold_s", "motion", "tolerance_mm", "timeout_s", "limit_mm", "coordinates", "opinions")
"""The tracking settings that the panel shows."""

_DEFAULTS: dict[str, Any] = {
    **asdict(Settings()),
    **{f"tracking_{name}": getattr(TrackingSettings(), name) for name in _TRACKING},
    **{f"protocol_{name}": value for name, value in asdict(Protocol()).items()},
    **{f"constancy_{name}": value for name, value in asdict(ConstancyProtocol()).items()},
    **{f"constancy_couch_{axis}": 0.0 for axis in "xyz"},
    **dict.fromkeys(("constancy_folder", "constancy_segment")),
    "segment": None,
    "tracking_segment": None,
    "tracking_thresholds": "",
    "sound": True,
    "after": True,
    "view": OVERLAY,
    "two_colours": True,
    "smooth": False,
    "balance": 50,
    "agreement": False,
    "position": None,
    "degrees_of_freedom": 3,
    "isocentre_ras": "",
    "moving_isocentre_ras": "",
    **dict.fromkeys(("isocentre", "moving_isocentre", "initial", "fixed_scan", "moving_scan")),
    "fan": None,
    "tracking_fan": None,
    **dict.fromkeys(("course_folder", "course_export", "course_position", "course_dof")),
    "course_segment": "",
    "course_same_frame": False,
    "manifest": None,
    "reference_sd_mm": 0.0,
    "study_folder": None,
}

_STATED_FOR_THE_PAIR = ("position", "moving_isocentre", "moving_isocentre_ras", "initial")
_STATED_FOR = {"moving": _STATED_FOR_THE_PAIR, "fixed": (*_STATED_FOR_THE_PAIR, "isocentre", "isocentre_ras")}
"""The choices that go with a volume. The next one may be another patient's, or lie in another frame."""


class Choices:
    """Values go by name, as in a dictionary; nodes by role."""

    def __init__(self, parameter_node: Callable[[], Node]) -> None:
        self.parameter_node = parameter_node

    def __getitem__(self, name: str) -> Any:
        stored = self.parameter_node().GetParameter(name)
        return json.loads(stored) if stored else _DEFAULTS[name]

    def update(self, **values: Any) -> None:
        node = self.parameter_node()
        for name, value in values.items():
            node.SetParameter(name, json.dumps(value))

    def node(self, role: str) -> Node | None:
        return self.parameter_node().GetNodeReference(role)

    def select(self, **nodes: Node | None) -> None:
        for role, node in nodes.items():
            if self.node(role) not in (None, node):
                self._clear_stated(role)
            set_reference(self.parameter_node(), role, node)

    def follow_scans(self) -> None:
        """A scanner may send each day's scan into the same node, so what is stated goes with the voxels too."""
        for role in VOLUMES:
            key, stated = f"{role}_scan", any(self.node(name) or self[name] for name in _STATED_FOR[role])
            with suppress(InputError):  # While the node is empty, nothing is known.
                scan = voxel_hash(volumes.read_volume(self.node(role))) if stated else None
                if scan and self[key] not in (None, scan):
                    self._clear_stated(role)
                elif scan != self[key]:
                    self.update(**{key: scan})

    def _clear_stated(self, role: str) -> None:
        for name in (*_STATED_FOR.get(role, ()), f"{role}_scan"):
            self.parameter_node().UnsetParameter(name)
            set_reference(self.parameter_node(), name, None)

    def has_volumes(self) -> bool:
        return all(self.node(role) is not None for role in VOLUMES)

    def pair(self) -> NodePair:
        return NodePair(self.node("fixed"), self.node("moving"), self.node("target"), self["segment"])

    def comparison(self) -> Comparison:
        return Comparison(**{each.name: self[each.name] for each in fields(Comparison)})

    def protocol(self) -> Protocol:
        return Protocol(**{each.name: self[f"protocol_{each.name}"] for each in fields(Protocol)})

    def settings(self) -> Settings:
        return Settings(**{each.name: self[each.name] for each in fields(Settings)})

    def tracking_settings(self) -> dict[str, Any]:
        more = {"thresholds_mm": self["tracking_thresholds"], "site_model": self["site_model"]}
        return {name: self[f"tracking_{name}"] for name in _TRACKING} | more

    def update_tracking(self, settings: TrackingSettings, segment: str | int | None) -> None:
        self.update(tracking_thresholds=thresholds_in_words(settings.thresholds_mm))
        self.update(tracking_segment=segment, **{f"tracking_{name}": getattr(settings, name) for name in _TRACKING})
