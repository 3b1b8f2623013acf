"""What a result came from: hashes of its inputs, and the versions of the software."""

import platform
from functools import cache
from importlib import metadata
from pathlib import Path

from USRegQALib import __version__
from USRegQALib.io.hashes import file_hash
from USRegQALib.settings import Settings

_PACKAGES = ("numpy", "scipy", "SimpleITK", "pydicom", "pillow", "numba", "onnxruntime")
_MODELS = Path(__file__).parents[1] / "models"


def model_hashes(settings: Settings) -> dict[str, str]:
    """Those of the user's own model files, by the setting that names each."""
    return {name: file_hash(path) for name in ("site_model", "patch_network") if (path := getattr(settings, name))}


def versions() -> dict[str, str]:
    """The shipped models go by their content, since they can be rebuilt under one version of the code."""
    ours = {"USRegQA": __version__, "models": _models_hash()}
    return {**ours, "python": platform.python_version(), **{name: _version(name) for name in _PACKAGES}}


@cache
def _models_hash() -> str:
    return file_hash(_MODELS)[:12]


@cache
def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:  # Built into the application, or under another name, as onnxruntime-gpu is.
        return "unknown"
