"""How our Numba kernels are compiled, and how work is spread over the cores."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numba

Item = TypeVar("Item")
Answer = TypeVar("Answer")

# Every fast-math licence except the two that assume no NaN or infinity: NaN is how a voxel says "unseen".
kernel: Callable[[Callable[..., Any]], Any] = numba.njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "arcp", "nsz", "afn"}
)


def in_parallel(function: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
    """`map` on threads, in order. The pool lives for one call, so calls may nest and the process may fork."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(function, items))


def at_once(*jobs: Callable[[], Any]) -> list[Any]:
    """The answers of several different jobs, worked out side by side."""
    return in_parallel(lambda job: job(), jobs)
