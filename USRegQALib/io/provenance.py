"""What a result came from: hashes of its inputs, and the versions of the software."""

import hashlib
import platform
from functools import cache
from importlib import metadata
from pathlib import Path

from USRegQALib import __version__
from USRegQALib.io.reading import PathLike, cannot_read
from USRegQALib.io.text_header import METAIMAGE_SUFFIXES, NRRD_SUFFIXES, read_text_header
from USRegQALib.settings import Settings

_PACKAGES = ("numpy", "scipy", "SimpleITK", "pydicom", "pillow", "numba", "onnxruntime")
_MODELS = Path(__file__).parents[1] / "models"


def file_hash(path: PathLike) -> str:
    """A file's SHA-256. For a folder, or a header with its voxels elsewhere, that of its files' sorted hashes."""
    path = Path(path)
    try:
        files = {each for each in path.glob("[!.]*") if each.is_file()} if path.is_dir() else {path}
        if path.is_file() and path.suffix.lower() in NRRD_SUFFIXES + METAIMAGE_SUFFIXES:
            files.add(read_text_header(path).data_path)
        hashes = sorted(map(_sha256, files))
    except OSError as error:
        raise cannot_read(error, path) from error
    return hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest()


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


def _sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@cache
def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:  # Built into the application, or under another name, as onnxruntime-gpu is.
        return "unknown"
