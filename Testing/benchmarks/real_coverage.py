"""How often the 2D error bound holds on real images, whose outlines have errors of their own.

Each estimate is the deconvolution of `usregqa train`, on accepted results. No check set is read.

- A closed loop over three images, and the gap to raw-intensity NCC, cancel whatever error they share. So they give the
  most that the bound can cover, and are no ground for narrowing it.
- The gap to the outlines' centroids, taken as exact, gives the least.
- Between the two, the outlines' own error is taken out. It is measured where two image methods agree to a third of a
  pixel, since whatever gap remains there is the outlines'.
"""

import argparse
import csv
import itertools
import pickle
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np
from check_sets import DATA
from PIL import Image as Picture
from tables import print_table

from USRegQALib import Image, InputError, register
from USRegQALib.imaging import rigid
from USRegQALib.phantom.pairs import centre_of
from USRegQALib.training.deconvolution import deconvolve

PIXEL_MM = (0.789, 0.648)
STRUCTURES = {"symphysis": 1, "fetal head": 2}


def picture(path):
    return np.array(Picture.open(path).convert("L"))


def grouped(path, key):
    groups = defaultdict(list)
    for row in csv.DictReader(path.read_text().splitlines()):
        groups[row[key]].append(row)
    return {name: rows for name, rows in groups.items() if name and len(rows) > 1}


def transperineal(label):
    """Threes of consecutive images of one run, each with its outline. No image is in two of them."""
    folder = DATA / "transperineal"
    for run, rows in grouped(folder / "index.csv", "run").items():
        for three in zip(rows[::3], rows[1::3], rows[2::3], strict=False):
            voxels = [
                (picture(folder / r["image"]), np.array(Picture.open(folder / r["mask"])) == label) for r in three
            ]
            if all(mask.any() for _, mask in voxels):
                yield run, [[Image.from_array(each.view(np.uint8), PIXEL_MM) for each in pair] for pair in voxels]


def heads():
    """Up to three images of one exam, about their middles. They have no outlines, so the target is an ellipse there."""
    for exam, rows in grouped(DATA / "hc18" / "pixel_sizes.csv", "exam").items():
        views = []
        for row in rows[:3]:
            voxels, mm = picture(DATA / "hc18" / row["file"]), float(row["pixel_mm"])
            y, x = np.ogrid[tuple(slice(-1, 1, n * 1j) for n in voxels.shape)]
            origin, mask = -mm * np.array(voxels.shape[::-1]) / 2, np.hypot(x / 0.65, y / 0.75) < 1
            views.append([Image.from_array(each, mm, origin) for each in (voxels, mask.view(np.uint8))])
        yield exam, views


def around(views):
    """Each image registered to the next, and the last to the first."""
    steps = []
    for (fixed, target), (moving, outline) in list(itertools.pairwise([*views, views[0]]))[
        : 1 if len(views) == 2 else 3
    ]:
        with suppress(InputError):
            ours = register(fixed, moving, target)
            other = register(fixed, moving, target, method="ncc", initial=ours.fixed_to_moving, quality=False)
            steps.append(
                {
                    "matrix": ours.fixed_to_moving,
                    "centre": ours.centre_lps,
                    "bound": ours.error_bound_mm,
                    "accepted": ours.verdict == "accept",
                    "correlation": other.metric,
                    "to ncc": (ours.shift_lps_mm - other.shift_lps_mm)[:2],
                    "to outline": (rigid.apply(ours.fixed_to_moving, centre_of(target)) - centre_of(outline))[:2],
                }
            )
    return steps


def closure(steps):
    """Where a loop leaves its start, and the bound that three independent errors would give that."""
    end = rigid.apply(steps[2]["matrix"] @ steps[1]["matrix"] @ steps[0]["matrix"], steps[0]["centre"])
    return (end - steps[0]["centre"])[:2], np.sqrt(sum(step["bound"] ** 2 for step in steps))


def estimate(cases, sd_mm=0.0, resamples=20):
    """`cases` are (patient, gap, bound). The ranges hold 90 % of resamplings of whole patients."""

    def once(chosen):
        patients, gaps, bounds = map(np.array, zip(*chosen, strict=True))
        found = deconvolve(gaps, bounds, patients, np.full(len(gaps), sd_mm))
        return 100 * found.coverage, found.widening

    if len(cases) < 10:
        return len(cases), f"{sum(np.linalg.norm(gap) <= bound for _, gap, bound in cases)} within", "too few", ""
    names, rng = sorted({case[0] for case in cases}), np.random.default_rng(0)
    drawn = (enumerate(rng.choice(names, len(names))) for _ in range(resamples))
    again = [once([(n, *case[1:]) for n, name in draw for case in cases if case[0] == name]) for draw in drawn]
    (coverage, widening), (low, high) = once(cases), np.quantile(again, (0.05, 0.95), axis=0)
    within = np.mean([np.linalg.norm(gap) <= bound for _, gap, bound in cases])
    ranges = f"{coverage:.0f} % ({low[0]:.0f} to {high[0]:.0f})", f"{widening:.2f} ({low[1]:.2f} to {high[1]:.2f})"
    return len(cases), f"{within:.0%}", *ranges


def rows(name, groups):
    every = [(patient, step) for patient, steps in groups for step in steps]
    accepted = [(patient, step) for patient, step in every if step["accepted"]]
    bounds = np.array([step["bound"] for _, step in accepted])
    left = ", ".join(f"{np.sum(times * bounds <= 3)} at {times} times" for times in (1.25, 1.5, 2))
    print(f"{name}: {len(accepted)} of {len(every)} accepted; with wider bounds {left}")
    loops = [(p, *closure(steps)) for p, steps in groups if sum(step["accepted"] for step in steps) == 3]
    yield name, "closed loops", *estimate(loops)
    yield name, "against NCC", *estimate([(p, step["to ncc"], 2**0.5 * step["bound"]) for p, step in accepted])
    if name in STRUCTURES:
        outlines = [(p, step["to outline"], step["bound"]) for p, step in accepted]
        agreed = [step["to outline"] for _, step in accepted if np.linalg.norm(step["to ncc"]) < 0.25]
        sd_mm = float(np.sqrt(np.mean(np.square(agreed))))
        yield name, f"against outlines, less their {sd_mm:.1f} mm ({len(agreed)} pairs)", *estimate(outlines, sd_mm)
        yield name, "against outlines, less 1 mm", *estimate(outlines, 1.0)
        yield name, "against outlines taken as exact", *estimate(outlines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--keep", type=Path, help="a file for the registrations, from which a second run reads them")
    keep = parser.parse_args().keep
    if keep and keep.exists():
        sets = pickle.loads(keep.read_bytes())
    else:
        sources = {"hc18": heads(), **{name: transperineal(label) for name, label in STRUCTURES.items()}}
        sets = {name: [(patient, around(views)) for patient, views in each] for name, each in sources.items()}
        if keep:
            keep.write_bytes(pickle.dumps(sets))
    table = [row for name, groups in sets.items() for row in rows(name, groups)]
    print_table(["Set", "Gap", "Cases", "Gap within the bound", "Our error within it", "Widening for 96.5 %"], table)
