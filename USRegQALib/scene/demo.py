"""Simulated data that needs no download."""

import slicer

from USRegQALib.scene import outputs, streams, targets, views
from USRegQALib.scene.frames import Node
from USRegQALib.scene.job import Progress, Steps
from USRegQALib.scene.workspace import Workspace


def load_case(workspace: Workspace, dimensions: int = 3) -> Steps[tuple[Node, Node, Node]]:
    fixed, moving, target, centre_lps = yield from workspace.worker.call("demo_case", dimensions)
    workspace.activate(None)
    nodes = {
        "fixed": outputs.add_volume(fixed, "Simulated plan"),
        "moving": outputs.add_volume(moving, "Simulated today"),
        "target": outputs.add_target(target, "Simulated prostate"),
    }
    workspace.choices.select(**nodes)
    workspace.choices.update(segment=targets.checked_segment(nodes["target"], None))
    views.show_alone(nodes["fixed"])
    views.centre_on(nodes["fixed"], centre_lps, 110)
    return nodes["fixed"], nodes["moving"], nodes["target"]


def load_session(workspace: Workspace) -> Steps[tuple[Node, Node]]:
    times_s, target = yield from workspace.worker.call("demo_session")
    with outputs.new_sequence("Simulated session") as sequence:
        for number, time_s in enumerate(times_s):
            yield Progress("Simulating a session", number / len(times_s))
            outputs.add_frame(sequence, (yield from workspace.worker.call("demo_frame", number)), f"{time_s:.3f}")
    workspace.activate(None)
    target_node = outputs.add_target(target, "Simulated prostate")
    workspace.choices.select(source=sequence, reference=None, tracking_target=target_node)
    workspace.choices.update(tracking_segment=targets.checked_segment(target_node, None))
    views.show_whole(streams.volume_of(sequence))
    slicer.modules.sequences.showSequenceBrowser(streams.browser_of(sequence))
    return sequence, target_node
