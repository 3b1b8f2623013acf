"""What a planning system exports, written by hand after the standard: scans, structures, a plan and registrations."""

import os
import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import pydicom
import pytest
from made_files import item
from made_scans import SPACING_MM, scan
from pydicom import uid

PATIENT = {"PatientName": "Müller^Jürgen", "PatientID": "ID-4711"}
PLANNING_FRAME, OTHER_FRAME = "1.2.3.900", "1.2.3.901"
ORIGIN = np.array([100.0, -200, 50])
CENTRE = ORIGIN + 17.5 * SPACING_MM
ISOCENTRE = CENTRE + np.array([4, -6, 2])
SHIFT = (3, 4, 5)
"""Left, posterior and superior."""
MOVES = {"HFS": (-3, -5, 4), "HFP": (3, -5, -4), "FFS": (3, 5, 4), "FFP": (-3, 5, -4)}
"""The couch's X, Y and Z that undo it, worked out on paper."""


def run_tool(*arguments):
    """What an outside program prints. Its absence is a failure only in CI."""
    if not shutil.which(arguments[0]):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{arguments[0]} is not installed")
    done = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def text(values):
    return [f"{each:.6f}" for each in np.ravel(values)]


def save(path, sop_class, modality, syntax=uid.ImplicitVRLittleEndian, pixels=None, **attributes):
    dataset = item(SpecificCharacterSet="ISO_IR 100", SOPClassUID=sop_class, Modality=modality, **PATIENT)
    dataset.update({"StudyInstanceUID": "1.2.3.800", "StudyID": "1", "StudyDate": "20200101", "StudyTime": "090000"})
    for keyword in ("SOPInstanceUID", "SeriesInstanceUID"):
        setattr(dataset, keyword, uid.generate_uid(entropy_srcs=[keyword, str(path)]))
    dataset.ensure_file_meta()
    if pixels is not None:
        dataset.set_pixel_data(pixels, "MONOCHROME2", 8 * pixels.itemsize, generate_instance_uid=False)
    dataset.update({keyword: value for keyword, value in attributes.items() if value is not None})
    dataset.file_meta.TransferSyntaxUID = syntax
    path.parent.mkdir(parents=True, exist_ok=True)
    pydicom.dcmwrite(path, dataset, enforce_file_format=True)
    return path


def edit(path, **attributes):
    """In a file, or in every file of a folder. None removes an attribute."""
    for file in sorted(path.glob("*.dcm")) if path.is_dir() else [path]:
        dataset = pydicom.dcmread(file)
        for keyword, value in attributes.items():
            dataset.pop(keyword, None) if value is None else setattr(dataset, keyword, value)
        dataset.save_as(file)


def series(folder, voxels, origin=ORIGIN, spacing=(SPACING_MM,) * 3, modality="US", name=None, **attributes):
    sop_class = uid.CTImageStorage if modality == "CT" else uid.UltrasoundImageStorage
    shared = {
        "SeriesInstanceUID": uid.generate_uid(entropy_srcs=[str(folder), name or modality]),
        "FrameOfReferenceUID": PLANNING_FRAME,
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "PixelSpacing": list(spacing[1::-1]),
        "SliceThickness": spacing[2],
    }
    for k, pixels in enumerate(voxels):
        place = {"InstanceNumber": k + 1, "ImagePositionPatient": text(np.add(origin, (0, 0, k * spacing[2])))}
        save(folder / f"{name or modality}{k}.dcm", sop_class, modality, pixels=pixels, **shared | place | attributes)
    return folder


def ring(centre, radius, count=48):
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return np.add(centre, radius * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles]))


def ball(centre, radius, heights):
    offsets = np.subtract(heights, centre[2])
    return [ring(np.add(centre, (0, 0, dz)), np.sqrt(radius**2 - dz**2)) for dz in offsets if abs(dz) < radius]


def structure_set(path, structures, frame=PLANNING_FRAME, kind="CLOSED_PLANAR", types=(), **attributes):
    """`structures` are lists of contours by name. The sequences run in different orders, as they may."""
    numbers = {name: 10 + 3 * place for place, name in enumerate(structures)}

    def contour(points):
        shape = "POINT" if len(points) == 1 else kind
        return item(ContourGeometricType=shape, NumberOfContourPoints=len(points), ContourData=text(points))

    def drawn(name):
        contours = {"ContourSequence": list(map(contour, structures[name]))} if structures[name] else {}
        return item(ReferencedROINumber=numbers[name], ROIDisplayColor=[255, 0, 0], **contours)

    return save(
        path,
        uid.RTStructureSetStorage,
        "RTSTRUCT",
        StructureSetROISequence=[
            item(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=frame)
            for name, number in numbers.items()
        ],
        ROIContourSequence=list(map(drawn, reversed(structures))),
        RTROIObservationsSequence=[
            item(ReferencedROINumber=numbers[name], RTROIInterpretedType=type_) for name, type_ in dict(types).items()
        ],
        **attributes,
    )


def plan(path, position="HFS", isocentres=(ISOCENTRE, ISOCENTRE), frame=PLANNING_FRAME, ion=False, **attributes):
    prefix = "Ion" * ion
    beams = [
        item(
            BeamNumber=number,
            ReferencedPatientSetupNumber=1,
            **{f"{prefix}ControlPointSequence": [item(IsocenterPosition=text(point)), item(ControlPointIndex=1)]},
        )
        for number, point in enumerate(isocentres)
    ]
    return save(
        path,
        uid.RTIonPlanStorage if ion else uid.RTPlanStorage,
        "RTPLAN",
        FrameOfReferenceUID=frame,
        PatientSetupSequence=[item(PatientSetupNumber=1, PatientPosition=position)],
        **{f"{prefix}BeamSequence": beams} | attributes,
    )


def registration(path, own_frame, *items, **attributes):
    """Each item is a frame of reference, and then the matrices that lead from it to the object's own."""

    def registered(frame, *matrices):
        steps = [item(FrameOfReferenceTransformationMatrix=text(each)) for each in matrices]
        return item(FrameOfReferenceUID=frame, MatrixRegistrationSequence=[item(MatrixSequence=steps)])

    attributes |= {"FrameOfReferenceUID": own_frame, "RegistrationSequence": [registered(*each) for each in items]}
    return save(path, uid.SpatialRegistrationStorage, "REG", **attributes)


def export(folder, position="HFS", today_frame=PLANNING_FRAME, today_offset=(0, 0, 0)):
    """`planning` has a CT in slices of 3 mm, its structures and plan, the ultrasound, and things of no use."""
    planning, ct_origin = folder / "planning", CENTRE - (47, 47, 31.5)
    heights = ct_origin[2] + 3 * np.arange(22)
    ct = np.zeros((22, 48, 48), np.int16)
    structures = {
        "BODY": [ring((*CENTRE[:2], z), 45) for z in heights],
        "Prostate": ball(CENTRE, 14, heights),
        "Rectum": [ring((*CENTRE[:2] + np.array([0, 22]), z), 6) for z in heights[4:18]],
        "Unused": [],
        "Marker": [CENTRE[None]],
    }
    later = {"StudyInstanceUID": "1.2.3.801", "StudyDate": "20200115", "FrameOfReferenceUID": today_frame}
    made = SimpleNamespace(
        planning=planning,
        ct=series(planning / "study" / "ct", ct, ct_origin, (2, 2, 3), "CT", PatientPosition=position),
        us=series(planning / "study" / "us" / "1", scan(), SeriesNumber=2),
        structures=structure_set(planning / "rt" / "RS.dcm", structures),
        plan=plan(planning / "rt" / "RP.dcm", position),
        today=series(folder / "today", scan(SHIFT, 1), ORIGIN + today_offset, PatientPosition=position, **later),
    )
    save(planning / "rt" / "RD.dcm", uid.RTDoseStorage, "RTDOSE", pixels=np.ones((4, 4), np.uint16))
    save(made.us / "capture.dcm", uid.SecondaryCaptureImageStorage, "US", pixels=np.ones((6, 8), np.uint8))
    (planning / "export.log").touch()
    (planning / "study" / "notes.txt").write_text("Exported for a test.")
    return made
