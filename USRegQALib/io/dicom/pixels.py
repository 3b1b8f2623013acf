"""A DICOM file's frames in grey, decoded one at a time."""

from collections.abc import Iterator
from contextlib import ExitStack
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels import apply_color_lut, get_decoder

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.image import to_grey
from USRegQALib.io.dicom import stated
from USRegQALib.io.reading import reading
from USRegQALib.io.stored import check_size

_OPTIONS = {
    **{"rows": "Rows", "columns": "Columns", "samples_per_pixel": "SamplesPerPixel"},
    **{"bits_allocated": "BitsAllocated", "bits_stored": "BitsStored", "pixel_representation": "PixelRepresentation"},
    **{"photometric_interpretation": "PhotometricInterpretation", "planar_configuration": "PlanarConfiguration"},
}
_BY_PYDICOM = {*uid.UncompressedTransferSyntaxes, uid.JPEGBaseline8Bit, uid.RLELossless}
_IMAGECODECS = {
    **dict.fromkeys((uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGExtended12Bit), "jpeg8_decode"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls_decode"),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "jpeg2k_decode"),
}
"""pydicom decodes most of these only through packages of its own choice, one of them under the GPL."""
_PIXEL_DATA = (b"\xe0\x7f\x10\0", b"\x7f\xe0\0\x10")


class FrameReader(ExitStack):
    """Keeps one file open, so that frames asked for in their order are found in one pass."""

    _path: Path | None = None

    def grey(self, path: Path, header: Dataset, index: int, count: int) -> Array:
        """Frame `index` of `count` as `[j, i]`, with brighter meaning a stronger echo."""
        with reading(path, "DICOM", checked=True):
            if path != self._path:
                self._open(path, header, count)
            try:
                frame = self._compressed(index) if self._syntax.is_compressed else self._native(index)
            except (EOFError, StopIteration):
                raise InputError(f"{path} is cut short at frame {index}.") from None
            grey = to_grey(frame) if frame.ndim == 3 else frame if self._palette is None else self._palette[frame]
            if self._colours == "MONOCHROME1":
                grey = (-1 if header.PixelRepresentation else 2**header.BitsStored - 1) - grey
            slope, intercept = stated(header, "RescaleSlope") or 1, stated(header, "RescaleIntercept") or 0
            if (slope, intercept) != (1, 0):
                grey = grey.astype(np.float32)
                grey *= float(slope)
                grey += float(intercept)
            return grey.astype(grey.dtype.newbyteorder("="), copy=False)

    def _open(self, path: Path, header: Dataset, count: int) -> None:
        self.close()
        self._path, self._count = None, count
        self._syntax = syntax = stated(header.file_meta, "TransferSyntaxUID")
        check_decodable(path, syntax)
        self._options = {name: stated(header, keyword) for name, keyword in _OPTIONS.items()}
        check_size(path, (self._options["columns"], self._options["rows"]))
        self._colours, self._palette = self._options["photometric_interpretation"], None
        if self._colours == "PALETTE COLOR":
            entries = np.arange(256, dtype=np.uint8) if header.BitsAllocated == 8 else np.arange(65536, dtype=np.uint16)
            self._palette = to_grey(apply_color_lut(entries, header))
        self._file: BinaryIO
        if syntax.is_deflated:
            self._file = BytesIO(pydicom.dcmread(path).PixelData)
        else:
            self._file = self.enter_context(path.open("rb"))
            self._file.seek(header.pixels_at)
            element = self._file.read(8)
            # Some files are not encoded as they say. No even length reads as one of these.
            self._file.read(4 * (element[4:6] in (b"OB", b"OW", b"UN")))
            if element[:4] not in _PIXEL_DATA:
                raise InputError(f"{path} holds no pixels that are whole numbers: it is cut short, or of another kind.")
            self._options["pixel_vr"] = "OW" if element[4:6] == b"OW" else "OB"
        self._start, self._next = self._file.tell(), count
        self._path = path

    def _native(self, index: int) -> Array:
        options = self._options
        rows, columns, bits, samples = (
            options[key] for key in ("rows", "columns", "bits_allocated", "samples_per_pixel")
        )
        halved = self._colours.endswith("_422")
        if not self._syntax.is_little_endian or bits == 1 or (samples > 1 and not halved):
            if bits > 1 and self._file.seek(0, 2) < self._start + (index + 1) * rows * columns * samples * bits // 8:
                raise EOFError
            self._file.seek(self._start)
            return self._by_pydicom(self._file, index, self._count)
        values = np.empty((rows, columns * (1 + halved)), f"<u{bits // 8}")
        self._file.seek(self._start + index * values.nbytes)
        if self._file.readinto(values.data) < values.nbytes:  # type: ignore[attr-defined]
            raise EOFError
        # Two pixels are stored as their lumas, and then the two values of the colour that they share.
        return self._stored_bits(values.reshape(-1, 4)[:, :2].reshape(rows, columns) if halved else values)

    def _compressed(self, index: int) -> Array:
        if index < self._next:
            self._file.seek(self._start)
            self._frames: Iterator[bytes] = generate_frames(self._file, number_of_frames=self._count)
            self._next = 0
        while self._next <= index:
            packed, self._next = next(self._frames), self._next + 1
        if self._syntax not in _IMAGECODECS:
            return self._by_pydicom(encapsulate([packed]), 0, 1)
        import imagecodecs

        # The decoders make up what is missing from a frame that is cut short.
        if b"\xff\xd9" not in packed.rstrip(b"\0\xff")[-8:]:
            raise EOFError
        decoder, options = _IMAGECODECS[self._syntax], self._options
        # The header says what the colours are. Left to itself, libjpeg guesses and converts.
        as_stored = {"colorspace": "RGB", "outcolorspace": "RGB"} if options["samples_per_pixel"] > 1 else {}
        # A frame that claims to be larger than the header says does not fit this, so it takes no memory.
        room = bytearray(options["rows"] * options["columns"] * options["samples_per_pixel"] * 4)
        values = getattr(imagecodecs, decoder)(packed, out=room, **(as_stored if decoder == "jpeg8_decode" else {}))
        if values.shape[:2] != (options["rows"], options["columns"]):
            raise ValueError("the frame is not of the size that the header states")
        if values.ndim == 2:
            return self._stored_bits(values.astype(f"u{options['bits_allocated'] // 8}"))
        return values[..., 0] if self._colours.startswith(("YBR_FULL", "YBR_PARTIAL")) else values

    def _by_pydicom(self, source: Any, index: int, count: int) -> Array:
        """It hands over YBR as RGB, and planar colour as interleaved."""
        options = {name: value for name, value in self._options.items() if value is not None}
        options |= {"number_of_frames": count, "pixel_keyword": "PixelData"}
        return get_decoder(self._syntax).as_array(source, index=index, **options)[0]

    def _stored_bits(self, values: Array) -> Array:
        """The bits above those stored may hold anything."""
        values = values.view(f"<i{values.itemsize}") if self._options["pixel_representation"] else values
        if unused := 8 * values.itemsize - self._options["bits_stored"]:
            values <<= unused
            values >>= unused
        return values


def check_decodable(path: Path, syntax: uid.UID) -> None:
    if syntax not in _BY_PYDICOM and syntax not in _IMAGECODECS:
        video = ", or as an MP4 or AVI video" if syntax in uid.MPEGTransferSyntaxes else ""
        raise InputError(f"{path} is compressed as {syntax.name}, which is not read: export it uncompressed{video}.")
