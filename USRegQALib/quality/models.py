"""The trained judges: the paper's classifiers and the calibrated bounds, shipped or a site's own.

A model is `quality.json` beside its ONNX files: in the package's folder, or in one zip file for a site. A site's model
holds its own classifiers, and the factors by which it widens the shipped bounds, whichever release those are from.
"""

import json
import zipfile
from collections.abc import Mapping
from functools import cache, lru_cache
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from USRegQALib.arrays import Array
from USRegQALib.errors import InputError
from USRegQALib.quality import thresholds
from USRegQALib.quality.evidence import DIRECTIONS
from USRegQALib.quality.features import feature_names
from USRegQALib.result import Opinion
from USRegQALib.runtime import MODELS, MOST_BYTES, read_model, session
from USRegQALib.settings import MOTIONS

FORMAT_VERSION = 2
INDEX = "quality.json"
CLASSIFIERS = ("lda", "forest")
BOUND_PARTS = ("shift", "turn", "wrong")
MOST_MM, MOST_DEG = 50.0, 90.0
"""Past these a bound says only that nothing is known."""
_FIRST_FACTORS = {"2d": (1.6319144081799286, 3.0332288104638674), "3d": (2.003640384054085, 1.9034522205711184)}
"""The shipped calibration of which site models of version 1 hold a widened copy."""
_TRAIN_AGAIN = (
    "The site model was calibrated with an earlier release. Its widening is applied to this release's bounds; "
    "train it again to confirm that."
)
_EXCUSED_IN_A_COPY = (
    "overlap",
    "target_seen",
    "refined_mm",
    "search_height",
    "peak_margin",
    "credence",
    "credence_gap",
)
"""Where the images are all but identical, how much of them overlaps and how the search came upon it add nothing."""


class QualityModel:
    def __init__(self, folder: Path | zipfile.Path) -> None:
        self.folder = folder
        self.index: dict[str, Any] = json.loads((folder / INDEX).read_bytes())
        self.advice: tuple[str, ...] = ()
        self._sessions: dict[str, Any] = {}

    @property
    def calibration(self) -> str:
        return str(self.index["calibration"])

    def opinions(self, dimensions: int, motion: str, features: Mapping[str, float]) -> dict[str, Opinion]:
        kind = f"{dimensions}d-{motion}"
        row = np.array([[features[name] for name in self.index["classifiers"][kind]["features"]]])
        chances = {name: float(self.run(f"{name}-{kind}", row)[0]) for name in CLASSIFIERS}
        return {name: Opinion(chance > 0.5, chance, 0.5) for name, chance in chances.items()}

    def bounds(self, dimensions: int, evidence: Mapping[str, float]) -> tuple[float, float]:
        """The calibrated 95 % bounds on the best match's error, in mm and degrees."""
        entry = self.index["bounds"][f"{dimensions}d"]
        shift, turn = self.scales(dimensions, np.array([[evidence[name] for name in DIRECTIONS]]))
        bound_mm = max(float(shift[0]) * entry["factor_mm"], entry["least_mm"])
        return min(bound_mm, MOST_MM), min(float(turn[0]) * entry["factor_deg"], MOST_DEG)

    def scales(self, dimensions: int, rows: Array) -> tuple[Array, Array]:
        """What calibration multiplies: the typical error on a true peak, widened by the odds that it is false."""
        shift, turn, wrong = (self.run(f"bound-{dimensions}d-{part}", rows) for part in BOUND_PARTS)
        widening = 1 + wrong / (1.001 - wrong) / thresholds.DOUBLING_ODDS[dimensions]
        # The evidence is in units of the lattice, which is coarser than usual for a very large region.
        typical_mm = (
            np.maximum(np.exp(shift), thresholds.LEAST_TYPICAL_MM) * rows[:, list(DIRECTIONS).index("coarseness")]
        )
        return typical_mm * widening, np.exp(turn) * np.sqrt(widening)

    def unfamiliar(self, dimensions: int, evidence: Mapping[str, float]) -> list[str]:
        """The evidence that lies outside what calibration saw. Only the bad side has a limit."""
        limits = self.index["bounds"][f"{dimensions}d"]["limits"]
        outside = [name for name, (side, limit) in limits.items() if not side * evidence[name] <= side * limit]
        is_copy = evidence["texture_correlation"] > thresholds.ALL_BUT_A_COPY
        return [name for name in outside if not (is_copy and name in _EXCUSED_IN_A_COPY)]

    def run(self, name: str, rows: Array) -> Array:
        """A regressor's values, or a classifier's probabilities of the positive class."""
        if name not in self._sessions:
            self._sessions[name] = session((self.folder / f"{name}.onnx").read_bytes())
        return self._sessions[name].run(None, {"features": rows.astype(np.float32)})[-1][:, -1].astype(float)


class SiteModel(QualityModel):
    def __init__(self, folder: zipfile.Path) -> None:
        super().__init__(folder)
        version = self.index["format_version"]
        if version > FORMAT_VERSION:
            raise InputError(
                f"The site model {folder.root.filename} was made by a newer USRegQA: update the extension to use it."
            )
        stored, self.index["bounds"] = self.index["bounds"], {}
        for kind, own in stored.items():
            if version == 1:
                own = {"widening": np.divide((own["factor_mm"], own["factor_deg"]), _FIRST_FACTORS[kind]), "of": None}
            shipped, (wider_mm, wider_deg) = _shipped().index["bounds"][kind], own["widening"]
            if not min(wider_mm, wider_deg) > 0.999:
                raise ValueError("it would narrow the bounds")
            if own["of"] != shipped["id"]:
                # Its limits of familiar evidence are in the terms of that release.
                self.advice, own = (_TRAIN_AGAIN,), shipped
            widened = {"factor_mm": shipped["factor_mm"] * wider_mm, "factor_deg": shipped["factor_deg"] * wider_deg}
            self.index["bounds"][kind] = widened | {"least_mm": shipped["least_mm"] * wider_mm, "limits": own["limits"]}

    def opinions(self, dimensions: int, motion: str, features: Mapping[str, float]) -> dict[str, Opinion]:
        """The shipped classifiers serve where the site's cases could not support any."""
        judge = self if f"{dimensions}d-{motion}" in self.index["classifiers"] else _shipped()
        return QualityModel.opinions(judge, dimensions, motion, features)

    def scales(self, dimensions: int, rows: Array) -> tuple[Array, Array]:
        return _shipped().scales(dimensions, rows)


def load(site_model: str | None, dimensions: int) -> QualityModel:
    """The shipped model, or the site's after a trial run of all that it holds."""
    if site_model is None:
        return _shipped()
    model = _site(read_model(Path(site_model), "site model"), site_model)
    if f"{dimensions}d" not in model.index["bounds"]:
        raise InputError(f"The site model {site_model} was not trained on {dimensions}D images.")
    return model


@cache
def _shipped() -> QualityModel:
    return QualityModel(MODELS)


@lru_cache(maxsize=2)
def _site(content: bytes, name: str) -> QualityModel:
    try:
        archive = zipfile.ZipFile(BytesIO(content))
        archive.filename = name  # Which zipfile.Path puts in its messages.
        if sum(each.file_size for each in archive.infolist()) > MOST_BYTES:
            raise ValueError("it unpacks to too much")
        model = SiteModel(zipfile.Path(archive))
        for kind in model.index["bounds"]:
            n, evidence = int(kind[0]), dict.fromkeys(DIRECTIONS, 0.5)
            model.unfamiliar(n, evidence)
            if not (min(model.bounds(n, evidence)) > 0 and model.calibration):
                raise ValueError("its calibration is missing or not positive")
            for motion in MOTIONS:
                model.opinions(n, motion, dict.fromkeys(feature_names(n, motion), 0.5))
    except InputError:
        raise
    except Exception as error:  # onnxruntime's and zlib's errors share no other base.
        cause = " ".join(str(error).split())[:120]
        raise InputError(f"{name} is not a whole site model from `usregqa train` ({cause}).") from error
    return model
