"""The figures of tracking without lasting speckle: python Testing/benchmarks/tracking_anatomy.py PART.

The parts are real, renewed, clutter and drift. Simulated patients are from 8400, whom nothing was tuned on. Times are
CPU time on one thread, beside `register` on the same frames at the same tolerance.
"""

import argparse
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2]))

import tracking_inputs
import transperineal

from USRegQALib import Tracker, register
from USRegQALib.compiled import limited_to
from USRegQALib.imaging import rigid
from USRegQALib.phantom.pairs import centre_of
from USRegQALib.phantom.session import Script, pelvis_session

FIRST_PATIENT = 8400
KINDS = {
    "Speckle new in every frame": {"speckle_life": 1},
    "Speckle new every 8 frames": {"speckle_life": 8},
    "Probe put down anew": {"replaced_at": 3},
}


def compared(frames, target, true_shifts_mm):
    """A row for each frame after the first."""
    tracker, rows = Tracker(frames[0], target, live=False), []
    for index, frame in enumerate(frames[1:], 1):
        start = time.process_time()
        ours = tracker.update(frame, index / 10)
        middle = time.process_time()
        theirs = register(frames[0], frame, target, tolerance_mm=tracker.settings.tolerance_mm)
        rows.append(
            {
                "accepted": ours.verdict == "accept",
                "registered": theirs.verdict == "accept",
                "error_mm": np.linalg.norm(ours.shift_lps_mm - true_shifts_mm[index]),
                "register_error_mm": np.linalg.norm(theirs.shift_lps_mm - true_shifts_mm[index]),
                "bound_mm": ours.error_bound_mm,
                "anatomy": tracker.trace.points[-1].level == "anatomy",
                "searched": bool(ours.features.get("searched")),
                "seconds": middle - start,
                "register_seconds": time.process_time() - middle,
            }
        )
    return rows


def print_table(groups, errors_name):
    print(f"| Sessions | Frames | Accepted | By `register` | Of those, kept | {errors_name}: median, largest ", end="")
    print("| Over 2 mm: ours, `register`'s | Bound covers | Time by anatomy: all, searched |\n" + "|---" * 9 + "|")
    for name, rows in groups.items():
        of = {key: np.array([row[key] for row in rows]) for key in rows[0]}
        accepted, registered, errors_mm = of["accepted"], of["registered"], of["error_mm"][of["accepted"]]
        by_anatomy = accepted & of["anatomy"]
        shares = (
            of["seconds"][some].sum() / of["register_seconds"][some].sum()
            for some in (by_anatomy, by_anatomy & of["searched"])
        )
        print(
            f"| {name} | {len(rows)} | {accepted.sum()} | {registered.sum()} | {accepted[registered].mean():.1%} "
            f"| {np.median(errors_mm):.1f}, {errors_mm.max():.1f} mm "
            f"| {(errors_mm > 2).sum()}, {(of['register_error_mm'][registered] > 2).sum()} "
            f"| {(errors_mm <= of['bound_mm'][accepted]).mean():.0%} | {', '.join(f'{each:.2f}' for each in shares)} |",
            flush=True,
        )


def real(_):
    groups = {
        name: [row for run in transperineal.runs(label, held_out=True) for row in compared(*run)]
        for name, label in transperineal.STRUCTURES.items()
    }
    print_table(groups, "From the outline's centroid")
    for name, rows in groups.items():
        apart_mm = np.array([row["register_error_mm"] for row in rows if not row["accepted"]])
        print(
            f"{name}, {len(apart_mm)} frames not accepted: the best match is over 2 mm from the centroid in "
            f"{(apart_mm > 2).sum()}, and over 4 mm in {(apart_mm > 4).sum()}"
        )


def renewed(arguments):
    groups = defaultdict(list)
    for dimensions, count in ((2, arguments.patients), (3, arguments.patients // 2)):
        for number in range(count * len(KINDS)):
            (name, options), patient = list(KINDS.items())[number // count], FIRST_PATIENT + number
            tier, spacing_mm = tracking_inputs.TIERS[patient % 3], tracking_inputs.SPACING_MM[dimensions]
            session = tracking_inputs.kept(pelvis_session(patient, tier, dimensions, spacing_mm, **options))
            frames = [session.frame(index) for index in range(len(session))]
            groups[f"{dimensions}D: {name}"] += compared(frames, session.target, true_shifts_mm(session))
    print_table(groups, "Error")


def clutter(arguments):
    print("| Drift under clutter | Frames | Accepted | Over 2 mm | Largest error |\n" + "|---" * 5 + "|")
    for dimensions, count in ((2, arguments.patients), (3, arguments.patients // 16)):
        errors_mm, frames = [], 0
        for patient in range(FIRST_PATIENT, FIRST_PATIENT + count):
            run = tracking_inputs.drift_under_clutter(patient, dimensions)
            tracker = Tracker(run.frames[0], run.target)
            for frame, pose in zip(run.frames[1:], run.poses[1:], strict=True):
                result, frames = tracker.update(frame), frames + 1
                if result.verdict == "accept":
                    errors_mm.append(rigid.difference(result.fixed_to_moving, pose, result.centre_lps)[0])
        wrong, largest_mm = sum(mm > 2 for mm in errors_mm), max(errors_mm, default=np.nan)
        if frames:
            print(f"| {dimensions}D | {frames} | {len(errors_mm)} | {wrong} | {largest_mm:.1f} mm |", flush=True)


def true_shifts_mm(session):
    centre = centre_of(session.target)
    return [rigid.apply(pose, centre) - centre for pose in session.poses]


def drift(_):
    """10,000 slices at 20 a second, whose speckle lasts 2 s. The gland breathes, and wanders by 4 mm and 3 degrees.

    They are ten laps of the same thousand, none of which has the reference's speckle, so any change is the tracker's.
    """
    count, lap, first = 10_000, 1000, 100
    angles = 2 * np.pi * np.arange(first + lap)[:, None] / (lap, lap / 2, lap / 12)
    motions = [rigid.compose((0, 3 * a + c / 2, 3 * b - c / 2), (3 * a, 0, 0)) for a, b, c in np.sin(angles)]
    ones = np.ones(len(motions))
    script = Script(np.array(motions), np.full((len(ones), 2), np.nan), 0, ones, 0.95 * ones)
    session = tracking_inputs.kept(pelvis_session(FIRST_PATIENT, "ordinary", 2, 0.4, speckle_life=40, script=script))
    tracker, frames = Tracker(session.reference, session.target), [session.frame(first + n) for n in range(lap)]
    for index in range(count):
        tracker.update(frames[index % lap], index / 20)
    trace = tracker.trace
    errors_mm = trace.shifts_mm - np.tile(true_shifts_mm(session)[first:], (count // lap, 1)) @ trace.axes_lps.T
    lengths_mm, levels = np.linalg.norm(errors_mm, axis=1), [point.level for point in trace.points if point.shift_mm]
    print(f"Accepted: {len(levels)} of {count}, by", {str(level): levels.count(level) for level in set(levels)})
    print(f"Largest error: {np.nanmax(lengths_mm):.2f} mm")
    for name, part in (("First", slice(1000)), ("Last", slice(-1000, None))):
        bias_mm = np.nanmean(errors_mm[part], axis=0).round(2)
        print(f"{name} thousand: mean error {np.nanmean(lengths_mm[part]):.2f} mm, mean signed error {bias_mm} mm")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (real, renewed, clutter, drift)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--patients", type=int, default=6, help="for each row in 2D; 3D has fewer")
    given = parser.parse_args()
    with limited_to(1):
        parts[given.part](given)
