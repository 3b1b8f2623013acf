"""What the rest of an image's folder says about it: the plan, the CT and the registrations."""

from dataclasses import replace

from USRegQALib.imaging.image import Image
from USRegQALib.io.dicom import stated
from USRegQALib.io.dicom.contents import IMAGE, DicomContents
from USRegQALib.io.dicom.rt.plan import with_plan_among
from USRegQALib.io.dicom.rt.registration import registered_frames
from USRegQALib.io.stored import StoredImage


def in_context(stored: StoredImage, contents: DicomContents) -> StoredImage:
    source = stored.dicom
    if source is None or not stored.patient_axes:
        return stored
    frame = source.frame_of_reference_uid
    related = registered_frames(contents, frame)
    images = contents.headers.get(IMAGE, {}).values()
    others = images if len(images) > len(source.instances) else ()
    cts = (each for each in others if stated(each, "Modality") == "CT" and stated(each, "FrameOfReferenceUID") == frame)
    source = replace(
        source,
        ct_positions=tuple(dict.fromkeys(str(stated(each, "PatientPosition") or "").upper() for each in cts)),
        registered_frames=tuple((other, tuple(matrix.ravel().tolist())) for other, matrix in related.items()),
    )
    image = with_plan_among(Image(stored.voxels, stored.grid, patient_id=stored.patient_id, dicom=source), contents)
    return replace(stored, patient_id=image.patient_id, dicom=image.dicom)
