"""The worker's Python packages. They get a folder of their own at first use, and Slicer's are never touched.

Slicer's versions need not suit the engine: on macOS, no Numba that has a wheel runs on Slicer's NumPy.
"""

import os
import sys
import tempfile
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from subprocess import CalledProcessError
from typing import Any

import slicer
import slicer.packaging

from USRegQALib.errors import InputError

RESOURCES = Path(__file__).parents[2] / "Resources"
ENGINE = "requirements.txt"
TRAINING = "requirements-training.txt"
PLACE_VARIABLE = "USREGQA_PACKAGES"
_PROVIDERS = {"onnxruntime": ("onnxruntime", "onnxruntime-gpu", "onnxruntime-directml")}
"""The builds for a GPU go by other names."""


def folder() -> Path:
    """Beside the settings of this installation of Slicer, so that it outlasts an update of the extension."""
    place = os.environ.get(PLACE_VARIABLE) or Path(slicer.app.slicerRevisionUserSettingsFilePath).parent
    return Path(place).absolute() / "USRegQA-packages-{}.{}".format(*sys.version_info)


def present(requirements: str) -> bool:
    return all(map(_installed, _load(requirements)))


def ensure(requirements: str, stop_worker: Callable[[], None]) -> None:
    """Ask, and install. A running worker is stopped first, since it has the old folder's files open."""
    wanted = _load(ENGINE) + (_load(TRAINING) if requirements == TRAINING else [])
    if not (missing := [each.name for each in wanted if not _installed(each)]):
        return
    names = " and ".join(", ".join(missing).rsplit(", ", 1))
    question = f"USRegQA needs {names}.\n\nDownload them into {folder()}? Slicer's own packages stay as they are."
    # Under --testing nobody can answer, and the self-test must pass on a new Slicer.
    if not (slicer.app.testingEnabled() or slicer.util.confirmOkCancelDisplay(question, "Install Python packages")):
        raise InputError(f"USRegQA needs {names}, and the installation was declined.")
    # Adding the packages for training must not change the engine that a site has commissioned.
    held = [_installed(each) for each in _load(ENGINE)] if present(ENGINE) else _load(ENGINE)
    stop_worker()
    try:
        _install([*map(str, held + wanted[len(held) :])])
    except CalledProcessError as error:
        raise InputError(f"{names} could not be installed. With no network, see docs/install.md.") from error
    except OSError as error:
        advice = f"Close any other Slicer, or name a writable folder in {PLACE_VARIABLE}."
        raise InputError(f"Cannot install into {folder()}: {error.strerror}. {advice}") from error


def _install(requirements: list[str]) -> None:
    """All of them afresh, since pip cannot add to a folder. The old one is replaced only once the new one is whole."""
    folder().parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="USRegQA-", dir=folder().parent, ignore_cleanup_errors=True) as scratch:
        new = Path(scratch, "new")
        # Without --only-binary, pip would take a later release that has no wheel for this system, and try to build it.
        options = ["--target", str(new), "--only-binary", ":all:", "--no-warn-conflicts"]
        slicer.packaging.pip_install([*options, *requirements], requester="USRegQA")
        if folder().exists():
            folder().rename(Path(scratch, "old"))
        new.rename(folder())


def _load(requirements: str) -> list[Any]:
    return list(slicer.packaging.load_requirements(RESOURCES / requirements))


def _installed(requirement: Any) -> str | None:
    """As `name==version`, if the folder holds a version that will do."""
    for name in _PROVIDERS.get(requirement.name, [requirement.name]):
        for found in metadata.distributions(name=name, path=[str(folder())]):
            if found.version in requirement.specifier:
                return f"{name}=={found.version}"
    return None
