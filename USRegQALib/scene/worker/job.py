"""Long work as a generator of short steps, so that the panel's timer and the console's loop drive the same code."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass
from typing import Any

from USRegQALib.errors import InputError


@dataclass(frozen=True)
class Progress:
    stage: str
    fraction: float = 0.0


type Steps[Value] = Generator[Progress | None, None, Value]
"""Yields whenever the window may have a turn. Cancelling closes it, so `finally` and `with` do the cleaning up."""


class Cancelled(RuntimeError):
    """The user, or the closing of the scene, stopped the job."""


def require_in_scene(node: Any) -> None:
    if node.GetScene() is None:
        raise InputError(f"{node.GetName()} was removed from the scene.")


class Job[Value]:
    def __init__(self, steps: Steps[Value], inputs: Iterable[Any] = ()) -> None:
        """The job fails as soon as one of the `inputs` nodes leaves the scene."""
        self.progress = Progress("")
        self.done = False
        self.error: Exception | None = None
        self._steps, self._inputs = steps, list(inputs)
        self._value: Value
        self._stepping = False

    def step(self) -> None:
        if self.done or self._stepping:
            return
        self._stepping = True
        try:
            for node in self._inputs:
                require_in_scene(node)
            self.progress = next(self._steps) or self.progress
        except StopIteration as finished:
            self._value, self.done = finished.value, True
        except Exception as error:
            self.error = error
        finally:
            self._stepping = False
        if self.error or self.done:
            self._end()

    def cancel(self) -> None:
        if not self.done:
            self.error = Cancelled("Cancelled.")
            if not self._stepping:  # A generator cannot be closed from inside; `step` does it on its way out.
                self._end()

    def result(self) -> Value:
        """What the finished job returned, or the error that ended it."""
        if self.error:
            raise self.error
        return self._value

    def forget(self) -> None:
        """Once the scene is closed: the value, and the frames in an error's traceback, would keep its nodes alive."""
        vars(self).pop("_value", None)
        self.error = Cancelled("Cancelled.")

    def _end(self) -> None:
        self.done, self._inputs = True, []
        self._steps.close()
