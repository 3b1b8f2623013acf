"""Register ultrasound to a planning scan, and judge whether the result can be trusted.

The public names load on first use, so that importing the package costs Slicer's start-up nothing.
"""

import os
from importlib import import_module
from typing import Any

# onnxruntime reports to its maker over the network unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__version__ = "0.1.0"

_HOMES = {
    "Box": "imaging.target",
    "ConstancyProtocol": "radiotherapy.constancy.protocol",
    "Couch": "radiotherapy.couch",
    "Course": "course.course",
    "Fan": "imaging.geometry",
    "Grid": "imaging.geometry",
    "Image": "imaging.image",
    "ImagePair": "workflows.inputs",
    "InputError": "errors",
    "PairFiles": "workflows.inputs",
    "Protocol": "radiotherapy.commissioning.protocol",
    "Result": "result",
    "Settings": "settings",
    "SiteSettings": "io.site",
    "Tracker": "tracking.tracker",
    "Verdict": "result",
    "assess": "engine",
    "assess_pair": "workflows.pair",
    "commission": "radiotherapy.commissioning.run",
    "commission_pair": "workflows.pair",
    "constancy": "radiotherapy.constancy.measure",
    "constancy_pair": "workflows.constancy",
    "export_registration": "workflows.outputs",
    "hand_over": "workflows.track",
    "open_course": "workflows.course.folder",
    "open_sequence": "io.sequence",
    "read_beam_on": "io.beam",
    "read_image": "io.images",
    "read_landmarks": "io.landmarks",
    "read_record": "records.files",
    "read_result": "records.files",
    "read_site": "io.site",
    "read_study": "records.files",
    "read_target": "io.targets",
    "read_transform": "io.transforms",
    "register": "engine",
    "register_pair": "workflows.pair",
    "report_html": "workflows.outputs",
    "run_batch": "workflows.batch",
    "run_course": "workflows.course.run",
    "save_record": "workflows.outputs",
    "sign_file": "workflows.outputs",
    "track_recording": "workflows.track",
    "train": "workflows.train",
    "with_plan": "io.dicom.rt.plan",
    "write_image": "io.images",
    "write_result": "records.folder",
    "write_transform": "io.transforms",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_HOMES]
