"""The figures of tracking: python Testing/benchmarks/tracking.py PART.

The parts are speed, memory, cine, accuracy, inputs and calibrate. `tracking/thresholds.py` names the patients that the
tracker was tuned on. Accuracy is measured on patients 7240-7259 and on up to four RESECT cases kept for tests, and the
awkward inputs on patients from 7604.
"""

import argparse
import gc
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import PIL.Image

ROOT = Path(__file__).parents[2]
sys.path[:0] = [str(ROOT), str(ROOT / "Testing")]

import peers  # noqa: E402
import sequence_files  # noqa: E402
import tracking_inputs  # noqa: E402

from USRegQALib import Tracker, read_image  # noqa: E402
from USRegQALib.imaging import rigid  # noqa: E402
from USRegQALib.phantom.pairs import on_grid  # noqa: E402
from USRegQALib.phantom.session import moved_session, pelvis_session  # noqa: E402
from USRegQALib.tracking.settings import TrackingSettings  # noqa: E402
from USRegQALib.tracking.thresholds import SPREAD_FLOORS  # noqa: E402

RESECT = ROOT.parent / "shared" / "data" / "resect"
GRID_MM = {2: 0.4, 3: 0.6}


def tier_of(patient):
    return ("ordinary", "hard")[patient % 2]


def frames_of(session):
    return [session.frame(index) for index in range(len(session))]


def converted(fans, target, spacing_mm):
    centre = target.geometry.to_lps((target.size - 1) / 2)
    return [on_grid(fan, spacing_mm, centre) for fan in fans]


def track(session, frames):
    """A column for each figure, a row for each frame after the reference."""
    tracker = Tracker(frames[0], session.target)
    results = [tracker.update(frame, index) for index, frame in enumerate(frames) if index]
    centre, clear = tracker.trace.centre_lps, ~session.script.disturbed[1:]
    accepted = np.array([result.verdict == "accept" for result in results])
    errors = [
        rigid.difference(r.fixed_to_moving, pose, centre) for r, pose in zip(results, session.poses[1:], strict=True)
    ]
    jumps = np.linalg.norm(np.diff(session.poses @ np.append(centre, 1), axis=0), axis=1) > 10
    returns = np.flatnonzero(clear & (jumps | np.r_[False, ~clear[:-1]]))
    return {
        "accepted": accepted,
        "clear": clear,
        "errors": np.array(errors),
        "bounds": np.array([(result.error_bound_mm, result.rotation_bound_deg) for result in results]),
        "spreads": np.array(
            [[r.features.get(n, np.inf) for n in ("shift_spread_mm", "turn_spread_deg")] for r in results]
        ),
        "shifts": np.array([result.shift_lps_mm for result in results]),
        "back": np.array([accepted[first : first + 2].any() for first in returns]),
    }


def pelvis_runs(first, count_3d, count_2d):
    runs = defaultdict(list)
    for dimensions, count in ((3, count_3d), (2, count_2d)):
        for patient in range(first, first + count):
            session = tracking_inputs.kept(pelvis_session(patient, tier_of(patient), dimensions, None))
            fans = frames_of(session)
            for kind, frames in (("fan", fans), ("grid", converted(fans, session.target, GRID_MM[dimensions]))):
                runs[f"{dimensions}D {tier_of(patient)}, {kind}"].append(track(session, frames))
    return runs


def pooled(runs):
    return {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}


def accuracy(patients=20):
    runs = pelvis_runs(7240, 4 * patients // 5, patients)
    for dimensions in ("3D", "2D"):
        runs[f"{dimensions}, all"] = [
            run for name, some in runs.items() if name[:3] == f"{dimensions} " for run in some
        ]
    for case in (8, 18, 25, 26)[: patients // 2] if RESECT.is_dir() else ():
        session = tracking_inputs.kept(moved_session(read_image(RESECT / f"Case{case}.nii.gz"), case))
        runs["RESECT, moved"].append(track(session, frames_of(session)))
    print(
        "| Sessions | Runs | Undisturbed accepted | Disturbed accepted | Error, 95th percentile | Largest error ",
        end="",
    )
    print("| Back in two frames | Bound covers: shift, rotation |\n" + "|---" * 8 + "|")
    for name in sorted(filter(runs.get, runs)):
        all_ = pooled(runs[name])
        accepted, clear = all_["accepted"], all_["clear"]
        errors = all_["errors"][accepted]
        covered = (errors <= all_["bounds"][accepted]).mean(axis=0)
        print(
            f"| {name} | {len(runs[name])} | {accepted[clear].mean():.1%} | {accepted[~clear].mean():.0%} "
            f"| {np.percentile(errors[:, 0], 95):.2f} mm | {errors[:, 0].max():.2f} mm "
            f"| {all_['back'].sum()} of {len(all_['back'])} | {covered[0]:.1%}, {covered[1]:.1%} |"
        )
    print("\n| Fan against grid | Frames | Median | 95th percentile | Largest |\n" + "|---" * 5 + "|")
    for name in sorted(name.removesuffix(", fan") for name in runs if name.endswith("fan")):
        fan, grid = (pooled(runs[f"{name}, {kind}"]) for kind in ("fan", "grid"))
        gaps = np.linalg.norm(fan["shifts"] - grid["shifts"], axis=1)[fan["accepted"] & grid["accepted"]]
        print(f"| {name} | {len(gaps)} |", *(f"{mm:.2f} mm |" for mm in np.percentile(gaps, (50, 95, 100))))


def inputs(patients=36):
    """A frame is wrong if it is accepted and over the tolerance off, or accepted where it can have no position."""
    print("| Input | Frames | Wrong | Largest error | Undisturbed accepted | Of those within 1.5 mm of rest ", end="")
    print("| Bound covers |\n" + "|---" * 7 + "|")
    for dimensions, count in ((2, patients), (3, patients // 3)):
        rows = defaultdict(list)
        for name, run in tracking_inputs.runs(7604, count, dimensions):
            tracker = Tracker(run.frames[0], run.target)
            centre = tracker.trace.centre_lps
            for index, frame in enumerate(run.frames[1:], 1):
                result, error_mm, moved_mm, clear = tracker.update(frame, index), np.inf, np.inf, False
                if run.poses is not None:
                    error_mm = rigid.difference(result.fixed_to_moving, run.poses[index], centre)[0]
                    moved_mm, clear = rigid.difference(np.eye(4), run.poses[index], centre)[0], not run.disturbed[index]
                rows[name].append((result.verdict == "accept", clear, moved_mm, error_mm, result.error_bound_mm))
        for name, row in sorted(rows.items(), key=lambda item: (np.isinf(item[1][0][3]), item[0])):
            accepted, clear, moved_mm, error_mm, bound_mm = map(np.array, zip(*row, strict=True))
            cells = [len(row), np.count_nonzero(error_mm[accepted] > TrackingSettings.tolerance_mm), "", "", "", ""]
            if clear.any():
                shares = accepted[clear], accepted[clear & (moved_mm < 1.5)], (error_mm <= bound_mm)[accepted]
                cells[2:] = f"{error_mm[accepted].max():.1f} mm", *(f"{each.mean():.1%}" for each in shares)
            print(f"| {dimensions}D: {name} |", *(f"{cell} |" for cell in cells), flush=True)


def calibrate():
    """The factors that cover 97.5 % in every group: frames of one patient err together, so 95 % would fall short."""
    factors = []
    for name, runs in pelvis_runs(7100, 12, 30).items():
        all_ = pooled(runs)
        ratios = (all_["errors"] / (all_["spreads"] + SPREAD_FLOORS))[np.isfinite(all_["bounds"][:, 0])]
        factors.append(np.percentile(ratios, 97.5, axis=0))
        print(f"{name}: {len(ratios)} frames, {factors[-1].round(2)}")
    print(f"BOUND_FACTORS = {tuple(np.max(factors, axis=0).round(1).tolist())}")


def timed(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return 1e3 * (time.perf_counter() - start)


def speed():
    """SimpleITK starts at the true pose of the frame before, and is timed on clear frames that do not jump."""
    print("| Frames | Ours, steady | Ours, whole session | SimpleITK | Ratio, steady | Ratio, whole session |")
    print("|---" * 6 + "|")
    for dimensions, spacing_mm in ((3, 0.6), (3, 1.0), (2, 0.4)):
        ours, steady, theirs = [], [], []
        for patient in (7200, 7201):
            session = pelvis_session(patient, tier_of(patient), dimensions, spacing_mm)
            frames = frames_of(session)
            Tracker(frames[0], session.target).update(frames[8])
            tracker = Tracker(frames[0], session.target)
            times = [np.nan, *(timed(tracker.update, frame) for frame in frames[1:])]
            ours += times[1:]
            for index in (2, 4, 6, 9, 11, 14, 23, 30, 35, 38):
                run = peers.prepare_simpleitk(frames[0], frames[index], session.target, session.poses[index - 1])
                steady.append(times[index])
                theirs.append(timed(run))
        means = np.mean(steady), np.mean(ours), np.mean(theirs)
        cells = [*(f"{ms:.1f} ms" for ms in means), *(f"{means[2] / ms:.1f}x" for ms in means[:2])]
        print(f"| {dimensions}D, {spacing_mm} mm |", *(f"{cell} |" for cell in cells))


def memory():
    """Python's and NumPy's allocations. The trace's share is what is freed by dropping it."""
    session = pelvis_session(7200)
    frames = frames_of(session)
    # The whole script now and then, so that searches are in the count, and its quiet start between.
    order = [index for lap in range(2500) for index in (range(40) if lap % 100 == 0 else range(1, 5))]
    tracker = Tracker(frames[0], session.target)
    tracker.update(frames[8], 0)
    tracemalloc.start()
    print("| Frames | Held beside the trace | The trace | Peak |\n" + "|---" * 4 + "|")
    trace_bytes = 0
    for count, index in enumerate(order[:10_000], 1):
        tracker.update(frames[index], count)
        if count in (100, 1000, 10_000):
            gc.collect()
            held, peak = tracemalloc.get_traced_memory()
            tracker.trace = replace(tracker.trace)
            rest = tracemalloc.get_traced_memory()[0]
            trace_bytes += held - rest
            print(f"| {count} |", *(f"{size / 1e6:.2f} MB |" for size in (rest, trace_bytes, peak)))


def cine():
    """The whole command on 5,000 frames of 520 x 520 pixels, swaying through the excursion and back."""
    import resource

    session = pelvis_session(7200, dimensions=2, spacing_mm=0.2, frames=200)
    sway = np.array([session.frame(index).voxels[0] for index in range(70)])
    with tempfile.TemporaryDirectory() as folder:
        path, mask = Path(folder) / "cine.dcm", Path(folder) / "gland.png"
        PIL.Image.fromarray(session.target.voxels[0]).save(mask)
        dataset = sequence_files.cine(sway[:2], FrameTime=33.3, PixelSpacing=[0.2, 0.2], NumberOfFrames=5000)
        del dataset.PixelData
        with sequence_files.save(dataset, path).open("ab") as file:
            file.write(b"\xe0\x7f\x10\x00OB\0\0" + (5000 * sway[0].size).to_bytes(4, "little"))
            file.writelines(sway[69 - abs(index % 138 - 69)].tobytes() for index in range(5000))
        command = [sys.executable, "-m", "USRegQALib", "track", path, "--target", mask, "--out", folder]
        seconds = timed(lambda: subprocess.run(command, cwd=ROOT, check=True)) / 1e3
        peak_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3
        size_mb = path.stat().st_size / 1e6
        print(f"{size_mb:.0f} MB in {seconds:.1f} s: {5000 / seconds:.0f} frames/s, peak {peak_mb:.0f} MB")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, memory, cine, accuracy, inputs, calibrate)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, default="speed")
    parser.add_argument("patients", nargs="?", type=int, help="for accuracy and inputs: how many in 2D; 3D has fewer")
    given = parser.parse_args()
    parts[given.part](*filter(None, [given.patients]))
