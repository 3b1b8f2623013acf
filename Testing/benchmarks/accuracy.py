"""Zhu's evaluation: the error at the target's centre for each method, with and without an initial guess.

    python Testing/benchmarks/accuracy.py [--methods auto cnn ...] [--sets check-pelvis ...] [--no-guess]

The initial guess lies 4 mm from the truth in a random direction, as in the paper.
"""

import argparse
from collections import defaultdict
from functools import partial

import numpy as np
from check_sets import DATA, NAMES, check_cases
from peers import prepare_elastix, prepare_simpleitk
from plain_search import prepare_banded_elastix, prepare_plain_search
from tables import print_table

from USRegQALib import register
from USRegQALib.imaging import rigid
from USRegQALib.training.sets import for_each, subjects

PEERS = {
    "elastix": prepare_elastix,
    "elastix, band-passed": prepare_banded_elastix,
    "SimpleITK": prepare_simpleitk,
    "plain search": prepare_plain_search,
}
METHODS = ("auto", "cnn", "ncc", *PEERS, "doing nothing")
WITHIN_MM = (1, 2, 3, 5, 10)
SIMULATED = {
    "pelvis, ordinary": (15, ("ordinary",), 0),
    "pelvis, hard": (55, ("hard",), 0),
    "rescanned brain": (50, ("ordinary", "hard"), 1),
}
"""Patients (two days each), tiers, and the share that is real anatomy."""


def errors_of(case, methods, seed, guess):
    direction = np.random.default_rng(seed).normal(size=3) * (np.arange(3) < case.fixed.dimensions)
    shift = rigid.apply(case.fixed_to_moving, case.centre_lps) - case.centre_lps
    for start in (np.eye(4), rigid.compose(shift + 4 * direction / np.linalg.norm(direction)))[: 1 + guess]:
        for method in methods:
            found = start
            if method in PEERS:
                found = PEERS[method](case.fixed, case.moving, case.target, start)()
            elif method != "doing nothing":
                found = register(
                    case.fixed, case.moving, case.target, method=method, initial=start, quality=False
                ).fixed_to_moving
            yield method, bool(start[:3, 3].any()), case.error(found)[0]


def errors_of_subject(subject, methods, guess):
    return [row for day in (1, 2) for row in errors_of(subject.case(day), methods, [subject.number, day], guess)]


def report(name, rows):
    errors = defaultdict(list)
    for method, initialised, error in rows:
        errors[method, initialised].append(error)

    def cells(values):
        shares = (f"{np.mean(np.array(values) < mm):.0%}"[:-1] for mm in WITHIN_MM)
        return f"{np.mean(values):.1f} ± {np.std(values):.1f}", " / ".join(shares)

    within = f"% within {' / '.join(map(str, WITHIN_MM))} mm"
    header = (f"{name} ({len(errors[method, False])} pairs)", "Error, mm", within, "Initialised: error", within)
    starts = sorted({initialised for _, initialised in errors})
    lines = [(m, *(cell for start in starts for cell in cells(errors[m, start]))) for m in METHODS if errors[m, False]]
    print_table(header[: len(lines[0])], lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--sets", nargs="+", choices=(*SIMULATED, *NAMES), default=(*SIMULATED, *NAMES))
    parser.add_argument("--no-guess", dest="guess", action="store_false", help="only from the identity")
    arguments = parser.parse_args()
    methods, guess = arguments.methods, arguments.guess
    for name in arguments.sets:
        if name in SIMULATED:
            count, tiers, rescanned = SIMULATED[name]
            chosen = subjects("test", 3, count, tiers, DATA, rescanned)
            report(name, for_each(partial(errors_of_subject, methods=methods, guess=guess), chosen))
        else:
            cases = enumerate(check_cases(name))
            report(name, [row for seed, case in cases for row in errors_of(case, methods, seed, guess)])
