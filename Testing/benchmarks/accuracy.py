"""Zhu's evaluation: the error at the target's centre for each method, with and without an initial guess.

    python Testing/benchmarks/accuracy.py [--methods auto cnn ...]

The initial guess lies 4 mm from the truth in a random direction, as in the paper.
"""

import argparse
from collections import defaultdict
from functools import partial

import numpy as np
from check_sets import DATA, NAMES, check_cases
from peers import prepare_elastix, prepare_simpleitk
from plain_search import prepare_plain_search
from tables import print_table

from USRegQALib import register
from USRegQALib.imaging import rigid
from USRegQALib.training.sets import for_each, subjects

PEERS = {"elastix": prepare_elastix, "SimpleITK": prepare_simpleitk, "plain search": prepare_plain_search}
METHODS = ("auto", "cnn", "ncc", *PEERS, "doing nothing")
WITHIN_MM = (1, 2, 3, 5, 10)
SIMULATED = {
    "pelvis, ordinary": (15, ("ordinary",), 0),
    "pelvis, hard": (55, ("hard",), 0),
    "rescanned brain": (16, ("ordinary", "hard"), 1),
}
"""Patients (two days each), tiers, and the share that is real anatomy."""


def errors_of(case, methods, seed):
    direction = np.random.default_rng(seed).normal(size=3) * (np.arange(3) < case.fixed.dimensions)
    shift = rigid.apply(case.fixed_to_moving, case.centre_lps) - case.centre_lps
    for start in (np.eye(4), rigid.compose(shift + 4 * direction / np.linalg.norm(direction))):
        for method in methods:
            found = start
            if method in PEERS:
                found = PEERS[method](case.fixed, case.moving, case.target, start)()
            elif method != "doing nothing":
                found = register(
                    case.fixed, case.moving, case.target, method=method, initial=start, quality=False
                ).fixed_to_moving
            yield method, bool(start[:3, 3].any()), case.error(found)[0]


def errors_of_subject(subject, methods):
    return [row for day in (1, 2) for row in errors_of(subject.case(day), methods, [subject.number, day])]


def report(name, rows):
    errors = defaultdict(list)
    for method, initialised, error in rows:
        errors[method, initialised].append(error)

    def cells(values):
        shares = (f"{np.mean(np.array(values) < mm):.0%}"[:-1] for mm in WITHIN_MM)
        return f"{np.mean(values):.1f} ± {np.std(values):.1f}", " / ".join(shares)

    within = f"% within {' / '.join(map(str, WITHIN_MM))} mm"
    header = (f"{name} ({len(errors[method, False])} pairs)", "Error, mm", within, "Initialised: error", within)
    print_table(header, [(m, *cells(errors[m, False]), *cells(errors[m, True])) for m in METHODS if errors[m, True]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    methods = parser.parse_args().methods
    for name, (count, tiers, rescanned) in SIMULATED.items():
        chosen = subjects("test", 3, count, tiers, DATA, rescanned)
        report(name, for_each(partial(errors_of_subject, methods=methods), chosen))
    for name in NAMES:
        report(name, [row for seed, case in enumerate(check_cases(name)) for row in errors_of(case, methods, seed)])
