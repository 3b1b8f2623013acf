"""Sequence files written without the readers under test."""

import gzip
import zlib

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, UltrasoundMultiFrameImageStorage, generate_uid

DIRECTION = np.array([[0.0, -1, 0], [0.6, 0, -0.8], [0.8, 0, 0.6]])
SPACING, ORIGIN = (0.5, 0.6, 0.7), (10.0, -20.0, 30.0)


def volumes(count=4, dtype=np.uint8):
    return np.random.default_rng(0).integers(1, 200, (count, 5, 6, 7)).astype(dtype)


def itk_volume(voxels):
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing(SPACING)
    image.SetOrigin(ORIGIN)
    image.SetDirection(DIRECTION.ravel().tolist())
    return image


def write_itk_4d(path, frames, step_s=0.25, compress=True):
    sitk.WriteImage(sitk.JoinSeries([itk_volume(frame) for frame in frames], 0, step_s), str(path), compress)
    return path


def write_nrrd(path, lines, data, encoding="gzip"):
    packed = gzip.compress(data) if encoding == "gzip" else data
    path.write_bytes("\n".join(["NRRD0004", f"encoding: {encoding}", *lines, "", ""]).encode() + packed)
    return path


def write_plus(path, frames, fields, orientation="MF"):
    """`fields` holds a dictionary for each frame."""
    lines = ["ObjectType = Image", "NDims = 3", "CompressedData = True", "ElementSpacing = 1 1 1"]
    lines += [f"DimSize = {' '.join(map(str, frames.shape[::-1]))}", "ElementType = MET_UCHAR"]
    lines.append(f"UltrasoundImageOrientation = {orientation}")
    for index, own in enumerate(fields):
        lines += [f"Seq_Frame{index:04d}_{name} = {matrix_text(value)}" for name, value in own.items()]
    path.write_bytes("\n".join([*lines, "ElementDataFile = LOCAL", ""]).encode() + zlib.compress(frames.tobytes()))
    return path


def write_calibration(path, image_to_probe):
    transform = f'<Transform From="Image" To="Probe" Matrix="{matrix_text(image_to_probe)}"/>'
    path.write_text(
        f"<PlusConfiguration><CoordinateDefinitions>{transform}</CoordinateDefinitions></PlusConfiguration>"
    )
    return path


def matrix_text(value):
    return " ".join(map(str, np.ravel(value)))


def cine(frames, **attributes):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.SOPClassUID, dataset.SOPInstanceUID = UltrasoundMultiFrameImageStorage, generate_uid(entropy_srcs=["cine"])
    dataset.set_pixel_data(frames, "MONOCHROME2", 8, generate_instance_uid=False)
    dataset.update({"PixelSpacing": [0.3, 0.2], **attributes})
    return dataset


def save(dataset, path):
    dataset.save_as(path, enforce_file_format=True)
    return path
