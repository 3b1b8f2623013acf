"""How often the 2D error bound holds on real images, whose outlines have errors of their own.

Each estimate is the deconvolution of `usregqa train`, on accepted results. No check set is read.

- A closed loop over three images, and the gap to raw-intensity NCC, cancel whatever error they share. So they give the
  most that the bound can cover, and are no ground for narrowing it.
- The gap to the outlines' centroids, taken as exact, gives the least.
- Between the two, the outlines' own error is taken out. It is measured on pairs that are nearly the same picture,
  where there is little room for an error of ours. Outlines of unlike pictures probably differ by more.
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
from scipy import ndimage, optimize
from tables import print_table

from USRegQALib import Image, InputError, register
from USRegQALib.imaging import rigid
from USRegQALib.phantom.pairs import centre_of
from USRegQALib.training.deconvolution import deconvolve

SAME_PICTURE = 0.95
"""The correlation of the raw intensities."""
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
    """Two consecutive images of a run and a later one, each with its outline. No image is used twice."""
    folder = DATA / "transperineal"
    for run, rows in grouped(folder / "index.csv", "run").items():
        third = len(rows) // 3
        for three in zip(rows[: 2 * third : 2], rows[1 : 2 * third : 2], rows[2 * third :], strict=False):
            voxels = [
                (picture(folder / r["image"]), np.array(Picture.open(folder / r["mask"])) == label) for r in three
            ]
            if all(mask.any() for _, mask in voxels):
                yield run, [[Image.from_array(each.view(np.uint8), PIXEL_MM) for each in pair] for pair in voxels]


def heads():
    """Up to three images of one exam, each centred on its skull. A fit that gives another size has gone astray."""
    for exam, rows in grouped(DATA / "hc18" / "pixel_sizes.csv", "exam").items():
        views, sizes = [], []
        for row in rows[:3]:
            voxels, mm = picture(DATA / "hc18" / row["file"]), float(row["pixel_mm"])
            x, y, long, short, angle = skull(voxels)
            down, across = np.ogrid[-y : len(voxels) - y - 0.5, -x : voxels.shape[1] - x - 0.5]
            along = (across + 1j * down) * np.exp(-1j * angle)
            mask = np.hypot(along.real / long, along.imag / short) < 1
            views.append([Image.from_array(each, mm, (-mm * x, -mm * y)) for each in (voxels, mask.view(np.uint8))])
            sizes.append(mm * np.array([long, short]))
        if (
            len(views := [view for view, size in zip(views, sizes, strict=True) if np.allclose(size, sizes[0], 0.05)])
            > 1
        ):
            yield exam, views


def skull(voxels, thinning=4):
    """These images come without outlines, so this is the ellipse along which they are brightest, in pixels."""
    small = ndimage.gaussian_filter(voxels.astype(np.float32), 2)[::thinning, ::thinning]
    ridges = ndimage.gaussian_filter(small, 1.2) - ndimage.gaussian_filter(small, 5)
    ridges, (height, width), turns = (
        np.tanh(ridges / (2 * ridges.std())),
        small.shape,
        np.arange(72)[:, None] * np.pi / 36,
    )

    def darkness(ellipses):
        x, y, long, ratio, angle = ellipses.reshape(5, -1)
        points = x + 1j * y + long * (np.cos(turns) + 1j * ratio * np.sin(turns)) * np.exp(1j * angle)
        return -ndimage.map_coordinates(ridges, [points.imag, points.real], order=1).mean(axis=0)

    limits = [
        (0.3 * width, 0.7 * width),
        (0.3 * height, 0.7 * height),
        (0.14 * width, 0.47 * width),
        (0.68, 1),
        (-1.6, 1.6),
    ]
    how = {"popsize": 40, "maxiter": 120, "seed": 0, "vectorized": True, "updating": "deferred", "polish": False}
    x, y, long, ratio, angle = optimize.differential_evolution(darkness, limits, tol=1e-3, **how).x
    return thinning * x, thinning * y, thinning * long, thinning * long * ratio, angle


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
    outlines = [(p, step["to outline"], step["bound"]) for p, step in accepted]
    if len(alike := [step["to outline"] for _, step in accepted if step["correlation"] > SAME_PICTURE]) >= 10:
        sd_mm = float(np.sqrt(np.mean(np.square(alike))))
        yield name, f"against outlines, less their {sd_mm:.1f} mm ({len(alike)} pairs)", *estimate(outlines, sd_mm)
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
    print_table(["Set", "Gap", "Cases", "Gap within the bound", "Our error within it", "Widening, at most"], table)
