"""The check sets, on which nothing is trained, tuned or calibrated."""

import json
from pathlib import Path

import numpy as np

from USRegQALib import read_image
from USRegQALib.io.manifest import read_manifest
from USRegQALib.phantom.pairs import Case

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
NAMES = ("check-pelvis", "check-course", "check-heads")


def check_cases(name, data=DATA):
    truths = json.loads((data / name / "truth.json").read_text())
    for entry in read_manifest(data / name / "cases.csv"):
        truth = truths[entry.case]
        images = (read_image(path) for path in (entry.fixed, entry.moving, entry.target))
        yield Case(*images, np.array(truth["fixed_to_moving_lps"]), np.array(truth["centre_lps"]))
