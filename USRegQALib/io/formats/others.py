"""Sound files of kinds that are not read: what each is, and how to convert it."""

from pathlib import Path

from USRegQALib.errors import InputError
from USRegQALib.io.reading import PathLike

FROM_KRETZ = "load it in Slicer with the SlicerHeart extension, and save the volume as NRRD"
_IN_SLICER = "open it in Slicer, and save it as NRRD"
_KINDS = {
    (".hdr", ".img", ".img.gz"): ("an Analyze or two-file NIfTI image", _IN_SLICER),
    (".vtk", ".vti", ".mnc", ".mgh", ".mgz", ".gipl", ".gipl.gz"): ("an image in another format", _IN_SLICER),
    (".stl", ".obj", ".ply", ".vtp", ".vtm"): (
        "a surface",
        "load it in Slicer as a segmentation, and save a .seg.nrrd",
    ),
    (".mrb", ".mrml"): ("a Slicer scene", "open it in Slicer, and save the volume, sequence or segmentation as NRRD"),
    (".zip", ".tar", ".tgz", ".gz", ".bz2", ".7z"): ("an archive", "unpack it first"),
    (".npy", ".npz", ".mat", ".h5", ".hdf5"): (
        "a file of arrays",
        "save the image with Image.from_array and write_image",
    ),
    (".webp", ".heic", ".jp2", ".pgm", ".ppm"): ("a picture in another format", "save it as PNG"),
    (".flv", ".ts", ".mts", ".ogv"): ("a video in another format", "save it as MP4"),
    (".mvl",): ("a Samsung volume", "export it from the scanner or its software as Cartesian DICOM"),
    (".roi",): ("an ImageJ outline", "make a mask of it in ImageJ, and save that as TIFF"),
}


def not_read(path: PathLike, start: bytes) -> InputError:
    """For a file that no reader takes. `start` is its first bytes."""
    known = [kind for endings, kind in _KINDS.items() if Path(path).name.lower().endswith(endings)]
    for kind, advice in [("a GE Kretz volume", FROM_KRETZ)] if start.startswith(b"KRETZFILE") else known:
        return InputError(f"{path} is {kind}, which USRegQA does not read: {advice}.")
    return InputError(f"{path} is not DICOM, and is not named as NRRD, MHA, NIfTI, a picture or a video.")
