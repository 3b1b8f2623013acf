"""Whether verdicts and bounds can be trusted, on simulated patients held out from everything, and on the check sets.

python Testing/benchmarks/verdicts.py [--purpose tuning] [--dimensions 3 2] [--no-check-sets]
"""

import argparse
from collections import defaultdict
from dataclasses import replace

import numpy as np
from check_sets import DATA, NAMES, check_cases
from tables import print_table

from USRegQALib import InputError, assess, register
from USRegQALib.compiled import limited_to
from USRegQALib.imaging import rigid
from USRegQALib.imaging.resample import target_mask
from USRegQALib.phantom import copies, faults, targets
from USRegQALib.phantom.wires import wire_case
from USRegQALib.training.sets import for_each, subjects

TIERS = {2: ("ordinary", "hard", "sliding"), 3: ("ordinary", "hard", "sliding", "cluttered")}
SUBJECTS = {2: 600, 3: 288}
OTHER_METHODS = ("assess", "ncc", "cnn")
COLUMNS = (
    "Cases",
    "Within 3 mm",
    "Accepted but over 3 mm",
    "Accepted, of those within 2 mm",
    "Rejected, of those",
    "Error bound held",
    "Rotation bound held",
)


def judged(case, method="auto"):
    """The errors, the bounds, and whether it was accepted, blamed on the inputs or rejected. None for a refusal.

    "assess" is given what a plain local registration finds, as a vendor's match would be.
    """
    images = case.fixed, case.moving
    try:
        if method == "assess":
            theirs = register(*images, case.target, method="ncc", quality=False).fixed_to_moving
            result = assess(*images, theirs, case.target)
        else:
            result = register(*images, case.target, method=method)
    except InputError:
        return None
    bounds = result.error_bound_mm, result.rotation_bound_deg
    outcome = result.verdict == "accept", bool(result.couch_objection), result.verdict == "reject"
    return (*case.error(result.fixed_to_moving), *bounds, *outcome)


def with_faults(case, stranger, number, rng):
    """Each as (name, case, whether it has a right answer that may be accepted). They are made only when called."""

    def today(image):
        return replace(case, moving=image)

    def still():
        return replace(
            today(copies.moved_copy(case.moving, np.linalg.inv(case.fixed_to_moving))), fixed_to_moving=np.eye(4)
        )

    def labels():
        gland = case.target.voxels
        around = target_mask(targets.grown(case, 12), case.target.geometry, case.target.size)
        return replace(case, target=replace(case.target, voxels=np.where(gland, 1, 2 * around).astype(np.uint8)))

    def arcs(pair, probe_moved_mm=0):
        return faults.with_reverberation(pair, rng, rng.uniform(35, 90), probe_moved_mm)

    again = (case.fixed.voxels * rng.uniform(0.5, 1.3)).clip(0, 255).astype(rng.choice(["u1", "i2", "f4"]))
    yield "A row of wires", lambda: wire_case(number, case.fixed.dimensions, case.fixed.spacing_mm[0]), True
    yield "Arcs that stand in both images", lambda: arcs(case), True
    yield "Arcs, and a target that has not moved", lambda: arcs(still()), True
    if case.fixed.dimensions == 3:  # A picture's pixels move with its probe.
        yield "Arcs, and a probe moved by 6 mm", lambda: arcs(case, 6), True
    yield "A resampled copy", lambda: today(copies.moved_copy(case.fixed, case.fixed_to_moving)), True
    yield "No target", lambda: replace(case, target=None), False
    yield "An inverted mask", lambda: replace(case, target=replace(case.target, voxels=1 - case.target.voxels)), False
    yield "Several labels", labels, False
    yield "The planning scan again, at another gain", lambda: today(replace(case.fixed, voxels=again)), False
    for kind in faults.BAD_EXPORTS:
        yield kind.capitalize(), lambda kind=kind: today(faults.badly_exported(case.moving, kind, rng)), False
    tenth = 1 + (-0.1, 0.1)[number // 7 % 2] * np.eye(3)[number // 5 % case.fixed.dimensions]
    yield "Spacing a tenth off along one axis", lambda: today(faults.respaced(case.moving, tenth)), False
    for kind in copies.HOPELESS:
        yield kind.capitalize(), lambda kind=kind: today(copies.hopeless(case, stranger, kind, rng)), False
    yield "Standing random clutter", lambda: faults.with_standing_clutter(case, rng, rng.uniform(8, 35)), True


def wrong_transforms(case, rng):
    n = case.fixed.dimensions
    shift, axis = rng.normal(size=(2, 3)) * ((1, 1, n == 3), (n == 3, n == 3, 1))
    changes = {
        "The right transform shifted by 6 mm": rigid.compose(6 * shift / np.linalg.norm(shift)),
        "The right transform turned by 15 degrees": rigid.compose(
            (0, 0, 0), 15 * axis / np.linalg.norm(axis), case.centre_lps
        ),
    }
    for name, change in changes.items():
        result = assess(case.fixed, case.moving, case.fixed_to_moving @ change, case.target)
        yield name, (np.inf, np.inf, 0, 0, result.verdict == "accept", bool(result.couch_objection))


def rows_of(subject):
    """As (table, row, outcome). Every other ordinary and hard subject also meets each fault."""
    rng, rank = np.random.default_rng(subject.number), subject.number // len(TIERS[subject.dimensions])
    faulty, other = subject.tier in ("ordinary", "hard") and rank % 2, OTHER_METHODS[rank // 2 % 3]
    stranger = replace(subject, number=subject.number + 7).case(1) if faulty else None
    first, second = subject.case(1), subject.case(2)
    drawn = {
        "PTV": replace(first, target=targets.grown(first, rng.choice([7, 12]))),
        "box": replace(second, target=targets.box_around(second, 6)),
    }
    with limited_to(1):
        rows = [("targets", f"{subject.tier}, contour", judged(case)) for case in (first, second)]
        rows += [("targets", f"{subject.tier}, {name}", judged(case)) for name, case in drawn.items()]
        if subject.tier in ("hard", "cluttered") and subject.dimensions == 3:
            for name, errors_mm in {"1 mm wrong": (1.0, 0.6), "about 4 mm off": (1.0, 2.5)}.items():
                redrawn = replace(first, target=targets.redrawn(first, rng, *errors_mm))
                rows.append(("targets", f"hard and cluttered, contour {name}", judged(redrawn)))
        if subject.kind == "pelvis":
            name, shift_mm = ("has moved", 3 + rank % 13) if rank % 3 else ("lies still", rank % 5 / 4)
            case = copies.same_view_case(subject.number, subject.tier, subject.dimensions, subject.spacing_mm, shift_mm)
            case = replace(case, target=targets.box_around(case, 6)) if rank % 2 else case
            rows.append(("answered", f"The same view with new speckle, and a target that {name}", judged(case)))
        if subject.tier == "sliding":
            away = rng.normal(size=3) * (np.arange(3) < first.fixed.dimensions)
            sloppy = targets.box_around(first, 6, rng.uniform(4, 10) * away / np.linalg.norm(away))
            rows.append(("targets", "sliding, box 4 to 10 mm off centre", judged(replace(first, target=sloppy))))
            rows += [("methods", f"{other}, sliding, PTV or box", judged(case, other)) for case in drawn.values()]
        elif not faulty and subject.tier != "cluttered":
            rows += [
                ("methods", f"{method}, {subject.tier}, contour", judged(first, method)) for method in ("ncc", "cnn")
            ]
        elif faulty:
            for at, (name, made, answered) in enumerate(with_faults(second, stranger, subject.number, rng)):
                table, case = "answered" if answered else "unanswered", made()
                rows.append((table, name, judged(case)))
                if at % 8 == rank // 6 % 8:
                    rows.append(
                        ("methods", f"{other}, wires, arcs and copies", judged(case, other))
                        if answered
                        else (table, "Any of these with assess, ncc or cnn", judged(case, other))
                    )
            rows += [("unanswered", *row) for row in wrong_transforms(first, rng)]
    return rows


def line(name, rows):
    error_mm, error_deg, bound_mm, bound_deg, accepted, _, rejected = np.array([row for row in rows if row]).T
    accepted = accepted > 0
    return (
        name,
        len(error_mm),
        f"{np.mean(error_mm < 3):.1%}",
        f"{np.sum(error_mm[accepted] > 3)} of {accepted.sum()} (worst {error_mm[accepted].max(initial=0):.1f} mm)",
        f"{accepted[error_mm < 2].sum() / max(np.sum(error_mm < 2), 1):.1%}",
        f"{rejected[error_mm < 2].sum() / max(np.sum(error_mm < 2), 1):.1%}",
        f"{np.mean(error_mm <= bound_mm):.1%}",
        f"{np.mean(error_deg <= bound_deg):.1%}",
    )


def print_unanswered(title, groups):
    print_table(
        (title, "Cases", "Accepted", "Of those, over 3 mm off", "Refused", "Cause named, no couch correction"),
        [
            (
                name,
                len(rows),
                sum(row[4] for row in given),
                sum(row[4] and row[0] > 3 for row in given),
                len(rows) - len(given),
                sum(row[5] for row in given),
            )
            for name, rows in groups.items()
            for given in [[row for row in rows if row]]
        ],
    )


def check_sets():
    cases, rng = {name: list(check_cases(name)) for name in NAMES}, np.random.default_rng(0)
    lines = [
        line(f"{m}, {name}", [judged(case, m) for case in cases[name]])
        for name in NAMES
        for m in ("auto", "cnn", "ncc")
    ]
    print_table(("Check sets", *COLUMNS), lines)
    exported = {
        f"{kind.capitalize()}, {name}": [
            judged(replace(case, moving=faults.badly_exported(case.moving, kind, rng))) for case in cases[name]
        ]
        for name in NAMES
        for kind in faults.BAD_EXPORTS
    }
    print_unanswered("Check sets", exported)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--purpose", choices=("tuning", "test"), default="test", help="tune on other patients")
    parser.add_argument("--dimensions", type=int, choices=(2, 3), nargs="*", default=(3, 2))
    parser.add_argument("--no-check-sets", action="store_true")
    arguments = parser.parse_args()
    for n in arguments.dimensions:
        tables = defaultdict(lambda: defaultdict(list))
        for table, name, row in for_each(rows_of, subjects(arguments.purpose, n, SUBJECTS[n], TIERS[n], DATA)):
            tables[table][name].append(row)
        for table in ("targets", "answered", "methods"):
            print_table((f"{n}D", *COLUMNS), [line(name, rows) for name, rows in sorted(tables[table].items())])
        print_unanswered(f"{n}D", tables["unanswered"])
    if arguments.purpose == "test" and not arguments.no_check_sets:
        check_sets()
