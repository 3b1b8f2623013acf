"""The recipes of the shipped models: which sets, how many patients, how long."""

import hashlib
import json
import pickle
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from USRegQALib.io.atomic import whole_file, write_text
from USRegQALib.io.hashes import file_hash
from USRegQALib.quality import models, thresholds
from USRegQALib.registration.descriptor import INPUTS
from USRegQALib.registration.patches import SIDE
from USRegQALib.runtime import MODELS
from USRegQALib.settings import MOTIONS, Settings
from USRegQALib.training import examples
from USRegQALib.training.sets import Subject, for_each, subjects
from USRegQALib.training.views import VIEWS, offsets_of, shape_of, views_of

if TYPE_CHECKING:
    from USRegQALib.training.batches import Batches

STEPS = ("descriptor", "patches", "classifiers", "bounds", "calibration", "course")

_CHECKPOINT = {2: 200, 3: 100}
"""Subjects between the saves from which a stopped run resumes."""
_BOTH = ("ordinary", "hard")
_MOSTLY_HARD = ("hard", "varied", "faint", "varied", "ordinary", "hard", "varied")
_EVERY_TIER = (
    "hard",
    "sliding",
    "cluttered",
    "ordinary",
    "faint",
    "sliding",
    "deformed",
    "hard",
    "varied",
    "cluttered",
)
_CALIBRATED_TIERS = (*_BOTH, "varied", "cluttered", "sliding", "deformed")


@dataclass(frozen=True)
class ModelBuilder:
    data: Path
    work: Path
    dimensions: int

    def descriptor(self) -> None:
        import torch

        from USRegQALib.training.descriptor import train_descriptor
        from USRegQALib.training.networks import Schedule, export, quantise

        n, batches = self.dimensions, self._batches()
        main, reframed = {2: (Schedule(6000, 48), Schedule(2400, 8, 5e-4)), 3: (Schedule(15_000, 16), None)}[n]
        network = train_descriptor(batches, main, reframed, self._log)
        example, path = torch.zeros(1, INPUTS, *[32] * n), MODELS / f"descriptor-{n}d.onnx"
        export(network, example, path, ("inputs", "descriptors"), range(2, 2 + n))
        if n == 3:
            quantise(path, [batches.draw(1).moving for _ in range(16)], "coarse")

    def patches(self) -> None:
        import torch

        from USRegQALib.training.networks import Schedule, export
        from USRegQALib.training.patches import train_patches

        n = self.dimensions
        network = train_patches(self._batches(), {2: Schedule(4000, 32), 3: Schedule(4500, 12)}[n], self._log)
        export(network, torch.zeros(2, 2, SIDE, SIDE), MODELS / f"patches-{n}d.onnx", ("pairs", "scores"), [0])

    def classifiers(self) -> None:
        """Also prints Table I on the test patients, who are as many as the training ones."""
        from USRegQALib.training.classifiers import train_classifiers
        from USRegQALib.training.report import table_in_words

        count = {2: 150, 3: 90}[self.dimensions]
        training = self._set("fraction", examples.within_a_fraction, "verdicts", count, _BOTH)
        training += self._set("daily", examples.on_another_day, "verdicts", count, ("ordinary",))
        test = self._set(
            "fraction", partial(examples.within_a_fraction, bootstraps=Settings.bootstraps), "test", count, _BOTH
        )
        for motion in MOTIONS:
            kind = f"{self.dimensions}d-{motion}"
            fitted, tested = ([row for its, row in rows if its == motion] for rows in (training, test))
            trained = train_classifiers(fitted, tested)
            self._save({f"{name}-{kind}": content for name, content in trained.onnx.items()})
            self._index("classifiers", kind, {"features": trained.features})
            self._log(f"\n{table_in_words(kind, trained.report)}\ncross-validated: {trained.report.cross_validated}")

    def bounds(self) -> None:
        from USRegQALib.training.bounds import fit_bounds

        n = self.dimensions
        training = self._between_days("verdicts", {2: 1600, 3: 500}[n], _EVERY_TIER)
        self._save({f"bound-{n}d-{part}": content for part, content in fit_bounds(training).items()})
        self._log(f"{len(training)} registrations fitted")

    def calibration(self) -> None:
        """Calibration holds for whatever trees are there, so it is all that a change of a threshold needs."""
        from USRegQALib.training.bounds import calibrate

        n = self.dimensions
        calibration = self._between_days("calibration", {2: 800, 3: 240}[n], _CALIBRATED_TIERS)
        entry = calibrate(models.QualityModel(MODELS), n, calibration)
        # A site model records this, and so knows when the bounds that it widens are no longer those it was fitted to.
        trees = [(MODELS / f"bound-{n}d-{part}.onnx").read_bytes() for part in models.BOUND_PARTS]
        identity = hashlib.sha256(b"".join([*trees, json.dumps(entry).encode()])).hexdigest()[:12]
        self._index("bounds", f"{n}d", {"id": identity, **entry, "thresholds": thresholds.as_stored()})
        self._log(f"{len(calibration)} registrations calibrated")

    def course(self) -> None:
        from USRegQALib.training.course import calibrate

        calibrate(self.work, self.dimensions)

    def _between_days(self, purpose: str, count: int, tiers: tuple[str, ...]) -> list[Any]:
        # The evidence comes from the descriptor, so a set made with another one must not be reused.
        days = f"days-{file_hash(MODELS / f'descriptor-{self.dimensions}d.onnx')[-8:]}"
        return self._set(days, examples.between_days, purpose, count, tiers)

    def _batches(self) -> "Batches":
        from USRegQALib.training.batches import Batches

        n, count = self.dimensions, {2: 3300, 3: 3400}[self.dimensions]
        chosen, path = subjects("networks", n, count, _MOSTLY_HARD, self.data), self.work / f"views-{n}d-{count}.npy"
        if not path.exists():
            self._log(f"simulating {path.stem}")
            with whole_file(path) as temporary:
                views = np.lib.format.open_memmap(temporary, "w+", np.int8, (count, VIEWS, *shape_of(n)))
                for index, view in enumerate(for_each(views_of, chosen)):
                    views[divmod(index, VIEWS)] = view
                del views  # Windows cannot rename a file that is mapped.
        return Batches(np.load(path, mmap_mode="c"), [offsets_of(subject) for subject in chosen])

    def _set(
        self, name: str, function: Callable[[Subject], Iterable[Any]], purpose: str, count: int, tiers: tuple[str, ...]
    ) -> list[Any]:
        chosen, rows = subjects(purpose, self.dimensions, count, tiers, self.data), []
        for first in range(0, count, _CHECKPOINT[self.dimensions]):
            some = chosen[first : first + _CHECKPOINT[self.dimensions]]
            path = self.work / f"{name}-{purpose}-{self.dimensions}d-{first}-{first + len(some)}.pickle"
            if not path.exists():
                self._log(f"simulating {path.stem}")
                with whole_file(path) as temporary:
                    temporary.write_bytes(pickle.dumps(list(for_each(function, some))))
            rows += pickle.loads(path.read_bytes())
        return rows

    def _save(self, files: dict[str, bytes]) -> None:
        for stem, content in files.items():
            with whole_file(MODELS / f"{stem}.onnx") as temporary:
                temporary.write_bytes(content)

    def _index(self, section: str, key: str, entry: dict[str, Any]) -> None:
        index = json.loads((MODELS / models.INDEX).read_bytes())
        index[section][key] = entry
        write_text(MODELS / models.INDEX, json.dumps(index, indent=1) + "\n")

    def _log(self, line: str) -> None:
        print(f"{self.dimensions}D: {line}", flush=True)
