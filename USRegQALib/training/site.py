"""A site's own model: bounds calibrated, and classifiers fitted, on its trusted registrations."""

import json
import os
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from USRegQALib.errors import InputError
from USRegQALib.io.atomic import whole_file
from USRegQALib.quality import models
from USRegQALib.registration.pair import Pair
from USRegQALib.settings import MOTIONS, Settings
from USRegQALib.training.calibration import LEAST_CASES, limits
from USRegQALib.training.classifiers import train_classifiers
from USRegQALib.training.protocol import Labelled, stepped_registrations
from USRegQALib.training.references import ReferenceComparison, TrustedCase, independent, site_bounds
from USRegQALib.training.report import TrainingReport

_LEAST_PATIENTS = 4
_DIRECTIONS = 4
_LEAST_OF_A_CLASS = 5
"""Good registrations, and poor ones, among those for training and among those for testing."""


def train_site_model(
    cases: Sequence[TrustedCase],
    out_path: str | os.PathLike[str],
    name: str = "site",
    seed: int = 0,
    progress: Callable[[str, float], None] | None = None,
) -> TrainingReport:
    """Write one model file for `site_model=`. Its bounds are never narrower than the shipped ones.

    Every case calibrates the bounds. Half of the patients train the classifiers, and the others test them.
    """
    patients = sorted({case.patient for case in cases})
    if len(patients) < _LEAST_PATIENTS:
        raise InputError(
            f"Training needs at least {_LEAST_PATIENTS} patients, and {LEAST_CASES} cases or more to confirm the "
            f"bounds; got {len(patients)} and {len(cases)}. Of a course, only the signed fractions count."
        )
    held_out = {patients[n] for n in np.random.default_rng(Settings(seed=seed).seed).permutation(len(patients))[1::2]}
    compared: list[ReferenceComparison] = []
    labelled: dict[str, list[Labelled]] = {motion: [] for motion in MOTIONS}
    for number, case in enumerate(cases):
        if progress:
            progress(f"Registering case {number + 1} of {len(cases)}", 0.9 * number / len(cases))
        try:
            _collect(case, case.patient in held_out, np.random.default_rng([seed, number]), compared, labelled)
        except InputError as error:
            raise InputError(f"Case {number + 1} (patient {case.patient}): {error}") from error

    if progress:
        progress("Fitting the classifiers", 0.9)
    n = len(compared[0].difference_mm)
    bounds, entry = site_bounds(compared, n), models.load(None, n).index["bounds"][f"{n}d"]
    few = ", too few to confirm 95 %" if bounds.still_needed else ""
    phrase = f'the site model "{name}" ({bounds.references} registrations{few})'
    phrase = phrase if bounds.references else f'simulated data (the site model "{name}" has no independent reference)'
    # Evidence becomes familiar only where something other than ourselves has shown the result to be right.
    familiar = limits([] if bounds.still_needed else [each.observed for each in independent(compared)], entry["limits"])
    own = {"widening": bounds.widening, "of": entry["id"], "limits": familiar}
    index = {"format_version": models.FORMAT_VERSION, "calibration": phrase, "bounds": {f"{n}d": own}}
    files: dict[str, bytes] = {}
    chosen, reports = {}, {}
    for motion, rows in labelled.items():
        kind, halves = (
            f"{n}d-{motion}",
            [[row for row in rows if (row.patient in held_out) == s] for s in (False, True)],
        )
        if min(sum(row.poor == poor for row in half) for half in halves for poor in (False, True)) < _LEAST_OF_A_CLASS:
            continue
        with suppress(InputError):  # Too few patients gave both kinds.
            trained = train_classifiers(halves[0], halves[1], seed)
            reports[kind] = trained.report
            if trained.report.useful:
                chosen[kind] = {"features": trained.features}
                files |= {f"{classifier}-{kind}": content for classifier, content in trained.onnx.items()}
    with whole_file(out_path) as path, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(models.INDEX, json.dumps(index | {"classifiers": chosen}, indent=1))
        for stem, content in files.items():
            archive.writestr(f"{stem}.onnx", content)
    training = tuple(patient for patient in patients if patient not in held_out)
    return TrainingReport(phrase, training, tuple(sorted(held_out)), reports, bounds)


def _collect(
    case: TrustedCase,
    held_out: bool,
    rng: np.random.Generator,
    compared: list[ReferenceComparison],
    labelled: dict[str, list[Labelled]],
) -> None:
    """Add one case's comparison with its reference, and its stepped registrations."""
    fixed, moving, target = case.load()
    if compared and fixed.dimensions != len(compared[0].difference_mm):
        raise InputError("2D and 3D cases need a model each.")
    compared.append(
        found := ReferenceComparison.of(case, Pair.of(fixed, moving, target, case.fixed_to_moving, Settings()))
    )
    trusted = case.fixed_to_moving
    if np.isnan(found.observed.error_deg):
        # A shift alone is no place to step away from, but it can vouch for our own result.
        if found.observed.error_mm > Settings.tolerance_mm:
            return
        trusted = found.ours
    for motion in MOTIONS:
        pair = Pair.of(fixed, moving, target, trusted, Settings(motion=motion))
        labelled[motion] += stepped_registrations(
            case.patient, pair, rng, directions=_DIRECTIONS, bootstraps=Settings.bootstraps * held_out, within_mm=3.0
        )
