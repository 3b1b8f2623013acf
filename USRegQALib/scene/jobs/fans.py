"""Native fan data in the scene: the raw samples are measured, and a scan-converted picture of them is shown."""

import json
from dataclasses import replace

from USRegQALib.imaging.geometry import Fan, Grid
from USRegQALib.imaging.image import Image
from USRegQALib.io.fan import describe_fan, read_fan
from USRegQALib.io.reading import PathLike
from USRegQALib.scene.nodes import create, streams, volumes
from USRegQALib.scene.nodes.mrml import Node, is_a, remove_node
from USRegQALib.scene.views import viewers
from USRegQALib.scene.worker.job import Progress, Steps
from USRegQALib.scene.worker.tasks import Tasks
from USRegQALib.scene.workspace import Workspace


def show_chosen(workspace: Workspace, role: str, fan: PathLike) -> Steps[None]:
    """Choose the picture of a raw volume or sequence in its place."""
    workspace.activate(None)
    picture = yield from scan_convert(workspace, workspace.choices.node(role), fan)
    workspace.choices.select(**{role: picture})


def scan_convert(workspace: Workspace, samples: Node, fan: PathLike) -> Steps[Node]:
    """Declare a volume or a sequence to be raw samples of a fan, and return its picture, which stands for it."""
    samples = volumes.samples_behind(samples)
    first = volumes.read_volume(streams.volume_of(samples)).voxels
    _declare(samples, read_fan(fan).place(first[..., 0] if first.ndim == 4 else first))
    return (yield from _picture_of(workspace, samples))


def add_image(workspace: Workspace, image: Image, name: str) -> Steps[Node]:
    """An image as a volume node; fan data as its samples and their picture, which is returned."""
    if not isinstance(image.geometry, Fan):
        return create.add_volume(image, name)
    samples = create.add_volume(replace(Image.from_array(image.voxels, 1.0), patient_id=image.patient_id), name)
    _declare(samples, image)
    try:
        return (yield from _picture_of(workspace, samples))
    except BaseException:
        remove_node(samples)
        raise


def _declare(samples: Node, on_fan: Image) -> None:
    samples.SetAttribute(volumes.FAN, json.dumps(describe_fan(on_fan)))


def _picture_of(workspace: Workspace, samples: Node) -> Steps[Node]:
    stream = streams.SequenceStream(samples) if is_a(samples, "vtkMRMLSequenceNode") else None
    name = f"{samples.GetName()} on a grid"
    if stream is None:
        image = yield from workspace.worker.call(Tasks.scan_convert, volumes.read_placed(samples, samples, []))
        assert isinstance(image.geometry, Grid)
        picture = shown = create.add_volume(image, name)
        picture.SetAttribute(volumes.SAMPLES, json.dumps(image.geometry.index_to_lps.tolist()))
        picture.SetAndObserveTransformNodeID(samples.GetTransformNodeID())
    else:
        with create.new_sequence(name, like=samples) as picture:
            for number in range(samples.GetNumberOfDataNodes()):
                yield Progress("Scan-converting", number / samples.GetNumberOfDataNodes())
                image = yield from workspace.worker.call(Tasks.scan_convert, stream.read(number))
                create.add_frame(picture, image, samples.GetNthIndexValue(number))
        stream.browser.AddSynchronizedSequenceNode(picture)
        shown = streams.volume_of(picture)
    picture.SetNodeReferenceID(volumes.SAMPLES, samples.GetID())
    viewers.show_whole(shown)
    return picture
