"""Whether verdicts and bounds can be trusted, on simulated patients held out from everything, and on the check sets.

python Testing/benchmarks/verdicts.py [--purpose tuning]
"""

import argparse
from collections import defaultdict
from dataclasses import replace

import numpy as np
from check_sets import DATA, NAMES, check_cases
from tables import print_table

from USRegQALib import InputError, assess, register
from USRegQALib.imaging import rigid
from USRegQALib.phantom import copies
from USRegQALib.training.sets import for_each, subjects

SUBJECTS = {2: 480, 3: 336}
"""With three days each."""


def judged(case, method):
    result = register(case.fixed, case.moving, case.target, method=method)
    return (
        *case.error(result.fixed_to_moving),
        result.error_bound_mm,
        result.rotation_bound_deg,
        result.verdict == "accept",
    )


def traps(case, stranger, rng):
    """For each thing that must never be accepted, whether it was."""
    n = case.fixed.dimensions
    shift, axis = rng.normal(size=(2, 3)) * ((1, 1, n == 3), (n == 3, n == 3, 1))
    wrong = {
        "right transform shifted by 6 mm": rigid.compose(6 * shift / np.linalg.norm(shift)),
        "right transform turned by 15 degrees": rigid.compose(
            (0, 0, 0), 15 * axis / np.linalg.norm(axis), case.centre_lps
        ),
    }
    for name, change in wrong.items():
        yield name, assess(case.fixed, case.moving, case.fixed_to_moving @ change, case.target).verdict == "accept"
    for kind in copies.HOPELESS:
        try:
            yield (
                kind,
                register(case.fixed, copies.hopeless(case, stranger, kind, rng), case.target).verdict == "accept",
            )
        except InputError:
            yield kind, False


def rows_of(subject):
    trapped = subject.number % 6 < 2
    stranger = replace(subject, number=subject.number + 7).case(1) if trapped else None
    rows = []
    for day, methods in enumerate((("auto", "ncc"), ("auto", "ncc"), ("auto", "cnn") if trapped else ("auto",)), 1):
        case = subject.case(day)
        rows += [("day", (method, subject.tier), judged(case, method)) for method in methods]
    if trapped:
        rows += [("trap", *row) for row in traps(case, stranger, np.random.default_rng(subject.number))]
    return rows


def line(name, rows):
    error_mm, error_deg, bound_mm, bound_deg, accepted = np.array(rows).T
    accepted = accepted > 0
    return (
        name,
        len(rows),
        f"{np.mean(error_mm < 3):.1%}",
        f"{np.sum(error_mm[accepted] > 3)} of {accepted.sum()} (worst {error_mm[accepted].max(initial=0):.1f} mm)",
        f"{accepted[error_mm < 2].sum() / max(np.sum(error_mm < 2), 1):.1%}",
        f"{np.mean(error_mm <= bound_mm):.1%}",
        f"{np.mean(error_deg <= bound_deg):.1%}",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--purpose", choices=("tuning", "test"), default="test", help="tune on other patients")
    parser.add_argument("--dimensions", type=int, choices=(2, 3), nargs="+", default=(3, 2))
    arguments = parser.parse_args()
    columns = (
        "Cases",
        "Within 3 mm",
        "Accepted but over 3 mm",
        "Accepted, of those within 2 mm",
        "Error bound held",
        "Rotation bound held",
    )
    for n in arguments.dimensions:
        groups = {"day": defaultdict(list), "trap": defaultdict(list)}
        for kind, key, row in for_each(
            rows_of, subjects(arguments.purpose, n, SUBJECTS[n], ("ordinary", "hard"), DATA)
        ):
            groups[kind][key].append(row)
        print_table((f"{n}D", *columns), [line(", ".join(key), rows) for key, rows in sorted(groups["day"].items())])
        print_table(
            (f"{n}D", "Accepted"), [(name, f"{sum(rows)} of {len(rows)}") for name, rows in groups["trap"].items()]
        )
    if arguments.purpose == "test":
        lines = [
            line(f"{m}, {name}", [judged(case, m) for case in check_cases(name)])
            for name in NAMES
            for m in ("auto", "cnn", "ncc")
        ]
        print_table(("Check sets", *columns), lines)
