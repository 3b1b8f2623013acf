"""Set up this checkout in .venv, then run the demo or the tests. Needs only Python 3.11 or later.

python3 Utilities/quickstart.py demo [options of `usregqa demo`]
python3 Utilities/quickstart.py test [options of pytest]
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
CONSTRAINTS = ROOT / "Testing" / "constraints.txt"


def run(*command: object, cwd: Path = ROOT) -> None:
    """Stop at the first step that fails; the step itself has said why."""
    if status := subprocess.call([str(word) for word in command], cwd=cwd):
        sys.exit(status)


def install(extras: "list[str]") -> None:
    """Install the checkout with these extras, unless that was done since its requirements last changed."""
    done = VENV / "-".join(["installed", *extras])
    if done.exists() and all(
        done.stat().st_mtime > each.stat().st_mtime for each in (ROOT / "pyproject.toml", CONSTRAINTS)
    ):
        return
    print(f"Installing into {VENV}. The first time, this takes a few minutes.", flush=True)
    if not shutil.which("pip", path=PYTHON.parent):
        run(sys.executable, "-m", "venv", VENV)
    what = [f".[{','.join(extras)}]", "--constraint", CONSTRAINTS] if extras else ["."]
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
    if sys.version_info < (3, 11):  # noqa: UP036 (this script is the one that meets old Pythons)
        sys.exit(f"USRegQA needs Python 3.11 or later; this is {sys.version.split()[0]}.")
    if arguments.what == "demo":
        install(arguments.extra)
        run(PYTHON, "-m", "USRegQALib", "demo", *passed_on, cwd=Path.cwd())
    else:
        install_debian_packages()
        install(["test", *arguments.extra])
        run(PYTHON, "-m", "pytest", "--numprocesses=2", "--dist=loadfile", *passed_on)


if __name__ == "__main__":
    main()
