"""The engine beside SimpleITK and elastix in one run: warm, images in memory, on check-pelvis.

    python Testing/benchmarks/registration_speed.py [--sizes]

Our times include finding the fields of view and drawing the target; the peers' images are cropped and their masks
made before the clock starts. --sizes times inputs of other sizes instead.
"""

import argparse
import multiprocessing
import resource
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from check_sets import check_cases
from peers import prepare_elastix, prepare_simpleitk
from tables import print_table

from USRegQALib import Box, Image, Settings, register
from USRegQALib.imaging import rigid
from USRegQALib.phantom.probe import noise
from USRegQALib.quality import models
from USRegQALib.quality.features import paper_features
from USRegQALib.registration.pair import Pair

OURS = {
    '"ncc", no verdict': ({"method": "ncc", "quality": False}, "SimpleITK", 1),
    '"ncc", 20 bootstraps and verdict': ({"method": "ncc"}, "SimpleITK", 21),
    '"auto" with verdict': ({}, "elastix", 1),
    '"cnn" with verdict': ({"method": "cnn"}, "elastix", 1),
}
FEATURES = "The paper's features, LDA and forest"


def seconds(run, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return np.median(times)


def paper_judges(case):
    pair = Pair.as_scanned(case.fixed, case.moving, case.target, case.fixed_to_moving, Settings())
    found = paper_features(pair.moving.volume, pair.reference.samples, pair.start, 3)
    return models.load(None, 3).opinions(3, "rigid", found)


def peak_mb(method):
    case = next(check_cases("check-pelvis"))
    register(case.fixed, case.moving, case.target, method=method)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def side_by_side():
    for method in ("auto", "ncc", "cnn"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            print(f"Peak memory of a process that runs {method}: {pool.submit(peak_mb, method).result():.0f} MB")
    times = defaultdict(list)
    for number, case in enumerate(check_cases("check-pelvis")):
        images = case.fixed, case.moving, case.target
        runs = {"elastix": prepare_elastix(*images, cropped=True), "SimpleITK": prepare_simpleitk(*images)}
        runs |= {name: partial(register, *images, **options) for name, (options, _, _) in OURS.items()}
        runs[FEATURES] = partial(paper_judges, case)
        for name, run in runs.items():
            if not number:
                run()
            times[name].append(seconds(run, 1 if name == "elastix" else 3))
    ms = {name: 1000 * np.array(values) for name, values in times.items()}
    rows = [
        (
            name,
            f"{np.median(ms[name]):.0f} ms",
            f"{ms[name].max():.0f} ms",
            f"{count} x {peer}",
            f"{count * np.median(ms[peer]):.0f} ms",
            f"{count * np.median(ms[peer] / ms[name]):.1f}x",
        )
        for name, (_, peer, count) in (OURS | {FEATURES: (None, "SimpleITK", 1)}).items()
    ]
    print_table(("Median of 16 pairs", "Ours", "Our slowest", "Peer", "Peer's time", "Ratio"), rows)


def sizes():
    rows, rng = [], np.random.default_rng(0)
    for name, shape, spacing_mm, target_mm in (
        ("128 x 128", (1, 128, 128), 0.5, None),
        ("1080p frame", (1, 1080, 1920), 0.1, None),
        ("64-cube", (64, 64, 64), 1.0, None),
        ("512-cube, 30 mm target", (512, 512, 512), 0.4, 30),
        ("512-cube, no target", (512, 512, 512), 0.4, None),
    ):
        voxels = np.clip(120 + 35 * noise(rng, shape, 1.2 / spacing_mm), 1, 255).astype(np.uint8)
        fixed, moving = (Image.from_array(each, spacing_mm) for each in (voxels, np.roll(voxels, (2, -3), (1, 2))))
        target = target_mm and Box(rigid.compose(fixed.size * spacing_mm / 2), [target_mm] * 3)
        runs = [partial(register, fixed, moving, target, **options) for options, _, _ in OURS.values()]
        # "cnn" sees pixels of 0.75 mm, however fine the picture's are.
        right_mm, slack_mm = spacing_mm * np.array((-3, 2, 0)), max(spacing_mm, 0.25)
        assert all(np.allclose(run().shift_lps_mm, right_mm, atol=slack_mm) for run in runs), name
        rows.append((name, *(f"{1000 * seconds(run):.0f} ms" for run in runs)))
    print_table(("Input", *OURS), rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", action="store_true")
    (sizes if parser.parse_args().sizes else side_by_side)()
