"""Reading a Spatial Registration object (PS3.3 C.20.2).

Each of its items has a matrix that takes the points of one frame of reference, or of some images, into the object's
own frame. That is the opposite direction to ours when the object's frame is the planning image's.
"""

import warnings
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom import Dataset

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging import rigid
from USRegQALib.imaging.dicom_source import DicomSource
from USRegQALib.imaging.image import Image
from USRegQALib.io.dicom import patient_id
from USRegQALib.io.dicom.contents import REGISTRATION, DicomContents, check_whole
from USRegQALib.io.reading import InputWarning, reading


@dataclass(frozen=True, eq=False)
class _Item:
    frame_uid: str
    images: frozenset[str]
    to_registered: Array

    @property
    def stays(self) -> bool:
        return np.allclose(self.to_registered, np.eye(4), atol=1e-6)


def read_registration(path: Path, fixed: Image | None, moving: Image | None, same_patient: bool = False) -> Array:
    """The fixed-to-moving matrix in a file, or in the one object in a folder that relates the two images."""
    found, refusals = [], []
    for file, header in DicomContents.of(path).objects(REGISTRATION).items():
        try:
            found.append((file, header, *_between(file, header, fixed, moving)))
        except InputError as error:
            refusals.append(error)
    if len(refusals) == 1 and not found:
        raise refusals[0]
    if len(found) != 1:
        count = f"{len(found) or 'no'} DICOM registrations{' of these images' if found or refusals else ''}"
        raise InputError(f"{path} holds {count}: give the file of one, or an ITK or elastix transform.")
    file, header, matrix, doubt = found[0]
    others = {image.patient_id for image in (fixed, moving) if image} - {""}
    if patient_id(header) and others and patient_id(header) not in others and not same_patient:
        raise InputError(
            f"{file} has another DICOM patient ID than the images: give this patient's registration, or confirm that "
            "it is (--same-patient)."
        )
    if doubt:
        warnings.warn(f"{file} {doubt}.", InputWarning, stacklevel=3)
    return matrix


def registered_frames(contents: DicomContents, frame_uid: str) -> dict[str, Array]:
    """The matrix into this frame from each other one that the folder's registrations relate to it, and agree on."""
    found = defaultdict(list)
    for path, header in contents.objects(REGISTRATION).items() if frame_uid else ():
        with suppress(InputError):  # A deformable one relates no frames rigidly.
            items = _items(path, header)
            for own in (each for each in items if each.frame_uid == frame_uid):
                for other in (each for each in items if each.frame_uid not in (frame_uid, "")):
                    found[other.frame_uid].append(np.linalg.solve(own.to_registered, other.to_registered))
    return {
        frame: first for frame, (first, *more) in found.items() if all(np.allclose(first, m, atol=1e-3) for m in more)
    }


def into_frame(frame_uid: str, image: Image, contents: DicomContents) -> Array | None:
    """From another frame into the image's, by a registration in its own folder or in `contents`."""
    source = image.dicom or DicomSource()
    if (own := dict(source.registered_frames).get(frame_uid)) is not None:
        return np.reshape(own, (4, 4))
    return registered_frames(contents, source.frame_of_reference_uid).get(frame_uid)


def _between(path: Path, header: Dataset, fixed: Image | None, moving: Image | None) -> tuple[Array, str]:
    """The matrix, and any doubt about it as words that follow the file's name."""
    items, own_frame = _items(path, header), str(header.get("FrameOfReferenceUID") or "")
    sources = [(image and image.dicom) or DicomSource() for image in (fixed, moving)]
    starts, ends = (_items_of(path, items, *each) for each in zip(sources, ("planning", "daily"), strict=True))
    ways = [(start, end) for start in starts for end in ends if start is not end]
    assumed = len(ways) > 1
    if assumed:
        # Whatever stays where it is, is the reference that the other was registered to.
        ways = [(start, end) for start, end in ways if start.stays and start.frame_uid in (own_frame, "")]
    if not ways or not all(np.allclose(_matrix(*ways[0]), _matrix(*way), atol=1e-6) for way in ways):
        known = all(source.frame_of_reference_uid for source in sources)
        advice = "give the registration of this pair" if known else "give both images as DICOM"
        raise InputError(f"{path} does not say which of its matrices relate the two images: {advice}.")
    doubt = ""
    if assumed and fixed is not None:
        doubt = "does not name the images as given, so its own frame of reference is taken for the planning image's"
    elif ways[0][1].images and sources[1].instances and not _names(ways[0][1], sources[1]):
        doubt = "was made for other images in the frame of today's: check that it is today's match"
    return _matrix(*ways[0]), doubt


def _matrix(start: _Item, end: _Item) -> Array:
    return np.linalg.solve(end.to_registered, start.to_registered)


def _names(item: _Item, source: DicomSource) -> bool:
    return not item.images.isdisjoint(instance for _, instance in source.instances)


def _items_of(path: Path, items: list[_Item], source: DicomSource, role: str) -> list[_Item]:
    """Those that may stand for the image: any, if it does not say where it lies."""
    if named := [each for each in items if _names(each, source)]:
        return named
    if not source.frame_of_reference_uid:
        return items
    if in_frame := [each for each in items if each.frame_uid == source.frame_of_reference_uid]:
        return in_frame
    raise InputError(f"{path} registers other scans: it names neither the {role} image nor its frame of reference.")


def _items(path: Path, header: Dataset) -> list[_Item]:
    if "DeformableRegistrationSequence" in header:
        raise InputError(f"The transform in {path} is not rigid: it is a deformable registration.")
    items, own_frame = [], str(header.get("FrameOfReferenceUID") or "")
    with reading(path, "DICOM registration"):
        check_whole(header)
        for item in header.RegistrationSequence:
            (registration,) = item.MatrixRegistrationSequence
            first, *later = (_numbers(step) for step in registration.MatrixSequence)
            for step in later:
                first = step @ first
            images = frozenset(each.ReferencedSOPInstanceUID for each in item.get("ReferencedImageSequence") or ())
            matrix = rigid.checked(first, f"The transform in {path}")
            items.append(_Item(str(item.get("FrameOfReferenceUID") or ""), images, matrix))
    # The object's own frame need not be listed.
    if len(items) == 1 or not any(each.stays and each.frame_uid in (own_frame, "") for each in items):
        items.append(_Item(own_frame, frozenset(), np.eye(4)))
    return items


def _numbers(step: Dataset) -> Array:
    return np.array(step.FrameOfReferenceTransformationMatrix, float).reshape(4, 4)
