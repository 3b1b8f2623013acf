"""The worker's main loop. It ends when Slicer's end of the connection closes."""

import os
import threading
import traceback
from multiprocessing.connection import Listener
from typing import Any

from USRegQALib.errors import InputError
from USRegQALib.scene.worker.client import KEY_VARIABLE, WorkerError
from USRegQALib.scene.worker.shared_memory import Receiver
from USRegQALib.scene.worker.tasks import Tasks


def serve(address: str) -> None:
    with Listener(address, authkey=os.environ.pop(KEY_VARIABLE).encode()) as listener:
        connection = listener.accept()
    lock = threading.Lock()

    def send(kind: str, content: Any) -> None:
        with lock:  # The engine may report progress from any of its threads.
            connection.send((kind, content))

    tasks, receiver = Tasks(lambda *progress: send("progress", progress)), Receiver()
    tasks.warm_up()
    send("done", None)
    while True:
        try:
            message = connection.recv()
        except (EOFError, OSError):
            return
        try:
            folder, task, arguments = receiver.unpack(message)
            os.chdir(folder)  # So that relative paths mean what they do in the console.
            send("done", task(tasks, *arguments))
        except InputError as error:
            send("failed", error)
        except Exception as error:
            failure = WorkerError(f"The engine failed ({type(error).__name__}: {error}).")
            failure.add_note(traceback.format_exc())
            send("failed", failure)
        arguments = None
        receiver.release(keep_small=True)
