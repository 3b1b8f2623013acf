"""What Slicer adds to the engine's time: python Testing/benchmarks/slicer_module.py

It runs the shipped module in the tests' host. Slicer's logics follow every change to the scene, but nothing is drawn,
and the desktop application's own widgets are absent.
"""

import csv
import subprocess
import sys
import time
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import numpy as np

ROOT = Path(__file__).parents[2]
sys.path[:0] = [str(ROOT), str(ROOT / "Testing")]

import slicer  # noqa: E402
from host import nodes  # noqa: E402
from host.application import Application  # noqa: E402
from host.click_through import BLOCKED  # noqa: E402
from host.fixtures import MODULE  # noqa: E402

import USRegQALib  # noqa: E402
from USRegQALib.io.targets import read_target  # noqa: E402
from USRegQALib.phantom.session import pelvis_session  # noqa: E402
from USRegQALib.settings import METHODS  # noqa: E402

PELVIS = ROOT.parent / "shared" / "data" / "check-pelvis"
ROLES = ("fixed", "moving", "target")
START_UP = f"""
import sys, time
sys.modules.update(dict.fromkeys({BLOCKED}))
from host.application import Application
app, start = Application(), time.perf_counter()
app.load({str(MODULE)!r})
loaded = time.perf_counter()
app.enter("USRegQA")
print(loaded - start, time.perf_counter() - loaded)
"""


def seconds(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def row(what, figure, aim=""):
    print(f"| {what} | {figure} | {aim} |", flush=True)


def start_up():
    command = [sys.executable, "-c", START_UP]
    runs = [subprocess.run(command, cwd=ROOT / "Testing", capture_output=True, check=True).stdout for _ in range(3)]
    load_s, open_s = np.median([list(map(float, run.split())) for run in runs], axis=0)
    row("Added to Slicer's start-up, with the engine's packages blocked", f"{1000 * load_s:.0f} ms", "under 100 ms")
    row("Opening the panel for the first time", f"{1000 * open_s:.0f} ms")


def pelvis_cases(app):
    """Every second pair, as images and as the nodes chosen in the panel."""
    for case in list(csv.DictReader((PELVIS / "cases.csv").read_text().splitlines()))[::2]:
        app.scene.Clear()
        fixed, moving = (USRegQALib.read_image(PELVIS / case[role]) for role in ("fixed", "moving"))
        images = fixed, moving, read_target(PELVIS / case["target"], fixed)
        yield images, choose(app, *(nodes.load_volume(PELVIS / case[role], role == "target") for role in ROLES))


def choose(app, *chosen):
    for role, node in zip(ROLES, chosen, strict=True):
        app.find(f"{role}Selector").setCurrentNode(node)
    slicer.util.setSliceViewerLayers(background=chosen[0], foreground=chosen[1])
    app.settle()
    return chosen


def longest_hold_s(app):
    """Press Register, and time every turn of the event loop until the result is on show."""
    holds = [seconds(app.find("registerButton").click)]
    while app.widget.panel.driving:
        holds.append(seconds(app.qt.processEvents))
    holds.append(seconds(app.qt.processEvents))
    assert app.widget.logic.active is not None, app.text("registerMessage")
    return max(holds)


def registration(app):
    logic, holds, times = app.widget.logic, [], {method: [] for method in METHODS}
    for number, (images, chosen) in enumerate(pelvis_cases(app)):
        for method, pairs in times.items():
            for _ in range(1 if number else 2):
                pair = (
                    seconds(USRegQALib.register, *images, method=method),
                    seconds(logic.register, *chosen, method=method),
                )
            pairs.append(pair)
        app.find("method").currentIndex = 0
        holds.append(longest_hold_s(app))
    for method, pairs in times.items():
        figure = f"{median(b / a for a, b in pairs):.2f}x"
        row(f'`logic.register` against the engine, "{method}", median of {len(pairs)} pairs', figure, "at most 1.2x")
    row(
        f"Longest hold of the main thread in {len(holds)} runs from the panel",
        f"{1000 * max(holds):.0f} ms",
        "under 100 ms",
    )

    # The last pair in the corner of a 512-cube, where only copying the voxels costs more.
    for node in chosen[:2]:
        voxels = slicer.util.arrayFromVolume(node)
        slicer.util.updateVolumeFromArray(node, np.pad(voxels, [(0, 512 - length) for length in voxels.shape]))
    logic.activate(None)
    app.settle()
    row("The same for two 512-cubes", f"{1000 * longest_hold_s(app):.0f} ms", "under 100 ms")
    app.click("registerButton", wait=False)
    app.run_until(lambda: logic.workspace.job.progress.stage.startswith(("Preparing", "Registering")))
    row("Cancel", f"{1000 * seconds(app.find('registerCancel').click):.0f} ms", "under 1 s")
    app.finish()


def tracking(app, count=300):
    app.scene.Clear()
    logic, session = app.widget.logic, pelvis_session(7200, spacing_mm=0.6)
    clear = np.flatnonzero(~session.script.disturbed)[:6]
    images = [session.frame(number) for number in clear]
    tracker = USRegQALib.Tracker(images[0], session.target)
    tracker.update(images[0])
    engine_rate = count / seconds(lambda: [tracker.update(image) for image in islice(cycle(images[1:]), count)])

    volume, target = nodes.add_volume(images[0]), nodes.add_volume(session.target, kind="vtkMRMLLabelMapVolumeNode")
    contents = [nodes.fill(slicer.vtkMRMLScalarVolumeNode(), image).GetImageData() for image in images]
    trace, holds = logic.start_tracking(volume, target).trace, []

    def stream(until):
        """A new frame at every turn of the event loop. Slicer's own handling of it counts against us."""
        while len(trace.points) < until:
            content = contents[next(numbers)]
            content.Modified()
            volume.SetAndObserveImageData(content)
            holds.append(seconds(app.qt.processEvents))

    numbers = cycle(range(1, len(images)))
    stream(2)
    holds.clear()
    live_rate = count / seconds(stream, count + 2)
    accepted = np.isfinite(logic.stop_tracking().shifts_mm[:, 0]).mean()
    size = " x ".join(map(str, images[0].size))
    figure = f"{live_rate / engine_rate:.2f}x ({live_rate:.0f} against {engine_rate:.0f} a second)"
    row(
        f"Live volumes of {size} through the worker against `Tracker`, {accepted:.0%} accepted", figure, "at least 0.5x"
    )
    row("Longest hold of the main thread meanwhile", f"{1000 * max(holds):.0f} ms", "under 100 ms")


if __name__ == "__main__":
    print("| | Measured | Aim |\n|---|---|---|")
    start_up()
    application = Application()
    application.load(MODULE)
    application.enter("USRegQA")
    registration(application)
    tracking(application)
    assert application.faults() == []
