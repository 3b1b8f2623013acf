"""Simulated data that needs no download."""

import slicer

from USRegQALib.scene.nodes import create, streams, targets
from USRegQALib.scene.nodes.mrml import Node
from USRegQALib.scene.views import viewers
from USRegQALib.scene.worker.job import Progress, Steps
from USRegQALib.scene.worker.tasks import Tasks
from USRegQALib.scene.workspace import Workspace


def load_case(workspace: Workspace, dimensions: int = 3) -> Steps[tuple[Node, Node, Node]]:
    fixed, moving, target, centre_lps = yield from workspace.worker.call(Tasks.demo_case, dimensions)
    workspace.activate(None)
    nodes = {
        "fixed": create.add_volume(fixed, "Simulated plan"),
        "moving": create.add_volume(moving, "Simulated today"),
        "target": create.add_target(target, "Simulated prostate"),
    }
    workspace.choices.select(**nodes)
    workspace.choices.update(segment=targets.checked_segment(nodes["target"], None))
    workspace.draw_target("target")
    viewers.show_alone(nodes["fixed"])
    viewers.centre_on(nodes["fixed"], centre_lps, 110)
    return nodes["fixed"], nodes["moving"], nodes["target"]


def load_session(workspace: Workspace) -> Steps[tuple[Node, Node]]:
    times_s, target = yield from workspace.worker.call(Tasks.demo_session)
    with create.new_sequence("Simulated session") as sequence:
        for number, time_s in enumerate(times_s):
            yield Progress("Simulating a session", number / len(times_s))
            create.add_frame(sequence, (yield from workspace.worker.call(Tasks.demo_frame, number)), f"{time_s:.3f}")
    workspace.activate(None)
    target_node = create.add_target(target, "Simulated prostate")
    workspace.choices.select(source=sequence, set_up=None, reference=None, tracking_target=target_node)
    workspace.choices.update(tracking_segment=targets.checked_segment(target_node, None))
    workspace.draw_target("tracking_target")
    viewers.show_whole(streams.volume_of(sequence))
    slicer.modules.sequences.setToolBarActiveBrowserNode(streams.browser_of(sequence))
    return sequence, target_node
