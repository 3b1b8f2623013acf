"""The worker process, and the packages that it needs."""

import importlib
import os
import select
import shutil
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
from USRegQALib.scene.worker.client import WorkerError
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
    assert (
        app.text("registerMessage") == "Cancelled."
        and "No result" in app.text("banner")
        and nodes.census() == pair.census
    )
    assert not app.find("registerActivity").visible
    app.find("method").currentIndex, app.find("bootstraps").value = 0, 20
    app.click("registerButton")
    assert "Accept" in app.text("banner")


def test_closing_the_scene_during_a_run_is_safe(app, logic, running):
    app.scene.Clear()
    app.finish()
    assert running.poll() is not None and logic.results == [] and "No result" in app.text("banner")


def test_deleting_an_input_during_a_run_is_safe(app, logic, pair, running):
    app.scene.RemoveNode(pair.moving)
    app.finish()
    assert app.text("registerMessage") == "Today was removed from the scene." and logic.results == []


def test_a_worker_that_dies_is_reported_and_replaced(app, logic, pair, running):
    running.kill()
    app.finish()
    assert "stopped unexpectedly" in app.text("registerMessage") and "No result" in app.text("banner")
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
worker = Worker(os.getcwd)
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


@pytest.fixture
def packages(app):
    """It can be imported only once there is an application."""
    return importlib.import_module("USRegQALib.scene.packages")


@pytest.fixture
def place(logic, packages, tmp_path, monkeypatch):
    """The worker's package folder, which does not exist yet."""
    monkeypatch.setenv("USREGQA_PACKAGES", str(tmp_path / "Pakete ü"))
    logic.workspace.worker.stop()
    yield packages.folder()
    logic.workspace.worker.stop()


@pytest.fixture
def open_for_the_first_time(app, monkeypatch):
    monkeypatch.setattr(app.widget.panel, "_offered", False)

    def enter():
        app.widget.exit()
        app.widget.enter()
        app.settle()

    return enter


def test_the_engine_starts_as_soon_as_the_packages_are_in(app, logic, packages, place, open_for_the_first_time):
    app.user.answers.append(True)
    open_for_the_first_time()
    assert packages.present(packages.ENGINE) and logic.workspace.worker.running and not logic.workspace.busy


def test_declined_packages_are_asked_for_again_only_by_a_job(app, logic, pair, place, open_for_the_first_time):
    app.user.answers += [False, False, True]
    open_for_the_first_time()
    app.widget.enter()
    app.settle()
    assert not logic.workspace.worker.running and len(app.user.asked) == 1

    app.click("registerButton")
    assert "numba, numpy" in app.text("registerMessage") and "declined" in app.text("registerMessage")
    assert str(place) in app.user.asked[0] and app.user.installs == []
    app.click("registerButton")

    assert logic.active.result.verdict == "accept" and list(place.parent.iterdir()) == [place]
    assert {"numba", "numpy", "scipy"} <= {each.name for each in metadata.distributions(path=[str(place)])}


def test_under_ctest_the_packages_are_installed_without_a_question(app, packages, place, monkeypatch):
    monkeypatch.setattr(packages.slicer.app, "testingEnabled", lambda: True)
    packages.ensure(packages.ENGINE, lambda: None)
    assert app.user.asked == [] and packages.present(packages.ENGINE)


def test_the_worker_takes_a_package_from_its_folder_before_slicers(app, logic, pair, place):
    shutil.copytree(app.packages, place)
    (place / "numpy.py").write_text("raise ImportError('the NumPy of the folder')")
    with pytest.raises(WorkerError, match="the NumPy of the folder"):
        logic.register(*pair.nodes)


def test_adding_the_training_packages_holds_the_engines_and_a_failure_changes_nothing(app, packages, place):
    shutil.copytree(app.packages, place, ignore=shutil.ignore_patterns("scikit*", "skl2onnx*"))
    before = sorted(place.parent.rglob("*"))
    app.user.answers += [True, True]
    app.user.unavailable.add("skl2onnx")
    with pytest.raises(InputError, match="scikit-learn and skl2onnx could not be installed"):
        packages.ensure(packages.TRAINING, lambda: None)
    assert sorted(place.parent.rglob("*")) == before

    app.user.unavailable.clear()
    packages.ensure(packages.TRAINING, lambda: None)
    assert f"numba=={metadata.version('numba')}" in app.user.installs[1]
    assert packages.present(packages.TRAINING) and packages.present(packages.ENGINE)


def test_a_version_that_no_longer_suits_is_replaced_and_a_gpu_build_suits(app, packages, place):
    shutil.copytree(app.packages, place)
    (record,) = place.glob("onnxruntime-*")
    record.rename(record.with_name(record.name.replace("onnxruntime", "onnxruntime_gpu")))
    assert packages.present(packages.ENGINE)
    next(place.glob("numpy-*/METADATA")).write_text("Name: numpy\nVersion: 1.26.4\n")
    app.user.answers.append(True)
    packages.ensure(packages.ENGINE, lambda: None)
    assert app.user.asked[0].startswith("USRegQA needs numpy.") and packages.present(packages.ENGINE)


def test_a_place_that_cannot_be_written_to_is_named(app, packages, place):
    place.parent.touch()
    app.user.answers.append(True)
    with pytest.raises(InputError, match=r"Cannot install into .*USREGQA_PACKAGES"):
        packages.ensure(packages.ENGINE, lambda: None)


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid(), reason="only root can always raise a priority")
def test_the_worker_has_the_priority_that_slicer_was_started_with():
    script = """
import os, threading
from USRegQALib.scene.worker.client import Worker
os.setpriority(os.PRIO_PROCESS, 0, 3)
older = threading.Thread(target=threading.Event().wait, daemon=True)
older.start()
for thread in os.listdir("/proc/self/task"):
    os.setpriority(os.PRIO_PROCESS, int(thread), 3 if int(thread) == older.native_id else 19)
worker = Worker(os.getcwd)
list(worker.connect())
print({os.getpriority(os.PRIO_PROCESS, int(each)) for each in os.listdir(f"/proc/{worker.process.pid}/task")})
worker.stop()
"""
    run = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert run.stdout.strip() == "{3}", run.stderr


def test_entering_the_module_starts_the_worker_and_has_it_load_the_engine(app, logic):
    worker = logic.workspace.worker
    worker.stop()
    app.widget.enter()
    app.run_until(lambda: worker._connection is not None and worker._connection.poll())
    assert worker.running and not logic.workspace.busy
