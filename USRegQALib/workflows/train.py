"""From a manifest of a site's trusted registrations to its model and that model's report."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.target import Target
from USRegQALib.io.atomic import check_replaceable, whole_files, write_text
from USRegQALib.io.hashes import file_hash, hashed
from USRegQALib.io.lock import locked
from USRegQALib.io.manifest import BadRow, Entry, read_manifest
from USRegQALib.io.reading import PathLike
from USRegQALib.io.transforms import holds_dicom, read_transform
from USRegQALib.records.provenance import Origin, Provenance
from USRegQALib.reports.training import training_report
from USRegQALib.training.report import TrainingReport
from USRegQALib.workflows.inputs import PairFiles

MODEL, REPORT = FILES = ("site-model.zip", "report.html")


def train(
    manifest: PathLike,
    out: PathLike,
    *,
    name: str = "site",
    seed: int = 0,
    spacing_mm: float | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> TrainingReport:
    """Write site-model.zip and report.html into the folder `out`. `spacing_mm` serves rows that give none.

    Every row needs a patient and a transform. The figures returned are from the patients that were held out.
    """
    if not (find_spec("sklearn") and find_spec("skl2onnx")):
        raise InputError('Training needs scikit-learn and skl2onnx: run pip install ".[train]" in the checkout.')
    from USRegQALib.training.site import TrustedCase, train_site_model

    # Training takes minutes, so whatever can be refused now is.
    with hashed({"manifest": manifest}) as hashes:
        entries = [entry.with_default_spacing(spacing_mm) for entry in _entries(manifest)]
    files = {path for each in entries for path in (*each.image_files.values(), each.transform) if path}
    if missing := sorted(path for path in files if not path.exists()):
        raise InputError(f"{manifest} names {len(missing)} file(s) that do not exist, such as {missing[0]}.")
    cases = [TrustedCase(each.patient, partial(_images, each), _transform(each)) for each in entries]
    check_replaceable([Path(out, file) for file in FILES], [manifest, *files])
    with locked(Path(out), wait_s=0), whole_files(out) as staging:
        found = train_site_model(cases, staging / MODEL, name, seed, progress)
        provenance = Provenance.of(Origin(hashes), {"site model": file_hash(staging / MODEL)})
        write_text(staging / REPORT, training_report(found, {"name": name, "seed": seed}, provenance))
    return found


def _entries(manifest: PathLike) -> list[Entry]:
    """Unlike a batch, training passes over no row: the model would rest on less than its owner thinks."""
    entries = []
    for row in read_manifest(manifest, required=("patient", "transform")):
        if isinstance(row, BadRow):
            raise InputError(row.error)
        entries.append(row)
    return entries


def _images(entry: Entry) -> tuple[Image, Image, Target | None]:
    pair = PairFiles.of(entry).read()
    return pair.fixed, pair.moving, pair.target


def _transform(entry: Entry) -> Array:
    """Only the images tell which way a DICOM registration runs."""
    path = Path(str(entry.transform))
    images = _images(entry)[:2] if holds_dicom(path) else ()
    return read_transform(path, *images, same_patient="same_patient" in entry.confirmed)
