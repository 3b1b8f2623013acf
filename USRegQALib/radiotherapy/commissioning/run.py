"""Run the commissioning tests."""

import math
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from threading import Event
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from USRegQALib.arrays import Array
from USRegQALib.engine import Progress, register
from USRegQALib.errors import InputError
from USRegQALib.imaging import rigid
from USRegQALib.imaging.geometry import Grid
from USRegQALib.imaging.image import Image
from USRegQALib.imaging.resample import resample, scan_convert
from USRegQALib.imaging.target import Box, Target
from USRegQALib.io.landmarks import Landmarks
from USRegQALib.quality.stepping import steps_away
from USRegQALib.radiotherapy.commissioning.findings import Commissioning, Trial
from USRegQALib.radiotherapy.commissioning.motions import known_motions
from USRegQALib.radiotherapy.commissioning.protocol import Protocol
from USRegQALib.result import Result
from USRegQALib.settings import STEP_MM


def commission(
    fixed: Image,
    moving: Image,
    target: Target | None = None,
    landmarks: Landmarks | None = None,
    *,
    protocol: Protocol | None = None,
    initial: ArrayLike | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Commissioning:
    """Test the registration on one pair. The other options are those of `Settings`, as the site will use them."""
    if not options.get("quality", True):
        raise InputError("Commissioning tests the verdicts too, so it needs the quality check.")
    protocol = protocol or Protocol()
    if protocol.copy_mm is None:
        protocol = replace(protocol, copy_mm=min(float(fixed.spacing_mm[fixed.size > 1].max()) / 2, 2.0))
    report = progress or (lambda stage, fraction: None)
    report("Registering the pair", 0.0)
    start = np.eye(4) if initial is None else rigid.checked(initial, "The initial transform")
    baseline = register(fixed, moving, target, initial=start, **options)
    bench = _Bench(fixed, moving, target, start, baseline, options)
    motions = known_motions(baseline).items()
    seeds = np.random.SeedSequence(baseline.settings.seed).spawn(protocol.directions)
    stages: dict[str, list[Callable[[], Any]]] = {
        "Moving a copy": [partial(bench.on_copy, *each) for each in motions],
        "Moving today's image": [partial(bench.on_pair, *each) for each in motions],
        "Swapping the images": [bench.inverse],
        "Stepping away": [partial(bench.walk, seed, protocol) for seed in seeds],
    }
    copies, pairs, (inverse,), walks = _run(stages, report, bench.stopped)
    before, after = (_landmark_errors_mm(landmarks, each) for each in (start, baseline.fixed_to_moving))
    return Commissioning(protocol, baseline, copies, pairs, walks, inverse, before, after, *bench.resolution)


@dataclass(frozen=True, eq=False)
class _Bench:
    fixed: Image
    moving: Image
    target: Target | None
    start: Array
    baseline: Result
    options: dict[str, Any]
    stopped: Event = field(default_factory=Event)
    """Ends the walks, which are too long to wait for after a cancel."""

    @property
    def resolution(self) -> tuple[float, float]:
        """The pair's bounds in mm and degrees. One that is not accepted has earned no allowance."""
        found = self.baseline
        return (
            (found.error_bound_mm or 0.0, found.rotation_bound_deg or 0.0) if found.verdict == "accept" else (0.0, 0.0)
        )

    def on_copy(self, name: str, motion: Array) -> Trial:
        """The only test with an absolute truth. The copy is resampled, so that its voxels do not line up."""
        plan = scan_convert(self.fixed)
        assert isinstance(plan.geometry, Grid)
        voxels = plan.voxels if plan.tissue is None else np.where(plan.tissue, plan.voxels, np.float32("nan"))
        moved = resample(replace(plan, voxels=voxels), plan.geometry, plan.size, np.linalg.inv(motion))
        return self._trial(name, motion, self.fixed, replace(plan, voxels=moved, tissue=None), self.target, np.eye(4))

    def on_pair(self, name: str, motion: Array) -> Trial:
        found = self.baseline.fixed_to_moving
        truth = found @ motion
        moved = self.moving.moved(truth @ np.linalg.inv(found))
        return self._trial(name, truth, self.fixed, moved, self.target, self.start)

    def inverse(self) -> Trial:
        found, target = self.baseline.fixed_to_moving, self.target
        if target is not None:
            target = Box(found @ target.box_to_lps, target.size_mm) if isinstance(target, Box) else target.moved(found)
        inverses = np.linalg.inv([found, self.start])
        return self._trial("Today's image to the plan", inverses[0], self.moving, self.fixed, target, inverses[1])

    def walk(self, seed: np.random.SeedSequence, protocol: Protocol) -> tuple[Trial, ...]:
        found, trials = self.baseline.fixed_to_moving, []
        bound_mm, bound_deg = self.resolution
        steps = math.ceil(max(2 * self.baseline.settings.search_mm, protocol.capture_mm) / STEP_MM)
        for step, motion in zip(
            range(1, steps + 1), steps_away(self.baseline, np.random.default_rng(seed)), strict=False
        ):
            name = f"{step * STEP_MM:g} mm away"
            trials.append(self._trial(name, found, self.fixed, self.moving, self.target, found @ motion))
            if self.stopped.is_set() or not trials[-1].lands_within(protocol.consistency_for(bound_mm), bound_deg):
                break
        return tuple(trials)

    def _trial(
        self, name: str, truth: Array, fixed: Image, moving: Image, target: Target | None, start: Array
    ) -> Trial:
        try:
            result = register(fixed, moving, target, initial=start, **self.options)
        except InputError as error:
            return Trial(name, f"not run: {error}")
        found, centre = result.fixed_to_moving, result.centre_lps
        distance_mm = float(rigid.distance_mm(found, truth, centre, result.axes_lps))
        return Trial(
            name, str(result.verdict), *rigid.difference(found, truth, centre), distance_mm, result.dispersion_mm
        )


def _run(stages: dict[str, list[Callable[[], Any]]], report: Progress, stopped: Event) -> Iterator[tuple[Any, ...]]:
    """Each stage's answers, worked out on every core."""
    pool = ThreadPoolExecutor(os.cpu_count())
    try:
        futures = {stage: [pool.submit(task) for task in tasks] for stage, tasks in stages.items()}
        queue = [(stage, future) for stage, each in futures.items() for future in each]
        for done, (stage, future) in enumerate(queue):
            report(stage, done / len(queue))
            future.result()
        report("Done", 1.0)
        return (tuple(future.result() for future in each) for each in futures.values())
    finally:
        stopped.set()
        pool.shutdown(cancel_futures=True)


def _landmark_errors_mm(landmarks: Landmarks | None, fixed_to_moving: Array) -> tuple[float, ...]:
    if landmarks is None:
        return ()
    apart = rigid.apply(fixed_to_moving, landmarks.fixed_lps) - landmarks.moving_lps
    return tuple(np.linalg.norm(apart, axis=1).tolist())
