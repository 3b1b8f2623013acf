"""The labelled registrations that the shipped classifiers and bounds are made from and measured on."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from USRegQALib.compiled import limited_to
from USRegQALib.errors import InputError
from USRegQALib.imaging import rigid
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.target import Box, Target
from USRegQALib.phantom import copies, faults, targets
from USRegQALib.phantom.pairs import Case
from USRegQALib.phantom.wires import wire_case
from USRegQALib.quality.thresholds import WIDEST_MARGIN_MM
from USRegQALib.registration.pair import Pair
from USRegQALib.settings import MOTIONS, Settings
from USRegQALib.training.calibration import Observed, observe
from USRegQALib.training.protocol import Labelled, stepped_registrations
from USRegQALib.training.sets import Subject

DAYS = 3


def between_days(subject: Subject) -> list[Observed]:
    """Three days with a contour, and again with a generous or misplaced one; then what else a clinic brings."""
    rng, observed, n = np.random.default_rng([12, subject.number]), [], subject.dimensions
    # Slices are cheap, and far more often resemble another patient's.
    strangers = [
        replace(subject, number=subject.number + step).case(1) for step in (7, 13) if n == 2 or rng.random() < 0.3
    ]
    cases = [subject.case(day) for day in range(1, DAYS + 1)]

    def add(
        group: str, case: Case, target: Target | None, answered: bool = True, margin_mm: float = Settings.margin_mm
    ) -> None:
        # A refusal needs no bound.
        with suppress(InputError), limited_to(1):
            pair = Pair.of(case.fixed, case.moving, target, None, Settings(margin_mm=margin_mm))
            observed.append(observe(subject.patient, group, pair, case.fixed_to_moving if answered else None))

    def any_target(case: Case) -> Target:
        return case.target if rng.random() < 0.7 else targets.box_around(case, rng.uniform(0, 8))

    add(subject.tier, cases[0], cases[0].target)
    for case in cases[1:]:
        add(subject.tier, case, targets.redrawn(case, rng, rng.uniform(0, 1.2), rng.uniform(0, 0.6)))
    add("PTV", cases[0], targets.grown(cases[0], rng.uniform(3, 14)))
    off_centre_mm = rng.normal(0, rng.choice([0, 3]), 3) * (1, 1, n == 3)
    add("box", cases[1], targets.box_around(cases[1], rng.uniform(0, 10), off_centre_mm))
    if rng.random() < 0.6:
        add("misplaced contour", cases[0], targets.redrawn(cases[0], rng, rng.uniform(0, 2), rng.uniform(1.5, 3.5)))
    case = cases[2]
    if rng.random() < 0.45:
        box = Box(
            rigid.compose(case.centre_lps + rng.normal(0, 2, 3) * (1, 1, n == 3)),
            rng.uniform(12, 60) * rng.uniform(0.7, 1.3, 3),
        )
        add("other targets", case, box, margin_mm=rng.uniform(0, WIDEST_MARGIN_MM))
    if rng.random() < 0.25:
        marked = faults.with_reverberation(case, rng, rng.uniform(10, 100), rng.choice([0, 0, 6]))
        add("reverberation", marked, any_target(case))
    if rng.random() < 0.25:
        easy = _easy(subject, rng)
        add("one fraction", easy, any_target(easy))
    if subject.data is not None and rng.random() < 0.15:
        add("whole view", _easy(subject, rng, spread=4), None)
    if rng.random() < 0.15:
        wires = wire_case(subject.number, n, subject.spacing_mm)
        add("wires", wires, wires.target)
    if rng.random() < {2: 1, 3: 0.25}[n]:
        kind = rng.choice(faults.BAD_EXPORTS)
        add(kind, replace(case, moving=faults.badly_exported(case.moving, kind, rng)), any_target(case), answered=False)
    if n == 2 and rng.random() < 0.5:
        # A volume shows a scale that is a tenth off clearly enough to be named, but a slice may not.
        scaled = replace(case, moving=faults.respaced(case.moving, 1 + rng.choice([-1, 1]) * rng.uniform(0.1, 0.14)))
        add("spacing off", scaled, any_target(case), answered=False)
    for stranger in strangers:
        for kind in (copies.HOPELESS[0], rng.choice(copies.HOPELESS[1:])):
            case = cases[rng.integers(DAYS)]
            hopeless = replace(case, moving=copies.hopeless(case, stranger, kind, rng))
            add(kind, hopeless, any_target(case), answered=False)
    if subject.tier == "deformed":
        # A large deformation also rotates the target, and the simulation's truth leaves that out.
        return [replace(each, error_deg=np.nan) for each in observed]
    return observed


def within_a_fraction(subject: Subject, bootstraps: int = 0) -> list[tuple[str, Labelled]]:
    """The paper's protocol on one pair, for each kind of motion."""
    rng = np.random.default_rng([13, subject.number])
    case = _easy(subject, rng, on_fan=subject.dimensions == 3 and subject.number % 4 < 2)
    return [(motion, each) for motion in MOTIONS for each in _stepped(subject, case, motion, rng, bootstraps)]


def on_another_day(subject: Subject) -> list[tuple[str, Labelled]]:
    """The same from a daily scan, so that the classifiers also know good results whose speckle differs."""
    rng, case = np.random.default_rng([14, subject.number]), subject.case(1)
    return [(motion, each) for motion in MOTIONS for each in _stepped(subject, case, motion, rng, 0)]


def _stepped(
    subject: Subject, case: Case, motion: str, rng: np.random.Generator, bootstraps: int
) -> Iterator[Labelled]:
    pair = Pair.of(case.fixed, case.moving, case.target, case.fixed_to_moving, Settings(motion=motion))
    yield from stepped_registrations(subject.patient, pair, rng, directions=2, bootstraps=bootstraps, within_mm=1.5)


def _easy(subject: Subject, rng: np.random.Generator, *, on_fan: bool = False, spread: float = 1) -> Case:
    """Two images of one fraction: simulated, or a real image against a moved copy, each with noise of its own."""
    n = subject.dimensions
    if subject.data is None:
        return copies.fraction_case(subject.number, 1, subject.tier, n, None if on_fan else subject.spacing_mm)
    source = subject.source
    centre = source.geometry.to_lps(np.argwhere(source.voxels[::4, ::4, ::4]).mean(axis=0)[::-1] * 4)
    source = source.moved(rigid.compose(-centre))
    shift, rotation = rng.normal(0, 2, 3) * (1, 1, n == 3), rng.normal(0, 1.5, 3) * (n == 3, n == 3, 1)
    motion, share = rigid.compose(np.clip(spread * shift, -16, 16), spread**0.7 * rotation), rng.uniform(0.02, 0.3)
    target = _ball(rng.uniform(12, 22), n)
    fixed, moving = (copies.noisy(image, rng, share) for image in (source, copies.moved_copy(source, motion)))
    return Case(fixed, moving, target, motion, np.zeros(3))


def _ball(radius_mm: float, dimensions: int) -> Image:
    offsets = np.indices((1 if dimensions == 2 else 51, 51, 51)) - np.array([25 * (dimensions == 3), 25, 25]).reshape(
        3, 1, 1, 1
    )
    inside = np.linalg.norm(offsets, axis=0) < radius_mm
    return Image.from_array(inside.view(np.uint8), 1.0, offsets[::-1, 0, 0, 0])
