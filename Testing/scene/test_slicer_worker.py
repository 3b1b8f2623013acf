"""The worker process, and the packages that it needs."""

import os
import select
import signal
import subprocess
import sys
from importlib import metadata
from multiprocessing.shared_memory import SharedMemory
from pathlib import Path

import numpy as np
import pytest
from host import nodes

from USRegQALib import InputError
from USRegQALib.scene.worker import shared_memory
from USRegQALib.scene.worker.job import Cancelled, Job

pytest_plugins = ["host.fixtures"]

posix = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals")


@pytest.fixture
def running(app, logic, pair):
    """A registration, started from the panel, that the worker has begun and is far from finishing."""
    app.find("method").currentIndex, app.find("bootstraps").value = 1, 1000
    pair.census = nodes.census()
    app.click("registerButton", wait=False)
    app.run_until(lambda: logic.workspace.job.progress.stage in ("Preparing the images", "Registering"))
    return logic.workspace.worker.process


def test_cancel_ends_the_work_at_once_and_the_next_run_has_a_new_worker(app, logic, pair, running):
    assert app.find("registerActivity").visible and not app.find("registerButton").enabled
    with pytest.raises(InputError, match="busy"):
        logic.load_demo()

    app.find("registerCancel").click()

    assert running.poll() is not None
    app.finish()
    assert app.text("registerMessage") == "Cancelled." and app.text("banner") == "" and nodes.census() == pair.census
    assert not app.find("registerActivity").visible
    app.find("method").currentIndex, app.find("bootstraps").value = 0, 20
    app.click("registerButton")
    assert "Accept" in app.text("banner")


def test_closing_the_scene_during_a_run_is_safe(app, logic, running):
    app.scene.Clear()
    app.finish()
    assert running.poll() is not None and logic.results == [] and app.text("banner") == ""


def test_deleting_an_input_during_a_run_is_safe(app, logic, pair, running):
    app.scene.RemoveNode(pair.moving)
    app.finish()
    assert app.text("registerMessage") == "Today was removed from the scene." and logic.results == []


def test_a_worker_that_dies_is_reported_and_replaced(app, logic, pair, running):
    running.kill()
    app.finish()
    assert "stopped unexpectedly" in app.text("registerMessage") and app.text("banner") == ""
    assert logic.register(*pair.nodes).verdict == "accept"


def test_voxels_that_change_during_a_run_make_its_result_out_of_date(app, logic, pair):
    app.click("registerButton", wait=False)
    app.run_until(lambda: logic.workspace.job.progress.stage.startswith(("Preparing", "Registering", "Judging")))
    nodes.fill(pair.moving, pair.case.fixed)
    app.finish()
    assert "Today's volume has been edited" in app.text("banner")


def test_the_panels_cancel_reaches_a_call_from_the_console(app, logic, pair):
    import qt

    timer = qt.QTimer()
    timer.setSingleShot(True)
    timer.connect("timeout()", app.find("registerCancel").click)
    timer.start()
    with pytest.raises(Cancelled):
        logic.register(*pair.nodes)


@posix
def test_the_worker_ends_with_the_process_that_started_it():
    # Both processes inherit the pipe's writing end, so it reads as ended once both are gone.
    reading, writing = os.pipe()
    script = f"""
import functools, os, subprocess
from USRegQALib.scene.worker.client import Worker
subprocess.Popen = functools.partial(subprocess.Popen, pass_fds=[{writing}])
worker = Worker()
list(worker.connect())
os.write(1, b"%d" % worker.process.pid)
os._exit(0)
"""
    command = [sys.executable, "-c", script]
    pid = int(subprocess.run(command, cwd=Path(__file__).parents[2], pass_fds=[writing], capture_output=True).stdout)
    os.close(writing)

    ended = select.select([reading], [], [], 300)[0]
    if not ended:
        os.kill(pid, signal.SIGTERM)
    assert ended and os.read(reading, 1) == b""
    os.close(reading)


def test_a_script_in_slicers_working_folder_is_not_taken_for_a_library(logic, pair, tmp_path, monkeypatch):
    (tmp_path / "random.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    logic.workspace.worker.stop()
    assert logic.register(*pair.nodes).verdict == "accept"


def test_arrays_cross_shared_memory_whole_in_several_steps_and_the_block_is_then_freed(monkeypatch):
    monkeypatch.setattr(shared_memory, "_STEP_BYTES", 1000)
    random = np.random.default_rng(0)
    sent = [random.random((9, 11, 13)), np.arange(7, dtype=np.uint8), random.random((20, 30)).T, np.arange(99)[::2]]
    sender = shared_memory.Sender()
    job, steps = Job(sender.pack(sent, at_once=False)), 0
    while not job.done:
        job.step()
        steps += 1

    receiver = shared_memory.Receiver()
    received = receiver.unpack(job.result())

    assert steps > 10 and all(np.array_equal(a, b) and b.flags.aligned for a, b in zip(sent, received, strict=True))
    del received
    receiver.release()
    sender.release()
    with pytest.raises(FileNotFoundError):
        SharedMemory(job.result().block)


def test_packages_are_installed_at_first_use_with_consent_and_slicers_own_are_held(app, logic, pair):
    logic.workspace.worker.stop()
    app.user.missing |= {"numba", "onnxruntime"}
    app.widget.enter()
    assert not logic.workspace.worker.running and app.user.asked == []

    app.user.answers += [False, True]
    app.click("registerButton")
    assert "needs numba and onnxruntime" in app.text("registerMessage") and app.user.installs == []
    app.click("registerButton")

    ((names, constraints),) = app.user.installs
    assert names == ["numba", "onnxruntime"] and "Accept" in app.text("banner")
    held = dict(line.lower().split("==") for line in constraints.splitlines())
    assert all(
        held[name] == metadata.version(name) for name in ("numpy", "scipy", "simpleitk", "pydicom", "pillow", "vtk")
    )
    assert not {"numba", "llvmlite", "onnxruntime"} & set(held)


def test_entering_the_module_starts_the_worker_and_has_it_load_the_engine(app, logic):
    worker = logic.workspace.worker
    worker.stop()
    app.widget.enter()
    app.run_until(lambda: worker._connection is not None and worker._connection.poll())
    assert worker.running and not logic.workspace.busy
