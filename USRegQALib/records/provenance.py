"""Where a record came from. It names no image file, since file names often name the patient."""

import platform
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from USRegQALib import __version__
from USRegQALib.imaging.image import Image
from USRegQALib.io.hashes import file_hash
from USRegQALib.io.images import extent_notes, spacing_notes
from USRegQALib.json_form import plain

_PACKAGES = ("numpy", "scipy", "SimpleITK", "pydicom", "pynrrd", "pillow", "numba", "onnxruntime")
_MODELS = Path(__file__).parents[1] / "models"


@dataclass(frozen=True)
class Origin:
    """What only the code that fetched the inputs knows about them."""

    hashes: Mapping[str, str] = field(default_factory=dict)
    """The SHA-256 of each file as it was read, by role: "fixed", "moving", "target" and so on."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """What changed the files' meaning, such as `spacing_mm` or `segment`."""

    @property
    def given(self) -> dict[str, Any]:
        """The options that were set, as they are stored. A spacing is a list however it was given."""
        given = {name: value for name, value in self.options.items() if value is not None and value is not False}
        return plain({name: np.ravel(value) + 0.0 if "spacing" in name else value for name, value in given.items()})


@dataclass(frozen=True)
class Provenance:
    input_hashes: Mapping[str, str]
    input_options: Mapping[str, Any] | None
    """None where it is not known how the files were read."""
    versions: Mapping[str, str]
    notes: tuple[str, ...] = ()
    """Doubts about inputs that were used all the same."""

    @classmethod
    def of(cls, origin: Origin, models: Mapping[str, str] | None = None, **images: Image) -> "Provenance":
        """For work done now. `models` holds the hashes of the user's own model files, and `images` go by role."""
        notes = *extent_notes(*images.values()), *spacing_notes(*images.values())
        return cls({**origin.hashes, **(models or {})}, origin.given, _versions(), notes)

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in plain(self).items() if value not in (None, [])}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Provenance":
        hashes, versions = (dict(stored.get(key, {})) for key in ("input_hashes", "versions"))
        options = dict(stored["input_options"]) if "input_options" in stored else None
        return cls(hashes, options, versions, tuple(map(str, stored.get("notes", ()))))


@cache
def _versions() -> dict[str, str]:
    """The shipped models go by their content, since they can be rebuilt under one version of the code."""
    ours = {"USRegQA": __version__, "models": file_hash(_MODELS)[:12]}
    return {**ours, "python": platform.python_version(), **{name: _version(name) for name in _PACKAGES}}


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:  # Built into the application, or under another name, as onnxruntime-gpu is.
        return "unknown"
