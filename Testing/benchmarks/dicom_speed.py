"""A folder of DICOM slices, read by USRegQA and by SimpleITK's series reader in turns.

    python Testing/benchmarks/dicom_speed.py

Both start from the folder's name and end with the voxels in order. The files are in the system's cache.
"""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom import examples
from pydicom.uid import UltrasoundImageStorage, generate_uid
from tables import print_table

from USRegQALib import read_image

RUNS = 9


def bare_header():
    header = pydicom.Dataset()
    header.update({"SOPClassUID": UltrasoundImageStorage, "Modality": "US", "SeriesInstanceUID": generate_uid()})
    return header


SERIES = {
    "CT, 150 x 512 x 512, a scanner's header": (lambda: examples.ct.copy(), (150, 512, 512), np.int16),
    "Ultrasound, 200 x 256 x 256, a bare header": (bare_header, (200, 256, 256), np.uint8),
    "Ultrasound, 60 x 96 x 96, a bare header": (bare_header, (60, 96, 96), np.uint8),
}


def write_series(folder, header, voxels):
    header.update({"PixelSpacing": [0.5, 0.5], "ImageOrientationPatient": [1, 0, 0, 0, 1, 0]})
    for k, pixels in enumerate(voxels):
        header.set_pixel_data(pixels, "MONOCHROME2", 8 * pixels.itemsize)
        header.update({"InstanceNumber": k + 1, "ImagePositionPatient": [-20, -30, 1.5 * k]})
        header.save_as(folder / f"{k}.dcm", enforce_file_format=True)


def ours(folder):
    return read_image(folder).voxels


def simpleitk(folder):
    reader = sitk.ImageSeriesReader()
    reader.SetFileNames(reader.GetGDCMSeriesFileNames(str(folder)))
    return reader.Execute()


def main():
    rows = []
    for name, (header, shape, dtype) in SERIES.items():
        with tempfile.TemporaryDirectory() as made:
            write_series(folder := Path(made), header(), np.random.default_rng(0).integers(0, 200, shape, dtype))
            assert np.array_equal(ours(folder), sitk.GetArrayFromImage(simpleitk(folder)))
            times_ms = {ours: [], simpleitk: []}
            for _ in range(RUNS):
                for read, taken in times_ms.items():
                    start = time.perf_counter()
                    read(folder)
                    taken.append(1000 * (time.perf_counter() - start))
        rows.append([name, *(f"{statistics.median(taken):.0f} ms" for taken in times_ms.values())])
    print_table(["Series", "USRegQA", "SimpleITK"], rows)


if __name__ == "__main__":
    main()
