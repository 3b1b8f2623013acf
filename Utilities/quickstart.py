"""Set up this checkout in .venv, then run the demo or the tests. It finds a Python that suits each.

python3 Utilities/quickstart.py demo [options of `usregqa demo`]
python3 Utilities/quickstart.py test [options of pytest]
"""

import argparse
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
CONSTRAINTS = ROOT / "Testing" / "constraints.txt"
PYTHONS = {"demo": ("3.14", "3.13", "3.12"), "test": ("3.12", "3.13")}
"""Best first. onnxruntime has no build for 3.15 yet, and Slicer's libraries, on which the tests run, none for 3.14."""


def run(*command: object, cwd: Path = ROOT) -> None:
    """Stop at the first step that fails; the step itself has said why."""
    if status := subprocess.call([str(word) for word in command], cwd=cwd):
        sys.exit(status)


def make_environment(versions: "tuple[str, ...]") -> None:
    """Make .venv with one of these versions of Python, unless it has one already."""
    if shutil.which("pip", path=PYTHON.parent) and version_of([PYTHON]) in versions:
        return
    candidates = [
        [sys.executable],
        *(["py", f"-{each}"] if os.name == "nt" else [f"python{each}"] for each in versions),
    ]
    # pyenv offers only the versions that are named here.
    os.environ["PYENV_VERSION"] = ":".join(versions)
    python = next((each for each in candidates if version_of(each) in versions), None)
    if python is None:
        sys.exit(f"This needs Python {' or '.join(versions)}. Install one; it need not be the default.")
    run(*python, "-m", "venv", "--clear", VENV)


def version_of(python: "Sequence[str | Path]") -> "str | None":
    if not shutil.which(python[0]):
        return None
    asked = [*python, "-c", "import sysconfig; print(sysconfig.get_python_version())"]
    return subprocess.run(asked, capture_output=True, text=True).stdout.strip()


def install(extras: "list[str]") -> None:
    """Install the checkout with these extras, unless that was done since its requirements last changed."""
    done = VENV / "-".join(["installed", *extras])
    if done.exists() and all(
        done.stat().st_mtime > each.stat().st_mtime for each in (ROOT / "pyproject.toml", CONSTRAINTS)
    ):
        return
    print(f"Installing into {VENV}. The first time, this takes a few minutes.", flush=True)
    # The tests import little of their large packages, so compiling all of those would be a minute lost.
    what = [f".[{','.join(extras)}]", "--constraint", CONSTRAINTS, "--no-compile"] if extras else ["."]
    run(PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", *what)
    done.touch()


def install_debian_packages() -> None:
    """The libraries and programs that the tests of views, the panel and reports use. Only root may install them."""
    if not shutil.which("apt-get"):
        return
    lines = (ROOT / "Testing" / "debian-packages.txt").read_text().splitlines()
    packages = [line for line in lines if line and not line.startswith("#")]
    command = ["apt-get", "install", "--yes", "--quiet=2", "--no-install-recommends", "--no-upgrade", *packages]
    trial = subprocess.run([*command, "--simulate"], capture_output=True, text=True)
    if not trial.returncode and "Inst " not in trial.stdout:
        return
    if os.geteuid():
        print("Some tests need system packages. If they skip or fail, run: sudo apt-get install", *packages, flush=True)
        return
    os.environ["DEBIAN_FRONTEND"] = "noninteractive"
    run("apt-get", "update", "--quiet=2")
    run(*command)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("what", choices=("demo", "test"))
    parser.add_argument("--extra", action="append", default=[], help="also install this extra of pyproject.toml")
    arguments, passed_on = parser.parse_known_args()
    make_environment(PYTHONS[arguments.what])
    if arguments.what == "demo":
        install(arguments.extra)
        run(PYTHON, "-m", "USRegQALib", "demo", *passed_on, cwd=Path.cwd())
    else:
        install_debian_packages()
        install(["test", *arguments.extra])
        run(PYTHON, "-m", "pytest", "--numprocesses=2", "--dist=loadfile", *passed_on)


if __name__ == "__main__":
    main()
