"""The simulated sets, split by patient: those who shape a model neither tune, calibrate nor test it."""

import csv
import multiprocessing
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from USRegQALib.imaging.image import Image
from USRegQALib.io.images import read_image
from USRegQALib.phantom.pairs import Case, pelvis_case
from USRegQALib.phantom.rescan import rescan_case

FIRST_PATIENT = {"networks": 0, "verdicts": 10_000, "tuning": 20_000, "calibration": 30_000, "test": 40_000}
"""Simulated patients are numbered; each purpose has its own range."""
_RESECT = {
    "networks": (1, 3, 4, 5, 12),
    "verdicts": (1, 3, 4, 5, 12),
    "tuning": (14,),
    "calibration": (16, 24),
    "test": (8, 18, 25, 26),
}
_HC18_TENTHS = {"networks": (0, 1, 2, 3), "verdicts": (0, 1, 4, 5), "tuning": (6,), "calibration": (7,), "test": (8, 9)}


@dataclass(frozen=True)
class Subject:
    """A simulated pelvis, or a real image to rescan, with the draw of its target and views."""

    purpose: str
    number: int
    dimensions: int
    tier: str
    data: Path | None
    """The folder that holds resect/ and hc18/, or None for a simulated pelvis."""

    @property
    def kind(self) -> str:
        return "pelvis" if self.data is None else "rescan"

    @property
    def source(self) -> Image:
        assert self.data is not None
        files = real_files(self.data, self.purpose, self.dimensions)
        return _read(*files[self.number % len(files)])

    @property
    def patient(self) -> str:
        if self.data is None:
            return f"pelvis {self.number}"
        files = real_files(self.data, self.purpose, self.dimensions)
        return files[self.number % len(files)][0].name.replace(".", "_").split("_")[0]

    @property
    def spacing_mm(self) -> float:
        return np.random.default_rng([9, self.number]).uniform(*((0.58, 1.0) if self.dimensions == 3 else (0.25, 0.5)))

    def case(self, day: int) -> Case:
        if self.data is None:
            return pelvis_case(self.number, day, self.tier, self.dimensions, self.spacing_mm)
        return rescan_case(self.source, self.number, day, self.tier, self.spacing_mm)


def subjects(
    purpose: str, dimensions: int, count: int, tiers: tuple[str, ...], data: Path, rescanned: float = 0.3
) -> list[Subject]:
    """The first `count` subjects for a purpose, taking the tiers in turn. A share of them are real anatomy."""
    numbers = FIRST_PATIENT[purpose] + np.arange(count)
    real = np.random.default_rng(FIRST_PATIENT[purpose]).random(count) < rescanned
    return [
        Subject(purpose, int(number), dimensions, tiers[number % len(tiers)], data if is_real else None)
        for number, is_real in zip(numbers, real, strict=True)
    ]


@cache
def real_files(data: Path, purpose: str, dimensions: int) -> list[tuple[Path, float | None]]:
    """RESECT's volumes or HC18's pictures (with their pixel sizes) for a purpose."""
    if dimensions == 3:
        return [(data / "resect" / f"Case{number}.nii.gz", None) for number in _RESECT[purpose]]
    rows = list(csv.DictReader((data / "hc18" / "pixel_sizes.csv").read_text().splitlines()))
    exams = sorted({int(row["exam"]) for row in rows})
    kept = [row for row in rows if exams.index(int(row["exam"])) % 10 in _HC18_TENTHS[purpose]]
    return [(data / "hc18" / row["file"], float(row["pixel_mm"])) for row in kept]


def for_each[Answer](function: Callable[[Subject], Iterable[Answer]], chosen: list[Subject]) -> Iterator[Answer]:
    """Everything that `function` gives for each subject, in order, worked out on every core."""
    # Spawned, since forking after PyTorch or onnxruntime has started threads can hang.
    with ProcessPoolExecutor(os.cpu_count(), multiprocessing.get_context("spawn")) as pool:
        for answers in pool.map(function, chosen, chunksize=4):
            yield from answers


@cache
def _read(path: Path, spacing_mm: float | None) -> Image:
    return read_image(path, spacing_mm)
