"""Results built by hand, for testing what is done with a result apart from how it was found."""

import numpy as np

from USRegQALib import Result, Settings, Verdict
from USRegQALib.records.provenance import Origin, Provenance
from USRegQALib.records.registration import RegistrationRecord


def made_result(fixed_to_moving, centre_lps=(0, 0, 0), **changes):
    fields = {
        "fixed_to_moving": np.array(fixed_to_moving, float),
        "centre_lps": np.array(centre_lps, float),
        "axes_lps": np.eye(3),
        "patient_axes": True,
        "settings": Settings(),
        "assessed": False,
        "metric": 0.8,
        "iterations": 7,
        "stop_reason": "converged",
        "verdict": Verdict.ACCEPT,
        "reasons": ("The match is clear.",),
        "dispersion_mm": 0.1,
        "error_bound_mm": 1.0,
        "rotation_bound_deg": 2.0,
        "calibration": "simulated data",
    }
    return Result(**fields | changes)


def made_provenance(**hashes):
    return Provenance.of(Origin(hashes))


def made_record(result, couch=None, **hashes):
    return RegistrationRecord(found=result, couch=couch, provenance=made_provenance(**hashes))
