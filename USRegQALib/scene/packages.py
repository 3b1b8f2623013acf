"""The packages that Slicer does not ship. They are installed at first use, with consent."""

import tempfile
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


def present(requirements: str) -> bool:
    return not _missing(requirements)


def ensure(requirements: str) -> None:
    if not (missing := _missing(requirements)):
        return
    names = " and ".join(", ".join(each.name for each in missing).rsplit(", ", 1))
    # Replacing a package that Slicer ships can stop it from starting, so whatever is installed stays as it is.
    ours = {"llvmlite", *(each.name for each in missing)}
    installed = {each.name: each.version for each in reversed(list(metadata.distributions())) if each.name}
    with tempfile.TemporaryDirectory() as folder:
        constraints = Path(folder, "constraints.txt")
        constraints.write_text("".join(f"{name}=={at}\n" for name, at in installed.items() if name not in ours))
        try:
            slicer.packaging.pip_ensure(missing, constraints=constraints, requester="USRegQA")
        except RuntimeError as error:
            raise InputError(f"USRegQA needs {names}, and the installation was declined.") from error
        except CalledProcessError as error:
            raise InputError(f"{names} could not be installed. With no network, see docs/install.md.") from error
    if not present(requirements):  # Slicer installs nothing while it runs its tests.
        raise InputError(f"USRegQA needs {names}, which Slicer did not install.")


def _missing(requirements: str) -> list[Any]:
    def satisfied(requirement: Any) -> bool:
        # The GPU build goes by another name, and installing the plain one over it would break both.
        gpu = requirement.name == "onnxruntime" and slicer.packaging.pip_check("onnxruntime-gpu")
        return bool(gpu or slicer.packaging.pip_check(requirement))

    return [each for each in slicer.packaging.load_requirements(RESOURCES / requirements) if not satisfied(each)]
