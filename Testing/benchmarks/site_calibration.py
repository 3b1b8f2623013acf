"""How well a site model's bounds cover the true errors when its references have 1 mm of noise along each axis.

Simulated test patients are registered once. Each site then draws 60 of those registrations, three of each of 20
patients, and its bounds are judged on all the other patients. A site "twice ours" has every error doubled.
"""

import argparse
import pickle
from pathlib import Path

import numpy as np
from tables import print_table

from USRegQALib import Settings
from USRegQALib.imaging import rigid
from USRegQALib.phantom.pairs import pelvis_case
from USRegQALib.quality import models
from USRegQALib.registration.pair import Pair
from USRegQALib.training.calibration import best_match
from USRegQALib.training.deconvolution import deconvolve
from USRegQALib.training.sets import FIRST_PATIENT

PATIENTS, DAYS, SITE_PATIENTS = {2: 120, 3: 50}, 3, 20


def registered(patient, n, cache):
    """For each day, the error as a vector and the evidence. Every third patient is hard."""
    if (path := cache / f"{n}d-{patient}.pickle").exists():
        return pickle.loads(path.read_bytes())
    found = []
    for day in range(1, DAYS + 1):
        tier = "ordinary" if patient % 3 else "hard"
        case = pelvis_case(FIRST_PATIENT["test"] + 6000 + patient, day, tier, n, {2: 0.5, 3: 1.0}[n])
        ours, evidence = best_match(Pair.of(case.fixed, case.moving, case.target, None, Settings()))
        found.append(
            ((rigid.apply(ours, case.centre_lps) - rigid.apply(case.fixed_to_moving, case.centre_lps))[:n], evidence)
        )
    path.write_bytes(pickle.dumps(found))
    return found


def site(errors, bounds, rng):
    """The widening from exact, stated and unstated references, and the share of other patients' errors within each."""
    own = rng.permutation(len(errors)) < SITE_PATIENTS
    exact, patients = errors[own].reshape(-1, errors.shape[2]), np.repeat(np.arange(SITE_PATIENTS), DAYS)
    noisy, ratios = exact + rng.normal(0, 1, exact.shape), np.linalg.norm(errors[~own], axis=2) / bounds[~own]
    widenings = [
        max(1, deconvolve(differences, bounds[own].ravel(), patients, np.full(len(exact), sd)).widening)
        for differences, sd in ((exact, 0.0), (noisy, 1.0), (noisy, np.nan))
    ]
    unstated = max(1, deconvolve(exact, bounds[own].ravel(), patients, np.full(len(exact), np.nan)).widening)
    return [(each, np.mean(ratios <= each)) for each in (*widenings, unstated)]


def rows(n, sites, cache):
    pool, model = [registered(patient, n, cache) for patient in range(PATIENTS[n])], models.load(None, n)
    errors = np.array([[error for error, _ in days] for days in pool])
    bounds = np.array([[model.bounds(n, evidence)[0] for _, evidence in days] for days in pool])
    for name, times in (("like ours", 1), ("twice ours", 2)):
        found = np.array([site(times * errors, bounds, np.random.default_rng(seed)) for seed in range(sites)])
        widths = found[..., 0] / found[:, :1, 0]
        cells = [
            f"{covered.mean():.1%} ({np.mean(covered >= 0.95):.0%}); "
            f"{np.median(width):.2f} ({np.mean(width <= 1.5):.0%})"
            for covered, width in zip(found[..., 1].T, widths.T, strict=True)
        ]
        shipped = np.mean(times * np.linalg.norm(errors, axis=2) <= bounds)
        yield f"{n}D, {name}", f"{shipped:.1%}", f"{np.median(found[:, 0, 0]):.2f}", *cells


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, default=100)
    parser.add_argument("--dimensions", type=int, nargs="+", default=[3, 2])
    parser.add_argument("--cache", type=Path, default=Path("build/site-calibration"))
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    print("Errors covered (sites at 95 % or more); width against exact references' (sites within 1.5 times)\n")
    references = ["Exact, stated", "1 mm, stated", "1 mm, estimated", "Exact, estimated"]
    table = [row for n in arguments.dimensions for row in rows(n, arguments.sites, arguments.cache)]
    print_table(["Site", "Shipped bounds cover", "Widening if exact", *references], table)
