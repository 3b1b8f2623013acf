"""A live volume for desktop Slicer."""

import numpy as np
import slicer
from driver import logic, pause, until


class Scanner:
    """Sends today's scan with new noise, its content rolled toward posterior, under a tracked probe."""

    def start(self, today):
        self.voxels, self.rng = slicer.util.arrayFromVolume(today).copy(), np.random.default_rng(0)
        self.volume = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "Scanner")
        self.volume.CopyContent(today)
        self.pose = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode", "ProbeToRoom")
        self.volume.SetAndObserveTransformNodeID(self.pose.GetID())

    def send(self, voxels, to_room):
        if to_room is not None:
            slicer.util.updateTransformMatrixFromArray(self.pose, to_room)
        slicer.util.updateVolumeFromArray(self.volume, voxels)

    def show(self, *posterior_mm, posed=True):
        trace = logic().workspace.session.trace
        for mm in posterior_mm:
            count = round(mm / self.volume.GetSpacing()[1])
            before, to_room = len(trace.points), np.eye(4)
            for move in trace.couch_moves:
                to_room[:3, 3] += move.motion_lps[:3, 3] * (-1, -1, 1)
            noise = self.rng.integers(0, 8, self.voxels.shape, dtype=np.uint8) * (self.voxels > 7)
            self.send(np.roll(self.voxels ^ noise, count, axis=1), to_room if posed else None)
            until(lambda before=before: len(trace.points) > before)
            pause(0.3)
