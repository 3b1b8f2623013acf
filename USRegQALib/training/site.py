"""A site's own model: classifiers fitted, and bounds calibrated, on its trusted registrations."""

import json
import os
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.target import Target
from USRegQALib.io.atomic import whole_file
from USRegQALib.quality import models
from USRegQALib.registration.pair import Pair
from USRegQALib.settings import MOTIONS, Settings
from USRegQALib.training.calibration import LEAST_CASES, Observed, bounds_of, factors, limits, observe
from USRegQALib.training.classifiers import train_classifiers
from USRegQALib.training.protocol import Labelled, stepped_registrations
from USRegQALib.training.report import Coverage, TrainingReport

_LEAST_PATIENTS = 4
_DIRECTIONS = 4


@dataclass(frozen=True, eq=False)
class TrustedCase:
    patient: str
    load: Callable[[], tuple[Image, Image, Target | None]]
    """Gives the fixed image, the moving image and the target. One case is in memory at a time."""
    fixed_to_moving: Array


def train_site_model(
    cases: Sequence[TrustedCase],
    out_path: str | os.PathLike[str],
    name: str = "site",
    seed: int = 0,
    progress: Callable[[str, float], None] | None = None,
) -> TrainingReport:
    """Write one model file for `site_model=`. Half of the patients train and calibrate it; the others test it.

    Its bounds are never narrower than the shipped ones: trusted transforms that came from USRegQA itself would
    otherwise show no error at all.
    """
    patients = sorted({case.patient for case in cases})
    if len(patients) < _LEAST_PATIENTS:
        raise InputError(f"Training needs at least {_LEAST_PATIENTS} patients, to hold half out; got {len(patients)}.")
    held_out = {patients[n] for n in np.random.default_rng(Settings(seed=seed).seed).permutation(len(patients))[1::2]}
    observed: list[Observed] = []
    labelled: dict[str, list[Labelled]] = {motion: [] for motion in MOTIONS}
    n = 0
    for number, case in enumerate(cases):
        if progress:
            progress(f"Registering case {number + 1} of {len(cases)}", 0.9 * number / len(cases))
        try:
            n = _collect(case, n, case.patient in held_out, np.random.default_rng([seed, number]), observed, labelled)
        except InputError as error:
            raise InputError(f"Case {number + 1} (patient {case.patient}): {error}") from error

    if progress:
        progress("Fitting the classifiers", 0.9)
    shipped, calibration = models.load(None, n), [each for each in observed if each.patient not in held_out]
    entry = shipped.index["bounds"][f"{n}d"]
    before = np.array([entry["factor_mm"], entry["factor_deg"]])
    after = np.maximum(before, factors(shipped, n, calibration, 0.95))
    few = "" if len(calibration) >= LEAST_CASES else ", too few to confirm 95 %"
    phrase = f'the site model "{name}" ({len(calibration)} registrations{few})'
    own = {"widening": (after / before).tolist(), "of": entry["id"], "limits": limits(calibration, entry["limits"])}
    index = {"format_version": models.FORMAT_VERSION, "calibration": phrase, "bounds": {f"{n}d": own}}
    files: dict[str, bytes] = {}
    chosen, reports = {}, {}
    for motion, rows in labelled.items():
        kind = f"{n}d-{motion}"
        trained = train_classifiers(
            [row for row in rows if row.patient not in held_out], [row for row in rows if row.patient in held_out], seed
        )
        chosen[kind], reports[kind] = {"features": trained.features}, trained.report
        files |= {f"{classifier}-{kind}": content for classifier, content in trained.onnx.items()}
    with whole_file(out_path) as path, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(models.INDEX, json.dumps(index | {"classifiers": chosen}, indent=1))
        for stem, content in files.items():
            archive.writestr(f"{stem}.onnx", content)

    test = [each for each in observed if each.patient in held_out]
    errors = np.array([(each.error_mm, each.error_deg) for each in test])
    return TrainingReport(
        phrase,
        tuple(patient for patient in patients if patient not in held_out),
        tuple(sorted(held_out)),
        reports,
        Coverage.of(errors, bounds_of(models.load(os.fspath(out_path), n), n, test)),
        (float(after[0] / before[0]), float(after[1] / before[1])),
    )


def _collect(
    case: TrustedCase,
    dimensions: int,
    held_out: bool,
    rng: np.random.Generator,
    observed: list[Observed],
    labelled: dict[str, list[Labelled]],
) -> int:
    """Add one case's evidence and stepped registrations, and say whether it is 2D or 3D."""
    fixed, moving, target = case.load()
    if dimensions and fixed.dimensions != dimensions:
        raise InputError("2D and 3D cases need a model each.")
    for motion in MOTIONS:
        pair = Pair.of(fixed, moving, target, case.fixed_to_moving, Settings(motion=motion))
        labelled[motion] += stepped_registrations(
            case.patient, pair, rng, directions=_DIRECTIONS, bootstraps=Settings.bootstraps * held_out, within_mm=3.0
        )
    # Search from where a daily registration would start: the identity, unless the images' frames lie far apart.
    region = pair.reference.region
    near = np.abs((pair.start - region.frame_to_lps)[:3, 3]).max() < 0.75 * Settings.search_mm
    near &= np.allclose(pair.start[:3, :3], region.frame_to_lps[:3, :3], atol=0.25)
    daily = replace(pair, start=region.frame_to_lps) if near else pair
    observed.append(observe(case.patient, "site", daily, np.asarray(case.fixed_to_moving)))
    return fixed.dimensions
