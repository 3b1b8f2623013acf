"""Where a session's frames come from: a sequence, or a volume node that keeps changing."""

import time
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from USRegQALib.errors import InputError
from USRegQALib.io.units import seconds_per_index
from USRegQALib.scene.nodes import transforms, volumes
from USRegQALib.scene.nodes.mrml import Node, is_a
from USRegQALib.scene.nodes.poses import PoseWatch, marked_invalid
from USRegQALib.scene.worker.sources import NodeFrame, NodeImage
from USRegQALib.tracking.entries import INVALID_POSE, STALE_POSE

_SAMPLED_VALUES = 8191
_POSE_WAIT_S = 3.0


class SequenceStream:
    live = False

    def __init__(self, sequence: Node) -> None:
        self.node, self._count, self._next = sequence, sequence.GetNumberOfDataNodes(), 0
        if not self._count or not is_a(sequence.GetNthDataNode(0), "vtkMRMLScalarVolumeNode"):
            raise InputError(f"{sequence.GetName()} is not a sequence of images.")
        numeric = sequence.GetIndexType() == sequence.NumericIndex
        self._seconds = seconds_per_index(sequence.GetIndexName() or "", sequence.GetIndexUnit() or "", numeric)
        self.timed = self._seconds is not None
        self.browser = browser_of(sequence)

    @property
    def finished(self) -> bool:
        return self._next >= min(self._count, self.node.GetNumberOfDataNodes())

    @property
    def fraction(self) -> float:
        return float(self._next / self._count)

    def leading(self) -> Iterator[NodeFrame]:
        """The frames that may become the reference, in order."""
        return map(self._frame, range(self._count))

    def take(self) -> NodeFrame | None:
        self._next += 1
        return self._frame(self._next - 1)

    def _frame(self, number: int) -> NodeFrame:
        index = self.node.GetNthIndexValue(number)
        time_s = float(index) * self._seconds if self._seconds else float(number)
        try:
            return NodeFrame(time_s, index, self.read(number))
        except InputError as error:
            return NodeFrame(time_s, index, str(error))

    def read(self, number: int) -> NodeImage:
        """A tracked probe's pose plays along with the images, so each frame is placed by that of its own moment."""
        index, poses = self.node.GetNthIndexValue(number), []
        for parent in transforms.own_parents(self.browser.GetProxyNode(self.node)):
            recorded = self.browser.GetSequenceNode(parent)
            if (pose := parent if recorded is None else recorded.GetDataNodeAtValue(index, True)) is None:
                raise InputError(f"This frame has no pose in {recorded.GetName()}.")
            if marked_invalid(pose):
                raise InputError(INVALID_POSE)
            poses.append(pose)
        return volumes.read_placed(self.node.GetNthDataNode(number), self.node, poses)

    def close(self) -> None:
        """A sequence needs no watching."""


class LiveStream:
    """Only the newest frame is ever handed over, so a fast source costs skipped frames and not a growing delay."""

    live, timed, finished, fraction, browser = True, True, False, 0.0, None

    def __init__(self, volume: Node, pose_timeout_s: float) -> None:
        volumes.check_volume(volume)
        # On Windows, `monotonic` ticks every 16 ms, which would give several frames one time.
        self.node, self._start_s = volume, time.perf_counter()
        self._stamp, self._signature, self._arrivals, self._arrived_s = 0, 0, 0, 0.0
        # A source may replace the node's attributes with every frame, and what the user declared must outlast that.
        self._declared = slicer.vtkMRMLScalarVolumeNode()
        self._declared.SetName(volume.GetName())
        for name in volumes.DECLARED:
            self._declared.SetAttribute(name, volume.GetAttribute(name))
        # Slicer would find the window and level afresh for every frame, which takes longer than tracking it.
        volume.CreateDefaultDisplayNodes()
        automatic = volume.GetImageData() is not None and volume.GetDisplayNode().GetAutoWindowLevel()
        self._held_display = volume.GetDisplayNode() if automatic else None
        if self._held_display is not None:
            self._held_display.AutoWindowLevelOff()
        self._poses = PoseWatch(volume, self.now_s, pose_timeout_s)
        events = vtk.vtkCommand.ModifiedEvent, volume.ImageDataModifiedEvent
        self._observers = [volume.AddObserver(event, self._look) for event in events]

    def now_s(self) -> float:
        return time.perf_counter() - self._start_s

    @property
    def awaits_pose(self) -> bool:
        """A reference that is placed by an old pose would put every later shift wrong."""
        return self._poses.silent and self.now_s() < _POSE_WAIT_S

    def leading(self) -> Iterator[NodeFrame]:
        """Only the frame that is there now."""
        self._look()
        self._arrivals = 0
        yield self._frame(0, None)

    def check_pose(self) -> None:
        if any(map(marked_invalid, transforms.own_parents(self.node))):
            raise InputError(INVALID_POSE)
        if self._poses.silent:
            raise InputError(STALE_POSE)

    def take(self) -> NodeFrame | None:
        self._look()
        arrivals, self._arrivals = self._arrivals, 0
        return self._frame(arrivals - 1, self._poses.problem(self._arrived_s)) if arrivals else None

    def _frame(self, skipped: int, pose_problem: str | None) -> NodeFrame:
        scan: NodeImage | str
        try:
            scan = volumes.read_placed(self.node, self._declared, transforms.own_parents(self.node))
            scan = replace(scan, node_id=self.node.GetID())
        except InputError as error:
            scan = str(error)
        return NodeFrame(self._arrived_s, f"{self._arrived_s:.3f}", pose_problem or scan, skipped)

    def close(self) -> None:
        self._poses.close()
        for observer in self._observers:
            self.node.RemoveObserver(observer)
        if self._held_display is not None:
            self._held_display.AutoWindowLevelOn()

    def _look(self, *_: Any) -> None:
        """One frame can raise several events, so frames are counted by a sample of their values."""
        image = self.node.GetImageData()
        if image is None or image.GetPointData().GetScalars() is None or image.GetMTime() == self._stamp:
            return
        values = vtk_to_numpy(image.GetPointData().GetScalars())
        signature = zlib.crc32(np.ascontiguousarray(values[:: len(values) // _SAMPLED_VALUES | 1]).data)
        self._arrivals += signature != self._signature or not self._arrivals
        self._stamp, self._signature, self._arrived_s = image.GetMTime(), signature, self.now_s()


Stream = SequenceStream | LiveStream


def open_stream(source: Node, pose_timeout_s: float) -> Stream:
    """For a picture of fan data, the stream is that of the samples behind it."""
    source = volumes.samples_behind(source)
    return SequenceStream(source) if is_a(source, "vtkMRMLSequenceNode") else LiveStream(source, pose_timeout_s)


def browser_of(sequence: Node) -> Node:
    """The browser that plays a sequence; a new one if there is none."""
    browser = slicer.modules.sequences.logic().GetFirstBrowserNodeForSequenceNode(sequence)
    if browser is None:
        browser = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode", f"{sequence.GetName()} browser")
        browser.AddSynchronizedSequenceNode(sequence)
    if browser.GetProxyNode(sequence) is None:
        slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(browser)
    return browser


def volume_of(source: Node) -> Node:
    """The volume in which a sequence's frames appear, or the live volume itself."""
    return SequenceStream(source).browser.GetProxyNode(source) if is_a(source, "vtkMRMLSequenceNode") else source


def index_like(sequence: Node, other: Node | None) -> None:
    """Give a new sequence the index of another, so that one browser plays both; without one, seconds."""
    sequence.SetIndexName("time" if other is None else other.GetIndexName())
    sequence.SetIndexUnit("s" if other is None else other.GetIndexUnit())
    sequence.SetIndexType(sequence.NumericIndex if other is None else other.GetIndexType())
    if other is not None:
        sequence.SetNumericIndexValueTolerance(other.GetNumericIndexValueTolerance())
