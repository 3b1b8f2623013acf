"""A tracked scanner on loopback, and what Slicer's OpenIGTLinkIF does with its messages. Both ends are pyigtl's."""

import signal
import time

import numpy as np
import pyigtl
import slicer

FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])


class Link:
    """`volume` lies under `pose`, as in a scene that PLUS feeds."""

    def __init__(self):
        handlers = {each: signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)}
        self._server = pyigtl.OpenIGTLinkServer(port=0, local_server=True)
        for each, handler in handlers.items():  # pyigtl takes them over for good.
            signal.signal(each, handler)
        self._client = pyigtl.OpenIGTLinkClient(*self._server.server_address)
        self.volume = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "Image")
        self.pose = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode", "ProbeToRoom")
        self.volume.SetAndObserveTransformNodeID(self.pose.GetID())
        for _ in range(3000):
            if self._server.is_connected() and self._client.is_connected():
                return
            time.sleep(0.01)
        raise TimeoutError("no connection on loopback")

    def send(self, image, pose_lps=None, status="OK"):
        """Without a pose the image goes alone, as PLUS sends it while the tracker cannot see the probe."""
        if pose_lps is not None:
            message = pyigtl.TransformMessage(FLIP @ pose_lps @ FLIP, device_name=self.pose.GetName())
            message.header_version, message.metadata = 2, {"TransformStatus": status}
            message = self._through(message)
            slicer.util.updateTransformMatrixFromArray(self.pose, np.array(message.matrix, float))
            for key, value in message.metadata.items():
                self.pose.SetAttribute(f"OpenIGTLink.{key}", value)
        placed = FLIP @ image.geometry.index_to_lps
        message = self._through(pyigtl.ImageMessage(image.voxels, placed, "ras", device_name=self.volume.GetName()))
        self.volume.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(np.array(message.ijk_to_world_matrix, float)))
        slicer.util.updateVolumeFromArray(self.volume, message.image)

    def close(self):
        self._client.stop()
        self._server.stop()

    def _through(self, message):
        self._server.send_message(message, wait=True)
        return self._client.wait_for_message(message.device_name, timeout=30)
