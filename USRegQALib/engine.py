"""`register` and `assess`: the one engine behind the panel, the console and the command."""

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numpy.typing import ArrayLike

from USRegQALib.arrays import Array
from USRegQALib.imaging import rigid
from USRegQALib.imaging.fingerprint import Fingerprint
from USRegQALib.imaging.headers import HeaderFindings
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.target import Box, Target
from USRegQALib.quality import models
from USRegQALib.quality.judge import judge
from USRegQALib.registration import methods, optimiser
from USRegQALib.registration.body import body_of
from USRegQALib.registration.local import register_locally
from USRegQALib.registration.match import Match, log_likelihood_ratio, match
from USRegQALib.registration.ncc import ncc_at
from USRegQALib.registration.optimiser import Optimum
from USRegQALib.registration.pair import Pair
from USRegQALib.result import Result
from USRegQALib.settings import Settings

Progress = Callable[[str, float], None]

_SAME_FRAME_MM = 80.0
"""A transform that shifts further than this ties two frames together, and the identity says nothing."""


def register(
    fixed: Image,
    moving: Image,
    target: Target | None = None,
    *,
    method: str = Settings.method,
    motion: str = Settings.motion,
    initial: ArrayLike | None = None,
    tolerance_mm: float = Settings.tolerance_mm,
    tolerance_deg: float = Settings.tolerance_deg,
    quality: bool = Settings.quality,
    seed: int = Settings.seed,
    margin_mm: float = Settings.margin_mm,
    search_mm: float = Settings.search_mm,
    bootstraps: int = Settings.bootstraps,
    site_model: str | PathLike[str] | None = None,
    patch_network: str | PathLike[str] | None = None,
    progress: Progress | None = None,
    **unknown: Any,
) -> Result:
    """Find where the planning image's target lies in today's image, and judge the answer.

    Args:
        fixed: The planning image.
        moving: Today's image.
        target: A mask or a box in the planning image. Without one the whole view is aligned, and the verdict is at
            best "review".
        method: "auto", an exhaustive search; "ncc", Shams's local registration; or "cnn", Zhu's similarity.
        motion: "rigid" or "translation".
        initial: A 4x4 fixed-to-moving matrix in LPS to start from, in place of the identity.
        tolerance_mm: The largest error bound that is accepted.
        tolerance_deg: The largest rotation bound at which the rotation counts as determined.
        quality: False skips the verdict and the bounds.
        seed: Draws the bootstrap's replicates. The transform and the verdict do not depend on it.
        margin_mm: How much of the target's surroundings may take part.
        search_mm: How far the search reaches from the start, each way along each axis.
        bootstraps: The number of replicates behind the dispersion.
        site_model: A model from `usregqa train`, in place of the shipped classifiers and calibration.
        patch_network: Your own ONNX patch network for method="cnn".
        progress: Called with a stage and the share done.
    """
    settings, report = _settings(locals()), progress or _silent
    report("Preparing the images", 0.0)
    pair = Pair.as_scanned(fixed, moving, target, initial, settings)
    model = models.load(settings.site_model, fixed.dimensions) if settings.quality else None
    report("Registering", 0.2)
    found = methods.BY_NAME[settings.method](pair, settings)
    result = unjudged(pair, settings, pair.reference.region.transform(found.optimum.pose), found.optimum)
    result = replace(result, headers=HeaderFindings.of(fixed, moving, target))
    if model is None or found.body is None:
        return result
    report("Judging the result", 0.7)
    return judge(result, found.pair, found.body, model, found.replicates)


def assess(
    fixed: Image,
    moving: Image,
    fixed_to_moving: ArrayLike,
    target: Target | None = None,
    *,
    motion: str = Settings.motion,
    tolerance_mm: float = Settings.tolerance_mm,
    tolerance_deg: float = Settings.tolerance_deg,
    seed: int = Settings.seed,
    margin_mm: float = Settings.margin_mm,
    search_mm: float = Settings.search_mm,
    bootstraps: int = Settings.bootstraps,
    site_model: str | PathLike[str] | None = None,
    progress: Progress | None = None,
    **unused: Any,
) -> Result:
    """Judge someone else's 4x4 fixed-to-moving matrix in LPS, which the result holds unchanged.

    Args:
        fixed: The planning image.
        moving: Today's image.
        fixed_to_moving: The transform to judge.
        target: A mask or a box in the planning image. Without one the verdict is at best "review".
        motion: "translation" if the transform claims no rotation.
        tolerance_mm: The largest error bound that is accepted.
        tolerance_deg: The largest error of the rotation that is accepted.
        seed: Draws the bootstrap's replicates. The verdict does not depend on it.
        margin_mm: How much of the target's surroundings may take part.
        search_mm: How far the search for a better alignment reaches, each way along each axis.
        bootstraps: The number of replicates behind the dispersion.
        site_model: A model from `usregqa train`, in place of the shipped classifiers and calibration.
        progress: Called with a stage and the share done.
        unused: The other options of `register` are checked and recorded, so that one set of options serves both.
    """
    settings, report = _settings(locals() | {"quality": True}), progress or _silent
    report("Preparing the images", 0.0)
    matrix = rigid.checked(fixed_to_moving, "The transform")
    pair = Pair.of(fixed, moving, target, matrix, settings)
    model = models.load(settings.site_model, fixed.dimensions)
    report("Searching for other alignments", 0.2)
    found = _second_opinion(pair, settings)
    ncc = float(ncc_at(found.correlation_map.moving, pair.reference.descriptor_samples, pair.start[None])[0][0])
    result = unjudged(pair, settings, matrix, Optimum(pair.start, ncc, 0, "assessed, not optimised"), assessed=True)
    result = replace(result, headers=HeaderFindings.of(fixed, moving, target))
    report("Judging the transform", 0.7)
    return judge(result, pair, body_of(found, pair.targeted), model)


def local_result(pair: Pair, start: Array, settings: Settings) -> Result:
    """Shams's registration from the pose `start`, unjudged."""
    reference = pair.reference
    optimum = register_locally(reference, pair.moving.volume, start)
    return unjudged(pair, settings, reference.region.transform(optimum.pose), optimum)


def warm_up() -> None:
    """Compile or load every kernel and model, so that the first real registration is as quick as the rest."""
    voxels = np.random.default_rng(0).integers(256, size=(24, 24, 24))
    for each in (voxels.astype(np.uint8), voxels[0].astype(np.float32)):
        image = Image.from_array(each, 1.5)
        for target in (Box(np.eye(4), np.full(3, 50)), Image(np.ones(image.voxels.shape, np.uint8), image.geometry)):
            register(image, image, target, method="ncc", search_mm=5, bootstraps=5)
    if stamp := _stamp():
        with suppress(OSError):
            stamp.touch()


def is_compiled() -> bool:
    """Whether `warm_up` will find the kernels ready, or first take some seconds to compile them."""
    return bool(optimiser.maximise_ncc.signatures or ((stamp := _stamp()) and stamp.exists()))


def _stamp() -> Path | None:
    """The file that `warm_up` leaves beside the kernels' machine code, if there is a place to keep that."""
    folder, changed = optimiser.maximise_ncc.stats.cache_path, Path(optimiser.__file__).stat().st_mtime_ns
    return folder and Path(folder, f"compiled-{sys.implementation.cache_tag}-{numba.__version__}-{changed}")


def _settings(arguments: dict[str, Any]) -> Settings:
    """From a call's arguments. Keywords that the signature does not name are among them, to be refused by name."""
    others = arguments.get("unknown") or arguments.get("unused") or {}
    return Settings.of(others | {name: arguments[name] for name in arguments.keys() & Settings.__annotations__})


def _second_opinion(pair: Pair, settings: Settings) -> Match:
    """The best match, sought without the given transform's help as well as around it."""
    region, given = pair.reference.region, pair.start
    identity, unrotated = region.frame_to_lps, given.copy()
    # Slices that the transform brings into one plane must stay in it.
    if region.dimensions == 3 or identity[:3, 2] @ given[:3, 2] > np.cos(np.radians(1)):
        unrotated[:3, :3] = identity[:3, :3]
    starts = [unrotated, given] if rigid.difference(unrotated, given, np.zeros(3))[1] > 3 else [given]
    shift_mm, rotation_deg = rigid.difference(identity, unrotated, np.zeros(3))
    if settings.search_mm / 3 < shift_mm < _SAME_FRAME_MM and rotation_deg < 1:
        plain = unrotated.copy()
        plain[:3, 3] += region.axes_lps.T @ region.axes_lps @ (identity - unrotated)[:3, 3]
        starts.insert(0, plain)
    found = [match(pair.reference, pair.moving, start, settings.search_mm) for start in starts]
    noise = max(each.search.noise for each in found)

    def merit(rank: int) -> float:
        # What the transform adds must earn its place, by a factor of e^2 in likelihood; a cut-off search loses ties.
        best = found[rank].best
        height = float(log_likelihood_ratio(best.optimum.ncc, best.overlap, noise))
        return (0.8 if found[rank].on_edge else 1) * height - 2 * rank

    return found[max(range(len(found)), key=merit)]


def unjudged(
    pair: Pair, settings: Settings, fixed_to_moving: Array, optimum: Optimum, assessed: bool = False
) -> Result:
    region = pair.reference.region
    patient_axes = pair.reference.scan.image.patient_axes and pair.moving.image.patient_axes
    return Result(
        fixed_to_moving,
        region.centre_lps,
        region.reported_axes(pair.reference.scan.image),
        patient_axes,
        settings,
        assessed,
        float(optimum.ncc),
        int(optimum.iterations),
        optimum.stop_reason,
        fingerprints={"fixed": Fingerprint.of(pair.reference.scan.image), "moving": Fingerprint.of(pair.moving.image)},
    )


def _silent(stage: str, fraction: float) -> None:
    pass
