"""The constancy check on simulated phantoms: both scans of every trial have their own speckle, gain and shading."""

import argparse
import time

import numpy as np
from tables import print_table

from USRegQALib import constancy
from USRegQALib.phantom.constancy import CENTRE_LPS, KINDS, phantom_scan

CONDITIONS = {"1 mm and 1 %": (1.0, 1.0, True), "2.5 mm": (2.5, 0.0, False), "3 %": (0.0, 3.0, False)}
"""The offset, the scale error, and whether that should pass."""
TRIALS_A_PHANTOM = 10


def trial(kind, dimensions, number, baseline, offset_mm, percent, day):
    """The offset goes in any direction and the scale error along one axis, but neither along a wire."""
    rng, shown = np.random.default_rng([number, day]), 2 if kind == "wires" else dimensions
    direction = rng.normal(size=3) * (np.arange(3) < shown)
    shift = offset_mm * direction / np.linalg.norm(direction)
    scale = percent * rng.choice([-1, 1]) * np.eye(3)[rng.integers(shown)]
    today = phantom_scan(kind, number, day, dimensions, shift, scale_percent=scale)
    started = time.process_time()
    found = constancy(baseline, today)
    seconds = time.process_time() - started
    at_centre = shift + (found.centre_lps - CENTRE_LPS[dimensions]) * scale / 100
    figures = np.array([(each.value, each.uncertainty) for each in found.offset_mm + found.scale_percent], float)
    return found.passed, figures[:, 0] - [*at_centre[:dimensions], *scale[:dimensions]], figures[:, 1], seconds


def row(kind, dimensions, trials):
    done = {name: [] for name in CONDITIONS}
    for index in range(trials):
        number = index // TRIALS_A_PHANTOM
        baseline = phantom_scan(kind, number, 4 * index, dimensions)
        for day, (name, (offset_mm, percent, _)) in enumerate(CONDITIONS.items(), 4 * index + 1):
            done[name].append(trial(kind, dimensions, number, baseline, offset_mm, percent, day))
    right = [sum(each[0] == CONDITIONS[name][2] for each in its) for name, its in done.items()]
    _, errors, uncertainties, seconds = map(
        np.array, zip(*(each for its in done.values() for each in its), strict=True)
    )
    mm, percent = (np.sqrt(np.nanmean(each**2)) for each in np.split(errors, 2, axis=1))
    held = np.sum(abs(errors) <= uncertainties) / np.isfinite(errors).sum()
    return f"{dimensions}D {kind}", *right, f"{mm:.2f} mm, {percent:.2f} %", f"{held:.0%}", f"{np.median(seconds):.2f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--dimensions", type=int, nargs="+", default=[3, 2])
    arguments = parser.parse_args()
    outcomes = (f"{name} {'passes' if passes else 'fails'}" for name, (*_, passes) in CONDITIONS.items())
    header = [f"Of {arguments.trials}", *outcomes, "Error (RMS)", "Uncertainty held", "CPU seconds"]
    print_table(header, [row(kind, n, arguments.trials) for n in arguments.dimensions for kind in KINDS])
