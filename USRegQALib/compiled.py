"""How our Numba kernels are compiled, and how work is spread over the cores."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from threading import Semaphore
from typing import Any

import numba

# Every fast-math licence except the two that assume no NaN or infinity: NaN is how a voxel says "unseen".
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "arcp", "nsz", "afn"},
}
_most_threads: ContextVar[int | None] = ContextVar("most_threads", default=None)
_free_cores: ContextVar[Semaphore | None] = ContextVar("free_cores", default=None)
"""Shared by nested calls of `in_parallel`. Each running job holds one."""


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, and keep the machine code for later runs."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # Neither the install nor the user's home can be written to, so each run compiles anew.
        return numba.njit(**_OPTIONS)(function)


@contextmanager
def limited_to(threads: int | None) -> Iterator[None]:
    """Within this, the calling thread's work takes at most that many threads. None is one a core."""
    token = _most_threads.set(threads)
    try:
        yield
    finally:
        _most_threads.reset(token)


def in_parallel[Item, Answer](function: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
    """`map` on threads, in order. The pool lives for one call, so calls may nest and the process may fork.

    A core that one job has finished with goes to whichever nested job is waiting.
    """
    limit, listed = _most_threads.get() or os.cpu_count() or 1, list(items)
    if (threads := min(limit, len(listed))) < 2:
        return list(map(function, listed))
    cores, context = _free_cores.get() or Semaphore(limit - 1), copy_context()
    context.run(_free_cores.set, cores)

    def job(item: Item) -> Answer:
        with cores:
            return context.copy().run(function, item)

    cores.release()  # The caller only waits.
    try:
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(job, listed))
    finally:
        cores.acquire()


def at_once(*jobs: Callable[[], Any]) -> list[Any]:
    """The answers of several different jobs, worked out side by side."""
    return in_parallel(lambda job: job(), jobs)
