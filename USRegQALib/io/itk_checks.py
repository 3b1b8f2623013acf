"""The damage that ITK does not notice. It allocates whatever a header asks for, and makes up missing voxels."""

import gzip
import math
import os
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.io.text_header import TextHeader

_MAX_DEFLATE_RATIO = 1032
_ZLIB_OR_GZIP = 32 + zlib.MAX_WBITS
_GZIP_TRAILER_BYTES = 8
_NIFTI_SPACING_OFFSET = 80


def check_no_nifti_twin(path: Path) -> None:
    """Asked for scan.nii.gz, ITK takes that file's header and then the voxels of any scan.nii beside it."""
    if path.suffix.lower() == ".gz" and (twin := path.with_suffix("")).exists():
        raise InputError(f"{path} cannot be read safely with {twin.name} beside it: give that file, or rename one.")


def nifti_is_whole(path: Path, fields: Mapping[str, str]) -> bool:
    values = math.prod(int(fields[f"dim[{axis + 1}]"]) for axis in range(int(fields["dim[0]"])))
    with open_nifti(path) as stream:
        return stream.seek(0, os.SEEK_END) >= float(fields["vox_offset"]) + values * int(fields["bitpix"]) // 8


def nifti_states_spacing(path: Path, size: Sequence[int]) -> bool:
    """From the header's own bytes, since ITK reports a spacing of 0 as 1. Zero is the same in both byte orders."""
    with open_nifti(path) as stream:
        stream.seek(_NIFTI_SPACING_OFFSET)
        return all(any(stream.read(4)) or length == 1 for length in size[:3])


def holds_its_voxels(header: TextHeader, voxel_bytes: int) -> bool:
    """For NRRD and MetaImage, before reading."""
    present = header.data_path.stat().st_size - header.data_offset
    if header.fields.get("CompressedData", "").startswith(("T", "t", "1")):
        length = _deflated_length(header, voxel_bytes)
        # Told no length, ITK inflates from the file's first byte.
        stated = int(header.fields.get("CompressedDataSize", 0 if header.data_offset else present))
        return length is not None and length <= stated <= present
    return present * (1 if header.fields.get("encoding", "raw") == "raw" else _MAX_DEFLATE_RATIO) >= voxel_bytes


def check_gzip_sum(header: TextHeader, voxels: Array) -> None:
    """For NRRD, whose library stops short of the checksum. Raises what `gzip` does for a damaged stream."""
    if header.fields.get("encoding", "").lower() not in ("gz", "gzip"):
        return
    with header.data_path.open("rb") as stream:
        stream.seek(-_GZIP_TRAILER_BYTES, os.SEEK_END)
        # Unless ITK has reordered the bytes, their sum is the stored one, which saves inflating them again.
        if int.from_bytes(stream.read(4), "little") != zlib.crc32(voxels.data):
            stream.seek(header.data_offset)
            gzip.GzipFile(fileobj=stream).seek(0, os.SEEK_END)


def _deflated_length(header: TextHeader, voxel_bytes: int) -> int | None:
    """The length of the compressed stream, if it is sound and inflates to exactly the voxels."""
    inflater, total = zlib.decompressobj(_ZLIB_OR_GZIP), 0
    with header.data_path.open("rb") as stream:
        stream.seek(header.data_offset)
        while total <= voxel_bytes and not inflater.eof and (packed := stream.read(2**15)):
            total += len(inflater.decompress(packed))
        length = stream.tell() - len(inflater.unused_data) - header.data_offset
    return length if inflater.eof and total == voxel_bytes else None


def open_nifti(path: Path) -> gzip.GzipFile | BinaryIO:
    return gzip.GzipFile(path) if path.suffix.lower() == ".gz" else path.open("rb")
