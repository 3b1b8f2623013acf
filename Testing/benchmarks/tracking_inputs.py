"""Sessions as a clinic may draw or load them: generous targets, standing patterns, wires, and frames that are wrong."""

import hashlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from USRegQALib import Image
from USRegQALib.imaging import rigid
from USRegQALib.imaging.resample import resample
from USRegQALib.phantom import faults, targets
from USRegQALib.phantom.pairs import Case, centre_of
from USRegQALib.phantom.probe import noise
from USRegQALib.phantom.session import Script, Session, pelvis_session
from USRegQALib.phantom.wires import wire_case

SPACING_MM = {2: 0.4, 3: 1.0}
TIERS = ("ordinary", "hard", "sliding")
FOLDER = Path(tempfile.gettempdir()) / "usregqa-sessions"
_SOME_FRAMES = (1, 2, 3, 4, 6, 8, 11, 13, 23, 28, 30, 38)


@dataclass(frozen=True)
class Run:
    """The first frame is the reference. Without poses, no later frame may be a position."""

    frames: list[Image]
    target: object
    poses: np.ndarray | None = None
    disturbed: np.ndarray | None = None


def kept(session: Session) -> Session:
    """The same session, saved in `FOLDER` for later runs. Its frames must all lie on one grid or fan.

    One frame, which the script's gas crosses, is simulated each time. It names the file, so a changed phantom shows.
    """
    witness, script = session.frame(len(session) * 9 // 20), session.script
    name = hashlib.sha256()
    for each in (witness.voxels, session.poses, script.gas_mm, script.contact, script.persistence):
        name.update(each.tobytes())
    path = FOLDER / f"{name.hexdigest()[:24]}.npy"
    if not path.exists():
        FOLDER.mkdir(exist_ok=True)
        np.save(partial := path.with_suffix(".part.npy"), [session.frame(n).voxels for n in range(len(session))])
        partial.replace(path)
    voxels = np.load(path)
    return replace(session, frame=lambda index: replace(witness, voxels=voxels[index]))


def runs(first: int, count: int, dimensions: int) -> Iterator[tuple[str, Run]]:
    """Each row's name with one of its runs, for so many patients of the three tiers in turn."""
    other = None
    for patient in range(first, first + count):
        tier, rng = TIERS[patient % 3], np.random.default_rng(patient)
        session = kept(pelvis_session(patient, tier, dimensions, SPACING_MM[dimensions]))
        frames = [session.frame(index) for index in range(len(session))]
        plain = Run(frames, session.target, session.poses, session.script.disturbed)
        case = Case(frames[0], frames[0], session.target, np.eye(4), centre_of(session.target))
        gland = "sliding gland" if tier == "sliding" else "dragging gland"
        yield f"Contour, {gland}", plain
        yield f"PTV of 7 mm, {gland}", replace(plain, target=targets.grown(case, 7))
        yield f"PTV of 12 mm, {gland}", replace(plain, target=targets.grown(case, 12))
        yield f"Box 6 mm outside, {gland}", replace(plain, target=targets.box_around(case, 6))

        grey_levels = rng.uniform(35, 90)
        pairs = (replace(case, moving=frame) for frame in frames)
        arcs = [faults.with_reverberation(pair, np.random.default_rng([patient, 1]), grey_levels) for pair in pairs]
        yield "Reverberation of 35 to 90 grey levels", replace(plain, frames=[pair.moving for pair in arcs])
        clutter = 20 + rng.uniform(12, 45) * _speckle(frames[0], rng)
        cluttered = [_showing(frame, frame.voxels + clutter) for frame in frames]
        yield "Standing clutter of 12 to 45 grey levels", replace(plain, frames=cluttered)
        for number in (2 * patient, 2 * patient + 1):
            yield "Rows of wires", _wires(number, dimensions)

        some = [frames[index] for index in _SOME_FRAMES]
        wrong = {
            kind.capitalize(): [faults.badly_exported(frame, kind, rng) for frame in some]
            for kind in faults.BAD_EXPORTS
        }
        wrong["Zoomed by 10 or 20 %, same header"] = [_zoomed(frame, case.centre_lps, rng) for frame in some]
        wrong["Pure speckle"] = [_showing(frame, 90 + 30 * _speckle(frame, rng)) for frame in some]
        if other:
            wrong["Another patient"] = [replace(frames[0], voxels=frame.voxels) for frame in other]
        for name, bad in wrong.items():
            yield name, Run([frames[0], *bad], session.target)
        other = frames


def drift_under_clutter(patient: int, dimensions: int, *, keep: bool = True) -> Run:
    """Still for two frames, then 0.4 mm further in each. Most patients' speckle is renewed every 1 or 4 frames."""
    rng, path_mm = np.random.default_rng(patient), np.r_[0, 0, np.arange(12) * 0.4]
    direction, ones = rng.normal(size=3) * (dimensions == 3, 1, 1), np.ones(len(path_mm))
    motions = np.array([rigid.compose(direction / np.linalg.norm(direction) * mm) for mm in path_mm])
    script, life = (
        Script(motions, np.full((len(ones), 2), np.nan), 0, ones, 0.95 * ones),
        (1, 1, 4, np.inf)[patient % 4],
    )
    tier, spacing_mm = TIERS[patient % 3], SPACING_MM[dimensions]
    session = pelvis_session(patient, tier, dimensions, spacing_mm, speckle_life=life, script=script)
    frames = list(map((kept(session) if keep else session).frame, range(len(session))))
    clutter = 20 + rng.uniform(5, 45) * _speckle(frames[0], rng)
    return Run([_showing(frame, frame.voxels + clutter) for frame in frames], session.target, session.poses)


def _speckle(like: Image, rng: np.random.Generator) -> np.ndarray:
    return noise(rng, like.voxels.shape, rng.uniform(0.5, 1.5) / like.spacing_mm[0])


def _showing(frame: Image, values: np.ndarray) -> Image:
    """Those values in the frame's field of view."""
    return replace(frame, voxels=(values.clip(1, 255) * (frame.voxels > 0)).astype(np.uint8))


def _zoomed(frame: Image, centre_lps: np.ndarray, rng: np.random.Generator) -> Image:
    """About the target, along one axis or all."""
    axes = np.eye(4)[rng.integers(frame.dimensions)] if rng.random() < 0.5 else np.arange(4) < frame.dimensions
    zoom = np.diag(1 + rng.choice([-0.2, -0.1, 0.1, 0.2]) * axes)
    voxels = resample(frame, frame.geometry, frame.size, rigid.compose(centre_lps) @ zoom @ rigid.compose(-centre_lps))
    return replace(frame, voxels=np.nan_to_num(voxels).astype(np.uint8))


def _wires(number: int, dimensions: int) -> Run:
    """The phantom creeps, and jumps along its rows in every third frame. In half the runs no speckle remains."""
    case, rng = wire_case(number, dimensions, SPACING_MM[dimensions]), np.random.default_rng(number)
    kept, shift_mm, fixed = rng.choice([0, rng.uniform(0.3, 1)]), np.zeros(3), case.fixed
    frames, poses = [fixed], [np.eye(4)]
    for index in range(10):
        shift_mm = rng.uniform(-1, 1, 3) * (14, 3, 3) if index % 3 == 2 else shift_mm + rng.normal(0, 0.3, 3)
        poses.append(rigid.compose(shift_mm * (np.arange(3) < dimensions)))
        back = np.linalg.inv(poses[-1])
        old = resample(fixed, fixed.geometry, fixed.size, back)
        new = resample(case.moving, fixed.geometry, fixed.size, case.fixed_to_moving @ back)
        voxels = np.nan_to_num(kept * old + (1 - kept) * new, nan=55) + rng.normal(0, 2, old.shape)
        frames.append(replace(fixed, voxels=voxels.astype(np.float32)))
    return Run(frames, case.target, np.array(poses), np.zeros(len(frames), bool))
