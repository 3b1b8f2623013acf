"""Desktop Slicer, driven through a day's work. USREGQA_SLICER names its launcher.

It runs on a display of its own, with settings of its own, and installs into a temporary folder. Each step of a script
is a test here. USREGQA_PACKAGES keeps the worker's packages between runs, and USREGQA_PICTURES takes the screenshots.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import made_courses
import made_exports
import pytest
from made_scans import scan

from USRegQALib.io.images import write_image
from USRegQALib.phantom.constancy import phantom_scan

HERE = Path(__file__).parent
LAUNCHER = os.environ.get("USREGQA_SLICER")
SCRIPTS = "day.py", "clinic.py", "course_tab.py", "monitoring.py", "qa_tab.py", "first_day.py"
STEPS = [
    (script, step)
    for script in SCRIPTS
    for step in re.findall(r"^@step\ndef (\w+)", (HERE / script).read_text("utf-8"), re.MULTILINE)
]
SETTINGS = "[ApplicationUpdate]\nAutoUpdateCheck=false\n[Extensions]\nAutoUpdateCheck=false\nAutoUpdateInstall=false\n"
HUNG_AFTER_S = 1800

pytestmark = pytest.mark.skipif(not LAUNCHER, reason="USREGQA_SLICER does not name desktop Slicer's launcher")


@pytest.fixture(scope="module")
def display():
    assert shutil.which("Xvfb"), "Slicer gets a display of its own from Xvfb, which is not installed"
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1920x1080x24", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield f":{server.stdout.readline().strip()}"
        server.terminate()


def _export_dicom(folder):
    made_exports.export(folder / "feet-first", "FFP")
    made_exports.export(folder / "other-frame", today_frame=made_exports.OTHER_FRAME)
    for number in (1, 2):
        made_exports.series(folder / "two-series", scan(noise_seed=number), name=f"day{number}-", SeriesNumber=number)
    made_courses.export(folder / "patient", days=4)
    made_courses.daily(folder / "fifth-day", 5, "20270118")
    (folder / "moves.json").write_text(json.dumps(made_exports.MOVES))


def _scan_phantom(folder):
    for name, day, scale_percent in (("baseline", 0, 0), ("sound", 1, 0), ("stretched", 2, 4)):
        write_image(folder / f"{name}.nrrd", phantom_scan("spheres", 902, day, scale_percent=(0, scale_percent, 0)))


@pytest.fixture(scope="module")
def start(display, tmp_path_factory):
    """Runs a script of this folder in Slicer, and returns what each of its steps gave and what Slicer printed."""
    folder = tmp_path_factory.mktemp("desktop")
    (folder / "slicer.org").mkdir()
    (folder / "slicer.org" / "Slicer.ini").write_text(SETTINGS)
    # pip looks for its settings there too, and a site may have an index of its own.
    (folder / "pip").symlink_to(Path(os.environ.get("XDG_CONFIG_HOME", Path.home() / ".config"), "pip"))
    subprocess.run([sys.executable, HERE.parents[1] / "Utilities" / "package.py", "--out", folder], check=True)
    _export_dicom(folder)
    _scan_phantom(folder)
    environment = {"USREGQA_PACKAGES": str(folder), "USREGQA_PICTURES": str(folder), **os.environ}
    environment |= {name: str(Path(environment[name]).absolute()) for name in ("USREGQA_PACKAGES", "USREGQA_PICTURES")}
    environment |= {"DISPLAY": display, "QT_QPA_PLATFORM": "xcb"}
    environment |= {"QT_LOGGING_RULES": "qt.qpa.xcb=false"}  # It complains that the display has no window manager.
    environment |= {"XDG_CONFIG_HOME": str(folder), "XDG_RUNTIME_DIR": str(folder)}
    environment |= {"USREGQA_SCRATCH": str(folder), "USREGQA_SCRIPTS": str(HERE), "PYTHONPATH": ""}

    def run(script, *options):
        command = [LAUNCHER, "--no-splash", "--ignore-slicerrc", *options, "--python-script", HERE / script]
        log, outcomes = folder / f"{script}.log", folder / "outcomes.json"
        outcomes.write_text("{}")
        with log.open("w") as out:
            slicer = subprocess.Popen(command, cwd=folder, env=environment, stdout=out, stderr=out, process_group=0)
        try:
            slicer.wait(HUNG_AFTER_S)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(slicer.pid, signal.SIGKILL)
        return json.loads(outcomes.read_text()), log.read_text(errors="replace"), slicer.returncode

    return run


@pytest.fixture(scope="module")
def installed(start):
    outcomes, printed, _ = start("install.py")
    assert "install_from_file" in outcomes, printed
    return outcomes["install_from_file"]


@pytest.fixture(scope="module")
def drive(start, installed):
    return cache(lambda script: start(script, "--additional-module-paths", *installed["value"]))


def test_the_extensions_manager_installs_the_archive(installed):
    assert not installed["faults"], "\n".join(installed["faults"])


@pytest.mark.parametrize(("script", "step"), STEPS)
def test_step(drive, script, step):
    outcomes, printed, _ = drive(script)
    assert step in outcomes, f"Slicer did not get this far:\n{printed[-3000:]}"
    assert not outcomes[step]["faults"], "\n".join(outcomes[step]["faults"])


@pytest.mark.parametrize("script", SCRIPTS)
def test_slicer_ends_cleanly(drive, script):
    _, printed, status = drive(script)
    at_exit = printed.rpartition("The last step is done.")[2]
    assert status == 0 and not re.search(r"Traceback|\bvtk\w+ \(0x", at_exit), at_exit
