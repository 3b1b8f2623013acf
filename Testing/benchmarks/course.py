"""A course against the plan alone: accuracy, verdicts and bounds, intruders, time and size.

    python Testing/benchmarks/course.py [PART ...] [--work FOLDER]

The simulated patients are from the test range, on which nothing is trained, tuned or calibrated. With --work, each
patient's figures are kept there, so that a stopped run resumes.
"""

import argparse
import json
import time
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from check_sets import check_cases
from tables import print_table

from USRegQALib import Course, register
from USRegQALib.compiled import limited_to
from USRegQALib.course.stored import excerpt_bytes
from USRegQALib.imaging import rigid
from USRegQALib.imaging.resample import resample
from USRegQALib.phantom import copies
from USRegQALib.phantom.course import LONGEST, closest_rigid, course_day
from USRegQALib.training.sets import FIRST_PATIENT

FIRST = FIRST_PATIENT["test"] + 5000


def scored(result, case, truth=None):
    error = rigid.difference(result.fixed_to_moving, case.fixed_to_moving if truth is None else truth, case.centre_lps)
    return [*error, result.verdict == "accept", result.error_bound_mm, result.rotation_bound_deg]


def forked(course):
    other = copy(course)
    other.scans = dict(course.scans)
    return other


def simulated(patient, days, tier="hard", last_volume=1.0, compared=(), intruder=None):
    """Each day's score, the plan's alone on the days `compared`, and what a stranger's scan before that day does."""
    found, course = {"course": {}, "plan": {}, "stranger": []}, None
    for day in range(1, days + 1):
        case = course_day(patient, day, tier, last_volume=last_volume)
        course, truth = course or Course(case.fixed, case.target), closest_rigid(case, patient, day, tier)
        if day == intruder:
            other, stranger = forked(course), course_day(patient + 500, 1, tier)
            result = other.add(copies.hopeless(case, stranger, "another patient", None))
            # Later results depend on nothing but these.
            same = (other.group.members, other.group.anchor) == (course.group.members, course.group.anchor)
            found["stranger"] = [
                result.verdict == "accept",
                not same,
                len(other.group.waiting) > len(course.group.waiting),
            ]
        found["course"][day] = scored(course.add(case.moving), case, truth)
        if day in compared:
            found["plan"][day] = scored(register(case.fixed, case.moving, case.target), case, truth)
    return found


def wrong_start(patient):
    """The first scan also holds the planning scan 10 mm from the truth, so that its best match is that."""
    cases = [course_day(patient, day) for day in range(1, 8)]
    first, course = cases[0], Course(cases[0].fixed, cases[0].target)
    off = rigid.compose(10 * np.roll([0.6, 0.8, 0], patient)) @ first.fixed_to_moving
    decoy = np.nan_to_num(resample(first.fixed, first.moving.geometry, first.moving.size, np.linalg.inv(off)))
    voxels = np.where(decoy > 0, 0.75 * first.moving.voxels + 0.25 * decoy, first.moving.voxels) * (
        first.moving.voxels > 0
    )
    cases[0] = replace(first, moving=replace(first.moving, voxels=voxels.astype(np.uint8)))
    scores = {
        day: scored(course.add(case.moving), case, closest_rigid(case, patient, day))
        for day, case in enumerate(cases, 1)
    }
    return {"course": scores, "plan": {}, "contradicted": 1 in course.contradictions}


def checked(patient):
    cases = list(check_cases("check-course"))[10 * patient :][:10]
    course = Course(cases[0].fixed, cases[0].target)
    return {
        "course": {day: scored(course.add(case.moving), case) for day, case in enumerate(cases, 1)},
        "plan": {
            day: scored(register(case.fixed, case.moving, case.target), case) for day, case in enumerate(cases, 1)
        },
    }


PARTS = {
    "check": (checked, range(3), {"from the fourth": range(4, 11)}),
    "hard": (
        partial(simulated, days=6, compared=(5,), intruder=6),
        range(FIRST, FIRST + 40),
        {"second and third": (2, 3), "from the fourth": range(4, 7), "5": (5,)},
    ),
    "shrinking": (
        partial(simulated, days=LONGEST, last_volume=0.8, compared=(LONGEST,), intruder=20),
        range(FIRST + 100, FIRST + 106),
        {"from the fourth": range(4, 40), "35 to 39": range(35, 40), "39": (39,)},
    ),
    "ordinary": (
        partial(simulated, days=6, tier="ordinary", compared=range(1, 7), intruder=5),
        range(FIRST + 200, FIRST + 203),
        {"all": range(1, 7)},
    ),
    "wrong-start": (
        wrong_start,
        range(FIRST + 300, FIRST + 303),
        {"first": (1,), "second and third": (2, 3), "from the fourth": range(4, 8)},
    ),
}


def cells(scores):
    mm, deg, accepted, bound_mm, bound_deg = np.array(scores, float).T
    shares = (f"{np.mean(each):.1%}" for each in (mm <= 2, accepted, mm <= bound_mm, deg <= bound_deg))
    return len(mm), f"{np.median(mm):.2f} mm, {np.median(deg):.1f}°", *shares, int(accepted[mm > 3].sum())


def kept(work, part, patient):
    path = work and work / f"{part}-{patient}.json"
    if path and path.is_file():
        return json.loads(path.read_text())
    with limited_to(1):
        text = json.dumps(PARTS[part][0](patient))
    if path:
        work.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return json.loads(text)


def report(part, work):
    _, patients, spans = PARTS[part]
    found = [kept(work, part, patient) for patient in patients]
    rows = [
        (span, reference, *cells([each[reference][str(day)] for each in found for day in days]))
        for span, days in spans.items()
        for reference in ("course", "plan")
        if all(str(day) in found[0][reference] for day in days)
    ]
    header = ("Reference", "Fractions", "Median error", "Within 2 mm", "Accepted", "Covered", "Rotation covered")
    print_table((f"{part}, {len(found)} patients", *header, "Accepted over 3 mm"), rows)
    if strangers := [each["stranger"] for each in found if each.get("stranger")]:
        print(
            "Strangers: {} accepted, {} changed the template, {} left waiting".format(*np.sum(strangers, axis=0)),
            "of",
            len(strangers),
        )
    if "contradicted" in found[0]:
        print("First fractions contradicted:", sum(each["contradicted"] for each in found))
    print(flush=True)


def cost():
    """Side by side on one thread, in processor time, so that other work on the computer does not count."""

    def seconds(work):
        start = time.process_time()
        work()
        return time.process_time() - start

    rows, scores, course = [], [], None
    for day in range(1, LONGEST + 1):
        case = course_day(FIRST + 400, day, last_volume=0.8)
        course = course or Course(case.fixed, case.target)
        with limited_to(1):
            if day in (5, 20, LONGEST):
                plain = partial(register, case.fixed, case.moving, case.target)
                own, alone = np.median(
                    [(seconds(partial(forked(course).add, case.moving)), seconds(plain)) for _ in range(3)], axis=0
                )
            scores.append(scored(course.add(case.moving), case, closest_rigid(case, FIRST + 400, day)))
        if day in (5, 20, LONGEST):
            excerpts = list(course.offered.values())
            held = sum(each.levels.nbytes for each in excerpts) + sum(
                each.window.descriptors.voxels.nbytes for each in course.group.members
            )
            sizes = held, sum(len(excerpt_bytes(each)) for each in excerpts), day * case.moving.voxels.nbytes
            rows.append(
                (
                    day,
                    f"{own:.2f} s",
                    f"{alone:.2f} s",
                    f"{own / alone:.2f}",
                    *(f"{each / 1e6:.1f} MB" for each in sizes),
                )
            )
    print_table(("Fraction", "add", "register", "Ratio", "Held", "Stored excerpts", "The scans"), rows)
    print(
        "That shrinking course from the fourth:", *cells(scores[3:]), "and at 39:", np.round(scores[-1], 1), flush=True
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} and cost (default: all)")
    parser.add_argument("--work", type=Path)
    arguments = parser.parse_args()
    for name in arguments.parts or (*PARTS, "cost"):
        cost() if name == "cost" else report(name, arguments.work)
