"""Slicer's end of the worker: start it, hand it a task, and replace it when it is cancelled or dies."""

import contextlib
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from multiprocessing.connection import Client, Connection
from pathlib import Path
from typing import IO, Any, cast

from USRegQALib.scene.worker.job import Progress, Steps
from USRegQALib.scene.worker.shared_memory import Sender
from USRegQALib.scene.worker.tasks import Tasks

KEY_VARIABLE = "USREGQA_WORKER_KEY"
_PATIENCE_S = 0.005
"""How long one step waits for the worker. It is woken at once by a reply."""
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 * 1024**2), "MALLOC_TRIM_THRESHOLD_": str(128 * 1024**2)}
"""Linux's allocator would otherwise hand the engine's arrays back after each run, and fault them in again."""
_BOOT = (
    "import sys; sys.path[:0] = sys.argv[3:];"
    "from USRegQALib.scene.worker.priority import regain_priority_of; regain_priority_of(int(sys.argv[2]));"
    "from USRegQALib.scene.worker.server import serve; serve(sys.argv[1])"
)
"""The priority comes first, since the threads that NumPy starts inherit it."""


class WorkerError(RuntimeError):
    """The worker died, or failed in a way that is not the user's doing."""


class Worker:
    def __init__(self, packages: Callable[[], Path]) -> None:
        """`packages` gives the folder in which the worker looks for a package before it looks among Slicer's."""
        self._packages = packages
        self.process: subprocess.Popen[bytes] | None = None
        self._connection: Connection | None = None
        self._warm = False
        self._sender = Sender()
        self._resources = contextlib.ExitStack()
        self._log: IO[bytes]

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def _start(self) -> None:
        if self.running:
            return
        self.stop()
        folder = self._resources.enter_context(tempfile.TemporaryDirectory(prefix="usregqa-"))
        self._log = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._key = secrets.token_hex()
        options: dict[str, Any]
        if sys.platform == "win32":
            self._address = rf"\\.\pipe\{Path(folder).name}"
            options = {"creationflags": subprocess.CREATE_NO_WINDOW}
        else:
            self._address = f"{folder}/socket"
            options = {"start_new_session": True}
        python = shutil.which("PythonSlicer") or sys.executable
        first_on_path = self._packages(), Path(__file__).parents[3]
        self.process = subprocess.Popen(
            # Without -P, a script in the working folder would be imported in place of a library of its name.
            [python, "-P", "-c", _BOOT, self._address, str(os.getpid()), *map(str, first_on_path)],
            env={**_KEEP_FREED_MEMORY, **os.environ, KEY_VARIABLE: self._key},
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=subprocess.STDOUT,
            **options,
        )

    def stop(self) -> None:
        self._sender.release()
        if self.process is not None:
            _end_with_children(self.process)
        self._resources.close()
        self.process, self._connection, self._warm = None, None, False

    def connect(self) -> Steps[None]:
        """Start the worker if need be. Once connected, it loads the engine by itself and ends when Slicer does."""
        self._start()
        while self._connection is None and self.running:
            try:
                self._connection = self._resources.enter_context(Client(self._address, authkey=self._key.encode()))
            except (OSError, EOFError):
                time.sleep(_PATIENCE_S)
                yield Progress("Starting the engine")

    def ready(self) -> Steps[None]:
        """Wait until the worker has loaded the engine."""
        yield from self.connect()
        if self._connection is None:
            raise self._death()
        if not self._warm:
            yield from self._reply(self._connection)
            self._warm = True

    def call[*Arguments, Value](
        self,
        task: Callable[[Tasks, *Arguments], Value],
        *arguments: *Arguments,
        at_once: bool = False,
        meanwhile: Iterable[Progress | None] = (),
    ) -> Steps[Value]:
        """Run a method of `Tasks`, and the steps of `meanwhile` here while it works.

        With `at_once`, large arrays too are copied in one step, before they can change.
        """
        yield from self.ready()
        assert self._connection is not None
        try:
            message = yield from self._sender.pack((Path.cwd(), task, arguments), at_once)
            with contextlib.suppress(OSError):  # A dead worker is reported below, with its log.
                self._connection.send(message)
            try:
                yield from meanwhile
                kind, content = yield from self._reply(self._connection)
            except BaseException:
                self.stop()  # Its answer must not be taken for that of the next call.
                raise
        finally:
            self._sender.release(keep_small=True)
        if kind == "failed":
            raise content
        return cast(Value, content)

    def _reply(self, connection: Connection) -> Steps[Any]:
        while True:
            progress, deadline = None, time.monotonic() + _PATIENCE_S
            try:
                while connection.poll(max(0.0, deadline - time.monotonic())):
                    kind, content = connection.recv()
                    if kind != "progress":
                        return kind, content
                    progress = Progress(*content)
            except (OSError, EOFError):
                raise self._death() from None
            self.check_alive()
            yield progress

    def check_alive(self) -> None:
        if not self.running:
            raise self._death()

    def _death(self) -> WorkerError:
        self._log.seek(0)
        log = self._log.read().decode(errors="replace").strip()
        self.stop()
        cause = "".join(f" ({line})" for line in re.findall(r"^[\w.]*Error\b[^\r\n]*", log, re.MULTILINE)[-1:])
        error = WorkerError(f"The engine's process stopped unexpectedly{cause}. The next run starts a new one.")
        error.add_note(log[-4000:])
        return error


def _end_with_children(process: subprocess.Popen[bytes]) -> None:
    """PythonSlicer is a launcher with the interpreter as its child, and a batch has children of its own."""
    if sys.platform == "win32":
        if process.poll() is None:
            command = ["taskkill", "/F", "/T", "/PID", str(process.pid)]
            # An application with no console may have standard handles that cannot be inherited.
            null, hidden = subprocess.DEVNULL, subprocess.CREATE_NO_WINDOW
            subprocess.run(command, stdin=null, stdout=null, stderr=null, check=False, creationflags=hidden)
    elif process.returncode is None:  # Once it has been reaped, its number may be someone else's.
        with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS gives the latter for a dead group.
            os.killpg(process.pid, signal.SIGTERM)
    process.wait()
