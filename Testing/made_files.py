"""Small files of each format, written by other libraries than the code under test, or by hand."""

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom import Dataset
from pydicom.uid import ExplicitVRLittleEndian, UltrasoundImageStorage, generate_uid


def speckle(*shape, seed=0):
    return np.random.default_rng(seed).integers(1, 256, shape).astype(np.uint8)


def itk_file(path, voxels, spacing=None, origin=None, direction=None, *, compress=False, colour=False, **entries):
    image = sitk.GetImageFromArray(voxels, isVector=colour)
    for setter, value in ((image.SetSpacing, spacing), (image.SetOrigin, origin), (image.SetDirection, direction)):
        if value is not None:
            setter(np.ravel(value).astype(float).tolist())
    for key, value in entries.items():
        image.SetMetaData(key, str(value))
    sitk.WriteImage(image, str(path), compress)
    return path


def nrrd_file(path, voxels, *lines):
    """Raw uint8 voxels under a header typed by hand."""
    sizes = " ".join(map(str, voxels.shape[::-1]))
    header = ["NRRD0004", "type: uint8", f"dimension: {voxels.ndim}", f"sizes: {sizes}", "encoding: raw", *lines]
    path.write_bytes("\n".join([*header, "", ""]).encode() + voxels.tobytes())
    return path


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def region(x0, y0, x1, y1, step_cm=(0.02, 0.03), **attributes):
    """A 2D tissue region, unless the attributes say otherwise."""
    place = {"RegionLocationMinX0": x0, "RegionLocationMinY0": y0, "RegionLocationMaxX1": x1, "RegionLocationMaxY1": y1}
    scale = {"PhysicalDeltaX": step_cm[0], "PhysicalDeltaY": step_cm[1]}
    kind = {"RegionSpatialFormat": 1, "RegionDataType": 1, "PhysicalUnitsXDirection": 3, "PhysicalUnitsYDirection": 3}
    return item(**(place | scale | kind | attributes))


def dicom_file(path, pixels, colours="MONOCHROME2", syntax=ExplicitVRLittleEndian, **attributes):
    dataset = item(SOPClassUID=UltrasoundImageStorage, Modality="US", SeriesInstanceUID="1.2.3")
    dataset.set_pixel_data(pixels, colours, 8 * pixels.itemsize, generate_instance_uid=False)
    dataset.SOPInstanceUID = generate_uid(entropy_srcs=[path.name])
    dataset.update(attributes)
    if syntax.is_compressed:
        dataset.compress(syntax, generate_instance_uid=False)
    else:
        dataset.file_meta.TransferSyntaxUID = syntax
    pydicom.dcmwrite(path, dataset, enforce_file_format=True)
    return path


def dicom_folder(folder, voxels, positions, orientation=(1, 0, 0, 0, 1, 0), **attributes):
    """Names and instance numbers run against the order of the slices."""
    folder.mkdir(exist_ok=True)
    for k, (pixels, position) in enumerate(zip(voxels, positions, strict=True)):
        place = {"ImagePositionPatient": [round(float(mm), 6) for mm in position]}
        place["ImageOrientationPatient"] = [round(float(each), 8) for each in orientation]
        defaults = {"PixelSpacing": [0.3, 0.2], "InstanceNumber": 99 - k}
        dicom_file(folder / f"IM{99 - k}", pixels, **(place | defaults | attributes))
    return folder
