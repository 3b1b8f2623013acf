"""A target by name, from the structure sets and segmentations in a file or a folder."""

from dataclasses import dataclass, replace
from pathlib import Path

from pydicom import Dataset

from USRegQALib.errors import InputError
from USRegQALib.imaging.dicom_source import DicomSource
from USRegQALib.imaging.image import Image
from USRegQALib.io.dicom import patient_id
from USRegQALib.io.dicom.contents import IMAGE, SEGMENTATION, STRUCTURE_SET, DicomContents, check_whole, kind_of
from USRegQALib.io.dicom.rt import segmentation, structure_set
from USRegQALib.io.dicom.rt.registration import into_frame
from USRegQALib.io.reading import reading

_MOST_LISTED = 60


@dataclass(frozen=True, eq=False)
class Structure:
    path: Path
    header: Dataset
    number: int
    name: str
    frame_uid: str
    has_outline: bool

    def mask(self, fixed: Image, contents: DicomContents) -> Image:
        """It keeps its patient and its frame of reference, for the engine to compare with the image's."""
        if kind_of(self.header) == SEGMENTATION:
            mask = segmentation.segment_mask(self.path, self.header, self.number, fixed)
        elif fixed.patient_axes:
            mask = structure_set.structure_mask(self.path, self.header, self.number)
        else:
            raise InputError(f"{self.path} is drawn in the patient's coordinates, which the image lacks: give a mask.")
        mask = replace(mask, patient_id=patient_id(self.header))
        if mask.geometry is fixed.geometry:
            return mask
        if self.lies_in(fixed) or (matrix := into_frame(self.frame_uid, fixed, contents)) is None:
            return replace(mask, dicom=DicomSource(self.frame_uid))
        return replace(mask.moved(matrix), dicom=DicomSource(carried=True))

    def lies_in(self, image: Image) -> bool:
        own = image.dicom.frame_of_reference_uid if image.dicom else ""
        return not own or self.frame_uid in (own, "")


def structures_in(contents: DicomContents) -> list[Structure]:
    found = []
    for path, header in contents.objects(STRUCTURE_SET).items():
        with reading(path, "RT Structure Set"):
            check_whole(header)
            frames, outlined = structure_set.frames_of(header), structure_set.outlined(header)
            names = structure_set.names_of(header).items()
            found += [Structure(path, header, n, name, frames[n], n in outlined) for n, name in names]
    for path, header in contents.objects(SEGMENTATION).items():
        with reading(path, "DICOM segmentation"):
            frame_uid, names = str(header.get("FrameOfReferenceUID") or ""), segmentation.names_of(header).items()
            found += [Structure(path, header, n, name, frame_uid, True) for n, name in names]
    return found


def named(found: list[Structure], wanted: str | int | None) -> list[Structure]:
    """Those of that name, or else of that number. None is any."""
    name = str(wanted).strip()
    matches = [each for each in found if wanted is None or each.name.casefold() == name.casefold()]
    return matches or [each for each in found if str(each.number) == name]


def read_structure(contents: DicomContents, fixed: Image, wanted: str | int | None) -> Image | None:
    """`wanted` is a structure's name or number. None if there are only images, which may be a mask."""
    path, found = contents.path, structures_in(contents)
    if not found:
        for error in contents.broken.values():
            raise error
        if IMAGE in contents.headers and (wanted is None or str(wanted).isdecimal()):
            return None
        raise InputError(f"{path} holds no RT Structure Set and no DICOM segmentation: give one with --target.")
    matches, name = named(found, wanted), str(wanted).strip()
    # Of several that answer, only those are meant that can serve.
    for serves in (lambda each: each.has_outline, lambda each: each.lies_in(fixed), lambda each: each.name == name):
        matches = list(filter(serves, matches)) or matches
    if len(matches) == 1:
        return matches[0].mask(fixed, contents)
    if wanted is not None and matches:
        places = ", ".join(f"number {each.number} in {each.path.name}" for each in matches[:_MOST_LISTED])
        raise InputError(
            f"{path} has {len(matches)} structures named {name!r}: give one file as the target, and if need be the "
            f"number as the segment ({places})."
        )
    for error in contents.broken.values():
        raise error
    names = list(dict.fromkeys(repr(each.name or each.number) for each in found if each.has_outline))
    if not names:
        raise InputError(f"{path} has no structure with an outline: draw the target, and export it again.")
    problem = "several structures" if wanted is None else f"no structure named {name!r:.70}"
    listed = ", ".join(names[:_MOST_LISTED]) + (" and more" if len(names) > _MOST_LISTED else "")
    raise InputError(f"{path} has {problem}: name one of {listed} (--segment, or segment in Python).")
